"""These operations answer Stripe's search queries, over text, numbers and metadata."""

import re
from collections.abc import Callable
from operator import eq, ge, gt, le, lt
from typing import Any

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.stripe.api import endpoint, refuse
from firedrill.library.stripe.objects import Collection, charges, customers, payment_intents
from firedrill.library.stripe.parameters import Expand, Limit, expanded

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CLAUSE = rf"(-?)(\w+)(?:\[({_QUOTED})\])?([:~]|[<>]=?|=)({_QUOTED}|[0-9]{{1,18}})(?:\s+(AND\s+|OR\s+)?|$)"
_NUMBERS = "amount", "created"
_ORDERS = {":": eq, "=": eq, "<": lt, "<=": le, ">": gt, ">=": ge}


def _declare(collection: Collection[Any], *searchable: str) -> None:
    def search(ctx: Context, query: str, limit: Limit = 10, page: str | None = None, expand: Expand = None) -> Object:
        if not (page or "0").isdecimal():
            refuse(ctx, f"Invalid page: {page}", param="page")
        matches = _parsed(ctx, query.strip(), searchable)
        start = int(page or 0)
        shown = (row.shown() for row in collection.newest_first(ctx))
        found = [item for item in shown if not item.get("deleted") and matches(item)][start:]
        more = len(found) > limit
        result = {"object": "search_result", "data": found[:limit], "has_more": more, "url": f"{collection.url}/search"}
        next_page = str(start + limit) if more else None
        return expanded(ctx, result | {"next_page": next_page}, expand)

    search.__doc__ = (
        f"Search by {', '.join(searchable)} or metadata, as in {searchable[0]}:'x' AND metadata['order']:'7'. "
        "`~` for `:` matches part of a value, and `-` before a field negates. Numbers take < and >, without quotes."
    )
    operation = f"{collection.table.namespace}.search"
    endpoint(operation, "GET", f"{collection.url}/search", "INVALID_REQUEST")(search)


def _parsed(ctx: Context, query: str, searchable: tuple[str, ...]) -> Callable[[Object], bool]:
    clauses = []
    if re.fullmatch(f"(?:{_CLAUSE})+", query):
        clauses = re.findall(_CLAUSE, query)
    for _, field, *_ in clauses:
        if field not in ("metadata", *searchable):  # Stripe's others have a dot, which no clause here matches
            refuse(ctx, f"Field `{field}` is an unsupported search field for this resource.", param="query")
    if not clauses or not all(_is_covered(*clause[1:-1]) for clause in clauses):
        fields = ", ".join(searchable)
        raise NotImplementedError(f"Search covers only numbers and quoted values of {fields} and metadata.")
    joiners = {joiner.strip() or "AND" for *_, joiner in clauses[:-1]}
    if len(joiners) > 1:
        refuse(ctx, "You cannot combine AND and OR in the same query.", param="query")
    combine = any if "OR" in joiners else all
    return lambda shown: combine(_holds(shown, *clause) != bool(minus) for minus, *clause, _ in clauses)


def _is_covered(field: str, key: str, operator: str, value: str) -> bool:
    if field in _NUMBERS:
        return not key and operator in _ORDERS and value.isdecimal()
    return bool(key) == (field == "metadata") and operator in ":~" and not value.isdecimal()


def _holds(shown: Object, field: str, key: str, operator: str, written: str) -> bool:
    if field in _NUMBERS:
        return bool(_ORDERS[operator](shown[field], int(written)))
    value = shown[field].get(_unquoted(key)) if key else shown[field]
    if field == "refunded" and not shown["amount_refunded"]:  # to Stripe, "false" means refunded in part
        value = None
    text = "" if value is None else str(value).lower()
    wanted = _unquoted(written).lower()
    if operator == "~":
        return wanted in text
    # Stripe matches a name by its words: "one two" finds "one two three".
    if field == "name":
        return f" {wanted} " in f" {text} "
    return wanted == text


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1])


_declare(customers, "email", "name", "phone", "created")
_declare(payment_intents, "customer", "status", "currency", *_NUMBERS)
_declare(charges, "customer", "status", "currency", "disputed", "refunded", *_NUMBERS)
