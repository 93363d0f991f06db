"""These operations serve the chat.* methods."""

from typing import Annotated, Any, TypeAlias

from msgspec import Meta

from firedrill import Context
from firedrill.library._rows import rows
from firedrill.library._vendor import Object, present
from firedrill.library.slack import workspace
from firedrill.library.slack.api import method
from firedrill.library.slack.blocks import check_blocks
from firedrill.library.slack.messages import NOT_FOUND, ChannelMessages, SlackMessage
from firedrill.library.slack.workspace import SlackChannel, channel_by_id, me

Blocks: TypeAlias = list[dict[str, Any]] | None
Attachments: TypeAlias = Annotated[list[dict[str, Any]], Meta(max_length=100)] | None
Markdown: TypeAlias = Annotated[str, Meta(max_length=12_000)] | None

_BAD_CONTENT = "NO_TEXT", "INVALID_BLOCKS", "MARKDOWN_TEXT_CONFLICT"
_MAX_POSTED = 40_000  # characters; Slack cuts off the rest
_MAX_UPDATED = 4000


@method("chat.postMessage", "CHANNEL_NOT_FOUND", "NOT_IN_CHANNEL", "IS_ARCHIVED", *_BAD_CONTENT)
def post_message(
    ctx: Context,
    channel: str,
    text: str = "",
    thread_ts: str | None = None,
    reply_broadcast: bool = False,
    blocks: Blocks = None,
    attachments: Attachments = None,
    markdown_text: Markdown = None,
    metadata: dict[str, Any] | None = None,
    username: str | None = None,
    icon_emoji: str | None = None,
    icon_url: str | None = None,
    mrkdwn: bool | None = None,
    link_names: bool | None = None,
    parse: str | None = None,
    unfurl_links: bool | None = None,
    unfurl_media: bool | None = None,
    as_user: bool | None = None,
) -> Object:
    """Post to a channel, by its id or #name, or to a user by id. With `thread_ts`, reply in that message's thread."""
    target = workspace.joined(ctx, workspace.unarchived(ctx, _destination(ctx, channel)))
    _check_content(ctx, text, markdown_text, blocks, attachments)
    messages = ChannelMessages(ctx, target)
    message = SlackMessage(target.id, messages.next_ts(), me(ctx).id, (markdown_text or text)[:_MAX_POSTED])
    message.blocks = blocks
    message.attachments = attachments
    message.options = present(metadata=metadata, username=username, icon_emoji=icon_emoji, icon_url=icon_url)
    message.options |= present(mrkdwn=mrkdwn, link_names=link_names, parse=parse, as_user=as_user)
    message.options |= present(unfurl_links=unfurl_links, unfurl_media=unfurl_media)
    if thread_ts and (parent := messages.find(thread_ts)):  # given a wrong one, Slack posts to the channel itself
        message.thread_ts = parent.thread_ts or parent.ts
        message.reply_broadcast = reply_broadcast
    return {"channel": target.id, "ts": message.ts, "message": messages.shown(messages.add(message))}


def _destination(ctx: Context, name: str) -> SlackChannel:
    for channel in rows(workspace.channels, ctx):
        if name == channel.id or (channel.name and channel.name == name.removeprefix("#")):
            return channel_by_id(ctx, channel.id)
    for user in workspace.everyone(ctx).values():
        if name in (user.id, f"@{user.name}") and not user.deleted:
            return workspace.direct_messages(ctx, user)[0]
    return channel_by_id(ctx, name)


def _check_content(
    ctx: Context, text: str | None, markdown: Markdown, blocks: Blocks, attachments: Attachments
) -> None:
    if markdown and (text or blocks):
        ctx.fail("MARKDOWN_TEXT_CONFLICT", "markdown_text cannot be used with text or blocks.")
    if not (text or markdown or blocks or attachments):
        ctx.fail("NO_TEXT", "A message needs text, blocks or attachments.")
    check_blocks(ctx, blocks or [])


@method("chat.update", *NOT_FOUND, *_BAD_CONTENT, "IS_INACTIVE", "CANT_UPDATE_MESSAGE", "MSG_TOO_LONG")
def update(
    ctx: Context,
    channel: str,
    ts: str,
    text: str | None = None,
    blocks: Blocks = None,
    attachments: Attachments = None,
    markdown_text: Markdown = None,
    metadata: dict[str, Any] | None = None,
    link_names: bool | None = None,
    parse: str | None = None,
    as_user: bool | None = None,
) -> Object:
    """Edit one of the caller's own messages. New `text` without `blocks` removes its blocks."""
    messages = ChannelMessages(ctx, workspace.unarchived(ctx, channel_by_id(ctx, channel), "IS_INACTIVE"))
    message = _own_message(ctx, messages, ts, "CANT_UPDATE_MESSAGE")
    _check_content(ctx, text, markdown_text, blocks, attachments)
    if len(text or "") > _MAX_UPDATED:
        ctx.fail("MSG_TOO_LONG", f"The text is over {_MAX_UPDATED:,} characters.")
    text = markdown_text or text
    if text is not None:
        message.text = text
    if text is not None or blocks is not None:
        message.blocks = blocks
    if attachments is not None:
        message.attachments = attachments
    message.options |= present(metadata=metadata, link_names=link_names, parse=parse, as_user=as_user)
    message.edited = {"user": message.user, "ts": messages.next_ts()}
    return {"channel": channel, "ts": ts, "text": message.text, "message": messages.shown(messages.update(message))}


@method("chat.delete", *NOT_FOUND, "CANT_DELETE_MESSAGE")
def delete(ctx: Context, channel: str, ts: str, as_user: bool | None = None) -> Object:
    """Delete one of the caller's own messages."""
    messages = ChannelMessages(ctx, channel_by_id(ctx, channel))
    messages.delete(_own_message(ctx, messages, ts, "CANT_DELETE_MESSAGE"))
    return {"channel": channel, "ts": ts}


def _own_message(ctx: Context, messages: ChannelMessages, ts: str, error: str) -> SlackMessage:
    message = messages.get(ts)
    if message.user != me(ctx).id:
        ctx.fail(error, f"The message {ts} is someone else's.")
    return message


@method("chat.getPermalink", *NOT_FOUND)
def get_permalink(ctx: Context, channel: str, message_ts: str) -> Object:
    """Get the link to a message."""
    message = ChannelMessages(ctx, channel_by_id(ctx, channel)).get(message_ts)
    thread = ""
    if message.is_reply:
        thread = f"?thread_ts={message.thread_ts}&cid={channel}"
    link = f"{workspace.URL}archives/{channel}/p{message_ts.replace('.', '')}{thread}"
    return {"channel": channel, "permalink": link}
