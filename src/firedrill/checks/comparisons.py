"""Comparisons and their operators, and the `having` filters that are made of them."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, TypeAlias

from msgspec import UNSET, Meta, Struct

from firedrill.model.places import Place
from firedrill.model.record import Spec
from firedrill.model.text import counted
from firedrill.model.values import Json, brief, encode_sorted, equal, has_subset, is_number, path_text
from firedrill.model.wording import pretty
from firedrill.tools.schemas import SchemaError, search

OperatorName: TypeAlias = Literal[
    "equals", "not_equals", "one_of",
    "less_than", "less_than_or_equal", "greater_than", "greater_than_or_equal", "approximately",
    "contains", "not_contains", "matches", "not_matches", "same_items",
]  # fmt: skip
Step: TypeAlias = Annotated[str, Meta(min_length=1)] | Annotated[int, Meta(ge=0)]
ValuePath: TypeAlias = Annotated[list[Step], Meta(min_length=1)]

MAX_NAME_DIFFERENCE = 6  # in characters; "4242" in a card's number is no other name

_WORD = re.compile(r"[^\W_]+")
_FOR_NUMBERS = ("less_than", "less_than_or_equal", "greater_than", "greater_than_or_equal", "approximately")
_FOR_COUNTS = ("equals", "not_equals", *_FOR_NUMBERS)
_FOR_TEXT = ("equals", "not_equals", "one_of", "contains", "not_contains", "matches", "not_matches")


class Undecided(Struct, frozen=True):
    """The answer of a comparison that cannot tell. It counts as false, and withdraws a pass that rests on that."""

    reason: str

    def __bool__(self) -> bool:
        return False


Answer: TypeAlias = bool | Undecided
UNREADABLE = Undecided("`having` met a value of the wrong type, or one lost in a broken request")


def _one_of(actual: Json, options: list[Json]) -> bool:
    return any(equal(actual, option) for option in options)


def _contains(actual: Json, expected: Json) -> Answer:
    if not isinstance(actual, list):
        if isinstance(actual, str) and isinstance(expected, str):
            return expected in actual
        return UNREADABLE
    if _one_of(expected, actual):
        return True
    if not any(_is_fragment(expected, item) for item in actual):
        return False
    remedy = "Give the whole item"
    if isinstance(expected, str):
        remedy = "To search inside the items, use `matches`"
    return Undecided(f"{brief(expected)} is only part of an item, and on a list `contains` means a whole one. {remedy}")


def _is_fragment(expected: Json, item: Json) -> bool:
    """Return whether `expected` reads as a piece of `item`. "order-1" does not of "order-10", which is another name."""
    if isinstance(expected, str) and isinstance(item, str):
        is_alike = len(item) - len(expected) <= MAX_NAME_DIFFERENCE and _WORD.sub("a", expected) == _WORD.sub("a", item)
        return expected in item and not is_alike
    return isinstance(expected, dict) and has_subset(item, expected)


def _matches(actual: Json, pattern: str) -> Answer:
    texts = actual if isinstance(actual, list) else [actual]
    found = {search(pattern, text) if isinstance(text, str) else None for text in texts}
    return UNREADABLE if None in found else True in found


def _same_items(actual: Json, expected: list[Json]) -> Answer:
    if not isinstance(actual, list):
        return UNREADABLE
    return Counter(map(encode_sorted, actual)) == Counter(map(encode_sorted, expected))


class Operator(NamedTuple):
    """An operator's test and its wording. One whose name starts with `not_` negates its test."""

    test: Callable[[Json, Json], Answer]
    verb: str  # expected total to … 5
    adjective: str  # rows with total … 5
    label: str  # … 5, set beside the actual value


def _ordering(test: Callable[[Json, Json], bool], words: str) -> Operator:
    return Operator(test, f"be {words}", words, words)


_OPERATORS = {
    "equals": Operator(equal, "be", "", ""),
    "not_equals": Operator(equal, "differ from", "other than", "anything but"),
    "one_of": Operator(_one_of, "be one of", "one of", "one of"),
    "less_than": _ordering(operator.lt, "less than"),
    "less_than_or_equal": _ordering(operator.le, "at most"),
    "greater_than": _ordering(operator.gt, "more than"),
    "greater_than_or_equal": _ordering(operator.ge, "at least"),
    "approximately": _ordering(operator.eq, "about"),
    "contains": Operator(_contains, "contain", "containing", "contains"),
    "not_contains": Operator(_contains, "not contain", "not containing", "does not contain"),
    "matches": Operator(_matches, "match", "matching", "matches"),
    "not_matches": Operator(_matches, "not match", "not matching", "does not match"),
    "same_items": Operator(_same_items, "have the same items as", "made of", "in any order,"),
}


