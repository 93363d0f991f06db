"""Declared routes imitate a vendor's API, through a Tool's codecs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from firedrill.bindings.direct import readable_call
from firedrill.bindings.gateway import Access, Gateway, operation_of
from firedrill.bindings.http.batches import BatchedCall, batch_of, make_calls, not_covered
from firedrill.bindings.http.bodies import body_of
from firedrill.bindings.http.credentials import caller_of, token_of
from firedrill.bindings.http.generic import STATUSES, is_generic_path
from firedrill.bindings.http.messages import Refused, Request, Response
from firedrill.bindings.http.rejections import is_probe
from firedrill.model.errors import NOT_IMPLEMENTED, Problem, problem
from firedrill.model.evidence import Outcome
from firedrill.model.manifest import Manifest, Route
from firedrill.model.names import OperationRef
from firedrill.model.paths import SEPARATOR, path_template
from firedrill.model.values import JsonObject, copy
from firedrill.tools.behavior import HandlerCrash
from firedrill.tools.context import InvalidArguments, ToolFailure
from firedrill.tools.tracebacks import summary, user_traceback
from firedrill.world.payloads import PayloadError, fields_of, payload_of

# How a decode says that the request is wrong. JavaScript has only one way to throw.
_BAD_REQUEST = (ValueError, KeyError, ToolFailure, InvalidArguments, HandlerCrash)
_OTHER_TOKEN = "requests without the world's token. Give the client FIREDRILL_HTTP_TOKEN as its key"


class Match(NamedTuple):
    """Names a declared route that fits a path, with the path's parameters."""

    tool: Manifest
    route: Route
    parameters: dict[str, str]


class DeclaredRoutes:
    """Serves the routes that the world's Tools declare, and refuses the rest of their vendors' APIs."""

    def __init__(self, gateway: Gateway, only: Collection[str] = ()) -> None:
        self._gateway = gateway
        self._is_real_host = bool(only)
        self._tools = [tool for tool in gateway.world.tools.values() if tool.manifest.http]
        if only:
            self._tools = [tool for tool in self._tools if tool.id in only]
        else:  # routes that serve rows at their own addresses would take every other Tool's paths
            self._tools = [tool for tool in self._tools if not tool.manifest.hosts_from]

    def answer(self, request: Request) -> Response | None:
        if not self._tools:
            return None
        # Only a route that spells out a path of the generic API takes it.
        is_generic = not request.tool_ids and is_generic_path(request.path)
        matches = self._on_path(request.path)
        for match in matches:
            if match.route.method == request.method and not (is_generic and match.parameters):
                return _call(self._gateway, match, request)
        if is_generic:
            return None
        vendor_route = self._vendor_route(request.path)
        if vendor_route and not is_probe(request):
            with _vendor_errors(self._gateway, vendor_route, request):
                refusal = Refused(404, "ROUTE_NOT_FOUND", not_covered(vendor_route.tool.id, str(request)).message)
                refusal.code = NOT_IMPLEMENTED
                raise refusal
        if matches:
            allowed = ", ".join(sorted({match.route.method for match in matches}))
            raise Refused(405, "METHOD_NOT_ALLOWED", f"{request.path} takes only {allowed}.", coded=True, allow=allowed)
        return None

    def _on_path(self, path: str) -> list[Match]:
        """Return the routes of any method that match, the most literal first."""
        bare = path.removesuffix("/") or "/"
        try:
            segments = [unquote(segment, errors="strict") for segment in bare.split("/")[1:]]
        except UnicodeError:
            return []
        if bare != "/" and any(not segment or SEPARATOR in segment for segment in segments):
            return []
        # Only a real API's paths may end in a slash, or hold one in a name such as a label's.
        slashed = bare != path or any("/" in segment for segment in segments)
        decoded = SEPARATOR.join(["", *segments])
        matches = []
        for tool in self._tools:
            if slashed and not tool.manifest.api_paths:
                continue
            for own_path in self._without_base(decoded, tool.manifest):
                for route in tool.routes_near(own_path.split(SEPARATOR)):
                    parameters = path_template(route.path).parameters(own_path)
                    if parameters is not None:
                        matches.append(Match(tool.manifest, route, parameters))
        return sorted(matches, key=lambda match: path_template(match.route.path).rank)

    def _without_base(self, path: str, tool: Manifest) -> list[str]:
        """Return the ways to read a decoded path as one of a Tool's routes."""
        base = tool.base_path.replace("/", SEPARATOR)
        paths = [path.removeprefix(base)] if path.startswith(base + SEPARATOR) else []
        if base and not self._is_real_host:
            paths.append(path)
        return paths

    def _vendor_route(self, path: str) -> Match | None:
        """Return any route of the Tool whose `apiPaths` hold this path, so that its codec can word the refusal."""
        owners = (tool.manifest for tool in self._tools if tool.is_api_path(path))
        return next((Match(tool, tool.http[0], {}) for tool in owners), None)


