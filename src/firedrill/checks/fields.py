"""Validates a check's field names against a JSON Schema. A misspelt one matches nothing, so "count is 0" passes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias, get_args

from msgspec import Struct

from firedrill.checks.comparisons import Comparison, Having, OperatorName
from firedrill.checks.field_types import FieldType
from firedrill.model.places import Place, nearest, quoted
from firedrill.model.values import Json, JsonObject, brief, path_text, referenced
from firedrill.tools.catalog import NamedSchema
from firedrill.tools.contract import Contract
from firedrill.tools.schemas import Schema, search

Path: TypeAlias = Sequence[str | int]


class _Unlisted(Struct):
    """A path's step at `depth` is not among the `known` properties. With None, the value there is of another type."""

    depth: int
    known: set[str] | None


# The schemas that a path ends at; None if nothing is said of it.
Finding: TypeAlias = list[Json] | _Unlisted | None


def check_path(path: Path, values: NamedSchema, at: Place) -> None:
    """Report a misspelt step in a path whose check fails by itself if the path leads nowhere."""
    finding = _find(values.compiled, path)
    if isinstance(finding, _Unlisted) and finding.known is not None:
        (at / finding.depth).error(*_explained(finding, path, values, _as_steps), code="FD1202")


def why_unknown(path: Path, values: NamedSchema) -> str | None:
    """Return why the schema rules a path out, with a suggestion, or None if it does not."""
    finding = _find(values.compiled, path)
    if not isinstance(finding, _Unlisted) or finding.depth < len(path) - 1:  # then the value itself is off the schema
        return None
    owner = f"{path_text(path[:-1])} of {values.name}" if finding.depth else values.name
    return f"{owner} has no field {quoted(str(path[-1]))}. {nearest(str(path[-1]), finding.known or ())}"


def is_listed(path: Path, values: NamedSchema) -> bool:
    """Return whether the schema names the last step of a path, as opposed to allowing any name there."""
    finding = _find(values.compiled, path)
    return isinstance(finding, list) and finding != _find(values.compiled, [*path[:-1], "\0"])


def check_having(
    filters: Sequence[Having], candidates: Sequence[NamedSchema | None], at: Place, *, strict: bool
) -> None:
    """Validate filters, whose paths must lead somewhere in one of the candidates. `strict` is as for `check_subset`."""
    known = list(filter(None, candidates))
    for index, having in enumerate(filters):
        is_valid = having.comparison.validate(at / index / "comparison")
        if len(known) < len(candidates):
            continue
        finding = _either([_find(values.compiled, having.path) for values in known])
        if isinstance(finding, _Unlisted):
            place = at / index / "path" / finding.depth
            place.error(*_explained(finding, having.path, known[0], _as_steps), code="FD1202")
        elif is_valid and not having.comparison.is_negated:
            check_possible(having.path, having.comparison, known, at / index / "comparison", strict=strict)


def check_subset(
    expected: JsonObject, values: NamedSchema, at: Place, *, warn: bool = False, strict: bool = False
) -> None:
    """Validate a `where` or `contains`, whose nested mappings are paths.

    A misspelt name is an error, unless `warn`. A value that cannot occur is one if `strict`, where no match passes.
    """
    for path, value in leaves(expected):
        finding = _find(values.compiled, path)
        if isinstance(finding, _Unlisted):
            place = at.inside(path[: finding.depth + 1])
            only_warns = warn or (finding.known is None and not strict)
            report = place.warn if only_warns else place.error
            report(*_explained(finding, path, values, _as_mappings), code="FD1202", key=True)
        elif value != {} and (field := field_type(values.compiled, path)):
            _require_holdable(value, [field], at.inside(path), strict)


def check_possible(
    path: Path, comparison: Comparison, candidates: Sequence[NamedSchema], at: Place, *, strict: bool
) -> None:
    """Report a comparison that looks for a value which the field at `path` can never have."""
    if None in (_find(values.compiled, path) for values in candidates):
        return
    fields = list(filter(None, (field_type(values.compiled, tuple(path)) for values in candidates)))
    operator = comparison.operator.removeprefix("not_")
    value = comparison.value
    at = at / "value"
    if operator == "equals":
        _require_holdable(value, fields, at, strict)
    elif operator == "one_of":
        for index, option in enumerate(value):
            _require_holdable(option, fields, at / index, strict)
    elif operator in ("contains", "same_items") and all(field.is_list for field in fields):
        items = value if operator == "same_items" else [value]
        for item in items:
            _require_holdable(item, [field.item for field in fields], at, strict)
    elif operator in ("contains", "matches"):
        choices = [(field.item if field.is_list else field).choices for field in fields]
        options = list(chain(*choices))
        if options and all(choices) and all(comparison.holds(each) is comparison.is_negated for each in options):
            _report_impossible(value, nearest(str(value), list(map(str, options))), at, strict)


def _require_holdable(value: Json, fields: list[FieldType], at: Place, strict: bool) -> None:
    if fields and not any(field.could_hold(value) for field in fields):
        _report_impossible(value, fields[0].advice(value), at, strict)


