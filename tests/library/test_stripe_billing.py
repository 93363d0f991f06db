"""Stripe's catalog, invoices, subscriptions, disputes and balance, through its SDK."""

import json
import subprocess
from pathlib import Path

import pytest
import stripe
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import REPOSITORY, Project, cli, require

from firedrill import World
from firedrill.library.stripe import client

NOW = 1768435200
DAY = 86_400
PERIOD_END = 1770249600  # of sub_ada in the busy world, where it has 21 of its 31 days left
CARD = {"default_payment_method": "pm_card_visa"}
BASIC = {"customer": "cus_ben", "items": [{"price": "price_basic"}]}
PAYMENT_TABLES = "customers", "payment_intents", "charges", "refunds", "disputes"
OLD = {"stripe_version": "2025-02-24.acacia"}


@pytest.fixture
def api(binding):
    return client(binding).v1


def refused(call, *arguments):
    with pytest.raises(stripe.InvalidRequestError) as caught:
        call(*arguments)
    return caught.value.user_message


def row(table, **value):
    return {"action": "upsert", "packageId": "stripe", "namespace": table, "rowId": value["id"], "value": value}


@pytest.fixture(scope="module")
def busy_project(tmp_path_factory):
    """The starting rows, with two disputes and a subscription that is soon to renew."""
    state = json.loads((REPOSITORY / "src/firedrill/library/stripe/starter.json").read_text())["state"]
    next(one for one in state if one["rowId"] == "sub_ada")["value"]["current_period_end"] = PERIOD_END
    state += [row("disputes", id="du_1", charge="ch_1041", amount=5000, due_by=NOW + DAY)]
    state += [row("disputes", id="du_2", charge="ch_1042", amount=24000, status="warning_needs_response")]
    return start_with(tmp_path_factory.mktemp("busy"), virtualTimeUs=NOW * 1_000_000, state=state)


def start_with(root, **start):
    actors = [{"id": "agent", "grants": ["stripe.*"]}]
    return Project(root).start(config={"toolPackages": ["stripe"]}, actors=actors, **start).root


@pytest.fixture
def busy(busy_project):
    with World.from_project(busy_project) as world:
        yield world, client(world.listen(actor_id="agent")).v1


def test_the_catalog(api):
    product = api.products.create({"name": "Lamp", "default_price_data": {"currency": "USD", "unit_amount": 900}})
    assert "default price" in refused(api.prices.update, product.default_price, {"active": False})
    assert "prices" in refused(api.products.delete, product.id)
    cheap = {"product": product.id, "currency": "usd", "unit_amount": 500, "lookup_key": "lamp"}
    first = api.prices.create(cheap)
    assert first.id in refused(api.prices.create, cheap)
    second = api.prices.create(cheap | {"transfer_lookup_key": True})
    assert [price.id for price in api.prices.list({"lookup_keys": ["lamp"]})] == [second.id]
    assert [price.id for price in api.prices.list({"type": "recurring", "active": True})] == [
        "price_plus",
        "price_basic",
    ]
    assert [found.id for found in api.products.search({"query": "name:'lamp' active:'true'"})] == [product.id]
    assert "unknown parameter: unit_amount" in refused(api.prices.update, first.id, {"unit_amount": 1})
    link = api.payment_links.create({"line_items": [{"price": first.id, "quantity": 3}]})
    assert [item.amount_total for item in api.payment_links.line_items.list(link.id)] == [1500]
    api.prices.update(first.id, {"active": False})
    assert "inactive" in refused(api.payment_links.create, {"line_items": [{"price": first.id, "quantity": 1}]})
    assert "Invalid currency: yen" in refused(api.prices.create, cheap | {"currency": "yen"})


