"""These operations serve the conversations.* methods."""

import re
from decimal import Decimal

from firedrill import Context
from firedrill.library._rows import rows
from firedrill.library._vendor import Object
from firedrill.library.slack import workspace
from firedrill.library.slack.api import Limit, TeamId, method, page
from firedrill.library.slack.messages import ChannelMessages, SlackMessage
from firedrill.library.slack.workspace import SlackChannel, channel_by_id, channels, joined

_TYPES = {"public_channel", "private_channel", "im", "mpim"}
_BAD_NAMES = "INVALID_NAME_REQUIRED", "INVALID_NAME_PUNCTUATION", "INVALID_NAME_SPECIALS", "INVALID_NAME_MAXLENGTH"
_READING = "CHANNEL_NOT_FOUND", "NOT_IN_CHANNEL", "INVALID_CURSOR", "INVALID_TS_OLDEST", "INVALID_TS_LATEST"
_WRONG_KIND = "METHOD_NOT_SUPPORTED_FOR_CHANNEL_TYPE"


@method("conversations.list", "INVALID_CURSOR", "INVALID_TYPES")
def list_(
    ctx: Context,
    types: str = "public_channel",
    exclude_archived: bool = False,
    cursor: str | None = None,
    limit: Limit = 100,
    team_id: TeamId = None,
) -> Object:
    """List channels. `types` is any of public_channel, private_channel and im, joined by commas."""
    wanted = {name.strip() for name in types.split(",")}
    if not wanted <= _TYPES:
        ctx.fail("INVALID_TYPES", f"The types are {', '.join(sorted(_TYPES))}.")
    found = [channel for channel in rows(channels, ctx) if channel.is_visible and channel.kind in wanted]
    found = [channel for channel in found if not (exclude_archived and channel.is_archived)]
    found, paging = page(ctx, found, lambda channel: channel.id, cursor, limit)
    return {"channels": [channel.shown() for channel in found]} | paging


@method("conversations.info", "CHANNEL_NOT_FOUND")
def info(ctx: Context, channel: str, include_num_members: bool = False) -> Object:
    """Get a channel by id."""
    shown = channel_by_id(ctx, channel).shown()
    return {"channel": {name: value for name, value in shown.items() if include_num_members or name != "num_members"}}


@method("conversations.members", "CHANNEL_NOT_FOUND", "INVALID_CURSOR")
def members(ctx: Context, channel: str, cursor: str | None = None, limit: Limit = 100) -> Object:
    """List the ids of a channel's members."""
    target = channel_by_id(ctx, channel)
    ids = [target.user] if target.user else list(target.members)
    if target.is_member:
        ids.append(workspace.me(ctx).id)
    found, paging = page(ctx, list(dict.fromkeys(ids)), str, cursor, limit)
    return {"members": found} | paging


@method("conversations.create", "NAME_TAKEN", *_BAD_NAMES)
def create(ctx: Context, name: str, is_private: bool = False, team_id: TeamId = None) -> Object:
    """Create a channel, and join it."""
    if not 0 < len(name) <= 80:
        code = "INVALID_NAME_MAXLENGTH" if name else "INVALID_NAME_REQUIRED"
        ctx.fail(code, "A name has 1 to 80 characters.")
    if not name.strip("-_"):
        ctx.fail("INVALID_NAME_PUNCTUATION", "A channel's name needs a letter or a digit.")
    if not re.fullmatch(r"[\w-]+", name) or name != name.lower():
        ctx.fail("INVALID_NAME_SPECIALS", "A channel's name has only lower-case letters, digits, - and _.")
    if any(channel.name == name for channel in rows(channels, ctx)):
        ctx.fail("NAME_TAKEN", f"#{name} exists already.")
    return {"channel": workspace.add_channel(ctx, "C", name=name, is_private=is_private).shown()}


@method("conversations.join", "CHANNEL_NOT_FOUND", "IS_ARCHIVED", _WRONG_KIND)
def join(ctx: Context, channel: str) -> Object:
    """Join a public channel."""
    target = _live_channel(ctx, channel, "public_channel")
    if target.is_member:
        warning = {"warning": "already_in_channel", "response_metadata": {"warnings": ["already_in_channel"]}}
        return {"channel": target.shown()} | warning
    target.is_member = True
    channels.put(ctx, channel, target)
    return {"channel": target.shown()}


