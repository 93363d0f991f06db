"""These are the parameters that many kinds of object take, with their rules."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from firedrill import Context
from firedrill.library._vendor import Object, page_by_id, patched, present
from firedrill.library.stripe.api import MISSING, refuse
from firedrill.library.stripe.collection import Cursors, S, listed
from firedrill.library.stripe.objects import CARDS, DECLINES, customers

_SMALLEST_UNIT = "In the currency's smallest unit, such as cents."

Expand: TypeAlias = list[str] | None
Limit: TypeAlias = Annotated[int, Meta(ge=1, le=100)]
Amount: TypeAlias = Annotated[int, Meta(ge=1, description=_SMALLEST_UNIT)]
UnitAmount: TypeAlias = Annotated[int, Meta(ge=0, le=99_999_999, description=_SMALLEST_UNIT)]
Quantity: TypeAlias = Annotated[int, Meta(ge=0, le=999_999_999)]
Currency: TypeAlias = Annotated[str, Meta(pattern="^[A-Za-z]{3}$")]
Timestamp: TypeAlias = Annotated[int, Meta(ge=0, le=10**11, description="In seconds since 1970.")]
Days: TypeAlias = Annotated[int, Meta(ge=0, le=100_000)]
Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=5000)]
OwnId: TypeAlias = Annotated[str, Meta(min_length=1, max_length=200)]
Key: TypeAlias = Annotated[str, Meta(max_length=40)]
Value: TypeAlias = Annotated[str, Meta(max_length=500)]
Metadata: TypeAlias = Annotated[dict[Key, Value], Meta(max_length=50)] | Literal[""] | None

_SYMBOLS = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥"}
_WITHOUT_CENTS = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf"
_CURRENCIES = f"""{_WITHOUT_CENTS} aed afn all amd ang aoa ars aud awg azn bam bbd bdt bgn bhd bmd bnd bob brl bsd btn
    bwp byn bzd cad cdf chf cny cop crc cve czk dkk dop dzd eek egp etb eur fjd fkp gbp gel ghs gip gmd gtq gyd hkd hnl
    hrk htg huf idr ils inr isk jmd jod kes kgs khr kwd kyd kzt lak lbp lkr lrd lsl ltl lvl mad mdl mkd mmk mnt mop mro
    mur mvr mwk mxn myr mzn nad ngn nio nok npr nzd omr pab pen pgk php pkr pln qar ron rsd rub sar sbd scr sek sgd shp
    sle sll sos srd std svc szl thb tjs tnd top try ttd twd tzs uah ugx usd uyu uzs vef wst xcd xcg yer zar zmw"""


def changed(row: S, metadata: Metadata = None, **values: object) -> S:
    """Return a copy with the fields that are given. An empty string clears one, or one key of the metadata."""
    given = {name: None if value == "" else value for name, value in present(**values).items()}
    if metadata == "":
        given["metadata"] = dict.fromkeys(row.metadata)
    elif metadata:
        given["metadata"] = {key: value or None for key, value in metadata.items()}
    return patched(row, given, merge=("metadata",))


def currency_code(ctx: Context, currency: str) -> str:
    if currency.lower() not in _CURRENCIES.split():
        refuse(ctx, f"Invalid currency: {currency.lower()}.", param="currency")
    return currency.lower()


def require_customer(ctx: Context, id: str | None, param: str = "customer") -> None:
    if id and customers.get(ctx, id, param).deleted:
        ctx.fail(MISSING, f"No such customer: '{id}'", details={"param": param})


def require_card(method: str | None) -> None:
    if method and method not in CARDS and method not in DECLINES:
        raise NotImplementedError(f"The payment methods that it covers are {', '.join([*CARDS, *DECLINES])}.")


def page_of_parts(ctx: Context, whole: Object, limit: int, cursors: Cursors) -> Object:
    """Return one page of a list that is stored inside one row, such as an invoice's lines."""
    before = cursors.get("ending_before")
    parts = whole["data"][::-1] if before else whole["data"]
    ids = [part["id"] for part in parts]
    if (edge := before or cursors.get("starting_after")) and edge not in ids:
        ctx.fail(MISSING, f"No such line item: '{edge}'", details={"param": "starting_after"})
    page = page_by_id(parts, ids, limit=limit, after=edge)
    return listed(page.rows[::-1] if before else page.rows, whole["url"], has_more=page.has_more)


def money(amount: int, currency: str) -> str:
    number = f"{amount:,}" if currency in _WITHOUT_CENTS.split() else f"{amount // 100:,}.{amount % 100:02}"
    if currency in _SYMBOLS:
        return f"{_SYMBOLS[currency]}{number}"
    return f"{number} {currency}"
