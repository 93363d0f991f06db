"""This module declares endpoints and webhooks, in Stripe's conventions: nested forms in, error objects out."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from inspect import signature
from typing import Any, Final, Literal, NoReturn, TypeAlias, get_args

from firedrill import Context, Event, Tool
from firedrill.library._vendor import F, Object, error_of, json_reply, present

_HOSTS = ["api.stripe.com", "connect.stripe.com", "files.stripe.com", "meter-events.stripe.com"]

tool = Tool("stripe", hosts=_HOSTS, api_paths=r"/(v[12]|oauth)/.*")

Method: TypeAlias = Literal["GET", "POST", "DELETE"]

_BODIES: Final = "none", "form", "text"
_HOUR_US = 3_600_000_000
API_VERSION = "2026-12-16.endive"

_OTHER_ACCOUNT_HEADERS = ("stripe-account", "stripe-context")
_INTEGERS = "amount", "amount_to_capture", "balance", "limit"
_REQUEST = "invalid_request_error"
# The status, type and code of each failure that is more than an invalid request.
_ERRORS: dict[str, tuple[int, str, str | None]] = {
    "RESOURCE_MISSING": (400, _REQUEST, "resource_missing"),
    "CHARGE_ALREADY_REFUNDED": (400, _REQUEST, "charge_already_refunded"),
    "CHARGE_DISPUTED": (400, _REQUEST, "charge_disputed"),
    "PAYMENT_INTENT_UNEXPECTED_STATE": (400, _REQUEST, "payment_intent_unexpected_state"),
    "INVALID_REQUEST": (400, _REQUEST, None),
    "IDEMPOTENCY_CONFLICT": (400, "idempotency_error", None),
    "NOT_IMPLEMENTED": (400, _REQUEST, None),
    "HTTP_UNAUTHORIZED": (401, _REQUEST, None),
    "CARD_DECLINED": (402, "card_error", "card_declined"),
    "OPERATION_DENIED": (403, _REQUEST, None),
    "RATE_LIMITED": (429, _REQUEST, "rate_limit"),
    "UNAVAILABLE": (503, "api_error", None),
    "TIMEOUT": (504, "api_error", None),
}
_BY_STATUS = {"invalid": (400, _REQUEST, None), "unsupported": (404, _REQUEST, None)}

# The parameters that Stripe takes, or once took, and that this Tool does not. Stripe might have acted on these.
# It refuses any other, so that is the agent's own mistake.
_CUSTOMER = """business_name cash_balance coupon expand individual_name invoice_prefix invoice_settings
    next_invoice_sequence preferred_locales promotion_code shipping source tax tax_exempt validate account_balance
    bank_account card plan quantity tax_info trial_end"""
_PAYMENT = """allowed_payment_method_types allowed_source_types amount_details application_fee_amount
    excluded_payment_method_types hooks payment_details payment_method_data payment_method_options
    save_payment_method setup_future_usage shipping source source_data"""
_CONFIRMING = "confirmation_token error_on_requires_action mandate mandate_data radar_options use_stripe_sdk"
_STATEMENT = "statement_descriptor statement_descriptor_suffix transfer_data"
_SETTING_UP = f"{_PAYMENT} {_STATEMENT} customer_account payment_method_configuration transfer_group"

UNCOVERED = {
    "customers.create": f"{_CUSTOMER} payment_method tax_id_data test_clock",
    "customers.update": f"{_CUSTOMER} default_alipay_account default_bank_account default_card default_source",
    "customers.retrieve": "expand",
    "customers.list": "expand test_clock",
    "payment_intents.create": f"{_SETTING_UP} {_CONFIRMING} confirmation_method on_behalf_of",
    "payment_intents.update": f"{_SETTING_UP} capture_method currency customer payment_method_types",
    "payment_intents.confirm": f"""{_PAYMENT} {_CONFIRMING} amount_to_confirm capture_method client_secret
        payment_method_types receipt_email""",
    "payment_intents.capture": f"""{_STATEMENT} amount_details application_fee_amount final_capture hooks
        payment_details""",
    "payment_intents.retrieve": "client_secret",
    "payment_intents.list": "customer_account",
    "charges.update": "customer fraud_details payment_details shipping transfer_group",
    "charges.list": "paid source status transfer_group",
    "refunds.create": "currency customer instructions_email origin refund_application_fee reverse_transfer",
}


def endpoint(id: str, method: Method, path: str, *errors: str, old_path: str | None = None) -> Callable[[F], F]:
    """Declare a function as an operation with its route."""

    def register(function: F) -> F:
        tool.operation(id, errors=errors, idempotency="optional" if method == "POST" else "none")(function)
        known = {*_parameters(function), *UNCOVERED.get(id, "").split()}
        for one in filter(None, [path, old_path]):
            tool.route(method, one, body=_BODIES, decode=partial(decode, known), encode=encode)(function)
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
    ctx.fail("INVALID_REQUEST", message, details=present(param=param, code=code))


def decode(known: set[str], request: Object) -> Object:
    """Turn a request into a call. `known` is every parameter that the real endpoint takes."""
    body = request["body"]
    headers = request["headers"]
    form = body["value"] if body["kind"] == "form" else {}
    arguments = _nested(request["query"] | form) | request["path"]
    key = None
    if request["method"] == "POST":
        key = headers.get("idempotency-key", [None])[0]
    call = {"arguments": arguments, "idempotencyKey": key}
    gap = _uncovered(request)
    is_wrong_anyway = not arguments.keys() <= known
    if gap or is_wrong_anyway:
        return call | {"uncovered": gap}
    return call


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
        node[last] = values if name.endswith("[]") else _strictly(values[-1])
    return root


def _strictly(text: str) -> str:
    """Keep 1500.0, which to Stripe is no integer, from being converted: a plain `str` always stays text."""
    return str(text) if re.search(r"[0-9][.eE]", text) else text


def encode(call: Object) -> Object:
    headers = {"stripe-version": API_VERSION}
    if invocation := call.get("invocation"):
        headers["request-id"] = _id("req", invocation["callId"])
    if call.get("idempotency") == "replayed":
        headers["idempotent-replayed"] = "true"
    if call["outcome"]["status"] == "ok":
        return json_reply(call["outcome"]["value"], 200, headers)
    status, error = _error(call)
    return json_reply({"error": error}, status, headers)


def _error(call: Object) -> tuple[int, Object]:
    name, message, details = error_of(call)
    outcome = call["outcome"]
    status, kind, code = _ERRORS.get(name) or _BY_STATUS.get(outcome["status"], (500, "api_error", None))
    if outcome["status"] == "unsupported" or (code == "resource_missing" and details.get("param", "id") == "id"):
        status = 404
    error = present(type=kind, message=message, code=code) | details
    if issues := outcome["error"].get("issues"):
        error |= _parameter_error(issues[0])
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
    event = {
        "id": _id("evt", delivery["deliveryId"]),
        "object": "event",
        "api_version": API_VERSION,
        "created": delivery["virtualTimeUs"] // 1_000_000,
        "data": {"object": delivery["payload"]},
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
        "type": delivery["event"]["eventId"],
    }
    return {"body": {"kind": "json", "value": event}}


def _id(prefix: str, ours: str) -> str:
    return f"{prefix}_{sha256(ours.encode()).hexdigest()[:24]}"