@method(
    "conversations.invite",
    *("CHANNEL_NOT_FOUND", "IS_ARCHIVED", _WRONG_KIND, "NOT_IN_CHANNEL"),
    *("USER_NOT_FOUND", "CANT_INVITE_SELF", "ALREADY_IN_CHANNEL"),
)
def invite(ctx: Context, channel: str, users: str) -> Object:
    """Add users to a channel: all of them, or none. `users` is their ids, joined by commas."""
    target = workspace.joined(ctx, _live_channel(ctx, channel, "public_channel", "private_channel"))
    for id in dict.fromkeys(map(str.strip, users.split(","))):
        if workspace.user_by_id(ctx, id) == workspace.me(ctx):
            ctx.fail("CANT_INVITE_SELF", "You cannot invite yourself.")
        if id in target.members:
            ctx.fail("ALREADY_IN_CHANNEL", f"{id} is in #{target.name} already.")
        target.members.append(id)
    channels.put(ctx, channel, target)
    return {"channel": target.shown()}


def _live_channel(ctx: Context, id: str, *kinds: str) -> SlackChannel:
    target = workspace.unarchived(ctx, channel_by_id(ctx, id))
    if target.kind not in kinds:
        ctx.fail(_WRONG_KIND, f"{id} is of the type {target.kind}.")
    return target


@method("conversations.open", "USER_NOT_FOUND", "USER_DISABLED")
def open_(ctx: Context, users: str, return_im: bool = False) -> Object:
    """Open direct messages with one user, given by id."""
    if "," in users:
        raise NotImplementedError("Direct messages with several people are not covered.")
    if (user := workspace.user_by_id(ctx, users)).deleted:
        ctx.fail("USER_DISABLED", f"{users} has been deactivated.")
    target, was_open = workspace.direct_messages(ctx, user)
    shown = {"channel": target.shown() if return_im else {"id": target.id}}
    if was_open:
        return shown | {"no_op": True, "already_open": True}
    return shown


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
    """Read a channel, newest first. Replies are left out: get them with conversations.replies."""
    messages = _readable(ctx, channel)
    found = [message for message in messages.all() if message.reply_broadcast or not message.is_reply]
    found = _between(ctx, found, oldest, latest, inclusive)
    return _page(ctx, messages, found[::-1], cursor, limit, include_all_metadata) | {"pin_count": 0}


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
    messages = _readable(ctx, channel)
    parent = messages.get(ts, "THREAD_NOT_FOUND")
    found = _between(ctx, messages.replies(parent), oldest, latest, inclusive)
    return _page(ctx, messages, [parent, *found], cursor, limit, include_all_metadata)


def _readable(ctx: Context, channel: str) -> ChannelMessages:
    return ChannelMessages(ctx, joined(ctx, channel_by_id(ctx, channel)))


def _between(
    ctx: Context, found: list[SlackMessage], oldest: object, latest: object, inclusive: bool
) -> list[SlackMessage]:
    low = _moment(ctx, oldest, "INVALID_TS_OLDEST")
    high = _moment(ctx, latest, "INVALID_TS_LATEST") or Decimal("inf")
    moments = ((Decimal(message.ts), message) for message in found)
    return [message for ts, message in moments if low < ts < high or (inclusive and ts in (low, high))]


def _moment(ctx: Context, given: object, error: str) -> Decimal:
    if not re.fullmatch(r"[0-9]+(\.[0-9]*)?", text := str(given or 0)):
        ctx.fail(error, f"{text} is not a timestamp such as 1767225600.000100.")
    return Decimal(text)


def _page(
    ctx: Context,
    messages: ChannelMessages,
    found: list[SlackMessage],
    cursor: str | None,
    limit: int,
    with_metadata: bool,
) -> Object:
    found, paging = page(ctx, found, lambda message: message.ts, cursor, limit)
    more = bool(paging["response_metadata"]["next_cursor"])
    shown = [messages.shown(one, with_metadata=with_metadata) | messages.thread_summary(one) for one in found]
    return {"messages": shown, "has_more": more} | paging
