"""Reads a CSV file, and gives each cell the type that a schema wants. A cell that could mean two things is an error."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property, partial

from firedrill.model.places import Declared, Document, Place, quoted
from firedrill.model.values import INTEGERS, Json, JsonObject, NotJsonError, canonical_number, parse
from firedrill.source.reading.reader import MAX_DATA_BYTES, Reader
from firedrill.source.syntax.csv_text import CsvTable
from firedrill.source.syntax.errors import ParseError
from firedrill.tools.formats import DATETIME_PATTERN, DECIMAL_PATTERN, TIME_PATTERN
from firedrill.tools.shapes import Field, Shape

_BOOLEANS = dict.fromkeys(["true", "yes", "1"], True) | dict.fromkeys(["false", "no", "0"], False)
_STRING_TYPES = {
    **dict.fromkeys(["date-time", "iso-date-time", DATETIME_PATTERN], "datetime"),
    **dict.fromkeys(["time", "iso-time", TIME_PATTERN], "time"),
    **dict.fromkeys(["decimal", DECIMAL_PATTERN], "decimal"),
    "date": "date",
}
_FORMULA_ERRORS = frozenset({"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"})
_NUMERIC = ("integer", "number", "decimal")
# A number by its decimal mark. The other mark, a space or an apostrophe may group its thousands.
_NUMBERS = {
    mark: re.compile(
        rf"(?=.*\d)([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+)(?:[{mark}](\d*))?([eE][+-]?\d{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?:(?:T|,?\s+)(.+))?")
_TIME = re.compile(r"(\d{1,2})(:\d\d(?::\d\d(?:\.\d+)?)?)\s*([AP]M)?\s*(Z|[+-]\d\d:?\d\d)?")
_AS_TEXT = re.compile(r'="([^"]*)"')  # how exporters stop a spreadsheet from dropping leading zeros


class _Unreadable(Exception):
    """A cell is not of its column's type. The arguments are what it is, and the remedy."""


def read_csv(reader: Reader, name: str, shape: Shape, expected: Collection[str]) -> Declared[Json] | None:
    """Return a file's rows as mappings, or None after a mistake. A column that `shape` does not list stays text."""
    text = reader.text(name, MAX_DATA_BYTES)
    if text is None:
        return None
    text = re.sub(r"\r\n?", "\n", text)
    try:
        table = CsvTable(text, [*expected, *shape.fields])
    except ParseError as error:
        error.report_in(Document(reader.log, name, text))
        return None
    at = Place(Document(reader.log, name, text, lambda _: table.outline()))
    errors = reader.log.errors
    rows = _Converter(table, shape).rows(at)
    if reader.log.errors != errors:
        return None
    return Declared(rows, at)


def _type_of(shape: Shape) -> str:
    """Name the type that a column's cells are read as."""
    kinds = shape.kinds
    if "string" in kinds:
        keywords = kinds["string"]
        return _STRING_TYPES.get(keywords.get("format", "")) or _STRING_TYPES.get(keywords.get("pattern", ""), "text")
    if kinds.keys() & {"array", "object"}:
        return "json"
    return next((kind for kind in ("number", "integer", "boolean") if kind in kinds), "text")


