"""The `mcp` binding speaks Streamable HTTP: stateless, with plain JSON replies, in every protocol version."""

import re
from copy import copy
from functools import cached_property
from typing import Any

from firedrill.bindings.direct import readable_call
from firedrill.bindings.gateway import Access, Gateway, key_if_required, operation_of
from firedrill.bindings.http.messages import TOO_LARGE, Request, Response, authenticated, error_response, json_response
from firedrill.model.errors import problem
from firedrill.model.evidence import Outcome
from firedrill.model.manifest import Operation
from firedrill.model.names import OperationRef
from firedrill.model.text import shortened
from firedrill.model.values import Json, JsonObject, NotJsonError, encode, parse
from firedrill.model.version import __version__
from firedrill.tools.contract import safe_names
from firedrill.tools.schemas import inline_refs

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07")
STATELESS_VERSION = "2026-07-28"
KEY = "dev.firedrill/idempotency-key"

_SERVER = {"name": "firedrill-local-world", "version": __version__}
_CAPABILITIES = {"tools": {"listChanged": False}}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.error = {"code": code, "message": message}


def rpc_refusal(status: int, code: int, message: str, **data: Json) -> Response:
    error = {"code": code, "message": message} | ({"data": data} if data else {})
    return json_response(status, {"jsonrpc": "2.0", "id": None, "error": error})


