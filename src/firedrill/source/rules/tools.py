"""Rules for Tools: those that hold between them, and those that each manifest must keep by itself."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

from firedrill.model.manifest import (
    SILENT_TIMINGS,
    BasicAuth,
    BearerAuth,
    Callback,
    Fault,
    Manifest,
    Operation,
    Route,
    RouteAuth,
)
from firedrill.model.paths import PARAMETER
from firedrill.model.places import Declared, Place, quoted, require_unique
from firedrill.model.values import JsonObject
from firedrill.model.version import ENGINE_VERSION
from firedrill.tools.catalog import Catalog, require_declared
from firedrill.tools.schemas import Schema, SchemaError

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
    rivals = [(other, owner) for other, owner in peers if _takes(path, other) and _takes(other, path)]
    rivals = [(other, owner) for other, owner in rivals if owner != api or _literals(path) == _literals(other)]
    rivals += [(own, "Firedrill") for verb, own in _OWN_ROUTES if verb == method and _takes(path, own)]
    return next(iter(rivals), None)


def _takes(path: str, other: str) -> bool:
    """Return whether `path` could serve a request that fits `other`. It cannot if `other` is the more literal."""
    ours, theirs = _literals(path), _literals(other)
    if len(ours) != len(theirs) or any(a and b and a != b for a, b in zip(ours, theirs, strict=True)):
        return False
    return ours == theirs or any(a and not b for a, b in zip(ours, theirs, strict=True))


@lru_cache(maxsize=4096)
def _literals(path: str) -> list[str | None]:
    """Return each segment without its parameter's name, or None for one that is a plain parameter and no more."""
    segments = PARAMETER.sub(r"{\2}", path)[1:].split("/")
    return [None if segment == "{}" else segment or "/" for segment in segments]


_LITERAL_SEGMENT = r"[A-Za-z0-9._~-]+"
_ROUTE_SEGMENT = rf"[A-Za-z0-9._~:@-]+|[A-Za-z0-9._~:@-]*{PARAMETER.pattern}[A-Za-z0-9._~:@-]*"


def check_manifest(manifest: Manifest, at: Place) -> None:
    _check_versions(manifest, at)
    require_unique(at / "capabilities", manifest.capabilities, "capability")
    require_unique(at / "state", [table.namespace for table in manifest.state], "namespace", "namespace")
    for kind in ("operations", "events", "subscriptions", "faults", "http", "callbacks", "connections"):
        require_unique(at / kind, [member.id for member in getattr(manifest, kind)], "id", "id")
    operations = {operation.id: operation for operation in manifest.operations}
    for index, fault in enumerate(manifest.faults):
        _check_fault(fault, manifest.id, operations, at / "faults" / index)
    for index, route in enumerate(manifest.http):
        _check_route(route, manifest.id, operations, at / "http" / index)
    for index, callback in enumerate(manifest.callbacks):
        _check_callback(callback, manifest, at / "callbacks" / index)
    if manifest.idempotency_keys:
        _check_remembered_errors(manifest.idempotency_keys.remembered_errors, manifest, at / "idempotencyKeys")


def _check_remembered_errors(codes: list[str], manifest: Manifest, at: Place) -> None:
    declared = {code for operation in manifest.operations for code in operation.declared_errors}
    for index, code in enumerate(codes):
        if code not in declared:
            (at / "rememberedErrors" / index).error(f"no operation declares the error {code}", "Correct or remove it.")


def _check_versions(manifest: Manifest, at: Place) -> None:
    if not is_version(manifest.version):
        (at / "version").error(f'version must be like "1.0.0", not {quoted(manifest.version)}')
    remedy = f'Write "^{ENGINE_VERSION}".'
    try:
        if not admits(manifest.engine, ENGINE_VERSION):
            (at / "engine").error(f"this range leaves out the engine, which is {ENGINE_VERSION}", remedy, code="FD1401")
    except ValueError:
        (at / "engine").error(f"{quoted(manifest.engine)} is not a range of versions", remedy, code="FD1401")


def has_valid_schemas(manifest: Manifest, at: Place) -> bool:
    valid = True
    for schema, steps in _schemas(manifest):
        try:
            Schema(schema)
        except SchemaError as error:
            at.inside([*steps, *error.path]).error(f"this is not a valid JSON Schema: {error}", code="FD1203")
            valid = False
    return valid


def _schemas(manifest: Manifest) -> Iterator[tuple[JsonObject, Sequence[str | int]]]:
    for index, table in enumerate(manifest.state):
        yield table.schema, ("state", index, "schema")
    for index, operation in enumerate(manifest.operations):
        yield operation.input_schema, ("operations", index, "inputSchema")
        yield operation.output_schema, ("operations", index, "outputSchema")
    for index, event in enumerate(manifest.events):
        yield event.payload_schema, ("events", index, "payloadSchema")


