"""This module holds the Tool, declares methods on it, and pages their lists."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Final, TypeAlias

from msgspec import Meta

from firedrill import Context, Tool
from firedrill.library._vendor import F, Object, T
from firedrill.library.slack import wire

tool = Tool("slack", api_paths=r"(/api)?/[a-z]+(\.[A-Za-z0-9]+)+|/services/T\w+/.*")  # methods, and incoming webhooks

Limit: TypeAlias = Annotated[int, Meta(ge=0)]
TeamId: TypeAlias = Annotated[str | None, Meta(description="Ignored, as the token is for one workspace.")]

_BODIES: Final = "none", "form", "json", "text"
_MAX_LIMIT = 1000


def method(name: str, *errors: str) -> Callable[[F], F]:
    """Declare a method: `chat.postMessage` becomes `chat.post_message`. Slack has no idempotency keys."""

    def register(function: F) -> F:
        tool.operation(re.sub("([A-Z])", r"_\1", name).lower(), errors=errors, idempotency="none")(function)
        decode = partial(wire.decode, function.__annotations__)
        for path in (f"/api/{name}", f"/{name}"):  # so that the world's bare URL is a base URL too
            for verb in ("GET", "POST"):
                tool.route(verb, path, body=_BODIES, decode=decode, encode=wire.encode)(function)
        return function

    return register


def page(
    ctx: Context, items: Sequence[T], key: Callable[[T], str], cursor: str | None, limit: int
) -> tuple[list[T], Object]:
    """Return some items, and the `response_metadata`. A cursor names the next item, so new ones do not shift it."""
    cursors = [f"next:{key(item)}" for item in items]
    if cursor and cursor not in cursors:
        ctx.fail("INVALID_CURSOR", "The cursor is not one that this list gave.")
    start = cursors.index(cursor) if cursor else 0
    end = start + min(limit or _MAX_LIMIT, _MAX_LIMIT)
    return list(items[start:end]), {"response_metadata": {"next_cursor": cursors[end] if end < len(items) else ""}}
