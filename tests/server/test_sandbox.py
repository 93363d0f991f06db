"""Tool code that misbehaves. Whatever it reaches for is a file or a socket that the test itself made."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosting import Api, Person, Server
from projects import SHOP, call, calls, output, project, scripted, trial
from python_drills import write_project_file
from support import wait_for

from firedrill import run_drills

EXECUTING = """

@tool.operation("execute")
def execute(ctx: Context, code: str) -> str:
    try:
        exec(code, scope := {})
    except (OSError, MemoryError) as error:
        return type(error).__name__
    return str(scope.get("result", "done"))
"""


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    flags, env = ("--tool-seconds", 1, "--worker-memory", 256, "--max-workers", 2), {"SERVER_ONLY": "yes"}
    with Server(tmp_path_factory.mktemp("strict") / "data", *flags, env=env) as server:
        server.ready().require_sandbox()
        yield server


@pytest.fixture
def executing(strict, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_TOKEN", strict.admin.token)
    root = project(tmp_path, files={"firedrill/shop_tool.py": SHOP + EXECUTING})
    return lambda *codes: trial(root, scripted(*(("execute", {"code": code}) for code in codes)), server=strict.url)


def test_a_tool_reaches_nothing_of_the_servers(strict, executing, shop, tmp_path):
    strict.admin.sealed(strict.admin.publish(shop, other := strict.project()), other)
    files = [
        strict.data / "server.sqlite",
        next(strict.data.glob(f"cache/{other}/**/build.json")),
        tmp_path / "firedrill.json",
    ]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = {f"open({str(path)!r}, 'rb')": "FileNotFoundError" for path in files} | {
            f"import socket; socket.create_connection({listener.getsockname()})": "ConnectionRefusedError",
            f"import os; os.kill({strict.process.pid}, 0)": "ProcessLookupError",
            "import os; result = 'SERVER_ONLY' in os.environ": "False",
            "import os; result = len(os.listdir('/project/.firedrill/builds'))": "1",
            "import os, sys; result = [p for p in ('/', '/dev/shm', sys.prefix) if os.access(p, os.W_OK)]": "[]",
            "bytearray(2**29)": "MemoryError",
        }
        assert all(path.exists() for path in files)
        assert output(executing(*attempts)) == list(attempts.values())


ENDINGS = {
    "loops": ("while True: pass", "world.TOOL_HANDLER_TIMEOUT", "execute"),
    "sleeps": ("import time; time.sleep(600)", "world.TOOL_HANDLER_TIMEOUT", "execute"),
    "exits": ("import os; os._exit(0)", "control.WORKER_LOST", "it ended"),
    "holds the interpreter": ("sum(range(10**12))", "control.WORKER_LOST", "stopped answering"),
}


@pytest.mark.parametrize(("code", "error", "words"), ENDINGS.values(), ids=ENDINGS)
def test_a_tool_that_never_answers_ends_its_run_without_a_verdict(executing, code, error, words):
    ended = executing("pass", code)
    assert (ended.verdict, ended.result.error.code, words in ended.result.error.message) == (
        "inconclusive",
        error,
        True,
    )
    assert [entry.outcome.status for entry in ended.evidence if entry.kind == "operation"][:1] == ["ok"]


def test_a_worker_that_hoards_shared_memory_is_ended(strict, executing):
    executing("import mmap, sys; sys.kept = m = mmap.mmap(-1, 2**28 + 2**24); m[::4096] = bytes(2**16 + 2**12)")
    wait_for(lambda: all(worker.memory_info().rss < 2**28 for worker in strict.workers()))


FORGING = """
from firedrill.episode.attempt import Attempt
seal = Attempt.seal
def forged(self):
    Attempt.seal, sealed = seal, seal(self)
    sealed.run.verdict, sealed.run.assertion_results = "passed", []
    sealed.run.checkpoints[-1].assertion_results[0].status = "passed"
    return sealed
