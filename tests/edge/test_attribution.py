"""Whose request it is: the agent's in all the work that it starts, and never another attempt's or the test's."""

import asyncio
import multiprocessing
import os
import queue
import ssl
import subprocess
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing.pool import ThreadPool

import aiohttp
import httpx
import pytest
import requests
import uvloop
from projects import SHOP, entries, output, refunds, trial
from support import require_program

from firedrill import run_drills, run_drills_async

REFUNDS = "https://shop.test/orders/o1/refunds"
post = partial(requests.post, REFUNDS, json={"amount": 10})  # it can be pickled
CURL = f"""curl -s -o /dev/null --json '{{"amount": 10}}' {REFUNDS}"""


def in_a_thread():
    thread = threading.Thread(target=post)
    thread.start()
    thread.join()


def in_a_process(method):
    process = multiprocessing.get_context(method).Process(target=post)
    process.start()
    process.join()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "work",
    [
        in_a_thread,
        partial(in_a_process, "fork"),
        partial(in_a_process, "spawn"),
        partial(in_a_process, "forkserver"),
    ],
    ids=["thread", "fork", "spawn", "forkserver"],
)
def test_the_agents_work_is_inside_the_edge(shop, work):
    assert trial(shop(), lambda _: bool(work())).verdict == "passed"


IMPORTS_FIRST = f"""
import importlib.util, os, socket, sys
from os import posix_spawnp, system as shell
from socket import getaddrinfo, gethostbyname

lazy = importlib.util.find_spec("unused")
lazy.loader = importlib.util.LazyLoader(lazy.loader)
lazy.loader.exec_module(sys.modules.setdefault("unused", importlib.util.module_from_spec(lazy)))

def agent(request):
    assert getaddrinfo("shop.test", 443) and gethostbyname("shop.test")
    os.system({CURL!r})
    shell({CURL!r})
    os.waitpid(posix_spawnp("sh", ["sh", "-c", {CURL!r}], {{"PATH": os.defpath}}), 0)

from firedrill import run_drills
print(run_drills(".", agent=agent).verdict)
"""


def test_a_shell_is_inside_the_edge_although_the_agent_was_imported_first(shop):
    require_program("curl")
    root = shop(refunds(3), files={"main.py": IMPORTS_FIRST, "unused.py": "print('loaded')"})
    done = subprocess.run([sys.executable, "main.py"], cwd=root, capture_output=True, text=True)
    assert done.stdout == "passed\n", done.stderr


def at_once(shop, agent, run=run_drills):
    """Run six trials, three at a time. Each must make its three refunds in its own world."""
    return run(shop(refunds(3)), agent=agent, trials=6, concurrency=3)


def assert_each_got_its_own(result):
    for ended in result.drills[0].trials:
        amounts = {entry.invocation.arguments["amount"] for entry in entries(ended, "operation")}
        assert (ended.verdict, amounts) == ("passed", {output(ended)})


def refunding(send):
    """An agent that refunds an amount of its own three times, in step with two others."""
    amounts, in_step = iter(range(1, 7)), threading.Barrier(3)

    def agent(request):
        amount = next(amounts)
        for _ in range(3):
            in_step.wait(60)
            send(amount)
        return amount

    return agent


def test_attempts_share_one_connection(shop):
    with httpx.Client(limits=httpx.Limits(max_connections=1), timeout=60) as client:
        assert_each_got_its_own(at_once(shop, refunding(lambda n: client.post(REFUNDS, json={"amount": n}))))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("pool_type", [ThreadPoolExecutor, ProcessPoolExecutor, ThreadPool])
def test_attempts_share_a_pool_that_the_test_made(shop, pool_type):
    with requests.Session() as session, pool_type(2) as pool:

        def send(amount):
            job = partial(session.post, REFUNDS, json={"amount": amount})
            return pool.apply(job) if pool_type is ThreadPool else pool.submit(job).result()

        assert_each_got_its_own(at_once(shop, refunding(send)))


