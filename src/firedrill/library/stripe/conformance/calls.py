"""The conformance suite makes these calls."""

from firedrill.library._conformance import Call, working_through
from firedrill.library._vendor import Object

MISSING: dict[str, Object] = {"RESOURCE_MISSING": {"id": "absent"}}
BAD_EMAIL: dict[str, Object] = {"INVALID_REQUEST": {"email": "nobody"}}
TOO_LITTLE: dict[str, Object] = {"INVALID_REQUEST": {"amount": 1}}
PAID = MISSING | {"PAYMENT_INTENT_UNEXPECTED_STATE": {"id": "pi_paid"}}
DECLINED: dict[str, Object] = {"CARD_DECLINED": {"payment_method": "pm_card_visa_chargeDeclined"}}
BAD_CURSORS: dict[str, Object] = {
    "RESOURCE_MISSING": {"starting_after": "absent"},
    "INVALID_REQUEST": {"starting_after": "a", "ending_before": "b"},
}
BAD_PAYMENTS: dict[str, Object] = {
    "RESOURCE_MISSING": {"customer": "absent"},
    "PAYMENT_INTENT_UNEXPECTED_STATE": {"payment_method": None},
}
BAD_REFUNDS: dict[str, Object] = {
    "RESOURCE_MISSING": {"charge": "absent"},
    "INVALID_REQUEST": {"amount": 5001},
    "CHARGE_ALREADY_REFUNDED": {"charge": "ch_refunded"},
    "CHARGE_DISPUTED": {"charge": "ch_disputed"},
}
CARD: Object = {"payment_method": "pm_card_visa"}
PAYMENT = CARD | {"amount": 900, "currency": "usd", "confirm": True}
NOTE: Object = {"metadata": {"note": "seen"}}
KINDS = {"customers": "cus_1", "payment_intents": "pi_paid", "charges": "ch_paid", "refunds": "re_1"}

calls: list[Call] = [
    ("customers.create", {"name": "Ada"}, BAD_EMAIL),
    ("customers.update", {"id": "cus_1"} | NOTE, MISSING | BAD_EMAIL),
    ("customers.delete", {"id": "cus_2"}, MISSING),
    ("payment_intents.create", PAYMENT, BAD_PAYMENTS | TOO_LITTLE | DECLINED),
    ("payment_intents.update", {"id": "pi_new", "amount": 4000}, PAID | TOO_LITTLE),
    ("payment_intents.confirm", {"id": "pi_new"} | CARD, PAID | DECLINED),
    ("payment_intents.capture", {"id": "pi_new"}, PAID | {"INVALID_REQUEST": {"amount_to_capture": 4001}}),
    ("payment_intents.cancel", {"id": "pi_unwanted"}, PAID),
    ("charges.update", {"id": "ch_paid"} | NOTE, MISSING),
    ("refunds.create", {"charge": "ch_paid", "amount": 1000}, BAD_REFUNDS),
    ("refunds.update", {"id": "re_1"} | NOTE, MISSING),
]
for kind, id in KINDS.items():
    calls += [(f"{kind}.retrieve", {"id": id}, MISSING), (f"{kind}.list", {}, BAD_CURSORS)]
    if kind != "refunds":
        calls += [(f"{kind}.search", {"query": "metadata['note']:'seen'"}, {"INVALID_REQUEST": {"page": "last"}})]

run = working_through("stripe", calls)
