"""This module finds the ways in which each call of a clean run can fail."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from firedrill.analysis.base import numbered
from firedrill.analysis.playback import Playback
from firedrill.analysis.recording import RecordedRun
from firedrill.episode.attempt import Job
from firedrill.model.evidence import Entry, FaultEntry, OperationEntry
from firedrill.model.manifest import COMMITTING_TIMINGS, FaultError, FaultTiming, Manifest
from firedrill.model.names import OperationRef
from firedrill.model.scenario import ActiveFault, Start
from firedrill.model.signal import AbortSignal
from firedrill.model.values import MAX_SAFE_INTEGER
from firedrill.runner.context import RunContext

# What needs no declaration. The last two are tried only on request: a hang lasts until the agent gives up.
TIMINGS: dict[str, FaultTiming] = {
    "refused": "before",
    "lost-reply": "lost_reply",
    "lost-connection": "lost_connection",
    "disconnect": "disconnect",
    "hang": "hang",
}
_ON_REQUEST = ("disconnect", "hang")


class FailureMode(NamedTuple):
    """Describes one way to make a call fail."""

    name: str  # one of TIMINGS, or a declared fault such as shop.busy
    timing: FaultTiming
    error: FaultError | None = None


class CleanCall(NamedTuple):
    """Holds a call of the clean run. `on_call` is None if no fault can be aimed at it, and `why_not` then says why."""

    number: int
    entry: OperationEntry
    on_call: int | None
    why_not: str = ""
    own_fault: FaultTiming | None = None  # of the drill's fault that it met

    @property
    def operation(self) -> OperationRef:
        return self.entry.invocation.operation

    @property
    def has_effects(self) -> bool:
        return self.entry.transaction_size > 1

    def cell_id(self, failure: FailureMode) -> str:
        return f"{self.operation}:{self.on_call}:{failure.name}"

    def can_meet(self, failure: FailureMode) -> bool:
        """Say whether a failure applies. Only a commit's reply is lost; the drill's fault can only be put off."""
        if failure.timing == "lost_connection" and not self.has_effects:  # it would be the same as `disconnect`
            return False
        if failure.timing in COMMITTING_TIMINGS:
            return self.entry.committed and not self.own_fault
        return failure.timing != self.own_fault

    def fault(self, failure: FailureMode, start: Start, manifest: Manifest) -> ActiveFault:
        """Make a new fault for this call, which counts one operation's calls and leaves the drill's faults alone."""
        taken = {fault.fault_id for fault in start.faults} | {fault.id for fault in manifest.faults}
        ahead = "a-" if start.faults else ""  # of two faults that are ready, the lowest id fires
        name = f"{ahead}sweep-{failure.name.rpartition('.')[2][:80].rstrip('-_')}"
        fault_id = next(one for one in numbered(name) if one not in taken)
        return ActiveFault(manifest.id, fault_id, self.on_call, None, self.operation, failure.timing, failure.error)


def failure_names(manifests: Sequence[Manifest]) -> list[str]:
    return [*TIMINGS, *(f"{tool.id}.{fault.id}" for tool in manifests for fault in tool.faults)]


def failures_of(operation: OperationRef, manifest: Manifest, wanted: Sequence[str]) -> list[FailureMode]:
    declared = [fault for fault in manifest.faults if operation.operation_id in fault.applies_to]
    known = [FailureMode(*pair) for pair in TIMINGS.items()]
    known += [FailureMode(f"{manifest.id}.{fault.id}", fault.timing, fault.error) for fault in declared]
    if wanted:
        return [failure for failure in known if failure.name in wanted]
    return [failure for failure in known if failure.name not in _ON_REQUEST]


def clean_calls(context: RunContext, job: Job, recording: RecordedRun, cancel: AbortSignal) -> Iterator[CleanCall]:
    numbers = _numbers_for_faults(context, job, recording, cancel)
    faults = {entry.transaction_id: entry.timing for entry in recording.entries if isinstance(entry, FaultEntry)}
    for number, entry in enumerate(recording.calls, 1):
        if number in numbers:
            yield CleanCall(number, entry, numbers[number], own_fault=faults.get(entry.transaction_id))
        elif entry.idempotency == "replayed":
            yield CleanCall(number, entry, None, "it is answered from its idempotency key")
        elif entry.tool_override:
            yield CleanCall(number, entry, None, f"it is answered by the override {entry.tool_override.id}")
        else:
            yield CleanCall(number, entry, None, f"it never reaches the Tool ({entry.ending()})")


def _numbers_for_faults(context: RunContext, job: Job, recording: RecordedRun, cancel: AbortSignal) -> dict[int, int]:
    """Find the `onCall` of each call. Only a world knows which calls count, so ask faults that never fire."""
    start = context.build.start(drill_id=job.identity.drill_id)
    operations = [planned.operation for planned in recording.planned_calls]
    probes = {str(op): ActiveFault(op.package_id, f"?{op}", MAX_SAFE_INTEGER, None, op, "before") for op in operations}
    start = replace(start, faults=[*start.faults, *probes.values()])
    playback = Playback(context, replace(job, start=start), recording, cancel)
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
