"""Typed handles on a Tool's tables and events."""

from collections.abc import Callable
from functools import cached_property
from types import GenericAlias
from typing import Generic, TypeVar

from firedrill.model.values import Json, JsonObject, equal
from firedrill.tools.context import Context
from firedrill.tools.typed.hints import reader, schema_of, writer
from firedrill.tools.typed.index import Index, Key, could_exist

T = TypeVar("T")


class Table(Generic[T]):
    """Rows of one type. What you read is a copy: `put` it to keep a change."""

    def __init__(self, package_id: str, namespace: str, row_type: type[T]) -> None:
        self.package_id = package_id
        self.namespace = namespace
        self.row_type = row_type
        self._index_keys: list[list[Key[T] | None]] = []

    def index(self, *by: Key[T], order: Key[T] | None = None) -> Index[T]:
        """Declare an index. Each key is a field's name or a function of the row; a list files a row under each item."""
        self._index_keys.append([*by, order])
        return Index(self.namespace, len(self._index_keys), by, order, lambda row: self._typed(row))

    def schema(self) -> JsonObject:
        """Return the rows' JSON Schema. Raises ValueError if an index names a field that they lack."""
        schema = self._row_schema
        names = {key for keys in self._index_keys for key in keys if isinstance(key, str)}
        if "properties" in schema and (unknown := names - schema["properties"].keys()):
            raise ValueError(f'An index of {self.namespace} names "{min(unknown)}", which is no field of its rows.')
        return schema

    def get(self, ctx: Context, row_id: str) -> T | None:
        row = None
        if could_exist(row_id):
            row = ctx.state.get(self.namespace, row_id)
        return None if row is None else self._typed(row)

    def put(self, ctx: Context, row_id: str, row: T) -> None:
        fields = self._stored(row)
        stored = ctx.state.get(self.namespace, row_id)
        if stored is not None and (as_read := self._stored(self._typed(stored))) != stored:
            fields = _respelt(fields, as_read, stored)
        ctx.state.put(self.namespace, row_id, fields)

    def delete(self, ctx: Context, row_id: str) -> bool:
        return could_exist(row_id) and ctx.state.delete(self.namespace, row_id)

    def scan(self, ctx: Context, *, after_row_id: str | None = None, limit: int | None = None) -> list[tuple[str, T]]:
        """Return `(row id, row)` for each row, by row id."""
        rows = ctx.state.scan(self.namespace, after_row_id=after_row_id, limit=limit)
        return list(zip([row["rowId"] for row in rows], self._all_typed([row["value"] for row in rows]), strict=True))

    def count(self, ctx: Context) -> int:
        return ctx.state.count(self.namespace)

    @cached_property
    def _stored(self) -> Callable[[T], Json]:
        return writer(self.row_type)

    @cached_property
    def _row_schema(self) -> JsonObject:
        return schema_of(self.row_type)  # a built-in Tool is compiled again by each `run_drills`

    @cached_property
    def _typed(self) -> Callable[[Json], T]:
        return reader(self.row_type)

    @cached_property
    def _all_typed(self) -> Callable[[Json], list[T]]:
        return reader(GenericAlias(list, self.row_type))


def _respelt(fields: JsonObject, as_read: JsonObject, stored: JsonObject) -> JsonObject:
    """Give fields that the handler left alone their stored spelling, such as `+00:00` for `Z`."""
    changed = {
        name for name in fields.keys() | as_read.keys() if not equal(fields.get(name, ...), as_read.get(name, ...))
    }
    kept = {name: value for name, value in stored.items() if name not in changed}
    return kept | {name: value for name, value in fields.items() if name in changed}


class Event(Generic[T]):
    """An event whose payloads are of one type."""

    def __init__(self, package_id: str, event_id: str, payload_type: type[T]) -> None:
        self.package_id = package_id
        self.id = event_id
        self.payload_type = payload_type

    def emit(self, ctx: Context, payload: T) -> None:
        ctx.events.emit(self.id, self._stored(payload))

    def schedule(self, ctx: Context, payload: T, at_us: int | None = None, *, after_us: int | None = None) -> None:
        """Fire later in virtual time: at `at_us`, or `after_us` from now."""
        if (at_us is None) == (after_us is None):
            raise TypeError("Give one of at_us and after_us.")
        if at_us is None:
            at_us = ctx.clock.now_us() + (after_us or 0)
        ctx.events.schedule_at(self.id, self._stored(payload), at_us)

    @cached_property
    def _stored(self) -> Callable[[T], Json]:
        return writer(self.payload_type)