def _report_impossible(value: Json, suggestion: str, at: Place, strict: bool) -> None:
    report = at.error if strict else at.warn
    report(f"the schema does not allow {brief(value)} here, so nothing will match", suggestion, code="FD1203")


def leaves(value: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Yield each path through nested mappings, with the value at its end."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif path:
        yield path, value


def _explained(miss: _Unlisted, path: Path, values: NamedSchema, spelt: Callable[[list[str]], str]) -> tuple[str, str]:
    step = path[miss.depth]
    owner = f"{path_text(path[: miss.depth])} of {values.name}" if miss.depth else values.name
    if miss.known is None:
        remedy = "Text selects a field of a mapping; a number, an item of a list."
        if step in (*get_args(OperatorName), "operator", "value"):
            field = _as_steps(list(map(str, path[: miss.depth])))
            remedy = f"This matches values exactly. To compare, write having: [{{path: {field}, comparison: …}}]"
        return f"{owner} never has {brief(step)} in it", remedy
    parts = str(step).split(".")
    if parts[0] in miss.known:
        remedy = f"A dot is no separator. Write {spelt(parts)}"
    else:
        remedy = nearest(str(step), miss.known)
    return f"{owner} has no field {quoted(str(step))}", remedy


def _as_steps(parts: list[str]) -> str:
    return f"[{', '.join(parts)}]"


def _as_mappings(parts: list[str]) -> str:
    return "".join(f"{{{part}: " for part in parts) + "…" + "}" * len(parts)


def _find(schema: Schema, path: Path) -> Finding:
    return _Lookup(schema.source).find(schema.source, path, 0)


def field_type(schema: Schema, path: tuple[str | int, ...], tool: Contract | None = None) -> FieldType | None:
    """Return the type of the values at a path, or None if the schema rules the path out."""
    known: dict[Hashable, FieldType | None] = schema.derived
    key = (path, tool)
    if key not in known:
        finding = _find(schema, path)
        known[key] = None if isinstance(finding, _Unlisted) else FieldType(finding or [True], schema.source, tool)
    return known[key]


class _Lookup:
    """Follows a path through a schema. It finds fault only where every alternative does."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._found: dict[tuple[int, int], Finding] = {}  # also ends a loop of references

    def find(self, schema: Json, path: Path, depth: int) -> Finding:
        key = (id(schema), depth)
        if isinstance(schema, dict) and key not in self._found:
            self._found[key] = None
            self._found[key] = self._find(schema, path, depth)
        return self._found.get(key)

    def _find(self, schema: JsonObject, path: Path, depth: int) -> Finding:
        parts = [self._target(schema), *schema.get("allOf", ()), schema.get("then"), schema.get("else")]
        if depth == len(path):
            return [schema]
        findings = [self._own(schema, path, depth), *(self.find(part, path, depth) for part in parts)]
        for alternatives in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            findings.append(_either([self.find(alternative, path, depth) for alternative in alternatives]))
        return _best(findings)

    def _own(self, schema: JsonObject, path: Path, depth: int) -> Finding:
        step = path[depth]
        types = schema.get("type", ("object", "array"))
        needed = "array" if isinstance(step, int) else "object"
        if needed not in types:
            return _Unlisted(depth, None)
        child = _item(schema, step) if isinstance(step, int) else _property(schema, step)
        if child is not None and child is not False:
            return self.find(child, path, depth + 1) or [True]
        lists_its_properties = schema.get("properties") or schema.get("additionalProperties") is False
        if isinstance(step, str) and lists_its_properties:
            return _Unlisted(depth, set(schema.get("properties", ())))
        return None

    def _target(self, schema: JsonObject) -> Json:
        if "$ref" not in schema:
            return None
        target = referenced(schema["$ref"], self._root)
        return _ANYTHING if target is None else target


_ANYTHING = {"additionalProperties": True, "items": True}


def _property(schema: JsonObject, name: str) -> Json:
    if name in schema.get("properties", ()):
        return schema["properties"][name]
    for pattern, child in schema.get("patternProperties", {}).items():
        if search(pattern, name):
            return child
    return schema.get("additionalProperties", schema.get("unevaluatedProperties"))


def _item(schema: JsonObject, index: int) -> Json:
    first = schema.get("prefixItems")
    rest = schema.get("items")
    if isinstance(rest, list):  # as draft-07 spells it
        first, rest = rest, schema.get("additionalItems")
    return first[index] if first and index < len(first) else rest


def _either(findings: list[Finding]) -> Finding:
    """Join the findings of alternatives. One that says nothing of a path may have it."""
    best = _best(findings)
    if isinstance(best, _Unlisted) and None in findings:
        return None
    return best


def _best(findings: list[Finding]) -> Finding:
    """Return every schema that the path leads to, or else the miss that got furthest."""
    if ends := [schema for finding in findings if isinstance(finding, list) for schema in finding]:
        return ends
    misses = [finding for finding in findings if isinstance(finding, _Unlisted)]
    if not misses:
        return None
    depth = max(miss.depth for miss in misses)
    listings = [miss.known for miss in misses if miss.depth == depth and miss.known is not None]
    return _Unlisted(depth, set().union(*listings) if listings else None)
