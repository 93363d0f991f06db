"""Waiting on a world without trusting its Tools to return."""

import os
import time
from collections.abc import Callable
from math import inf
from threading import Lock
from typing import TypeVar
from weakref import WeakSet

from firedrill.model.errors import Problem
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread
from firedrill.tools.thread_pool import PooledJob
from firedrill.tools.watchdog import Interrupted
from firedrill.world.tool_host import RunningHandler
from firedrill.world.world import SimulatedWorld

T = TypeVar("T")

POLL_S = 0.1
BACKGROUND_POLL_S = 0.5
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

    @property
    def is_busy(self) -> bool:
        return self._world.tool_host.running is not None

    def settle(self, deadline: float = inf) -> None:
        """Wait until no handler is running. One that still is at `deadline`, on the monotonic clock, is ended."""
        self._wait(self._world.lock.is_free_within, deadline)

    def run(self, work: Callable[[], T]) -> T | None:
        """Do work that may enter Tools' code, on a thread that can be left behind. Returns None if it got stuck."""
        job = PooledJob(work)
        self._wait(lambda seconds: job.is_done_within(seconds) or self.fired, inf)
        if not self.fired:
            job.give_thread_back()
        elif not job.is_done or isinstance(job.error, Interrupted):
            return None
        return job.result()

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


class BackgroundWatch:
    """Has one thread look after the worlds whose callers run handlers on their own threads, and so cannot wait."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._watchdogs: WeakSet[Watchdog] = WeakSet()
        self._lock = Lock()
        self._is_running = False

    def add(self, watchdog: Watchdog) -> None:
        with self._lock:
            self._watchdogs.add(watchdog)
            if not self._is_running:
                self._is_running = True
                start_thread(self._watch)

    def _watch(self) -> None:
        while True:
            time.sleep(BACKGROUND_POLL_S)  # first, or short episodes would each start a thread that finds them gone
            if not self._look():
                return

    def _look(self) -> bool:
        """Wait for each handler that is running, and return whether any world is left to look after."""
        with self._lock:
            watchdogs = list(self._watchdogs)
            self._is_running = bool(watchdogs)
        for watchdog in watchdogs:
            if watchdog.is_busy:
                watchdog.settle()
        return bool(watchdogs)


background_watch = BackgroundWatch()
os.register_at_fork(after_in_child=background_watch.reset)
