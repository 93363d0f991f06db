"""Writes out the short forms of the source format, so that msgspec can read the result."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from msgspec import inspect as types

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
    expander = _expander_of(kind)
    return expander(value) if expander else value


@cache
def _expander_of(kind: type) -> Expander | None:
    return _expander(types.type_info(kind))


def _expander(shape: types.Type) -> Expander | None:
    """Return the expander for a type, or None if it has no short forms, so that long lists of rows are not walked."""
    if isinstance(shape, types.Metadata):
        return _expander(shape.type)
    if isinstance(shape, types.ListType) and (item := _expander(shape.item_type)):
        return lambda value: [item(member) for member in value] if type(value) is list else value
    if isinstance(shape, types.StructType):
        return _struct_expander(shape)
    if isinstance(shape, types.UnionType):
        return _union_expander(shape)
    return None


def _union_expander(shape: types.UnionType) -> Expander | None:
    members: dict[Any, Expander] = {getattr(t, "tag", None): found for t in shape.types if (found := _expander(t))}
    if None in members or not members:
        return members.get(None)
    tag_field = next(t.tag_field for t in shape.types if isinstance(t, types.StructType))

    def expand_tagged(value: Json) -> Json:
        tag = value.get(tag_field) if type(value) is dict else None
        return members[tag](value) if type(tag) is str and tag in members else value

    return expand_tagged


def _struct_expander(shape: types.StructType) -> Expander | None:
    inner = {field.encode_name: found for field in shape.fields if (found := _expander(field.type))}
    optional = {field.encode_name for field in shape.fields if field.default is None}
    name_field = REFERENCES.get(shape.cls)

    def expand_struct(value: Json) -> Json:
        if type(value) is not dict:
            return _reference(value, name_field) if name_field else value
        for key, item in value.items():
            if item is None and key in optional:
                value[key] = NULL
            elif key in inner:
                value[key] = inner[key](item)
        return _with_package(value) if shape.cls is ActiveFault else value

    return expand_struct if inner or optional or name_field else None


def _reference(value: Json, name_field: str) -> Json:
    package_id, _, name = value.partition(".") if type(value) is str else ("", "", "")
    return {"packageId": package_id, name_field: name} if package_id and name else value


def _with_package(fault: dict[str, Json]) -> Json:
    operation = fault.get("operation")
    if isinstance(operation, dict) and "packageId" in operation:
        fault.setdefault("packageId", operation["packageId"])
    return fault
