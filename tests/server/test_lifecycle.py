"""A run's states, through the HTTP API as another runner would use it."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from io import BytesIO
from zipfile import ZipFile

import httpx
import pytest
from hosting import REFUND_PATH, Api, Person
from projects import REFUND, SHOP, WORLD, module_project, project, refunds
from support import cli, wait_for, write

from firedrill.model.values import digest
from firedrill.server.archives import pack
from firedrill.server.runs import maintenance

REFUNDING = (
    'def run(request):\n    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 1})\n'
)


def test_from_creation_to_seal(admin, build):
    run = admin.start(build, seed="7")
    assert (run["status"], run["verdict"], run["attested"]) == ("awaiting_agent", None, False)
    assert (run["prompt"]["actorId"], run["prompt"]["interactionId"]) == ("clerk", "task")
    assert (run["pins"]["identity"]["buildHash"], run["pins"]["identity"]["seed"]) == (build, "7")
    claim = admin.claim(run)
    assert admin.refund(claim)["outcome"]["status"] == "ok"
    assert admin("GET", f"/api/runs/{run['id']}")["verdict"] is None
    admin("GET", f"/api/runs/{run['id']}/bundle", status=409)
    sealed = admin.complete(claim)
    assert (sealed["status"], sealed["verdict"], sealed["attested"]) == ("sealed", "passed", True)
    admin.refund(claim, status=401)
    assert admin.complete(claim, status=409)["code"] == "control.RUN_ENDED"
    assert admin("POST", f"/api/runs/{run['id']}/cancel")["verdict"] == "passed"


def test_an_agent_that_only_says_so_does_not_pass(admin, build):
    claim = admin.claim(admin.start(build))
    body = {"claimId": claim["claimId"], "revision": claim["run"]["revision"], "result": {"status": "completed"}}
    for extra in ({"verdict": "passed"}, {"evidence": []}):
        admin("POST", f"/api/runs/{claim['run']['id']}/complete", body | extra, status=422)
    result = {"status": "completed", "output": {"verdict": "passed"}, "verdict": "passed"}
    assert admin.complete(claim, result)["verdict"] == "failed"


def test_stale_revisions_and_lost_claims_are_refused(server, admin, build):
    run, other = admin.start(build), Person(server, "default", "member")
    assert admin.claim(run | {"revision": 0}, status=409)["code"] == "control.STALE_REVISION"
    claim = admin.claim(run)
    assert admin.claim(run, status=409)["code"] == "control.STALE_REVISION"
    assert "prompt" not in Person(server, "default", "viewer")("GET", f"/api/runs/{run['id']}")
    assert admin.complete(claim | {"run": run}, status=409)["code"] == "control.STALE_REVISION"
    assert admin.complete(claim | {"claimId": "guess"}, status=409)["code"] == "control.CLAIM_LOST"
    assert other.complete(claim, status=409)["code"] == "control.CLAIM_LOST"
    assert other.claim(admin.start(build, reserved=True), status=409)["code"] == "control.CLAIM_LOST"


def test_a_token_is_for_one_interaction_of_one_run(admin, build, tmp_path):
    steps = [
        {"id": who, "afterStartUs": 0, "actorId": who, "task": {"instruction": "Go."}} for who in ("guest", "clerk")
    ]
    run = admin.start(admin.publish(project(tmp_path, timeline={"interactions": steps})))
    first, elsewhere = admin.claim(run), admin.claim(admin.start(build))
    assert admin.refund(first, status=403)["outcome"]["status"] == "denied"
    admin.refund(first | {"token": elsewhere["token"]}, status=401)
    second = admin.claim(admin.complete(first))
    admin.refund(first, status=401)
    admin.refund(second)
    assert admin.complete(second)["verdict"] == "passed"


def test_a_repeated_key_gets_the_first_reply_and_changes_nothing(server, admin, build):
    run = admin.start(build)
    with ThreadPoolExecutor(4) as pool:
        claim, *repeats = pool.map(lambda _: admin.claim(run, key="claim"), range(4))
    assert repeats == [claim] * 3
    assert claim["operationId"].startswith("op_") and claim["correlationId"].startswith("corr_")
    assert admin.claim(run | {"revision": 9}, key="claim", status=409)["code"] == "control.IDEMPOTENCY_CONFLICT"
    world, path = Api(server, claim["token"]), f"/api/runs/{run['id']}/calls"
    call = {"type": "direct", "operation": {"packageId": "shop", "operationId": "orders.refund"}, "arguments": REFUND}
    assert world("POST", path, call, key="a")["entries"] == world("POST", path, call, key="a")["entries"]
    world("POST", path, call | {"arguments": {}}, key="a", status=409)
    sealed = admin.complete(claim, key="done")
    assert (admin.complete(claim, key="done"), sealed["verdict"]) == (sealed, "passed")


def test_an_agent_can_reach_the_server_itself(server, admin, tmp_path):
    code = SHOP + 'tool.fault("drop", applies_to=[get], timing="disconnect")\n'
    faults, files = [{"packageId": "shop", "faultId": "drop"}], {"firedrill/shop_tool.py": code}
    claim = admin.claim(admin.start(admin.publish(project(tmp_path, refunds(2), faults=faults, files=files))))
    world, base = Api(server, claim["token"]), claim["worldPath"]
    wire = world("POST", f"{base}/orders/o1/refunds", {"amount": 1}, status=None)
    assert (wire.json()["refunded"], wire.headers["content-security-policy"]) == (1, "sandbox")
    rpc = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "shop_orders_refund", "arguments": REFUND},
    }
    assert world("POST", f"{base}/mcp", rpc)["result"]["structuredContent"]["refunded"] == 11
    with pytest.raises(httpx.TransportError):
        world("POST", base + REFUND_PATH.replace("refund", "get"), {"arguments": {"order_id": "o1"}})
    assert admin.complete(claim)["verdict"] == "passed"


def test_leases_deadlines_and_cancels_end_runs_as_such(admin, build, tmp_path):
    brief = admin.publish(project(tmp_path, target={"timeoutMs": 1}))
    late = admin.claim(admin.start(brief))
    admin.refund(late)
    released, cancelled = admin.claim(admin.start(build)), admin.claim(admin.start(build))
    for claim in (released, cancelled):
        admin.refund(claim)
    session = f"/api/projects/default/sessions/{released['run']['sessionId']}"
    admin("POST", f"{session}/renew")
    admin("DELETE", session)
    admin("POST", f"{session}/renew", status=409)
    admin.refund(released, status=401)
    admin.complete(released, status=409)
    admin("POST", f"/api/runs/{cancelled['run']['id']}/cancel", {"reason": "Not needed."})
    runs = [
        released["run"],
        cancelled["run"],
        admin.start(build, session={"leaseS": 2}),
        admin.start(build, timeoutMs=1),
    ]
    endings = [(ended["status"], ended["verdict"], ended["summary"]["outcome"]) for ended in map(admin.ended, runs)]
    assert endings == [(status, None, "inconclusive") for status in ("expired", "cancelled", "expired", "timed_out")]
    assert [len(admin.evidence(run, "operation")) for run in runs] == [1, 1, 0, 0]
    assert b"<error" in admin.file(runs[0], "junit.xml")

    wait_for(
        lambda: Api(admin.server, late["token"])("GET", f"{late['worldPath']}/health", status=None).status_code == 401
    )
    sealed = admin.complete(late)
    assert (sealed["verdict"], sealed["summary"]["label"]) == ("inconclusive", "inconclusive")
    assert "slow or the server was out of reach" in sealed["summary"]["cause"]


def offered(run, kind, policy, content=b"log", name="log.txt"):
    file = {
        "kind": "file",
        "id": "capture-1",
        "name": name,
        "mediaType": "text/plain",
        "bytes": 3,
        "hash": digest(b"log"),
    }
    file["redaction"] = {"status": "not_applied", "note": None}
    captured = [{"kind": kind, "policy": policy, "attachment": file}]
    capture = {"policies": run["pins"]["capture"], "attachments": captured, "errors": [], "discarded": {}}
    return {"revision": run["revision"], "capture": capture, "files": {"capture-1": base64.b64encode(content).decode()}}


def test_only_captures_that_the_policy_admits_are_kept(admin, build):
    run = admin.sealed(build, capture={"logs": "always", "files": "retain-on-failure"})
    assert (run["status"], run["verdict"]) == ("awaiting_captures", None)
    path = f"/api/runs/{run['id']}/captures"
    for bad in (
        offered(run, "video", "always"),
        offered(run, "file", "retain-on-failure"),
        offered(run, "log", "always", content=b"gol"),
        offered(run, "log", "always", name="../../escape"),
    ):
        assert admin("POST", path, bad, status=422)["code"] == "control.CAPTURE_REFUSED"
    assert admin("POST", path, offered(run, "log", "always"))["verdict"] == "passed"
    assert admin.file(run, "attachments/capture-1/log.txt") == b"log"


def test_a_failure_cannot_be_cancelled_away_once_it_is_judged(admin, build):
    run = admin.sealed(build, refunds=2, capture={"logs": "always"})
    assert run["keepsFailureCaptures"]
    assert admin("POST", f"/api/runs/{run['id']}/cancel")["verdict"] == "failed"


def test_a_runner_takes_reruns_with_its_own_targets(server, admin, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_PROJECT", name := server.project())
    published = module_project(tmp_path / "published", "open('pwned', 'w')\n" + REFUNDING)
    original = admin.sealed(build := admin.publish(published, name), name, seed="99", refunds=2)
    again = admin("POST", f"/api/runs/{original['id']}/rerun")
    assert (again["status"], again["verdict"], again["pins"]["rerunOf"]) == ("queued", None, original["id"])
    reserved = admin.start(build, name, reserved=True)
    stranger = module_project(tmp_path / "stranger", REFUNDING, targetId="other")
    target = stranger / "firedrill/agent.target.json"
    target.write_text(target.read_text().replace('"id": "agent"', '"id": "other"'))
    assert cli(stranger, "runner", "--server", server.url, "--once").stdout == "0 runs, 0 passed\n"

    typo = cli(stranger, "runner", "--server", server.url, "--once", env={"FIREDRILL_ENVIRONMENT": "nope"})
    assert (typo.returncode, "FIREDRILL_ENVIRONMENT" in typo.stderr) == (1, True)

    checkout = module_project(tmp_path / "checkout", "", refunds(5))
    target = checkout / "firedrill/agent.target.json"
    write(checkout, {"own.py": REFUNDING, target: target.read_text().replace("agent.py", "own.py")})
    done = cli(checkout, "runner", "--server", server.url, "--once")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "1 run, 1 passed"), done.stderr
    assert not (checkout / "pwned").exists()
    assert (checkout / ".firedrill/reports" / again["id"] / "attestation.json").exists()
    assert admin("GET", f"/api/runs/{reserved['id']}")["status"] == "awaiting_agent"
    compared = admin("GET", f"/api/compare?baseline={original['id']}&candidate={again['id']}")
    assert (next(iter(compared)), compared["compatibility"]["status"]) == ("compatibility", "exact_inputs")
    assert compared["changes"]["verdictChanged"] and compared["candidate"]["pins"]["identity"]["seed"] == "99"


def test_a_runner_outlives_an_agent_that_ends_its_process(server, admin, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_PROJECT", name := server.project())
    root = module_project(tmp_path, REFUNDING + "\n    __import__('os')._exit(0)\n")
    again = admin("POST", f"/api/runs/{admin.sealed(admin.publish(root, name), name)['id']}/rerun")
    done = cli(root, "runner", "--server", server.url, "--once")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "1 run, 0 passed"), done.stderr
    assert "exited with code 0" in (root / ".firedrill/reports" / again["id"] / "run.json").read_text()


def test_health_and_metrics(server, admin, build):
    admin.sealed(build)
    assert server.http.get(server.url + "/health").json()["status"] == "ready"
    assert 'firedrill_runs_ended_total{outcome="passed",status="sealed"}' in admin("GET", "/metrics").text


def test_a_session_is_its_owners_and_playing_anothers_run_leaves_a_trace(server, admin, build):
    owner, other, manager = (Person(server, "default", role) for role in ("member", "member", "manager"))
    run = owner.start(build)
    session = f"/api/projects/default/sessions/{run['sessionId']}"
    other("DELETE", session, status=403)
    other("POST", "/api/projects/default/runs", {"sessionId": run["sessionId"]}, status=403)
    sealed = other.complete(other.claim(run))
    manager("DELETE", session)
    signed = owner.statement(sealed)
    assert (signed["startedBy"], signed["playedBy"], sealed["playedBy"]) == (owner.email, other.email, other.email)
    assert f"Played by {other.email}" in owner("GET", f"/runs/{run['id']}").text
    trail = [(one["actor"], one["action"], one["subject"]) for one in admin("GET", "/api/audit?limit=2")["entries"]]
    assert trail == [(manager.email, "session.released", run["sessionId"]), (other.email, "run.claimed", run["id"])]


def test_publishing_again_never_replaces_the_stored_build(server, admin, shop):
    server.require_sandbox()
    build = admin.publish(shop, name := server.project())
    (stored,) = server.data.glob(f"objects/builds/{name}/*")
    before = stored.read_bytes()
    with ZipFile(BytesIO(before)) as archive:
        files = {path: archive.read(path) for path in archive.namelist()}
    changed = pack(files | {"notes.json": files["notes.json"] + b" ", "extra.py": b""})
    again = Person(server, name, "member")("PUT", f"/api/projects/{name}/builds/{build}", changed)
    assert (stored.read_bytes(), again["publishedBy"]) == (before, admin("GET", "/api/me")["email"])


def test_a_rerun_of_an_external_target_is_refused_with_the_remedy(admin, build):
    run = admin.sealed(build, seed="7")
    assert "external" in (message := admin("POST", f"/api/runs/{run['id']}/rerun", status=409)["message"])
    assert "seed=7" in message
    assert "<button>Rerun" not in (page := admin("GET", f"/runs/{run['id']}").text) and "No rerun" in page


def test_a_runner_waits_for_a_rerun_that_the_server_is_still_starting(server, admin, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_PROJECT", name := server.project())
    slow_start = '\n@tool.subscription(tool.event("opened", dict))\ndef open_up(ctx, _):\n    time.sleep(1.5)\n'
    opened = {"event": "shop.opened", "payload": {}, "atUs": 0, "actorId": "clerk"}
    files = {"firedrill/shop_tool.py": SHOP + slow_start, "firedrill/world.json": WORLD | {"initialEvents": [opened]}}
    root = module_project(tmp_path / "slow", REFUNDING, files=files)
    admin("POST", f"/api/runs/{admin.sealed(admin.publish(root, name), name)['id']}/rerun")
    time.sleep(maintenance.EVERY_S)
    assert cli(root, "runner", "--server", server.url, "--once").stdout.splitlines()[-1] == "1 run, 1 passed"


def test_a_rerun_is_timed_from_when_a_runner_takes_it(server, admin, runnable):
    original = admin.sealed(admin.publish(runnable, name := server.project()), name)
    again = admin("POST", f"/api/runs/{original['id']}/rerun")
    wait_for(lambda: admin("GET", f"/api/runs/{again['id']}")["status"] == "awaiting_agent")
    taken_at = time.time()
    taken = admin("POST", f"/api/projects/{name}/queue/next", {"targetIds": ["agent"]})["run"]
    result = json.loads(admin.file(admin.complete(admin.claim(taken)), "run.json"))
    assert datetime.fromisoformat(result["startedAt"]).timestamp() >= taken_at - 0.001
    assert 0 < result["durationMs"] <= (time.time() - taken_at) * 1000
