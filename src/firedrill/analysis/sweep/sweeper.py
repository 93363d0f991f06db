"""This module runs a sweep, and saves its failing cells as drills."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from firedrill.analysis.base import AnalysisRun, prepare_to_save
from firedrill.analysis.recording import RecordedRun
from firedrill.analysis.sweep.failures import CleanCall, FailureMode, clean_calls, failure_names, failures_of
from firedrill.analysis.sweep.grid import Cell, CleanRun, Row, Status, SweepResult, judged
from firedrill.episode.attempt import Job
from firedrill.model.errors import UsageError, not_found
from firedrill.model.evidence import FaultEntry, OperationEntry
from firedrill.model.run import Verdict
from firedrill.model.text import counted
from firedrill.reports.attempt.causes import cause
from firedrill.reports.bundles.reading import read_entries, read_run
from firedrill.reports.results import AttemptResult
from firedrill.runner.concurrency import for_each
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import attempt_fields
from firedrill.runner.job import Executor
from firedrill.runner.losses import run_job
from firedrill.runner.options import require_range
from firedrill.runner.session import Session
from firedrill.source.target import ExternalTarget

ShowProgress = Callable[[str], object]

QUIET_S = 10
_STATUSES: dict[Verdict, Status] = {"passed": "survived", "failed": "failed", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class SweepScope:
    """Says how much to sweep. `max_attempts` counts the clean run."""

    faults: Sequence[str] = ()
    cells: Sequence[str] = ()
    max_attempts: int = 200
    save: bool = False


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
        self._clean_run_id: str | None = None
        if context.options.seed is None:
            self._seed = int(context.build.seed)
        else:
            self._seed = context.options.seed
        self._start = context.build.start(drill_id=self._drill.id)
        self._wanted = [*scope.faults, *(name.rpartition(":")[2] for name in scope.cells)]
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
        for cell in result.cells:
            if saver and cell.status == "failed":
                saver.save(cell)
        return self._analysis.finish(result, self._drill.id, context.storage.reports)

    def _check(self) -> None:
        options = self.context.options
        known = failure_names(self.context.tools)
        require_range("max_attempts", self._scope.max_attempts, 2, 100_000)
        if malformed := [name for name in self._scope.cells if name.count(":") != 2]:
            raise UsageError(f'A cell is named like shop.orders.refund:1:lost-reply, not "{malformed[0]}".')
        if unknown := [name for name in self._wanted if name not in known]:
            raise not_found("fault", unknown[0], known)
        if self._scope.save and (options.build_hash or options.setup is not None):
            raise UsageError("Saving copies the drill from today's source, so it cannot go with a build hash or setup.")

    def _sweep(self, executor: Executor, show_progress: ShowProgress) -> SweepResult:
        job = self._analysis.job(self.context, self._drill, self._seed)
        self._clean_run_id = job.identity.run_id
        attempt = self._execute(executor, job)
        folder = attempt.report.directory
        clean = CleanRun(job.identity.run_id, attempt.result.outcome, cause(read_run(folder)), folder)
        if clean.verdict == "passed":
            rows, cells = self._plan(job, attempt)
        else:
            rows = []
            cells = []
        chosen = cells[: self._scope.max_attempts - 1]
        if chosen:
            show_progress(_plan_text(len(rows), len(chosen), len(cells) - len(chosen)))
            self._try_all(executor, chosen, show_progress)
        cells.sort(key=lambda cell: cell.call)
        verdict, summary = judged(clean, cells)
        return SweepResult(
            verdict=verdict,
            summary=summary,
            drill_id=self._drill.id,
            build_hash=self.context.build.hash,
            seed=str(self._seed),
            attempts=1 + sum(cell.status != "not_run" for cell in cells),
            clean=clean,
            calls=rows,
            cells=cells,
        )

    def _plan(self, job: Job, clean: AttemptResult) -> tuple[list[Row], list[Cell]]:
        """List the rows and cells. Cells of calls that wrote come first, since a limit must not cut those."""
        found = list(clean_calls(self.context, job, RecordedRun(clean.result, clean.evidence), self._analysis.signal))
        masked = [entry for entry in read_entries(Path(clean.report.directory)) if isinstance(entry, OperationEntry)]
        rows = [_row(call, entry) for call, entry in zip(found, masked, strict=True)]
        found.sort(key=lambda call: not call.has_effects)
        cells = [self._cell(call, failure) for call in found if call.on_call for failure in self._failures(call)]
        if missing := set(self._scope.cells) - {cell.id for cell in cells}:
            raise not_found("cell", min(missing), [cell.id for cell in cells])
        return rows, [cell for cell in cells if not self._scope.cells or cell.id in self._scope.cells]

    def _failures(self, call: CleanCall) -> Iterator[FailureMode]:
        manifest = self.context.build.manifests[call.operation.package_id]
        return filter(call.can_meet, failures_of(call.operation, manifest, self._wanted))

    def _cell(self, call: CleanCall, failure: FailureMode) -> Cell:
        build = self.context.build
        drill = self._drill
        name = call.cell_id(failure)
        fault = call.fault(failure, self._start, build.manifests[call.operation.package_id])
        again = f"firedrill sweep {drill.id} --cell {name} --build-hash {build.hash} --seed {self._seed}"
        if build.test_file:
            again = f"firedrill sweep {build.arguments_for(drill.id)} --cell {name} --seed {self._seed}"
        again += build.program_arguments
        if isinstance(build.targets[drill.target_id], ExternalTarget):
            pins = f'build_hash="{build.hash}", seed={self._seed}'
            again = f'sweep(drill="{drill.id}", cells=["{name}"], {pins}, agent=agent)'
        return Cell(id=name, call=call.number, failure=failure.name, fault=fault, status="not_run", reproduce=again)

    def _try_all(self, executor: Executor, cells: list[Cell], show_progress: ShowProgress) -> None:
        shown_at = time.monotonic()

        def work(cell: Cell) -> None:
            nonlocal shown_at
            self._try(executor, cell)
            if time.monotonic() - shown_at > QUIET_S:
                shown_at = time.monotonic()
                show_progress(f"{sum(one.status != 'not_run' for one in cells):,} of {len(cells):,} done")

        concurrency = self.context.options.concurrency or getattr(executor, "capacity", 1)
        for_each(cells, work, min(concurrency, len(cells)), self._analysis.signal)

    def _try(self, executor: Executor, cell: Cell) -> None:
        job = self._analysis.job(self.context, self._drill, self._seed)
        job.start = replace(self._start, faults=[*self._start.faults, cell.fault])
        job.reproduce = cell.reproduce
        job.identity.origin_run_id = self._clean_run_id
        attempt = self._execute(executor, job)
        if attempt.result.status == "cancelled":
            return
        ours = (cell.fault.package_id, cell.fault.fault_id)
        fired = any(isinstance(e, FaultEntry) and (e.package_id, e.fault_id) == ours for e in attempt.evidence)
        cell.verdict = attempt.result.outcome
        cell.run_id = job.identity.run_id
        cell.status = _STATUSES[cell.verdict] if fired else "not_reached"
        cell.report_directory = attempt.report.directory
        if cell.is_finding:
            cell.cause = cause(read_run(cell.report_directory))
        else:
            cell.cause = None

    def _execute(self, executor: Executor, job: Job) -> AttemptResult:
        attempt = run_job(self.context, executor, job, self._analysis.signal)
        fields = attempt_fields(job.identity) | {"world_file_path": attempt.world_file_path, "execution": attempt}
        self.context.hooks.call("attempt_finished", **fields)
        return attempt


def _row(call: CleanCall, masked: OperationEntry) -> Row:
    arguments = masked.invocation.arguments
    return Row(call=call.number, operation=str(call.operation), arguments=arguments, skipped=call.why_not or None)


def _plan_text(calls: int, attempts: int, left_out: int) -> str:
    text = f"The clean run passed with {counted(calls, 'call')}. Making {counted(attempts, 'more attempt')}"
    return text + (f"; --max-attempts leaves out {left_out:,}." if left_out else ".")
