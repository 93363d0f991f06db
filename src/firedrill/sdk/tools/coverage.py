"""Count how much of a Tool's manifest some evidence exercises."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from firedrill.model import evidence as e
from firedrill.model.manifest import Manifest, Operation
from firedrill.model.names import Status
from firedrill.model.record import Record

_EVENT_PHASES = ("emitted", "scheduled", "handled", "failed")
_CALLBACK_PHASES = ("queued", "delivered", "retry_scheduled", "failed")


class Violation(Record):
    """Names one way in which a Tool fell short in its suite."""

    code: str
    message: str
    subject: str | None = None


class ErrorCoverage(Record):
    """Counts how often a declared error was seen."""

    code: str
    observations: int


class OperationCoverage(Record):
    """Counts the calls to an operation, by how they ended."""

    operation_id: str
    attempts: int
    statuses: dict[str, int]
    declared_errors: list[ErrorCoverage]


class EventCoverage(Record):
    """Counts what happened to the events of one kind."""

    event_id: str
    emitted: int
    scheduled: int
    handled: int
    failed: int


class FaultCoverage(Record):
    """Counts how often a declared fault fired."""

    fault_id: str
    activations: int


class SubscriptionCoverage(Record):
    """Counts the deliveries to a subscription."""

    subscription_id: str
    deliveries: int
    failures: int


class CallbackCoverage(Record):
    """Counts the deliveries of a callback, by how they ended."""

    callback_id: str
    queued: int
    delivered: int
    retry_scheduled: int
    failed: int


class Coverage(Record):
    """Says how much of a Tool's manifest a suite exercised."""

    operations: list[OperationCoverage]
    events: list[EventCoverage]
    faults: list[FaultCoverage]
    subscriptions: list[SubscriptionCoverage]
    callbacks: list[CallbackCoverage]
    changed_state_namespaces: list[str]

    @classmethod
    def of(cls, tool: Manifest, entries: Iterable[e.Entry]) -> "Coverage":
        seen = Counter(fact[1:] for entry in entries for fact in _facts(entry) if fact[0] == tool.id)

        def counts(kind: str, id: str, *endings: str) -> list[int]:
            return [seen[kind, id, ending] for ending in endings]

        def operation(declared: Operation) -> OperationCoverage:
            id = declared.id
            statuses = {status: seen["operation", id, status] for status in get_args(Status)}
            errors = [ErrorCoverage(code, seen["error", id, f"tool.{code}"]) for code in declared.declared_errors]
            return OperationCoverage(id, sum(statuses.values()), statuses, errors)

        return cls(
            list(map(operation, tool.operations)),
            [EventCoverage(x.id, *counts("event", x.id, *_EVENT_PHASES)) for x in tool.events],
            [FaultCoverage(x.id, *counts("fault", x.id, "fired")) for x in tool.faults],
            [SubscriptionCoverage(x.id, *counts("handler", x.id, "handled", "failed")) for x in tool.subscriptions],
            [CallbackCoverage(x.id, *counts("callback", x.id, *_CALLBACK_PHASES)) for x in tool.callbacks],
            sorted(table.namespace for table in tool.state if seen["state", table.namespace, "changed"]),
        )

    def gaps(self) -> Iterator[Violation]:
        """Yield a violation for each thing that the Tool declares and the evidence never reached."""
        for call in self.operations:
            if not call.attempts:
                yield _gap("OPERATION", call.operation_id, "was never called")
            elif not call.statuses["ok"]:
                yield _gap("OPERATION_SUCCESS", call.operation_id, "never succeeded")
            missed = (error.code for error in call.declared_errors if not error.observations)
            yield from (_gap("DECLARED_ERROR", f"{call.operation_id}:{code}", "was never met") for code in missed)
        for event in self.events:
            if not (event.emitted or event.scheduled):
                yield _gap("EVENT", event.event_id, "was never emitted")
        for fault in self.faults:
            if not fault.activations:
                yield _gap("FAULT", fault.fault_id, "never fired")
        for subscription in self.subscriptions:
            if not subscription.deliveries:
                yield _gap("SUBSCRIPTION", subscription.subscription_id, "never ran")
        for callback in self.callbacks:
            if not callback.delivered:
                yield _gap("CALLBACK", callback.callback_id, "was never delivered")


def _gap(kind: str, subject: str, lack: str) -> Violation:
    noun = kind.removesuffix("_SUCCESS").lower().replace("_", " ")
    return Violation(f"{kind}_UNCOVERED", f"The {noun} {subject} {lack}.", subject)


def _facts(entry: e.Entry) -> Iterator[tuple[str | None, ...]]:
    """Yield what an entry exercised, each as a Tool, a kind of thing, its id, and what became of it."""
    match entry:
        case e.OperationEntry(invocation=call, outcome=outcome) if _is_the_tools_own(entry):
            yield call.operation.package_id, "operation", call.operation.operation_id, outcome.status
            if outcome.error:
                yield call.operation.package_id, "error", call.operation.operation_id, outcome.error.code
        case e.EventEntry():
            yield entry.event.package_id, "event", entry.event.event_id, entry.phase
            yield entry.handler_package_id, "handler", entry.subscription_id, entry.phase
        case e.FaultEntry():
            yield entry.package_id, "fault", entry.fault_id, "fired"
        case e.CallbackEntry():
            yield entry.callback.package_id, "callback", entry.callback.callback_id, entry.phase
        case e.StateEntry():
            yield entry.package_id, "state", entry.namespace, "changed"


def _is_the_tools_own(call: e.OperationEntry) -> bool:
    """Tell whether the Tool itself answered. What an override made up shows nothing about it."""
    return call.tool_override is None or call.tool_override.outcome == "original"
