"""Converts between type hints and JSON, for dataclasses, TypedDicts, msgspec Structs and Pydantic models."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
from msgspec import inspect as types

from firedrill.model.values import Json, JsonObject, encode, plain_scalar
from firedrill.tools.defaults import filler_for
from firedrill.tools.dumping import dump
from firedrill.tools.formats import DATETIME_PATTERN, DECIMAL_PATTERN, TIME_PATTERN
from firedrill.tools.schemas import inline_refs
from firedrill.tools.untrusted import UNTRUSTED, Untrusted

_DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
_Classes = types.StructType | types.DataclassType | types.TypedDictType
_SCALARS = frozenset({str, int, float, bool, type(None)})


def reader(hint: Any) -> Callable[[Json], Any]:
    """Return the function that turns JSON into a value of this type, or raises ValueError."""
    if _mentions_pydantic(hint):
        validate = _adapter(hint).validate_json
        return lambda value: validate(encode(value))
    classes = [part for part in _within(hint) if isinstance(part, type) and is_dataclass(part)]
    has_defaults = any(field.default is not MISSING for part in classes for field in fields(part))
    decode = msgspec.json.Decoder(hint).decode  # `convert` would read the hint again for every value

    def read(value: Json) -> Any:
        try:
            typed = decode(encode(value))
        except msgspec.ValidationError as error:
            raise ValueError(error) from None
        if has_defaults:
            _own_defaults(typed)
        return typed

    return read


def _own_defaults(value: Any) -> None:
    """Copy dataclasses' defaults onto their instances. msgspec leaves them on the class, and then out of the JSON."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        parts = value.values() if isinstance(value, dict) else value
    elif isinstance(value, msgspec.Struct):
        parts = msgspec.structs.astuple(value)
    elif hasattr(value, "__dataclass_fields__"):
        own = {field.name: getattr(value, field.name) for field in fields(value) if hasattr(value, field.name)}
        getattr(value, "__dict__", {}).update(own)
        parts = own.values()
    else:
        return
    for part in parts:
        if type(part) not in _SCALARS:
            _own_defaults(part)


def to_json(value: Any, *, reveal: bool = False) -> Json:
    """Return a typed value's JSON. `reveal` gives Pydantic's secrets in place of asterisks, for what is read back."""
    if type(value) in _SCALARS:
        return value
    return dump(value, _other_json, reveal=reveal)


def writer(hint: Any) -> Callable[[Any], Json]:
    """Return the function that gives the JSON to store for a value. It has the defaults that the type leaves out."""
    may_omit = _mentions_pydantic(hint) or any(map(_omits_defaults, _within(hint)))
    if may_omit and (fill := filler_for(schema_of(hint))):
        return lambda value: fill(to_json(value, reveal=True))
    return partial(to_json, reveal=True)


def _omits_defaults(hint: Any) -> bool:
    config = getattr(get_origin(hint) or hint, "__struct_config__", None)
    return config is not None and config.omit_defaults


def _other_json(value: Any) -> Json:
    if _mentions_pydantic(type(value)):
        return _adapter(type(value)).dump_python(value, mode="json", by_alias=True, round_trip=True)
    return plain_scalar(value)


def _adapter(hint: Any) -> Any:
    return sys.modules["pydantic"].TypeAdapter(hint)


