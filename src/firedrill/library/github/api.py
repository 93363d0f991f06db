"""This module holds the Tool, declares endpoints on it, and pages their lists."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Final, Literal, NoReturn

from firedrill import Context, InvalidArguments, Tool
from firedrill.library._vendor import F, Object, T, now_s, present
from firedrill.library.github import wire

_ROOTS = """advisories app apps emojis enterprises events gists graphql installation issues licenses markdown meta
    notifications organizations orgs projects rate_limit repos repositories search teams user users"""

tool = Tool("github", api_paths=f"(/api/v3|/api)?/({'|'.join(_ROOTS.split())})(/.*)?")

REPO = "/repos/{owner}/{repo}"
ISSUE = REPO + "/issues/{issue_number}"
WRITING = "NOT_FOUND", "FORBIDDEN"

_AUTH = {"kind": "bearer", "schemes": ["Bearer", "token"]}
_BODIES: Final = "none", "json", "text"
_MAX_PER_PAGE = 100


def endpoint(
    id: str, method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"], path: str, *errors: str, status: int = 200
) -> Callable[[F], F]:
    """Declare a function as an operation with its route. GitHub has no idempotency keys."""
    route = partial(tool.route, auth=_AUTH, body=_BODIES, decode=wire.decode, encode=wire.encode)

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
