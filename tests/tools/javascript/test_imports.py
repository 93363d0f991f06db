"""What a Tool's code may be made of, and how it is pinned."""

import json
import shutil
import subprocess

import pytest
from support import cli, write

import firedrill
from firedrill import FiredrillError


def returning(expression):
    return f"\nexport default {{operations: {{go: () => ({expression})}}}};"


SDK = "@firedrill-run/tool-sdk"
LAYOUTS = {
    "no extension": {"a.mjs": 'import x from "./x";' + returning("x"), "x.js": "export default 7"},
    "index": {"a.mjs": 'import x from "./d";' + returning("x"), "d/index.js": "export default 7"},
    "main": {
        "a.mjs": 'import x from "./d";' + returning("x"),
        "d/package.json": '{"main": "m.js"}',
        "d/m.js": "export default 7",
    },
    "parent": {"t/a.mjs": 'import x from "../x.mjs";' + returning("x"), "x.mjs": "export default 7"},
    "json": {"a.mjs": 'import x, {a, b} from "./x.json";' + returning("x.a + b + a"), "x.json": '{"a": 2, "b": 3}'},
    "text": {"a.mjs": 'import x from "./x.txt";' + returning("x.length"), "x.txt": "7 chars"},
    "commonjs": {"a.cjs": f'module.exports = require("{SDK}").defineToolBehavior({{operations: {{go: () => 7}}}})'},
    "names of commonjs": {
        "a.mjs": 'import {n} from "./x.js";' + returning("n"),
        "x.js": "Object.assign(exports, {n: 7})",
    },
    "all of commonjs": {
        "a.mjs": 'import * as x from "./x.js"; const n = x.f();' + returning("n"),
        "x.js": "exports.f = () => 7",
    },
    "require of a module": {"a.mjs": 'const {n} = require("./x.mjs");' + returning("n"), "x.mjs": "export const n = 7"},
    "await": {"a.mjs": 'const {n} = await import("./x.mjs");' + returning("n"), "x.mjs": "export const n = await 7"},
    "import.meta": {"a.mjs": returning('import.meta.url.endsWith("/firedrill/a.mjs") && 7')},
    "await in commonjs": {
        "a.mjs": 'import later from "./x.cjs"; const {n} = await later;' + returning("n"),
        "x.cjs": 'module.exports = import("./y.mjs")',
        "y.mjs": "export const n = 7",
    },
    "cycle": {
        "a.mjs": 'import {f} from "./x.mjs"; export const n = 7;' + returning("f()"),
        "x.mjs": 'import {n} from "./a.mjs"; export const f = () => n',
    },
    "unused missing name": {
        "a.mjs": 'import {gone, n} from "./x.mjs";' + returning("n"),
        "x.mjs": "export const n = 7",
    },
    "unused names, passed on": {
        "a.mjs": f'import {{Context}} from "{SDK}"; import {{n}} from "./x.mjs"; /** @type {{Context}} */'
        + returning("n"),
        "x.mjs": 'import {Row, n} from "./y.mjs"; export {Row, n}',
        "y.mjs": "export const n = 7",
    },
    "a function called require": {"a.mjs": "const require = (name) => name.length;" + returning('require("amounts")')},
    "comments": {"a.mjs": '/** @type {import("zod").Z} */ const s = \'require("fs")\';' + returning("7")},
    "runtime": {
        "a.mjs": f'import {{isToolFailure}} from "{SDK}/behavior-runtime";' + returning("isToolFailure(1) || 7")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_imports_resolve_as_under_a_bundler(project, layout):
    with project.tool(LAYOUTS[layout]).world() as world:
        for _ in range(2):  # the second run is from bytecode
            assert project.call(world) == {"status": "ok", "value": 7}
            world.reset()


MISTAKES = {
    'import fs from "node:fs";': ("FD1301", 16, "built-in"),
    'import fs from "fs";': ("FD1301", 16, "built-in"),
    'const fs = await import("node:fs");': ("FD1301", 25, "built-in"),
    'const fs = require("fs");': ("FD1301", 20, "built-in"),
    'import z from "zod";': ("FD1301", 15, "only package"),
    'import x from "./gone.mjs";': ("FD1301", 15, "no such file"),
    'import x from "../outside.mjs";': ("FD1301", 15, "no such file in firedrill"),
    'import x from "./link.mjs";': ("FD1301", 15, "no such file in firedrill"),
    "let a = ;": ("FD1301", 9, "SyntaxError"),
    f'import {{gone}} from "{SDK}"; gone();': ("FD1603", 20, 'no export "gone"'),
    'await import("./" + "a.mjs");': ("FD1603", 19, "plain strings"),
    "null.field;": ("FD1603", 6, "TypeError"),
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_located_in_the_file_that_has_it(project, line):
    project.tool(
        {"a.mjs": 'import "./b.mjs";' + returning("1"), "b.mjs": f"\n{line}", "../outside.mjs": "export default 1"}
    )
    (project.root / "firedrill/link.mjs").symlink_to(project.root / "outside.mjs")
    with pytest.raises(FiredrillError) as raised:
        project.world()
    [found] = raised.value.diagnostics
    code, column, words = MISTAKES[line]
    assert (found.code, found.span.path, found.span.start.line, found.span.start.column) == (
        code,
        "firedrill/b.mjs",
        2,
        column,
    )
    assert words in found.message


MISSING_VALUES = {
    "renamed": {"a.mjs": 'import {MAXX as LIMIT} from "./limits.mjs";' + returning("5 > LIMIT")},
    "spread": {"a.mjs": 'import {MAXX} from "./limits.mjs";' + returning("{...MAXX}")},
    "passed on": {
        "a.mjs": 'import {LIMIT} from "./all.mjs";' + returning("5 > LIMIT"),
        "all.mjs": 'export * from "./some.mjs"',
        "some.mjs": 'export {MAXX as LIMIT} from "./limits.mjs"',
    },
}


@pytest.mark.parametrize("layout", MISSING_VALUES)
def test_a_missing_value_is_an_error_and_never_undefined(project, layout):
    with pytest.raises(FiredrillError, match='has no export "MAXX"'):
        project.tool(MISSING_VALUES[layout] | {"limits.mjs": "export const MAX = 1"}).world()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("export const other = 1", 'no export "default"'),
        ("export default {operations: {go() {}}, extra: 1}", 'no "extra"'),
        ("export default {operations: {go: 1}}", "must be a function"),
        ("export default {operations: {go() {}}, http: {r: {decode() {}}}}", "decode, encode"),
        ("process.exit(3)", "exited with code 3"),
        ("await new Promise(() => {})", "did not finish loading"),
    ],
)
def test_code_that_gives_no_behaviour_is_refused(project, code, words):
    with pytest.raises(FiredrillError, match=words):
        project.tool({"a.mjs": code}).world()


TYPESCRIPT = {
    "a.ts": """\
import { Shape, Size } from "./shapes.js";
import type { ZodType } from "zod";

interface Input {
  crash?: Shape;
}
export default { operations: { go(input: Input): number {
  if (input.crash) throw new Error("no");
  return Size.Large;
} } };
""",
    "shapes.ts": "export type Shape = string;\nexport enum Size { Large = 7 }",
}


@pytest.mark.parametrize("compiler", ["esbuild", "typescript"])
def test_typescript_is_pinned_compiled_and_keeps_its_lines(project, compiler):
    project.tool(TYPESCRIPT).install(compiler)
    build_hash = json.loads(cli(project.root, "build", "--json").stdout)["buildHash"]
    shutil.rmtree(project.root / "node_modules")
    shutil.rmtree(project.root / "firedrill")
    with project.world(build_hash=build_hash) as world:
        assert project.call(world)["value"] == 7
        project.call(world, crash="yes")
        assert "(firedrill/a.ts:8:" in world.evidence()[-1].tool_defect


@pytest.mark.parametrize("compiler", ["esbuild", "typescript"])
def test_a_typescript_syntax_error_is_located(project, compiler):
    with pytest.raises(FiredrillError, match=r"a\.ts:2:17: error FD1301"):
        project.tool({"a.ts": "\nlet a: number = ;"}).install(compiler).world()


@pytest.mark.parametrize("compiler", ["esbuild", "typescript"])
def test_typescript_follows_its_tsconfig(project, compiler):
    code = """
    const named = (_: object, name: string, method: PropertyDescriptor) => { method.value = () => name; };
    class Order { note?: string; total = 1; @named label() {} }"""
    config = '{"compilerOptions": {"target": "ES2020", "experimentalDecorators": true,}} // a comment'
    files = {"a.ts": code + returning("[{...new Order()}, new Order().label()]"), "../tsconfig.json": config}
    assert project.tool(files).install(compiler).call()["value"] == [{"total": 1}, "label"]


def test_typescript_without_a_compiler_uses_nodes_own_or_says_what_to_install(project):
    files = TYPESCRIPT | {"shapes.ts": "export type Shape = string;\nexport const Size = {Large: 7} as const;"}
    done = cli(project.tool(files).root, "validate", env={"NODE_PATH": ""})
    node_can = subprocess.run(["node", "-e", "require('module').stripTypeScriptTypes('')"], capture_output=True)
    assert done.returncode == (1 if node_can.returncode else 0)
    assert ("npm install --save-dev esbuild" in done.stderr) == bool(node_can.returncode)


def test_a_package_may_be_a_link_in_a_parents_node_modules(project):
    top = project.root
    project.root = top / "apps/one"
    project.tool({"a.mjs": 'import x from "./lib/x.mjs";' + returning("x"), "lib/x.mjs": "export default 7"})
    about = {"layer": "tool-pack", "tool": "shop.tool.json", "lifecycle": "active"}
    store = write(
        top / "store/shop", {"package.json": json.dumps({"name": "shop-tool", "version": "1.0.0", "firedrill": about})}
    )
    for name in ("a.mjs", "lib", "shop.tool.json"):
        (project.root / "firedrill" / name).rename(store / name)
    (top / "node_modules").mkdir()
    (top / "node_modules/shop-tool").symlink_to(store)
    write(project.root, {"firedrill.json": {"world": "world.json", "toolPackages": ["shop-tool"]}})
    assert project.call()["value"] == 7


def test_a_packages_own_suite_must_test_the_code_that_it_ships(project):
    top, code = project.root, "export default {operations: {pay: () => 1, list: () => 2}}"
    package = top / "node_modules/shop-tool"
    for folder in (package, package / "tests"):
        project.root = folder
        project.tool({"a.mjs": code}, operations=["pay", "list"])
    project.agent({"agent.mjs": "export default () => {}"})
    suite = {"schemaVersion": 1, "project": "tests/firedrill.json", "suite": "all"}
    about = {"layer": "tool-pack", "tool": "firedrill/shop.tool.json", "lifecycle": "active", "conformance": suite}
    about = json.dumps({"name": "shop-tool", "version": "1.0.0", "firedrill": about})
    write(package, {"package.json": about, "tests/firedrill/all.suite.json": {"id": "all"}})
    write(top, {"firedrill.json": {"world": "w.json", "toolPackages": ["shop-tool"]}, "firedrill/w.json": {"id": "w"}})
    assert firedrill.test_tool("shop", root=top).suite_source == "package"
    write(package, {"firedrill/a.mjs": code.replace("1", "3")})
    with pytest.raises(FiredrillError, match="tests another Tool"):
        firedrill.test_tool("shop", root=top)
