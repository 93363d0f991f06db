"""MCP's errors, as the TypeScript client and the 2026-07-28 protocol need them."""

import json
import shutil

import httpx
import pytest
from projects import REFUND, calls, entries, output, project, refunds, trial
from support import NODE_MODULES, require

TYPESCRIPT_AGENT = """
import {Client} from "@modelcontextprotocol/sdk/client/index.js";
import {StreamableHTTPClientTransport} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
const client = new Client({name: "agent", version: "1"});
const requestInit = {headers: {authorization: `Bearer ${process.env.FIREDRILL_MCP_TOKEN}`}};
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.FIREDRILL_MCP_URL), {requestInit}));
await client.listTools();
const refund = (order_id) => client.callTool({name: "shop_orders_refund", arguments: {order_id, amount: 10}});
console.log(JSON.stringify([await refund("absent"), await refund("o1")]));
await client.close();
"""


def test_the_typescript_client_reads_an_error_and_goes_on(tmp_path):
    require(shutil.which("node") and (NODE_MODULES / "@modelcontextprotocol").exists(), f"MCP's SDK in {NODE_MODULES}")
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    target = {"kind": "command", "executable": "node", "arguments": ["agent.mjs"], "bindings": ["mcp"]}
    ended = trial(project(tmp_path, target=target, files={"agent.mjs": TYPESCRIPT_AGENT}), None)
    failed, refunded = output(ended)
    assert (failed["isError"], "structuredContent" in failed) == (True, False)
    assert json.loads(failed["content"][0]["text"])["error"]["code"] == "tool.NOT_FOUND"
    assert (refunded["structuredContent"]["refunded"], ended.verdict) == (10, "passed")


VERSION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
HEADERS = {"mcp-protocol-version": VERSION, "mcp-method": "tools/call", "mcp-name": "shop_orders_refund"}


def message(method="tools/call", **params):
    params = {"name": "shop_orders_refund", "arguments": REFUND, "_meta": META} | params
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def post(tmp_path, body, headers, *checks):
    def agent(request):
        variables = request.binding.environment
        sent = {name: value for name, value in (HEADERS | headers).items() if value}
        sent["authorization"] = f"Bearer {variables['FIREDRILL_MCP_TOKEN']}"
        reply = httpx.post(variables["FIREDRILL_MCP_URL"], json=body, headers=sent, trust_env=False)
        return [reply.status_code, reply.json() if reply.content else None]

    ended = trial(project(tmp_path, *checks), agent)
    return *output(ended), ended


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (message(), {"mcp-method": "tools/list"}, -32020),
        (message(), {"mcp-method": None}, -32020),
        (message(), {"mcp-name": "shop_orders_get"}, -32020),
        (message(), {"mcp-name": None}, -32020),
        (message(), {"mcp-protocol-version": None}, -32020),
        (message(), {"mcp-protocol-version": "2025-11-25"}, -32020),
        (message(), {"mcp-protocol-version": "2030-01-01"}, -32022),
        (message(_meta={}), {}, -32602),
    ],
)
def test_a_bad_envelope_is_a_400_and_the_call_counts_as_tried(tmp_path, body, headers, code):
    status, reply, ended = post(tmp_path, body, headers, calls(1, outcomes=["invalid"]), refunds(0))
    assert (status, reply["id"], reply["error"]["code"], ended.verdict) == (400, 7, code, "passed")
    assert entries(ended, "operation")[0].invocation.arguments == REFUND


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (message(), {}, (200, None)),
        (message(), {"mcp-name": "=?base64?c2hvcF9vcmRlcnNfcmVmdW5k?="}, (200, None)),
        (message("prompts/list"), {"mcp-method": "prompts/list"}, (404, -32601)),
        (message("prompts/list", _meta={}), {"mcp-protocol-version": "2025-11-25"}, (200, -32601)),
        ([message()], {}, (400, -32600)),
        ("text", {}, (400, -32700)),
        ({"jsonrpc": "2.0", "method": "notifications/cancelled"}, {}, (202, None)),
    ],
)
def test_statuses(tmp_path, body, headers, expected):
    status, reply, _ = post(tmp_path, body, headers)
    assert (status, (reply or {}).get("error", {}).get("code")) == expected


def test_a_misspelt_tool_gets_the_near_name(tmp_path):
    status, reply, _ = post(tmp_path, message(name="shop_order_refund"), {"mcp-name": "shop_order_refund"})
    assert (status, reply["error"]["code"]) == (200, -32602)
    assert reply["error"]["message"].endswith('Did you mean "shop_orders_refund"?')
