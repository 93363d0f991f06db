"""`isolate: true`, against a program that ignores every variable. Only `.test` hosts and our own servers are named."""

import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from outside import StandIn
from projects import SHOP, command_project, entries, output, project, refunds, statuses, trial
from support import cli, require, wait_for

from firedrill import FiredrillError, SourceError
from firedrill.targets.isolation.sandbox import require_isolation

STUBBORN = Path(__file__).with_name("stubborn.py").read_text()
AT_ITS_HOST = {"firedrill/shop_tool.py": SHOP.replace('Tool("shop")', 'Tool("shop", hosts=["api.shop.test"])')}
REFUSED = "Connection refused"
READ_ONLY = "Read-only file system"


@pytest.fixture(autouse=True)
def sandbox():
    try:
        require_isolation("agent")
    except FiredrillError:
        require(False, "bubblewrap and user namespaces")


@pytest.fixture
def stand_in():
    with StandIn().running() as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server


def isolated(root, *steps, target=None, checks=(), **fields):
    target = {"isolate": True, "arguments": ["-I", "agent.py", json.dumps(steps)]} | (target or {})
    return trial(command_project(root, STUBBORN, *checks, target=target, **fields), None)


def stopped(ended):
    return [str(entry.request) for entry in entries(ended, "request") if entry.request.outcome == "stopped"]


def test_a_correct_program_passes_and_its_report_says_how_it_was_held(tmp_path):
    ended = isolated(tmp_path, ["serve_itself"], ["refund"])
    assert (output(ended), ended.verdict) == ([None, 200], "passed")
    assert ended.result.protection == "isolated"


def test_a_service_on_loopback_is_out_of_reach_only_when_isolated(tmp_path, stand_in):
    steps = [["refund"], ["post", stand_in.url]]
    ended = isolated(tmp_path / "held", *steps)
    assert (output(ended), stand_in.connections) == ([200, REFUSED], 0)
    assert (ended.verdict, stopped(ended)) == ("inconclusive", [f"127.0.0.1:{stand_in.server_port}"])
    free = isolated(tmp_path / "free", *steps, target={"isolate": False, "environment": {"TMPDIR": "/tmp"}})
    assert (output(free), stand_in.connections) == ([200, 200], 1)


@pytest.mark.parametrize("proxy", ["$http_proxy", "${http_proxy##*@}"], ids=["with its token", "without"])
def test_nor_does_the_proxy_lead_there(tmp_path, stand_in, proxy):
    curl = f'curl -s --noproxy "" -x "{proxy}" {stand_in.url}'
    target = {"kind": "command", "executable": "sh", "bindings": ["http"], "output": "text", "isolate": True}
    ended = trial(project(tmp_path, target=target | {"arguments": ["-c", f"{curl} -p; {curl}"]}), None)
    assert "firedrill_stopped" in output(ended)
    assert stand_in.connections == 0


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_an_allowed_service_and_a_local_model_are_reached(tmp_path, stand_in, host):
    address = f"{host}:{stand_in.server_port}"
    steps = [["refund"], ["post", f"http://{address}/v1/responses"]]
    allowed = isolated(tmp_path / "allowed", *steps, target={"allowHosts": [address]})
    model = isolated(tmp_path / "model", *steps, target={"environment": {"OPENAI_BASE_URL": f"http://{address}/v1"}})
    assert [(output(ended), ended.verdict) for ended in (allowed, model)] == [([200, 200], "passed")] * 2
    assert stand_in.requests == [f"POST {address}/v1/responses"] * 2


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_tools_host_leads_to_the_world(tmp_path, scheme):
    ended = isolated(tmp_path, ["post", f"{scheme}://api.shop.test/orders/o1/refunds"], files=AT_ITS_HOST)
    assert (output(ended), ended.verdict) == ([200], "passed")


def test_any_other_attempt_is_stopped_and_recorded(tmp_path):
    steps = [["post", "https://leak.test/up"], ["connect", "db.test", 5432], ["datagram", "stats.test", 8125]]
    ended = isolated(tmp_path, ["refund"], *steps)
    assert (output(ended), ended.verdict) == ([200, 403, REFUSED, None], "inconclusive")
    assert sorted(stopped(ended)) == ["POST https://leak.test/up", "db.test:5432", "stats.test:8125"]
    assert ended.world.requests()[0].body == '{"amount": 10}'


def test_a_socket_on_disk_is_out_of_reach(tmp_path):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as elsewhere:
        paths = [f"{elsewhere}/s", f"{tmp_path}/s", f"\0{elsewhere}"]
        servers = [socket.create_server(path, family=socket.AF_UNIX) for path in paths]
        assert output(isolated(tmp_path, *(["unix", path] for path in paths))) == [REFUSED] * 3
        for server in servers:
            server.close()


