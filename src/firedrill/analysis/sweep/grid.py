"""A sweep's result has a row for each call, and a cell for each way that it was made to fail."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

from firedrill.analysis.base import Analysis
from firedrill.analysis.sweep.failures import TIMINGS
from firedrill.model.record import Judged, Record, shown
from firedrill.model.run import Verdict
from firedrill.model.scenario import ActiveFault
from firedrill.model.text import counted, shortened
from firedrill.model.values import JsonObject
from firedrill.model.wording import fields_text
from firedrill.reports.text import attempt_text, shortest

Status: TypeAlias = Literal["survived", "failed", "inconclusive", "not_reached", "not_run"]

MAX_EXPLAINED = 5


class Cell(Judged, kw_only=True):
    """Reports how the agent did when one call failed in one way."""

    id: str  # operation:onCall:failure
    call: int
    failure: str
    fault: ActiveFault
    status: Status
    reproduce: str
    verdict: Verdict | None = None  # of its attempt, whether or not the fault fired
    cause: str | None = None
    run_id: str | None = None
    report_directory: str | None = None
    saved_drill_id: str | None = None
    saved_path: str | None = None

    @property
    def word(self) -> str:
        return self.status.replace("_", " ")

    @property
    def is_finding(self) -> bool:
        return self.verdict not in (None, "passed")


class Row(Record, kw_only=True):
    """Describes one call of the clean run."""

    call: int
    operation: str
    arguments: JsonObject
    skipped: str | None = None  # why no fault can be aimed at this call


class CleanRun(Judged):
    """Reports the run without faults that a sweep starts from."""

    run_id: str
    verdict: Verdict
    cause: str
    report_directory: str


class SweepResult(Analysis, kw_only=True):
    """Reports a sweep of one drill."""

    drill_id: str
    build_hash: str
    seed: str
    attempts: int
    clean: CleanRun
    calls: list[Row] = shown([])
    cells: list[Cell] = shown([])

    @property
    def columns(self) -> list[str]:
        names = {cell.failure for cell in self.cells}
        return [name for name in TIMINGS if name in names] + sorted(names - TIMINGS.keys())

    @property
    def grid(self) -> list[tuple[Row, list[Cell | None]]]:
        cells = {(cell.call, cell.failure): cell for cell in self.cells}
        columns = self.columns
        return [(row, [cells.get((row.call, name)) for name in columns]) for row in self.calls]

    @property
    def findings(self) -> list[Cell]:
        return sorted((cell for cell in self.cells if cell.is_finding), key=lambda cell: cell.status != "failed")

    def lines(self) -> list[str]:
        if self.clean.verdict != "passed":
            return [attempt_text(Path(self.clean.report_directory))]
        return [*self._grid_lines(), *self._finding_lines()]

    def _grid_lines(self) -> Iterator[str]:
        heads = [shortened(f"#{row.call}  {row.operation} {fields_text(row.arguments)}", 72) for row in self.calls]
        left = max(map(len, heads), default=0)
        widths = [max(len(name), 12) for name in self.columns]

        def line(head: str, words: list[str]) -> str:
            return f"  {head:<{left}}   {'  '.join(map(str.ljust, words, widths))}".rstrip()

        yield line("", self.columns)
        for head, (row, cells) in zip(heads, self.grid, strict=True):
            words = ["-" if cell is None else cell.word.replace("failed", "FAILED") for cell in cells]
            if row.skipped:
                yield f"  {head:<{left}}   not swept: {row.skipped}"
            else:
                yield line(head, words)

    def _finding_lines(self) -> Iterator[str]:
        explained: set[str | None] = set()  # each cause is told in full once
        for cell in self.findings:
            yield f"\n{cell.word.upper()}  call #{cell.call}, {cell.failure}"
            if cell.cause not in explained and len(explained) < MAX_EXPLAINED and cell.report_directory:
                explained.add(cell.cause)
                yield attempt_text(Path(cell.report_directory)).partition("\n")[2]
            else:
                yield f"  {cell.cause}\n  Reproduce  {cell.reproduce}"
            if cell.saved_path:
                yield f"  Saved      {shortest(Path(cell.saved_path))}"


def judged(clean: CleanRun, cells: list[Cell]) -> tuple[Verdict, str]:
    """Return the verdict and summary. An unreached fault is no failure, but a sweep must show all, and something."""
    if clean.verdict != "passed":
        return clean.verdict, "the drill does not pass without a fault, so there is nothing to sweep"
    counts = Counter(cell.status for cell in cells)
    others = "".join(f", {n:,} {status.replace('_', ' ')}" for status, n in counts.items() if status != "survived")
    summary = f"the agent survived {counts['survived']:,} of {counted(len(cells), 'failure')}{others}"
    if counts["failed"]:
        return "failed", summary
    is_complete = counts["survived"] and not counts["not_run"] and not any(cell.is_finding for cell in cells)
    if not cells:
        summary = "the agent made no call that can fail"
    if is_complete:
        return "passed", summary
    return "inconclusive", summary
