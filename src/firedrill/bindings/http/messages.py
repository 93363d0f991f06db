"""These classes hold requests and responses, apart from whatever server carries them."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any, TypeAlias

from msgspec.structs import replace

from firedrill.bindings.gateway import Access, Gateway
from firedrill.model.errors import Problem, problem
from firedrill.model.manifest import MAX_BODY_BYTES
from firedrill.model.record import Record
from firedrill.model.secrets import Secrets
from firedrill.model.values import Json, NotJsonError, encode, parse
from firedrill.world.payloads import JSON_TYPE


def over_limit(max_bytes: int) -> str:
    return f"The body is over the limit of {max_bytes / 2**20:.3g} MiB."


class Request(Record):
    """Holds one HTTP request."""

    method: str
    path: str  # still percent-encoded
    query: str
    headers: dict[str, list[str]]  # names in lower case
    body: bytes
    base_url: str = ""
    # Set by the edge, on a request that was meant for a real service: the Tools for it, and its sender's token.
    tool_ids: list[str] = []
    token: str = ""
    key_prefix: str | None = None  # of the key that it carried, such as `xoxb-`; None if it carried none
    is_cut: bool = False  # the body was over the limit of whatever carried it, and only its start is here

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    def header(self, name: str) -> str:
        values = self.headers.get(name)
        return values[0] if values else ""

    @property
    def is_too_large(self) -> bool:
        return len(self.body) > MAX_BODY_BYTES

    def json(self) -> Json:
        """Return the body's JSON, or None if it is too large. Raises NotJsonError."""
        return None if self.is_too_large else parse(self.body)

    def credentials(self, *schemes: str) -> str | None:
        scheme, _, value = self.header("authorization").partition(" ")
        return value.rstrip() if scheme.lower() in schemes else None

    def within(self, max_bytes: int) -> "Request":
        """Return the request with its body cut one byte past a limit, and inflated if it is sound gzip."""
        if len(self.body) > max_bytes:
            return replace(self, body=self.body[: max_bytes + 1], is_cut=True)
        if self.header("content-encoding").strip().lower() != "gzip":
            return self
        import gzip
        import zlib

        try:
            body = gzip.GzipFile(fileobj=BytesIO(self.body)).read(max_bytes + 1)
        except (OSError, EOFError, zlib.error):
            return self
        headers = self.headers | {"content-length": [str(len(body))]}
        del headers["content-encoding"]
        return replace(self, headers=headers, body=body, is_cut=len(body) > max_bytes)

    def masked(self, secrets: Secrets) -> "Request":
        """Return a copy without the secrets. One that was too large stays so, though masks are shorter."""
        headers = {name: [_masked_header(value, secrets) for value in values] for name, values in self.headers.items()}
        body = secrets.mask_bytes(self.body)
        if self.is_too_large:
            body = body.ljust(len(self.body))
        texts = {name: secrets.mask_text(getattr(self, name)) for name in ("path", "query", "token")}
        return replace(self, headers=headers, body=body, **texts)

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Response(Record):
    """Holds one HTTP response."""

    status: int
    headers: dict[str, str]
    body: bytes


# Answers a request, raises Refused, or returns None for one that is another handler's.
RequestHandler: TypeAlias = Callable[[Request], Response | None]


class Refused(Exception):
    """Stops a request from becoming a call. Whoever catches it records it and sends `response`."""

    def __init__(self, status: int, code: str, reason: str, *, coded: bool = False, **headers: str) -> None:
        self.code = f"framework.HTTP_{code}"
        self.reason = reason
        self.response = error_response(status, reason, self.code if coded else None)
        self.response.headers |= headers


def json_response(status: int, document: Any) -> Response:
    return Response(status, {"content-type": JSON_TYPE}, encode(document) + b"\n")


def error_response(status: int, reason: str, code: str | None = None) -> Response:
    body: dict[str, object] = {"schemaVersion": 1}
    if code:
        body["code"] = code
    body["error"] = reason
    return json_response(status, body)


def invalid_body(request: Request, error: NotJsonError) -> tuple[int, Problem]:
    """Return the HTTP status and the error for a body that is not the JSON that a binding takes."""
    code = "framework.HTTP_BODY_INVALID"
    if request.is_too_large:
        return 413, problem(code, over_limit(MAX_BODY_BYTES))
    return 400, problem(code, f"The body is invalid: {error}.")


def authenticated(gateway: Gateway, token: str | None, *, challenge: str = "Bearer", coded: bool = False) -> Access:
    """Return the open access that a token proves, or refuse the request."""
    access = gateway.find(token)
    if access and access.is_heard:
        return access
    if access:
        reason = "The token's interaction is over."
    else:
        fault = "wrong" if token else "missing"
        reason = f"The token is {fault}. Send the one from the binding's environment."
    headers = {"www-authenticate": challenge} if challenge else {}
    raise Refused(401, "UNAUTHORIZED", reason, coded=coded, **headers)


def _masked_header(value: str, secrets: Secrets) -> str:
    masked = secrets.mask_text(value)
    scheme, _, credentials = masked.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            plain = b64decode(credentials.strip(), validate=True)
            return f"{scheme} {b64encode(secrets.mask_bytes(plain)).decode()}"
    return masked
