"""Arrange commands as people read them: what each drill's verdict is now, what has changed, and since when.

The index, the inspector, the server and the Markdown summary all show these views.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from firedrill.model.git import Checkout
from firedrill.model.names import DrillName
from firedrill.model.pooling import Counts, PooledRate, case_groups, compare_variants
from firedrill.model.run import Verdict, worst
from firedrill.model.statistics import Sample, Statistics, statistics
from firedrill.model.usage import ModelUsage, total
from firedrill.model.wording import moment_text
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.summary.commands import EVERY_DRILL, CommandSummary, DrillSummary, PageSummary, Tally
from firedrill.reports.summary.tally import TrialView, judged, linked, tally_of, trials_of

TREND_LENGTH = 20

Change: TypeAlias = Literal["newly failing", "newly inconclusive", "fixed"]
CHANGES: tuple[Change, ...] = ("newly failing", "newly inconclusive", "fixed")

_ORDER = {"failed": 0, "inconclusive": 1, "passed": 2}


class DrillView:
    """Shows one drill in one command. `recorded` are its runs that the history knows, which may since be deleted."""

    def __init__(self, command: "CommandView", summary: DrillSummary, recorded: list[RunSummary]) -> None:
        self.command = command
        self._recorded = recorded
        if summary.tally and summary.tally.attempts < len(recorded):  # it went on after it was counted
            summary = replace(summary, tally=None)
        if not (command.summary.finished or summary.tally):
            summary = judged(summary, self._all_trials)
        self.summary = summary
        self.drill_id = summary.drill_id
        self.verdict = summary.verdict

    @cached_property
    def _all_trials(self) -> list[TrialView]:
        return trials_of(self._recorded)

    @cached_property
    def trials(self) -> list[TrialView]:
        """Return the trials whose reports can all be opened."""
        saved = self.command.saved or ()
        return [trial for trial in self._all_trials if all(run.run_id in saved for run in trial.attempts)]

    @cached_property
    def tally(self) -> Tally:
        tally = self.summary.tally or self._count()
        if self.command.saved is None:
            return tally
        return linked(tally, self.trials)

    def _count(self) -> Tally:
        tally = tally_of(self._all_trials)
        summary = self.summary
        if self.command.lost_lines:
            missing = max(0, summary.requested - tally.trials)
            if summary.verdict == "passed" and summary.min_pass_rate is None:
                tally.passed += missing
            else:
                tally.unknown = missing
        return tally

    @cached_property
    def statistics(self) -> Statistics | None:
        """Return its rates, unless nothing is known of any trial."""
        tally = self.tally
        summary = self.summary
        if not self.requested:
            return None
        ended: Counter[Verdict] = Counter({"passed": tally.passed, "failed": tally.failed})
        ended["inconclusive"] = tally.inconclusive
        verdicts = list(ended.elements())
        return statistics(verdicts, self.requested, summary.classification, summary.min_pass_rate, tally.set_aside)

    @property
    def requested(self) -> int:
        """Count the trials that were asked for, and are known of."""
        return max(self.summary.requested - self.tally.unknown, self.tally.trials)

    @property
    def sample(self) -> Sample:
        return self.counts.sample

    @property
    def pass_rate(self) -> float | None:
        return self.sample.rate

    @property
    def is_flaky(self) -> bool:
        sample = self.sample
        return 0 < sample.passed < sample.trials - self.not_run - self.tally.cancelled

    @property
    def not_run(self) -> int:
        return self.requested - self.tally.trials

    @property
    def deleted(self) -> int:
        """Count the trials whose reports are gone."""
        if self.command.saved is None:
            return 0
        return self.tally.trials + self.tally.unknown - len(self.trials)

    def unpassed_beyond(self, shown: int) -> int:
        """Count the trials that did not pass, for another cause than the first `shown`."""
        tally = self.tally
        return tally.trials - tally.passed - sum(cause.trials for cause in tally.causes[:shown])

    @property
    def was_stopped(self) -> bool:
        """Say whether it lacks a verdict only because some of its trials never got to end."""
        tally = self.tally
        return self.verdict == "inconclusive" and not (tally.failed or tally.inconclusive or tally.unknown)

    @property
    def counts(self) -> Counts:
        tally = self.tally
        numbers = (tally.passed, tally.failed, self.requested)
        return Counts(self.drill_id, self.verdict, *numbers, tally.set_aside, tally.model_usage, tally.averaged_usage)

    def counted(self) -> DrillSummary:
        """Return its summary with a tally, which can stand without its runs."""
        return replace(self.summary, tally=linked(self.tally, []))


class CommandView:
    """Shows one command. `saved` has the ids of the runs that can be opened, or is None if the tallies say."""

    def __init__(
        self, summary: CommandSummary, recorded: Sequence[RunSummary] = (), saved: Container[str] | None = None
    ) -> None:
        self.summary = summary
        self.command_id = summary.command_id
        self.saved = saved
        self.repeats_old_build = False
        self.is_running = False  # only a server can tell
        self.recorded = recorded
        is_analysis = recorded and not summary.drills and all(run.purpose for run in recorded)
        self.purpose = recorded[0].purpose if is_analysis else None

    @cached_property
    def runs(self) -> list[RunSummary]:
        """Return its runs that can be opened."""
        saved = self.saved or ()
        return [run for run in self.recorded if run.run_id in saved]

    @cached_property
    def run_count(self) -> int:
        return max(self.summary.runs, sum(map(len, self._runs_by_drill.values())))

    @cached_property
    def lost_lines(self) -> bool:
        """Say whether the history lacks some of its runs, as after a `clean` that kept no tallies."""
        return sum(map(len, self._runs_by_drill.values())) < self.summary.runs

    @cached_property
    def _runs_by_drill(self) -> dict[str, list[RunSummary]]:
        runs: dict[str, list[RunSummary]] = {drill.drill_id: [] for drill in self.summary.drills}
        for run in self.recorded:
            if self.purpose or not run.purpose:
                runs.setdefault(run.drill_id, []).append(run)
        return runs

    def ran_only(self, drill_ids: Container[str]) -> bool:
        """Say whether all its drills are among these, without the cost of making their views."""
        for drill in self.summary.drills or self.recorded:  # noqa: SIM110 - a long history has many thousands
            if drill.drill_id not in drill_ids:
                return False
        return True

    @cached_property
    def drills(self) -> list[DrillView]:
        """Return its drills, with those that need a look first."""
        known = {drill.drill_id: drill for drill in self.summary.drills}
        drills = [
            DrillView(self, known.get(name) or DrillSummary(name, "inconclusive", runs[0].trial_count), runs)
            for name, runs in self._runs_by_drill.items()
        ]
        return sorted(drills, key=lambda drill: (_ORDER[drill.verdict], DrillName.of(drill.drill_id).position))

    @property
    def verdict(self) -> Verdict:
        """Return its verdict. One that did not finish may not have run all that it selected, so it cannot pass."""
        if self.summary.finished:
            return self.summary.verdict
        if self.summary.open_ended:
            return worst(drill.verdict for drill in self.drills)
        return worst(["inconclusive", *(drill.verdict for drill in self.drills)])

    @property
    def build_hash(self) -> str | None:
        if self.summary.build_hash or self.summary.parts:
            return self.summary.build_hash
        return next((run.build_hash for run in self.recorded), None)

    @property
    def warnings(self) -> list[str]:
        """Say why it cannot pass, whatever its drills did."""
        if self.is_running:
            return ["This command is still running."]
        if not (self.summary.finished or self.summary.open_ended):
            return ["This command has no closing record, so it may not have run all that it selected."]
        if self.summary.cancelled:
            return [self.summary.over_limit or "This command was cancelled."]
        if self.verdict != "passed" and not self.summary.gaps and self.count("passed") == len(self.drills):
            return ["This command stopped on an error."]
        return list(self.summary.gaps)

    @cached_property
    def caption(self) -> str:
        """Say when and where it ran."""
        checkout = self.summary.checkout or Checkout()
        return " ".join(
            filter(None, [moment_text(self.summary.started_at), checkout.branch, (checkout.commit or "")[:7]])
        )

    @property
    def trials_passed(self) -> int:
        return sum(drill.tally.passed for drill in self.drills)

    @property
    def trials_requested(self) -> int:
        return sum(drill.requested for drill in self.drills)

    @cached_property
    def model_usage(self) -> ModelUsage | None:
        return total(drill.tally.model_usage for drill in self.drills)

    def count(self, verdict: Verdict) -> int:
        return sum(drill.verdict == verdict for drill in self.drills)

    @cached_property
    def _drills_as_run(self) -> list[DrillView]:
        positions = {name: position for position, name in enumerate(self._runs_by_drill)}
        return sorted(self.drills, key=lambda drill: positions[drill.drill_id])

    @cached_property
    def groups(self) -> list[PooledRate]:
        """Return the pooled rate of each drill that has cases."""
        return case_groups(drill.counts for drill in self._drills_as_run)

    @cached_property
    def variants(self) -> list[PooledRate]:
        """Return the rate of each variant, compared with the first."""
        return compare_variants(drill.counts for drill in self._drills_as_run)

    def counted(self) -> CommandSummary:
        """Return its summary with every drill's tally, which can stand without its runs."""
        drills = [drill.counted() for drill in self._drills_as_run]
        return replace(self.summary, verdict=self.verdict, runs=self.run_count, drills=drills)


