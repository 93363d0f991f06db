"""This module declares endpoints, in GitHub's conventions: JSON, absolute URLs, and pages in a Link header."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from heapq import merge
from itertools import islice
from typing import Any, Final, Generic, Literal, NoReturn
from urllib.parse import urlencode

from firedrill import Context, Index, InvalidArguments, Tool
from firedrill.library import _vendor
from firedrill.library._text import as_bytes
from firedrill.library._vendor import (
    F,
    Object,
    T,
    failure_of,
    from_iso,
    json_reply,
    last_values,
    present,
    with_base_url,
)

_ROOTS = """advisories app apps emojis enterprises events gists graphql installation issues licenses markdown meta
    notifications organizations orgs projects rate_limit repos repositories search teams user users"""

tool = Tool(
    "github",
    hosts=["api.github.com", "uploads.github.com"],
    api_paths=f"(/api/v3|/api)?/({'|'.join(_ROOTS.split())})(/.*)?",
    max_body_bytes=128 * 2**20,
)

REPO = "/repos/{owner}/{repo}"
ISSUE = REPO + "/issues/{issue_number}"
PULL = REPO + "/pulls/{pull_number}"
WRITING = "NOT_FOUND", "FORBIDDEN"
LINK_TOKEN = "FIREDRILL"  # in a private file's download_url, which clients follow without their own token

_NO_TOKEN = "requests with no token, which only read public repositories. Give the client any token"
_AUTH = {"kind": "bearer", "schemes": ["Bearer", "token"]}
_BODIES: Final = "none", "json", "text"
_MAX_PER_PAGE = 100
_STATUSES = {"VALIDATION_FAILED": 422, "INVALID_OPERATION_INPUT": 422, "ISSUES_DISABLED": 410, "NOT_MERGEABLE": 405}
_STATUSES |= {"RATE_LIMITED": 403, "denied": 401}
_NUMBERS = "issue_number", "pull_number", "review_id"
_MESSAGES = {"HTTP_UNAUTHORIZED": "Bad credentials", "OPERATION_DENIED": "Resource not accessible by integration"}
_HEADERS = {"x-github-api-version-selected": "2022-11-28", "x-github-media-type": "github.v3; format=json"}


def endpoint(
    id: str,
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    path: str | list[str],
    *errors: str,
    status: int = 200,
) -> Callable[[F], F]:
    """Declare a function as an operation with its routes. GitHub has no idempotency keys."""

    def register(function: F) -> F:
        tool.operation(id, errors=errors, idempotency="none")(function)
        read = partial(decode, function.__annotations__)
        for one in [path] if isinstance(path, str) else path:
            tool.route(method, one, auth=_AUTH, body=_BODIES, status=status, decode=read, encode=encode)(function)
        return function

    return register


def not_found(ctx: Context, message: str = "Not Found") -> NoReturn:
    ctx.fail("NOT_FOUND", message)


def invalid(ctx: Context, resource: str, field: str, code: str = "invalid", value: str | None = None) -> NoReturn:
    error = present(resource=resource, field=field, code=code, value=value)
    ctx.fail("VALIDATION_FAILED", "Validation Failed", details={"errors": [error]})


def refuse(ctx: Context, resource: str, message: str) -> NoReturn:
    """Fail as GitHub does when no one field is at fault."""
    error = {"resource": resource, "code": "custom", "message": message}
    ctx.fail("VALIDATION_FAILED", "Validation Failed", details={"errors": [error]})


class Listing(Generic[T]):
    """Reads one group of some indexes as a list that is ordered by `key`. A slice costs only the rows it needs."""

    def __init__(
        self, ctx: Context, indexes: list[Index[Any]], *values: Any, key: Callable[[T], Any], reverse: bool = False
    ) -> None:
        self._pages = [partial(index.page, ctx, *values, reverse=reverse) for index in indexes]
        self._rows = [partial(index.rows, ctx, *values, reverse=reverse) for index in indexes]
        self._counts = [index.count(ctx, *values) for index in indexes]
        self._merge = partial(merge, key=key, reverse=reverse)

    def __len__(self) -> int:
        return sum(self._counts)

    def __iter__(self) -> Iterator[T]:
        return iter(self._merge(*(rows() for rows in self._rows)))

    def __getitem__(self, part: slice) -> list[T]:
        start, stop, _ = part.indices(len(self))
        # These rows of each index come before the slice, however the others' fall among them.
        skips = [max(0, start - (len(self) - count)) for count in self._counts]
        start -= sum(skips)
        stop -= sum(skips)
        lists = [page(offset=skip, limit=stop).rows for page, skip in zip(self._pages, skips, strict=True)]
        return list(islice(self._merge(*lists), start, stop))


def paged(items: Sequence[T] | Listing[T], show: Callable[[T], Object], page: int, per_page: int) -> Object:
    """Return one page. On the wire, `items` is the body and the page numbers are its Link header."""
    page = max(page, 1)
    size = min(per_page, _MAX_PER_PAGE) if per_page > 0 else 30
    shown = [show(item) for item in items[(page - 1) * size : page * size]]
    return {"items": shown, "page": page, "last_page": max(1, -(-len(items) // size))}


def now(ctx: Context) -> str:
    return f"{_vendor.now(ctx):%Y-%m-%dT%H:%M:%SZ}"


def is_since(moment: str, since: str | None) -> bool:
    return not since or instant(moment) >= instant(since)


def instant(text: str) -> datetime:
    try:
        return from_iso(text)
    except ValueError:
        raise InvalidArguments("a time must be like 2026-01-31T09:00:00Z") from None


def decode(hints: Object, request: Object) -> Object:
    """Read a request's arguments. Where the Accept header chooses another form of reply, that is `media`."""
    kind = request["body"]["kind"]
    body = request["body"].get("value")
    given = json.loads(body) if kind == "text" else body
    if isinstance(given, list | str) and request["pathname"].endswith("/labels"):
        given = {"labels": given if isinstance(given, list) else [given]}
    if not isinstance(given, dict | None):
        raise ValueError("the body must be a JSON object")
    arguments = last_values(request["query"]) | (given or {}) | request["path"]
    accept = " ".join(request["headers"].get("accept", ()))
    if "media" in hints and (media := re.search(r"vnd\.github(?:\.v3)?\.(raw|html|object|diff|patch|sha)", accept)):
        arguments["media"] = media[1]
    is_elsewhere = not all(request["path"].get(name, "0").isdecimal() for name in _NUMBERS)  # such as /issues/events
    is_anonymous = request.get("keyPrefix", "") is None
    if "anonymous" in hints and arguments.pop("token", None) == LINK_TOKEN:
        is_anonymous = False
    if is_elsewhere:
        return {"arguments": arguments, "uncovered": f"{request['method']} {request['pathname']}"}
    if not is_anonymous:
        return {"arguments": arguments}
    if "anonymous" in hints:
        return {"arguments": arguments | {"anonymous": True}}
    return {"arguments": arguments, "uncovered": _NO_TOKEN}


