"""Reduce a run to the few facts that lists show. A bundle's manifest holds them, and so does the history."""

from firedrill.model.record import Record
from firedrill.model.run import Run, Verdict
from firedrill.reports.attempt.causes import Label, cause, cause_key, label, notes


class RunSummary(Record, tag_field="record", tag="run/1", kw_only=True, gc=False):
    run_id: str
    command_id: str
    drill_id: str
    title: str | None = None
    scenario_id: str | None = None
    purpose: str | None = None
    build_hash: str
    seed: str
    trial: int
    trial_count: int
    attempt: int
    outcome: Verdict
    label: Label
    cause: str = ""
    cause_key: str = ""
    notes: tuple[str, ...] = ()  # of a pass: why it may prove less than it seems to
    calls: int
    started_at: str
    duration_ms: float


def summarize(run: Run) -> RunSummary:
    identity, passed = run.identity, run.verdict == "passed"
    return RunSummary(
        run_id=identity.run_id,
        command_id=identity.command_id or identity.run_id,
        drill_id=identity.drill_id,
        title=run.title,
        scenario_id=identity.scenario_id,
        purpose=identity.purpose,
        build_hash=identity.build_hash,
        seed=identity.seed,
        trial=identity.trial,
        trial_count=identity.trial_count,
        attempt=identity.attempt,
        outcome=run.outcome,
        label=label(run),
        cause="" if passed else cause(run),
        cause_key="" if passed else cause_key(run),
        notes=tuple(notes(run)) if passed else (),
        calls=run.budget_usage.tool_calls.attempted,
        started_at=run.started_at,
        duration_ms=round(run.duration_ms, 1),
    )
