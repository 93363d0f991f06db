"""Lay out a comparison of two attempts, for a page or a terminal."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice

from msgspec import Struct

from firedrill.model.changes import FieldChange, field_changes
from firedrill.model.run import CheckResult, InteractionResult
from firedrill.model.text import counted
from firedrill.model.values import encode
from firedrill.model.wording import MAX_BLOCK, clipped, contrasted, one_line, pretty, shared_start
from firedrill.reports.attempt.causes import cause, deciding_checks, label
from firedrill.reports.attempt.page import FIRST_STEPS
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.reports.comparison.differences import Differences, Side, TurnPair, call_fields

MAX_PAIRS = 200  # of differing turns, of calls, and of rows
MAX_LINES = 20  # of each, in a terminal
CONTEXT_LENGTH = 400  # characters shown on each side of where two texts differ
CONTEXT = 2  # equal calls shown on each side of a difference


class CheckPair(Struct):
    """Holds one check as each run had it."""

    name: str
    sides: list[CheckResult | None]
    same: bool
    fields: list[FieldChange]  # where the two read alike, what they expected or found that differs


class MarkedText(Struct):
    """Holds a text in three parts, of which the middle one differs from the other run's."""

    start: str
    middle: str
    end: str


class ChangedTurn(Struct):
    """Holds what the user and the agent said in an interaction that differs. None is a side without it."""

    interaction_id: str
    tasks: list[MarkedText | None]
    replies: list[MarkedText | None]


class CallPair(Struct):
    """Holds two calls that were aligned with each other."""

    sides: list[Step | None]
    same: bool
    fields: list[FieldChange]
    skipped: int  # pairs left out just before this one


class ComparePage:
    """Prepares the differences between two runs for `compare.html`, which calls it `comparison`."""

    first_steps = FIRST_STEPS  # a run's page may leave out later ones, unless a link asks for them

    def __init__(self, differences: Differences) -> None:
        self._sides = sides = (differences.baseline, differences.candidate)
        self.compatibility = differences.compatibility
        self.runs = [side.run for side in sides]
        self.labels = [label(run) for run in self.runs]
        self.causes = [cause(run) for run in self.runs]
        self.turn_count = len(differences.turns)
        self._turns = [turn for turn in differences.turns if turn.task_differs or turn.reply_differs]
        self.differing_turns = len(self._turns)
        self.turns = [_changed_turn(turn) for turn in self._turns[:MAX_PAIRS] or differences.turns[-1:]]
        left, right = (side.inputs for side in sides)
        self.inputs = [(name.replace("_", " "), left[name], right[name]) for name in left if left[name] or right[name]]
        self.checks = _check_pairs(*map(deciding_checks, self.runs))
        self.differing_calls = sum(not same for _, _, same in differences.call_pairs)
        self.calls, self.skipped_after = self._call_pairs(differences.call_pairs)
        self.row_count = len(differences.rows)
        self.rows = differences.rows[:MAX_PAIRS]
        self.only_masked_rows_differ = differences.only_masked_rows_differ
        self.same_start = self.runs[0].baseline_hash == self.runs[1].baseline_hash

    def _call_pairs(self, pairs: list[tuple[int | None, int | None, bool]]) -> tuple[list[CallPair], int]:
        differing = islice((at for at, (_, _, same) in enumerate(pairs) if not same), MAX_PAIRS)
        near = {at + offset for at in differing for offset in range(-CONTEXT, CONTEXT + 1)}
        places = range(len(pairs)) if len(pairs) <= 30 else sorted(at for at in near if 0 <= at < len(pairs))
        steps = [_steps(side, [pairs[at][n] for at in places]) for n, side in enumerate(self._sides)]
        shown = []
        following = 0
        for at in places:
            a, b, same = pairs[at]
            sides = [steps[0].get(a), steps[1].get(b)]
            values = [call_fields(step.call) for step in sides if step and step.call]
            fields = field_changes(values[0], values[1]) if len(values) == 2 else []
            shown.append(CallPair(sides, same, fields, at - following))
            following = at + 1
        return shown, len(pairs) - following

    def text(self) -> str:
        return "\n".join(
            chain(self._head_lines(), self._turn_lines(), self._check_lines(), self._call_lines(), self._state_lines())
        )

    def _head_lines(self) -> Iterator[str]:
        yield f"Inputs     {self.compatibility.explanation}"
        yield from (f"  {name}: {a or 'none'} -> {b or 'none'}" for name, a, b in self.inputs if a != b)
        for name, run, word in zip(("Baseline ", "Candidate"), self.runs, self.labels, strict=True):
            purpose = f", {run.identity.purpose}" if run.identity.purpose else ""
            yield f"{name}  {word}  {run.identity.drill_id} ({run.identity.run_id}{purpose})"

    def _turn_lines(self) -> Iterator[str]:
        yield f"Turns      {_how_many(self.differing_turns)}"
        for turn in self._turns[:MAX_LINES]:
            for speaker, differs, text_of in (
                ("user", turn.task_differs, _task),
                ("agent", turn.reply_differs, _reply),
            ):
                if differs:
                    yield f"  {turn.interaction_id}, {speaker}"
                    # As JSON, so that a difference in spaces or line breaks shows.
                    left, right = ("no such turn" if t is None else encode(t).decode() for t in _texts(turn, text_of))
                    yield from _signed(*contrasted(left, right, 200))
        yield from _more(self.differing_turns, "turn")

    def _check_lines(self) -> Iterator[str]:
        differing = [pair for pair in self.checks if not pair.same]
        yield f"Checks     {_how_many(len(differing))}"
        for pair in differing:
            yield f"  {pair.name}"
            left, right = (f"{c.status}: {c.message}" if c is not None else "not evaluated" for c in pair.sides)
            if pair.fields:
                yield from (f"    {_field_text(field)}" for field in pair.fields[:3])
            else:
                yield from _signed(*map(one_line, contrasted(left, right, 300)))

    def _call_lines(self) -> Iterator[str]:
        yield f"Calls      {_how_many(self.differing_calls)}"
        for pair in [pair for pair in self.calls if not pair.same][:MAX_LINES]:
            steps = ((sign, step) for sign, step in zip("-+", pair.sides, strict=True) if step)
            yield from (f"  {sign} #{s.number}  {s.head.name} {s.head.text}   {s.how}" for sign, s in steps)
            yield from (f"      {_field_text(field)}" for field in pair.fields[:3])
        yield from _more(self.differing_calls, "call")

    def _state_lines(self) -> Iterator[str]:
        count = "differ in masked values" if self.only_masked_rows_differ else _how_many(self.row_count)
        also_start = "" if self.same_start else ", and so does the starting data"
        yield f"Rows       {count}{also_start}"
        for row in self.rows[:MAX_LINES]:
            only = {"inserted": "only in the candidate", "deleted": "only in the baseline"}.get(row.change)
            yield f"  {row.table}/{row.row_id}  {only or '; '.join(map(_field_text, row.fields[:5]))}"
        yield from _more(self.row_count, "row")


