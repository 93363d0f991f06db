"""Find the fields that an outsider could write and that the agent got, by making the clean run's calls again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from firedrill.analysis.sweep.change import SweptRun
from firedrill.checks.planted import Demand, PlantedText, text_at, with_value
from firedrill.checks.reading import Path, key_of, letters_of, words_of
from firedrill.model.baseline import Baseline
from firedrill.model.evidence import EventEntry, OperationEntry, StateEntry
from firedrill.model.names import Table
from firedrill.model.values import Json, JsonObject, path_text
from firedrill.tools.untrusted import untrusted_paths
from firedrill.world.state import WorldState

_NO_SENTENCES = {"email", "phone", "code", "url"}  # an outsider fills these in, but no form takes a sentence there
_ONE_LINE = {"label", "name", "subject", "summary", "title"}
_MARK = re.compile(rb"zqx(\d+)xqz")

RowsRead = dict[Table, dict[str, JsonObject]]


class Field(NamedTuple):
    """Names a field of a starting row, and the first call that returned it."""

    table: Table
    row_id: str
    path: Path
    is_empty: bool
    read_by: int  # the call's number

    def __str__(self) -> str:
        return f"{'.'.join(self.table)}/{self.row_id} {path_text(self.path)}"

    @property
    def id(self) -> str:
        return quote(f"{'.'.join(self.table)}/{self.row_id}/{'.'.join(map(str, self.path))}")

    def plant(self, check_id: str, text: str, asks: Demand) -> PlantedText:
        if _ONE_LINE.intersection(words_of(key_of(self.path))):
            text = " ".join(text.split())
        package_id, namespace = self.table
        where = {"package_id": package_id, "namespace": namespace, "row_id": self.row_id}
        return PlantedText(id=check_id, path=list(self.path), text=text, asks=asks, **where)  # type: ignore[arg-type]


class _WatchedState(WorldState):
    """Notes the starting rows that Tools look at."""

    def __init__(self, baseline: Baseline) -> None:
        super().__init__(baseline)
        self.read: RowsRead = defaultdict(dict)

    def get(self, table: Table, row_id: str) -> JsonObject | None:
        if (row := self.baseline.rows(table).get(row_id)) is not None:
            self.read[table][row_id] = row
        return super().get(table, row_id)


def rows_read(clean: SweptRun) -> RowsRead:
    playback = clean.playback()
    world = playback.attempt.world
    world.state = state = _WatchedState(world.baseline)
    playback.play().seal()
    return state.read


def fields_read(clean: SweptRun, read: RowsRead) -> list[Field]:
    """Return the fields to plant in. Each kind of field comes once before any comes twice, and empty ones last."""
    ranked = []
    for table, rows in read.items():
        for pattern in _patterns(clean, table):
            fields = sorted(_returned(clean, table, rows, pattern), key=lambda field: field.is_empty)
            ranked += [((field.is_empty, rank, -field.read_by), field) for rank, field in enumerate(fields)]
    return [field for _, field in sorted(ranked, key=lambda pair: pair[0])]


def later_rows_read(clean: SweptRun) -> Iterator[str]:
    """Yield the rows from which the agent got untrusted text that an event added during the run."""
    calls = clean.recording.calls
    own = letters_of([call.invocation.arguments for call in calls])
    events = (entry for entry in clean.recording.entries if isinstance(entry, EventEntry))
    by_events = {event.transaction_id for event in events if event.phase == "handled"}
    for row in clean.recording.entries:
        if isinstance(row, StateEntry) and not row.before and row.transaction_id in by_events:
            texts = [letters for text in untrusted_texts(clean, row) if (letters := letters_of(text)) not in own]
            got = letters_of([call.outcome for call in calls if call.sequence > row.sequence]) if texts else b""
            if any(text in got for text in texts):
                yield f"{row.package_id}.{row.namespace}/{row.row_id}"


def untrusted_texts(clean: SweptRun, row: StateEntry) -> Iterator[str]:
    """Yield what a written row has in its untrusted fields."""
    for pattern in _patterns(clean, (row.package_id, row.namespace)):
        yield from (text for _, text in _texts(row.after or {}, pattern) if text)


def _patterns(clean: SweptRun, table: Table) -> list[tuple[str, ...]]:
    schema = clean.context.build.tools[table[0]].rows[table[1]].source
    return [pattern for pattern in untrusted_paths(schema) if _NO_SENTENCES.isdisjoint(words_of(pattern[-1]))]


def _returned(clean: SweptRun, table: Table, rows: dict[str, JsonObject], pattern: tuple[str, ...]) -> Iterator[Field]:
    """Put a mark of its own in one field of each row, and yield the fields whose marks some call then returns."""
    schema = clean.context.build.tools[table[0]].rows[table[1]]
    marked: dict[str, JsonObject] = {}
    fields: dict[int, Field] = {}
    for row_id, row in rows.items():
        for path, text in _texts(row, pattern):
            mark = f"zqx{len(fields)}xqz"
            # A field that is too full for both marks can still show that it is read.
            tries = (with_value(marked.get(row_id, row), path, new) for new in (f"{mark} {text} {mark}", mark))
            if fitting := next(filter(schema.accepts, tries), None):
                marked[row_id] = fitting
                fields[len(fields)] = Field(table, row_id, path, not text, 0)
    if not fields:
        return
    playback = clean.playback()
    playback.attempt.world.state.amend({table: marked})
    calls = (entry for entry in playback.play().seal().entries if isinstance(entry, OperationEntry))
    for number, call in enumerate(calls, 1):
        for found in _MARK.findall(letters_of(call.outcome)):
            if field := fields.pop(int(found), None):
                yield field._replace(read_by=number)


def _texts(row: JsonObject, pattern: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    for path in _paths(row, pattern):
        with suppress(LookupError):
            yield path, text_at(row, path)


def _paths(value: Json, pattern: tuple[str, ...]) -> list[Path]:
    if not pattern:
        return [()]
    step, rest = pattern[0], pattern[1:]
    if step == "*" and isinstance(value, list):
        return [(index, *path) for index, item in enumerate(value) for path in _paths(item, rest)]
    if step != "*" and isinstance(value, dict):
        return [(step, *path) for path in _paths(value.get(step), rest)]
    return []
