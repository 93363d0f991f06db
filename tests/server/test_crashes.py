"""Crashes, outages and overload: on SQLite, and with two replicas on PostgreSQL and S3."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from hosting import WEED, Api, Server, postgresql, s3
from projects import REFUND, SHOP, call, project, refunds, scripted, trial
from support import require, wait_for

from firedrill import FiredrillError, run_drills
from firedrill.server.archives import member

CALLS = 10


@pytest.fixture(scope="module")
def object_store(tmp_path_factory):
    """SeaweedFS takes no write for its first 15 s, so it starts before the tests on SQLite."""
    with s3(tmp_path_factory.mktemp("s3")) if WEED else nullcontext() as variables:
        yield variables


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def replicas(request, tmp_path_factory, object_store):
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        flags, env, count = [], {}, 1
        if request.param == "postgresql":
            database = stack.enter_context(postgresql())
            env, count = require(object_store, "SeaweedFS"), 2
            flags = ["--database", database, "--storage", "s3://evidence/firedrill"]
        started = [stack.enter_context(Server(folder / f"replica-{n}", *flags, env=env)) for n in range(count)]
        (token,) = [one.announced["token"] for one in started if "token" in one.ready().announced]
        for one in started:
            one.admin = Api(one, token)
        yield started


@contextmanager
def balancer(replicas, chance):
    """Sends each request to any replica, and now and then loses a reply."""
    client = httpx.Client(trust_env=False, timeout=60)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with suppress(httpx.TransportError):
                url = chance.choice(replicas).url + self.path
                reply = client.request(self.command, url, headers=dict(self.headers), content=body)
                if chance.random() > 0.05:
                    self.send_response_only(reply.status_code)
                    self.send_header("content-length", len(reply.content))
                    self.end_headers()
                    self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_DELETE = forward

    with client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_nothing_is_lost_or_done_twice(replicas, tmp_path, monkeypatch):
    import psutil

    monkeypatch.setenv("FIREDRILL_TOKEN", replicas[0].admin.token)
    chance, invocations, acknowledged = random.Random(5), Counter(), {}
    progress, over = threading.Semaphore(0), threading.Event()

    def agent(request):
        invocations[request.run_id] += 1
        seen = acknowledged[request.run_id] = []
        for _ in range(CALLS):
            seen.append(call(request, "orders.refund", REFUND | {"amount": 1}).value.refunded)  # with no key
            progress.release()

    def mayhem():
        try:
            for victim in ["worker", "server", "worker", "server", "worker", "server", "worker"]:
                for _ in range(chance.randint(5, 25)):
                    assert progress.acquire(timeout=60)
                time.sleep(chance.random() / 50)
                replica = chance.choice(replicas)
                if victim == "server":
                    orphans = replica.workers()
                    replica.kill()
                    replica.launch().ready()
                    wait_for(lambda: not any(map(alive, orphans)))  # noqa: B023
                for worker in replica.workers() if victim == "worker" else []:
                    with suppress(psutil.Error):
                        worker.kill()
                while progress.acquire(blocking=False):
                    pass
        finally:
            over.set()

    def alive(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    root, trials = project(tmp_path, refunds(CALLS), target={"timeoutMs": 120_000}), []
    with balancer(replicas, random.Random(6)) as url, ThreadPoolExecutor(1) as pool:
        killing = pool.submit(mayhem)
        while not over.is_set():
            trials += run_drills(root, agent=agent, server=url, trials=6, concurrency=3).drills[0].trials
        killing.result()

    assert list(invocations.values()) == [1] * len(trials)
    assert Counter(one.verdict for one in trials) == {"passed": len(trials)}
    for one in trials:
        run_id = one.result.identity.run_id
        recorded = [entry.outcome.value["refunded"] for entry in one.evidence if entry.kind == "operation"]
        assert recorded == acknowledged[run_id] == list(range(1, CALLS + 1))
        kept = chance.choice(replicas).admin("GET", f"/api/runs/{run_id}/bundle").content
        assert member(kept, "attestation.json") == Path(one.report.directory, "attestation.json").read_bytes()
    assert len(replicas[0].admin("GET", "/api/projects/default/runs?limit=1000")["runs"]) == len(trials)


@contextmanager
def frozen(replicas):
    for replica in replicas:
        replica.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for replica in replicas:
            replica.process.send_signal(signal.SIGCONT)


def test_an_outage_longer_than_the_timeout_is_not_the_agents_failure(replicas, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_TOKEN", replicas[0].admin.token)
    monkeypatch.setenv("FIREDRILL_PROJECT", name := replicas[0].project())
    root, admin = project(tmp_path, target={"timeoutMs": 2000}), replicas[0].admin
    started, down = threading.Semaphore(0), threading.Event()

    def agent(before, after):
        def act(request):
            with suppress(FiredrillError):  # a busy machine can make the server too slow even before the outage
                for _ in range(before):
                    call(request, "orders.refund", REFUND)
            started.release()
            down.wait()
            for _ in range(after):
                call(request, "orders.refund", REFUND)

        return act

    assert trial(root, scripted(("orders.refund", REFUND)), server=replicas[0].url).result.status == "sealed"  # warm
    direct = admin.claim(admin.start(admin.publish(root, name), name))
    with (
        balancer(replicas, SimpleNamespace(choice=random.choice, random=lambda: 1)) as url,
        ThreadPoolExecutor() as pool,
    ):
        runs = [pool.submit(trial, root, agent(*calls), server=url) for calls in ((0, 1), (1, 0))]
        assert all(started.acquire(timeout=60) for _ in runs), [run.result().result for run in runs if run.done()]
        for replica in replicas:
            replica.kill()
        down.set()
        time.sleep(4)
        for replica in [replica.launch() for replica in replicas]:
            replica.ready()
        for ended in (run.result() for run in runs):
            assert ended.verdict == "inconclusive"
            assert [doubt.code for doubt in ended.result.doubts] == ["control.SERVER_DELAY"]
        assert [trial(root, agent(count, 0), server=url).verdict for count in (1, 2)] == ["passed", "failed"]

    refused = {"code": "target.X", "source": "target", "message": "No world.", "retryable": False, "issues": []}
    sealed = replicas[-1].admin.complete(direct, {"status": "failed", "error": refused})
    assert (sealed["verdict"], "server was down" in sealed["summary"]["cause"]) == ("inconclusive", True)


@pytest.mark.parametrize(("refunds_wanted", "verdict"), [(1, "inconclusive"), (2, "passed")])
def test_a_stall_excuses_a_failure_and_leaves_a_pass(replicas, tmp_path, monkeypatch, refunds_wanted, verdict):
    monkeypatch.setenv("FIREDRILL_TOKEN", replicas[0].admin.token)

    def impatient(request):
        with ThreadPoolExecutor() as pool, frozen(replicas):
            for _ in range(2):
                wait([pool.submit(call, request, "orders.refund", REFUND)], timeout=0.6)

    assert trial(project(tmp_path, refunds(refunds_wanted)), impatient, server=replicas[0].url).verdict == verdict


SLOW = """

