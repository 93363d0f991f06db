"""Serving a Site on a loopback port."""

import re
from collections.abc import Callable
from operator import attrgetter
from threading import Lock
from typing import Protocol

import httptools

from firedrill.bindings.http.connections import IDLE_S, Acceptor, AgentConnection
from firedrill.bindings.http.messages import Request, Response, error_response
from firedrill.bindings.http.reader import RequestReader
from firedrill.bindings.http.rejections import is_harmless
from firedrill.bindings.kinds import binding_at
from firedrill.model.errors import HTTP_CLOSED, RUNNER_FAILED

_LOOPBACK = re.compile(r"(https?://)?(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HAS_HUNG_UP = attrgetter("has_hung_up")
_CONTENT = attrgetter("method", "path", "query", "body")


class Answering(Protocol):
    """What a listener serves: a Site, or a relay to one."""

    max_body_bytes: int

    def answer(self, request: Request) -> Response: ...

    def reject(self, protocol: str, request: str, code: str, reason: str, *, harmless: bool = False) -> None: ...


class Listener(Acceptor):
    """Serves a site. A connection that it fails to serve is recorded, and becomes a doubt."""

    def __init__(self, site: Answering, port: int = 0) -> None:
        self._site = site
        # Requests that came on closed connections, and may yet be sent again, each with when its connection was closed.
        self._unanswered: list[tuple[Request, float]] = []
        self._unanswered_lock = Lock()
        super().__init__(port)

    def settle(self, is_awaited: Callable[[AgentConnection], bool] = bool) -> None:
        super().settle(is_awaited)
        self._reject_unanswered()

    def close(self) -> None:
        self._reject_unanswered()
        super().close()

    def _reject_unanswered(self) -> None:
        with self._unanswered_lock:
            requests, self._unanswered = self._unanswered, []
        for request, _ in requests:
            reject_as_closed(self._site, request)

    def _forget_earlier_try(self, request: Request, connection: AgentConnection) -> None:
        """Drop the request that this one repeats on a new connection, since checks now see it after all."""
        if any(map(_HAS_HUNG_UP, list(self._connections))):
            super().settle(_HAS_HUNG_UP)
        if self._unanswered:
            with self._unanswered_lock:
                self._unanswered = [
                    (other, closed_at)
                    for other, closed_at in self._unanswered
                    if _CONTENT(other) != _CONTENT(request) or connection.opened_at < closed_at
                ]

    def _record_loss(self, reason: str) -> None:
        self._site.reject("http", "A connection", RUNNER_FAILED, reason)

    def _answer_requests(self, connection: AgentConnection) -> None:
        max_bytes = self._site.max_body_bytes
        reader = RequestReader(connection, self.url, max_bytes)
        try:
            while request := reader.next_request():
                self._answer_request(connection, request.within(max_bytes), reader.keep_alive)
        except httptools.HttpParserError as error:
            reason = f"This is not valid HTTP: {error}."
            self._site.reject("http", reader.target, "framework.HTTP_MALFORMED", reason)
            connection.respond(error_response(400, reason), None, keep_alive=False)

    def _answer_request(self, connection: AgentConnection, request: Request, keep_alive: bool) -> None:
        if connection.has_hung_up:
            with self._unanswered_lock:
                self._unanswered.append((request, connection.hung_up_at))
        else:
            self._forget_earlier_try(request, connection)
            connection.respond(self._answer(request), request, keep_alive)

    def _answer(self, request: Request) -> Response:
        """Pass a request to the site, unless a web page sent it, from its own origin or by rebinding a name."""
        host = request.header("host")
        origin = request.header("origin")
        if _LOOPBACK.fullmatch(host) and (not origin or _LOOPBACK.fullmatch(origin)):
            return self._site.answer(request)
        reason = "Host and Origin must be 127.0.0.1, localhost or [::1]."
        self._site.reject("http", str(request), "framework.HTTP_FOREIGN_HOST", reason, harmless=is_harmless(request))
        return binding_at(request.path).refuse_host(reason)


def reject_as_closed(site: Answering, request: Request) -> None:
    reason = f"It came on a connection that was closed, as one is after {IDLE_S} idle seconds. Open a new one."
    site.reject("http", str(request), HTTP_CLOSED, reason, harmless=is_harmless(request))
