"""Masking by field name, for everything that is written to a bundle or printed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any, TypeVar

from msgspec.structs import replace

from firedrill.model.evidence import Entry, encode_entries
from firedrill.model.manifest import Manifest
from firedrill.model.record import Record, Spec
from firedrill.model.run import CheckResult, Run
from firedrill.model.secrets import MASK, MIN_LENGTH, Secrets, is_sensitive_name
from firedrill.model.values import Json, JsonObject, brief, encode

T = TypeVar("T")

# Every sensitive name has one of these in it, or "key" and one of the kinds.
_HINTS = (b"authorization", b"cookie", b"credential", b"passw", b"secret", b"token")
_KEY_KINDS = (b"api", b"access", b"private")
_HEAD = 3  # the length of the shortest phrase: one character in quotes
_FEW_PHRASES = 40
_CUT_STRING = re.compile(r'"[^"]*…')


def declared_names(tools: Sequence[Manifest]) -> frozenset[str]:
    """The properties that any of the Tools' schemas marks as sensitive."""
    schemas = [
        [[op.input_schema, op.output_schema] for op in tool.operations]
        + [[table.schema for table in tool.state], [event.payload_schema for event in tool.events]]
        for tool in tools
    ]
    text = encode(schemas)
    if not any(mark in text for mark in (b'"writeOnly"', b'"x-firedrill-sensitive"', b'"password"')):
        return frozenset()
    listings = (item["properties"] for item in _within(schemas) if isinstance(item, dict) and "properties" in item)
    return frozenset(
        name for listing in listings if isinstance(listing, dict) for name in listing if is_marked(listing[name])
    )


def is_marked(schema: Json) -> bool:
    """Whether a property's schema says that it is sensitive."""
    if not isinstance(schema, dict):
        return False
    marked = schema.get("writeOnly") is True or schema.get("x-firedrill-sensitive") is True
    # An optional field of a typed Tool carries its marks on one branch.
    branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
    return marked or schema.get("format") == "password" or any(map(is_marked, branches))


def _within(value: Any) -> Iterator[Any]:
    """The value and everything beneath it."""
    pending = [value]
    while pending:
        yield (item := pending.pop())
        if isinstance(item, Record):
            pending += [getattr(item, name) for name in item.__struct_fields__]
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item


