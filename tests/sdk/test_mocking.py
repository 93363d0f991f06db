"""`mock_tool`."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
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


def test_a_thread_never_reaches_the_real_function(app, world):
    with mock_tool("app.refund", world, **CLERK):
        imported = app.refund
        assert in_thread(app.refund, **FIVE).refunded == 5
        with mock_tool("app.refund", world, **CLERK), pytest.raises(FiredrillError, match="2 mocks"):
            in_thread(app.refund, **FIVE)
        abandoned = copy_context()
    with pytest.raises(FiredrillError, match="ended"):
        imported(**FIVE)
    with mock_tool("app.refund", world, **CLERK):
        assert imported(**FIVE).refunded == 10
        with pytest.raises(FiredrillError, match="ended"):
            abandoned.run(imported, **FIVE)


def test_concurrent_trials_each_have_their_own_mock(app, project, add_drill):
    add_drill("mocked", "outside")
    together = threading.Barrier(4, timeout=15)

    def agent(request):
        with mock_tool("app.refund", request.binding.world, **REFUND):
            together.wait()
            app.refund(**FIVE)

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