@tool.operation("wait")
def wait(ctx: Context, seconds: float) -> None:
    time.sleep(seconds)
"""


def test_a_slow_tool_is_no_excuse(server, tmp_path):
    root = project(tmp_path, files={"firedrill/shop_tool.py": SHOP + SLOW})
    assert trial(root, scripted(("wait", {"seconds": 1.2})), server=server.url).verdict == "failed"


def test_one_projects_slow_calls_do_not_starve_another(replicas, shop, tmp_path):
    replica, admin = replicas[0], replicas[0].admin
    busy, other = replica.project(), replica.project()
    slow = project(tmp_path, target={"timeoutMs": 600_000}, files={"firedrill/shop_tool.py": SHOP + SLOW})
    build = admin.publish(slow, busy)
    claims = [admin.claim(admin.start(build, busy)) for _ in range(36)]

    def wait_in(claim):
        body = {"arguments": {"seconds": 25}}
        return Api(replica, claim["token"])("POST", f"{claim['worldPath']}/v1/operations/shop/wait", body, status=None)

    with ThreadPoolExecutor(len(claims)) as pool:
        waits = [pool.submit(wait_in, claim) for claim in claims]
        time.sleep(1)
        assert admin.sealed(admin.publish(shop, other), other)["verdict"] == "passed"
        admin("GET", f"/projects/{busy}")
        assert not any(one.done() for one in waits)
        replica.kill()
    replica.launch().ready()


def test_two_runners_never_hold_one_interaction(replicas, shop):
    admins, name = [replica.admin for replica in replicas] * 8, replicas[0].project()
    build = admins[0].publish(shop, name)
    runs = [admins[1].start(build, name) for _ in range(6)]
    offer = {"targetIds": ["agent"]}
    with ThreadPoolExecutor(8) as pool:
        taken = pool.map(lambda admin: admin("POST", f"/api/projects/{name}/queue/next", offer)["run"], admins)
        assert sorted(run["id"] for run in taken if run) == sorted(run["id"] for run in runs)
        for run in runs:
            replies = pool.map(lambda admin: admin.claim(run, status=None), admins[:8])  # noqa: B023
            (claim,) = [reply.json() for reply in replies if reply.status_code != 409]
        totals = pool.map(lambda admin: admin.refund(claim)["outcome"]["value"]["refunded"], admins[:8])
        assert sorted(totals) == list(range(10, 90, 10))


def test_expiry_empties_the_store(replicas, shop):
    from obstore.store import LocalStore, S3Store

    first, name = replicas[0], replicas[0].project()
    store = (
        S3Store(
            "evidence",
            config={k: v for k, v in first.env.items() if "HTTP" not in k},
            client_options={"allow_http": True},
        )
        if first.env
        else None
    )
    store, build = store or LocalStore(first.data / "objects"), first.admin.publish(shop, name)
    kept = first.admin.sealed(build, name)
    first.admin("PUT", "/api/retention", {"days": 1e-9})
    brief = replicas[-1].admin.sealed(build, name)
    first.admin("PUT", "/api/retention", {})
    wait_for(lambda: brief["id"] not in str(store.list().collect()))
    assert kept["id"] in str(store.list().collect())
