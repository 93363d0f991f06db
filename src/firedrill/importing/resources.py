"""This module describes a service, and finds its plain creates, reads, updates, deletes and lists. It never guesses."""

import re
from dataclasses import dataclass, field
from typing import Literal

from firedrill.importing.words import singular, snake, words
from firedrill.model.manifest import BodyKind
from firedrill.model.values import JsonObject
from firedrill.tools.shapes import Field, Shape

# A "put" is an update or a replace, and the description does not say which.
Verb = Literal["create", "read", "update", "replace", "put", "delete", "list"]

_PAGING = {
    "size": {"limit", "per_page", "page_size", "page_limit", "max_results", "size"},
    "offset": {"offset", "skip", "page_offset"},
    "number": {"page", "page_number"},
}
_SCALARS = {"string", "integer", "number", "boolean", "null"}
_WRAPPERS = "data", "result", "item", "record"
_ROW_SOURCES = ("read", "create", "update", "replace", "put", "list")


@dataclass
class HttpRoute:
    """Says how an endpoint is reached over HTTP."""

    method: str
    path: str
    status: int
    auths: list[JsonObject]  # empty: a bearer token


@dataclass(eq=False)
class Endpoint:
    """Describes one operation of the service, whether it came from OpenAPI or from MCP."""

    name: str
    origin: str  # `POST /pets`, or the MCP tool's name
    description: str
    arguments: dict[str, Field]
    result: Shape | None  # None: it returns nothing
    keys: list[str] = field(default_factory=list)  # the arguments that say which row, outermost first
    open_ended: bool = False  # it takes arguments that it does not name
    raw_body: BodyKind | None = None  # its body is no object, and arrives as `body`
    links_pages: bool = False  # a header says where the next page is
    route: HttpRoute | None = None
    mcp_name: str | None = None


@dataclass(eq=False)
class Family:
    """Groups the endpoints that, by their paths or names, are about one kind of thing."""

    noun: str
    members: list[tuple[Verb, Endpoint]]
    key: str  # what the argument that picks one of them is called
    parent: "Family | None" = None


@dataclass
class Service:
    """Holds everything that was read about the service to import."""

    title: str
    endpoints: list[Endpoint]
    families: list[Family]  # a parent before its children
    notes: list[str] = field(default_factory=list)  # what could not be carried over
    api_paths: str | None = None  # a regular expression for all its paths, also those that were not chosen
    hosts: list[str] = field(default_factory=list)
    base_path: str = ""


@dataclass(eq=False)
class Resource:
    """Describes a kind of thing that gets a table."""

    noun: str
    row: Shape
    key: str  # the field that tells rows apart
    parent: "Resource | None"
    depth: int  # how many arguments say where its rows are, before a row's own


@dataclass
class Plan:
    """Says how one endpoint works on a resource."""

    verb: Verb
    endpoint: Endpoint
    resource: Resource
    fields: list[str] = field(default_factory=list)  # arguments that are stored or, in a list, filtered on
    paging: dict[str, str] = field(default_factory=dict)  # the argument for "size", "offset", "number", "total"
    envelope: str | None = None  # the field of the result that holds the row, or a list's rows
    holder: str | None = None  # the argument that holds the row's fields
    renames: dict[str, str] = field(default_factory=dict)  # the row's spelling of an argument, as `to` for `To`

    @property
    def arguments(self) -> dict[str, Field]:
        """Return the endpoint's arguments, with the holder's fields in its place, and spelt as the row spells them."""
        outer = dict(self.endpoint.arguments)
        inner = outer.pop(self.holder).shape.fields if self.holder else {}
        return {self.renames.get(name, name): one for name, one in (outer | sendable(inner)).items()}

    @property
    def result(self) -> Shape | None:
        """Return what is in the envelope."""
        result = self.endpoint.result
        if result and self.envelope:
            return result.fields[self.envelope].shape
        return result

    @property
    def unhandled(self) -> list[str]:
        handled = {*self.endpoint.keys, *self.fields, *self.paging.values()}
        return [name for name in self.arguments if name not in handled]


def is_read_only(one: Field) -> bool:
    return bool(one.shape.keywords.get("readOnly"))


