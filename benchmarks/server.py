"""The team server, on SQLite and a folder, with its runners on the same machine."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from benchmarks.case import PATH, Case, Command, Failed, Figure, Probe, run
from benchmarks.project import INPUTS, write_drills, write_project

NEEDS = ("sqlalchemy", "psutil")
RUNNERS = 8

# Each says how long its calls took, and when it began and ended. They begin together, once all have been imported.
RUNNER = """
import json, os, sys, time
from firedrill import run_drills

url, trials, runners = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
seconds = []

def agent(request):
    for n in range(5):
        for name, more in (("get", {}), ("deposit", {"amount": 1})):
            started = time.perf_counter()
            request.binding.world.invoke(f"ledger.accounts.{name}", {"account_id": f"a{n}"} | more)
            seconds.append(time.perf_counter() - started)

run_drills(server=url, agent=agent).assert_passed()
seconds.clear()
open(f"ready/{os.getpid()}", "w").close()
while len(os.listdir("ready")) < runners:
    time.sleep(0.01)
started = time.time()
run_drills(server=url, agent=agent, trials=trials, report_directory=f"reports/{os.getpid()}").assert_passed()
json.dump([started, time.time(), seconds], open(f"ready/{os.getpid()}", "w"))
"""

# Every agent makes a call and waits for all the others. The last to arrive weighs the server and its workers.
WAITING = """
import sys, threading, psutil
from firedrill import run_drills

url, count, server = sys.argv[1], int(sys.argv[2]), psutil.Process(int(sys.argv[3]))
weigh = lambda: print(sum(one.memory_info().rss for one in (server, *server.children(recursive=True))))
everyone = threading.Barrier(count, weigh, timeout=120)

def agent(request):
    request.binding.world.invoke("ledger.accounts.deposit", {"account_id": "a0", "amount": 1})
    everyone.wait()

run_drills(server=url, agent=agent, trials=count, concurrency=count).assert_passed()
"""


@contextmanager
def serving(root: Path) -> Iterator[tuple[str, Command, int]]:
    """Its URL, the start of a command that has its token, and its process id."""
    command = ["firedrill", "server", "--data", str(root / "server"), "--port", "0", "--json"]
    with subprocess.Popen(command, env=os.environ | {"PATH": PATH}, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            ready = json.loads(server.stdout.readline())
            if ready["status"] != "ready":
                raise Failed(ready["message"])
            yield ready["url"], ["env", f"FIREDRILL_TOKEN={ready['token']}"], server.pid
        finally:
            server.terminate()


@contextmanager
def hosted(root: Path, *, trials: int = 1, calls: int = 10) -> Iterator[Command]:
    write_project(root, calls=calls, via="http")
    with serving(root) as (url, with_token, _):
        yield [*with_token, "firedrill", "run", "--server", url, "--trials", trials]


def busy_runners(root: Path, scaled: Callable[[int], int]) -> Iterator[Figure]:
    write_project(root, target="external")
    (root / "ready").mkdir()
    trials = scaled(25)
    with serving(root) as (url, with_token, _), ThreadPoolExecutor(RUNNERS) as pool:
        list(pool.map(lambda _: run(root, *with_token, "python", "-c", RUNNER, url, trials, RUNNERS), range(RUNNERS)))
    starts, ends, calls = zip(*(json.loads(path.read_text()) for path in (root / "ready").iterdir()), strict=True)
    each_ms, seconds = (max(ends) - min(starts)) * 1000 / (RUNNERS * trials), sorted(chain(*calls))
    yield Figure(f"Server, {RUNNERS} runners: time for each sealed run of 10 calls", each_ms, "ms", 50)
    yield Figure(f"Server, {RUNNERS} runners: a world call, median", seconds[len(seconds) // 2] * 1000, "ms")
    yield Figure(f"Server, {RUNNERS} runners: a world call, p95", seconds[len(seconds) * 95 // 100] * 1000, "ms", 15)


def waiting_runs(root: Path, scaled: Callable[[int], int]) -> Iterator[Figure]:
    write_project(root, target="external", calls=2)
    count = min(scaled(200), 1000)
    with serving(root) as (url, with_token, process_id):
        weight = run(root, *with_token, "python", "-c", WAITING, url, count, process_id).output
    yield Figure(f"Server and workers, with {count:,} runs waiting at once", int(weight) / 1e6, "MB", 1000)


def big_project(root: Path, scaled: Callable[[int], int]) -> Iterator[Figure]:
    """Commands of 20 drills with 5 trials each."""
    write_project(root, calls=2)
    write_drills(root, 19)
    count = scaled(100_000)
    with serving(root) as (url, with_token, _):
        run(root, *with_token, "firedrill", "run", "--server", url, "--trials", 5)
        script = [INPUTS / "big_project.py", url, root / "server/server.sqlite", count]
        counting_ms, *opening_ms = json.loads(run(root, *with_token, "python", *script).output)
    for page, ms in zip(("its drills", "one branch", "a command", "its failed runs"), opening_ms, strict=True):
        yield Figure(f"Server, a project of {count:,} runs: opening {page}", ms, "ms", 200)
    yield Figure(
        f"Server, a project of {count:,} runs: counting them once, as after an upgrade", counting_ms / 1000, "s"
    )


CASES = [
    Case("server-trials", "{n} hosted trials of 10 calls", 10, lambda root, n: hosted(root, trials=n), NEEDS),
    Case("server-calls", "A hosted attempt of {n} calls", 200, lambda root, n: hosted(root, calls=n), NEEDS),
]
PROBES = [
    Probe("server-busy", busy_runners, NEEDS),
    Probe("server-waiting", waiting_runs, NEEDS),
    Probe("server-project", big_project, NEEDS),
]