class _Converter:
    """Converts one table. Cells that have a single reading settle how its numbers and dates are written."""

    def __init__(self, table: CsvTable, shape: Shape) -> None:
        self._table = table
        others = Field(shape.values or Shape({}), required=True)
        self._fields = {name: shape.fields.get(name, others) for name in sorted(table.columns)}
        self._types = {name: _type_of(field.shape) for name, field in self._fields.items()}
        self._readers: dict[str, Callable[[str], Json]] = {
            "text": _text,
            "boolean": _boolean,
            "integer": self._integer,
            "number": self._number,
            "decimal": self._digits,
            "date": self._date,
            "datetime": self._datetime,
            "time": _time,
            "json": _json,
        }

    def rows(self, at: Place) -> list[JsonObject]:
        rows: list[JsonObject] = [{} for _ in range(len(self._table))]
        for name, field in self._fields.items():
            for index, cell in enumerate(self._table.column(name)):
                if cell.startswith("=") and (protected := _AS_TEXT.fullmatch(cell)):
                    cell = protected[1]
                try:
                    if cell:
                        rows[index][name] = self._readers[self._types[name]](cell)
                    elif field.required:
                        rows[index][name] = self._empty(name)
                except _Unreadable as error:
                    problem, remedy = error.args
                    subject = f"{name} is {quoted(cell)}, which" if cell else name
                    (at / index / name).error(f"{subject} {problem}", remedy, code="FD1203")
        return rows

    def _empty(self, name: str) -> str | None:
        if "null" in self._fields[name].shape.kinds:
            return None
        if self._types[name] == "text":
            return ""
        raise _Unreadable("is empty", "This column needs a value in every row.")

    def _cells(self, types: Collection[str]) -> set[str]:
        return {cell for name, own in self._types.items() if own in types for cell in self._table.column(name)}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the file's numbers show to be decimal."""
        readings = map(_number_readings, self._cells(_NUMERIC))
        return {mark for found in readings if len(found) == 1 for mark in found}

    def _digits(self, cell: str, *, is_whole: bool = False) -> str:
        """Return a number as JSON writes it."""
        readings = _number_readings(cell)
        if not readings:
            raise _Unreadable("is not a number", "Write it like 1234.5, without a unit. Leave a missing one empty.")
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if len(self._decimal_marks) == 1:
            return readings[min(self._decimal_marks)]
        if "." in cell and self._table.delimiter == "," and not (self._decimal_marks or is_whole):
            return readings["."]
        raise _Unreadable(f"may mean {' or '.join(readings.values())}", "Save it without a thousands separator.")

    def _number(self, cell: str) -> int | float:
        digits = self._digits(cell)
        if digits.lstrip("-").isdecimal():
            return self._integer(digits)
        try:
            return canonical_number(digits)
        except NotJsonError:
            raise _Unreadable("is too large", "A number must fit in 64 bits.") from None

    def _integer(self, cell: str) -> int:
        number = Decimal(cell if cell.isdecimal() else self._digits(cell, is_whole=True))
        if "e" in cell.lower():
            raise _Unreadable("may have lost digits", "Format the column as text or as a whole number, and save again.")
        if number != number.to_integral_value():
            raise _Unreadable("is not a whole number", None)
        if int(number) not in INTEGERS:
            raise _Unreadable("is too large", "A number must fit in 64 bits.")
        return int(number)

    @cached_property
    def _date_orders(self) -> set[str]:
        """The orders of day and month that the file's dates show."""
        readings = map(_date_readings, self._cells(("date", "datetime")))
        return {order for found in readings if len(found) == 1 for order in found} - {"year first"}

    def _day_and_time(self, cell: str) -> tuple[date, str]:
        readings = _date_readings(cell)
        if not readings:
            raise _Unreadable("is not a date in digits, with four for the year", "Write it like 2026-03-31.")
        days = list(dict.fromkeys(readings.values()))
        if len(days) > 1:
            if len(self._date_orders) != 1:
                raise _Unreadable(f"may mean {days[0]} or {days[1]}", "Write dates with the year first, as these are.")
            days = [readings[min(self._date_orders)]]
        return days[0], _time(_DATE.sub(r"\5", cell) or "00:00")

    def _date(self, cell: str) -> str:
        day, clock = self._day_and_time(cell)
        if clock != "00:00:00":
            raise _Unreadable("has a time as well as a date", "Remove the time.")
        return day.isoformat()

    def _datetime(self, cell: str) -> str:
        day, clock = self._day_and_time(cell)
        return f"{day}T{clock}"


def _number_readings(cell: str) -> dict[str, str]:
    """Return what a cell means with each decimal mark under which it is a number."""
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(cell.replace("\u2212", "-")):
            sign, whole, fraction, exponent = found.groups("")
            digits = re.sub(r"\D", "", whole)
            readings[mark] = str(Decimal(f"{sign}{digits}.{fraction}{exponent}"))
    return readings


def _date_readings(cell: str) -> dict[str, date]:
    """Return the day that a cell means in each order under which it is a date."""
    found = _DATE.fullmatch(cell)
    if not found:
        return {}
    first, second, third = (int(found[group]) for group in (1, 3, 4))
    orders: dict[str, Callable[[], date]] = {}
    if len(found[1]) == 4:
        orders["year first"] = partial(date, first, second, third)
    elif len(found[4]) == 4:
        orders["day first"] = partial(date, third, second, first)
        orders["month first"] = partial(date, third, first, second)
    readings = {}
    for order, day in orders.items():
        with suppress(ValueError):
            readings[order] = day()
    return readings


def _time(cell: str) -> str:
    if found := _TIME.fullmatch(cell.upper()):
        hour, rest, half, zone = found.groups("")
        with suppress(ValueError):
            hours = datetime.strptime(hour + half, "%I%p").hour if half else int(hour)
            return time.fromisoformat(f"{hours:02}{rest}{zone}").isoformat().replace("+00:00", "Z")
    raise _Unreadable("has no time that can be read", "Write a time like 09:30:00, or 09:30:00+01:00 with its zone.")


def _text(cell: str) -> str:
    if cell in _FORMULA_ERRORS:
        raise _Unreadable("is the error of a formula", "Mend the formula, and save the file again.")
    return cell


def _boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise _Unreadable("is neither true nor false", "Write true or false.")
    return _BOOLEANS[cell.lower()]


def _json(cell: str) -> Json:
    try:
        return parse(cell)
    except NotJsonError:
        raise _Unreadable("is not JSON", 'A list or a mapping is written as JSON, like ["a", "b"].') from None
