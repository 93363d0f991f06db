"""This module serves lists as Relay connections: filtered, newest first, and a page at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from firedrill import Context, InvalidArguments, Page
from firedrill.library._vendor import Object, page_by_id
from firedrill.library.linear.api import api, resolver
from firedrill.library.linear.comparators import instant_of
from firedrill.library.linear.fields import COLLECTIONS, Rows
from firedrill.library.linear.filters import matches, narrowed, rows_of
from firedrill.library.linear.rows import Row, User
from firedrill.library.linear.schema import LISTED
from firedrill.library.linear.tables import ORDERS, Group, hidden_teams, is_visible

_USUAL_SIZE = 50
_MAX_SIZE = 250
_ENDS = {"gt": "low", "gte": "low", "lt": "high", "lte": "high"}


@dataclass
class Listing:
    """Holds the arguments of a list field."""

    first: int | None = None
    after: str | None = None
    last: int | None = None
    before: str | None = None
    filter: Object | None = None
    include_archived: bool | None = None
    include_disabled: bool | None = None
    include_sub_teams: bool | None = None  # there are none
    order_by: str | None = None
    sort: list[Object] | None = None

    def __post_init__(self) -> None:
        self.is_backward = self.last is not None or bool(self.before)
        if self.is_backward and (self.first is not None or self.after):
            raise InvalidArguments("Page with first and after, or with last and before.")
        self.size = next(size for size in (self.first, self.last, _USUAL_SIZE) if size is not None)
        if not 0 <= self.size <= _MAX_SIZE:
            raise InvalidArguments(f"A page holds at most {_MAX_SIZE} rows, and no fewer than 0.")
        self.cursor = self.after or self.before

    def connection(self, ctx: Context, source: Rows) -> Object:
        source, wanted = self._narrowed(ctx, source)
        if isinstance(source, list) or self.sort:
            return self.connection_of(self._ordered(ctx, filter(wanted, rows_of(ctx, source))))
        order = self.order_by or "createdAt"
        window = {"where": wanted, "after": self.cursor, "reverse": not self.is_backward}
        return self._shown(source.page(ctx, order, self.size, **window, **self._bounds(ctx, order)))

    def matching(self, ctx: Context, source: Rows) -> list[Any]:
        """Return all the rows that the list holds, in its order."""
        source, wanted = self._narrowed(ctx, source)
        return self._ordered(ctx, filter(wanted, rows_of(ctx, source)))

    def connection_of(self, rows: list[Any]) -> Object:
        """Return a page of rows that are in order. Their cursors are their ids."""
        if self.is_backward:
            rows = rows[::-1]
        page = page_by_id(rows, [row.id for row in rows], limit=self.size, after=self.cursor)
        return self._shown(page) | {"totalCount": len(rows)}

    def _bounds(self, ctx: Context, order: str) -> dict[str, float]:
        """Return the `low` and `high` that the filter sets on the time by which the list is ordered."""
        comparator = (self.filter or {}).get(order) or {}
        given = {end: comparator[name] for name, end in _ENDS.items() if comparator.get(name) is not None}
        return {end: instant_of(ctx, moment).timestamp() for end, moment in given.items()}

    def _narrowed(self, ctx: Context, source: Rows) -> tuple[Rows, Callable[[Any], bool]]:
        is_wanted = partial(self._is_wanted, ctx, hidden_teams(ctx))
        if not (self.filter and isinstance(source, Group)):
            return source, is_wanted
        return narrowed(ctx, source, self.filter), lambda row: source.holds(row) and is_wanted(row)

    def _is_wanted(self, ctx: Context, hidden: set[str], row: Row) -> bool:
        if (row.archived_at and not self.include_archived) or not is_visible(ctx, row, hidden):
            return False
        if isinstance(row, User) and not (row.active or self.include_disabled):
            return False
        return not self.filter or matches(ctx, row, self.filter)

    def _ordered(self, ctx: Context, rows: Iterable[Row]) -> list[Row]:
        order = ORDERS[self.order_by or "createdAt"]
        ordered = sorted(rows, key=lambda row: (order(row), row.id), reverse=True)
        for name, how in reversed([pair for one in self.sort or () for pair in one.items() if pair[1] is not None]):
            values = {row.id: _sort_value(ctx, row, name) for row in ordered}
            nulls = [row for row in ordered if values[row.id] is None]
            others = [row for row in ordered if values[row.id] is not None]
            others.sort(key=lambda row: values[row.id], reverse=how.get("order") == "Descending")
            ordered = nulls + others if how["nulls"] == "first" else others + nulls
        return ordered

    def _shown(self, page: Page[Any]) -> Object:
        rows, cursors = page.rows, page.cursors
        has_previous, has_next = bool(self.cursor), page.has_more
        if self.is_backward:
            rows, cursors = rows[::-1], cursors[::-1]
            has_previous, has_next = has_next, has_previous
        info: Object = {"hasNextPage": has_next, "hasPreviousPage": has_previous}
        if cursors:
            info |= {"startCursor": cursors[0], "endCursor": cursors[-1]}
        return {"nodes": rows, "cursors": cursors, "pageInfo": info}


def _sort_value(ctx: Context, row: Row, name: str) -> Any:
    value = api.value(ctx, f"{type(row).__name__}.{name}", row)
    if name == "priority":  # 1 is the highest, and 0 is none
        return -value or None
    return value.lower() if isinstance(value, str) else value


@resolver("IssueSearchPayload.edges", *(f"{kind}Connection.edges" for kind in LISTED))
def _edges(ctx: Context, connection: Object) -> list[Object]:
    return [{"node": row, "cursor": one} for row, one in zip(connection["nodes"], connection["cursors"], strict=True)]


def _listing(source: Callable[[Context, Any], Rows]) -> Callable[..., Object]:
    return lambda ctx, row, **arguments: Listing(**arguments).connection(ctx, source(ctx, row))


for _field, _source in COLLECTIONS.items():
    resolver(_field)(_listing(_source))
