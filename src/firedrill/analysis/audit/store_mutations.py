"""Make wrong behaviours that are one row away from what a passing run did to its workspace and its database."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from firedrill.analysis.audit.final_state import FinalState
from firedrill.analysis.audit.mutations import Mutant, near_misses
from firedrill.analysis.stores import StoreEdits, row_name
from firedrill.model.changes import RowKey, changed_fields
from firedrill.model.names import Table
from firedrill.model.scenario import DATABASE, SCHEMA_TABLE, WORKSPACE
from firedrill.world.state import ChangedRow, StoreChanges

ROWS_TRIED = 3  # of each table
FIELDS_TRIED = 10

# These follow from a row's id or from its other fields, so an agent cannot get them wrong alone.
_DERIVED = {WORKSPACE: {"folder", "kind", "mode", "path", "size"}, DATABASE: set[str]()}


def store_mutants(good: FinalState) -> Iterator[Mutant]:
    """Yield mutants that make the good run's calls, and leave out, spoil or add one change."""
    planned_calls = [planned for planned, _ in good.made]
    written: dict[Table, list[RowKey]] = defaultdict(list)
    for key in good.rows:
        if key[0] in good.stores and key[:2] != (DATABASE, SCHEMA_TABLE):
            written[key[:2]].append(key)
    for key in (key for keys in written.values() for key in keys[:ROWS_TRIED]):
        name = row_name(key)
        before = good.at_start(key)
        after = good.rows[key]
        yield Mutant("dropped", f"Leaves {name} as it was", planned_calls, edits=_with(good, ChangedRow(*key, before)))
        if not after:
            continue
        fields = [field for field in changed_fields(before or {}, after) if field not in _DERIVED[key[0]]]
        for field in fields[:FIELDS_TRIED]:
            if str(after.get(field)) == key[2]:  # a new row's key, which no check should depend on
                continue
            for value in islice(near_misses(after.get(field)), 1):
                edits = _with(good, ChangedRow(*key, after | {field: value}))
                yield Mutant("altered", f"Gets {field} wrong in {name}", planned_calls, edits=edits)
    for table, rows in good.baseline.tables.items():
        if table[0] in good.stores and table != (DATABASE, SCHEMA_TABLE):
            others = ((*table, row_id) for row_id in rows if (*table, row_id) not in good.rows)
            for key in islice(others, 1):
                yield Mutant(
                    "stray", f"Also deletes {row_name(key)}", planned_calls, edits=_with(good, ChangedRow(*key, None))
                )


def _with(good: FinalState, row: ChangedRow) -> StoreEdits:
    """Return the good run's changes with this one in place of any others to its row."""

    def without(changes: StoreChanges) -> StoreChanges:
        return replace(changes, rows=[other for other in changes.rows if replace(other, value=row.value) != row])

    edits = {turn: list(map(without, changes)) for turn, changes in good.edits.items()}
    last = good.run.interactions[-1].interaction_id
    return edits | {last: [*edits.get(last, []), StoreChanges(row.package_id, [row])]}
