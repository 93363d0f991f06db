"""Validate the options, and the Tool and actor names, passed to `World`."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from firedrill.model.errors import UsageError, not_found, require_known
from firedrill.model.names import Table
from firedrill.model.spellings import respell
from firedrill.runner.options import require_range
from firedrill.world.world import SimulatedWorld

T = TypeVar("T")
P = ParamSpec("P")


def keyword_options(function: Callable[P, T]) -> Callable[P, T]:
    """Let a function take its keywords in either case, with None for unset. An unknown one raises UsageError."""
    names = list(signature(function).parameters)[1:]

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        options: Any = respell(kwargs, names)
        require_known("option", options, names)
        return function(*args, **options)

    return wrapper


def merged(options: Mapping[str, Any], **keywords: Any) -> dict[str, Any]:
    """Lay the keywords that are set over options that were given as one mapping."""
    if not hasattr(options, "keys"):
        raise UsageError(f"Pass keywords, or one dict of them, and not {options!r}.")
    return {**options, **respell(keywords, keywords)}


def known_actor(world: SimulatedWorld, actor_id: str | None) -> str:
    if actor_id is None or actor_id not in world.actors:
        known = sorted(world.actors)
        message = f"Name one of this world's actors ({', '.join(known) or 'it has none'}), not {actor_id!r}."
        raise UsageError(message, details={"available": known})
    return actor_id


def known_packages(world: SimulatedWorld, packages: Sequence[str], code: str = "TOOL_NOT_FOUND") -> list[str]:
    if not packages or isinstance(packages, str):
        raise UsageError('packages is a list of at least one Tool, such as ["shop"].')
    if unknown := set(packages) - world.tools.keys():
        error = not_found("Tool", str(unknown.pop()), world.tools)
        raise UsageError(error.message, code=f"framework.{code}", details=error.details)
    return sorted(set(packages))


def known_table(world: SimulatedWorld, package_id: str, namespace: str) -> Table:
    known_packages(world, [package_id])
    if namespace not in world.tools[package_id].rows:
        raise not_found("table", namespace, world.tools[package_id].rows)
    return package_id, namespace


def chosen_ports(protocols: Sequence[str], ports: Mapping[str, int]) -> dict[str, int]:
    if not protocols or len(ports.keys() & set(protocols)) < len(protocols):
        raise UsageError("protocols is a list of http, mcp and cli, each at most once.")
    for protocol, port in ports.items():
        require_range(f"{protocol}_port", port, 0, 65535)
    return {protocol: ports[protocol] for protocol in protocols}
