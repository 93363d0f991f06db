"""This module declares endpoints and webhooks, in Stripe's conventions: nested forms in, error objects out."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from inspect import signature
from typing import Any, Final, Literal, NoReturn, TypeAlias, get_args

from firedrill import Context, Event, Tool
from firedrill.library._vendor import F, Object, failure_of, json_reply, present
from firedrill.library.stripe.coverage import UNCOVERED, in_version, removed_parameter, uncovered_parameter

_HOSTS = ["api.stripe.com", "connect.stripe.com", "files.stripe.com", "meter-events.stripe.com"]

_HOUR_US = 3_600_000_000
MISSING = "RESOURCE_MISSING"
INVALID = "INVALID_REQUEST"
DECLINED = "CARD_DECLINED"
_WRONG_STATES = "CHARGE_ALREADY_REFUNDED", "CHARGE_DISPUTED", "PAYMENT_INTENT_UNEXPECTED_STATE"
# A key keeps the errors that come of carrying a request out, and not those about its parameters.
_REMEMBERED = [DECLINED, *_WRONG_STATES]

tool = Tool(
    "stripe",
    hosts=_HOSTS,
    api_paths=r"/(v[12]|oauth)/.*",
    idempotency_keys={"scope": "tool", "rememberedErrors": _REMEMBERED, "expireAfterUs": 24 * _HOUR_US},
)

Method: TypeAlias = Literal["GET", "POST", "DELETE"]

_BODIES: Final = "none", "form", "text"
_AUTH = [{"kind": "bearer"}, {"kind": "basic", "token": "username"}]
API_VERSION = "2026-12-16.endive"

_OTHER_ACCOUNT_HEADERS = ("stripe-account", "stripe-context")
_INTEGERS = "amount", "amount_to_capture", "amount_off", "balance", "limit", "quantity", "unit_amount"
_STATUSES = dict.fromkeys([MISSING, INVALID, *_WRONG_STATES, "invalid"], 400) | {DECLINED: 402}
_TYPES = {DECLINED: "card_error", "IDEMPOTENCY_CONFLICT": "idempotency_error"}
_CODES = {name: name.lower() for name in [MISSING, *_REMEMBERED]} | {"RATE_LIMITED": "rate_limit"}


def endpoint(id: str, method: Method, path: str, *errors: str, old_path: str | None = None) -> Callable[[F], F]:
    """Declare a function as an operation with its route."""

    def register(function: F) -> F:
        tool.operation(id, errors=errors, idempotency="optional" if method == "POST" else "none")(function)
        known = {*_parameters(function), *UNCOVERED.get(id, "").split()}
        read = partial(decode, id, known)
        for one in filter(None, [path, old_path]):
            tool.route(method, one, auth=_AUTH, body=_BODIES, decode=read, encode=encode)(function)
        return function

    return register


def _parameters(function: Callable[..., object]) -> Iterator[str]:
    for one in list(signature(function).parameters.values())[1:]:
        if one.kind is one.VAR_KEYWORD:
            yield from get_args(one.annotation)[0].__annotations__
        else:
            yield one.name


def webhook(kind: str) -> Event[Object]:
    """Declare an event whose payload is the object that it is about, as the API shows it."""
    event = tool.event(kind, dict[str, Any])
    tool.callback(
        event,
        receiver="stripe",
        path="/webhooks/stripe",
        signature={"kind": "stripe"},
        retry_delays_us=[_HOUR_US, 2 * _HOUR_US, 4 * _HOUR_US],
        encode=encode_webhook,
    )
    return event


def refuse(ctx: Context, message: str, *, param: str | None = None, code: str | None = None) -> NoReturn:
    ctx.fail(INVALID, message, details=present(param=param, code=code))


def decode(operation: str, known: set[str], request: Object) -> Object:
    """Turn a request into a call. `known` is every parameter that the real endpoint takes."""
    body = request["body"]
    headers = request["headers"]
    form = body["value"] if body["kind"] == "form" else {}
    arguments = _nested(request["query"] | form) | request["path"]
    key = None
    if request["method"] == "POST":
        key = headers.get("idempotency-key", [None])[0]
    call = {"arguments": arguments, "idempotencyKey": key}
    if removed := removed_parameter(operation, arguments, _version(request)):
        raise ValueError(f"Received unknown parameter: {removed}. API version {_version(request)} no longer has it")
    gap = _uncovered(request)
    is_wrong_anyway = not arguments.keys() <= known
    if not (gap or is_wrong_anyway) and (name := uncovered_parameter(operation, arguments)):
        gap = f"the parameter {name} of {operation}"
    if gap or is_wrong_anyway:
        return call | {"uncovered": gap}
    return call


def _version(request: Object) -> str:
    """Return the version that is asked for. With none it is the account's, which could be any."""
    return str(request.get("headers", {}).get("stripe-version", [""])[0])


