"""Telling whose work the running code is.

Tasks inherit context variables. Threads and the jobs of pools do not, so those are handed their owner as they start.
"""

from __future__ import annotations

import threading
from contextvars import ContextVar
from functools import partial, wraps
from weakref import WeakKeyDictionary

from firedrill.edge.hooks.importing import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")  # the others call these
_by_name: dict[str, Ownership] = {}


class Ownership:
    """Tracks an owner, or None, that work passes on to the work that it starts."""

    def __init__(self, name: str) -> None:
        self.in_context: ContextVar[Any] = ContextVar(name)
        self.of_threads: WeakKeyDictionary[threading.Thread, Any] = WeakKeyDictionary()
        self.of_process: Any = None
        self._is_following = False
        _by_name[name] = self

    def current(self) -> Any:
        owner = self.in_context.get(self)
        if owner is self:
            return self.of_threads.get(threading.current_thread(), self.of_process)
        return owner

    def call_as(self, owner: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = self.in_context.set(owner)
        try:
            return function(*args, **kwargs)
        finally:
            self.in_context.reset(token)

    def follow_threads(self) -> None:
        """From now on, make a new thread and a job for a thread pool belong to whoever started it."""
        if self._is_following:
            return
        self._is_following = True
        start = threading.Thread.start

        @wraps(start)
        def start_owned(thread: threading.Thread) -> None:
            if (owner := self.current()) and not is_ours(thread):
                self.of_threads[thread] = owner
            start(thread)

        threading.Thread.start = start_owned  # type: ignore[method-assign, assignment]
        when_imported("concurrent.futures.thread", lambda module: self.follow_jobs(module.ThreadPoolExecutor, "submit"))
        when_imported("multiprocessing.pool", lambda module: self.follow_jobs(module.ThreadPool, *_POOL_METHODS))

    def follow_processes(self) -> None:
        """Do the same for the jobs of process pools, for owners that can be pickled."""
        when_imported("concurrent.futures.process", lambda it: self.follow_jobs(it.ProcessPoolExecutor, "submit"))
        when_imported("multiprocessing.pool", lambda module: self.follow_jobs(module.Pool, *_POOL_METHODS))

    def follow_queue(self, queue_type: type, put_name: str, get_name: str, switch: Callable[[Any], None]) -> None:
        """Remember who puts each item on a queue of this type, and tell `switch` in the code that takes it."""
        put = getattr(queue_type, put_name)
        get = getattr(queue_type, get_name)
        key = f"_firedrill_owners_{self.in_context.name}"

        @wraps(put)
        def put_owned(queue: Any, item: Any, *args: Any, **kwargs: Any) -> None:
            owner = self.current()
            if type(queue) is queue_type and owner is not self.of_process:  # subclasses hold pooled connections
                vars(queue).setdefault(key, {}).setdefault(id(item), []).append(owner)
            put(queue, item, *args, **kwargs)

        @wraps(get)
        def get_owned(queue: Any, *args: Any, **kwargs: Any) -> Any:
            item = get(queue, *args, **kwargs)
            if (owners := vars(queue).get(key)) is not None:
                owner, *later = owners.pop(id(item), [self.of_process])
                if later:
                    owners[id(item)] = later
                switch(owner)
            return item

        setattr(queue_type, put_name, put_owned)
        setattr(queue_type, get_name, get_owned)

    def follow_jobs(self, pool_type: type, *method_names: str) -> None:
        for name in method_names:
            setattr(pool_type, name, self._handing_on(getattr(pool_type, name)))

    def _handing_on(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        used_by_an_owner: WeakKeyDictionary[object, bool] = WeakKeyDictionary()

        @wraps(submit)
        def submit_owned(pool: object, /, *args: Any, **kwargs: Any) -> Any:
            owner = self.current()
            if owner and owner is not self.of_process:  # else the pool's workers have that owner anyway
                used_by_an_owner[pool] = True
            if pool not in used_by_an_owner:
                return submit(pool, *args, **kwargs)
            function, *rest = args or [kwargs.pop("func")]
            job = partial(_run_job, self.in_context.name, owner, function)
            # A worker that this starts serves everyone, so it gets no owner of its own.
            return self.call_as(None, submit, pool, job, *rest, **kwargs)

        return submit_owned


def _run_job(name: str, owner: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if name not in _by_name:  # a worker process that has nothing to do with owners
        return function(*args, **kwargs)
    return _by_name[name].call_as(owner, function, *args, **kwargs)


def is_ours(thread: threading.Thread) -> bool:
    """Tell whether a thread is Firedrill's. Those run each job in the context of whoever asked for it."""
    return thread.name.startswith("firedrill")
