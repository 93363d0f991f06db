"""This module declares methods, in Slack's conventions: arguments as a query, a form or JSON; errors as a 200."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, Any, Final, TypeAlias

import msgspec
from msgspec import Meta

from firedrill import Context, InvalidArguments, Page, Tool
from firedrill.library._vendor import F, Failure, Object, failure_of, json_reply, last_values, present, with_base_url

tool = Tool(
    "slack",
    hosts=["slack.com", "www.slack.com", "api.slack.com", "hooks.slack.com", "files.slack.com"],
    api_paths=r"(/api)?/[a-z]+(\.[A-Za-z0-9]+)+|/services/T\w+/.*",  # methods, and incoming webhooks
    max_body_bytes=128 * 2**20,
)

Limit: TypeAlias = Annotated[int, Meta(ge=0)]
Count: TypeAlias = Annotated[int, Meta(ge=1)]
TeamId: TypeAlias = Annotated[str | None, Meta(description="Ignored, as the token is for one workspace.")]
KeyPrefix: TypeAlias = Annotated[str | None, Meta(description="Leave this out. It is read from the request.")]

# How the ids of the methods that only read end.
READS = (
    ".list",
    ".info",
    ".history",
    ".replies",
    ".members",
    ".get",
    ".get_permalink",
    ".lookup_by_email",
    ".test",
    "search.messages",
)

_BODIES: Final = "none", "form", "json", "text"
_MAX_LIMIT = 1000
# The arguments that a form holds as JSON text, and the error when one has the wrong form.
_JSON_AS_TEXT = {"blocks": "invalid_blocks_format", "attachments": "invalid_attachments"}
_JSON_AS_TEXT |= {"metadata": "invalid_metadata_format", "profile": "invalid_profile", "files": "invalid_arguments"}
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
        id = re.sub("(URL|[A-Z])", r"_\1", name).lower()
        tool.operation(id, errors=errors, idempotency="none")(function)
        read = partial(decode, function.__annotations__, not id.endswith(READS))
        for path in (f"/api/{name}", f"/{name}"):  # so that the world's bare URL is a base URL too
            for verb in ("GET", "POST"):
                tool.route(verb, path, body=_BODIES, decode=read, encode=encode)(function)
        return function

    return register


def page_size(limit: int) -> int:
    return min(limit or _MAX_LIMIT, _MAX_LIMIT)


@contextmanager
def reading_cursor(ctx: Context) -> Iterator[None]:
    """Turn the refusal of a cursor into Slack's error."""
    try:
        yield
    except InvalidArguments:
        ctx.fail("INVALID_CURSOR", "The cursor is not one that this list gave.")


def next_page(page: Page[Any]) -> Object:
    return {"response_metadata": {"next_cursor": page.next or ""}}


def paging(total: int, page: int, count: int) -> Object:
    """Describe a page, for the older methods that take no cursor."""
    return {"count": count, "total": total, "page": page, "pages": -(-total // count)}


def decode(hints: Object, takes_json: bool, request: Object) -> Object:
    """Read a method's arguments. One that only reads does not look at JSON, and so finds its arguments missing."""
    kind = request["body"]["kind"]
    body = request["body"].get("value")
    given = body if kind == "json" and takes_json else {}
    if kind == "form":
        given = last_values(body)
    if not isinstance(given, dict):
        raise ValueError("the body must be a JSON object")
    given = present(**last_values(request["query"]) | given)
    token = str(given.pop("token", ""))  # Slack takes its key among the arguments too
    if "key_prefix" in hints:
        given.pop("key_prefix", None)
        if prefix := re.match("xox[bp]-", request.get("keyPrefix") or token):
            given["key_prefix"] = prefix[0]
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
        return json_reply({"ok": True} | with_base_url(call["outcome"]["value"], call["baseUrl"], _is_link))
    failure = failure_of(call)
    status, error = _ERRORS.get(failure.code) or (200, _error_name(call["outcome"], failure))
    body = {"ok": False, "error": error, "response_metadata": {"messages": [f"[ERROR] {failure.message}"]}}
    headers = {"retry-after": "1"} if status == 429 else None
    return json_reply(body, status, headers)


def _is_link(key: str) -> bool:
    return key in ("upload_url", "url_private", "url_private_download")


def _error_name(outcome: Object, failure: Failure) -> str:
    if outcome["status"] == "unsupported":
        return "unknown_method"
    if outcome["status"] == "invalid" or failure.code == "NOT_IMPLEMENTED":
        culprits = [issue["path"][0] for issue in failure.issues if issue.get("path")]
        if not culprits:
            return "invalid_arguments"
        return _JSON_AS_TEXT.get(culprits[0], "invalid_arguments")
    if outcome["error"]["source"] != "tool":
        return "internal_error"
    return failure.code.lower()
