"""These transports send an MCP server a message, by Streamable HTTP or on a child's standard input."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPResponse
from subprocess import PIPE, Popen
from threading import Timer
from typing import IO, Protocol

from firedrill.bindings.http.client import HttpClient
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.values import Json, JsonObject, decode, encode
from firedrill.tools.process import ProcessGroup

MAX_REPLY_BYTES = 64 * 2**20


class ServerError(FiredrillError):
    """The MCP server could not be reached, or gave no usable reply."""

    def __init__(self, message: str) -> None:
        super().__init__("framework.IMPORT_FAILED", message)


class Transport(Protocol):
    """Carries JSON-RPC messages to an MCP server."""

    def send(self, message: JsonObject, version: str | None) -> JsonObject:
        """Return the reply to a request, or an empty object for a notification."""

    def close(self) -> None: ...


def _reply_to(request: JsonObject, texts: Iterator[bytes]) -> JsonObject | None:
    """Find the reply to a request, among the logs, progress and banners that servers send before it."""
    for text in texts:
        message: Json = None
        with suppress(ValueError, RecursionError):
            message = decode(text)
        is_reply = isinstance(message, dict) and ("result" in message or "error" in message)
        if is_reply and message.get("id") in (request["id"], None):
            return dict(message)
    return None


def _lines(stream: IO[bytes] | HTTPResponse, timeout_s: float) -> Iterator[bytes]:
    deadline = time.monotonic() + timeout_s
    room = MAX_REPLY_BYTES
    while line := stream.readline(room + 1):
        if (room := room - len(line)) < 0:
            raise ServerError(f"The server's reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB.")
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        yield line


def _events(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the data of each server-sent event."""
    data: list[bytes] = []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line.strip():
            yield b"".join(data)
            data = []


class Http:
    """Talks to a server at a URL."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout_s: float) -> None:
        if not re.match(r"https?://[^/@?#\s]+([/?#]\S*)?\Z", url):
            remedy = "For credentials use --header-from-env, and for a server on stdio, --mcp-command."
            raise UsageError(f"--mcp takes a URL such as http://localhost:8000/mcp. {remedy}")
        self._client = HttpClient(url, connect_s=timeout_s, read_s=timeout_s)
        self._place = re.split(r"[?#]", url)[0]  # a query may hold a key
        self._timeout_s = timeout_s
        self._headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **headers}

    def send(self, message: JsonObject, version: str | None) -> JsonObject:
        if version:
            self._headers["MCP-Protocol-Version"] = version
        with self._exchange("POST", encode(message), {"Mcp-Method": message["method"]}) as response:
            if response.status >= 300 and response.status != 400:
                raise ServerError(f"{self._place} answered {response.status}. {_remedy(response)}")
            if session := response.getheader("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            if "id" not in message:
                return {}
            return self._reply(message, response)

    def close(self) -> None:
        if "Mcp-Session-Id" in self._headers:
            with suppress(ServerError), self._exchange("DELETE", None, {}):
                pass

    def _reply(self, request: JsonObject, response: HTTPResponse) -> JsonObject:
        lines = _lines(response, self._timeout_s)
        is_stream = response.headers.get_content_type() == "text/event-stream"
        payloads = _events(lines) if is_stream else iter([b"".join(lines)])
        if reply := _reply_to(request, payloads):
            return reply
        if response.status == 400:
            return {"error": {"message": "400 Bad Request"}}
        raise ServerError(f"{self._place} did not answer in MCP. Give the server's MCP endpoint, often /mcp.")

    @contextmanager
    def _exchange(self, method: str, body: bytes | None, headers: Mapping[str, str]) -> Iterator[HTTPResponse]:
        try:
            with closing(self._client), self._client.request(method, self._headers | dict(headers), body) as response:
                yield response
        except OSError as error:
            raise ServerError(f"No answer from {self._place}: {error}. Check that the server is running.") from None


def _remedy(response: HTTPResponse) -> str:
    if response.status in (401, 403):
        return "Send its key with --header-from-env Authorization=VARIABLE, where that holds `Bearer <key>`."
    if response.status < 400:
        return f"It redirects to {response.getheader('Location', '').partition('?')[0]}; give that URL if you trust it."
    return "Give the server's Streamable HTTP endpoint, often /mcp."


class Stdio:
    """Starts a server, and talks to it on its standard input and output."""

    def __init__(self, command: Sequence[str], timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._group = ProcessGroup()
        try:
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, process_group=self._group.id)
        except OSError as error:
            self._group.close()
            raise UsageError(f"Cannot start {command[0]}: {error.strerror}. Check --mcp-command.") from None

    def send(self, message: JsonObject, version: str | None) -> JsonObject:
        assert self._process.stdin and self._process.stdout
        timer = Timer(self._timeout_s, self._group.stop)
        timer.start()
        try:
            with suppress(OSError):
                self._process.stdin.write(encode(message) + b"\n")
                self._process.stdin.flush()
                if "id" not in message:
                    return {}
                if reply := _reply_to(message, _lines(self._process.stdout, self._timeout_s)):
                    return reply
        finally:
            timer.cancel()
        raise ServerError(
            f"The command ended, or took over {self._timeout_s:g} s, without answering {message['method']}. "
            "Check that it is an MCP server on stdio, or raise --timeout."
        )

    def close(self) -> None:
        self._group.close()
        self._process.wait()
        for pipe in filter(None, [self._process.stdin, self._process.stdout]):
            with suppress(OSError):
                pipe.close()
