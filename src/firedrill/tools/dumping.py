"""Turns users' Python values into JSON that is the same in every process, although a set's order is not."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from firedrill.model.values import Json, JsonObject, encode_sorted


def dump(value: Any, other_json: Callable[[Any], Json], *, reveal: bool = False) -> Json:
    """Return a value's JSON. `other_json` converts what msgspec cannot, and `reveal` unmasks Pydantic's secrets."""

    def hook(other: Any) -> Json:
        return _mended(other_json(other), other, reveal)

    try:
        return msgspec.to_builtins(value, enc_hook=hook, str_keys=True, order="deterministic")
    except TypeError:  # msgspec cannot sort a set of enums or of classes
        return _mended(msgspec.to_builtins(value, enc_hook=hook, str_keys=True), value, reveal)


def _mended(dumped: Json, value: Any, reveal: bool) -> Json:
    """Walk a value beside its JSON, to sort what came from sets and to put back secrets."""
    if hasattr(value, "get_secret_value"):
        secret = value.get_secret_value() if reveal and dumped == "**********" else dumped
        if isinstance(secret, bytes):
            return secret.decode()
        return msgspec.to_builtins(secret)
    if getattr(value, "__pydantic_root_model__", False):
        return _mended(dumped, value.root, reveal)
    if isinstance(dumped, dict):
        members = _members(value, dumped)
        return {key: _mended(item, members.get(key), reveal) for key, item in dumped.items()}
    if isinstance(dumped, list | tuple) and isinstance(value, Collection) and len(value) == len(dumped):
        items = [_mended(item, member, reveal) for item, member in zip(dumped, value, strict=True)]
        if isinstance(value, set | frozenset):
            return sorted(items, key=encode_sorted)
        return items
    return dumped


def _members(value: Any, dumped: JsonObject) -> dict[str, Any]:
    """Return the parts of a mapping or of a class's instance, by their keys in its JSON."""
    if isinstance(value, Mapping):
        if len(value) == len(dumped):
            return dict(zip(dumped, value.values(), strict=True))
        return dict(value)
    if isinstance(value, msgspec.Struct):
        return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    names = {field.serialization_alias: name for name, field in getattr(value, "__pydantic_fields__", {}).items()}
    return {key: getattr(value, names.get(key, key), None) for key in dumped}
