"""The generic API, at `/v1/tools` and `/v1/operations/…`, serves the `http` and `cli` bindings."""

from urllib.parse import unquote

from firedrill.bindings.gateway import Access, Gateway, is_key, operation_of
from firedrill.bindings.http.messages import (
    Refused,
    Request,
    Response,
    authenticated,
    error_response,
    invalid_body,
    json_response,
)
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef, is_dotted_id
from firedrill.model.values import JsonObject, NotJsonError

STATUSES = {"ok": 200, "invalid": 400, "denied": 403, "unsupported": 404, "tool_error": 422}


def is_generic_path(path: str) -> bool:
    return path == "/v1/tools" or path.startswith("/v1/operations/")


def answer_generic(gateway: Gateway, request: Request) -> Response | None:
    """List the operations, or call one by its id."""
    if not (request.path.startswith("/v1/") or request.path == "/health"):
        return None
    access = authenticated(gateway, request.credentials("bearer"))
    match request.method, request.path.split("/"):
        case "POST", ["", "v1", "operations", package_id, operation_id] if package_id and operation_id:
            return _call(gateway, access, OperationRef(unquote(package_id), unquote(operation_id)), request)
        case "GET", ["", "v1", "tools"]:
            gateway.note_listing(access, "http")
            tools = [_listed(tool) for tool in gateway.world.offered(access.actor_id)]
            return json_response(200, {"schemaVersion": 1, "tools": tools})
    raise Refused(404, "ROUTE_NOT_FOUND", f"No Tool in this world serves {request}.")


def _listed(tool: Manifest) -> JsonObject:
    shown = ("id", "description", "inputSchema", "outputSchema", "idempotency", "fidelity")
    operations = [{key: operation[key] for key in shown if key in operation} for operation in tool.operations]
    return {"id": tool.id, "version": tool.version, "operations": operations}


def _call(gateway: Gateway, access: Access, operation: OperationRef, request: Request) -> Response:
    if not is_dotted_id(str(operation)) or "." in operation.package_id:
        raise Refused(400, "PATH_INVALID", f"{request} does not name an operation: ids are in lower case.")
    try:
        arguments, key = _envelope(request)
    except NotJsonError as error:
        status, invalid = invalid_body(request, error)
        gateway.call(access, "http", operation, {}, unreadable=invalid)
        return error_response(status, invalid.message)
    entry = operation_of(gateway.call(access, "http", operation, arguments, key))
    call = entry.invocation
    outcome = entry.outcome
    reply = {"schemaVersion": 1, "callId": call.call_id, "correlationId": call.correlation_id, "outcome": outcome}
    return json_response(STATUSES[outcome.status], reply)


def _envelope(request: Request) -> tuple[JsonObject, str | None]:
    body = request.json()
    if not (isinstance(body, dict) and isinstance(body.get("arguments"), dict)):
        raise NotJsonError('it must be {"arguments": {…}}, with the operation\'s arguments inside')
    if unknown := body.keys() - {"arguments", "idempotencyKey"}:
        raise NotJsonError(f'"{min(unknown)}" is neither "arguments" nor "idempotencyKey"')
    if "idempotencyKey" in body and not is_key(body["idempotencyKey"]):
        raise NotJsonError("idempotencyKey must be a string of 1 to 255 characters")
    return body["arguments"], body.get("idempotencyKey")
