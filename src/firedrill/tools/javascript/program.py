"""Pins and runs a Tool's JavaScript. During a call the handler asks, and its context answers from here."""

import threading
from base64 import b64decode
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from firedrill.model.values import JsonObject, value_hash
from firedrill.tools.behavior import CodeError, HandlerCrash, Handlers, ToolCode
from firedrill.tools.context import Context, ContextError, ToolFailure
from firedrill.tools.javascript.node import NodeEnded, UnsafeIntegerError, line_of
from firedrill.tools.javascript.pool import Slot

LOAD_TIMEOUT_S = 30


_ANSWERS: dict[str, Callable[..., Any]] = {
    "actor": lambda ctx: ctx.actor,
    "fail": lambda ctx, code, message: ctx.fail(code, message),
    "get": lambda ctx, namespace, row_id: ctx.state.get(namespace, row_id),
    "scan": lambda ctx, namespace, after, limit: ctx.state.scan(namespace, after_row_id=after, limit=limit),
    "put": lambda ctx, namespace, row_id, value: ctx.state.put(namespace, row_id, value),
    "delete": lambda ctx, namespace, row_id: ctx.state.delete(namespace, row_id),
    "nowUs": lambda ctx: ctx.clock.now_us(),
    "nextU64": lambda ctx: str(ctx.random.next_u64()),
    "nextFloat": lambda ctx: ctx.random.next_float(),
    "nextInteger": lambda ctx, low, high: ctx.random.next_integer(low, high),
    "emit": lambda ctx, event_id, payload: ctx.events.emit(event_id, payload),
    "scheduleAt": lambda ctx, event_id, payload, at_us: ctx.events.schedule_at(event_id, payload, at_us),
}


class JavaScriptBehavior:
    """One world's instance of the code. It is loaded on the first call, so an unused Tool costs a drill nothing."""

    def __init__(self, slot: Slot, load: Callable[[Slot], object]) -> None:
        self._slot = slot
        self._node = slot.host.node
        self._load: Callable[[Slot], object] | None = load
        self._caller: int | None = None

    def operation(self, operation_id: str, arguments: JsonObject, context: Context) -> Any:
        return self._call("operation", operation_id, arguments, context)

    def subscription(self, subscription_id: str, payload: JsonObject, context: Context) -> None:
        self._call("subscription", subscription_id, payload, context)

    def decode_request(self, route_id: str, request: JsonObject) -> Any:
        return self._call("decodeRequest", route_id, request)

    def encode_response(self, route_id: str, call: JsonObject) -> Any:
        return self._call("encodeResponse", route_id, call)

    def encode_callback(self, callback_id: str, delivery: JsonObject) -> Any:
        return self._call("encodeCallback", callback_id, delivery)

    def interrupt(self, thread_id: int, is_over: Callable[[], bool]) -> None:
        if self._caller == thread_id:
            self._node.end("Node was stopped, to end a handler that was stuck.")

    def close(self) -> None:
        self._slot.close()

    def _call(self, kind: str, handler_id: str, value: JsonObject, context: Context | None = None) -> Any:
        scope = None if context is None else [context.package_id, context.source]
        try:
            request = line_of([kind, self._slot.id, handler_id, value, scope])
            with self._slot.host:
                ending, errors = self._converse(request, context)
        except (NodeEnded, UnsafeIntegerError) as error:
            raise HandlerCrash(str(error), f"{handler_id}: {error}") from None
        return _outcome(ending, errors)

    def _converse(self, request: bytes, context: Context | None) -> tuple[list[Any], list[Exception]]:
        """Make a call. Return the handler's last message, and the errors that its context raised on the way."""
        errors: list[Exception] = []
        self._caller = threading.get_ident()
        try:
            if self._load:
                self._load(self._slot)
                self._load = None
            self._node.send(request)
            while (message := self._node.receive())[0] == "ask":
                self._node.send(_answer(context, message[1], message[2], errors))
        finally:
            self._caller = None
        return message, errors


def _answer(context: Context | None, question: str, arguments: list[Any], errors: list[Exception]) -> bytes:
    try:
        return line_of(["return", _ANSWERS[question](context, *arguments)])
    except Exception as error:  # the handler may catch it and carry on
        errors.append(error)
        code = error.code if isinstance(error, ContextError) else None
        return line_of(["throw", {"index": len(errors) - 1, "code": code, "message": str(error)}])


def _outcome(ending: list[Any], errors: list[Exception]) -> Any:
    match ending:
        case ["return", value]:
            return value
        case ["bytes", reply]:
            reply["body"]["value"] = b64decode(reply["body"]["value"])
            return reply
        case ["fail", failure]:
            raise ToolFailure(**failure)
        case ["refuse", code, message]:
            raise ContextError(code, message)
    _, message, trace, index = ending
    if index is not None and isinstance(errors[index], ContextError):
        raise errors[index] from HandlerCrash(message, trace)
    raise HandlerCrash(message, trace)


def pin_javascript(root: Path, boundary: Path, entry: Path, export: str | None = None) -> ToolCode:
    """Read `entry` and what it imports from inside `boundary`, with TypeScript compiled. Raises CodeError."""
    name = entry.relative_to(root).as_posix() if entry.is_relative_to(root) else entry.name
    paths = [str(path.absolute()) for path in (root, boundary, entry)]
    with closing(Slot(None, name)) as slot, slot.host:
        pinned = _prepared(slot, ["pin", *paths], "FD1301", name)
    return ToolCode("javascript", pinned["entry"], export, dict(sorted(pinned["files"].items())))


class JavaScriptProgram:
    """Loads a JavaScript Tool's code in a Node host."""

    def __init__(self, code: ToolCode, root: Path) -> None:
        self._code = code
        self._root = str(root.absolute())

    def manifest(self) -> None:
        """Return None: JavaScript declares no manifest."""

    def handlers(self) -> Handlers:
        with closing(Slot(None, self._code.entry)) as slot, slot.host:
            return Handlers(**self._load(slot))

    def instantiate(self, world: object) -> JavaScriptBehavior:
        return JavaScriptBehavior(Slot(world, self._code.entry), self._load)

    @cached_property
    def _key(self) -> str:
        return value_hash([self._root, self._code])

    def _load(self, slot: Slot) -> Any:
        """Run the code afresh in `slot`. The host also learns which instances it can let go."""
        host = slot.host
        definition = None if self._key in host.programs else {"root": self._root, "code": self._code}
        host.programs.add(self._key)
        return _prepared(slot, ["load", slot.id, self._key, definition, host.slot_ids()], "FD1603", self._code.entry)


def _prepared(slot: Slot, request: list[Any], code: str, entry: str) -> Any:
    """Send a request to pin or load code, and return the answer. Raises CodeError."""
    node = slot.host.node
    node.send(line_of(request))
    try:
        kind, answer = node.receive(timeout_s=LOAD_TIMEOUT_S)
    except NodeEnded as ending:
        hint = "Its top-level code must finish, and must not exit."
        raise CodeError(code, f"{entry} did not finish loading. {ending}", path=entry, suggestion=hint) from None
    if kind == "mistake":
        raise CodeError(code, **{"path": entry} | answer)
    return answer
