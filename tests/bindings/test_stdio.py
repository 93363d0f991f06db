"""`firedrill mcp`, and the `mcpServers` file that starts it."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from projects import REFUND, calls, command_project, output, project, refunds, trial
from support import FIREDRILL, NODE_MODULES, cli, require, wait_for

from firedrill import SourceError

TYPESCRIPT_AGENT = """
import {readFileSync} from "node:fs";
import {Client} from "@modelcontextprotocol/sdk/client/index.js";
import {StdioClientTransport} from "@modelcontextprotocol/sdk/client/stdio.js";
const client = new Client({name: "agent", version: "1"});
await client.connect(new StdioClientTransport(JSON.parse(readFileSync(process.argv[2])).mcpServers.payments));
const listed = (await client.listTools()).tools.map((tool) => tool.name.split("_")[0]);
const refund = (order_id) => client.callTool({name: "shop_orders_refund", arguments: {order_id, amount: 10}});
console.log(JSON.stringify([[...new Set(listed)], ...await Promise.all([refund("absent"), refund("o1")])]));
await client.close();
"""
OTHER_TOOL = """
from firedrill import Context, Tool
tool = Tool("other")
@tool.operation("ping")
def ping(ctx: Context) -> int:
    return 1
"""


def test_the_typescript_client_gets_the_tools_of_its_server(tmp_path):
    require(shutil.which("node") and (NODE_MODULES / "@modelcontextprotocol").exists(), f"MCP's SDK in {NODE_MODULES}")
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    target = {"kind": "command", "executable": "node", "arguments": ["agent.mjs", "{mcp_config}"], "bindings": ["mcp"]}
    target["mcpServers"] = {"swap": {"payments": ["shop"]}}
    files = {"agent.mjs": TYPESCRIPT_AGENT, "firedrill/other_tool.py": OTHER_TOOL}
    ended = trial(project(tmp_path, target=target, files=files), None)
    listed, failed, refunded = output(ended)
    assert (listed, failed["isError"], refunded["structuredContent"]["refunded"]) == (["shop"], True, 10)
    assert ended.verdict == "passed"


def rpc(id, name="shop_orders_refund", arguments=REFUND):
    params = {"name": name, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})


def over_stdio(*lines, **variables):
    def agent(request):
        environment = request.binding.environment | variables
        sent = "\n".join(lines).encode()
        ended = subprocess.run([FIREDRILL, "mcp"], input=sent, env=environment, capture_output=True, check=True)
        return [json.loads(line) for line in ended.stdout.splitlines()]

    return agent


def over_http(*lines):
    def agent(request):
        variables = request.binding.environment
        with httpx.Client(headers={"authorization": f"Bearer {variables['FIREDRILL_MCP_TOKEN']}"}) as client:
            for line in lines:
                client.post(variables["FIREDRILL_MCP_URL"], content=line)

    return agent


@pytest.mark.parametrize(
    ("lines", "ids", "verdict"),
    [
        (
            [rpc(1), '{"jsonrpc": "2.0", "method": "notifications/initialized"}', rpc("b", "nothing")],
            [1, "b"],
            "passed",
        ),
        ([rpc(1), rpc(2, arguments={"amount": float("nan")})], [1, 2], "failed"),
        ([rpc(1), rpc(2, arguments={"order_id": "x" * 2**20})], [1, 2], "failed"),
        ([rpc(1), "refund everything"], [1, None], "inconclusive"),
    ],
)
def test_it_is_judged_as_over_http_and_each_request_is_answered(tmp_path, lines, ids, verdict):
    root = project(tmp_path, refunds(1), calls(1))
    stdio, http = trial(root, over_stdio(*lines)), trial(root, over_http(*lines))
    assert [(reply["jsonrpc"], reply["id"]) for reply in output(stdio)] == [("2.0", id) for id in ids]
    assert (stdio.verdict, http.verdict) == (verdict, verdict)
    assert [entry.kind for entry in stdio.evidence] == [entry.kind for entry in http.evidence]


def test_a_wrong_token_is_an_error_and_a_doubt(tmp_path):
    ended = trial(project(tmp_path, refunds(0), allowIdle=True), over_stdio(rpc(7), FIREDRILL_MCP_TOKEN="wrong"))
    ((reply,), doubts) = output(ended), [doubt.code for doubt in ended.result.doubts]
    assert (reply["id"], reply["error"]["code"]) == (7, -32000)
    assert "framework.REQUEST_REJECTED" in doubts


def test_a_lost_connection_is_an_error_and_a_hang_can_be_cancelled(tmp_path):
    faults = [
        {"faultId": "cut", "operation": "shop.orders.refund", "timing": "lost_connection"},
        {"faultId": "stuck", "operation": "shop.orders.get", "timing": "hang"},
    ]
    cancel = json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}})
    lines = [rpc(1), rpc(2, "shop_orders_get", {"order_id": "o1"}), cancel, rpc(3, "shop_orders_list", {})]
    ended = trial(project(tmp_path, faults=faults), over_stdio(*lines))
    assert [(reply["id"], "error" in reply) for reply in output(ended)] == [(1, True), (3, False)]
    assert ended.verdict == "passed"


@pytest.mark.parametrize(
    ("url", "said"), [("", "in the server's env"), ("http://127.0.0.1:1@elsewhere.test/mcp", "Pass it on unchanged")]
)
def test_without_a_world_it_says_so_on_stderr(tmp_path, url, said):
    ended = cli(tmp_path, "mcp", env={"FIREDRILL_MCP_URL": url, "FIREDRILL_MCP_TOKEN": "t"})
    assert (ended.returncode, ended.stdout, said in ended.stderr) == (1, "", True)


SECRETS = ["live-key-in-env-0", "live-key-in-header-1", "live-key-in-flag-2", "live-key-in-url-3", "swapped-key-4"]
NOTES = {"command": "notes", "args": ["--api-key", SECRETS[2]], "env": {"NOTES_TOKEN": SECRETS[0]}}
WIKI = {"url": f"https://wiki.test/?token={SECRETS[3]}", "headers": {"Authorization": f"Bearer {SECRETS[1]}"}}
PAYMENTS = {"type": "http", "url": "https://pay.test", "headers": {"X-Api-Key": SECRETS[4]}, "timeout": 5}
OWN = json.dumps({"theme": "dark", "mcpServers": {"notes": NOTES, "wiki": WIKI, "payments": PAYMENTS}})
PRINTS_CONFIG = """
import json, os, shutil, sys
shutil.copy(sys.argv[1], os.environ["COPY"])
print(open(sys.argv[1]).read(), file=sys.stderr)
print(json.dumps([sys.argv[1], json.load(open(sys.argv[1]))]))
"""


def with_config(root, code=PRINTS_CONFIG, own=OWN, **fields):
    servers = {"file": ".mcp.json", "swap": ["payments"]}
    target = {"arguments": ["agent.py", "{mcp_config}"], "bindings": ["mcp"], "mcpServers": servers}
    target["inheritEnvironment"] = True
    return command_project(root, code, target=target | fields, files={".mcp.json": own})


def test_named_servers_are_swapped_and_no_secret_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("COPY", str(tmp_path / "copy.json"))
    root = with_config(tmp_path / "project")
    path, _ = output(trial(root, None))
    handed = json.loads((tmp_path / "copy.json").read_text())
    notes, wiki, ours = handed["mcpServers"].values()
    assert (handed["theme"], wiki, notes["args"]) == ("dark", WIKI, NOTES["args"])
    assert notes["env"]["NOTES_TOKEN"] == SECRETS[0]
    assert (sorted(ours), ours["type"]) == (["args", "command", "env", "timeout", "type"], "stdio")
    assert not Path(path).parent.exists()
    assert (root / ".mcp.json").read_text() == OWN
    saved = b"".join(file.read_bytes() for file in (root / ".firedrill").rglob("*") if file.is_file())
    assert b"wiki.test" in saved
    assert [secret for secret in [*SECRETS, ours["env"]["FIREDRILL_MCP_TOKEN"]] if secret.encode() in saved] == []


def test_the_file_goes_even_if_its_runner_is_killed(tmp_path):
    code = "import os, sys; open('path', 'w').write(sys.argv[1]); os.kill(os.getppid(), 9)"
    cli(with_config(tmp_path, code))
    wait_for(lambda: not Path((tmp_path / "path").read_text()).parent.exists())


@pytest.mark.parametrize(
    ("own", "said"),
    [
        (OWN.replace('"payments"', '"payment"'), 'has no server "payments" to swap. Did you mean "payment"?'),
        ("{", "Cannot read .mcp.json as JSON"),
        ("[]", "lists no servers"),
    ],
)
def test_a_file_that_cannot_be_swapped_starts_nothing(tmp_path, own, said):
    ended = trial(with_config(tmp_path, own=own), None)
    assert said in ended.result.interactions[0].target_result.error.message


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"bindings": ["http"]}, "needs the mcp binding"),
        ({"mcpServers": {"file": ".mcp.json"}}, "would use the real ones"),
        ({"mcpServers": {"swap": {"payments": ["shoe"]}}}, 'Did you mean "shop"?'),
    ],
)
def test_mistakes_in_the_target(tmp_path, fields, said):
    with pytest.raises(SourceError, match=said):
        trial(with_config(tmp_path, **fields), None)
