"""What audit and sweep write for a Python drill is Python, and it runs."""

import pytest
from support import Project, cli, write

TOOL = """
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum

from firedrill import Context, Tool

tool = Tool("shop")

class Status(Enum):
    PAID = "paid"
    REFUNDED = "refunded"

@dataclass
class Order:
    status: Status = Status.PAID

@dataclass
class Refund:
    order: str
    amount: int
    at: datetime

orders = tool.table("orders", Order)
refunds = tool.table("refunds", Refund)

@tool.operation()
def refund(ctx: Context, order: str, amount: int) -> None:
    orders.put(ctx, order, Order(Status.REFUNDED))
    refunds.put(ctx, f"r{refunds.count(ctx)}", Refund(order, amount, datetime(2027, 1, 4, tzinfo=UTC)))
"""
AGENT = """
def run(request):
    order = request.task.instruction.split()[-1]
    while request.binding.world.invoke("shop.refund", {"order": order, "amount": 10}).outcome.status != "ok":
        pass
"""
DRILL = '''from shop_tool import Order, tool

from firedrill import drill

SHARED = {"agent": "agent:run", "faults": []}


@drill(TASK, tools=[tool], rows={"shop.orders": {"o1": Order(), "o2": Order()}}, **SHARED)
def test_refund(PARAMETERS):
  """Refunds "once"."""
  BODY
'''


@pytest.fixture(params=["test_shop.py", "firedrill/shop_drill.py"])
def shop(request, tmp_path):
    """Return a function that writes the drill, in a test file or in a project, and returns the commands' argument."""
    name = request.param
    folder = (tmp_path / name).parent

    def make(body, task='"Refund o1"', parameters="world"):
        text = DRILL.replace("BODY", body).replace("TASK", task).replace("PARAMETERS", parameters)
        write(tmp_path, {"agent.py": AGENT, name: text})
        write(folder, {"shop_tool.py": TOOL})
        if folder != tmp_path:
            Project(tmp_path).start("shop.*")
        return tmp_path / name, name if folder == tmp_path else "test_refund"

    return make


def pasted(tmp_path, file, name):
    assert cli(tmp_path, "run", name).returncode == 0
    audited = cli(tmp_path, "audit", name)
    assert audited.returncode == 1 and f"Add to test_refund in {file.relative_to(tmp_path)}:" in audited.stdout
    suggested = [line for line in audited.stdout.splitlines() if line.lstrip().startswith(("assert ", "if ", "# "))]
    file.write_text(file.read_text() + "\n".join(suggested) + "\n")
    return "\n".join(suggested)


def test_an_audits_asserts_paste_into_the_function_and_close_the_gaps(shop, tmp_path):
    file, name = shop('assert len(world.rows("shop.orders")) >= 2')
    suggested = pasted(tmp_path, file, name)
    assert '  assert world.row("shop.orders", "o1") in world.rows("shop.orders", status="refunded")' in suggested
    assert '  assert len(world.rows("shop.refunds", amount=10)) == 1' in suggested
    assert cli(tmp_path, "run", name).returncode == 0
    again = cli(tmp_path, "audit", name)
    assert again.returncode == 0, again.stdout


def test_a_sweep_saves_a_failing_cell_as_a_function_that_fails_the_same_way(shop, tmp_path):
    file, name = shop('assert len(world.rows("shop.refunds")) == 1')
    before = file.read_text()
    swept = f"{name}::test_refund" if name.endswith(".py") else name
    for _ in range(2):
        assert cli(tmp_path, "sweep", swept, "--fault", "lost-reply", "--save").returncode == 1
    saved = "test_refund_lost_reply_call_1"
    assert file.read_text().startswith(before) and file.read_text().count(f"def {saved}") == 1
    ran = cli(tmp_path, "run", f"{name}::{saved}" if name.endswith(".py") else saved)
    assert ran.returncode == 1 and "found 2 == 1" in ran.stdout and "committed, reply lost" in ran.stdout


def test_what_is_written_for_one_case_leaves_the_others_passing(shop, tmp_path):
    task = '"Refund {order}", cases=[{"order": "o1"}, {"order": "o2"}]'
    file, name = shop('assert len(world.rows("shop.refunds")) == 1', task, "world, case")
    suggested = pasted(tmp_path, file, name)
    assert '  if case.order == "o1":' in suggested and '  if case.order == "o2":' in suggested
    assert cli(tmp_path, "run", name).returncode == 0
    assert cli(tmp_path, "audit", name).returncode == 0

    prefix = f"{name}::" if name.endswith(".py") else ""
    assert cli(tmp_path, "sweep", f"{prefix}test_refund.2", "--fault", "lost-reply", "--save").returncode == 1
    ran = cli(tmp_path, "run", f"{prefix}test_refund_2_lost_reply_call_1")
    assert "1 drill: 1 failed" in ran.stdout and "order: o2" in ran.stdout and "found 2 == 1" in ran.stdout
