"""This module offers operations as plain functions, with the signatures and docstrings that frameworks read."""

import keyword
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from inspect import Parameter, Signature
from operator import or_
from typing import Annotated, Any, Literal, SupportsIndex, overload

from firedrill.bindings.direct import DirectWorld
from firedrill.model.manifest import Operation
from firedrill.model.names import OperationRef
from firedrill.model.values import Json, JsonObject, NotJsonError, copy, parse
from firedrill.tools.contract import safe_names
from firedrill.tools.schemas import inline_refs
from firedrill.tools.shapes import Field, Shape

Function = Callable[..., Json]


class Functions(list[Function]):
    """A list to hand to a framework, which also answers by name."""

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Function: ...
    @overload
    def __getitem__(self, key: slice) -> list[Function]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return {function.__name__: function for function in self}[key]
        return super().__getitem__(key)


def functions_of(world: DirectWorld) -> Functions:
    named = safe_names(world.port.list_tools())
    return Functions(_function(world, name, ref, operation) for name, (ref, operation) in named.items())


def _function(world: DirectWorld, name: str, ref: OperationRef, operation: Operation) -> Function:
    schema = copy(inline_refs(operation.input_schema))  # frameworks edit the schemas that they are given
    shape = Shape(operation.input_schema)
    keys = identifiers(list(shape.fields))
    parameters = [parameter(identifier, shape.fields[key]) for identifier, key in keys.items()]
    signature = Signature(sorted(parameters, key=lambda p: p.default is not p.empty), return_annotation=Any)

    def function(*positional: Any, **named: Any) -> Json:
        # Names are not checked here: the world refuses, and records, a call with one missing or unknown.
        given = signature.bind_partial(*positional).arguments | named
        arguments = restored({keys.get(name, name): value for name, value in given.items()}, shape)
        key = f"auto_{os.urandom(16).hex()}" if operation.idempotency == "required" else None
        outcome = world.invoke(ref, arguments, idempotency_key=key).to_dict()["outcome"]
        # An error goes back as data, for the model to read; most frameworks would end the run on an exception.
        return outcome["value"] if outcome["status"] == "ok" else outcome

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (operation.mcp and operation.mcp.description) or operation.description or str(ref)
    function.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": Any}
    vars(function).update(__signature__=signature, input_schema={"type": "object", "properties": {}} | schema)
    return function


MAX_NESTING = 5  # below this an object is written as JSON text, which also ends a recursive schema

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None), "object": dict[str, Any]}
# Names that LangChain or Pydantic would take for their own, and drop or refuse.
_TAKEN = {"self", "cls", "args", "kwargs", "config", "callbacks", "run_manager", "runtime", "model_config"}
_TAKEN |= {"model_fields", "model_dump", "model_validate", "schema", "json", "copy", "dict", "construct", "validate"}
# What OpenAI's strict mode knows of JSON Schema, besides types and structure.
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_BOUNDS_OF_TEXT = ("pattern", "minLength", "maxLength")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_SCALARS = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]


class Shown:
    """Tells Pydantic, on which the frameworks build, what to show the model, and to check nothing.

    The world does the checking, so a call with bad arguments is recorded as tried and not lost in the framework.
    """

    def __init__(self, field: Field) -> None:
        self._field = field

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> JsonObject:
        return {"type": "any"}

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> JsonObject:
        return _strict(self._field, 0)


def identifiers(keys: list[str]) -> dict[str, str]:
    """Give each key a name that Python can spell. Keys that need no change keep theirs."""
    names: dict[str, str] = {}
    for key in keys:
        name = re.sub(r"\W", "_", key, flags=re.ASCII)
        name = name if name[:1].isalpha() else f"arg{name}"
        while keyword.iskeyword(name) or name in _TAKEN or name in names or (name != key and name in keys):
            name += "_"
        names[name] = key
    return names


def parameter(name: str, field: Field) -> Parameter:
    hint = _hint(field.shape, 0)
    default = Parameter.empty if field.required else field.shape.default
    annotation = Annotated[hint | None if default is None and hint is not Any else hint, Shown(field)]  # type: ignore[valid-type]
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


def _hint(shape: Shape, depth: int) -> Any:
    def of(kind: str) -> Any:
        if kind == "array":
            return list[_hint(shape.items, depth + 1)]  # type: ignore[misc]
        return Literal[tuple(shape.enum(kind))] if kind == "string" and shape.enum(kind) else _TYPES[kind]

    return reduce(or_, map(of, shape.kinds)) if shape.kinds and depth < MAX_NESTING else Any


def _strict(field: Field, depth: int) -> JsonObject:
    """Return a schema that strict mode accepts. There every field must be sent, so an optional one admits null."""
    shape = field.shape
    options = [_strict_kind(shape, kind, depth) for kind in shape.kinds if kind != "null"]
    if not shape.kinds:
        options = [*map(dict, _SCALARS), {"type": "array", "items": {"anyOf": [*map(dict, _SCALARS)]}}]
    if shape.admits(None) or not field.required:
        options.append({"type": "null"})
    schema: JsonObject = options[0] if len(options) == 1 else {"anyOf": options}
    description = " ".join(filter(None, [shape.description, schema.get("description")]))
    return schema | ({"description": description} if description else {})


def _strict_kind(shape: Shape, kind: str, depth: int) -> JsonObject:
    if kind in ("object", "array") and _is_text(shape, kind, depth):
        return {"type": "string", "description": f"A JSON {kind}, written as text."}
    node = shape.kinds[kind]
    schema = {"type": kind} | {key: node[key] for key in (*_BOUNDS, *_BOUNDS_OF_TEXT) if key in node}
    if kind == "object":
        properties = {name: _strict(field, depth + 1) for name, field in shape.fields.items()}
        required = [name for name, field in shape.fields.items() if field.required]
        return schema | {"properties": properties, "required": required, "additionalProperties": False}
    if kind == "array":
        return schema | {"items": _strict(Field(shape.items, True), depth + 1)}
    schema |= {"format": node["format"]} if node.get("format") in _FORMATS else {}
    return schema | ({"enum": shape.enum(kind)} if shape.enum(kind) else {})


def _is_text(shape: Shape, kind: str, depth: int) -> bool:
    """Say whether a value must be written as JSON text: strict mode has no way to say "any keys"."""
    return depth >= MAX_NESTING or (kind == "object" and shape.values is not None and not shape.fields)


def restored(value: Json, shape: Shape, depth: int = -1) -> Json:
    """Return what the model meant: JSON text is read, and a null that stands for "left out" is left out."""
    if isinstance(value, str) and "string" not in shape.kinds:
        if any(_is_text(shape, kind, depth) for kind in shape.kinds.keys() & {"object", "array"}):
            with suppress(NotJsonError):
                return parse(value)
    elif isinstance(value, list):
        return [restored(item, shape.items, depth + 1) for item in value] if "array" in shape.kinds else value
    elif isinstance(value, dict):
        return {
            key: restored(item, field.shape, depth + 1) if field else item
            for key, item in value.items()
            if not (field := shape.fields.get(key)) or item is not None or _means_null(field)
        }
    return value


def _means_null(field: Field) -> bool:
    return field.required or (field.shape.default is not None and field.shape.admits(None))
