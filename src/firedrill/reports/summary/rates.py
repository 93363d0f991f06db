"""Compare the pass rates of two whole commands, such as with two prompts or two models."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeAlias

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.names import DrillName
from firedrill.model.pooling import pooled
from firedrill.model.record import Judged, Record, shown
from firedrill.model.run import Verdict
from firedrill.model.statistics import Interval, SetAside, difference_interval, fisher_p, wilson
from firedrill.model.text import counted, shortened
from firedrill.model.usage import ModelUsage
from firedrill.model.wording import percent
from firedrill.reports.summary.commands import Tally
from firedrill.reports.summary.lookup import CommandLike, find_command
from firedrill.reports.summary.overview import CommandView, DrillView
from firedrill.reports.text import table_lines

Conclusion: TypeAlias = Literal["better", "worse", "about_the_same", "too_few_trials", "not_in_both"]

SIGNIFICANCE = 0.05
NEGLIGIBLE = 0.1  # a difference that is surely smaller than this is called none
_WORDS = {"too_few_trials": "too few trials to tell", "not_in_both": "in one command only"}
_ON_ANOTHER_BUILD = {"better": "higher on another build", "worse": "lower on another build"}


class Rate(Record):
    passed: int
    trials: int  # all that were asked for and not set aside: one that crashed or never ran is not a pass
    pass_rate: float | None
    interval95: Interval
    verdict: Verdict | None = None
    set_aside: SetAside | None = None
    averaged_usage: ModelUsage | None = None  # divide by its `runs`

    @property
    def text(self) -> str:
        if self.pass_rate is None:
            return "no sample"
        return f"{self.passed:,}/{self.trials:,} {percent(self.pass_rate)}"

    @property
    def usage_text(self) -> str:
        return self.averaged_usage.mean_text if self.averaged_usage else ""


class RateChange(Record, kw_only=True):
    drill_id: str | None = None  # absent from the total
    baseline: Rate | None = None
    candidate: Rate | None = None
    difference: float | None = None  # the candidate's rate minus the baseline's
    interval95: Interval | None = None
    p_value: float | None = None
    conclusion: Conclusion = shown("not_in_both")
    other_build: bool = False

    @property
    def words(self) -> str:
        """Word the conclusion. Only on the same build does a higher rate show that the agent is better."""
        if self.other_build and self.conclusion in _ON_ANOTHER_BUILD:
            return _ON_ANOTHER_BUILD[self.conclusion]
        return _WORDS.get(self.conclusion, self.conclusion.replace("_", " "))

    @property
    def points(self) -> str:
        if self.difference is None or self.interval95 is None:
            return ""
        middle, low, high = (round(x * 100) for x in (self.difference, self.interval95.lower, self.interval95.upper))
        return f"{middle:+} ({low:+} to {high:+})"

    @property
    def changed(self) -> bool:
        left, right = self.baseline, self.candidate
        return not (left and right) or left.verdict != right.verdict or self.conclusion in ("better", "worse")


class SharedInput(Record):
    """Says whether the drills that both commands ran had the same builds, or the same seeds."""

    matches: bool | None  # None if one of them did not record it
    baseline: str
    candidate: str

    @property
    def text(self) -> str:
        if self.matches is None:
            return "not recorded"
        if self.matches:
            return f"the same: {self.baseline}"
        if self.baseline == self.candidate:
            return f"differ by drill, among {self.baseline}"
        return f"differ: {self.baseline} against {self.candidate}"


class CommandComparison(Judged, kw_only=True):
    """Compares the pass rates of two commands. It is true only if no drill is worse, or too uncertain to tell."""

    schema_version: int = shown(1)
    baseline: str
    candidate: str
    builds: SharedInput
    seeds: SharedInput
    cautions: list[str] = shown([])  # what else than the agent may explain a difference
    drills: list[RateChange]
    total: RateChange | None = None  # of the drills in both, unless the two share their trials out differently

    @property
    def verdict(self) -> Verdict:
        found = {row.conclusion for row in self.rows}
        if "worse" in found:
            return "failed"
        if found <= {"better", "about_the_same"} and not self.cautions:
            return "passed"
        return "inconclusive"

    @property
    def summary(self) -> str:
        counts = Counter(drill.words for drill in self.drills)
        return f"{counted(len(self.drills), 'drill')}: " + ", ".join(f"{n:,} {words}" for words, n in counts.items())

    @property
    def pooled(self) -> str:
        """State the result over all the drills, in a sentence."""
        total = self.total
        if not (total and total.baseline and total.candidate):
            return "There is no pooled result, because the two commands share their trials out differently."
        if total.difference is None:
            return "There is no pooled result, because every trial of one command is set aside."
        rates = (total.baseline, total.candidate)
        old, new = (f"{rate.passed:,}/{rate.trials:,} ({percent(rate.passed / rate.trials)})" for rate in rates)
        return f"All drills pooled: from {old} to {new}, or {total.points} points: {total.words}."

    @property
    def rows(self) -> list[RateChange]:
        if self.total and len(self.drills) > 1:
            return [*self.drills, self.total]
        return list(self.drills)

    @property
    def has_usage(self) -> bool:
        return any(rate and rate.usage_text for row in self.drills for rate in (row.baseline, row.candidate))

    def text(self) -> str:
        inputs = [f"Builds     {self.builds.text}", f"Seeds      {self.seeds.text}", *self.cautions]
        sides = [f"Baseline   {self.baseline}", f"Candidate  {self.candidate}"]
        rows = [("Drill", "Baseline", "Candidate", "Points (95% interval)", "")]
        rows += (line for drill in self.drills for line in _lines(drill))
        table = table_lines(rows, "   ")
        return "\n".join([*inputs, "", *sides, "", *table, "", self.summary, self.pooled])


def _lines(row: RateChange) -> Iterator[tuple[str, str, str, str, str]]:
    """Yield the cells of a drill's rates, and below them of what its model took."""
    old, new = (rate.text if rate else "-" for rate in (row.baseline, row.candidate))
    yield row.drill_id or "", old, new, row.points, row.words
    old, new = (rate.usage_text if rate else "" for rate in (row.baseline, row.candidate))
    if old or new:
        yield "  model, each run", old, new, "", ""