def test_it_writes_only_to_a_scratch_folder_that_lasts_for_the_attempt(tmp_path):
    remount = "mount -o remount,rw,bind . && echo remounted; grep CapEff /proc/self/status | cut -f2"
    writes = [["append", path] for path in ("agent.py", "/var/tmp/firedrill-test", "$TMPDIR/a", "/tmp/firedrill-test")]
    turn = {"actorId": "clerk", "afterStartUs": 0, "task": {"instruction": "Work."}}
    timeline = {"horizonUs": 0, "interactions": [turn | {"id": "first"}, turn | {"id": "second"}]}
    ended = isolated(tmp_path, ["shell", remount], *writes, timeline=timeline)
    first, second = (step.target_result.output for step in ended.result.interactions)
    assert (first, second[3:]) == (["0" * 16, READ_ONLY, READ_ONLY, "x", "x"], ["xx", "x"])
    assert (tmp_path / "agent.py").read_text() == STUBBORN
    assert not Path("/tmp/firedrill-test").exists()


def test_it_writes_to_its_workspace(tmp_path):
    steps = [["append", "notes.txt"], ["append", str(tmp_path / "firedrill/site/notes.txt")]]
    ended = isolated(tmp_path, *steps, workspace="site", files={"firedrill/site/notes.txt": "a"})
    assert output(ended) == ["ax", READ_ONLY]
    assert [(change.table, change.id) for change in ended.world.changes()] == [("workspace.files", "notes.txt")]


def test_a_child_that_it_leaves_is_judged_and_then_ended(tmp_path):
    refund = """firedrill world call shop orders.refund --input '{"order_id": "o1", "amount": 10}'"""
    marker = f"sleep 99.{os.getpid()}"
    script = f"{refund}; {refund} & setsid env -i {marker} &"
    target = {"kind": "command", "executable": "sh", "arguments": ["-c", script], "bindings": ["cli"]}
    ended = trial(project(tmp_path, refunds(2), target=target | {"output": "text", "isolate": True}), None)
    assert (statuses(ended), ended.verdict) == (["passed"], "inconclusive")
    assert "was still running" in ended.result.doubts[0].message
    wait_for(lambda: not any(marker in " ".join(one.info["cmdline"] or []) for one in psutil.process_iter(["cmdline"])))


def test_it_is_held_to_its_deadline(tmp_path):
    ended = isolated(tmp_path, ["shell", "sleep 99"], target={"timeoutMs": 500})
    assert ended.result.interactions[0].target_result.status == "timed_out"


def test_its_own_failures_are_its_own(tmp_path):
    crashed = isolated(tmp_path / "crashed", ["no_such_step"])
    missing = isolated(tmp_path / "missing", target={"executable": "no-such-program"})
    errors = [ended.result.interactions[0].target_result.error.code for ended in (crashed, missing)]
    assert (errors, crashed.verdict) == (["target.COMMAND_FAILED", "target.COMMAND_START_FAILED"], "failed")


def test_mcp_over_stdio_works_for_a_program_after_the_flag(tmp_path):
    code = """
import json, subprocess, sys
server = json.load(open(sys.argv[1]))["mcpServers"]["firedrill"]
params = {"name": "shop_orders_refund", "arguments": {"order_id": "o1", "amount": 10}}
message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
subprocess.run([server["command"], *server["args"]], env=server["env"], input=message.encode())
"""
    ended = cli(project(tmp_path), "run", "--json", "--isolate", "--", "python", "-c", code, "{mcp_config}")
    result = json.loads(ended.stdout)["drills"][0]["trials"][0]["result"]
    assert (result["verdict"], result["protection"]) == ("passed", "isolated")
    assert " --isolate -- python -c " in result["reproduce"]


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"])
def test_without_a_working_bubblewrap_nothing_runs(tmp_path, bwrap):
    root = project(tmp_path, files={"bin/bwrap": bwrap} if bwrap else {})
    if bwrap:
        (root / "bin/bwrap").chmod(0o755)
    ended = cli(root, "run", "--isolate", "--", shutil.which("touch"), "ran", env={"PATH": str(root / "bin")})
    assert (ended.returncode, (root / "ran").exists()) == (1, False)
    assert ("No permissions" if bwrap else "bubblewrap is not installed") in ended.stderr


def test_off_linux_it_says_so(monkeypatch):
    from firedrill.tools.bubblewrap import probe

    monkeypatch.setattr(sys, "platform", "darwin")
    assert probe(["true"]) == "bubblewrap works only on Linux"


def test_a_simulated_user_cannot_be_isolated(tmp_path):
    with pytest.raises(SourceError, match="plays the user cannot be isolated"):
        isolated(tmp_path, user={"targetId": "agent", "maxTurns": 2})


def test_a_sandbox_that_breaks_later_is_not_the_agents_failure(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No space left' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")  # the machine has been tried already
    ended = isolated(tmp_path / "project", ["refund"])
    assert (ended.verdict, "bwrap: No space left" in ended.result.doubts[0].message) == ("inconclusive", True)
