"""Reads what a saved run did to its workspace and its database, so that it can be done again without them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from msgspec import UNSET

from firedrill.model.baseline import Baseline
from firedrill.model.changes import RowKey
from firedrill.model.evidence import Entry, StateEntry, StoreEntry, touched_rows
from firedrill.model.scenario import Start
from firedrill.model.secrets import has_mask
from firedrill.model.values import JsonObject, equal
from firedrill.world.state import ChangedRow, StoreChanges

StoreEdits: TypeAlias = Mapping[str, list[StoreChanges]]  # by interaction


def row_name(key: RowKey) -> str:
    return f"{key[0]}.{key[1]}/{key[2]}"


def _transactions(entries: Sequence[Entry]) -> Iterator[tuple[StoreEntry, list[StateEntry]]]:
    for at, entry in enumerate(entries):
        if isinstance(entry, StoreEntry):
            yield entry, [row for row in entries[at : at + entry.transaction_size] if isinstance(row, StateEntry)]


def recorded_edits(entries: Sequence[Entry], baseline: Baseline) -> StoreEdits:
    """Return the recorded changes. Fields that the agent left alone have today's values, as after `DEFAULT now()`."""
    edits: dict[str, list[StoreChanges]] = defaultdict(list)
    starts: dict[RowKey, JsonObject | None] = {}
    for head, written in _transactions(entries):
        rows = []
        for entry in written:
            key = (entry.package_id, entry.namespace, entry.row_id)
            then = starts.setdefault(key, entry.before)
            rows.append(ChangedRow(*key, _rebased(entry.after, then, baseline.rows(key[:2]).get(entry.row_id))))
        edits[head.interaction_id or ""].append(StoreChanges(head.store, rows))
    return dict(edits)


def _rebased(after: JsonObject | None, then: JsonObject | None, today: JsonObject | None) -> JsonObject | None:
    if after is None or then is None or today is None:
        return after
    kept = {name: today[name] for name, value in after.items() if name in today and equal(value, then.get(name, UNSET))}
    return after | kept


def why_unfaithful(entries: Sequence[Entry], start: Start, baseline: Baseline) -> str | None:
    """Return why the recorded changes may not be those that the agent would make today, if they may not."""
    sources = {store.name: store.source_hash for store in start.stores}
    transactions = list(_transactions(entries))
    for head, _ in transactions:
        if sources.get(head.store) != head.source_hash:
            return f"The {head.store} has changed since the agent worked on it. Run the drill."
    for key, (before, after) in touched_rows(row for _, written in transactions for row in written).items():
        name = row_name(key)
        if has_mask([key[2], after]):
            return f"{name} holds a masked secret, so it was not written as the agent wrote it."
        if (before is None) == (key[2] in baseline.rows(key[:2])):
            return f"The rows that the SQL makes differ each time, and {name} is not as it was. Run the drill."
    return None
