"""Fills in the defaults that a value lacks. A typed Tool reads a missing field as its default, so checks must too."""

from collections.abc import Callable
from functools import reduce

from firedrill.model.values import Json, JsonObject, canonical, encode, referenced
from firedrill.tools.schemas import inline_refs, part_of

Filler = Callable[[Json], Json]


def filler_for(schema: JsonObject, *, nulls: bool = True) -> Filler | None:
    """Return a function that gives a value with the defaults that it lacks, or None if the schema has none."""
    if b'"default"' not in encode(schema):
        return None
    return _Fillers(schema, nulls).of(inline_refs(schema))


class _Fillers:
    def __init__(self, root: JsonObject, nulls: bool) -> None:
        self._root = root
        self._nulls = nulls
        self._made: dict[str, Filler | None] = {}

    def of(self, schema: Json) -> Filler | None:
        if not isinstance(schema, dict):
            return None
        found: list[Filler | None] = []
        if "$ref" in schema:
            found.append(self._of_reference(schema["$ref"]))
        found += map(self.of, schema.get("allOf", ()))
        if "items" in schema:
            found.append(self._of_list(schema["items"]))
        else:
            found.append(self._of_object(schema))
        found.append(self._of_union(schema.get("anyOf") or schema.get("oneOf") or []))
        fillers = list(filter(None, found))
        if len(fillers) < 2:
            return next(iter(fillers), None)
        return lambda value: reduce(lambda filled, fill: fill(filled), fillers, value)

    def _of_reference(self, reference: str) -> Filler:
        """Return a filler that looks its target up when it is used, since the type is recursive."""
        if reference not in self._made:
            self._made[reference] = None
            self._made[reference] = self.of(referenced(reference, self._root))

        def fill_referenced(value: Json) -> Json:
            fill = self._made[reference]
            return fill(value) if fill else value

        return fill_referenced

    def _of_union(self, branches: list[JsonObject]) -> Filler | None:
        """Return a filler that takes the first branch that a value fits as its type."""
        fillers = [self.of(branch) for branch in branches]
        if not any(fillers):
            return None
        tests = [part_of(self._root, branch).accepts for branch in branches]

        def fill(value: Json) -> Json:
            chosen = next((filler for fits, filler in zip(tests, fillers, strict=True) if fits(value)), None)
            return chosen(value) if chosen else value

        return fill

    def _of_list(self, items: Json) -> Filler | None:
        fill = self.of(items)
        if not fill:
            return None
        return lambda value: list(map(fill, value)) if type(value) is list else value

    def _has_default(self, field: JsonObject) -> bool:
        is_masked = field.get("format") == "password"  # Pydantic shows the default of a secret as asterisks
        if field.get("default", ...) is None:
            return self._nulls
        return "default" in field and not is_masked

    def _of_object(self, schema: JsonObject) -> Filler | None:
        fields = {name: field for name, field in schema.get("properties", {}).items() if isinstance(field, dict)}
        defaults = {name: canonical(field["default"]) for name, field in fields.items() if self._has_default(field)}
        inner = {name: filler for name, field in fields.items() if (filler := self.of(field))}
        other = None if fields else self.of(schema.get("additionalProperties"))

        def fill(value: Json) -> Json:
            if type(value) is not dict:
                return value
            filled = {name: other(item) for name, item in value.items()} if other else defaults | value
            for name in inner.keys() & filled.keys():
                filled[name] = inner[name](filled[name])
            return filled

        return fill if defaults or inner or other else None
