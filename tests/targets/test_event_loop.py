"""Async agents share one loop, as they do in production."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from projects import REFUND, project

from firedrill import AsyncAgentInvocation, run_drills


async def refund(request):
    await request.binding.world.invoke("shop.orders.refund", REFUND)


def statuses(result):
    return [trial.result.interactions[0].target_result.status for trial in result.drills[0].trials]


def test_a_client_with_a_kept_connection_works_at_once_and_in_a_second_call(tmp_path):
    limit, kept = asyncio.Semaphore(1), {}

    async def echo(reader, writer):
        while line := await reader.readline():
            await asyncio.sleep(0.01)
            writer.write(line)

    async def agent(request):
        assert isinstance(request, AsyncAgentInvocation)
        async with limit:
            if not kept:
                kept["server"] = await asyncio.start_server(echo, "127.0.0.1")
                kept["streams"] = await asyncio.open_connection(*kept["server"].sockets[0].getsockname())
            kept["streams"][1].write(b"hello\n")
            assert await kept["streams"][0].readline() == b"hello\n"
        await refund(request)

    async def close(_):
        kept["streams"][1].close()
        kept["server"].close()

    run_drills(project(tmp_path), agent=agent, trials=8, concurrency=4).assert_passed()
    run_drills(tmp_path, agent=agent, trials=4, concurrency=4, hooks={"after_all": close}).assert_passed()


def test_time_that_others_block_the_loop_is_not_counted_and_its_own_is(tmp_path):
    order = itertools.count()

    async def block(seconds):
        time.sleep(seconds)

    async def agent(request):
        await asyncio.gather(block(1.2 if next(order) == 0 else 0.3))
        await asyncio.sleep(0.05)
        await refund(request)

    result = run_drills(project(tmp_path, target={"timeoutMs": 1000}), agent=agent, trials=5, concurrency=5)
    assert sorted(statuses(result)) == ["completed"] * 4 + ["timed_out"]


def test_a_stuck_loop_is_replaced_and_those_on_it_run_again(tmp_path):
    order, released, both = itertools.count(), threading.Event(), asyncio.Barrier(2)

    async def agent(request):
        if (nth := next(order)) < 2:
            await both.wait()
            await asyncio.sleep(0.1 * nth)
        if nth == 0:
            released.wait(60)
        await refund(request)

    try:
        result = run_drills(project(tmp_path, target={"timeoutMs": 1000}), agent=agent, trials=3, concurrency=2)
    finally:
        released.set()
    assert sorted(statuses(result)) == ["completed", "completed", "timed_out"]
    assert result.drills[0].passed == 2


def test_attempts_do_not_queue_for_the_loops_threads(tmp_path):
    everyone = threading.Barrier(40)

    async def agent(request):
        await asyncio.to_thread(everyone.wait, 15)
        await refund(request)

    run_drills(project(tmp_path), agent=agent, trials=40, concurrency=40).assert_passed()


def test_an_agent_that_shuts_its_executor_down_breaks_no_other_trial(tmp_path):
    async def agent(request):
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(int)
        with ThreadPoolExecutor(1, "own") as own:
            loop.set_default_executor(own)
            assert (await asyncio.to_thread(threading.current_thread)).name == "own_0"
        await loop.shutdown_default_executor()
        await request.binding.world.invoke("shop.orders.refund", REFUND)

    run_drills(project(tmp_path), agent=agent, trials=2).assert_passed()