def sendable(fields: dict[str, Field], *, with_read_only: bool = False) -> dict[str, Field]:
    """Return the fields of an object that a caller may send.

    Callers send read-only ones where any is required, as a reference's `id` and `type` are. They need not.
    """
    fixed = {name: Field(one.shape, False) for name, one in fields.items() if is_read_only(one)}
    if with_read_only or any(fields[name].required for name in fixed):
        return fields | fixed
    return {name: one for name, one in fields.items() if name not in fixed}


def is_tag(name: str, resource: Resource) -> bool:
    """Say whether a field only names the kind of row, so that sending it asks for nothing."""
    one = resource.row.fields[name]
    return is_read_only(one) and (name == "type" or len(one.shape.choices) == 1)


def plans_of(families: list[Family]) -> dict[Endpoint, Plan]:
    resources: dict[Family | None, Resource] = {}
    for family in families:
        if resource := _resource(family, resources.get(family.parent)):
            resources[family] = resource
    addressed = {resource.row.name for family, resource in resources.items() if family and family.key} - {""}
    plans = [
        _plan(verb, endpoint, resource)
        for family, resource in resources.items()
        if family and (family.key or resource.row.name not in addressed)  # else it is a view of another table
        for verb, endpoint in family.members
    ]
    found = [plan for plan in plans if plan]
    creates = {plan.resource: plan for plan in found if plan.verb == "create"}
    for plan in found:
        if plan.verb == "put" and plan.resource in creates and _may_leave_out_a_must(plan, creates[plan.resource]):
            plan.verb = "update"
    return {plan.endpoint: plan for plan in found}


def _may_leave_out_a_must(put: Plan, create: Plan) -> bool:
    """Say whether a PUT may leave out a field that no row can lack. Then it cannot be erasing what it leaves out."""
    musts = {name for name, one in create.arguments.items() if one.required and name in create.fields}
    optional = {name for name, one in put.arguments.items() if not (one.required or is_read_only(one))}
    return bool(musts & optional)


def _resource(family: Family, parent: Resource | None) -> Resource | None:
    noun = singular(snake(family.noun, "item"))
    for verb, endpoint in sorted(family.members, key=lambda member: (*_ROW_SOURCES, "delete").index(member[0])):
        row = _rows_in(endpoint.result)[1] if verb == "list" else _row_in(endpoint.result, noun)
        if row and verb in _ROW_SOURCES and (key := _key_field(row, family.key or "id", noun)):
            return Resource(noun, row, key, parent, len(endpoint.keys) - _own_keys(verb))
    return None


def _own_keys(verb: Verb) -> int:
    return 0 if verb in ("create", "list") else 1


def _key_field(row: Shape, argument: str, noun: str) -> str | None:
    """Find the field that an argument such as `petId` means: the one of that name, or else `id`."""
    own = words(argument)
    names = {tuple(words(name)): name for name, one in row.fields.items() if one.shape.kinds.keys() & _SCALARS}
    for wanted in (own, own[1:], own[-1:], [*noun.split("_"), *own]):
        if wanted and tuple(wanted) in names:
            return names[tuple(wanted)]
    return None


def _wrapper(fields: dict[str, Field], noun: str) -> str | None:
    """Find the field that holds the row, as in `{"data": {...}}`, unless it is JSON:API's, which has its own rules."""
    named = [name for name, one in fields.items() if snake(name, "") in (*_WRAPPERS, noun) and one.shape.fields]
    is_plain = len(named) == 1 and "id" not in fields and "attributes" not in fields[named[0]].shape.fields
    return named[0] if is_plain else None


def _row_in(result: Shape | None, noun: str) -> Shape | None:
    if result and (name := _wrapper(result.fields, noun)):
        return result.fields[name].shape
    return result


def _rows_in(result: Shape | None) -> tuple[str | None, Shape | None]:
    """Find the envelope and the items of a list's result, which is an array, or an object with one array of objects."""
    if result is None:
        return None, None
    if "array" in result.kinds:
        return None, result.items
    arrays = [(name, one.shape.items) for name, one in result.fields.items() if one.shape.items.fields]
    return arrays[0] if len(arrays) == 1 else (None, None)


def _plan(verb: Verb, endpoint: Endpoint, resource: Resource) -> Plan | None:
    plan = Plan(verb, endpoint, resource)
    answers = _fill_list_plan(plan) if verb == "list" else _fill_row_plan(plan)
    opaque = endpoint.open_ended or endpoint.raw_body
    addresses = len(endpoint.keys) == resource.depth + _own_keys(verb)
    needs_more = any(plan.arguments[name].required for name in plan.unhandled)
    if answers and addresses and not (opaque or needs_more):
        return plan
    return None


