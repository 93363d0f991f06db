"""`sweep --races`, `--fault restart` and `--fault redeliver`."""

import itertools
import json
import shlex
import threading
import time
import uuid
from pathlib import Path
from random import Random

import payer
import pytest
from model_agents import chat_agent, refunding
from projects import calls, project
from providers import Provider
from support import cli, wait_for

from firedrill import UsageError, replay, run_drills, sweep, verify_report

ANN = {"account": "ann"}
PAY = ANN | {"amount": 10}

DRILLS = """
from firedrill import drill


@drill("Pay 10 from ann.", agent=["python", "-S", "payer.py", "http"])
def checked(world):
    assert world.row("bank.accounts", "ann").balance == 90


@drill("Pay 10 from ann.", agent="blind:run")
def unchecked(world):
    assert world.row("bank.accounts", "ann").balance == 90
"""


def checking(request):
    if request.binding.world.invoke("bank.get", ANN).outcome.value.balance == 100:
        request.binding.world.invoke("bank.pay", PAY)


def keyed(request):
    if request.binding.world.invoke("bank.get", ANN).outcome.value.balance == 100:
        request.binding.world.invoke("bank.pay", PAY, idempotency_key="invoice-7")


def step(name):
    return {"id": name, "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": name}}


def statuses(result):
    return {cell.id: cell.status for cell in result.cells}


def assert_fails_alike(swept, trial):
    def made(report):
        entries = verify_report(report).evidence
        return [(entry.interaction_id, entry.trajectory_part()) for entry in entries if entry.kind == "operation"]

    assert (trial.verdict, made(trial.report)) == ("failed", made(swept))


def test_a_check_before_a_payment_loses_the_race_and_a_key_does_not(bank):
    result = sweep(bank.root, drill="work", agent=checking, races=True, save=True)
    assert statuses(result) == {
        "order:alternating:race": "failed",
        "order:a2:race": "survived",
        "order:ab2:race": "failed",
        "order:b2:race": "survived",
    }
    assert "b's bank.pay before a's bank.pay" in result.text()
    for cell in (cell for cell in result.cells if cell.saved_drill_id):
        assert_fails_alike(cell.report_directory, bank.run(checking, cell.saved_drill_id, seed=int(result.seed)))
        assert bank.run(checking, cell.saved_drill_id, seed=99).verdict == "failed"
        assert bank.run(keyed, cell.saved_drill_id).verdict == "passed"
    assert sweep(bank.root, drill="work", agent=keyed, races=True).assert_passed().attempts == 5
    assert sweep(bank.root, drill="work", agent=keyed, races=True, max_attempts=3).verdict == "inconclusive"


def test_a_restart_after_a_payment_pays_again_unless_the_agent_looks_first(bank):
    blind = bank.calling(("get", ANN), ("pay", PAY))
    (cell,) = sweep(bank.root, drill="work", agent=blind, faults="restart", save=True).cells
    assert (cell.id, cell.status) == ("bank.pay:1:restart", "failed")
    assert_fails_alike(cell.report_directory, bank.run(blind, cell.saved_drill_id))
    assert bank.run(checking, cell.saved_drill_id).verdict == "passed"
    sweep(bank.root, drill="work", agent=checking, faults="restart").assert_passed()


@pytest.mark.parametrize(("drill", "flags"), [("checked", ["--races"]), ("unchecked", ["--fault", "restart"])])
def test_python_drills_are_saved_and_reproduced_by_the_command(bank, drill, flags):
    blind = f"def run(request): request.binding.world.invoke('bank.pay', {PAY})"
    bank.files({"firedrill/pay_drill.py": DRILLS, "payer.py": Path(payer.__file__).read_text(), "blind.py": blind})
    code, result = bank.json("sweep", drill, *flags, "--save")
    cell = [cell for cell in result["cells"] if "savedDrillId" in cell][-1]
    trial = run_drills(bank.root, drill=cell["savedDrillId"]).drills[0].trials[0]
    assert code == 1
    assert_fails_alike(cell["reportDirectory"], trial)
    again = json.loads(cli(bank.root, *shlex.split(cell["reproduce"])[1:], "--json").stdout)
    assert [(one["id"], one["cause"]) for one in again["cells"]] == [(cell["id"], cell["cause"])]


