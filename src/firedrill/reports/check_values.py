"""Sets what a check expected beside what it found. Each kind of check supplies its own texts."""

from firedrill.checks.comparisons import value_text
from firedrill.checks.kinds import kind_of
from firedrill.checks.state import row_name
from firedrill.model.changes import MAX_FIELDS, FieldChange
from firedrill.model.run import CheckResult
from firedrill.model.text import counted
from firedrill.model.wording import clipped, contrasted


def mismatches(check: CheckResult) -> list[FieldChange]:
    return kind_of(check).mismatches(check)


def mismatch_text(field: FieldChange) -> str:
    expected, found = contrasted(field.before or "absent", field.after or "no such field", 80)
    return f"expected {field.path} to be {expected}, found {found}"


def message(check: CheckResult) -> str:
    """Return the check's message or, if that had to cut its values short, one that names the first difference."""
    if not ("…" in check.message and (fields := mismatches(check))):
        return check.message
    subject = "the arguments"
    if "rowId" in check.location:
        subject = row_name(check.location)
    text = f"in {subject}, {mismatch_text(fields[0])}"
    if len(fields) > MAX_FIELDS:
        return f"{text} (and {MAX_FIELDS} or more other fields)"
    if len(fields) > 1:
        return f"{text} (and {counted(len(fields) - 1, 'other field')})"
    return text


def explanation(check: CheckResult) -> list[str]:
    """Return the lines that follow a check's message, such as the values in an assert."""
    try:
        return kind_of(check).explanation(check)
    except (AttributeError, KeyError, TypeError):  # as below
        return []


def expected_and_actual(check: CheckResult) -> tuple[str, str]:
    kind = kind_of(check)
    try:
        return clipped(kind.expected_text(check)), clipped(kind.actual_text(check))
    except (AttributeError, KeyError, TypeError):  # masking took a key of ours: someone's password is "operator"
        return value_text(check.expected), value_text(check.actual)
