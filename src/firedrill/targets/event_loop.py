"""The one event loop on which a process runs async agents and hooks, for as long as it lives.

A client or semaphore that is made at import belongs to the first loop that uses it, so all attempts share this one.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from math import inf
from threading import Event, Lock, Thread
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from firedrill.model.signal import AbortSignal, wait_for
from firedrill.targets.errors import LoopStuck
from firedrill.tools.watchdog import Interrupted, break_if_spinning

Started = TypeVar("Started", asyncio.Task[Any], asyncio.TimerHandle)

STUCK_S = 3  # how long code may block the loop after its interaction has ended
CANCEL_GRACE_S = 0.5
MAX_THREADS = 4096  # for `asyncio.to_thread`, whose usual few would make attempts queue behind each other

_starting = Lock()  # guards each call's `started`
_call: ContextVar["LoopCall | None"] = ContextVar("firedrill_loop_call", default=None)


class LoopCall:
    """Runs one awaitable and tracks its tasks: on the caller's loop if there is one, else on the shared loop."""

    def __init__(self, value: Awaitable[Any], callers_loop: asyncio.AbstractEventLoop | None) -> None:
        self.busy_s = 0.0  # how long its own code has held the shared loop
        self.ended_at = inf
        self.executor: Any = None  # the default one that its code has set, which is not for other calls
        self._value = value
        self._callers_loop = callers_loop
        self._loop_busy_before_s = _shared.busy_s(besides=self)
        self._loop: _TimedLoop | None = None
        self._finished = Event()
        self.started: WeakSet[asyncio.Task[Any] | asyncio.TimerHandle] = WeakSet()  # on the shared loop
        self._tasks_before = asyncio.all_tasks(callers_loop) if callers_loop else set()

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        return self._callers_loop or self._loop

    @property
    def is_on_shared_loop(self) -> bool:
        return self._callers_loop is None

    def tasks(self) -> list[asyncio.Task[Any]]:
        """Return the unfinished tasks that it started. On the caller's loop, all that are newer than it."""
        if self._callers_loop:
            return list(asyncio.all_tasks(self._callers_loop) - self._tasks_before)
        return [task for task in self._copy_of_started() if isinstance(task, asyncio.Task) and not task.done()]

    def timers(self) -> list[asyncio.TimerHandle]:
        """Return the callbacks that it scheduled on the shared loop, and that are still to come."""
        timers = (timer for timer in self._copy_of_started() if isinstance(timer, asyncio.TimerHandle))
        return [timer for timer in timers if not timer.cancelled()]

    def is_anothers(self, context: Any) -> bool:
        """Say whether code that runs in this context was started by another call."""
        return context.get(_call) not in (None, self)

    def _copy_of_started(self) -> list[asyncio.Task[Any] | asyncio.TimerHandle]:
        with _starting:
            return list(self.started)

    def has_held_loop_since(self, moment: float) -> bool:
        """Say whether its code has kept the loop since a moment. On the caller's loop, any code counts."""
        if self._callers_loop:
            is_free = Event()
            self._callers_loop.call_soon_threadsafe(is_free.set)
            return not is_free.wait(CANCEL_GRACE_S)
        running = self._loop.running if self._loop else None
        return running is not None and running.call is self and running.started_at <= moment

    def delay_s(self) -> float:
        """Return how long other calls have held the shared loop since this one was made."""
        if self._callers_loop:
            return 0
        delay_s = _shared.busy_s(besides=self) - self._loop_busy_before_s
        if self._loop and self._loop.is_stuck:  # `result` is about to say so
            return delay_s + STUCK_S
        return delay_s

    def result(self, signal: AbortSignal | None = None) -> Any:
        """Block until the awaitable is done, and return its result. The signal cancels it. Raises LoopStuck."""
        loop: asyncio.AbstractEventLoop | None = self._callers_loop
        if loop is None:
            loop = self._loop = _shared.loop()
        context = copy_context()
        context.run(_call.set, self)
        future = context.run(asyncio.run_coroutine_threadsafe, self._run(), loop)
        try:
            while not wait_for(future, signal or AbortSignal(), timeout=STUCK_S / 6):
                if self._loop and self._loop.is_stuck:
                    raise LoopStuck("Code of another attempt blocked the event loop that they shared, for good.")
        finally:
            self.ended_at = time.monotonic()
            future.cancel()
        if not self._finished.wait(CANCEL_GRACE_S) and self._loop:
            self._loop.break_off(self)
        return future.result()

    async def _run(self) -> Any:
        if task := asyncio.current_task():
            task.set_name("firedrill-agent")  # by which the edge knows that it serves no other attempt
        try:
            return await self._value
        except SystemExit as error:  # it would stop the loop
            raise RuntimeError(f"The agent called exit({error.code!r}).") from error
        finally:
            self._finished.set()


