"""Firedrill 1.0's spellings, which its users' programs rely on.

Its SDK took options in snake_case or camelCase, and its results were dicts with camelCase keys. The rest of the source
uses snake_case attributes, and comes here at the edge.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec import UNSET

# Keys that hold users' JSON, where null is a value. Anywhere else None means absent.
_NULLABLE = frozenset({"value", "output", "input", "actual", "expected", "before", "after"})


@lru_cache(maxsize=1024)
def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def respell(given: Mapping[Any, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return `given` with each of `names` in snake_case, and left out if it is None. Other keys stay as they are."""
    known = {spelling: name for name in names for spelling in (name, camel(name))}
    return {known.get(key, key): value for key, value in given.items() if value is not None or key not in known}


def member(source: object, name: str) -> Any:
    """Read a key of a mapping or an attribute of any other object, in either case. Return None if there is none."""
    if type(source) is dict or isinstance(source, Mapping):  # the first test is far quicker
        return source.get(name, source.get(camel(name)))
    return getattr(source, name, None) or getattr(source, camel(name), None)


class Keyed:
    """Lets attributes be read by their JSON keys too: `run["assertionResults"]` and `run.assertionResults`."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        properties = [name for name, value in vars(cls).items() if isinstance(value, property)]
        for name in (*cls.__annotations__, *properties):
            if "_" in name and not name.startswith("_"):
                setattr(cls, camel(name), property(attrgetter(name)))

    def __getitem__(self, key: str) -> Any:
        value = getattr(self, key, UNSET)
        if value is UNSET or callable(value):
            raise KeyError(key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        try:
            value = self[key]
        except KeyError:
            return default
        if value is None and key not in _NULLABLE:
            return default
        return value

    def __contains__(self, key: str) -> bool:
        return self.get(key, UNSET) is not UNSET


class KeyedStruct(Keyed):
    """Lets a msgspec struct list its keys, so that `dict(run)` and `**run` work."""

    __slots__ = ()

    def keys(self: Any) -> list[str]:
        keys = (self.__struct_config__.tag_field, *self.__struct_encode_fields__, *self.derived_keys)
        return [key for key in keys if key and key in self]

    def items(self) -> list[tuple[str, Any]]:
        return [(key, self[key]) for key in self.keys()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())
