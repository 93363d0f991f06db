"""Declared routes imitate a vendor's API, through a Tool's codecs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from firedrill.bindings.direct import readable_call
from firedrill.bindings.gateway import Access, Gateway, operation_of
from firedrill.bindings.http.generic import STATUSES, is_generic_path
from firedrill.bindings.http.messages import TOO_LARGE, Refused, Request, Response
from firedrill.bindings.http.routing import Match, Routes, caller, form_fields
from firedrill.model.errors import NOT_IMPLEMENTED, Problem, problem
from firedrill.model.evidence import Outcome
from firedrill.model.manifest import Route
from firedrill.model.names import OperationRef
from firedrill.model.values import JsonObject, copy, parse
from firedrill.tools.behavior import HandlerCrash
from firedrill.tools.context import InvalidArguments, ToolFailure
from firedrill.tools.tracebacks import summary, user_traceback
from firedrill.world.payloads import PayloadError, fields_of, payload_of

# How a decode says that the request is wrong. JavaScript has only one way to throw.
_BAD_REQUEST = (ValueError, KeyError, ToolFailure, InvalidArguments, HandlerCrash)
_OTHER_TOKEN = "requests without the world's token. Give the client FIREDRILL_HTTP_TOKEN as its key"


class DeclaredRoutes:
    """Serves the routes that the world's Tools declare, and refuses the rest of their vendors' APIs."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._routes = Routes(tool.manifest for tool in gateway.world.tools.values())

    def answer(self, request: Request) -> Response | None:
        is_generic = is_generic_path(request.path)  # only a route that spells such a path out takes it
        matches = self._routes.on_path(request.path)
        for match in matches:
            if match.route.method == request.method and not (is_generic and match.parameters):
                return _call(self._gateway, match, request)
        if is_generic:
            return None
        if vendor_route := self._routes.vendor_route(request.path):
            with _vendor_errors(self._gateway, vendor_route, request):
                refusal = Refused(404, "ROUTE_NOT_FOUND", _uncovered(vendor_route, str(request)).message)
                refusal.code = NOT_IMPLEMENTED
                raise refusal
        if matches:
            allowed = ", ".join(sorted({match.route.method for match in matches}))
            raise Refused(405, "METHOD_NOT_ALLOWED", f"{request.path} takes only {allowed}.", coded=True, allow=allowed)
        return None


def _call(gateway: Gateway, match: Match, request: Request) -> Response:
    route, operation = match.route, OperationRef(match.tool.id, match.route.operation_id)
    try:
        with _vendor_errors(gateway, match, request):
            access, headers, query = caller(gateway, route, request)
    except Refused as refusal:
        if not (match.tool.api_paths and (suspect := _with_unknown_token(gateway, request))):
            raise
        gateway.call(suspect, "http", operation, match.parameters, unreadable=_uncovered(match, _OTHER_TOKEN))
        return refusal.response
    head: JsonObject = {"routeId": route.id, "method": route.method, "pathname": request.path, "path": match.parameters}
    head |= {"query": query, "headers": headers}
    try:
        with _vendor_errors(gateway, match, request):
            arguments, key, gap = _decoded(gateway, match, head | {"body": _body(route, request)})
    except Refused as refusal:  # the agent did try this operation, so a check must be able to see it
        unreadable = problem(refusal.code, refusal.reason)
        gateway.call(access, "http", operation, _without_body(gateway, match, head), unreadable=unreadable)
        return refusal.response
    entry = operation_of(gateway.call(access, "http", operation, arguments, key, unreadable=gap))
    call = {"invocation": entry.invocation, "outcome": entry.outcome, "idempotency": entry.idempotency, "query": query}
    return _encoded(gateway, match, request, call, _status(route, entry.outcome))


def _uncovered(match: Match, what: object) -> Problem:
    """Word a refusal that makes the attempt inconclusive, since the real service might have done what was asked."""
    return problem(NOT_IMPLEMENTED, f'The Tool "{match.tool.id}" does not cover {what}.')


def _with_unknown_token(gateway: Gateway, request: Request) -> Access | None:
    """Return whose request it probably is, unless it is a late one with a token that the world did issue."""
    access = gateway.find(request.header("authorization").partition(" ")[2])
    if access is None:
        return gateway.anyone()
    return access if access.holds else None