def test_what_is_made_after_a_deletion_is_still_the_newest(api):
    made = [api.coupons.create({"percent_off": 12.5}).id for _ in range(4)]
    for id in made[:3]:
        assert api.coupons.delete(id).deleted
    newest = api.coupons.create({"amount_off": 100, "currency": "usd"}).id
    assert [coupon.id for coupon in api.coupons.list()] == [newest, made[3], "SORRY20"]
    assert "No such coupon" in refused(api.coupons.retrieve, made[0])


def test_an_invoice_is_drafted_discounted_declined_paid_and_refunded(api):
    api.customers.update("cus_ben", {"balance": -300})
    api.invoice_items.create({"customer": "cus_ben", "amount": 5000})
    assert api.invoices.create({"customer": "cus_ben"}).total == 0
    including = {"pending_invoice_items_behavior": "include", "discounts": [{"coupon": "SORRY20"}]}
    draft = api.invoices.create({"customer": "cus_ben"} | including)
    credit = api.invoice_items.create({"customer": "cus_ben", "amount": -500, "invoice": draft.id})
    assert "another customer's" in refused(
        api.invoice_items.create, {"customer": "cus_ada", "amount": 1, "invoice": draft.id}
    )
    invoice = api.invoices.finalize_invoice(draft.id)
    assert (invoice.subtotal, invoice.total, invoice.amount_due) == (4500, 3500, 3200)
    assert api.customers.retrieve("cus_ben").balance == 0
    assert "draft" in refused(api.invoice_items.delete, credit.id)
    assert "payment method" in refused(api.invoices.pay, invoice.id)
    with pytest.raises(stripe.CardError):
        api.invoices.pay(invoice.id, {"payment_method": "pm_card_chargeDeclined"})
    paid = api.invoices.pay(invoice.id, {"payment_method": "pm_card_visa", "expand": ["payments"]})
    assert (paid.status, paid.amount_paid, paid.attempt_count) == ("paid", 3200, 2)
    assert "it is paid" in refused(api.invoices.void_invoice, invoice.id)
    assert api.refunds.create({"payment_intent": paid.payments.data[0].payment.payment_intent}).amount == 3200


@settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(-2000, 2000), st.lists(st.integers(-1000, 1000), max_size=3))
def test_a_customers_balance_is_never_lost(api, balance, amounts):
    customer = api.customers.create({"balance": balance}).id
    draft = api.invoices.create({"customer": customer}).id
    for amount in amounts:
        api.invoice_items.create({"customer": customer, "amount": amount, "invoice": draft})
    invoice = api.invoices.finalize_invoice(draft)
    assert invoice.amount_due + api.customers.retrieve(customer).balance == balance + sum(amounts)
    assert invoice.status == ("open" if invoice.amount_due else "paid")
    if invoice.amount_due:
        api.invoices.void_invoice(draft)
        assert api.customers.retrieve(customer).balance == balance


def test_a_subscription_needs_a_card_that_pays(api):
    assert "no attached payment source" in refused(api.subscriptions.create, BASIC)
    declined = BASIC | {"default_payment_method": "pm_card_chargeCustomerFail"}
    with pytest.raises(stripe.CardError):
        api.subscriptions.create(declined | {"payment_behavior": "error_if_incomplete"})
    assert api.subscriptions.list({"customer": "cus_ben", "status": "all"}).data == []
    waiting = api.subscriptions.create(declined)
    assert waiting.status == "incomplete"
    api.invoices.pay(waiting.latest_invoice, {"payment_method": "pm_card_visa"})
    assert api.subscriptions.retrieve(waiting.id).status == "active"
    api.customers.update("cus_ben", {"invoice_settings": CARD})
    second = api.subscriptions.create(BASIC | {"discounts": [{"coupon": "SORRY20"}], "expand": ["latest_invoice"]})
    assert (second.status, second.latest_invoice.amount_paid, second.discounts) == ("active", 800, [])
    api.customers.delete("cus_ben")
    assert [found.id for found in api.subscriptions.list({"price": "price_basic"})] == ["sub_ada"]


