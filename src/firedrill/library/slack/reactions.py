"""These operations serve the reactions.* methods."""

import re

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.slack.api import method
from firedrill.library.slack.messages import NOT_FOUND, ChannelMessages
from firedrill.library.slack.workspace import channel_by_id, me, unarchived


@method("reactions.add", *NOT_FOUND, "ALREADY_REACTED", "INVALID_NAME", "IS_ARCHIVED")
def add(ctx: Context, channel: str, timestamp: str, name: str) -> Object:
    """React to a message with an emoji's name, such as eyes, without colons."""
    messages = ChannelMessages(ctx, unarchived(ctx, channel_by_id(ctx, channel)))
    message, user = messages.get(timestamp), me(ctx).id
    if not re.fullmatch(r"[a-z0-9_+'-]+(::skin-tone-[2-6])?", name):
        ctx.fail("INVALID_NAME", f"{name!r} is not an emoji's name.")
    if user in message.reactions.setdefault(name, []):
        ctx.fail("ALREADY_REACTED", f"You have already reacted with {name}.")
    message.reactions[name].append(user)
    messages.update(message)
    return {}


@method("reactions.remove", *NOT_FOUND, "NO_REACTION")
def remove(ctx: Context, channel: str, timestamp: str, name: str) -> Object:
    """Take back one of the caller's reactions."""
    messages = ChannelMessages(ctx, channel_by_id(ctx, channel))
    message, user = messages.get(timestamp), me(ctx).id
    if user not in message.reactions.get(name, []):
        ctx.fail("NO_REACTION", f"You have not reacted with {name}.")
    message.reactions[name].remove(user)
    message.reactions = {emoji: users for emoji, users in message.reactions.items() if users}
    messages.update(message)
    return {}


@method("reactions.get", *NOT_FOUND)
def get(ctx: Context, channel: str, timestamp: str, full: bool = True) -> Object:
    """Get a message with its reactions. The list is always full."""
    messages = ChannelMessages(ctx, channel_by_id(ctx, channel))
    message = messages.get(timestamp)
    shown = messages.shown(message) | messages.thread_summary(message)
    return {"type": "message", "channel": channel, "message": shown}
