"""These operations serve the conversations.* methods that list and change channels."""

import re

from firedrill import Context
from firedrill.library._vendor import Object, omit, page_of
from firedrill.library.slack import workspace
from firedrill.library.slack.api import Limit, TeamId, method, next_page, page_size, reading_cursor
from firedrill.library.slack.workspace import SlackChannel, channel_by_id, channels, joined

_TYPES = {"public_channel", "private_channel", "im", "mpim"}
_BAD_NAMES = "INVALID_NAME_REQUIRED", "INVALID_NAME_PUNCTUATION", "INVALID_NAME_SPECIALS", "INVALID_NAME_MAXLENGTH"
_WRONG_KIND = "METHOD_NOT_SUPPORTED_FOR_CHANNEL_TYPE"
_CHANGING = "CHANNEL_NOT_FOUND", "IS_ARCHIVED", _WRONG_KIND, "NOT_IN_CHANNEL"
_NOT_ARCHIVABLE = "ALREADY_ARCHIVED", "CANT_ARCHIVE_GENERAL"
_NAMED_KINDS = "public_channel", "private_channel"
_MAX_TOPIC = 250

_all_channels = channels.table.index()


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

    def is_listed(channel: SlackChannel) -> bool:
        return channel.is_visible and channel.kind in wanted and not (exclude_archived and channel.is_archived)

    with reading_cursor(ctx):
        page = _all_channels.page(ctx, limit=page_size(limit), after=cursor or None, where=is_listed)
    return {"channels": [channel.shown() for channel in page.rows]} | next_page(page)


@method("conversations.info", "CHANNEL_NOT_FOUND")
def info(ctx: Context, channel: str, include_num_members: bool = False) -> Object:
    """Get a channel by id."""
    shown = channel_by_id(ctx, channel).shown()
    return {"channel": shown if include_num_members else omit(shown, "num_members")}


@method("conversations.members", "CHANNEL_NOT_FOUND", "INVALID_CURSOR")
def members(ctx: Context, channel: str, cursor: str | None = None, limit: Limit = 100) -> Object:
    """List the ids of a channel's members."""
    target = channel_by_id(ctx, channel)
    ids = [target.user] if target.user else list(target.members)
    if target.is_member:
        ids.append(workspace.me(ctx).id)
    with reading_cursor(ctx):
        page = page_of(dict.fromkeys(ids), limit=page_size(limit), after=cursor)
    return {"members": page.rows} | next_page(page)


@method("conversations.create", "NAME_TAKEN", *_BAD_NAMES)
def create(ctx: Context, name: str, is_private: bool = False, team_id: TeamId = None) -> Object:
    """Create a channel, and join it."""
    return {"channel": workspace.add_channel(ctx, "C", name=_free_name(ctx, name), is_private=is_private).shown()}


@method("conversations.rename", *_CHANGING, "NOT_AUTHORIZED", "NAME_TAKEN", *_BAD_NAMES)
def rename(ctx: Context, channel: str, name: str) -> Object:
    """Rename a channel. Only its creator or an admin may."""
    target = _own_channel(ctx, channel)
    if not ((user := workspace.me(ctx)).is_admin or user.id == target.creator):
        ctx.fail("NOT_AUTHORIZED", "Only its creator or an admin can rename a channel.")
    target.name = _free_name(ctx, name)
    return _saved(ctx, target)


def _free_name(ctx: Context, name: str) -> str:
    if not 0 < len(name) <= 80:
        code = "INVALID_NAME_MAXLENGTH" if name else "INVALID_NAME_REQUIRED"
        ctx.fail(code, "A name has 1 to 80 characters.")
    if not name.strip("-_"):
        ctx.fail("INVALID_NAME_PUNCTUATION", "A channel's name needs a letter or a digit.")
    if not re.fullmatch(r"[\w-]+", name) or name != name.lower():
        ctx.fail("INVALID_NAME_SPECIALS", "A channel's name has only lower-case letters, digits, - and _.")
    if workspace.channel_named(ctx, name):
        ctx.fail("NAME_TAKEN", f"#{name} exists already.")
    return name


