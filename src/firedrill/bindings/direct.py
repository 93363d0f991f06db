"""The `direct` binding makes calls from Python, with no network between."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from functools import cached_property, lru_cache
from typing import Any, Protocol

from firedrill.bindings.gateway import Access, Gateway, NoReply, is_key, operation_of
from firedrill.model.errors import Problem, UsageError, problem
from firedrill.model.evidence import Call, Entry, Outcome
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef
from firedrill.model.record import exposed
from firedrill.model.spellings import Keyed, member
from firedrill.model.values import JsonObject, NotJsonError, canonical, copy, printable_unicode
from firedrill.tools.watchdog import Interrupted

Operation = str | Mapping[str, str] | OperationRef
Submit = Callable[[Callable[[], "CallResult"]], "Future[CallResult]"]


class CallResult(Keyed):
    """Gives one call, its outcome, and the entries that it wrote. Each part is copied when first read."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    @cached_property
    def outcome(self) -> Outcome:
        return exposed(operation_of(self._entries).outcome)

    @cached_property
    def invocation(self) -> Call:
        return exposed(operation_of(self._entries).invocation)

    @cached_property
    def evidence(self) -> list[Entry]:
        return exposed(self._entries)

    def keys(self) -> list[str]:
        return ["invocation", "outcome", "evidence"]

    def to_dict(self) -> JsonObject:
        call = operation_of(self._entries)
        plain: JsonObject = copy({"invocation": call.invocation, "outcome": call.outcome, "evidence": self._entries})
        plain["evidence"][0].pop("wallOffsetMs", None)  # agents return this, and their output is in the trajectory
        return plain

    def __await__(self) -> Generator[None, None, "CallResult"]:
        """Give this result, for a handle that was taken before its agent turned out to be async."""
        yield from ()
        return self

    def __repr__(self) -> str:
        return f"CallResult({self.invocation.operation}, {self.outcome})"


def plain_outcome(result: CallResult) -> JsonObject:
    """Return a call's outcome as plain JSON, without the cost of copying the rest of its result."""
    plain: JsonObject = copy(operation_of(result._entries).outcome)
    return plain


class Port(Protocol):
    """Carries calls to a world: in this process, or on a server."""

    @property
    def actor_id(self) -> str: ...

    def call(
        self, operation: OperationRef, arguments: JsonObject, key: str | None, unreadable: Problem | None
    ) -> list[Entry]:
        """Make a call, and return its transaction. Raises AccessClosed or NoReply."""

    def list_tools(self) -> list[Manifest]: ...


class LocalPort:
    """Makes an actor's direct calls on a gateway in this process."""

    def __init__(self, gateway: Gateway, access: Access) -> None:
        self._gateway = gateway
        self._access = access
        self.actor_id = access.actor_id

    def call(
        self, operation: OperationRef, arguments: JsonObject, key: str | None, unreadable: Problem | None
    ) -> list[Entry]:
        return self._gateway.call(self._access, "direct", operation, arguments, key, unreadable=unreadable)

    def list_tools(self) -> list[Manifest]:
        self._gateway.note_listing(self._access, "direct")
        return self._gateway.world.offered(self.actor_id)


class DirectWorld:
    """Lets an agent in this process call operations."""

    def __init__(self, port: Port, submit: Submit | None = None) -> None:
        self.port = port
        self.submit = submit  # given if calls may be held, to make an async agent's in order and off its event loop

    @property
    def actor_binding_id(self) -> str:
        return f"actor_bound-{self.port.actor_id}"

    def invoke(
        self,
        operation: Operation,
        arguments: Mapping[str, Any] | None = None,
        call_options: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> CallResult:
        """Call `shop.orders.get`, or `{"package_id", "operation_id"}`. A refusal is an outcome, not an exception."""
        try:
            return self.begin(operation, arguments, call_options, idempotency_key)
        except NoReply as silence:
            silence.wait()
            raise

    def begin(self, operation: Operation, arguments: Any, options: Mapping[str, Any] | None, key: Any) -> CallResult:
        """Make the call as `invoke` does, but leave it to the caller to wait out a hang."""
        if options and key is None:
            key = member(options, "idempotency_key")
        try:
            return CallResult(self.port.call(operation_ref(operation), *readable_call(arguments, key)))
        except NoReply as silence:
            if silence.ends_agent:  # the nearest thing to killing a function
                raise Interrupted from None
            raise


def readable_call(arguments: Any, key: Any) -> tuple[JsonObject, str | None, Problem | None]:
    """Return the canonical arguments and the key, or why there are none. An unreadable call was still attempted."""
    try:
        arguments = canonical({} if arguments is None else arguments)
        if not isinstance(arguments, dict):
            raise NotJsonError("they must be an object")
    except NotJsonError as error:
        return {}, None, problem("framework.INVALID_OPERATION_INPUT", f"The arguments are not JSON: {error}.")
    if key is not None and not (is_key(key) and printable_unicode(key) == key):
        return arguments, None, problem("framework.BINDING_INVALID_REQUEST", "A key is 1 to 255 characters of text.")
    return arguments, key, None


def operation_ref(operation: Operation) -> OperationRef:
    if isinstance(operation, str):
        package_id, _, operation_id = operation.partition(".")
    else:
        package_id = member(operation, "package_id")
        operation_id = member(operation, "operation_id")
    if not (package_id and operation_id and isinstance(package_id, str) and isinstance(operation_id, str)):
        raise UsageError(
            f'Name an operation as "shop.orders.get" or by package_id and operation_id, not {operation!r}.'
        )
    return _printable_ref(package_id, operation_id)


@lru_cache(maxsize=1024)
def _printable_ref(package_id: str, operation_id: str) -> OperationRef:
    return OperationRef(printable_unicode(package_id), printable_unicode(operation_id))
