"""`binding.tools` in each framework, with the arguments that are hard for one. Run in the frameworks' environment."""

import json

import langchain_agent
import openai_agent
import pydantic_agent
import pytest
import scripted
from agents import function_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai import Tool
from support import write

from firedrill import run_drills

ADDRESS = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "A town."}, "zip-code": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
NODE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
TEXT = ["args", "kwargs", "config", "callbacks", "runtime", "self", "schema", "model_config", "_id", "a-b", "a_b"]
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in TEXT}
    | {
        "from": {"type": "string", "description": "Who sends it."},
        "to": {"$ref": "#/$defs/address"},
        "stops": {"type": "array", "items": {"allOf": [{"$ref": "#/$defs/address"}]}},
        "speed": {"enum": ["slow", "fast"], "default": "slow"},
        "grams": {"type": "integer", "minimum": 1},
        "note": {"type": ["string", "null"]},
        "metadata": {"type": "object", "additionalProperties": {"type": "string"}},
        "anything": {},
        "tree": {"$ref": "#/$defs/node"},
    },
    "required": ["from", "to", "note"],
    "additionalProperties": False,
    "$defs": {"address": ADDRESS, "node": NODE},
}
OPERATION = {"id": "send", "description": "Send a parcel.", "inputSchema": SCHEMA, "outputSchema": {}}
MANIFEST = {"schemaVersion": 1, "id": "post", "version": "1.0.0", "engine": "*", "capabilities": []}
CHECK = {"id": "sent", "kind": "operation.count", "operation": "post.send"}
AGENTS = {
    "openai": (openai_agent, scripted.for_openai),
    "pydantic": (pydantic_agent, scripted.for_pydantic),
    "langchain": (langchain_agent, scripted.for_langchain),
}


def from_openai(function):
    tool = function_tool(function)
    assert tool.strict_json_schema
    return tool.description, tool.params_json_schema


def from_pydantic(function):
    definition = Tool(function).tool_def
    return definition.description, definition.parameters_json_schema


def from_langchain(function):
    from langchain.tools import tool

    described = convert_to_openai_tool(tool(function))["function"]
    return described["description"], described["parameters"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    operations = [OPERATION | {"idempotency": "required", "fidelity": "contract"}]
    files = {
        "firedrill.json": {},
        "firedrill/post.tool.json": {"module": "./post.py", "manifest": MANIFEST | {"operations": operations}},
        "firedrill/post.py": "operations = {'send': lambda arguments, ctx: arguments}",
        "firedrill/world.yaml": {"id": "w", "actors": [{"id": "a", "grants": ["post.*"]}]},
        "firedrill/t.target.json": {
            "target": {"id": "t", "kind": "external", "bindings": ["direct", "mcp"], "timeoutMs": 60000}
        },
        "firedrill/d.drill.json": {"id": "d", "targetId": "t", "actorId": "a", "task": {"instruction": "Go."}}
        | {"assertions": [CHECK | {"comparison": {"operator": "equals", "value": 1}}]},
    }
    return write(tmp_path_factory.mktemp("post"), files)


def recorded_call(project, agent):
    result = run_drills(project, drill="d", agent=agent)
    result.assert_passed()
    (evidence,) = sorted(project.glob(".firedrill/reports/*/evidence.jsonl"), key=lambda path: path.stat().st_mtime_ns)[
        -1:
    ]
    (entry,) = [entry for entry in map(json.loads, evidence.read_text().splitlines()) if "invocation" in entry]
    return entry["invocation"]["arguments"], entry["outcome"]["status"]


def called(project, framework, arguments):
    agent, script = AGENTS[framework]
    return recorded_call(
        project, lambda r: agent.with_functions(script("post_send", arguments), "Go.", r.binding.tools)
    )


@pytest.mark.parametrize("read", [from_openai, from_pydantic, from_langchain])
def test_the_model_is_shown_descriptions_nesting_and_bounds(project, read):
    seen = []
    run_drills(project, drill="d", agent=lambda request: seen.extend(read(request.binding.tools["post_send"])))
    description, schema = seen
    shown = schema["properties"]
    assert description == "Send a parcel."
    assert len(shown) == len(SCHEMA["properties"])
    assert shown["from_"]["description"] == "Who sends it."
    assert shown["to"]["properties"]["city"] == {"type": "string", "description": "A town."}
    assert shown["stops"]["anyOf"][0]["items"]["properties"].keys() == {"city", "zip-code"}
    assert shown["grams"]["anyOf"] == [{"type": "integer", "minimum": 1}, {"type": "null"}]
    assert shown["speed"]["anyOf"][0]["enum"] == ["slow", "fast"]
    assert set(schema["required"]) == (set(shown) if read is from_openai else {"from_", "to", "note"})


@pytest.mark.parametrize("framework", AGENTS)
def test_every_argument_reaches_the_world_under_its_own_name(project, framework):
    spelt = {"_id": "arg_id", "a-b": "a_b_", "a_b": "a_b"}
    common = {"to": {"city": "Oslo", "zip-code": "0150"}, "note": "n", "speed": "fast", "anything": [1, "a"]}
    common |= {"tree": {"children": [{"children": []}]}}
    sent = common | {spelt.get(name, f"{name}_"): name for name in TEXT} | {"from_": "me", "metadata": '{"k": "v"}'}
    meant = common | {name: name for name in TEXT} | {"from": "me", "metadata": {"k": "v"}}
    assert called(project, framework, sent) == (meant, "ok")


@pytest.mark.parametrize("framework", AGENTS)
def test_the_nulls_that_strict_mode_forces_mean_left_out(project, framework):
    address = {"city": "Oslo", "zip-code": None}
    sent = {"from_": "me", "to": address, "stops": [address], "note": None, "grams": None, "speed": None}
    meant = {"from": "me", "to": {"city": "Oslo"}, "stops": [{"city": "Oslo"}], "note": None}
    assert called(project, framework, sent) == (meant, "ok")


@pytest.mark.parametrize("framework", AGENTS)
def test_a_call_with_a_value_out_of_bounds_is_recorded_as_tried(project, framework):
    arguments, status = called(project, framework, {"from_": "me", "to": {"city": "Oslo"}, "note": "n", "grams": 0})
    assert (arguments["grams"], status) == (0, "invalid")


@pytest.mark.parametrize("framework", AGENTS)
def test_a_quoted_number_is_converted(project, framework):
    arguments, status = called(project, framework, {"from_": "me", "to": {"city": "Oslo"}, "note": "n", "grams": "5"})
    assert (arguments["grams"], status) == (5, "ok")


@pytest.mark.parametrize("framework", AGENTS)
def test_the_framework_refuses_a_value_of_another_type(project, framework):
    agent, script = AGENTS[framework]
    model = script("post_send", {"from_": "me", "to": {"city": "Oslo"}, "note": "n", "grams": "heavy"})
    result = run_drills(project, drill="d", agent=lambda r: agent.with_functions(model, "Go.", r.binding.tools))
    assert "expected 1 call to post.send, found 0" in result.drills[0].trials[0].result.assertion_results[0].message


@pytest.mark.parametrize("framework", AGENTS)
def test_over_mcp_the_arguments_keep_their_names(project, framework):
    agent, script = AGENTS[framework]
    sent = {"from": "me", "to": {"city": "Oslo"}, "note": "n", "metadata": {"k": "v"}}

    def run(request):
        world = request.binding.environment
        return agent.over_mcp(
            script("post_send", sent), "Go.", world["FIREDRILL_MCP_URL"], world["FIREDRILL_MCP_TOKEN"]
        )

    assert recorded_call(project, run) == (sent, "ok")
