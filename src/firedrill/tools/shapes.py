"""A JSON Schema or OpenAPI schema as a plain outline: which JSON types it admits, and what is in them.

It is for describing values, and may admit more than the schema does. It is never for validating them.
"""

from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

from firedrill.model.errors import UsageError
from firedrill.model.values import Json, JsonObject, brief, referenced

T = TypeVar("T")

KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
KINDS[type(None)] = "null"
_CHOICES = ("anyOf", "oneOf")
_MAX_CHOICE_DEPTH = 4


def part(node: Json, key: str, kind: type[T]) -> T:
    """Return the value under a key, or an empty one: published schemas have slips, and most do not matter."""
    value = node.get(key) if isinstance(node, dict) else None
    return value if isinstance(value, kind) else kind()


def listed_values(node: JsonObject) -> list[Any]:
    """Return the values that a schema's `const` or `enum` allows, or none if it has neither."""
    return [node["const"]] if "const" in node else part(node, "enum", list)


def followed(node: Json, root: Json) -> JsonObject:
    """Return an object with its `$ref` written out. A named schema gets its name as `$name`."""
    seen = set()
    while (ref := part(node, "$ref", str)) and ref not in seen:
        seen.add(ref)
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        node = _target(ref, root) | {"$name": ref.rpartition("/")[2]} | siblings
    return node if isinstance(node, dict) else {}


def _target(ref: str, root: Json) -> JsonObject:
    if not ref.startswith("#"):
        raise UsageError(f"The $ref {brief(ref)} leads to another file. Bundle the document into one file first.")
    if (target := referenced(ref, root)) is None:
        raise UsageError(f"The $ref {brief(ref)} leads nowhere. Mend it in the document.")
    return target if isinstance(target, dict) else {}


class Field(NamedTuple):
    """Describes one property of an object."""

    shape: "Shape"
    required: bool


class Shape:
    """The outline of one schema. Nothing is worked out until it is asked for, so schemas may be huge or recursive."""

    def __init__(self, schema: Json, root: Json = None) -> None:
        self._schema = schema
        self._root = schema if root is None else root

    @cached_property
    def keywords(self) -> JsonObject:
        return self._flat(self._schema, ())

    @cached_property
    def kinds(self) -> dict[str, JsonObject]:
        """The keywords for each JSON type that it admits. Empty if it admits anything."""
        kinds: dict[str, JsonObject] = {}
        for kind, node in self._options(self.keywords, 0):
            kinds[kind] = _either(kinds[kind], node) if kind in kinds else node
        return {} if "any" in kinds else kinds

    @cached_property
    def fields(self) -> dict[str, Field]:
        node = self.kinds.get("object")
        required = part(node, "required", list)
        properties = part(node, "properties", dict)
        return {str(name): Field(Shape(own, self._root), name in required) for name, own in properties.items()}

    @cached_property
    def items(self) -> "Shape":
        return Shape(part(self.kinds.get("array"), "items", dict), self._root)

    @cached_property
    def values(self) -> "Shape | None":
        """What an object holds under keys that it does not name. None for a record, which names them all."""
        others = self.kinds.get("object", {}).get("additionalProperties")
        if others is False or (others is None and self.fields):
            return None
        if isinstance(others, dict) and not self.fields:
            return Shape(others, self._root)
        return Shape({}, self._root)

    def member(self, key: str) -> "Shape | None":
        if key in self.fields:
            return self.fields[key].shape
        return self.values

    @property
    def name(self) -> str:
        return part(self.kinds.get("object"), "$name", str)

    @property
    def description(self) -> str:
        return part(self.keywords, "description", str).strip()

    @property
    def default(self) -> Json:
        """The default value, or None if there is none or it is not of the shape's own type, a common slip."""
        value = self.keywords.get("default")
        return value if self.admits(value) else None

    @property
    def choices(self) -> list[Any]:
        """Every value but null, if there is a list of them."""
        lists = [self.enum(kind) for kind in self.kinds if kind != "null"]
        if not all(lists):
            return []
        return [value for values in lists for value in values]

    def enum(self, kind: str) -> list[Any]:
        values = listed_values(self.kinds[kind])
        scalars = [value for value in values if not isinstance(value, list | dict) and _is_of(value, kind)]
        return list(dict.fromkeys(scalars))

    def admits(self, value: Json) -> bool:
        fitting = [kind for kind in self.kinds if _is_of(value, kind) and value in (self.enum(kind) or [value])]
        return bool(fitting) or not self.kinds

    def admits_kind(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds or (kind == "integer" and "number" in self.kinds)

    def _flat(self, schema: Json, inside: tuple[int, ...]) -> JsonObject:
        """Return a schema's keywords, with its `$ref` and `allOf` folded in."""
        node = followed(schema, self._root)
        parts = [self._flat(one, (*inside, id(one))) for one in part(node, "allOf", list) if id(one) not in inside]
        flat: JsonObject = reduce(_both, [*parts, {key: value for key, value in node.items() if key != "allOf"}])
        return flat

    def _options(self, node: JsonObject, depth: int) -> list[tuple[str, JsonObject]]:
        shared = {key: value for key, value in node.items() if key not in _CHOICES}
        options: list[tuple[str, JsonObject]] = []
        if depth < _MAX_CHOICE_DEPTH:
            for key in _CHOICES:
                for branch in part(node, key, list):
                    options += self._options(_both(shared, self._flat(branch, ())), depth + 1)
        if not options:
            options = [(kind, shared) for kind in _kinds_of(shared)]
        if node.get("nullable") is not True:
            return options
        return [*options, ("null", {})]


def _is_of(value: Json, kind: str) -> bool:
    found = KINDS.get(type(value))
    return found == kind or (found == "integer" and kind == "number")


def _kinds_of(node: JsonObject) -> list[str]:
    named = [kind for kind in part(node, "type", list) or [node.get("type")] if kind in KINDS.values()]
    listed = list(dict.fromkeys(KINDS.get(type(value), "any") for value in listed_values(node)))
    implied = [kind for key, kind in (("properties", "object"), ("items", "array")) if key in node]
    return named or listed or implied or ["any"]


def _both(one: JsonObject, other: JsonObject) -> JsonObject:
    """Merge two schemas that a value must both fit."""
    merged = one | other
    if part(one, "properties", dict) and part(other, "properties", dict):
        merged["properties"] = _joined(one["properties"], other["properties"], "allOf")
        if "$name" not in other:  # it has more fields now than the schema of that name
            merged.pop("$name", None)
    return merged | {"required": part(one, "required", list) + part(other, "required", list)}


def _either(one: JsonObject, other: JsonObject) -> JsonObject:
    """Merge two schemas of which a value must fit one."""
    merged = {key: value for key, value in one.items() if key in other and other[key] == value}
    lists = [listed_values(node) for node in (one, other)]
    if all(lists):
        merged["enum"] = lists[0] + lists[1]
    if "items" in one and "items" in other:
        merged["items"] = {"anyOf": [one["items"], other["items"]]}
    if part(one, "properties", dict) and part(other, "properties", dict):
        merged["properties"] = _joined(one["properties"], other["properties"], "anyOf")
        merged["required"] = [name for name in part(one, "required", list) if name in part(other, "required", list)]
    return merged


def _joined(one: JsonObject, other: JsonObject, how: str) -> JsonObject:
    return one | other | {name: {how: [one[name], other[name]]} for name in one if name in other}
