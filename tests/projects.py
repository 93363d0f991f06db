"""A small shop to run drills on, and shorthand for writing them."""

from support import Project

from firedrill import run_drills

SHOP = '''
import time
from dataclasses import dataclass, field
from typing import Any

from firedrill import Context, Tool

tool = Tool("shop")


@dataclass
class Order:
    total: int
    owner: str = "ann"
    refunded: int = 0
    extra: Any = None


@dataclass
class Refunded:
    order_id: str
    amount: int


orders = tool.table("orders", Order)
refunds = tool.table("refunds", Refunded)
refunded = tool.event("order.refunded", Refunded)
due = tool.event("refund.due", Refunded)


@tool.operation("orders.get", errors=["NOT_FOUND"], idempotency="none")
def get(ctx: Context, order_id: str) -> Order:
    """Look an order up."""
    return orders.get(ctx, order_id) or ctx.fail("NOT_FOUND", f"No order {order_id}")


@tool.operation("orders.list")
def ids(ctx: Context, after: str | None = None, limit: int | None = None) -> list[str]:
    return [row_id for row_id, _ in orders.scan(ctx, after_row_id=after, limit=limit)]


@tool.operation("orders.put")
def put(ctx: Context, order_id: str, order: Order) -> None:
    orders.put(ctx, order_id, order)


@tool.operation("orders.delete")
def delete(ctx: Context, order_id: str) -> bool:
    return orders.delete(ctx, order_id)


@tool.route("POST", "/orders/{order_id}/refunds")
@tool.operation("orders.refund", errors=["NOT_FOUND", "TOO_MUCH"])
def refund(ctx: Context, order_id: str, amount: int) -> Order:
    """Refund part of an order."""
    order = get(ctx, order_id)
    order.refunded += amount
    orders.put(ctx, order_id, order)
    refunds.put(ctx, f"r{refunds.count(ctx) + 1}", Refunded(order_id, amount))
    refunded.emit(ctx, Refunded(order_id, amount))
    if order.refunded > order.total:  # after the writes, so that they must be undone
        ctx.fail("TOO_MUCH", "More than was paid.")
    return order


@tool.operation("orders.pay", idempotency="required")
def pay(ctx: Context, amount: int) -> int:
    refunds.put(ctx, f"r{refunds.count(ctx) + 1}", Refunded("o1", amount))
    return refunds.count(ctx)


@tool.operation("orders.later")
def later(ctx: Context, order_id: str, amount: int, after_us: int) -> None:
    due.schedule(ctx, Refunded(order_id, amount), after_us=after_us)


@tool.subscription(due)
def refund_when_due(ctx: Context, event: Refunded) -> None:
    while event.amount < 0:
        pass
    refund(ctx, event.order_id, event.amount)


@tool.operation("dice.roll")
def roll(ctx: Context) -> list[Any]:
    draws = [str(ctx.random.next_u64()) for _ in range(3)]
    return [*draws, ctx.random.next_float(), ctx.random.next_integer(100, 1000)]


@tool.operation("misbehave")
def misbehave(ctx: Context, how: str) -> int:
    orders.delete(ctx, "o1")
    while how == "loop":
        pass
    if how == "sleep":
        time.sleep(60)
    return {"crash": lambda: 1 // 0, "output": lambda: "x", "undeclared": lambda: ctx.fail("OOPS", "No.")}[how]()


tool.fault("outage", applies_to=[get, refund])
tool.fault("lost", applies_to=[refund], timing="lost_reply", code="TIMEOUT")
tool.fault("late", applies_to=[refund], timing="after_commit", code="TIMEOUT")
tool.callback(
    refunded, receiver="app", path="/hook", retry_delays_us=[100], signature={"kind": "hmac-sha256", "header": "X-Sig"}
)
'''

ORDERS = {"packageId": "shop", "namespace": "orders"}
REFUNDS = {"packageId": "shop", "namespace": "refunds"}
WORLD = {
    "id": "world",
    "actors": [{"id": "clerk", "grants": ["shop.*"]}, {"id": "guest", "grants": ["shop.orders.get"]}],
    "state": [
        {
            "action": "upsert",
            **ORDERS,
            "rowId": name,
            "value": {"total": 100, "owner": owner, "refunded": 0, "extra": None},
        }
        for name, owner in (("o1", "ann"), ("o2", "bob"))
    ],
}
REFUND = {"order_id": "o1", "amount": 10}


def compare(operator, value, **more):
    return {"operator": operator, "value": value, **more}


def equals(value):
    return compare("equals", value)


def refunds(count):
    return {"kind": "state.count", **REFUNDS, "comparison": equals(count)}


def calls(count, operation="shop.orders.refund", **filters):
    return {"kind": "operation.count", "operation": operation, "comparison": equals(count), **filters}


def named(checks, prefix="check"):
    return [{"id": f"{prefix}-{number}", **check} for number, check in enumerate(checks, 1)]


def drill(*checks, id="drill", **fields):
    short_form = {} if "timeline" in fields else {"actorId": "clerk", "task": {"instruction": "Refund 10 of o1."}}
    return {"id": id, "targetId": "agent", "assertions": named(checks or [refunds(1)]), **short_form, **fields}


def project(root, *checks, target=None, files=None, **fields):
    """One drill on the shop. Its target is external and has every binding, unless `target` says otherwise."""
    target = {"bindings": ["direct", "http", "mcp", "cli"], "timeoutMs": 20_000} | (target or {})
    shop = Project(root).start(**WORLD).target(**target)
    source = {"firedrill/shop_tool.py": SHOP, "firedrill/drill.drill.json": drill(*checks, **fields)}
    return shop.files(source | (files or {})).root


def module_project(root, code, *checks, timeout_ms=20_000, **fields):
    """The same with a Python module target, which the command line can run."""
    target = {"kind": "module", "module": "agent.py", "timeoutMs": timeout_ms}
    return project(root, *checks, target=target, files={"agent.py": code} | fields.pop("files", {}), **fields)


def command_project(root, code, *checks, target=None, **fields):
    target = {"kind": "command", "executable": "python", "arguments": ["agent.py"], "bindings": ["http"]} | (
        target or {}
    )
    return project(root, *checks, target=target, files={"agent.py": code} | fields.pop("files", {}), **fields)


def scripted(*steps):
    """An agent that makes these `(operation, arguments, key)` calls, and returns what it saw."""

    def agent(request):
        return [seen(call(request, *step)) for step in steps]

    return agent


def call(request, operation, arguments=None, key=None):
    return request.binding.world.invoke(f"shop.{operation}", arguments, idempotency_key=key).outcome


def seen(outcome):
    return outcome.error.code if outcome.error else outcome.value


def trial(root, agent, **options):
    return run_drills(root, agent=agent, **options).drills[0].trials[0]


def output(ended):
    result = ended.result.interactions[0].target_result
    assert result.status == "completed", result.error
    return result.output


def entries(ended, kind):
    return [entry for entry in ended.evidence if entry.kind == kind]


def statuses(ended):
    return [check.status for check in ended.result.assertion_results]
