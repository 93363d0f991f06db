"""Let a dict's own `items` or `keys` be read as an attribute, without breaking the method of that name.

`order.items` must be the order's lines, yet `json.dumps(order)` calls `order.items()`. So the attribute is the value,
as an instance of a subclass that can also be called.
"""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any

METHOD_NAMES = frozenset(name for name in dir(dict) if not name.startswith("_")) | {"to_dict"}


class KeysBeforeMethods(dict[str, Any]):
    """A dict in which a key wins over the method of the same name."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        method = super().__getattribute__(name)
        if name not in METHOD_NAMES or name not in self:
            return method
        value = self[name]
        if isinstance(value, bool | None):
            value = _Constant(value)
        elif not isinstance(value, _AlsoMethod):
            value = _also_method(value)
        if isinstance(value, list | dict):
            self[name] = value  # so that a change through the attribute is a change to this dict
        value._method = method
        return value


class _AlsoMethod:
    _method: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._method(*args, **kwargs)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Copy and pickle as the plain value."""
        plain: Any = type(self).__bases__[1]
        content = dict.items(self) if isinstance(self, dict) else self
        return copy, (plain(content),)


def _also_method(value: object) -> Any:
    """Return a shallow copy of a value that can be called, with the attributes that the value has."""
    plain: type = type(value)
    copied = _callable_type(plain)(value)
    vars(copied).update(getattr(value, "__dict__", ()))
    return copied


@cache
def _callable_type(plain: type) -> type:
    return type(plain.__name__, (_AlsoMethod, plain), {})


class _Constant(_AlsoMethod):
    """Stands for None, True or False, which can have no subclass."""

    def __init__(self, value: bool | None) -> None:
        self._value = value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        return self._value == other

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        if self._value is None:
            return type(None), ()
        return bool, (self._value,)

    def __repr__(self) -> str:
        return repr(self._value)
