import asyncio
import re
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import pytest
import stripe
import stripe.params
import stripe.params.billing_portal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from firedrill import World
from firedrill.library.stripe import client, tool
from firedrill.library.stripe.coverage import UNCOVERED
from firedrill.tools.shapes import Shape

VISA = {"currency": "usd", "payment_method": "pm_card_visa", "confirm": True}
SDK_MODULES = {"portal_sessions": stripe.params.billing_portal}
SDK_NAMES = {f"Invoice{verb}": f"Invoice{verb}Invoice" for verb in ("Finalize", "Send", "Void")}
SDK_NAMES |= {"PortalSessionCreate": "SessionCreate"}
DAY_US = 86_400_000_000
NOW_US = 1768435200000000


@pytest.fixture
def api(binding):
    return client(binding).v1


def refusal(kind, call, *arguments):
    with pytest.raises(kind) as caught:
        call(*arguments)
    return caught.value


def refunds_in(world):
    return len(world.state(package_id="stripe", namespace="refunds")) - 1  # one is there from the start


def test_a_customer_from_start_to_end(api):
    fields = {"name": "Zoë & Co", "address": {"postal_code": "01234"}, "metadata": {"0": "1", "tier": "true"}}
    made = api.customers.create(fields | {"email": "z@example.com", "balance": -500})
    assert (made.name, made.address.postal_code, made.address.city, made.balance) == ("Zoë & Co", "01234", None, -500)
    assert made.metadata.to_dict() == {"0": "1", "tier": "true"}
    changed = api.customers.update(made.id, {"name": "", "metadata": {"0": "", "new": "x"}})
    assert (changed.name, changed.email) == (None, "z@example.com")
    assert changed.metadata.to_dict() == {"tier": "true", "new": "x"}
    assert api.customers.update(made.id, {"metadata": ""}).metadata.to_dict() == {}
    assert [found.id for found in api.customers.list({"email": "z@example.com"})] == [made.id]
    assert api.customers.delete(made.id).deleted
    assert api.customers.retrieve(made.id).deleted
    assert made.id not in [found.id for found in api.customers.list()]


def test_lists_page_both_ways_newest_first(api):
    made = [api.customers.create({"name": str(n)}).id for n in range(70)][::-1]
    first = api.customers.list()
    assert (len(first.data), first.has_more) == (10, True)
    assert [found.id for found in first.auto_paging_iter()] == [*made, "cus_ben", "cus_ada"]
    backwards = api.customers.list({"ending_before": "cus_ben", "limit": 30})
    assert [found.id for found in backwards.auto_paging_iter()] == made[::-1]
    ada = api.customers.retrieve("cus_ada")
    assert [found.id for found in api.customers.list({"created": {"lte": ada.created}})] == ["cus_ada"]
    assert [found.id for found in api.customers.list({"created": ada.created})] == ["cus_ada"]
    assert refusal(stripe.InvalidRequestError, api.customers.list, {"limit": 101}).param == "limit"


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("metadata['order']:'1042'", ["ch_1042"]),
        ('customer:\'cus_ada\' AND -metadata["order"]:"1042"', ["ch_1041"]),
        ("metadata['order']:'1041' OR customer:'cus_ben'", ["ch_1043", "ch_1041"]),
        ("status:'SUCCEEDED' currency:'usd'", ["ch_1043", "ch_1042", "ch_1041"]),
        ("customer:'cus_ad'", []),
    ],
)
def test_search(api, query, ids):
    assert [found.id for found in api.charges.search({"query": query, "limit": 2}).auto_paging_iter()] == ids


def test_a_payment_is_authorized_captured_and_refunded(api):
    intent = api.payment_intents.create({"amount": 5000, "currency": "USD", "capture_method": "manual"})
    assert (intent.status, intent.currency, intent.latest_charge) == ("requires_payment_method", "usd", None)
    intent = api.payment_intents.confirm(intent.id, {"payment_method": "pm_card_visa"})
    assert (intent.status, intent.amount_capturable, intent.amount_received) == ("requires_capture", 5000, 0)
    refusal(stripe.InvalidRequestError, api.refunds.create, {"payment_intent": intent.id})
    intent = api.payment_intents.capture(intent.id, {"amount_to_capture": 3000, "expand": ["latest_charge"]})
    assert (intent.status, intent.amount_received, intent.latest_charge.amount_captured) == ("succeeded", 3000, 3000)
    assert api.refunds.create({"payment_intent": intent.id}).amount == 3000
    error = refusal(stripe.InvalidRequestError, api.payment_intents.cancel, intent.id)
    assert error.code == "payment_intent_unexpected_state"


