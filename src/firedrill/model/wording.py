"""Write values, times and sizes as people read them."""

import re
from math import floor, log10
from os.path import commonprefix

import msgspec

from firedrill.model.text import shortened
from firedrill.model.values import Json, JsonObject, brief, encode

MAX_BLOCK = 6000

_BARE_WORD = re.compile(r"(?!(true|false|null)$)[A-Za-z_#][\w.@#/-]{0,59}")
_UNITS = (("d", 86_400_000_000), ("h", 3_600_000_000), ("min", 60_000_000), ("s", 1_000_000))


def clipped(text: str, limit: int = MAX_BLOCK) -> str:
    """Keep both ends of a long text, and say how much went."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n… {len(text) - limit:,} characters left out …\n{text[-limit // 2 :]}"


def one_line(text: str, limit: int = 300) -> str:
    return shortened(" ".join(text[: limit * 4].split()), limit)


def contrasted(left: str, right: str, limit: int) -> tuple[str, str]:
    """Shorten two texts so that their first difference stays in sight."""
    same = shared_start(left, right)
    if max(len(left), len(right)) > limit and same > limit // 2:
        left, right = ("…" + text[same - limit // 4 :] for text in (left, right))
    return shortened(left, limit), shortened(right, limit)


def shared_start(left: str, right: str) -> int:
    """Count the characters with which two texts both begin."""
    return len(commonprefix([left, right]))  # noqa: RUF071 - these are not paths


def pretty(value: Json, limit: int = MAX_BLOCK) -> str:
    return clipped(msgspec.json.format(encode(value)).decode(), limit)


def prose(value: Json) -> str:
    """Return a string as it is, and anything else as JSON."""
    if isinstance(value, str):
        return clipped(value)
    return pretty(value)


def fields_text(fields: JsonObject, limit: int = 160) -> str:
    """Write fields as `{charge: ch_1, amount: 1000}`, with quotes where a string could be mistaken."""
    parts = []
    room = limit
    for name, value in fields.items():
        is_bare = type(value) is int or (type(value) is str and _BARE_WORD.fullmatch(value))
        written = value if is_bare else brief(value)
        parts.append(f"{name}: {written}")
        room -= len(parts[-1]) + 2
        if room < -2:
            break
    return "{" + one_line(", ".join(parts), limit) + "}"


def span_text(us: float) -> str:
    """Write a length of time in its two largest units."""
    if us < 1_000_000:
        return f"{us / 1000:.3g} ms" if us < 999_500 else "1 s"
    if us < 60_000_000:
        return f"{us / 1_000_000:.3g} s"
    parts: list[str] = []
    for unit, size in _UNITS:
        count, us = divmod(us, size)
        if count or parts:
            parts.append(f"{count:,.0f} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def size_text(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 1000)):
        if count >= size:
            return f"{round(count / size, 1):g} {unit}"
    return f"{count} B"


def percent(rate: float) -> str:
    """Write a rate as a percentage. Near 0% and 100% it gets more digits, so as never to be rounded to either."""
    distance = min(rate, 1 - rate) * 100
    if not 0 < distance < 1:
        return f"{rate:.0%}"
    if distance < 0.00005:
        return "<0.0001%" if rate < 0.5 else ">99.9999%"
    return f"{rate:.{min(4, -floor(log10(round(distance, 9))))}%}"


def dollars(amount: float) -> str:
    """Write an amount in cents, or with two significant digits if it is small, so that it never reads as 0."""
    digits = max(2, 1 - floor(log10(amount))) if amount > 0 else 2
    return f"${amount:,.{digits}f}"


def moment_text(iso_time: str) -> str:
    return f"{iso_time[:10]} {iso_time[11:19]} UTC"
