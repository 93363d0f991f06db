"""Compares rows, arguments and payloads with what a check says, each value as its field's type reads it."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress, repeat
from operator import eq

from msgspec import UNSET
from msgspec.structs import replace

from firedrill.checks.comparisons import UNREADABLE, Answer, Comparison, Having, Step, Undecided, follow
from firedrill.checks.field_types import FieldType
from firedrill.checks.fields import field_type, leaves
from firedrill.model.baseline import Baseline
from firedrill.model.evidence import OperationEntry
from firedrill.model.names import Table
from firedrill.model.values import Json, JsonObject, has_subset, path_text
from firedrill.tools.contract import Contract, OperationContract
from firedrill.tools.schemas import Schema


class Condition:
    """A comparison with the value at one path of a schema."""

    def __init__(self, path: Sequence[Step], comparison: Comparison, tool: Contract | None, schema: Schema) -> None:
        self.path = path
        self.comparison = comparison
        self.field = field_type(schema, tuple(path), tool)
        self._typed: Comparison | None = None
        if self.field and self.field.has_spellings and not comparison.is_about_text(self.field.is_list):
            if comparison.operator == "one_of":
                value = list(map(self.field.normalized, comparison.value))
            else:
                compared = self.field.item if comparison.is_containment else self.field
                value = compared.normalized(comparison.value)
            self._typed = replace(comparison, value=value)

    def holds(self, actual: Json) -> Answer:
        answer = self.comparison.holds(actual)
        if not self.field:
            return answer
        is_fragment = isinstance(answer, Undecided) and answer is not UNREADABLE
        if is_fragment and self.field.item.choices:
            return self.comparison.is_negated  # one of a fixed set of words is no fragment of another
        if not self._typed:
            return answer
        typed = self._typed.holds(self.field.normalized(actual))
        if is_fragment and typed is self.comparison.is_negated:
            return answer
        return typed


class Subset:
    """Tests a `where` or `contains`: a value must have every key that it names, at any depth."""

    def __init__(self, expected: JsonObject | None, tool: Contract, schema: Schema) -> None:
        self._expected = expected or {}
        self._leaves = [(path, item, field_type(schema, path, tool)) for path, item in leaves(self._expected)]
        self._is_plain = not any(field and field.has_spellings for _, _, field in self._leaves)

    def holds(self, value: Json) -> bool:
        if self._is_plain:
            return has_subset(value, self._expected)
        for path, expected, field in self._leaves:
            actual, _ = follow(value, path)
            if not (has_subset(actual, expected) or (field and field.are_same(actual, expected))):
                return False
        return True

    def candidates(self, baseline: Baseline, table: Table) -> Iterable[JsonObject]:
        """Return the starting rows that it may hold for, judging by one field.

        The cases of a drill each look for another value, so they share that field's column.
        """
        rows = baseline.rows(table).values()
        for path, expected, field in self._leaves:
            if field and len(path) == 1 and expected != {}:
                column = baseline.derive(("column", table, path), partial(_column, rows, path[0], field))
                wanted = field.normalized(expected) if field.has_spellings else expected
                return compress(rows, map(eq, column, repeat(wanted)))
        return rows


def _column(rows: Iterable[JsonObject], name: str, field: FieldType) -> list[Json]:
    values = [row.get(name) for row in rows]
    return list(map(field.normalized, values)) if field.has_spellings else values


class Filter:
    """Tests a `having`: a value must meet every comparison."""

    def __init__(self, having: Sequence[Having], tool: Contract | None, schema: Schema) -> None:
        self._conditions = [Condition(each.path, each.comparison, tool, schema) for each in having]

    def holds(self, value: Json, call: OperationEntry | None = None) -> Answer:
        """Test a value. The answer is undecided if no comparison rules it out, and one cannot tell."""
        answer: Answer = True
        for condition in self._conditions:
            actual, _ = follow(value, condition.path)
            result = _when_absent(condition, value, call) if actual is UNSET else condition.holds(actual)
            if result is False:
                return False
            if result is not True:
                answer = result
        return answer


def _when_absent(condition: Condition, value: Json, call: OperationEntry | None) -> Answer:
    """Judge a value that is not there. An argument that a call left to the Tool could be of any size."""
    if condition.comparison.is_negated or call is None:
        return condition.comparison.is_negated
    if call.unreadable:
        return UNREADABLE
    _, taken = follow(value, condition.path)
    is_argument = condition.field and isinstance(condition.path[taken], str) and call.outcome.status != "invalid"
    if is_argument and condition.comparison.operator in ("greater_than", "greater_than_or_equal"):
        return Undecided(
            f"a call left out {path_text(condition.path)}, which has no known default, so it may have been larger. "
            "Check the rows that the call wrote instead"
        )
    return False


def given_arguments(call: OperationEntry, operation: OperationContract) -> JsonObject:
    """Return a call's arguments, with the defaults of those that it left out."""
    fill = operation.fill_defaults
    arguments = call.invocation.arguments
    if fill and not call.unreadable:
        arguments = fill(arguments)
    return arguments
