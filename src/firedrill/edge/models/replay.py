"""Finding the reply that was recorded for a request."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import msgspec

from firedrill.edge.models.recorder import SecretMarks
from firedrill.edge.models.requests import Part
from firedrill.edge.models.written_ids import HEX_ID
from firedrill.model.evidence.model_calls import Caller
from firedrill.model.replies import RecordedReplies, Reply
from firedrill.model.text import shortened
from firedrill.model.values import Json, JsonObject, brief, decode, encode, path_text

# What is made anew for each attempt: UUIDs, the same without dashes, a port on loopback and a scratch folder.
_GENERATED = re.compile(rf"{HEX_ID}|127\.0\.0\.1:\d+|(?<=/)firedrill-\w{{8}}\b")
_CONTEXT = 40  # characters before a difference

Key: TypeAlias = tuple[object, ...]


class _Comparable(NamedTuple):
    """A part without what may vary, and the generated values that it had."""

    text: str
    generated: list[str]


class _Recorded(NamedTuple):
    """A recorded call."""

    number: int
    caller: Caller
    parts: list[_Comparable]
    reply: Reply
    held: list[str]


class Replayer:
    """Gives each recorded reply once, first in and first out among equal requests.

    Requests are equal if they differ only in what `ignored` matches, or by a consistent renaming of generated values.
    A reply is given with the same renaming. An id that is in `given_text` or `written_ids` was not generated, and must
    be the same.
    """

    def __init__(
        self,
        recording: RecordedReplies | None,
        ignored: Sequence[str],
        given_text: Callable[[], bytes],
        written_ids: Callable[[], Container[str]],
    ) -> None:
        self._recording = recording
        self._ignored = [re.compile(pattern) for pattern in ignored]
        self._is_given = cache(lambda value: value.encode() in given_text())
        self._written_ids = written_ids
        self._comparables: dict[str, _Comparable] = {}
        self._marks = SecretMarks()
        self._renamed: dict[str, str] = {}
        self._unused: dict[Key, list[_Recorded]] = defaultdict(list)
        for call in self._recorded_calls():
            self._unused[_key(call.caller, call.parts)].append(call)

    def take(self, caller: Caller, parts: list[Part]) -> Reply | None:
        given = [self._comparable(part.text) for part in parts]
        waiting = self._unused[_key(caller, given)]
        values = _generated(given)
        fitting = [call for call in waiting if self._can_rename(_generated(call.parts), values)]
        if not fitting:
            return None
        call = min(fitting, key=lambda call: -len(set(values).intersection(_generated(call.parts))))
        waiting.remove(call)
        self._renamed.update(zip(_generated(call.parts), values, strict=True))
        text = _GENERATED.sub(lambda old: self._renamed.get(old[0], old[0]), encode(call.reply).decode())
        self._marks.learn(parts)
        for secret, mark in self._marks.items():  # else a check on a leak would pass
            text = text.replace(mark, encode(secret).decode()[1:-1])
        return msgspec.json.decode(text, type=Reply)

    def explain(self, caller: Caller, parts: list[Part]) -> str:
        """Say how a request differs from the closest of those whose replies are left."""
        if self._recording is None:
            return "This drill has no recorded replies."
        given = [self._comparable(part.text) for part in parts]
        left = self._left(caller)
        if not left:
            return "It is a call more than were recorded."
        closest = min(left, key=lambda call: (_distance(call.parts, given), call.number))
        path, recorded, sent = _difference(_document(closest.parts), _document(given), [])
        call = f"recorded call {closest.number}"
        if path:
            return f"It differs from {call} at {path_text(path)}: recorded {recorded}, sent {sent}."
        for old, new in zip(_generated(closest.parts), _generated(given), strict=False):
            if self._was_edited(old, new):
                return f"It has the id {new}, which is in the project's files or variables, where {call} has {old}."
        return f"It has the generated ids of {call} in other places."

    def held_at(self, caller: Caller, parts: list[Part]) -> list[str]:
        """Return the checks that held at the next recorded call, if a request differs only in its tools' results."""
        due = min(self._left(caller), key=lambda call: call.number, default=None)
        if due is None or len(due.parts) != len(parts):
            return []
        pairs = zip(parts, due.parts, strict=True)
        changed = [part for part, recorded in pairs if self._comparable(part.text).text != recorded.text]
        are_results = all({message.role for message in part.messages} == {"tool"} for part in changed)
        return due.held if are_results else []

    def _can_rename(self, recorded: list[str], given: list[str]) -> bool:
        """Say whether each value is generated, and stands for the same one as in the attempt's earlier requests."""
        taken = set(self._renamed.values())
        for old, new in zip(recorded, given, strict=True):
            if old in self._renamed:
                if self._renamed[old] != new:
                    return False
            elif new in taken or self._was_edited(old, new):
                return False
        return True

    def _was_edited(self, old: str, new: str) -> bool:
        """Say whether a value differs because an author changed it. Only an id that differs is worth the search."""
        return old != new and bool(re.fullmatch(HEX_ID, new)) and new in self._written_ids()

    def _left(self, caller: Caller) -> list[_Recorded]:
        return [call for waiting in self._unused.values() for call in waiting if call.caller == caller]

    def _recorded_calls(self) -> Iterator[_Recorded]:
        if self._recording is None:
            return
        held: list[str] = []
        for number, (call, texts) in enumerate(zip(self._recording.calls, self._recording.requests(), strict=True), 1):
            if call.held is not None:
                held = call.held
            yield _Recorded(number, call.caller, [*map(self._comparable, texts)], call.reply, held)

    def _comparable(self, text: str) -> _Comparable:
        if text not in self._comparables:
            kept = encode(self._without_ignored(decode(text))).decode() if self._ignored else text
            generated = [found[0] for found in _GENERATED.finditer(kept) if not self._is_given(found[0])]
            kept = _GENERATED.sub(lambda found: found[0] if self._is_given(found[0]) else "<generated>", kept)
            self._comparables[text] = _Comparable(kept, generated)
        return self._comparables[text]

    def _without_ignored(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._without_ignored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_ignored(item) for item in value]
        if isinstance(value, str):
            for pattern in self._ignored:
                value = pattern.sub("<ignored>", value)
        return value