def _uncovered(request: Object) -> str | None:
    if request["body"]["kind"] == "text":
        return "a body that is not form-encoded"
    return next((f"the header {name}" for name in _OTHER_ACCOUNT_HEADERS if name in request["headers"]), None)


def _nested(form: dict[str, list[str]]) -> Object:
    """Read `metadata[order]=7&expand[]=customer` as objects and lists."""
    root: Object = {}
    for name, values in form.items():
        *parents, last = re.findall(r"[^\[\]]+", name) or [name]
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise ValueError(f"{parent} is given both as a value and as an object")
        if last in node:
            raise ValueError(f"{name} is given twice")
        node[last] = values if name.endswith("[]") else _strictly(name, values[-1])
    return root


def _strictly(name: str, text: str) -> str:
    """Keep 1500.0, which to Stripe is no integer, from being converted: a plain `str` always stays text."""
    return str(text) if name != "percent_off" and re.search(r"[0-9][.eE]", text) else text


def encode(call: Object) -> Object:
    headers = {"stripe-version": API_VERSION}
    if invocation := call.get("invocation"):
        headers["request-id"] = _id("req", invocation["callId"])
    if call.get("idempotency") == "replayed":
        headers["idempotent-replayed"] = "true"
    if call["outcome"]["status"] == "ok":
        return json_reply(in_version(call["outcome"]["value"], _version(call)), 200, headers)
    status, error = _error(call)
    return json_reply({"error": in_version(error, _version(call))}, status, headers)


def _error(call: Object) -> tuple[int, Object]:
    failure = failure_of(call, statuses=_STATUSES)
    status = failure.status
    is_absent = failure.code == MISSING and failure.details.get("param") == "id"
    if is_absent or call["outcome"]["status"] == "unsupported":
        status = 404
    kind = "api_error" if status >= 500 else _TYPES.get(failure.code, "invalid_request_error")
    error = present(type=kind, message=failure.message, code=_CODES.get(failure.code)) | failure.details
    if failure.issues:
        error |= _parameter_error(failure.issues[0])
    return status, error


def _parameter_error(issue: Object) -> Object:
    path = issue.get("path")
    if path and path[0] in _INTEGERS and (text := re.match('"(.*)" is not', issue["message"])):
        return {"code": "parameter_invalid_integer", "param": path[0], "message": f"Invalid integer: {text[1]}"}
    if path:
        return {"param": f"{path[0]}" + "".join(f"[{step}]" for step in path[1:])}
    if unknown := re.match(r"Additional properties are not allowed \('(.+?)'", issue["message"]):
        message = f"Received unknown parameter: {unknown[1]}"
        return {"code": "parameter_unknown", "param": unknown[1], "message": message}
    if missing := re.match(r'"(\w+)" is a required', issue["message"]):
        return {"code": "parameter_missing", "param": missing[1], "message": f"Missing required param: {missing[1]}."}
    return {}


def encode_webhook(delivery: Object) -> Object:
    shown = in_version(delivery["payload"], API_VERSION)
    previous = shown.pop("previous_attributes", None)
    event = {
        "id": _id("evt", delivery["deliveryId"]),
        "object": "event",
        "api_version": API_VERSION,
        "created": delivery["virtualTimeUs"] // 1_000_000,
        "data": present(object=shown, previous_attributes=previous),
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
        "type": delivery["event"]["eventId"],
    }
    return {"body": {"kind": "json", "value": event}}


def _id(prefix: str, ours: str) -> str:
    return f"{prefix}_{sha256(ours.encode()).hexdigest()[:24]}"
