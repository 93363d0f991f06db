"""The threads that run users' code."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from firedrill.tools.watchdog import Interrupted, break_if_spinning

T = TypeVar("T")

_local = threading.local()


class AgentThread:
    """Runs an attempt's jobs in order on one daemon thread, so that objects tied to their thread stay usable.

    The thread starts with the first job. One that is stuck is left behind.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._last: Future[Any] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="firedrill-agent", daemon=True)

    @staticmethod
    def current() -> "AgentThread | None":
        return getattr(_local, "thread", None)

    @staticmethod
    def run_here(job: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        _settle(job, outcome)
        return outcome

    @property
    def idle(self) -> bool:
        """Whether a job would start at once."""
        return not self._closed and (self._last is None or self._last.done())

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue `job`, to run in a copy of the caller's context variables."""
        if self._last is None:
            self._thread.start()
        context = contextvars.copy_context()
        self._last = outcome = Future[T]()
        self._jobs.put((lambda: context.run(job), outcome))
        return outcome

    def close(self) -> None:
        """Let the thread end once its jobs have."""
        self._closed = True
        self._jobs.put(None)

    def abandon(self) -> None:
        """Give up on the job under way."""
        if self._thread.ident and self._last:
            break_if_spinning(self._thread.ident, self._last.done)
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> None:
        _local.thread = self
        with suppress(Interrupted):
            while item := self._jobs.get():
                _settle(*item)


def _settle(job: Callable[[], T], outcome: Future[T]) -> None:
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        result = job()
    except BaseException as error:  # users' code may raise anything, SystemExit included
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


class AgentThreads:
    """Keeps a command's idle threads. The last one back goes out first, as a client tied to it may outlive a trial."""

    def __init__(self) -> None:
        self._idle: list[AgentThread] = []

    def take(self) -> AgentThread:
        try:
            return self._idle.pop()
        except IndexError:
            return AgentThread()

    def give_back(self, thread: AgentThread) -> None:
        if thread.idle:
            self._idle.append(thread)
        else:
            thread.close()

    def close(self) -> None:
        for thread in self._idle:
            thread.close()
