"""These classes store, list and show Stripe's objects, whatever their kind."""

from collections.abc import Callable
from operator import attrgetter
from typing import ClassVar, Generic, Literal, TypeAlias, TypedDict, TypeVar

from msgspec import Struct

from firedrill import Context, Event
from firedrill.library._vendor import Keyed, Object, fields, known, narrowest, now_s, present
from firedrill.library.stripe.api import refuse, tool

Range: TypeAlias = int | dict[Literal["gt", "gte", "lt", "lte"], int] | None

_TERMS = """applies_to automatic_tax billing_thresholds cancel_at default_tax_rates discount discounts
    pause_collection pending_update schedule shipping_cost tax tax_rates total_taxes trial_settings"""
_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Cursors(TypedDict, total=False):
    """Says which object a page is next to."""

    starting_after: str | None
    ending_before: str | None


class ListRange(Cursors, total=False):
    """Says which part of a list is wanted."""

    created: Range


class Stored(Struct, kw_only=True):
    id: str
    created: int = 0
    metadata: dict[str, str] = {}
    extras: Object = {}  # what a pasted object had in the fields that are `unused` or `usual`

    kind: ClassVar[str]
    unused: ClassVar[str] = ""  # fields of the real object that are always null here; the SDK raises on an absent one
    usual: ClassVar[str] = ""  # fields of the real object that always have one other value here
    hidden: ClassVar[str] = ""  # fields of the row that the real object lacks

    def shown(self, ctx: Context) -> Object:
        nulls = dict.fromkeys(self.unused.split())
        stored = fields(self, without=["extras", *self.hidden.split()])
        return {"id": self.id, "object": self.kind} | nulls | stored | self.derived(ctx) | self.extras

    def require_plain_terms(self) -> None:
        """Refuse to bill for a pasted object whose terms would change the result."""
        if terms := [name for name in _TERMS.split() if name in self.extras]:
            raise NotImplementedError(f"Billing for {self.id}, which has {terms[0]}, is not covered.")

    def derived(self, ctx: Context) -> Object:
        return {"livemode": False}

    @classmethod
    def moved(cls, exported: Object) -> Object:
        """Return the row's fields that an object from the real API holds elsewhere."""
        return {}


S = TypeVar("S", bound=Stored)


