"""`firedrill tool`, and Tools that come as packages."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import cli, require, require_program, write

from firedrill import FiredrillError, World, inspect_tool, test_tool, validate_tool
from firedrill.source.authoring.formatting import extended
from firedrill.source.syntax.yaml_text import parse


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which a package that `tool create` wrote has been built and installed."""
    require(find_spec("hatchling"), "hatchling")
    folder = tmp_path_factory.mktemp("package")
    assert cli(folder, "tool", "create", "vault", "--package").returncode == 0
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=folder / "firedrill-tool-vault", check=True
    )
    (wheel,) = folder.glob("*/dist/*.whl")
    shutil.unpack_archive(wheel, folder / "site", "zip")  # which is all that installing a pure wheel is
    return {"PYTHONPATH": str(folder / "site")}


def answer(root, *words, env=None):
    return json.loads(cli(root, *words, "--json", env=env).stdout)


def test_a_package_is_listed_and_passes_its_own_suite(installed, tmp_path):
    (listed,) = answer(tmp_path, "tool", "list", "vault", env=installed)["tools"]
    assert [operation["id"] for operation in listed["operations"]] == ["get", "set"]
    tested = answer(tmp_path, "tool", "test", "vault", env=installed)
    assert (tested["status"], tested["suiteSource"], len(tested["runs"])) == ("passed", "package", 2)
    assert not list(Path(installed["PYTHONPATH"]).rglob(".firedrill"))


def test_adding_starts_a_project_with_the_starting_rows(installed, tmp_path):
    assert "firedrill/vault.starter.json" in answer(tmp_path, "tool", "add", "vault", env=installed)["setup"]["created"]
    again = answer(tmp_path, "tool", "add", "vault", env=installed)["setup"]
    assert again["created"] == again["updated"] == []
    code = "import firedrill; print(firedrill.create_world().call(actor_id='agent', package_id='vault', "
    code += "operation_id='get', arguments={'key': 'hello'}).outcome.value)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=installed) == b"{'value': 'hi'}\n"


def test_adding_keeps_the_world_and_its_grants(installed, tmp_path):
    cli(tmp_path, "init")
    before = (tmp_path / "firedrill/world.yaml").read_text()
    assert "add vault.* to its grants" in cli(tmp_path, "tool", "add", "vault", env=installed).stdout
    assert (tmp_path / "firedrill/world.yaml").read_text().startswith(before)
    assert cli(tmp_path, env=installed).returncode == 0


def test_a_change_that_would_break_the_project_is_taken_back(installed, tmp_path):
    cli(tmp_path, "tool", "create", "vault")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    refused = cli(tmp_path, "tool", "add", "vault", env=installed)
    assert (refused.returncode, "nothing was changed" in refused.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    "text", ["id: w", "data:\n  - {a: 1}  # mine\n", "data: [{a: 1}]\nid: w # mine\n", "data:\n- a: 1\n"]
)
def test_a_list_grows_wherever_it_is_in_the_file(text):
    new = extended("world.yaml", text, "data", [{"b": "x: y"}])
    assert parse(new) == parse(text) | {"data": [*parse(text).get("data", []), {"b": "x: y"}]}
    assert ("# mine" in new) == ("# mine" in text)


def test_an_npm_package_with_its_own_suite(tmp_path):
    require_program("node")
    operation = {"id": "ping", "inputSchema": {}, "outputSchema": {}, "idempotency": "none", "fidelity": "contract"}
    manifest = {"schemaVersion": 1, "id": "echo", "version": "1.0.0", "engine": "*", "capabilities": []}
    pack = {"layer": "tool-pack", "lifecycle": "active", "tool": "src/echo.tool.json"}
    pack["conformance"] = {"schemaVersion": 1, "project": "firedrill.json", "suite": "own"}
    check = {
        "id": "c",
        "kind": "operation.count",
        "operation": "echo.ping",
        "comparison": {"operator": "equals", "value": 1},
    }
    files = {
        "package.json": {"name": "@acme/echo", "version": "1.0.0", "firedrill": pack},
        "firedrill.json": {"sourceRoot": "src"},
        "src/echo.tool.json": {"module": "./echo.mjs", "manifest": manifest | {"operations": [operation]}},
        "src/echo.mjs": "export default {operations: {ping: () => ({})}}",
        "src/world.yaml": {"id": "w", "actors": [{"id": "a", "grants": ["echo.*"]}]},
        "src/t.target.json": {"target": {"id": "t", "kind": "external", "bindings": ["direct"], "timeoutMs": 9000}},
        "src/own.suite.json": {"id": "own"},
        "src/d.drill.json": {
            "id": "d",
            "targetId": "t",
            "actorId": "a",
            "task": {"instruction": "x"},
            "assertions": [check],
        },
    }
    write(tmp_path / "node_modules/@acme/echo", files)
    assert answer(tmp_path, "tool", "add", "@acme/echo")["setup"]["packageId"] == "echo"
    tested = test_tool("echo", root=tmp_path, agent=lambda request: request.binding.world.invoke("echo.ping").outcome)
    assert (tested.status, tested.suite_id, tested.tool.origin.kind) == ("passed", "own", "npm")


