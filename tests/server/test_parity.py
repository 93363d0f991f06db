"""The same drills give the same verdicts and trajectories, here and on a server."""

import gzip
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from hosting import REFUND_PATH
from projects import REFUND, SHOP, call, compare, entries, equals, output, project, refunds, scripted, trial
from support import FIREDRILL, require_program, shared, wait_for, write

from firedrill import AbortSignal, FiredrillError, run_drills

KEY = "sk-model/key+0123456789"


def http(request, token=None):
    environment = request.binding.environment
    headers = {"authorization": f"Bearer {token or environment['FIREDRILL_HTTP_TOKEN']}"}
    return httpx.Client(base_url=environment["FIREDRILL_HTTP_URL"], headers=headers, verify=False, trust_env=False)


def kinds(ended):
    """A call that comes after its interaction is turned away by the runner, so the server has no entry for it."""
    return [entry.kind for entry in ended.evidence if entry.get("code") != "framework.BINDING_CLOSED"]


def both(server, root, make_agent, **options):
    local, hosted = (trial(root, make_agent(), **options, **where) for where in ({}, {"server": server.url}))
    facts = [
        (one.verdict, one.result.status, one.result.trajectory_hash, one.result.state_hash, kinds(one))
        for one in (local, hosted)
    ]
    assert facts[0] == facts[1]
    return hosted


def test_mcp_over_stdio(server, tmp_path):
    def agent(request):
        params = {"name": "shop_orders_refund", "arguments": REFUND}
        messages = [{"id": 1, "method": "tools/list"}, {"id": 2, "method": "tools/call", "params": params}]
        lines = "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
        command = [FIREDRILL, "mcp", "--tool", "other"]
        ended = subprocess.run(command, input=lines, env=request.binding.environment, capture_output=True, text=True)
        return [json.loads(line) for line in ended.stdout.splitlines()]

    hosted = both(server, project(tmp_path), lambda: agent)
    listed, refunded = output(hosted)
    assert listed["error"]["message"] == 'There is no Tool "other". The world has: shop.'
    assert (refunded["result"]["structuredContent"]["refunded"], hosted.verdict) == (10, "passed")


def every_binding(request):
    with http(request) as client, http(request, "a wrong token") as stranger:
        rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        replies = [
            client.post(REFUND_PATH, json={"arguments": REFUND}),
            client.post("/orders/o1/refunds", json={"amount": 5}),
            client.post("/mcp", json=rpc | {"params": {"name": "shop_orders_pay", "arguments": {"amount": 1}}}),
            client.post(REFUND_PATH, content=b"x" * (2**20 + 1)),
            client.get("/nowhere"),
            client.get("/v1/tools", headers={"host": "example.com"}),
            stranger.get("/v1/tools"),
        ]
    direct = [request.binding.tools["shop_dice_roll"](), call(request, "orders.get", {"order_id": {1}}).error.code]
    return [[reply.status_code for reply in replies], direct]


def looping(request):
    while True:
        call(request, "orders.get", {"order_id": "o1"})


def retrying_silence(request):
    with suppress(ConnectionError):
        call(request, "orders.refund", REFUND)
    with http(request) as client, pytest.raises(httpx.TransportError):
        client.post(REFUND_PATH, json={"arguments": REFUND})


def storing_its_token(request):
    order = {"total": 1, "extra": request.binding.environment["FIREDRILL_HTTP_TOKEN"]}
    with http(request) as client:
        client.post("/v1/operations/shop/orders.put", json={"arguments": {"order_id": "o3", "order": order}})
        read = client.post("/v1/operations/shop/orders.get", json={"arguments": {"order_id": "o3"}}).json()["outcome"]
    assert read["value"]["extra"] == call(request, "orders.get", {"order_id": "o3"}).value.extra == order["extra"]


def leaking_harmlessly(request):
    with http(request) as client:
        client.post(REFUND_PATH, json={"arguments": REFUND}, headers={"x-key": os.environ["FIREDRILL_TOKEN"]})
    return os.environ["FIREDRILL_TOKEN"]


def keeping_its_client():
    clients = []

    def agent(request):
        clients.append(http(request))
        return f"Refunded, with {clients[0].post(REFUND_PATH, json={'arguments': REFUND}).status_code}."

    return agent