def test_a_decline_leaves_its_payment_intent_and_charge(api):
    declined = VISA | {"amount": 900, "payment_method": "pm_card_visa_chargeDeclinedInsufficientFunds"}
    error = refusal(stripe.CardError, api.payment_intents.create, declined)
    assert (error.http_status, error.code, error.error.decline_code) == (402, "card_declined", "insufficient_funds")
    intent = api.payment_intents.retrieve(error.error.payment_intent.id, {"expand": ["latest_charge"]})
    assert (intent.status, intent.payment_method) == ("requires_payment_method", None)
    assert intent.last_payment_error.decline_code == "insufficient_funds"
    charge = intent.latest_charge
    assert (charge.id, charge.status, charge.paid, charge.amount_captured) == (error.error.charge, "failed", False, 0)
    refusal(stripe.InvalidRequestError, api.refunds.create, {"charge": charge.id})
    paid = api.payment_intents.confirm(intent.id, {"payment_method": "pm_card_visa"})
    assert (paid.status, paid.last_payment_error) == ("succeeded", None)
    assert [one.status for one in api.charges.list({"payment_intent": intent.id})] == ["succeeded", "failed"]


def test_a_key_keeps_a_decline_for_a_day_but_not_an_invalid_request_or_a_rate_limit(api, world):
    key = {"idempotency_key": "order-1"}
    declined = VISA | {"amount": 900, "payment_method": "pm_card_chargeDeclined"}
    refusal(stripe.InvalidRequestError, api.payment_intents.create, declined | {"amount": 1}, key)
    world.set_fault("stripe", "rate-limit")
    refusal(stripe.RateLimitError, api.payment_intents.create, declined, key)
    world.set_fault("stripe", "rate-limit", active=False)
    first, again = (refusal(stripe.CardError, api.payment_intents.create, declined, key) for _ in "12")
    assert (again.error.charge, again.headers["Idempotent-Replayed"]) == (first.error.charge, "true")
    refusal(stripe.IdempotencyError, api.payment_intents.create, declined | VISA, key)
    refusal(stripe.IdempotencyError, api.customers.create, {}, key)
    world.advance_time(NOW_US + 2 * DAY_US)
    assert api.payment_intents.create(declined | VISA, key).status == "succeeded"


def test_an_authorization_lapses(api, world):
    intent = api.payment_intents.create(VISA | {"amount": 900, "capture_method": "manual"})
    world.advance_time(NOW_US + 8 * DAY_US)
    assert (
        refusal(stripe.InvalidRequestError, api.payment_intents.capture, intent.id).code == "charge_expired_for_capture"
    )


def test_the_key_as_a_user_name_as_curl_sends_it(binding):
    reply = httpx.post(
        f"{binding.http.url}/v1/refunds", auth=(binding.http.token, ""), data={"charge": "ch_1041"}, verify=False
    )
    assert reply.json()["amount"] == 5000


def test_search_can_lag_as_stripes_does(hands_off):
    def agent(request):
        api = client(request.binding).v1
        api.customers.create({"name": "Ada Ada", "email": "ADA@example.com"})
        found.append([one.name for one in api.customers.search({"query": "name:'ada' email:'ada@example.com'"})])

    found = []
    slow = {"id": "agent", "grants": ["stripe.*"], "attributes": {"stripe_search_lag_s": 60}}
    hands_off(agent)
    hands_off(agent, setup={"scenario": {"actors": [slow]}})
    assert found == [["Ada Ada", "Ada Example"], ["Ada Example"]]


def test_refunds_stop_at_what_was_paid(api):
    error = refusal(stripe.InvalidRequestError, api.refunds.create, {"charge": "ch_1041", "amount": 5001})
    assert (error.param, error.user_message) == (
        "amount",
        "Refund amount ($50.01) is greater than charge amount ($50.00)",
    )
    part = api.refunds.create({"charge": "ch_1041", "amount": 1500, "expand": ["charge.customer"]})
    assert (part.status, part.payment_intent, part.charge.customer.email) == ("succeeded", "pi_1041", "ada@example.com")
    assert (part.charge.amount_refunded, part.charge.refunded) == (1500, False)
    assert api.refunds.create({"payment_intent": "pi_1041"}).amount == 3500
    charge = api.charges.retrieve("ch_1041", {"expand": ["refunds"]})
    assert (charge.refunded, [refund.amount for refund in charge.refunds.data]) == (True, [3500, 1500])
    assert (
        refusal(stripe.InvalidRequestError, api.refunds.create, {"charge": "ch_1041"}).code == "charge_already_refunded"
    )