def _generated(parts: list[_Comparable]) -> list[str]:
    return [value for part in parts for value in part.generated]


def _key(caller: Caller, parts: list[_Comparable]) -> Key:
    """Return what equal requests share: their text, and which of their generated values are the same."""
    first_places: dict[str, int] = {}
    pattern = [first_places.setdefault(value, place) for place, value in enumerate(_generated(parts))]
    return caller, *(part.text for part in parts), *pattern


def _distance(recorded: list[_Comparable], given: list[_Comparable]) -> int:
    return len({part.text for part in recorded} ^ {part.text for part in given})


def _document(parts: list[_Comparable]) -> JsonObject:
    """Put parts together again, as the body that they came from."""
    document: JsonObject = {}
    for key, value in (pair for part in parts for pair in decode(part.text).items()):
        if key in ("messages", "input", "contents"):
            document.setdefault(key, []).append(value)
        else:
            document[key] = value
    return document


def _difference(recorded: Json, sent: Json, path: list[str | int]) -> tuple[list[str | int], str, str]:
    """Return where two values first differ, and what each has there. The path is empty if they are equal."""
    steps: list[tuple[str | int, Json, Json]]
    if isinstance(recorded, dict) and isinstance(sent, dict):
        steps = [(key, recorded.get(key, ...), sent.get(key, ...)) for key in recorded | sent]
    elif isinstance(recorded, list) and isinstance(sent, list):
        steps = [(index, *pair) for index, pair in enumerate(zip_longest(recorded, sent, fillvalue=...))]
    else:
        start = 0
        if isinstance(recorded, str) and isinstance(sent, str):
            start = next(at for at, (old, new) in enumerate(zip_longest(recorded, sent)) if old != new)
        return path, _excerpt(recorded, start), _excerpt(sent, start)
    for step, old, new in steps:
        if old != new:
            return _difference(old, new, [*path, step])
    return [], "", ""


def _excerpt(value: Json, start: int) -> str:
    if value is ...:
        return "nothing"
    if start > _CONTEXT:
        value = "…" + value[start - _CONTEXT :]
    return brief(shortened(value, 4 * _CONTEXT) if isinstance(value, str) else value, 5 * _CONTEXT)
