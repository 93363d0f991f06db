"""These operations serve /v1/customers."""

import re
from typing import Literal

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import endpoint, refuse, webhook
from firedrill.library.stripe.objects import Address, Customer, customers
from firedrill.library.stripe.parameters import Created, Limit, Metadata, assign, page, require_customer

on_created = webhook("customer.created")
on_updated = webhook("customer.updated")
on_deleted = webhook("customer.deleted")


@endpoint("customers.create", "POST", "/v1/customers", "INVALID_REQUEST")
def create(
    ctx: Context,
    name: str | None = None,
    email: str | None = None,
    phone: str | None = None,
    description: str | None = None,
    address: Address | Literal[""] | None = None,
    balance: int | None = None,
    metadata: Metadata = None,
) -> Object:
    """Create a customer."""
    _check_email(ctx, email)
    customer = Customer(**customers.fresh(ctx))
    assign(customer, metadata, name=name, email=email, phone=phone, description=description)
    assign(customer, None, address=address, balance=balance)
    on_created.emit(ctx, customers.save(ctx, customer))
    return customer.shown()


@endpoint("customers.retrieve", "GET", "/v1/customers/{id}", "RESOURCE_MISSING")
def retrieve(ctx: Context, id: str) -> Object:
    """Get a customer. One that was deleted has only `id` and `deleted`."""
    return customers.get(ctx, id).shown()


@endpoint("customers.update", "POST", "/v1/customers/{id}", "RESOURCE_MISSING", "INVALID_REQUEST")
def update(
    ctx: Context,
    id: str,
    name: str | None = None,
    email: str | None = None,
    phone: str | None = None,
    description: str | None = None,
    address: Address | Literal[""] | None = None,
    balance: int | None = None,
    metadata: Metadata = None,
) -> Object:
    """Change the given fields of a customer. An empty string clears one. A negative balance is credit."""
    require_customer(ctx, id, "id")
    _check_email(ctx, email)
    customer = customers.get(ctx, id)
    assign(customer, metadata, name=name, email=email, phone=phone, description=description)
    assign(customer, None, address=address, balance=balance)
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
def list_(
    ctx: Context,
    email: str | None = None,
    created: Created = None,
    limit: Limit = 10,
    starting_after: str | None = None,
    ending_before: str | None = None,
) -> Object:
    """List customers, newest first. `email` must match exactly."""
    return page(ctx, customers, limit, starting_after, ending_before, created, email=email, deleted=False)


def _check_email(ctx: Context, email: str | None) -> None:
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        refuse(ctx, f"Invalid email address: {email}", param="email", code="email_invalid")
