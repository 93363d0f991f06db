"""Every request comes through here, to be routed by its method, timed, and answered even if it fails."""

import re
import time
from collections.abc import Callable, Mapping
from logging import getLogger

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from firedrill.model.values import encode
from firedrill.runner.job import new_id
from firedrill.server.messages import ApiError, ErrorReply
from firedrill.server.replica import Replica
from firedrill.server.web.context import missing
from firedrill.server.web.dispatch import Dispatcher
from firedrill.server.web.routes import ServerRoute

JSON = "application/json"
FIXED_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff", "referrer-policy": "same-origin"}

_CORRELATION_ID = re.compile(r"[\w.-]{1,128}", re.ASCII)

ErrorPage = Callable[[Request, ApiError], Response]


class PathEndpoint:
    """Serves one path, as an ASGI app. `routes` are by method, where `*` stands for any."""

    def __init__(
        self, replica: Replica, dispatcher: Dispatcher, routes: Mapping[str, ServerRoute], error_page: ErrorPage
    ) -> None:
        self._replica = replica
        self._dispatcher = dispatcher
        self._routes = routes
        self._error_page = error_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        started = time.monotonic()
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
        route_name = route.name if route else "none"
        timings = self._replica.metrics.requests.labels(route_name, response.status_code)
        timings.observe(time.monotonic() - started)
        await response(scope, receive, send)

    async def _respond(self, route: ServerRoute | None, request: Request) -> Response:
        if route is None and self._routes:
            raise ApiError(405, "METHOD_NOT_ALLOWED", f"This address takes only {', '.join(self._routes)}.")
        if route is None or (route.need != "world" and "\0" in request.scope["path"]):
            raise missing("address")
        return await self._dispatcher.serve(route, request)

    def _refuse(self, route: ServerRoute | None, request: Request, error: ApiError) -> Response:
        is_api = route.is_api if route else request.scope["path"].startswith("/api/")
        if not is_api:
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
