"""This module works out from an API's paths which endpoints belong together, and which can be served."""

import re
from collections import defaultdict

from firedrill.importing.service import Endpoint, Family, HttpRoute, Verb
from firedrill.importing.words import singular
from firedrill.source.rules.tools import rival_of

PARAMETER = re.compile(r"\{([^{}]*)\}")

_SERVABLE = re.compile(r"/|(/([A-Za-z0-9._~-]+|\{\w+\}))+")
_ON_A_COLLECTION: dict[str, Verb] = {"GET": "list", "POST": "create"}
_ON_ONE: dict[str, Verb] = {"GET": "read", "PATCH": "update", "POST": "update", "PUT": "replace", "DELETE": "delete"}


def families_of(endpoints: list[Endpoint]) -> list[Family]:
    """Group endpoints by path: `/pets` and `/pets/{id}` are a family, and `/pets/{id}/toys` is its child."""
    families: dict[str, Family] = {}
    for endpoint in endpoints:
        assert endpoint.route
        collection, verb = _place(endpoint.route)
        nouns = [segment for segment in collection.split("/") if segment not in ("", "{}")]
        if verb and nouns:
            family = families.setdefault(collection, Family(nouns[-1], [], ""))
            family.members.append((verb, endpoint))
            if verb not in _ON_A_COLLECTION.values():
                family.key = PARAMETER.findall(endpoint.origin)[-1]
    for collection, family in families.items():
        family.parent = families.get(collection.rpartition("/{}/")[0])
    return [family for _, family in sorted(families.items()) if family.key or _is_log(family)]


def _place(route: HttpRoute) -> tuple[str, Verb | None]:
    path = PARAMETER.sub("{}", route.path).rstrip("/")
    if not path.endswith("/{}"):
        return path, None if "{}" in path.rpartition("/")[2] else _ON_A_COLLECTION.get(route.method)
    may_create = route.status == 201
    return path.removesuffix("/{}"), None if may_create else _ON_ONE[route.method]


def _is_log(family: Family) -> bool:
    """Say whether a POST adds rows although no path names one: it must be a plural, with a list or a 201."""
    members = dict(family.members)
    create = members.get("create")
    is_plain = bool(create and create.route and (create.route.status == 201 or "list" in members))
    return is_plain and singular(family.noun) != family.noun


def api_paths_pattern(paths: list[str]) -> str:
    """Return a regular expression for everything under these paths' first segments, with any base path before them."""
    firsts = sorted({path.split("/")[1] for path in paths} - {""})
    pattern = f"(/.*)?/({'|'.join(map(re.escape, firsts))})(/.*)?"
    return "/.*" if "{" in pattern or len(pattern) > 1000 else pattern


def keep_servable_routes(endpoints: list[Endpoint]) -> list[str]:
    """Take away the routes that a Tool may not declare, and say which."""
    notes: list[str] = []
    served: dict[str, list[tuple[str, str]]] = defaultdict(list)  # by method and outline, as only those can overlap
    for endpoint in endpoints:
        assert endpoint.route
        path = endpoint.route.path.rstrip("/") or "/"  # the route answers with that slash too
        peers = served[f"{endpoint.route.method} {PARAMETER.sub('{}', path)}"]
        if obstacle := _obstacle(endpoint.route.method, path, peers):
            notes.append(f"{endpoint.origin} has no HTTP route: {obstacle}.")
            endpoint.route = None
            continue
        endpoint.route.path = path
        peers.append((path, "the document"))
    return notes


def _obstacle(method: str, path: str, peers: list[tuple[str, str]]) -> str | None:
    if not _SERVABLE.fullmatch(path) or len(path) > 512:
        return "a segment must be one parameter, or hold only letters, digits and . _ ~ -"
    rival = rival_of(method, path, peers)
    return f"it overlaps {rival[0]}, which is {rival[1]}'s" if rival else None
