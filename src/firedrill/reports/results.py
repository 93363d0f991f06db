"""Hold what a command returns (its drills, their trials and each trial's attempts), and explain its failures."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import field

from firedrill.model.errors import Diagnostic, DrillAssertionError, UsageError
from firedrill.model.evidence import Entry
from firedrill.model.pooling import Counts, PooledRate, case_groups, compare_variants
from firedrill.model.record import Judged, Record, exposed, shown
from firedrill.model.run import Run, Verdict
from firedrill.model.statistics import Statistics, usage_to_average
from firedrill.model.text import counted
from firedrill.model.usage import ModelUsage
from firedrill.model.values import JsonObject
from firedrill.model.wording import percent
from firedrill.reports.attempt.causes import cause_key, group_by_cause, label
from firedrill.reports.bundles.reading import Report
from firedrill.reports.bundles.retained import RetainedWorld
from firedrill.reports.pooled import group_text, variants_text
from firedrill.reports.text import attempt_text, shortest

if TYPE_CHECKING:
    from firedrill.checks.python.view import WorldView
    from firedrill.source.build import Build

MAX_CAUSES = 5
MAX_EXPLAINED = 50


class _Result(Judged):
    def to_dict(self) -> JsonObject:
        """Return the fields and what is derived from them, at every depth."""
        return {key: _plain(value) for key, value in self.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.to_dict() if hasattr(value, "to_dict") else value


class AttemptResult(_Result, dict=True):
    """Reports one attempt at a drill, and where it was saved."""

    run: Run = field(name="result")  # known secrets are masked; fields with sensitive names are not
    world_file_path: str
    report: Report

    @property
    def verdict(self) -> Verdict:
        return self.run.outcome

    @cached_property
    def result(self) -> Run:
        """Return the caller's own copy of the run."""
        return exposed(self.run)

    @property
    def evidence(self) -> list[Entry]:
        """Read the journal from the retained world each time, so that ten thousand results stay small."""
        return exposed(RetainedWorld(Path(self.world_file_path)).evidence)

    def made_from(self, build: "Build") -> "AttemptResult":
        """Note the build that holds the attempt's Tools and starting rows."""
        self._build = build
        return self

    @cached_property
    def world(self) -> "WorldView":
        """Return what a Python check would be given, from the retained world."""
        return world_of(self._build, self.run, RetainedWorld(Path(self.world_file_path)).evidence)


def world_of(build: "Build", run: Run, entries: list[Entry]) -> "WorldView":
    """Return what a Python check would be given, for an attempt that has ended."""
    from firedrill.checks.python.retained import RetainedView
    from firedrill.episode.attempt import check_context_of

    context = check_context_of(build, build.start(drill_id=run.identity.drill_id))
    context.journal.entries = entries
    context.replies.extend((turn.interaction_id, turn.target_result.output) for turn in run.interactions)
    return RetainedView(context)


def _only_world(parts: list[Any], noun: str) -> "WorldView":
    if len(parts) != 1:
        remedy = "It has no world."
        if parts:
            remedy = f"Choose one, as in .{noun}s[0].world, or loop over .{noun}s."
        raise UsageError(f"This result has {counted(len(parts), noun)}, and each has a world of its own. {remedy}")
    world: WorldView = parts[0].world
    return world


class TrialResult(_Result):
    """Reports one trial and its retries. `result`, `report` and `evidence` are those of its last attempt."""

    derived_keys = ("result", "worldFilePath", "report")

    trial: int
    seed: str
    verdict: Verdict
    attempts: list[AttemptResult]

    @property
    def result(self) -> Run:
        return self.attempts[-1].result

    @property
    def world_file_path(self) -> str:
        return self.attempts[-1].world_file_path

    @property
    def report(self) -> Report:
        return self.attempts[-1].report

    @property
    def evidence(self) -> list[Entry]:
        return self.attempts[-1].evidence

    @property
    def world(self) -> "WorldView":
        return _only_world(self.attempts, "attempt")


class DrillResult(_Result, kw_only=True):
    """Reports one drill. `trials` lacks those that a cancel kept from starting; `inconclusive` counts them."""

    drill_id: str
    title: str | None = None
    verdict: Verdict
    passed: int
    failed: int
    inconclusive: int
    statistics: Statistics
    model_usage: ModelUsage | None = None
    trials: list[TrialResult]

    @property
    def world(self) -> "WorldView":
        return _only_world(self.trials, "trial")


class Shard(Record):
    """Says which share of the work a command ran."""

    index: int  # from 0
    total: int


class Selection(Record, kw_only=True):
    """Says which drills a command ran, and how they were chosen."""

    drill_ids: list[str]
    suite: str | None = None
    tags: list[str]
    filter: str | None = None
    shard: Shard | None = None


