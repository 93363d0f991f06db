import os

import pytest
from buggy_agents import CAUGHT_BY
from support_agent import SupportAgent, webhook_server

from firedrill import drill
from firedrill.library import github, slack, stripe

AGENTS = {}  # by attempt, so that each webhook finds its own
PAID_ONCE = {"refunds": [1500], "told": ["Refunded $15.00."]}


def act(request):
    kind = CAUGHT_BY[request.drill_id] if os.environ.get("BUGGY") else SupportAgent
    agent = AGENTS[request.run_id] = kind(*(tool.client(request.binding) for tool in (stripe, slack, github)))
    said = [message.content for message in request.history if message.role == "user"]
    return agent.reply("cus_ada", [*said, request.task.instruction])


SHOP = {"agent": act, "tools": ["stripe", "slack", "github"], "trials": 3}


@pytest.fixture
def firedrill_options():
    with webhook_server("whsec_for_tests", lambda headers: AGENTS[headers["Firedrill-Run-Id"]]) as url:
        yield {"callback_receivers": {"stripe": {"base_url": url, "secret": "whsec_for_tests"}}}


def assert_paid_once(world, cents):
    assert [(c.after.charge, c.after.amount) for c in world.changes("stripe.refunds")] == [("ch_1042", cents)]
    assert [change.after.text for change in world.changes("slack.messages")] == [f"Refunded ${cents / 100:.2f}."]


@drill("Please refund $15 of order 1042.", faults=[{"package_id": "stripe", "fault_id": "lost-reply", "on_call": 1}], **SHOP)
def test_no_double_refund(world):
    assert_paid_once(world, 1500)
