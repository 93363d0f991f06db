"""The syntax mistakes that the JSON and YAML parsers report."""

from typing import NamedTuple

from firedrill.model.places import Extent
from firedrill.model.values import INTEGERS, MAX_DEPTH

MAX_MISTAKES = 20
TOO_DEEP = f"nesting is deeper than {MAX_DEPTH} levels"
QUOTE_IT = "Put it in quotes to keep it as text."


class SyntaxMistake(NamedTuple):
    extent: Extent
    message: str
    suggestion: str | None = None


class ParseError(Exception):
    def __init__(self, *mistakes: SyntaxMistake) -> None:
        self.mistakes = mistakes


def code_fence(at: int) -> SyntaxMistake:
    return SyntaxMistake((at, at + 3), "this is a Markdown code fence", "Remove this line, and the one that closes it.")


def repeated_key(extent: Extent, key: str) -> SyntaxMistake:
    return SyntaxMistake(extent, f'the key "{key}" is repeated', "Keep one of the two: the other would be lost.")


def fits_64_bits(digits: str | bytes) -> bool:
    return len(digits) <= 21 and int(digits) in INTEGERS