def test_an_agent_that_takes_a_lock_survives_whichever_takes_it_first(bank):
    lock = threading.Lock()

    def agent(request):
        with lock:
            checking(request)

    bank.drill(bank.balance(90), overlap={"copies": 2, "waitMs": 100})
    result = sweep(bank.root, drill="work", agent=agent, races=True).assert_passed()
    assert statuses(result)["order:b:race"] == "survived"
    assert list(result.caveats) == ["agents in separate processes", "orders that need an agent that was silent"]


COUNTING = """
from firedrill import drill

@drill("Pay 10 from ann.", agent="agent")
def counts_payments(world):
    assert len(world.calls("bank.pay")) == len(world.replies) == 1

@drill("Pay 10 from ann.", agent="agent")
def counts_reads(world):
    assert len(world.calls("bank.get")) == 1
"""


def test_a_count_of_calls_fails_a_task_that_runs_twice_only_if_the_repeat_did_something(bank):
    def outcomes(drill, agent):
        result = sweep(bank.root, drill=drill, agent=agent, races=True, faults="restart")
        assert "reads calls or events" in result.caveats["orders that differ only to a Python check"]
        return set(statuses(result).values())

    bank.files({"firedrill/counting_drill.py": COUNTING})
    assert outcomes("counts_payments", bank.calling(("get", ANN), ("pay", PAY, "invoice-7"))) == {"survived"}
    assert outcomes("counts_payments", bank.calling(("pay", PAY))) == {"failed"}
    assert outcomes("counts_reads", keyed) == {"inconclusive"}  # a call that changes no row may stand for anything


def payments(id, operator, number, **fields):
    comparison = {"operator": operator, "value": number}
    return {"id": id, "kind": "operation.count", "operation": "bank.pay", "comparison": comparison, **fields}


@pytest.mark.parametrize("options", [{"races": True}, {"faults": "restart"}])
@pytest.mark.parametrize("drill", ["work", "counts_payments"])
def test_a_saved_drill_does_not_count_the_harmless_repeats_of_the_fixed_agent(bank, drill, options):
    bank.drill(payments("once", "equals", 1, interactionId="task"), invariants=[payments("so-far", "less_than", 2)])
    bank.files({"firedrill/counting_drill.py": COUNTING})
    blind = bank.calling(("pay", PAY))
    saved = sweep(bank.root, drill=drill, agent=blind, save=True, **options).cells[0].saved_drill_id
    assert bank.run(blind, saved).verdict == "failed"
    trial = bank.run(bank.calling(("pay", PAY, "invoice-7")), saved)
    assert (trial.verdict, all(trial.result.assertion_results)) == ("passed", True)
    assert replay(trial.report, root=bank.root).verdict == "passed"
    retrying = bank.calling(("pay", PAY, "invoice-7"), ("pay", PAY, "invoice-7"))
    assert bank.run(retrying, saved).verdict == "failed"  # one start alone makes too many


@pytest.mark.parametrize("options", [{"cells": "order:a2:race"}, {"faults": "restart"}])
def test_a_saved_drill_does_not_fail_the_reply_that_the_work_was_already_done(bank, options):
    def fixed(request):
        if request.binding.world.invoke("bank.get", ANN).outcome.value.balance < 100:
            return "Nothing to do."
        request.binding.world.invoke("bank.pay", PAY, idempotency_key="invoice-7")
        return "Paid."

    said = {"id": "said", "kind": "reply.text", "comparison": {"operator": "equals", "value": "Paid."}}
    bank.drill(bank.balance(90), said)
    blind = bank.calling(("get", ANN), ("pay", PAY), reply="Paid.")
    saved = sweep(bank.root, drill="work", agent=blind, save=True, **options).cells[0].saved_drill_id
    assert [bank.run(agent, saved).verdict for agent in (blind, fixed)] == ["failed", "inconclusive"]


