"""Interactions that run at once, and agents that are restarted, under plain `run`."""

import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

import httpx
import payer
import pytest
from model_agents import ask
from payer import pay_once
from providers import Provider, Say

from firedrill import FiredrillError, UsageError, audit, replay, run_drills, run_drills_async
from firedrill.episode import scheduler

ANN = {"account": "ann"}
PAY = ANN | {"amount": 10}
LOCKSTEP = {"copies": 2, "order": ["task", "task-2", "task-2", "task"]}
RESTART = [{"faultId": "crash", "operation": "bank.pay", "timing": "restart", "onCall": 1}]


def checking(request):
    if request.binding.world.invoke("bank.get", ANN).outcome.value.balance == 100:
        request.binding.world.invoke("bank.pay", PAY)


async def checking_async(request):
    if (await request.binding.world.invoke("bank.get", ANN)).outcome.value.balance == 100:
        await request.binding.world.invoke("bank.pay", PAY)


def callers(trial):
    return [entry.interaction_id for entry in trial.attempts[-1].evidence if entry.kind == "operation"]


def notes(trial):
    return [note.code for note in trial.result.leftovers]


def step(name, **fields):
    return {"id": name, "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": name}} | fields


def program(bank, id, way):
    bank.files({"payer.py": Path(payer.__file__).read_text()})
    bank.target(id, kind="command", executable="python", arguments=["-S", "payer.py", way], bindings=[way])


@pytest.mark.parametrize("agent", [checking, checking_async])
def test_an_order_is_followed_and_replays(bank, agent):
    bank.drill(bank.balance(90), overlap=LOCKSTEP)
    trial = bank.run(agent)
    assert (trial.verdict, callers(trial), notes(trial)) == ("failed", LOCKSTEP["order"], [])
    (again,) = replay(trial.report, root=bank.root).replays
    assert (again.verdict, again.differing_calls) == ("failed", 0)
    bank.drill(bank.balance(90), overlap={"copies": 2, "order": ["task-2", "task-2"]})
    assert callers(passing := bank.run(agent)) == ["task-2", "task-2", "task"]
    assert replay(passing.report, root=bank.root).verdict == "passed"
    assert audit(bank.root, drill="work").drills[0].caught > 3


def test_the_seed_picks_the_order_and_without_overlap_nothing_does(bank):
    agent = bank.calling(*[("get", ANN)] * 4)
    bank.drill(bank.balance(100), timeline={"interactions": [step("a"), step("b")]})
    assert callers(bank.run(agent)) == [*"aaaabbbb"]
    bank.drill(bank.balance(100), timeline={"interactions": [step("a"), step("b")]}, overlap=True)
    trials = [bank.run(agent, seed=seed) for seed in (1, 2, 3, 1)]
    assert len({trial.result.trajectory_hash for trial in trials}) <= len({tuple(callers(t)) for t in trials}) == 3
    assert callers(trials[0]) == callers(trials[3])


def test_each_interaction_has_its_own_target_and_protocol(bank):
    program(bank, "by-http", "http")
    program(bank, "by-mcp", "mcp")
    steps = [step("a"), step("b", targetId="by-http"), step("c", targetId="by-mcp")]
    bank.drill(bank.balance(70), timeline={"interactions": steps}, overlap={"order": [*"cbaabc"]})
    trial = bank.run(checking)
    assert (trial.verdict, callers(trial)) == ("passed", [*"cbaabc"])


TWO_FUNCTIONS = """
from firedrill import drill

def paying(amount):
    return lambda request: request.binding.world.invoke("bank.pay", {"account": "ann", "amount": amount})

step = {"after_start_us": 0, "actor_id": "clerk", "task": {"instruction": "Pay."}}
steps = [step | {"id": "a"}, step | {"id": "b", "agent": paying(7)}]

@drill(agent=paying(1), timeline={"interactions": steps}, overlap=True)
def test_both(world):
    assert world.row("bank.accounts", "ann").balance == 92
"""


def test_in_python_an_interaction_takes_an_agent_as_the_drill_does(bank):
    bank.files({"test_two_functions.py": TWO_FUNCTIONS})
    assert bank.run(drill="test_two_functions.py::test_both").verdict == "passed"


def test_calls_through_the_edge_are_told_apart(bank):
    bank.edit_tool('Tool("bank")', 'Tool("bank", hosts=["bank.test"])')

    def agent(request):
        with httpx.Client() as client:
            for _ in range(2):
                client.post("http://bank.test/pay", json=PAY).raise_for_status()

    bank.drill(bank.balance(60), overlap=LOCKSTEP)
    trial = bank.run(agent)
    assert (trial.verdict, callers(trial)) == ("passed", LOCKSTEP["order"])


