"""These operations read a channel's messages, and a thread's."""

import math
import re
from decimal import Decimal

from firedrill import Context, Page
from firedrill.library._vendor import Object
from firedrill.library.slack.api import Limit, method, next_page, page_size, reading_cursor
from firedrill.library.slack.messages import SlackMessage, as_ts, by_thread, message_at, messages, shown, thread_summary
from firedrill.library.slack.workspace import channel_by_id, joined

_READING = "CHANNEL_NOT_FOUND", "NOT_IN_CHANNEL", "INVALID_CURSOR", "INVALID_TS_OLDEST", "INVALID_TS_LATEST"
_LAST_US = 10**16 - 1  # the latest that a `ts` can spell

_by_visibility = messages.table.index("channel", lambda one: one.reply_broadcast or not one.is_reply, order="ts")


@method("conversations.history", *_READING)
def history(
    ctx: Context,
    channel: str,
    oldest: str | float | None = None,
    latest: str | float | None = None,
    inclusive: bool = False,
    include_all_metadata: bool = False,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Object:
    """Read a channel without its replies, newest first. With only `oldest`, the first page is the one nearest to it."""
    joined(ctx, channel_by_id(ctx, channel))
    start = seconds(ctx, oldest, "INVALID_TS_OLDEST")
    end = seconds(ctx, latest, "INVALID_TS_LATEST")
    low, high = _range(start, end, inclusive)
    is_backwards = bool(end or not start)
    with reading_cursor(ctx):
        page = _by_visibility.page(
            ctx, channel, True, low=low, high=high, reverse=is_backwards, limit=page_size(limit), after=cursor or None
        )
    page.rows.sort(key=lambda message: message.ts, reverse=True)
    return _shown_page(ctx, page, include_all_metadata) | {"pin_count": 0}


@method("conversations.replies", *_READING, "THREAD_NOT_FOUND")
def replies(
    ctx: Context,
    channel: str,
    ts: str,
    oldest: str | float | None = None,
    latest: str | float | None = None,
    inclusive: bool = False,
    include_all_metadata: bool = False,
    cursor: str | None = None,
    limit: Limit = 1000,
) -> Object:
    """Read a thread: the message `ts`, then its replies, oldest first."""
    message_at(ctx, joined(ctx, channel_by_id(ctx, channel)).id, ts, "THREAD_NOT_FOUND")
    low, high = _range(seconds(ctx, oldest, "INVALID_TS_OLDEST"), seconds(ctx, latest, "INVALID_TS_LATEST"), inclusive)

    def is_wanted(message: SlackMessage) -> bool:
        return message.ts == ts or low <= message.ts <= high

    with reading_cursor(ctx):
        page = by_thread.page(ctx, channel, ts, where=is_wanted, limit=page_size(limit), after=cursor or None)
    return _shown_page(ctx, page, include_all_metadata)


def seconds(ctx: Context, given: object, error: str) -> Decimal:
    """Read a Unix time, which is 0 if none is given."""
    if not re.fullmatch(r"[0-9]{1,30}(\.[0-9]*)?", text := str(given or 0)):
        ctx.fail(error, f"{text} is not a timestamp such as 1767225600.000100.")
    return Decimal(text)


def whole_seconds(ctx: Context, start: object, end: object) -> tuple[int, int | None]:
    """Read the two Unix times that bound a list. An end of 0 is no end."""
    return int(seconds(ctx, start, "INVALID_ARGUMENTS")), int(seconds(ctx, end, "INVALID_ARGUMENTS")) or None


def _range(start: Decimal, end: Decimal, inclusive: bool) -> tuple[str, str]:
    """Return the first and the last `ts` between two times. An end of 0 is no end."""
    start_us = start * 1_000_000
    end_us = end * 1_000_000 or _LAST_US
    low_us, high_us = math.floor(start_us) + 1, math.ceil(end_us) - 1
    if inclusive:
        low_us, high_us = math.ceil(start_us), math.floor(end_us)
    return as_ts(min(low_us, _LAST_US)), as_ts(min(high_us, _LAST_US))


def _shown_page(ctx: Context, page: Page[SlackMessage], with_metadata: bool) -> Object:
    found = [shown(ctx, one, with_metadata=with_metadata) | thread_summary(ctx, one) for one in page.rows]
    return {"messages": found, "has_more": page.has_more} | next_page(page)
