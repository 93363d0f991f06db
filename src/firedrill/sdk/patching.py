"""Replacing a function by a mock for one `contextvars` context, so that concurrent trials each have their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from inspect import getattr_static, iscoroutinefunction
from pkgutil import resolve_name
from threading import Lock
from typing import Any
from unittest.mock import patch

from firedrill.model.errors import FiredrillError

Mock = Callable[..., Any]

_changing = Lock()
_slots: dict[tuple[int, str], "PatchedName"] = {}  # each keeps its owner alive, so no id is used twice


class PatchedName:
    """One patched name. It outlives its mocks, so what `from module import name` took still works next time."""

    def __init__(self, owner: object, name: str) -> None:
        self._owner = owner
        self._name = name
        self._active: list[Mock] = []
        self._own: ContextVar[Mock] = ContextVar(name)

    @property
    def is_async(self) -> bool:
        return iscoroutinefunction(getattr(self._owner, self._name))

    @contextmanager
    def holding(self, mock: Mock, *, is_async: bool) -> Iterator[None]:
        with _changing:
            if not self._active:
                self._patch = patch.object(self._owner, self._name, self._stand_in(is_async))
                self._patch.start()
            self._active.append(mock)
        token = self._own.set(mock)
        try:
            yield
        finally:
            with suppress(ValueError):  # an async fixture ends in another context than it began in
                self._own.reset(token)
            with _changing:
                self._active.remove(mock)
                if not self._active:
                    self._patch.stop()

    def _stand_in(self, is_async: bool) -> Any:
        def forward(*given: Any, **named: Any) -> Any:
            return self._chosen()(*given, **named)

        async def forward_async(*given: Any, **named: Any) -> Any:
            return await forward(*given, **named)

        function = wraps(getattr(self._owner, self._name), updated=())(forward_async if is_async else forward)
        is_unbound = isinstance(getattr_static(self._owner, self._name, None), staticmethod | classmethod)
        return staticmethod(function) if is_unbound else function

    def _chosen(self) -> Mock:
        """Never the real function, which might reach production."""
        own, active = self._own.get(None), self._active.copy()
        if own in active or (own is None and len(active) == 1):
            return own or active[0]
        if own or not active:
            raise FiredrillError("framework.MOCK_CLOSED", f"{self._name} was called after its mock_tool block ended.")
        raise FiredrillError(
            "framework.MOCK_AMBIGUOUS",
            f"{self._name} has {len(active)} mocks, and this thread belongs to none of them. Start the thread with "
            "contextvars.copy_context().run or asyncio.to_thread, or run one trial at a time.",
        )


def slot_of(target: str) -> PatchedName:
    path, _, name = target.rpartition(".")
    if not path:
        raise TypeError(f'Name the function with its module, such as "my_agent.tools.refund", and not {target!r}.')
    owner = resolve_name(path)
    with _changing:
        return _slots.setdefault((id(owner), name), PatchedName(owner, name))
