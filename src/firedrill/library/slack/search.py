"""This operation searches messages."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from operator import eq, gt, lt
from typing import Literal, NamedTuple

from firedrill import Context
from firedrill.library._text import stems
from firedrill.library._vendor import Object, narrowest, page_of
from firedrill.library.slack import workspace
from firedrill.library.slack.api import Count, KeyPrefix, TeamId, method, paging
from firedrill.library.slack.messages import SlackMessage, by_thread, messages, permalink, shown
from firedrill.library.slack.workspace import SlackChannel, SlackUser

_TERM = r'(-?)(?:(in|from|to|with|has|hasmy|is|before|after|on|during|creator|type):(?=\S))?("[^"]*"|\S+)'
_MAX_COUNT = 100
_ANY_OF = "in", "from"  # several of these widen a search
_DAY_TESTS = {"before": lt, "after": gt, "on": eq}


class Term(NamedTuple):
    """Holds one term of a query. A message that passes its `test` has all its `keys` in the index."""

    name: str  # empty for plain words
    value: str
    is_negated: bool
    test: Callable[[SlackMessage], bool]
    keys: Sequence[str] = ()

    def holds(self, message: SlackMessage) -> bool:
        return self.test(message) != self.is_negated


def _day(message: SlackMessage) -> str:
    return datetime.fromtimestamp(int(message.ts[:10]), UTC).date().isoformat()


def _time(message: SlackMessage) -> tuple[str, str]:
    return _day(message), message.ts


def _stems(message: SlackMessage) -> str:
    return stems(" ".join(_texts([message.text, message.blocks, message.attachments])))


def _keys(message: SlackMessage) -> list[str]:
    reactions = [f"has:{emoji}" for emoji in message.reactions]
    return [*_stems(message).split(), f"in:{message.channel}", f"from:{message.user}", *reactions]


_by_time = messages.table.index(order=_time)
_by_key = messages.table.index(_keys, order=_time)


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
    terms = [_term(ctx, *parts) for parts in re.findall(_TERM, query)] or ctx.fail("NO_QUERY", "The query is empty.")
    found = _matches(ctx, terms, reverse=sort_dir == "desc")
    count = min(count, _MAX_COUNT)
    matches = page_of(found, limit=count, offset=(page - 1) * count).rows
    pages = paging(len(found), page, count)
    pagination = {"total_count": len(found), "page": page, "per_page": count, "page_count": pages["pages"]}
    results = {"total": len(found), "paging": pages, "pagination": pagination}
    return {"query": query, "messages": results | {"matches": [_shown_match(ctx, *pair) for pair in matches]}}


def _matches(ctx: Context, terms: list[Term], *, reverse: bool) -> list[tuple[SlackChannel, SlackMessage]]:
    choices = [[term for term in terms if term.name == name and not term.is_negated] for name in _ANY_OF]
    groups = [[term] for term in terms if term.is_negated or term.name not in _ANY_OF] + list(filter(None, choices))
    needed = [term for term, *others in groups if not (others or term.is_negated)]
    index, values = narrowest(ctx, _by_time, [(_by_key, key) for term in needed for key in term.keys])
    first_day = max((term.value for term in needed if term.name in ("after", "on")), default=None)
    last_day = min((term.value for term in needed if term.name in ("before", "on")), default=None)
    channel_with_id = cache(partial(workspace.channels.get, ctx))
    found = []
    for message in index.rows(ctx, *values, low=first_day, high=last_day, reverse=reverse):
        channel = channel_with_id(message.channel)
        if channel and channel.is_visible and all(any(term.holds(message) for term in group) for group in groups):
            found.append((channel, message))
    return found


def _term(ctx: Context, minus: str, name: str, value: str) -> Term:
    term = partial(Term, name, value, bool(minus))
    match name:
        case "" if value not in ("AND", "OR", "NOT"):
            words = stems(value)
            if value.endswith("*"):
                return term(lambda message: words.rstrip() in _stems(message), words.split()[:-1])
            return term(lambda message: words in _stems(message), words.split())
        case "in":
            id = _channel_id(ctx, value)
            return term(lambda message: message.channel == id, [f"in:{id}"])
        case "from" if user := _user(ctx, value):
            return term(lambda message: message.user == user.id, [f"from:{user.id}"])
        case "is" if value == "thread":
            return term(lambda one: one.is_reply or by_thread.count(ctx, one.channel, one.ts) > 1)
        case "has" if value.startswith(":"):
            emoji = value.strip(":")
            return term(lambda message: emoji in message.reactions, [f"has:{emoji}"])
        case "before" | "after" | "on" if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            return term(lambda message: _DAY_TESTS[name](_day(message), value))
    modifier = f"{name}:" if name else ""
    raise NotImplementedError(f"Searching for {modifier}{value} is not covered.")


def _bare(value: str) -> str:
    """Return an id or a name without its marks, such as those of <#C0SUPPORT|support> and @lead."""
    return re.sub(r"^<[#@](\w+)(\|.*)?>$", r"\1", value).lstrip("#@")


def _user(ctx: Context, value: str) -> SlackUser | None:
    name = _bare(value)
    if name == "me":
        return workspace.me(ctx)
    return workspace.find_user(ctx, name) or workspace.find_user(ctx, f"@{name}")


def _channel_id(ctx: Context, value: str) -> str | None:
    """Return the id of a channel, or of the direct messages with a user."""
    channel = None
    if not value.startswith("@"):
        channel = workspace.channels.get(ctx, _bare(value)) or workspace.channel_named(ctx, _bare(value))
    if not channel and (user := _user(ctx, value)):
        channel = workspace.channels_by_user.first(ctx, user.id)
    return channel.id if channel else None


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
