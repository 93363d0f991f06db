"""This module finds the declared route for a request, and the token in it."""

import re
from base64 import b64decode
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from firedrill.bindings.gateway import Access, Gateway
from firedrill.bindings.http.messages import Refused, Request, authenticated
from firedrill.model.manifest import BasicAuth, BearerAuth, HeaderAuth, Manifest, QueryAuth, Route


class Match(NamedTuple):
    tool: Manifest
    route: Route
    parameters: dict[str, str]


class Routes:
    def __init__(self, tools: Iterable[Manifest]) -> None:
        self._tools = [tool for tool in tools if tool.http]

    def on_path(self, path: str) -> list[Match]:
        """Return the routes of any method that match, the most literal first."""
        bare = path.removesuffix("/") or "/"
        try:
            segments = [unquote(segment, errors="strict") for segment in _segments(bare)]
        except UnicodeError:
            return []
        if any(not segment or "\0" in segment for segment in segments):
            return []
        # Only a real API's paths may end in a slash, or hold one in a name such as a label's.
        slashed = bare != path or any("/" in segment for segment in segments)
        matches = [
            Match(tool, route, parameters)
            for tool in self._tools
            if tool.api_paths or not slashed
            for route in tool.http
            if (parameters := _parameters(route.path, segments)) is not None
        ]
        return sorted(matches, key=lambda match: [part[0] == "{" for part in _segments(match.route.path)])

    def vendor_route(self, path: str) -> Match | None:
        """Return any route of the Tool whose `apiPaths` hold this path, so that its codec can word the refusal."""
        owners = (tool for tool in self._tools if tool.api_paths and re.fullmatch(tool.api_paths, path))
        return next((Match(tool, tool.http[0], {}) for tool in owners), None)


def _parameters(template: str, segments: list[str]) -> dict[str, str] | None:
    wanted = _template_segments(template)
    if len(wanted) != len(segments):
        return None
    parameters = {}
    for want, got in zip(wanted, segments, strict=True):
        if want[0] == "{":
            parameters[want[1:-1]] = got
        elif want != got:
            return None
    return parameters


def _segments(path: str) -> list[str]:
    return [] if path == "/" else path.split("/")[1:]


_template_segments = lru_cache(maxsize=4096)(_segments)


def form_fields(text: str) -> dict[str, list[str]]:
    return parse_qs(text, keep_blank_values=True)


def caller(
    gateway: Gateway, route: Route, request: Request
) -> tuple[Access, dict[str, list[str]], dict[str, list[str]]]:
    """Return the access that the request proves, and its headers and query without the credential."""
    auth, headers, query = route.auth, dict(request.headers), form_fields(request.query)
    token, challenge = None, ""
    if isinstance(auth, BearerAuth):
        token, challenge = request.credentials(*map(str.lower, auth.schemes)), auth.schemes[0]
    elif isinstance(auth, BasicAuth):
        token, challenge = _basic_token(auth, request), 'Basic realm="firedrill"'
    elif isinstance(auth, HeaderAuth | QueryAuth):
        values = query.pop(auth.name, []) if isinstance(auth, QueryAuth) else headers.pop(auth.name.lower(), [])
        token = values[0] if len(values) == 1 else None
    elif access := gateway.anyone():
        return access, headers, query
    else:
        raise Refused(401, "UNAUTHORIZED", "No interaction is open.", coded=True)
    if challenge:
        headers.pop("authorization", None)
    return authenticated(gateway, token, challenge=challenge, coded=True), headers, query


def _basic_token(auth: BasicAuth, request: Request) -> str | None:
    try:
        user, password = b64decode(request.credentials("basic") or "", validate=True).decode().split(":", 1)
    except ValueError:
        return None
    if auth.token == "username":
        return user
    return password if user == auth.username else None
