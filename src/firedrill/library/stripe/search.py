"""These operations answer Stripe's search queries, over text, numbers and metadata."""

import re
from operator import eq, ge, gt, le, lt
from typing import Any, NamedTuple

from firedrill import Context
from firedrill.library._vendor import Object, narrowest, now_s
from firedrill.library.stripe.api import INVALID, endpoint, refuse
from firedrill.library.stripe.billing_objects import invoices, subscriptions
from firedrill.library.stripe.catalog_objects import prices, products
from firedrill.library.stripe.collection import Collection, Stored, age
from firedrill.library.stripe.expanding import expanded
from firedrill.library.stripe.objects import Charge, charges, customers, payment_intents
from firedrill.library.stripe.parameters import Expand, Limit

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CLAUSE = rf"(-?)(\w+)(?:\[({_QUOTED})\])?([:~]|[<>]=?|=)({_QUOTED}|[0-9]{{1,18}})(?:\s+((?i:AND|OR)\s+)?|$)"
_NUMBERS = "amount", "created", "total", "canceled_at"
_BY_WORDS = "name", "description"  # "one two" finds "one two three"
_ORDERS = {":": eq, "=": eq, "<": lt, "<=": le, ">": gt, ">=": ge}


class Clause(NamedTuple):
    is_negated: bool
    field: str
    key: str | None  # of the metadata
    operator: str
    value: str

    def holds(self, row: Stored) -> bool:
        return self._matches(row) != self.is_negated

    def _matches(self, row: Stored) -> bool:
        if self.field in _NUMBERS:
            number = getattr(row, self.field)
            return number is not None and _ORDERS[self.operator](number, int(self.value))
        text = _text(row, self.field) if self.key is None else row.metadata.get(self.key, "").lower()
        if self.operator == "~":
            return self.value in text
        if self.field in _BY_WORDS:
            return f" {self.value} " in f" {text} "
        return self.value == text

    def terms(self) -> list[str]:
        """Return the terms of the index that every match has."""
        if self.is_negated or self.operator not in (":", "="):
            return []
        if self.field in _NUMBERS:
            return _terms(self.field, str(int(self.value)))
        return _terms(self.field, self.value, self.key)


def _terms(field: str, text: str, key: str | None = None) -> list[str]:
    words = text.split() if field in _BY_WORDS else [text]
    return [f"{field}[{key}]:{word}" for word in words if word]


def _text(row: Stored, field: str) -> str:
    value = getattr(row, field, None)
    if field == "refunded" and isinstance(row, Charge) and not row.amount_refunded:  # "false" means refunded in part
        value = None
    return "" if value is None else str(value).lower()


def _declare(collection: Collection[Any], fields: str) -> None:
    searchable = fields.split()

    def terms_of(row: Stored) -> list[str]:
        terms = [term for field in searchable for term in _terms(field, _text(row, field))]
        return terms + [term for key, value in row.metadata.items() for term in _terms("metadata", value.lower(), key)]

    by_term = collection.table.index(terms_of, order=age)

    def search(ctx: Context, query: str, limit: Limit = 10, page: str | None = None, expand: Expand = None) -> Object:
        clauses, needs_all = _parsed(ctx, query.strip(), searchable)
        combine = all if needs_all else any

        def fits(row: Stored) -> bool:
            return not getattr(row, "deleted", False) and combine(clause.holds(row) for clause in clauses)

        cursor = None
        if page:
            row_id = collection.rows.row_id(ctx, page) or refuse(ctx, f"Invalid page: {page}", param="page")
            cursor = collection.by_age.cursor(ctx, row_id)
        needed = clauses if needs_all else []
        index, group = narrowest(ctx, collection.by_age, [(by_term, term) for one in needed for term in one.terms()])
        low, high = _created_between(ctx, needed)
        found = index.page(ctx, *group, limit=limit, where=fits, low=low, high=high, after=cursor, reverse=True)
        result = {
            "object": "search_result",
            "data": [row.shown(ctx) for row in found.rows],
            "has_more": found.has_more,
            "next_page": found.rows[-1].id if found.has_more else None,
            "url": f"{collection.url}/search",
        }
        return expanded(ctx, result, expand)

    search.__doc__ = (
        f"Search by {', '.join(searchable)} or metadata, as in {searchable[0]}:'x' AND metadata['order']:'7'. "
        "`~` for `:` matches part of a value, and `-` before a field negates. Numbers take < and >, without quotes."
    )
    endpoint(f"{collection.name}.search", "GET", f"{collection.url}/search", INVALID)(search)


def _created_between(ctx: Context, needed: list[Clause]) -> tuple[int | None, int | None]:
    """Return two times between which every match was created. The search may lag behind the clock."""
    dated = [clause for clause in needed if clause.field == "created" and not clause.is_negated]
    lows = [int(clause.value) for clause in dated if ">" in clause.operator]
    highs = [int(clause.value) for clause in dated if "<" in clause.operator]
    if lag := ctx.actor.attributes.get("stripe_search_lag_s"):
        highs.append(now_s(ctx) - lag)
    return max(lows, default=None), min(highs, default=None)


def _parsed(ctx: Context, query: str, searchable: list[str]) -> tuple[list[Clause], bool]:
    """Return a query's clauses, and whether all of them must hold."""
    if not re.search("[:~<>=]", query):
        refuse(ctx, "We were unable to parse your search query. Write a clause such as email:'x'.", param="query")
    clauses = []
    if re.fullmatch(f"(?:{_CLAUSE})+", query):
        clauses = re.findall(_CLAUSE, query)
    for _, field, *_ in clauses:
        if field not in ("metadata", *searchable):  # Stripe's others have a dot, which no clause here matches
            refuse(ctx, f"Field `{field}` is an unsupported search field for this resource.", param="query")
    if not clauses or not all(_is_covered(*clause[1:-1]) for clause in clauses):
        fields = ", ".join(searchable)
        raise NotImplementedError(f"Search covers only numbers and quoted values of {fields} and metadata.")
    joiners = {joiner.strip().upper() or "AND" for *_, joiner in clauses[:-1]}
    if len(joiners) > 1:
        refuse(ctx, "You cannot combine AND and OR in the same query.", param="query")
    return [_clause(*parts) for *parts, _ in clauses], "OR" not in joiners


def _clause(minus: str, field: str, key: str, operator: str, value: str) -> Clause:
    text = value if field in _NUMBERS else _unquoted(value).lower()
    return Clause(bool(minus), field, _unquoted(key) if key else None, operator, text)


def _is_covered(field: str, key: str, operator: str, value: str) -> bool:
    if field in _NUMBERS:
        return not key and operator in _ORDERS and value.isdecimal()
    return bool(key) == (field == "metadata") and operator in ":~" and not value.isdecimal()


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1])


_declare(customers, "email name phone created")
_declare(payment_intents, "customer status currency amount created")
_declare(charges, "customer status currency disputed refunded amount created")
_declare(products, "name description active shippable url")
_declare(prices, "product active currency lookup_key type")
_declare(
    invoices,
    "customer status subscription number currency total created receipt_number last_finalization_error_code "
    "last_finalization_error_type",
)
_declare(subscriptions, "status created canceled_at")
