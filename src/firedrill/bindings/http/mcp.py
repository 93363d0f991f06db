"""The `mcp` binding speaks Streamable HTTP: stateless, with plain JSON replies, in every protocol version."""

import re
from base64 import b64encode
from copy import copy
from urllib.parse import parse_qs

from firedrill.bindings.direct import readable_call
from firedrill.bindings.gateway import Access, Gateway, key_if_required, operation_of
from firedrill.bindings.http.messages import (
    Refused,
    Request,
    Response,
    authenticated,
    error_response,
    invalid_body,
    json_response,
)
from firedrill.bindings.http.rejections import is_harmless
from firedrill.bindings.portable import portable_input
from firedrill.model.errors import Problem, did_you_mean, problem
from firedrill.model.evidence import Outcome
from firedrill.model.manifest import Operation
from firedrill.model.names import OperationRef
from firedrill.model.text import shortened
from firedrill.model.values import Json, JsonObject, NotJsonError, brief, encode
from firedrill.model.version import __version__
from firedrill.tools.contract import description_of
from firedrill.tools.schemas import inline_refs
from firedrill.tools.shapes import part

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07")
STATELESS_VERSION = "2026-07-28"
KEY = "dev.firedrill/idempotency-key"

_SERVER = {"name": "firedrill-local-world", "version": __version__}
_CAPABILITIES = {"tools": {"listChanged": False}}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}
_VERSION = "io.modelcontextprotocol/protocolVersion"
_CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_HEADER_MISMATCH = -32020
_UNSUPPORTED_VERSION = -32022


class RpcError(Exception):
    """Refuses a JSON-RPC request. `status` is the HTTP status that goes with it."""

    def __init__(self, status: int, code: int, message: str, **data: Json) -> None:
        super().__init__(message)
        self.status = status
        self.error: JsonObject = {"code": code, "message": message}
        if data:
            self.error["data"] = data

    def reply(self, id: Json = None) -> JsonObject:
        return {"jsonrpc": "2.0", "id": id, "error": self.error}

    def response(self, id: Json = None) -> Response:
        return json_response(self.status, self.reply(id))


class McpServer:
    """Serves the world's operations as MCP tools, at one path."""

    def __init__(self, gateway: Gateway, path: str) -> None:
        self._gateway = gateway
        self._path = path
        self._tools = gateway.world.tools

    def answer(self, request: Request) -> Response | None:
        if request.path != self._path:
            return None
        access = authenticated(self._gateway, request.credentials("bearer"))
        if request.method != "POST":
            if is_harmless(request):  # clients ask for a stream, and end a session, as a matter of course
                return Response(405, {"allow": "POST"}, b"")
            raise Refused(405, "METHOD_NOT_ALLOWED", f"{request.path} takes only POST.", allow="POST")
        stateless = request.header("mcp-protocol-version") not in ("", *HANDSHAKE_VERSIONS)
        try:
            document = request.json()
            if not (isinstance(document, dict | list) and document):
                raise NotJsonError("it must be a JSON-RPC message")
        except NotJsonError as error:
            status, invalid = invalid_body(request, error)
            self._record_refusal(access, request, None, invalid)
            if stateless:
                return RpcError(status, -32700, invalid.message).response()
            return error_response(status, invalid.message)
        if (scheduled := access.scheduled) and part(document, "method", str) == "notifications/cancelled":
            scheduled.cancel_calls()
        if stateless or part(part(document, "params", dict), "_meta", dict).get(_VERSION) == STATELESS_VERSION:
            return self._answer_stateless(access, request, document)
        messages = document if isinstance(document, list) else [document]
        replies = [reply for message in messages if (reply := self._handshake_reply(access, request, message))]
        if not replies:
            return Response(202, {}, b"")
        return json_response(200, replies if isinstance(document, list) else replies[0])

    def _answer_stateless(self, access: Access, request: Request, message: Json) -> Response:
        """Answer as the protocol has it since 2026: one message, whose errors have HTTP statuses of their own."""
        id = message.get("id") if isinstance(message, dict) else None
        try:
            _check_envelope(request, message)
        except RpcError as error:
            code = "VERSION_UNSUPPORTED" if error.error["code"] == _UNSUPPORTED_VERSION else "ENVELOPE_INVALID"
            self._record_refusal(access, request, message, problem(f"framework.HTTP_{code}", str(error)))
            return error.response(id)
        if _is_notification(message):
            return Response(202, {}, b"")
        try:
            result = self._result(access, request, message, stateless=True)
        except RpcError as error:
            return error.response(id)
        return json_response(200, {"jsonrpc": "2.0", "id": id, "result": result | {"resultType": "complete"}})

    def _handshake_reply(self, access: Access, request: Request, message: Json) -> JsonObject | None:
        if not isinstance(message, dict):
            return RpcError(400, -32600, "Not a JSON-RPC message.").reply()
        if _is_notification(message):
            return None
        try:
            result = self._result(access, request, message, stateless=False)
            reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": result}
        except RpcError as error:
            reply = error.reply(message.get("id"))
        return reply if "id" in message else None

    def _record_refusal(self, access: Access, request: Request, message: Json, error: Problem) -> None:
        """Record the calls that a refused request names, so that a NaN or a header cannot hide a forbidden one."""
        found = re.findall(rb'"name"\s*:\s*"([\w.-]{1,300})"', request.body)
        known = self._tools.by_any_name
        names = [name for name in map(bytes.decode, found) if name in known] or [request.header("mcp-name")]
        harmless = is_harmless(request)
        if harmless or names[0] not in known:
            self._gateway.reject("mcp", str(request), error.code, error.message, harmless=harmless)
            return
        params = part(message, "params", dict)
        for name in names:
            arguments = {}
            if params.get("name") == name:
                arguments = part(params, "arguments", dict)
            self._gateway.call(access, "mcp", known[name][0], arguments, unreadable=copy(error))

    def _result(self, access: Access, request: Request, message: JsonObject, *, stateless: bool) -> JsonObject:
        params = part(message, "params", dict)
        match message.get("method"):
            case "tools/call":
                return self._call(access, params, stateless)
            case "tools/list":
                self._gateway.note_listing(access, "mcp")
                tools = [_described(*named, stateless) for named in self._asked_for(access, request).items()]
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
        if str(params.get("name")) in self._tools.by_any_name and message.get("method") != "prompts/get":
            reason = f'There is no method {brief(message.get("method"))}. Did you mean "tools/call"?'
            self._gateway.reject("mcp", f"POST {self._path}", "framework.HTTP_ROUTE_NOT_FOUND", reason)
        raise RpcError(404, -32601, "Method not found: this server has only tools.")

    def _asked_for(self, access: Access, request: Request) -> dict[str, Operation]:
        """Return the operations that the actor is offered: of the Tools that the query names as `tool`, or of all."""
        known = self._tools
        wanted = parse_qs(request.query).get("tool", known)
        if unknown := [name for name in wanted if name not in known]:
            raise RpcError(400, -32602, f"There is no Tool {brief(unknown[0])}. The world has: {', '.join(known)}.")
        offered = self._gateway.world.actors[access.actor_id].offered_names
        return {
            name: operation
            for name, (ref, operation) in self._tools.by_safe_name.items()
            if ref.package_id in wanted and (offered is None or str(ref) in offered)
        }

    def _call(self, access: Access, params: JsonObject, stateless: bool) -> JsonObject:
        name = shortened(str(params.get("name")), 300)
        meta = params.get("_meta")
        ref, operation = self._tools.by_any_name.get(name) or (_made_up(name), None)
        key = meta.get(KEY) if isinstance(meta, dict) else None
        if key is None:
            key = key_if_required(self._gateway.world, ref)
        arguments, key, unreadable = readable_call(params.get("arguments"), key)
        if operation is not None:
            arguments = portable_input(operation).declared_arguments(arguments)
        outcome = operation_of(self._gateway.call(access, "mcp", ref, arguments, key, unreadable=unreadable)).outcome
        if operation is None:
            hint = did_you_mean(name, self._tools.by_safe_name) or ""
            raise RpcError(200, -32602, f"There is no tool {name}. {hint}".strip())
        return _tool_result(outcome, wrapped=not stateless and not _is_object(operation.output_schema))


