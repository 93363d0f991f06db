"""This is Firedrill's one HTTP client. It follows no redirect and uses no proxy, so a token stays with its host."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ssl import SSLError
from urllib.parse import urlsplit

from firedrill.model.signal import AbortSignal


class HttpClient:
    """Sends requests to one URL, or to paths below it, and keeps its connections. Threads may share it."""

    def __init__(self, url: str, *, connect_s: float = 30, read_s: float | None = None) -> None:
        self._url = url
        self._connect_s = connect_s
        self._read_s = read_s
        self._idle: list[HTTPConnection] = []

    @contextmanager
    def request(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        path: str = "",
        signal: AbortSignal | None = None,
    ) -> Iterator[HTTPResponse]:
        """Send a request, and yield its response unread. Raises OSError. `signal` drops the connection."""
        signal = signal or AbortSignal()
        with _as_os_errors():
            url = urlsplit(self._url + path)
            target = url.path or "/"
            if url.query:
                target += f"?{url.query}"
            connection = self._connection()
            forget = signal.on_abort(partial(_drop, connection.sock))
            reusable = False
            try:
                with suppress(BrokenPipeError):  # a refusal may come before the body has been read
                    connection.request(method, target, body, dict(headers))
                with connection.getresponse() as response:
                    yield response
                    reusable = response.isclosed() and not response.will_close  # it closes itself at its end
            finally:
                forget()
                if reusable and not signal.aborted:
                    self._idle.append(connection)
                else:
                    connection.close()

    def close(self) -> None:
        """Close the idle connections. A later request opens another."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> HTTPConnection:
        with suppress(IndexError):
            return self._idle.pop()
        url = urlsplit(self._url)
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.hostname or "", url.port or kind.default_port, timeout=self._connect_s)
        connection.connect()
        connection.sock.settimeout(self._read_s)
        return connection


def exchange(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    *,
    limit: int,
    signal: AbortSignal | None = None,
    connect_s: float = 30,
) -> tuple[int, bytes]:
    """Send one request, and return the status and at most `limit` + 1 bytes. Raises OSError, also on `signal`."""
    client = HttpClient(url, connect_s=connect_s)
    with closing(client), client.request(method, headers, body, signal=signal) as response:
        content = response.read(limit + 1)
    if (signal and signal.aborted) or (response.length and len(content) <= limit):
        raise ConnectionError("the reply was cut short")
    return response.status, content


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except SSLError:  # which may be a ValueError too
        raise
    except (HTTPException, ValueError) as error:
        raise ConnectionError(str(error) or type(error).__name__) from None


def _drop(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
