"""The one interface to a Tool's code, whatever its language."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from firedrill.model.errors import FiredrillError
from firedrill.model.places import Lines
from firedrill.model.record import Record
from firedrill.model.values import JsonObject
from firedrill.tools.context import Context


class ToolCode(Record):
    """A Tool's code as a build pins it."""

    language: Literal["python", "javascript", "installed", "imported"]  # the last is an object of a test file
    entry: str  # a key of `files` or, for an installed Tool, a module's name
    export: str | None
    files: dict[str, str]  # source text by POSIX path from the project's root


class Handlers(Record):
    """The ids that the code has handlers for, which must be those in the manifest."""

    operations: list[str]
    subscriptions: list[str]
    http: list[str]
    callbacks: list[str]


class DeclaredManifest(NamedTuple):
    """The manifest that a typed Tool's code declares, not yet validated, and where it declares each part."""

    value: JsonObject
    lines: Lines


class CodeError(FiredrillError):
    """A Tool's code cannot be pinned (FD1301) or loaded (FD1603). `path` starts at the project's root."""

    def __init__(
        self, code: str, message: str, *, path: str, line: int = 1, column: int = 1, suggestion: str | None = None
    ) -> None:
        super().__init__(code, message)
        self.path = path
        self.line = line
        self.column = column
        self.suggestion = suggestion


class HandlerCrash(Exception):
    """A handler threw something that is no Python Exception; `trace` has the user's lines."""

    def __init__(self, message: str, trace: str) -> None:
        super().__init__(message)
        self.trace = trace


class Behavior(Protocol):
    """One world's own instance of a Tool's code. Calls come one at a time, from any thread.

    Arguments are the callee's to keep. Handlers end by returning, or by raising ToolFailure, ContextError or anything
    else. Codecs take and return plain JSON with camelCase keys, but for the `value` of a `bytes` body.
    """

    def operation(self, operation_id: str, arguments: JsonObject, context: Context) -> Any: ...

    def subscription(self, subscription_id: str, payload: JsonObject, context: Context) -> None: ...

    def decode_request(self, route_id: str, request: JsonObject) -> Any: ...

    def encode_response(self, route_id: str, call: JsonObject) -> Any: ...

    def encode_callback(self, callback_id: str, delivery: JsonObject) -> Any: ...

    def interrupt(self, thread_id: int, is_over: Callable[[], bool]) -> None:
        """Break the call that is stuck on a thread. It is called from another."""

    def close(self) -> None: ...


class Program(Protocol):
    """A Tool's code, compiled once."""

    def manifest(self) -> DeclaredManifest | None:
        """Return the manifest that a typed Tool declares in its code. Raises CodeError."""

    def handlers(self) -> Handlers:
        """Return the ids that the code has handlers for. Raises CodeError."""

    def instantiate(self, world: object) -> Behavior:
        """Return an instance in which nothing that another world kept is seen. `world` tells worlds apart."""
