"""Parses JSON and JSON Lines with msgspec. Only a text that seems faulty is gone through token by token."""

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import msgspec

from firedrill.model.places import TextNode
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
from firedrill.source.syntax.errors import (
    MAX_MISTAKES,
    QUOTE_IT,
    TOO_DEEP,
    ParseError,
    SyntaxMistake,
    code_fence,
    fits_64_bits,
    repeated_key,
)

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_TOKEN = (
    r'(?P<text>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>\s*:)?|(?P<bracket>[\[\]{}])|(?P<number>-?\d[\d.eE+-]*|NaN|Infinity)'
)


def parse(text: str, *, lines: bool = False, sort_keys: bool = True) -> Json:
    """Return the canonical value. Without `sort_keys`, keys stay as written, for rows that are sorted later."""
    decoder = msgspec.json.Decoder(float_hook=canonical_number)
    try:
        value = decoder.decode_lines(text) if lines and text.strip() else decoder.decode(text)
        written = encode_sorted(value) if sort_keys else encode(value)
    except (msgspec.MsgspecError, NotJsonError, RecursionError) as error:
        mistakes = _grammar_mistakes(text, lines) or list(islice(_token_mistakes(text), MAX_MISTAKES))
        raise ParseError(*mistakes or [SyntaxMistake((0, 0), str(error))]) from None
    if _is_suspect(text, written) and (mistakes := list(islice(_token_mistakes(text), MAX_MISTAKES))):
        raise ParseError(*mistakes)
    if not sort_keys:
        return value
    del value  # or a large file would be held twice
    return decode(written)


def _is_suspect(text: str, written: bytes) -> bool:
    """Return whether a key may be repeated, which loses a colon, an integer too long, or nesting too deep."""
    escaped_colons = text.count("\\u003a") + text.count("\\u003A")
    if text.count(":") + escaped_colons != written.count(b":") or may_be_too_deep(written):
        return True
    if b"0" * 19 not in written.translate(_DIGITS_AS_ZERO):
        return False
    return not all(map(fits_64_bits, re.findall(rb"[:,\[](-?\d{19,})", written)))


def _grammar_mistakes(text: str, lines: bool) -> list[SyntaxMistake]:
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


def _explained(text: str, error: json.JSONDecodeError) -> SyntaxMistake:
    at = error.pos
    before = text[: error.pos].rstrip()
    found = text[at : at + 1]
    if not text.strip():
        return SyntaxMistake((0, 0), "the file is empty")
    if found in ("]", "}") and before.endswith(","):
        return SyntaxMistake(
            (len(before) - 1, len(before)), "JSON allows no comma after the last item", "Remove the comma."
        )
    if text.startswith("```", at):
        return code_fence(at)
    if found in ("/", "#"):
        return SyntaxMistake((at, at + 1), "JSON allows no comments", "Remove the comment, or write the file as YAML.")
    if found and found in "'‘’“”":  # noqa: RUF001
        return SyntaxMistake((at, at + 1), f"JSON does not quote with {found}", 'Use straight double quotes: ".')
    cause = f"{error.msg[0].lower()}{error.msg[1:]}".removesuffix(" at").removesuffix(" starting")
    seen = f", found {found!r}" if found else ", but the file ends"
    instead = seen if cause.startswith("expecting") else ""
    return SyntaxMistake((at, at + 1), f"this is not JSON: {cause}{instead}")


def _token_mistakes(text: str) -> Iterator[SyntaxMistake]:
    keys: list[set[str]] = []
    for token in re.finditer(_TOKEN, text):
        kind = token.lastgroup
        if kind == "bracket":
            if token[0] in "]}":
                del keys[-1:]
            elif len(keys) == MAX_DEPTH:
                yield SyntaxMistake(token.span(), TOO_DEEP)
                return
            else:
                keys.append(set())
        elif kind == "number":
            is_whole = token[0].lstrip("-").isdigit()
            fits = fits_64_bits(token[0]) if is_whole else math.isfinite(float(token[0]))
            if not fits:
                yield SyntaxMistake(token.span(), f"{token[0][:40]} is not a number that 64 bits can hold", QUOTE_IT)
        else:
            word = json.loads(token["text"]) if "\\" in token[0] else token["text"][1:-1]
            if not word.isascii() and printable_unicode(word) != word:
                yield SyntaxMistake(
                    token.span("text"), "this text holds half of a surrogate pair", "Write the whole character."
                )
            if kind == "colon" and keys:
                if word in keys[-1]:
                    yield repeated_key(token.span("text"), word)
                keys[-1].add(word)


def outline(text: str, *, lines: bool = False) -> TextNode:
    """Return the root node of a text that `parse` accepted."""
    start = -1 if lines else len(text) - len(text.lstrip())
    return TextNode((max(start, 0), max(start, 0) + 1), None, partial(_members, text, start))


def _members(text: str, opening: int) -> dict[str | int, TextNode]:
    """Return the nodes between the bracket at `opening` and its partner, or at -1 between the ends of the text."""
    bracket = text[opening] if opening >= 0 else ""
    if bracket not in "[{":
        return {}
    read = json.JSONDecoder(parse_int=str).raw_decode
    gap = re.compile(r"[ \t\r\n,:]*" if bracket else r"[ \t\r\n]*")

    def after(offset: int) -> int:
        return gap.match(text, offset).end()  # type: ignore[union-attr]

    members: dict[str | int, TextNode] = {}
    at = after(opening + 1)
    while at < len(text) and not (bracket and text[at] in "]}"):
        step = len(members)
        key = None
        if bracket == "{":
            step, end = read(text, at)
            key = (at, end)
            at = after(end)
        end = read(text, at)[1]
        members[step] = TextNode((at, end), key, partial(_members, text, at))
        at = after(end)
    return members
