"""These classes say what is stored of each Stripe object, and how the API shows it."""

from typing import ClassVar, Generic, Literal, TypeAlias, TypeVar

from msgspec import Struct

from firedrill import Context, Event, Table
from firedrill.library._rows import keyed_row, keyed_rows
from firedrill.library._vendor import Object, fields, now_s
from firedrill.library.stripe.api import tool

CaptureMethod: TypeAlias = Literal["automatic", "automatic_async", "manual"]
IntentStatus: TypeAlias = Literal[
    "requires_payment_method", "requires_confirmation", "requires_capture", "succeeded", "canceled"
]

# The test payment methods that pay: the brand, funding and last digits of each.
CARDS = {
    "pm_card_visa": ("visa", "credit", "4242"),
    "pm_card_visa_debit": ("visa", "debit", "5556"),
    "pm_card_mastercard": ("mastercard", "credit", "4444"),
    "pm_card_amex": ("amex", "credit", "8431"),
}
_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Stored(Struct, kw_only=True):
    id: str
    created: int = 0
    metadata: dict[str, str] = {}

    kind: ClassVar[str]
    unused: ClassVar[str]  # fields of the real object that are always null here; the SDK raises on an absent one

    def shown(self) -> Object:
        return {"id": self.id, "object": self.kind} | dict.fromkeys(self.unused.split()) | fields(self) | self.derived()

    def derived(self) -> Object:
        return {"livemode": False}


class Address(Struct):
    city: str | None = None
    country: str | None = None
    line1: str | None = None
    line2: str | None = None
    postal_code: str | None = None
    state: str | None = None


class Customer(Stored, kw_only=True):
    name: str | None = None
    email: str | None = None
    phone: str | None = None
    description: str | None = None
    address: Address | None = None
    balance: int = 0
    deleted: bool = False

    kind = "customer"
    unused = "currency customer_account default_source discount invoice_prefix invoice_settings shipping test_clock"

    def shown(self) -> Object:
        if self.deleted:
            return {"id": self.id, "object": self.kind, "deleted": True}
        return {name: value for name, value in super().shown().items() if name != "deleted"}

    def derived(self) -> Object:
        return super().derived() | {"delinquent": False, "preferred_locales": [], "tax_exempt": "none"}


class Payment(Stored, kw_only=True):
    amount: int
    currency: str = "usd"
    customer: str | None = None
    description: str | None = None
    payment_method: str | None = None
    receipt_email: str | None = None


class PaymentIntent(Payment, kw_only=True):
    status: IntentStatus = "succeeded"
    capture_method: CaptureMethod = "automatic_async"
    amount_received: int | None = None  # left out, all of a payment that succeeded
    latest_charge: str | None = None
    automatic_payment_methods: dict[str, bool | str] | None = None
    canceled_at: int | None = None
    cancellation_reason: str | None = None

    kind = "payment_intent"
    unused = """application application_fee_amount customer_account excluded_payment_method_types last_payment_error
        next_action on_behalf_of payment_method_configuration_details payment_method_options processing review
        setup_future_usage shipping source statement_descriptor statement_descriptor_suffix transfer_data
        transfer_group"""

    def derived(self) -> Object:
        capturable = self.amount if self.status == "requires_capture" else 0
        received = 0
        if self.status == "succeeded":
            received = self.amount_received or self.amount
        return super().derived() | {
            "amount_capturable": capturable,
            "amount_received": received,
            "client_secret": f"{self.id}_secret_firedrill",
            "confirmation_method": "automatic",
            "payment_method_types": ["card"],
        }


class Charge(Payment, kw_only=True):
    status: Literal["succeeded", "pending", "failed"] = "succeeded"
    payment_intent: str | None = None
    captured: bool = True
    amount_captured: int | None = None  # left out, all of a charge that is captured
    amount_refunded: int = 0
    refunded: bool = False
    disputed: bool = False

    kind = "charge"
    unused = """application application_fee application_fee_amount balance_transaction calculated_statement_descriptor
        failure_balance_transaction failure_code failure_message fraud_details on_behalf_of outcome
        receipt_number review shipping source source_transfer statement_descriptor
        statement_descriptor_suffix transfer_data transfer_group"""

    @property
    def received(self) -> int:
        if self.captured and self.status != "failed":
            return self.amount_captured or self.amount
        return 0

    def derived(self) -> Object:
        receipt_url = None
        if self.status == "succeeded":
            receipt_url = f"https://pay.stripe.com/receipts/payment/{self.id}"
        return super().derived() | {
            "amount_captured": self.received,
            "billing_details": dict.fromkeys(["address", "email", "name", "phone", "tax_id"]),
            "paid": self.status == "succeeded",
            "payment_method_details": {"type": "card", "card": self._card()},
            "receipt_url": receipt_url,
        }

    def _card(self) -> Object:
        brand, funding, last4 = CARDS.get(self.payment_method or "", CARDS["pm_card_visa"])
        return {"brand": brand, "funding": funding, "last4": last4, "country": "US", "exp_month": 12, "exp_year": 2034}


class Refund(Stored, kw_only=True):
    amount: int
    charge: str
    currency: str = "usd"
    customer: str | None = None
    payment_intent: str | None = None
    payment_method: str | None = None
    reason: str | None = None
    status: Literal["pending", "requires_action", "succeeded", "failed", "canceled"] = "succeeded"

    kind = "refund"
    unused = "balance_transaction customer_account receipt_number source_transfer_reversal transfer_reversal"

    def derived(self) -> Object:
        return {}


S = TypeVar("S", bound=Stored)


class Collection(Generic[S]):
    """Reads and writes the objects of one kind. A row's id is its object's."""

    def __init__(self, name: str, prefix: str, row_type: type[S]) -> None:
        self.table: Table[S] = tool.table(name, row_type)
        self.kind = row_type.kind
        self.url = f"/v1/{name}"
        self._prefix = prefix

    def get(self, ctx: Context, id: str, param: str = "id") -> S:
        found = keyed_row(self.table, ctx, id)
        return found or ctx.fail("RESOURCE_MISSING", f"No such {self.kind}: '{id}'", details={"param": param})

    def save(self, ctx: Context, row: S) -> Object:
        self.table.put(ctx, row.id, row)
        return row.shown()

    def save_if_changed(self, ctx: Context, row: S, on_change: Event[Object]) -> None:
        """Save the row and send its webhook, unless the update changed nothing."""
        if row != self.get(ctx, row.id):
            on_change.emit(ctx, self.save(ctx, row))

    def newest_first(self, ctx: Context) -> list[S]:
        return sorted(keyed_rows(self.table, ctx), key=lambda row: (row.created, len(row.id), row.id), reverse=True)

    def fresh(self, ctx: Context) -> Object:
        """Return a new object's `id` and `created`. The clock stands still between calls, so ids hold the order."""
        number = self.table.count(ctx) * 62**10 + ctx.random.next_u64() % 62**10
        suffix = "".join(_DIGITS[number // 62**place % 62] for place in reversed(range(14)))
        return {"id": f"{self._prefix}_3Firedrill{suffix}", "created": now_s(ctx)}


customers = Collection("customers", "cus", Customer)
payment_intents = Collection("payment_intents", "pi", PaymentIntent)
charges = Collection("charges", "ch", Charge)
refunds = Collection("refunds", "re", Refund)
