"""This module finds the service that the names of an MCP server's tools describe."""

import re
from collections import defaultdict
from contextlib import closing

from firedrill.importing.mcp.client import Client
from firedrill.importing.mcp.transports import ServerError, Transport
from firedrill.importing.resources import Endpoint, Family, Service, Verb
from firedrill.importing.words import is_spellable, singular, words
from firedrill.model.values import JsonObject
from firedrill.tools.shapes import Field, Shape, part

_VERBS: dict[str, Verb] = {"create": "create", "add": "create", "list": "list", "delete": "delete", "remove": "delete"}
_VERBS |= {"get": "read", "read": "read", "fetch": "read", "retrieve": "read", "update": "update", "edit": "update"}


def service_at(transport: Transport) -> Service:
    with closing(transport):
        client = Client(transport)
        name = client.greet()
        tools = client.tools()
    if not tools:
        raise ServerError("The server lists no tools, so there is nothing to import.")
    groups: dict[str, list[tuple[Verb, Endpoint]]] = defaultdict(list)
    endpoints = [_endpoint(tool) for tool in tools]
    for endpoint in endpoints:
        if meaning := _meaning(endpoint.name):
            groups[meaning[1]].append((meaning[0], endpoint))
    families = [family for noun, members in groups.items() if (family := _family(noun, members))]
    notes = [f"{one.origin} is not a name that MCP allows, so it is changed." for one in endpoints if not one.mcp_name]
    return Service(name, endpoints, families, notes)


def _endpoint(tool: JsonObject) -> Endpoint:
    name = tool["name"]
    arguments = Shape(part(tool, "inputSchema", dict))
    mcp_name = name if re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name) else None
    return Endpoint(
        name=name,
        origin=name,
        description=part(tool, "description", str),
        arguments=arguments.fields,
        result=Shape(part(tool, "outputSchema", dict)),
        open_ended=not arguments.fields and bool(arguments.keywords.get("additionalProperties")),
        mcp_name=mcp_name,
    )


def _meaning(name: str) -> tuple[Verb, str] | None:
    """Split a name such as `create_note` or `crm_get_contact` into its one verb and its noun."""
    verbs = [word for word in words(name) if word in _VERBS]
    noun = [word for word in words(name) if word not in _VERBS]
    if len(verbs) == 1 and noun:
        return _VERBS[verbs[0]], singular("_".join(noun))
    return None


def _family(noun: str, members: list[tuple[Verb, Endpoint]]) -> Family | None:
    """Return the family of a noun that has a read and one more verb. A lone `get_weather` is no table."""
    verbs = dict(members)
    if "read" not in verbs or len(verbs) < 2 or len(verbs) < len(members) or not (keys := _keys(verbs["read"], noun)):
        return None
    for verb, endpoint in members:
        wanted = keys[:-1] if verb in ("create", "list") else keys
        endpoint.keys = [key for key in wanted if key in endpoint.arguments and endpoint.arguments[key].required]
    _assume_results(verbs, keys[-1], noun)
    return Family(noun, members, keys[-1])


def _keys(read: Endpoint, noun: str) -> list[str]:
    """Return the arguments that find a row, with the row's own last."""
    required = [name for name, field in read.arguments.items() if field.required]
    own = [name for name in required if words(name)[:1] in (["id"], noun.split("_")[-1:], noun.split("_")[:1])]
    if len(required) == 1:
        own = required
    if len(own) != 1 or not all(map(is_spellable, required)):
        return []
    return [*(name for name in required if name not in own), *own]


def _assume_results(verbs: dict[Verb, Endpoint], key: str, noun: str) -> None:
    """Give result shapes to a server that describes none: a row is its key and what create and update take."""
    writers = [verbs[verb] for verb in ("update", "create") if verb in verbs]
    if not writers or any(endpoint.result and endpoint.result.fields for endpoint in (verbs["read"], *writers)):
        return
    fields = {key: verbs["read"].arguments[key]} | {k: f for one in writers for k, f in one.arguments.items()}
    row = Shape({"type": "object", "$name": noun, "additionalProperties": False})
    row.fields = {name: Field(field.shape, False) for name, field in fields.items()}
    rows = Shape({"type": "array"})
    rows.items = row
    for verb, endpoint in verbs.items():
        if not (endpoint.result and endpoint.result.fields):
            endpoint.result = rows if verb == "list" else row
