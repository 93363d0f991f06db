"""Whether a comparison's value suits its operator, and its operator what it is compared with."""

from collections.abc import Callable

from firedrill.model.checks import Comparison
from firedrill.model.values import Json, brief, is_number
from firedrill.source.reading.places import Place
from firedrill.tools.schemas import Schema, SchemaError

_ORDERED = ("less_than", "less_than_or_equal", "greater_than", "greater_than_or_equal", "approximately")
_FOR_COUNTS = ("equals", "not_equals", *_ORDERED)
_FOR_TEXT = ("equals", "not_equals", "one_of", "contains", "not_contains", "matches", "not_matches")
_PATTERNS = ("matches", "not_matches")
_VALUES: dict[str, tuple[str, Callable[[Json], bool]]] = {
    **dict.fromkeys(_ORDERED, ("a number", is_number)),
    **dict.fromkeys(_PATTERNS, ("a regular expression as text", lambda value: isinstance(value, str))),
    "one_of": ("a list of one value or more", lambda value: isinstance(value, list) and bool(value)),
    "same_items": ("a list", lambda value: isinstance(value, list)),
}


def check_comparison(comparison: Comparison, at: Place) -> bool:
    operator, value = comparison.operator, comparison.value
    if (operator == "approximately") != (comparison.tolerance is not None):
        (at / "tolerance").error('the operator approximately needs "tolerance", and no other takes it')
    elif operator in _VALUES and not _VALUES[operator][1](value):
        (at / "value").error(f"{operator} needs {_VALUES[operator][0]}, not {brief(value)}")
    else:
        return operator not in _PATTERNS or _is_pattern(value, at / "value")
    return False


def _is_pattern(pattern: str, at: Place) -> bool:
    try:
        Schema({"pattern": pattern})
    except SchemaError:
        at.error(f"{brief(pattern)} is not a regular expression", "Put a backslash before a literal ( [ * + or ?.")
        return False
    return True


def check_count(comparison: Comparison, at: Place) -> None:
    operator, value = comparison.operator, comparison.value
    if operator not in _FOR_COUNTS:
        (at / "operator").error(f"a count cannot be compared with {operator}", f"Use one of: {', '.join(_FOR_COUNTS)}.")
    elif type(value) is not int or value < 0:
        (at / "value").error(f"a count is compared with a whole number, 0 or more, not {brief(value)}")
    elif (operator, value) == ("greater_than_or_equal", 0):
        at.error("every count is at least 0, so this check can never fail", "Ask for at least 1, or use equals.")
    elif (operator, value) == ("less_than", 0):
        at.error("no count is less than 0, so this check can never pass", "To forbid something, use equals 0.")
    else:
        check_comparison(comparison, at)


def admits_zero(comparison: Comparison) -> bool:
    """Whether a count of 0 satisfies it."""
    operator, value = comparison.operator, comparison.value
    if not is_number(value):
        return False
    verdicts = {"equals": value == 0, "not_equals": value != 0, "less_than": value > 0, "less_than_or_equal": True}
    return bool(verdicts.get(operator, operator == "approximately" and value <= (comparison.tolerance or 0)))


def check_text_comparison(comparison: Comparison, at: Place) -> None:
    operator, value = comparison.operator, comparison.value
    if operator not in _FOR_TEXT:
        (at / "operator").error(f"a reply cannot be compared with {operator}", f"Use one of: {', '.join(_FOR_TEXT)}.")
    elif check_comparison(comparison, at):
        for item in value if operator == "one_of" else [value]:
            if not isinstance(item, str):
                (at / "value").error(
                    f"a reply is text, so it is never compared with {brief(item)}", "Put it in quotes."
                )
