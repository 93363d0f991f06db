"""Replace a function by a mock for all the work that one `with` block starts, however long that work goes on.

A call belongs to the blocks that own the running code. Tasks, threads and the jobs of pools inherit them.
"""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, wraps
from inspect import getattr_static, iscoroutinefunction
from pkgutil import resolve_name
from queue import Queue
from threading import Thread
from traceback import walk_stack
from typing import Any
from unittest.mock import patch

from firedrill.edge.hooks.ownership import Ownership, is_ours
from firedrill.model.errors import FiredrillError

Function = Callable[..., Any]


@dataclass(eq=False)
class Block:
    """One use of `mock_tool`. It lives for as long as any work that it started."""

    name: "PatchedName"
    mock: Function


_lock = threading.RLock()  # a block's finalizer may run on a thread that holds it
_patched: dict[tuple[int, str], "PatchedName"] = {}  # each keeps its owner alive, so no id is used twice
_blocks = Ownership("mock_blocks")  # each owner is a tuple of blocks, the innermost last
_queue_workers: weakref.WeakSet[Thread] = weakref.WeakSet()


class PatchedName:
    """Sends each call of a patched name to its caller's mock.

    It outlives its mocks, so what `from module import name` took still works next time.
    """

    def __init__(self, owner: object, name: str) -> None:
        self._owner = owner
        self._name = name
        self._open: list[Function] = []  # the mocks whose blocks have not ended
        self._living = 0  # blocks, ended or not, whose work may still call
        self._guard: Any = None  # stands in from the last block's end until their work is over

    @property
    def is_async(self) -> bool:
        return iscoroutinefunction(getattr(self._owner, self._name))

    @contextmanager
    def holding(self, mock: Function, *, is_async: bool) -> Iterator[None]:
        block = Block(self, mock)
        with _lock:
            self._living += 1
            weakref.finalize(block, self._release)
            if not self._open:
                self._install(is_async)
            self._open.append(mock)
            _free_idle_threads()
        token = _blocks.in_context.set((*_current_blocks(), block))
        try:
            yield
        except BaseException:
            _claim_busy_threads(block)
            raise
        finally:
            with suppress(ValueError):  # an async fixture ends in another context than it began in
                _blocks.in_context.reset(token)
            with _lock:
                _forget_ended_threads()
                self._open.remove(mock)
                if not self._open:
                    setattr(self._owner, self._name, self._guard)

    def _install(self, is_async: bool) -> None:
        stand_in = self._stand_in(is_async, otherwise=self._refuse)
        if not self._is_guarded():
            self._guard = self._stand_in(self.is_async, otherwise=getattr(self._owner, self._name))
            self._patch = patch.object(self._owner, self._name, stand_in)
            self._patch.__enter__()  # not `start`, which `patch.stopall` would undo
        setattr(self._owner, self._name, stand_in)

    def _release(self) -> None:
        with _lock:
            self._living -= 1
            if not self._living and self._is_guarded():
                self._patch.__exit__(None, None, None)

    def _is_guarded(self) -> bool:
        return self._guard is not None and getattr_static(self._owner, self._name, None) is self._guard

    def _stand_in(self, is_async: bool, otherwise: Function) -> Any:
        def forward(*args: Any, **kwargs: Any) -> Any:
            return (self._callers_mock() or otherwise)(*args, **kwargs)

        async def forward_async(*args: Any, **kwargs: Any) -> Any:
            return await forward(*args, **kwargs)

        function = wraps(getattr(self._owner, self._name), updated=())(forward_async if is_async else forward)
        is_unbound = isinstance(getattr_static(self._owner, self._name, None), staticmethod | classmethod)
        return staticmethod(function) if is_unbound else function

    def _callers_mock(self) -> Function | None:
        """Return the mock of the caller's innermost block, even if that has ended; else the only open one."""
        for block in reversed(_current_blocks()):
            if block.name is self:
                return block.mock
        mocks = self._open.copy()
        if len(mocks) > 1:
            raise FiredrillError(
                "framework.MOCK_AMBIGUOUS",
                f"{self._name} has {len(mocks)} mocks, and this thread belongs to none of them. Hand it each job with "
                "contextvars.copy_context().run, or run one trial at a time.",
            )
        return mocks[0] if mocks else None

    def _refuse(self, /, *args: Any, **kwargs: Any) -> None:
        raise FiredrillError("framework.MOCK_CLOSED", f"{self._name} was called after its mock_tool block ended.")


def patched_name(target: str) -> PatchedName:
    path, _, name = target.rpartition(".")
    if not path:
        raise TypeError(f'Name the function with its module, such as "my_agent.tools.refund", and not {target!r}.')
    owner = resolve_name(path)
    with _lock:
        _follow_work()
        return _patched.setdefault((id(owner), name), PatchedName(owner, name))


@cache
def _follow_work() -> None:
    _blocks.follow_threads()
    _blocks.follow_queue(Queue, "_put", "_get", _adopt_queue_worker)  # not `get`, in which a worker may be waiting


def _adopt_queue_worker(blocks: tuple[Block, ...] | None) -> None:
    """Make a thread that no block started work for whoever queued the job that it has just taken."""
    thread = threading.current_thread()
    if thread is threading.main_thread() or is_ours(thread):
        return
    if thread not in _blocks.of_threads or thread in _queue_workers:
        _queue_workers.add(thread)
        _blocks.of_threads.pop(thread, None)
        if blocks:
            _blocks.of_threads[thread] = blocks


def _current_blocks() -> tuple[Block, ...]:
    return _blocks.current() or ()


def _claim_busy_threads(block: Block) -> None:
    """Give a block that was broken off each thread of unknown origin that may still be doing its work."""
    spared = (threading.main_thread(), threading.current_thread())
    with _lock:
        for thread in threading.enumerate():
            if not (thread in spared or is_ours(thread) or _waits_for_work(thread)):
                _blocks.of_threads.setdefault(thread, (block,))


def _free_idle_threads() -> None:
    """Let a thread that has finished its block's work, and waits on a queue, serve the next block."""
    for thread in list(_blocks.of_threads):
        if _waits_for_work(thread):
            _blocks.of_threads.pop(thread, None)


def _forget_ended_threads() -> None:
    for thread in list(_blocks.of_threads):
        if thread.ident and not thread.is_alive():
            del _blocks.of_threads[thread]


def _waits_for_work(thread: Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    return frame is not None and any(caller.f_code is Queue.get.__code__ for caller, _ in walk_stack(frame))
