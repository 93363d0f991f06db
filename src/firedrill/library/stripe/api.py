"""This module holds the Tool, and declares endpoints and webhooks on it."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, Literal, NoReturn, TypeAlias

from firedrill import Context, Event, Tool
from firedrill.library._vendor import F, Object, present
from firedrill.library.stripe import wire

tool = Tool("stripe", api_paths=r"/(v[12]|oauth)/.*")

Method: TypeAlias = Literal["GET", "POST", "DELETE"]

_HOUR_US = 3_600_000_000


def endpoint(id: str, method: Method, path: str, *errors: str, old_path: str | None = None) -> Callable[[F], F]:
    """Declare a function as an operation with its route."""

    def register(function: F) -> F:
        tool.operation(id, errors=errors, idempotency="optional" if method == "POST" else "none")(function)
        decode = partial(wire.decode, {*list(signature(function).parameters)[1:], *wire.UNCOVERED.get(id, "").split()})
        for one in filter(None, [path, old_path]):
            tool.route(method, one, body=("none", "form", "text"), decode=decode, encode=wire.encode)(function)
        return function

    return register


def webhook(kind: str) -> Event[Object]:
    """Declare an event whose payload is the object that it is about, as the API shows it."""
    event = tool.event(kind, dict[str, Any])
    tool.callback(
        event,
        receiver="stripe",
        path="/webhooks/stripe",
        signature={"kind": "stripe"},
        retry_delays_us=[_HOUR_US, 2 * _HOUR_US, 4 * _HOUR_US],
        encode=wire.encode_webhook,
    )
    return event


def refuse(ctx: Context, message: str, *, param: str | None = None, code: str | None = None) -> NoReturn:
    ctx.fail("INVALID_REQUEST", message, details=present(param=param, code=code))
