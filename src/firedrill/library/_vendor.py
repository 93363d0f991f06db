"""The imitations of vendors' APIs share these helpers."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

import msgspec

from firedrill import Context, Tool, UsageError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Object: TypeAlias = dict[str, Any]


class HasEnvironment(Protocol):
    @property
    def environment(self) -> Mapping[str, str]: ...


Binding: TypeAlias = HasEnvironment  # an agent's, or a standalone world's


def address(binding: Binding | None) -> tuple[str, str]:
    """Return the world's URL and token: a binding's or, in a command target, this process's."""
    environment = os.environ if binding is None else binding.environment
    if "FIREDRILL_HTTP_URL" not in environment:
        raise UsageError('An SDK reaches the world over HTTP. Pass request.binding, and add "http" to the bindings.')
    return environment["FIREDRILL_HTTP_URL"], environment["FIREDRILL_HTTP_TOKEN"]


def declare_faults(tool: Tool, *, reads: Iterable[str], rate_limit: str, outage: str, lost_reply: str) -> None:
    """Declare the three ways in which every service fails, each with the vendor's message."""
    everything = list(tool.operations)
    writes = [operation for operation in everything if not operation.endswith(tuple(reads))]
    tool.fault("rate-limit", applies_to=everything, code="RATE_LIMITED", message=rate_limit)
    tool.fault("outage", applies_to=everything, code="UNAVAILABLE", message=outage)
    tool.fault("lost-reply", applies_to=writes, timing="lost_reply", code="TIMEOUT", message=lost_reply)


def fields(row: msgspec.Struct, *, without: Iterable[str] = ()) -> Object:
    return {name: value for name, value in msgspec.to_builtins(row).items() if name not in without}


def present(**values: Any) -> Object:
    return {name: value for name, value in values.items() if value is not None}


def now_s(ctx: Context) -> int:
    return ctx.clock.now_us() // 1_000_000


def last_values(parameters: Mapping[str, list[str]]) -> Object:
    return {name: values[-1] for name, values in parameters.items()}


def error_of(call: Object) -> tuple[str, str, Object]:
    """Return a failed call's code without its source, its message and its details."""
    error = call["outcome"]["error"]
    return error["code"].partition(".")[2], error["message"], error.get("details") or {}


def json_reply(value: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> Object:
    return {"status": status, "headers": dict(headers or {}), "body": {"kind": "json", "value": value}}
