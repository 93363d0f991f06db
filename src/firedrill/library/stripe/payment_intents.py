"""These operations serve /v1/payment_intents, which are paid with Stripe's test payment methods."""

from typing import Annotated, Literal, TypeAlias, Unpack

from msgspec import Meta

from firedrill import Context
from firedrill.library._vendor import Object, now_s
from firedrill.library.stripe import charges as charge_events
from firedrill.library.stripe.api import endpoint, refuse, webhook
from firedrill.library.stripe.objects import CARDS, CaptureMethod, Charge, PaymentIntent, charges, payment_intents
from firedrill.library.stripe.parameters import (
    Amount,
    Expand,
    Limit,
    ListRange,
    Metadata,
    assign,
    expanded,
    money,
    page,
    require_customer,
)

on_created = webhook("payment_intent.created")
on_authorized = webhook("payment_intent.amount_capturable_updated")
on_succeeded = webhook("payment_intent.succeeded")
on_canceled = webhook("payment_intent.canceled")

OffSession: TypeAlias = bool | Literal["one_off", "recurring"] | None

_PATH = "/v1/payment_intents"
_MISSING = "RESOURCE_MISSING"
_INVALID = "INVALID_REQUEST"
_UNEXPECTED = "PAYMENT_INTENT_UNEXPECTED_STATE"
_UNPAID = "requires_payment_method", "requires_confirmation"
_DECLINES = {
    "pm_card_visa_chargeDeclined": ("generic_decline", "Your card was declined."),
    "pm_card_visa_chargeDeclinedInsufficientFunds": ("insufficient_funds", "Your card has insufficient funds."),
}
_DECLINES |= {name.replace("_visa", ""): decline for name, decline in _DECLINES.items()}  # their older names
_INHERITED = "metadata", "amount", "currency", "customer", "description", "payment_method", "receipt_email"
_MINIMUMS = {"usd": 50, "eur": 50, "gbp": 30, "jpy": 50}
_MAXIMUM = 99_999_999


@endpoint("payment_intents.create", "POST", _PATH, _MISSING, _INVALID, _UNEXPECTED, "CARD_DECLINED")
def create(
    ctx: Context,
    amount: Amount,
    currency: Annotated[str, Meta(pattern="^[A-Za-z]{3}$")],
    customer: str | None = None,
    payment_method: str | None = None,
    confirm: bool = False,
    capture_method: CaptureMethod = "automatic_async",
    automatic_payment_methods: dict[Literal["enabled", "allow_redirects"], bool | Literal["always", "never"]]
    | None = None,
    payment_method_types: list[str] | None = None,
    off_session: OffSession = None,
    return_url: str | None = None,
    description: str | None = None,
    receipt_email: str | None = None,
    metadata: Metadata = None,
    expand: Expand = None,
) -> Object:
    """Start a payment. With `confirm` and a `payment_method`, such as pm_card_visa, also charge it."""
    require_customer(ctx, customer)
    if payment_method_types not in (None, ["card"]):
        raise NotImplementedError("Of payment_method_types, only card is covered.")
    if not confirm and (off_session or return_url):
        name = "off_session" if off_session else "return_url"
        refuse(ctx, f"The parameter `{name}` cannot be passed unless `confirm` is set to true.", param=name)
    intent = PaymentIntent(**payment_intents.fresh(ctx), amount=amount, currency=currency.lower())
    _attach(intent, payment_method)
    assign(intent, metadata, customer=customer, description=description, receipt_email=receipt_email)
    assign(intent, capture_method=capture_method, automatic_payment_methods=automatic_payment_methods)
    _check_amount(ctx, intent)
    on_created.emit(ctx, payment_intents.save(ctx, intent))
    shown = _charge(ctx, intent) if confirm else intent.shown()
    return expanded(ctx, shown, expand)


@endpoint("payment_intents.retrieve", "GET", f"{_PATH}/{{id}}", _MISSING)
def retrieve(ctx: Context, id: str, expand: Expand = None) -> Object:
    """Get a payment intent."""
    return expanded(ctx, payment_intents.get(ctx, id).shown(), expand)


@endpoint("payment_intents.update", "POST", f"{_PATH}/{{id}}", _MISSING, _INVALID, _UNEXPECTED)
def update(
    ctx: Context,
    id: str,
    amount: Amount | None = None,
    payment_method: str | None = None,
    description: str | None = None,
    receipt_email: str | None = None,
    metadata: Metadata = None,
    expand: Expand = None,
) -> Object:
    """Change the given fields of a payment intent. Its amount and payment method are fixed once it is confirmed."""
    intent = payment_intents.get(ctx, id)
    assign(intent, metadata, amount=amount, description=description, receipt_email=receipt_email)
    if amount:
        _require_status(ctx, intent, "change the amount of", *_UNPAID)
        _check_amount(ctx, intent)
    if payment_method is not None:
        _require_status(ctx, intent, "change the payment method of", *_UNPAID)
        _attach(intent, payment_method)
    return expanded(ctx, payment_intents.save(ctx, intent), expand)


