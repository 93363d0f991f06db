"""Calls into JavaScript, and the context that they get."""

import json
from urllib.request import Request, urlopen

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firedrill import FiredrillError

SAFE = 2**53 - 1
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-SAFE, SAFE) | st.floats(-1e15, 1e15) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)
ROUND_TRIP = 'ctx.state.put("orders", "x", input); return ctx.state.get("orders", "x");'


def test_any_json_survives_the_trip_through_node(project):
    with project.handler(ROUND_TRIP).world() as world:

        @settings(max_examples=100, deadline=None, derandomize=True, database=None)
        @given(JSON)
        def survives(value):
            assert project.call(world, value=value)["value"] == {"value": value}

        survives()
        assert project.call(world, text="é😀\n" * 100_000)["value"] == {"text": "é😀\n" * 100_000}


def test_an_integer_that_javascript_would_round_is_refused(project):
    with project.handler(ROUND_TRIP).world() as world:
        for exact in (2**53, 10**18, "9007199254740993", 0.12345678901234568):
            assert project.call(world, n=exact)["value"] == {"n": exact}
        for rounded in (2**53 + 1, -(2**53) - 1, 2**60):
            assert f"cannot hold the integer {rounded}" in project.call(world, n=[rounded])["error"]["message"]


def test_the_context_gives_identity_time_and_seeded_draws(project):
    project.handler("""const {random: r} = ctx, first = r.nextU64();
        return [typeof first, `${first}`, `${r.nextU64()}`, `${r.nextU64()}`, r.nextFloat(), r.nextInteger(100, 1000),
                ctx.packageId, ctx.actor.id, ctx.source, ctx.clock.nowUs()];""")
    draws = ["10451216379200822465", "13757245211066428519", "17911839290282890590", 0.4443592170557721, 661]
    source = {"kind": "operation", "operationId": "go"}
    assert project.call()["value"] == ["bigint", *draws, "shop", "clerk", source, 0]