class Collection(Generic[S]):
    """Reads and writes the objects of one kind. `filters` names the fields that lists select by."""

    def __init__(self, name: str, prefix: str, row_type: type[S], filters: str = "", url: str | None = None) -> None:
        self.name = name
        self.kind = row_type.kind
        self.url = url or f"/v1/{name}"
        self.table = tool.table(name, row_type, from_api=self._from_api)
        self.rows = Keyed(self.table, "id")
        self.by = {field: self.table.index(attrgetter(field), order=age) for field in filters.split()}
        self.by_age = self.table.index(order=age)
        self._row_type = row_type
        self._stem = f"{prefix}_3Firedrill"

    def _from_api(self, exported: Object) -> Object | None:
        if exported.get("object") != self.kind:
            return None
        given = {name: unexpanded(value) for name, value in exported.items()} | self._row_type.moved(exported)
        names = f"{self._row_type.unused} {self._row_type.usual}".split()
        given["extras"] = {name: given[name] for name in names if _is_set(given.get(name))}
        row: Object = known(self._row_type, present(**given))
        return row

    def get(self, ctx: Context, id: str, param: str = "id") -> S:
        """Return the object that the caller names."""
        found = self.rows.get(ctx, id)
        return found or ctx.fail("RESOURCE_MISSING", f"No such {self.kind}: '{id}'", details={"param": param})

    def linked(self, ctx: Context, id: str) -> S:
        """Return the object that a row names. If it is missing the world is at fault, and not the caller."""
        found = self.rows.get(ctx, id)
        if found is None:
            raise NotImplementedError(f"A row names the {self.kind} {id}. Add it to stripe.{self.name}.")
        return found

    def save(self, ctx: Context, row: S, event: Event[Object] | None = None) -> Object:
        self.rows.save(ctx, row)
        shown = row.shown(ctx)
        if event:
            event.emit(ctx, shown)
        return shown

    def update(self, ctx: Context, row: S, event: Event[Object]) -> Object:
        """Save the row and send its webhook with the old values, unless the update changed nothing."""
        old = self.linked(ctx, row.id)
        if row == old:
            return row.shown(ctx)
        before = old.shown(ctx)
        shown = self.save(ctx, row)
        previous = {name: value for name, value in before.items() if shown.get(name) != value}
        event.emit(ctx, shown | {"previous_attributes": previous})
        return shown

    def delete(self, ctx: Context, row: S, event: Event[Object]) -> Object:
        event.emit(ctx, row.shown(ctx))
        self.rows.delete(ctx, row)
        return {"id": row.id, "object": self.kind, "deleted": True}

    def fresh(self, ctx: Context, id: str | None = None) -> Object:
        """Return a new object's `id` and `created`. The clock stands still between calls, so ids hold the order."""
        if id and self.rows.get(ctx, id):
            refuse(ctx, f"{self.kind.title()} already exists.", code="resource_already_exists")
        place = self.table.count(ctx)
        newest = self.by_age.first(ctx, reverse=True)
        while newest and newest.id.startswith(self._stem) and self._stem + _base62(place, 4) < newest.id:
            place += 1  # some were deleted
        return {"id": id or self._stem + _base62(place, 4) + _base62(ctx.random.next_u64(), 10), "created": now_s(ctx)}

    def page(
        self, ctx: Context, limit: int, window: ListRange, where: Callable[[S], bool] | None = None, **filters: object
    ) -> Object:
        """Return one page, newest first, of the objects whose fields have the values that are given."""
        wanted = present(**filters)
        index, group = narrowest(ctx, self.by_age, [(self.by[field], value) for field, value in wanted.items()])

        def fits(row: S) -> bool:
            return all(_has(row, *pair) for pair in wanted.items()) and (where is None or where(row))

        low, high = bounds(window.get("created"))
        cursor = None
        if edge := self._edge(ctx, window):
            cursor = self.by_age.cursor(ctx, edge)
        backwards = bool(window.get("ending_before"))
        found = index.page(
            ctx, *group, limit=limit, where=fits, low=low, high=high, after=cursor, reverse=not backwards
        )
        rows = reversed(found.rows) if backwards else found.rows
        return listed([row.shown(ctx) for row in rows], self.url, has_more=found.has_more)

    def _edge(self, ctx: Context, window: ListRange) -> str | None:
        """Return the row id of the object that the page is next to."""
        after = window.get("starting_after")
        before = window.get("ending_before")
        if after and before:
            refuse(ctx, "You may only specify one of these parameters: ending_before, starting_after.")
        if id := after or before:
            self.get(ctx, id, "starting_after" if after else "ending_before")
            return self.rows.row_id(ctx, id)
        return None


def age(row: Stored) -> tuple[int, int, str]:
    return row.created, len(row.id), row.id


def listed(data: list[Object], url: str, *, has_more: bool = False) -> Object:
    return {"object": "list", "data": data, "has_more": has_more, "url": url}


def bounds(wanted: Range) -> tuple[int | None, int | None]:
    """Return the least and the greatest number in a range."""
    if not isinstance(wanted, dict):
        return wanted, wanted
    lows = [value + (name == "gt") for name, value in wanted.items() if name in ("gt", "gte")]
    highs = [value - (name == "lt") for name, value in wanted.items() if name in ("lt", "lte")]
    return max(lows, default=None), min(highs, default=None)


def part_id(ctx: Context, prefix: str) -> str:
    """Return an id for an object that is stored inside another's row."""
    return f"{prefix}_3Firedrill{_base62(ctx.random.next_u64(), 10)}"


def unexpanded(value: object) -> object:
    """Return the id of an object that was expanded, and any other value as it is."""
    if isinstance(value, dict) and value.keys() >= {"id", "object"}:
        return value["id"]
    return value


def _is_set(value: object) -> bool:
    """Say whether a pasted field holds something. A feature that is switched off does not."""
    return bool(value.get("enabled", value) if isinstance(value, dict) else value)


def _has(row: Stored, field: str, wanted: object) -> bool:
    value = getattr(row, field)
    return wanted in value if isinstance(value, list) else bool(value == wanted)


def _base62(number: int, length: int) -> str:
    return "".join(_DIGITS[number // 62**place % 62] for place in reversed(range(length)))
