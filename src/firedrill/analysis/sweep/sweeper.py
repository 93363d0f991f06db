"""Running a sweep."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from firedrill.analysis.base import AnalysisRun, prepare_to_save
from firedrill.analysis.sweep.failures import Spot, Way, spots, way_names, ways
from firedrill.analysis.sweep.grid import Cell, CleanRun, Row, Status, SweepResult, judged
from firedrill.analysis.tape import Tape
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
from firedrill.runner.options import require_range
from firedrill.runner.session import Session
from firedrill.source.target import ExternalTarget

Tell = Callable[[str], object]

QUIET_S = 10
_STATUSES: dict[Verdict, Status] = {"passed": "survived", "failed": "failed", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Scope:
    """How much to sweep. `max_attempts` counts the clean run."""

    faults: Sequence[str] = ()
    cells: Sequence[str] = ()
    max_attempts: int = 200
    save: bool = False


class Sweeper:
    """Making one checks the scope against the build, and runs nothing."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self.context = context = session.context
        (self._drill,) = session.drills
        self._scope = scope
        self._bench = AnalysisRun("sweep", session.signal)
        self._seed = int(context.build.seed) if context.options.seed is None else context.options.seed
        self._start = context.build.start(drill_id=self._drill.id)
        self._wanted = [*scope.faults, *(name.rpartition(":")[2] for name in scope.cells)]
        self._check()

    def run(self, executor_of: Callable[[RunContext], Executor], tell: Tell = lambda line: None) -> SweepResult:
        """`tell` is given the plan before it is carried out, and a line now and then."""
        context = self.context
        save = self._saver()
        with closing(context):
            prepare_to_save(context)
            with closing(executor_of(context)) as executor:
                result = self._sweep(executor, tell)
        for cell in result.cells:
            if save and cell.status == "failed":
                save(cell)
        return self._bench.finish(result, self._drill.id, context.storage.reports)

    def _check(self) -> None:
        options, known = self.context.options, way_names(self.context.tools)
        require_range("max_attempts", self._scope.max_attempts, 2, 100_000)
        if malformed := [name for name in self._scope.cells if name.count(":") != 2]:
            raise UsageError(f'A cell is named like shop.orders.refund:1:lost-reply, not "{malformed[0]}".')
        if unknown := [name for name in self._wanted if name not in known]:
            raise not_found("fault", unknown[0], known)
        if self._scope.save and (options.build_hash or options.setup is not None):
            raise UsageError("Saving copies the drill from today's source, so it cannot go with a build hash or setup.")

    def _saver(self) -> Callable[[Cell], None] | None:
        if not self._scope.save:
            return None
        from firedrill.analysis.sweep.saving import Saver

        return Saver(self.context.build, self._drill, self._seed).save

    def _sweep(self, executor: Executor, tell: Tell) -> SweepResult:
        job = self._bench.job(self.context, self._drill, self._seed)
        attempt = self._execute(executor, job)
        folder = attempt.report.directory
        clean = CleanRun(job.identity.run_id, attempt.result.outcome, cause(read_run(folder)), folder)
        rows, cells = self._plan(job, attempt) if clean.verdict == "passed" else ([], [])
        chosen = cells[: self._scope.max_attempts - 1]
        if chosen:
            tell(_plan_text(len(rows), len(chosen), len(cells) - len(chosen)))
            self._try_all(executor, chosen, tell)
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
        """Calls that wrote come first, since they are what a limit must not cut."""
        found = list(spots(self.context, job, Tape(clean.result, clean.evidence), self._bench.signal))
        masked = [entry for entry in read_entries(Path(clean.report.directory)) if isinstance(entry, OperationEntry)]
        rows = [_row(spot, entry) for spot, entry in zip(found, masked, strict=True)]
        found.sort(key=lambda spot: spot.entry.transaction_size == 1)
        cells = [self._cell(spot, way) for spot in found if spot.on_call for way in self._ways(spot)]
        if missing := set(self._scope.cells) - {cell.id for cell in cells}:
            raise not_found("cell", min(missing), [cell.id for cell in cells])
        return rows, [cell for cell in cells if not self._scope.cells or cell.id in self._scope.cells]

    def _ways(self, spot: Spot) -> Iterator[Way]:
        manifest = self.context.build.manifests[spot.operation.package_id]
        return filter(spot.can_meet, ways(spot.operation, manifest, self._wanted))

    def _cell(self, spot: Spot, way: Way) -> Cell:
        build, drill, name = self.context.build, self._drill, spot.cell_id(way)
        fault = spot.fault(way, self._start, build.manifests[spot.operation.package_id])
        again = f"firedrill sweep {drill.id} --cell {name} --build-hash {build.hash} --seed {self._seed}"
        if isinstance(build.targets[drill.target_id], ExternalTarget):
            pins = f'build_hash="{build.hash}", seed={self._seed}'
            again = f'sweep(drill="{drill.id}", cells=["{name}"], {pins}, agent=agent)'
        return Cell(id=name, call=spot.number, failure=way.name, fault=fault, status="not_run", reproduce=again)

    def _try_all(self, executor: Executor, cells: list[Cell], tell: Tell) -> None:
        told_at = time.monotonic()

        def work(cell: Cell) -> None:
            nonlocal told_at
            self._try(executor, cell)
            if time.monotonic() - told_at > QUIET_S:
                told_at = time.monotonic()
                tell(f"{sum(one.status != 'not_run' for one in cells):,} of {len(cells):,} done")

        concurrency = self.context.options.concurrency or getattr(executor, "capacity", 1)
        for_each(cells, work, min(concurrency, len(cells)), self._bench.signal)

    def _try(self, executor: Executor, cell: Cell) -> None:
        job = self._bench.job(self.context, self._drill, self._seed)
        job.start, job.reproduce = replace(self._start, faults=[*self._start.faults, cell.fault]), cell.reproduce
        attempt = self._execute(executor, job)
        if attempt.result.status == "cancelled":
            return
        ours = (cell.fault.package_id, cell.fault.fault_id)
        fired = any(isinstance(e, FaultEntry) and (e.package_id, e.fault_id) == ours for e in attempt.evidence)
        cell.verdict, cell.run_id = attempt.result.outcome, job.identity.run_id
        cell.status = _STATUSES[cell.verdict] if fired else "not_reached"
        cell.report_directory = attempt.report.directory
        cell.cause = cause(read_run(cell.report_directory)) if cell.needs_a_look else None

    def _execute(self, executor: Executor, job: Job) -> AttemptResult:
        attempt = executor.execute(job, self._bench.signal)
        told = attempt_fields(job.identity) | {"world_file_path": attempt.world_file_path, "execution": attempt}
        self.context.hooks.call("attempt_finished", **told)
        return attempt


def _row(spot: Spot, masked: OperationEntry) -> Row:
    call = masked.invocation
    return Row(call=spot.number, operation=str(call.operation), arguments=call.arguments, skipped=spot.why_not or None)


def _plan_text(calls: int, attempts: int, left_out: int) -> str:
    text = f"The clean run passed with {counted(calls, 'call')}. Making {counted(attempts, 'more attempt')}"
    return text + (f"; --max-attempts leaves out {left_out:,}." if left_out else ".")
