"""This module rewrites an operation's input schema so that models' providers accept it, and maps arguments back.

A provider refuses the whole request, with every tool in it, over one key or value that it does not like.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from firedrill.model.manifest import Operation
from firedrill.model.values import Json, JsonObject, brief, copy, decode, encode
from firedrill.tools.dialect import SCHEMA_MAPS, SUBSCHEMAS
from firedrill.tools.schemas import inline_refs
from firedrill.tools.shapes import Shape, listed_values, part

MAX_KEY_LENGTH = 64

_UNFIT_IN_A_KEY = re.compile(r"[^A-Za-z0-9_.-]")  # by Anthropic's rule


class PortableInput:
    """Holds the `schema` to show a model. It has no key such as `ids[]`, and no empty string in an enum."""

    def __init__(self, declared: JsonObject) -> None:
        self._declared = Shape(declared)
        self.schema: JsonObject = {"properties": {}} | copy(inline_refs(declared)) | {"type": "object"}
        nodes = list(_nodes(self.schema))
        keys = {key for node in nodes for key in part(node, "properties", dict)}
        names = _fit_names(keys)
        self._keys = {name: key for key, name in names.items()}
        for node in nodes:
            _rename_properties(node, names)
            _fit_enum(node)
        self.shape = Shape(self.schema)
        self.schema_json = encode(self.schema)

    def declared_arguments(self, arguments: Json) -> Json:
        """Return the arguments under the names that the operation declares."""
        if not self._keys:
            return arguments
        return self._renamed(arguments, self._declared)

    def _renamed(self, value: Json, shape: Shape | None) -> Json:
        if shape is None or not shape.kinds:
            return value
        if isinstance(value, list):
            return [self._renamed(item, shape.items) for item in value]
        if not isinstance(value, dict):
            return value
        renamed = {}
        for name, item in value.items():
            key = self._keys[name] if self._keys.get(name) in shape.fields else name
            renamed[key] = self._renamed(item, shape.member(key))
        return renamed


def portable_input(operation: Operation) -> PortableInput:
    """Return an operation's portable input. It is shared between attempts, so copy what may be changed."""
    return _from_json(operation.input_json)


@lru_cache(maxsize=4096)
def _from_json(schema: bytes) -> PortableInput:
    return PortableInput(decode(schema))


def free_name(wanted: str, taken: Iterable[str]) -> str:
    """Return the name, cut to fit, with underscores or a number after it if it is taken."""
    stem = wanted[: MAX_KEY_LENGTH - 4]
    taken = set(taken)
    choices = [wanted[:MAX_KEY_LENGTH], f"{stem}_", f"{stem}__", *(f"{stem}{n}" for n in range(len(taken)))]
    return next(name for name in choices if name and name not in taken)


def _nodes(node: Json) -> Iterator[JsonObject]:
    """Yield a schema and all the schemas in it."""
    if isinstance(node, list):
        for item in node:
            yield from _nodes(item)
    elif isinstance(node, dict):
        yield node
        for key in node.keys() & SUBSCHEMAS:
            yield from _nodes(node[key])
        for key in node.keys() & SCHEMA_MAPS:
            yield from _nodes(list(part(node, key, dict).values()))


def _fit_names(keys: set[str]) -> dict[str, str]:
    """Give each key that a provider would refuse a name that no other key has."""
    names: dict[str, str] = {}
    for key in sorted(keys):
        if _UNFIT_IN_A_KEY.search(key) or not 0 < len(key) <= MAX_KEY_LENGTH:
            names[key] = free_name(_UNFIT_IN_A_KEY.sub("_", key), [*keys, *names.values()])
    return names


def _rename_properties(node: JsonObject, names: dict[str, str]) -> None:
    if properties := part(node, "properties", dict):
        node["properties"] = {names.get(key, key): schema for key, schema in properties.items()}
    if required := part(node, "required", list):
        node["required"] = [names.get(key, key) for key in required]


def _fit_enum(node: JsonObject) -> None:
    """Make an enum fit Gemini, which wants a type beside it. One with an empty string is described in words."""
    values = listed_values(node)
    if values and all(isinstance(value, str) for value in values):
        node.setdefault("type", "string")
    if "" in values:
        node.pop("enum", None)
        node.pop("const", None)
        choices = " or ".join(map(brief, values))
        node["description"] = f"{part(node, 'description', str)} Must be {choices}.".strip()