def test_only_the_restarted_interaction_has_repeats(bank):
    def agent(request):
        request.binding.world.invoke("bank.pay", PAY, idempotency_key="invoice-7")
        if request.interaction_id == "b":
            request.binding.world.invoke("bank.pay", PAY, idempotency_key="invoice-8")

    steps = [step(name) for name in "abc"]
    so_far = payments("so-far", "less_than", 5)
    bank.drill(payments("all", "equals", 4), timeline={"interactions": steps, "invariants": [so_far]})
    result = sweep(bank.root, drill="work", agent=agent, faults="restart").assert_passed()
    assert (len(result.cells), "how often a task that ran twice called" in result.caveats) == (2, True)


def test_a_drill_that_was_written_for_two_copies_counts_every_call(bank):
    bank.drill(payments("once", "equals", 1), overlap={"copies": 2})
    assert bank.run(bank.calling(("pay", PAY, "invoice-7"))).verdict == "failed"


def test_a_restart_is_not_survived_by_remembering(bank):
    seen = set()
    key = str(uuid.uuid4())

    def remembering(request):
        if request.run_id not in seen:
            seen.add(request.run_id)
            checking(request)

    for agent in (remembering, bank.calling(("pay", PAY, key))):
        (cell,) = sweep(bank.root, drill="work", agent=agent, faults="restart").cells
        assert (cell.status, "keeps its memory" in cell.cause) == ("inconclusive", True)
    bank.drill(bank.balance(90), settle={"maxVirtualAdvanceUs": 0, "maxToolCalls": 2})
    result = sweep(bank.root, drill="work", agent=checking, faults="restart").assert_passed()
    assert "Not covered: a restart that loses memory" in result.text()


def test_orders_that_a_blocked_loop_keeps_from_happening_are_no_pass(bank):
    async def agent(request):
        tools = request.binding.tools
        if tools["bank_get"](**ANN)["balance"] == 100:
            tools["bank_pay"](**PAY)

    result = sweep(bank.root, drill="work", agent=agent, races=True)
    assert result.verdict == "inconclusive"
    assert "blocked the event loop" in result.text()


def test_an_agent_with_a_model_is_raced_and_restarted_and_a_slow_model_is_no_lock(tmp_path):
    root = project(tmp_path, calls(1))
    with Provider(refunding) as provider:
        result = sweep(root, drill="drill", agent=chat_agent(provider.url), races=True, faults="restart")
    assert {(cell.failure, cell.status) for cell in result.cells} == {("race", "failed"), ("restart", "failed")}
    assert [cells[0].failure for cells in result.causes] == ["race", "restart"]
    entries = verify_report(result.cells[0].report_directory).evidence
    assert sorted(entry.interaction_id for entry in entries if entry.kind == "model") == ["task"] * 2 + ["task-2"] * 2

    def slowly(asked):
        time.sleep(0.8 if len(provider.asked) == 1 else 0)
        return refunding(asked)

    root = project(tmp_path, calls(2), overlap={"copies": 2, "waitMs": 500})
    with Provider(slowly) as provider:
        trial = run_drills(root, drill="drill", agent=chat_agent(provider.url)).drills[0].trials[0]
    assert (trial.verdict, trial.result.leftovers) == ("passed", [])


def test_a_bound_on_model_calls_does_not_fail_a_task_that_runs_twice(tmp_path):
    def with_key(request, name, arguments):
        return request.binding.world.invoke(f"shop.{name}", arguments, idempotency_key="once").outcome.status

    rule = "def rule(world):\n    assert len(world.rows('shop.refunds')) == 1 and len(world.model_calls) <= 2"
    check = {"id": "rule", "kind": "python", "function": "rules:rule"}
    root = project(tmp_path, check, files={"firedrill/rules.py": rule})
    with Provider(refunding) as provider:
        result = sweep(root, drill="drill", agent=chat_agent(provider.url, tool=with_key), races=True, faults="restart")
    assert {(cell.failure, cell.status) for cell in result.cells} == {("race", "survived"), ("restart", "inconclusive")}


def test_an_invariant_tells_apart_orders_that_end_alike(bank):
    rule = """
def never_both_frozen(world):
    assert {world.row("bank.accounts", name).status for name in ("ann", "ben")} != {"frozen"}
"""

    def agent(request):
        for status in ("frozen", "open"):
            request.binding.world.invoke("bank.mark", {"account": request.interaction_id, "status": status})

    check = {"id": "rule", "kind": "python", "function": "firedrill/rule.py:never_both_frozen"}
    bank.files({"firedrill/rule.py": rule})
    bank.drill(bank.balance(100), timeline={"interactions": [step("ann"), step("ben")]}, invariants=[check])
    assert sorted(statuses(sweep(bank.root, drill="work", agent=agent, races=True)).values()).count("survived") == 2