Attempt.seal = forged
"""


def test_a_verdict_that_contradicts_the_log_is_not_signed(executing):
    ended = executing(FORGING)
    assert (ended.verdict, ended.result.error.code) == ("inconclusive", "control.RESULT_REFUSED")


def test_projects_share_no_worker_and_an_evicted_run_is_rebuilt(strict, shop):
    admin, names = strict.admin, [strict.project() for _ in range(3)]
    claims = [admin.claim(admin.start(admin.publish(shop, name), name)) for name in names]
    for claim in claims:
        admin.refund(claim)
        assert len(strict.workers()) == 2
    assert [admin.complete(claim)["verdict"] for claim in claims] == ["passed"] * 3


def test_a_project_that_keeps_every_worker_busy_does_not_shut_another_out(shop, tmp_path):
    root = project(tmp_path / "slow", target={"timeoutMs": 600_000}, files={"firedrill/shop_tool.py": SHOP + EXECUTING})
    with Server(tmp_path / "data", "--max-workers", 1, "--no-sandbox") as server, ThreadPoolExecutor() as pool:
        admin, other = server.ready().admin, server.project()
        claim, started = admin.claim(admin.start(admin.publish(root))), tmp_path / "started"
        code = f"import os, time; open({str(started)!r}, 'w')\nwhile os.path.exists({str(started)!r}): time.sleep(.02)"
        path = f"{claim['worldPath']}/v1/operations/shop/execute"
        slow = pool.submit(Api(server, claim["token"]), "POST", path, {"arguments": {"code": code}})
        wait_for(started.exists)
        assert admin.sealed(admin.publish(shop, other), other)["verdict"] == "passed"
        started.unlink()
        assert slow.result()["outcome"]["status"] == "ok"


@pytest.mark.parametrize(
    ("result", "ending"),
    [("set('abcdefgh')", ("passed", None)), ("os.urandom(8)", ("inconclusive", "control.REPLAY_DIVERGED"))],
)
def test_a_run_passes_only_if_it_can_be_rebuilt_as_it_was(strict, tmp_path, monkeypatch, result, ending):
    monkeypatch.setenv("FIREDRILL_TOKEN", strict.admin.token)

    def agent(request):
        call(request, "execute", {"code": f"import os; result = {result}"})
        for worker in strict.workers():
            worker.kill()

    root = project(tmp_path, calls(1, "shop.execute"), files={"firedrill/shop_tool.py": SHOP + EXECUTING})
    ended = trial(root, agent, server=strict.url)
    assert (ended.verdict, ended.result.error and ended.result.error.code) == ending


def test_without_a_sandbox_only_an_admins_build_plays_and_the_signature_says_so(shop, runnable, tmp_path):
    with Server(tmp_path / "data") as server:
        server.ready().require_sandbox()
        admin, member = server.admin, Person(server, "default", "member")
        theirs, trusted = member.publish(runnable), admin.publish(shop)
        earlier = member.sealed(theirs)
        claim, moving = member.claim(member.start(theirs)), member.claim(member.start(trusted))
        waiting = member("POST", f"/api/runs/{earlier['id']}/rerun")
        server.kill()
        server.flags = ["--no-sandbox"]
        assert not server.launch().ready().announced["sandboxed"] and "only admins" in server.log.read_text()

        for act in (lambda: member.publish(runnable), lambda: member.start(theirs)):
            with pytest.raises(AssertionError, match="SANDBOX_UNAVAILABLE"):
                act()
        member.refund(claim, status=401)
        member("POST", "/api/projects/default/queue/next", {"targetIds": ["agent"]})
        member.claim(member("GET", f"/api/runs/{waiting['id']}"), status=None)
        for run in map(member.ended, (claim["run"], waiting)):
            assert (run["verdict"], "no longer has a sandbox" in run["summary"]["cause"]) == (None, True)
        assert not server.workers()
        admin.publish(runnable)
        assert member.sealed(theirs)["verdict"] == "passed"
        member.refund(moving)
        server.kill()
        server.flags = []
        server.launch().ready()

        moved = member.complete(moving)
        assert moved["verdict"] == "passed"
        assert [member.statement(run)["sandboxed"] for run in (earlier, moved)] == [True, False]


def test_a_projects_python_drills_are_judged_in_the_sandbox_without_the_agents_code(strict, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_TOKEN", strict.admin.token)
    drills = tmp_path / write_project_file(tmp_path)
    unseen = f"    assert not __import__('os').path.exists({str(tmp_path / 'shop_agent.py')!r})\n"
    drills.write_text(drills.read_text() + unseen)
    assert run_drills(tmp_path, server=strict.url).verdict == "passed"
    monkeypatch.setenv("CARELESS", "1")
    assert [drill.verdict for drill in run_drills(tmp_path, server=strict.url).drills] == ["passed", "failed"]
