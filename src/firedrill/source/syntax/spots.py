"""What every syntax gives: flaws in a text, or the spots where its values stand. Offsets count characters."""

from typing import NamedTuple

from firedrill.model.places import Extent
from firedrill.model.values import INTEGERS, MAX_DEPTH

MAX_FLAWS = 20
TOO_DEEP = f"nesting is deeper than {MAX_DEPTH} levels"
QUOTE_IT = "Put it in quotes to keep it as text."


class Flaw(NamedTuple):
    extent: Extent
    message: str
    suggestion: str | None = None


class Unreadable(Exception):
    def __init__(self, *flaws: Flaw) -> None:
        self.flaws = flaws


def repeated_key(extent: Extent, key: str) -> Flaw:
    return Flaw(extent, f'the key "{key}" is repeated', "Keep one of the two: the other would be lost.")


def fits_64_bits(digits: str | bytes) -> bool:
    return len(digits) <= 21 and int(digits) in INTEGERS
