"""This module reads an OpenAPI 3 file, and finds the service that it describes, with its families and routes."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

import yaml

from firedrill.importing.resources import Endpoint, Family, HttpRoute, Service, Verb
from firedrill.importing.words import RESERVED, Names, is_spellable, singular, snake
from firedrill.model.errors import UsageError, did_you_mean
from firedrill.model.manifest import Method
from firedrill.model.values import Json, JsonObject, brief
from firedrill.source.rules.tools import rival_of
from firedrill.tools.shapes import Field, Shape, followed, part

_HEADER_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,128}"
_PARAMETER = re.compile(r"\{([^{}]*)\}")

_SERVABLE = re.compile(r"/|(/([A-Za-z0-9._~-]+|\{\w+\}))+")
_ON_A_COLLECTION: dict[str, Verb] = {"GET": "list", "POST": "create"}
_ON_ONE: dict[str, Verb] = {"GET": "read", "PATCH": "update", "POST": "update", "PUT": "replace", "DELETE": "delete"}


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


def service_of(document: JsonObject, patterns: Sequence[str] = ()) -> Service:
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
    families = _families_of(endpoints)
    title = part(document.get("info"), "title", str)
    notes = [*_base_path_note(document), *_keep_servable_routes(endpoints)]
    return Service(title, endpoints, families, notes, _api_paths(list(paths)))


def _base_path_note(document: JsonObject) -> list[str]:
    url = next((part(server, "url", str) for server in part(document, "servers", list)), "")
    base = re.sub("^[^/]*//[^/]*", "", url).rstrip("/")
    if not base:
        return []
    return [f"Routes leave out the base path: FIREDRILL_HTTP_URL stands for all of {brief(url)}."]


def _chosen(paths: list[str], patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(path, pattern) for path in paths):
            hint = did_you_mean(pattern, paths) or f"Its paths begin: {', '.join(paths[:5])}."
            raise UsageError(f'No path of the document matches "{pattern}". {hint}')
    return [path for path in paths if not patterns or any(fnmatchcase(path, pattern) for pattern in patterns)]


class _Operation:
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
        read_only = [name for name, field in sent.items() if field.shape.keywords.get("readOnly")]
        fields |= {name: field for name, field in sent.items() if name not in read_only}
        # Callers read a row, change a field, and put all of it back.
        read_only = [name for name in read_only if self._method == "PUT" and f"{{{name}}}" not in self._path]
        fields |= {name: Field(sent[name].shape, False) for name in read_only}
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
            read_only=read_only,
            open_ended=bool(body and not body.fields and body.values),
            raw_body=raw,
            links_pages=any(str(name).lower() == "link" for name in part(response, "headers", dict)),
            route=HttpRoute(self._method, path, status, self._auth()),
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

    def _body(self) -> tuple[Shape | None, bool]:
        """Return the body's shape if it is an object in JSON or a form, and whether there is a body of another kind."""
        body = followed(self._node.get("requestBody"), self._document)
        shape = self._content(body, "x-www-form-urlencoded")
        if _media(body, "x-www-form-urlencoded") is not None and "object" in (shape.kinds or ["object"]):
            return shape, False
        return None, bool(part(body, "content", dict))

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

    def _auth(self) -> JsonObject | None:
        owner = self._node if "security" in self._node else self._document
        requirements = part(owner, "security", list)
        declared = part(self._document.get("components"), "securitySchemes", dict)
        names = [name for requirement in requirements if isinstance(requirement, dict) for name in requirement]
        if not names or {} in requirements:
            return {"kind": "none"}
        scheme = followed(declared.get(names[0]), self._document)
        if scheme.get("in") in ("header", "query") and re.fullmatch(_HEADER_NAME, name := part(scheme, "name", str)):
            is_prefixed = name.lower() == "authorization" and re.search(r"Bearer|Token ", f"{names[0]} {scheme}")
            if is_prefixed:
                return {"kind": "bearer", "schemes": ["Bearer", "Token"]}
            return {"kind": scheme["in"], "name": name}
        if part(scheme, "scheme", str).lower() != "basic":
            return None
        return {"kind": "basic", "token": "username"}


def _media(holder: JsonObject, *others: str) -> Json:
    content = {str(name).partition(";")[0].strip(): one for name, one in part(holder, "content", dict).items()}
    endings = ("application/json", "+json", "*/*", *others)
    return next((one or {} for ending in endings for name, one in content.items() if name.endswith(ending)), None)


def _families_of(endpoints: list[Endpoint]) -> list[Family]:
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
                family.key = _PARAMETER.findall(endpoint.origin)[-1]
    for collection, family in families.items():
        family.parent = families.get(collection.rpartition("/{}/")[0])
    return [family for _, family in sorted(families.items()) if family.key or _is_log(family)]


def _place(route: HttpRoute) -> tuple[str, Verb | None]:
    path = _PARAMETER.sub("{}", route.path).rstrip("/")
    if not path.endswith("/{}"):
        if "{}" in path.rpartition("/")[2]:
            return path, None
        return path, _ON_A_COLLECTION.get(route.method)
    may_create = route.status == 201
    verb = None if may_create else _ON_ONE[route.method]
    return path.removesuffix("/{}"), verb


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
    if not _SERVABLE.fullmatch(path) or len(path) > 512:
        return "a segment must be one parameter, or hold only letters, digits and . _ ~ -"
    rival = rival_of(method, path, peers)
    if not rival:
        return None
    return f"it overlaps {rival[0]}, which is {rival[1]}'s"
