"""Finding the keys that a request carries, so that they are masked and go no further."""

import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote_plus

from firedrill.bindings.http.messages import Request
from firedrill.model.manifest import HeaderAuth, Manifest, QueryAuth
from firedrill.model.sensitive import secrets_in

# Narrower than the rule for masking a field: a Tool must still get a page's token, or an idempotency key.
_KEY_HEADER = re.compile(r"(proxy-)?authorization|([\w-]+-)?(api-?key|(access|api|auth|private|security)-token)")


def take_keys(request: Request, tools: Sequence[Manifest] = ()) -> list[str]:
    """Remove and return the keys in the usual headers, and wherever the routes of these Tools expect one."""
    places = [auth for tool in tools for route in tool.http for auth in route.auths]
    headers = {place.name.lower() for place in places if isinstance(place, HeaderAuth)}
    parameters = {place.name for place in places if isinstance(place, QueryAuth)}
    keys = []
    for name in list(request.headers):
        if name in headers or _KEY_HEADER.fullmatch(name):
            keys += [part for value in request.headers.pop(name) for part in _parts(value)]
    if parameters:
        fields = [field.partition("=") for field in request.query.split("&")]
        keys += [unquote_plus(value) for name, _, value in fields if name in parameters]
        request.query = "&".join("".join(field) for field in fields if field[0] not in parameters)
    if "hook" in request.base_url:  # a webhook's key is in its path
        keys += secrets_in({"URL": request.base_url + request.path})
    return keys


def prefix_of(keys: list[str]) -> str | None:
    """Return the start that says what kind a key is, such as `xoxb-`. It may be empty, and is None with no key."""
    if not keys:
        return None
    prefix = re.match(r"[a-z]{2,4}[-_]", keys[0])
    return prefix[0] if prefix else ""


def _parts(credentials: str) -> list[str]:
    scheme, _, rest = credentials.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(rest, validate=True).decode().partition(":")
            return [rest, password if len(password) > 1 else user]  # a key given as the name has no password, or "x"
    return [rest or credentials]
