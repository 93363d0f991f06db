"""Handlers block, so they run on threads. An agent's calls go first, and other requests take turns."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from firedrill.server.store.database import THREADS

T = TypeVar("T")

TURN_S = 0.1  # one that takes longer is waiting for something, so the next may start beside it


class HandlerThreads:
    """Runs handlers. Its threads last as long as the server, since a sandbox dies with the thread that started it."""

    def __init__(self, *, remote_stores: bool) -> None:
        self._pool = ThreadPoolExecutor(THREADS)
        # With local stores a handler only computes, so several at once would just contend for the interpreter.
        self._turns = asyncio.Semaphore(THREADS // 4 if remote_stores else 1)

    async def run(self, work: Callable[[], T], *, at_once: bool) -> T:
        loop = asyncio.get_running_loop()
        if at_once:
            return await loop.run_in_executor(self._pool, work)
        async with self._turns:
            result = loop.run_in_executor(self._pool, work)
            await asyncio.wait([result], timeout=TURN_S)
        return await result

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
