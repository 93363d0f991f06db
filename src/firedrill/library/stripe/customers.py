"""These operations serve /v1/customers."""

import re
from typing import Literal, TypedDict, Unpack

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import endpoint, refuse, webhook
from firedrill.library.stripe.objects import Address, Customer, customers
from firedrill.library.stripe.parameters import Limit, ListRange, Metadata, assign, page, require_customer

on_created = webhook("customer.created")
on_updated = webhook("customer.updated")
on_deleted = webhook("customer.deleted")


class CustomerFields(TypedDict, total=False):
    name: str | None
    email: str | None
    phone: str | None
    description: str | None
    address: Address | Literal[""] | None
    balance: int | None
    metadata: Metadata


@endpoint("customers.create", "POST", "/v1/customers", "INVALID_REQUEST")
def create(ctx: Context, **given: Unpack[CustomerFields]) -> Object:
    """Create a customer."""
    _check_email(ctx, given.get("email"))
    customer = Customer(**customers.fresh(ctx))
    assign(customer, **given)
    on_created.emit(ctx, customers.save(ctx, customer))
    return customer.shown()


@endpoint("customers.retrieve", "GET", "/v1/customers/{id}", "RESOURCE_MISSING")
def retrieve(ctx: Context, id: str) -> Object:
    """Get a customer. One that was deleted has only `id` and `deleted`."""
    return customers.get(ctx, id).shown()


@endpoint("customers.update", "POST", "/v1/customers/{id}", "RESOURCE_MISSING", "INVALID_REQUEST")
def update(ctx: Context, id: str, **given: Unpack[CustomerFields]) -> Object:
    """Change the given fields of a customer. An empty string clears one. A negative balance is credit."""
    require_customer(ctx, id, "id")
    _check_email(ctx, given.get("email"))
    customer = customers.get(ctx, id)
    assign(customer, **given)
    customers.save_if_changed(ctx, customer, on_updated)
    return customer.shown()


@endpoint("customers.delete", "DELETE", "/v1/customers/{id}", "RESOURCE_MISSING")
def delete(ctx: Context, id: str) -> Object:
    """Delete a customer for good."""
    require_customer(ctx, id, "id")
    customer = customers.get(ctx, id)
    on_deleted.emit(ctx, customer.shown())
    customer.deleted = True
    return customers.save(ctx, customer)


@endpoint("customers.list", "GET", "/v1/customers", "RESOURCE_MISSING", "INVALID_REQUEST")
def list_(ctx: Context, email: str | None = None, limit: Limit = 10, **window: Unpack[ListRange]) -> Object:
    """List customers, newest first. `email` must match exactly."""
    return page(ctx, customers, limit, window, email=email, deleted=False)


def _check_email(ctx: Context, email: str | None) -> None:
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        refuse(ctx, f"Invalid email address: {email}", param="email", code="email_invalid")
