"""This operation searches messages."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Literal, TypeAlias

from firedrill import Context
from firedrill.library._text import stems
from firedrill.library._vendor import Object, page_of
from firedrill.library.slack import workspace
from firedrill.library.slack.api import Count, KeyPrefix, TeamId, method, paging
from firedrill.library.slack.messages import SlackMessage, by_channel, by_thread, permalink, shown
from firedrill.library.slack.workspace import SlackChannel

Test: TypeAlias = Callable[[SlackChannel, SlackMessage], bool]

_TERM = r'(-?)(?:(in|from|to|with|has|hasmy|is|before|after|on|during|creator|type):(?=\S))?("[^"]*"|\S+)'
_MAX_COUNT = 100
_ANY_OF = "in", "from"  # several of these widen a search


@method("search.messages", "NO_QUERY", "NOT_ALLOWED_TOKEN_TYPE")
def search(
    ctx: Context,
    query: str,
    sort: Literal["score", "timestamp"] = "score",
    sort_dir: Literal["asc", "desc"] = "desc",
    highlight: bool = False,
    count: Count = 20,
    page: Count = 1,
    team_id: TeamId = None,
    key_prefix: KeyPrefix = None,
) -> Object:
    """Search by words, "phrases", prefix*, in: from: before: after: on: is:thread and has::emoji:. `-` negates."""
    workspace.require_user_token(ctx, key_prefix)
    if highlight:
        raise NotImplementedError("Highlighting is not covered.")
    if not (terms := re.findall(_TERM, query)):
        ctx.fail("NO_QUERY", "The query is empty.")
    groups: dict[object, list[tuple[Test, bool]]] = {}
    for place, (minus, name, value) in enumerate(terms):
        group = name if name in _ANY_OF and not minus else place
        groups.setdefault(group, []).append((_test(ctx, name, value), not minus))
    found = [
        (channel, message)
        for _, channel in workspace.channels.table.scan(ctx)
        if channel.is_visible
        for message in by_channel.rows(ctx, channel.id)
        if all(any(test(channel, message) == wanted for test, wanted in group) for group in groups.values())
    ]
    found.sort(key=lambda pair: pair[1].ts, reverse=sort_dir == "desc")
    count = min(count, _MAX_COUNT)
    matches = page_of(found, limit=count, offset=(page - 1) * count).rows
    pages = paging(len(found), page, count)
    pagination = {"total_count": len(found), "page": page, "per_page": count, "page_count": pages["pages"]}
    results = {"total": len(found), "paging": pages, "pagination": pagination}
    return {"query": query, "messages": results | {"matches": [_shown_match(ctx, *pair) for pair in matches]}}


def _test(ctx: Context, name: str, value: str) -> Test:
    # A channel or a user may be written as in a message: <#C0SUPPORT|support>, <@U0000LEAD>.
    who = re.sub(r"^<[#@](\w+)(\|.*)?>$", r"\1", value).lstrip("#@")
    user = workspace.find_user(ctx, who) or workspace.find_user(ctx, f"@{who}")
    if who == "me":
        user = workspace.me(ctx)
    match name:
        case "" if value not in ("AND", "OR", "NOT"):
            words = stems(value).rstrip() if value.endswith("*") else stems(value)
            return lambda _, message: (
                words in stems(" ".join(_texts([message.text, message.blocks, message.attachments])))
            )
        case "in":
            return lambda channel, _: who in (channel.id, channel.name) or bool(user and user.id == channel.user)
        case "from" if user:
            return lambda _, message: message.user == user.id
        case "is" if value == "thread":
            return lambda _, one: one.is_reply or by_thread.count(ctx, one.channel, one.ts) > 1
        case "has" if value.startswith(":"):
            return lambda _, message: value.strip(":") in message.reactions
        case "before" | "after" | "on" if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            wanted = {"before": (True, False), "after": (False, True), "on": (False, False)}[name]
            return lambda _, message: (str(_day(message)) < value, str(_day(message)) > value) == wanted
    raise NotImplementedError(f"Searching for {name and f'{name}:'}{value} is not covered.")


def _day(message: SlackMessage) -> date:
    return datetime.fromtimestamp(int(message.ts[:10]), UTC).date()


def _texts(value: object) -> list[str]:
    """Return what a reader sees of a message's text, blocks or attachments."""
    if isinstance(value, dict):
        value = [value.get(key) for key in ("pretext", "title", "text", "value", "fields", "elements")]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _shown_match(ctx: Context, channel: SlackChannel, message: SlackMessage) -> Object:
    author = workspace.find_user(ctx, message.user)
    place = {"id": channel.id, "name": channel.user or channel.name, "is_private": channel.kind != "public_channel"}
    return (
        {"username": author.name if author else ""}
        | shown(ctx, message)
        | {"channel": place, "permalink": permalink(message)}
    )
