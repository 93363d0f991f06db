"""Passing a request on to the real host, verified against the real roots and through the user's own proxy."""

import select
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from firedrill.bindings.http.messages import Request
from firedrill.edge.hooks.link import is_loopback
from firedrill.edge.rules import Destination
from firedrill.edge.streams import CHUNK_BYTES
from firedrill.edge.trust import root_files

CONNECT_S = 30
PROBE_S = 3

_HANDSHAKE, _CERTIFICATE_REQUEST = 22, 13  # TLS's numbers for a kind of record, and for a message in it
_ABOUT_THE_CONNECTION = {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "transfer-encoding"}


class StreamedResponse(NamedTuple):
    """A response whose body is passed on as it arrives. If that raises OSError, the agent's connection is dropped."""

    status: int
    headers: list[tuple[str, str]]
    body: Iterator[bytes]


class Upstream:
    """Sends the requests of one agent's connection to the real host, on a connection that it keeps open."""

    def __init__(self, to: Destination, environment: Mapping[str, str], context: ssl.SSLContext | None = None) -> None:
        self.to = to
        self._context = context
        self._environment = environment
        self._proxy = _users_proxy(to, environment)
        self._socket: socket.socket | None = None

    def open_tunnel(self, timeout_s: float = CONNECT_S) -> socket.socket:
        """Return a connection that carries bytes to the host as they are. Raises OSError."""
        connection = HTTPConnection(self.to.host, self.to.port, timeout=timeout_s)
        if self._proxy:
            connection = HTTPConnection(self._proxy.hostname or "", self._proxy.port or 80, timeout=timeout_s)
            connection.set_tunnel(self.to.host, self.to.port, self._proxy_headers())
        try:
            connection.connect()
        except HTTPException as error:
            raise ConnectionError(f"the proxy did not answer in HTTP: {error!r}") from None
        link: socket.socket = connection.sock
        link.settimeout(None)
        return link

    def needs_its_client(self, roots: bytes | None) -> bool:
        """Try a handshake, and say whether the host cannot be verified with these roots or asks for a certificate."""
        seen: list[tuple[int, int]] = []
        context = _new_context(root_files(self._environment), roots)
        # `ssl` has no public way to tell, and in TLS 1.3 a missing certificate fails only the first request.
        context._msg_callback = lambda *message: seen.append(message[3:5])  # type: ignore[attr-defined]
        try:
            with self.open_tunnel(PROBE_S) as link:
                link.settimeout(PROBE_S)
                context.wrap_socket(link, server_hostname=self.to.host).close()
        except ssl.SSLError:
            return True
        except OSError:  # an outage, which the call itself is to meet and record
            return False
        return (_HANDSHAKE, _CERTIFICATE_REQUEST) in seen

    def send(self, request: Request, meanwhile: Callable[[], object] | None = None) -> StreamedResponse:
        """Send a request, call `meanwhile`, and return once the response begins. Raises OSError."""
        response = HTTPResponse(self.write(request), method=request.method)
        if meanwhile:
            meanwhile()
        try:
            response.begin()
        except HTTPException as error:
            raise ConnectionError(repr(error)) from None
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in _ABOUT_THE_CONNECTION]
        return StreamedResponse(response.status, headers, self._body(response))

    def write(self, request: Request) -> socket.socket:
        """Send a request, and return the connection on which it is answered. Raises OSError."""
        if self._socket is None or _has_closed(self._socket):
            self.close()
            self._socket = self._connect()
        headers = {name: values for name, values in request.headers.items() if name not in _ABOUT_THE_CONNECTION}
        headers.pop("expect", None)
        if "upgrade" in headers:
            headers["connection"] = ["Upgrade"]
        if request.body or "transfer-encoding" in request.headers:
            headers["content-length"] = [str(len(request.body))]
        target = request.target
        if self._proxy and not self.to.is_secure:
            target = self.to.origin + target
            headers |= {name: [value] for name, value in self._proxy_headers().items()}
        fields = "".join(f"{name}: {value}\r\n" for name, values in headers.items() for value in values)
        head = f"{request.method} {target} HTTP/1.1\r\n".encode() + f"{fields}\r\n".encode("latin-1")
        self._socket.sendall(head + request.body)
        return self._socket

    def close(self) -> None:
        if link := self._socket:
            self._socket = None
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits for the host
            link.close()

    def _connect(self) -> socket.socket:
        if self.to.is_secure:
            context = self._context or client_context(self._environment)
            return context.wrap_socket(self.open_tunnel(), server_hostname=self.to.host)
        if self._proxy:
            return Upstream(Destination(self._proxy.hostname or "", self._proxy.port or 80), {}).open_tunnel()
        return self.open_tunnel()

    def _body(self, response: HTTPResponse) -> Iterator[bytes]:
        with response:
            try:
                while chunk := response.read1(CHUNK_BYTES):
                    yield chunk
            except HTTPException as error:
                raise ConnectionError(repr(error)) from None
        if response.length:
            raise ConnectionError("the reply was cut short")
        if response.will_close:
            self.close()

    def _proxy_headers(self) -> dict[str, str]:
        if not (self._proxy and self._proxy.username):
            return {}
        credentials = unquote(f"{self._proxy.username}:{self._proxy.password or ''}")
        return {"proxy-authorization": f"Basic {b64encode(credentials.encode()).decode()}"}


def _users_proxy(to: Destination, environment: Mapping[str, str]) -> SplitResult | None:
    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    url = variable("https_proxy" if to.is_secure else "http_proxy") or variable("all_proxy")
    if not url or is_loopback(to.host) or proxy_bypass_environment(to.authority, {"no": variable("no_proxy")}):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


def client_context(environment: Mapping[str, str], roots: bytes | None = b"") -> ssl.SSLContext:
    """Return a context that trusts the real roots and these, which are in DER. With None it verifies nothing."""
    return _shared_context(root_files(environment), roots)


def _new_context(files: tuple[Path, ...], roots: bytes | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if roots is None:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    if roots:
        context.load_verify_locations(cadata=roots)
    for file in files:
        with suppress(OSError):  # a variable may name a file that holds no certificate
            context.load_verify_locations(file)
    return context


_shared_context = lru_cache(maxsize=8)(_new_context)


def _has_closed(idle: socket.socket) -> bool:
    poll = select.poll()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))
