"""Gmail and Calendar share Google's conventions: JSON in camelCase, partial replies, one shape of error, one client."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, TypeAlias

from firedrill import Context, Tool
from firedrill.library._vendor import Binding, F, Object, address, declare_faults, failure_of, json_reply, omit

Verb: TypeAlias = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Mask: TypeAlias = dict[str, "Mask"]  # of the `fields` parameter; an empty one keeps everything

DEFAULT_ADDRESS = "me@example.com"
ADDRESS = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+\.[^\s@<>,;]+")

_WITHOUT_EFFECT = "prettyPrint", "quotaUser", "userIp", "key", "access_token", "oauth_token", "$.xgafv", "fields"
_STATUSES = {"BAD_REQUEST": 400, "DELETED": 410, "CONDITION_NOT_MET": 412}
_REASONS = {  # by status: the reason, and the canonical code
    400: ("badRequest", "INVALID_ARGUMENT"),
    401: ("authError", "UNAUTHENTICATED"),
    403: ("forbidden", "PERMISSION_DENIED"),
    404: ("notFound", "NOT_FOUND"),
    409: ("duplicate", "ALREADY_EXISTS"),
    410: ("deleted", "NOT_FOUND"),
    412: ("conditionNotMet", "FAILED_PRECONDITION"),
    413: ("uploadTooLarge", "INVALID_ARGUMENT"),
    429: ("rateLimitExceeded", "RESOURCE_EXHAUSTED"),
    503: ("backendError", "UNAVAILABLE"),
    504: ("backendError", "DEADLINE_EXCEEDED"),
}


def _as_it_is(value: Object, _: Object) -> Object:
    return value


class Api:
    """Declares the methods of one of Google's APIs on a Tool. They have no idempotency keys."""

    def __init__(self, tool: Tool, root: str) -> None:
        self._tool = tool
        self._root = root

    def method(
        self,
        id: str,
        verb: Verb,
        path: str,
        *errors: str,
        read: Callable[[Object, Object], Object] = _as_it_is,
        show: Callable[[Object, Object], Object] = _as_it_is,
        uploads: bool = False,
    ) -> Callable[[F], F]:
        """Declare an operation with its route.

        `read(body, request)` turns a request's body into arguments, and `show(result, arguments)` gives the reply.
        """
        route = partial(self._tool.route, verb, decode=partial(_decode, read), encode=partial(_encode, show))

        def register(function: F) -> F:
            self._tool.operation(id, errors=errors, idempotency="none")(function)
            route(self._root + path, body=("none", "json", "bytes"))(function)
            if uploads:
                route(f"/upload{self._root}{path}", body=("json", "multipart", "bytes"))(function)
            return function

        return register

    def declare_faults(self, *reads: str) -> None:
        declare_faults(
            self._tool,
            reads=reads,
            rate_limit="Rate Limit Exceeded",
            outage="The service is currently unavailable.",
            lost_reply="Deadline expired before operation could complete.",
        )


def new_id(ctx: Context) -> str:
    return f"{ctx.random.next_u64():016x}"


def filled(values: Object) -> Object:
    """Drop what is empty, as Google does: a search that finds nothing has no list at all."""
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


def service(name: str, version: str, binding: Binding | None, options: Object) -> Any:
    """Build google-api-python-client's service, with its uploads and batches pointed at a world too."""
    from google.oauth2.credentials import Credentials
    from google_auth_httplib2 import AuthorizedHttp
    from googleapiclient.discovery import build_from_document
    from googleapiclient.discovery_cache import get_static_doc
    from httplib2 import Http

    url, token = address(binding)
    document = json.loads(get_static_doc(name, version)) | {"rootUrl": f"{url}/"}
    credentials = Credentials(token)  # type: ignore[no-untyped-call]
    return build_from_document(document, http=AuthorizedHttp(credentials, Http(proxy_info=None)), **options)


def _decode(read: Callable[[Object, Object], Object], request: Object) -> Object:
    query = {name: values[0] if len(values) == 1 else values for name, values in request["query"].items()}
    for mask in request["query"].get("fields", []):
        _mask(mask)  # refuse a broken one before the call takes effect
    if query.pop("alt", "json") != "json":
        return {"arguments": request["path"], "uncovered": "a reply that is not JSON"}
    if query.pop("uploadType", None) == "resumable":
        return {"arguments": request["path"], "uncovered": "a resumable upload"}
    if "x-http-method-override" in request["headers"]:
        return {"arguments": request["path"], "uncovered": "X-HTTP-Method-Override"}
    if request["body"]["kind"] == "bytes" and not request["pathname"].startswith("/upload/"):
        return {"arguments": request["path"], "uncovered": "a body whose Content-Type is not JSON"}
    body = request["body"]["value"] if request["body"]["kind"] == "json" else {}
    if not isinstance(body, dict):
        raise ValueError("the body must be a JSON object")
    given = omit(query, *_WITHOUT_EFFECT)
    if etags := request["headers"].get("if-match"):
        given["ifMatch"] = etags[0]
    return {"arguments": read(body, request) | given | request["path"]}


def _encode(show: Callable[[Object, Object], Object], call: Object) -> Object:
    if call["outcome"]["status"] != "ok":
        return _error(call)
    if call["outcome"]["value"] is None:
        return {"status": 204, "body": {"kind": "empty"}}
    shown = show(call["outcome"]["value"], call["invocation"]["arguments"])
    return json_reply(_masked(shown, _mask(call["query"].get("fields", [""])[0])))


def _error(call: Object) -> Object:
    failure = failure_of(call, _STATUSES)
    reason, status = _REASONS.get(failure.status, ("backendError", "INTERNAL"))
    detail = {"domain": "global", "reason": failure.details.get("reason", reason), "message": failure.message}
    error = {"code": failure.status, "message": failure.message, "errors": [detail], "status": status}
    return json_reply({"error": error}, failure.status)


def _mask(text: str) -> Mask:
    """Parse a selection such as `items(id,start/dateTime),nextPageToken`."""
    if text.count("(") != text.count(")") or text.count("(") > 50:
        raise ValueError(f"invalid field selection {text:.100}")
    return _fill_mask({}, iter(re.findall(r"[^\s,()]+|[()]", text)))


def _fill_mask(mask: Mask, tokens: Iterator[str]) -> Mask:
    last = mask
    for token in tokens:
        if token == ")":
            break
        if token == "(":
            _fill_mask(last, tokens)
            continue
        last = mask
        for name in re.split(r"[/.]", token):
            last = last.setdefault(name, {})
    return mask


def _masked(value: Any, mask: Mask) -> Any:
    if mask and isinstance(value, list):
        return [_masked(item, mask) for item in value]
    if mask and isinstance(value, dict):
        wanted = {name: mask.get(name, mask.get("*")) for name in value}
        return {name: _masked(value[name], inner) for name, inner in wanted.items() if inner is not None}
    return value
