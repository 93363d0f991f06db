"""Define the entries for what happened inside a world: calls, rows, events, callbacks, faults and checks."""

from collections.abc import Hashable
from typing import Any, Literal

from msgspec import UNSET

from firedrill.model.changes import row_change
from firedrill.model.errors import RECEIVER_MISSING, Problem
from firedrill.model.evidence.base import BaseEntry, Description, Tone, TrajectoryPart
from firedrill.model.manifest import FaultTiming
from firedrill.model.names import CallbackPhase, CallbackRef, EventPhase, EventRef, KeyUse, OperationRef, Status
from firedrill.model.record import Record, shown
from firedrill.model.run import CheckpointKind, CheckResult
from firedrill.model.scenario import Scope
from firedrill.model.values import Json, JsonObject
from firedrill.model.wording import fields_text, one_line, pretty, span_text

_FAULT_TIMINGS = {
    "before": "refused the call before it ran",
    "after_commit": "raised an error after the call committed",
    "lost_reply": "lost the reply after the call committed",
    "lost_connection": "dropped the connection after the call committed",
    "hang": "left the call without an answer",
    "disconnect": "dropped the connection",
    "restart": "stopped the agent after the call committed, and started it again",
}


class Call(Record, gc=False):
    """What the agent asked for."""

    call_id: str
    correlation_id: str
    operation: OperationRef
    actor_binding_id: str
    arguments: JsonObject
    idempotency_key: str | None = None
    schema_version: int = shown(1)


class Outcome(Record, gc=False):
    """What the caller got back."""

    status: Status
    value: Json = UNSET
    error: Problem | None = None

    def describe(self) -> str:
        if self.error is None:
            return pretty(self.get("value"))
        error = self.error
        lines = [f"{error.code}: {error.message}"]
        lines += [issue.message for issue in error.issues if issue.message not in error.message][:10]
        if error.details:
            lines.append(pretty(error.details))
        return "\n".join(lines)


class OverrideUse(Record):
    """The Tool override that matched a call."""

    id: str
    scope: Scope
    outcome: Literal["return", "error", "original"]
    match_index: int


class OperationEntry(BaseEntry, tag="operation"):
    """The agent called an operation."""

    text_fields = ("tool_defect",)
    shows_contact = True

    invocation: Call
    actor_id: str
    outcome: Outcome
    idempotency: KeyUse
    committed: bool  # the handler did what was asked and its effects stayed, whatever the caller saw
    interaction_id: str | None = None
    wall_offset_ms: float | None = None
    replayed_from_sequence: int | None = None
    tool_override: OverrideUse | None = None
    unreadable: bool = False  # its request could not be read, so `arguments` may lack what the agent sent
    tool_defect: str | None = None  # the traceback or reason, when the Tool itself is broken

    @property
    def has_effects(self) -> bool:
        """Whether it brought anything else into the journal, such as a changed row or an event."""
        return self.transaction_size > 1

    def subject(self) -> Hashable:
        operation = self.invocation.operation
        return OperationEntry, operation.package_id, operation.operation_id

    def users_values(self) -> object:
        return self.invocation.arguments, self.invocation.idempotency_key, self.outcome, self.tool_defect

    def trajectory_part(self) -> TrajectoryPart:
        call = self.invocation
        outcome = self.outcome
        result = outcome.error.code if outcome.error else outcome.value
        override_id = self.tool_override.id if self.tool_override else None
        how = (self.idempotency, self.committed, override_id)
        return "call", self.virtual_time_us, self.actor_id, call.operation, call.arguments, outcome.status, result, how

    def is_trouble(self) -> bool:
        return self.outcome.status != "ok"

    def describe(self) -> Description:
        call = self.invocation
        description = Description("call", one_line(str(call.operation), 120), fields_text(call.arguments), "good")
        if self.is_trouble():
            description.tone = "warn" if self.committed else "bad"
        return description

    def panes(self) -> dict[str, str]:
        return {"Arguments": pretty(self.invocation.arguments), "What the agent got": self.outcome.describe()}

    def search_terms(self) -> tuple[Any, ...]:
        call = self.invocation
        error = self.outcome.error
        result = f"{self.ending()} {error.code}: {error.message}" if error else self.outcome.get("value")
        return str(call.operation), call.arguments, result, call.idempotency_key

    def ending(self) -> str:
        """Say in a few words how the call ended."""
        status = self.outcome.status
        error = self.outcome.error
        if self.tool_defect:
            return "the Tool is broken"
        if error and error.code == "tool.AGENT_RESTARTED":
            return "committed, then the agent was restarted"
        if status == "tool_error" and self.committed:
            return "committed, reply lost"
        if status == "tool_error":
            if not error:
                return "error"
            return f"error {error.code.removeprefix('tool.')}"
        if status == "unsupported":
            return "no such operation"
        return status