def test_a_change_of_price_is_prorated_and_without_an_id_adds_an_item(busy):
    _, api = busy

    def pending():
        return [item.amount for item in api.invoice_items.list({"pending": True})]

    swapped = api.subscriptions.update("sub_ada", {"items": [{"id": "si_ada", "price": "price_plus"}]})
    assert ([item.price.id for item in swapped["items"]], pending()) == (["price_plus"], [1694, -677])
    adding = {"items": [{"price": "price_basic"}], "proration_behavior": "always_invoice", "expand": ["latest_invoice"]}
    both = api.subscriptions.update("sub_ada", adding)
    assert (len(both["items"].data), both.latest_invoice.amount_paid, pending()) == (2, 1694, [])
    assert "same price" in refused(api.subscriptions.update, "sub_ada", adding)
    canceled = api.subscriptions.cancel("sub_ada", {"prorate": True, "cancellation_details": {"feedback": "unused"}})
    assert (canceled.status, canceled.cancellation_details.feedback, pending()) == ("canceled", "unused", [-677, -1694])
    assert "No such subscription" in refused(api.subscriptions.cancel, "sub_ada")


def test_time_renews_and_ends(busy):
    world, api = busy
    month = api.coupons.create({"percent_off": 50, "duration": "repeating", "duration_in_months": 1})
    api.subscriptions.update("sub_ada", {"discounts": [{"coupon": month.id}]})
    api.coupons.delete(month.id)
    trial = api.subscriptions.create(BASIC | {"trial_period_days": 14})
    leaving = api.subscriptions.create(BASIC | CARD | {"cancel_at_period_end": True})
    unpaid = api.subscriptions.create(BASIC | {"default_payment_method": "pm_card_chargeDeclined"})
    assert not world.advance_time((NOW + 90 * DAY) * 1_000_000).failures
    assert [invoice.amount_paid for invoice in api.invoices.list({"subscription": "sub_ada"})] == [1000, 1000, 500]
    statuses = [api.subscriptions.retrieve(one.id).status for one in (trial, leaving, unpaid)]
    assert statuses == ["past_due", "canceled", "incomplete_expired"]


def test_an_agent_that_forgets_to_cancel_is_caught_by_the_renewal(tmp_path):
    drills = """
from datetime import timedelta
from firedrill import drill

MONTHLY = {"id": "sub_ada", "created": 1767571200, "customer": "cus_ada", "items": [{"price": "price_basic"}]}
ROWS = {"stripe.subscriptions": {"sub_ada": MONTHLY | {"default_payment_method": "pm_card_visa"}}}

def agent(request):
    request.binding.tools["stripe_subscriptions_update"](id="sub_ada", **request.task.input)

@drill("Go.", agent=agent, tools=["stripe"], rows=ROWS, settle=timedelta(days=60), input={"description": "Leaving"})
def test_forgets(world):
    assert world.changes("stripe.charges") == []

@drill("Go.", agent=agent, tools=["stripe"], rows=ROWS, settle=timedelta(days=60), input={"cancel_at_period_end": True})
def test_cancels(world):
    assert world.changes("stripe.charges") == []
    assert world.row("stripe.subscriptions", "sub_ada").status == "canceled"
"""
    (tmp_path / "test_leaving.py").write_text(drills)
    shown = cli(tmp_path, "run", "test_leaving.py").stdout
    assert "FAILED  test_forgets" in shown and "PASSED  test_cancels" in shown, shown


def test_the_clock_leaves_no_trace_until_something_is_due(world_with):
    plain = {"customer": "cus_ben", "items": [{"price": "price_basic"}], "created": NOW - 40 * DAY} | CARD
    rows = [plain | {"id": "sub_floating"}, plain | {"id": "sub_stale", "current_period_end": NOW - DAY}]
    with world_with({"stripe.subscriptions": rows}) as world:
        api = client(world.listen(actor_id="agent")).v1
        assert [entry.kind for entry in world.advance_time((NOW + DAY) * 1_000_000).evidence] == ["clock"]
        assert not world.advance_time((NOW + 60 * DAY) * 1_000_000).failures
        dates = [invoice.created - NOW for invoice in api.invoices.list({"customer": "cus_ben", "status": "paid"})]
        assert dates == [50 * DAY, 22 * DAY]
        assert "before the world began" in refused(api.subscriptions.cancel, "sub_stale")


