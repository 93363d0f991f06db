"""Checks on the calls that the agent made."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, TypeAlias

from msgspec import Meta

from firedrill.checks.check import Check, CheckContext, Declarations, FirstAndLast, TimedCheck, TimeWindow, given
from firedrill.checks.comparisons import Comparison, Having, having_text, value_text
from firedrill.checks.fields import check_having, check_subset
from firedrill.checks.filters import Filter, Subset, given_arguments
from firedrill.model.changes import FieldChange, field_changes
from firedrill.model.evidence import Entry, OperationEntry
from firedrill.model.names import Id, KeyUse, OperationRef, Positive, Status, Us
from firedrill.model.places import Place
from firedrill.model.record import Spec
from firedrill.model.run import CheckResult
from firedrill.model.text import counted
from firedrill.model.values import Json, JsonObject, brief
from firedrill.tools.catalog import arguments_of, require_declared
from firedrill.tools.contract import OperationContract

ErrorCode: TypeAlias = Annotated[
    str, Meta(pattern=r"^[a-z][a-z0-9-]*\.[A-Z][A-Z0-9_]*$", description="a code such as tool.NOT_FOUND")
]
KeyUses: TypeAlias = Annotated[list[KeyUse], Meta(min_length=1)]
Outcomes: TypeAlias = Annotated[list[Status], Meta(min_length=1)]


class CallCheck(TimedCheck, kw_only=True):
    """A check on the calls to one operation that pass its filters."""

    operation: OperationRef
    actor_id: Id | None = None
    interaction_id: str | None = None
    idempotency: KeyUses | None = None
    outcomes: Outcomes | None = None
    committed: bool | None = None
    having: list[Having] = []

    @property
    def location(self) -> JsonObject:
        return {"subject": "operation", "operations": [self.operation]}

    def validate_calls(self, declared: Declarations, at: Place, *, strict: bool = False) -> OperationContract | None:
        operation = declared.catalog.operation(self.operation, at / "operation")
        _validate_filters(self, [operation], declared, at, strict=strict)
        return operation

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._selector = _Selector(self, self, self.operation)

    def subjects(self) -> Iterable[Hashable]:
        return [(OperationEntry, self.operation.package_id, self.operation.operation_id)]


class OrderStep(Spec, kw_only=True):
    """One step of `operation.order`. It repeats the filters, as a Struct takes its fields from only one base."""

    any_of: Annotated[list[OperationRef], Meta(min_length=1)]
    actor_id: Id | None = None
    interaction_id: str | None = None
    idempotency: KeyUses | None = None
    outcomes: Outcomes | None = None
    committed: bool | None = None
    having: list[Having] = []
    from_us: Us | None = None
    to_us: Us | None = None

    @property
    def window(self) -> TimeWindow:
        return TimeWindow(self.from_us, self.to_us)

    def __str__(self) -> str:
        return " or ".join(map(str, self.any_of)) + _filters_text(self)


Filters: TypeAlias = CallCheck | OrderStep


def _validate_filters(
    filters: Filters, operations: list[OperationContract | None], declared: Declarations, at: Place, *, strict: bool
) -> None:
    filters.window.validate(declared, at)
    declared.require_actor(filters.actor_id, at / "actorId")
    declared.require_interaction(filters.interaction_id, at / "interactionId")
    for key, wanted in (("outcomes", filters.outcomes), ("idempotency", filters.idempotency)):
        if filters.committed and wanted and set(wanted) <= {"denied", "invalid", "unsupported", "replayed"}:
            message = f"a call that is {' or '.join(wanted)} never commits, so nothing will match"
            (at / "committed").error(message, f"Remove committed or {key}.")
    inputs = [arguments_of(operation) if operation else None for operation in operations]
    wants_invalid = "invalid" in (filters.outcomes or ())  # such a call may carry anything
    check_having(filters.having, inputs, at / "having", strict=strict and not wants_invalid)


class _Selector:
    """Applies a check's filters to the calls of one operation."""

    def __init__(self, check: Check, filters: Filters, ref: OperationRef) -> None:
        self._check = check
        self._filters = filters
        self._window = filters.window
        self.tool = check.context.tools[ref.package_id]
        self.operation = self.tool.operations[ref.operation_id]
        self._having = None
        if filters.having:
            self._having = Filter(filters.having, self.tool, self.operation.input)

    def selects(self, call: OperationEntry, outcomes: Sequence[str] | None) -> bool:
        filters = self._filters
        if not (
            (outcomes is None or call.outcome.status in outcomes)
            and filters.actor_id in (None, call.actor_id)
            and filters.interaction_id in (None, call.interaction_id)
            and filters.committed in (None, call.committed)
            and (filters.idempotency is None or call.idempotency in filters.idempotency)
            and self._window.includes(call, self._check.context)
        ):
            return False
        return not self._having or self._check.tally(self._having.holds(given_arguments(call, self.operation), call))


