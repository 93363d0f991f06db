"""This module stores messages, and shows them."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from firedrill import Context, Untrusted
from firedrill.library._vendor import Keyed, Object, fields, known, present
from firedrill.library.slack.api import tool
from firedrill.library.slack.stored_files import files
from firedrill.library.slack.workspace import BOT_ID, TEAM_ID, URL, me

NOT_FOUND = "CHANNEL_NOT_FOUND", "MESSAGE_NOT_FOUND"


class SlackMessage(Struct):
    channel: str
    ts: Annotated[str, Meta(pattern=r"^[0-9]{10}\.[0-9]{6}$")]
    user: str
    text: Annotated[str, Untrusted] = ""
    thread_ts: str | None = None  # on a reply: its parent's
    reply_broadcast: bool = False
    blocks: list[dict[str, Any]] | None = None
    attachments: list[dict[str, Any]] | None = None
    options: dict[str, Any] = {}  # the other arguments that it was posted with, such as the ids of its `files`
    edited: dict[str, str] | None = None
    reactions: dict[str, list[str]] = {}  # users by emoji

    @property
    def is_reply(self) -> bool:
        return self.thread_ts not in (None, self.ts)


def _from_api(given: Object) -> Object | None:
    if given.get("type") != "message":
        return None
    options = present(username=given.get("username"), metadata=given.get("metadata"))
    row = given | {"user": given.get("user") or given.get("bot_id"), "options": options}
    row["reactions"] = {reaction["name"]: reaction["users"] for reaction in given.get("reactions", ())}
    row["reply_broadcast"] = given.get("subtype") == "thread_broadcast"
    if isinstance(given.get("channel"), dict):  # as a search returns it
        row["channel"] = given["channel"]["id"]
    if "files" in given:
        options["files"] = [file["id"] for file in given["files"]]
    return known(SlackMessage, row)


messages = Keyed(tool.table("messages", SlackMessage, from_api=_from_api), "channel", "ts")
_by_channel = messages.table.index("channel", order="ts")
# A thread is a message and then its replies.
by_thread = messages.table.index("channel", lambda one: sorted({one.ts, one.thread_ts or one.ts}), order="ts")


def message_at(ctx: Context, channel: str, ts: str, error: str = "MESSAGE_NOT_FOUND") -> SlackMessage:
    return messages.get(ctx, channel, ts) or ctx.fail(error, f"{channel} has no message {ts}.")


def post(ctx: Context, channel: str, user: str, thread_ts: str | None, broadcast: bool, **content: Any) -> SlackMessage:
    """Add a message. Given a `thread_ts` that is no message's, Slack posts to the channel itself."""
    message = SlackMessage(channel, next_ts(ctx, channel), user, **content)
    if thread_ts and (parent := messages.get(ctx, channel, thread_ts)):
        message.thread_ts = parent.thread_ts or parent.ts
        message.reply_broadcast = broadcast
    messages.add(ctx, message)
    return message


def next_ts(ctx: Context, channel: str) -> str:
    """Return the time now, unless that is taken: the clock stands still between calls."""
    latest = _by_channel.first(ctx, channel, reverse=True)
    latest_us = int(latest.ts.replace(".", "")) if latest else 0
    return as_ts(max(ctx.clock.now_us(), latest_us + 1))


def as_ts(moment_us: int) -> str:
    seconds, fraction = divmod(moment_us, 1_000_000)
    return f"{seconds:010}.{fraction:06}"


def permalink(message: SlackMessage) -> str:
    link = f"{URL}archives/{message.channel}/p{message.ts.replace('.', '')}"
    if message.is_reply:
        return f"{link}?thread_ts={message.thread_ts}&cid={message.channel}"
    return link


def shown(ctx: Context, message: SlackMessage, *, with_metadata: bool = True) -> Object:
    result = {"type": "message", "team": TEAM_ID}
    result |= present(**fields(message, without=["channel", "reply_broadcast", "options", "reactions"]))
    echoed = ["username", "metadata"] if with_metadata else ["username"]
    extras = {name: message.options[name] for name in echoed if name in message.options}
    if message.user == me(ctx).id:
        extras |= {"bot_id": BOT_ID, "text": _formatted(message.text)}
    if message.reactions:
        extras["reactions"] = [
            {"name": name, "users": who, "count": len(who)} for name, who in message.reactions.items()
        ]
    if message.is_reply and (parent := messages.get(ctx, message.channel, message.thread_ts)):
        extras["parent_user_id"] = parent.user
    if message.is_reply and message.reply_broadcast:
        extras["subtype"] = "thread_broadcast"
    if "files" in message.options:
        extras["files"] = [_shown_file(ctx, id) for id in message.options["files"]]
    return result | extras


def _shown_file(ctx: Context, id: str) -> Object:
    file = files.get(ctx, id)
    return file.shown() if file else {"id": id, "mode": "tombstone"}


def _formatted(text: str) -> str:
    """Return a text as Slack hands it back, with its addresses in angle brackets and its own &, < and > escaped."""

    def rewritten(match: re.Match[str]) -> str:
        if match["address"]:
            return f"<{match[0]}>"
        return {"<": "&lt;", ">": "&gt;"}.get(match[0], match[0])

    markup = r"<(?:[@#!]|\w+:)[^<>]*>"
    text = re.sub(rf"{markup}|(?P<address>https?://[^\s<>]*[\w/=])|[<>]", rewritten, text)
    return re.sub("&(?!amp;|lt;|gt;)", "&amp;", text)


def thread_summary(ctx: Context, message: SlackMessage) -> Object:
    """Return what a reader is told of the replies to a message."""
    replies = list(by_thread.rows(ctx, message.channel, message.ts, where=lambda one: one.ts != message.ts))
    if not replies:
        return {}
    repliers = list(dict.fromkeys(reply.user for reply in replies))
    counts = {"reply_count": len(replies), "reply_users_count": len(repliers)}
    return counts | {"thread_ts": message.ts, "latest_reply": replies[-1].ts, "reply_users": repliers}
