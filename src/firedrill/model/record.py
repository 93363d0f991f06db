"""The base of every typed object: snake_case in Python, camelCase in JSON."""

from copy import copy
from itertools import repeat
from typing import Any, ClassVar, NoReturn, TypeVar

import msgspec
from msgspec.structs import astuple

from firedrill.model.shadowing import METHOD_NAMES, KeysBeforeMethods
from firedrill.model.spellings import KeyedStruct, camel
from firedrill.model.values import SCALARS, JsonObject

T = TypeVar("T")


def shown(default: T) -> T:
    """Declare a default that is written to JSON. Plain defaults are left out."""
    if isinstance(default, list | dict):
        return msgspec.field(default_factory=lambda: copy(default))
    return msgspec.field(default_factory=repeat(default).__next__)


class Record(msgspec.Struct, KeyedStruct, rename="camel", omit_defaults=True):
    """A typed object that also reads like the JSON it is written as."""

    derived_keys: ClassVar[tuple[str, ...]] = ()  # properties that `keys` lists beside the fields

    def to_dict(self) -> JsonObject:
        plain: JsonObject = msgspec.json.decode(msgspec.json.encode(self))
        return plain

    def __eq__(self, other: object) -> bool:
        if isinstance(other, dict):
            return self.to_dict() == other
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Spec(Record, forbid_unknown_fields=True):
    """A record that users write, so an unknown key is a mistake."""


class Judged(Record):
    """A result that is true only if it passed, so that `assert result` can fail. Test one for None with `is`."""

    def __bool__(self: Any) -> bool:
        return bool(self.verdict == "passed")


class Data(dict[str, Any]):
    """Users' JSON as the SDK hands it out: a dict whose keys are attributes too."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        for key in (name, camel(name)):
            if key in self:
                return self[key]
        raise AttributeError(name)

    def to_dict(self) -> JsonObject:
        plain: JsonObject = msgspec.to_builtins(self)
        return plain


class ReadOnlyData(Data):
    """Data that is shared, and so refuses every change."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("This value is shared, and cannot be changed. Copy it with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (dict(self),)


class _ShadowingData(KeysBeforeMethods, Data):
    """Data that has a key such as `items`. It is apart so that other data pays nothing for each attribute."""

    __slots__ = ()

    def __init__(self, /, *args: Any) -> None:
        super().__init__(*args)
        for name in METHOD_NAMES.intersection(self):
            getattr(self, name)  # a list is replaced when first read, which must be before anyone holds it


def exposed(value: T) -> T:
    """Return a deep copy for callers of the SDK, who may change it without touching the journal."""
    result: Any = value
    if isinstance(value, dict):
        kind = Data if METHOD_NAMES.isdisjoint(value) else _ShadowingData
        result = kind({key: item if type(item) in SCALARS else exposed(item) for key, item in value.items()})
    elif isinstance(value, list):
        result = [item if type(item) in SCALARS else exposed(item) for item in value]
    elif isinstance(value, Record):
        result = result.__copy__()
        for name, item in zip(value.__struct_fields__, astuple(value), strict=True):
            if type(item) not in SCALARS:
                setattr(result, name, exposed(item))
    return result  # type: ignore[no-any-return]
