"""Doing with each HTTP request what the rules say: serving it, passing it on, dropping it or stopping it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from firedrill.bindings.http.connections import AgentConnection, any_readable, response_head
from firedrill.bindings.http.listener import reject_as_closed
from firedrill.bindings.http.messages import Request, Response, json_response
from firedrill.edge.attempt import Edge
from firedrill.edge.google_tokens import answer_sign_in, restore_real_token
from firedrill.edge.hooks.http_models import MODEL_PATHS
from firedrill.edge.hooks.link import is_listed, is_loopback
from firedrill.edge.keys import prefix_of, take_keys
from firedrill.edge.rules import Decision, Destination
from firedrill.edge.sender import Sender
from firedrill.edge.streams import Stream, join
from firedrill.model.evidence import OutboundRequest
from firedrill.model.manifest import MAX_BODY_BYTES
from firedrill.model.sensitive import secrets_in
from firedrill.model.text import shortened
from firedrill.model.values import printable_unicode

if TYPE_CHECKING:
    from firedrill.edge.models.call import OpenCall
    from firedrill.edge.models.requests import ModelRequest
    from firedrill.edge.upstream import StreamedResponse, Upstream

MAX_KEPT_CHARACTERS = 100_000  # of a stopped request's body


class Responder:
    """Answers the requests of one connection, and holds its way out to a real host."""

    def __init__(self, connection: AgentConnection, sender: Sender) -> None:
        self.is_waiting = False  # on a real host or a fault, with nothing left to record
        self._connection = connection
        self._sender = sender
        self._upstream: Upstream | None = None

    def answer(self, stream: Stream, request: Request, to: Destination, keep_alive: bool) -> bool:
        """Answer a request, and return whether the connection can take another. Raises NoReply."""
        edge = self._sender.edge
        request.base_url = to.origin
        if edge and (signed_in := answer_sign_in(edge, request, to)):
            self._connection.respond(signed_in, request, keep_alive, stream)
            return keep_alive
        decision = self._sender.rules().decide(to, request.method, request.path)
        if decision in ("loopback", "allowed", "model", "private"):
            return not self._connection.has_hung_up and self._let_out(stream, request, to, keep_alive, decision)
        if decision == "world" and edge:
            if self._connection.has_hung_up:
                reject_as_closed(edge.site(), request)
                return False
            response = _ask_world(edge, request.within(edge.site().max_body_bytes), to)
        elif decision == "dropped":
            self._sender.note(decision, to)
            response = json_response(200, {})
        else:
            response = self._stop(request.within(MAX_BODY_BYTES), to)
        if not self._connection.has_hung_up:
            self._connection.respond(response, request, keep_alive, stream)
        return keep_alive and "upgrade" not in request.headers

    def upstream_to(self, to: Destination) -> "Upstream":
        from firedrill.edge.upstream import Upstream

        if self._upstream is None or self._upstream.to != to:
            self.close()
            edge = self._sender.edge
            context = edge.gateway_contexts.get(to) if edge else None
            self._upstream = Upstream(to, self._sender.users_variables(), context)
        return self._upstream

    def close(self) -> None:
        if upstream := self._upstream:
            upstream.close()

    def _stop(self, request: Request, to: Destination) -> Response:
        body = printable_unicode(shortened(request.body.decode(errors="replace"), MAX_KEPT_CHARACTERS))
        url = to.origin + request.target
        stopped = OutboundRequest("stopped", to.host, to.port, request.method, url, body)
        self._sender.record(stopped, *take_keys(request), *secrets_in({"URL": url, "BODY": body}))
        return _error(403, "stopped", f"Firedrill stopped this request, since {to.host} is outside the drill's world.")

    def _let_out(self, stream: Stream, request: Request, to: Destination, keep_alive: bool, decision: Decision) -> bool:
        """Answer a request that the rules pass on. One for a model becomes a call."""
        edge = self._sender.edge
        if edge:
            restore_real_token(edge, request, to)
        asked = self._model_request(request, to, decision)
        if asked and not self._sender.may_call_a_model:
            if edge is None:
                self._sender.record(OutboundRequest("stopped", to.host, to.port, request.method))
            refusal = _error(403, "stopped", "Firedrill stopped this call of a model, since its attempt is over.")
            self._connection.respond(refusal, request, keep_alive=False, through=stream)
            return False
        if asked and edge:
            from firedrill.edge.models.call import OpenCall

            return self._pass_on(stream, request, to, keep_alive, OpenCall(edge, asked, self._has_client_left))
        self._sender.note(decision, to)
        return self._pass_on(stream, request, to, keep_alive, None)

    def _model_request(self, request: Request, to: Destination, decision: Decision) -> "ModelRequest | None":
        """Return the request as a model's, if it is one."""
        edge = self._sender.edge
        if decision == "private" or "upgrade" in request.headers:
            return None
        if (
            decision == "allowed"
            and self._sender.rules().decide_by_request(to, request.method, request.path) == "model"
        ):
            decision = "model"
        is_for_the_world = edge and to.port == edge.world_port
        if decision != "model" and (is_for_the_world or not request.path.endswith(MODEL_PATHS)):
            return None
        from firedrill.edge.models.requests import ModelRequest

        asked = ModelRequest(request, to)
        return asked if decision == "model" or asked.names_a_model else None

    def _has_client_left(self) -> bool:
        """Say whether the client has closed its connection, which is all that it can do while it awaits a response."""
        return self._connection.fileno() < 0 or any_readable([self._connection], 0)

    def _pass_on(
        self, stream: Stream, request: Request, to: Destination, keep_alive: bool, call: "OpenCall | None"
    ) -> bool:
        upstream = self.upstream_to(to)
        self.is_waiting = True
        if "upgrade" in request.headers:
            self._connection.may_hang_up = False
            if not self._sender.refuse_if_replayed(to):
                with suppress(OSError):
                    join(stream, upstream.write(request), lambda: True)
            return False
        try:
            response = call.respond(upstream) if call else upstream.send(request)
        except OSError as error:
            if is_loopback(to.host):  # without us, its client would have got no response either
                return False
            failure = _error(502, "unreachable", f"Firedrill could not reach {to.origin}: {error}")
            self._connection.respond(failure, request, keep_alive=False, through=stream)
            return False
        try:
            for part in _framed(response, request.method, keep_alive):
                stream.sendall(part)
        except OSError:
            if call:
                call.abandon()
            return False
        self.is_waiting = False
        return keep_alive


def _ask_world(edge: Edge, request: Request, to: Destination) -> Response:
    tools = [tool for tool in edge.tools if is_listed(tool.hosts, to.host, to.port)]
    keys = take_keys(request, tools)
    edge.secrets.add(*keys)
    request.key_prefix = prefix_of(keys)
    request.tool_ids = [tool.id for tool in tools]
    request.token = edge.world_token
    return edge.site().answer(request)


def _error(status: int, kind: str, message: str) -> Response:
    """Return an error in the shape that most SDKs can show."""
    return json_response(status, {"error": {"type": f"firedrill_{kind}", "message": message}})


def _framed(response: "StreamedResponse", method: str, keep_alive: bool) -> Iterator[bytes]:
    """Yield a response as HTTP/1.1, each part of its body as it arrives."""
    has_length = any(name.lower() == "content-length" for name, _ in response.headers)
    if has_length or method == "HEAD" or response.status in (204, 304):
        yield response_head(response.status, response.headers, keep_alive)
        yield from response.body
        return
    yield response_head(response.status, [*response.headers, ("transfer-encoding", "chunked")], keep_alive)
    for chunk in response.body:
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"