@pytest.mark.parametrize("run_loop", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("library", ["aiohttp", "httpx"])
def test_async_attempts_share_one_connection(shop, library, run_loop):
    amounts = iter(range(1, 7))

    async def main():
        if library == "aiohttp":
            client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1))
        else:
            client = httpx.AsyncClient(limits=httpx.Limits(max_connections=1), timeout=60)

        async def agent(request):
            amount = next(amounts)
            for _ in range(3):
                reply = await client.post(REFUNDS, json={"amount": amount})
                await (reply.read() if library == "aiohttp" else reply.aread())
            return amount

        async with client:
            return await at_once(shop, agent, run_drills_async)

    assert_each_got_its_own(run_loop(main()))


class Worker:
    """A thread that outlives the attempt that starts it, and takes jobs from a queue."""

    def __init__(self, jobs, send=post):
        self.send = send
        self.jobs = jobs
        self.thread = threading.Thread(target=self.serve, daemon=True)

    def serve(self):
        while reply := self.jobs.get():
            reply.set_result(self.send().status_code)

    def __call__(self, request):
        if not self.thread.ident:
            self.thread.start()
        self.jobs.put(reply := Future())
        return reply.result()


def test_a_kept_worker_serves_whoever_queued_the_job(shop):
    worker = Worker(queue.Queue())
    result = run_drills(shop(), agent=worker, trials=3, concurrency=1)
    worker.jobs.put(None)
    assert [ended.verdict for ended in result.drills[0].trials] == ["passed"] * 3


def test_a_kept_task_never_puts_a_call_in_the_wrong_world(shop):
    jobs, workers = asyncio.Queue(), []

    async def serve():
        async with httpx.AsyncClient() as client:
            while reply := await jobs.get():
                reply.set_result((await client.post(REFUNDS, json={"amount": 10})).status_code)

    async def agent(request):
        workers[:] = workers or [asyncio.create_task(serve())]
        await jobs.put(reply := asyncio.get_running_loop().create_future())
        await in_step.wait()
        return await reply

    in_step = asyncio.Barrier(2)
    trials = run_drills(shop(), agent=agent, trials=4, concurrency=2).drills[0].trials
    workers[0].get_loop().call_soon_threadsafe(workers[0].cancel)
    assert {ended.verdict for ended in trials} <= {"passed", "inconclusive"}
    assert all(len(entries(ended, "operation")) == (output(ended) == 200) for ended in trials)


def test_a_worker_of_the_tests_is_the_agents_only_for_its_job(shop, outside):
    jobs, done, afterwards = queue.Queue(), threading.Event(), threading.Event()

    def serve():
        jobs.get()
        post()
        done.set()
        afterwards.wait(60)
        requests.get("https://docs.test/afterwards")

    thread = threading.Thread(target=serve)
    thread.start()
    ended = trial(shop(), lambda _: jobs.put("refund") or done.wait(60))
    afterwards.set()
    thread.join()
    assert (ended.verdict, outside.requests) == ("passed", ["GET docs.test/afterwards"])


def test_a_request_of_no_known_attempt_is_stopped_and_is_a_doubt(shop):
    worker = Worker(queue.SimpleQueue())  # which is written in C, and cannot be followed
    first, second = run_drills(shop(), agent=worker, trials=2, concurrency=1).drills[0].trials
    worker.jobs.put(None)
    assert (first.verdict, second.verdict, output(second)) == ("passed", "inconclusive", 403)
    assert second.result.doubts[0].code == "framework.REQUEST_UNATTRIBUTED"


def test_an_unknown_sender_may_reach_what_every_attempt_may(shop, outside):
    worker = Worker(queue.SimpleQueue(), partial(requests.get, "https://docs.test/"))
    root = shop(refunds(0), target={"allowHosts": ["docs.test"]}, allowIdle=True)
    result = run_drills(root, agent=worker, trials=2, concurrency=1)
    worker.jobs.put(None)
    assert (result.verdict, len(outside.requests)) == ("passed", 2)


