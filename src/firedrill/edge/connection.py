"""One connection to the proxy: whose it is, where it is going, and what becomes of each request on it."""

import os
import re
import socket
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import httptools

from firedrill.bindings.gateway import NoReply
from firedrill.bindings.http.listener import AgentConnection, any_readable, reject_as_closed, response_head
from firedrill.bindings.http.messages import Request, Response, json_response
from firedrill.bindings.http.reader import RequestReader
from firedrill.edge.attempt import Edge, edges
from firedrill.edge.hooks.link import GREETING, Link, is_address, is_listed, is_loopback, normal_host
from firedrill.edge.hooks.sockets import ABANDONED, senders
from firedrill.edge.keys import take_keys
from firedrill.edge.rules import Decision, Destination, Rules
from firedrill.edge.streams import Stream, TlsStream, join, server_name_in
from firedrill.model.evidence import OutboundRequest
from firedrill.model.sensitive import secrets_in
from firedrill.model.text import shortened
from firedrill.model.values import printable_unicode
from firedrill.world.payloads import MAX_BODY_BYTES

if TYPE_CHECKING:
    from firedrill.edge.upstream import StreamedResponse, Upstream

MAX_KEPT_CHARACTERS = 100_000  # of a stopped request's body
SILENCE_MS = 1000  # before a client is taken to be waiting for its server to speak first, as in SMTP

_TLS_HANDSHAKE = b"\x16"
_HOST_HEADER = re.compile(rb"\r\nhost: *([\w.-]+)(:\d+)?\r\n", re.IGNORECASE)
_STARTS_HTTP = re.compile(rb"[A-Z]+( |$)")


