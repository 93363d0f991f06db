"""Every request comes through here: read a bounded body, check the caller, run the handler on a thread, answer."""

import re
import time
from collections.abc import Callable, Mapping
from hashlib import sha256
from logging import getLogger
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from firedrill.model.values import encode
from firedrill.runner.job import new_id
from firedrill.server.messages import ApiError, ErrorReply
from firedrill.server.replica import Replica
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.operations import once
from firedrill.server.web.routes import SMALL_BODY_BYTES, ServerRoute
from firedrill.server.web.threads import HandlerThreads

JSON = "application/json"
FIXED_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff", "referrer-policy": "same-origin"}

_CORRELATION_ID = re.compile(r"[\w.-]{1,128}", re.ASCII)

ErrorPage = Callable[[Request, ApiError], Response]


class PathEndpoint:
    """Serves one path, as an ASGI app. `routes` are by method, where `*` stands for any."""

    def __init__(
        self, replica: Replica, threads: HandlerThreads, routes: Mapping[str, ServerRoute], error_page: ErrorPage
    ) -> None:
        self._replica = replica
        self._threads = threads
        self._routes = routes
        self._error_page = error_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, started = Request(scope, receive), time.monotonic()
        given = request.headers.get("x-correlation-id", "")
        request.state.correlation_id = given if _CORRELATION_ID.fullmatch(given) else new_id("corr")
        route = self._routes.get(request.method) or self._routes.get("*")
        try:
            response = await self._respond(route, request)
        except ClientDisconnect:
            return
        except ApiError as error:
            response = self._refuse(route, request, error)
        except Exception:
            getLogger("firedrill.server").exception("Request %s failed.", request.state.correlation_id)
            response = self._refuse(route, request, ApiError(500, "INTERNAL_ERROR", "The server broke. See its log."))
        added = FIXED_HEADERS | {"x-correlation-id": request.state.correlation_id}
        response.raw_headers += [(name.encode(), value.encode()) for name, value in added.items()]
        timings = self._replica.metrics.requests.labels(route.name if route else "none", response.status_code)
        timings.observe(time.monotonic() - started)
        await response(scope, receive, send)

    async def _respond(self, route: ServerRoute | None, request: Request) -> Response:
        if route is None and self._routes:
            raise ApiError(405, "METHOD_NOT_ALLOWED", f"This address takes only {', '.join(self._routes)}.")
        if route is None or (route.need != "world" and "\0" in request.scope["path"]):
            raise missing("address")
        length, at_once = request.headers.get("content-length"), route.need == "world"
        if route.max_bytes > SMALL_BODY_BYTES and not (length and int(length) <= SMALL_BODY_BYTES):
            await self._threads.run(lambda: self._authorize(route, request), at_once=at_once)  # never read a stranger's
        body = await _read(request, route.max_bytes)
        return await self._threads.run(lambda: self._serve(route, request, body), at_once=at_once)

    def _authorize(self, route: ServerRoute, request: Request) -> None:
        with self._replica.database.transaction() as tx:
            ctx = RequestContext(self._replica, tx, request)
            ctx.identify(route)
            ctx.require(route.need, request.path_params)

    def _serve(self, route: ServerRoute, request: Request, body: bytes) -> Response:
        with self._replica.database.transaction() as tx:
            ctx = RequestContext(self._replica, tx, request)
            ctx.identify(route)
            reply = perform(ctx, route, request.path_params, body, request.headers.get("idempotency-key"))
        return reply if isinstance(reply, Response) else Response(reply, media_type=route.media_type)

    def _refuse(self, route: ServerRoute | None, request: Request, error: ApiError) -> Response:
        if not (route.is_api if route else request.scope["path"].startswith("/api/")):
            response = self._error_page(request, error)
        else:
            failure = ErrorReply(error.code, error.message, request.state.correlation_id)
            response = Response(encode(failure), error.status, media_type=JSON)
        extra_headers = {
            401: ("www-authenticate", "Bearer"),
            405: ("allow", ", ".join(self._routes)),
            503: ("retry-after", "1"),
        }
        if error.status in extra_headers:
            response.headers.append(*extra_headers[error.status])
        return response


def perform(
    ctx: RequestContext, route: ServerRoute, path: Mapping[str, str], body: bytes, key: str | None
) -> Response | bytes:
    """Serve a route for a caller who has been identified."""
    ctx.require(route.need, path)

    def work() -> Any:
        return route.handler(ctx, **_arguments(ctx.request, route, path, body))

    if route.is_operation:
        return once(ctx, key, encode([route.name, path, sha256(body).digest()]), work)
    reply = work()
    return reply if isinstance(reply, Response | bytes) else encode(reply)


def _arguments(request: Request, route: ServerRoute, path: Mapping[str, str], body: bytes) -> dict[str, Any]:
    hints = route.hints
    try:
        arguments = {name: msgspec.convert(value, hints[name]) for name, value in path.items() if name in hints}
        if "query" in hints:
            arguments["query"] = from_text(dict(request.query_params), hints["query"])
        if "form" in hints:
            arguments["form"] = dict(parse_qsl(body.decode(), max_num_fields=100))
        if "body" in hints:
            raw = hints["body"] is bytes
            arguments["body"] = body if raw else msgspec.json.decode(body or b"{}", type=hints["body"])
    except (ValueError, RecursionError) as error:
        raise invalid(error) from None
    return arguments


def from_text(fields: Mapping[str, str], shape: Any) -> Any:
    """Convert a query or a form, where every value is text and an empty one is absent."""
    try:
        return msgspec.convert({name: value for name, value in fields.items() if value}, shape, strict=False)
    except ValueError as error:
        raise invalid(error) from None


def invalid(error: Exception) -> ApiError:
    return ApiError(422, "REQUEST_INVALID", f"The request is invalid: {str(error)[:500]}.")


async def _read(request: Request, limit: int) -> bytes:
    pieces, size = [], 0
    too_large = ApiError(413, "BODY_TOO_LARGE", f"The body is over the limit of {limit // 2**20:,} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for piece in request.stream():
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            raise too_large
    return b"".join(pieces)
