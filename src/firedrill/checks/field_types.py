"""The type of one field of a schema: which values it could hold, and which spellings are the same value."""

import re
from functools import cached_property

from firedrill.model.errors import UsageError
from firedrill.model.places import nearest
from firedrill.model.values import Json, JsonObject, encode, encode_sorted, equal
from firedrill.tools.contract import Contract
from firedrill.tools.formats import StringType
from firedrill.tools.schemas import Schema, part_of
from firedrill.tools.shapes import Shape

_TYPING_WORDS = re.compile(rb'"(format|pattern|uniqueItems|properties|\$ref)":')


class FieldType:
    """A field that fits one of `schemas`, which are parts of `root`."""

    def __init__(self, schemas: list[Json], root: JsonObject, tool: Contract | None) -> None:
        self._schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        self._root = root
        self._tool = tool
        self._shape = Shape(self._schema, root)
        self.has_spellings = bool(_TYPING_WORDS.search(encode(schemas)))

    @cached_property
    def _kinds(self) -> dict[str, JsonObject]:
        return _kinds_of(self._shape)

    @property
    def is_list(self) -> bool:
        return self._kinds.keys() - {"null"} == {"array"}

    @cached_property
    def item(self) -> "FieldType":
        array = self._kinds.get("array", {})
        is_uniform = isinstance(array.get("items"), dict) and "prefixItems" not in array
        return FieldType([array["items"] if is_uniform else True], self._root, self._tool)

    @property
    def choices(self) -> list[Json]:
        """Every value but null, if there is a list of them."""
        return self._shape.choices if self._kinds else []

    def normalized(self, value: Json) -> Json:
        """Return a value in the one spelling that its type gives it."""
        return self._normalized(value, self._shape)

    def are_same(self, left: Json, right: Json) -> bool:
        return self.has_spellings and equal(self.normalized(left), self.normalized(right))

    def _normalized(self, value: Json, shape: Shape | None) -> Json:
        if not shape or not (kinds := _kinds_of(shape)):
            return value
        if isinstance(value, dict):
            fields = self._defaults(shape) | value
            return {key: self._normalized(item, shape.member(key)) for key, item in fields.items()}
        if isinstance(value, list):
            items = [self._normalized(item, shape.items) for item in value]
            # In a manifest, a list without repeats may still have an order. In a typed Tool it is a set.
            is_set = kinds.get("array", {}).get("uniqueItems") and self._is_typed
            return sorted(items, key=encode_sorted) if is_set else items
        spelling = StringType(kinds.get("string", {})).spelling(value)
        return value if spelling is None else spelling

    @property
    def _is_typed(self) -> bool:
        return self._tool is not None and self._tool.is_typed

    def _defaults(self, shape: Shape) -> JsonObject:
        """Return the defaults of an object's fields, which a typed Tool always stores."""
        keywords = {}
        if self._is_typed:
            keywords = {name: field.shape.keywords for name, field in shape.fields.items()}
        return {name: own["default"] for name, own in keywords.items() if "default" in own}

    @cached_property
    def _compiled(self) -> Schema:
        return part_of(self._root, self._schema)

    def could_hold(self, value: Json) -> bool:
        """Return whether the field could have this value, in any spelling."""
        string_type = StringType(self._kinds.get("string", {}))
        if string_type and isinstance(value, str) and string_type.spelling(value) is None:
            return False
        normal = self.normalized(value)
        spellings = [value, normal, str(normal)] if string_type.spelling(value) is not None else [value, normal]
        return any(map(self._compiled.accepts, spellings))

    def advice(self, value: Json) -> str:
        """Say what to write in place of a value that the field cannot hold."""
        if self.is_list and not isinstance(value, list):
            return "It is a list. To look for an item, use having with the operator contains."
        if self.choices:
            return nearest(str(value), list(map(str, self.choices)))
        if isinstance(value, str) and (example := StringType(self._kinds.get("string", {})).example):
            return f"Write a whole value, like {example}. To look for part of one, use the operator matches."
        issues = [issue for issue in self._compiled.issues(value) if issue.code != "json-schema.type"]
        if not issues:
            return "Numbers and true have no quotes; text may need them."
        return f"{issues[0].message}. To look for part of a text, use the operator matches."


def _kinds_of(shape: Shape) -> dict[str, JsonObject]:
    try:
        return shape.kinds
    except UsageError:  # a reference to an anchor, which a Shape does not follow
        return {}
