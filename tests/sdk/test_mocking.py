"""`mock_tool`."""

import asyncio
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from queue import Queue, SimpleQueue
from types import ModuleType

import pytest

from firedrill import FiredrillError, ToolError, mock_tool, run_drills, run_drills_async

REFUND = {"package_id": "shop", "operation_id": "refund"}
CLERK = {**REFUND, "actor_id": "clerk"}
FIVE = {"order_id": "a", "amount": 5}


@pytest.fixture
def app(monkeypatch):
    module = ModuleType("app")
    code = "def refund(*a, **k): return 'real'\nasync def later(): pass\nclass Api: refund = staticmethod(refund)"
    exec(code, vars(module))
    monkeypatch.setitem(sys.modules, "app", module)
    return module


def in_thread(function, **named):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, **named).result()


def test_values_errors_and_restoring(app, world):
    with mock_tool("app.refund", world, **CLERK) as mock:
        assert (app.refund(**FIVE).refunded, app.refund(FIVE).refunded) == (5, 10)
        with pytest.raises(ToolError) as refusal:
            app.refund(order_id="z", amount=1)
        with pytest.raises(TypeError, match="arguments="):
            app.refund("a", 5)
    assert (refusal.value.code, refusal.value.result.outcome.status) == ("tool.NOT_FOUND", "tool_error")
    assert (mock.call_count, app.refund()) == (4, "real")


def test_arguments_keys_transforms_and_nesting(app, world):
    mapped = {"arguments": lambda id: {"order_id": id, "amount": 1}, "idempotency_key": lambda id: id}
    with mock_tool("app.Api.refund", world, **CLERK, **mapped):
        with mock_tool("app.Api.refund", world, **CLERK, transform=lambda result: result.outcome.status):
            assert app.Api().refund() == "invalid"
        assert [app.Api().refund("a").refunded for _ in range(2)] == [1, 1]


def test_a_reference_taken_in_a_block_never_becomes_the_real_function(app, world):
    real = app.refund
    with mock_tool("app.refund", world, **CLERK):
        imported = app.refund
        assert in_thread(app.refund, **FIVE).refunded == 5
    assert app.refund is real
    with pytest.raises(FiredrillError, match="ended"):
        imported(**FIVE)
    with mock_tool("app.refund", world, **CLERK):
        assert imported(**FIVE).refunded == 10


class QueueWorker:
    """A thread that takes jobs from a queue, as an application might start one."""

    def __init__(self, kind=Queue):
        self.jobs = kind()
        threading.Thread(target=self.work, daemon=True).start()

    def work(self):
        for job in iter(self.jobs.get, None):
            job()

    def run(self, function):
        done = threading.Event()
        self.jobs.put(lambda: (function(), done.set()))
        done.wait(15)


@pytest.fixture
def elsewhere():
    """Ways to have a function called on another thread. The pool and the worker are older than any mock."""
    worker = QueueWorker()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield {
            "thread": lambda job: threading.Thread(target=job).start(),
            "thread of a thread": lambda job: threading.Timer(0.01, threading.Thread(target=job).start).start(),
            "to_thread": lambda job: asyncio.ensure_future(asyncio.to_thread(job)),
            "executor": lambda job: asyncio.get_running_loop().run_in_executor(None, job),
            "pool": pool.submit,
            "queue": worker.jobs.put,
        }
    worker.jobs.put(None)