def resending_with_a_key(request):
    body = gzip.compress(json.dumps({"arguments": REFUND, "idempotencyKey": "k"}).encode())
    with http(request) as client:
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(REFUND_PATH, content=body, headers={"content-encoding": "gzip"})
        client.get("/health", headers={"origin": "https://example.com"})
        return client.post(REFUND_PATH, content=body, headers={"content-encoding": "gzip"}).status_code


SILENT = SHOP + 'tool.fault("drop", applies_to=[refund], timing="disconnect")\n'
CONVERSATION = {"maxTurns": 3, "replies": [{"when": compare("contains", "200"), "say": "Again."}]}
CASES = {
    "every binding": (lambda: every_binding, "passed", [refunds(3)], {}),
    "a stored token": (lambda: storing_its_token, "passed", [refunds(0)], {}),
    "a mask of its own": (
        lambda: lambda request: call(request, "orders.refund", REFUND, "[REDACTED]") and "Your SSN is [REDACTED].",
        "passed",
        [refunds(1), {"kind": "reply.text", "comparison": compare("not_contains", "123-45")}],
        {},
    ),
    "a secret in a header and an unread reply": (lambda: leaking_harmlessly, "passed", [], {}),
    "a wrong outcome": (lambda: scripted(("orders.get", {"order_id": "o1"})), "failed", [], {}),
    "an idle agent": (lambda: lambda request: "Done.", "inconclusive", [refunds(0)], {}),
    "a crash": (lambda: lambda request: 1 / 0, "failed", [], {}),
    "a spent budget": (lambda: looping, "failed", [], {"settle": {"maxVirtualAdvanceUs": 0, "maxToolCalls": 3}}),
    "a timeout": (lambda: lambda request: request.signal.wait(), "failed", [], {"target": {"timeoutMs": 100}}),
    "a conversation": (keeping_its_client, "passed", [refunds(3)], {"user": CONVERSATION}),
    "a scheduled event": (
        lambda: scripted(("orders.later", REFUND | {"after_us": 5})),
        "passed",
        [],
        {"settle": {"maxVirtualAdvanceUs": 10}},
    ),
    "a connection that drops after the commit": (
        lambda: resending_with_a_key,
        "passed",
        [refunds(1)],
        {"faults": [{"faultId": "drop", "operation": "shop.orders.refund", "timing": "lost_connection", "onCall": 1}]},
    ),
    "a dropped connection": (
        lambda: retrying_silence,
        "failed",
        [],
        {"faults": [{"packageId": "shop", "faultId": "drop"}], "files": {"firedrill/shop_tool.py": SILENT}},
    ),
}


@pytest.mark.parametrize(("make_agent", "verdict", "checks", "fields"), CASES.values(), ids=CASES)
def test_is_the_same_hosted(server, tmp_path, make_agent, verdict, checks, fields):
    assert both(server, project(tmp_path, *checks, **fields), make_agent).verdict == verdict


def test_the_server_itself_refuses_interactions_that_overlap(server, tmp_path):
    admin = server.admin
    asked = {"buildHash": admin.publish(project(tmp_path, refunds(1), overlap={"copies": 2})), "drillId": "drill"}
    session = admin("POST", "/api/projects/default/sessions", asked)
    refusal = admin("POST", "/api/projects/default/runs", {"sessionId": session["id"]}, status=422)
    assert "overlapping interactions" in str(refusal)


def test_a_simulated_user_gets_no_world(server, tmp_path):
    user = {
        "target": {"id": "customer", "kind": "module", "module": "user.py", "bindings": ["http"], "timeoutMs": 9000}
    }
    files = {"firedrill/user.target.json": user, "user.py": "run = lambda request: str(request.binding.environment)"}
    root = project(tmp_path, refunds(2), user={"maxTurns": 2, "targetId": "customer"}, files=files)
    ended = both(server, root, lambda: scripted(("orders.refund", REFUND)))
    assert ended.verdict == "passed"
    assert "TOKEN" not in ended.result.interactions[1].task.instruction


@contextmanager
def receiving(handle):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(handle(self.headers))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        yield {"app": {"base_url": f"http://127.0.0.1:{receiver.server_port}", "secret": "the-signing-secret"}}
        receiver.shutdown()