@contextmanager
def _vendor_errors(gateway: Gateway, match: Match, request: Request) -> Iterator[None]:
    """Let a Tool with `apiPaths` encode the block's refusals, since an SDK reads only its own service's errors."""
    try:
        yield
    except Refused as refusal:
        if match.tool.api_paths:
            status = {401: "denied", 404: "unsupported"}.get(refusal.response.status, "invalid")
            outcome = {"status": status, "error": problem(refusal.code, refusal.reason)}
            refusal.response = _encoded(gateway, match, request, {"outcome": outcome}, refusal.response.status)
        raise


def _body(route: Route, request: Request) -> JsonObject:
    allowed = [route.request_body] if isinstance(route.request_body, str) else route.request_body
    media_type = request.header("content-type").partition(";")[0].strip().lower()
    is_json = media_type == "application/json" or media_type.endswith("+json")
    if request.is_too_large:
        raise Refused(413, "BODY_TOO_LARGE", TOO_LARGE, coded=True)
    try:
        if not request.body and "none" in allowed:
            return {"kind": "none"}
        if is_json and "json" in allowed:
            return {"kind": "json", "value": parse(request.body)}
        if media_type == "application/x-www-form-urlencoded" and "form" in allowed:
            return {"kind": "form", "value": form_fields(request.body.decode())}
        if "text" in allowed:
            return {"kind": "text", "value": request.body.decode()}
    except ValueError as error:
        raise Refused(400, "BODY_INVALID", f"The body is invalid: {error}.", coded=True) from None
    if allowed == ["none"]:
        raise Refused(400, "BODY_NOT_ALLOWED", f"{request} takes no body.", coded=True)
    kinds = " or ".join(allowed)
    reason = f"{request} takes a body of kind {kinds}, and its Content-Type is {media_type or 'missing'}."
    raise Refused(415, "CONTENT_TYPE_UNSUPPORTED", reason, coded=True)


def _run_codec(gateway: Gateway, match: Match, method: str, argument: JsonObject) -> Any:
    with gateway.world.lock:
        name = f"The codec of the route {match.tool.id}.{match.route.id}"
        return gateway.world.tool_host.run(match.tool.id, name, method, match.route.id, argument)


def _decoded(gateway: Gateway, match: Match, described: JsonObject) -> tuple[JsonObject, str | None, Problem | None]:
    """Return the arguments, the idempotency key, and what the request asks for that the Tool does not cover."""
    try:
        result = _run_codec(gateway, match, "decode_request", described)
    except Exception as error:
        reason = f"The request was not understood: {summary(error)}"
        refusal = Refused(400, "REQUEST_MAPPING_FAILED", reason, coded=True)
        if not isinstance(error, _BAD_REQUEST):  # the Tool is at fault, and the evidence must not blame the agent
            refusal.code = "framework.HTTP_CODEC_INVALID"
            refusal.reason = f"The decode of the route {match.route.id} crashed.\n{user_traceback(error)}"
        raise refusal from None
    try:
        fields = fields_of(result, "what decode returned", "arguments", "idempotencyKey", "uncovered")
        arguments, key, unreadable = readable_call(fields["arguments"], fields.get("idempotencyKey"))
        if unreadable:
            raise PayloadError(unreadable.message)
    except PayloadError as error:
        raise Refused(400, "CODEC_INVALID", f"The route {match.route.id}: {error}", coded=True) from None
    return arguments, key, _uncovered(match, fields["uncovered"]) if "uncovered" in fields else None


def _without_body(gateway: Gateway, match: Match, head: JsonObject) -> JsonObject:
    """Return those arguments of an unreadable request that its URL gives."""
    if "none" in match.route.request_body:
        with suppress(Refused):
            return _decoded(gateway, match, head | {"body": {"kind": "none"}})[0]
    return dict(match.parameters)


def _encoded(gateway: Gateway, match: Match, request: Request, call: JsonObject, usual_status: int) -> Response:
    call = copy(call | {"baseUrl": request.base_url, "pathname": request.path})
    try:
        payload = payload_of(_run_codec(gateway, match, "encode_response", call))
        status = payload.status or usual_status
        if payload.body and status in (204, 205):
            raise PayloadError(f"status {status} cannot have a body")
    except Exception as error:
        reason = f"The route {match.route.id} ran, and then could not encode its response: {summary(error)}"
        raise Refused(500, "RESPONSE_MAPPING_FAILED", reason, coded=True) from None
    return Response(status, payload.headers, payload.body)


def _status(route: Route, outcome: Outcome) -> int:
    if outcome.error is None:
        return route.response.success_status
    if outcome.status != "tool_error":
        return STATUSES[outcome.status]
    return next((error.status for error in route.response.errors if f"tool.{error.code}" == outcome.error.code), 500)
