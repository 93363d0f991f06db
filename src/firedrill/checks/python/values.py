"""The values that a Python check is handed: copies, of a typed Tool's own classes where it has them."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import ModuleType
from typing import Any

from firedrill.checks.fields import field_type, is_listed, why_unknown
from firedrill.model.errors import UsageError
from firedrill.model.places import nearest, quoted
from firedrill.model.shadowing import METHOD_NAMES, KeysBeforeMethods
from firedrill.model.values import SCALARS, Json, JsonObject
from firedrill.tools.catalog import NamedSchema
from firedrill.tools.contract import Contract
from firedrill.tools.python.program import PythonProgram
from firedrill.tools.typed.hints import reader

Path = tuple[str | int, ...]

reader_of: Callable[[Any], Callable[[Json], Any]] = lru_cache(maxsize=256)(reader)


class Fields(dict[str, Any]):
    """A dict whose keys are attributes too. A misspelt one raises, and an optional one that is absent is None."""

    # `guarded` sets these.
    _schema: NamedSchema
    _path: Path
    _is_whole: bool

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and not super().__contains__(name):  # libraries probe for such names
            raise AttributeError(name)
        return self[name]

    def __missing__(self, name: str) -> None:
        self._require_possible(name)
        if not is_listed((*self._path, name), self._schema):
            raise UsageError(f"{self._schema.name} has no field {quoted(str(name))}. {nearest(str(name), list(self))}")

    def __contains__(self, name: object) -> bool:
        is_there = super().__contains__(name)
        if not is_there and isinstance(name, str) and name not in METHOD_NAMES:
            self._require_possible(name)
        return is_there

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) if name in self else default

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(dict.items(self)),)

    def _require_possible(self, name: str) -> None:
        if why := why_unknown((*self._path, name), self._schema):
            raise UsageError(why)
        if not self._is_whole:
            raise UsageError(f"The request could not be read, so whether it had {quoted(name)} is not known.")


class Name(str):
    """The name of a table, an operation or the like. Comparing it with a name that cannot occur raises."""

    __slots__ = ("_require_possible",)
    _require_possible: Callable[[str], object]

    def __new__(cls, text: str, require_possible: Callable[[str], object]) -> "Name":
        name = super().__new__(cls, text)
        name._require_possible = require_possible
        return name

    def __eq__(self, other: object) -> bool:
        is_equal = super().__eq__(other)
        if is_equal is False and type(other) is str:
            self._require_possible(other)
        return is_equal

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def could_hold(fields: Fields, name: str, value: Json) -> bool:
    """Return whether the schema lets a field have a value. It is no method, which would hide a field of its name."""
    declared = field_type(fields._schema.compiled, (*fields._path, name))
    return declared is None or declared.could_hold(value)


def require_field(schema: NamedSchema, name: str) -> None:
    if why := why_unknown((name,), schema):
        raise UsageError(why)


class _ShadowingFields(KeysBeforeMethods, Fields):
    """Fields of which one is named like a method of dict, such as `items`."""


def guarded(value: Any, schema: NamedSchema, path: Path = (), *, is_whole: bool = True) -> Any:
    """Return a copy of a value in which each dict is `Fields`."""
    if isinstance(value, list):
        return [guarded(item, schema, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    fields = Fields(value) if METHOD_NAMES.isdisjoint(value) else _ShadowingFields(value)
    fields._schema = schema
    fields._path = path
    fields._is_whole = is_whole
    for key, item in value.items():
        if type(item) not in SCALARS:
            fields[key] = guarded(item, schema, (*path, key))
    return fields


def converted(value: JsonObject | None, hint: Any, schema: NamedSchema) -> Any:
    """Return a copy of a row or a payload, as an instance of `hint` if there is one."""
    if value is None or hint is None:
        return guarded(value, schema)
    return guarded(reader_of(hint)(value), schema)


def json_name(hint: Any, field: str) -> str:
    """Return the key under which a class stores one of its fields."""
    if field in getattr(hint, "__struct_fields__", ()):
        return str(hint.__struct_encode_fields__[hint.__struct_fields__.index(field)])
    declared = getattr(hint, "__pydantic_fields__", {}).get(field)
    return getattr(declared, "serialization_alias", None) or field


def imported_modules() -> list[ModuleType]:
    """Return the modules that this process imported in the usual way, as opposed to a build's own copies."""
    return [module for name, module in sys.modules.copy().items() if not name.startswith("firedrill_tool_")]


class ToolTypes:
    """Finds the classes of typed Tools' rows and events, as they are in some modules.

    Each world runs its own copy of a Tool. A row must instead be of the class that the check imported, or
    `row.status != Status.PAID` could never be false.
    """

    def __init__(self, modules: Callable[[], Iterable[ModuleType]] = imported_modules) -> None:
        self._modules = modules
        self._tools: dict[str, Any] = {}

    def hint(self, tool: Contract, part: str, id: str) -> Any:
        """Return the type of a table's rows (`state`) or an event's payloads (`events`), or None."""
        if not (isinstance(tool.program, PythonProgram) and tool.is_typed):
            return None
        if tool.id not in self._tools:
            self._tools[tool.id] = tool.program.tool_among(self._module_of, owner=self)
        return self._tools[tool.id].type_of(part, id)

    def _module_of(self, filename: str) -> ModuleType | None:
        ending = os.sep + filename.rpartition(os.sep)[2]
        for module in self._modules():
            own = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(own, str) and own.endswith(ending) and os.path.realpath(own) == os.path.realpath(filename):
                return module
        return None