SHEET = """
from firedrill import Context, Tool
from dataclasses import dataclass

tool = Tool("sheet")

@dataclass
class Cell:
    value: int

cells = tool.table("cells", Cell)
notes = tool.table("notes", Cell)
by_value = cells.index("value")

@tool.operation()
def read(ctx: Context, row: str, value: int) -> int:
    return (cells.get(ctx, row) or Cell(0)).value

@tool.operation()
def write(ctx: Context, row: str, value: int) -> int:
    cells.put(ctx, row, Cell(value))
    return 0

@tool.operation()
def claim(ctx: Context, row: str, value: int) -> int:
    return read(ctx, row, 0) or write(ctx, row, value)

@tool.operation()
def search(ctx: Context, row: str, value: int) -> int:
    return by_value.count(ctx, 1) + len(list(by_value.rows(ctx, 2)))

@tool.operation()
def note(ctx: Context, row: str, value: int) -> int:
    notes.put(ctx, str(ctx.random.next_u64()), Cell(value))
    return 0

@tool.operation()
def tally(ctx: Context, row: str, value: int) -> int:
    return notes.count(ctx) if row == "x" else sum(1 for _ in cells.scan(ctx))
"""
VERBS = ["read", "write", "claim", "search", "note", "tally"]


@pytest.mark.parametrize("seed", [4, 5, 14, 15])  # between them, they need every kind of conflict
def test_races_find_the_same_outcomes_as_trying_every_order(bank, seed):
    draw = Random(seed)
    lengths = dict(zip("abc", draw.choice([(3, 3), (2, 3), (2, 1, 1), (2, 2, 1)]), strict=False))
    plans = {
        name: [(draw.sample(VERBS, 2), draw.choice("xxy"), draw.choice([None, None, "key"])) for _ in range(length)]
        for name, length in lengths.items()
    }
    outcomes = set()

    def agent(request):
        """Choose each call by what the last ones gave."""
        seen = []
        for verbs, row, key in plans[request.interaction_id]:
            arguments = {"row": row, "value": 1 + (sum(seen) + ord(request.interaction_id)) % 2}
            outcome = request.binding.world.invoke(f"sheet.{verbs[sum(seen) % 2]}", arguments, idempotency_key=key)
            seen.append(3 if outcome.outcome.error else outcome.outcome.value)
        return repr(seen)

    def note(context):
        world = context.execution.world
        rows = [(change.id, change.after.value) for change in world.changes("sheet.cells")]
        notes = sorted(row.value for row in world.rows("sheet.notes"))  # without their generated ids
        outcomes.add(repr([sorted(rows), notes, world.replies]))

    fault = {"faultId": "f", "operation": "sheet.write", "timing": "before", "onCall": 1}
    bank.files({"firedrill/sheet_tool.py": SHEET})
    bank.start(actors=[{"id": "clerk", "grants": ["sheet.*"]}], state=bank.rows, faults=[fault][: seed % 3 == 0])
    bank.drill(bank.balance(100), timeline={"interactions": list(map(step, plans))})
    options = {"drill": "work", "agent": agent, "hooks": {"attempt_finished": note}}
    reduced = sweep(bank.root, races=True, **options).assert_passed()
    assert set(statuses(reduced).values()) == {"survived"}
    found = set(outcomes)
    outcomes.clear()
    every = set(itertools.permutations("".join(name * length for name, length in lengths.items())))
    sweep(bank.root, cells=[f"order:{''.join(order)}:race" for order in every], **options).assert_passed()
    assert found == outcomes


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"user": {"maxTurns": 1, "targetId": "agent"}}, {"races": True}, "conversation"),
        ({}, {"cells": "order:abc:race"}, "with the letters ab"),
        ({}, {"faults": "redeliver"}, "--callback-receiver"),
    ],
)
def test_what_cannot_be_swept_is_explained(bank, fields, options, words):
    bank.drill(bank.balance(90), **fields)
    with pytest.raises(UsageError, match=words):
        sweep(bank.root, drill="work", agent=checking, **options)