def answer_for_host(gateway: Gateway, request: Request) -> Response:
    """Answer a request that was meant for a real service, with the routes of the Tools that stand for it."""
    response = DeclaredRoutes(gateway, request.tool_ids).answer(request)
    if response is None:
        refusal = Refused(404, "ROUTE_NOT_FOUND", f"No Tool covers {request} at {request.base_url}.", coded=True)
        if not is_probe(request):
            refusal.code = NOT_IMPLEMENTED
        raise refusal
    return response


def _call(gateway: Gateway, match: Match, request: Request) -> Response:
    route = match.route
    operation = OperationRef(match.tool.id, route.operation_id)
    try:
        with _vendor_errors(gateway, match, request):
            access, headers, query = caller_of(gateway, route, request)
    except Refused as refusal:
        if not (match.tool.api_paths and (suspect := _with_unknown_token(gateway, route, request))):
            raise
        gateway.call(suspect, "http", operation, match.parameters, unreadable=not_covered(match.tool.id, _OTHER_TOKEN))
        return refusal.response
    head: JsonObject = {"routeId": route.id, "method": route.method, "pathname": request.path, "path": match.parameters}
    head |= {"query": query, "headers": headers}
    if request.tool_ids:
        head["keyPrefix"] = request.key_prefix
    try:
        with _vendor_errors(gateway, match, request):
            decoded = _decoded(gateway, match, head | {"body": body_of(request, match.tool, route)})
    except Refused as refusal:  # the agent did try this operation, so a check must be able to see it
        unreadable = problem(refusal.code, refusal.reason)
        gateway.call(access, "http", operation, _without_body(gateway, match, head), unreadable=unreadable)
        return refusal.response
    if isinstance(decoded, list):
        _doubt_if_anothers(gateway, match, request, decoded)
        reply = {"calls": make_calls(gateway, access, match.tool.id, decoded), "query": query, "headers": headers}
        return _encoded(gateway, match, request, reply, route.response.success_status)
    arguments, key, gap = decoded
    entry = operation_of(gateway.call(access, "http", operation, arguments, key, unreadable=gap))
    call: JsonObject = {"invocation": entry.invocation, "outcome": entry.outcome, "idempotency": entry.idempotency}
    call |= {"query": query, "headers": headers}
    return _encoded(gateway, match, request, call, _status(route, entry.outcome))


def _doubt_if_anothers(gateway: Gateway, match: Match, request: Request, calls: list[BatchedCall]) -> None:
    """Mark as not covered a call that names no operation of this Tool, at a path that another vendor has too."""
    others = [tool for id, tool in gateway.world.tools.items() if id != match.tool.id]
    rival = next((tool for tool in others if tool.is_api_path(request.path)), None)
    if not rival or request.tool_ids:
        return
    for call in calls:
        if call.invalid and call.operation_id == match.route.operation_id:
            call.invalid = None
            call.uncovered = f'this {request}, which may be meant for "{rival.id}". Their real hosts keep the two apart'


def _with_unknown_token(gateway: Gateway, route: Route, request: Request) -> Access | None:
    """Return whose request it probably is, unless it is a late one with a token that the world did issue."""
    access = gateway.find(token_of(gateway, route, request) or request.header("authorization").partition(" ")[2])
    if access is None:
        return gateway.anyone()
    return access if access.is_heard else None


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


def _run_codec(gateway: Gateway, match: Match, method: str, argument: JsonObject) -> Any:
    with gateway.world.lock:
        name = f"The codec of the route {match.tool.id}.{match.route.id}"
        return gateway.world.tool_host.run(match.tool.id, name, method, match.route.id, argument)


def _decoded(
    gateway: Gateway, match: Match, described: JsonObject
) -> tuple[JsonObject, str | None, Problem | None] | list[BatchedCall]:
    """Return the arguments, the idempotency key and what the Tool does not cover; or else several calls."""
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
        if isinstance(result, dict) and "calls" in result:
            return batch_of(result["calls"])
        fields = fields_of(result, "what decode returned", "arguments", "idempotencyKey", "uncovered")
        arguments, key, unreadable = readable_call(fields["arguments"], fields.get("idempotencyKey"))
        if unreadable:
            raise PayloadError(unreadable.message)
    except PayloadError as error:
        raise Refused(400, "CODEC_INVALID", f"The route {match.route.id}: {error}", coded=True) from None
    uncovered = None
    if "uncovered" in fields:
        uncovered = not_covered(match.tool.id, fields["uncovered"])
    return arguments, key, uncovered


def _without_body(gateway: Gateway, match: Match, head: JsonObject) -> JsonObject:
    """Return those arguments of an unreadable request that its URL gives."""
    if "none" in match.route.request_body:
        with suppress(Refused):
            decoded = _decoded(gateway, match, head | {"body": {"kind": "none"}})
            if isinstance(decoded, tuple):
                return decoded[0]
    return dict(match.parameters)


def _encoded(gateway: Gateway, match: Match, request: Request, call: JsonObject, usual_status: int) -> Response:
    call = copy(call | {"baseUrl": request.base_url, "pathname": request.path})
    try:
        payload = payload_of(_run_codec(gateway, match, "encode_response", call), max_bytes=match.tool.max_body_bytes)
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
