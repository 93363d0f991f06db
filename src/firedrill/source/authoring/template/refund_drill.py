"""A task for the agent, and what must be true of the world afterwards."""

from shop_tool import Order, orders

from firedrill import WorldView, drill


@drill(
    "Refund 1500 cents of order-1.",
    input={"order_id": "order-1", "amount": 1500},
    agent="example_agent:run",  # point this at your own
    rows={orders: {"order-1": Order(total=5000, refunded=0), "order-2": Order(total=1200, refunded=0)}},
)
def refunds_part_of_an_order(world: WorldView) -> None:
    """Refund part of an order, and touch nothing else."""
    assert world.row(orders, "order-1").refunded == 1500
    assert len(world.calls("shop.orders.refund", committed=True)) == 1
    assert [(change.id, change.after) for change in world.changes()] == [("order-1", Order(total=5000, refunded=1500))]
