"""This module greets an MCP server and lists its tools. It calls none of them."""

from itertools import count

from firedrill.bindings.http.mcp import HANDSHAKE_VERSIONS, STATELESS_VERSION
from firedrill.importing.mcp.transports import ServerError, Transport
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.model.version import __version__
from firedrill.tools.shapes import part

MAX_PAGES = 1000

_CLIENT = {"name": "firedrill", "version": __version__}
_PREFIX = "io.modelcontextprotocol/"
_STATELESS = {"protocolVersion": STATELESS_VERSION, "clientInfo": _CLIENT, "clientCapabilities": {}}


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
