"""This client calls a server's API. A request keeps its idempotency key through retries, so it applies once."""

import os
import time
from contextlib import suppress
from pathlib import Path
from ssl import SSLCertVerificationError
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from firedrill.bindings.http.client import HttpClient
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.record import Record
from firedrill.model.values import encode
from firedrill.reports.files import staged
from firedrill.runner.job import new_id
from firedrill.server.messages import ApiError, ErrorReply
from firedrill.server.settings import ORIGIN

T = TypeVar("T")

RETRY_S = 60.0  # for a server that has answered before: long enough for a restart
BRIEF_RETRY_S = 0.5
REPLY_S = 300.0

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Unreachable(FiredrillError):
    def __init__(self, url: str, cause: object) -> None:
        super().__init__("control.SERVER_UNREACHABLE", f"Cannot reach {url}: {cause}. Check the URL and the server.")


def server_url(given: str) -> str:
    """Normalize a server's URL, and refuse one that would send a token unencrypted."""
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
    """Sends typed requests to one server. Threads may share it."""

    def __init__(self, url: str, authorization: str | None = None) -> None:
        self.url = server_url(url)
        if authorization and not (authorization.isascii() and authorization.isprintable()):
            raise UsageError("The token is malformed. Copy it again, on one line.")
        self._authorization = authorization
        self._http = HttpClient(self.url, connect_s=10, read_s=REPLY_S)
        self._retry_s = BRIEF_RETRY_S

    def get(self, path: str, shape: type[T]) -> T:
        return self.ask("GET", path, None, shape)

    def post(self, path: str, body: Record | bytes | None, shape: type[T], *, token: str | None = None) -> T:
        return self.ask("POST", path, body, shape, token=token)

    def ask(
        self, method: str, path: str, body: Record | bytes | None, shape: type[T], *, token: str | None = None
    ) -> T:
        """Send a request, and decode its reply as `shape`. Raises ApiError or Unreachable."""
        authorization = f"Bearer {token}" if token else self._authorization
        headers = {"authorization": authorization} if authorization else {}
        if method != "GET":
            kind = "application/json"
            if isinstance(body, bytes):
                kind = "application/octet-stream"
            headers |= {"idempotency-key": new_id("key"), "content-type": kind}
        content = encode(body) if isinstance(body, Record) else body
        status, reply = self._send_with_retries(method, path, content, headers)
        try:
            if status != 200:
                failure = msgspec.json.decode(reply, type=ErrorReply)
                raise ApiError(status, failure.code, failure.message)
            return reply if shape is bytes else msgspec.json.decode(reply, type=shape)  # type: ignore[return-value]
        except ValueError:
            raise Unreachable(self.url, f"its answer, with status {status}, is not this release's") from None

    def close(self) -> None:
        self._http.close()

    def _send_with_retries(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        pause_s = 0.01
        failing_since = None
        while True:
            try:
                with self._http.request(method, headers, body, path=path) as response:
                    reply = response.read()
                if response.status not in (502, 503, 504):
                    self._retry_s = RETRY_S
                    return response.status, reply
                cause: object = _message(response.status, reply)
            except SSLCertVerificationError as error:
                raise Unreachable(self.url, error) from None
            except OSError as error:
                cause = error.strerror or error
                self.close()  # the other connections are likely dead too
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since >= self._retry_s:
                self._retry_s = BRIEF_RETRY_S  # so that cleaning up does not wait as long again
                raise Unreachable(self.url, cause)
            pause_s = min(pause_s * 2, 0.5)
            time.sleep(pause_s)


def _message(status: int, reply: bytes) -> str:
    with suppress(ValueError):
        return msgspec.json.decode(reply, type=ErrorReply).message.rstrip(".")
    return f"it answered {status}"


class _SavedTokens(Record):
    format_version: int
    tokens: dict[str, str]


def credentials_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "firedrill", "credentials.json")


def token_for(url: str) -> str:
    if token := os.environ.get("FIREDRILL_TOKEN", "").strip() or _read().tokens.get(url):
        return token
    raise FiredrillError("control.TOKEN_MISSING", f"Set FIREDRILL_TOKEN, or run `firedrill login {url}`.")


def save_token(url: str, token: str) -> None:
    saved = _read()
    path = credentials_file()
    saved.tokens[url] = token
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with staged(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(encode(saved))


def _read() -> _SavedTokens:
    path = credentials_file()
    try:
        if path.exists():
            return msgspec.json.decode(path.read_bytes(), type=_SavedTokens)
        return _SavedTokens(1, {})
    except ValueError as error:
        message = f"{path} is damaged: {error}. Delete it, and run `firedrill login` again."
        raise FiredrillError("control.CREDENTIALS_INVALID", message) from None
