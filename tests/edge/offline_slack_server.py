"""The reference Slack MCP server, which has slack.com written in. test_real_hosts.py runs this with no route out."""

import json
from importlib.resources import files

import pytest
from outside import StandIn, assert_offline, certificate
from support import NODE_MODULES, Project

from firedrill import run_drills

assert_offline()

KEY = "xoxb-live-0123456789-abcdefghij"
SERVER = {
    "command": "node",
    "args": [str(NODE_MODULES / "@modelcontextprotocol/server-slack/dist/index.js")],
    "env": {"SLACK_BOT_TOKEN": KEY, "SLACK_TEAM_ID": "T0LIVE"},
}
AGENT = """
import {readFileSync} from "node:fs";
import {Client} from "@modelcontextprotocol/sdk/client/index.js";
import {StdioClientTransport} from "@modelcontextprotocol/sdk/client/stdio.js";
const client = new Client({name: "agent", version: "1"});
await client.connect(new StdioClientTransport(JSON.parse(readFileSync(process.argv[2])).mcpServers.slack));
const answers = {};
const call = async (name, given) =>
  (answers[name] = JSON.parse((await client.callTool({name, arguments: given})).content[0].text));
const channel_id = (await call("slack_list_channels", {})).channels.find((channel) => channel.is_member).id;
const {ts} = await call("slack_post_message", {channel_id, text: "Hello"});
await call("slack_reply_to_thread", {channel_id, thread_ts: ts, text: "Again"});
await call("slack_add_reaction", {channel_id, timestamp: ts, reaction: "eyes"});
await call("slack_get_channel_history", {channel_id});
await call("slack_get_thread_replies", {channel_id, thread_ts: ts});
await call("slack_get_user_profile", {user_id: (await call("slack_get_users", {})).members[0].id});
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => answers[tool.name]?.ok)));
await client.close();
"""
TWO_POSTS = {"id": "posted", "kind": "operation.count", "operation": "slack.chat.post_message"}
TWO_POSTS["comparison"] = {"operator": "equals", "value": 2}


@pytest.mark.parametrize(
    ("target", "config"),
    [
        ({}, ".mcp.json"),
        ({"isolate": True}, ".mcp.json"),
        ({"executable": "env", "bindings": ["mcp"], "mcpServers": {"file": ".mcp.json", "swap": ["ours"]}}, None),
    ],
    ids=["hooks", "isolated", "kept in the file of a client without hooks"],
)
def test_each_of_its_tools_reaches_the_world(tmp_path, target, config):
    arguments = ["agent.mjs", config] if config else ["-u", "NODE_OPTIONS", "node", "agent.mjs", "{mcp_config}"]
    start = json.loads(files("firedrill.library.slack").joinpath("starter.json").read_text())
    project = Project(tmp_path).start("slack.*", config={"toolPackages": ["slack"]}, **start)
    project.target(**{"kind": "command", "executable": "node", "arguments": arguments, "bindings": ["cli"]} | target)
    servers = json.dumps({"mcpServers": {"slack": SERVER, "ours": {}}})
    project.drill(TWO_POSTS).files({"agent.mjs": AGENT, ".mcp.json": servers})
    (tmp_path / "node_modules").symlink_to(NODE_MODULES.resolve())
    with StandIn(443, tls=certificate(tmp_path, "slack.com")).running() as production:
        ended = run_drills(tmp_path).assert_passed().drills[0].trials[0]
    assert (ended.result.interactions[0].target_result.output, production.connections) == ([True] * 8, 0)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob(".firedrill/**/*") if path.is_file())
