"""This module stores messages, and serves the reactions.* methods, which change them."""

import re
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct

from firedrill import Context
from firedrill.library._rows import Shelf, grouped
from firedrill.library._vendor import Object, fields, present
from firedrill.library.slack.api import method, tool
from firedrill.library.slack.workspace import BOT_ID, TEAM_ID, SlackChannel, channel_by_id, me, unarchived

NOT_FOUND = "CHANNEL_NOT_FOUND", "MESSAGE_NOT_FOUND"


class SlackMessage(Struct):
    channel: str
    ts: Annotated[str, Meta(pattern=r"^[0-9]{10}\.[0-9]{6}$")]
    user: str
    text: str = ""
    thread_ts: str | None = None  # on a reply: its parent's
    reply_broadcast: bool = False
    blocks: list[dict[str, Any]] | None = None
    attachments: list[dict[str, Any]] | None = None
    options: dict[str, Any] = {}  # the other arguments that it was posted with
    edited: dict[str, str] | None = None
    reactions: dict[str, list[str]] = {}  # users by emoji

    @property
    def is_reply(self) -> bool:
        return self.thread_ts not in (None, self.ts)


_messages = tool.table("messages", SlackMessage)


class ChannelMessages(Shelf[SlackMessage]):
    """Reads and writes one channel's messages, by `ts`."""

    def __init__(self, ctx: Context, channel: SlackChannel) -> None:
        super().__init__(ctx, _messages, channel.id, lambda message: f"{message.channel}/{message.ts}")
        self._channel = channel
        self._me = me(ctx).id

    def get(self, ts: str, error: str = "MESSAGE_NOT_FOUND") -> SlackMessage:
        return self.find(ts) or self._ctx.fail(error, f"{self._channel.id} has no message {ts}.")

    def next_ts(self) -> str:
        """Return the time now, unless that is taken: the clock stands still between calls."""
        latest_us = self.highest(lambda one: int(one.ts.replace(".", "")), _ts, lambda one: one.user == self._me)
        return _ts(max(self._ctx.clock.now_us(), latest_us + 1))

    def replies(self, parent: SlackMessage) -> list[SlackMessage]:
        return self._threads.get(parent.ts, [])

    @cached_property
    def _threads(self) -> dict[object, list[SlackMessage]]:
        return grouped((one for one in self.all() if one.is_reply), lambda one: one.thread_ts)

    def shown(self, message: SlackMessage, *, with_metadata: bool = True) -> Object:
        echoed = ["username", "metadata"] if with_metadata else ["username"]
        reactions = [{"name": name, "users": who, "count": len(who)} for name, who in message.reactions.items()]
        parent = self.find(message.thread_ts or "") if message.is_reply else None
        bot_id = BOT_ID if message.user == self._me else None
        parent_user_id = parent.user if parent else None
        subtype = {}
        if message.is_reply and message.reply_broadcast:
            subtype = {"subtype": "thread_broadcast"}
        return (
            {"type": "message", "team": TEAM_ID}
            | present(**fields(message, without=["channel", "reply_broadcast", "options", "reactions"]))
            | present(reactions=reactions or None, bot_id=bot_id)
            | present(parent_user_id=parent_user_id)
            | subtype
            | {name: message.options[name] for name in echoed if name in message.options}
        )

    def thread_summary(self, message: SlackMessage) -> Object:
        """Return what a reader is told of the replies to a message."""
        if not (replies := self.replies(message)):
            return {}
        repliers = list(dict.fromkeys(reply.user for reply in replies))
        counts = {"reply_count": len(replies), "reply_users_count": len(repliers)}
        return counts | {"thread_ts": message.ts, "latest_reply": replies[-1].ts, "reply_users": repliers}


def _ts(moment_us: int) -> str:
    seconds, fraction = divmod(moment_us, 1_000_000)
    return f"{seconds:010}.{fraction:06}"


@method("reactions.add", *NOT_FOUND, "ALREADY_REACTED", "INVALID_NAME", "IS_ARCHIVED")
def add_reaction(ctx: Context, channel: str, timestamp: str, name: str) -> Object:
    """React to a message with an emoji's name, such as eyes, without colons."""
    messages = ChannelMessages(ctx, unarchived(ctx, channel_by_id(ctx, channel)))
    message = messages.get(timestamp)
    user = me(ctx).id
    if not re.fullmatch(r"[a-z0-9_+'-]+(::skin-tone-[2-6])?", name):
        ctx.fail("INVALID_NAME", f"{name!r} is not an emoji's name.")
    if user in message.reactions.setdefault(name, []):
        ctx.fail("ALREADY_REACTED", f"You have already reacted with {name}.")
    message.reactions[name].append(user)
    messages.update(message)
    return {}


@method("reactions.remove", *NOT_FOUND, "NO_REACTION")
def remove_reaction(ctx: Context, channel: str, timestamp: str, name: str) -> Object:
    """Take back one of the caller's reactions."""
    messages = ChannelMessages(ctx, channel_by_id(ctx, channel))
    message = messages.get(timestamp)
    user = me(ctx).id
    if user not in message.reactions.get(name, []):
        ctx.fail("NO_REACTION", f"You have not reacted with {name}.")
    message.reactions[name].remove(user)
    message.reactions = {emoji: users for emoji, users in message.reactions.items() if users}
    messages.update(message)
    return {}


@method("reactions.get", *NOT_FOUND)
def get_reactions(ctx: Context, channel: str, timestamp: str, full: bool = True) -> Object:
    """Get a message with its reactions. The list is always full."""
    messages = ChannelMessages(ctx, channel_by_id(ctx, channel))
    message = messages.get(timestamp)
    shown = messages.shown(message) | messages.thread_summary(message)
    return {"type": "message", "channel": channel, "message": shown}
