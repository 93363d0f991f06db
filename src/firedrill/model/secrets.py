"""Replace secrets in whatever is about to be written, shown or sent."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import quote, quote_plus

from msgspec.structs import replace

from firedrill.model.record import Record
from firedrill.model.sensitive import MIN_LENGTH, secrets_in
from firedrill.model.values import encode, printable_unicode

T = TypeVar("T")

MASK = "[REDACTED]"

_HEAD = 3  # the length of the shortest phrase: one character in quotes
_FEW_PHRASES = 100  # up to this many, it is quickest to look for each in turn
_SCHEME = re.compile(r"^(Bearer|Basic|token) ")
_LINE_BREAK = re.compile(r"[\r\n]|\\[rn]")
_EXCERPT = re.compile(r"""(?<=…['"])[^…]+""")  # a quotation that starts at a word in the middle of a text
_EXCERPT_SIGNS = {encode(f"…{quote}")[1:-1] for quote in "'\""}
_NEVER_ESCAPED = re.compile(r"[\w.-]+", re.ASCII)

# The fields that hold free text, in a record that has no `text_fields` of its own. The other strings are Firedrill's
# own ids and words, which a reader must still be able to parse when someone's password happens to be "operation".
_TEXT_FIELDS = frozenset(
    {"actual", "body", "content", "expected", "idempotency_key", "input", "instruction", "message", "note"}
    | {"operation_id", "output", "path", "reason", "request", "row_id", "text", "title", "value"}
)


class Secrets:
    """Masks the values that it is told of, in every spelling, in text, bytes, JSON values and records."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.replacement_count = 0
        self._spellings: dict[str, set[str]] = {}  # by secret
        self._replacements: dict[str, str] = {}  # by the phrase that each replaces
        self._lengths: dict[str, set[int]] = {}  # of the phrases, by their first characters
        self._signs: set[bytes] = set()  # how the phrases begin in JSON
        self._variables: dict[Any, Any] | None = None  # of this process when last read, if they are followed
        self.add(*values)

    @classmethod
    def of_environment(cls, environment: Mapping[str, str]) -> "Secrets":
        """Mask the secrets of `environment` and of this process, including those that are set or replaced later."""
        secrets = cls(secrets_in(environment))
        secrets._variables = {}
        secrets._read_new_variables()
        return secrets

    @property
    def values(self) -> list[str]:
        return [value for value, spellings in list(self._spellings.items()) if spellings]

    def add(self, *values: str) -> None:
        """Learn secrets, also without a scheme such as `Bearer`, and line by line."""
        for value in values:
            for form in (value.strip(), _SCHEME.sub("", value), *_lines(value)):
                if len(form) >= MIN_LENGTH and (secret := printable_unicode(form)) not in self._spellings:
                    self._spellings[secret] = _spellings(secret)
                    self._replace_with(MASK, self._spellings[secret])

    def copy(self) -> "Secrets":
        return Secrets()._with_those_of(self)

    def replacing(self, substitutes: Mapping[str, str]) -> "Secrets":
        """Return a copy that replaces each key with its value, whether or not the key is a secret."""
        other = self.copy()
        for text, substitute in substitutes.items():
            other._replace_with(substitute, _spellings(text))
        return other

    def without(self, values: Collection[str]) -> "Secrets":
        """Return a copy that does not mask these values, and never learns them again."""
        other = Secrets()
        other._spellings = {value: set() for value in values}
        other._variables = self._variables
        other.add(*self.values)
        return other

    def found_in(self, data: bytes) -> set[str]:
        """Return the secrets that `data` holds, in any spelling."""
        known = list(self._spellings.items())
        return {secret for secret, spellings in known if any(text.encode() in data for text in spellings)}

    def appear_in(self, json_text: bytes) -> bool:
        """Say whether some JSON may need masking. This spares nearly every value the walk of `mask`."""
        self._read_new_variables()
        return len(self._signs) > _FEW_PHRASES or any(map(json_text.count, tuple(self._signs)))

    def mask(self, value: T) -> T:
        """Return a record or JSON value without the secrets; the same object, if there is no sign of any."""
        if not self.appear_in(encode(value)):
            return value
        masked: T = self._masked(value)
        return masked

    def mask_bytes(self, data: bytes) -> bytes:
        return self.mask_text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_text(self, text: str) -> str:
        self._read_new_variables()
        for phrase in sorted(self._phrases_in(text), key=len, reverse=True):
            self.replacement_count += text.count(phrase)
            text = text.replace(phrase, self._replacements[phrase])
        return self._mask_cut_secrets(text) if "…" in text else text

    def unfinished_at(self, text: str) -> int:
        """Return where a secret may begin that runs past the end of `text`, or else the text's length."""
        start = len(text)
        if text.endswith("\n"):  # each line of a secret is masked by itself
            return start
        for phrase in list(self._replacements):
            at = text.find(phrase[0], max(0, len(text) - len(phrase) + 1))
            while at >= 0 and not phrase.startswith(text[at:]):
                at = text.find(phrase[0], at + 1)
            if at >= 0:
                start = min(start, at)
        return start

    def _mask_cut_secrets(self, text: str) -> str:
        """Mask what is left of a secret in a message that was cut short."""
        for phrase in list(self._replacements):
            if len(phrase) > MIN_LENGTH and phrase[:MIN_LENGTH] in text:
                cut = re.escape(phrase[:MIN_LENGTH]) + f"[^…]{{0,{len(phrase)}}}(?=…)"
                text = re.sub(cut, partial(_mask_if_start_of, phrase), text)
        return _EXCERPT.sub(self._mask_later_words, text)

    def _mask_later_words(self, match: re.Match[str]) -> str:
        """Mask the start of an excerpt, if it is a secret without its first words."""
        excerpt = match[0]
        length = 0
        for phrase in list(self._replacements):
            for space in re.finditer(" ", phrase):
                words = phrase[space.end() : space.end() + len(excerpt)]
                if excerpt.startswith(words):
                    length = max(length, len(words))
        return MASK + excerpt[length:] if length else excerpt

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask_text(value)
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if isinstance(value, dict):
            return {self.mask_text(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, Record):
            texts = getattr(value, "text_fields", _TEXT_FIELDS)
            fields = {name: getattr(value, name) for name in value.__struct_fields__}
            maskable = [name for name, item in fields.items() if name in texts or not isinstance(item, str)]
            return replace(value, **{name: self._masked(fields[name]) for name in maskable})
        return value

    def _phrases_in(self, text: str) -> Iterable[str]:
        if len(self._replacements) <= _FEW_PHRASES:
            return filter(text.__contains__, list(self._replacements))
        # With a token in every row, trying each on each string would take quadratic time.
        parts = (text[at : at + n] for at in range(len(text)) for n in self._lengths.get(text[at : at + _HEAD], ()))
        return {part for part in parts if part in self._replacements}

    def _replace_with(self, replacement: str, phrases: Iterable[str]) -> None:
        for phrase in phrases:
            if phrase != replacement:
                self._replacements[phrase] = replacement
                self._lengths[phrase[:_HEAD]] = {len(phrase), *self._lengths.get(phrase[:_HEAD], ())}
                self._signs.add(encode(phrase[:MIN_LENGTH])[1:-1])
                if " " in phrase:
                    self._signs |= _EXCERPT_SIGNS

    def _with_those_of(self, other: "Secrets") -> Self:
        self._spellings |= other._spellings
        self._replacements |= other._replacements
        self._lengths |= other._lengths
        self._signs |= other._signs
        self._variables = other._variables
        return self

    def _read_new_variables(self) -> None:
        """Learn from the variables that were added or replaced since the last look."""
        # This runs for every call, and decoding all of `os.environ` would cost more than the call.
        undecoded = getattr(os.environ, "_data", os.environ)
        if self._variables is not None and self._variables != undecoded:
            now = dict(undecoded)
            changed = now.items() - self._variables.items()
            self.add(*secrets_in({os.fsdecode(name): os.fsdecode(value) for name, value in changed}))
            self._variables = now


def has_mask(value: object) -> bool:
    """Say whether anything in a value is masked. Two such values may differ, however alike they look."""
    return MASK.encode() in encode(value)


def _lines(secret: str) -> list[str]:
    """Split a key at its line breaks, which a variable may hold escaped. Lines such as BEGIN are public."""
    lines = (line.strip() for line in _LINE_BREAK.split(secret))
    return [line for line in lines if not line.startswith("-----")]


def _spellings(text: str) -> set[str]:
    """Return the ways in which JSON, Python, URLs and HTML write a text."""
    if _NEVER_ESCAPED.fullmatch(text):
        return {text}
    import html

    ascii_json = json.dumps(text)[1:-1]
    in_json = {encode(text).decode()[1:-1], ascii_json, ascii_json.replace("/", "\\/")}
    return {text, *in_json, repr(text)[1:-1], quote(text), quote(text, safe=""), quote_plus(text), html.escape(text)}


def _mask_if_start_of(phrase: str, match: re.Match[str]) -> str:
    return MASK if phrase.startswith(match[0]) else match[0]