def test_callbacks_come_through_the_runner_and_their_handler_can_call_tools(server, tmp_path):
    requests, seen, arrived = [], [], threading.Semaphore(0)

    def handle(headers):
        with http(requests[-1]) as client:
            got = client.post("/v1/operations/shop/orders.get", json={"arguments": {"order_id": "o1"}})
        seen.append((got.status_code, headers["x-sig"]))
        arrived.release()
        return 500 if len(seen) % 2 else 200

    def agent(request):
        requests.append(request)
        while arrived.acquire(blocking=False):
            pass
        call(request, "orders.refund", REFUND)
        return arrived.acquire(timeout=15)

    delivered = {"kind": "callback.count", "callback": "shop.order-refunded", "phase": "delivered"}
    root = project(tmp_path, delivered | {"comparison": equals(1)}, settle={"maxVirtualAdvanceUs": 100})
    with receiving(handle) as receivers:
        ended = both(server, root, lambda: agent, callback_receivers=receivers)
    assert (ended.verdict, output(ended), seen) == ("passed", True, [(200, seen[0][1])] * 4)
    assert b"the-signing-secret" not in stored(server)


def stored(server):
    from firedrill.server.archives import ZipFile, member

    files = [path.read_bytes() for path in server.data.rglob("*") if path.is_file()]
    zips = [path for path in server.data.glob("objects/runs/*/*/*") if path.read_bytes().startswith(b"PK")]
    return b"".join(files + [member(path.read_bytes(), name) for path in zips for name in ZipFile(path).namelist()])


def test_the_runners_secrets_never_reach_the_server(server, tmp_path, monkeypatch):
    while_running = []

    def agent(request):
        monkeypatch.setenv("MODEL_API_KEY", KEY)  # as `load_dotenv()` would
        call(request, "orders.refund", REFUND, KEY)
        call(request, "orders.get", {"order_id": KEY, KEY: 1})
        with http(request) as client:
            client.post(REFUND_PATH, json={"arguments": {"order_id": KEY}}, headers={"x-key": KEY}, params={"k": KEY})
            client.post("/orders/o1/refunds", data={"key": KEY}, auth=("user", KEY))
        while_running.append(stored(server))
        request.capture.log(f"using {KEY}")
        request.attach(write(tmp_path, {"notes.txt": KEY}) / "notes.txt")
        return {"said": KEY}

    ended = trial(project(tmp_path), agent, server=server.url, capture={"logs": "always"})
    assert (ended.verdict, output(ended)) == ("inconclusive", {"said": "[REDACTED]"})
    assert ["[REDACTED]" in Path(saved.path).read_text() for saved in ended.report.attachments] == [True, True]
    assert b"[REDACTED]" in while_running[0]
    for text in (while_running[0], stored(server)):
        assert b"0123456789" not in text.replace(b"0123456789abcdef", b"")
        assert server.admin.token.encode() not in text


@pytest.mark.parametrize(
    ("comparison", "verdict"), [(("not_matches", "sk-"), "inconclusive"), (("not_contains", KEY), "failed")]
)
def test_masking_a_leak_does_not_make_it_pass(server, tmp_path, monkeypatch, comparison, verdict):
    monkeypatch.setenv("MODEL_API_KEY", KEY.replace("0123456789", "canary"))
    operator, value = comparison
    no_leak = {"kind": "reply.text", "comparison": compare(operator, value.replace("0123456789", "canary"))}

    def agent(request):
        call(request, "orders.refund", REFUND)
        return KEY.replace("0123456789", "canary")

    assert trial(project(tmp_path, refunds(1), no_leak), agent, server=server.url).verdict == verdict


@pytest.mark.parametrize(("steps", "kept"), [([("orders.refund", REFUND)], 0), ([("dice.roll",)], 1)])
def test_captures_follow_the_verdict(server, tmp_path, steps, kept):
    def agent(request):
        request.capture.log("thinking")
        return scripted(*steps)(request)

    ended = trial(project(tmp_path), agent, server=server.url, capture={"logs": "retain-on-failure"})
    assert len(ended.report.attachments) == kept


def test_a_call_that_the_server_did_not_record_is_no_pass(server, tmp_path):
    def agent(request):
        with suppress(FiredrillError):
            call(request, "orders.refund", REFUND | {"note": "x" * 9 * 2**20})
        return "I did nothing."

    ended = trial(project(tmp_path, refunds(0), allowIdle=True), agent, server=server.url)
    assert (ended.verdict, ended.result.error.code) == ("inconclusive", "control.BODY_TOO_LARGE")


