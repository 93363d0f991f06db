"""This module offers operations as plain functions, with the signatures and docstrings that frameworks read."""

import keyword
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, reduce
from inspect import Parameter, Signature, formatannotation
from operator import or_
from typing import Annotated, Any, Literal, NamedTuple, SupportsIndex, overload

from firedrill.bindings.direct import DirectWorld, plain_outcome
from firedrill.bindings.portable import PortableInput, free_name, portable_input
from firedrill.model.errors import not_found
from firedrill.model.manifest import Operation
from firedrill.model.names import OperationRef
from firedrill.model.values import Json, JsonObject, NotJsonError, copy, decode, encode, parse
from firedrill.tools.contract import description_of, safe_names
from firedrill.tools.shapes import Field, Shape

Function = Callable[..., Json]

MAX_NESTING = 5  # below this an object is written as JSON text, which also ends a recursive schema

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None), "object": dict[str, Any]}
_CORE_TYPES = {"string": ["str"], "integer": ["int"], "number": ["int", "float"], "boolean": ["bool"]}
# Names that LangChain or Pydantic would take for their own, and drop or refuse.
_TAKEN = {"self", "cls", "args", "kwargs", "config", "callbacks", "run_manager", "runtime", "model_config"}
_TAKEN |= {"model_fields", "model_dump", "model_validate", "schema", "json", "copy", "dict", "construct", "validate"}
# What OpenAI's strict mode knows of JSON Schema, besides types and structure.
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_BOUNDS_OF_TEXT = ("pattern", "minLength", "maxLength")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_SCALARS = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]


class Functions(list[Function]):
    """A list to hand to a framework, which also answers by name."""

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Function: ...
    @overload
    def __getitem__(self, key: slice) -> list[Function]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            named = {function.__name__: function for function in self}
            if key not in named:
                raise KeyError(not_found("tool", key, named).message)
            return named[key]
        return super().__getitem__(key)


class ArgumentType:
    """Stands for an argument's type, to Pydantic, on which most frameworks build, and to `isinstance`.

    A framework converts or refuses a value as it would for a hand-written hint. Bounds and patterns are left to the
    world, as they would be to the real service.
    """

    def __init__(self, field: Field) -> None:
        self._field = field

    @property
    def hint(self) -> Any:
        """Return the nearest standard hint, for `typing.get_type_hints`."""
        shape, required = self._field
        hint = _hint(shape, 0)
        if required or hint is Any or shape.default is not None:
            return hint
        return hint | None

    @property
    def description(self) -> str:
        """Return the argument in words, with the structure that its hint leaves out."""
        shape = self._field.shape
        if shape.fields or ("array" in shape.kinds and shape.items.fields):
            return f"{shape.description} Its JSON Schema is {encode(_strict_schema(self._field, 0)).decode()}".strip()
        return shape.description

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> JsonObject:
        return _core_schema(self._field, 0)

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> JsonObject:
        return _strict_schema(self._field, 0)

    def __instancecheck__(self, value: Json) -> bool:
        """Check a value for google-genai, which hands a parameter's annotation to `isinstance`."""
        shape, required = self._field
        return shape.admits(_as_meant(value, shape, 0)) or (value is None and not required)

    def __repr__(self) -> str:
        return formatannotation(self.hint)


def functions_of(world: DirectWorld) -> Functions:
    named = safe_names(world.port.list_tools())
    return Functions(_function(world, name, ref, operation) for name, (ref, operation) in named.items())


class _Interface(NamedTuple):
    """What a function takes. Making it costs more than a call, so every attempt's function shares it."""

    keys: dict[str, str]  # the argument that each parameter stands for
    signature: Signature
    annotations: dict[str, Any]


@lru_cache(maxsize=4096)
def _interface(portable: PortableInput) -> _Interface:
    fields = portable.shape.fields
    keys = _identifiers(list(fields))
    parameters = [_parameter(identifier, fields[key]) for identifier, key in keys.items()]
    signature = Signature(sorted(parameters, key=lambda p: p.default is not p.empty), return_annotation=Any)
    return _Interface(keys, signature, {p.name: Annotated[p.annotation.hint, p.annotation] for p in parameters})


def _function(world: DirectWorld, name: str, ref: OperationRef, operation: Operation) -> Function:
    portable = portable_input(operation)
    shape = portable.shape
    keys, signature, annotations = _interface(portable)

    def function(*positional: Any, **named: Any) -> Json:
        # Names are not checked here: the world refuses, and records, a call with one missing or unknown.
        given = signature.bind_partial(*positional).arguments | named
        arguments = _as_meant({keys.get(name, name): value for name, value in given.items()}, shape, -1)
        key = None
        if operation.idempotency == "required":
            key = f"auto_{os.urandom(16).hex()}"
        outcome = plain_outcome(world.invoke(ref, portable.declared_arguments(arguments), idempotency_key=key))
        # An error goes back as data, for the model to read; most frameworks would end the run on an exception.
        if outcome["status"] != "ok":
            return outcome
        return outcome["value"]

    function.__name__ = function.__qualname__ = name
    function.__doc__ = description_of(operation) or str(ref)
    function.__annotations__ = annotations | {"return": Any}
    vars(function).update(__signature__=signature, input_schema=decode(portable.schema_json))  # frameworks edit it
    return function