def test_a_built_in_tool_is_inspected_with_no_project_and_before_it_is_selected(tmp_path, project):
    (empty := tmp_path.with_name(f"{tmp_path.name}-empty")).mkdir()
    for folder in (empty, project):
        shown = cli(folder, "tool", "inspect", "web").stdout
        assert shown.startswith("web 1.0.0  not selected")
        assert "  pages  url [title] [body]" in shown


@pytest.mark.parametrize(("template", "operations"), [("stateful", ["get", "set"]), ("stateless", ["echo"])])
def test_create_inspect_and_validate(tmp_path, template, operations):
    grants = answer(tmp_path, "tool", "create", "my-store", "--template", template)["setup"]["grants"]
    assert [grant["operationId"] for grant in grants] == operations
    assert inspect_tool("my-store", root=tmp_path).source_files == ["firedrill/my_store_tool.py"]
    assert Path(validate_tool("my-store", root=tmp_path).build_directory, "build.json").is_file()
    assert f"{operations[0]}(" in cli(tmp_path, "tool", "inspect", "my-store").stdout
    with World.from_project(tmp_path) as world:
        assert world.describe().tools[0].operations == operations


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        ("create shop", 2, "TOOL_SETUP_CONFLICT"),
        ("create ../x", 2, "INVALID_ARGUMENT"),
        ("add nope", 1, "TOOL_PACKAGE_NOT_INSTALLED"),
        ("validate nope", 2, "TOOL_NOT_FOUND"),
        ("test shop", 2, "TOOL_CONFORMANCE_SUITE_REQUIRED"),
    ],
)
def test_refusals(project, words, status, code):
    ran = cli(project, "tool", *words.split(), "--json")
    assert (ran.returncode, json.loads(ran.stdout)["code"]) == (status, f"framework.{code}")


def test_all_that_a_suite_misses_is_named(project):
    write(project, {"firedrill/s.suite.json": {"id": "shop-conformance"}})
    ran = cli(project, "tool", "test", "shop", "--json")
    assert ran.returncode == 1
    assert {
        (gap["code"].removesuffix("_UNCOVERED"), gap["subject"]) for gap in json.loads(ran.stdout)["violations"]
    } == {
        ("OPERATION", "expire"),
        ("DECLARED_ERROR", "refund:DOWN"),
        ("DECLARED_ERROR", "refund:NOT_FOUND"),
        ("EVENT", "due"),
        ("FAULT", "outage"),
        ("SUBSCRIPTION", "on-due"),
    }


def test_an_override_covers_nothing_and_two_runs_must_agree(project, add_drill):
    made_up = {"id": "o", "operation": "shop.refund", "outcome": {"kind": "return", "value": {"total": 1}}}
    add_drill("refund", "outside", toolOverrides=[made_up])
    write(project, {"firedrill/s.suite.json": {"id": "mine"}})
    amounts = iter([1, 2])

    def agent(request):
        request.binding.world.invoke("shop.refund", {"order_id": "a", "amount": next(amounts)})

    found = {(gap.code, gap.subject) for gap in test_tool("shop", root=project, suite="mine", agent=agent).violations}
    assert found >= {
        ("DRILL_RUN_FAILED", "refund"),
        ("NONDETERMINISTIC_RESULT", None),
        ("OPERATION_UNCOVERED", "refund"),
    }
    with pytest.raises(FiredrillError, match="no suite"):
        test_tool("shop", root=project, suite="other")


def test_several_tools_are_added_at_once(tmp_path):
    assert cli(tmp_path, "tool", "add", "stripe", "slack").returncode == 0
    with World.from_project(tmp_path) as world:
        assert {grant.package_id for grant in world.describe().actors[0].grants} == {"stripe", "slack"}
        assert world.state(package_id="stripe", namespace="charges") and world.metadata().virtual_time_us


@pytest.mark.parametrize("words", ["validate", "plan", "tool inspect shop", "tool validate shop", "tool create x"])
def test_what_a_tool_prints_stays_out_of_json_and_loses_its_secrets(project, words):
    noisy = (project / "firedrill/shop_tool.py").read_text() + "import os\nprint('key', os.environ['API_KEY'])"
    ran = cli(write(project, {"firedrill/shop_tool.py": noisy}), *words.split(), "--json", env={"API_KEY": "s" * 20})
    assert (json.loads(ran.stdout)["status"], ran.stderr) == ("success", "key [REDACTED]\n")
