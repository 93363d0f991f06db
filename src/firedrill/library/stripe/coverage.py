"""These tables say which of Stripe's parameters are not covered, and what differs between its versions."""

from collections.abc import Iterator
from typing import Any

from firedrill.library._vendor import Object

_CUSTOMER = """business_name cash_balance coupon individual_name invoice_prefix
    next_invoice_sequence preferred_locales promotion_code shipping source tax tax_exempt validate account_balance
    bank_account card plan quantity tax_info trial_end invoice_settings.custom_fields invoice_settings.footer
    invoice_settings.rendering_options"""
_PAYMENT = """allowed_payment_method_types allowed_source_types amount_details application_fee_amount
    excluded_payment_method_types hooks payment_details payment_method_data payment_method_options
    save_payment_method setup_future_usage shipping source source_data"""
_CONFIRMING = "confirmation_token error_on_requires_action mandate mandate_data radar_options use_stripe_sdk"
_STATEMENT = "statement_descriptor statement_descriptor_suffix transfer_data"
_SETTING_UP = f"{_PAYMENT} {_STATEMENT} customer_account payment_method_configuration transfer_group"
_PRODUCT = "marketing_features package_dimensions statement_descriptor tax_code tax_details attributes caption"
_LINK = """application_fee_amount application_fee_percent automatic_tax billing_address_collection consent_collection
    custom_fields custom_text customer_creation invoice_creation name_collection on_behalf_of optional_items
    payment_intent_data payment_method_collection payment_method_options payment_method_types phone_number_collection
    restrictions shipping_address_collection shipping_options submit_type subscription_data tax_id_collection
    transfer_data"""
_DISCOUNTS = "discounts.discount discounts.promotion_code"
_INVOICE = f"""{_DISCOUNTS} account_tax_ids application_fee_amount automatic_tax automatically_finalizes_at
    custom_fields default_source default_tax_rates effective_at issuer number on_behalf_of payment_settings rendering
    shipping_cost shipping_details statement_descriptor transfer_data"""
_ITEM = """discountable discounts period price_data quantity_decimal tax_behavior tax_code tax_rates unit_amount
    unit_amount_decimal"""
_SUBSCRIPTION = f"""{_DISCOUNTS} add_invoice_items application_fee_percent automatic_tax billing_cycle_anchor
    billing_schedules billing_thresholds cancel_at default_source default_tax_rates invoice_settings on_behalf_of
    payment_settings pending_invoice_item_interval plan promotion_code prorate quantity transfer_data trial_from_plan
    trial_settings items.billing_thresholds items.current_trial items.discounts items.metadata items.plan
    items.price_data items.tax_rates"""
EVIDENCE_FILES = """cancellation_policy customer_communication customer_signature duplicate_charge_documentation receipt
    refund_policy service_documentation shipping_documentation uncategorized_file"""
_EVIDENCE = " ".join(f"evidence.{name}" for name in [*EVIDENCE_FILES.split(), "appeal", "enhanced_evidence"])

