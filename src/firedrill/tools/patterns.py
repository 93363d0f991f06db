"""Respells ECMAScript patterns that the validator would refuse or misread."""

import re

_LAST = 0x10FFFF
_CLASSES = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        (0x09, 0x0D), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029),
        (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF),
    ],
}  # fmt: skip
_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_HALF = r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
_TOKEN = re.compile(rf"\[(?:\\.|[^\]\\])*\]|{_PAIR}|\\.", re.DOTALL)
_IN_BRACKETS = re.compile(rf"{_PAIR}|{_HALF}-{_HALF}|\\.|\[", re.DOTALL)
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9]")  # for these, the validator takes \d, \w and \s to be Unicode's


def respelt(pattern: str) -> str:
    """Return an equivalent pattern. Most come back as they are, so that an error quotes what the author wrote."""
    classes = "dDwWsS" if _BACKTRACKS.search(pattern) else ""

    def outside(match: re.Match[str]) -> str:
        token = match[0]
        if token == "[^]":
            return f"[{_range(0, _LAST)}]"
        if token[0] == "[":
            return "[" + _IN_BRACKETS.sub(lambda inner: _escape(inner[0], classes), token[1:])
        return token if token == r"\b" or (new := _escape(token, classes)) == token else f"[{new}]"

    return _TOKEN.sub(outside, pattern)


def _escape(token: str, classes: str) -> str:
    """Respell one token as it would stand between brackets."""
    if token == "[":  # the validator would open a nested class
        return r"\["
    if token[1] in classes:
        ranges = _CLASSES[token[1].lower()]
        return "".join(_range(*pair) for pair in (ranges if token[1].islower() else _all_but(ranges)))
    if token[1] == "u" and "-" in token:  # no text holds half a pair; nor, in practice, the last code point
        return _character(_LAST)
    if len(token) == len(r"\ud83d\ude00"):
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    return {r"\0": _character(0), r"\b": _character(8)}.get(token, token)


def _all_but(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    starts, ends = [0, *(last + 1 for _, last in ranges)], [*(first - 1 for first, _ in ranges), _LAST]
    return list(zip(starts, ends, strict=True))


def _range(first: int, last: int) -> str:
    return _character(first) if first == last else f"{_character(first)}-{_character(last)}"


def _character(code: int) -> str:
    return chr(code) if code < 0x80 and chr(code).isalnum() else f"\\u{{{code:x}}}"
