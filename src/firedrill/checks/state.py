"""Checks on rows. None reads more of the baseline than it names, or counts it more than once."""

from collections import Counter
from collections.abc import Hashable, Iterable
from heapq import nsmallest
from typing import Annotated

from msgspec import UNSET, Meta, field

from firedrill.checks.check import Check, CheckContext, Declarations, given
from firedrill.checks.comparisons import (
    UNREADABLE,
    Answer,
    Comparison,
    Having,
    Undecided,
    ValuePath,
    follow,
    having_text,
    value_text,
)
from firedrill.checks.fields import check_having, check_path, check_possible, check_subset
from firedrill.checks.filters import Condition, Filter, Subset
from firedrill.model.changes import FieldChange, changed_fields, field_changes
from firedrill.model.evidence import StateEntry
from firedrill.model.names import Id, RowId
from firedrill.model.places import Place
from firedrill.model.record import Spec
from firedrill.model.run import CheckResult
from firedrill.model.values import Json, JsonObject, brief, encode_sorted, equal, path_text

MAX_LISTED = 100


class StateValue(Check, tag="state.value", kw_only=True):
    """Compares one value in one row."""

    package_id: Id
    namespace: Id
    row_id: RowId
    path: ValuePath
    comparison: Comparison

    @property
    def description(self) -> str:
        return f"{path_text(self.path)} of {self.package_id}.{self.namespace}/{self.row_id} {self.comparison.as_verb}"

    def validate(self, declared: Declarations, at: Place) -> None:
        is_valid = self.comparison.validate(at / "comparison")
        if rows := declared.catalog.rows(self.package_id, self.namespace, at):
            check_path(self.path, rows, at / "path")
            # "Not null" and "not empty" are ways to ask that a value exists.
            if is_valid and self.comparison.is_negated and self.comparison.value:
                check_possible(self.path, self.comparison, [rows], at / "comparison", strict=self.gate)

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._row = context.baseline.rows((self.package_id, self.namespace)).get(self.row_id)
        tool = context.tools[self.package_id]
        self._condition = Condition(self.path, self.comparison, tool, tool.rows[self.namespace])

    def subjects(self) -> Iterable[Hashable]:
        return [(StateEntry, self.package_id, self.namespace)]

    def see(self, entry: StateEntry) -> None:
        if entry.row_id == self.row_id:
            self._row = entry.after
            self.sequences.add(entry.sequence)

    def result(self) -> CheckResult:
        value, taken = follow(self._row, self.path)
        missing = value is UNSET
        matched = not missing and self._condition.holds(value)
        self.undecided.clear()
        if matched is not UNREADABLE and isinstance(matched, Undecided):
            self.tally(matched)
            matched = self.comparison.is_negated
        if self._row is None:
            found = "no such row"
        elif missing:
            found = f"that the row has no {path_text(self.path[: taken + 1])}"
        elif matched is UNREADABLE:
            found = f"{brief(value)}, which {self.comparison.operator} cannot read"
        elif not matched and self.comparison.operator == "equals":
            found = brief(value) + self._first_difference(value)
        else:
            found = brief(value)
        place = {"packageId": self.package_id, "namespace": self.namespace, "rowId": self.row_id, "path": self.path}
        return self.conclude(
            bool(matched),
            found,
            expected=self.comparison,
            actual=None if missing else value,
            location={"subject": "state"} | place,
            operator=self.comparison.operator,
            missing=missing,
        )

    def _first_difference(self, value: Json) -> str:
        """Say where inside a nested value it first differs, since a message cuts long ones short."""
        first = field_changes(self.comparison.value, value, self.path)[0]
        is_inside = first.path != path_text(self.path)
        if not is_inside:
            return ""
        return f" ({first.path} is {first.after or 'absent'}, not {first.before or 'absent'})"

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        if result.diff.details.get("missing"):
            return "missing"
        return value_text(result.actual)

    @staticmethod
    def mismatches(result: CheckResult) -> list[FieldChange]:
        if result.diff.operator != "equals" or not isinstance(result.actual, dict | list):
            return []
        return field_changes(result.expected.get("value"), result.actual, result.location.get("path", ()))


class StateCount(Check, tag="state.count", kw_only=True):
    """Counts the rows of a table that match."""

    package_id: Id
    namespace: Id
    where: JsonObject | None = None
    having: list[Having] = []
    comparison: Comparison

    @property
    def description(self) -> str:
        where = f" matching {brief(self.where)}" if self.where else ""
        amount = self.comparison.as_amount("row")
        return f"{amount} in {self.package_id}.{self.namespace}{where}{having_text(self.having)}"

    def validate(self, declared: Declarations, at: Place) -> None:
        rows = declared.catalog.rows(self.package_id, self.namespace, at)
        strict = self.gate and self.comparison.admits_zero
        if rows and self.where:
            check_subset(self.where, rows, at / "where", strict=strict)
        check_having(self.having, [rows], at / "having", strict=strict)
        self.comparison.validate_for_count(at / "comparison")

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._table = (self.package_id, self.namespace)
        tool = context.tools[self.package_id]
        self._where = Subset(self.where, tool, tool.rows[self.namespace])
        self._having = Filter(self.having, tool, tool.rows[self.namespace])
        key = ("count", self._table, encode_sorted([self.where, self.having]))
        original = context.baseline.original
        answers = original.derive(key, self._count_baseline).copy()
        for row_id, row in context.baseline.amended.get(self._table, {}).items():
            answers[self._matches(original.rows(self._table)[row_id])] -= 1
            answers[self._matches(row)] += 1
        self._count = sum(count for answer, count in answers.items() if self.tally(answer, count))

    def _count_baseline(self) -> Counter[Answer]:
        original = self.context.baseline.original
        if self.where or self.having:
            return Counter(map(self._matches, self._where.candidates(original, self._table)))
        return Counter({True: len(original.rows(self._table))})

    def _matches(self, row: JsonObject | None) -> Answer:
        return self._where.holds(row) and self._having.holds(row)

    def subjects(self) -> Iterable[Hashable]:
        return [(StateEntry, *self._table)]

    def see(self, entry: StateEntry) -> None:
        self._count -= self.tally(self._matches(entry.before), -1)
        self._count += self.tally(self._matches(entry.after))
        self.sequences.add(entry.sequence)

    def result(self) -> CheckResult:
        location = {"subject": "state", "packageId": self.package_id, "namespace": self.namespace, "path": []}
        filters = given(where=self.where, having=self.having)
        return self.conclude_count(self.comparison, self._count, location, **filters)


