"""A thread that runs an attempt's user code, so that objects tied to their thread last as long as the attempt."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self, TypeVar

from firedrill.targets.awaiting import Awaiter
from firedrill.tools.watchdog import Interrupted, break_if_spinning

T = TypeVar("T")

_local = threading.local()


class AgentThread:
    """Runs jobs in order on one daemon thread, which starts with the first. A job that is stuck is left behind."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._last: Future[Any] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="firedrill-lane", daemon=True)

    @staticmethod
    def current() -> "AgentThread | None":
        return getattr(_local, "lane", None)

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
        """The thread ends once its jobs have."""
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
        _local.lane = self
        with suppress(Interrupted):
            while item := self._jobs.get():
                _settle(*item)


def _settle(job: Callable[[], T], outcome: Future[T]) -> None:
    try:
        result = job()
    except BaseException as error:  # users' code may raise anything, SystemExit included
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class AgentRuntime:
    """A thread and an event loop, which one attempt has to itself, so that blocking spends no other's deadline."""

    def __init__(self, callers_loop: "AbstractEventLoop | None") -> None:
        self.awaiter = Awaiter(callers_loop)
        self._lane = AgentThread()

    @property
    def lane(self) -> AgentThread:
        if not self._lane.idle:  # an earlier turn was abandoned on it
            self._lane = AgentThread()
        return self._lane

    def close(self) -> None:
        self._lane.close()
        self.awaiter.close()


class AgentRuntimes:
    """They are used again, last first, since clients that are tied to a thread or a loop often outlive a trial."""

    def __init__(self, callers_loop: "AbstractEventLoop | None") -> None:
        self.first = AgentRuntime(callers_loop)
        self._callers_loop = callers_loop
        self._free = [self.first]

    def take(self) -> AgentRuntime:
        try:
            return self._free.pop()
        except IndexError:
            return AgentRuntime(self._callers_loop)

    def give_back(self, seat: AgentRuntime) -> None:
        self._free.append(seat)

    def close(self) -> None:
        for seat in self._free:
            seat.close()
