"""These operations serve /v1/charges and /v1/refunds. A charge comes from confirming a payment intent."""

from typing import Literal, Unpack

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import INVALID, MISSING, endpoint, refuse, webhook
from firedrill.library.stripe.collection import ListRange
from firedrill.library.stripe.expanding import declare_retrieve, expanded
from firedrill.library.stripe.objects import Charge, Refund, charges, disputes, payment_intents, refunds
from firedrill.library.stripe.parameters import Amount, Expand, Limit, Metadata, changed, money

on_succeeded = webhook("charge.succeeded")
on_failed = webhook("charge.failed")
on_captured = webhook("charge.captured")
on_updated = webhook("charge.updated")
on_refunded = webhook("charge.refunded")
on_refund_created = webhook("refund.created")
on_refund_updated = webhook("refund.updated")

_OF_A_CHARGE = "/v1/charges/{charge}/refunds"
_REFUSALS = MISSING, INVALID, "CHARGE_ALREADY_REFUNDED", "CHARGE_DISPUTED"


declare_retrieve(charges, "Get a charge. Expand `refunds` to see its refunds.")


@endpoint("charges.update", "POST", "/v1/charges/{id}", MISSING)
def update_charge(
    ctx: Context,
    id: str,
    description: str | None = None,
    receipt_email: str | None = None,
    metadata: Metadata = None,
    expand: Expand = None,
) -> Object:
    """Change the given fields of a charge. An empty string clears one."""
    charge = charges.get(ctx, id)
    charge = changed(charge, metadata, description=description, receipt_email=receipt_email)
    return expanded(ctx, charges.update(ctx, charge, on_updated), expand)


@endpoint("charges.list", "GET", "/v1/charges", MISSING, INVALID)
def list_charges(
    ctx: Context,
    customer: str | None = None,
    payment_intent: str | None = None,
    limit: Limit = 10,
    expand: Expand = None,
    **window: Unpack[ListRange],
) -> Object:
    """List charges, newest first."""
    return expanded(ctx, charges.page(ctx, limit, window, customer=customer, payment_intent=payment_intent), expand)


@endpoint("refunds.create", "POST", "/v1/refunds", *_REFUSALS, old_path=_OF_A_CHARGE)
def create_refund(
    ctx: Context,
    charge: str | None = None,
    payment_intent: str | None = None,
    amount: Amount | None = None,
    reason: Literal["duplicate", "fraudulent", "requested_by_customer"] | None = None,
    metadata: Metadata = None,
    expand: Expand = None,
) -> Object:
    """Refund a charge or a payment intent: by `amount`, or else all that is left of it."""
    paid = _charge_to_refund(ctx, charge, payment_intent)
    inherited = {name: getattr(paid, name) for name in ("currency", "customer", "payment_intent", "payment_method")}
    refund = Refund(**refunds.fresh(ctx), **inherited, charge=paid.id, amount=_refundable(ctx, paid, amount))
    refund = changed(refund, metadata, reason=reason)
    paid.amount_refunded += refund.amount
    paid.refunded = paid.amount_refunded == paid.received
    refunds.save(ctx, refund, on_refund_created)
    charges.save(ctx, paid, on_refunded)
    return expanded(ctx, refund.shown(ctx), expand)


def _charge_to_refund(ctx: Context, charge: str | None, payment_intent: str | None) -> Charge:
    if charge:
        named = charges.get(ctx, charge, "charge")
        if payment_intent and payment_intent != named.payment_intent:
            refuse(ctx, f"Charge {charge} does not belong to PaymentIntent {payment_intent}.", param="charge")
        return named
    if not payment_intent:
        refuse(ctx, "One of the following params should be provided for this request: payment_intent or charge.")
    intent = payment_intents.get(ctx, payment_intent, "payment_intent")
    if intent.status not in ("succeeded", "requires_capture"):
        refuse(ctx, f"This PaymentIntent ({intent.id}) does not have a successful charge to refund.")
    paid = None
    if intent.latest_charge:
        paid = charges.rows.get(ctx, intent.latest_charge)
    if paid is None:  # refusing would make an agent that refunds wrongly look harmless
        raise NotImplementedError(f"{intent.id} has no charge in this world. Add one, and name it in latest_charge.")
    return paid


def _is_charged_back(ctx: Context, charge: Charge) -> bool:
    if its_disputes := list(disputes.by["charge"].rows(ctx, charge.id)):
        return any(dispute.holds_funds for dispute in its_disputes)
    return charge.disputed


def _refundable(ctx: Context, charge: Charge, amount: int | None) -> int:
    left = charge.received - charge.amount_refunded
    if _is_charged_back(ctx, charge):
        ctx.fail("CHARGE_DISPUTED", f"Charge {charge.id} has been charged back; cannot issue a refund.")
    if charge.refunded or (charge.received and left <= 0):
        ctx.fail("CHARGE_ALREADY_REFUNDED", f"Charge {charge.id} has already been refunded.")
    if charge.status == "failed":
        refuse(ctx, f"Charge {charge.id} failed, so it cannot be refunded.")
    if not charge.received:
        refuse(ctx, f"Charge {charge.id} was not captured, so it cannot be refunded. Cancel its PaymentIntent instead.")
    if amount and amount > left:
        limit = "charge amount"
        if charge.amount_refunded:
            limit = "unrefunded amount on charge"
        asked = money(amount, charge.currency)
        allowed = money(left, charge.currency)
        refuse(ctx, f"Refund amount ({asked}) is greater than {limit} ({allowed})", param="amount")
    return amount or left


declare_retrieve(refunds, "Get a refund.")


@endpoint("refunds.update", "POST", "/v1/refunds/{id}", MISSING)
def update_refund(ctx: Context, id: str, metadata: Metadata = None, expand: Expand = None) -> Object:
    """Change a refund's metadata."""
    refund = refunds.get(ctx, id)
    refund = changed(refund, metadata)
    return expanded(ctx, refunds.update(ctx, refund, on_refund_updated), expand)


@endpoint("refunds.list", "GET", "/v1/refunds", MISSING, INVALID, old_path=_OF_A_CHARGE)
def list_refunds(
    ctx: Context,
    charge: str | None = None,
    payment_intent: str | None = None,
    limit: Limit = 10,
    expand: Expand = None,
    **window: Unpack[ListRange],
) -> Object:
    """List refunds, newest first."""
    return expanded(ctx, refunds.page(ctx, limit, window, charge=charge, payment_intent=payment_intent), expand)
