"""This module declares the API, in Linear's conventions for errors, payloads and times."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from firedrill import Context, GraphQL, Tool
from firedrill.library._vendor import F, Object, failure_of
from firedrill.library.linear.schema import SCHEMA

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Linear answers a field's own error with 200, and its rate limit with 400.
_STATUSES = {"NOT_FOUND": 200, "INVALID_INPUT": 200, "INVALID_OPERATION_INPUT": 200, "FORBIDDEN": 200}
_STATUSES |= {"OPERATION_DENIED": 200, "RATE_LIMITED": 400}
_KINDS = {  # the `code` and the `type` in an error's extensions
    "NOT_FOUND": ("INPUT_ERROR", "invalid input"),
    "INVALID_INPUT": ("INPUT_ERROR", "invalid input"),
    "INVALID_OPERATION_INPUT": ("INVALID_INPUT", "invalid input"),
    "FORBIDDEN": ("FORBIDDEN", "forbidden"),
    "OPERATION_DENIED": ("FORBIDDEN", "forbidden"),
    "HTTP_UNAUTHORIZED": ("AUTHENTICATION_ERROR", "authentication error"),
    "RATE_LIMITED": ("RATELIMITED", "ratelimited"),
    "NOT_IMPLEMENTED": ("NOT_IMPLEMENTED", "graphql error"),
}
_CALLERS_ERROR = "GRAPHQL_VALIDATION_FAILED", "graphql error"
_SERVERS_ERROR = "INTERNAL_SERVER_ERROR", "internal error"


@cache
def uncovered() -> frozenset[str]:
    """Return the names that Linear's schema has and ours lacks."""
    lines = Path(__file__).with_name("uncovered.txt").read_text("utf-8").splitlines()
    listed = (line.split() for line in lines if not line.startswith("#"))
    return frozenset(template.replace("*", name) for template, *names in listed for name in names)


def _error(call: Object) -> tuple[int, Object]:
    failure = failure_of(call, _STATUSES)
    is_callers = failure.status < 500
    code, kind = _KINDS.get(failure.code, _CALLERS_ERROR if is_callers else _SERVERS_ERROR)
    extensions = {"code": code, "type": kind, "userError": is_callers, "userPresentableMessage": failure.message}
    return failure.status, {"message": failure.message, "extensions": extensions}


def _instant_text(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


tool = Tool("linear", hosts=["api.linear.app"], api_paths="/graphql/?|/oauth/(token|revoke)")
api = GraphQL(
    tool,
    SCHEMA,
    auth=[{"kind": "bearer"}, {"kind": "header", "name": "Authorization"}],  # a personal key has no scheme
    uncovered=uncovered,
    scalars={"DateTime": _instant_text},
    encode_error=_error,
)


def query(id: str, field: str, *errors: str) -> Callable[[F], F]:
    return api.operation(id, f"Query.{field}", errors=errors)


def mutation(id: str, field: str, *errors: str) -> Callable[[F], F]:
    return api.operation(id, f"Mutation.{field}", errors=errors)


def resolver(*fields: str) -> Callable[[F], F]:
    """Declare how fields are resolved. A search's result has those of an issue."""
    twins = [field.replace("Issue.", "IssueSearchResult.") for field in fields if field.startswith("Issue.")]
    return api.resolver(*fields, *twins)


def now(ctx: Context) -> datetime:
    return _EPOCH + timedelta(milliseconds=ctx.clock.now_us() // 1000)


def done(ctx: Context, **results: Any) -> Object:
    """Return a mutation's payload."""
    return {"success": True, "lastSyncId": ctx.clock.now_us() // 1000} | results


def refuse(ctx: Context, message: str) -> NoReturn:
    ctx.fail("INVALID_INPUT", message)
