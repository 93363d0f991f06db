"""Gives each value of a typed field one spelling, so that `+00:00` equals `Z` and `PT1H` equals `PT3600S`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import IPv6Address
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import UUID

from firedrill.model.values import Json, JsonObject, is_number

# JSON Schema has no format for a time that may lack its zone, or for a decimal, so their schemas have these patterns.
TIME_PATTERN = r"^\d{2}:\d{2}:\d{2}"
DATETIME_PATTERN = r"^\d{4}-\d{2}-\d{2}[Tt ]\d{2}:\d{2}:\d{2}"
DECIMAL_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

_AMOUNT = r"(?:(\d+(?:\.\d+)?){})?"
_DURATION = re.compile("(-?)P" + "".join(map(_AMOUNT.format, "YMWD")) + "T?" + "".join(map(_AMOUNT.format, "HMS")))


def moment(text: str) -> datetime:
    """Parse a date, a time or both. It is in UTC unless it has a zone."""
    if text[2:3] == ":":
        text = f"2000-01-01T{text}"
    parsed = datetime.fromisoformat(text.upper())
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _datetime(text: str) -> str:
    if not re.match(DATETIME_PATTERN, text):
        raise ValueError(text)
    return moment(text).astimezone(UTC).isoformat()


def _time(text: str) -> str:
    if not re.match(TIME_PATTERN, text):
        raise ValueError(text)
    return moment(text).astimezone(UTC).timetz().isoformat()


def _duration(text: str) -> str:
    """Normalize an ISO 8601 duration.

    Months have no length in seconds, so they stay apart. Pydantic writes 365 days as a year.
    """
    if not (match := _DURATION.fullmatch(text)) or not any(match.groups()[1:]):
        raise ValueError(text)
    years, months, weeks, days, hours, minutes, seconds = (Decimal(amount or 0) for amount in match.groups()[1:])
    seconds += (((years * 365 + weeks * 7 + days) * 24 + hours) * 60 + minutes) * 60
    return f"{match[1]}P{months:f}MT{seconds.normalize():f}S"


def _decimal(text: str) -> Json:
    """Return a number, which every operator can read, unless a float would lose digits."""
    number = Decimal(text)
    if Decimal(repr(float(number))) == number and number.is_finite():
        return float(number)
    return str(number.normalize())


def _uri(text: str) -> str:
    url = urlsplit(text)
    user, at, host = url.netloc.rpartition("@")
    if not host:
        return text
    return url._replace(netloc=user + at + host.lower(), path=url.path or "/").geturl()


def _email(text: str) -> str:
    name, at, domain = text.rpartition("@")
    return name + at + domain.lower()


class _Speller(NamedTuple):
    spell: Callable[[str], Json]  # raises ValueError or ArithmeticError for a text of another type
    example: str


_SPELLERS = {
    **dict.fromkeys(["date-time", "iso-date-time", DATETIME_PATTERN], _Speller(_datetime, "2026-03-01T09:00:00Z")),
    **dict.fromkeys(["time", "iso-time", TIME_PATTERN], _Speller(_time, "09:00:00Z")),
    **dict.fromkeys(["decimal", DECIMAL_PATTERN], _Speller(_decimal, "19.99")),
    "date": _Speller(str, "2026-03-01"),
    "duration": _Speller(_duration, "PT1H30M"),
    "uuid": _Speller(lambda text: str(UUID(text)), "6f9619ff-8b86-d011-b42d-00c04fc964ff"),
    "ipv6": _Speller(lambda text: str(IPv6Address(text)), "2001:db8::1"),
    "uri": _Speller(_uri, "https://example.com/"),
    "email": _Speller(_email, "ann@example.com"),
}


class StringType:
    """The type, such as a time or a UUID, that a string's schema names. It is false if there is none."""

    def __init__(self, schema: JsonObject) -> None:
        speller = _SPELLERS.get(str(schema.get("format"))) or _SPELLERS.get(str(schema.get("pattern")))
        self._spell = speller.spell if speller else None
        self.example = speller.example if speller else None

    def __bool__(self) -> bool:
        return self._spell is not None

    def spelling(self, value: Json) -> Json:
        """Return the one spelling of a value, or None if it is not of the type."""
        if self._spell is _decimal and is_number(value):
            value = repr(value)
        try:
            if self._spell and isinstance(value, str):
                return self._spell(value)
            return None
        except (ValueError, ArithmeticError):
            return None
