"""MCP over stdio. Each line is relayed to the `mcp` binding, so a call is treated exactly as one over HTTP."""

import json
from base64 import b64encode
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import IO, Any

from firedrill.bindings.http.client import exchange
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread

IN_ORDER_S = 1.0  # how long a message holds back the next one; a call that hangs must not hold it back for ever
LAST_REPLIES_S = 10.0
MAX_REPLY_BYTES = 64 * 1024 * 1024

_VERSION = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR = -32700
_SERVER_ERROR = -32000


class StdioRelay:
    """Relays JSON-RPC messages to a world, and writes its replies to `output`, one to a line."""

    def __init__(self, url: str, token: str, output: IO[bytes]) -> None:
        self._url = url
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._output = output
        self._writing = Lock()
        self._unanswered: dict[str, AbortSignal] = {}  # by the repr of the request's id

    def serve(self, lines: Iterable[bytes]) -> None:
        """Relay each line, until the client closes its end."""
        slow: set[Future[None]] = set()
        for line in filter(bytes.strip, lines):
            message = _parsed(line)
            if _field(message, "method") == "notifications/cancelled":
                self._cancel(_field(message, "params", "requestId"))
            cancel = AbortSignal()
            self._unanswered[repr(_field(message, "id"))] = cancel
            relaying = start_thread(partial(self._relay, line.rstrip(b"\r\n"), message, cancel))
            slow |= wait([relaying], IN_ORDER_S).not_done
        wait(slow, LAST_REPLIES_S)

    def _cancel(self, id: Any) -> None:
        if cancel := self._unanswered.get(repr(id)):
            cancel.abort()

    def _relay(self, line: bytes, message: Any, cancel: AbortSignal) -> None:
        headers = self._headers | _mirroring_headers(message)
        try:
            # A connection that was kept might be closed as idle just as it is used.
            _, reply = exchange("POST", self._url, headers, line, limit=MAX_REPLY_BYTES, signal=cancel)
        except OSError as error:
            reply = _errors_for(message, f"The connection was lost: {error}.")
        else:
            answer = _parsed(reply)
            refusal = _field(answer, "error")
            if refusal and _field(answer, "id") is None:  # a client can only match an error by its id
                reply = _errors_for(message, str(_field(refusal, "message") or refusal))
        self._unanswered.pop(repr(_field(message, "id")), None)
        if reply and not cancel.aborted:
            with self._writing, suppress(BrokenPipeError):
                self._output.write(reply.rstrip() + b"\n")
                self._output.flush()


def _parsed(line: bytes) -> Any:
    """Read a message leniently. Whether it is valid is for the world to say, and to record."""
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _field(value: Any, *path: str) -> Any:
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return value


def _mirroring_headers(message: Any) -> dict[str, str]:
    """Return the headers in which HTTP repeats a message's version, method and name, since MCP 2026-07-28."""
    version = _field(message, "params", "_meta", _VERSION)
    if version is None:
        return {}
    named = {"mcp-method": _field(message, "method"), "mcp-name": _field(message, "params", "name")}
    headers = {name: _in_base64(value) for name, value in named.items() if value is not None}
    return headers | {"mcp-protocol-version": json.dumps(version).strip('"')[:100]}


def _in_base64(value: Any) -> str:
    return f"=?base64?{b64encode(str(value).encode(errors='replace')).decode()}?="


def _errors_for(message: Any, reason: str) -> bytes:
    """Answer each request of a message with an error. A notification gets no answer."""
    if isinstance(message, list) and message:
        errors = [_error(one["id"], _SERVER_ERROR, reason) for one in message if _field(one, "id") is not None]
        return b"[%b]" % b",".join(errors) if errors else b""
    if _field(message, "method") is None:
        return _error(None, _PARSE_ERROR, reason)
    if "id" in message:
        return _error(message["id"], _SERVER_ERROR, reason)
    return b""


def _error(id: Any, code: int, reason: str) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": reason}}).encode()
