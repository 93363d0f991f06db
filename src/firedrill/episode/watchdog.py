"""Waiting on a world without trusting its Tools to return."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from math import inf
from threading import Lock
from typing import TypeVar

from firedrill.model.errors import Problem
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread
from firedrill.tools.watchdog import Interrupted
from firedrill.world.tool_host import RunningHandler
from firedrill.world.world import SimulatedWorld

T = TypeVar("T")

POLL_S = 0.1
GRACE_S = 0.3  # so that a handler that merely began just before the deadline is not called stuck


class Watchdog:
    """Ends a Tool's handler that runs for longer than `limit_s`, or on past a cancel, and tells `on_stuck`."""

    def __init__(
        self,
        world: SimulatedWorld,
        cancel: AbortSignal,
        limit_s: float = inf,
        on_stuck: Callable[[Problem], None] | None = None,
    ) -> None:
        self._world = world
        self._cancel = cancel
        self._limit_s = limit_s
        self._on_stuck = on_stuck
        self._fired = False
        self._evicting = Lock()

    @property
    def fired(self) -> bool:
        """Whether a handler had to be ended."""
        with self._evicting:
            return self._fired

    def settle(self, deadline: float = inf) -> None:
        """Wait until no handler is running. One that still is at `deadline`, on the monotonic clock, is ended."""
        self._wait(self._world.lock.is_free_within, deadline)

    def run(self, work: Callable[[], T]) -> T | None:
        """Do work that may enter Tools' code, on a thread that can be left behind. Returns None if it got stuck."""
        outcome = start_thread(work)
        self._wait(lambda seconds: bool(wait([outcome], seconds).done) or self.fired, inf)
        if self.fired and (not outcome.done() or isinstance(outcome.exception(), Interrupted)):
            return None
        return outcome.result()

    def _wait(self, is_over_within: Callable[[float], bool], deadline: float) -> None:
        watched: RunningHandler | None = None
        since = 0.0
        while not is_over_within(POLL_S):
            now = time.monotonic()
            if (running := self._world.tool_host.running) is not watched:
                watched = running
                since = now
            is_overdue = self._cancel.aborted or now >= min(deadline, since + self._limit_s)
            if running and is_overdue and now - since >= GRACE_S:
                self._evict(running)

    def _evict(self, running: RunningHandler) -> None:
        with self._evicting:
            if error := self._world.evict(running):
                self._fired = True
                if self._on_stuck:
                    self._on_stuck(error)