# The parameters that Stripe takes, or once took, and that this Tool does not. Stripe might have acted on these.
# It refuses any other, so that is the agent's own mistake.
UNCOVERED = {
    "customers.create": f"{_CUSTOMER} tax_id_data test_clock",
    "customers.update": f"{_CUSTOMER} default_alipay_account default_bank_account default_card default_source",
    "customers.list": "test_clock",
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
    "disputes.update": f"{_EVIDENCE} intended_submission_method",
    "products.create": f"{_PRODUCT} type default_price_data.currency_options default_price_data.custom_unit_amount "
    "default_price_data.metadata default_price_data.tax_behavior default_price_data.unit_amount_decimal",
    "products.update": _PRODUCT,
    "products.list": "type",
    "prices.create": """billing_scheme currency_options custom_unit_amount tax_behavior tiers tiers_mode
        transform_quantity unit_amount_decimal recurring.meter recurring.trial_period_days recurring.aggregate_usage
        product_data.active product_data.id product_data.statement_descriptor product_data.tax_code
        product_data.tax_details product_data.unit_label""",
    "prices.update": "currency_options tax_behavior",
    "prices.list": "recurring",
    "coupons.create": "applies_to currency_options",
    "coupons.update": "currency_options",
    "payment_links.create": f"{_LINK} currency managed_payments line_items.adjustable_quantity line_items.price_data",
    "payment_links.update": f"{_LINK} line_items",
    "invoice_items.create": f"{_ITEM} customer_account",
    "invoice_items.update": f"{_ITEM} invoicing_rules price pricing quantity",
    "invoice_items.list": "customer_account",
    "invoices.create": f"{_INVOICE} customer_account from_invoice subscription",
    "invoices.update": f"{_INVOICE} collection_method",
    "invoices.pay": "forgive mandate source",
    "invoices.list": "customer_account",
    "invoice_payments.list": "created ending_before payment starting_after status",
    "subscriptions.create": f"""{_SUBSCRIPTION} backdate_start_date billing_cycle_anchor_config billing_mode currency
        customer_account""",
    "subscriptions.update": f"""{_SUBSCRIPTION} collection_method days_until_due pause_collection payment_behavior
        proration_date trial_end items.clear_usage cancellation_details.feedback_option""",
    "subscriptions.cancel": "cancellation_details.feedback_option",
    "subscriptions.list": "automatic_tax current_period_end current_period_start customer_account plan test_clock",
    "portal_sessions.create": "after_expiration configuration customer_account flow_data locale on_behalf_of",
}

# Version 2025-03-31.basil removed these parameters of operations, and these fields of objects.
_BASIL = "2025-03-31"
_OLD_PARAMETERS = {"invoice_items.create": "price", "subscriptions.create": "coupon", "subscriptions.update": "coupon"}
_OLD_FIELDS = {
    "charge": {"invoice"},
    "discount": {"coupon"},
    "invoice": {"charge", "discount", "paid", "paid_out_of_band", "payment_intent", "subscription"},
    "invoiceitem": {"price", "subscription", "unit_amount"},
    "line_item": {"invoice_item", "price", "proration"},
    "payment_intent": {"invoice"},
    "subscription": {"current_period_end", "current_period_start", "discount"},
}
# SDKs need these. They are not in an operation's result, so that runs recorded without them still replay.
_EMPTY_FIELDS: dict[str, Object] = {
    "charge": {"invoice": None},
    "customer": {"invoice_settings": {"default_payment_method": None}},
    "payment_intent": {"invoice": None},
}


def uncovered_parameter(operation: str, arguments: Object) -> str | None:
    uncovered = UNCOVERED.get(operation, "").split()
    return next((path for path in _paths(arguments) if path in uncovered), None)


def _paths(value: object, start: str = "") -> Iterator[str]:
    """Yield the dotted name of each parameter, without the places in lists."""
    if not isinstance(value, dict):
        return
    for name, inner in value.items():
        if name.isdecimal():
            yield from _paths(inner, start)
        else:
            yield start + name
            yield from _paths(inner, f"{start}{name}.")


def removed_parameter(operation: str, arguments: Object, version: str) -> str | None:
    name = _OLD_PARAMETERS.get(operation)
    return name if version >= _BASIL and name in arguments else None


def in_version(value: Any, version: str) -> Any:
    """Return a result as it is sent, with the fields that the version has."""
    if isinstance(value, list):
        return [in_version(item, version) for item in value]
    if not isinstance(value, dict) or value.get("deleted"):
        return value
    kind = value.get("object", "")
    lost = _OLD_FIELDS.get(kind, ()) if version >= _BASIL else ()
    filled = value | {name: value.get(name) or empty for name, empty in _EMPTY_FIELDS.get(kind, {}).items()}
    kept = [(name, inner) for name, inner in filled.items() if name not in lost]
    return {name: inner if name == "metadata" else in_version(inner, version) for name, inner in kept}