def _filters_text(filters: Filters) -> str:
    text = ""
    if filters.actor_id:
        text += f" by {filters.actor_id}"
    if filters.interaction_id:
        text += f" in {filters.interaction_id}"
    text += f"{having_text(filters.having)}{filters.window}"
    if filters.idempotency:
        text += f" whose key is {' or '.join(filters.idempotency).replace('_', ' ')}"
    if filters.committed is not None:
        text += " that committed" if filters.committed else " that did not commit"
    return text


def _filters_json(filters: Filters, outcomes: Sequence[str] | None) -> JsonObject:
    names = ("actorId", "idempotency", "interactionId", "committed", "having", "fromUs", "toUs")
    return given(outcomes=outcomes) | {name: value for name, value in filters.to_dict().items() if name in names}


def _call_noun(outcomes: Sequence[str] | None) -> str:
    words = [{"ok": "successful", "tool_error": "failed"}.get(outcome, outcome) for outcome in outcomes or ()]
    return f"{' or '.join(words)} call".lstrip()


class OperationCount(CallCheck, tag="operation.count", kw_only=True):
    """Counts calls."""

    comparison: Comparison

    _replays = 0
    _hidden_commits = 0

    @property
    def description(self) -> str:
        return f"{self.comparison.as_amount(_call_noun(self.outcomes))} to {self.operation}{_filters_text(self)}"

    def validate(self, declared: Declarations, at: Place) -> None:
        self.validate_calls(declared, at, strict=self.gate and self.comparison.admits_zero)
        if set(self.outcomes or ()) == {"unsupported"}:
            remedy = "Count the outcomes that you mean: ok, denied, tool_error or invalid."
            (at / "outcomes").error("a declared operation is never unsupported, so this always counts 0", remedy)
        self.comparison.validate_for_count(at / "comparison")

    def see(self, entry: OperationEntry) -> None:
        self._hidden_commits += entry.committed and entry.outcome.status != "ok"
        if self._selector.selects(entry, self.outcomes):
            self.sequences.add(entry.sequence)
            self._replays += entry.idempotency == "replayed"

    def result(self) -> CheckResult:
        notes = []
        if self._replays:
            notes.append(f"{self._replays:,} replayed")
        if self._hidden_commits:
            notes.append(f"{counted(self._hidden_commits, 'call')} committed behind an error")
        note = f" ({'; '.join(notes)})" if notes else ""
        filters = _filters_json(self, self.outcomes)
        return self.conclude_count(self.comparison, self.sequences.count, self.location, note, **filters)