ENDINGS = {
    "return undefined": ("world.INVALID_TOOL_OUTPUT", "undefined"),
    "return {a: [1, {b: undefined}]}": ("world.INVALID_TOOL_OUTPUT", "undefined at a[1].b"),
    "return [NaN]": ("world.INVALID_TOOL_OUTPUT", "NaN at [0]"),
    "return {n: 1n}": ("world.INVALID_TOOL_OUTPUT", "a bigint at n"),
    "return {at: new Date()}": ("world.INVALID_TOOL_OUTPUT", "Date at at"),
    "input.self = input; return input": ("world.INVALID_TOOL_OUTPUT", "a cycle"),
    "return Promise.reject(new Error())": ("world.ASYNC_TOOL_HANDLER", "synchronous"),
    'ctx.state.get("order", "o1")': ("world.STATE_NAMESPACE_NOT_DECLARED", "orders"),
    'ctx.state.put("orders", "x", {a: undefined})': ("world.TOOL_HANDLER_CRASH", "undefined at a"),
    'ctx.fail({code: "NOT_FOUND", message: "Gone."})': ("tool.NOT_FOUND", "Gone."),
    'ctx.fail({code: "NOT_FOUND", message: "m", details: {a: 1n}})': ("world.TOOL_HANDLER_CRASH", "details"),
    'throw Object.assign(new Error("m"), {name: "ToolFailure", code: "NOT_FOUND"})': ("world.TOOL_HANDLER_CRASH", "m"),
    'throw "text"': ("world.TOOL_HANDLER_CRASH", "text"),
    "throw null": ("world.TOOL_HANDLER_CRASH", "null"),
    "process.exit(3)": ("world.TOOL_HANDLER_CRASH", "exited with code 3"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_call_that_ends_badly_says_how_and_is_undone(project, ending):
    with project.handler(f'ctx.state.delete("orders", "o1"); {ending}').world() as world:
        error = project.call(world)["error"]
        code, words = ENDINGS[ending]
        assert error["code"] == code
        assert words in error["message"]
        assert len(world.state(package_id="shop", namespace="orders")) == 1


def test_a_handler_may_catch_a_context_error_and_carry_on(project):
    project.handler(
        'try { ctx.events.emit("gone", {}) } catch (e) { return [e.envelope.code, ctx.state.scan("orders")] }'
    )
    assert project.call()["value"] == ["world.EVENT_NOT_DECLARED", [{"rowId": "o1", "value": {"refunded": 0}}]]


@pytest.mark.parametrize("mistake", ["null.field", 'ctx.state.get("gone", "a")'])
def test_a_trace_has_the_users_lines_and_no_others(project, mistake):
    with project.handler("helper(ctx)", prelude=f"function helper(ctx) {{\n  {mistake};\n}}").world() as world:
        project.call(world)
        frames = world.evidence()[-1].tool_defect.splitlines()[1:]
    assert [frame.rpartition(":")[0] for frame in frames] == [
        "    at helper (firedrill/shop.mjs:2",
        "    at Object.go (firedrill/shop.mjs:4",
    ]


def test_a_context_is_dead_after_its_call(project):
    with project.handler("kept ??= ctx; return kept.clock.nowUs()", prelude="let kept;").world() as world:
        assert project.call(world)["value"] == 0
        assert "good for one call" in project.call(world)["error"]["message"]


def test_half_an_emoji_becomes_the_replacement_character(project):
    assert project.handler(r'return ["😀".slice(0, 1), "\\ud83d"]').call()["value"] == ["\ufffd", r"\ud83d"]


def test_each_world_has_its_own_variables_and_globals(project):
    project.tool({
        "a.mjs": """import shared from "./b.cjs"; import data from "./c.json"; let n = 0;
            globalThis.count ??= 0;
            export default {operations: {go: () => [++n, ++shared.n, ++data.n, ++count]}}""",
        "b.cjs": "exports.n = 0",
        "c.json": '{"n": 0}',
    })  # fmt: skip
    with project.world() as first, project.world() as second:
        assert [project.call(world)["value"] for world in (first, first, second)] == [[1] * 4, [2] * 4, [1] * 4]
        first.reset()
        assert [project.call(world)["value"] for world in (first, second)] == [[1] * 4, [2] * 4]


def test_web_globals_belong_to_the_codes_own_realm(project):
    project.handler(
        'return [new TextEncoder().encode("a") instanceof Uint8Array, structuredClone([]) instanceof Array]'
    )
    assert project.call()["value"] == [True, True]


def test_codecs_carry_bytes(project):
    route = {"id": "file", "operationId": "go", "method": "GET", "path": "/files/{n}", "auth": {"kind": "none"}}
    response = {"successStatus": 200, "errors": [{"code": "NOT_FOUND", "status": 404}]}
    code = """export default {operations: {go: ({n}) => [0, 255, n]}, http: {file: {
        decode: ({path}) => ({arguments: {n: Number(path.n)}, idempotencyKey: undefined}),
        encode: ({outcome}) => ({body: {kind: "bytes", value: Uint8Array.from(outcome.value), contentType: "a/b"}}),
    }}}"""
    project.tool({"a.mjs": code}, http=[route | {"requestBody": "none", "response": response}])
    with project.world() as world, world.listen() as binding:
        assert httpx.get(f"{binding.http.url}/files/7", trust_env=False).content == b"\x00\xff\x07"


def test_no_row_has_a_number_for_its_id(project):
    outcome = project.handler('return [ctx.state.get("orders", 1), ctx.state.delete("orders", 1)];').call()
    assert outcome["value"] == [None, False]


def test_agents_see_a_manifests_operations_by_id(project):
    project.tool({"a.mjs": "export default {operations: {pay() {}, list() {}}}"}, operations=["pay", "list"])
    with project.world() as world:
        http = world.listen().http
        with urlopen(Request(f"{http.url}/v1/tools", headers={"Authorization": f"Bearer {http.token}"})) as reply:
            assert [operation["id"] for operation in json.load(reply)["tools"][0]["operations"]] == ["list", "pay"]


def test_the_clock_takes_a_whole_float(project):
    with project.handler("return ctx.clock.nowUs();").world() as world:
        world.advance_time(3600e6)
        assert project.call(world)["value"] == 3_600_000_000
        with pytest.raises(FiredrillError, match="whole number"):
            world.advance_time(3600e6 + 0.5)