class StateEntry(BaseEntry, tag="state_change"):
    """A row was written."""

    text_fields = ("row_id",)

    package_id: str
    namespace: str
    row_id: str
    change: Literal["insert", "update", "delete"]
    before: JsonObject | None
    after: JsonObject | None

    def subject(self) -> Hashable:
        return StateEntry, self.package_id, self.namespace

    def users_values(self) -> object:
        return self.row_id, self.before, self.after

    def trajectory_part(self) -> TrajectoryPart:
        return "state", self.package_id, self.namespace, self.row_id, self.after

    def describe(self) -> Description:
        row = row_change((self.package_id, self.namespace, self.row_id), self.before, self.after)
        return Description(row.change, f"{row.table}/{row.row_id}", row=row)

    def search_terms(self) -> tuple[Any, ...]:
        return f"{self.package_id}.{self.namespace}/{self.row_id}", self.after


class StoreEntry(BaseEntry, tag="store"):
    """The agent used its workspace or its database in a turn. The rows that it left changed follow."""

    text_fields = ("summary",)
    shows_contact = True

    store: str
    source_hash: str
    summary: str
    interaction_id: str | None = None

    def describe(self) -> Description:
        return Description(self.store, one_line(self.summary, 300))


class EventEntry(BaseEntry, tag="event"):
    """An event was emitted or scheduled, or a subscriber handled it."""

    event: EventRef
    phase: EventPhase
    payload: JsonObject
    scheduled_event_id: str | None = None
    scheduled_for_us: int | None = None
    handler_package_id: str | None = None
    subscription_id: str | None = None

    def subject(self) -> Hashable:
        return EventEntry, self.event.package_id, self.event.event_id

    def users_values(self) -> object:
        return self.payload

    def trajectory_part(self) -> TrajectoryPart:
        at = self.virtual_time_us
        return "event", at, self.event, self.phase, self.payload, self.scheduled_for_us, self.subscription_id

    def is_trouble(self) -> bool:
        return self.phase == "failed"

    def describe(self) -> Description:
        if self.subscription_id:
            text = f"{self.phase} by {self.handler_package_id}.{self.subscription_id}"
        else:
            text = f"{self.phase}{_wait_text(self)} {fields_text(self.payload)}"
        return Description("event", str(self.event), text, "bad" if self.is_trouble() else "")

    def search_terms(self) -> tuple[Any, ...]:
        return f"event {self.event}", self.phase, self.subscription_id, self.payload


class SentRequest(Record):
    """The request of one attempt to deliver a callback."""

    method: str
    path: str
    body_hash: str
    body_bytes: int
    idempotency_key: str
    signature: JsonObject


class ReceivedResponse(Record):
    """A receiver's answer to a callback."""

    status: int
    body: str
    body_hash: str
    body_bytes: int


