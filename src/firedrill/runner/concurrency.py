"""Doing many things at once, on threads."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from threading import Lock
from typing import TypeVar

from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread

T = TypeVar("T")

FILES_FOR_EACH = 16  # a journal, a listener, its connections, a command's pipes
_YOUNG_OBJECTS = 20_000


def for_each(items: Iterable[T], work: Callable[[T], object], concurrency: int, signal: AbortSignal) -> None:
    """Start items in order until the signal fires. The first error fires it, and is raised once all have ended."""
    queue, lock = iter(items), Lock()
    errors: list[BaseException] = []

    def worker() -> None:
        try:
            while not signal.aborted:
                with lock:
                    taken = list(islice(queue, 1))
                if not taken:
                    return
                work(taken[0])
        except BaseException as error:
            errors.append(error)
            signal.abort("The command stopped after an error.")

    _allow_open_files(concurrency * FILES_FOR_EACH)
    with tuned_for(concurrency):
        others = [start_thread(worker) for _ in range(concurrency - 1)]
        worker()
        for other in others:
            other.result()
    if errors:
        raise errors[0]


@contextmanager
def tuned_for(threads: int) -> Iterator[None]:
    """The interpreter's defaults suit neither a journal, which is many objects and no garbage, nor many threads.

    Each thread that waits for the GIL wakes once in every switch interval, which for hundreds outweighs their work.
    """
    interval, (young, *older) = sys.getswitchinterval(), gc.get_threshold()
    longer = min(threads / 5000, 0.1) > interval
    rarer = 0 < young < _YOUNG_OBJECTS
    if longer:
        sys.setswitchinterval(min(threads / 5000, 0.1))
    if rarer:
        gc.set_threshold(_YOUNG_OBJECTS, *older)
    try:
        yield
    finally:  # only what this call changed, as another may be running
        if longer:
            sys.setswitchinterval(interval)
        if rarer:
            gc.set_threshold(young, *older)


def _allow_open_files(count: int) -> None:
    if count > 128:
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count + 256 if hard == resource.RLIM_INFINITY else min(count + 256, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
