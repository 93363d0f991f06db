"""Read what an agent did in a saved run, in a form that can be done again without it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from firedrill.model import evidence as e
from firedrill.model.errors import RECEIVER_MISSING, SECRET_MISSING, Problem
from firedrill.model.names import OperationRef
from firedrill.model.record import Record
from firedrill.model.run import Run
from firedrill.model.secrets import has_mask
from firedrill.model.values import JsonObject
from firedrill.reports.bundles.reading import ReportLike, read_entries
from firedrill.reports.bundles.retained import RetainedWorld
from firedrill.reports.bundles.verify import verify_report
from firedrill.world.outbox import CallbackReply

MASKED_BUNDLE = "Its retained world is gone, so the calls come from the bundle, where sensitive fields are masked."


class PlannedCall(Record):
    """Describes a call that a playback is to make."""

    number: int  # of the recorded call that it is, or was made from
    occasion: str  # the interaction that it belongs to or, between interactions, the delivery whose receiver made it
    actor_id: str
    operation: OperationRef
    arguments: JsonObject
    key: str | None = None
    unreadable: Problem | None = None


class OtherRequest(NamedTuple):
    """Holds a listing, a model call or a request that never became a call, to be recorded again as it was."""

    calls_before: int
    entry: e.ListingEntry | e.RejectedEntry | e.RequestEntry | e.ModelEntry


class RecordedRun:
    """Holds a saved run's calls and its receivers' replies. If `masked`, fields with sensitive names are hidden."""

    def __init__(self, run: Run, entries: Sequence[e.Entry], *, masked: bool = False) -> None:
        self.run = run
        self.entries = entries
        self.masked = masked
        self.calls: list[e.OperationEntry] = []
        self.planned_calls: list[PlannedCall] = []
        self.other_requests: list[OtherRequest] = []
        self.receivers: dict[str, bool] = {}  # those that were given, and whether with a secret
        self.replies: dict[str, CallbackReply] = {}  # by the occasion of each delivery
        self.last_replies: dict[str, CallbackReply] = {}  # by receiver
        self._delivery = ""
        for entry in entries:
            self._read(entry)

    @classmethod
    def load(cls, report: ReportLike, runs: Path) -> "RecordedRun":
        """Read a run from its retained world in `runs` if that is still there, and else from its bundle."""
        bundle = verify_report(report)
        world_file = runs / f"{bundle.result.identity.run_id}.sqlite"
        if world_file.exists():
            world = RetainedWorld(world_file)
            return cls(world.run, world.evidence)
        return cls(bundle.result, read_entries(bundle.directory), masked=bundle.manifest.redaction.applied)

    @property
    def uses_stores(self) -> bool:
        return e.StoreEntry in map(type, self.entries)

    @property
    def first_masked_call(self) -> PlannedCall | None:
        """The first call that cannot be made again as it was made."""
        return next((planned for planned in self.planned_calls if has_mask([planned.arguments, planned.key])), None)

    def _read(self, entry: e.Entry) -> None:
        if isinstance(entry, e.OperationEntry):
            self.calls.append(entry)
            call = entry.invocation
            occasion = entry.interaction_id or self._delivery
            planned = PlannedCall(
                len(self.calls), occasion, entry.actor_id, call.operation, call.arguments, call.idempotency_key
            )
            if entry.unreadable:  # the journal has no arguments that would give the same refusal
                planned.unreadable = entry.outcome.error
            self.planned_calls.append(planned)
        elif isinstance(entry, e.ListingEntry | e.RejectedEntry | e.RequestEntry | e.ModelEntry):
            self.other_requests.append(OtherRequest(len(self.calls), entry))
        elif isinstance(entry, e.CallbackEntry) and entry.attempt:
            self._read_delivery(entry, delivery_occasion(entry.delivery_id, entry.attempt))

    def _read_delivery(self, entry: e.CallbackEntry, occasion: str) -> None:
        code = entry.error.code if entry.error else None
        if code != RECEIVER_MISSING:
            self.receivers[entry.receiver_id] = self.receivers.get(entry.receiver_id, True) and code != SECRET_MISSING
        if entry.phase == "attempt_started":
            self._delivery = occasion
        elif occasion == self._delivery:
            reply = CallbackReply(0, entry.response, None if entry.response else entry.error)
            self.replies[occasion] = self.last_replies[entry.receiver_id] = reply


def delivery_occasion(delivery_id: str, attempt: int) -> str:
    return f"{delivery_id}/{attempt}"
