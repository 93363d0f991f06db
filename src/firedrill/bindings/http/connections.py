"""Accepting an agent's connections on a loopback port, and writing responses to them.

Each connection has a thread. Handlers are users' blocking code, so on a shared event loop one that is slow would
hold up every other attempt.
"""

import select
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from threading import Lock, Thread

from firedrill.bindings.gateway import NoReply, has_given_up
from firedrill.bindings.http.messages import Request, Response
from firedrill.bindings.http.reader import ByteStream
from firedrill.model.errors import FiredrillError
from firedrill.tools.thread_pool import PooledJob
from firedrill.tools.tracebacks import summary
from firedrill.tools.watchdog import Interrupted

MAX_CONNECTIONS = 1024
RETRY_S = 0.05  # after a connection could not be accepted
SETTLE_S = 1.0
IDLE_S = 5  # before a connection is closed; clients are told a second less, so that they give it up first

_REASONS = {status.value: status.phrase for status in HTTPStatus}


class AgentConnection(socket.socket):
    """A socket that hangs up when it is idle, and knows whether its thread has bytes that it has not dealt with.

    Node does not exit while a reply that it left unread is on an open connection, as after stripe-node's retries.
    It asks for keep-alive, as do other clients that notice a closed connection. `http.client` does neither, and its
    agent may wait long for a model, so its connection stays open.
    """

    is_busy = True
    may_hang_up = True
    has_hung_up = False
    opened_at = 0.0
    hung_up_at = 0.0

    def recv(self, size: int, flags: int = 0) -> bytes:
        self.is_busy = False
        # Only wait here, so that the bytes are still in the socket until it is marked busy.
        while not any_readable([self], IDLE_S * 1000):
            if self.may_hang_up:
                self.hang_up()
        self.is_busy = True
        self.may_hang_up = False
        return super().recv(size, flags)

    def respond(
        self, response: Response, request: Request | None, keep_alive: bool, through: ByteStream | None = None
    ) -> None:
        """Send a response, `through` TLS if the connection has that."""
        is_retried = response.status in (409, 429) or response.status >= 500  # often without being read
        headers = list(response.headers.items())
        if response.status not in (204, 304):
            headers.append(("content-length", str(len(response.body))))
        head = response_head(response.status, headers, keep_alive and not is_retried)
        (through or self).sendall(head if request and request.method == "HEAD" else head + response.body)
        if is_retried:
            self.hang_up()
        self.may_hang_up = request is None or "connection" in request.headers

    def hang_up(self) -> None:
        """Stop answering. Reading goes on, so that a request which is sent all the same is recorded."""
        self.hung_up_at = self.hung_up_at or time.monotonic()
        self.has_hung_up = True
        with suppress(OSError):
            self.shutdown(socket.SHUT_WR)


class Acceptor:
    """Accepts connections on a loopback port until it is closed, and has a subclass serve each on a thread."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=MAX_CONNECTIONS)
        except OSError as error:
            code = "framework.PORT_IN_USE" if port else "framework.LISTEN_FAILED"
            raise FiredrillError(code, f"Cannot listen on port {port}: {error.strerror}. Choose another.") from None
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._connections: set[AgentConnection] = set()
        self._changing = Lock()  # held while a connection is on its way into or out of `_connections`
        self._closed = False
        self._accepting = PooledJob(self._accept)

    def settle(self, is_awaited: Callable[[AgentConnection], bool] = bool) -> None:
        """Wait until the requests that have arrived are recorded, even those whose sender did not wait."""
        deadline = time.monotonic() + SETTLE_S
        while self._has_work(is_awaited) and time.monotonic() < deadline:
            time.sleep(0.0001)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(OSError):
            try:
                self._socket.shutdown(socket.SHUT_RDWR)
            except OSError:  # only Linux wakes the accepting thread that way
                socket.create_connection(self._socket.getsockname(), timeout=1).close()
        self._accepting.give_thread_back()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _has_work(self, is_awaited: Callable[[AgentConnection], bool]) -> bool:
        with self._changing:
            awaited = list(filter(is_awaited, self._connections))
            return any_readable([self._socket, *awaited], 0) or any(connection.is_busy for connection in awaited)

    def _accept(self) -> None:
        with self._socket:
            while any_readable([self._socket], None) and not self._closed:
                with self._changing:
                    accepted = self._accept_one()
                if not accepted:
                    time.sleep(RETRY_S)

    def _accept_one(self) -> bool:
        try:
            link, _ = self._socket.accept()
        except OSError as error:  # such as running out of files; it stays in the queue, but its client may give up
            self._report_loss(summary(error))
            return False
        connection = AgentConnection(fileno=link.detach())
        connection.opened_at = time.monotonic()
        try:
            if len(self._connections) >= MAX_CONNECTIONS:
                raise RuntimeError(f"{MAX_CONNECTIONS:,} are open already. Close or reuse them.")
            Thread(target=self._serve, args=[connection], name="firedrill-connection", daemon=True).start()
            self._connections.add(connection)
        except RuntimeError as error:
            self._report_loss(str(error))
            connection.close()
        return True

    def _report_loss(self, cause: str) -> None:
        if not self._closed:
            self._record_loss(f"Firedrill could not serve a connection: {cause}")

    def _serve(self, connection: AgentConnection) -> None:
        try:
            connection.setblocking(True)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            has_given_up.set(lambda: any_readable([connection], 0))  # a client that waits sends nothing
            self._answer_requests(connection)
        except NoReply as silence:
            silence.wait()
        except (ConnectionError, Interrupted):
            pass  # the client has gone, or the watchdog has recorded a stuck handler
        except Exception as error:
            self._report_loss(summary(error))
        finally:
            with self._changing:
                self._connections.discard(connection)
                connection.close()

    def _answer_requests(self, connection: AgentConnection) -> None:
        raise NotImplementedError

    def _record_loss(self, reason: str) -> None:
        raise NotImplementedError


def any_readable(sockets: Iterable[socket.socket], timeout_ms: int | None) -> bool:
    poll = select.poll()
    for link in sockets:
        poll.register(link, select.POLLIN)
    return bool(poll.poll(timeout_ms))


def response_head(status: int, headers: Iterable[tuple[str, str]], keep_alive: bool) -> bytes:
    lines = [f"{name}: {value}\r\n" for name, value in headers]
    if keep_alive:
        lines.append(f"keep-alive: timeout={IDLE_S - 1}\r\n")
    else:
        lines.append("connection: close\r\n")
    return f"HTTP/1.1 {status} {_REASONS.get(status, '')}\r\n{''.join(lines)}\r\n".encode("latin-1")
