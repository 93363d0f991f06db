"""These operations serve /v1/invoices."""

from typing import Literal, TypedDict, Unpack

from firedrill import Context
from firedrill.library._vendor import Object, now_s
from firedrill.library.stripe import billing
from firedrill.library.stripe.api import DECLINED, INVALID, MISSING, endpoint, refuse, webhook
from firedrill.library.stripe.billing_objects import (
    DAY_S,
    CollectionMethod,
    Invoice,
    InvoiceStatus,
    invoice_items,
    invoices,
)
from firedrill.library.stripe.collection import Cursors, ListRange, Range, bounds
from firedrill.library.stripe.expanding import declare_retrieve, expanded
from firedrill.library.stripe.objects import customers, payment_intents
from firedrill.library.stripe.parameters import (
    Currency,
    Days,
    Expand,
    Limit,
    Metadata,
    Timestamp,
    changed,
    currency_code,
    page_of_parts,
    require_card,
    require_customer,
)
from firedrill.library.stripe.payment_intents import cancel_intent, fail_declined

on_deleted = webhook("invoice.deleted")
on_uncollectible = webhook("invoice.marked_uncollectible")

_PATH = "/v1/invoices"
_ONE = "/v1/invoices/{id}"


class InvoiceFields(TypedDict, total=False):
    auto_advance: bool | None
    default_payment_method: str | None
    description: str | None
    footer: str | None
    metadata: Metadata


declare_retrieve(invoices, "Get an invoice. Expand `payments` to see its payment intent.")


@endpoint("invoices.create", "POST", _PATH, MISSING, INVALID)
def create(
    ctx: Context,
    customer: str,
    collection_method: CollectionMethod = "charge_automatically",
    currency: Currency | None = None,
    days_until_due: Days | None = None,
    due_date: Timestamp | None = None,
    discounts: billing.Discounts = None,
    pending_invoice_items_behavior: Literal["exclude", "include"] = "exclude",
    expand: Expand = None,
    **given: Unpack[InvoiceFields],
) -> Object:
    """Create a draft invoice. It is empty unless the customer's pending items are included."""
    require_customer(ctx, customer)
    require_card(given.get("default_payment_method"))
    pending = billing.pending_items(ctx, customer) if pending_invoice_items_behavior == "include" else []
    usual = pending[0].currency if pending else customers.get(ctx, customer, "customer").currency
    currency = currency_code(ctx, currency or usual or "usd")
    invoice = changed(billing.new_draft(ctx, customer, currency=currency, collection_method=collection_method), **given)
    _set_due_date(ctx, invoice, days_until_due, due_date)
    billing.redeem(ctx, invoice, discounts)
    for item in pending:
        if item.currency == currency:
            billing.add_item(ctx, invoice, item)
    return expanded(ctx, invoices.save(ctx, invoice, billing.on_created), expand)


def _set_due_date(ctx: Context, invoice: Invoice, days: int | None, date: int | None) -> None:
    if days is not None and date is not None:
        refuse(ctx, "You may only specify one of these parameters: days_until_due, due_date.")
    if date is not None and date < now_s(ctx):
        refuse(ctx, "Invalid timestamp: must be an integer Unix timestamp in the future.", param="due_date")
    invoice.due_date = date if days is None else invoice.created + days * DAY_S
    billing.require_terms(ctx, invoice, has_due_date=invoice.due_date is not None)


@endpoint("invoices.update", "POST", _ONE, MISSING, INVALID)
def update(
    ctx: Context,
    id: str,
    days_until_due: Days | None = None,
    due_date: Timestamp | None = None,
    discounts: billing.Discounts = None,
    expand: Expand = None,
    **given: Unpack[InvoiceFields],
) -> Object:
    """Change the given fields of an invoice. Its due date and discounts are fixed once it is finalized."""
    invoice = changed(invoices.get(ctx, id), **given)
    require_card(given.get("default_payment_method"))
    if invoice.status != "draft" and (given.get("description") is not None or given.get("footer") is not None):
        raise NotImplementedError("Changing the text of a finalized invoice, which only some allow, is not covered.")
    if days_until_due is not None or due_date is not None:
        _require_status(ctx, invoice, "change the due date of", "draft")
        _set_due_date(ctx, invoice, days_until_due, due_date)
    if discounts is not None:
        _require_status(ctx, invoice, "change the discounts of", "draft")
        billing.redeem(ctx, invoice, discounts)
        billing.set_lines(invoice, invoice.lines)
    return expanded(ctx, invoices.update(ctx, invoice, billing.on_updated), expand)


@endpoint("invoices.delete", "DELETE", _ONE, MISSING, INVALID)
def delete(ctx: Context, id: str) -> Object:
    """Delete a one-off draft, with its items. Any other invoice must be voided."""
    invoice = invoices.get(ctx, id)
    _require_status(ctx, invoice, "delete", "draft")
    if invoice.subscription:
        refuse(ctx, "You can't delete invoices created by subscriptions.")
    for item in list(invoice_items.by["invoice"].rows(ctx, id)):
        invoice_items.rows.delete(ctx, item)
    return invoices.delete(ctx, invoice, on_deleted)


@endpoint("invoices.finalize", "POST", f"{_ONE}/finalize", MISSING, INVALID)
def finalize(ctx: Context, id: str, auto_advance: bool | None = None, expand: Expand = None) -> Object:
    """Turn a draft into an open invoice, which can be paid or sent and can no longer be edited."""
    invoice = changed(invoices.get(ctx, id), auto_advance=auto_advance)
    _require_status(ctx, invoice, "finalize", "draft")
    billing.finalize(ctx, invoice)
    return expanded(ctx, invoice.shown(ctx), expand)


