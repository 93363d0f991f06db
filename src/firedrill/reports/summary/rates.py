"""Compare the pass rates of two whole commands, such as with two prompts or two models."""

import os
from collections import Counter
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.record import Record, shown
from firedrill.model.run import Verdict
from firedrill.model.statistics import Interval, Statistics, difference_interval, fisher_p, wilson
from firedrill.model.text import counted
from firedrill.model.wording import percent
from firedrill.reports.results import RunResult
from firedrill.reports.summary.history import HISTORY, read_history
from firedrill.reports.summary.overview import CommandView, Overview

CommandLike: TypeAlias = str | os.PathLike[str] | RunResult
Conclusion: TypeAlias = Literal["better", "worse", "about_the_same", "too_few_trials", "not_in_both"]

SIGNIFICANCE = 0.05
NEGLIGIBLE = 0.1  # a difference that is surely smaller than this is called none
_RECENT = {"latest": 0, "previous": 1}
_WORDS = {"too_few_trials": "too few trials to tell", "not_in_both": "in one command only"}


class Rate(Record):
    passed: int
    trials: int  # all that were asked for: one that crashed or never ran is not a pass
    pass_rate: float
    interval95: Interval
    verdict: Verdict | None = None

    @classmethod
    def of(cls, passed: int, trials: int, verdict: Verdict | None = None) -> "Rate":
        return cls(passed, trials, passed / trials, wilson(passed, trials), verdict)

    @property
    def text(self) -> str:
        return f"{self.passed:,}/{self.trials:,} {percent(self.pass_rate)}"


class RateChange(Record, kw_only=True):
    drill_id: str | None = None  # absent from the total
    baseline: Rate | None = None
    candidate: Rate | None = None
    difference: float | None = None  # the candidate's rate minus the baseline's
    interval95: Interval | None = None
    p_value: float | None = None
    conclusion: Conclusion

    @property
    def words(self) -> str:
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


class CommandComparison(Record, kw_only=True):
    schema_version: int = shown(1)
    baseline: str
    candidate: str
    drills: list[RateChange]
    total: RateChange | None = None  # of the drills in both, unless the two share their trials out differently

    @property
    def summary(self) -> str:
        counts = Counter(drill.words for drill in self.drills)
        return f"{counted(len(self.drills), 'drill')}: " + ", ".join(f"{n:,} {words}" for words, n in counts.items())

    @property
    def rows(self) -> list[RateChange]:
        return [*self.drills, *([self.total] if self.total and len(self.drills) > 1 else [])]

    def text(self) -> str:
        rows = [("Drill", "Baseline", "Candidate", "Points (95% interval)", ""), *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([f"Baseline   {self.baseline}", f"Candidate  {self.candidate}", "", *table, "", self.summary])


def _cells(row: RateChange) -> tuple[str, ...]:
    rates = (rate.text if rate else "-" for rate in (row.baseline, row.candidate))
    return row.drill_id or "All drills", *rates, row.points, row.words


def compare_commands(
    baseline: CommandLike, candidate: CommandLike, *, report_directory: str | os.PathLike[str] = ".firedrill/reports"
) -> CommandComparison:
    """Compare each drill's pass rate in two commands.

    Each is a result of `run_drills`, a file of `firedrill run --json`, or a reports folder, for its last command.
    `latest`, `previous` and a command's id name one in `report_directory`.
    """
    (old_name, old), (new_name, new) = (_rates(one, Path(report_directory)) for one in (baseline, candidate))
    drills = [_change(name, old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())]
    shared = [name for name in old if name in new]
    if not shared:
        raise UsageError("The two commands ran no drill in common, so there is nothing to compare.")
    totals = (Rate.of(sum(side[n].passed for n in shared), sum(side[n].trials for n in shared)) for side in (old, new))
    same_mix = len({Fraction(old[name].trials, new[name].trials) for name in shared}) == 1
    total = _change(None, *totals) if same_mix else None
    return CommandComparison(baseline=old_name, candidate=new_name, drills=drills, total=total)


def _change(drill_id: str | None, old: Rate | None, new: Rate | None) -> RateChange:
    change = RateChange(drill_id=drill_id, baseline=old, candidate=new, conclusion="not_in_both")
    if old and new:
        counts = (old.passed, old.trials), (new.passed, new.trials)
        change.difference = new.pass_rate - old.pass_rate
        change.interval95, change.p_value = difference_interval(*counts), fisher_p(*counts)
        change.conclusion = _concluded(change.interval95, change.p_value)
    return change


def _concluded(interval: Interval, p_value: float) -> Conclusion:
    """Judge a difference. The interval alone would trust 2 of 2 against 0 of 2, which is often chance."""
    if p_value < SIGNIFICANCE and not interval.lower <= 0 <= interval.upper:
        return "better" if interval.lower > 0 else "worse"
    return "about_the_same" if max(-interval.lower, interval.upper) < NEGLIGIBLE else "too_few_trials"


class _Drill(Record):
    drill_id: str
    verdict: Verdict
    statistics: Statistics


class _Printed(Record):
    drills: list[_Drill]


def names_a_command(path: Path) -> bool:
    """Say whether a path is meant as a command, and not as one attempt's report."""
    if not path.exists():
        return str(path) in _RECENT or str(path).startswith("command_")
    return not ((path if path.is_dir() else path.parent) / "manifest.json").exists()


def _rates(command: CommandLike, reports: Path) -> tuple[str, dict[str, Rate]]:
    found = command if isinstance(command, RunResult) else _find(Path(command), reports)
    name = str(command) if isinstance(found, _Printed) else found.command_id
    rates = ((drill.drill_id, drill.statistics, drill.verdict) for drill in found.drills)
    return name, {id: Rate.of(stats.passed, stats.requested, verdict) for id, stats, verdict in rates}


def _find(path: Path, reports: Path) -> CommandView | _Printed:
    if path.is_file() and path.name not in ("index.html", HISTORY):
        return _printed(path)
    folder = reports if not path.exists() else path if path.is_dir() else path.parent
    commands = [one for one in Overview(read_history(folder)).commands if not one.purpose]
    place = 0 if path.exists() else _RECENT.get(str(path))
    named = (one for at, one in enumerate(commands) if at == place or one.command_id == str(path))
    if command := next(named, None):
        return _intact(command)
    wanted = "command" if path.exists() else f'command "{path}"'
    message = (
        f"There is no {wanted} among the {len(commands):,} saved in {folder}. Name a reports folder, or run first."
    )
    raise UsageError(message, code="framework.COMMAND_NOT_FOUND")


def _intact(command: CommandView) -> CommandView:
    """Refuse a command that lost reports, since each would count as a trial that did not pass."""
    if command.summary and len(command.runs) < command.summary.runs:
        message = f"Some reports of {command.command_id} were deleted, so its rates are unknown. Run it again."
        raise FiredrillError("framework.COMMAND_INCOMPLETE", message)
    return command


def _printed(path: Path) -> _Printed:
    try:
        printed = msgspec.json.decode(path.read_bytes(), type=_Printed)
    except ValueError as error:
        raise UsageError(f"{path} is not what `firedrill run --json` prints: {error}.") from None
    if not all(0 <= d.statistics.passed <= d.statistics.requested > 0 for d in printed.drills):
        raise UsageError(f"{path} counts more passes than trials, or no trials.")
    return printed
