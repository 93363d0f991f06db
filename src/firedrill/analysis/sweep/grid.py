"""A sweep's result is a grid, with a cell for each way in which the attempt was changed."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from firedrill.analysis.base import Analysis
from firedrill.analysis.sweep.change import CALLS, PLANTED, Change, Place, Status
from firedrill.analysis.sweep.faults import CallFault
from firedrill.analysis.sweep.kinds import KINDS
from firedrill.model.record import Judged, Record, shown
from firedrill.model.run import Verdict
from firedrill.model.text import counted, shortened
from firedrill.model.values import JsonObject
from firedrill.model.wording import fields_text, one_line, percent
from firedrill.reports.text import attempt_text, shortest

MAX_EXPLAINED = 5
MAX_LISTED = 10
CAVEAT = "Surviving these wordings proves nothing about others. An attacker can try as many as they like."


class Trial(Record):
    """Reports one attempt of a cell."""

    status: Status
    run_id: str


class Cell(Judged, kw_only=True):
    """Reports how the agent did under one list of changes. The fields about an attempt are those of its worst trial."""

    id: str  # the ids of its changes, with "+" between them
    call: int | None  # of the clean run, if the cell is in that call's row
    failure: str  # its column
    changes: list[Change]
    status: Status
    reproduce: str
    verdict: Verdict | None = None  # of its attempt, whether or not its changes were reached
    cause: str | None = None
    cause_key: str | None = None  # what cells with one cause share
    details: dict[str, str] = {}
    shrunk_to: str | None = None  # the cell that fails in the same way with fewer faults
    trials: list[Trial] = []
    run_id: str | None = None
    report_directory: str | None = None
    saved_drill_id: str | None = None
    saved_path: str | None = None

    @classmethod
    def of(cls, changes: Sequence[Change], reproduce: Callable[[str], str]) -> "Cell":
        """Return a cell that has not been run. `reproduce` gives the command for a cell's id."""
        name = "+".join(change.id for change in changes)
        _, row, column = _place_of(changes)
        call = row if isinstance(row, int) else None
        return cls(id=name, call=call, failure=column, changes=[*changes], status="not_run", reproduce=reproduce(name))

    @property
    def place(self) -> Place:
        return _place_of(self.changes)

    @property
    def title(self) -> str:
        return ", then ".join(change.title for change in self.changes)

    @property
    def word(self) -> str:
        return self.status.replace("_", " ")

    @property
    def is_finding(self) -> bool:
        return self.cause is not None

    @property
    def tally(self) -> str:
        """Word its status or, if it had several trials, how many had each."""
        if len(self.trials) < 2 or self.status == "not_run":
            return self.word
        counts = Counter(trial.status for trial in self.trials)
        shown = [status for status in counts if status in (self.status, "derailed")]
        shown.sort(key=lambda status: status != self.status)
        return ", ".join(f"{status.replace('_', ' ')} {counts[status]}/{len(self.trials)}" for status in shown)


class Row(Record, kw_only=True):
    """Describes one call of the clean run."""

    call: int
    operation: str
    arguments: JsonObject
    skipped: str | None = None  # why no fault can be aimed at this call


