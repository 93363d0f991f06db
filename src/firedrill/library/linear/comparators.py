"""This module holds one field's value against a comparator, such as `{gte: 2}`, and reads Linear's forms of a date."""

import operator
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from firedrill import Context, InvalidArguments
from firedrill.library._vendor import Object, from_iso
from firedrill.library.linear.api import now

_DURATION = re.compile(
    r"(?P<sign>[+-]?)P(?=.)((?P<years>\d+)Y)?((?P<months>\d+)M)?((?P<weeks>\d+)W)?((?P<days>\d+)D)?"
    r"(T(?=.)((?P<hours>\d+)H)?((?P<minutes>\d+)M)?((?P<seconds>\d+)S)?)?"
)


def _without_accents(text: str) -> str:
    return "".join(one for one in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(one))


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "in": lambda value, wanted: value in wanted,
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "eqIgnoreCase": lambda value, wanted: value.lower() == wanted.lower(),
    "containsIgnoreCase": lambda value, wanted: wanted.lower() in value.lower(),
    "startsWithIgnoreCase": lambda value, wanted: value.lower().startswith(wanted.lower()),
    "containsIgnoreCaseAndAccent": lambda value, wanted: _without_accents(wanted) in _without_accents(value),
}
CONNECTIVES = {"and": all, "or": any}
_OPPOSITES = {"neq": "eq", "nin": "in", "neqIgnoreCase": "eqIgnoreCase", "notContains": "contains"}
_OPPOSITES |= {"notContainsIgnoreCase": "containsIgnoreCase", "notStartsWith": "startsWith", "notEndsWith": "endsWith"}


def satisfies(ctx: Context, value: Any, comparator: Object) -> bool:
    """Say whether every operator holds. One whose operand is null is left out, but for eq and neq."""
    return all(
        _holds(ctx, value, name, wanted)
        for name, wanted in comparator.items()
        if wanted is not None or name in ("eq", "neq")
    )


def _holds(ctx: Context, value: Any, name: str, wanted: Any) -> bool:
    if name in _OPPOSITES:
        return not _holds(ctx, value, _OPPOSITES[name], wanted)
    if name in CONNECTIVES:
        return CONNECTIVES[name](satisfies(ctx, value, one) for one in wanted)
    if name == "null":
        return bool(wanted) == (value is None)
    if value is None or wanted is None:
        return value is wanted
    if isinstance(value, date):
        read = instant_of if isinstance(value, datetime) else day_of
        wanted = [read(ctx, one) for one in wanted] if name == "in" else read(ctx, wanted)
    return _TESTS[name](value, wanted)


def instant_of(ctx: Context, given: object) -> datetime:
    """Read ISO 8601, the start of a year or month such as `2026`, or a duration from now such as `-P2W`."""
    try:
        return _instant(str(given), now(ctx))
    except (ValueError, OverflowError):
        raise InvalidArguments(f'"{given!s:.60}" is no date. Write one like 2026-01-31T09:00:00Z, or -P2W.') from None


def day_of(ctx: Context, given: object) -> date:
    return instant_of(ctx, given).date()


@lru_cache(maxsize=256)
def _instant(text: str, present: datetime) -> datetime:
    if duration := _DURATION.fullmatch(text):
        from dateutil.relativedelta import relativedelta

        amounts: Object = {unit: int(amount) for unit, amount in duration.groupdict("0").items() if unit != "sign"}
        step = relativedelta(**amounts)
        return present - step if duration["sign"] == "-" else present + step
    if re.fullmatch(r"\d{4}(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    return from_iso(text)
