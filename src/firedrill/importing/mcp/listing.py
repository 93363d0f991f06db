"""This module lists an MCP server's tools, and finds the service that their names describe. It calls no tool."""

import re
from collections import defaultdict
from contextlib import closing
from itertools import count

from firedrill.bindings.http.mcp import HANDSHAKE_VERSIONS, STATELESS_VERSION
from firedrill.importing.mcp.transports import ServerError, Transport
from firedrill.importing.resources import Endpoint, Family, Service, Verb
from firedrill.importing.words import is_spellable, singular, words
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.model.version import __version__
from firedrill.tools.shapes import Field, Shape, part

MAX_PAGES = 1000

_CLIENT = {"name": "firedrill", "version": __version__}
_PREFIX = "io.modelcontextprotocol/"
_STATELESS = {"protocolVersion": STATELESS_VERSION, "clientInfo": _CLIENT, "clientCapabilities": {}}
_VERBS: dict[str, Verb] = {"create": "create", "add": "create", "list": "list", "delete": "delete", "remove": "delete"}
_VERBS |= {"get": "read", "read": "read", "fetch": "read", "retrieve": "read", "update": "update", "edit": "update"}


class RequestRefused(ServerError):
    """The server's answer is an error."""


class Client:
    """Talks to a server in whichever version of the protocol it speaks."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._ids = count(1)
        self._version: str | None = None

    def greet(self) -> str:
        """Return the server's name. The handshake comes first, as older servers fall over at anything else."""
        hello = {"protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": {}, "clientInfo": _CLIENT}
        try:
            result = self._request("initialize", hello)
        except RequestRefused as first:
            return self._greet_statelessly(first)
        self._version = part(result, "protocolVersion", str)
        self._transport.send({"jsonrpc": "2.0", "method": "notifications/initialized"}, self._version)
        return part(result.get("serverInfo"), "name", str)

    def _greet_statelessly(self, first: RequestRefused) -> str:
        self._version = STATELESS_VERSION
        try:
            result = self._request("server/discover", {})
        except RequestRefused as second:
            raise ServerError(f"{first} {second} Firedrill speaks MCP up to {STATELESS_VERSION}.") from None
        return part(part(result, "_meta", dict).get(f"{_PREFIX}serverInfo"), "name", str)

    def tools(self) -> list[JsonObject]:
        tools: dict[str, JsonObject] = {}
        params: JsonObject = {}
        for _ in range(MAX_PAGES):
            page = self._request("tools/list", params)
            tools |= {tool["name"]: tool for tool in part(page, "tools", list) if part(tool, "name", str)}
            if not (cursor := page.get("nextCursor")):
                return list(tools.values())
            params = {"cursor": cursor}
        raise ServerError(f"The server's list of tools has no end after {MAX_PAGES:,} pages. Check its nextCursor.")

    def _request(self, method: str, params: JsonObject) -> JsonObject:
        if self._version == STATELESS_VERSION:
            params = params | {"_meta": {_PREFIX + name: value for name, value in _STATELESS.items()}}
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        reply = self._transport.send(message, self._version)
        if "result" not in reply:
            reason = part(reply.get("error"), "message", str) or "no reason was given"
            raise RequestRefused(f"The server refused {method}: {shortened(reason, 300).rstrip('.')}.")
        return part(reply, "result", dict)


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
