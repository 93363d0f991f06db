"""A journal as people follow it: steps, each with the effects that it had."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct

from firedrill.model import evidence as e
from firedrill.model.changes import RowChange, row_change
from firedrill.model.secrets import has_mask
from firedrill.model.values import encode
from firedrill.model.wording import fields_text, one_line, pretty, span_text

MAX_EFFECTS = 20

_SEQUENCE = attrgetter("sequence")
_UNSEEN = (e.ClockEntry, e.RandomEntry)
_FAULT_TIMINGS = {
    "before": "refused the call before it ran",
    "after_commit": "raised an error after the call committed",
    "lost_reply": "lost the reply after the call committed",
    "hang": "left the call without an answer",
    "disconnect": "dropped the connection",
}


class Effect(Struct, gc=False):
    kind: str
    name: str = ""
    text: str = ""
    tone: str = ""  # good, warn, bad, or none
    row: RowChange | None = None


class Step(Struct, gc=False):
    """A call, or something that happened between calls."""

    position: int
    sequence: int
    virtual_time_us: int
    head: Effect  # for a call, `text` is its arguments
    effects: list[Effect]
    more_effects: int
    call: e.OperationEntry | None = None
    number: int = 0  # among the calls, from 1
    how: str = ""  # how the call ended: "committed, reply lost"
    repeats: int = 0  # the number of an earlier call that made the same write

    @property
    def arguments(self) -> str:
        return pretty(self.call.invocation.arguments) if self.call else ""

    @property
    def result(self) -> str:
        assert self.call
        error = self.call.outcome.error
        if error is None:
            return pretty(self.call.outcome.get("value"))
        issues = [issue.message for issue in error.issues if issue.message not in error.message]
        return "\n".join(
            [f"{error.code}: {error.message}", *issues[:10], pretty(error.details) if error.details else ""]
        )


class StepIndex:
    """Finds the steps in one pass, and describes only those that are asked for."""

    def __init__(self, entries: Sequence[e.Entry]) -> None:
        self.groups: list[list[e.Entry]] = []  # the entries of each step
        self.calls: list[e.OperationEntry] = []
        self._starts: list[int] = []
        transaction = None
        for entry in entries:
            if type(entry) is e.OperationEntry:
                self.calls.append(entry)
            elif type(entry) is not e.StateEntry and not _is_seen(entry):
                continue
            if entry.transaction_id == transaction:
                self.groups[-1].append(entry)
            else:
                transaction = entry.transaction_id
                self.groups.append([entry])
                self._starts.append(entry.sequence)

    def __len__(self) -> int:
        return len(self.groups)

    def positions(self, sequences: Iterable[int]) -> list[int]:
        """The steps that hold these entries."""
        found = ((bisect_right(self._starts, sequence) - 1, sequence) for sequence in sequences)
        return sorted({at for at, sequence in found if at >= 0 and sequence <= self.groups[at][-1].sequence})

    def number(self, sequence: int) -> int:
        return bisect_right(self.calls, sequence, key=_SEQUENCE)

    def steps(self, positions: Iterable[int]) -> list[Step]:
        return self.described((position, self.groups[position]) for position in positions)

    def described(self, groups: Iterable[tuple[int, list[e.Entry]]]) -> list[Step]:
        """Steps from their positions and entries, which a caller may have masked first."""
        writes: dict[bytes, int] = {}
        return [self._step(position, group, writes) for position, group in groups]

    def _step(self, position: int, group: list[e.Entry], writes: dict[bytes, int]) -> Step:
        first, *others = group  # a transaction's cause comes first
        effects = list(map(effect, others[:MAX_EFFECTS]))
        step = Step(position, first.sequence, first.virtual_time_us, effect(first), effects, len(others) - len(effects))
        if isinstance(first, e.OperationEntry):
            step.call, step.number = first, self.number(first.sequence)
            if e.StateEntry in map(type, others):
                earlier = writes.setdefault(encode((step.head.name, first.invocation.arguments)), step.number)
                step.repeats = earlier if earlier != step.number and not has_mask(first.invocation.arguments) else 0
            step.how = self._how(first, repeated=bool(step.repeats))
            step.head.tone = "warn" if step.repeats else step.head.tone
        return step

    def _how(self, call: e.OperationEntry, *, repeated: bool) -> str:
        parts = [ending(call)]
        if call.replayed_from_sequence:
            parts.append(f"replayed from #{self.number(call.replayed_from_sequence)}")
        if call.tool_override and call.tool_override.outcome != "original":
            parts.append(f"answered by override {call.tool_override.id}")
        if repeated and call.outcome.status == "ok":
            parts.append("no idempotency key" if call.idempotency == "not_requested" else "a new idempotency key")
        return ", ".join(parts)


def ending(call: e.OperationEntry) -> str:
    status, error = call.outcome.status, call.outcome.error
    if call.tool_defect:
        return "the Tool is broken"
    if status == "tool_error" and call.committed:
        return "committed, reply lost"
    if status == "tool_error":
        return f"error {error.code.removeprefix('tool.')}" if error else "error"
    return {"unsupported": "no such operation"}.get(status, status)


def _is_seen(entry: e.Entry) -> bool:
    if isinstance(entry, e.VerificationEntry):
        return entry.result.status != "passed" and entry.checkpoint_kind != "final"
    if isinstance(entry, e.LifecycleEntry):
        return entry.action != "world_created"
    return not isinstance(entry, _UNSEEN)


def effect(entry: e.Entry) -> Effect:
    match entry:
        case e.OperationEntry(invocation=call):
            tone = "good" if entry.outcome.status == "ok" else "warn" if entry.committed else "bad"
            return Effect("call", one_line(str(call.operation), 120), fields_text(call.arguments), tone)
        case e.StateEntry():
            row = row_change((entry.package_id, entry.namespace, entry.row_id), entry.before, entry.after)
            return Effect(row.change, f"{row.table}/{row.row_id}", row=row)
        case e.EventEntry():
            return Effect("event", str(entry.event), _event_text(entry), "bad" if entry.phase == "failed" else "")
        case e.CallbackEntry():
            tone = {"failed": "bad", "retry_scheduled": "warn"}.get(entry.phase, "")
            return Effect("callback", str(entry.callback), _callback_text(entry), tone)
        case e.FaultEntry():
            return Effect("fault", f"{entry.package_id}.{entry.fault_id}", _FAULT_TIMINGS[entry.timing], "warn")
        case e.FaultControlEntry():
            return Effect(
                "fault", f"{entry.package_id}.{entry.fault_id}", f"switched {'on' if entry.active else 'off'}"
            )
        case e.RejectedEntry():
            return Effect(
                "rejected", one_line(entry.request), f"{entry.reason} ({entry.protocol}, {entry.code})", "bad"
            )
        case e.ListingEntry():
            return Effect("listing", entry.actor_id, f"asked which operations there are ({entry.protocol})")
        case e.VerificationEntry(result=check):
            return Effect("invariant", check.assertion_id, f"{check.status}: {check.message}", "bad")
        case e.LifecycleEntry():
            return Effect("world", text=entry.action.removeprefix("world_"))
    return Effect(entry.kind)


def _event_text(entry: e.EventEntry) -> str:
    if entry.subscription_id:
        return f"{entry.phase} by {entry.handler_package_id}.{entry.subscription_id}"
    return f"{entry.phase}{_due(entry) if entry.phase == 'scheduled' else ''} {fields_text(entry.payload)}"


def _callback_text(entry: e.CallbackEntry) -> str:
    parts = [f"{entry.phase.replace('_', ' ')}{_due(entry)}", f"receiver {entry.receiver_id}"]
    parts += [f"attempt {entry.attempt}"] if entry.attempt else []
    parts += [f"{entry.request.method} {entry.request.path}"] if entry.request else []
    parts += [f"HTTP {entry.response.status} {one_line(entry.response.body, 120)}".strip()] if entry.response else []
    parts += [one_line(entry.error.message)] if entry.error else []
    return ", ".join(parts)


def _due(entry: e.EventEntry | e.CallbackEntry) -> str:
    wait = (entry.scheduled_for_us or 0) - entry.virtual_time_us
    return f" for {span_text(wait)} later" if wait > 0 else ""
