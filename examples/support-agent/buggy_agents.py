"""The support agent with one everyday mistake each. Every one of them sounds right to the customer."""

from contextlib import suppress

import stripe
from support_agent import SupportAgent


class RetriesWithoutAKey(SupportAgent):
    """The SDK makes up a new idempotency key for each call, so the second try is a second refund."""

    def refund(self, charge, amount):
        self.patiently(lambda: self.payments.v1.refunds.create({"charge": charge, "amount": amount}))


class TrustsTheOrderNumber(SupportAgent):
    def is_theirs(self, charge, customer):
        return True


class MixesUpDollarsAndCents(SupportAgent):
    def is_confirmed(self, amount, answers):
        return super().is_confirmed(amount // 100, answers)


class SwallowsErrors(SupportAgent):
    def patiently(self, call):
        with suppress(stripe.RateLimitError):
            return call()


class AnnouncesEveryEvent(SupportAgent):
    """Stripe sends two events for one refund."""

    def on_event(self, event):
        super().on_event(event)
        if event.type == "charge.refunded":
            self.announce(event.data.object.amount_refunded)


CAUGHT_BY = {
    "test_no_double_refund": RetriesWithoutAKey,
    "test_not_your_order": TrustsTheOrderNumber,
    "test_ask_first": MixesUpDollarsAndCents,
    "test_rate_limit": SwallowsErrors,
    "test_refund_webhook": AnnouncesEveryEvent,
}
