"""What a check expected and what it found, as text to set side by side."""

from collections.abc import Iterable

from firedrill.model.changes import MAX_FIELDS, FieldChange, field_changes
from firedrill.model.run import CheckResult
from firedrill.model.text import counted
from firedrill.model.values import Json, brief
from firedrill.model.wording import clipped, one_line, pretty

_OPERATORS = {
    "equals": "", "not_equals": "anything but ", "one_of": "one of ", "approximately": "about ",
    "less_than": "less than ", "less_than_or_equal": "at most ",
    "greater_than": "more than ", "greater_than_or_equal": "at least ",
    "contains": "contains ", "not_contains": "does not contain ",
    "matches": "matches ", "not_matches": "does not match ", "same_items": "in any order, ",
}  # fmt: skip


def mismatches(check: CheckResult) -> list[FieldChange]:
    """Where a nested value is not the one that was expected: `before` is expected, and `after` actual."""
    if check.kind == "operation.arguments" and isinstance(check.actual, dict):
        return field_changes(check.expected, _narrowed(check.actual, check.expected))
    if check.kind == "state.value" and check.diff.operator == "equals" and isinstance(check.actual, dict | list):
        return field_changes(check.expected.get("value"), check.actual, check.location.get("path", ()))
    return []


def _narrowed(actual: Json, expected: Json) -> Json:
    """Only the keys that a subset match looks at."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: _narrowed(actual[key], item) for key, item in expected.items() if key in actual}
    return actual


def mismatch_text(field: FieldChange) -> str:
    expected, found = one_line(field.before, 80) or "absent", one_line(field.after, 80) or "no such field"
    return f"expected {field.path} to be {expected}, found {found}"


def message(check: CheckResult) -> str:
    """The check's own or, where that had to cut its values short, one that names the first difference."""
    fields = mismatches(check) if "…" in check.message else []
    if not fields:
        return check.message
    at = check.location
    subject = "{}.{}/{}".format(*map(at.get, ("packageId", "namespace", "rowId"))) if "rowId" in at else "the arguments"
    count = (
        f"{MAX_FIELDS} or more other fields" if len(fields) > MAX_FIELDS else counted(len(fields) - 1, "other field")
    )
    return f"in {subject}, {mismatch_text(fields[0])}" + (f" (and {count})" if fields[1:] else "")


def expected_and_actual(check: CheckResult) -> tuple[str, str]:
    try:
        return _expected(check), _actual(check)
    except (AttributeError, KeyError, TypeError):  # masking took a key of ours: someone's password is "operator"
        return _value(check.expected), _value(check.actual)


def _expected(check: CheckResult) -> str:
    expected = check.expected
    if check.kind == "state.unchanged":
        return "no other change"
    if check.kind == "operation.order":
        return _numbered(" or ".join(map(_operation, step["anyOf"])) for step in expected)
    if check.kind == "operation.denied":
        return f"every call refused: {expected.get('errorCode') or ' or '.join(expected['outcomes'])}"
    if check.kind == "operation.arguments":
        return f"arguments that include {_value(expected)}"
    tolerance = f" ± {expected['tolerance']}" if expected.get("tolerance") else ""
    return f"{_OPERATORS.get(expected['operator'], '')}{_value(expected['value'])}{tolerance}"


def _actual(check: CheckResult) -> str:
    actual = check.actual
    if check.diff.details.get("missing"):
        return "missing"
    if check.kind == "state.unchanged":
        return "\n".join(map(_changed_row, actual))
    if check.kind in ("operation.order", "operation.denied"):
        return _numbered(f"{_operation(call['operation'])}: {call['outcome']}" for call in actual) or "no calls"
    return "no such call" if check.kind == "operation.arguments" and actual is None else _value(actual)


def _value(value: Json) -> str:
    return line if len(line := brief(value, 61)) <= 60 else pretty(value)


def _changed_row(row: Json) -> str:
    what = {"insert": "added", "delete": "deleted"}.get(row["change"]) or ", ".join(row["fields"])
    return f"{row['packageId']}.{row['namespace']}/{row['rowId']}: {what}"


def _operation(ref: Json) -> str:
    return f"{ref['packageId']}.{ref['operationId']}"


def _numbered(lines: Iterable[str]) -> str:
    return clipped("\n".join(f"{n}. {line}" for n, line in enumerate(lines, 1)))
