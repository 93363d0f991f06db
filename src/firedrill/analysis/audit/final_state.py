"""Describe the world as an attempt left it, which tells a wrong behaviour from a harmless one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from firedrill.analysis.playback import Playback
from firedrill.analysis.recording import PlannedCall
from firedrill.checks.reading import Path
from firedrill.episode.attempt import Sealed
from firedrill.model.changes import RowKey
from firedrill.model.evidence import Entry, EventEntry, OperationEntry, StateEntry
from firedrill.model.run import Verdict, worst
from firedrill.model.values import Json, JsonObject, encode_sorted


def leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if not isinstance(value, dict | list):
        yield path, value
        return
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*path, step))


def has_effects(transaction: Sequence[Entry]) -> bool:
    return any(isinstance(entry, StateEntry | EventEntry) for entry in transaction)


class FinalState:
    """Holds the rows, events and check results that one playback left."""

    def __init__(self, playback: Playback, sealed: Sealed) -> None:
        self.run = sealed.run
        self.entries = sealed.entries
        self.passed = sealed.run.verdict == "passed"
        self.made = playback.transactions(sealed.entries)
        self.rows: dict[RowKey, JsonObject | None] = {
            (row.package_id, row.namespace, row.row_id): row.value for row in sealed.rows
        }
        self.events = [e for e in self.entries if isinstance(e, EventEntry) and e.phase in ("emitted", "scheduled")]
        self.edits = playback.edits
        self.stores = {store.name for store in playback.attempt.world.start.stores}
        self.baseline = playback.attempt.world.baseline

    def at_start(self, key: RowKey) -> JsonObject | None:
        return self.baseline.rows(key[:2]).get(key[2])

    def row(self, key: RowKey) -> JsonObject | None:
        if key in self.rows:
            return self.rows[key]
        return self.at_start(key)

    @cached_property
    def writes(self) -> list[PlannedCall]:
        return [planned for planned, transaction in self.made if has_effects(transaction)]

    @cached_property
    def world(self) -> bytes:
        """Return a key that is equal for attempts that left the same rows and events, in whatever order."""
        events = sorted(encode_sorted([e.event, e.phase, e.payload, e.scheduled_for_us]) for e in self.events)
        return encode_sorted([list(self.rows.items()), events])

    @cached_property
    def contents(self) -> Counter[bytes]:
        """Count the values in `world`, without what the order of calls decides: list positions and new ids."""
        rows = [(key if self.at_start(key) else key[:2], row) for key, row in self.rows.items()]
        holders = [*rows, *(((str(event.event), event.phase), event.payload) for event in self.events)]
        return Counter(
            encode_sorted([holder, [step for step in path if isinstance(step, str)], leaf])
            for holder, value in holders
            for path, leaf in leaves(value)
        )

    @cached_property
    def statuses(self) -> dict[int, str]:
        """Return how each call ended, by its number."""
        return {m.number: first.outcome.status for m, (first, *_) in self.made if isinstance(first, OperationEntry)}

    @cached_property
    def checks(self) -> dict[str, Verdict]:
        """Return how each check ended. A Python check has a result for each assert, with its line after a colon."""
        found: dict[str, Verdict] = {}
        for result in self.run.assertion_results:
            id = result.assertion_id.partition(":")[0]
            found[id] = worst([result.status, found.get(id, "passed")])
        return found