class RunResult(_Result, kw_only=True):
    """Reports everything that one command ran."""

    derived_keys = ("groups", "variants")

    schema_version: int = shown(1)
    command_id: str
    started_at: str
    duration_ms: float
    verdict: Verdict
    cancelled: bool = False
    over_limit: str | None = None  # why --max-cost or --max-tokens stopped it
    repository_root: str
    build_hash: str
    package_lock_hash: str | None = None
    diagnostics: list[Diagnostic]
    selection: Selection
    setup: JsonObject | None = None
    report_index: str
    command_url: str | None = None  # its page on the server, if it ran on one
    model_usage: ModelUsage | None = None
    drills: list[DrillResult]

    @property
    def world(self) -> "WorldView":
        return _only_world(self.drills, "drill")

    @property
    def groups(self) -> list[PooledRate]:
        """Return the pooled rate of each drill that has cases."""
        return case_groups(self._counts())

    @property
    def variants(self) -> list[PooledRate]:
        """Return the rate of each variant, compared with the first."""
        return compare_variants(self._counts())

    def _counts(self) -> list[Counts]:
        return list(map(_counts, self.drills))

    def assert_passed(self) -> "RunResult":
        """Return this result, or raise DrillAssertionError saying why each trial did not pass."""
        if self.verdict == "passed":
            return self
        __tracebackhide__ = True
        raise DrillAssertionError(failures_text(self), self)


def _counts(drill: DrillResult) -> Counts:
    rates = drill.statistics
    numbers = (rates.passed, rates.failed, rates.requested)
    averaged = usage_to_average(attempt.run for trial in drill.trials for attempt in trial.attempts)
    return Counts(drill.drill_id, drill.verdict, *numbers, rates.set_aside, drill.model_usage, averaged)


def deciding(trial: TrialResult) -> AttemptResult:
    """Return the attempt that explains a trial: the last one that did not pass."""
    return next((one for one in reversed(trial.attempts) if one.result.verdict != "passed"), trial.attempts[-1])


def trial_text(trial: TrialResult) -> str:
    """Explain a trial that did not pass, by its deciding attempt."""
    run = deciding(trial).run
    directory = Path(deciding(trial).report.directory)
    if len(trial.attempts) == 1:
        return attempt_text(directory)
    endings = ", ".join(label(attempt.run) for attempt in trial.attempts)
    on_retry = ""
    if trial.result.verdict == "passed":
        on_retry = "Passed only on retry, which is not a pass. "
    verdict = None if trial.verdict == run.outcome or run.status == "cancelled" else trial.verdict
    return attempt_text(
        directory, verdict=verdict, preface=f"  {on_retry}Attempts: {endings}. Attempt {run.identity.attempt}:"
    )


def drill_text(drill: DrillResult) -> str:
    """Explain one trial for each cause, and list the others that share it."""
    rates = drill.statistics
    blocks = []
    unpassed = (trial for trial in drill.trials if trial.verdict != "passed")
    groups = group_by_cause(unpassed, lambda trial: f"{trial.verdict} {cause_key(deciding(trial).run)}")
    for first, *others in groups[:MAX_CAUSES]:
        numbers = ", ".join(str(trial.trial) for trial in others[:20]) + (", …" if len(others) > 20 else "")
        same = ""
        if others:
            same = f"\n  Same cause in {counted(len(others), 'more trial')}: {numbers}"
        blocks.append(trial_text(first) + same)
    if len(groups) > MAX_CAUSES:
        blocks.append(f"{drill.drill_id}: {counted(len(groups) - MAX_CAUSES, 'more cause')} in the index")
    if not_run := rates.requested - len(drill.trials):
        blocks.append(f"CANCELLED  {drill.drill_id}  ({not_run} of {counted(rates.requested, 'trial')} did not run)")
    if rates.min_pass_rate is not None:
        rate = percent(rates.passed / rates.requested)
        least = percent(rates.min_pass_rate)
        blocks.append(f"{drill.drill_id}: {rates.passed} of {rates.requested} passed ({rate}); the minimum is {least}")
    return "\n\n".join(blocks)


def failures_text(result: RunResult) -> str:
    passed = sum(drill.verdict == "passed" for drill in result.drills)
    total = counted(max(len(result.selection.drill_ids), len(result.drills)), "drill")
    after_cancel = ", after a cancel" if result.cancelled else ""
    heading = f"{passed} of {total} passed: {result.verdict}{after_cancel}"
    unpassed = [drill for drill in result.drills if drill.verdict != "passed"]
    blocks = [result.over_limit] if result.over_limit else []
    blocks += map(drill_text, unpassed[:MAX_EXPLAINED])
    if len(unpassed) > MAX_EXPLAINED:
        blocks.append(f"{counted(len(unpassed) - MAX_EXPLAINED, 'more drill')} did not pass.")
    blocks += filter(None, ["\n".join(map(group_text, result.groups)), variants_text(result.variants)])
    return "\n\n".join([heading, *blocks, f"All results  {shortest(Path(result.report_index))}"])