class Exemption(Spec):
    """Rows, or top-level fields of them, that `state.unchanged` lets change.

    `where` is matched on the starting row, so an agent cannot edit a row into the exception. With `fields`, the row
    may not be added or deleted.
    """

    package_id: Id
    namespace: Id
    row_id: RowId | None = None
    where: JsonObject | None = None
    fields: Annotated[list[str], Meta(min_length=1)] | None = None

    def validate(self, declared: Declarations, at: Place) -> None:
        if rows := declared.catalog.rows(self.package_id, self.namespace, at):
            check_subset(self.where or {}, rows, at / "where")
            for index, name in enumerate(self.fields or ()):
                check_path([name], rows, at / "fields" / index)

    def subset(self, context: CheckContext) -> Subset:
        tool = context.tools[self.package_id]
        return Subset(self.where, tool, tool.rows[self.namespace])

    def names(self, entry: StateEntry) -> bool:
        is_same_table = self.package_id == entry.package_id and self.namespace == entry.namespace
        return is_same_table and self.row_id in (None, entry.row_id)


class StateUnchanged(Check, tag="state.unchanged", kw_only=True):
    """Requires that rows end as they started, but for the exemptions."""

    package_id: Id | None = None
    namespace: Id | None = None
    exemptions: list[Exemption] = field(default_factory=list, name="except")

    @property
    def limits_changes(self) -> bool:
        return True

    @property
    def description(self) -> str:
        scope = ".".join(filter(None, (self.package_id, self.namespace))) or "the world"
        other = "other " if self.exemptions else ""
        return f"no {other}change to {scope}"

    def validate(self, declared: Declarations, at: Place) -> None:
        if self.package_id and self.namespace:
            declared.catalog.rows(self.package_id, self.namespace, at)
        elif self.package_id:
            declared.catalog.contract(self.package_id, at)
        elif self.namespace:
            (at / "namespace").error('a namespace needs "packageId" beside it')
        for index, exemption in enumerate(self.exemptions):
            exemption.validate(declared, at / "except" / index)

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._rules = [(rule, rule.subset(context)) for rule in self.exemptions]
        self._differing: dict[tuple[str, str, str], JsonObject] = {}

    def subjects(self) -> Iterable[Hashable]:
        return [StateEntry]

    def see(self, entry: StateEntry) -> None:
        if self.package_id not in (None, entry.package_id) or self.namespace not in (None, entry.namespace):
            return
        key = (entry.package_id, entry.namespace, entry.row_id)
        if difference := self._difference(entry):
            self._differing[key] = difference
            self.sequences.add(entry.sequence)
        else:
            self._differing.pop(key, None)

    def _difference(self, entry: StateEntry) -> JsonObject | None:
        start = self.context.baseline.rows((entry.package_id, entry.namespace)).get(entry.row_id)
        now = entry.after
        row = now if start is None else start
        exemptions = [rule for rule, where in self._rules if rule.names(entry) and where.holds(row)]
        if equal(start, now) or any(rule.fields is None for rule in exemptions):
            return None
        place = {"packageId": entry.package_id, "namespace": entry.namespace, "rowId": entry.row_id}
        if start is None or now is None:  # an exempt field does not let the row be added or removed
            return place | {"change": "insert" if start is None else "delete", "fields": []}
        exempt = {name for rule in exemptions for name in rule.fields or ()}
        fields = sorted(set(changed_fields(start, now)) - exempt)
        if not fields:
            return None
        return place | {"change": "update", "fields": fields}

    def result(self) -> CheckResult:
        count = len(self._differing)
        listed = [self._differing[key] for key in nsmallest(MAX_LISTED, self._differing)]
        found = [f"{row_name(row)} {_change_text(row, 'changed in ')}" for row in listed[:5]]
        if count > 5:
            found.append(f"and {count - 5:,} more")
        return self.conclude(
            not count,
            "; ".join(found) or "none",
            expected={"except": self.exemptions},
            actual=listed,
            location={"subject": "state", "path": []} | given(packageId=self.package_id, namespace=self.namespace),
            operator="unchanged",
            differingRows=count,
        )

    @staticmethod
    def expected_text(result: CheckResult) -> str:
        return "no other change"

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        return "\n".join(f"{row_name(row)}: {_change_text(row)}" for row in result.actual)

    @staticmethod
    def locations(result: CheckResult) -> list[JsonObject]:
        return list(result.actual[:20])


def row_name(place: JsonObject) -> str:
    return f"{place.get('packageId')}.{place.get('namespace')}/{place.get('rowId')}"


def _change_text(difference: JsonObject, before_fields: str = "") -> str:
    whole_row = {"insert": "added", "delete": "deleted"}.get(difference["change"])
    return whole_row or before_fields + ", ".join(difference["fields"])