@pytest.mark.parametrize(
    "terms",
    [
        {"pause_collection": {"behavior": "void"}},
        {"cancel_at": NOW + DAY},
        {"automatic_tax": {"enabled": True}},
        {"default_tax_rates": [{"id": "txr_1", "percentage": 20}]},
    ],
)
def test_pasted_terms_are_shown_and_never_billed_wrongly(busy, world_with, terms):
    _, api = busy
    exported = json.loads(str(api.subscriptions.retrieve("sub_ada"))) | {"id": "sub_pasted"} | terms
    with world_with({"stripe.subscriptions": [exported]}) as world:
        api = client(world.listen(actor_id="agent")).v1
        assert json.loads(str(api.subscriptions.retrieve("sub_pasted"))).items() >= terms.items()
        more = {"items": [{"id": "si_ada", "quantity": 2}]}
        assert f"has {min(terms)}, is not covered" in refused(api.subscriptions.update, "sub_pasted", more)
        assert world.advance_time((NOW + 30 * DAY) * 1_000_000).failures


def test_an_unknown_card_is_never_saved(api):
    unknown = {"default_payment_method": "pm_made_up"}
    assert "covers" in refused(api.subscriptions.update, "sub_ada", unknown)
    assert "covers" in refused(api.invoices.update, "in_1044", unknown)
    assert "covers" in refused(api.customers.update, "cus_ada", {"invoice_settings": unknown})
    assert api.customers.retrieve("cus_ada").invoice_settings.default_payment_method is None


def test_a_new_subscription_leaves_no_event_waiting(api, world):
    api.subscriptions.create(BASIC | CARD)
    assert not world.scheduled_events()


def test_disputes_and_the_balance(busy):
    _, api = busy
    assert api.balance.retrieve().available[0].amount == 5000 + 24000 + 6000 - 5000
    assert "charged back" in refused(api.refunds.create, {"charge": "ch_1041"})
    api.refunds.create({"charge": "ch_1042"})  # only an inquiry
    assert api.balance.retrieve().available[0].amount == 6000
    staged = api.disputes.update("du_1", {"evidence": {"shipping_carrier": "UPS"}, "submit": False})
    sent = api.disputes.update("du_1", {"evidence": {"shipping_tracking_number": "1"}})
    assert (staged.status, sent.status, sent.evidence.shipping_carrier) == ("needs_response", "under_review", "UPS")
    assert "under_review" in refused(api.disputes.close, "du_1")


def test_parameters_and_fields_follow_the_version(busy):
    _, api = busy
    assert api.subscriptions.retrieve("sub_ada", None, OLD).current_period_end == PERIOD_END
    new = api.subscriptions.retrieve("sub_ada")
    assert ("current_period_end" in new, new["items"].data[0].current_period_end) == (False, PERIOD_END)
    assert "unknown parameter: coupon" in refused(api.subscriptions.update, "sub_ada", {"coupon": "SORRY20"})
    assert api.subscriptions.update("sub_ada", {"coupon": "SORRY20"}, OLD).discount.coupon.percent_off == 20


def test_a_nested_parameter_that_stripe_has_is_not_the_agents_mistake(hands_off):
    def verdict(item):
        def agent(request):
            refused(client(request.binding).v1.subscriptions.update, "sub_ada", {"items": [item]})

        return hands_off(agent).verdict

    assert (verdict({"tax_rates": ["txr_1"]}), verdict({"colour": "red"})) == ("inconclusive", "passed")