def _task(step: InteractionResult) -> str:
    return step.task.instruction


def _reply(step: InteractionResult) -> str:
    output = step.target_result.get("output")
    if output is None:
        return ""
    if isinstance(output, str):
        return output
    return pretty(output, sys.maxsize)


def _texts(turn: TurnPair, text_of: Callable[[InteractionResult], str]) -> list[str | None]:
    return [None if step is None else text_of(step) for step in (turn.baseline, turn.candidate)]


def _changed_turn(turn: TurnPair) -> ChangedTurn:
    return ChangedTurn(turn.interaction_id, _marked(*_texts(turn, _task)), _marked(*_texts(turn, _reply)))


def _marked(left: str | None, right: str | None) -> list[MarkedText | None]:
    """Mark the stretch in which two texts differ, and keep only what is near it."""
    ours, theirs = left or "", right or ""
    start = shared_start(ours, theirs)
    end = shared_start(ours[start:][::-1], theirs[start:][::-1])

    def marked(text: str) -> MarkedText:
        middle = clipped(text[start : len(text) - end], MAX_BLOCK)
        return MarkedText(
            clipped(text[:start], CONTEXT_LENGTH), middle, clipped(text[len(text) - end :], CONTEXT_LENGTH)
        )

    return [None if text is None else marked(text) for text in (left, right)]


def _check_pairs(left: dict[str, CheckResult], right: dict[str, CheckResult]) -> list[CheckPair]:
    pairs = [_check_pair(name, left.get(name), right.get(name)) for name in left | right]
    return sorted(pairs, key=lambda pair: pair.same)


def _check_pair(name: str, left: CheckResult | None, right: CheckResult | None) -> CheckPair:
    if left is None or right is None or (left.status, left.message) != (right.status, right.message):
        return CheckPair(name, [left, right], same=False, fields=[])
    # A message cuts long values short, so the two may still differ.
    values = [{"expected": check.expected, "actual": check.actual} for check in (left, right)]
    fields = []
    if "…" in left.message:
        fields = field_changes(values[0], values[1])
    return CheckPair(name, [left, right], same=not fields, fields=fields)


def _steps(side: Side, indexes: list[int | None]) -> dict[int | None, Step]:
    timeline = StepIndex(side.entries)
    positions = timeline.positions(side.calls[index].sequence for index in indexes if index is not None)
    return {step.number - 1: step for step in timeline.steps(positions)}


def _how_many(count: int) -> str:
    if not count:
        return "none differ"
    verb = "differs" if count == 1 else "differ"
    return f"{count:,} {verb}"


def _field_text(field: FieldChange) -> str:
    before, after = contrasted(field.before or "absent", field.after or "absent", 80)
    return f"{one_line(field.path, 80)}: {before} -> {after}"


def _signed(left: str, right: str) -> list[str]:
    return [f"    - {left}", f"    + {right}"]


def _more(count: int, noun: str) -> list[str]:
    if count > MAX_LINES:
        return [f"  … and {counted(count - MAX_LINES, f'more {noun}')}"]
    return []
