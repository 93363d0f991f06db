"""Page through the rows of a world at one moment, and search them."""

from collections.abc import Sequence
from math import ceil
from typing import TypeVar

from msgspec import Struct

from firedrill.model.baseline import Baseline
from firedrill.model.changes import RowChange, row_change
from firedrill.model.evidence import Entry
from firedrill.model.manifest import Manifest
from firedrill.model.names import Table
from firedrill.model.redaction import Redactor, declared_names
from firedrill.model.values import JsonObject, brief, encode
from firedrill.model.wording import one_line
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.source.build import Build
from firedrill.world.state import WorldState

T = TypeVar("T")

PAGE_SIZE = 50
MAX_COLUMNS = 6


class SheetRow(Struct):
    id: str
    value: JsonObject
    cells: list[str]
    change: RowChange | None  # from the baseline


class TableTab(Struct):
    name: str
    count: int
    changed: int


class Sheet:
    """One page of one table. Rows that differ from the baseline come first, the deleted among them."""

    def __init__(self, state: WorldState, build: Build | None, name: str | None, search: str, page: int) -> None:
        changes: dict[Table, dict[str, JsonObject | None]] = {}
        for row in state.changes():
            changes.setdefault((row.package_id, row.namespace), {})[row.row_id] = row.value
        declared = [(tool.id, table.namespace) for tool in _tools(build) for table in tool.state]
        tables = {".".join(table): table for table in [*declared, *state.baseline.tables, *changes]}
        self.tabs = [TableTab(text, state.count(table), len(changes.get(table, ()))) for text, table in tables.items()]
        fullest = max(self.tabs, key=lambda tab: (tab.changed > 0, tab.count > 0), default=TableTab("", 0, 0))
        self.name = name if name in tables else fullest.name
        table = tables.get(self.name, ("", ""))
        ids = _matching(state.baseline, table, changes.get(table, {}), search)
        self.total, self.pages = len(ids), max(1, ceil(len(ids) / PAGE_SIZE))
        self.page = min(page, self.pages)
        shown = ids[(self.page - 1) * PAGE_SIZE : self.page * PAGE_SIZE]
        pairs = masked([[state.baseline.rows(table).get(id), state.get(table, id)] for id in shown], build)
        self.columns = _columns([after or before or {} for before, after in pairs])
        self.rows = [
            self._row(table, id, before, after, id in changes.get(table, ()))
            for id, (before, after) in zip(shown, pairs, strict=True)
        ]

    def _row(
        self, table: Table, id: str, before: JsonObject | None, after: JsonObject | None, changed: bool
    ) -> SheetRow:
        value = (before or {}) if after is None else after
        cells = [_cell(value[column]) if column in value else "" for column in self.columns]
        return SheetRow(id, value, cells, row_change((*table, id), before, after) if changed else None)


def masked(value: T, build: Build | None) -> T:
    """Mask a value by field name, as a report is masked."""
    return Redactor(declared_names(_tools(build))).redact(value)


def _tools(build: Build | None) -> list[Manifest]:
    return [*build.manifests.values()] if build else []


def recent_activity(entries: Sequence[Entry], build: Build) -> list[Step]:
    """Describe the last steps of a journal that is still growing."""
    timeline = StepIndex(entries)
    return masked_steps(timeline, range(len(timeline))[-PAGE_SIZE:], build)


def masked_steps(timeline: StepIndex, positions: range, build: Build | None) -> list[Step]:
    groups = masked([timeline.groups[position] for position in positions], build)
    return timeline.described(zip(positions, groups, strict=True))


def search_texts(baseline: Baseline, table: Table) -> list[str]:
    """Return what a search reads for each row, in the order of their ids."""
    rows = baseline.rows(table)
    return baseline.derive(("search", table), lambda: [_text(id, rows[id]) for id in baseline.ordered_ids(table)])


def _text(row_id: str, row: JsonObject | None) -> str:
    return encode((row_id, row)).decode().lower()


def _matching(baseline: Baseline, table: Table, changed: dict[str, JsonObject | None], search: str) -> list[str]:
    words, ids = search.lower().split(), baseline.ordered_ids(table)
    if words:
        texts, places = search_texts(baseline, table), list(range(len(ids)))
        for word in words:
            places = [place for place in places if word in texts[place]]
        ids = [ids[place] for place in places]
    first = [id for id, row in changed.items() if all(word in _text(id, row) for word in words)]
    return [*first, *(id for id in ids if id not in changed)] if changed else ids


def _columns(rows: list[JsonObject]) -> list[str]:
    """Choose the fields to show as columns, with plain values before nested ones."""
    nested = {name: isinstance(value, dict | list) for row in rows for name, value in row.items()}
    return sorted(nested, key=nested.__getitem__)[:MAX_COLUMNS]


def _cell(value: object) -> str:
    return one_line(value, 60) if isinstance(value, str) else brief(value, 60)