@pytest.mark.parametrize("during_next_trial", [False, True])
@pytest.mark.parametrize("way", ["thread", "thread of a thread", "to_thread", "executor", "pool", "queue"])
def test_work_that_outlives_a_timeout_reaches_neither_production_nor_the_next_world(
    app, project, add_target, add_drill, elsewhere, way, during_next_trial
):
    add_target("hasty", timeoutMs=200)
    add_drill("slow", "hasty")
    add_drill("next", "outside")
    go, left, answer = threading.Event(), threading.Event(), Future()

    def late():
        go.wait(15)
        try:
            answer.set_result(app.refund(**FIVE))
        except FiredrillError as error:
            answer.set_result(error.code)

    async def slow(request):
        try:
            with mock_tool("app.refund", request.binding.world, **REFUND):
                elsewhere[way](late)
                await asyncio.sleep(15)
        finally:
            left.set()

    def idle(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            go.set()
            answer.result(15)

    assert run_drills(project, drill="slow", agent=slow).verdict != "passed"
    assert left.wait(15)
    if during_next_trial:
        trial = run_drills(project, drill="next", agent=idle).drills[0].trials[0]
        assert (trial.verdict != "passed", [entry for entry in trial.evidence if entry.kind == "operation"]) == (
            True,
            [],
        )
    go.set()
    assert answer.result(15) == "framework.BINDING_CLOSED"
    assert app.refund() == "real"


def test_an_agent_that_is_stuck_in_its_block_does_not_disturb_the_next_trial(app, project, add_target, add_drill):
    add_target("hasty", timeoutMs=200)
    add_drill("slow", "hasty")
    add_drill("next", "outside")
    go, refused = threading.Event(), threading.Event()

    def late():
        go.wait(15)
        with pytest.raises(FiredrillError, match="interaction is over"):
            app.refund(**FIVE)
        refused.set()

    def stuck(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            in_thread(late)

    def correct(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            (thread := threading.Thread(target=app.refund, kwargs=FIVE)).start()
            thread.join()
            go.set()
            assert refused.wait(15)

    assert not run_drills(project, drill="slow", agent=stuck)
    run_drills(project, drill="next", agent=correct).assert_passed()


def test_a_thread_that_outlives_its_block_still_calls_that_world(app, world):
    real, go = app.refund, threading.Event()
    with mock_tool("app.refund", world, **CLERK):
        (thread := threading.Thread(target=lambda: go.wait(15) and app.refund(**FIVE))).start()
    assert (app.refund(), in_thread(app.refund)) == ("real", "real")
    go.set()
    thread.join()
    assert world.state(package_id="shop", namespace="orders")[0].value.refunded == 5
    del thread
    assert app.refund is real


def test_threads_that_serve_one_trial_after_another_get_each_ones_mock(app, project, add_drill):
    add_drill("mocked", "outside", refunded=10)
    worker = cache(QueueWorker)  # started by the first trial

    def agent(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            worker().run(lambda: app.refund(**FIVE))
            pool.submit(lambda: app.refund(**FIVE)).result()

    with ThreadPoolExecutor(1) as pool:
        run_drills(project, drill="mocked", agent=agent, trials=3).assert_passed()
    worker().jobs.put(None)


def test_a_thread_of_unknown_origin_is_refused_when_there_are_several_mocks(app, world):
    def call():
        with pytest.raises(FiredrillError) as refusal:
            app.refund(**FIVE)
        errors.append(refusal.value.code)

    worker, errors = QueueWorker(SimpleQueue), []
    with mock_tool("app.refund", world, **CLERK), mock_tool("app.refund", world, **CLERK):
        worker.run(call)
    worker.jobs.put(None)
    assert errors == ["framework.MOCK_AMBIGUOUS"]


def test_a_queued_job_keeps_its_mock_after_its_block_has_ended(app, world):
    worker, go, answers = QueueWorker(), threading.Event(), []
    with mock_tool("app.refund", world, **CLERK):
        worker.jobs.put(go.wait)
        worker.jobs.put(lambda: answers.append(app.refund(**FIVE)))
    go.set()
    worker.run(lambda: answers.append(app.refund()))
    worker.jobs.put(None)
    assert [answer == "real" for answer in answers] == [False, True]


def test_concurrent_trials_each_have_their_own_mock(app, project, add_drill):
    add_drill("mocked", "outside")
    together = threading.Barrier(4, timeout=15)

    def agent(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            together.wait()
            in_thread(app.refund, **FIVE)

    run_drills(project, drill="mocked", agent=agent, trials=4, concurrency=4).assert_passed()
    assert app.refund() == "real"


def test_an_async_agent_with_both_kinds_of_function(app, project, add_drill):
    add_drill("mocked", "outside", refunded=10)

    async def agent(request):
        world = request.binding.world
        with mock_tool("app.later", world, **REFUND) as later, mock_tool("app.refund", world, **REFUND):
            await app.later(**FIVE)
            app.refund(**FIVE)
        later.assert_awaited_once_with(**FIVE)

    asyncio.run(run_drills_async(project, drill="mocked", agent=agent, trials=3, concurrency=3)).assert_passed()
