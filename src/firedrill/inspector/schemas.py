"""Lay out a JSON Schema as a table of fields."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from firedrill.model.secrets import MASK
from firedrill.model.sensitive import is_marked, is_sensitive_name
from firedrill.model.values import Json, JsonObject, brief, referenced

MAX_FIELDS = 200
MAX_DEPTH = 4

_VALUES = ("default", "const", "examples")
_RULES = (
    "default", "format", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum",
    "minLength", "maxLength", "minItems", "maxItems",
)  # fmt: skip


class SchemaField(Struct):
    """Describes one field of a schema, as a page lists it."""

    path: str
    type: str
    required: bool
    description: str
    rules: str


def masked_schema(schema: Json, sensitive: bool = False) -> Json:
    """Mask the values that a schema gives for sensitive fields, such as a default password."""
    if isinstance(schema, list):
        return [masked_schema(item, sensitive) for item in schema]
    if not isinstance(schema, dict):
        return schema
    sensitive = sensitive or is_marked(schema)
    masked = {key: masked_schema(value, sensitive or is_sensitive_name(key)) for key, value in schema.items()}
    return masked | {key: MASK for key in _VALUES if sensitive and schema.get(key)}


def schema_fields(schema: JsonObject) -> list[SchemaField]:
    return list(islice(_SchemaReader(schema).fields(schema, "", 0), MAX_FIELDS))


class _SchemaReader(NamedTuple):
    root: JsonObject

    def fields(self, schema: Json, prefix: str, depth: int) -> Iterator[SchemaField]:
        if depth > MAX_DEPTH:
            return
        schema = self._resolved(schema)
        for name, declared in schema.get("properties", {}).items():
            field = self._resolved(declared)
            path = f"{prefix}.{name}" if prefix else name
            rules = ", ".join(f"{rule} {brief(field[rule], 60)}" for rule in _RULES if rule in field)
            required = name in schema.get("required", ())
            yield SchemaField(path, self._type(field), required, field.get("description", ""), rules)
            yield from self.fields(field, path, depth + 1)
        inner = [(schema.get("items"), f"{prefix}[]"), (schema.get("additionalProperties"), f"{prefix}.*")]
        for part, path in [*inner, *((branch, prefix) for branch in _branches(schema))]:
            if part:
                yield from self.fields(part, path, depth + 1)

    def _type(self, schema: Json, depth: int = 0) -> str:
        schema = self._resolved(schema)
        if "enum" in schema or "const" in schema:
            return " | ".join(brief(value, 40) for value in schema.get("enum", [schema.get("const")])[:20])
        if _branches(schema) and depth < MAX_DEPTH:
            return " | ".join(dict.fromkeys(self._type(branch, depth + 1) for branch in _branches(schema)))
        if schema.get("type") == "array" and depth < MAX_DEPTH:
            return f"list of {self._type(schema.get('items'), depth + 1)}"
        named = schema.get("type", "any")
        return named if isinstance(named, str) else " | ".join(named)

    def _resolved(self, schema: Json) -> JsonObject:
        """Return a schema with what its local `$ref` names. The schemas `true` and `false` have nothing to show."""
        if not isinstance(schema, dict):
            return {}
        target = referenced(schema.get("$ref"), self.root)
        return target | schema if isinstance(target, dict) else schema


def _branches(schema: JsonObject) -> list[Json]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
