"""These operations schedule messages, which are posted when the world's clock reaches their time."""

from operator import attrgetter
from typing import Annotated, Any

from msgspec import Struct

from firedrill import Context, Untrusted
from firedrill.library._vendor import Keyed, Object, known, now_s, present
from firedrill.library.slack.api import Limit, TeamId, method, next_page, page_size, reading_cursor, tool
from firedrill.library.slack.chat import (
    BAD_CONTENT,
    BAD_DESTINATION,
    MAX_POSTED,
    Attachments,
    Blocks,
    Markdown,
    check_content,
)
from firedrill.library.slack.history import seconds, whole_seconds
from firedrill.library.slack.messages import post
from firedrill.library.slack.workspace import BOT_ID, channel_by_id, channels, destination, me, new_id

_BAD_TIME = "INVALID_TIME", "TIME_IN_PAST", "TIME_TOO_FAR", "RESTRICTED_TOO_MANY"
_MAX_AHEAD_S = 120 * 24 * 3600
_WINDOW_S = 300
_MAX_IN_WINDOW = 30  # for one channel
_LAST_MINUTE_S = 60  # in which a message can no longer be deleted


class ScheduledMessage(Struct):
    id: str
    channel: str
    post_at: int
    text: Annotated[str, Untrusted] = ""
    user: str = "U0FIREDRILL"
    date_created: int = 0
    thread_ts: str | None = None
    reply_broadcast: bool = False
    blocks: list[dict[str, Any]] | None = None
    attachments: list[dict[str, Any]] | None = None
    options: dict[str, Any] = {}


class Due(Struct):
    id: str


def _from_api(given: Object) -> Object | None:
    if "channel_id" not in given:
        return None
    return known(ScheduledMessage, given | {"id": str(given["id"]), "channel": given["channel_id"]})


_scheduled = Keyed(tool.table("scheduled_messages", ScheduledMessage, from_api=_from_api), "id")
_by_user = _scheduled.table.index(attrgetter("user"), order="post_at")
_by_channel = _scheduled.table.index(attrgetter("user"), "channel", order="post_at")
_due = tool.event("message.due", Due)


@method("chat.scheduleMessage", *BAD_DESTINATION, *BAD_CONTENT, *_BAD_TIME)
def schedule(
    ctx: Context,
    channel: str,
    post_at: str | float,
    text: str = "",
    thread_ts: str | None = None,
    reply_broadcast: bool = False,
    blocks: Blocks = None,
    attachments: Attachments = None,
    markdown_text: Markdown = None,
    link_names: bool | None = None,
    parse: str | None = None,
    unfurl_links: bool | None = None,
    unfurl_media: bool | None = None,
    as_user: bool | None = None,
) -> Object:
    """Post a message later, at the Unix time `post_at`, which is at most 120 days away."""
    target = destination(ctx, channel)
    check_content(ctx, text, markdown_text, blocks, attachments)
    message = ScheduledMessage(
        new_id(ctx, "Q"),
        target.id,
        _free_time(ctx, target.id, int(seconds(ctx, post_at, "INVALID_TIME"))),
        (markdown_text or text)[:MAX_POSTED],
        me(ctx).id,
        now_s(ctx),
        thread_ts,
        reply_broadcast,
        blocks,
        attachments,
    )
    message.options = present(link_names=link_names, parse=parse, as_user=as_user)
    message.options |= present(unfurl_links=unfurl_links, unfurl_media=unfurl_media)
    _scheduled.add(ctx, message)
    _due.schedule(ctx, Due(message.id), message.post_at * 1_000_000)
    shown = {"type": "message", "user": message.user, "bot_id": BOT_ID, "text": message.text}
    shown |= present(blocks=blocks, attachments=attachments)
    return {"channel": target.id, "scheduled_message_id": message.id, "post_at": message.post_at, "message": shown}


def _free_time(ctx: Context, channel: str, post_at: int) -> int:
    if post_at <= now_s(ctx):
        ctx.fail("TIME_IN_PAST", f"{post_at} is not after {now_s(ctx)}, the time now.")
    if post_at > now_s(ctx) + _MAX_AHEAD_S:
        ctx.fail("TIME_TOO_FAR", "A message can be scheduled up to 120 days ahead.")
    near = _by_channel.rows(ctx, me(ctx).id, channel, low=post_at - _WINDOW_S, high=post_at + _WINDOW_S)
    times = sorted([post_at, *(one.post_at for one in near)])
    if any(last - first < _WINDOW_S for first, last in zip(times, times[_MAX_IN_WINDOW:], strict=False)):
        ctx.fail("RESTRICTED_TOO_MANY", f"A channel takes {_MAX_IN_WINDOW} scheduled messages in 5 minutes.")
    return post_at


@tool.subscription(_due)
def send_scheduled(ctx: Context, due: Due) -> None:
    """Post a message, unless it was deleted or its channel was archived."""
    if not (message := _scheduled.get(ctx, due.id)):
        return
    _scheduled.delete(ctx, message)
    channel = channels.get(ctx, message.channel)
    if channel and not channel.is_archived:
        content = {name: getattr(message, name) for name in ("text", "blocks", "attachments", "options")}
        post(ctx, channel.id, message.user, message.thread_ts, message.reply_broadcast, **content)


@method("chat.scheduledMessages.list", "INVALID_CHANNEL", "INVALID_CURSOR", "INVALID_ARGUMENTS")
def list_(
    ctx: Context,
    channel: str | None = None,
    oldest: str | float | None = None,
    latest: str | float | None = None,
    cursor: str | None = None,
    limit: Limit = 100,
    team_id: TeamId = None,
) -> Object:
    """List the caller's messages that are still to be posted, soonest first."""
    if channel and not channels.get(ctx, channel):
        ctx.fail("INVALID_CHANNEL", f"There is no channel {channel}.")
    index, key = (_by_channel, [me(ctx).id, channel]) if channel else (_by_user, [me(ctx).id])
    low, high = whole_seconds(ctx, oldest, latest)
    with reading_cursor(ctx):
        page = index.page(ctx, *key, low=low, high=high, limit=page_size(limit), after=cursor or None)
    shown = [
        {"id": one.id, "channel_id": one.channel, "post_at": one.post_at}
        | {"date_created": one.date_created, "text": one.text}
        for one in page.rows
    ]
    return {"scheduled_messages": shown} | next_page(page)


@method("chat.deleteScheduledMessage", "CHANNEL_NOT_FOUND", "INVALID_SCHEDULED_MESSAGE_ID")
def delete(ctx: Context, channel: str, scheduled_message_id: str, as_user: bool | None = None) -> Object:
    """Cancel one of the caller's scheduled messages, up to a minute before its time."""
    owner = me(ctx).id, channel_by_id(ctx, channel).id
    message = _scheduled.get(ctx, scheduled_message_id)
    if not message or (message.user, message.channel) != owner or message.post_at < now_s(ctx) + _LAST_MINUTE_S:
        ctx.fail("INVALID_SCHEDULED_MESSAGE_ID", f"{scheduled_message_id} is unknown, or is already being posted.")
    _scheduled.delete(ctx, message)
    return {}
