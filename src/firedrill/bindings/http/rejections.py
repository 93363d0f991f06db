"""This module judges a request that was turned away: whether it could have written, and what it was meant for."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qs

from firedrill.bindings.http.messages import Request
from firedrill.bindings.kinds import binding_at
from firedrill.model.values import Json, NotJsonError
from firedrill.tools.shapes import part

MIN_LIKENESS = 0.75
SAME_METHOD_BONUS = 0.01
MAX_COMPARED_CHARACTERS = 300

_MCP_READS = re.compile(
    r"initialize|ping|server/discover|notifications/.+|(tools|prompts|resources|resources/templates)/list"
    r"|resources/(read|subscribe|unsubscribe)|prompts/get|logging/setLevel|completion/complete|subscriptions/listen"
)


def is_harmless(request: Request) -> bool:
    """Say whether the request would have changed nothing, had any server taken it."""
    if request.method in ("GET", "HEAD"):
        return "x-http-method-override" not in request.headers and "_method" not in parse_qs(request.query)
    return is_probe(request) or _is_sign_in(request)


def is_probe(request: Request) -> bool:
    """Say whether this is something that a client sends by itself, to find out about a server or to keep a session."""
    if request.method == "GET":
        return "/.well-known/" in request.path
    if request.method == "DELETE":  # ends an MCP session
        return request.path == binding_at(request.path).path
    if request.method == "POST":
        document = _json(request)
        messages = document if isinstance(document, list) and document else [document]
        return all(map(_is_mcp_read, messages))
    return request.method == "OPTIONS"


def _is_mcp_read(message: Json) -> bool:
    return part(message, "jsonrpc", str) == "2.0" and _MCP_READS.fullmatch(part(message, "method", str)) is not None


def _is_sign_in(request: Request) -> bool:
    """Recognise an OAuth client that registers itself, or asks for a token of its own."""
    if request.path.endswith("/register"):
        return bool(part(_json(request), "redirect_uris", list))
    grants = parse_qs(request.body.decode(errors="replace")).get("grant_type", [])
    return request.path.endswith("token") and bool(grants) and "authorization_code" not in grants


def _json(request: Request) -> Json:
    try:
        return request.json()
    except NotJsonError:
        return None


def nearest_route(request: Request, routes: Iterable[str]) -> str | None:
    """Return the route, such as `POST /orders/{id}`, that the request most likely meant, unless none is near."""
    segments = request.path[:MAX_COMPARED_CHARACTERS].lower().strip("/").split("/")
    scored = [(_likeness(request.method, segments, route), route) for route in routes]
    score, route = max(scored, key=lambda pair: pair[0], default=(0, ""))
    return route if score >= MIN_LIKENESS else None


def _likeness(method: str, segments: list[str], route: str) -> float:
    from difflib import SequenceMatcher

    route_method, _, template = route.partition(" ")
    given = list(segments)
    wanted = template.lower().strip("/").split("/")
    shared = min(len(given), len(wanted))
    for index in range(-shared, 0):  # from the end, since a wrong base URL changes the start
        if wanted[index].startswith("{"):
            given[index] = wanted[index] = ""
    matcher = SequenceMatcher(None, "/".join(given), "/".join(wanted))
    bonus = SAME_METHOD_BONUS if method == route_method else 0
    score = 0.0
    if matcher.quick_ratio() + bonus >= MIN_LIKENESS:  # an upper bound, which rules out most of hundreds of routes
        score = matcher.ratio()
    if given[-shared:] == wanted[-shared:] and any(wanted[-shared:]):
        score = max(score, 0.9)
    return score + bonus
