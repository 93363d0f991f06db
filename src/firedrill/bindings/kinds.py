"""The bindings, which are the ways in which an agent can reach its world. Each is one class, listed in `BINDINGS`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from firedrill.model.manifest import Manifest
from firedrill.model.places import Place

if TYPE_CHECKING:  # every command reads this module, and few of them serve HTTP
    from firedrill.bindings.gateway import Gateway
    from firedrill.bindings.http.messages import RequestHandler, Response


class BindingKind:
    """A binding that is served over HTTP, and gives the agent a URL and a token. A subclass overrides what differs."""

    name: ClassVar[str]  # in a target's `bindings`
    usage: ClassVar[str]  # how an agent uses it, for the report of one that made no call
    listens: ClassVar[bool] = True
    path: ClassVar[str] = ""  # a path of its own below the listener's URL

    def validate(self, target_kind: str, at: Place) -> None:
        """Report it if a target of this kind cannot use the binding."""

    def variables(self, base_url: str = "", token: str = "") -> dict[str, str]:
        """Return the environment that tells an agent where its world is."""
        if not self.listens:
            return {}
        return {self.url_variable: base_url + self.path, self.token_variable: token}

    @property
    def url_variable(self) -> str:
        return f"FIREDRILL_{self.name.upper()}_URL"

    @property
    def token_variable(self) -> str:
        return f"FIREDRILL_{self.name.upper()}_TOKEN"

    def handlers(self, gateway: "Gateway") -> list["RequestHandler"]:
        """Return what it serves. Each request is offered to them in turn."""
        return []

    def routes(self, tools: Sequence[Manifest]) -> list[str]:
        """List what it serves, such as `POST /mcp`, to suggest for a request that just misses one."""
        return []

    def refuse_host(self, reason: str) -> "Response":
        """Render the answer to a request with a foreign Host or Origin."""
        from firedrill.bindings.http.messages import error_response

        return error_response(421, reason)


class DirectBinding(BindingKind):
    """Lets an agent call the world as functions, with no listener."""

    name = "direct"
    usage = "request.binding"
    listens = False

    def validate(self, target_kind: str, at: Place) -> None:
        if target_kind in ("command", "http"):
            message = f"a target of the kind {target_kind} runs in another process, out of the direct binding's reach"
            at.error(message, "Use http, mcp or cli.")


class CliBinding(BindingKind):
    """Lets an agent call the world with `firedrill world call`."""

    name = "cli"
    usage = "firedrill world call"

    def handlers(self, gateway: "Gateway") -> list["RequestHandler"]:
        from firedrill.bindings.http.generic import answer_generic

        return [partial(answer_generic, gateway)]

    def routes(self, tools: Sequence[Manifest]) -> list[str]:
        calls = [f"POST /v1/operations/{tool.id}/{operation.id}" for tool in tools for operation in tool.operations]
        return ["GET /v1/tools", *calls]


class HttpBinding(CliBinding):
    """Serves the Tools' own routes, besides the generic API that the `cli` binding has."""

    name = "http"
    usage = "FIREDRILL_HTTP_URL with FIREDRILL_HTTP_TOKEN"

    def handlers(self, gateway: "Gateway") -> list["RequestHandler"]:
        from firedrill.bindings.http.wire import DeclaredRoutes

        return [DeclaredRoutes(gateway).answer, *super().handlers(gateway)]

    def routes(self, tools: Sequence[Manifest]) -> list[str]:
        return [f"{route.method} {route.path}" for tool in tools for route in tool.http] + super().routes(tools)


class McpBinding(BindingKind):
    """Serves the world's operations as MCP tools."""

    name = "mcp"
    usage = "FIREDRILL_MCP_URL with FIREDRILL_MCP_TOKEN"
    path = "/mcp"

    def handlers(self, gateway: "Gateway") -> list["RequestHandler"]:
        from firedrill.bindings.http.mcp import McpServer

        return [McpServer(gateway, self.path).answer]

    def routes(self, tools: Sequence[Manifest]) -> list[str]:
        return [f"POST {self.path}"]

    def refuse_host(self, reason: str) -> "Response":
        from firedrill.bindings.http.mcp import RpcError

        return RpcError(403, -32000, reason).response()


BINDINGS = {binding.name: binding for binding in (DirectBinding(), HttpBinding(), McpBinding(), CliBinding())}
LISTENING = {name: binding for name, binding in BINDINGS.items() if binding.listens}
VARIABLES = {variable: binding for binding in BINDINGS.values() for variable in binding.variables()}
TOKEN_VARIABLES = [binding.token_variable for binding in LISTENING.values()]


def binding_at(path: str) -> BindingKind:
    """Return the binding that a request for this path was meant for."""
    return next((binding for binding in LISTENING.values() if binding.path == path), BINDINGS["http"])