def test_an_expanded_list_pages_within_its_charge(api):
    for _ in range(12):
        api.refunds.create({"charge": "ch_1041", "amount": 100})
    refunds = api.charges.retrieve("ch_1041", {"expand": ["refunds"]}).refunds
    assert [refund.charge for refund in refunds.auto_paging_iter()] == ["ch_1041"] * 12


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.none() | st.integers(-1, 3000), max_size=6))
def test_refunds_always_add_up(api, amounts):
    charge, left = api.payment_intents.create(VISA | {"amount": 5000}).latest_charge, 5000
    for amount in amounts:
        if 0 < (wanted := left if amount is None else amount) <= left:
            left -= api.refunds.create({"charge": charge, "amount": amount}).amount
        else:
            refusal(stripe.InvalidRequestError, api.refunds.create, {"charge": charge, "amount": amount or wanted})
    refunded = sum(refund.amount for refund in api.refunds.list({"charge": charge}))
    assert api.charges.retrieve(charge).amount_refunded == refunded == 5000 - left


def test_errors_name_their_parameter(api):
    def seen(call, argument):
        error = refusal(stripe.InvalidRequestError, call, argument)
        return error.http_status, error.code, error.param

    assert seen(api.charges.retrieve, "ch_absent") == (404, "resource_missing", "id")
    assert seen(api.refunds.create, {"charge": "ch_absent"}) == (400, "resource_missing", "charge")
    assert seen(api.refunds.create, {"charge": "ch_1041", "amount": 1.5}) == (
        400,
        "parameter_invalid_integer",
        "amount",
    )
    assert seen(api.payment_intents.create, {"currency": "usd"}) == (400, "parameter_missing", "amount")
    assert seen(api.payment_intents.create, VISA | {"amount": 49}) == (400, "amount_too_small", "amount")


def test_access(binding, stranger):
    refusal(stripe.PermissionError, client(stranger).v1.customers.list)
    wrong = stripe.StripeClient("sk_test_wrong", base_addresses={"api": binding.http.url})
    refusal(stripe.AuthenticationError, wrong.v1.customers.list)


def test_an_idempotency_key_replays_or_conflicts(api, world):
    first, again = (api.refunds.create({"charge": "ch_1041", "amount": 100}, {"idempotency_key": "k"}) for _ in "12")
    assert (again.id, again.last_response.headers["Idempotent-Replayed"], refunds_in(world)) == (first.id, "true", 1)
    refusal(stripe.IdempotencyError, api.refunds.create, {"charge": "ch_1041", "amount": 200}, {"idempotency_key": "k"})


@pytest.mark.parametrize(
    ("fault", "kind", "status", "refunds"),
    [("rate-limit", "RateLimitError", 429, 0), ("outage", "APIError", 503, 0), ("lost-reply", "APIError", 504, 1)],
)
def test_faults(api, world, fault, kind, status, refunds):
    world.set_fault("stripe", fault)
    assert refusal(getattr(stripe, kind), api.refunds.create, {"charge": "ch_1041"}).http_status == status
    assert refunds_in(world) == refunds


def test_the_sdks_own_retry_after_a_lost_reply_pays_once(binding, world):
    world.set_fault("stripe", "lost-reply")
    assert client(binding, max_network_retries=1).v1.refunds.create({"charge": "ch_1041", "amount": 100}).amount == 100
    assert refunds_in(world) == 1


def test_the_module_level_api_needs_only_its_base_and_key(binding, monkeypatch):
    monkeypatch.setattr(stripe, "api_base", binding.http.url)
    monkeypatch.setattr(stripe, "api_key", binding.http.token)
    assert stripe.Refund.create(payment_intent="pi_1043", reason="duplicate").amount == 6000
    assert stripe.Customer.modify("cus_ada", phone="1").phone == "1"