@endpoint("invoices.pay", "POST", f"{_ONE}/pay", MISSING, INVALID, DECLINED)
def pay(
    ctx: Context,
    id: str,
    payment_method: str | None = None,
    paid_out_of_band: bool = False,
    off_session: bool | None = None,
    expand: Expand = None,
) -> Object:
    """Charge for an invoice now, or record that it was paid outside Stripe. A draft is finalized first."""
    invoice = invoices.get(ctx, id)
    _require_status(ctx, invoice, "pay", "draft", "open", "uncollectible")
    if invoice.status == "draft":
        billing.finalize(ctx, invoice)
    if invoice.status != "paid":
        if paid_out_of_band:
            _settle_out_of_band(ctx, invoice)
        else:
            _charge(ctx, invoice, payment_method or billing.payment_method_for(ctx, invoice))
    return expanded(ctx, invoice.shown(ctx), expand)


def _settle_out_of_band(ctx: Context, invoice: Invoice) -> None:
    if invoice.payment_intent:
        cancel_intent(ctx, payment_intents.linked(ctx, invoice.payment_intent), "duplicate")
    invoice.paid_out_of_band = True
    billing.settle(ctx, invoice)


def _charge(ctx: Context, invoice: Invoice, method: str | None) -> None:
    if not method:
        refuse(ctx, f"{billing.NO_PAYMENT_METHOD} Pass payment_method.")
    intent = billing.collect(ctx, invoice, method)
    if intent.last_payment_error:
        fail_declined(ctx, intent)


@endpoint("invoices.send", "POST", f"{_ONE}/send", MISSING, INVALID)
def send(ctx: Context, id: str, expand: Expand = None) -> Object:
    """Email an invoice to its customer. A draft is finalized first."""
    invoice = invoices.get(ctx, id)
    _require_status(ctx, invoice, "send", "draft", "open", "paid", "uncollectible")
    if invoice.collection_method != "send_invoice":
        refuse(ctx, "You can only manually send an invoice if its collection method is 'send_invoice'.")
    if invoice.status == "draft":
        billing.finalize(ctx, invoice)
    billing.send(ctx, invoice)
    return expanded(ctx, invoice.shown(ctx), expand)


@endpoint("invoices.void", "POST", f"{_ONE}/void", MISSING, INVALID)
def void(ctx: Context, id: str, expand: Expand = None) -> Object:
    """Cancel a finalized invoice that is not paid. This cannot be undone."""
    invoice = invoices.get(ctx, id)
    _require_status(ctx, invoice, "void", "open", "uncollectible")
    billing.void(ctx, invoice)
    return expanded(ctx, invoice.shown(ctx), expand)


@endpoint("invoices.mark_uncollectible", "POST", f"{_ONE}/mark_uncollectible", MISSING, INVALID)
def mark_uncollectible(ctx: Context, id: str, expand: Expand = None) -> Object:
    """Write off an open invoice as a bad debt."""
    invoice = invoices.get(ctx, id)
    _require_status(ctx, invoice, "write off", "open")
    invoice.status = "uncollectible"
    invoice.auto_advance = False
    invoice.status_transitions.marked_uncollectible_at = now_s(ctx)
    shown = invoices.save(ctx, invoice, on_uncollectible)
    billing.move_subscription(ctx, invoice, {"past_due": "active"})
    return expanded(ctx, shown, expand)


@endpoint("invoices.list", "GET", _PATH, MISSING, INVALID)
def list_(
    ctx: Context,
    customer: str | None = None,
    subscription: str | None = None,
    status: InvoiceStatus | None = None,
    collection_method: CollectionMethod | None = None,
    due_date: Range = None,
    limit: Limit = 10,
    expand: Expand = None,
    **window: Unpack[ListRange],
) -> Object:
    """List invoices, newest first."""
    low, high = bounds(due_date)

    def is_due(invoice: Invoice) -> bool:
        if invoice.due_date is None:
            return due_date is None
        return (low is None or low <= invoice.due_date) and (high is None or invoice.due_date <= high)

    filters = {"subscription": subscription, "status": status, "collection_method": collection_method}
    return expanded(ctx, invoices.page(ctx, limit, window, is_due, customer=customer, **filters), expand)


@endpoint("invoices.list_lines", "GET", f"{_ONE}/lines", MISSING)
def list_lines(ctx: Context, id: str, limit: Limit = 10, expand: Expand = None, **cursors: Unpack[Cursors]) -> Object:
    """List an invoice's lines."""
    lines = invoices.get(ctx, id).shown(ctx)["lines"]
    return expanded(ctx, page_of_parts(ctx, lines, limit, cursors), expand)


@endpoint("invoice_payments.list", "GET", "/v1/invoice_payments", MISSING)
def list_payments(ctx: Context, invoice: str | None = None, limit: Limit = 10, expand: Expand = None) -> Object:
    """List an invoice's payments, which name the payment intent to refund."""
    if not invoice:
        raise NotImplementedError("Only the payments of one invoice are covered.")
    return expanded(ctx, invoices.get(ctx, invoice, "invoice").payments(), expand)


def _require_status(ctx: Context, invoice: Invoice, action: str, *allowed: str) -> None:
    if invoice.status not in allowed:
        refuse(ctx, f"You cannot {action} this invoice, because it is {invoice.status} and not {' or '.join(allowed)}.")
