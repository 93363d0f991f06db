"""Gather what went wrong in an attempt, for the terminal and for the page."""

from collections.abc import Iterator
from itertools import islice

from msgspec import UNSET, Struct

from firedrill.checks.kinds import kind_of
from firedrill.model.attachments import Stderr
from firedrill.model.changes import RowKey
from firedrill.model.errors import Problem
from firedrill.model.evidence import touched_rows
from firedrill.model.run import CheckResult, InteractionResult, Run
from firedrill.model.text import printable
from firedrill.model.wording import prose
from firedrill.reports.attempt.causes import broken_interactions, interaction_text, unsealed_text
from firedrill.reports.attempt.steps import StepIndex

MAX_TROUBLES = 3
MAX_NEARBY_CALLS = 5


class Trouble(Struct):
    """Describes something other than a check that kept the attempt from passing."""

    text: str
    outputs: dict[str, str] = {}  # by name: traceback, stderr
    sequence: int | None = None


def troubles(run: Run, timeline: StepIndex) -> list[Trouble]:
    found = [] if run.status == "sealed" else [Trouble(unsealed_text(run), _outputs(run.error))]
    defects = {defect.sequence: defect for defect in _defects(timeline)}
    for doubt in run.doubts:  # one about a broken Tool takes its traceback, so that it is not told twice
        defect = defects.pop(doubt.sequence, None)
        found.append(Trouble(doubt.message, defect.outputs if defect else {}, doubt.sequence))
    for step in broken_interactions(run)[:MAX_TROUBLES]:
        found.append(Trouble(interaction_text(run, step), _outputs(step.target_result.error, stderr=stderr_of(step))))
    return [*found, *defects.values()]


def stderr_of(step: InteractionResult) -> str:
    return "".join(item.text for item in step.target_result.attachments if isinstance(item, Stderr))


def reply_of(step: InteractionResult) -> str:
    output = step.target_result.output
    if output is UNSET or output is None:
        return ""
    return prose(output)


def _defects(timeline: StepIndex) -> Iterator[Trouble]:
    firsts = {call.tool_defect: call for call in reversed(timeline.calls) if call.tool_defect}
    for defect, call in islice(reversed(firsts.items()), MAX_TROUBLES):
        text = f"The Tool broke in call #{timeline.number(call.sequence)}, {call.invocation.operation}."
        yield Trouble(text, _outputs(None, defect=defect), call.sequence)


def _outputs(error: Problem | None, **texts: str) -> dict[str, str]:
    details = error.details if error and error.details else {}
    named = {"traceback": details.get("traceback"), "output": details.get("excerpt")} | texts
    return {name: printable(text).strip("\n") for name, text in named.items() if isinstance(text, str) and text.strip()}


def positions_behind(check: CheckResult, timeline: StepIndex) -> list[int]:
    """Find the steps that a check counted, or else the last calls to the operations that it looked for."""
    if check.evidence_sequences:
        return timeline.positions(check.evidence_sequences)
    wanted = {(ref.get("packageId"), ref.get("operationId")) for ref in check.location.get("operations", ())}
    searched = timeline.calls if wanted else []
    calls = (
        call.sequence
        for call in reversed(searched)
        if (call.invocation.operation.package_id, call.invocation.operation.operation_id) in wanted
    )
    return timeline.positions(islice(calls, MAX_NEARBY_CALLS))


def rows_behind(check: CheckResult, positions: list[int], timeline: StepIndex) -> list[RowKey]:
    """Find the rows that a check names, or else those whose writes it counted."""
    places = kind_of(check).locations(check)
    named: list[RowKey] = [
        (at.get("packageId", ""), at.get("namespace", ""), at["rowId"]) for at in places if "rowId" in at
    ]
    entries = (entry for at in positions for entry in timeline.groups[at] if entry.sequence in check.evidence_sequences)
    return named or list(touched_rows(entries))
