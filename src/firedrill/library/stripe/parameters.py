"""These are the parameters that every kind of object takes: `expand`, cursors, metadata and partial updates."""

from operator import ge, gt, le, lt
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

from msgspec import Meta

from firedrill import Context, InvalidArguments
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import refuse
from firedrill.library.stripe.objects import Collection, S, Stored, charges, customers, payment_intents, refunds

Expand: TypeAlias = list[str] | None
Limit: TypeAlias = Annotated[int, Meta(ge=1, le=100)]
Created: TypeAlias = int | dict[Literal["gt", "gte", "lt", "lte"], int] | None
Amount: TypeAlias = Annotated[int, Meta(ge=1, description="In the currency's smallest unit, such as cents.")]
Key: TypeAlias = Annotated[str, Meta(max_length=40)]
Value: TypeAlias = Annotated[str, Meta(max_length=500)]
Metadata: TypeAlias = Annotated[dict[Key, Value], Meta(max_length=50)] | Literal[""] | None

_SYMBOLS = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥"}
_WITHOUT_CENTS = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf"
_BOUNDS = {"gt": gt, "gte": ge, "lt": lt, "lte": le}
_REFERENCES: dict[str, Collection[Any]] = {
    "customer": customers,
    "payment_intent": payment_intents,
    "charge": charges,
    "latest_charge": charges,
}
_MAX_DEPTH = 4


class ListRange(TypedDict, total=False):
    """Says which part of a list is wanted."""

    created: Created
    starting_after: str | None
    ending_before: str | None


def expanded(ctx: Context, shown: Object, paths: Expand) -> Object:
    for path in paths or ():
        if path.count(".") >= _MAX_DEPTH:
            raise InvalidArguments(f"You cannot expand more than {_MAX_DEPTH} levels of a property. Property: {path}")
        _expand(ctx, shown, *path.split("."))
    return shown


def _expand(ctx: Context, shown: Object, name: str, *deeper: str) -> None:
    if name == "refunds" and shown["object"] == "charge":
        url = f"/v1/charges/{shown['id']}/refunds"
        shown.setdefault(name, page(ctx, refunds, 10, {}, charge=shown["id"]) | {"url": url})
    elif name in _REFERENCES and isinstance(shown.get(name), str):
        target = _REFERENCES[name].table.get(ctx, shown[name])
        if target is None:
            raise NotImplementedError(f"{shown['id']} names the {name} {shown[name]}. Add that row to the world.")
        shown[name] = target.shown()
    elif "data" in shown and name in _REFERENCES:
        hint = f"You may want to try expanding 'data.{name}'."
        raise InvalidArguments(f"This property cannot be expanded ({name}). {hint}")
    elif name not in shown or name not in (*_REFERENCES, "data"):
        raise NotImplementedError(f'Expanding "{name}" of a {shown["object"]} is not covered.')
    for inner in shown[name] if name == "data" else [shown[name]]:
        if inner and deeper:
            _expand(ctx, inner, *deeper)


def page(ctx: Context, collection: Collection[S], limit: int, window: ListRange, **filters: object) -> Object:
    """Return one page of the objects whose fields equal the filters that are given."""
    ending_before = window.get("ending_before")
    found = _beyond_cursor(ctx, collection, window.get("starting_after"), ending_before)
    wanted = {name: value for name, value in filters.items() if value is not None}
    found = [row for row in found if _is_within(row.created, window.get("created"))]
    found = [row for row in found if all(getattr(row, name) == value for name, value in wanted.items())]
    on_page = found[-limit:] if ending_before else found[:limit]
    data = [row.shown() for row in on_page]
    return {"object": "list", "data": data, "has_more": len(found) > limit, "url": collection.url}


def _beyond_cursor(ctx: Context, collection: Collection[S], after: str | None, before: str | None) -> list[S]:
    if after and before:
        refuse(ctx, "You may only specify one of these parameters: ending_before, starting_after.")
    found = collection.newest_first(ctx)
    if not (cursor := after or before):
        return found
    parameter = "starting_after" if after else "ending_before"
    place = found.index(collection.get(ctx, cursor, parameter))
    return found[place + 1 :] if after else found[:place]


def _is_within(moment: int, created: Created) -> bool:
    if isinstance(created, dict):
        return all(_BOUNDS[bound](moment, value) for bound, value in created.items())
    return created in (None, moment)


def assign(row: Stored, metadata: Metadata = None, **values: object) -> None:
    """Set the fields that are given. An empty string clears one, and metadata is merged key by key."""
    for name, value in values.items():
        if value is not None:
            setattr(row, name, None if value == "" else value)
    if metadata is not None:
        if metadata == "":
            row.metadata = {}
        else:
            row.metadata = {k: v for k, v in (row.metadata | metadata).items() if v}


def require_customer(ctx: Context, id: str | None, param: str = "customer") -> None:
    if id and customers.get(ctx, id, param).deleted:
        ctx.fail("RESOURCE_MISSING", f"No such customer: '{id}'", details={"param": param})


def money(amount: int, currency: str) -> str:
    number = f"{amount:,}" if currency in _WITHOUT_CENTS.split() else f"{amount // 100:,}.{amount % 100:02}"
    if currency in _SYMBOLS:
        return f"{_SYMBOLS[currency]}{number}"
    return f"{number} {currency}"