def one_of_each(api, options):
    subscription = api.subscriptions.create(BASIC | CARD, options)
    api.subscriptions.update(subscription.id, {"items": [{"price": "price_plus"}]})
    link = api.payment_links.create({"line_items": [{"price": "price_basic", "quantity": 2}]})
    invoice = api.invoices.retrieve(subscription.latest_invoice, {"expand": ["payments", "customer"]}, options)
    found = {"invoices": invoice, "payment_links": api.payment_links.retrieve(link.id, {"expand": ["line_items"]})}
    for table in (*PAYMENT_TABLES, "products", "coupons", "invoice_items"):
        found[table] = getattr(api, table).list(None, options).data[0]
    return found | {"prices": api.prices.retrieve("price_basic"), "subscriptions": subscription}


def test_objects_have_the_fields_that_the_sdk_declares(busy):
    _, api = busy
    found = one_of_each(api, None)
    parts = [found["invoices"].lines, found["invoices"].payments, found["subscriptions"]["items"]]
    others = [api.balance.retrieve(), api.billing_portal.sessions.create({"customer": "cus_ada"})]
    for one in [*found.values(), *others, *(part.data[0] for part in [*parts, found["payment_links"].line_items])]:
        declared = {name: str(hint) for name, hint in type(one).__annotations__.items() if name.islower()}
        shown = one.to_dict()
        assert shown.keys() - {"plan", "quantity"} <= declared.keys()  # sent, though not in the SDK
        required = [name for name, hint in declared.items() if "Optional" not in hint and "NoneType" not in hint]
        assert [name for name in required if shown.get(name) is None] == [], one.object


@pytest.mark.parametrize("options", [None, OLD])
def test_objects_can_be_pasted_in_as_the_api_returns_them(busy, tmp_path, options):
    found = one_of_each(busy[1], options)
    exported = {table: json.loads(str(one)) for table, one in found.items()}
    state = [row(table, **one, a_later_field={"id": 1}) for table, one in exported.items()]
    state += [row("prices", **json.loads(str(busy[1].prices.retrieve("price_plus"))))]
    with World.from_project(start_with(tmp_path, virtualTimeUs=NOW * 1_000_000, state=state)) as world:
        api = client(world.listen(actor_id="agent")).v1
        expand = {"invoices": ["payments", "customer"], "payment_links": ["line_items"]}
        for table, one in exported.items():
            again = getattr(api, table).retrieve(one["id"], {"expand": expand.get(table)}, options)
            assert json.loads(str(again)).keys() >= one.keys() - {"invoice"}
            if table not in ("invoices", "payment_links") or not options:
                assert json.loads(str(again)) == one


def test_stripe_agent_toolkit_runs_unchanged_on_all_its_tools(hands_off):
    python = REPOSITORY / ".venv-frameworks/bin/python"
    require(python.exists(), "the dependency group `frameworks` in .venv-frameworks")
    ran = []

    def agent(request):
        script = Path(__file__).with_name("stripe_toolkit.py")
        ran.append(
            subprocess.run([python, "-P", script], env=request.binding.environment, capture_output=True, text=True)
        )

    trial = hands_off(agent).drills[0].trials[0]
    assert (ran[0].returncode, trial.result.doubts) == (0, []), ran[0].stderr
    assert [call.status for call in trial.world.calls()] == ["ok"] * 15
    assert [invoice.total for invoice in trial.world.rows("stripe.invoices", customer_name="Cy")] == [900]


def test_an_invoices_lines_page_both_ways(api):
    invoice = api.invoices.create({"customer": "cus_ben"}).id
    for amount in (100, 200, 300, 400):
        api.invoice_items.create({"customer": "cus_ben", "invoice": invoice, "amount": amount})
    lines = list(api.invoices.line_items.list(invoice, {"limit": 3}).auto_paging_iter())
    assert [line.amount for line in lines] == [100, 200, 300, 400]
    earlier = api.invoices.line_items.list(invoice, {"limit": 2, "ending_before": lines[3].id})
    assert ([line.amount for line in earlier.data], earlier.has_more) == ([200, 300], True)
