"""The syntax mistakes that the JSON, YAML and CSV parsers report."""

from typing import NamedTuple

from firedrill.model.errors import Diagnostic
from firedrill.model.places import Document, Extent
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

    def report_in(self, document: Document) -> None:
        for mistake in self.mistakes:
            document.report(Diagnostic("FD1101", mistake.message, suggestion=mistake.suggestion), mistake.extent)


def code_fence(at: int) -> SyntaxMistake:
    return SyntaxMistake((at, at + 3), "this is a Markdown code fence", "Remove this line, and the one that closes it.")


def repeated_key(extent: Extent, key: str) -> SyntaxMistake:
    return SyntaxMistake(extent, f'the key "{key}" is repeated', "Keep one of the two: the other would be lost.")


def fits_64_bits(digits: str | bytes) -> bool:
    return len(digits) <= 21 and int(digits) in INTEGERS
