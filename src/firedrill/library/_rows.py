"""These helpers find rows. A miss reads them all, lest an agent that misuses a misfiled row look harmless."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from firedrill import Context, Table
from firedrill.library._vendor import T


class HasId(Protocol):
    id: str


K = TypeVar("K", bound=HasId)


def rows(table: Table[T], ctx: Context) -> list[T]:
    return [row for _, row in table.scan(ctx)]


def keyed_rows(table: Table[K], ctx: Context) -> list[K]:
    """Return the rows of a table in which each must be stored under its own id."""
    found = table.scan(ctx)
    for row_id, row in found:
        if row_id != row.id:
            raise NotImplementedError(f'The row "{row_id}" of {table.namespace} needs its id, "{row.id}", as row id.')
    return [row for _, row in found]


def keyed_row(table: Table[K], ctx: Context, id: str) -> K | None:
    row = table.get(ctx, id)
    if row and row.id == id:
        return row
    return next((other for other in keyed_rows(table, ctx) if other.id == id), None)


def grouped(items: Iterable[T], key: Callable[[T], object]) -> dict[object, list[T]]:
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Shelf(Generic[T]):
    """Reads and writes the rows of one parent, such as a channel's messages, during one call.

    A row's usual id is `<parent>/<key>`, where it is found at once. Any other id works too, by reading the table.
    """

    def __init__(self, ctx: Context, table: Table[T], parent: str, usual_id: Callable[[T], str]) -> None:
        self._ctx = ctx
        self._table = table
        self._prefix = f"{parent}/"
        self._usual_id = usual_id

    @cached_property
    def _stored(self) -> dict[str, tuple[str, T]]:
        """Map each usual id to the actual one and its row."""
        stored = {self._usual_id(row): (row_id, row) for row_id, row in self._table.scan(self._ctx)}
        return {usual: entry for usual, entry in stored.items() if usual.startswith(self._prefix)}

    def _entry(self, usual: str) -> tuple[str, T] | None:
        row = self._table.get(self._ctx, usual)
        if row and self._usual_id(row) == usual:
            return usual, row
        return self._stored.get(usual)

    def all(self) -> list[T]:
        """Return the rows in the order of their keys."""
        return [self._stored[usual][1] for usual in sorted(self._stored)]

    def find(self, key: str) -> T | None:
        entry = self._entry(self._prefix + key)
        return entry[1] if entry else None

    def add(self, row: T) -> T:
        if self._table.get(self._ctx, usual := self._usual_id(row)):
            raise NotImplementedError(f'A new row of {self._table.namespace} needs the id "{usual}". Rename that row.')
        return self._put(usual, row)

    def update(self, row: T) -> T:
        return self._put(self._actual_id(row), row)

    def delete(self, row: T) -> None:
        self._table.delete(self._ctx, self._actual_id(row))
        vars(self).get("_stored", {}).pop(self._usual_id(row), None)

    def _actual_id(self, row: T) -> str:
        entry = self._entry(self._usual_id(row))
        assert entry
        return entry[0]

    def _put(self, row_id: str, row: T) -> T:
        self._table.put(self._ctx, row_id, row)
        vars(self).get("_stored", {})[self._usual_id(row)] = row_id, row
        return row

    def highest(self, number: Callable[[T], int], key: Callable[[int], str], is_new: Callable[[T], bool]) -> int:
        """Find the highest number by galloping search. Unless that row is a new one, which tops all, read them all."""
        last = None
        reached = -1
        stride = 1
        while stride:
            row = self._after(key(reached + stride - 1))
            if row and number(row) > reached:
                last = row
                reached = number(row)
                stride *= 2
            else:
                stride //= 2
        if last and is_new(last):
            return reached
        return max(map(number, self.all()), default=0)

    def _after(self, key: str) -> T | None:
        following = self._table.scan(self._ctx, after_row_id=self._prefix + key, limit=1)
        return next((row for id, row in following if id == self._usual_id(row) and id.startswith(self._prefix)), None)