class FieldMask(Secrets):
    """Hides what lies beneath sensitive names, and those values wherever else they turn up."""

    def __init__(self, declared: frozenset[str] = frozenset()) -> None:
        super().__init__()
        self.replacements = 0
        self._declared = declared
        self._hints = (*_HINTS, *(encode(name).lower() for name in declared))
        self._phrases: dict[str, str] = {}  # and what replaces each
        self._lengths: dict[str, set[int]] = defaultdict(set)  # of the phrases, by their first characters
        self._needed = False

    def learn(self, value: Any, json_text: bytes) -> None:
        """Note the secrets in a record or JSON value. Nearly always a look at its JSON shows that it has none."""
        if self._hinted(json_text):
            for item in _within(value):
                for name, hidden in self._hidden_in(item):
                    self._note(name, hidden)

    def learn_evidence(self, entries: Sequence[Entry], evidence: bytes) -> None:
        if self._hinted(evidence):
            for entry, line in zip(entries, BytesIO(evidence), strict=False):
                self.learn(entry, line)

    def mask_evidence(self, entries: Sequence[Entry], evidence: bytes) -> tuple[list[Entry], bytes]:
        """Only the entries with a sign of something to hide are copied, since walking one is slow."""
        signs = [encode(phrase)[1:-1] for phrase in self._phrases] if len(self._phrases) <= _FEW_PHRASES else [b""]
        masked = [
            self._masked(entry) if any(map(line.__contains__, signs)) or self._hinted(line) else entry
            for entry, line in zip(entries, BytesIO(evidence), strict=True)
        ]
        return masked, encode_entries(masked)

    def mask(self, value: T) -> T:
        return self._masked(value) if self._needed else value

    def mask_text(self, text: str) -> str:
        for phrase in sorted(self._phrases_in(text), key=len, reverse=True):
            self.replacements += text.count(phrase)
            text = text.replace(phrase, self._phrases[phrase])
        return text

    def _hinted(self, json_text: bytes) -> bool:
        has = json_text.lower().__contains__
        return any(map(has, self._hints)) or (has(b"key") and any(map(has, _KEY_KINDS)))

    def _hides(self, name: object, value: Json) -> bool:
        if name in self._declared:
            return True
        return isinstance(name, str) and isinstance(value, str | list | dict) and is_sensitive_name(name)

    def _hidden_in(self, item: Any) -> list[tuple[Any, Json]]:
        """The names and values to hide in this very item, without looking beneath it."""
        pairs: Iterable[tuple[Any, Json]] = ()
        if isinstance(item, CheckResult):
            pairs = _compared(item.location.get("path"), item.expected, item.actual)
        elif _compares_a_path(item):
            pairs = _compared(item.path, item.comparison)
        elif isinstance(item, dict):
            pairs = [*item.items(), *_compared(item.get("path"), item.get("comparison"))]
        return [(name, value) for name, value in pairs if self._hides(name, value)]

    def _note(self, name: str, hidden: Json) -> None:
        self._needed = True
        if not isinstance(hidden, str | list | dict):
            self._add(f'"{name}": {brief(hidden)}', f'"{name}": "{MASK}"')
        for text in _within(hidden):
            if isinstance(text, str) and len(text) >= MIN_LENGTH:
                for form in Secrets([text]).values:
                    self._add(form, MASK)
            elif isinstance(text, str) and text:  # too short to mask as it stands, but messages put it in quotes
                self._add(encode(text).decode(), f'"{MASK}"')
                self._add(repr(text), repr(MASK))

    def _add(self, phrase: str, replacement: str) -> None:
        if phrase != replacement:
            self._phrases[phrase] = replacement
            self._lengths[phrase[:_HEAD]].add(len(phrase))

    def _phrases_in(self, text: str) -> set[str]:
        if len(self._phrases) <= _FEW_PHRASES:
            return {phrase for phrase in self._phrases if phrase in text}
        # With a token in every row, trying each on each string would take quadratic time.
        parts = (text[at : at + n] for at in range(len(text)) for n in self._lengths.get(text[at : at + _HEAD], ()))
        return {part for part in parts if part in self._phrases}

    def _masked(self, value: Any) -> Any:
        if isinstance(value, CheckResult):
            return self._masked_check(value)
        if isinstance(value, dict) and self._hidden_in(value):
            return self._masked_object(value)
        masked = super()._masked(value)
        if isinstance(value, Run):
            masked.reproduce = self.mask_text(value.reproduce)
        elif _compares_a_path(value) and self._hidden_in(value):
            masked.comparison.value = MASK
        return masked

    def _masked_object(self, fields: JsonObject) -> JsonObject:
        """A sensitive name stays readable, even where the password is "password"."""
        hidden = {name: MASK for name, value in fields.items() if self._hides(name, value)}
        self.replacements += len(self._hidden_in(fields))
        masked: JsonObject = super()._masked({name: value for name, value in fields.items() if name not in hidden})
        if any(self._hides(*pair) for pair in _compared(fields.get("path"), fields.get("comparison"))):
            masked["comparison"] = _hidden_comparison(fields["comparison"])
        return dict(sorted((masked | hidden).items()))

    def _masked_check(self, check: CheckResult) -> CheckResult:
        masked: CheckResult = super()._masked(check)
        if hidden := self._hidden_in(check):
            self.replacements += len(hidden)
            masked = replace(masked, expected=_hidden_comparison(check.expected), actual=MASK)
        for value in {brief(value) for item in _within(check) for _, value in self._hidden_in(item)}:
            masked.message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, masked.message)
        if (masked.expected, masked.actual, masked.diff) != (check.expected, check.actual, check.diff):
            masked.message = _CUT_STRING.sub('"…', masked.message)  # what is left of a secret would not be recognised
        return masked


def _compares_a_path(item: Any) -> bool:
    """Return whether this is a check, or a filter of one, that compares the value at a path."""
    return isinstance(item, Spec) and {"path", "comparison"} <= set(item.__struct_fields__)


def _compared(path: Json, comparison: Json, *actual: Json) -> list[tuple[Any, Json]]:
    """The values of a comparison, under each name of the path that leads to them."""
    with suppress(TypeError, KeyError):
        return [(step, value) for step in path[:] if isinstance(step, str) for value in (comparison["value"], *actual)]
    return []


def _hidden_comparison(comparison: Json) -> Json:
    return comparison | {"value": MASK}
