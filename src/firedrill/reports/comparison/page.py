"""Lay out a comparison of two attempts, for a page or a terminal."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from firedrill.model.changes import FieldChange, field_changes
from firedrill.model.run import CheckResult
from firedrill.model.text import counted
from firedrill.model.wording import one_line
from firedrill.reports.attempt.causes import cause, deciding_checks, label
from firedrill.reports.attempt.findings import reply_of
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.reports.comparison.differences import Differences, Side, call_fields

MAX_PAIRS = 200  # of differing calls, and of rows
MAX_LINES = 20  # of each, in a terminal
CONTEXT = 2  # equal calls shown on each side of a difference


class CheckPair(Struct):
    name: str
    sides: list[CheckResult | None]
    same: bool


class CallPair(Struct):
    sides: list[Step | None]
    same: bool
    fields: list[FieldChange]
    skipped: int  # pairs left out just before this one


class ComparePage:
    """The `comparison` of `compare.html`: `ComparePage(Differences(Side(run, entries), Side(run, entries)))`."""

    def __init__(self, differences: Differences) -> None:
        self._sides = sides = (differences.baseline, differences.candidate)
        self.compatibility = differences.compatibility
        self.runs = [side.run for side in sides]
        self.labels, self.causes = [label(run) for run in self.runs], [cause(run) for run in self.runs]
        self.replies = [reply_of(run.interactions[-1]) if run.interactions else "" for run in self.runs]
        left, right = (side.inputs for side in sides)
        self.inputs = [(name.replace("_", " "), left[name], right[name]) for name in left if left[name] or right[name]]
        self.checks = _check_pairs(*map(deciding_checks, self.runs))
        self.differing_calls = sum(not same for _, _, same in differences.call_pairs)
        self.calls, self.skipped_after = self._call_pairs(differences.call_pairs)
        self.row_count, self.rows = len(differences.rows), differences.rows[:MAX_PAIRS]
        self.only_masked_rows_differ = differences.only_masked_rows_differ
        self.same_start = self.runs[0].baseline_hash == self.runs[1].baseline_hash

    def _call_pairs(self, pairs: list[tuple[int | None, int | None, bool]]) -> tuple[list[CallPair], int]:
        differing = islice((at for at, (_, _, same) in enumerate(pairs) if not same), MAX_PAIRS)
        near = {at + offset for at in differing for offset in range(-CONTEXT, CONTEXT + 1)}
        places = range(len(pairs)) if len(pairs) <= 30 else sorted(at for at in near if 0 <= at < len(pairs))
        steps = [_steps(side, [pairs[at][n] for at in places]) for n, side in enumerate(self._sides)]
        shown, following = [], 0
        for at in places:
            a, b, same = pairs[at]
            sides = [steps[0].get(a), steps[1].get(b)]
            values = [call_fields(step.call) for step in sides if step and step.call]
            fields = field_changes(values[0], values[1]) if len(values) == 2 else []
            shown.append(CallPair(sides, same, fields, at - following))
            following = at + 1
        return shown, len(pairs) - following

    def text(self) -> str:
        return "\n".join([*self._head_lines(), *self._check_lines(), *self._call_lines(), *self._state_lines()])

    def _head_lines(self) -> Iterator[str]:
        yield f"Inputs     {self.compatibility.explanation}"
        yield from (f"  {name}: {a or 'none'} -> {b or 'none'}" for name, a, b in self.inputs if a != b)
        for name, run, word in zip(("Baseline ", "Candidate"), self.runs, self.labels, strict=True):
            purpose = f", {run.identity.purpose}" if run.identity.purpose else ""
            yield f"{name}  {word}  {run.identity.drill_id} ({run.identity.run_id}{purpose})"
        if self.replies[0] != self.replies[1]:
            yield "Reply      differs"
            yield from (
                f"  {sign} {one_line(reply, 200) or 'none'}" for sign, reply in zip("-+", self.replies, strict=True)
            )

    def _check_lines(self) -> Iterator[str]:
        differing = [pair for pair in self.checks if not pair.same]
        yield f"Checks     {_how_many(len(differing))}"
        for pair in differing:
            yield f"  {pair.name}"
            for sign, check in zip("-+", pair.sides, strict=True):
                yield f"    {sign} {f'{check.status}: {one_line(check.message)}' if check else 'not evaluated'}"

    def _call_lines(self) -> Iterator[str]:
        yield f"Calls      {_how_many(self.differing_calls)}"
        for pair in [pair for pair in self.calls if not pair.same][:MAX_LINES]:
            steps = ((sign, step) for sign, step in zip("-+", pair.sides, strict=True) if step)
            yield from (f"  {sign} #{s.number}  {s.head.name} {s.head.text}   {s.how}" for sign, s in steps)
            yield from (f"      {_field_text(field)}" for field in pair.fields[:3])
        yield from _more(self.differing_calls, "call")

    def _state_lines(self) -> Iterator[str]:
        count = "differ in masked values" if self.only_masked_rows_differ else _how_many(self.row_count)
        yield f"Rows       {count}{'' if self.same_start else ', and so does the starting data'}"
        for row in self.rows[:MAX_LINES]:
            only = {"inserted": "only in the candidate", "deleted": "only in the baseline"}.get(row.change)
            yield f"  {row.table}/{row.row_id}  {only or '; '.join(map(_field_text, row.fields[:5]))}"
        yield from _more(self.row_count, "row")


def _check_pairs(left: dict[str, CheckResult], right: dict[str, CheckResult]) -> list[CheckPair]:
    def essence(check: CheckResult | None) -> object:
        return (check.status, check.message) if check else None

    names = left | right
    pairs = [CheckPair(n, [left.get(n), right.get(n)], essence(left.get(n)) == essence(right.get(n))) for n in names]
    return sorted(pairs, key=lambda pair: pair.same)


def _steps(side: Side, indexes: list[int | None]) -> dict[int | None, Step]:
    timeline = StepIndex(side.entries)
    positions = timeline.positions(side.calls[index].sequence for index in indexes if index is not None)
    return {step.number - 1: step for step in timeline.steps(positions)}


def _how_many(count: int) -> str:
    return f"{count:,} differ{'s' if count == 1 else ''}" if count else "none differ"


def _field_text(field: FieldChange) -> str:
    return one_line(f"{field.path}: {field.before or 'absent'} -> {field.after or 'absent'}", 160)


def _more(count: int, noun: str) -> list[str]:
    return [f"  … and {counted(count - MAX_LINES, f'more {noun}')}"] if count > MAX_LINES else []
