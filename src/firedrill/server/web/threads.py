"""Handlers block, so they run on threads, which projects share fairly."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

TURN_S = 0.1  # one that takes longer is waiting for something, so the next may start beside it


class HandlerThreads:
    """Runs handlers. A group, such as a project, gets a thread only while it holds fewer than are free.

    So one group alone holds at most half of them, and a second at most half of the rest. The threads last as long as
    the server, since a sandbox dies with the thread that started it.
    """

    def __init__(self, size: int, *, remote_stores: bool) -> None:
        self._pool = ThreadPoolExecutor(size)
        self._size = size
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()
        # With local stores a handler only computes, so several at once would just contend for the interpreter.
        self._turns_at_once = 6 if remote_stores else 1
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, group: str, work: Callable[[], T]) -> T:
        """Run `work` as soon as the group may have a thread."""
        while self._held[group] >= self._size - self._held.total():
            await self._freed.wait()
        self._held[group] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)
        finally:
            self._held -= Counter([group])
            self._freed.set()
            self._freed.clear()

    async def run_in_turn(self, group: str, work: Callable[[], T]) -> T:
        """Run `work` after the group's earlier requests, so that agents' calls, which take no turn, go first."""
        async with self._turns.setdefault(group, asyncio.Semaphore(self._turns_at_once)):
            result = asyncio.create_task(self.run(group, work))
            await asyncio.wait([result], timeout=TURN_S)
        return await result

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