def _is_notification(message: JsonObject) -> bool:
    return "id" not in message and message.get("method") != "tools/call"  # a call without an id is still a try


def _check_envelope(request: Request, message: Json) -> None:
    """Raise RpcError unless the version is ours, and the headers say what the message does."""
    version = request.header("mcp-protocol-version")
    if version not in ("", STATELESS_VERSION, *HANDSHAKE_VERSIONS):
        supported = [STATELESS_VERSION, *HANDSHAKE_VERSIONS]
        reason = f"MCP {version:.40} is not supported."
        raise RpcError(400, _UNSUPPORTED_VERSION, reason, supported=supported, requested=version)
    if not isinstance(message, dict):
        raise RpcError(400, -32600, "Send one JSON-RPC message in each request.")
    if _is_notification(message):
        return
    params = part(message, "params", dict)
    meta = part(params, "_meta", dict)
    if _VERSION not in meta or _CLIENT_CAPABILITIES not in meta:
        raise RpcError(400, -32602, f"params._meta needs {_VERSION} and {_CLIENT_CAPABILITIES}.")
    mirrored = {"MCP-Protocol-Version": meta[_VERSION], "Mcp-Method": message.get("method")}
    if message.get("method") == "tools/call" and "name" in params:
        mirrored["Mcp-Name"] = params["name"]
    for header, value in mirrored.items():
        encoded = f"=?base64?{b64encode(str(value).encode()).decode()}?="  # for text that a header cannot hold
        if request.headers.get(header.lower()) not in ([value], [encoded]):
            raise RpcError(400, _HEADER_MISMATCH, f"The header {header} must be sent once, as {brief(value)}.")


def _made_up(name: str) -> OperationRef:
    package_id, dot, operation_id = name.partition(".")
    if dot:
        return OperationRef(package_id, operation_id)
    return OperationRef("(unknown)", name)


def _is_object(schema: JsonObject) -> bool:
    if "$ref" in schema:
        schema = inline_refs(schema)
    return schema.get("type") == "object"


def _described(name: str, operation: Operation, stateless: bool) -> JsonObject:
    output = inline_refs(operation.output_schema)
    if not stateless and not _is_object(output):  # before 2026, structured content had to be an object
        hoisted = {key: output[key] for key in ("$schema", "$defs", "definitions") if key in output}
        result = {key: value for key, value in output.items() if key not in hoisted}
        output = hoisted | {"type": "object", "properties": {"result": result}, "required": ["result"]}
    described = {"name": name, "inputSchema": portable_input(operation).schema, "outputSchema": output}
    if description := description_of(operation):
        described["description"] = description
    return described


def _tool_result(outcome: Outcome, *, wrapped: bool) -> JsonObject:
    """Word an outcome. An error has no `structuredContent`, which clients hold to the tool's output schema."""
    if outcome.error:
        failure = {"schemaVersion": 1, "status": outcome.status, "error": outcome.error}
        return {"content": _as_text(failure), "isError": True}
    structured = {"result": outcome.value} if wrapped else outcome.value
    return {"content": _as_text(outcome.value), "structuredContent": structured}


def _as_text(value: Json) -> list[JsonObject]:
    return [{"type": "text", "text": encode(value).decode()}]
