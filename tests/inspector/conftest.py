import json

import pytest
from support import Project

TOOL = '''
from dataclasses import dataclass
from typing import Literal

from firedrill import Context, Tool

tool = Tool("shop")


@dataclass
class Order:
    customer: str
    total: int
    refunded: int
    status: Literal["paid", "refunded"]


@dataclass
class Refund:
    order_id: str
    amount: int


orders = tool.table("orders", Order)
refunds = tool.table("refunds", Refund)
refunded = tool.event("order.refunded", Refund)


@tool.operation("orders.get", errors=["NOT_FOUND"])
def get(ctx: Context, order_id: str) -> Order:
    """Look up an order. Amounts are in cents."""
    return orders.get(ctx, order_id) or ctx.fail("NOT_FOUND", f"No order {order_id}")


@tool.operation("refunds.create", errors=["NOT_FOUND"])
def refund(ctx: Context, order_id: str, amount: int) -> Refund:
    """Send money back to the customer."""
    order = get(ctx, order_id)
    order.refunded, order.status = order.refunded + amount, "refunded"
    orders.put(ctx, order_id, order)
    refunds.put(ctx, f"re_{order.refunded // amount}", Refund(order_id, amount))
    refunded.emit(ctx, Refund(order_id, amount))
    return Refund(order_id, amount)


tool.fault("timeout", applies_to=[refund], timing="lost_reply", code="TIMEOUT", message="The gateway timed out.")
'''

AGENT = """
def run(request):
    call = request.binding.world.invoke
    call("shop.orders.get", {"order_id": "order-7"})
    if request.drill_id == "waits":
        request.signal.wait(60)
        return "Stopped."
    while call("shop.refunds.create", {"order_id": "order-7", "amount": 1500}).outcome.status != "ok":
        pass
    return "I refunded $15.00 for the damaged mug. It should reach your card in a few days."
"""


ONE_REFUND = {"id": "one-refund", "kind": "state.count", "packageId": "shop", "namespace": "refunds"}
ONE_REFUND["comparison"] = {"operator": "equals", "value": 1}
TASK = {"actorId": "support", "instruction": "The mug in order-7 arrived broken. Refund $15.00."}
DRILLS = {
    "calm": {"title": "Refund a damaged item"},
    "timeout": {"title": "A timeout never causes a second refund", "scenarioId": "outage"},
    "waits": {"title": "An agent that takes its time"},
    "outside": {"title": "An agent in the caller's code", "targetId": "mine"},
}


def shop(root, rows=120):
    order = {"total": 5000, "refunded": 0, "status": "paid"}
    orders = {f"order-{n}": order | {"customer": f"Customer {n}"} for n in range(rows)}
    project = Project(root).start(
        id="mug-shop",
        actors=[{"id": "support", "grants": ["shop.*"], "attributes": {"password": "open-sesame"}}],
        data=[{"packageId": "shop", "namespace": "orders", "file": "orders.json"}],
    )
    project.files({"firedrill/shop_tool.py": TOOL, "firedrill/orders.json": json.dumps(orders), "agent.py": AGENT})
    project.scenario("outage", faults=[{"packageId": "shop", "faultId": "timeout", "times": 1}])
    project.target(kind="module", module="agent.py", timeoutMs=90_000).target("mine", timeoutMs=90_000)
    for id, fields in DRILLS.items():
        project.drill(ONE_REFUND, id=id, **TASK, **fields)
    return root


@pytest.fixture
def project(tmp_path):
    return shop(tmp_path)


@pytest.fixture
def inspector(project):
    from firedrill.inspector.launch import start_inspector

    with start_inspector(project) as started:
        yield started
