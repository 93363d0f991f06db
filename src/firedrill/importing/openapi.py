"""This module reads an OpenAPI 3 file, and finds the service that it describes, with its families and routes."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

import yaml

from firedrill.importing.access import auths_of, hosts_and_base_path
from firedrill.importing.resources import Endpoint, Family, HttpRoute, Service, Verb, is_read_only, sendable
from firedrill.importing.words import RESERVED, Names, is_spellable, singular, snake, words
from firedrill.model.errors import UsageError, did_you_mean
from firedrill.model.manifest import BodyKind, Method
from firedrill.model.values import Json, JsonObject
from firedrill.source.rules.tools import is_route_path, rival_of
from firedrill.tools.shapes import Field, Shape, followed, part

_PARAMETER = re.compile(r"\{([^{}]*)\}")

_ON_A_COLLECTION: dict[str, Verb] = {"GET": "list", "POST": "create"}
_ON_ONE: dict[str, Verb] = {"GET": "read", "PATCH": "update", "POST": "update", "DELETE": "delete"}
_PUT_WORDING: dict[Verb, str] = {
    "update": r"only (the )?(fields|(provided|specified|given) fields)|partial(ly)? updat|(remain|left) unchanged",
    "replace": r"^replace|replaces? the (whole|entire)|(omitted|unspecified) fields (are|will be) (cleared|reset)",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads YAML 1.2, as OpenAPI asks: there dates, `=`, `no` and `on` are text."""

    yaml_implicit_resolvers = {
        first: [
            (tag, pattern)
            for tag, pattern in resolvers
            if not tag.endswith((":timestamp", ":value")) and not (tag.endswith(":bool") and first in {*"yYnNoO"})
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> JsonObject:
        """Make keys text, as in JSON: `404:` is what `#/components/responses/404` names."""
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def read_document(path: Path) -> JsonObject:
    try:
        text = path.read_text("utf-8-sig")
        document = json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, _Loader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UsageError(f"{path} is not JSON or YAML in UTF-8: {reason}. Mend it, or download it again.") from None
    if isinstance(document, dict) and "swagger" in document:
        raise UsageError(f"{path} is Swagger 2. Convert it to OpenAPI 3 first, with swagger2openapi for one.")
    if not (isinstance(document, dict) and str(document.get("openapi")).startswith("3")):
        raise UsageError(f'{path} is not an OpenAPI 3 document: it has no line like "openapi: 3.1.0".')
    return document


def service_of(document: JsonObject, patterns: Sequence[str] = (), put: Verb | None = None) -> Service:
    """Read a service. `put` is what a PUT does, where the document does not say: `update` or `replace`."""
    paths = {path: item for path, item in part(document, "paths", dict).items() if str(path).startswith("/")}
    items = {path: followed(paths[path], document) for path in _chosen(list(paths), patterns)}
    endpoints = [
        _Operation(document, path, item, method).endpoint()
        for path, item in items.items()
        for method in get_args(Method)
        if isinstance(item.get(method.lower()), dict)
    ]
    if not endpoints:
        raise UsageError("The document has no GET, POST, PUT, PATCH or DELETE operation under those `paths`.")
    families = _families_of(endpoints, put or "put")
    title = part(document.get("info"), "title", str)
    hosts, base_path = hosts_and_base_path([document, *items.values()])
    notes = _keep_servable_routes(endpoints)
    return Service(title, endpoints, families, notes, _api_paths(list(paths)), hosts, base_path)


def _chosen(paths: list[str], patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(path, pattern) for path in paths):
            hint = did_you_mean(pattern, paths) or f"Its paths begin: {', '.join(paths[:5])}."
            raise UsageError(f'No path of the document matches "{pattern}". {hint}')
    return [path for path in paths if not patterns or any(fnmatchcase(path, pattern) for pattern in patterns)]


class _Operation:
    """Reads one method of one path."""

    def __init__(self, document: JsonObject, path: str, item: JsonObject, method: str) -> None:
        self._document = document
        self._path = path
        self._method = method
        self._node: JsonObject = item[method.lower()]
        listed = [followed(one, document) for node in (item, self._node) for one in part(node, "parameters", list)]
        self._parameters = {(part(one, "in", str), str(one.get("name"))): one for one in listed}

    def endpoint(self) -> Endpoint:
        origin = f"{self._method} {self._path}"
        body, raw = self._body()
        fields = {name: self._field(one) for (place, name), one in self._parameters.items() if place == "query"}
        sent = body.fields if body else {}
        # Callers read a row, change a field, and put all of it back.
        fields |= sendable(sent, with_read_only=self._method == "PUT")
        in_path = [words(name) for name in _PARAMETER.findall(self._path)]
        fields = {name: one for name, one in fields.items() if not (is_read_only(one) and words(name) in in_path)}
        if raw:
            fields["body"] = Field(Shape({"type": "string"}), False)
        path, keys = self._keys(fields)
        status, response = self._success()
        texts = [part(self._node, key, str).strip() for key in ("summary", "description")]
        result = None
        if part(response, "content", dict) and status not in (204, 205):
            result = self._content(response)
        return Endpoint(
            name=part(self._node, "operationId", str) or origin,
            origin=origin,
            description="\n\n".join(dict.fromkeys(filter(None, texts))),
            arguments=keys | fields,
            result=result,
            keys=list(keys),
            open_ended=bool(body and not body.fields and body.values),
            raw_body=raw,
            links_pages=any(str(name).lower() == "link" for name in part(response, "headers", dict)),
            route=HttpRoute(self._method, path, status, auths_of(self._node, self._document)),
        )

    def _field(self, parameter: JsonObject) -> Field:
        schema = part(parameter, "schema", dict) or {"type": "string"}
        own = {}
        if "description" in parameter:
            own = {"description": parameter["description"]}
        return Field(Shape(schema | own, self._document), parameter.get("required") is True)

    def _keys(self, fields: dict[str, Field]) -> tuple[str, dict[str, Field]]:
        """Return the path and its parameters. One is renamed if Python cannot spell it, or a field has its name."""
        names = Names([*RESERVED, *fields])
        keys = {}

        def renamed(match: re.Match[str]) -> str:
            name = match[1] if is_spellable(match[1]) else snake(match[1], "key")
            if name in fields:
                name = f"current_{name}"
            name = names.fresh(name)
            keys[name] = Field(self._field(self._parameters.get(("path", match[1]), {})).shape, True)
            return f"{{{name}}}"

        return _PARAMETER.sub(renamed, self._path), keys

    def _body(self) -> tuple[Shape | None, BodyKind | None]:
        """Return the body's shape if it is an object in JSON or a form, or else its kind, if there is one."""
        body = followed(self._node.get("requestBody"), self._document)
        shape = self._content(body, "x-www-form-urlencoded")
        if _media(body, "x-www-form-urlencoded") is not None and "object" in (shape.kinds or ["object"]):
            return shape, None
        if not (media_types := part(body, "content", dict)):
            return None, None
        is_text = all(re.search("^text/|json|xml", str(name)) for name in media_types)
        return None, "text" if is_text else "bytes"

    def _content(self, holder: JsonObject, *others: str) -> Shape:
        return Shape(part(_media(holder, *others), "schema", dict), self._document)

    def _success(self) -> tuple[int, JsonObject]:
        responses = {str(status).upper(): one for status, one in part(self._node, "responses", dict).items()}
        successes = sorted(status for status in responses if re.fullmatch(r"2([0-9]{2}|XX)", status))
        if not successes:
            return 200, {}
        # A PUT that may create is no plain update, and 201 is what says so.
        status = "201" if "201" in successes else successes[0]
        return int(status.replace("XX", "00")), followed(responses[status], self._document)


def _media(holder: JsonObject, *others: str) -> Json:
    content = {str(name).partition(";")[0].strip(): one for name, one in part(holder, "content", dict).items()}
    endings = ("application/json", "+json", "*/*", *others)
    return next((one or {} for ending in endings for name, one in content.items() if name.endswith(ending)), None)


def _families_of(endpoints: list[Endpoint], put: Verb) -> list[Family]:
    """Group endpoints by path: `/pets` and `/pets/{id}` are a family, and `/pets/{id}/toys` is its child."""
    families: dict[str, Family] = {}
    for endpoint in endpoints:
        collection, verb = _place(endpoint, put)
        nouns = [segment for segment in collection.split("/") if segment not in ("", "{}")]
        if verb and nouns:
            family = families.setdefault(collection, Family(nouns[-1], [], ""))
            family.members.append((verb, endpoint))
            if verb not in _ON_A_COLLECTION.values():
                family.key = _PARAMETER.findall(endpoint.origin)[-1]
    for collection, family in families.items():
        family.parent = families.get(collection.rpartition("/{}/")[0])
    own = {path: family for path, family in families.items() if not _is_view(path, families)}
    return [family for _, family in sorted(own.items()) if family.key or _is_log(family)]


def _is_view(collection: str, families: dict[str, Family]) -> bool:
    """Say whether a family's rows belong to one further up, as those of `/contacts/{id}/tags` do to `/tags/{id}`."""
    *above, noun = collection.split("/")
    homes = ["/".join([*above[:end], noun]) for end in range(1, len(above)) if "{}" in above[end:]]
    return any(home in families and families[home].key for home in homes)


def _place(endpoint: Endpoint, put: Verb) -> tuple[str, Verb | None]:
    """Return the path of an endpoint's collection, and what it does there."""
    route = endpoint.route
    assert route
    path = _PARAMETER.sub("{}", route.path).rstrip("/").removesuffix(".json")
    said = f"{' '.join(words(endpoint.name))}\n{endpoint.description}".lower()
    may_do_either = re.search(r"create or update|update or create|upsert", said)
    if not path.endswith("/{}"):
        if "{}" in path.rpartition("/")[2] or (may_do_either and route.method == "POST"):
            return path, None
        return path, _ON_A_COLLECTION.get(route.method)
    collection = path.removesuffix("/{}")
    if route.status == 201 or (may_do_either and route.method == "PUT"):
        return collection, None
    return collection, _ON_ONE.get(route.method) or _meaning_of_put(said) or put


def _meaning_of_put(said: str) -> Verb | None:
    """Return what a description says of the fields that a PUT leaves out. Services differ in this."""
    plain = re.sub(r"(\bnot?|n't)\b[^.]*", "", said)  # a denial, such as "does not support partial updates"
    meanings = [verb for verb, pattern in _PUT_WORDING.items() if re.search(pattern, " ".join(plain.split()))]
    return meanings[0] if len(meanings) == 1 else None


def _is_log(family: Family) -> bool:
    """Say whether a POST adds rows although no path names one: it must be a plural, with a list or a 201."""
    members = dict(family.members)
    create = members.get("create")
    is_plain = bool(create and create.route and (create.route.status == 201 or "list" in members))
    return is_plain and singular(family.noun) != family.noun


def _api_paths(paths: list[str]) -> str:
    """Return a regular expression for everything under these paths' first segments, with any base path before them."""
    firsts = sorted({path.split("/")[1] for path in paths} - {""})
    pattern = f"(/.*)?/({'|'.join(map(re.escape, firsts))})(/.*)?"
    if "{" in pattern or len(pattern) > 1000:
        return "/.*"
    return pattern


def _keep_servable_routes(endpoints: list[Endpoint]) -> list[str]:
    """Take away the routes that a Tool may not declare, and say which."""
    notes: list[str] = []
    served: dict[str, list[tuple[str, str]]] = defaultdict(list)  # by method and outline, as only those can overlap
    for endpoint in endpoints:
        assert endpoint.route
        path = endpoint.route.path.rstrip("/") or "/"  # the route answers with that slash too
        peers = served[f"{endpoint.route.method} {_PARAMETER.sub('{}', path)}"]
        if obstacle := _obstacle(endpoint.route.method, path, peers):
            notes.append(f"{endpoint.origin} has no HTTP route: {obstacle}.")
            endpoint.route = None
            continue
        endpoint.route.path = path
        peers.append((path, "the document"))
    return notes


def _obstacle(method: str, path: str, peers: list[tuple[str, str]]) -> str | None:
    if not is_route_path(path) or len(path) > 512:
        return "a segment may hold one parameter, and letters, digits and . _ ~ - : @"
    rival = rival_of(method, path, peers)
    if not rival:
        return None
    return f"it overlaps {rival[0]}, which is {rival[1]}'s"
