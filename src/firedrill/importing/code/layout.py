"""This module lays out Python text. What a document said gets into it only through `literal` and `docstring`."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from firedrill.model.values import Json, printable_unicode

WIDTH = 100
LINT_WIDTH = 120
INDENT = "    "


@dataclass(frozen=True)
class Group:
    """Holds items in brackets: on one line if they fit, else one to a line."""

    head: str
    items: Sequence["Code"]
    tail: str
    separator: str = ","

    def __str__(self) -> str:
        return self.head + f"{self.separator} ".join(map(str, self.items)) + self.tail


Code = str | Group


def call(function: str, *arguments: Code) -> Group:
    return Group(f"{function}(", arguments, ")")


def subscript(name: str, *items: Code) -> Group:
    return Group(f"{name}[", items, "]")


def mapping(entries: Iterable[tuple[str, Code]], *rest: Code) -> Group:
    return Group("{", [*(around(f"{quoted(key)}: ", value) for key, value in entries), *rest], "}")


def around(before: str, code: Code, after: str = "") -> Code:
    if isinstance(code, str):
        return before + code + after
    return replace(code, head=before + code.head, tail=code.tail + after)


def union(options: Sequence[Code]) -> Code:
    """Join options with `|`. If more than one is long enough to be broken, each gets its own line."""
    long = [index for index, option in enumerate(options) if len(str(option)) > 20]
    if len(long) > 1:
        return Group("(", [options[0], *(around("| ", option) for option in options[1:])], ")", "")
    at = long[0] if long else 0
    before = "".join(f"{option} | " for option in options[:at])
    after = "".join(f" | {option}" for option in options[at + 1 :])
    return around(before, options[at], after)


def lines(code: Code, depth: int = 0) -> list[str]:
    flat = INDENT * depth + str(code)
    if isinstance(code, str) or len(flat) <= WIDTH or not code.items:
        waiver = "  # noqa: E501, RUF100" if len(flat) > LINT_WIDTH else ""  # as for a very long name
        return [flat.rstrip() + waiver]
    comma = "" if len(code.items) == 1 and re.search(r"\w\[$", code.head) else code.separator  # X[a,] takes a tuple
    inner = [line for item in code.items for line in lines(around("", item, comma), depth + 1)]
    return [INDENT * depth + code.head, *inner, INDENT * depth + code.tail]


def literal(value: Json) -> Code:
    if isinstance(value, dict):
        return mapping((str(key), literal(item)) for key, item in value.items())
    if isinstance(value, list):
        return Group("[", [literal(item) for item in value], "]")
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    pieces = textwrap.wrap(
        str(value), 78, expand_tabs=False, replace_whitespace=False, drop_whitespace=False, break_on_hyphens=False
    )
    if len(pieces) > 1:
        return Group("(", [quoted(piece) for piece in pieces], ")", "")
    return quoted(str(value))


def quoted(text: str) -> str:
    mark = "'" if '"' in text and "'" not in text else '"'
    return mark + _escaped(text).replace(mark, "\\" + mark) + mark


def docstring(text: str, depth: int) -> list[str]:
    margin = INDENT * depth
    plain = "\n".join(_escaped(line.rstrip()) for line in text.strip().splitlines())
    escaped = re.sub(r'"(?="|\Z)', r"\"", plain).split("\n")
    wrapped = [
        piece
        for line in escaped
        for piece in textwrap.wrap(line, WIDTH - len(margin) - 6, break_long_words=False, break_on_hyphens=False)
        or [""]
    ]
    if len(wrapped) < 2:
        return [f'{margin}"""{line}"""' for line in wrapped]
    return [f'{margin}"""{wrapped[0]}', *((margin + line).rstrip() for line in wrapped[1:]), f'{margin}"""']


def _escaped(text: str) -> str:
    """Spell out the characters that cannot be seen, and could hide code from a reader. Any script stays readable."""
    return "".join(map(_visible_character, printable_unicode(text)))


def _visible_character(character: str) -> str:
    if character.isprintable() and character != "\\":
        return character
    return character.encode("unicode_escape").decode()
