"""These operations serve /v1/charges. A charge comes from confirming a payment intent."""

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import endpoint, webhook
from firedrill.library.stripe.objects import charges
from firedrill.library.stripe.parameters import Created, Expand, Limit, Metadata, assign, expanded, page

on_succeeded = webhook("charge.succeeded")
on_captured = webhook("charge.captured")
on_updated = webhook("charge.updated")
on_refunded = webhook("charge.refunded")


@endpoint("charges.retrieve", "GET", "/v1/charges/{id}", "RESOURCE_MISSING")
def retrieve(ctx: Context, id: str, expand: Expand = None) -> Object:
    """Get a charge. Expand `refunds` to see its refunds."""
    return expanded(ctx, charges.get(ctx, id).shown(), expand)


@endpoint("charges.update", "POST", "/v1/charges/{id}", "RESOURCE_MISSING")
def update(
    ctx: Context,
    id: str,
    description: str | None = None,
    receipt_email: str | None = None,
    metadata: Metadata = None,
    expand: Expand = None,
) -> Object:
    """Change the given fields of a charge. An empty string clears one."""
    charge = charges.get(ctx, id)
    assign(charge, metadata, description=description, receipt_email=receipt_email)
    charges.save_if_changed(ctx, charge, on_updated)
    return expanded(ctx, charge.shown(), expand)


@endpoint("charges.list", "GET", "/v1/charges", "RESOURCE_MISSING", "INVALID_REQUEST")
def list_(
    ctx: Context,
    customer: str | None = None,
    payment_intent: str | None = None,
    created: Created = None,
    limit: Limit = 10,
    starting_after: str | None = None,
    ending_before: str | None = None,
    expand: Expand = None,
) -> Object:
    """List charges, newest first."""
    filters = {"customer": customer, "payment_intent": payment_intent}
    return expanded(ctx, page(ctx, charges, limit, starting_after, ending_before, created, **filters), expand)
