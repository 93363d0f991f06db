"""The site, which answers all of a world's HTTP bindings at one address."""

from collections.abc import Collection

from firedrill.bindings.gateway import AccessClosed, Gateway, NoReply
from firedrill.bindings.http.messages import Refused, Request, Response, error_response, json_response
from firedrill.bindings.http.rejections import is_harmless, nearest_route
from firedrill.bindings.kinds import BINDINGS, binding_at
from firedrill.model.errors import NOT_IMPLEMENTED, RUNNER_FAILED
from firedrill.model.manifest import MAX_BODY_BYTES
from firedrill.tools.tracebacks import summary

FIXED_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}

_NO_ROUTE = {NOT_IMPLEMENTED, *(f"framework.HTTP_{code}" for code in ("ROUTE_NOT_FOUND", "PATH_INVALID"))}


class Site:
    """Turns a request into a response, with no I/O, and records each request that it refuses."""

    def __init__(self, gateway: Gateway, bindings: Collection[str]) -> None:
        self.gateway = gateway
        limits = [tool.max_body_bytes for tool in gateway.world.tools.manifests]
        self.max_body_bytes = max([MAX_BODY_BYTES, *limits])
        self._bindings = bindings
        chosen = [binding for name, binding in BINDINGS.items() if name in bindings]
        chosen.sort(key=lambda binding: not binding.path)  # so that no Tool's route takes a binding's own path
        self._handlers = [handler for binding in chosen for handler in binding.handlers(gateway)]

    def answer(self, request: Request) -> Response:
        """Return the response. Raises NoReply when a fault says that there is to be none."""
        request = request.within(self.max_body_bytes)
        try:
            response = self._route(request)
        except Refused as refusal:
            protocol = binding_at(request.path).name
            reason = self._explained(request, refusal)
            self.reject(protocol, str(request), refusal.code, reason, harmless=is_harmless(request))
            response = refusal.response
        except AccessClosed as closed:
            response = error_response(401, closed.message)
        except NoReply:
            raise
        except Exception as error:  # the request may have been a forbidden call, so it must not vanish
            self.reject("http", str(request), RUNNER_FAILED, f"Firedrill broke on {request}: {summary(error)}")
            response = error_response(500, "Firedrill broke on this request.")
        response.headers |= FIXED_HEADERS
        return response

    def reject(self, protocol: str, request: str, code: str, reason: str, *, harmless: bool = False) -> None:
        self.gateway.reject(protocol, request, code, reason, harmless=harmless)

    def _is_batch(self, request: Request) -> bool:
        if request.method != "POST" or request.path.split("/")[1:2] != ["batch"]:
            return False
        return any(tool.is_api_path(request.path) for tool in self.gateway.world.tools.values())

    def _route(self, request: Request) -> Response:
        if self._is_batch(request):
            from firedrill.bindings.http.multipart_batches import answer_batch

            if response := answer_batch(request, self.answer):
                return response
        if request.tool_ids:
            from firedrill.bindings.http.wire import answer_for_host

            return answer_for_host(self.gateway, request)
        if request.method == "GET" and request.path == "/health":
            return json_response(200, {"schemaVersion": 1, "status": "ready"})
        for handler in self._handlers:
            if (response := handler(request)) is not None:
                return response
        raise Refused(404, "ROUTE_NOT_FOUND", f"No Tool in this world serves {request}.", coded=True)

    def _explained(self, request: Request, refusal: Refused) -> str:
        """Return the refusal's reason, with the route that the request may have meant."""
        if refusal.code not in _NO_ROUTE:
            return refusal.reason
        owners: dict[str, str] = {}
        for name in (*self._bindings, *BINDINGS):
            for served in BINDINGS[name].routes(self.gateway.world.tools.manifests):
                owners.setdefault(served, name)
        if (route := nearest_route(request, owners)) is None:
            return refusal.reason
        if owners[route] in self._bindings:
            return f'{refusal.reason} Did you mean "{route}"?'
        return f'{refusal.reason} For "{route}", add {owners[route]} to the bindings, and use its URL.'