@method("conversations.join", "CHANNEL_NOT_FOUND", "IS_ARCHIVED", _WRONG_KIND)
def join(ctx: Context, channel: str) -> Object:
    """Join a public channel."""
    target = _live_channel(ctx, channel, "public_channel")
    if target.is_member:
        warning = {"warning": "already_in_channel", "response_metadata": {"warnings": ["already_in_channel"]}}
        return {"channel": target.shown()} | warning
    target.is_member = True
    return _saved(ctx, target)


@method("conversations.invite", *_CHANGING, "USER_NOT_FOUND", "CANT_INVITE_SELF", "ALREADY_IN_CHANNEL")
def invite(ctx: Context, channel: str, users: str) -> Object:
    """Add users to a channel: all of them, or none. `users` is their ids, joined by commas."""
    target = _own_channel(ctx, channel)
    for id in dict.fromkeys(map(str.strip, users.split(","))):
        if workspace.user_by_id(ctx, id) == workspace.me(ctx):
            ctx.fail("CANT_INVITE_SELF", "You cannot invite yourself.")
        if id in target.members:
            ctx.fail("ALREADY_IN_CHANNEL", f"{id} is in #{target.name} already.")
        target.members.append(id)
    return _saved(ctx, target)


@method("conversations.kick", *_CHANGING, "USER_NOT_FOUND", "CANT_KICK_SELF", "CANT_KICK_FROM_GENERAL")
def kick(ctx: Context, channel: str, user: str) -> Object:
    """Take a user out of a channel."""
    target = _not_general(ctx, _own_channel(ctx, channel), "CANT_KICK_FROM_GENERAL")
    if workspace.user_by_id(ctx, user) == workspace.me(ctx):
        ctx.fail("CANT_KICK_SELF", "Use conversations.leave.")
    if user not in target.members:
        ctx.fail("NOT_IN_CHANNEL", f"{user} is not in #{target.name}.")
    target.members.remove(user)
    channels.save(ctx, target)
    return {}


@method("conversations.setTopic", *_CHANGING, "TOO_LONG")
def set_topic(ctx: Context, channel: str, topic: str) -> Object:
    """Set a channel's topic."""
    target = _own_channel(ctx, channel)
    target.topic = _short(ctx, topic)
    return _saved(ctx, target)


@method("conversations.setPurpose", *_CHANGING, "TOO_LONG")
def set_purpose(ctx: Context, channel: str, purpose: str) -> Object:
    """Set a channel's description."""
    target = _own_channel(ctx, channel)
    target.purpose = _short(ctx, purpose)
    return _saved(ctx, target)


def _short(ctx: Context, text: str) -> str:
    if len(text) > _MAX_TOPIC:
        ctx.fail("TOO_LONG", f"It may have {_MAX_TOPIC} characters.")
    return text


@method("conversations.archive", "CHANNEL_NOT_FOUND", _WRONG_KIND, "NOT_IN_CHANNEL", *_NOT_ARCHIVABLE)
def archive(ctx: Context, channel: str) -> Object:
    """Archive a channel, so that nobody can post there."""
    workspace.unarchived(ctx, channel_by_id(ctx, channel), "ALREADY_ARCHIVED")
    target = _not_general(ctx, _own_channel(ctx, channel), "CANT_ARCHIVE_GENERAL")
    target.is_archived = True
    channels.save(ctx, target)
    return {}


@method("conversations.unarchive", "CHANNEL_NOT_FOUND", "NOT_ARCHIVED")
def unarchive(ctx: Context, channel: str) -> Object:
    """Bring an archived channel back, and join it."""
    target = channel_by_id(ctx, channel)
    if not target.is_archived:
        ctx.fail("NOT_ARCHIVED", f"#{target.name} is not archived.")
    target.is_archived = False
    target.is_member = True
    channels.save(ctx, target)
    return {}


def _saved(ctx: Context, channel: SlackChannel) -> Object:
    channels.save(ctx, channel)
    return {"channel": channel.shown()}


def _not_general(ctx: Context, channel: SlackChannel, error: str) -> SlackChannel:
    if channel.name == "general":
        ctx.fail(error, "That cannot be done to #general.")
    return channel


def _own_channel(ctx: Context, id: str) -> SlackChannel:
    """Return a public or private channel that is not archived, and that the caller is in."""
    return joined(ctx, _live_channel(ctx, id, *_NAMED_KINDS))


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
