"""These operations make the links that a customer is sent: to pay, and to manage their billing."""

from typing import Annotated, TypedDict, Unpack

from msgspec import Meta

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import INVALID, MISSING, endpoint, refuse, webhook
from firedrill.library.stripe.billing import active_price
from firedrill.library.stripe.catalog_objects import (
    AfterCompletion,
    LinkItem,
    PaymentLink,
    PortalSession,
    payment_links,
    portal_sessions,
)
from firedrill.library.stripe.collection import Cursors
from firedrill.library.stripe.expanding import declare_retrieve, expanded
from firedrill.library.stripe.parameters import Expand, Limit, Metadata, Name, changed, page_of_parts, require_customer

on_created = webhook("payment_link.created")
on_updated = webhook("payment_link.updated")
on_session_created = webhook("billing_portal.session.created")

_PATH = "/v1/payment_links"


class LinkFields(TypedDict, total=False):
    after_completion: AfterCompletion | None
    allow_promotion_codes: bool | None
    inactive_message: str | None
    metadata: Metadata


declare_retrieve(payment_links, "Get a payment link. Expand `line_items` to see what it sells.")


@endpoint("payment_links.create", "POST", _PATH, MISSING, INVALID)
def create(
    ctx: Context,
    line_items: Annotated[list[LinkItem], Meta(min_length=1, max_length=20)],
    expand: Expand = None,
    **given: Unpack[LinkFields],
) -> Object:
    """Create a page at which anyone can buy these prices."""
    currency, *others = {active_price(ctx, item.price, "line_items").currency for item in line_items}
    if others:
        refuse(ctx, "All line items must have the same currency.", param="line_items")
    link = changed(PaymentLink(**payment_links.fresh(ctx), line_items=line_items, currency=currency), **given)
    link.url = f"https://buy.stripe.com/test_{link.id.removeprefix('plink_')}"
    return expanded(ctx, payment_links.save(ctx, link, on_created), expand)


@endpoint("payment_links.update", "POST", f"{_PATH}/{{id}}", MISSING)
def update(
    ctx: Context, id: str, active: bool | None = None, expand: Expand = None, **given: Unpack[LinkFields]
) -> Object:
    """Change the given fields of a payment link. Set `active` to false to turn it off."""
    link = changed(payment_links.get(ctx, id), active=active, **given)
    return expanded(ctx, payment_links.update(ctx, link, on_updated), expand)


@endpoint("payment_links.list", "GET", _PATH, MISSING, INVALID)
def list_(
    ctx: Context, active: bool | None = None, limit: Limit = 10, expand: Expand = None, **cursors: Unpack[Cursors]
) -> Object:
    """List payment links, newest first."""
    return expanded(ctx, payment_links.page(ctx, limit, {"created": None, **cursors}, active=active), expand)


@endpoint("payment_links.list_line_items", "GET", f"{_PATH}/{{id}}/line_items", MISSING)
def list_line_items(
    ctx: Context, id: str, limit: Limit = 10, expand: Expand = None, **cursors: Unpack[Cursors]
) -> Object:
    """List what a payment link sells."""
    items = payment_links.get(ctx, id).shown_items(ctx)
    return expanded(ctx, page_of_parts(ctx, items, limit, cursors), expand)


@endpoint("portal_sessions.create", "POST", portal_sessions.url, MISSING)
def create_portal_session(ctx: Context, customer: Name, return_url: str | None = None, expand: Expand = None) -> Object:
    """Create a link that lets its holder manage this customer's subscriptions and payment methods."""
    require_customer(ctx, customer)
    new = portal_sessions.fresh(ctx)
    url = f"https://billing.stripe.com/p/session/test_{new['id'].removeprefix('bps_')}"
    session = PortalSession(**new, customer=customer, return_url=return_url, url=url)
    return expanded(ctx, portal_sessions.save(ctx, session, on_session_created), expand)
