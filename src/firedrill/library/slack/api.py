"""This module declares methods, in Slack's conventions: arguments as a query, a form or JSON; errors as a 200."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Final, TypeAlias

import msgspec
from msgspec import Meta

from firedrill import Context, Tool
from firedrill.library._vendor import F, Object, T, error_of, json_reply, last_values, present

tool = Tool(
    "slack",
    hosts=["slack.com", "www.slack.com", "api.slack.com", "hooks.slack.com"],
    api_paths=r"(/api)?/[a-z]+(\.[A-Za-z0-9]+)+|/services/T\w+/.*",  # methods, and incoming webhooks
)

Limit: TypeAlias = Annotated[int, Meta(ge=0)]
TeamId: TypeAlias = Annotated[str | None, Meta(description="Ignored, as the token is for one workspace.")]

_BODIES: Final = "none", "form", "json", "text"
_MAX_LIMIT = 1000
# The arguments that a form holds as JSON text, and the error when one has the wrong form.
_JSON_AS_TEXT = {"blocks": "invalid_blocks_format", "attachments": "invalid_attachments"}
_JSON_AS_TEXT |= {"metadata": "invalid_metadata_format"}
_ERRORS = {
    "HTTP_UNAUTHORIZED": (200, "invalid_auth"),
    "OPERATION_DENIED": (200, "missing_scope"),
    "RATE_LIMITED": (429, "ratelimited"),
    "UNAVAILABLE": (503, "service_unavailable"),
    "TIMEOUT": (504, "fatal_error"),
}


def method(name: str, *errors: str) -> Callable[[F], F]:
    """Declare a method: `chat.postMessage` becomes `chat.post_message`. Slack has no idempotency keys."""

    def register(function: F) -> F:
        tool.operation(re.sub("([A-Z])", r"_\1", name).lower(), errors=errors, idempotency="none")(function)
        read = partial(decode, function.__annotations__)
        for path in (f"/api/{name}", f"/{name}"):  # so that the world's bare URL is a base URL too
            for verb in ("GET", "POST"):
                tool.route(verb, path, body=_BODIES, decode=read, encode=encode)(function)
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
    next_cursor = cursors[end] if end < len(items) else ""
    return list(items[start:end]), {"response_metadata": {"next_cursor": next_cursor}}


def decode(hints: Object, request: Object) -> Object:
    kind = request["body"]["kind"]
    body = request["body"].get("value")
    given = body if kind == "json" else {}
    if kind == "form":
        given = last_values(body)
    if not isinstance(given, dict):
        raise ValueError("the body must be a JSON object")
    given = present(**last_values(request["query"]) | given)
    given.pop("token", None)  # Slack takes its key among the arguments too
    arguments = present(**{name: _read(name, value, hints.get(name, Any)) for name, value in given.items()})
    if kind == "text":
        return {"arguments": arguments, "uncovered": "a body that is neither a form nor JSON"}
    return {"arguments": arguments}


def _read(name: str, value: Any, hint: Any) -> Any:
    """Convert a value as Slack does: 1 and "true" are true, and 42 is a text. Refusing them would hide a post."""
    if isinstance(value, dict | list):
        return value
    text = str(value) if isinstance(value, str) else json.dumps(value)
    with suppress(ValueError, msgspec.MsgspecError):
        if name in _JSON_AS_TEXT:
            return json.loads(text or "null")
        return msgspec.convert(text, hint, strict=False)
    return value


def encode(call: Object) -> Object:
    if call["outcome"]["status"] == "ok":
        return json_reply({"ok": True} | call["outcome"]["value"])
    name, message, _ = error_of(call)
    status, error = _ERRORS.get(name) or (200, _error_name(call["outcome"], name))
    body = {"ok": False, "error": error, "response_metadata": {"messages": [f"[ERROR] {message}"]}}
    headers = {"retry-after": "1"} if status == 429 else None
    return json_reply(body, status, headers)


def _error_name(outcome: Object, name: str) -> str:
    if outcome["status"] == "unsupported":
        return "unknown_method"
    if outcome["status"] == "invalid" or name == "NOT_IMPLEMENTED":
        culprits = [issue["path"][0] for issue in outcome["error"].get("issues") or () if issue.get("path")]
        if not culprits:
            return "invalid_arguments"
        return _JSON_AS_TEXT.get(culprits[0], "invalid_arguments")
    if outcome["error"]["source"] != "tool":
        return "internal_error"
    return name.lower()