class Standing:
    """Says how one drill stands. `results` are newest first, and reach back to its last pass among `commands`."""

    def __init__(self, results: list[DrillView], commands: Sequence[CommandView]) -> None:
        self.current = results[0]
        self.trend = results[:TREND_LENGTH]
        self._results = results
        self.is_from_earlier = self.current.command is not commands[0]
        self._has_earlier_command = self.current.command is not commands[-1]

    @cached_property
    def change(self) -> Change | None:
        """Compare it with the last result that passed or failed, since an inconclusive one settles nothing."""
        earlier = [result for result in self._results[1:] if result.verdict != "inconclusive"]
        before = earlier[0].verdict if earlier else None
        match self.current.verdict:
            case "failed" if before != "failed" and self._has_earlier_command:
                return "newly failing"
            case "passed" if before == "failed":
                return "fixed"
            case "inconclusive" if before == "passed" and earlier[0] is self._results[1]:
                if self.current.was_stopped:
                    return None
                return "newly inconclusive"
        return None

    @cached_property
    def failing_since(self) -> DrillView | None:
        """Return its first failure after its last pass."""
        first = None
        for result in self._results:
            if result.verdict == "passed":
                break
            if result.verdict == "failed":
                first = result
        return first


class CaseGroup(Struct):
    """Says how the cases of one drill stand."""

    rate: PooledRate
    cases: list[Standing]


