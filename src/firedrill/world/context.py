"""The context that handlers get, which holds a transaction to what one Tool's manifest declares."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NoReturn

from firedrill.model.errors import did_you_mean
from firedrill.model.names import EventRef, Table
from firedrill.model.record import Data, exposed
from firedrill.model.values import MAX_SAFE_INTEGER, JsonObject, canonical, copy
from firedrill.tools.context import ContextError, Group, IndexKeys, Position, Span, ToolFailure
from firedrill.tools.contract import Contract
from firedrill.tools.schemas import Schema, issues_text
from firedrill.world.transaction import RANDOM_RANGE, Transaction


class _ContextPart:
    __slots__ = ("_tool", "_transaction")

    def __init__(self, transaction: Transaction, tool: Contract) -> None:
        self._transaction = transaction
        self._tool = tool

    def _need(self, capability: str) -> None:
        if capability not in self._tool.capabilities:
            message = f'The Tool "{self._tool.id}" uses {capability}. Add it to the capabilities in its manifest.'
            raise ContextError("world.CAPABILITY_NOT_DECLARED", message)

    def _undeclared(self, code: str, kind: str, name: str, declared: Mapping[str, Schema]) -> NoReturn:
        hint = did_you_mean(str(name), declared) or "Declare it in the manifest."
        raise ContextError(code, f'The Tool "{self._tool.id}" has no {kind} "{name}". {hint}')


def _checked(value: Any, schema: Schema, code: str, what: str) -> JsonObject:
    result = canonical(value)
    if not isinstance(result, dict):
        raise TypeError(f"{what} must be a JSON object, not {type(value).__name__}")
    if not schema.accepts(result):
        raise ContextError(code, f"{what} does not fit its schema: {issues_text(schema.issues(result))}")
    return result


def _is_integer(value: object) -> bool:
    return type(value) is int and abs(value) <= MAX_SAFE_INTEGER


class _State(_ContextPart):
    __slots__ = ()

    def get(self, namespace: str, row_id: str) -> JsonObject | None:
        row: JsonObject | None = copy(self._transaction.get(self._table("state.read", namespace), _row_id(row_id)))
        return row

    def scan(self, namespace: str, *, after_row_id: str | None = None, limit: int | None = None) -> list[Any]:
        table = self._table("state.read", namespace)
        if limit is not None and not (_is_integer(limit) and 1 <= limit <= 10_000):
            raise ValueError(f"limit must be from 1 to 10,000, or left out for every row, not {limit!r}")
        rows = copy(list(islice(self._transaction.rows(table, after_row_id), limit)))
        return [Data(rowId=row_id, value=row) for row_id, row in rows]

    def count(self, namespace: str) -> int:
        return self._transaction.count(self._table("state.read", namespace))

    def positions(self, namespace: str, keys: IndexKeys, span: Span) -> Iterator[Position]:
        return self._transaction.positions(self._table("state.read", namespace), keys, span)

    def count_group(self, namespace: str, keys: IndexKeys, group: Group) -> int:
        return self._transaction.count_group(self._table("state.read", namespace), keys, group)

    def put(self, namespace: str, row_id: str, value: Mapping[str, Any]) -> None:
        table = self._table("state.write", namespace)
        row = _checked(value, self._tool.rows[namespace], "world.INVALID_STATE_VALUE", f"The row {namespace}/{row_id}")
        self._transaction.write(table, _row_id(row_id), row)

    def delete(self, namespace: str, row_id: str) -> bool:
        return self._transaction.write(self._table("state.write", namespace), _row_id(row_id), None)

    def _table(self, capability: str, namespace: str) -> Table:
        self._need(capability)
        if namespace not in self._tool.rows:
            self._undeclared("world.STATE_NAMESPACE_NOT_DECLARED", "namespace", namespace, self._tool.rows)
        return self._tool.id, namespace


def _row_id(row_id: str) -> str:
    if not (isinstance(row_id, str) and 1 <= len(row_id) <= 512):
        raise ValueError(f"a row id must be a string of 1 to 512 characters, not {row_id!r:.80}")
    if type(row_id) is str and row_id.isascii():
        return row_id
    return str(canonical(row_id))


class _Clock(_ContextPart):
    __slots__ = ()

    def now_us(self) -> int:
        self._need("clock.read")
        return self._transaction.world.now_us


class _Random(_ContextPart):
    __slots__ = ()

    def next_u64(self) -> int:
        self._need("random.draw")
        return self._transaction.draw(self._tool.id)

    def next_float(self) -> float:
        return (self.next_u64() >> 11) / 2**53

    def next_integer(self, low: int, high: int) -> int:
        self._need("random.draw")
        if not (_is_integer(low) and _is_integer(high) and low < high):
            raise ValueError(f"bounds must be integers with low < high, not {low!r} and {high!r}")
        width = high - low
        while (value := self.next_u64()) >= RANDOM_RANGE - RANDOM_RANGE % width:
            pass  # the few values past the last whole multiple would favour small results
        return low + value % width


class _Events(_ContextPart):
    __slots__ = ()

    def emit(self, event_id: str, payload: Mapping[str, Any]) -> None:
        self._transaction.emit(*self._event(event_id, payload))

    def schedule_at(self, event_id: str, payload: Mapping[str, Any], at_us: int) -> None:
        self._need("clock.schedule")
        self._need("event.emit")
        if not (_is_integer(at_us) and at_us >= 0):
            raise ValueError(f"a time must be a whole number of microseconds, not {at_us!r}")
        if at_us <= (now_us := self._transaction.world.now_us):
            message = f"An event must be scheduled for a time after {now_us}, not {at_us}."
            raise ContextError("world.INVALID_EVENT_SCHEDULE", message)
        self._transaction.schedule(*self._event(event_id, payload), at_us)

    def _event(self, event_id: str, payload: Mapping[str, Any]) -> tuple[EventRef, JsonObject]:
        self._need("event.emit")
        schemas = self._tool.payloads
        if event_id not in schemas:
            self._undeclared("world.EVENT_NOT_DECLARED", "event", event_id, schemas)
        checked = _checked(payload, schemas[event_id], "world.INVALID_EVENT_PAYLOAD", f"The payload of {event_id}")
        return self._tool.event_refs[event_id], checked


class HandlerContext(_ContextPart):
    """Implements the `ctx` that a Tool's handler is given, over one transaction."""

    __slots__ = ("_source",)

    def __init__(self, transaction: Transaction, tool: Contract, source: JsonObject) -> None:
        super().__init__(transaction, tool)
        self._source = source

    @property
    def package_id(self) -> str:
        return self._tool.id

    @property
    def actor(self) -> Any:
        actor = self._transaction.actor
        return Data(id=actor.id, attributes=exposed(actor.attributes), grants=list(actor.shown_grants))

    @property
    def source(self) -> Any:
        return exposed(copy(self._source))

    @property
    def state(self) -> _State:
        return _State(self._transaction, self._tool)

    @property
    def clock(self) -> _Clock:
        return _Clock(self._transaction, self._tool)

    @property
    def random(self) -> _Random:
        return _Random(self._transaction, self._tool)

    @property
    def events(self) -> _Events:
        return _Events(self._transaction, self._tool)

    def fail(
        self, code: str, message: str, *, retryable: bool = False, details: JsonObject | None = None, keep: bool = False
    ) -> NoReturn:
        if self._source["kind"] != "operation":
            raise ContextError("world.TOOL_FAILURE_OUTSIDE_OPERATION", f"A subscription cannot fail with {code}.")
        raise ToolFailure(code, message, retryable=retryable, details=details, keep=keep)
