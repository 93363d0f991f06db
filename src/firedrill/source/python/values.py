"""Turns the Python values that `@drill` was given into the JSON that a YAML file would hold."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from msgspec import inspect as types

from firedrill.model.places import Place
from firedrill.model.values import Json, canonical
from firedrill.tools.typed.hints import to_json

_UNITS = {"Us": timedelta(microseconds=1), "Ms": timedelta(milliseconds=1)}


def json_of(value: Any, at: Place) -> Json:
    """Return a value's JSON. If it has none, report that and return None."""
    try:
        return canonical(to_json(value, reveal=True))
    except (TypeError, ValueError, RecursionError) as error:
        at.error(f"this is not data: {error}", "Give text, numbers, lists, dicts, dataclasses or Pydantic models.")
        return None


def as_written(value: Any, shape: types.Type, at: Place) -> Json:
    """Return the JSON of a value of the source format. Its keys may be in snake_case, and its times timedeltas."""
    members = _members(shape)
    lists = [member for member in members if isinstance(member, types.ListType)]
    if lists and isinstance(value, list | tuple):
        return [as_written(item, lists[0].item_type, at / index) for index, item in enumerate(value)]
    fields = [field for member in members if isinstance(member, types.StructType) for field in member.fields]
    if fields and isinstance(value, Mapping):
        return dict(_entry(str(key), item, fields, at) for key, item in value.items())
    return json_of(value, at)


def _entry(key: str, value: Any, fields: list[types.Field], at: Place) -> tuple[str, Json]:
    """Return a key and its value as YAML has them. A timedelta's key may leave out the unit, as `horizon` does."""
    if isinstance(value, timedelta):
        for field in fields:
            unit = _UNITS.get(field.encode_name[-2:])
            if unit and key in (field.name, field.encode_name, field.name.rpartition("_")[0]):
                return field.encode_name, value // unit
    for field in fields:
        if key in (field.name, field.encode_name):
            return field.encode_name, as_written(value, field.type, at / key)
    return key, json_of(value, at / key)  # validation says that the key is unknown


def _members(shape: types.Type) -> list[types.Type]:
    """Return the types that a value of this shape may have."""
    if isinstance(shape, types.Metadata):
        return _members(shape.type)
    if isinstance(shape, types.UnionType):
        return [member for inner in shape.types for member in _members(inner)]
    return [shape]