class _Callback(NamedTuple):
    """What a loop is running: one step of a task, usually."""

    call: LoopCall
    started_at: float

    def counted_s(self) -> float:
        """Return its time so far. A task left from long ago excuses nobody, or deadlines might never come."""
        if self.started_at > self.call.ended_at + STUCK_S:
            return 0
        return time.monotonic() - self.started_at


class _TimedLoop(asyncio.SelectorEventLoop):
    """Runs on a thread of its own, and knows whose code holds it and for how long."""

    def __init__(self, busy_s: float) -> None:
        super().__init__()
        self.busy_s = busy_s
        self.running: _Callback | None = None
        super().set_default_executor(ThreadPoolExecutor(MAX_THREADS, "asyncio"))
        self._thread = Thread(target=self._serve, name="firedrill-loop", daemon=True)
        self._thread.start()

    @property
    def is_held_past_end(self) -> bool:
        running = self.running
        return running is not None and running.call.ended_at < inf

    @property
    def is_stuck(self) -> bool:
        running = self.running
        return running is not None and time.monotonic() > max(running.started_at, running.call.ended_at) + STUCK_S

    def break_off(self, call: LoopCall) -> None:
        """Interrupt a cancelled call that holds the loop, if it turns out to be spinning."""
        running = self.running
        if running and running.call is call and self._thread.ident:
            break_if_spinning(self._thread.ident, lambda: self.running is not running)

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._run_timed, callback, args, context=context)

    def create_task(self, *args: Any, **kwargs: Any) -> asyncio.Task[Any]:
        return _noted(super().create_task(*args, **kwargs))

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, **kwargs: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        timer = super().call_at(when, self._run_timed, callback, args, **kwargs)
        is_for_a_task = any(map(asyncio.isfuture, args))  # as for `sleep`; the task itself is known
        return timer if is_for_a_task else _noted(timer)

    def set_default_executor(self, executor: Any) -> None:
        if call := _call.get():
            call.executor = executor

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        if executor is None and (call := _call.get()):
            executor = call.executor
        return super().run_in_executor(executor, func, *args)

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Leave it running, since other attempts use it."""

    def _run_timed(self, callback: Callable[..., object], args: tuple[Any, ...]) -> object:
        call = _call.get()
        if call is None or self.running:  # a library may run the loop again from inside a callback
            return callback(*args)
        self.running = running = _Callback(call, time.monotonic())
        try:
            return callback(*args)
        finally:
            spent_s = running.counted_s()
            self.busy_s += spent_s
            call.busy_s += spent_s
            self.running = None

    def _serve(self) -> None:
        asyncio.set_event_loop(self)
        while not self.is_closed():
            with suppress(SystemExit, KeyboardInterrupt, Interrupted):  # a task keeps it as its own result
                self.run_forever()


def _noted(started: Started) -> Started:
    if call := _call.get():
        with _starting:
            call.started.add(started)
    return started


class _SharedLoop:
    """Starts this process's loop on first use, and replaces it when it is stuck."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._loop: _TimedLoop | None = None
        self._lock = Lock()

    def loop(self) -> _TimedLoop:
        with self._lock:
            while self._loop and self._loop.is_held_past_end and not self._loop.is_stuck:
                time.sleep(0.005)
            if self._loop is None or self._loop.is_stuck:
                self._loop = _TimedLoop(self.busy_s(besides=None))
            return self._loop

    def busy_s(self, besides: LoopCall | None) -> float:
        """Return how long calls have held this process's loops, up to now."""
        if not (loop := self._loop):
            return 0
        running = loop.running
        busy_s = loop.busy_s
        if running and running.call is not besides:
            busy_s += running.counted_s()
        return busy_s - besides.busy_s if besides else busy_s


_shared = _SharedLoop()
os.register_at_fork(after_in_child=_shared.reset)
