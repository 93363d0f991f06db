"""Find what changed in a row, field by field."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from operator import eq
from typing import TypeAlias

from msgspec import UNSET, Struct

from firedrill.model.secrets import has_mask
from firedrill.model.text import printable, shortened
from firedrill.model.values import Json, JsonObject, brief, equal, path_text
from firedrill.model.wording import contrasted

MAX_FIELDS = 40
MAX_VALUE_LENGTH = 300
MAX_DIFF_LINES = 200
MAX_COMPARED_LINES = 2000  # difflib takes quadratic time
CONTEXT_LINES = 3

RowKey: TypeAlias = tuple[str, str, str]  # package, namespace, row


class FieldChange(Struct, gc=False):
    """One field that differs. Its values are JSON text, and empty where it is absent."""

    path: str
    before: str
    after: str


class TextDiff(Struct, gc=False):
    """A field of several lines, as the lines of a unified diff."""

    path: str
    lines: list[str]
    shortened: bool


class RowChange(Struct, gc=False):
    table: str
    row_id: str
    before: JsonObject | None
    after: JsonObject | None
    change: str  # inserted, updated, deleted, unchanged or, if masking hides which, written
    fields: list[FieldChange]
    shortened: bool

    @property
    def hides_changes(self) -> bool:
        return self.before is not None and has_mask(self.after)

    @property
    def text_diffs(self) -> list[TextDiff]:
        """The changed fields whose text has several lines."""
        before, after = self.before or {}, self.after or {}
        texts = ((field.path, before.get(field.path) or "", after.get(field.path) or "") for field in self.fields)
        return [
            _text_diff(*each) for each in texts if all(type(text) is str for text in each) and "\n" in "".join(each)
        ]


def _text_diff(path: str, before: str, after: str) -> TextDiff:
    from difflib import SequenceMatcher

    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    alike = sum(1 for _ in takewhile(bool, map(eq, old, new)))
    skipped = max(0, alike - CONTEXT_LINES)
    window = slice(skipped, skipped + MAX_COMPARED_LINES)
    is_cut = old[window.stop :] != new[window.stop :]
    old, new = old[window], new[window]
    lines = []
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines.append(f"@@ line {skipped + hunk[0][1] + 1:,} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            if kind == "equal":
                lines += (f" {line}" for line in old[old_start:old_end])
            else:
                lines += (f"-{line}" for line in old[old_start:old_end])
                lines += (f"+{line}" for line in new[new_start:new_end])
    shown = [printable(shortened(line.removesuffix("\n").replace("\r", "␍"), 1000)) for line in lines[:MAX_DIFF_LINES]]
    return TextDiff(path, shown, is_cut or len(lines) > MAX_DIFF_LINES)


def row_change(key: RowKey, before: JsonObject | None, after: JsonObject | None) -> RowChange:
    if before is None and after is not None:
        change = "inserted"
        fields = [FieldChange(name, "", _shown(value)) for name, value in _first(after)]
    elif before is not None and after is None:
        change = "deleted"
        fields = [FieldChange(name, _shown(value), "") for name, value in _first(before)]
    else:
        fields = field_changes(before, after)
        change = "updated"
        if not fields:
            change = "written" if has_mask(after) else "unchanged"
    return RowChange(f"{key[0]}.{key[1]}", key[2], before, after, change, fields[:MAX_FIELDS], len(fields) > MAX_FIELDS)


def changed_fields(before: JsonObject | None, after: JsonObject | None) -> list[str]:
    """Return the top-level fields in which a row was updated. One that was added or deleted has none."""
    if before is None or after is None:
        return []
    return [name for name in before | after if not equal(before.get(name, UNSET), after.get(name, UNSET))]


def _first(row: JsonObject) -> Iterable[tuple[str, Json]]:
    return islice(row.items(), MAX_FIELDS + 1)


def field_changes(before: Json, after: Json, path: Sequence[str | int] = ()) -> list[FieldChange]:
    """Return the first differing fields: one more than are shown, so that a caller can tell if there are others."""
    return list(islice(_differences(before, after, tuple(path)), MAX_FIELDS + 1))


def _differences(before: Json, after: Json, path: tuple[str | int, ...]) -> Iterator[FieldChange]:
    pairs: Iterable[tuple[str | int, Json, Json]]
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = ((key, before.get(key, UNSET), after.get(key, UNSET)) for key in before | after)
    elif isinstance(before, list) and isinstance(after, list):
        pairs = ((n, _item(before, n), _item(after, n)) for n in range(max(len(before), len(after))))
    else:
        if not equal(before, after):
            yield FieldChange(path_text(path), *contrasted(_text(before), _text(after), MAX_VALUE_LENGTH))
        return
    for step, old, new in pairs:
        if not equal(old, new):
            yield from _differences(old, new, (*path, step))


def _item(items: list[Json], index: int) -> Json:
    return items[index] if index < len(items) else UNSET


def _shown(value: Json) -> str:
    return brief(value, MAX_VALUE_LENGTH)


def _text(value: Json) -> str:
    return "" if value is UNSET else brief(value, sys.maxsize)