@contextmanager
def receiver(received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.rfile.read(int(self.headers["Content-Length"])), self.headers["Stripe-Signature"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"stripe": {"base_url": f"http://127.0.0.1:{server.server_port}", "secret": "whsec_for_tests"}}
        server.shutdown()


def test_the_sdk_verifies_webhooks(project):
    with receiver(received := []) as receivers, World.from_project(project, callback_receivers=receivers) as world:
        api = client(world.listen(actor_id="agent")).v1
        api.refunds.create({"charge": "ch_1041", "amount": 100})
        api.customers.update("cus_ada", {"name": "Ada L"})
        world.deliver_callbacks()
    created, refunded, updated = (stripe.Webhook.construct_event(*delivery, "whsec_for_tests") for delivery in received)
    assert (created.type, refunded.type) == ("refund.created", "charge.refunded")
    assert created.id != refunded.id
    assert (updated.data.object.name, updated.data.previous_attributes.to_dict()) == ("Ada L", {"name": "Ada Example"})
    assert (type(created.data.object), refunded.data.object.amount_refunded) == (stripe.Refund, 100)
    refusal(stripe.SignatureVerificationError, stripe.Webhook.construct_event, *received[0], "whsec_other")


def test_what_stripe_would_not_know_is_the_callers_mistake(api):
    error = refusal(stripe.InvalidRequestError, api.payment_intents.list, {"status": "succeeded"})
    assert (error.code, error.param, error.user_message) == (
        "parameter_unknown",
        "status",
        "Received unknown parameter: status",
    )
    assert (
        refusal(stripe.InvalidRequestError, api.charges.search, {"query": "email:'ada@example.com'"}).param == "query"
    )
    assert "data.customer" in str(refusal(stripe.InvalidRequestError, api.charges.list, {"expand": ["customer"]}))


def declared_parameters(operation):
    resource, verb = operation.split(".")
    name = f"{resource.removesuffix('s')}_{verb}".title().replace("_", "")
    return getattr(SDK_MODULES.get(resource, stripe.params), f"{SDK_NAMES.get(name, name)}Params")


def lacking(declared, shape, start=""):
    """Yield the dotted names of the SDK's parameters that a schema does not have."""
    for name, hint in declared.__annotations__.items():
        inner = shape.member(name)
        if inner is None:
            yield start + name
        for nested in re.findall(r"\w+Params\w+", str(hint)) if inner else ():
            kind = getattr(sys.modules[declared.__module__], nested)
            yield from lacking(kind, inner.items if "array" in inner.kinds else inner, f"{start}{name}.")


def test_no_parameter_of_the_sdks_is_taken_for_a_mistake_and_none_is_made_up():
    for operation in tool.manifest().operations:
        declared = declared_parameters(operation.id)
        missing = set(lacking(declared, Shape(operation.input_schema))) - stripe.RequestOptions.__annotations__.keys()
        assert missing <= set(UNCOVERED.get(operation.id, "").split()), operation.id
        older = {"id", "price", "coupon", "payment_method_types"}  # and the path's
        assert operation.input_schema["properties"].keys() - older <= declared.__annotations__.keys(), operation.id


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("amount>5000 AND customer:'cus_ada'", ["ch_1042"]),
        ("created<=1767312000 OR amount:8000", ["ch_1043", "ch_1041"]),
        ("created>1767312000 AND created<=1767398400", ["ch_1042"]),
        ("-created>1767312000", ["ch_1041"]),
        ("amount:08000", ["ch_1043"]),
        ("refunded:'false' disputed:'false'", ["ch_1043"]),
    ],
)
def test_search_by_number_or_state(api, query, ids):
    assert [charge.id for charge in api.charges.search({"query": query})] == ids


def test_a_saved_card_is_charged_off_session(api):
    intent = api.payment_intents.create({"amount": 900, "currency": "usd", "payment_method_types": ["card"]})
    assert (
        api.payment_intents.update(intent.id, {"payment_method": "pm_card_mastercard"}).status
        == "requires_confirmation"
    )
    paid = api.payment_intents.confirm(intent.id, {"off_session": True, "expand": ["latest_charge"]})
    assert paid.latest_charge.payment_method_details.card.last4 == "4444"


@pytest.mark.parametrize("amount", [15.00 * 100, 19.99 * 100, "1e3"])
def test_an_amount_worked_out_in_floats_is_refused(api, world, amount):
    error = refusal(stripe.InvalidRequestError, api.refunds.create, {"charge": "ch_1041", "amount": amount})
    assert (error.code, error.user_message) == ("parameter_invalid_integer", f"Invalid integer: {amount}")
    assert refunds_in(world) == 0


def test_the_async_methods(api):
    async def refund_and_list():
        await api.refunds.create_async({"charge": "ch_1041", "amount": 5})
        return [refund.amount async for refund in (await api.refunds.list_async({"limit": 1})).auto_paging_iter()]

    assert asyncio.run(refund_and_list()) == [5, 2000]


def test_search_joins_in_any_case_and_refuses_bare_words(api):
    assert len(api.customers.search({"query": "name~'ada' or name~'ben'"}).data) == 2
    assert refusal(stripe.InvalidRequestError, api.customers.search, {"query": "Ada"}).param == "query"