def _within(hint: Any, enclosing: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Yield the hint, its arguments and its fields' hints, at any depth."""
    yield hint
    parts = get_args(hint)
    kind = get_origin(hint) or hint
    if isinstance(kind, type) and (is_dataclass(kind) or is_typeddict(kind) or issubclass(kind, msgspec.Struct)):
        parts += tuple(get_type_hints(kind, include_extras=True).values())
    for part in parts:
        if not any(part is outer for outer in enclosing):
            yield from _within(part, (*enclosing, hint))


def _mentions_pydantic(hint: Any) -> bool:
    """Return whether Pydantic must read the hint: only it knows its own constraints, validators and unions."""
    return "pydantic" in sys.modules and any(
        hasattr(part, "__pydantic_fields__") or origin.startswith(("pydantic", "annotated_types"))
        for part in _within(hint)
        for origin in (type(part).__module__, getattr(part, "__module__", ""))
    )


def _no_schema(hint: type) -> JsonObject:
    raise TypeError(f"{hint.__name__} has no JSON form; use a dataclass, TypedDict, Struct or Pydantic model, unmixed")


def _schemas(hints: Mapping[str, Any], wrap: Callable[[JsonObject], JsonObject]) -> JsonObject:
    definitions: JsonObject = {}

    def by_pydantic(hint: Any) -> JsonObject:
        schema: JsonObject = _adapter(hint).json_schema(schema_generator=_pydantic_generator())
        definitions.update(schema.pop("$defs", {}))
        return schema

    ours = {name: hint for name, hint in hints.items() if not _mentions_pydantic(hint)}
    found, components = msgspec.json.schema_components(list(ours.values()), schema_hook=_no_schema)
    schemas = dict(zip(ours, found, strict=True))
    if b'"string"' in encode([found, components]):
        for shape, own in zip(types.multi_type_info(ours.values()), found, strict=True):
            _mark_times(shape, own, dict(components))
    schema: JsonObject = wrap(
        {name: schemas[name] if name in ours else by_pydantic(hint) for name, hint in hints.items()}
    )
    definitions |= components
    if definitions:
        schema = inline_refs(schema | {"$defs": definitions})
    schema = dict(_closed(schema))
    if b'"prefixItems"' not in encode(schema):
        return schema
    return {"$schema": _DRAFT_2020} | schema


def _mark_times(shape: types.Type, schema: JsonObject, unvisited: JsonObject) -> None:
    """Give each datetime and time a pattern. msgspec calls one that may lack its zone a plain string."""
    if isinstance(shape, types.Metadata):
        _mark_times(shape.type, schema, unvisited)
    elif isinstance(shape, types.UnionType):
        for member in shape.types:
            _mark_times(member, schema, unvisited)
    elif "anyOf" in schema:
        for branch in schema["anyOf"]:
            _mark_times(shape, branch, unvisited)
    elif isinstance(shape, types.DateTimeType | types.TimeType):
        if schema.get("type") == "string" and "format" not in schema:
            if isinstance(shape, types.DateTimeType):
                schema["pattern"] = DATETIME_PATTERN
            else:
                schema["pattern"] = TIME_PATTERN
    elif "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if isinstance(shape, _Classes) and unvisited.get(name, {}).get("title") == shape.cls.__name__:
            properties = unvisited.pop(name).get("properties", {})
            for field in shape.fields:
                _mark_times(field.type, properties.get(field.encode_name, {}), unvisited)
    elif isinstance(shape, types.CollectionType):
        _mark_times(shape.item_type, schema.get("items") or {}, unvisited)
    elif isinstance(shape, types.TupleType):
        for item, own in zip(shape.item_types, schema.get("prefixItems", ()), strict=False):
            _mark_times(item, own, unvisited)
    elif isinstance(shape, types.DictType):
        _mark_times(shape.value_type, schema.get("additionalProperties") or {}, unvisited)


@cache
def _pydantic_generator() -> type:
    """Return a schema generator that keeps `Untrusted`, and gives a Decimal a pattern: Pydantic's takes any string."""
    base: Any = import_module("pydantic.json_schema").GenerateJsonSchema

    def decimal_schema(self: Any, core_schema: Any) -> Any:
        schema = base.decimal_schema(self, core_schema)
        for branch in schema.get("anyOf", [schema]):
            if branch.get("type") == "string":
                branch["pattern"] = DECIMAL_PATTERN
        return schema

    def model_schema(self: Any, core_schema: Any) -> Any:
        schema = base.model_schema(self, core_schema)
        for name, field in core_schema["cls"].model_fields.items():
            if any(note is Untrusted for note in field.metadata):
                schema.get("properties", {}).get(field.alias or name, {})[UNTRUSTED] = True
        return schema

    return type("GenerateJsonSchema", (base,), {"decimal_schema": decimal_schema, "model_schema": model_schema})


def schema_of(hint: Any) -> JsonObject:
    if hint == dict[str, Any]:  # the commonest result, and every command derives every schema
        return {"type": "object"}
    return _schemas({"value": hint}, lambda schemas: dict(schemas["value"]))


class HintSchemas:
    """Derives the schemas of one Tool's operations, which use the same few hints again and again."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Any, JsonObject]] = {}

    def of(self, hint: Any) -> JsonObject:
        # A hint may have no hash. Equal ones may order a union differently, and unequal ones may read alike.
        text = repr(hint)
        known = self._known.get(text)
        if known is None or known[0] != hint:
            known = self._known[text] = hint, schema_of(hint)
        return known[1]

    def of_arguments(self, hints: Mapping[str, Any], defaults: Mapping[str, Any], *, open_ended: bool) -> JsonObject:
        wrap = partial(_arguments_schema, defaults=defaults, open_ended=open_ended)
        properties = {name: self.of(hint) for name, hint in hints.items()}
        if any("$defs" in schema or "$schema" in schema for schema in properties.values()):  # which belong at the top
            return _schemas(hints, wrap)
        return wrap(properties)


def _arguments_schema(properties: JsonObject, defaults: Mapping[str, Any], open_ended: bool) -> JsonObject:
    for name, default in defaults.items():
        if type(default).__name__ == "FieldInfo":
            raise TypeError(f"write `{name}: Annotated[type, Field(…)] = default`")
        if default is not msgspec.UNSET:
            properties[name] = properties[name] | {"default": to_json(default)}
    required = [name for name in properties if name not in defaults]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": open_ended}


def _closed(node: Any, parent_key: str = "") -> Any:
    """Forbid unknown keys in every object. A class names all its fields, so another key would vanish unseen."""
    if isinstance(node, list | tuple):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    if parent_key == "properties":
        return {name: _closed(schema) for name, schema in node.items()}
    closed = {key: value if key == "default" else _closed(value, key) for key, value in node.items()}
    if node.get("type") == "object" and "properties" in node:
        closed.setdefault("additionalProperties", False)
    return closed
