"""`mock_tool` sends the calls of an agent's own function to a world."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import AsyncMock, MagicMock

from firedrill.bindings.direct import CallResult, DirectWorld
from firedrill.model.errors import ToolError, UsageError
from firedrill.model.names import OperationRef
from firedrill.model.threads import awaitable
from firedrill.sdk.patching import patched_name
from firedrill.sdk.world.aio import AsyncWorld
from firedrill.sdk.world.control import World
from firedrill.targets.request import AsyncDirectWorld


@contextmanager
def mock_tool(
    target: str,
    world: DirectWorld | AsyncDirectWorld | World | AsyncWorld,
    *,
    package_id: str,
    operation_id: str,
    actor_id: str | None = None,
    arguments: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
    transform: Callable[[CallResult], Any] | None = None,
    idempotency_key: str | Callable[..., str | None] | None = None,
    asynchronous: bool | None = None,
) -> Iterator[MagicMock | AsyncMock]:
    """Patch the dotted name `target`. A call gives the operation's value or raises ToolError; but see `transform`.

    `arguments` is a mapping, or a function of the call's arguments; by default it is the keywords, or one positional
    mapping. `idempotency_key` may be such a function too. `transform` gets the whole call result, and the caller
    gets what it returns or raises. A standalone `World` needs `actor_id`. The block yields a MagicMock, or an
    AsyncMock if the function is async or `asynchronous` says so.

    A task, a thread, or a job for a ThreadPoolExecutor or on a queue.Queue belongs to the block that started it.
    Work that outlives its block raises BINDING_CLOSED, and reaches neither the real function nor a later trial's
    world. An older thread that gets its work in another way has the mock if exactly one is open, and MOCK_AMBIGUOUS
    if several are: hand it each job with `contextvars.copy_context().run`. A spawned process has the real function.
    """
    blocking = world.blocking if isinstance(world, AsyncDirectWorld | AsyncWorld) else world
    if isinstance(blocking, World) and actor_id is None:
        raise UsageError("mock_tool needs actor_id with a standalone World.")
    relay = _Relay(blocking, OperationRef(package_id, operation_id), actor_id, arguments, idempotency_key, transform)
    name = patched_name(target)
    is_async = name.is_async if asynchronous is None else asynchronous
    mock = AsyncMock(side_effect=relay.call_async) if is_async else MagicMock(side_effect=relay.call)
    with name.holding(mock, is_async=is_async):
        yield mock


@dataclass
class _Relay:
    """Turns a call of the mocked function into a call of the operation, and its outcome into the answer."""

    world: DirectWorld | World
    operation: OperationRef
    actor_id: str | None
    arguments: Any
    key: Any
    transform: Callable[[CallResult], Any] | None

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._answer(self._send(*self._request(args, kwargs)))

    async def call_async(self, /, *args: Any, **kwargs: Any) -> Any:
        values, key = self._request(args, kwargs)
        if isinstance(self.world, World):
            result = await awaitable(self._send)(values, key)
        else:
            result = await AsyncDirectWorld(self.world).invoke(self.operation, values, idempotency_key=key)
        answer = self._answer(result)
        if isinstance(answer, Awaitable):
            return await answer
        return answer

    def _request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, str | None]:
        """Return the operation's arguments and its idempotency key."""
        key = self.key(*args, **kwargs) if callable(self.key) else self.key
        if callable(self.arguments):
            return self.arguments(*args, **kwargs), key
        if self.arguments is not None:
            return self.arguments, key
        if not args:
            return kwargs, key
        if len(args) == 1 and not kwargs and isinstance(args[0], Mapping):
            return dict(args[0]), key
        raise TypeError("Tell mock_tool how to name positional arguments: arguments=lambda order_id: {...}.")

    def _send(self, values: Any, key: str | None) -> CallResult:
        if isinstance(self.world, World):
            operation = self.operation.to_dict()
            return self.world.call(operation, actor_id=self.actor_id, arguments=values, idempotency_key=key)
        return self.world.invoke(self.operation, values, idempotency_key=key)

    def _answer(self, result: CallResult) -> Any:
        if self.transform:
            return self.transform(result)
        if result.outcome.error:
            raise ToolError(result.outcome.error, result)
        return result.outcome.value