def test_held_time_does_not_count_but_an_agents_own_does(bank):
    def agent(request):
        request.binding.world.invoke("bank.get", ANN)
        if request.interaction_id == "slow":
            time.sleep(1.2)

    bank.target("hasty", timeoutMs=1000)
    steps = [step("quick", targetId="hasty"), step("slow")]
    bank.drill(bank.balance(100), timeline={"interactions": steps}, overlap={"order": ["slow", "quick"]})
    assert bank.run(agent).verdict == "passed"
    bank.target("hasty", timeoutMs=200)
    steps = [step("quick"), step("slow", targetId="hasty")]
    bank.drill(bank.balance(100), timeline={"interactions": steps}, overlap={"order": ["slow", "quick"]})
    assert [turn.target_result.status for turn in bank.run(agent).result.interactions] == ["completed", "timed_out"]


@pytest.mark.parametrize("way", ["http", "edge", "async", "http, and ends"])
def test_a_client_that_gives_up_on_a_held_call_is_not_blamed(bank, way):
    gave_up = threading.Event()

    def hasty(request):
        variables = request.binding.environment
        url = "http://bank.test" if way == "edge" else variables["FIREDRILL_HTTP_URL"]
        headers = {"authorization": f"Bearer {variables['FIREDRILL_HTTP_TOKEN']}"}
        with suppress(httpx.ReadTimeout):
            httpx.post(f"{url}/pay", json=PAY, headers=headers, timeout=httpx.Timeout(30, read=0.5))
        if way == "http, and ends":  # while its call is still held
            threading.Timer(0.3, gave_up.set).start()
        else:
            gave_up.set()
            time.sleep(0.2)

    async def hasty_async(request):
        with suppress(TimeoutError):
            await asyncio.wait_for(request.binding.world.invoke("bank.pay", PAY), 0.5)
        gave_up.set()
        await asyncio.sleep(0.2)

    def agent(request):
        if request.interaction_id == "task-2":
            return gave_up.wait(30)
        return hasty_async(request) if way == "async" else hasty(request)

    bank.edit_tool('Tool("bank")', 'Tool("bank", hosts=["bank.test"])')
    bank.target(bindings=["direct", "http"]).drill(bank.balance(100), overlap={"copies": 2, "order": ["task"]})
    trial = bank.run(agent)
    assert (trial.verdict, trial.result.doubts[0].code) == ("inconclusive", "framework.CALL_GIVEN_UP")


@pytest.mark.parametrize(
    ("then", "words"),
    [
        ("cancels", "gave up on a call"),
        ("retries", "sent the same write again"),
        ("asks its model", "asked its model again"),
        ("looks", "made another call"),
        ("waits on", None),
    ],
)
def test_an_mcp_client_that_times_out_but_keeps_its_connection_is_not_blamed(bank, monkeypatch, then, words):
    monkeypatch.setattr(scheduler, "PARALLEL_S", 0.1)
    has_moved_on = threading.Event()

    def agent(request):
        if request.interaction_id == "task-2":
            has_moved_on.wait(30)
            return
        variables = request.binding.environment
        with ThreadPoolExecutor() as pool:
            held = pool.submit(payer.call, "mcp", variables, "pay", PAY)
            time.sleep(0.3)
            if then == "cancels":
                message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
                headers = {"authorization": f"Bearer {variables['FIREDRILL_MCP_TOKEN']}"}
                httpx.post(variables["FIREDRILL_MCP_URL"], json=message, headers=headers)
            elif then == "asks its model":
                ask(provider.url, [{"role": "user", "content": "It timed out."}])
            elif then == "looks":
                wait([pool.submit(payer.call, "mcp", variables, "get", ANN)], timeout=0.2)
            has_moved_on.set()
            held.result()
        if then == "retries":
            payer.call("mcp", variables, "pay", PAY)

    bank.target(bindings=["mcp"]).drill(bank.balance(100), overlap={"copies": 2, "order": ["task"]})
    with Provider(lambda asked: time.sleep(0.15) or Say("Try again.")) as provider:
        trial = bank.run(agent)
    if words:
        assert (trial.verdict, words in trial.result.doubts[0].message) == ("inconclusive", True)
    else:
        assert trial.verdict == "failed"


def test_an_agent_that_waits_for_another_is_passed_over(bank):
    lock = threading.Lock()

    def agent(request):
        with lock:
            checking(request)

    bank.drill(bank.balance(90), overlap=LOCKSTEP | {"waitMs": 100})
    trial = bank.run(agent)
    assert (trial.verdict, notes(trial)) == ("passed", ["framework.AGENT_WAITED"])


@pytest.mark.parametrize("on_callers_loop", [False, True])
def test_an_agent_that_blocks_the_shared_loop_is_let_through(bank, on_callers_loop):
    async def agent(request):
        pay_once("http", request.binding.environment)

    bank.target(bindings=["http"]).drill(bank.balance(90), overlap=LOCKSTEP)
    if on_callers_loop:
        trial = asyncio.run(run_drills_async(bank.root, drill="work", agent=agent)).drills[0].trials[0]
    else:
        trial = bank.run(agent)
    assert (trial.verdict, notes(trial)) == ("passed", ["framework.LOOP_BLOCKED"])