def compare_commands(
    baseline: CommandLike, candidate: CommandLike, *, report_directory: str | os.PathLike[str] = ".firedrill/reports"
) -> CommandComparison:
    """Compare each drill's pass rate in two commands.

    Each is a result of `run_drills`, a file of `firedrill run --json`, or a reports folder, for its last command.
    `latest`, `previous` and a command's id name one in `report_directory`.
    """
    reports = Path(report_directory)
    return comparison_of(find_command(baseline, reports), find_command(candidate, reports))


def comparison_of(baseline: CommandView, candidate: CommandView) -> CommandComparison:
    old, new = _intact_drills(baseline), _intact_drills(candidate)
    shared = sorted(old.keys() & new.keys())
    if not shared:
        raise UsageError("The two commands ran no drill in common, so there is nothing to compare.")
    before, after = [old[name] for name in shared], [new[name] for name in shared]
    drills = [_change(name, [old[name]], [new[name]]) for name in shared]
    drills += [RateChange(drill_id=name, baseline=_rate([old[name]])) for name in old.keys() - new.keys()]
    drills += [RateChange(drill_id=name, candidate=_rate([new[name]])) for name in new.keys() - old.keys()]
    sizes = [(old[name].sample.trials, new[name].sample.trials) for name in shared]
    same_mix = len({Fraction(left, left + right) for left, right in sizes if left + right}) <= 1
    comparison = CommandComparison(
        baseline=baseline.command_id,
        candidate=candidate.command_id,
        builds=_shared_input(before, after, lambda tally: tally.build_hashes),
        seeds=_shared_input(before, after, lambda tally: [tally.seeds] if tally.seeds else []),
        drills=sorted(drills, key=lambda row: DrillName.of(row.drill_id or "").position),
        total=_change(None, before, after) if same_mix else None,
    )
    if comparison.builds.matches is False:
        comparison.cautions.append(
            "The checks or the world may have changed with the build, so a difference need not be the agent's."
        )
    for side, own in (("baseline", before), ("candidate", after)):
        if stopped := sum(map(_stopped_trials, own)):
            comparison.cautions.append(f"In the {side}, {counted(stopped, 'trial')} never got to end.")
        if aside := _rate(own).set_aside:
            comparison.cautions.append(f"The {side}'s rates leave out {aside.text}.")
    return comparison