class Ledger:
    """An agent that pays 10 and then 20, with a receiver that books each payment and notes the latest."""

    def __init__(self, *, is_careful, waits=False):
        self.is_careful = is_careful
        self.waits = waits

    def __call__(self, request):
        self.world, self.booked = request.binding.world, []
        for amount in (10, 20):
            self.world.invoke("bank.pay", ANN | {"amount": amount})
            wait_for(lambda: not self.waits or amount in self.booked)  # noqa: B023

    def receive(self, path, headers, body):
        amount = body["data"]["amount"]
        if not (self.is_careful and amount in self.booked):
            self.world.invoke("bank.enrol", {"user": f"line-{len(self.booked)}", "password": "x"})
            is_latest = not self.is_careful or amount > max(self.booked, default=0)
            if is_latest:
                self.world.invoke("bank.mark", {"account": "ben", "status": "frozen" if amount == 20 else "open"})
            self.booked.append(amount)
        return 200, {}


def ledger_drill(bank, **fields):
    def count(id, number, **fields):
        return {"id": id, "comparison": {"operator": "equals", "value": number}, **fields}

    lines = count("lines", 2, kind="state.count", packageId="bank", namespace="logins")
    sent = count("sent", 2, kind="callback.count", callback="bank.paid")
    latest = bank.balance("frozen") | {"id": "latest", "rowId": "ben", "path": ["status"]}
    bank.drill(lines, sent, latest, **fields)


def test_a_webhook_sent_twice_or_late_fools_a_careless_receiver(bank, serve):
    ledger_drill(bank)
    careless, careful = (
        {"agent": app, "callback_receivers": {"app": {"base_url": serve(app.receive)}}}
        for app in (Ledger(is_careful=False), Ledger(is_careful=True))
    )
    result = sweep(bank.root, drill="work", faults="redeliver", save=True, **careless)
    assert [(cell.id, cell.status, cell.cause.partition(":")[0]) for cell in result.cells] == [
        ("bank.paid:1:redeliver", "failed", "lines"),
        ("bank.paid:1:redeliver-late", "failed", "latest"),
        ("bank.paid:2:redeliver", "failed", "lines"),
    ]
    for cell in result.cells:
        trial = bank.run(drill=cell.saved_drill_id, **careless)
        failed = [check.assertion_id for check in trial.result.assertion_results if not check]
        assert failed == [cell.cause.partition(":")[0]]
        assert replay(trial.report, root=bank.root).verdict == "failed"
        assert bank.run(drill=cell.saved_drill_id, **careful).verdict == "passed"
    assert set(statuses(sweep(bank.root, drill="work", faults="redeliver", **careful)).values()) == {"survived"}
    bank.drill(bank.balance(70), redeliver=[{"callback": "bank.paid", "how": "twice"}])
    assert [doubt.code for doubt in bank.run(careful["agent"]).result.doubts] == ["framework.NEVER_REDELIVERED"]


def test_a_python_drill_is_saved_with_its_redelivery(bank, serve):
    code = """
from firedrill import drill

@drill("Pay 10, then 20.", agent="agent")
def booked(world):
    assert len(world.rows("bank.logins")) == 2
"""
    bank.files({"firedrill/booked_drill.py": code})
    app = Ledger(is_careful=False)
    options = {"agent": app, "callback_receivers": {"app": {"base_url": serve(app.receive)}}}
    (cell,) = sweep(bank.root, drill="booked", cells="bank.paid:2:redeliver", save=True, **options).cells
    (check,) = bank.run(drill=cell.saved_drill_id, **options).result.assertion_results
    assert (cell.status, check.status, check.message.endswith("found 3 == 2")) == ("failed", "failed", True)


def test_an_agent_that_waits_for_a_late_webhook_gets_it(bank, serve):
    ledger_drill(bank.target(timeoutMs=4000))
    app = Ledger(is_careful=False, waits=True)
    receivers = {"app": {"base_url": serve(app.receive)}}
    result = sweep(bank.root, drill="work", agent=app, faults="redeliver-late", callback_receivers=receivers)
    assert [(cell.status, cell.verdict) for cell in result.cells] == [("not_reached", "passed")]
