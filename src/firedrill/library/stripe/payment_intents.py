"""These operations serve /v1/payment_intents, which are paid with Stripe's test payment methods."""

from typing import Literal, NoReturn, TypeAlias, Unpack

from firedrill import Context
from firedrill.library._vendor import Object, fields, now_s
from firedrill.library.stripe import charges as charge_events
from firedrill.library.stripe.api import DECLINED, INVALID, MISSING, endpoint, refuse, webhook
from firedrill.library.stripe.collection import ListRange
from firedrill.library.stripe.expanding import declare_retrieve, expanded
from firedrill.library.stripe.objects import (
    DECLINES,
    CaptureMethod,
    Charge,
    PaymentError,
    PaymentIntent,
    charges,
    payment_intents,
)
from firedrill.library.stripe.parameters import (
    Amount,
    Currency,
    Expand,
    Limit,
    Metadata,
    changed,
    currency_code,
    money,
    require_card,
    require_customer,
)

on_created = webhook("payment_intent.created")
on_authorized = webhook("payment_intent.amount_capturable_updated")
on_succeeded = webhook("payment_intent.succeeded")
on_failed = webhook("payment_intent.payment_failed")
on_canceled = webhook("payment_intent.canceled")

OffSession: TypeAlias = bool | Literal["one_off", "recurring"] | None
AutomaticMethods: TypeAlias = dict[Literal["enabled", "allow_redirects"], bool | Literal["always", "never"]]

_PATH = "/v1/payment_intents"
_UNEXPECTED = "PAYMENT_INTENT_UNEXPECTED_STATE"
_UNPAID = "requires_payment_method", "requires_confirmation"
_AUTHORIZATION_S = 7 * 86_400
_INHERITED = "metadata", "amount", "currency", "customer", "description", "payment_method", "receipt_email", "invoice"
MINIMUMS = {"usd": 50, "eur": 50, "gbp": 30, "jpy": 50}
_MAXIMUM = 99_999_999