class Comparison(Spec):
    operator: OperatorName
    value: Json
    tolerance: Annotated[float, Meta(ge=0)] | None = None

    @property
    def is_negated(self) -> bool:
        return self.operator.startswith("not_")

    @property
    def is_containment(self) -> bool:
        return self.operator in ("contains", "not_contains")

    def is_about_text(self, on_list: bool) -> bool:
        """Return whether it searches the characters of a value, as they are spelt."""
        return self.operator in ("matches", "not_matches") or (self.is_containment and not on_list)

    def holds(self, actual: Json) -> Answer:
        if self.operator in _FOR_NUMBERS and not is_number(actual):
            return UNREADABLE
        if self.tolerance:
            # A hair wider, so that 1.01 is within 0.01 of 1 although binary floats say otherwise.
            slack = self.tolerance * (1 + 1e-9)
            return bool(self.value - slack <= actual <= self.value + slack)
        result = _OPERATORS[self.operator].test(actual, self.value)
        if isinstance(result, Undecided):
            return result
        return result != self.is_negated

    @property
    def admits_zero(self) -> bool:
        """Whether a count of 0 satisfies it."""
        return self.operator in _FOR_COUNTS and is_number(self.value) and bool(self.holds(0))

    @property
    def as_verb(self) -> str:
        """For example, "to be at most 5"."""
        return self._phrase(f"to {_OPERATORS[self.operator].verb}", brief(self.value))

    @property
    def as_adjective(self) -> str:
        """For example, "at most 5"."""
        return self._phrase(_OPERATORS[self.operator].adjective, brief(self.value))

    @property
    def label(self) -> str:
        """The whole expected value, for a report."""
        return self._phrase(_OPERATORS[self.operator].label, value_text(self.value))

    def as_amount(self, noun: str) -> str:
        """Word the comparison as an amount, such as "at most 5 rows", for a message."""
        if self.tolerance is not None:
            return f"{self.as_adjective} {noun}s"
        return self._phrase(_OPERATORS[self.operator].adjective, counted(self.value, noun))

    def _phrase(self, words: str, value: str) -> str:
        tolerance = "" if self.tolerance is None else f" ± {self.tolerance}"
        return f"{words} {value}{tolerance}".lstrip()

    def validate(self, at: Place) -> bool:
        """Report a value that does not suit the operator. Return whether it does."""
        if (self.operator == "approximately") != (self.tolerance is not None):
            (at / "tolerance").error('the operator approximately needs "tolerance", and no other takes it')
            return False
        if needed := self._needed_kind():
            (at / "value").error(f"{self.operator} needs {needed}, not {brief(self.value)}")
            return False
        try:
            self.holds("")
        except SchemaError:
            remedy = "Put a backslash before a literal ( [ * + or ?."
            (at / "value").error(f"{brief(self.value)} is not a regular expression", remedy)
            return False
        return True

    def _needed_kind(self) -> str | None:
        """Return the kind of value that the operator needs, if it was given another."""
        if self.operator in _FOR_NUMBERS and not is_number(self.value):
            return "a number"
        if self.operator in ("matches", "not_matches") and not isinstance(self.value, str):
            return "a regular expression as text"
        if self.operator == "one_of" and not (isinstance(self.value, list) and self.value):
            return "a list of one value or more"
        if self.operator == "same_items" and not isinstance(self.value, list):
            return "a list"
        return None

    def validate_for_count(self, at: Place) -> None:
        if self.operator not in _FOR_COUNTS:
            remedy = f"Use one of: {', '.join(_FOR_COUNTS)}."
            (at / "operator").error(f"a count cannot be compared with {self.operator}", remedy)
        elif type(self.value) is not int or self.value < 0:
            (at / "value").error(f"a count is compared with a whole number, 0 or more, not {brief(self.value)}")
        elif self.operator == "greater_than_or_equal" and self.value == 0:
            at.error("every count is at least 0, so this check can never fail", "Ask for at least 1, or use equals.")
        elif self.operator == "less_than" and self.value == 0:
            at.error("no count is less than 0, so this check can never pass", "To forbid something, use equals 0.")
        else:
            self.validate(at)

    def validate_for_text(self, at: Place, subject: str) -> None:
        if self.operator not in _FOR_TEXT:
            remedy = f"Use one of: {', '.join(_FOR_TEXT)}."
            (at / "operator").error(f"{subject} cannot be compared with {self.operator}", remedy)
        elif self.validate(at):
            items = self.value if self.operator == "one_of" else [self.value]
            for item in items:
                if not isinstance(item, str):
                    message = f"{subject} is text, so it is never compared with {brief(item)}"
                    (at / "value").error(message, "Put it in quotes.")


class Having(Spec):
    """A filter on the value at one path."""

    path: ValuePath
    comparison: Comparison


def follow(value: Json, path: Sequence[Step]) -> tuple[Json, int]:
    """Return the value at `path`, or UNSET, and how many steps could be taken."""
    for taken, step in enumerate(path):
        is_key = isinstance(step, str) and isinstance(value, dict) and step in value
        is_index = isinstance(step, int) and isinstance(value, list) and step < len(value)
        if not (is_key or is_index):
            return UNSET, taken
        value = value[step]
    return value, len(path)


def having_text(filters: Sequence[Having]) -> str:
    phrases = [f"{path_text(having.path)} {having.comparison.as_adjective}" for having in filters]
    return f" with {' and '.join(phrases)}" if phrases else ""


def value_text(value: Json) -> str:
    """Return a value as JSON for a report: on one line if it is short, and otherwise indented."""
    line = brief(value, 61)
    return line if len(line) <= 60 else pretty(value)
