"""Add a drill's runs up: attempts to trials, and trials to counts and causes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from firedrill.model.run import Verdict
from firedrill.model.statistics import SetAside, drill_verdict, set_aside, usage_to_average
from firedrill.model.usage import total
from firedrill.reports.attempt.causes import Label, RunSummary, group_by_cause
from firedrill.reports.summary.commands import Cause, DrillSummary, Tally

MAX_CAUSES = 20
MAX_NOTES = 3

_URGENCY: dict[Label, int] = {"failed": 0, "timed out": 0, "inconclusive": 1, "cancelled": 2}


class TrialView:
    """Judges one trial by its attempts. `cause` and `pattern` are those of the last that did not pass."""

    def __init__(self, number: int, attempts: list[RunSummary]) -> None:
        self.number = number
        self.attempts = attempts
        self.deciding = next((run for run in reversed(attempts) if run.outcome != "passed"), attempts[-1])
        self.verdict: Verdict = self.deciding.outcome
        self.label: Label = self.deciding.label
        self.cause = self.deciding.cause
        self.pattern = self.deciding.cause_pattern or self.cause
        # A retry follows an attempt that did not pass, even if that one's bundle is gone.
        if attempts[-1].outcome == "passed" and attempts[-1].attempt > 1:
            self.verdict = self.label = "inconclusive"
            self.cause = f"Passed only on retry. {self.cause}".strip()
            self.pattern = f"Passed only on retry. {self.pattern}".strip()
        elif any(run.outcome != self.verdict for run in attempts):
            self.verdict = self.label = "inconclusive"


def trials_of(runs: Iterable[RunSummary]) -> list[TrialView]:
    """Group one drill's runs. If they come from several parts of a command, the trials are numbered on."""
    parts: dict[str, dict[int, list[RunSummary]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        parts[run.command_id][run.trial].append(run)
    trials: list[TrialView] = []
    for part in parts.values():
        before = trials[-1].number if trials else 0
        for number, attempts in sorted(part.items()):
            trials.append(TrialView(before + number, sorted(attempts, key=lambda run: run.attempt)))
    return trials


def tally_of(trials: Sequence[TrialView]) -> Tally:
    runs = [run for trial in trials for run in trial.attempts]
    counts: Counter[str] = Counter(trial.verdict for trial in trials)
    cancelled = sum(trial.label == "cancelled" for trial in trials)
    groups = group_by_cause((trial for trial in trials if trial.verdict != "passed"), _cause_key)
    groups.sort(key=lambda group: _URGENCY[group[0].label])
    return Tally(
        title=runs[0].title if runs else None,
        passed=counts["passed"],
        failed=counts["failed"],
        inconclusive=counts["inconclusive"] - cancelled,
        cancelled=cancelled,
        set_aside=_set_aside(trials),
        attempts=len(runs),
        model_usage=total(run.model_usage for run in runs),
        averaged_usage=usage_to_average(runs),
        seeds=seeds_text(run.seed for run in runs),
        build_hashes=tuple(sorted({run.build_hash for run in runs})),
        causes=tuple(map(_cause, groups[:MAX_CAUSES])),
        notes=tuple(dict.fromkeys(note for run in runs for note in run.notes))[:MAX_NOTES],
    )


def linked(tally: Tally, trials: Sequence[TrialView]) -> Tally:
    """Point a tally and its causes at runs of `trials`, which are those that can still be opened."""
    examples = {}
    for trial in reversed(trials):
        examples[trial.label, trial.pattern] = examples[trial.label, trial.cause] = trial.deciding.run_id
    causes = tuple(replace(cause, run_id=examples.get((cause.label, cause.text))) for cause in tally.causes)
    if causes:  # a pass must not stand in for a failure that was deleted
        return replace(tally, causes=causes, run_id=causes[0].run_id)
    return replace(tally, run_id=trials[-1].deciding.run_id if trials else None)


def judged(drill: DrillSummary, trials: Sequence[TrialView]) -> DrillSummary:
    """Give a drill the verdict that its trials come to, where no runner recorded one."""
    requested = max(drill.requested, len(trials))
    cut_short = any(trial.attempts[-1].cut_short or trial.label == "cancelled" for trial in trials)
    verdicts = [trial.verdict for trial in trials]
    verdict = drill_verdict(verdicts, requested, drill.min_pass_rate, _set_aside(trials), cut_short=cut_short)
    return replace(drill, verdict=verdict, requested=requested)


def seeds_text(seeds: Iterable[str]) -> str:
    """List seeds in order, each once, with those that follow each other as a range."""
    numbers = sorted({int(seed) for seed in seeds if seed.isdecimal()})
    ranges = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        ranges.append(f"{first} to {rest[-1]}" if rest else str(first))
    return ", ".join(ranges)


def _set_aside(trials: Sequence[TrialView]) -> SetAside | None:
    return set_aside((trial.verdict, trial.attempts) for trial in trials)


def _cause_key(trial: TrialView) -> str:
    return f"{trial.label} {trial.pattern}"


def _cause(trials: list[TrialView]) -> Cause:
    """Word a group's cause so that it is true of all: ids and durations that differ are left out."""
    first = trials[0]
    is_exact = all(trial.cause == first.cause for trial in trials)
    return Cause(first.label, first.cause if is_exact else first.pattern, len(trials))
