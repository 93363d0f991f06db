"""Rules for checks. Above all: a check that names something wrongly must not be left to match nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from firedrill.model import checks
from firedrill.model.scenario import ActiveFault
from firedrill.source.reading.places import Place
from firedrill.source.resolving.catalog import Catalog, Described, arguments_of
from firedrill.source.resolving.starts import Situation
from firedrill.source.rules.comparisons import admits_zero, check_comparison, check_count, check_text_comparison
from firedrill.source.rules.fields import check_condition, check_path, check_subset
from firedrill.source.rules.manifest import require_declared
from firedrill.tools.contract import OperationContract


@dataclass
class CheckRules:
    """For the checks of one drill."""

    catalog: Catalog
    situation: Situation
    interaction_ids: Collection[str] | None  # None: not known, because of another mistake
    horizon_us: int

    def check(self, check: checks.CheckSpec, at: Place) -> None:
        if isinstance(check, checks.TimedCheck):
            self._window(check, at)
        match check:
            case checks.StateValue():
                self._state_value(check, at)
            case checks.StateCount():
                _check_row_filters(check, self.catalog.rows(check.package_id, check.namespace, at), at)
            case checks.StateUnchanged():
                self._state_unchanged(check, at)
            case checks.OperationOrder():
                self._order(check, at)
            case checks.CallCheck():
                self._calls(check, at)
            case checks.EventCount():
                payloads = self.catalog.payloads(check.event, at / "event")
                _check_having(check.having, [payloads], at, _passes_on_nothing(check))
            case checks.CallbackCount():
                self.catalog.callback(check.callback, at / "callback")
            case checks.FaultCount():
                self._fault_count(check, at)
            case checks.ReplyText():
                self._interaction(check.interaction_id, at)
                check_text_comparison(check.comparison, at / "comparison")
        if check.kind.endswith(".count"):
            check_count(check["comparison"], at / "comparison")

    def _state_value(self, check: checks.StateValue, at: Place) -> None:
        check_comparison(check.comparison, at / "comparison")
        if rows := self.catalog.rows(check.package_id, check.namespace, at):
            check_path(check.path, rows, at / "path")

    def _state_unchanged(self, check: checks.StateUnchanged, at: Place) -> None:
        if check.package_id and check.namespace:
            self.catalog.rows(check.package_id, check.namespace, at)
        elif check.package_id:
            self.catalog.contract(check.package_id, at)
        elif check.namespace:
            (at / "namespace").error('a namespace needs "packageId" beside it')
        for index, exemption in enumerate(check.exemptions):
            place = at / "except" / index
            if rows := self.catalog.rows(exemption.package_id, exemption.namespace, place):
                check_subset(exemption.where or {}, rows, place / "where")
                for position, field in enumerate(exemption.fields or ()):
                    check_path([field], rows, place / "fields" / position)

    def _order(self, check: checks.OperationOrder, at: Place) -> None:
        for index, step in enumerate(check.sequence):
            place = at / "sequence" / index
            found = [self.catalog.operation(ref, place / "anyOf" / n) for n, ref in enumerate(step.any_of)]
            self._window(step, place)
            self._call_filters(step, found, place)

    def _calls(self, check: checks.CallCheck, at: Place) -> None:
        operation = self.catalog.operation(check.operation, at / "operation")
        self._call_filters(check, [operation], at)
        if isinstance(check, checks.OperationCount) and set(check.outcomes or ()) == {"unsupported"}:
            remedy = "Count the outcomes that you mean: ok, denied, tool_error or invalid."
            (at / "outcomes").error("a declared operation is never unsupported, so this always counts 0", remedy)
        if isinstance(check, checks.OperationArguments) and operation:
            check_subset(check.contains, arguments_of(operation), at / "contains")
        if isinstance(check, checks.OperationDenied):
            self._refusal(check, operation, at)

    def _call_filters(
        self, calls: checks.CallCheck | checks.OrderStep, of: list[OperationContract | None], at: Place
    ) -> None:
        if calls.actor_id:
            self.situation.require_actor(calls.actor_id, at / "actorId")
        self._interaction(calls.interaction_id, at)
        _check_commitment(calls, at)
        strict = _passes_on_nothing(calls) and "invalid" not in (calls.outcomes or ())  # those may carry anything
        _check_having(calls.having, [arguments_of(operation) if operation else None for operation in of], at, strict)

    def _refusal(self, check: checks.OperationDenied, operation: OperationContract | None, at: Place) -> None:
        for index, outcome in enumerate(check.outcomes or ()):
            if outcome not in ("denied", "tool_error"):
                (at / "outcomes" / index).error(
                    f"{outcome} is no refusal", "Here outcomes takes denied and tool_error."
                )
        source, _, code = (check.error_code or "").partition(".")
        errors = [fault.error for fault in self._made_up_faults() if fault.operation == check.operation]
        if source == "tool" and operation and all(errors):  # for a fault without one, the world chooses the code
            require_declared(code, operation.declared, at / "errorCode", [error.code for error in errors if error])

    def _fault_count(self, check: checks.FaultCount, at: Place) -> None:
        if (tool := self.catalog.contract(check.package_id, at)) and self.situation.is_known:
            known = [fault.id for fault in tool.manifest.faults]
            known += [fault.fault_id for fault in self._made_up_faults() if fault.package_id == tool.id]
            if check.fault_id not in known:
                (at / "faultId").unknown(tool.id, "fault", check.fault_id, known)

    def _window(self, check: checks.TimedCheck | checks.OrderStep, at: Place) -> None:
        if check.from_us is not None and check.to_us is not None and check.from_us > check.to_us:
            (at / "fromUs").error("fromUs is later than toUs, so nothing can happen between them")
        elif (check.from_us or 0) > self.horizon_us:
            remedy = "It counts from the drill's start. Raise horizonUs, or settle.maxVirtualAdvanceUs."
            (at / "fromUs").error(f"the drill ends after {self.horizon_us:,} µs, so nothing happens this late", remedy)

    def _made_up_faults(self) -> list[ActiveFault]:
        return [fault for fault in self.situation.start.faults if fault.operation]

    def _interaction(self, id: str | None, at: Place) -> None:
        if id is not None and self.interaction_ids is not None and id not in self.interaction_ids:
            (at / "interactionId").unknown("the drill", "interaction", id, self.interaction_ids)


def _check_row_filters(check: checks.StateCount, rows: Described | None, at: Place) -> None:
    if rows and check.where:
        # A project from Firedrill 1.0 must still run, so on a manifest's rows an impossible value is only a warning.
        check_subset(check.where, rows, at / "where", strict=rows.is_typed and _passes_on_nothing(check))
    _check_having(check.having, [rows], at, _passes_on_nothing(check))


def _check_having(conditions: list[checks.Having], candidates: list[Described | None], at: Place, strict: bool) -> None:
    for index, condition in enumerate(conditions):
        check_comparison(condition.comparison, at / "having" / index / "comparison")
        if all(candidates):
            check_condition(condition, list(filter(None, candidates)), at / "having" / index, strict=strict)


def _passes_on_nothing(check: checks.CheckSpec | checks.CallCheck | checks.OrderStep) -> bool:
    """Then a filter that can match nothing is a false pass. Elsewhere the check fails, and says so itself."""
    if isinstance(check, checks.OperationDenied):
        return check.gate and not check.attempt_required
    return bool(check.get("gate")) and check["kind"].endswith(".count") and admits_zero(check["comparison"])


def _check_commitment(calls: checks.CallCheck | checks.OrderStep, at: Place) -> None:
    never = {"outcomes": {"denied", "invalid", "unsupported"}, "idempotency": {"replayed"}}
    for key, uncommitted in never.items():
        if calls.committed and calls[key] and set(calls[key]) <= uncommitted:
            message = f"a call that is {' or '.join(calls[key])} never commits, so nothing will match"
            (at / "committed").error(message, f"Remove committed or {key}.")