def encode(call: Object) -> Object:
    if call["outcome"]["status"] != "ok":
        return _error(call)
    value = with_base_url(call["outcome"]["value"], call["baseUrl"], _is_link)
    if value is None:
        return {"status": 204, "headers": _HEADERS, "body": {"kind": "empty"}}
    if isinstance(value, list):
        return json_reply(value, None, _HEADERS)
    if "raw" in value:
        body = {"kind": "bytes", "value": as_bytes(value["raw"], value["encoding"])}
        return {"headers": _HEADERS, "body": body | {"contentType": "text/plain; charset=utf-8"}}
    if "last_page" in value:
        links = _links(call, value.pop("page"), value.pop("last_page"))
        payload = value if "total_count" in value else value["items"]
        return json_reply(payload, None, _HEADERS | links)
    status = 201 if value.pop("is_new", False) else None
    return json_reply(value, status, _HEADERS)


def _is_link(key: str) -> bool:
    return key.endswith("url") or key in ("self", "git", "href")


def _links(call: Object, page: int, last: int) -> dict[str, str]:
    pages = {"prev": page - 1, "first": 1} if page > 1 else {}
    if page < last:
        pages |= {"next": page + 1, "last": last}
    url = call["baseUrl"] + call["pathname"]
    query = last_values(call["query"])
    links = [f'<{url}?{urlencode(query | {"page": number})}>; rel="{name}"' for name, number in pages.items()]
    return {"link": ", ".join(links)} if links else {}


def _error(call: Object) -> Object:
    name, status, message, details, _ = failure_of(call, _STATUSES)
    body = {"message": _MESSAGES.get(name, message), "documentation_url": "https://docs.github.com/rest"}
    waiting = {"retry-after": "1"} if name == "RATE_LIMITED" else {}
    return json_reply(body | details | {"status": str(status)}, status, _HEADERS | waiting)