class Overview:
    """Says how commands, newest first, leave each drill. With `focus`, only the first one's drills are shown."""

    def __init__(
        self,
        commands: Sequence[CommandView],
        *,
        runs: Sequence[RunSummary] = (),
        pages: Sequence[PageSummary] = (),
        focus: bool = False,
    ) -> None:
        self.commands = commands
        self.runs = runs  # of a reports folder, oldest first
        self.pages = pages
        self.focus = focus
        self.of_the_agent = [command for command in commands if not command.purpose]
        self.latest = next(iter(self.of_the_agent), None)
        self._counting = [
            command
            for command in self.of_the_agent
            if not command.repeats_old_build or (focus and command is self.latest)
        ]

    def up_to(self, command_id: str) -> "Overview":
        """Return the overview of one command's drills, as they stood after it."""
        position = [command.command_id for command in self.commands].index(command_id)
        return Overview(self.commands[position:], focus=True)

    @cached_property
    def past(self) -> dict[str, list[DrillView]]:
        """Return each drill's results, newest first: those of its trend, and more if it has not passed in them."""
        results: dict[str, list[DrillView]] = defaultdict(list)
        has_passed: set[str] = set()
        complete: set[str] = set()
        for command in self._counting:
            if command.ran_only(complete):
                continue
            for drill in command.drills:
                if drill.drill_id not in complete:
                    results[drill.drill_id].append(drill)
                    if drill.verdict == "passed":
                        has_passed.add(drill.drill_id)
                    if drill.drill_id in has_passed and len(results[drill.drill_id]) >= TREND_LENGTH:
                        complete.add(drill.drill_id)
        return dict(results)

    @cached_property
    def _standings(self) -> list[Standing]:
        standings = [
            Standing(results, self._counting)
            for results in self.past.values()
            if not self.focus or results[0].command is self.latest
        ]
        return sorted(
            standings,
            key=lambda one: (_ORDER[one.current.verdict], not one.change, DrillName.of(one.current.drill_id).position),
        )

    @cached_property
    def retired(self) -> list[Standing]:
        """Return the drills that a later command would have run if they still existed."""
        pending = {standing.current.command for standing in self._standings}
        left_behind = set()
        scopes: set[str | None] = set()
        for command in self._counting:
            if not pending:
                break
            scope = command.summary.scope
            if EVERY_DRILL in scopes or (scope and scope in scopes):
                left_behind.add(command)
            scopes.add(scope)
            pending.discard(command)
        return [standing for standing in self._standings if standing.current.command in left_behind]

    @cached_property
    def drills(self) -> list[Standing]:
        """Return how each drill stands, with those that need a look first."""
        retired = set(self.retired)
        return [standing for standing in self._standings if standing not in retired]

    @cached_property
    def single_drills(self) -> list[Standing]:
        """Return those of its drills that are not cases."""
        return [standing for standing in self.drills if not DrillName.of(standing.current.drill_id).case]

    @cached_property
    def groups(self) -> list[CaseGroup]:
        """Return the others, by the drill of which they are cases."""
        members = defaultdict(list)
        for standing in self.drills:
            members[DrillName.of(standing.current.drill_id).group].append(standing)
        rates = case_groups(standing.current.counts for standing in self.drills)
        return [
            CaseGroup(rate, [one for one in members[rate.name] if one.current.drill_id != rate.name]) for rate in rates
        ]

    @property
    def variants(self) -> list[PooledRate]:
        """Return the latest comparison of variants, among the commands whose results still stand."""
        standing = {one.current.command for one in self.drills}
        return next((command.variants for command in self._counting if command in standing and command.variants), [])

    @cached_property
    def changes(self) -> dict[Change, list[Standing]]:
        found = {change: [standing for standing in self.drills if standing.change == change] for change in CHANGES}
        return {change: standings for change, standings in found.items() if standings}

    @property
    def verdict(self) -> Verdict:
        """Return the worst of the drills' verdicts and the last command's, which may have been cut short."""
        last = [command.verdict for command in self._counting[:1]]
        return worst([*last, *(standing.current.verdict for standing in self.drills)])

    def count(self, verdict: Verdict) -> int:
        return sum(standing.current.verdict == verdict for standing in self.drills)
