"""Work that an agent leaves running is judged, and what only idles costs neither a wait nor a doubt."""

import asyncio
import logging
import sys
import textwrap
import threading

import pytest
from projects import REFUND, call, command_project, module_project, project, trial
from support import require, require_program

from firedrill import run_drills_async
from firedrill.targets import left_running

PRELUDE = f"""
import asyncio, contextvars, multiprocessing, queue, sched, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import shared

def refund(request):
    return request.binding.world.invoke("shop.orders.refund", {REFUND})

def later(request, seconds=0.1):
    time.sleep(seconds)
    refund(request)

async def later_async(request, seconds=0.1):
    await asyncio.sleep(seconds)
    await refund(request)

def export():
    while not shared.over.wait(0.05):
        pass

async def export_async():
    while not shared.over.is_set():
        await asyncio.sleep(0.05)

def work(jobs):
    while job := jobs.get():
        job()
"""
SHARED = """
import threading
from asyncio import new_event_loop as new_loop
from concurrent.futures import ThreadPoolExecutor
over, pool = threading.Event(), ThreadPoolExecutor(1)
pool.submit(int).result()
"""
OVER_HTTP = f"""
import json, os, time, urllib.request
def refund():
    url, token = os.environ["FIREDRILL_HTTP_URL"], os.environ["FIREDRILL_HTTP_TOKEN"]
    body, headers = json.dumps({{"arguments": {REFUND}}}).encode(), {{"authorization": "Bearer " + token}}
    urllib.request.urlopen(urllib.request.Request(url + "/v1/operations/shop/orders.refund", body, headers))
"""
CHILD = {"calls.py": OVER_HTTP, "child.py": "import calls, time; time.sleep(0.1); calls.refund()"}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A wait that should not be would fail the test by its note, and a busy machine cannot."""
    monkeypatch.setattr(left_running, "GRACE_S", 2.5)
    yield
    if shared := sys.modules.pop("shared", None):
        shared.over.set()


def python_agent(root, leaves):
    head = "async def run(request):\n    await" if "async" in leaves else "def run(request):\n   "
    code = f"{PRELUDE}\n{head} refund(request)\n{textwrap.indent(leaves, '    ')}\n"
    return trial(module_project(root, code, files={"shared.py": SHARED} | CHILD), None)


def remarks(ended):
    return [remark.code for remark in (*ended.result.doubts, *ended.result.leftovers) if "RECEIVER" not in remark.code]


@pytest.mark.parametrize(
    "leaves",
    [
        "threading.Thread(target=later, args=[request], daemon=True).start()",
        "threading.Timer(0.1, refund, [request]).start()",
        "threading.Thread(target=lambda: threading.Event().wait(0.1) or refund(request)).start()",
        "shared.pool.submit(later, request)",
        "loop = shared.new_loop(); threading.Thread(target=loop.run_forever, daemon=True).start(); time.sleep(0.05)\n"
        "loop.call_soon_threadsafe(loop.call_later, 0.1, refund, request)",
        "jobs = queue.Queue(); threading.Thread(target=work, args=[jobs]).start(); jobs.put(lambda: later(request))",
        "sys.modules['shared'].kept = request; threading.Thread(target=lambda: later(eval('shared.kept'))).start()",
        "asyncio.create_task(later_async(request))",
        "asyncio.get_running_loop().call_later(0.1, asyncio.ensure_future, later_async(request, 0))",
        "asyncio.create_task(asyncio.to_thread(lambda: asyncio.run(later_async(request))))",
        "subprocess.Popen([sys.executable, __file__[:-8] + 'child.py'], env=request.binding.environment)",
        "subprocess.run(f'{sys.executable} {__file__[:-8]}child.py &', shell=True, env=request.binding.environment)",
    ],
)
def test_a_second_refund_that_comes_after_the_reply_fails_the_drill(tmp_path, leaves):
    ended = python_agent(tmp_path, leaves)
    assert (ended.verdict, ended.result.assertion_results[0].actual) == ("failed", 2)


@pytest.mark.parametrize(
    "leaves",
    [
        "shared.pool.submit(id, request).result()",
        "threading.Thread(target=export).start()",
        "threading.Thread(target=lambda: work(queue.Queue()) or request).start()",
        "threading.Thread(target=request.signal.wait).start()",
        "jobs = queue.SimpleQueue(); threading.Thread(target=lambda: work(jobs) or request, daemon=True).start()",
        "threading.Thread(target=shared.new_loop().run_forever, args=[], daemon=True).start()",
        "contextvars.ContextVar('request').set(request); asyncio.create_task(export_async())",
        "await asyncio.to_thread(id, request)",
        "await asyncio.wait_for(asyncio.sleep(0), 60)",
    ],
)
def test_what_idles_is_not_waited_for(tmp_path, leaves):
    ended = python_agent(tmp_path, leaves)
    assert (ended.verdict, remarks(ended)) == ("passed", [])


@pytest.mark.parametrize(
    ("leaves", "verdict", "code", "says"),
    [
        ("threading.Timer(60, id, [request]).start()", "inconclusive", "ACCESS_LEFT_RUNNING", "the thread"),
        ("asyncio.create_task(later_async(request, 60))", "inconclusive", "ACCESS_LEFT_RUNNING", "(agent.py:14)"),
        (
            "plan = sched.scheduler(); plan.enter(60, 1, id, [request])\n"
            "threading.Thread(target=plan.run, daemon=True).start()",
            *("inconclusive", "ACCESS_LEFT_RUNNING", "the thread"),
        ),
        (
            "loop = shared.new_loop(); loop.call_later(60, refund, request)\n"
            "threading.Thread(target=loop.run_forever, daemon=True).start(); time.sleep(0.05)",
            *("inconclusive", "ACCESS_LEFT_RUNNING", "a timer of an event loop"),
        ),
        (
            "multiprocessing.get_context('fork').Process(target=time.sleep, args=[1], name='mailer').start()",
            *("inconclusive", "ACCESS_LEFT_RUNNING", "the process mailer"),
        ),
        ("threading.Thread(target=lambda: shared.over.wait(60)).start()", "passed", "WORK_LEFT_RUNNING", "the thread"),
    ],
)
def test_what_outlasts_the_grace_is_a_doubt_if_it_holds_access(tmp_path, monkeypatch, leaves, verdict, code, says):
    monkeypatch.setattr(left_running, "GRACE_S", 0.1)
    ended = python_agent(tmp_path, leaves)
    assert (ended.verdict, remarks(ended)) == (verdict, [f"framework.{code}"])
    assert says in (ended.result.doubts or ended.result.leftovers)[-1].message


def test_a_task_left_on_the_callers_loop_is_judged(tmp_path):
    tasks = []

    async def agent(request):
        async def later():
            await asyncio.sleep(0.1)
            await request.binding.world.invoke("shop.orders.refund", REFUND)

        tasks.append(asyncio.create_task(later()))

    result = asyncio.run(run_drills_async(project(tmp_path), agent=agent, trials=4, concurrency=4)).assert_passed()
    assert [remarks(ended) for ended in result.drills[0].trials] == [[]] * 4


@pytest.mark.parametrize("how", ["", "start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"])
def test_a_commands_child_is_judged(tmp_path, how):
    code = f"import calls, subprocess, sys\ncalls.refund()\nsubprocess.Popen([sys.executable, 'child.py'], {how})"
    ended = trial(command_project(tmp_path, code, files=CHILD), None)
    assert (ended.verdict, ended.result.assertion_results[0].actual) == ("failed", 2)


def test_a_commands_child_that_stays_is_noted_and_does_not_spoil_the_reply(tmp_path, monkeypatch):
    monkeypatch.setattr(left_running, "GRACE_S", 1)
    code = "import calls, subprocess\ncalls.refund()\nprint(1)\n"
    code += "subprocess.Popen('sleep 0.5; echo log; exec sleep 60', shell=True)"
    ended = trial(command_project(tmp_path, code, files=CHILD), None)
    assert (ended.verdict, remarks(ended)) == ("passed", ["framework.WORK_LEFT_RUNNING"])


@pytest.mark.parametrize(
    ("child", "verdict"),
    [("time.sleep(60); calls.refund()", "inconclusive"), ("server.accept()", "passed")],
)
def test_a_commands_child_that_stays_is_a_doubt_unless_it_is_a_server(tmp_path, monkeypatch, child, verdict):
    require(sys.platform == "linux", "/proc")
    monkeypatch.setattr(left_running, "GRACE_S", 0.1)
    listen = "server = socket.create_server(('127.0.0.1', 0))" if "server" in child else ""
    files = CHILD | {"child.py": f"import calls, socket, time\n{listen}\nprint(flush=True)\n{child}"}
    code = "import calls, subprocess, sys\ncalls.refund()\n"
    code += "subprocess.Popen([sys.executable, 'child.py'], stdout=subprocess.PIPE).stdout.readline()"
    assert trial(command_project(tmp_path, code, files=files), None).verdict == verdict


@pytest.mark.parametrize(
    ("leaves", "verdict"),
    [
        ("setTimeout(refund, 60000)", "inconclusive"),
        ("(await import('node:timers/promises')).setTimeout(60000).then(refund)", "inconclusive"),
        ("clearTimeout(setTimeout(refund, 60000)); await new Promise((go) => setTimeout(go, 1))", "passed"),
        ("await Promise.race([1, new Promise((_, no) => setTimeout(() => no(new Error()), 60000))])", "passed"),
    ],
)
def test_a_javascript_timer_that_stays_is_a_doubt_unless_it_limits_a_wait(tmp_path, monkeypatch, leaves, verdict):
    monkeypatch.setattr(left_running, "GRACE_S", 0.1)
    assert javascript_agent(tmp_path, leaves).verdict == verdict


@pytest.mark.parametrize(
    ("leaves", "verdict"), [("setTimeout(refund, 100)", "failed"), ("setInterval(() => {}, 50).unref()", "passed")]
)
def test_a_javascript_agents_timer_is_judged(tmp_path, leaves, verdict):
    ended = javascript_agent(tmp_path, leaves)
    assert (ended.verdict, remarks(ended)) == (verdict, [])


def javascript_agent(tmp_path, leaves):
    require_program("node")
    refund = f'() => context.world.invoke({{packageId: "shop", operationId: "orders.refund"}}, {REFUND})'
    code = f"export default async (_, context) => {{ const refund = {refund}; refund(); {leaves}; }}"
    return trial(project(tmp_path, target={"kind": "module", "module": "agent.mjs"}, files={"agent.mjs": code}), None)


def test_a_logger_does_not_make_a_thread_the_agents(tmp_path):
    def report(log):
        while not is_over.wait(60):
            log.debug("alive")

    def agent(request):
        requests.append(request)
        call(request, "orders.refund", REFUND)

    requests, is_over = [], threading.Event()
    log = logging.getLogger("reporter")
    threading.Thread(target=report, args=[log], daemon=True).start()
    ended = trial(project(tmp_path), agent)
    is_over.set()
    assert (ended.verdict, ended.result.leftovers) == ("passed", [])
