"""One connection to the proxy: where it is going, and whether it is read or only passed on."""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import httptools

from firedrill.bindings.gateway import NoReply
from firedrill.bindings.http.connections import AgentConnection, any_readable
from firedrill.bindings.http.messages import Request
from firedrill.bindings.http.reader import RequestReader
from firedrill.edge.attempt import Edge
from firedrill.edge.hooks.link import GREETING, TRUSTS_PROXY, is_address, is_loopback, normal_host
from firedrill.edge.responder import Responder
from firedrill.edge.rules import Destination
from firedrill.edge.sender import Sender
from firedrill.edge.streams import CHUNK_BYTES, Stream, TlsStream, join, server_name_in
from firedrill.model.evidence import OutboundRequest

SILENCE_MS = 1000  # before a client is taken to be waiting for its server to speak first, as in SMTP

_NOTICES = ("note", "model", "unread-model", "tls", "unverified-tls")
_TLS_HANDSHAKE = b"\x16"
_HOST_HEADER = re.compile(rb"\r\nhost: *([\w.-]+)(:\d+)?\r\n", re.IGNORECASE)
_STARTS_HTTP = re.compile(rb"[A-Z]+( |$)")


class ProxiedConnection:
    """Serves a connection that begins with a hook's greeting, or with a request meant for an HTTP proxy.

    `publish_authority` is called before a program without hooks is asked to trust us.
    """

    def __init__(self, connection: AgentConnection, publish_authority: Callable[[], None]) -> None:
        self.sender = Sender()
        self.responder = Responder(connection, self.sender)
        self._connection = connection
        self._publish_authority = publish_authority
        self._requests = 0
        self._unread: list[Destination] = []  # where it was going, if no request has said more; a list pops atomically

    def may_owe(self, edge: Edge) -> bool:
        """Say whether the connection might hold something that an edge has yet to record."""
        return not self.responder.is_waiting and self.sender.edge in (edge, None)

    def serve(self) -> None:
        try:
            if self._peek().startswith(f"{GREETING} ".encode()):
                self._serve_hook()
            else:
                self._answer_requests(self._connection, None)
        except NoReply as silence:
            self.responder.is_waiting = True
            silence.wait()
        finally:
            self.record_if_unread()
            self.responder.close()
            self.sender.close()

    def record_if_unread(self) -> None:
        """Record the connection as stopped, if it has sent nothing that reads as HTTP."""
        with suppress(IndexError):
            to = self._unread.pop()
            self.sender.record(OutboundRequest("stopped", to.host, to.port))

    def _serve_hook(self) -> None:
        greeting = self._connection.recv(self._peek().index(b"\n") + 1)
        _, verb, token, host, port = greeting.decode(errors="replace").split()
        self.sender.take_greeting(verb, token, self._clients_port())
        if verb == "trust":
            from firedrill.edge.authority import CERTIFICATE

            self._connection.sendall(CERTIFICATE.encode())
        elif verb in _NOTICES:
            if edge := self.sender.edge:
                self._take_notice(edge, verb, Destination(host, int(port)))
        elif host == "-":  # it meant to reach a proxy
            self._answer_requests(self._connection, None)
        else:
            if verb == "open-model" and (edge := self.sender.edge):  # Node cannot wait for a notice to arrive
                edge.announced_models.add((host, int(port)))
            self._carry(Destination(host, int(port)))

    def _take_notice(self, edge: Edge, verb: str, to: Destination) -> None:
        """Act on what a hook says of a connection other than this one."""
        if verb == "note":
            edge.note_unproxied(to.host, to.port)
        elif verb == "model":
            edge.announced_models.add((to.host, to.port))
        elif verb == "unread-model":
            if edge.refuse_unread_model(to):
                self._connection.sendall(b"refused")
        else:
            roots = b"".join(iter(lambda: self._connection.recv(CHUNK_BYTES), b""))
            if edge.take_over_tls(to._replace(is_secure=True), roots if verb == "tls" else None):
                self._connection.sendall(b"read")

    def _carry(self, to: Destination, accept: bytes = b"") -> None:
        """Take the connection to a destination. `accept` is what the client waits for before it goes on."""
        rules = self.sender.rules()
        decision = rules.decide_by_host(to)
        if decision == "loopback" and self.sender.has_hooks:  # they lead only a model's connections here
            self._answer_requests(self._connection, to)
            return
        is_passed_on = decision == "loopback" or (decision == "allowed" and not self.sender.may_be_calling_a_model(to))
        if is_passed_on or (not self.sender.can_be_read and rules.serves_only_a_model(to)):
            self._tunnel(to, accept)
            return
        if not rules.knows(to):
            self._unread.append(to)
        if not self.sender.has_hooks:
            self._publish_authority()
        self._connection.sendall(accept)
        self._connection.is_busy = False
        if self._unread and to.port not in (80, 443) and not any_readable([self._connection], SILENCE_MS):
            return
        self._carry_by_first_bytes(to, is_allowed=decision == "allowed")

    def _carry_by_first_bytes(self, to: Destination, *, is_allowed: bool) -> None:
        """Go on as the client's protocol requires: TLS, plain HTTP or another."""
        first = self._peek()
        if is_address(to.host) and (name := _name_in(first)):  # the client looked the name up by itself
            self._unread.clear()
            self._carry(to._replace(host=name))
        elif first.startswith(_TLS_HANDSHAKE):
            self._intercept(to._replace(is_secure=True), first)
        elif _STARTS_HTTP.match(first):
            self._answer_requests(self._connection, to)
        elif first and is_allowed:
            self._tunnel(to)
        elif first:
            self._unread[:] = [to]

    def _intercept(self, to: Destination, hello: bytes) -> None:
        """Answer a TLS handshake as the host, and then the requests, unless they are to be passed on unread."""
        if self._is_left_encrypted(to, hello):
            self._tunnel(to)
            return
        from firedrill.edge.authority import server_context

        try:
            stream = TlsStream(self._connection, server_context(to.host))
        except ValueError:  # no certificate can have that name
            return
        is_refused = not stream.shake_hands()
        if not is_refused:
            requests_before = self._requests
            self._answer_requests(stream, to)
            # Some programs verify only after the handshake.
            is_refused = not self.sender.has_hooks and self._requests == requests_before
        if is_refused and self.sender.rules().decide_by_host(to) == "world":
            self.sender.record(OutboundRequest("distrusted", to.host, to.port))

    def _is_left_encrypted(self, to: Destination, hello: bytes) -> bool:
        """Say whether a handshake that may go out is for gRPC, or from a client that would not trust us."""
        is_grpc = b"\x02h2" in hello and b"http/1.1" not in hello
        rules = self.sender.rules()
        if rules.decide_by_host(to) != "allowed":
            return is_grpc and rules.serves_only_a_model(to)
        if self.sender.has_hooks:
            return is_grpc or TRUSTS_PROXY.encode() not in hello
        return is_grpc or not self.sender.can_be_read

    def _tunnel(self, to: Destination, accept: bytes = b"") -> None:
        """Pass the bytes on unread, for as long as whoever sends them may reach the host."""
        admitted: set[str | None] = set()

        def may_send() -> bool:
            if self.sender.refuse_if_replayed(to):  # asked each time, since a hook may have found a model there since
                return False
            if (token := self.sender.token) in admitted:
                return True
            decision = self.sender.rules().decide(to, "POST", "/")
            if decision not in ("loopback", "allowed", "model"):
                self.sender.record(OutboundRequest("stopped", to.host, to.port))
                return False
            self.sender.note(decision, to)
            if self.sender.edge:
                admitted.add(token)
            return True

        if may_send():
            self.responder.is_waiting = True
            self._connection.may_hang_up = False
            upstream = self.responder.upstream_to(to._replace(is_secure=to.port != 80))
            with suppress(OSError), upstream.open_tunnel() as server:
                self._connection.sendall(accept)
                join(self._connection, server, may_send)

    def _answer_requests(self, stream: Stream, to: Destination | None) -> None:
        reader = RequestReader(stream, "", is_proxy=True)
        try:
            while request := reader.next_request():
                self._requests += 1
                self._unread.clear()
                self.sender.take_credentials(request)
                if request.method == "CONNECT":
                    self._carry(Destination.of_url(f"//{request.path}"), accept=b"HTTP/1.1 200 OK\r\n\r\n")
                    return
                keep_alive = reader.keep_alive and self.sender.may_keep_connection
                if not self.responder.answer(stream, request, _destination(request, to), keep_alive):
                    return
        except (httptools.HttpParserError, ValueError):
            if to:
                self._unread[:] = [to]

    def _peek(self) -> bytes:
        return self._connection.recv(4096, socket.MSG_PEEK)

    def _clients_port(self) -> int:
        with suppress(OSError):  # it has gone already
            return int(self._connection.getpeername()[1])
        return 0


def _destination(request: Request, to: Destination | None) -> Destination:
    """Return where a request is going. One that names its whole URL is left with only the path."""
    if not request.path.startswith(("/", "*")):
        to = Destination.of_url(request.path)
        request.path = urlsplit(request.path).path or "/"
    if to is None:
        raise ValueError("a request to a proxy must name its host")
    return to


def _name_in(first: bytes) -> str | None:
    """Return the name of the host that a client's first bytes ask for, unless that is this machine."""
    name = ""
    if first.startswith(_TLS_HANDSHAKE):
        name = normal_host(server_name_in(first))
    elif header := _HOST_HEADER.search(first):
        name = normal_host(header[1])
    if is_loopback(name) or is_address(name):
        return None
    return name
