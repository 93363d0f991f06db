"""Rules that hold between Tools."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from firedrill.model.manifest import Manifest
from firedrill.model.places import Declared
from firedrill.tools.catalog import Catalog

_OWN_ROUTES = [("GET", "/health"), ("GET", "/v1/tools"), ("POST", "/v1/operations/{package}/{operation}")]


def check_tools(catalog: Catalog) -> None:
    manifests = [Declared(tool.spec.pinned.manifest, tool.at) for tool in catalog]
    for manifest in manifests:
        for index, subscription in enumerate(manifest.spec.subscriptions):
            catalog.payloads(subscription.event, manifest.at / "subscriptions" / index / "event")
    _check_mcp_names(manifests)
    _check_routes(manifests)


def _check_mcp_names(manifests: list[Declared[Manifest]]) -> None:
    names = [f"{manifest.spec.id}.{operation.id}" for manifest in manifests for operation in manifest.spec.operations]
    owners = dict(zip(names, names, strict=True))
    for manifest in manifests:
        for index, operation in enumerate(manifest.spec.operations):
            name = f"{manifest.spec.id}.{operation.id}"
            if operation.mcp and (owner := owners.setdefault(operation.mcp.name, name)) != name:
                message = f'the MCP name "{operation.mcp.name}" already stands for {owner}'
                (manifest.at / "operations" / index / "mcp" / "name").error(message, "Choose another.", code="FD1202")


def _check_routes(manifests: list[Declared[Manifest]]) -> None:
    earlier: dict[tuple[str, int], list[tuple[str, str]]] = defaultdict(list)
    for manifest in manifests:
        for index, route in enumerate(manifest.spec.http):
            peers = earlier[route.method, route.path.count("/")]
            api = manifest.spec.id if manifest.spec.api_paths else None
            if rival := rival_of(route.method, route.path, peers, api):
                path, owner = rival
                message = f"{route.method} {route.path} overlaps {path}, which is {owner}'s"
                (manifest.at / "http" / index / "path").error(message, "Change one of the paths.", code="FD1202")
            peers.append((route.path, manifest.spec.id))


def rival_of(
    method: str, path: str, peers: Iterable[tuple[str, str]], api: str | None = None
) -> tuple[str, str] | None:
    """Return the path and owner of the first route that this one overlaps. `peers` are those of the same method.

    A real API's routes may cross one another, and the leftmost literal wins. `api` is that Tool's id, if it is one.
    """
    rivals = [(other, owner) for other, owner in peers if _is_ambiguous(path, other)]
    rivals = [(other, owner) for other, owner in rivals if owner != api or _literals(path) == _literals(other)]
    rivals += [(own, "Firedrill") for verb, own in _OWN_ROUTES if verb == method and _takes(path, own)]
    return next(iter(rivals), None)


def _is_ambiguous(path: str, other: str) -> bool:
    return _takes(path, other) and _takes(other, path)


def _takes(path: str, other: str) -> bool:
    """Return whether `path` could serve a request that fits `other`. It cannot if `other` is the more literal."""
    ours, theirs = _literals(path), _literals(other)
    if len(ours) != len(theirs) or any(a and b and a != b for a, b in zip(ours, theirs, strict=True)):
        return False
    return ours == theirs or any(a and not b for a, b in zip(ours, theirs, strict=True))


@lru_cache(maxsize=4096)
def _literals(path: str) -> list[str | None]:
    return [None if segment.startswith("{") else segment or "/" for segment in path[1:].split("/")]