def _other_arguments(plan: Plan) -> dict[str, Field]:
    return {name: one for name, one in plan.arguments.items() if name not in plan.endpoint.keys}


def _renames(plan: Plan) -> dict[str, str]:
    fields = plan.resource.row.fields
    unclaimed = {tuple(words(name)): name for name in fields if name not in plan.arguments}
    unknown = [name for name in _other_arguments(plan) if name not in fields and re.fullmatch(r"[\w-]+", name)]
    return {name: unclaimed.pop(key) for name in unknown if (key := tuple(words(name))) and key in unclaimed}


def _fill_list_plan(plan: Plan) -> bool:
    plan.renames = _renames(plan)
    free = _other_arguments(plan)
    resource = plan.resource
    plan.envelope, rows = _rows_in(plan.endpoint.result)
    plan.paging = _paging(free, resource.row)
    scalars = {name: one for name, one in free.items() if one.shape.kinds.keys() <= _SCALARS and not _is_date(one)}
    plan.fields = [name for name, one in scalars.items() if _is_field(name, one, resource)]
    return rows is not None and shows_row(rows, resource)


def _is_date(one: Field) -> bool:
    """Say whether a filter takes a date or a time, which may mean that day, or since then."""
    return str(one.shape.kinds.get("string", {}).get("format")).startswith("date")


def _fill_row_plan(plan: Plan) -> bool:
    endpoint = plan.endpoint
    resource = plan.resource
    if endpoint.result and resource.key not in endpoint.result.fields:
        plan.envelope = _wrapper(endpoint.result.fields, resource.noun)
    if plan.verb in ("read", "delete"):
        return plan.verb == "delete" or bool(plan.result and shows_row(plan.result, resource))
    if (holder := _wrapper(_other_arguments(plan), resource.noun)) and holder not in resource.row.fields:
        plan.holder = holder
        inner = endpoint.arguments[holder].shape.fields
        if any(plan.arguments.get(name) is inner[name] for name in inner.keys() & endpoint.arguments.keys()):
            return False  # one name for two arguments
    plan.renames = _renames(plan)
    stored = {name: one for name, one in _other_arguments(plan).items() if _is_field(name, one, resource)}
    is_new = plan.verb == "create"  # and the service may ignore or refuse a value for what it works out itself
    plan.fields = [name for name, one in stored.items() if not (is_new and is_read_only(one)) or is_tag(name, resource)]
    return bool(plan.fields) and (plan.result is None or shows_row(plan.result, resource))


def shows_row(result: Shape, resource: Resource) -> bool:
    """Say whether a stored row will do as this result."""
    needed = {name for name, one in result.fields.items() if one.required}
    return not result.kinds or (resource.key in result.fields and needed <= resource.row.fields.keys())


def _paging(arguments: dict[str, Field], row: Shape) -> dict[str, str]:
    numbers = [name for name, one in arguments.items() if "integer" in one.shape.kinds and name not in row.fields]
    paging = {role: name for role, known in _PAGING.items() for name in numbers if "_".join(words(name)) in known}
    if "size" not in paging or "offset" in paging:
        paging.pop("number", None)
    if "total" in arguments.keys() - row.fields.keys() and "boolean" in arguments["total"].shape.kinds:
        paging["total"] = "total"  # asks for a count, which every reply has
    return paging


def _is_field(name: str, argument: Field, resource: Resource) -> bool:
    return name in resource.row.fields and fits(argument.shape, resource.row.fields[name].shape)


def fits(given: Shape, stored: Shape, depth: int = 0) -> bool:
    """Say whether what is sent is kept as it is: a label's name is not a label."""
    if not given.kinds or not stored.kinds or depth > 3:
        return True
    kinds = {"number" if kind == "integer" and kind not in stored.kinds else kind for kind in given.kinds}
    shared = kinds & stored.kinds.keys() - {"null"}
    if "array" in shared and not fits(given.items, stored.items, depth + 1):
        return False
    if "object" in shared and stored.values is None:
        return bool(given.fields) and all(
            name in stored.fields and fits(one.shape, stored.fields[name].shape, depth + 1)
            for name, one in given.fields.items()
        )
    return bool(shared)
