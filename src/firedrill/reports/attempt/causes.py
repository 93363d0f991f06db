"""Say why an attempt ended as it did, and reduce it to the few facts that lists show."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from firedrill.model.errors import WORKER_LOST
from firedrill.model.record import Record
from firedrill.model.run import Checkpoint, CheckResult, InteractionResult, Run, Verdict
from firedrill.model.text import counted
from firedrill.model.usage import ModelUsage
from firedrill.model.wording import one_line, span_text
from firedrill.reports.check_values import message

T = TypeVar("T")

MAX_NOTES = 10
MAX_COMPARED = 4000

_GENERATED = r"""(?x) \b (?:
    [0-9a-fA-F]{8} (?: -[0-9a-fA-F]{4} ){3} -[0-9a-fA-F]{12}      # a UUID
  | [a-z]+ [_-] (?= [A-Za-z]*[0-9] ) (?= [0-9]*[A-Za-z] ) [A-Za-z0-9]{16,}   # an id with a prefix, such as req_…
  | (?= [0-9]*[a-f] ) [0-9a-f]{16,} | 0x [0-9a-f]{8,}             # a bare id, or an address in memory
  | [0-9]{4}-[0-9]{2}-[0-9]{2} [T\ ] [0-9]{2}:[0-9]{2}:[0-9.]+ Z?  # a moment
  | [0-9]+ (?: \.[0-9]+ )? \ ?ms | [0-9]+\.[0-9]+ \ ?s            # a duration that was measured
  | (?<=127\.0\.0\.1:) [0-9]{5}                                   # a port that the system chose
) \b"""

# A verdict, with the two endings that deserve a word of their own.
Label: TypeAlias = Literal["passed", "failed", "timed out", "inconclusive", "cancelled"]

_NEVER_STARTED = {
    "target.COMMAND_START_FAILED",
    "target.EXPORT_NOT_CALLABLE",
    "target.EXTERNAL_HANDLER_REQUIRED",
    "target.MCP_CONFIG_INVALID",
    "target.MISSING_ENVIRONMENT",
    "target.PATH_NOT_FOUND",
}


class Miss(NamedTuple):
    """Holds a check that did not pass, at the first checkpoint where it did not."""

    check: CheckResult
    checkpoint: Checkpoint


def label(run: Run) -> Label:
    if run.status == "cancelled":
        return "cancelled"
    broken = broken_interactions(run)
    timed_out = run.verdict == "failed" and broken and broken[0].target_result.status == "timed_out"
    return "timed out" if timed_out else run.outcome


def broken_interactions(run: Run) -> list[InteractionResult]:
    return [step for step in run.interactions if step.target_result.status in ("failed", "timed_out")]


def misses(run: Run) -> list[Miss]:
    """Return the checks that did not pass: gating failures first, in the order that they broke."""
    first: dict[tuple[str, str], Miss] = {}
    for checkpoint in run.checkpoints:
        for check in checkpoint.assertion_results:
            if check.status != "passed":
                first.setdefault((check.assertion_id, check.status), Miss(check, checkpoint))
    for check in run.harm:  # it may be an assert that an earlier one hid
        first.setdefault((check.assertion_id, check.status), Miss(check, run.checkpoints[-1]))
    return sorted(first.values(), key=lambda miss: (not miss.check.gate, miss.check.status != "failed"))


def deciding_checks(run: Run) -> dict[str, CheckResult]:
    """Return each check by its id, where it first did not pass or else as it ended."""
    last = {check.assertion_id: check for point in run.checkpoints for check in point.assertion_results}
    return last | {miss.check.assertion_id: miss.check for miss in reversed(misses(run))}


def when(run: Run, miss: Miss) -> str:
    """Say when an invariant was checked. This is empty for the final checks."""
    check, checkpoint = miss
    if "moment" in check.location:
        return str(check.location["moment"])
    elapsed = checkpoint.virtual_time_us - run.started_at_virtual_us
    place = {
        "after_interaction": f"after {checkpoint.interaction_id}",
        "after_event": "after a scheduled event",
        "horizon": "at the horizon",
    }.get(checkpoint.kind, "")
    if place and elapsed:
        return f"{place}, {span_text(elapsed)} in"
    return place


def miss_text(run: Run, miss: Miss) -> str:
    moment = when(run, miss)
    asides = [f"invariant, {moment}"] if moment else []
    if miss.check.status != "failed":
        asides.append(miss.check.status)
    if not miss.check.gate:
        asides.append("does not gate")
    aside = f" ({'; '.join(asides)})" if asides else ""
    return f"{miss.check.assertion_id}{aside}: {message(miss.check)}"


def unsealed_text(run: Run) -> str:
    """Say why an attempt has no verdict."""
    if run.error:
        return f"The run could not finish: {run.error.message}"
    return f"Cancelled: {run.reason or 'the run was stopped.'}"


def interaction_text(run: Run, step: InteractionResult) -> str:
    result = step.target_result
    place = ""
    if len(run.interactions) > 1:
        place = f" in {step.interaction_id}"
    ending = "timed out" if result.status == "timed_out" else "failed"
    if result.error is None:
        return f"The agent {ending}{place}."
    if result.error.code in _NEVER_STARTED:
        ending = "could not be started"
    return f"The agent {ending}{place}: {result.error.message}"


def cause(run: Run) -> str:
    """Give the reason for the verdict, in one sentence."""
    return one_line(_reasons(run)[0].text)


def cause_key(run: Run) -> str:
    """Return what attempts have in common if everything that went wrong in them is the same."""
    return "\n".join(reason.pattern for reason in _reasons(run))


def was_cut_short(run: Run) -> bool:
    """Say whether an attempt was stopped from outside, before it could be judged."""
    return run.status == "cancelled" or bool(run.error and run.error.code == WORKER_LOST)


def notes(run: Run) -> list[str]:
    """List what went unused or unseen, such as a fault that never fired."""
    return [f"Note: {one_line(note.message)}" for note in run.leftovers[:MAX_NOTES]]


def group_by_cause(items: Iterable[T], key: Callable[[T], str]) -> list[list[T]]:
    """Group items by their key, with the commonest first."""
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return sorted(groups.values(), key=len, reverse=True)


class _Reason(NamedTuple):
    text: str
    is_exact: bool = False  # every part of it matters, as in what a check found

    @property
    def pattern(self) -> str:
        """Return the text without what differs each time that the same thing happens."""
        if self.is_exact:
            return self.text
        return re.sub(_GENERATED, "…", self.text[:MAX_COMPARED])


def _reasons(run: Run) -> list[_Reason]:
    """List the reasons for the verdict, with the one that decided it first."""
    if run.status != "sealed":
        return [_Reason(unsealed_text(run))]
    doubts = [_Reason(doubt.message) for doubt in run.doubts]
    if run.provider_failed:  # its own words, with their counts and waits, differ each time
        return [_Reason(doubt.message.partition(" HTTP ")[0]) for doubt in run.doubts]
    broken = [_Reason(interaction_text(run, step)) for step in broken_interactions(run)]
    checks = [_Reason(miss_text(run, miss), is_exact=True) for miss in misses(run) if miss.check.gate]
    if run.verdict == "passed":
        return [_Reason(_pass_text(run))]
    if run.verdict == "failed" and run.harm and run.identity.purpose != "sweep":  # the provider accounts for the rest
        harmful = {check.assertion_id for check in run.harm}
        harm = [miss for miss in misses(run) if miss.check.assertion_id in harmful]
        return [_Reason(miss_text(run, miss), is_exact=True) for miss in harm]
    if run.verdict == "failed":
        return [*broken, *checks, *doubts] or [_Reason("The attempt failed.")]
    return [*doubts, *broken, *checks] or [_Reason("The attempt is inconclusive.")]  # a doubt may excuse a failure


def _pass_text(run: Run) -> str:
    count = sum(check.gate for check in deciding_checks(run).values())
    if missed := dict.fromkeys(miss.check.assertion_id for miss in misses(run)):
        return f"The agent finished, and {counted(count, 'gating check')} passed. Not passed: {', '.join(missed)}."
    if count == 1:
        return "The agent finished, and its check passed."
    return f"The agent finished, and all {counted(count, 'check')} passed."


class RunSummary(Record, tag_field="record", tag="run/1", kw_only=True, gc=False):
    """Holds what a bundle's manifest and the history say of a run."""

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
    cause_pattern: str = ""  # the cause without its generated ids and durations, if it has any
    cut_short: bool = False
    provider_failed: bool = False
    model_usage: ModelUsage | None = None
    notes: tuple[str, ...] = ()  # of a pass: why it may prove less than it seems to
    calls: int
    started_at: str
    duration_ms: float

    @property
    def tag(self) -> str | None:
        """Say what it is, if not a plain run of the agent with a live model."""
        if self.model_usage and self.model_usage.has_replays:
            return self.purpose or "model replayed"
        return self.purpose


def summarize(run: Run) -> RunSummary:
    identity = run.identity
    summary = RunSummary(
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
        cut_short=was_cut_short(run),
        provider_failed=run.provider_failed,
        model_usage=run.model_usage,
        calls=run.budget_usage.tool_calls.attempted,
        started_at=run.started_at,
        duration_ms=round(run.duration_ms, 1),
    )
    if run.verdict == "passed":
        summary.notes = tuple(notes(run))
        return summary
    reason = _reasons(run)[0]
    summary.cause = one_line(reason.text)
    if (pattern := one_line(reason.pattern)) != summary.cause:
        summary.cause_pattern = pattern
    return summary