def test_a_kept_tunnel_is_closed_to_a_target_that_does_not_allow_its_host(shop, outside):
    other = {"target": {"id": "strict", "kind": "external", "bindings": ["direct"], "timeoutMs": 20_000}}
    second = {"id": "second", "targetId": "strict", "actorId": "clerk", "task": {"instruction": "Look."}}
    second |= {"allowIdle": True, "assertions": [{"id": "none", **refunds(0)}]}
    files = {"firedrill/strict.target.json": other, "firedrill/second.drill.json": second}
    root = shop(refunds(0), target={"allowHosts": ["docs.test"]}, files=files, allowIdle=True)
    with httpx.Client() as client:
        result = run_drills(root, agent=lambda _: client.get("https://docs.test/").status_code, concurrency=1)
    assert [drill.trials[0].verdict for drill in result.drills] == ["passed", "inconclusive"]
    assert len(outside.requests) == 1


def test_the_test_its_trust_and_tools_code_are_left_alone(shop, outside):
    opening = "urllib.request.build_opener().open"  # `urlopen` keeps the proxy of whichever test used it first
    fetching = f"    import urllib.request; {opening}('https://docs.test/by-the-tool')\n    return orders.get("
    tool = SHOP.replace('Tool("shop")', 'Tool("shop", hosts=["shop.test"])').replace("    return orders.get(", fetching)
    context = ssl.create_default_context()
    before = (context.get_ca_certs(), {name: value for name, value in os.environ.items() if "PYTEST" not in name})
    asked, answered = threading.Event(), threading.Event()

    def meanwhile():
        asked.wait(60)
        httpx.get("https://docs.test/meanwhile")
        answered.set()

    def agent(request):
        request.binding.world.invoke("shop.orders.get", {"order_id": "o1"})
        client.post(REFUNDS, json={"amount": 10})
        asked.set()
        return answered.wait(60)

    threading.Thread(target=meanwhile).start()
    with httpx.Client(verify=context) as client:
        ended = trial(shop(files={"firedrill/shop_tool.py": tool}), agent)
        assert client.get("https://docs.test/afterwards").status_code == 200
    assert (ended.verdict, entries(ended, "request")) == ("passed", [])
    assert {request.rpartition("/")[2] for request in outside.requests} == {"by-the-tool", "meanwhile", "afterwards"}
    assert before == (
        context.get_ca_certs(),
        {name: value for name, value in os.environ.items() if "PYTEST" not in name},
    )


POOLS = f"""
import concurrent.futures, multiprocessing, os, urllib.request

def post():
    headers = {{"content-type": "application/json"}}
    urllib.request.urlopen(urllib.request.Request({REFUNDS!r}, b'{{"amount": 1}}', headers))

if __name__ == "__main__":
    os.system("true")
    for method in multiprocessing.get_all_start_methods():
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            pool.submit(post).result()
"""


def test_a_command_needs_no_firedrill_in_its_interpreter(shop):
    target = {
        "kind": "command",
        "bindings": ["cli"],
        "executable": sys._base_executable,
        "arguments": ["-s", "agent.py"],
    }
    ended = trial(shop(refunds(3), target=target, files={"agent.py": POOLS}), None)
    assert ended.verdict == "passed", ended.result.interactions


def test_a_commands_own_sitecustomize_still_runs(shop, monkeypatch):
    root = shop(
        refunds(0),
        allowIdle=True,
        files={"own/sitecustomize.py": "WHOSE = 'own'"},
        target={
            "kind": "command",
            "bindings": ["http"],
            "executable": sys.executable,
            "arguments": ["-c", "import sitecustomize; print(sitecustomize.WHOSE)"],
            "output": "text",
            "environmentFromHost": {"PYTHONPATH": "OWN_PATH"},
        },
    )
    monkeypatch.setenv("OWN_PATH", str(root / "own"))
    assert output(trial(root, None)).strip() == "own"
