"""Breaking Python code that will not return."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, Timer, get_ident

_SAMPLE_S = 0.25
_BUSY_SHARE = 0.1
_BUSY_SAMPLES = 3


class Interrupted(BaseException):
    """Raised in a thread whose time is up. `except Exception` does not swallow it."""


def _raise_in(thread_id: int) -> None:
    """Raise Interrupted in a thread at its next line of Python, so not while it sleeps or waits in C."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(Interrupted))


def break_if_spinning(thread_id: int, is_over: Callable[[], bool]) -> None:
    """Interrupt a thread that was given up on if it spins, which would slow every other. It may wait or tidy up."""
    if not hasattr(time, "pthread_getcpuclockid") or is_over():
        return
    clock = time.pthread_getcpuclockid(thread_id)

    def watch() -> None:
        busy = 0
        with suppress(OSError):  # the thread has ended
            while not is_over():
                before = time.clock_gettime(clock)
                time.sleep(_SAMPLE_S)
                used_s = time.clock_gettime(clock) - before
                busy = busy + 1 if used_s > _SAMPLE_S * _BUSY_SHARE else 0
                if busy >= _BUSY_SAMPLES and not is_over():
                    _raise_in(thread_id)

    Thread(target=watch, name="firedrill-watchdog", daemon=True).start()


def break_now(thread_id: int, is_over: Callable[[], bool]) -> None:
    """Interrupt a thread, and again while it spins, since a finalizer or a bare `except` may swallow the first."""
    break_if_spinning(thread_id, is_over)
    _raise_in(thread_id)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise Interrupted in this thread if the block takes longer."""
    ended = Event()
    timer = Timer(seconds, break_now, [get_ident(), ended.is_set])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        ended.set()
