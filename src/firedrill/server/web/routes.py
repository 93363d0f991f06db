"""A route has an address, a rule for who may call it, and a handler whose hints give its input and output."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, TypeVar, get_type_hints

from firedrill.server.messages import Role

F = TypeVar("F", bound=Callable[..., Any])

# A role is one in the project of the path's `project` or `run_id`. A guest is a viewer of that one run.
# `user` is any token; `person` is one that is not narrowed; `password` is a password, a browser or an admin's token.
# `world` is the token of a claim or a callback, which the handler checks again under the run's lock.
Need: TypeAlias = Literal["anyone", "world", "user", "person", "password", "guest", "admin"] | Role

SMALL_BODY_BYTES = 2**20


@dataclass(frozen=True)
class ServerRoute:
    """Describes one route. Its handler takes the context, then any of the path's parameters, `query` and `body`."""

    method: str
    path: str
    need: Need
    handler: Callable[..., Any]
    max_bytes: int
    media_type: str

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def parameters(self) -> list[str]:
        return re.findall(r"\{(\w+)", self.path)

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def is_api(self) -> bool:
        return self.media_type != "text/html"

    @cached_property
    def is_operation(self) -> bool:
        """Say whether the reply is kept under an idempotency key. A run's log keeps those of world calls."""
        return self.is_api and self.method != "GET" and self.need != "world"


def route(
    method: str, path: str, need: Need, *, max_bytes: int = SMALL_BODY_BYTES, media_type: str = "application/json"
) -> Callable[[F], F]:
    """Add the decorated handler to `ROUTES`."""

    def register(handler: F) -> F:
        ROUTES.append(ServerRoute(method, path, need, handler, max_bytes, media_type))
        return handler

    return register


page = partial(route, media_type="text/html")
ROUTES: list[ServerRoute] = []  # filled as the packages `api` and `pages` are imported