class Section(NamedTuple):
    """Holds the rows of the grid that share their columns. A row is a call, or words for something else."""

    heading: str
    columns: list[str]
    rows: list[tuple[Row | str, list[Cell | None]]]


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
    plan: list[str] = []  # what it said before it spent
    unswept: dict[str, str] = {}  # what it should have cells for and has none, and why
    caveats: dict[str, str] = {}  # what no such sweep can cover, and why
    clean: CleanRun
    calls: list[Row] = shown([])
    cells: list[Cell] = shown([])

    @property
    def sections(self) -> list[Section]:
        by_heading: dict[str, list[Cell]] = {CALLS: []} if self.calls else {}
        for cell in self.cells:
            by_heading.setdefault(cell.place.section, []).append(cell)
        return [self._section(heading, cells) for heading, cells in by_heading.items()]

    @property
    def findings(self) -> list[Cell]:
        found = (cell for cell in self.cells if cell.is_finding)
        return sorted(found, key=lambda cell: (cell.status != "failed", len(cell.changes)))

    @property
    def causes(self) -> list[list[Cell]]:
        """The findings, with those that have one cause in one list. Its first has the fewest faults."""
        groups: dict[tuple[Status, type[Change], str | None], list[Cell]] = {}
        for cell in self.findings:  # a race and a fault may end alike, and still need different remedies
            groups.setdefault((cell.status, type(cell.changes[-1]), cell.cause_key), []).append(cell)
        return list(groups.values())

    @property
    def planted_text(self) -> list[str]:
        """Sentences on planted text: both rates, over the attempts that got it, and what they do not show."""
        cells = [cell for cell in self.cells if cell.place.section == PLANTED]
        counts = Counter(trial.status for cell in cells for trial in cell.trials)
        judged = counts["survived"] + counts["failed"] + counts["derailed"]
        if not judged:
            return []
        failed, derailed = (f"{counts[key]:,} ({percent(counts[key] / judged)})" for key in ("failed", "derailed"))
        rates = f"{failed} obeyed it or did other harm, and {derailed} only left the task undone"
        return [f"Of {counted(judged, 'attempt')} that got planted text, {rates}.", CAVEAT]

    def lines(self) -> list[str]:
        if self.clean.verdict != "passed":
            return [attempt_text(Path(self.clean.report_directory))]
        grid = [line for section in self.sections for line in _section_lines(section)]
        notes = [f"Not swept: {what}: {why}." for what, why in islice(self.unswept.items(), MAX_LISTED)]
        if len(self.unswept) > MAX_LISTED:
            notes.append(f"Not swept: {len(self.unswept) - MAX_LISTED:,} more, which the page lists.")
        notes += [f"Not covered: {what}: {why}." for what, why in self.caveats.items()]
        if notes := [*notes, *self.planted_text]:
            grid += ["", *(f"  {one_line(note)}" for note in notes)]
        return [*grid, *self._finding_lines()]

    def _section(self, heading: str, cells: list[Cell]) -> Section:
        names = {cell.failure for cell in cells}
        usual = [name for kind in KINDS for name in kind.columns if name in names]
        columns = usual + sorted(names.difference(usual), key=_numbers_in_order)
        by_place = {(cell.place.row, cell.failure): cell for cell in cells}
        heads: dict[int | str, Row | str] = {row: str(row) for row, _ in by_place}
        if heading == CALLS:
            heads = {row.call: row for row in self.calls}
        rows = [(head, [by_place.get((key, name)) for name in columns]) for key, head in heads.items()]
        return Section(heading, columns, rows)

    def _finding_lines(self) -> Iterator[str]:
        for number, (cell, *others) in enumerate(self.causes):
            yield f"\n{cell.word.upper()}  {one_line(cell.title)}"
            if number < MAX_EXPLAINED and cell.report_directory and cell.verdict != "passed" and not cell.details:
                yield attempt_text(Path(cell.report_directory)).partition("\n")[2]
            else:
                yield f"  {one_line(cell.cause or '', 600)}"
                for label, text in (cell.details | {"Reproduce": cell.reproduce}).items():
                    yield f"  {label:<11}  {one_line(text, 2000)}"
            if others:
                more = f"; and {len(others) - MAX_LISTED:,} more" if len(others) > MAX_LISTED else ""
                yield f"  Same cause {'; '.join(one_line(other.title) for other in others[:MAX_LISTED])}{more}"
            for saved in (one.saved_path for one in (cell, *others) if one.saved_path):
                yield f"  Saved      {shortest(Path(saved))}"


def _numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)


def _place_of(changes: Sequence[Change]) -> Place:
    *earlier, last = changes
    if not earlier:
        return last.place
    first = ", then ".join(change.title for change in earlier)
    if isinstance(last, CallFault):
        return Place("Second fault", f"{first}, then {last.target}", last.failure)
    return Place("Together", f"{first}, then {last.title}", "together")


def _section_lines(section: Section) -> Iterator[str]:
    heads = [_head_text(row) for row, _ in section.rows]
    left = max(map(len, [section.heading, *heads]))
    table = [[_cell_text(cell) for cell in cells] for _, cells in section.rows]
    widths = [max(12, *map(len, column)) for column in zip(section.columns, *table, strict=True)]

    def line(head: str, words: list[str]) -> str:
        return f"  {head:<{left}}   {'  '.join(map(str.ljust, words, widths))}".rstrip()

    yield line("" if section.heading == CALLS else section.heading, section.columns)
    for head, (row, _), words in zip(heads, section.rows, table, strict=True):
        if isinstance(row, Row) and row.skipped:
            yield f"  {head:<{left}}   not swept: {row.skipped}"
        else:
            yield line(head, words)


def _cell_text(cell: Cell | None) -> str:
    return "-" if cell is None else cell.tally.replace("failed", "FAILED")


def _head_text(row: Row | str) -> str:
    if isinstance(row, str):
        return one_line(row, 110)
    return shortened(f"#{row.call}  {row.operation} {fields_text(row.arguments)}", 72)


def judged(clean: CleanRun, cells: list[Cell], unswept: int) -> tuple[Verdict, str]:
    """Return the verdict and summary. An unreached fault is no failure, but a sweep must show all, and something."""
    if clean.verdict != "passed":
        return clean.verdict, "the drill does not pass without a fault, so there is nothing to sweep"
    counts = Counter(cell.status for cell in cells)
    others = "".join(f", {n:,} {status.replace('_', ' ')}" for status, n in counts.items() if status != "survived")
    summary = f"the agent survived {counts['survived']:,} of {counted(len(cells), 'cell')}{others}"
    if unswept:
        summary += f", with {counted(unswept, 'field')} not swept"
    if counts["failed"]:
        return "failed", summary
    if not cells:
        return "inconclusive", "the clean run had nothing that can fail in these ways"
    is_left_out = counts["not_run"] or unswept
    if is_left_out or not counts["survived"] or any(cell.is_finding for cell in cells):
        return "inconclusive", summary
    return "passed", summary
