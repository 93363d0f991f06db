"""Find what changed in a row, field by field."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from msgspec import UNSET, Struct

from firedrill.model.secrets import has_mask
from firedrill.model.values import Json, JsonObject, brief, equal, path_text
from firedrill.model.wording import contrasted

MAX_FIELDS = 40
MAX_VALUE_LENGTH = 300

RowKey: TypeAlias = tuple[str, str, str]  # package, namespace, row


class FieldChange(Struct, gc=False):
    """One field that differs. Its values are JSON text, and empty where it is absent."""

    path: str
    before: str
    after: str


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


def row_change(key: RowKey, before: JsonObject | None, after: JsonObject | None) -> RowChange:
    if before is None and after is not None:
        change, fields = "inserted", [FieldChange(name, "", _shown(value)) for name, value in _first(after)]
    elif before is not None and after is None:
        change, fields = "deleted", [FieldChange(name, _shown(value), "") for name, value in _first(before)]
    else:
        fields = field_changes(before, after)
        change = "written" if has_mask(after) else "unchanged"
        if fields:
            change = "updated"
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
