"""Validates a check's field names against a JSON Schema. A misspelt one matches nothing, so "count is 0" passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

from firedrill.checks.comparisons import Having, OperatorName
from firedrill.model.places import Place, nearest, quoted
from firedrill.model.values import Json, JsonObject, brief, path_text, referenced
from firedrill.tools.catalog import NamedSchema
from firedrill.tools.schemas import Schema, search

Path: TypeAlias = Sequence[str | int]


@dataclass
class _Unlisted:
    """A path's step at `depth` is not among the `known` properties. With None, the value there is of another type."""

    depth: int
    known: set[str] | None


# The schemas that a path ends at; None if nothing is said of it.
Finding: TypeAlias = list[Json] | _Unlisted | None


def check_path(path: Path, values: NamedSchema, at: Place) -> None:
    """Report a misspelt step in a path whose check fails by itself if the path leads nowhere."""
    finding = _find(path, values)
    if isinstance(finding, _Unlisted) and finding.known is not None:
        (at / finding.depth).error(*_explained(finding, path, values, _as_steps), code="FD1202")


def check_having(
    filters: Sequence[Having], candidates: Sequence[NamedSchema | None], at: Place, *, strict: bool
) -> None:
    """Validate filters, whose paths must lead somewhere in one of the candidates. `strict` is as for `check_subset`."""
    for index, having in enumerate(filters):
        having.comparison.validate(at / index / "comparison")
        if all(candidates):
            _check_condition(having, list(filter(None, candidates)), at / index, strict)


def _check_condition(condition: Having, candidates: Sequence[NamedSchema], at: Place, strict: bool) -> None:
    path, comparison = condition.path, condition.comparison
    finding = _either([_find(path, values) for values in candidates])
    if isinstance(finding, _Unlisted):
        (at / "path" / finding.depth).error(*_explained(finding, path, candidates[0], _as_steps), code="FD1202")
    elif finding and comparison.operator == "equals":
        _check_possible(comparison.value, finding, at / "comparison" / "value", strict)
    elif finding and comparison.operator == "one_of" and isinstance(comparison.value, list):
        for index, value in enumerate(comparison.value):
            _check_possible(value, finding, at / "comparison" / "value" / index, strict)


def check_subset(
    expected: JsonObject, values: NamedSchema, at: Place, *, warn: bool = False, strict: bool = False
) -> None:
    """Validate a `where` or `contains`, whose nested mappings are paths.

    A misspelt name is an error, unless `warn`. A value that cannot occur is one if `strict`, where no match passes.
    """
    for path, value in _leaves(expected, ()):
        finding = _find(path, values)
        if isinstance(finding, _Unlisted):
            place = at.inside(path[: finding.depth + 1])
            report = place.warn if warn or (finding.known is None and not strict) else place.error
            report(*_explained(finding, path, values, _as_mappings), code="FD1202", key=True)
        elif finding:
            _check_possible(value, finding, at.inside(path), strict)


def _leaves(value: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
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
    remedy = (
        f"A dot is no separator. Write {spelt(parts)}" if parts[0] in miss.known else nearest(str(step), miss.known)
    )
    return f"{owner} has no field {quoted(str(step))}", remedy


def _as_steps(parts: list[str]) -> str:
    return f"[{', '.join(parts)}]"


def _as_mappings(parts: list[str]) -> str:
    return "".join(f"{{{part}: " for part in parts) + "…" + "}" * len(parts)


def _check_possible(value: Json, schemas: list[Json], at: Place, strict: bool) -> None:
    if value != {} and all(_rules_out(schema, value) for schema in schemas):
        options = [str(option) for schema in schemas for option in schema.get("enum", ())]
        suggestion = nearest(str(value), options) if options else "Numbers and true have no quotes; text may need them."
        report = at.error if strict else at.warn
        report(f"the schema does not allow {brief(value)} here, so nothing will match", suggestion, code="FD1203")


def _rules_out(schema: Json, value: Json) -> bool:
    """Return whether `type`, `enum` or `const` forbids a value. Those need nothing from the schema around them."""
    if not isinstance(schema, dict) or (value is None and schema.get("nullable")):
        return False
    if (alternatives := schema.get("anyOf")) and all(_rules_out(alternative, value) for alternative in alternatives):
        return True
    return not Schema({key: schema[key] for key in ("type", "enum", "const") if key in schema}).accepts(value)


def _find(path: Path, values: NamedSchema) -> Finding:
    root = values.compiled.source
    return _Lookup(root).find(root, path, 0)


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
            return (self.find(parts[0], path, depth) if parts[0] else None) or [schema]
        findings = [self._own(schema, path, depth), *(self.find(part, path, depth) for part in parts)]
        for alternatives in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            findings.append(_either([self.find(alternative, path, depth) for alternative in alternatives]))
        return _best(findings)

    def _own(self, schema: JsonObject, path: Path, depth: int) -> Finding:
        step, types = path[depth], schema.get("type", ("object", "array"))
        if ("array" if isinstance(step, int) else "object") not in types:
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
    first, rest = schema.get("prefixItems"), schema.get("items")
    if isinstance(rest, list):  # as draft-07 spells it
        first, rest = rest, schema.get("additionalItems")
    return first[index] if first and index < len(first) else rest


def _either(findings: list[Finding]) -> Finding:
    """Join the findings of alternatives. One that says nothing of a path may have it."""
    best = _best(findings)
    return None if isinstance(best, _Unlisted) and None in findings else best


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
