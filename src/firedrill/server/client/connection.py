"""Requests to a server. Each keeps its idempotency key through retries, so a lost reply costs only time."""

import os
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLCertVerificationError
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.record import Record
from firedrill.model.values import encode
from firedrill.runner.job import new_id
from firedrill.server.messages import ApiError, ErrorReply
from firedrill.server.settings import ORIGIN

T = TypeVar("T")

PATIENCE_S = 60.0  # for a server that has answered before: long enough for a restart
REPLY_S = 300.0

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Unreachable(FiredrillError):
    def __init__(self, url: str, cause: object) -> None:
        super().__init__("control.SERVER_UNREACHABLE", f"Cannot reach {url}: {cause}. Check the URL and the server.")


def server_url(given: str) -> str:
    url = given.strip().rstrip("/").lower()
    if not ORIGIN.fullmatch(url):
        raise UsageError("A server is named by its origin, with no path, such as https://firedrill.example.com.")
    parts = urlsplit(url)
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK and os.environ.get("FIREDRILL_ALLOW_HTTP") != "1":
        raise UsageError(
            f"{url} is not encrypted. Use https, or on a network that you trust set FIREDRILL_ALLOW_HTTP=1."
        )
    return url


class ServerClient:
    """Shared by threads. It follows no redirect, so a token goes only to the server that it is for."""

    def __init__(self, url: str, authorization: str | None = None) -> None:
        self.url = server_url(url)
        self.patience_s = 0.0
        self._authorization = authorization
        self._idle: list[HTTPConnection] = []

    def get(self, path: str, shape: type[T]) -> T:
        return self.ask("GET", path, None, shape)

    def post(self, path: str, body: Record | bytes | None, shape: type[T], *, token: str | None = None) -> T:
        return self.ask("POST", path, body, shape, token=token)

    def ask(
        self, method: str, path: str, body: Record | bytes | None, shape: type[T], *, token: str | None = None
    ) -> T:
        """Raises ApiError or Unreachable."""
        authorization = f"Bearer {token}" if token else self._authorization
        headers = {"authorization": authorization} if authorization else {}
        if method != "GET":
            kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
            headers |= {"idempotency-key": new_id("key"), "content-type": kind}
        status, reply = self._persist(method, path, encode(body) if isinstance(body, Record) else body, headers)
        try:
            if status != 200:
                failure = msgspec.json.decode(reply, type=ErrorReply)
                raise ApiError(status, failure.code, failure.message)
            return reply if shape is bytes else msgspec.json.decode(reply, type=shape)  # type: ignore[return-value]
        except ValueError:
            raise Unreachable(self.url, f"its answer, with status {status}, is not this release's") from None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _persist(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        pause_s, failing_since = 0.01, None
        while True:
            try:
                status, reply = self._exchange(method, path, body, headers)
                if status not in (502, 503, 504):
                    self.patience_s = PATIENCE_S
                    return status, reply
                cause: object = _message(status, reply)
            except (SSLCertVerificationError, ValueError) as error:
                raise Unreachable(self.url, error if isinstance(error, OSError) else "the token is malformed") from None
            except (OSError, HTTPException) as error:
                cause = getattr(error, "strerror", None) or error
                self.close()  # the others are likely as dead
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since >= max(self.patience_s, 0.5):
                self.patience_s = 0  # so that tidying up does not wait as long again
                raise Unreachable(self.url, cause)
            time.sleep(pause_s := min(pause_s * 2, 0.5))

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        link = self._link()
        try:
            with suppress(BrokenPipeError):  # a refusal may come before the body has been taken
                link.request(method, path, body, headers)
            response = link.getresponse()
            reply = response.read()
        except BaseException:
            link.close()
            raise
        if not response.will_close:
            self._idle.append(link)
        return response.status, reply

    def _link(self) -> HTTPConnection:
        with suppress(IndexError):
            return self._idle.pop()
        scheme, _, address = self.url.partition("://")
        link = (HTTPSConnection if scheme == "https" else HTTPConnection)(address, timeout=10)
        link.connect()
        link.sock.settimeout(REPLY_S)
        return link


def _message(status: int, reply: bytes) -> str:
    with suppress(ValueError):
        return msgspec.json.decode(reply, type=ErrorReply).message.rstrip(".")
    return f"it answered {status}"