@endpoint("payment_intents.create", "POST", _PATH, MISSING, INVALID, _UNEXPECTED, DECLINED)
def create(
    ctx: Context,
    amount: Amount,
    currency: Currency,
    customer: str | None = None,
    payment_method: str | None = None,
    confirm: bool = False,
    capture_method: CaptureMethod = "automatic_async",
    automatic_payment_methods: AutomaticMethods | None = None,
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
    intent = PaymentIntent(**payment_intents.fresh(ctx), amount=amount, currency=currency_code(ctx, currency))
    _attach(intent, payment_method)
    intent = changed(intent, metadata, customer=customer, description=description, receipt_email=receipt_email)
    intent = changed(intent, capture_method=capture_method, automatic_payment_methods=automatic_payment_methods)
    _check_amount(ctx, intent)
    payment_intents.save(ctx, intent, on_created)
    if confirm:
        _confirm(ctx, intent)
    return expanded(ctx, intent.shown(ctx), expand)


declare_retrieve(payment_intents, "Get a payment intent.")


@endpoint("payment_intents.update", "POST", f"{_PATH}/{{id}}", MISSING, INVALID, _UNEXPECTED)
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
    intent = changed(intent, metadata, amount=amount, description=description, receipt_email=receipt_email)
    if amount:
        _require_status(ctx, intent, "change the amount of", *_UNPAID)
        _check_amount(ctx, intent)
    if payment_method is not None:
        _require_status(ctx, intent, "change the payment method of", *_UNPAID)
        _attach(intent, payment_method)
    return expanded(ctx, payment_intents.save(ctx, intent), expand)


@endpoint("payment_intents.confirm", "POST", f"{_PATH}/{{id}}/confirm", MISSING, _UNEXPECTED, DECLINED)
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
    intent = changed(intent, payment_method=payment_method)
    _confirm(ctx, intent)
    return expanded(ctx, intent.shown(ctx), expand)


@endpoint("payment_intents.capture", "POST", f"{_PATH}/{{id}}/capture", MISSING, INVALID, _UNEXPECTED)
def capture(
    ctx: Context, id: str, amount_to_capture: Amount | None = None, metadata: Metadata = None, expand: Expand = None
) -> Object:
    """Take all or part of a payment that was only authorized. The rest is released."""
    intent = payment_intents.get(ctx, id)
    _require_status(ctx, intent, "capture", "requires_capture")
    if (amount := amount_to_capture or intent.amount) > intent.amount:
        message = "The payment could not be captured because the requested capture amount is greater than the amount"
        refuse(ctx, f"{message} you can capture for this charge.", param="amount_to_capture", code="amount_too_large")
    intent = changed(intent, metadata)
    if intent.latest_charge:
        charge = charges.linked(ctx, intent.latest_charge)
        if charge.capture_before and now_s(ctx) > charge.capture_before:
            refuse(ctx, f"The authorization of {charge.id} has expired.", code="charge_expired_for_capture")
        charge.captured = True
        charge.amount_captured = amount
        charges.save(ctx, charge, charge_events.on_captured)
    return expanded(ctx, _succeed(ctx, intent, amount), expand)


@endpoint("payment_intents.cancel", "POST", f"{_PATH}/{{id}}/cancel", MISSING, _UNEXPECTED)
def cancel(
    ctx: Context,
    id: str,
    cancellation_reason: Literal["abandoned", "duplicate", "fraudulent", "requested_by_customer"] | None = None,
    expand: Expand = None,
) -> Object:
    """Cancel a payment that has not succeeded. One that has must be refunded instead."""
    intent = payment_intents.get(ctx, id)
    _require_status(ctx, intent, "cancel", *_UNPAID, "requires_capture")
    return expanded(ctx, cancel_intent(ctx, intent, cancellation_reason), expand)


def cancel_intent(ctx: Context, intent: PaymentIntent, reason: str | None) -> Object:
    intent.status = "canceled"
    intent.canceled_at = now_s(ctx)
    intent.cancellation_reason = reason
    return payment_intents.save(ctx, intent, on_canceled)


@endpoint("payment_intents.list", "GET", _PATH, MISSING, INVALID)
def list_(
    ctx: Context, customer: str | None = None, limit: Limit = 10, expand: Expand = None, **window: Unpack[ListRange]
) -> Object:
    """List payment intents, newest first."""
    return expanded(ctx, payment_intents.page(ctx, limit, window, customer=customer), expand)


def _attach(intent: PaymentIntent, payment_method: str | None) -> None:
    intent.payment_method = payment_method or None
    if payment_method:
        intent.status = "requires_confirmation"
    else:
        intent.status = "requires_payment_method"


def _confirm(ctx: Context, intent: PaymentIntent) -> None:
    if not intent.payment_method:
        ctx.fail(_UNEXPECTED, "You cannot confirm this PaymentIntent because it's missing a payment method.")
    charge_card(ctx, intent)
    if intent.last_payment_error:
        fail_declined(ctx, intent)


def charge_card(ctx: Context, intent: PaymentIntent) -> None:
    """Charge the intent's payment method. A decline leaves a failed charge, and sets `last_payment_error`."""
    require_card(intent.payment_method)
    inherited = {name: getattr(intent, name) for name in _INHERITED} | charges.fresh(ctx)
    charge = Charge(**inherited, payment_intent=intent.id, captured=False, amount_captured=0)
    intent.latest_charge = charge.id
    intent.last_payment_error = None
    if decline := DECLINES.get(intent.payment_method or ""):
        _decline(ctx, intent, charge, *decline)
    elif intent.capture_method == "manual":
        charge.capture_before = charge.created + _AUTHORIZATION_S
        charges.save(ctx, charge, charge_events.on_succeeded)
        intent.status = "requires_capture"
        payment_intents.save(ctx, intent, on_authorized)
    else:
        charge.captured = True
        charge.amount_captured = intent.amount
        charges.save(ctx, charge, charge_events.on_succeeded)
        _succeed(ctx, intent, intent.amount)


def _decline(ctx: Context, intent: PaymentIntent, charge: Charge, reason: str, message: str) -> None:
    charge.status = "failed"
    charge.failure_code = "card_declined"
    charge.failure_message = message
    charges.save(ctx, charge, charge_events.on_failed)
    intent.last_payment_error = PaymentError("card_error", "card_declined", reason, message, charge.id)
    _attach(intent, None)
    payment_intents.save(ctx, intent, on_failed)


def fail_declined(ctx: Context, intent: PaymentIntent, *, keep: bool = True) -> NoReturn:
    error = fields(intent.last_payment_error or PaymentError())
    ctx.fail(DECLINED, error["message"], details=error | {"payment_intent": intent.shown(ctx)}, keep=keep)


def _succeed(ctx: Context, intent: PaymentIntent, amount: int) -> Object:
    intent.status = "succeeded"
    intent.amount_received = amount
    return payment_intents.save(ctx, intent, on_succeeded)


def _check_amount(ctx: Context, intent: PaymentIntent) -> None:
    if intent.amount < (least := MINIMUMS.get(intent.currency, 1)):
        message = f"Amount must be at least {money(least, intent.currency)} {intent.currency}"
        refuse(ctx, message, param="amount", code="amount_too_small")
    if intent.amount > _MAXIMUM:
        message = f"Amount must be no more than {money(_MAXIMUM, intent.currency)}"
        refuse(ctx, message, param="amount", code="amount_too_large")


def _require_status(ctx: Context, intent: PaymentIntent, action: str, *allowed: str) -> None:
    if intent.status in ("requires_action", "processing"):
        raise NotImplementedError(f"Changing a payment intent whose status is {intent.status} is not covered.")
    if intent.status not in allowed:
        message = f"You cannot {action} this PaymentIntent because it has a status of {intent.status}."
        ctx.fail(_UNEXPECTED, f"{message} It must have one of the following statuses: {', '.join(allowed)}.")
    if intent.invoice:
        raise NotImplementedError(f"{intent.id} is for {intent.invoice}. Paying or voiding that invoice is covered.")
