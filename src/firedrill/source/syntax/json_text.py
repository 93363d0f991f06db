"""JSON and JSON Lines. msgspec reads them; only a text that it finds fault with is gone through token by token."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice

import msgspec

from firedrill.model.places import Spot
from firedrill.model.values import (
    MAX_DEPTH,
    Json,
    NotJsonError,
    canonical_number,
    decode,
    encode,
    encode_sorted,
    may_be_too_deep,
    printable_unicode,
)
from firedrill.source.syntax.spots import MAX_FLAWS, QUOTE_IT, TOO_DEEP, Flaw, Unreadable, fits_64_bits, repeated_key

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_TOKEN = (
    r'(?P<text>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>\s*:)?|(?P<bracket>[\[\]{}])|(?P<number>-?\d[\d.eE+-]*|NaN|Infinity)'
)


def parse(text: str, *, lines: bool = False, sort_keys: bool = True) -> Json:
    """The canonical value or, for rows that will be sorted later, the same with keys as they were written."""
    decoder = msgspec.json.Decoder(float_hook=canonical_number)
    try:
        value = decoder.decode_lines(text) if lines and text.strip() else decoder.decode(text)
        written = encode_sorted(value) if sort_keys else encode(value)
    except (msgspec.MsgspecError, NotJsonError, RecursionError) as error:
        flaws = _grammar_flaws(text, lines) or list(islice(_token_flaws(text), MAX_FLAWS))
        raise Unreadable(*flaws or [Flaw((0, 0), str(error))]) from None
    if _is_suspect(text, written) and (flaws := list(islice(_token_flaws(text), MAX_FLAWS))):
        raise Unreadable(*flaws)
    return decode(written) if sort_keys else value


def _is_suspect(text: str, written: bytes) -> bool:
    """Whether a key may have been repeated, which loses a colon, an integer may be too long, or nesting too deep."""
    escaped_colons = text.count("\\u003a") + text.count("\\u003A")
    if text.count(":") + escaped_colons != written.count(b":") or may_be_too_deep(written):
        return True
    if b"0" * 19 not in written.translate(_DIGITS_AS_ZERO):
        return False
    return not all(map(fits_64_bits, re.findall(rb"[:,\[](-?\d{19,})", written)))


def _grammar_flaws(text: str, lines: bool) -> list[Flaw]:
    try:
        if lines and text.strip():
            _members(text, -1)
        else:
            json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return [_explained(text, error)]
    except RecursionError:
        pass  # the tokens show where
    return []


def _explained(text: str, error: json.JSONDecodeError) -> Flaw:
    at, before = error.pos, text[: error.pos].rstrip()
    found = text[at : at + 1]
    if not text.strip():
        return Flaw((0, 0), "the file is empty")
    if found in ("]", "}") and before.endswith(","):
        return Flaw((len(before) - 1, len(before)), "JSON allows no comma after the last item", "Remove the comma.")
    if found in ("/", "#"):
        return Flaw((at, at + 1), "JSON allows no comments", "Remove the comment, or write the file as YAML.")
    if found and found in "'‘’“”":  # noqa: RUF001
        return Flaw((at, at + 1), f"JSON does not quote with {found}", 'Use straight double quotes: ".')
    cause = f"{error.msg[0].lower()}{error.msg[1:]}".removesuffix(" at").removesuffix(" starting")
    seen = f", found {found!r}" if found else ", but the file ends"
    return Flaw((at, at + 1), f"this is not JSON: {cause}{seen if cause.startswith('expecting') else ''}")


def _token_flaws(text: str) -> Iterator[Flaw]:
    keys: list[set[str]] = []
    for token in re.finditer(_TOKEN, text):
        kind = token.lastgroup
        if kind == "bracket":
            if token[0] in "]}":
                del keys[-1:]
            elif len(keys) == MAX_DEPTH:
                yield Flaw(token.span(), TOO_DEEP)
                return
            else:
                keys.append(set())
        elif kind == "number":
            if not (fits_64_bits(token[0]) if token[0].lstrip("-").isdigit() else _is_finite(token[0])):
                yield Flaw(token.span(), f"{token[0][:40]} is not a number that 64 bits can hold", QUOTE_IT)
        else:
            word = json.loads(token["text"]) if "\\" in token[0] else token["text"][1:-1]
            if not word.isascii() and printable_unicode(word) != word:
                yield Flaw(token.span("text"), "this text holds half of a surrogate pair", "Write the whole character.")
            if kind == "colon" and keys:
                if word in keys[-1]:
                    yield repeated_key(token.span("text"), word)
                keys[-1].add(word)


def _is_finite(number: str) -> bool:
    return math.isfinite(float(number))


def outline(text: str, *, lines: bool = False) -> Spot:
    """The spots of a text that `parse` accepted."""
    start = -1 if lines else len(text) - len(text.lstrip())
    return Spot((max(start, 0), max(start, 0) + 1), None, _Members(text, start))


def _members(text: str, opening: int) -> dict[str | int, Spot]:
    """What stands between the bracket at `opening` and its partner. At -1, between the ends of the text."""
    bracket = text[opening] if opening >= 0 else ""
    if bracket not in "[{":
        return {}
    read, gap = json.JSONDecoder(parse_int=str).raw_decode, re.compile(r"[ \t\r\n,:]*" if bracket else r"[ \t\r\n]*")

    def after(offset: int) -> int:
        return gap.match(text, offset).end()  # type: ignore[union-attr]

    members: dict[str | int, Spot] = {}
    at = after(opening + 1)
    while at < len(text) and not (bracket and text[at] in "]}"):
        step, key = len(members), None
        if bracket == "{":
            step, end = read(text, at)
            key, at = (at, end), after(end)
        end = read(text, at)[1]
        members[step] = Spot((at, end), key, _Members(text, at))
        at = after(end)
    return members


class _Members:
    """Finds a value's members once, and only if they are asked for."""

    __slots__ = ("found", "opening", "text")

    def __init__(self, text: str, opening: int) -> None:
        self.text = text
        self.opening = opening
        self.found: dict[str | int, Spot] | None = None

    def __call__(self) -> dict[str | int, Spot]:
        if self.found is None:
            self.found = _members(self.text, self.opening)
        return self.found
