"""Running users' code that is usually quick, on a thread that can be left behind if it is not.

Starting a thread costs more than a check or a handler does, so threads are used again.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any, Generic, TypeVar

from firedrill.tools.watchdog import Interrupted

T = TypeVar("T")

IDLE_S = 0.5  # before a thread ends


class PooledJob(Generic[T]):
    """Starts `work` on a pooled thread, in a copy of the caller's context variables."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.is_done = False
        self.error: BaseException | None = None
        self._work = work
        self._context = copy_context()
        self._ended: SimpleQueue[None] = SimpleQueue()
        self._thread = _take_thread()
        self._thread.jobs.put(self)

    def is_done_within(self, seconds: float) -> bool:
        if not self.is_done:
            with suppress(Empty):
                self._ended.get(timeout=seconds)
        return self.is_done

    def result(self) -> T:
        """Return what the finished work returned, or raise what it raised."""
        if self.error:
            raise self.error
        return self._value

    def give_thread_back(self) -> None:
        """Let another job have the thread. Never do so after an interrupt, which could strike that job."""
        _idle.append(self._thread)

    def run(self) -> None:
        try:
            self._value = self._context.run(self._work)
        except BaseException as error:
            self.error = error
        del self._work  # often a method of the job's owner, which would keep a whole world until a collection
        self.is_done = True
        self._ended.put(None)


class _PooledThread:
    """Runs jobs until it has been idle for a while."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[PooledJob[Any]] = SimpleQueue()
        self.taken = Lock()  # for a job, or by the thread itself as it ends
        self.taken.acquire()
        Thread(target=self._serve, name="firedrill-pooled", daemon=True).start()

    def _serve(self) -> None:
        with suppress(Interrupted):
            while True:
                try:
                    self.jobs.get(timeout=IDLE_S).run()
                    self.taken.release()
                except Empty:
                    if self.taken.acquire(blocking=False):
                        return


_idle: list[_PooledThread] = []  # some may have ended since
os.register_at_fork(after_in_child=_idle.clear)


def _take_thread() -> _PooledThread:
    with suppress(IndexError):
        while True:
            thread = _idle.pop()
            if thread.taken.acquire(blocking=False):
                return thread
    return _PooledThread()