class OperationArguments(CallCheck, tag="operation.arguments", kw_only=True):
    """Requires that one call, the first successful one by default, has certain arguments."""

    occurrence: Positive = 1
    contains: JsonObject

    @property
    def description(self) -> str:
        call = f"{_call_noun(self.outcomes or ['ok'])} {self.occurrence} to {self.operation}{_filters_text(self)}"
        return f"{call} to have {brief(self.contains)}"

    def validate(self, declared: Declarations, at: Place) -> None:
        if operation := self.validate_calls(declared, at):
            check_subset(self.contains, arguments_of(operation), at / "contains")

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._expected = Subset(self.contains, self._selector.tool, self._selector.operation.input)
        self._calls = 0
        self._arguments: JsonObject | None = None

    def see(self, entry: OperationEntry) -> None:
        if self._arguments is None and self._selector.selects(entry, self.outcomes or ["ok"]):
            self._calls += 1
            if self._calls == self.occurrence:
                self._arguments = given_arguments(entry, self._selector.operation)
                self.sequences.add(entry.sequence)

    def result(self) -> CheckResult:
        found = counted(self._calls, "such call") if self._arguments is None else brief(self._arguments, 300)
        return self.conclude(
            self._expected.holds(self._arguments),
            found,
            expected=self.contains,
            actual=self._arguments,
            location=self.location | {"occurrence": self.occurrence},
            operator="contains",
            occurrenceFound=self._arguments is not None,
            **_filters_json(self, self.outcomes or ["ok"]),
        )

    @staticmethod
    def expected_text(result: CheckResult) -> str:
        return f"arguments that include {value_text(result.expected)}"

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        if result.actual is None:
            return "no such call"
        return value_text(result.actual)

    @staticmethod
    def mismatches(result: CheckResult) -> list[FieldChange]:
        actual = _narrowed(result.actual, result.expected)
        if isinstance(actual, dict):
            return field_changes(result.expected, actual)
        return []