def _identifiers(keys: list[str]) -> dict[str, str]:
    """Give each key a name that Python can spell. Keys that need no change keep theirs."""
    names: dict[str, str] = {}
    for key in keys:
        name = re.sub(r"\W", "_", key, flags=re.ASCII)
        if not name[0].isalpha():
            name = f"arg{name}"
        if name != key or keyword.iskeyword(name) or name in _TAKEN:
            name = free_name(name, [*keys, *names, *_TAKEN, *keyword.kwlist])
        names[name] = key
    return names


def _parameter(name: str, field: Field) -> Parameter:
    default = Parameter.empty if field.required else copy(field.shape.default)
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=ArgumentType(field))


def _hint(shape: Shape, depth: int) -> Any:
    def of(kind: str) -> Any:
        if kind == "array":
            return list[_hint(shape.items, depth + 1)]  # type: ignore[misc]
        if kind == "string" and shape.enum(kind):
            return Literal[tuple(shape.enum(kind))]
        return _TYPES[kind]

    if shape.kinds and depth < MAX_NESTING:
        return reduce(or_, map(of, shape.kinds))
    return Any


def _core_schema(field: Field, depth: int) -> JsonObject:
    """Return the schema, in pydantic-core's terms, that Pydantic would make of a hint for this field."""
    shape = field.shape
    choices = [choice for kind in shape.kinds if kind != "null" for choice in _core_choices(shape, kind, depth)]
    if not choices:
        return {"type": "any"}
    schema = choices[0] if len(choices) == 1 else {"type": "union", "choices": choices}
    if not _may_be_null(field):
        return schema
    return {"type": "nullable", "schema": schema}


def _core_choices(shape: Shape, kind: str, depth: int) -> list[JsonObject]:
    if _is_text(shape, kind, depth):
        return [{"type": "str"}, {"type": "dict" if kind == "object" else "list"}]
    if kind == "array":
        return [{"type": "list", "items_schema": _core_schema(Field(shape.items, True), depth + 1)}]
    if kind == "object":
        fields = {
            name: {"type": "typed-dict-field", "schema": _core_schema(field, depth + 1), "required": field.required}
            for name, field in shape.fields.items()
        }
        return [{"type": "typed-dict", "fields": fields, "extra_behavior": "allow" if shape.values else "ignore"}]
    if kind == "string" and shape.enum(kind):
        return [{"type": "literal", "expected": shape.enum(kind)}]
    return [{"type": name} for name in _CORE_TYPES[kind]]


def _strict_schema(field: Field, depth: int) -> JsonObject:
    """Return a JSON Schema that OpenAI's strict mode accepts."""
    shape = field.shape
    options = [_strict_option(shape, kind, depth) for kind in shape.kinds if kind != "null"]
    if not shape.kinds:
        options = [*map(dict, _SCALARS), {"type": "array", "items": {"anyOf": [*map(dict, _SCALARS)]}}]
    if _may_be_null(field):
        options.append({"type": "null"})
    schema: JsonObject = options[0] if len(options) == 1 else {"anyOf": options}
    if description := f"{shape.description} {schema.get('description', '')}".strip():
        schema["description"] = description
    return schema


def _strict_option(shape: Shape, kind: str, depth: int) -> JsonObject:
    if _is_text(shape, kind, depth):
        return {"type": "string", "description": f"A JSON {kind}, written as text."}
    node = shape.kinds[kind]
    schema = {"type": kind} | {key: node[key] for key in (*_BOUNDS, *_BOUNDS_OF_TEXT) if key in node}
    if node.get("description", shape.description) != shape.description:
        schema["description"] = node["description"]
    if kind == "object":
        properties = {name: _strict_schema(field, depth + 1) for name, field in shape.fields.items()}
        required = [name for name, field in shape.fields.items() if field.required]
        return schema | {"properties": properties, "required": required, "additionalProperties": False}
    if kind == "array":
        return schema | {"items": _strict_schema(Field(shape.items, True), depth + 1)}
    if node.get("format") in _FORMATS:
        schema["format"] = node["format"]
    if shape.enum(kind):
        schema["enum"] = shape.enum(kind)
    return schema


def _may_be_null(field: Field) -> bool:
    """Say whether a model may send null. In strict mode it must send every field, so null also means "left out"."""
    return field.shape.admits(None) or not field.required


def _is_text(shape: Shape, kind: str, depth: int) -> bool:
    """Say whether a value must be written as JSON text: strict mode has no way to say "any keys"."""
    if kind == "object" and shape.values is not None and not shape.fields:
        return True
    return kind in ("object", "array") and depth >= MAX_NESTING


def _as_meant(value: Json, shape: Shape, depth: int) -> Json:
    """Return what the model meant: JSON text is read, and a null that stands for "left out" is left out."""
    if isinstance(value, str) and any(_is_text(shape, kind, depth) for kind in shape.kinds):
        with suppress(NotJsonError):
            if isinstance(parsed := parse(value), dict | list) and shape.admits(parsed):
                return parsed
    elif isinstance(value, list) and "array" in shape.kinds:
        return [_as_meant(item, shape.items, depth + 1) for item in value]
    elif isinstance(value, dict):
        meant = {}
        for key, item in value.items():
            field = shape.fields.get(key)
            if not field:
                meant[key] = item
            elif item is not None or _means_null(field):
                meant[key] = _as_meant(item, field.shape, depth + 1)
        return meant
    return value


def _means_null(field: Field) -> bool:
    return field.required or (field.shape.default is not None and field.shape.admits(None))
