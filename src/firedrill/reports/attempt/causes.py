"""Why an attempt ended as it did."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from firedrill.model.run import Checkpoint, CheckResult, InteractionResult, Run
from firedrill.model.text import counted
from firedrill.model.wording import one_line, span_text
from firedrill.reports.check_values import message

T = TypeVar("T")

MAX_NOTES = 10

# A verdict, with the two endings that deserve a word of their own.
Label: TypeAlias = Literal["passed", "failed", "timed out", "inconclusive", "cancelled"]

_NEVER_STARTED = {
    f"target.{code}"
    for code in (
        "COMMAND_START_FAILED",
        "EXPORT_NOT_CALLABLE",
        "EXTERNAL_HANDLER_REQUIRED",
        "MISSING_ENVIRONMENT",
        "PATH_NOT_FOUND",
    )
}


class Miss(NamedTuple):
    """A check that did not pass, at the first checkpoint where it did not."""

    check: CheckResult
    checkpoint: Checkpoint


def label(run: Run) -> Label:
    if run.status == "cancelled":
        return "cancelled"
    broken = broken_interactions(run)
    return (
        "timed out"
        if run.verdict == "failed" and broken and broken[0].target_result.status == "timed_out"
        else run.outcome
    )


def broken_interactions(run: Run) -> list[InteractionResult]:
    return [step for step in run.interactions if step.target_result.status in ("failed", "timed_out")]


def misses(run: Run) -> list[Miss]:
    """Gating failures first, and among those the invariants, in the order that they broke."""
    first: dict[tuple[str, str], Miss] = {}
    for checkpoint in run.checkpoints:
        for check in checkpoint.assertion_results:
            if check.status != "passed":
                first.setdefault((check.assertion_id, check.status), Miss(check, checkpoint))
    return sorted(first.values(), key=lambda miss: (not miss.check.gate, miss.check.status != "failed"))


def when(run: Run, checkpoint: Checkpoint) -> str:
    """When an invariant was checked. Empty for the final checks."""
    elapsed = checkpoint.virtual_time_us - run.started_at_virtual_us
    place = {
        "after_interaction": f"after {checkpoint.interaction_id}",
        "after_event": "after a scheduled event",
        "horizon": "at the horizon",
    }.get(checkpoint.kind, "")
    return f"{place}, {span_text(elapsed)} in" if place and elapsed else place


def miss_text(run: Run, miss: Miss) -> str:
    moment = when(run, miss.checkpoint)
    notes = [f"invariant, {moment}"] if moment else []
    notes += [] if miss.check.status == "failed" else [miss.check.status]
    notes += [] if miss.check.gate else ["does not gate"]
    aside = f" ({'; '.join(notes)})" if notes else ""
    return f"{miss.check.assertion_id}{aside}: {message(miss.check)}"


def interaction_text(run: Run, step: InteractionResult) -> str:
    result = step.target_result
    place = f" in {step.interaction_id}" if len(run.interactions) > 1 else ""
    ending = "timed out" if result.status == "timed_out" else "failed"
    ending = "could not be started" if result.error and result.error.code in _NEVER_STARTED else ending
    return f"The agent {ending}{place}" + (f": {result.error.message}" if result.error else ".")


def cause(run: Run) -> str:
    """The reason for the verdict, in one sentence."""
    return one_line(_explained(run)[1])


def cause_key(run: Run) -> str:
    """What attempts that went wrong in the same way have in common."""
    return _explained(run)[0]


def notes(run: Run) -> list[str]:
    """What went unused or unseen, such as a fault that never fired."""
    return [f"Note: {one_line(note.message)}" for note in run.leftovers[:MAX_NOTES]]


def group_by_cause(items: Iterable[T], key: Callable[[T], str]) -> list[list[T]]:
    """The commonest cause first. For trials, `key` is `lambda trial: cause_key(deciding(trial).result)`."""
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return sorted(groups.values(), key=len, reverse=True)


def _explained(run: Run) -> tuple[str, str]:
    if run.status == "cancelled":
        return "cancelled", f"Cancelled: {run.reason or 'the run was stopped.'}"
    if run.error:
        return run.error.code, f"The run could not finish: {run.error.message}"
    for step in broken_interactions(run):
        text = interaction_text(run, step)
        return re.sub(r"\d+", "", text.partition(":")[2] or text)[:80], text
    gating = [miss for miss in misses(run) if miss.check.gate]
    if gating and (gating[0].check.status == "failed" or not run.doubts):
        return f"check {gating[0].check.assertion_id}", miss_text(run, gating[0])
    for doubt in run.doubts:
        return doubt.code, doubt.message
    if run.verdict != "passed":
        return run.outcome, f"The attempt is {run.outcome}."
    return "", _pass_text(run)


def _pass_text(run: Run) -> str:
    count = len({check.assertion_id for point in run.checkpoints for check in point.assertion_results if check.gate})
    if missed := dict.fromkeys(miss.check.assertion_id for miss in misses(run)):
        return f"The agent finished, and {counted(count, 'gating check')} passed. Not passed: {', '.join(missed)}."
    return f"The agent finished, and {'its check' if count == 1 else 'all ' + counted(count, 'check')} passed."