class McpServer:
    """Serves the world's operations as MCP tools, at one path."""

    def __init__(self, gateway: Gateway, path: str) -> None:
        self._gateway = gateway
        self._path = path

    @cached_property
    def _listed(self) -> dict[str, tuple[OperationRef, Operation]]:
        return safe_names(tool.manifest for tool in self._gateway.world.tools.values())

    @cached_property
    def _callable(self) -> dict[str, tuple[OperationRef, Operation]]:
        """Return the operations by their listed names, their dotted ids and their declared aliases."""
        pairs = self._listed.values()
        return {str(p[0]): p for p in pairs} | {p[1].mcp.name: p for p in pairs if p[1].mcp} | self._listed

    def answer(self, request: Request) -> Response | None:
        if request.path != self._path:
            return None
        access = authenticated(self._gateway, request.credentials("bearer"))
        if request.method != "POST":  # clients probe for a stream, and end a session, as a matter of course
            return Response(405, {"allow": "POST"}, b"")
        version = request.header("mcp-protocol-version")
        if version and version not in (STATELESS_VERSION, *HANDSHAKE_VERSIONS):
            supported = [STATELESS_VERSION, *HANDSHAKE_VERSIONS]
            self._record_unreadable(access, request, "VERSION_UNSUPPORTED", f"MCP {version:.40} is not supported.")
            return rpc_refusal(400, -32022, "Unsupported protocol version.", supported=supported, requested=version)
        try:
            document = None if request.is_too_large else parse(request.body)
            if not (isinstance(document, dict | list) and document):
                raise NotJsonError("it must be a JSON-RPC message")
        except NotJsonError as error:
            status, reason = (413, TOO_LARGE) if request.is_too_large else (400, f"The body is invalid: {error}.")
            self._record_unreadable(access, request, "BODY_INVALID", reason)
            return error_response(status, reason)
        messages = document if isinstance(document, list) else [document]
        stateless = version == STATELESS_VERSION
        replies = [reply for message in messages if (reply := self._reply(access, message, stateless))]
        if not replies:
            return Response(202, {}, b"")
        return json_response(200, replies if isinstance(document, list) else replies[0])

    def _record_unreadable(self, access: Access, request: Request, code: str, reason: str) -> None:
        """Record the calls whose names are in an unreadable request, so that a NaN cannot hide a forbidden one."""
        error = problem(f"framework.HTTP_{code}", reason)
        found = re.findall(rb'"name"\s*:\s*"([\w.-]{1,300})"', request.body)
        names = [name for name in map(bytes.decode, found) if name in self._callable] or [request.header("mcp-name")]
        if names[0] not in self._callable:
            self._gateway.reject("mcp", str(request), error.code, reason)
            return
        for name in names:
            self._gateway.call(access, "mcp", self._callable[name][0], {}, unreadable=copy(error))

    def _reply(self, access: Access, message: Json, stateless: bool) -> JsonObject | None:
        if not isinstance(message, dict):
            return {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Not a JSON-RPC message."}}
        method, params = message.get("method"), message.get("params")
        if "id" not in message and method != "tools/call":  # a call without an id was tried all the same
            return None
        reply: JsonObject = {"jsonrpc": "2.0", "id": message.get("id")}
        try:
            reply["result"] = self._result(access, method, params if isinstance(params, dict) else {}, stateless)
            if stateless:
                reply["result"]["resultType"] = "complete"
        except RpcError as error:
            reply["error"] = error.error
        return reply if "id" in message else None

    def _result(self, access: Access, method: Json, params: JsonObject, stateless: bool) -> JsonObject:
        match method:
            case "tools/call":
                return self._call(access, params, stateless)
            case "tools/list":
                self._gateway.note_listing(access, "mcp")
                tools = [_described(name, operation, stateless) for name, (_, operation) in self._listed.items()]
                return {"tools": tools} | (_UNCACHED if stateless else {})
            case "initialize":
                wanted = params.get("protocolVersion")
                version = wanted if wanted in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
                return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
            case "server/discover":
                about = {"capabilities": _CAPABILITIES, "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER}}
                return {"supportedVersions": [STATELESS_VERSION]} | about | _UNCACHED
            case "ping":
                return {}
        raise RpcError(-32601, "Method not found: this server has only tools.")

    def _call(self, access: Access, params: JsonObject, stateless: bool) -> JsonObject:
        name, meta = shortened(str(params.get("name")), 300), params.get("_meta")
        ref, operation = self._callable.get(name) or (_made_up(name), None)
        key = meta.get(KEY) if isinstance(meta, dict) else None
        key = key_if_required(self._gateway.world, ref) if key is None else key
        arguments, key, unreadable = readable_call(params.get("arguments"), key)
        outcome = operation_of(self._gateway.call(access, "mcp", ref, arguments, key, unreadable=unreadable)).outcome
        if operation is None:
            raise RpcError(-32602, f"There is no tool {name}.")
        return _tool_result(outcome, wrapped=not stateless and not _is_object(operation.output_schema))


def _made_up(name: str) -> OperationRef:
    package_id, dot, operation_id = name.partition(".")
    return OperationRef(package_id, operation_id) if dot else OperationRef("(unknown)", name)


def _is_object(schema: JsonObject) -> bool:
    return (inline_refs(schema) if "$ref" in schema else schema).get("type") == "object"


def _described(name: str, operation: Operation, stateless: bool) -> JsonObject:
    output = inline_refs(operation.output_schema)
    if not stateless and not _is_object(output):  # before 2026, structured content had to be an object
        hoisted = {key: output[key] for key in ("$schema", "$defs", "definitions") if key in output}
        result = {key: value for key, value in output.items() if key not in hoisted}
        output = hoisted | {"type": "object", "properties": {"result": result}, "required": ["result"]}
    description = (operation.mcp and operation.mcp.description) or operation.description
    arguments: JsonObject = {"properties": {}} | inline_refs(operation.input_schema) | {"type": "object"}
    described = {"name": name, "inputSchema": arguments, "outputSchema": output}
    return described | {"description": description} if description else described


def _tool_result(outcome: Outcome, *, wrapped: bool) -> JsonObject:
    value: Any = outcome.value
    if outcome.error:
        value = {"schemaVersion": 1, "status": outcome.status, "error": outcome.error}
    result = {"content": [{"type": "text", "text": encode(value).decode()}]}
    if outcome.error:
        return result | {"structuredContent": value, "isError": True}
    return result | {"structuredContent": {"result": value} if wrapped else value}
