"""The imitations of vendors' APIs share these helpers."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import msgspec

from firedrill import Context, Index, InvalidArguments, Page, Table, Tool, UsageError

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
F = TypeVar("F", bound=Callable[..., Any])
Object: TypeAlias = dict[str, Any]
Instant: TypeAlias = Annotated[datetime, msgspec.Meta(tz=True)]


class Binding(Protocol):
    """Gives the address of a world: an agent's, or a standalone one."""

    @property
    def environment(self) -> Mapping[str, str]: ...


def address(binding: Binding | None) -> tuple[str, str]:
    """Return the world's URL and token: a binding's or, in a command target, this process's."""
    environment = os.environ if binding is None else binding.environment
    if "FIREDRILL_HTTP_URL" not in environment:
        raise UsageError('An SDK reaches the world over HTTP. Pass request.binding, and add "http" to the bindings.')
    return environment["FIREDRILL_HTTP_URL"], environment["FIREDRILL_HTTP_TOKEN"]


def declare_faults(tool: Tool, *, reads: Iterable[str], rate_limit: str, outage: str, lost_reply: str) -> None:
    """Declare the three ways in which every service fails, each with the vendor's message."""
    everything = list(tool.operations)
    writes = [operation for operation in everything if not operation.endswith(tuple(reads))]
    tool.fault("rate-limit", applies_to=everything, code="RATE_LIMITED", message=rate_limit)
    tool.fault("outage", applies_to=everything, code="UNAVAILABLE", message=outage)
    tool.fault("lost-reply", applies_to=writes, timing="lost_reply", code="TIMEOUT", message=lost_reply)


class Keyed(Generic[T]):
    """Finds a table's rows by the fields that name them, whatever row ids a world gave them.

    A new row's id is those values joined by "/", unless `row_id` makes another.
    """

    def __init__(
        self, table: Table[T], *keys: str | Callable[[T], Any], row_id: Callable[[T], str] | None = None
    ) -> None:
        self.table = table
        self._getters = [attrgetter(key) if isinstance(key, str) else key for key in keys]
        self._index = table.index(*keys)
        self._new_id = row_id or (lambda row: _joined(self._key(row)))

    def get(self, ctx: Context, *values: Any) -> T | None:
        return self._item(ctx, values)[1]

    def row_id(self, ctx: Context, *values: Any) -> str | None:
        return self._item(ctx, values)[0]

    def add(self, ctx: Context, row: T) -> T:
        row_id = self._new_id(row)
        while self.table.get(ctx, row_id) is not None:  # another row has that id, such as one that was renamed
            row_id += "+"
        self.table.put(ctx, row_id, row)
        return row

    def save(self, ctx: Context, row: T) -> T:
        """Replace the row that has the same key, or add this one."""
        row_id = self.row_id(ctx, *self._key(row))
        if row_id is None:
            return self.add(ctx, row)
        self.table.put(ctx, row_id, row)
        return row

    def delete(self, ctx: Context, row: T) -> None:
        if row_id := self.row_id(ctx, *self._key(row)):
            self.table.delete(ctx, row_id)

    def _key(self, row: T) -> tuple[Any, ...]:
        return tuple(get(row) for get in self._getters)

    def _item(self, ctx: Context, values: tuple[Any, ...]) -> tuple[str, T] | tuple[None, None]:
        usual_id = _joined(values)  # a hit here spares building the index
        row = self.table.get(ctx, usual_id)
        if row is not None and self._key(row) == values:
            return usual_id, row
        return next(self._index.items(ctx, *values), (None, None))


def _joined(values: Iterable[Any]) -> str:
    return "/".join(map(str, values))


def narrowest(ctx: Context, whole: Index[T], parts: Iterable[tuple[Index[T], Any]]) -> tuple[Index[T], list[Any]]:
    """Return the index, and the values to read it by, that give the fewest rows.

    Each of `parts` is an index and a value whose group has all the rows that are wanted. With none, `whole` is read.
    """
    groups = [(index, [value]) for index, value in parts]
    return min(groups, key=lambda group: group[0].count(ctx, *group[1]), default=(whole, []))


def page_of(items: Iterable[T], *, limit: int, offset: int = 0, after: str | None = None) -> Page[T]:
    """Return a page of a computed list, as `Index.page` does of a table. A row's cursor is the next one's offset."""
    if not re.fullmatch("[0-9]{0,9}", after or ""):
        raise InvalidArguments("The cursor is not one that this list gave.")
    offset += int(after or 0)
    found = list(islice(items, offset, offset + limit + 1))
    rows = found[:limit]
    return Page(rows, [str(offset + number + 1) for number in range(len(rows))], len(found) > limit)


