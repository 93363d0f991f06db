"""Splits a CSV file into its header and rows, as a spreadsheet saves it or a person types it. Every cell is text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import accumulate, islice
from typing import NamedTuple

from firedrill.model.places import Extent, TextNode, quoted
from firedrill.model.text import counted
from firedrill.source.syntax.errors import MAX_MISTAKES, ParseError, SyntaxMistake, code_fence

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30  # rows

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")


class _Row(NamedTuple):
    extent: Extent
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class CsvTable:
    """The rows under a header, by column name. Raises ParseError. Lines must end in a line feed alone.

    `expected` are names that the header may have. They tell it from a title, and give its names their spelling.
    """

    def __init__(self, text: str, expected: Collection[str]) -> None:
        if text.startswith("```"):
            raise ParseError(code_fence(0))
        self._text = text
        self._spellings = {_bare(name): name for name in expected}
        self._expected = expected
        self.delimiter = max(DELIMITERS, key=self._fitness)
        rows = list(_rows(text, self.delimiter))
        if not rows:
            raise ParseError(SyntaxMistake((0, 0), "the file is empty", "Its first row names the columns."))
        position = self._header_position(rows[:HEADER_WITHIN])
        self._header = rows[position]
        self._names = [self._spelt(cell) for cell in self._header.cells]
        self._rows = [row for row in rows[position + 1 :] if row.cells != self._header.cells]
        if mistakes := list(islice(self._mistakes(rows[:position]), MAX_MISTAKES)):
            raise ParseError(*mistakes)
        self.columns = {name: index for index, name in enumerate(self._names) if name}

    def column(self, name: str) -> list[str]:
        index = self.columns[name]
        return [row.cells[index] for row in self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def outline(self) -> TextNode:
        """Return the place of the header, with each row under it, and each cell under its row."""

        def rows() -> dict[str | int, TextNode]:
            return {n: TextNode(row.extent, None, partial(self._cells, row)) for n, row in enumerate(self._rows)}

        return TextNode(self._header.extent, None, rows)

    def _cells(self, row: _Row) -> dict[str | int, TextNode]:
        nodes: dict[str | int, TextNode] = {}
        start, end = row.extent
        for name, cell in zip(self._names, row.cells, strict=False):
            found = self._text.find(cell, start, end)
            if cell and found >= 0:
                start = found + len(cell)
                nodes[name] = TextNode((found, start))
        return nodes

    def _spelt(self, cell: str) -> str:
        if cell in self._expected:
            return cell
        return self._spellings.get(_bare(cell), cell)

    def _recognised(self, row: _Row) -> int:
        return len({_bare(cell) for cell in row.cells if cell} & self._spellings.keys())

    def _fitness(self, delimiter: str) -> tuple[int, int, int]:
        """Rank a delimiter by the expected names that it finds, and then by how many rows it splits alike."""
        rows: list[_Row] = []
        with suppress(ParseError):
            rows.extend(islice(_rows(self._text, delimiter), HEADER_WITHIN))
        recognised = max(map(self._recognised, rows), default=0)
        if recognised:
            rows = [max(rows, key=self._recognised)]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        alike, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        if 2 * alike <= len(rows):  # one column, with this character in some of its cells
            return recognised, 0, 0
        return recognised, alike, width

    def _header_position(self, rows: list[_Row]) -> int:
        """Find the row with the most expected names or, if none has any, the first that is too full to be a title."""
        most = max(map(self._recognised, rows))
        candidates = [row for row in rows if self._recognised(row) == most]
        widest = max(row.filled for row in candidates)
        return rows.index(next(row for row in candidates if 2 * row.filled > widest))

    def _mistakes(self, titles: list[_Row]) -> Iterator[SyntaxMistake]:
        header = self._header
        names = self._names
        for row in titles:
            if row.filled >= header.filled > 1:
                remedy = "Move it under the header, or remove it."
                yield SyntaxMistake(row.extent, "this row is above the header, and too full to be a title", remedy)
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                yield SyntaxMistake(header.extent, f"the column {quoted(name)} is repeated", "Rename or remove one.")
        named = max(index for index, name in enumerate(names, 1) if name)
        unnamed = [index for index, name in enumerate(names[:named]) if not name]
        for row in self._rows:
            if len(row.cells) < named or any(row.cells[named:]):
                yield self._wrong_width(row, named)
            elif stray := [index for index in unnamed if row.cells[index]]:
                message = f"column {stray[0] + 1} has values and no name"
                yield SyntaxMistake(header.extent, message, "Name it, or remove it.")
                return
        for row in self._rows[-1:]:
            label = next(filter(None, row.cells))
            if row.filled < header.filled <= len(row.cells) and _TOTAL.fullmatch(label):
                yield SyntaxMistake(row.extent, "this last row looks like a total", "Remove it, or fill in every cell.")

    def _wrong_width(self, row: _Row, named: int) -> SyntaxMistake:
        message = f"this row has {counted(len(row.cells), 'cell')}, and the header names {counted(named, 'column')}"
        if len(row.cells) < named:
            return SyntaxMistake(row.extent, message, "Give it a cell for each column. If it is a note, remove it.")
        return SyntaxMistake(row.extent, message, f"Put quotes around a cell that has {quoted(self.delimiter)} in it.")


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not empty, without the space around their cells."""
    lines = StringIO(text).readlines()
    offsets = [0, *accumulate(map(len, lines))]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 0
    try:
        for cells in reader:
            end = offsets[reader.line_num]
            stripped = [cell.strip() for cell in cells]
            is_excels_hint = start == 0 and text.startswith("sep=")
            if any(stripped) and not is_excels_hint:
                yield _Row((start, end - text.endswith("\n", 0, end)), stripped)
            start = end
    except csv.Error as error:
        remedy = 'A cell that opens with a quote must end with one, and a quote inside it is written twice: "".'
        raise ParseError(SyntaxMistake((start, start + 1), f"this row is not CSV: {error}", remedy)) from None


def _bare(name: str) -> str:
    """Reduce a name to what `Order ID`, `order_id` and `orderId` have in common."""
    return re.sub(r"[\W_]+", "", name).casefold() or name