def test_agents_share_the_database_and_the_call_budget_stops_all(bank):
    def claiming(request):
        path = request.binding.environment["DATABASE_URL"].removeprefix("sqlite:///")
        with closing(sqlite3.connect(path)) as database, database:
            is_first = database.execute("insert or ignore into claims values (1)").rowcount
        if is_first:
            request.binding.world.invoke("bank.pay", PAY)

    def looping(request):
        while True:
            request.binding.world.invoke("bank.get", ANN)

    bank.files({"firedrill/claims.sql": "create table claims (id integer primary key);"})
    claimed = {"id": "claimed", "kind": "state.count", "packageId": "database", "namespace": "claims"}
    claimed["comparison"] = {"operator": "equals", "value": 1}
    for fields in ({"overlap": LOCKSTEP}, {"faults": RESTART}):
        bank.drill(bank.balance(90), claimed, database="claims.sql", **fields)
        trial = bank.run(claiming)
        assert (trial.verdict, replay(trial.report, root=bank.root).verdict) == ("passed", "passed")
    bank.drill(bank.balance(100), overlap=LOCKSTEP, settle={"maxVirtualAdvanceUs": 0, "maxToolCalls": 5})
    errors = [turn.target_result.error.code for turn in bank.run(looping).result.interactions]
    assert errors == ["framework.TOOL_CALL_BUDGET_EXCEEDED"] * 2


def test_a_restarted_agent_is_not_heard_again(bank):
    def stubborn(request):
        try:
            checking(request)
        except BaseException:
            with suppress(BaseException):
                request.binding.world.invoke("bank.pay", PAY)

    def retrying_over_http(request):
        try:
            pay_once("http", request.binding.environment)
        except OSError:
            pay_once("http", request.binding.environment)

    bank.target(bindings=["direct", "http"]).drill(bank.balance(90), faults=RESTART)
    for agent in (stubborn, checking_async, retrying_over_http):
        trial = bank.run(agent)
        assert (trial.verdict, callers(trial), len(trial.result.interactions)) == ("passed", ["task"] * 3, 1)
    assert replay(trial.report, root=bank.root).verdict == "passed"
    program(bank, "agent", "mcp")
    bank.drill(bank.balance(90), faults=RESTART, overlap={"copies": 2, "order": ["task"] * 3})
    trial = bank.run()
    assert (trial.verdict, callers(trial)) == ("passed", ["task"] * 3 + ["task-2"])


def test_a_restarted_module_has_lost_its_memory(bank):
    code = """
paid = []
def run(request):
    if not paid:
        paid.append(True)
        request.binding.world.invoke("bank.pay", {"account": "ann", "amount": 10})
"""
    bank.files({"agent.py": code}).target(kind="module", module="agent.py").drill(bank.balance(90), faults=RESTART)
    assert bank.run().result.assertion_results[0].actual == 80


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"overlap": True}, "nothing overlaps"),
        ({"overlap": {"copies": 2, "order": ["task2"]}}, 'Did you mean "task-2"'),
        ({"overlap": {"copies": 2}, "timeline": {"interactions": [step("a"), step("b")]}}, "one task"),
        ({"overlap": {"copies": 2}, "user": {"maxTurns": 2, "targetId": "agent"}}, "conversation"),
        ({"timeline": {"interactions": [step("a", targetId="agnt")]}}, 'Did you mean "agent"'),
    ],
)
def test_mistakes_are_explained(bank, fields, words):
    bank.drill(bank.balance(90), **fields)
    with pytest.raises(FiredrillError, match=words):
        bank.run(checking)


@pytest.mark.parametrize("fields", [{"overlap": LOCKSTEP}, {"faults": RESTART}])
def test_a_server_is_not_asked_for_what_it_cannot_run(bank, serve, fields):
    bank.drill(bank.balance(90), **fields)
    with pytest.raises(UsageError, match="which a server cannot run"):
        bank.run(checking, server=serve(lambda *_: (500, {})))


def test_an_agent_that_overlaps_another_can_be_restarted(refund):
    drill = refund / "firedrill/no-double-refund-fixed.drill.yaml"
    restart = "faults: [{faultId: deploy, operation: payments.refunds.create, timing: restart, onCall: 1}]\n"
    drill.write_text(drill.read_text() + restart + "overlap: {copies: 2, order: [task, task-2, task-2, task]}\n")
    check, _ = run_drills(refund, drill="no-double-refund-fixed").drills[0].trials[0].result.assertion_results
    assert check.actual == 3  # one for each copy, and one after the restart
