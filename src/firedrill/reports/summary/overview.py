"""Arrange the history as people read it: commands, their drills, and each drill's trials."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from firedrill.model.run import Verdict, worst
from firedrill.model.statistics import Statistics, statistics
from firedrill.reports.attempt.causes import RunSummary, group_by_cause
from firedrill.reports.summary.history import CommandSummary, DrillSummary, History

STRIP_LENGTH = 20

_ORDER = {"failed": 0, "inconclusive": 1, "passed": 2}


class TrialView:
    def __init__(self, number: int, attempts: list[RunSummary]) -> None:
        self.number, self.attempts = number, attempts
        self.deciding = next((run for run in reversed(attempts) if run.outcome != "passed"), attempts[-1])
        # A retry follows an attempt that did not pass, even if that one's bundle is gone.
        agreed = all(run.outcome == self.deciding.outcome for run in attempts)
        agreed = agreed and (self.deciding.outcome != "passed" or self.deciding.attempt == 1)
        self.verdict: Verdict = self.deciding.outcome if agreed else "inconclusive"
        self.label = self.deciding.label if agreed else "inconclusive"
        on_retry = not agreed and attempts[-1].outcome == "passed"
        self.cause = f"Passed only on retry. {self.deciding.cause}".strip() if on_retry else self.deciding.cause


class DrillView:
    """One drill in one command. `summary` is None where the command left no closing record."""

    def __init__(self, runs: list[RunSummary], summary: DrillSummary | None, started_at: str) -> None:
        self.runs, self.started_at = runs, started_at
        self.summary = summary or DrillSummary(runs[0].drill_id, "inconclusive", runs[0].trial_count)
        if summary is None:
            missing: list[Verdict] = ["inconclusive"] if self.not_run else []
            self.summary.verdict = worst([*(trial.verdict for trial in self.trials), *missing])
        self.drill_id, self.verdict = self.summary.drill_id, self.summary.verdict
        self.title, self.purpose = (runs[0].title, runs[0].purpose) if runs else (None, None)

    @cached_property
    def trials(self) -> list[TrialView]:
        attempts = defaultdict(list)
        for run in sorted(self.runs, key=lambda run: (run.trial, run.attempt)):
            attempts[run.trial].append(run)
        return [TrialView(number, runs) for number, runs in attempts.items()]

    @property
    def not_run(self) -> int:
        return max(0, self.summary.requested - len(self.trials))

    @cached_property
    def statistics(self) -> Statistics:
        verdicts, summary = [trial.verdict for trial in self.trials], self.summary
        return statistics(
            verdicts, max(summary.requested, len(verdicts), 1), summary.classification, summary.min_pass_rate
        )

    @cached_property
    def causes(self) -> list[list[TrialView]]:
        unpassed = (trial for trial in self.trials if trial.verdict != "passed")
        return group_by_cause(unpassed, lambda trial: f"{trial.verdict} {trial.deciding.cause_key}")

    @property
    def notes(self) -> list[str]:
        """Return the notes of its passes, each once."""
        return [*dict.fromkeys(note for run in self.runs for note in run.notes)]

    @property
    def telling_run(self) -> RunSummary | None:
        """Return the run to open first."""
        return next((run for run in self.runs if run.outcome != "passed"), self.runs[-1] if self.runs else None)


class CommandView:
    def __init__(self, command_id: str, runs: list[RunSummary], summary: CommandSummary | None) -> None:
        self.command_id, self.runs, self.summary = command_id, runs, summary
        self.started_at = summary.started_at if summary else runs[0].started_at
        self.duration_ms = summary.duration_ms if summary else sum(run.duration_ms for run in runs)
        self.purpose = next((run.purpose for run in runs), None) if all(run.purpose for run in runs) else None

    @cached_property
    def drills(self) -> list[DrillView]:
        """Return its drills, with those that need a look first."""
        recorded = {drill.drill_id: drill for drill in self.summary.drills} if self.summary else {}
        runs: dict[str, list[RunSummary]] = {name: [] for name in recorded}
        for run in self.runs:
            if self.purpose or not run.purpose:
                runs.setdefault(run.drill_id, []).append(run)
        drills = [DrillView(own, recorded.get(name), self.started_at) for name, own in runs.items()]
        return sorted(drills, key=lambda drill: (_ORDER[drill.verdict], drill.drill_id))

    @property
    def verdict(self) -> Verdict:
        """Return its verdict. Without a closing record it may not have run all that it selected, so it cannot pass."""
        return self.summary.verdict if self.summary else worst(["inconclusive", *(d.verdict for d in self.drills)])

    def count(self, verdict: Verdict) -> int:
        return sum(drill.verdict == verdict for drill in self.drills)


class Overview:
    def __init__(self, history: History) -> None:
        self.runs, self.pages = history.runs, sorted(history.pages, key=lambda page: page.started_at, reverse=True)
        summaries = {command.command_id: command for command in history.commands}
        merged_into = {part: command.command_id for command in history.commands for part in command.parts}
        runs: dict[str, list[RunSummary]] = defaultdict(list)
        # A command whose runs were all deleted is left out. One that never started a run is not.
        runs |= {c.command_id: [] for c in history.commands if not c.runs and c.command_id not in merged_into}
        for run in history.runs:
            runs[merged_into.get(run.command_id, run.command_id)].append(run)
        commands = (CommandView(name, own, summaries.get(name)) for name, own in runs.items())
        self.commands = sorted(commands, key=lambda command: command.started_at, reverse=True)

    @cached_property
    def latest(self) -> CommandView | None:
        """Return the last command that ran the agent."""
        return next(self._of_the_agent(), None)

    @cached_property
    def past(self) -> dict[str, list[DrillView]]:
        """Return the latest results of each drill, newest first."""
        results: dict[str, list[DrillView]] = defaultdict(list)
        for command in self._of_the_agent():
            if any(len(results.get(run.drill_id, ())) < STRIP_LENGTH for run in command.runs):
                for drill in command.drills:
                    if drill.runs and len(results[drill.drill_id]) < STRIP_LENGTH:
                        results[drill.drill_id].append(drill)
        return dict(results)

    @property
    def other_drills(self) -> list[DrillView]:
        """Return the last result of each drill that the latest command did not run."""
        recent = {drill.drill_id for drill in self.latest.drills} if self.latest else set()
        return [results[0] for name, results in sorted(self.past.items()) if name not in recent]

    def _of_the_agent(self) -> Iterator[CommandView]:
        return (command for command in self.commands if not command.purpose)
