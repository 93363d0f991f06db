"""Waiting on a world without trusting its Tools to return."""

import time
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from firedrill.episode.attempt import Attempt
from firedrill.model.signal import AbortSignal
from firedrill.targets.agent_thread import AgentThread
from firedrill.world.tool_host import RunningHandler

T = TypeVar("T")

POLL_S = 0.1
GRACE_S = 0.3  # so that a handler that merely began just before the deadline is not called stuck


class Watchdog:
    """Ends the attempt, naming the handler, when one call of a Tool's code outlasts its time or a cancel."""

    def __init__(self, attempt: Attempt, limit_s: float, cancel: AbortSignal) -> None:
        self._attempt = attempt
        self._limit_s = limit_s
        self._cancel = cancel

    def settle(self, deadline: float = 0) -> None:
        """Wait until no handler is running, or one is at the deadline."""
        self._wait(self._attempt.world.lock.is_free_within, lambda since: deadline)

    def run(self, work: Callable[[], T]) -> T | None:
        """Do work that may enter Tools' code. None if that got stuck."""
        with AgentThread() as lane:
            job, done = lane.submit(work), Event()
        job.add_done_callback(lambda _: done.set())
        return job.result() if self._wait(done.wait, lambda since: since + self._limit_s) else None

    def _wait(self, is_over_within: Callable[[float], bool], deadline_of: Callable[[float], float]) -> bool:
        world = self._attempt.world
        watched: RunningHandler | None = None
        since = 0.0
        while not is_over_within(POLL_S):
            running, now = world.tool_host.running, time.monotonic()
            if running is not watched:
                watched, since = running, now
            late = now - since >= GRACE_S and (self._cancel.aborted or now >= deadline_of(since))
            if running and late and (error := world.evict(running)):
                if self._cancel.aborted:
                    self._attempt.cancel(f"The run was cancelled while {running.name} was running.")
                self._attempt.fail(error)
                return False
        return True
