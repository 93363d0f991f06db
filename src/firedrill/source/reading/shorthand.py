"""Writes out the short forms of the source format, so that msgspec can read the result."""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Annotated, Any, TypeAlias, Union, get_args, get_origin

from msgspec import Struct, structs

from firedrill.model.names import CallbackRef, EventRef, OperationRef
from firedrill.model.scenario import ActiveFault
from firedrill.model.values import Json

Expander: TypeAlias = Callable[[Json], Json]

# What may be written as `package.name`, and the field that takes the name.
REFERENCES: dict[type, str] = {
    OperationRef: "operationId",
    EventRef: "eventId",
    CallbackRef: "callbackId",
    ActiveFault: "faultId",
}

# Stands for the null of an optional field, which msgspec would take for absence. No type accepts it.
NULL = ...


def expand(value: Json, kind: type) -> Json:
    """Write out the short forms in `value`, in place. What has the wrong shape is left for validation to find."""
    expander = _expander(kind)
    return expander(value) if expander else value


def _expander(hint: Any) -> Expander | None:
    """Return the expander for a type, or None if it has no short forms, so that long lists of rows are not walked."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Annotated:
        return _expander(arguments[0])
    if origin is list and (item := _expander(arguments[0])):
        return lambda value: [item(member) for member in value] if type(value) is list else value
    if origin in (Union, UnionType):
        return _union_expander(arguments)
    if isinstance(hint, type) and issubclass(hint, Struct):
        return _struct_expander(hint)
    return None


def _union_expander(hints: tuple[Any, ...]) -> Expander | None:
    members: dict[Any, Expander] = {}
    for hint in hints:
        if expander := _expander(hint):
            config = getattr(hint, "__struct_config__", None)
            if config is None or config.tag is None:
                return expander
            tag_field = config.tag_field
            members[config.tag] = expander
    if not members:
        return None

    def expand_tagged(value: Json) -> Json:
        tag = value.get(tag_field) if type(value) is dict else None
        if type(tag) is str and tag in members:
            return members[tag](value)
        return value

    return expand_tagged


@cache
def _struct_expander(kind: type[Struct]) -> Expander | None:
    declared = structs.fields(kind)
    inner = {field.encode_name: found for field in declared if (found := _expander(field.type))}
    optional = {field.encode_name for field in declared if field.default is None}
    name_field = REFERENCES.get(kind)

    def expand_struct(value: Json) -> Json:
        if type(value) is not dict:
            return _reference(value, name_field) if name_field else value
        for key, item in value.items():
            if item is None and key in optional:
                value[key] = NULL
            elif key in inner:
                value[key] = inner[key](item)
        return _with_package(value) if kind is ActiveFault else value

    if inner or optional or name_field:
        return expand_struct
    return None


def _reference(value: Json, name_field: str) -> Json:
    package_id, _, name = value.partition(".") if type(value) is str else ("", "", "")
    if package_id and name:
        return {"packageId": package_id, name_field: name}
    return value


def _with_package(fault: dict[str, Json]) -> Json:
    operation = fault.get("operation")
    if isinstance(operation, dict) and "packageId" in operation:
        fault.setdefault("packageId", operation["packageId"])
    return fault
