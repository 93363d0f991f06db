"""This module declares endpoints, in GitHub's conventions: JSON, absolute URLs, and pages in a Link header."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, Final, Literal, NoReturn
from urllib.parse import urlencode

from firedrill import Context, InvalidArguments, Tool
from firedrill.library._vendor import F, Object, T, error_of, json_reply, last_values, now_s, present

_ROOTS = """advisories app apps emojis enterprises events gists graphql installation issues licenses markdown meta
    notifications organizations orgs projects rate_limit repos repositories search teams user users"""

tool = Tool(
    "github",
    hosts=["api.github.com", "uploads.github.com"],
    api_paths=f"(/api/v3|/api)?/({'|'.join(_ROOTS.split())})(/.*)?",
)

REPO = "/repos/{owner}/{repo}"
ISSUE = REPO + "/issues/{issue_number}"
WRITING = "NOT_FOUND", "FORBIDDEN"

_AUTH = {"kind": "bearer", "schemes": ["Bearer", "token"]}
_BODIES: Final = "none", "json", "text"
_MAX_PER_PAGE = 100
_STATUSES = {"NOT_FOUND": 404, "VALIDATION_FAILED": 422, "ISSUES_DISABLED": 410, "FORBIDDEN": 403}
_STATUSES |= {"RATE_LIMITED": 403, "UNAVAILABLE": 503, "TIMEOUT": 504, "OPERATION_DENIED": 403}
_STATUSES |= {"INVALID_OPERATION_INPUT": 422, "NOT_IMPLEMENTED": 400}  # the SDK would retry a 501, and hide a 404
_MESSAGES = {"HTTP_UNAUTHORIZED": "Bad credentials", "OPERATION_DENIED": "Resource not accessible by integration"}
_HEADERS = {"x-github-api-version-selected": "2022-11-28", "x-github-media-type": "github.v3; format=json"}


def endpoint(
    id: str, method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"], path: str, *errors: str, status: int = 200
) -> Callable[[F], F]:
    """Declare a function as an operation with its route. GitHub has no idempotency keys."""
    route = partial(tool.route, auth=_AUTH, body=_BODIES, decode=decode, encode=encode)

    def register(function: F) -> F:
        tool.operation(id, errors=errors, idempotency="none")(function)
        # PyGithub does not escape the slash in a label such as area/billing.
        for one in (path, path + "/{more}") if path.endswith("/{name}") else (path,):
            route(method, one, status=status)(function)
        return function

    return register


def not_found(ctx: Context, message: str = "Not Found") -> NoReturn:
    ctx.fail("NOT_FOUND", message)


def invalid(ctx: Context, resource: str, field: str, code: str = "invalid", value: str | None = None) -> NoReturn:
    error = present(resource=resource, field=field, code=code, value=value)
    ctx.fail("VALIDATION_FAILED", "Validation Failed", details={"errors": [error]})


def paged(items: Sequence[T], show: Callable[[T], Object], page: int, per_page: int) -> Object:
    """Return one page. On the wire, `items` is the body and the page numbers are its Link header."""
    page = max(page, 1)
    size = min(per_page, _MAX_PER_PAGE) if per_page > 0 else 30
    shown = [show(item) for item in items[(page - 1) * size : page * size]]
    return {"items": shown, "page": page, "last_page": max(1, -(-len(items) // size))}


def now(ctx: Context) -> str:
    return f"{datetime.fromtimestamp(now_s(ctx), UTC):%Y-%m-%dT%H:%M:%SZ}"


def is_since(moment: str, since: str | None) -> bool:
    try:
        bound = datetime.fromisoformat(since or moment)
    except ValueError:
        raise InvalidArguments("since must be like 2026-01-31T09:00:00Z") from None
    return datetime.fromisoformat(moment) >= bound.replace(tzinfo=bound.tzinfo or UTC)


def decode(request: Object) -> Object:
    kind = request["body"]["kind"]
    body = request["body"].get("value")
    given = json.loads(body) if kind == "text" else body
    if isinstance(given, list | str) and request["pathname"].endswith("/labels"):
        given = {"labels": given if isinstance(given, list) else [given]}
    if not isinstance(given, dict | None):
        raise ValueError("the body must be a JSON object")
    arguments = last_values(request["query"]) | (given or {}) | request["path"]
    if "more" in request["path"]:
        arguments["name"] += f"/{arguments.pop('more')}"
    is_elsewhere = not request["path"].get("issue_number", "0").isdecimal()  # such as /issues/events
    gap = {}
    if is_elsewhere:
        gap = {"uncovered": f"{request['method']} {request['pathname']}"}
    return {"arguments": arguments} | gap


def encode(call: Object) -> Object:
    if call["outcome"]["status"] != "ok":
        return _error(call)
    value = _absolute(call["outcome"]["value"], call["baseUrl"])
    if value is None:
        return {"status": 204, "headers": _HEADERS, "body": {"kind": "empty"}}
    if isinstance(value, dict) and "last_page" in value:
        links = _links(call, value.pop("page"), value.pop("last_page"))
        payload = value if "total_count" in value else value["items"]
        return json_reply(payload, None, _HEADERS | links)
    return json_reply(value, None, _HEADERS)


def _absolute(value: Any, base_url: str, key: str = "") -> Any:
    """Make the URLs in a reply lead back to this world, since clients follow them."""
    if isinstance(value, dict):
        return {name: _absolute(item, base_url, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_absolute(item, base_url) for item in value]
    if key.endswith("url") and isinstance(value, str) and value.startswith("/"):
        return base_url + value
    return value


def _links(call: Object, page: int, last: int) -> dict[str, str]:
    pages = {"prev": page - 1, "first": 1} if page > 1 else {}
    if page < last:
        pages |= {"next": page + 1, "last": last}
    url = call["baseUrl"] + call["pathname"]
    query = last_values(call["query"])
    links = [f'<{url}?{urlencode(query | {"page": number})}>; rel="{name}"' for name, number in pages.items()]
    return {"link": ", ".join(links)} if links else {}


def _error(call: Object) -> Object:
    name, message, details = error_of(call)
    usual = {"invalid": 400, "denied": 401}.get(call["outcome"]["status"], 500)
    status = _STATUSES.get(name, usual)
    body = {"message": _MESSAGES.get(name, message), "documentation_url": "https://docs.github.com/rest"}
    waiting = {"retry-after": "1"} if name == "RATE_LIMITED" else {}
    return json_reply(body | details | {"status": str(status)}, status, _HEADERS | waiting)
