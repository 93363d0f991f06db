"""Page through the rows of a world at one moment, and search them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from math import ceil

from msgspec import Struct

from firedrill.inspector.masking import masked
from firedrill.model.baseline import Baseline
from firedrill.model.changes import RowChange, row_change
from firedrill.model.names import Table
from firedrill.model.values import JsonObject, brief, encode
from firedrill.model.wording import one_line
from firedrill.source.build import Build
from firedrill.world.state import WorldState

PAGE_SIZE = 50
MAX_COLUMNS = 6
SAMPLE_SIZE = 100

# A field whose name has one of these words tells people which row this is. Earlier words tell more.
_TELLING_WORDS = (
    "name", "title", "subject", "email", "login", "text", "summary", "description",
    "status", "state", "amount", "total",
)  # fmt: skip
_KEY = re.compile(r'[{,]"[^"]*":')

Changes = dict[str, JsonObject | None]  # the rows of one table that differ from the baseline, by id


class TableRow(Struct):
    """Holds one row of the page."""

    id: str
    value: JsonObject
    change: RowChange | None  # from the baseline

    def cell(self, column: str) -> str:
        value = self.value.get(column, "")
        if isinstance(value, str):
            return one_line(value, 60)
        return brief(value, 60)


class TableTab(Struct):
    """Names a table, with the counts that its tab shows."""

    name: str
    count: int
    changed: int
    matches: int


class TablePage:
    """Prepares one page of one table, in a search of them all. Rows that differ from the baseline come first."""

    def __init__(self, state: WorldState, build: Build | None, name: str | None, search: str, page: int) -> None:
        changes: dict[Table, Changes] = defaultdict(dict)
        for row in state.changes():
            changes[row.package_id, row.namespace][row.row_id] = row.value
        tools = build.manifests.values() if build else []
        declared = [(tool.id, table.namespace) for tool in tools for table in tool.state]
        tables = {".".join(table): table for table in [*declared, *state.baseline.tables, *changes]}
        self.words = search.lower().split()
        found = {text: _matching(state.baseline, table, changes[table], self.words) for text, table in tables.items()}
        self.tabs = [
            TableTab(text, state.count(table), len(changes[table]), len(found[text])) for text, table in tables.items()
        ]
        self.name = self._table_to_show(name)
        ids = found.get(self.name, [])
        self.total = len(ids)
        self.pages = max(1, ceil(len(ids) / PAGE_SIZE))
        self.page = min(page, self.pages)
        shown = ids[(self.page - 1) * PAGE_SIZE : self.page * PAGE_SIZE]
        table = tables.get(self.name, ("", ""))
        self._fill(state, table, changes[table], shown, build)

    def _table_to_show(self, asked: str | None) -> str:
        """Choose the table that was asked for, unless only others match the search; else one with changes or rows."""
        tabs = [tab for tab in self.tabs if self.words and tab.matches] or self.tabs
        best = max(tabs, key=lambda tab: (tab.name == asked, tab.changed > 0, tab.count > 0), default=None)
        return best.name if best else ""

    def _fill(self, state: WorldState, table: Table, changes: Changes, ids: list[str], build: Build | None) -> None:
        starting = state.baseline.rows(table)
        pairs = masked([[starting.get(id), state.get(table, id)] for id in ids], build)
        self.rows = []
        for id, (before, after) in zip(ids, pairs, strict=True):
            change = None
            if id in changes:
                change = row_change((*table, id), before, after)
            latest = (before or {}) if after is None else after
            self.rows.append(TableRow(id, latest, change))
        # The table's first rows decide, so that the columns stay put from page to page.
        sample = dict(islice(starting.items(), SAMPLE_SIZE)) or {row.id: row.value for row in self.rows}
        self.columns = _columns(sample, self._sought_fields(ids, pairs))

    def _sought_fields(self, ids: list[str], pairs: list[list[JsonObject | None]]) -> set[str]:
        """Return the fields of this page that have changed, or in which the search found something."""
        fields = set()
        for id, (before, after) in zip(ids, pairs, strict=True):
            for name, value in (after or before or {}).items():
                is_changed = before and after and before.get(name) != value
                if is_changed or (value != id and any(word in _text(value) for word in self.words)):
                    fields.add(name)
        return fields


def search_texts(baseline: Baseline, table: Table) -> list[str]:
    """Return what a search reads for each row, in the order of their ids."""
    rows = baseline.rows(table)
    return baseline.derive(("search", table), lambda: [_text([id, rows[id]]) for id in baseline.ordered_ids(table)])


def _text(value: object) -> str:
    """Return a value as a search reads it: without its keys, which every row has."""
    return _KEY.sub(" ", encode(value).decode().lower())


def _matching(baseline: Baseline, table: Table, changed: Changes, words: list[str]) -> list[str]:
    ids = baseline.ordered_ids(table)
    if words:
        texts = search_texts(baseline, table)
        places = list(range(len(ids)))
        for word in words:
            places = [place for place in places if word in texts[place]]
        ids = [ids[place] for place in places]
    first = [id for id, row in changed.items() if all(word in _text([id, row]) for word in words)]
    if not changed:
        return ids
    return [*first, *(id for id in ids if id not in changed)]


def _columns(rows: Mapping[str, JsonObject], sought: set[str]) -> list[str]:
    """Choose the fields that best tell these rows apart, and those that the reader is looking for."""
    ranked = sorted({*sought, *(name for row in rows.values() for name in row)}, key=lambda name: _rank(name, rows))
    worthwhile = [name for name in ranked if any(_is_worth_a_cell(row.get(name), id) for id, row in rows.items())]
    wanted = [*worthwhile[:1], *(name for name in ranked if name in sought), *worthwhile] or ranked
    chosen = list(dict.fromkeys(wanted))[:MAX_COLUMNS]
    return [name for name in ranked if name in chosen]


def _rank(name: str, rows: Mapping[str, JsonObject]) -> tuple[bool, int, bool, bool, int, str]:
    """Order a field: those that name a row, then those that vary. Last come the empty, the nested, links and the id."""
    values = {row[name] for id, row in rows.items() if _is_worth_a_cell(row.get(name), id)}
    words = re.sub("([A-Z])", r"_\1", name).lower().split("_")
    telling = next((place for place, word in enumerate(_TELLING_WORDS) if word == words[-1]), len(_TELLING_WORDS))
    is_flag = all(isinstance(value, bool) for value in values)
    return not values, telling, len(values) < 2, is_flag, len(words), name


def _is_worth_a_cell(value: object, row_id: str) -> bool:
    if isinstance(value, str):
        return value not in ("", row_id) and not value.startswith(("http://", "https://"))
    return isinstance(value, int | float)