class CallbackEntry(BaseEntry, tag="callback"):
    """The delivery of a callback entered a new phase."""

    text_fields = ("idempotency_key",)

    callback: CallbackRef
    delivery_id: str
    receiver_id: str
    event: EventRef
    phase: CallbackPhase
    idempotency_key: str
    attempt: int | None = None
    scheduled_for_us: int | None = None
    request: SentRequest | None = None
    response: ReceivedResponse | None = None
    error: Problem | None = None
    duration_ms: float | None = None
    is_repeat: bool = False  # it was delivered before, and the drill has it sent twice

    def subject(self) -> Hashable:
        return CallbackEntry, self.callback.package_id, self.callback.callback_id

    def trajectory_part(self) -> TrajectoryPart:
        http_status = self.response.status if self.response else None
        error_code = self.error.code if self.error else None
        ending = (http_status, error_code)
        return "callback", self.virtual_time_us, self.delivery_id, self.callback, self.phase, self.attempt, ending

    def trajectory_stream(self) -> str:
        return self.delivery_id

    @property
    def has_no_receiver(self) -> bool:
        """Whether it was never sent because the run has no address for it, as in most runs."""
        return self.error is not None and self.error.code == RECEIVER_MISSING

    def is_trouble(self) -> bool:
        if self.has_no_receiver:
            return False
        return self.is_repeat or self.phase in ("failed", "retry_scheduled", "held_back")

    def describe(self) -> Description:
        if self.has_no_receiver:
            return Description(
                "callback", str(self.callback), f"not sent, as receiver {self.receiver_id} has no address"
            )
        parts = [self.phase.replace("_", " ") + _wait_text(self), f"receiver {self.receiver_id}"]
        if self.is_repeat:
            parts.append("a duplicate")
        if self.attempt:
            parts.append(f"attempt {self.attempt}")
        if self.request:
            parts.append(f"{self.request.method} {self.request.path}")
        if self.response:
            parts.append(f"HTTP {self.response.status} {one_line(self.response.body, 120)}".strip())
        if self.error:
            parts.append(one_line(self.error.message))
        tones: dict[str, Tone] = {"failed": "bad", "retry_scheduled": "warn", "held_back": "warn"}
        return Description("callback", str(self.callback), ", ".join(parts), tones.get(self.phase, ""))


class FaultEntry(BaseEntry, tag="fault"):
    """A fault fired on a call."""

    package_id: str
    fault_id: str
    operation: OperationRef
    timing: FaultTiming
    error_code: str

    def subject(self) -> Hashable:
        return FaultEntry, self.package_id, self.fault_id

    def trajectory_part(self) -> TrajectoryPart:
        return "fault", self.package_id, self.fault_id, self.timing

    def describe(self) -> Description:
        return Description("fault", f"{self.package_id}.{self.fault_id}", _FAULT_TIMINGS[self.timing], "warn")


class FaultControlEntry(BaseEntry, tag="fault_control"):
    """A harness switched a fault on or off."""

    package_id: str
    fault_id: str
    previously_active: bool
    active: bool

    def trajectory_part(self) -> TrajectoryPart:
        return "fault_control", self.package_id, self.fault_id, self.active

    def describe(self) -> Description:
        text = "switched on" if self.active else "switched off"
        return Description("fault", f"{self.package_id}.{self.fault_id}", text)


class RandomEntry(BaseEntry, tag="random"):
    """A Tool drew a random number."""

    package_id: str
    draw: int
    value: str

    def trajectory_part(self) -> TrajectoryPart:
        return "random", self.package_id, self.value

    def is_shown(self) -> bool:
        return False


class ClockEntry(BaseEntry, tag="clock"):
    """Virtual time moved on."""

    from_us: int
    to_us: int
    reason: Literal["explicit", "scheduled_work"]

    def users_values(self) -> object:
        return None

    def trajectory_part(self) -> TrajectoryPart:
        return "clock", self.to_us

    def is_shown(self) -> bool:
        return False


class LifecycleEntry(BaseEntry, tag="lifecycle"):
    """The world was created or reset."""

    action: Literal["world_created", "world_reset"]
    world_instance_id: str
    details: JsonObject

    def is_shown(self) -> bool:
        return self.action != "world_created"

    def describe(self) -> Description:
        return Description("world", text=self.action.removeprefix("world_"))


class VerificationEntry(BaseEntry, tag="verification"):
    """A check was evaluated. Timelines show only the invariants that did not hold."""

    checkpoint_id: str
    checkpoint_kind: CheckpointKind
    result: CheckResult
    interaction_id: str | None = None

    def users_values(self) -> object:
        return self.result

    def trajectory_part(self) -> TrajectoryPart:
        return "check", self.checkpoint_id, self.result.assertion_id, self.result.status

    def is_shown(self) -> bool:
        return self.is_trouble() and self.checkpoint_kind != "final"

    def is_trouble(self) -> bool:
        return self.result.status != "passed"

    def describe(self) -> Description:
        check = self.result
        return Description("invariant", check.assertion_id, f"{check.status}: {check.message}", "bad")


def _wait_text(entry: EventEntry | CallbackEntry) -> str:
    wait_us = (entry.scheduled_for_us or 0) - entry.virtual_time_us
    if wait_us > 0:
        return f" for {span_text(wait_us)} later"
    return ""
