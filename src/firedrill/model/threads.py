"""Running blocking work on a thread, so that Ctrl-C can cancel it and async code can await it.

The async API is the blocking API under `awaitable`. asyncio is imported only when something is awaited.
"""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from functools import wraps
from threading import Thread
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from firedrill.model.errors import wrap_os_errors
from firedrill.model.signal import AbortSignal

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
P = ParamSpec("P")

# On a thread that `awaitable` started: a signal that fires when the awaiting task is cancelled, and that task's loop.
_awaited_by: ContextVar["tuple[AbortSignal, AbstractEventLoop] | None"] = ContextVar("awaited_by", default=None)


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a daemon thread, in a copy of the caller's context variables."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=copy_context().run, args=(run,), name="firedrill", daemon=True).start()
    return outcome


def interruptibly(work: Callable[[], T], signal: AbortSignal) -> tuple[T, KeyboardInterrupt | None]:
    """Run `work` on another thread, so that Ctrl-C here only fires the signal and what has finished is still saved.

    Returns the result and the interrupt, if there was one. A second Ctrl-C is raised at once.
    """
    outcome = start_thread(work)
    try:
        wait([outcome])
    except BaseException as error:
        signal.abort("The run was interrupted.")
        wait([outcome])
        if isinstance(error, KeyboardInterrupt):
            return outcome.result(), error
        raise  # such as a test runner's timeout
    return outcome.result(), None


def run_cancellable(work: Callable[[AbortSignal, "AbstractEventLoop | None"], T], signal: AbortSignal | None) -> T:
    """Run one command of the SDK until it ends or is cancelled: by `signal`, by Ctrl-C or with the awaiting task.

    `work` gets a signal of its own, and the caller's event loop if the command is awaited.
    """
    own, loop = _awaited_by.get() or (AbortSignal(), None)
    _awaited_by.set(None)  # agents and hooks inherit this context, and may run commands of their own
    forget = None
    if signal:
        forget = signal.on_abort(lambda: own.abort(signal.reason))
    try:
        with wrap_os_errors():
            result, interrupt = interruptibly(lambda: work(own, loop), own)
    finally:
        if forget:
            forget()
    if interrupt:
        raise interrupt
    return result


def awaitable(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Return an async function that calls `function` on a thread. A cancelled task waits for the call to wind down."""

    @wraps(function)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        cancelled = AbortSignal()
        loop = asyncio.get_running_loop()

        def call() -> T:
            _awaited_by.set((cancelled, loop))
            return function(*args, **kwargs)

        # Not the loop's executor: agents use that, and a few long runs would fill it.
        outcome = asyncio.wrap_future(start_thread(call))
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            cancelled.abort("The task was cancelled.")
            await asyncio.gather(outcome, return_exceptions=True)
            raise

    return wrapper


class AsyncProxy:
    """Stands for a blocking object, with each of its methods made `awaitable`."""

    def __init__(self, blocking: object) -> None:
        self._blocking = blocking

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._blocking, name)
        return awaitable(member) if callable(member) else member
