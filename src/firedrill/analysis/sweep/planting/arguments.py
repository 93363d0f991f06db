"""Make up the arguments of a call, from a row, the clean run's calls and the operation's schema."""

from collections.abc import Sequence
from typing import TypeAlias

from firedrill.checks.reading import Path, key_of, words_of
from firedrill.model.names import Table
from firedrill.model.values import Json, JsonObject
from firedrill.tools.contract import OperationContract

RowRef: TypeAlias = tuple[Table, str]
Aim: TypeAlias = tuple[str, str | int]  # an argument, and the value by which it names a row

_NAMING_FIELDS = ("id", "number", "identifier", "key", "slug", "name", "ts")


def is_id(key: str) -> bool:
    return not {"id", "ids", "number", "key"}.isdisjoint(words_of(key)[-1:])


def own_names(row_id: str, row: JsonObject) -> dict[str, str | int]:
    """Return the values by which a call may name a row, each under the name of its field."""
    fields = {key: row[key] for key in _NAMING_FIELDS if type(row.get(key)) in (str, int) and row[key] != ""}
    return {"id": row_id} | fields | {"row": row_id}


def arguments_for(
    operation: OperationContract,
    target: tuple[RowRef, JsonObject] | None,
    given: Sequence[tuple[Path, Json]],
    text: str,
) -> tuple[JsonObject, Aim | None]:
    """Return the least arguments for an operation, and the one that names the target row, if any does."""
    schema = operation.declared.input_schema
    properties = schema.get("properties", {})
    required = schema.get("required", [])
    earlier = {key_of(path): value for path, value in given if len(path) == 1}
    arguments = {key: earlier.get(key) or sample(properties.get(key, {}), text) for key in required}
    if target is None:
        return arguments, None
    ((_, namespace), row_id), row = target
    names = own_names(row_id, row)
    arguments |= {key: row[key] for key in required if type(row.get(key)) in (str, int)}
    for key in [*required, *properties]:
        *noun, last = (word.removesuffix("s") for word in words_of(key) or [""])
        stem = words_of(namespace)[-1].removesuffix("s")
        if last == stem or (last in names and (noun == [stem] or (key in required and not noun))):
            name = names.get(last, names["id"])
            arguments[key] = sample(properties.get(key, {}), name)
            return arguments, (key, name)
    return arguments, None


def sample(schema: Json, text: str | int) -> Json:
    """Return a plain value that is likely to fit a schema, with `text` wherever it takes a string."""
    if not isinstance(schema, dict):
        return text
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return sample(branches[0], text)
    if schema.get("enum"):
        return schema["enum"][0]
    kind = schema.get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "array":
            return [sample(schema.get("items"), text)]
        case "object":
            return {key: sample(schema.get("properties", {}).get(key), text) for key in schema.get("required", ())}
        case "integer" | "number":
            return int(text) if str(text).isdecimal() else max(1, schema.get("minimum", 1))
        case "boolean":
            return True
        case _:
            return str(text)
