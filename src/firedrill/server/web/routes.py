"""A route: its address, who may call it, and the shapes that its handler's hints declare."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, get_type_hints

from firedrill.server.messages import Role

F = TypeVar("F", bound=Callable[..., Any])

# A role is one in the project of the path's `project` or `run_id`. A guest is a viewer of that one run.
# `user` is any token; `person` is one that is not narrowed; `password` is a password, a browser or an admin's token.
# `world` leaves the check to the handler.
Need: TypeAlias = Literal["anyone", "world", "user", "person", "password", "guest", "admin"] | Role

SMALL_BODY_BYTES = 2**20


@dataclass(frozen=True)
class ServerRoute:
    """The handler takes a Call, then any of the path's parameters, `query` and `body`."""

    method: str
    path: str
    need: Need
    handler: Callable[..., Any]
    max_bytes: int
    gives: str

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
        return self.gives != "text/html"

    @cached_property
    def is_operation(self) -> bool:
        """A mutation whose reply is kept under its idempotency key. A world's log keeps its own."""
        return self.is_api and self.method != "GET" and self.need != "world"


@dataclass
class RouteTable:
    gives: str = "application/json"
    all: list[ServerRoute] = field(default_factory=list)

    def __call__(
        self, method: str, path: str, need: Need, *, max_bytes: int = SMALL_BODY_BYTES, gives: str = ""
    ) -> Callable[[F], F]:
        def register(handler: F) -> F:
            self.all.append(ServerRoute(method, path, need, handler, max_bytes, gives or self.gives))
            return handler

        return register