def _intact_drills(command: CommandView) -> dict[str, DrillView]:
    if any(drill.tally.unknown for drill in command.drills):
        message = f"Some reports of {command.command_id} were deleted, so its rates are unknown. Run it again."
        raise FiredrillError("framework.COMMAND_INCOMPLETE", message)
    return {drill.drill_id: drill for drill in command.drills}


def _shared_input(
    before: list[DrillView], after: list[DrillView], values_of: Callable[[Tally], Sequence[str]]
) -> SharedInput:
    pairs = [(values_of(old.tally), values_of(new.tally)) for old, new in zip(before, after, strict=True)]
    known = [(old, new) for old, new in pairs if old and new]
    if not known:
        return SharedInput(None, "", "")
    listed = (dict.fromkeys(value for values in side for value in values) for side in zip(*known, strict=True))
    baseline, candidate = (shortened("; ".join(map(_short_hash, values)), 100) for values in listed)
    return SharedInput(all(old == new for old, new in known), baseline, candidate)


def _short_hash(value: str) -> str:
    return value[:19] if value.startswith("sha256:") else value


def _stopped_trials(drill: DrillView) -> int:
    return drill.not_run + drill.tally.cancelled


def _rate(drills: list[DrillView]) -> Rate:
    verdict = drills[0].verdict if len(drills) == 1 else None
    whole = pooled("", [drill.counts for drill in drills])
    passed = sum(drill.sample.passed for drill in drills)
    trials = sum(drill.sample.trials for drill in drills)
    return Rate(passed, trials, whole.pass_rate, wilson(passed, trials), verdict, whole.set_aside, whole.averaged_usage)


def _change(drill_id: str | None, before: list[DrillView], after: list[DrillView]) -> RateChange:
    old, new = _rate(before), _rate(after)
    if old.pass_rate is None or new.pass_rate is None:
        return RateChange(drill_id=drill_id, baseline=old, candidate=new, conclusion="too_few_trials")
    counts = (old.passed, old.trials), (new.passed, new.trials)
    interval = difference_interval(*counts)
    p_value = fisher_p(*counts)
    # A trial that was stopped is no pass, but it says nothing against the agent either.
    is_whole = not any(map(_stopped_trials, [*before, *after]))
    conclusion = _concluded(interval, p_value) if is_whole else "too_few_trials"
    return RateChange(
        drill_id=drill_id,
        baseline=old,
        candidate=new,
        difference=new.pass_rate - old.pass_rate,
        interval95=interval,
        p_value=p_value,
        conclusion=conclusion,
        other_build=_shared_input(before, after, lambda tally: tally.build_hashes).matches is False,
    )


def _concluded(interval: Interval, p_value: float) -> Conclusion:
    """Judge a difference. The interval alone would trust 2 of 2 against 0 of 2, which is often chance."""
    if p_value < SIGNIFICANCE and not interval.lower <= 0 <= interval.upper:
        return "better" if interval.lower > 0 else "worse"
    if max(-interval.lower, interval.upper) < NEGLIGIBLE:
        return "about_the_same"
    return "too_few_trials"