@endpoint("payment_intents.confirm", "POST", f"{_PATH}/{{id}}/confirm", _MISSING, _UNEXPECTED, "CARD_DECLINED")
def confirm(
    ctx: Context,
    id: str,
    payment_method: str | None = None,
    off_session: OffSession = None,
    return_url: str | None = None,
    expand: Expand = None,
) -> Object:
    """Charge a payment intent's payment method, or the one given."""
    intent = payment_intents.get(ctx, id)
    _require_status(ctx, intent, "confirm", *_UNPAID)
    assign(intent, payment_method=payment_method)
    return expanded(ctx, _charge(ctx, intent), expand)


@endpoint("payment_intents.capture", "POST", f"{_PATH}/{{id}}/capture", _MISSING, _INVALID, _UNEXPECTED)
def capture(
    ctx: Context, id: str, amount_to_capture: Amount | None = None, metadata: Metadata = None, expand: Expand = None
) -> Object:
    """Take all or part of a payment that was only authorized. The rest is released."""
    intent = payment_intents.get(ctx, id)
    _require_status(ctx, intent, "capture", "requires_capture")
    if (amount := amount_to_capture or intent.amount) > intent.amount:
        message = "The payment could not be captured because the requested capture amount is greater than the amount"
        refuse(ctx, f"{message} you can capture for this charge.", param="amount_to_capture", code="amount_too_large")
    assign(intent, metadata)
    if intent.latest_charge:
        charge = charges.get(ctx, intent.latest_charge)
        charge.captured = True
        charge.amount_captured = amount
        charge_events.on_captured.emit(ctx, charges.save(ctx, charge))
    return expanded(ctx, _succeed(ctx, intent, amount), expand)


@endpoint("payment_intents.cancel", "POST", f"{_PATH}/{{id}}/cancel", _MISSING, _UNEXPECTED)
def cancel(
    ctx: Context,
    id: str,
    cancellation_reason: Literal["abandoned", "duplicate", "fraudulent", "requested_by_customer"] | None = None,
    expand: Expand = None,
) -> Object:
    """Cancel a payment that has not succeeded. One that has must be refunded instead."""
    intent = payment_intents.get(ctx, id)
    _require_status(ctx, intent, "cancel", *_UNPAID, "requires_capture")
    intent.status = "canceled"
    intent.canceled_at = now_s(ctx)
    intent.cancellation_reason = cancellation_reason
    on_canceled.emit(ctx, payment_intents.save(ctx, intent))
    return expanded(ctx, intent.shown(), expand)


@endpoint("payment_intents.list", "GET", _PATH, _MISSING, _INVALID)
def list_(
    ctx: Context, customer: str | None = None, limit: Limit = 10, expand: Expand = None, **window: Unpack[ListRange]
) -> Object:
    """List payment intents, newest first."""
    return expanded(ctx, page(ctx, payment_intents, limit, window, customer=customer), expand)


def _attach(intent: PaymentIntent, payment_method: str | None) -> None:
    intent.payment_method = payment_method or None
    if payment_method:
        intent.status = "requires_confirmation"
    else:
        intent.status = "requires_payment_method"


def _charge(ctx: Context, intent: PaymentIntent) -> Object:
    _check_card(ctx, intent.payment_method)
    captured = intent.capture_method != "manual"
    inherited = {name: getattr(intent, name) for name in _INHERITED} | charges.fresh(ctx)
    amount_captured = intent.amount if captured else 0
    charge = Charge(**inherited, payment_intent=intent.id, captured=captured, amount_captured=amount_captured)
    charge_events.on_succeeded.emit(ctx, charges.save(ctx, charge))
    intent.latest_charge = charge.id
    if captured:
        return _succeed(ctx, intent, intent.amount)
    intent.status = "requires_capture"
    on_authorized.emit(ctx, payment_intents.save(ctx, intent))
    return intent.shown()


def _succeed(ctx: Context, intent: PaymentIntent, amount: int) -> Object:
    intent.status = "succeeded"
    intent.amount_received = amount
    on_succeeded.emit(ctx, payment_intents.save(ctx, intent))
    return intent.shown()


def _check_card(ctx: Context, method: str | None) -> None:
    if not method:
        ctx.fail(_UNEXPECTED, "You cannot confirm this PaymentIntent because it's missing a payment method.")
    if method in _DECLINES:
        ctx.fail("CARD_DECLINED", _DECLINES[method][1], details={"decline_code": _DECLINES[method][0]})
    if method not in CARDS:
        raise NotImplementedError(f"The payment methods that it covers are {', '.join([*CARDS, *_DECLINES])}.")


def _check_amount(ctx: Context, intent: PaymentIntent) -> None:
    if intent.amount < (least := _MINIMUMS.get(intent.currency, 1)):
        message = f"Amount must be at least {money(least, intent.currency)} {intent.currency}"
        refuse(ctx, message, param="amount", code="amount_too_small")
    if intent.amount > _MAXIMUM:
        message = f"Amount must be no more than {money(_MAXIMUM, intent.currency)}"
        refuse(ctx, message, param="amount", code="amount_too_large")


def _require_status(ctx: Context, intent: PaymentIntent, action: str, *allowed: str) -> None:
    if intent.status not in allowed:
        message = f"You cannot {action} this PaymentIntent because it has a status of {intent.status}."
        ctx.fail(_UNEXPECTED, f"{message} It must have one of the following statuses: {', '.join(allowed)}.")
