"""The streams of bytes that the proxy reads: TLS over an agent's connection, and two streams joined."""

import select
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

CHUNK_BYTES = 64 * 1024


class TlsStream:
    """Acts as the server's end of TLS. It reads through the connection's `recv`, which knows when it is busy."""

    def __init__(self, connection: socket.socket, context: ssl.SSLContext) -> None:
        self._connection = connection
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def shake_hands(self) -> bool:
        """Return whether the client went through with the handshake."""
        with suppress(OSError):
            while True:
                try:
                    self._tls.do_handshake()
                    self._flush()
                    return True
                except ssl.SSLWantReadError:
                    self._flush()
                    self._fill()
        return False

    def recv(self, size: int, /) -> bytes:
        while True:
            if not self.pending():
                self._fill()
            try:
                return self._tls.read(min(size, 16 * 1024))  # a record is no larger
            except ssl.SSLWantReadError:
                continue
            except ssl.SSLError:  # most clients close without saying so
                return b""

    def sendall(self, data: bytes, /) -> None:
        self._tls.write(data)
        self._flush()

    def pending(self) -> int:
        return self._incoming.pending + self._tls.pending()

    def fileno(self) -> int:
        return self._connection.fileno()

    def _fill(self) -> None:
        if data := self._connection.recv(CHUNK_BYTES):
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._connection.sendall(self._outgoing.read())


Stream: TypeAlias = socket.socket | TlsStream


def server_name_in(hello: bytes) -> str | None:
    """Return the name that the first message of a TLS handshake asks for."""
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _tls, name, _context: names.append(name)
    incoming = ssl.MemoryBIO()
    incoming.write(hello)
    with suppress(ssl.SSLError):  # there is no certificate to go on with
        context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    return next(iter(names), None)


def join(client: Stream, server: socket.socket, may_send: Callable[[], bool]) -> None:
    """Pass bytes both ways until the server closes. `may_send` is asked before the client's are passed on."""
    poll = select.poll()
    poll.register(client, select.POLLIN)
    poll.register(server, select.POLLIN)
    while True:
        ready = {stream.fileno() for stream in (client, server) if _has_pending(stream)} or dict(poll.poll())
        if server.fileno() in ready:
            if not (data := server.recv(CHUNK_BYTES)):
                return
            client.sendall(data)
        if client.fileno() in ready:
            if data := client.recv(CHUNK_BYTES):
                if not may_send():
                    return
                server.sendall(data)
            else:
                poll.unregister(client)
                server.shutdown(socket.SHUT_WR)


def _has_pending(stream: Stream) -> bool:
    return isinstance(stream, TlsStream | ssl.SSLSocket) and stream.pending() > 0