def page_by_id(rows: list[T], ids: list[str], *, limit: int, after: str | None = None) -> Page[T]:
    """Return a page of a computed list whose cursors are its rows' ids."""
    if after and after not in ids:
        raise InvalidArguments(f'"{after:.80}" is not a cursor of this list.')
    start = ids.index(after) + 1 if after else 0
    end = start + limit
    return Page(rows[start:end], ids[start:end], end < len(rows))


def merged(old: Any, patch: Any) -> Any:
    """Apply a JSON merge patch: objects merge, null deletes a key, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    result = old | {name: merged(old.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in result.items() if value is not None}


def patched(row: S, given: Mapping[str, Any], *, merge: Iterable[str] = ()) -> S:
    """Return a copy with the given fields set. Those in `merge` are `merged` with what they hold."""
    changes = {name: value for name, value in given.items() if value is not msgspec.UNSET}
    changes |= {name: merged(getattr(row, name), changes[name]) for name in merge if name in changes}
    return msgspec.structs.replace(row, **changes)


def known(row_type: type[msgspec.Struct], exported: Object) -> Object:
    """Return what a row type holds of an object from the vendor's API. A null that it cannot hold is left out."""
    types = {field.encode_name: field.type for field in msgspec.structs.fields(row_type)}
    kept = {}
    for name in types.keys() & exported.keys():
        try:
            kept[name] = msgspec.to_builtins(msgspec.convert(exported[name], types[name]))
        except msgspec.ValidationError:
            if exported[name] is not None:
                kept[name] = exported[name]  # for the table's schema to refuse, with its place
    return kept


def fields(row: msgspec.Struct, *, without: Iterable[str] = ()) -> Object:
    return omit(msgspec.to_builtins(row), *without)


def omit(values: Mapping[str, Any], *names: str) -> Object:
    return {name: value for name, value in values.items() if name not in names}


def present(**values: Any) -> Object:
    return {name: value for name, value in values.items() if value is not None}


def now_s(ctx: Context) -> int:
    return ctx.clock.now_us() // 1_000_000


def now(ctx: Context) -> datetime:
    """Return the world's time, in whole seconds."""
    return datetime.fromtimestamp(now_s(ctx), UTC)


def from_iso(text: str) -> datetime:
    """Read a time in ISO 8601, which is in UTC unless it has an offset. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def last_values(parameters: Mapping[str, list[str]]) -> Object:
    return {name: values[-1] for name, values in parameters.items()}


class Failure(NamedTuple):
    """Holds what a vendor's error reply is made from."""

    code: str
    status: int
    message: str
    details: Object
    issues: list[Object]  # of arguments that do not fit their schema, each with a `path` and a `message`


# By code, or else by how the call ended. An SDK would retry a 501 for what is not covered, and hide a 404.
_STATUSES = {"NOT_IMPLEMENTED": 400, "HTTP_UNAUTHORIZED": 401, "FORBIDDEN": 403, "OPERATION_DENIED": 403}
_STATUSES |= {"NOT_FOUND": 404, "CONFLICT": 409, "HTTP_BODY_TOO_LARGE": 413, "RATE_LIMITED": 429}
_STATUSES |= {"UNAVAILABLE": 503, "TIMEOUT": 504, "invalid": 400, "denied": 403, "unsupported": 404, "tool_error": 500}


def failure_of(call: Object, statuses: Mapping[str, int] | None = None) -> Failure:
    """Describe a failed call. `statuses` has the vendor's own, by code or by the outcome's status."""
    outcome = call["outcome"]
    error = outcome["error"]
    code = error["code"].partition(".")[2]
    every = _STATUSES | dict(statuses or {})
    status = every.get(code) or every[outcome["status"]]
    return Failure(code, status, error["message"], error.get("details") or {}, error.get("issues") or [])


def with_base_url(value: Any, base_url: str, is_link: Callable[[str], bool], key: str = "") -> Any:
    """Make the links in a reply that start with / lead back to this world, since clients follow them."""
    if isinstance(value, dict):
        return {name: with_base_url(item, base_url, is_link, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_base_url(item, base_url, is_link) for item in value]
    if isinstance(value, str) and value.startswith("/") and is_link(key):
        return base_url + value
    return value


def json_reply(value: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> Object:
    return {"status": status, "headers": dict(headers or {}), "body": {"kind": "json", "value": value}}
