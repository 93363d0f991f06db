"""A sweep makes each call of a run fail, in each way that it can."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from firedrill.analysis.base import numbered
from firedrill.analysis.sweep.change import CALLS, Change, Finding, Place, SweptRun, allowing_repeats
from firedrill.episode.attempt import Job
from firedrill.model.errors import UsageError, not_found
from firedrill.model.evidence import Entry, FaultEntry, OperationEntry
from firedrill.model.manifest import COMMITTING_TIMINGS, FaultError, FaultTiming, Manifest
from firedrill.model.names import OperationRef
from firedrill.model.scenario import ActiveFault, Start
from firedrill.model.values import MAX_SAFE_INTEGER, JsonObject
from firedrill.source.drill import Drill

# What needs no declaration. The last three are tried only on request: a hang lasts until the agent gives up.
TIMINGS: dict[str, FaultTiming] = {
    "refused": "before",
    "lost-reply": "lost_reply",
    "lost-connection": "lost_connection",
    "disconnect": "disconnect",
    "hang": "hang",
    "restart": "restart",
}
_ON_REQUEST = ("disconnect", "hang", "restart")


class FailureMode(NamedTuple):
    """Describes one way to make a call fail."""

    name: str  # one of TIMINGS, or a declared fault such as shop.busy
    timing: FaultTiming
    error: FaultError | None = None

    def fault(self, operation: OperationRef, on_call: int | None, start: Start, manifest: Manifest) -> ActiveFault:
        """Make a new fault for a call, which counts one operation's calls and leaves the drill's faults alone."""
        taken = {fault.fault_id for fault in start.faults} | {fault.id for fault in manifest.faults}
        ahead = "a-" if start.faults else ""  # of two faults that are ready, the lowest id fires
        name = f"{ahead}sweep-{self.name.rpartition('.')[2][:80].rstrip('-_')}"
        fault_id = next(one for one in numbered(name) if one not in taken)
        return ActiveFault(manifest.id, fault_id, on_call, None, operation, self.timing, self.error)


class SweptCall(NamedTuple):
    """Holds a call of a run. `on_call` is None if no fault can be aimed at it, and `why_not` then says why."""

    number: int
    entry: OperationEntry
    on_call: int | None
    why_not: str = ""
    own_fault: FaultTiming | None = None  # of the drill's fault that it met

    @property
    def operation(self) -> OperationRef:
        return self.entry.invocation.operation

    def can_meet(self, failure: FailureMode) -> bool:
        """Say whether a failure applies. Only a commit's reply is lost; the drill's fault can only be put off."""
        if failure.timing == "lost_connection" and not self.entry.has_effects:  # it would be the same as `disconnect`
            return False
        if failure.timing == "restart":
            return self.entry.committed and self.entry.has_effects and self.entry.interaction_id is not None
        if failure.timing in COMMITTING_TIMINGS:
            return self.entry.committed and not self.own_fault
        return failure.timing != self.own_fault


class AddedFault(Change):
    """Adds one fault to those of the drill."""

    fault: ActiveFault

    can_deepen: ClassVar[bool] = True

    def alter(self, job: Job) -> None:
        assert job.start
        job.start = replace(job.start, faults=[*job.start.faults, self.fault])

    def saved(self, drill: Drill) -> Drill:
        return replace(drill, faults=[*drill.faults, self.fault])


class CallFault(AddedFault, tag="fault"):
    """Makes one call fail in one way."""

    call: int | None  # None for a second fault, whose call the clean run does not have
    failure: str

    columns: ClassVar[Sequence[str]] = tuple(TIMINGS)

    @classmethod
    def fault_names(cls, tools: Sequence[Manifest]) -> list[str]:
        return [*TIMINGS, *(f"{tool.id}.{fault.id}" for tool in tools for fault in tool.faults)]

    @classmethod
    def propose(cls, run: SweptRun, wanted: Sequence[str]) -> Iterator["CallFault"]:
        """Yield the faults of calls that wrote first, since a limit must not cut those."""
        if not (wanted or run.scope.tries_defaults):
            return
        calls = [call for call in swept_calls(run) if call.on_call]
        for call in sorted(calls, key=lambda call: not call.entry.has_effects):
            manifest = run.context.build.manifests[call.operation.package_id]
            for failure in filter(call.can_meet, _failures_of(call.operation, manifest, wanted)):
                name = f"{call.operation}:{call.on_call}:{failure.name}"
                fault = failure.fault(call.operation, call.on_call, run.start, manifest)
                yield cls(fault, call.number, failure.name, id=name).swept_from(run)

    @classmethod
    def named_after(cls, clean: SweptRun, earlier: Sequence[Change], name: str) -> "CallFault":
        target, number, failure = name.split(":")
        tools = clean.context.build.tools
        known = {operation.name: operation.ref for tool in tools.values() for operation in tool.operations.values()}
        if target not in known:
            raise not_found("operation", target, known)
        operation = known[target]
        manifest = tools[operation.package_id].manifest
        modes = _failures_of(operation, manifest, [failure])
        if not (modes and re.fullmatch(r"[1-9][0-9]{0,8}", number)):
            raise UsageError(f'"{name}" names no call of {target}, or no way in which it can fail.')
        job = replace(clean.job, drill=clean.drill, start=clean.start)
        for change in earlier:
            change.alter(job)
        assert job.start
        fault = modes[0].fault(operation, int(number), job.start, manifest)
        return cls(fault, None, failure, id=name).swept_from(clean)

    def swept_from(self, run: SweptRun) -> "CallFault":
        self._clean_replies: JsonObject = run.clean_replies if self._is_restart else {}
        return self

    def alter(self, job: Job) -> None:
        assert job.drill
        super().alter(job)
        job.drill = self._allowing_repeats(job.drill)

    def saved(self, drill: Drill) -> Drill:
        return self._allowing_repeats(super().saved(drill))

    def was_reached(self, run: SweptRun) -> bool:
        return f"{self.fault.package_id}.{self.fault.fault_id}" in run.attempt.run.fired_faults

    def judge(self, run: SweptRun) -> Finding | None:
        if self._is_restart and any(target.keeps_memory for target in run.targets):
            run.caveats["a restart that loses memory"] = "a function or a service keeps it, so run it as a command too"
        return None

    def _allowing_repeats(self, drill: Drill) -> Drill:
        return allowing_repeats(drill, "restarts", self._clean_replies) if self._is_restart else drill

    @property
    def _is_restart(self) -> bool:
        return self.fault.timing == "restart"

    @property
    def clean_runs(self) -> int:
        return 2 if self._is_restart else 1

    @property
    def place(self) -> Place:
        return Place(CALLS, self.call or self.target, self.failure)

    @property
    def target(self) -> str:
        if self.call is None:
            return f"{self.fault.operation} #{self.fault.on_call}"
        return f"call #{self.call}"

    @property
    def title(self) -> str:
        return f"{self.target}, {self.failure}"

    @property
    def summary(self) -> str:
        return f"{self.failure} on {self.fault.operation}"

    @property
    def slug(self) -> str:
        name = self.failure.rpartition(".")[2]
        return f"{name}-call-{self.call}" if self.call else f"then-{name}"


def _failures_of(operation: OperationRef, manifest: Manifest, wanted: Sequence[str]) -> list[FailureMode]:
    declared = [fault for fault in manifest.faults if operation.operation_id in fault.applies_to]
    known = [FailureMode(*pair) for pair in TIMINGS.items()]
    known += [FailureMode(f"{manifest.id}.{fault.id}", fault.timing, fault.error) for fault in declared]
    if wanted:
        return [failure for failure in known if failure.name in wanted]
    return [failure for failure in known if failure.name not in _ON_REQUEST]


def swept_calls(run: SweptRun) -> Iterator[SweptCall]:
    recording = run.recording
    numbers = _numbers_for_faults(run)
    faults = {entry.transaction_id: entry.timing for entry in recording.entries if isinstance(entry, FaultEntry)}
    for number, entry in enumerate(recording.calls, 1):
        if number in numbers:
            yield SweptCall(number, entry, numbers[number], own_fault=faults.get(entry.transaction_id))
        elif entry.idempotency == "replayed":
            yield SweptCall(number, entry, None, "it is answered from its idempotency key")
        elif entry.tool_override:
            yield SweptCall(number, entry, None, f"it is answered by the override {entry.tool_override.id}")
        else:
            yield SweptCall(number, entry, None, f"it never reaches the Tool ({entry.ending()})")


def _numbers_for_faults(run: SweptRun) -> dict[int, int]:
    """Find the `onCall` of each call. Only a world knows which calls count, so ask faults that never fire."""
    operations = [planned.operation for planned in run.recording.planned_calls]
    probes = {str(op): ActiveFault(op.package_id, f"?{op}", MAX_SAFE_INTEGER, None, op, "before") for op in operations}
    start = replace(run.start, faults=[*run.start.faults, *probes.values()])
    playback = run.playback(start=start)
    world = playback.attempt.world
    first_at = dict[tuple[str, int], int]()

    def note(transaction: Sequence[Entry]) -> None:
        if isinstance(entry := transaction[0], OperationEntry):
            operation = entry.invocation.operation
            seen = world.faults.armed[operation.package_id, f"?{operation}"].seen
            first_at.setdefault((str(operation), seen), entry.sequence)

    world.journal.listeners.append(note)
    playback.play().seal()
    counted = {sequence: seen for (_, seen), sequence in first_at.items() if seen}
    return {planned.number: counted[sequence] for planned, sequence in playback.made if sequence in counted}