class ProxiedConnection:
    """Serves a connection that begins with a hook's greeting, or with a request meant for an HTTP proxy.

    `publish_authority` is called before a program without hooks is asked to trust us.
    """

    def __init__(self, connection: AgentConnection, publish_authority: Callable[[], None]) -> None:
        self._connection = connection
        self._publish_authority = publish_authority
        self._token: str | None = None  # of whoever opened it
        self._verb = ""  # of the greeting, if there was one
        self._clients_port = 0
        self._has_asked = False
        self._is_waiting = False  # on a real host or a fault, with nothing left to record
        self._silent: list[Destination] = []  # where it is going, until it has sent something
        self._upstream: Upstream | None = None

    @property
    def edge(self) -> Edge | None:
        """The edge of the attempt that last wrote on the connection, if that is known and still open."""
        return edges.get(self._sender() or "")

    def may_owe(self, edge: Edge) -> bool:
        """Say whether the connection might hold something that an edge has yet to record."""
        return not self._is_waiting and self.edge in (edge, None)

    def serve(self) -> None:
        try:
            if self._peek().startswith(f"{GREETING} ".encode()):
                self._serve_hook()
            else:
                self._answer_requests(self._connection, None)
        except NoReply as silence:
            self._is_waiting = True
            silence.wait()
        finally:
            self.record_if_silent()
            self.close_upstream()
            if self._verb == "share":
                senders.pop(self._clients_port, None)

    def record_if_silent(self) -> None:
        with suppress(IndexError):
            to = self._silent.pop()
            self._record(OutboundRequest("stopped", to.host, to.port))

    def close_upstream(self) -> None:
        if upstream := self._upstream:
            upstream.close()

    def _serve_hook(self) -> None:
        greeting = self._connection.recv(self._peek().index(b"\n") + 1)
        _, verb, self._token, host, port = greeting.decode(errors="replace").split()
        with suppress(OSError):
            self._clients_port = self._connection.getpeername()[1]
        self._verb = verb
        if verb == "trust":
            from firedrill.edge.authority import CERTIFICATE

            self._connection.sendall(CERTIFICATE.encode())
        elif verb == "note":
            if edge := self.edge:
                edge.note_unproxied(host, int(port))
        elif host == "-":
            self._answer_requests(self._connection, None)
        else:
            self._carry(Destination(host, int(port)), accept=b"")

    def _carry(self, to: Destination, accept: bytes) -> None:
        """Take the connection to a destination. `accept` is what the client waits for before it goes on."""
        rules = self._rules()
        decision = rules.decide_by_host(to)
        if decision in ("loopback", "allowed") or (not self._verb and rules.serves_only_a_model(to)):
            self._tunnel(to, accept)  # a program without hooks may have read its roots before we had an authority
            return
        if not rules.knows(to):
            self._silent.append(to)
        if not self._verb:
            self._publish_authority()
        self._connection.sendall(accept)
        self._connection.is_busy = False
        if to.port not in (80, 443) and not any_readable([self._connection], SILENCE_MS) and self._silent:
            return
        first = self._peek()
        if is_address(to.host) and not is_address(name := _name_in(first) or to.host):
            self._silent.clear()  # the client looked the name up by itself
            self._carry(to._replace(host=name), accept=b"")
        elif first.startswith(_TLS_HANDSHAKE):
            self._intercept(to._replace(is_secure=True), first)
        elif _STARTS_HTTP.match(first):
            self._answer_requests(self._connection, to)
        elif first:
            self._silent[:] = [to]

    def _intercept(self, to: Destination, hello: bytes) -> None:
        if b"\x02h2" in hello and b"http/1.1" not in hello and self._rules().serves_only_a_model(to):
            self._tunnel(to, accept=b"")  # gRPC
            return
        from firedrill.edge.authority import server_context

        stream = TlsStream(self._connection, server_context(to.host))
        is_refused = not stream.shake_hands()
        if not is_refused:
            self._has_asked = False
            self._answer_requests(stream, to)
            is_refused = not (self._verb or self._has_asked)  # some programs verify only after the handshake
        if is_refused and self._rules().decide_by_host(to) == "world":
            self._record(OutboundRequest("distrusted", to.host, to.port))

    def _tunnel(self, to: Destination, accept: bytes) -> None:
        """Pass the bytes on unread, for as long as whoever sends them may reach the host."""
        checked: list[str | None] = []

        def may_send() -> bool:
            if checked == [self._sender()]:
                return True
            checked[:] = [self._sender()]
            decision = self._rules().decide(to, "POST", "/")
            if decision in ("loopback", "allowed", "model"):
                self._note(decision, to)
                return True
            self._record(OutboundRequest("stopped", to.host, to.port))
            return False

        if may_send():
            self._is_waiting = True
            self._connection.is_between_requests = False
            with suppress(OSError), self._upstream_to(to._replace(is_secure=to.port != 80)).open_tunnel() as server:
                self._connection.sendall(accept)
                join(self._connection, server, may_send)

    def _answer_requests(self, stream: Stream, to: Destination | None) -> None:
        reader = RequestReader(stream, "", is_proxy=True)
        try:
            while request := reader.next_request():
                self._has_asked = True
                self._silent.clear()
                self._read_token(request)
                if request.method == "CONNECT":
                    self._carry(Destination.of_url(f"//{request.path}"), accept=b"HTTP/1.1 200 OK\r\n\r\n")
                    return
                keep_alive = reader.keep_alive and self._verb != "once"
                if not self._answer(stream, request, self._destination(request, to), keep_alive):
                    return
        except (httptools.HttpParserError, ValueError):
            if to:
                self._silent[:] = [to]

    def _answer(self, stream: Stream, request: Request, to: Destination, keep_alive: bool) -> bool:
        """Do with a request what the rules say, and return whether the connection can take another."""
        edge = self.edge
        request.base_url = to.origin
        decision = self._rules().decide(to, request.method, request.path)
        if decision in ("loopback", "allowed", "model", "private"):
            self._note(decision, to)
            return not self._connection.has_hung_up and self._pass_on(stream, request, to, keep_alive)
        request.body = request.body[: MAX_BODY_BYTES + 1]
        if decision == "world" and edge:
            if self._connection.has_hung_up:
                reject_as_closed(edge.site(), request)
                return False
            response = self._ask_world(edge, request, to)
        elif decision == "dropped":
            self._note(decision, to)
            response = json_response(200, {})
        else:
            response = self._stop(request.decompressed(), to)
        if not self._connection.has_hung_up:
            self._connection.respond(response, request.method, keep_alive, stream)
        return keep_alive and "upgrade" not in request.headers

    def _ask_world(self, edge: Edge, request: Request, to: Destination) -> Response:
        tools = [tool for tool in edge.tools if is_listed(tool.hosts, to.host, to.port)]
        edge.secrets.add(*take_keys(request, tools))
        request.tool_ids = [tool.id for tool in tools]
        request.token = edge.world_token
        return edge.site().answer(request.decompressed())

    def _stop(self, request: Request, to: Destination) -> Response:
        body = printable_unicode(shortened(request.body.decode(errors="replace"), MAX_KEPT_CHARACTERS))
        url = to.origin + request.target
        stopped = OutboundRequest("stopped", to.host, to.port, request.method, url, body)
        self._record(stopped, *take_keys(request), *secrets_in({"URL": url, "BODY": body}))
        message = f"Firedrill stopped this request, since {to.host} is outside the drill's world."
        return json_response(403, {"error": {"type": "firedrill_stopped", "message": message}})

    def _pass_on(self, stream: Stream, request: Request, to: Destination, keep_alive: bool) -> bool:
        upstream = self._upstream_to(to)
        self._is_waiting = True
        if "upgrade" in request.headers:
            self._connection.is_between_requests = False
            with suppress(OSError):
                join(stream, upstream.write(request), lambda: True)
            return False
        try:
            response = upstream.send(request)
        except OSError as error:
            message = f"Firedrill could not reach {to.origin}: {error}"
            failure = json_response(502, {"error": {"type": "firedrill_unreachable", "message": message}})
            self._connection.respond(failure, request.method, keep_alive=False, through=stream)
            return False
        try:
            for part in _framed(response, request.method, keep_alive):
                stream.sendall(part)
        except OSError:
            return False
        self._is_waiting = False
        return keep_alive

    def _record(self, request: OutboundRequest, *keys: str) -> None:
        """Record what was stopped. If nobody is known to have sent it, any attempt under way may have."""
        if edge := self.edge:
            edge.secrets.add(*keys)
            edge.record(request)
        elif self._sender() != ABANDONED:
            for edge in list(edges.values()):
                edge.record(OutboundRequest("unattributed", request.host, request.port, request.method))

    def _note(self, decision: Decision, to: Destination) -> None:
        if decision not in ("world", "private") and (edge := self.edge):
            edge.note(OutboundRequest(decision, to.host, to.port))

    def _sender(self) -> str | None:
        if self._verb == "share":
            return senders.get(self._clients_port, self._token)
        return self._token

    def _read_token(self, request: Request) -> None:
        if not self._verb and (given := request.header("proxy-authorization")):
            with suppress(ValueError):
                self._token = b64decode(given.partition(" ")[2]).decode().partition(":")[0]

    def _destination(self, request: Request, to: Destination | None) -> Destination:
        """Return where a request is going. One that names its whole URL is left with only the path."""
        if not request.path.startswith(("/", "*")):
            to = Destination.of_url(request.path)
            request.path = urlsplit(request.path).path or "/"
        if to is None:
            raise ValueError("a request to a proxy must name its host")
        return to

    def _rules(self) -> Rules:
        if edge := self.edge:
            return edge.rules()
        return Rules(Link("", [], []), [os.environ], trusts_loopback=False)

    def _upstream_to(self, to: Destination) -> "Upstream":
        from firedrill.edge.upstream import Upstream

        if self._upstream is None or self._upstream.to != to:
            self.close_upstream()
            edge = self.edge
            self._upstream = Upstream(to, edge.users_variables() if edge else os.environ)
        return self._upstream

    def _peek(self) -> bytes:
        return self._connection.recv(4096, socket.MSG_PEEK)


def _name_in(first: bytes) -> str | None:
    """Return the host that a client names in its first bytes, unless that is this machine."""
    name = None
    if first.startswith(_TLS_HANDSHAKE):
        name = server_name_in(first)
    elif header := _HOST_HEADER.search(first):
        name = header[1].decode()
    if is_loopback(normal_host(name)):
        return None
    return normal_host(name)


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
