"""Storing a large value that a long journal repeats, such as a row that grows, as an edit of its last version.

The stored entry lists such values under `abridged`. In the place of each is `{"of", "edit"}`, where `of` is the
sequence of the entry with the last version. A short journal is never abridged.
"""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

from msgspec import DecodeError
from msgspec.structs import replace

from firedrill.model.edits import Editor, edit_between
from firedrill.model.evidence.base import BaseEntry
from firedrill.model.evidence.world import OperationEntry, StateEntry
from firedrill.model.values import Json, encode

E = TypeVar("E", bound=BaseEntry)

SHORT_JOURNAL_BYTES = 2**18
SMALL_ENTRY_BYTES = 1024

# By the name of each value that may be abridged, that of the value in an earlier entry which it is an edit of.
_EARLIER = {
    "before": "after",
    "after": "after",
    "invocation.arguments": "invocation.arguments",
    "outcome.value": "outcome.value",
}


class Abridger:
    """Abridges the entries of one journal, which it is given in order."""

    def __init__(self) -> None:
        self._last: dict[Hashable, BaseEntry] = {}  # the last large entry about each row and each operation

    def abridged(self, entry: E) -> E:
        """Return a large entry as it is stored. The entry itself then shares its values' parts with the earlier one."""
        if isinstance(entry, StateEntry):
            subject, names = (entry.subject(), entry.row_id), ["before", "after"]
        elif isinstance(entry, OperationEntry):
            subject, names = (entry.subject(), ""), ["invocation.arguments", "outcome.value"]
        else:
            return entry
        earlier = self._last.get(subject)
        self._last[subject] = entry
        if earlier is None:
            return entry
        stored: E = entry
        for name in names:
            stored = _with_edit(stored, entry, earlier, name)
        return stored


def _with_edit(stored: E, entry: BaseEntry, earlier: Any, name: str) -> E:
    old = _value(earlier, _EARLIER[name])
    new = _value(entry, name)
    if not isinstance(new, dict | list | str) or len(text := encode(new)) < SMALL_ENTRY_BYTES // 4:
        return stored
    edit = edit_between(old, new)
    shared = Editor().apply(old, edit)
    if len(encode(edit)) > len(text) // 2 or encode(shared) != text:  # Python holds `true` equal to 1
        return stored
    stored = _replaced(stored, name, {"of": earlier.sequence, "edit": edit})
    stored.abridged = (*stored.abridged, name)
    _set(entry, name, shared)
    return stored


def restore(entries: Sequence[BaseEntry], max_bytes: float) -> None:
    """Put the abridged values of a whole journal back. Raises DecodeError."""
    editor = Editor(max_bytes)
    earlier: dict[int, BaseEntry] = {}
    for entry in entries:
        try:
            for name in entry.abridged:
                stored = _value(entry, name)
                _set(entry, name, editor.apply(_value(earlier[stored["of"]], _EARLIER[name]), stored["edit"]))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DecodeError(f"entry {entry.sequence} is abridged wrongly: {error}") from None
        entry.abridged = ()
        earlier[entry.sequence] = entry


def _value(record: Any, path: str) -> Json:
    for name in path.split("."):
        record = getattr(record, name)
    return record


def _set(record: Any, path: str, value: Json) -> None:
    owner, _, name = path.rpartition(".")
    setattr(_value(record, owner) if owner else record, name, value)


def _replaced(record: Any, path: str, value: Json) -> Any:
    name, _, rest = path.partition(".")
    if rest:
        value = _replaced(getattr(record, name), rest, value)
    return replace(record, **{name: value})
