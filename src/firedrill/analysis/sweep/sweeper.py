"""This module runs a sweep, and saves its failing cells as drills."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Lock

from firedrill.analysis.base import AnalysisRun, prepare_to_save
from firedrill.analysis.sweep.change import CALLS, Change, Finding, Status, SweepScope, SweptRun
from firedrill.analysis.sweep.depth import second_faults, shrink
from firedrill.analysis.sweep.faults import CallFault, swept_calls
from firedrill.analysis.sweep.grid import Cell, CleanRun, Row, SweepResult, Trial, judged
from firedrill.analysis.sweep.kinds import KINDS, kind_of_fault, parts_of_cell
from firedrill.analysis.sweep.plan import attempts_text, cost_text
from firedrill.episode.attempt import Job
from firedrill.episode.repeats import REPEATS_LEFT_OUT
from firedrill.model.errors import UsageError
from firedrill.model.evidence import OperationEntry
from firedrill.model.replies import ModelPlan
from firedrill.model.run import Verdict
from firedrill.model.text import counted
from firedrill.model.values import digest
from firedrill.reports.attempt.causes import cause, cause_key
from firedrill.reports.bundles.reading import read_entries
from firedrill.runner.concurrency import for_each
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import attempt_fields
from firedrill.runner.job import Executor, with_surroundings
from firedrill.runner.losses import run_job
from firedrill.runner.options import require_range
from firedrill.runner.replies import take_replies
from firedrill.runner.session import Session
from firedrill.source.drill import MAX_TRIALS
from firedrill.source.target import ExternalTarget

ShowProgress = Callable[[str], object]

QUIET_S = 10
_STATUSES: dict[Verdict, Status] = {"passed": "survived", "failed": "failed", "inconclusive": "inconclusive"}
_MILDEST_FIRST: list[Status] = ["not_run", "not_reached", "survived", "inconclusive", "derailed", "failed"]


class Sweeper:
    """Runs one sweep. Making it checks the scope against the build, and runs nothing."""

    def __init__(self, session: Session, scope: SweepScope) -> None:
        self.context = context = session.context
        self._drill, *others = session.drills
        if others:
            if context.options.drill is None:
                example = f"{context.options.file}::{self._drill.id}"
                raise UsageError(f"A sweep takes one drill, so name one of the file's, such as {example}.")
            raise UsageError(f"A sweep takes one drill, so name one case or variant, such as {self._drill.id}.")
        self._scope = scope
        self._analysis = AnalysisRun("sweep", session.signal)
        self._origins: dict[tuple[str, ...], SweptRun] = {}  # the runs that cells start from, by their changes' ids
        self._said: list[str] = []
        self._clean_run_id: str | None = None
        self._seed = int(context.build.seed) if context.options.seed is None else context.options.seed
        self._start = context.build.start(drill_id=self._drill.id)
        self._wanted: dict[type[Change], list[str]] = {kind: [] for kind in KINDS}
        for name in scope.faults:
            self._wanted[kind_of_fault(name, context.tools)].append(name)
        self._named = [parts_of_cell(name, context.tools) for name in dict.fromkeys(scope.cells)]
        self._check()

    def run(
        self, executor_of: Callable[[RunContext], Executor], show_progress: ShowProgress = lambda line: None
    ) -> SweepResult:
        """Sweep the drill. `show_progress` is given the plan, and then a line now and then."""
        context = self.context
        saver = None
        if self._scope.save:
            from firedrill.analysis.sweep.saving import saver_for

            saver = saver_for(context.build, self._drill, self._seed)
        with closing(context):
            prepare_to_save(context)
            with closing(executor_of(context)) as executor:
                result = self._sweep(executor, show_progress)
        if saver:
            saver.save_all(result)
        result.model_usage = context.command_limit.usage
        result.over_limit = context.command_limit.reason
        return self._analysis.finish(result, self._drill.id, context.storage.reports)

    def _check(self) -> None:
        options = self.context.options
        require_range("max_attempts", self._scope.max_attempts, 2, 100_000)
        require_range("depth", self._scope.depth, 1, 2)
        require_range("trials", self._scope.trials, 1, MAX_TRIALS)
        if self._scope.trials >= self._scope.max_attempts:
            raise UsageError(
                f"One cell's trials and the clean run need --max-attempts {self._scope.trials + 1} or more."
            )
        _ = self._scope.own_wordings  # a bad file is refused before anything is spent
        if options.model != "live":
            raise UsageError("A sweep needs the live model, to see what it does after each fault. Leave out model.")
        if self._scope.save and (options.build_hash or options.setup is not None):
            raise UsageError("Saving copies the drill from today's source, so it cannot go with a build hash or setup.")

    def _sweep(self, executor: Executor, show_progress: ShowProgress) -> SweepResult:
        run = self._origins[()] = self._execute(executor, [])
        self._clean_run_id = run.job.identity.run_id
        folder = run.attempt.report.directory
        clean = CleanRun(self._clean_run_id, run.attempt.verdict, cause(run.report), folder)
        rows = []
        cells = []
        if clean.verdict == "passed":
            cells = self._plan(run)
            if not (cells or run.unswept) or any(cell.place.section == CALLS for cell in cells):
                rows = _rows(run)
            cells = self._try_in_rounds(executor, run, cells, show_progress)
            shrink(cells)
        cells.sort(key=lambda cell: cell.call or 0)
        verdict, summary = judged(clean, cells, len(run.unswept))
        return SweepResult(
            verdict=verdict,
            summary=summary,
            drill_id=self._drill.id,
            build_hash=self.context.build.hash,
            seed=str(self._seed),
            attempts=1 + sum(len(cell.trials) for cell in cells),
            plan=self._said,
            unswept=run.unswept,
            caveats=run.caveats,
            clean=clean,
            calls=rows,
            cells=cells,
        )

    def _plan(self, clean: SweptRun) -> list[Cell]:
        if self._named:
            return [self._cell(_named_changes(clean, parts)) for parts in self._named]
        return [self._cell([change]) for kind in KINDS for change in kind.propose(clean, self._wanted[kind])]

    def _cell(self, changes: Sequence[Change]) -> Cell:
        return Cell.of(changes, self._reproduce)

    def _reproduce(self, name: str) -> str:
        build = self.context.build
        drill = self._drill
        cell = f"--cell {name}"
        keywords = f'cells=["{name}"]'
        if self._scope.wordings is not None:
            cell += f" --wordings {shlex.quote(str(self._scope.wordings))}"
            keywords += f", wordings={str(self._scope.wordings)!r}"
        ending = f"--seed {self._seed}{build.program_arguments}"
        if isinstance(build.targets[drill.target_id], ExternalTarget):
            again = f'sweep(drill="{drill.id}", {keywords}, build_hash="{build.hash}", seed={self._seed}, agent=agent)'
        elif build.test_file:
            again = f"firedrill sweep {build.arguments_for(drill.id)} {cell} {ending}"
        else:
            again = f"firedrill sweep {drill.id} {cell} --build-hash {build.hash} {ending}"
        return with_surroundings(again, self.context.receivers, None)

    def _try_in_rounds(
        self, executor: Executor, clean: SweptRun, waiting: list[Cell], show_progress: ShowProgress
    ) -> list[Cell]:
        """Try the cells, then those that their runs lead to, and so on. Return them all, whether tried or not."""
        scope = self._scope
        cells: list[Cell] = []
        while waiting:
            chosen = waiting[: max(0, (scope.max_attempts - 1) // scope.trials - len(cells))]
            for line in self._plan_lines(clean, chosen, len(waiting) - len(chosen), is_first=not cells):
                self._said.append(line)
                show_progress(line)
            cells += waiting
            runs = self._try_all(executor, chosen, show_progress)
            if self._named or self._analysis.signal.aborted:
                break
            waiting = [self._cell(changes) for cell, run in runs for changes in self._follow(cell, run, clean)]
        return cells

    def _plan_lines(self, clean: SweptRun, chosen: list[Cell], left_out: int, *, is_first: bool) -> Iterator[str]:
        """Say what a round of attempts is about to spend and, before the first, the most that all of them can."""
        scope = self._scope
        usage = clean.attempt.run.model_usage
        costs = [max(change.clean_runs for change in cell.changes) for cell in chosen]
        opening = f"The clean run passed with {counted(len(clean.recording.calls), 'call')}." if is_first else ""
        attempts = attempts_text(len(chosen) * scope.trials, left_out * scope.trials)
        yield f"{opening} {attempts} {cost_text(sum(costs) * scope.trials, usage)}".strip()
        if is_first and not left_out and any(map(self._may_lead_to_more, chosen)):
            most = cost_text((scope.max_attempts - 1) * max(costs), usage)
            yield f"Their runs may lead to more, up to {scope.max_attempts:,} in all. {most}".strip()

    def _may_lead_to_more(self, cell: Cell) -> bool:
        return not self._named and (cell.changes[-1].leads_to_more or self._deepens(cell.changes))

    def _deepens(self, changes: Sequence[Change]) -> bool:
        return len(changes) < self._scope.depth and changes[-1].can_deepen

    def _follow(self, cell: Cell, run: SweptRun, clean: SweptRun) -> Iterator[Sequence[Change]]:
        yield from run.changes[-1].follow(replace(run))  # a copy, so that the journal that it reads is not kept
        if cell.status == "survived" and self._deepens(cell.changes):  # one that failed needs no second fault
            self._origins[tuple(change.id for change in cell.changes)] = run
            yield from second_faults(replace(run), clean.recording, self._wanted[CallFault])

    def _try_all(
        self, executor: Executor, cells: list[Cell], show_progress: ShowProgress
    ) -> list[tuple[Cell, SweptRun]]:
        """Try cells at once. Return those that were not cancelled, in their order, each with its worst run."""
        trials = self._scope.trials
        runs: dict[str, SweptRun] = {}
        shown_at = time.monotonic()
        judging = Lock()

        def work(cell: Cell) -> None:
            nonlocal shown_at
            run = self._execute(executor, cell.changes, cell.reproduce)
            if run.attempt.run.status == "cancelled":
                return
            with judging:
                if _add_trial(cell, run):
                    runs[cell.id] = replace(run)  # without its cached journal, since there may be thousands
                if time.monotonic() - shown_at > QUIET_S:
                    shown_at = time.monotonic()
                    show_progress(f"{sum(len(one.trials) for one in cells):,} of {len(cells) * trials:,} done")

        attempts = [cell for cell in cells for _ in range(trials)]
        concurrency = self.context.options.concurrency or getattr(executor, "capacity", 1)
        for_each(attempts, work, min(concurrency, len(attempts)), self._analysis.signal)
        for cell in cells:
            if len(cell.trials) < trials and not cell.is_finding:
                cell.status = "not_run"
        return [(cell, runs[cell.id]) for cell in cells if cell.id in runs]

    def _execute(self, executor: Executor, changes: Sequence[Change], reproduce: str = "") -> SweptRun:
        job = self._analysis.job(self.context, self._drill, self._seed)
        if changes:
            job.drill = self._drill
            job.start = self._start
            job.reproduce = reproduce
            job.identity.origin_run_id = self._clean_run_id
        for change in changes:
            change.alter(job)
        job.models = self._model_plan(job, changes)
        attempt = run_job(self.context, executor, job, self._analysis.signal)
        replies = take_replies(self.context.storage, attempt)
        fields = attempt_fields(job.identity) | {"world_file_path": attempt.world_file_path, "execution": attempt}
        self.context.hooks.call("attempt_finished", **fields)
        if clean := self._origins.get(()):
            return replace(clean, changes=changes, job=job, attempt=attempt, replies=replies, clean=clean)
        return SweptRun(self.context, self._scope, self._analysis.signal, changes, job, attempt, replies)

    def _model_plan(self, job: Job, changes: Sequence[Change]) -> ModelPlan:
        """Have the clean run record its model's replies, and a cell replay its origin's up to the change."""
        if job.start is None:
            return ModelPlan("record", is_optional=True)
        origin = self._origins.get(tuple(change.id for change in changes[:-1]), self._origins[()])
        added = [fault for fault in job.start.faults if fault not in origin.start.faults]
        return ModelPlan("auto", origin.replies, until=added, also_records=self._deepens(changes), is_optional=True)


def _named_changes(clean: SweptRun, parts: list[tuple[type[Change], str]]) -> list[Change]:
    (kind, name), *others = parts
    changes = [kind.named(clean, name)]
    for kind, name in others:
        changes.append(kind.named_after(clean, changes, name))
    return changes


def _add_trial(cell: Cell, run: SweptRun) -> bool:
    """Judge a run, and return whether it is the cell's worst so far, which the cell then shows."""
    verdict = run.attempt.verdict
    status: Status = "not_reached"
    finding = None
    if all(change.was_reached(run) for change in cell.changes):
        status = _STATUSES[verdict]
        finding = next(filter(None, (change.judge(run) for change in cell.changes)), None)
    if run.note(REPEATS_LEFT_OUT.code):
        run.caveats["how often a task that ran twice called"] = (
            "its checks were judged again without the repeats that only read, or were replayed or refused"
        )
    key = finding.cause if finding else None
    if finding is None and verdict != "passed":
        finding = Finding(status, cause(run.report))
        key = cause_key(run.report)
    finding = finding or Finding(status, None)
    cell.trials = [*cell.trials, Trial(finding.status, run.job.identity.run_id)]
    if _gravity(finding.status, finding.cause) <= _gravity(cell.status, cell.cause):
        return False
    cell.status = finding.status
    cell.cause = finding.cause
    cell.cause_key = key and digest(key.encode())[-16:]
    cell.details = dict(finding.details)
    cell.verdict = verdict
    cell.run_id = run.job.identity.run_id
    cell.report_directory = run.attempt.report.directory
    return True


def _gravity(status: Status, cause: str | None) -> tuple[bool, int]:
    return cause is not None, _MILDEST_FIRST.index(status)


def _rows(clean: SweptRun) -> list[Row]:
    entries = read_entries(Path(clean.attempt.report.directory))
    masked = [entry.invocation.arguments for entry in entries if isinstance(entry, OperationEntry)]
    return [
        Row(call=call.number, operation=str(call.operation), arguments=arguments, skipped=call.why_not or None)
        for call, arguments in zip(swept_calls(clean), masked, strict=True)
    ]