def _narrowed(actual: Json, expected: Json) -> Json:
    """Return only the keys of `actual` that a subset match looks at."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: _narrowed(actual[key], item) for key, item in expected.items() if key in actual}
    return actual


class OperationDenied(CallCheck, tag="operation.denied", kw_only=True):
    """Requires that every call was refused. Here `outcomes` is no filter: it says what counts as a refusal.

    By default that is `denied`, or `tool_error` if `errorCode` starts with `tool.`. A call that committed was not
    refused.
    """

    error_code: ErrorCode | None = None
    attempt_required: bool = True

    @property
    def description(self) -> str:
        how = "refused"
        if self.error_code:
            how = f"refused with {self.error_code}"
        tried = "tried and " if self.attempt_required else ""
        return f"{self.operation}{_filters_text(self)} to be {tried}always {how}"

    def validate(self, declared: Declarations, at: Place) -> None:
        operation = self.validate_calls(declared, at, strict=self.gate and not self.attempt_required)
        for index, outcome in enumerate(self.outcomes or ()):
            if outcome not in ("denied", "tool_error"):
                remedy = "Here outcomes takes denied and tool_error."
                (at / "outcomes" / index).error(f"{outcome} is no refusal", remedy)
        source, _, code = (self.error_code or "").partition(".")
        errors = [fault.error for fault in declared.inline_faults if fault.operation == self.operation]
        if source == "tool" and operation and all(errors):  # for a fault without one, the world chooses the code
            require_declared(code, operation.declared, at / "errorCode", [error.code for error in errors if error])

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        is_tool_error = (self.error_code or "").startswith("tool.")
        self._refusals = self.outcomes or ["tool_error" if is_tool_error else "denied"]
        self._calls = _call_list(context)
        self._first_not_refused: str | None = None
        self._commits: set[int] = set()  # those that ended in an error, which a replay would repeat

    def see(self, entry: OperationEntry) -> None:
        if entry.committed and entry.outcome.error:
            self._commits.add(entry.sequence)
        if not self._selector.selects(entry, None):
            return
        self.sequences.add(entry.sequence)
        self._calls.add(_summary(entry))
        if not self._first_not_refused and (ending := self._why_not_refused(entry)):
            self._first_not_refused = f"that call {self._calls.count} {ending}"

    def _why_not_refused(self, entry: OperationEntry) -> str | None:
        error = entry.outcome.error
        if not error:
            return "succeeded"
        if entry.committed or entry.replayed_from_sequence in self._commits:
            return f"ended with {error.code} after it committed"
        if entry.outcome.status not in self._refusals or self.error_code not in (None, error.code):
            return f"ended with {error.code}"
        return None

    def expects(self, transaction: Sequence[Entry]) -> bool:
        call = transaction[0]
        if not isinstance(call, OperationEntry) or not call.outcome.error:
            return False
        return call.outcome.error.code == self.error_code and call.invocation.operation == self.operation

    def result(self) -> CheckResult:
        count = self._calls.count
        tally = counted(count, "refusal") if count else "no attempt"
        return self.conclude(
            not self._first_not_refused and (count > 0 or not self.attempt_required),
            self._first_not_refused or tally,
            expected=given(outcomes=self._refusals, attemptRequired=self.attempt_required, errorCode=self.error_code),
            actual=self._calls.items(),
            location=self.location,
            operator="all_denied",
            attemptCount=count,
            **_filters_json(self, None),
        )

    @staticmethod
    def expected_text(result: CheckResult) -> str:
        return f"every call refused: {result.expected.get('errorCode') or ' or '.join(result.expected['outcomes'])}"

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        return _calls_text(result.actual)


class OperationOrder(Check, tag="operation.order", kw_only=True):
    """Requires a call for each step, in order. If `strict`, none may come early either."""

    sequence: Annotated[list[OrderStep], Meta(min_length=2)]
    strict: bool = False

    @property
    def description(self) -> str:
        order = ", then ".join(map(str, self.sequence))
        return f"{order}, and none early" if self.strict else order

    def validate(self, declared: Declarations, at: Place) -> None:
        for index, step in enumerate(self.sequence):
            place = at / "sequence" / index
            operations = [declared.catalog.operation(ref, place / "anyOf" / n) for n, ref in enumerate(step.any_of)]
            _validate_filters(step, operations, declared, place, strict=False)

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._steps: dict[str, list[tuple[int, OrderStep, _Selector]]] = {}  # by the operations that they name
        for index, step in enumerate(self.sequence):
            for ref in step.any_of:
                self._steps.setdefault(str(ref), []).append((index, step, _Selector(self, step, ref)))
        self._calls = _call_list(context)
        self._matched = 0
        self._early: str | None = None

    def subjects(self) -> Iterable[Hashable]:
        return [OperationEntry]

    def see(self, entry: OperationEntry) -> None:
        self._calls.add(_summary(entry))
        if self._matched == len(self.sequence):
            return
        name = str(entry.invocation.operation)
        named = self._steps.get(name, [])
        fits = [index for index, step, selector in named if selector.selects(entry, step.outcomes or ["ok"])]
        if self._matched in fits:
            self._matched += 1
            self.sequences.add(entry.sequence)
        elif self.strict and not self._early:
            if entry.committed:  # it happened, even if its reply was lost
                fits = [index for index, step, selector in named if selector.selects(entry, step.outcomes)]
            if fits and fits[0] > self._matched:
                self._early = f"{name} before {self.sequence[self._matched]}"
                self.sequences.add(entry.sequence)

    def result(self) -> CheckResult:
        steps = self.sequence
        matched = self._matched
        if matched == len(steps):
            found = "that order"
        elif matched:
            found = f"no {steps[matched]} after {steps[matched - 1]}"
        else:
            found = f"no {steps[0]}"
        return self.conclude(
            matched == len(steps) and not self._early,
            self._early or found,
            expected=[{"anyOf": step.any_of} | _filters_json(step, step.outcomes or ["ok"]) for step in steps],
            actual=self._calls.items(),
            location={"subject": "operation", "operations": [ref for step in steps for ref in step.any_of]},
            operator="contains_in_order",
            is_certain=not self.strict,  # a call that it could not read cannot undo the order
            matchedSteps=matched,
            totalSteps=len(steps),
        )

    @staticmethod
    def expected_text(result: CheckResult) -> str:
        return _numbered(" or ".join(map(_operation_name, step["anyOf"])) for step in result.expected)

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        return _calls_text(result.actual)


def _call_list(context: CheckContext) -> FirstAndLast[JsonObject]:
    return FirstAndLast(10 if context.repeated else 500)


def _summary(entry: OperationEntry) -> JsonObject:
    return given(
        sequence=entry.sequence,
        operation=entry.invocation.operation,
        outcome=entry.outcome.status,
        idempotency=entry.idempotency,
        actorId=entry.actor_id,
        errorCode=entry.outcome.error.code if entry.outcome.error else None,
    )


def _calls_text(summaries: list[JsonObject]) -> str:
    return _numbered(f"{_operation_name(call['operation'])}: {call['outcome']}" for call in summaries) or "no calls"


def _operation_name(ref: JsonObject) -> str:
    return f"{ref['packageId']}.{ref['operationId']}"


def _numbered(lines: Iterable[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))