def _check_fault(fault: Fault, tool_id: str, operations: Mapping[str, Operation], at: Place) -> None:
    if not fault.error and fault.timing not in SILENT_TIMINGS:
        at.error(f'a fault with the timing {fault.timing} needs "error"')
    for index, id in enumerate(fault.applies_to):
        if id not in operations:
            (at / "appliesTo" / index).unknown(tool_id, "operation", id, operations)
        elif fault.error:
            require_declared(fault.error.code, operations[id], at / "error" / "code")


def _check_route(route: Route, tool_id: str, operations: Mapping[str, Operation], at: Place) -> None:
    _check_path(route.path, at / "path", _ROUTE_SEGMENT)
    for auth in route.auths:
        _check_auth(auth, at / "auth")
    if route.operation_id not in operations:
        (at / "operationId").unknown(tool_id, "operation", route.operation_id, operations)
        return
    operation = operations[route.operation_id]
    codes = [error.code for error in route.response.errors]
    at /= "response"
    require_unique(at / "errors", codes, "code", "code")
    for index, code in enumerate(codes):
        require_declared(code, operation, at / "errors" / index / "code")
    for code in operation.declared_errors:
        if code not in codes:
            (at / "errors").error(f'the error "{code}" has no status', f"Add {{code: {code}, status: 400}} to errors.")


def is_route_path(path: str) -> bool:
    return _is_path(path, _ROUTE_SEGMENT)


def _is_path(path: str, segment: str) -> bool:
    return bool(re.fullmatch(rf"/|(/({segment}))+", path))


def _check_path(path: str, at: Place, segment: str) -> None:
    parameters = [name for name, _ in PARAMETER.findall(path)]
    if not _is_path(path, segment):
        example = "/hooks/orders"
        if re.fullmatch(segment, "{id}"):
            example = "/orders/{id}"
        remedy = f"Write it like {example}, with no slash at the end; a segment holds letters, digits and . _ ~ -"
        at.error(f"{quoted(path)} is not a valid path here", remedy)
    elif len(set(parameters)) < len(parameters):
        at.error(f"{path} uses a parameter's name twice")
    elif path.count(":path}") > 1:
        at.error(f"{path} has two parameters that take slashes, so a request could be read in two ways")


def _check_auth(auth: RouteAuth, at: Place) -> None:
    if isinstance(auth, BearerAuth):
        require_unique(at / "schemes", [scheme.lower() for scheme in auth.schemes], "scheme")
    if isinstance(auth, BasicAuth) and auth.token == "username" and auth.username:
        at.error('"username" is given only when the token travels as the password')


def _check_callback(callback: Callback, manifest: Manifest, at: Place) -> None:
    _check_path(callback.path, at / "path", _LITERAL_SEGMENT)
    if callback.event_id not in (events := [event.id for event in manifest.events]):
        (at / "eventId").unknown(manifest.id, "event", callback.event_id, events)
    signature = callback.signature
    if (signature.kind == "hmac-sha256") != bool(signature.header):
        (at / "signature").error('a signature of the kind hmac-sha256 needs "header", and no other kind takes it')
    elif signature.header and signature.header.lower() == callback.idempotency_header.lower():
        (at / "signature" / "header").error("the signature and the idempotency key need a header each")


_NUMBER = r"(?:0|[1-9][0-9]*)"
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_PART = rf"({_NUMBER}|[xX*])"
_COMPARATOR = rf"(<=|>=|<|>|=|\^|~>?|)v?{_PART}(?:\.{_PART}(?:\.{_PART}(-{_LABELS})?(?:\+{_LABELS})?)?)?"
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "": operator.eq}


def is_version(text: str) -> bool:
    return bool(re.fullmatch(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_LABELS})?(\+{_LABELS})?", text))


def admits(range_: str, version: str) -> bool:
    """Return whether an npm range admits a version that is no pre-release. Raises ValueError if it is no range."""
    numbers = tuple(map(int, version.split(".")))
    verdicts = [[_holds(comparator, numbers) for comparator in _comparators(part)] for part in range_.split("||")]
    return any(map(all, verdicts))


def _comparators(text: str) -> list[str]:
    words = re.sub(r"([<>=~^])\s+", r"\1", text).split()
    if len(words) == 3 and words[1] == "-":
        return [f">={words[0]}", f"<={words[2]}"]
    return words


def _holds(comparator: str, version: tuple[int, ...]) -> bool:
    match = re.fullmatch(_COMPARATOR, comparator)
    if not match:
        raise ValueError(comparator)
    sign, *parts, pre_release = match.groups()
    given = tuple(map(int, takewhile(str.isdigit, filter(None, parts))))
    # A partial version stands for all that start with it, and a pre-release comes just before its version.
    ours = (version[: len(given)], 0)
    theirs = (given, -1 if pre_release else 0)
    if sign in _ORDER:
        return bool(_ORDER[sign](ours, theirs))
    fixed = min(len(given), 2)  # how many numbers `~` holds still
    if sign == "^":  # up to the first that is not 0
        fixed = next((n + 1 for n, number in enumerate(given) if number), len(given))
    return ours >= theirs and version[:fixed] == given[:fixed]
