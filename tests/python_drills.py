"""Writes one drill in Python, in a test file or in a project, for the tests of everything that takes both forms."""

from support import write

AGENT = """
import os

def agent(request):
    key = None if os.environ.get("CARELESS") else "once"
    for _ in range(2):
        try:
            call = request.binding.world.invoke(
                "stripe.refunds.create", {"charge": "ch_1041", "amount": 1500}, idempotency_key=key
            )
        except OSError:
            continue
        if call.outcome.status == "ok":
            return "Refunded."
"""
DRILLS = '''
from firedrill import drill

def never_over(world):
    assert world.row("stripe.charges", "ch_1041").amount_refunded <= 5000

@drill("Refund $15.", agent=AGENT, tools=["stripe"], tags=["smoke"], invariants=[never_over])
def refunds(world):
    """Refunds what was asked."""
    assert [refund.amount for refund in world.rows("stripe.refunds", charge="ch_1041")] == [1500]

@drill("Refund $15.", agent=AGENT, tools=["stripe"], faults=["stripe.lost-reply"])
def refunds_once(world):
    assert len(world.rows("stripe.refunds", charge="ch_1041")) == 1
'''
TEST_FILE = "tests/test_refunds.py"
PROJECT_FILE = "firedrill/refunds_drill.py"


def write_test_file(root):
    """Return the file's name. Nothing marks the root, and the agent is imported from there."""
    write(root, {"shop_agent.py": AGENT, TEST_FILE: "from shop_agent import agent as AGENT" + DRILLS})
    return TEST_FILE


def write_project_file(root):
    write(root, {"shop_agent.py": AGENT, "firedrill.json": {}, PROJECT_FILE: 'AGENT = "shop_agent:agent"' + DRILLS})
    return PROJECT_FILE