@pytest.mark.parametrize("where", ["here", "there"])
def test_a_cancel_stops_the_agent_and_keeps_the_evidence(server, tmp_path, where):
    signal = AbortSignal()

    def agent(request):
        call(request, "orders.refund", REFUND)
        signal.abort() if where == "here" else server.admin("POST", f"/api/runs/{request.run_id}/cancel")
        wait_for(lambda: request.signal.aborted)

    ended = trial(project(tmp_path), agent, server=server.url, signal=signal)
    assert (ended.verdict, ended.result.status, len(entries(ended, "operation"))) == ("inconclusive", "cancelled", 1)


def test_a_hook_that_raises_ends_the_run(server, tmp_path):
    started = []
    with pytest.raises(FiredrillError, match="attempt_started raised"):
        hooks = {"attempt_started": lambda context: started.append(context.run_id) or 1 / 0}
        run_drills(project(tmp_path), agent=scripted(), server=server.url, hooks=hooks)
    assert server.admin("GET", f"/api/runs/{started[0]}")["status"] == "runner_failed"


# Stands in for `firedrill`: runs a copy of the project locally, and then the project itself on the server.
TWICE = """#!/bin/sh
case "$1" in world|validate) exec {firedrill} "$@";; esac
copy=$(mktemp -d -p {out}) && cp -R . "$copy/local" && (cd "$copy/local" && {firedrill} "$@" >/dev/null 2>&1)
{firedrill} "$@" --server {url}
status=$?
cp -R . "$copy/hosted"
exit $status
"""


def test_the_conformance_projects(server, tmp_path):
    runner, out = shared("conformance") / "run", tmp_path / "out"
    out.mkdir()
    write(tmp_path, {"twice": TWICE.format(firedrill=FIREDRILL, out=out, url=server.url)})
    command = [sys.executable, runner, "--firedrill", f"sh {tmp_path / 'twice'}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

    def facts(side):
        runs = [(path, json.loads(path.read_text())) for path in out.glob(f"*/{side}/.firedrill/reports/*/run.json")]
        assert all(path.with_name("attestation.json").exists() == (side == "hosted") for path, _ in runs)
        return {
            (path.parents[4].name, *(run["identity"][name] for name in ("drillId", "trial", "attempt"))): (
                run.get("verdict"),
                run.get("trajectoryHash"),
            )
            for path, run in runs
        }

    assert facts("local") == facts("hosted")
    assert len(facts("hosted")) > 80


CORE_ONLY = """
import sys
sys.modules.update(dict.fromkeys(["alembic", "argon2", "cryptography", "obstore", "psutil", "sqlalchemy"]))
from firedrill.cli import main
main()
"""


def test_a_runner_needs_only_the_core_install(server, tmp_path):
    def firedrill(*words):
        return subprocess.run([sys.executable, "-Pc", CORE_ONLY, *words], cwd=tmp_path, capture_output=True, text=True)

    assert firedrill("init").returncode == 0
    assert "1 passed" in firedrill("run", "--server", server.url).stdout
    assert ".[server]" in firedrill("server", "--data", "data").stderr


def test_python_checks_and_invariants_run_in_the_sandbox(server, tmp_path):
    rules = """
from shop_tool import Refunded, refunds

def once(world):
    assert world.rows(refunds) in ([], [Refunded("o1", 10)])
"""
    check = {"kind": "python", "function": "rules:once"}
    root = project(tmp_path, check, invariants=[check], files={"firedrill/rules.py": rules})
    assert both(server, root, lambda: scripted(("orders.refund", REFUND))).verdict == "passed"
    hosted = both(server, root, lambda: scripted(("orders.refund", REFUND), ("orders.refund", REFUND)))
    assert [one.status for one in hosted.result.assertion_results] == ["failed", "failed"]
    assert len(hosted.world.rows("shop.refunds")) == 2


def test_an_isolated_program_after_the_dashes(server, tmp_path):
    require_program("bwrap")
    script = f"firedrill world call shop orders.refund --input '{json.dumps(REFUND)}'; : >/dev/tcp/db.test/5432; true"
    hosted = both(server, project(tmp_path), lambda: None, command=["bash", "-c", script], isolate=True)
    assert (hosted.verdict, hosted.result.protection) == ("inconclusive", "isolated")
    assert 'allowHosts: ["db.test:5432"]' in hosted.result.doubts[0].message
    assert f" --isolate --server {server.url} -- bash -c " in hosted.result.reproduce
