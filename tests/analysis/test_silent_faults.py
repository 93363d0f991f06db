"""`hang` and `disconnect`, through every binding and kind of target."""

import asyncio
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from support import TIMEOUTS_MS, require_program, write

from firedrill import sweep

AGENT = Path(__file__).with_name("silent_agent.py")
PAY = {"account": "ann", "amount": 10}
JAVASCRIPT = """
export default async function (invocation, context) {
  const pay = () => context.world.invoke("bank.pay", { account: "ann", amount: 10 });
  try { await pay(); } catch { await pay(); return "dropped"; }
  return "answered";
}
"""


def arm(bank, timing, **told):
    fault = {"faultId": "silence", "operation": "bank.pay", "timing": timing, "onCall": 1}
    bank.drill(bank.balance(90), faults=[fault], task={"instruction": "Pay.", "input": told})


def story(trial):
    """The verdict, the reply, and what the evidence holds."""
    faults = [entry.timing for entry in trial.evidence if entry.kind == "fault"]
    commits = [entry.committed for entry in trial.evidence if entry.kind == "operation"]
    result = trial.result.interactions[0].target_result
    return trial.verdict, result.get("output", result.status), faults, commits


def story_at_timeout(run):
    """The story of `run(timeout_ms)` with the shortest timeout that leaves the agent time to make its call."""
    return next(story(trial) for trial in map(run, TIMEOUTS_MS) if story(trial)[2])


def aim(bank, kind, binding, serve, timeout_ms=30_000):
    shutil.copy(AGENT, bank.root)
    agent = runpy.run_path(str(AGENT))

    def service(path, headers, body):
        return 200, agent["act"](body["input"]["protocol"], body["bindingEnvironment"], body["input"]["wait_s"])

    fields = {
        "external": dict,
        "module": lambda: {"module": AGENT.name},
        "command": lambda: {"executable": sys.executable, "arguments": [AGENT.name]},
        "http": lambda: {"url": serve(service), "method": "POST"},
    }[kind]()
    bank.target(kind=kind, bindings=[{"route": "http"}.get(binding, binding)], timeoutMs=timeout_ms, **fields)
    return agent["run"] if kind == "external" else None


@pytest.mark.parametrize("kind", ["external", "module", "command", "http"])
@pytest.mark.parametrize("protocol", ["http", "route", "mcp", "cli"])
def test_a_disconnect_drops_the_connection_before_the_call_runs(bank, serve, kind, protocol):
    arm(bank, "disconnect", protocol=protocol, wait_s=30)
    assert story(bank.run(aim(bank, kind, protocol, serve))) == ("passed", "dropped", ["disconnect"], [False, True])


@pytest.mark.parametrize(
    ("kind", "protocol"), [("external", "http"), ("module", "route"), ("http", "mcp"), ("command", "cli")]
)
def test_a_hang_lasts_until_the_agent_gives_up_and_holds_up_no_other_call(bank, serve, kind, protocol):
    arm(bank, "hang", protocol=protocol, wait_s=3 if protocol == "cli" else 0.3)
    assert story(bank.run(aim(bank, kind, protocol, serve))) == ("passed", "timed out", ["hang"], [False, True])


@pytest.mark.parametrize("kind", ["external", "command"])
def test_an_agent_without_a_timeout_of_its_own_meets_the_targets(bank, serve, kind):
    arm(bank, "hang", protocol="http", wait_s=600)
    told = story_at_timeout(lambda timeout_ms: bank.run(aim(bank, kind, "http", serve, timeout_ms)))
    assert told == ("failed", "timed_out", ["hang"], [False])


def blocking(request):
    try:
        request.binding.world.invoke("bank.pay", PAY)
    except ConnectionError:
        request.binding.world.invoke("bank.pay", PAY)
        return "dropped"


async def awaiting(request):
    try:
        await asyncio.wait_for(request.binding.world.invoke("bank.pay", PAY), 0.2)
    except (ConnectionError, TimeoutError) as error:
        await request.binding.world.invoke("bank.pay", PAY)
        return "timed out" if isinstance(error, TimeoutError) else "dropped"


@pytest.mark.parametrize(
    ("agent", "timing", "told"),
    [
        (blocking, "disconnect", ("passed", "dropped", ["disconnect"], [False, True])),
        (blocking, "hang", ("failed", "timed_out", ["hang"], [False])),
        (awaiting, "disconnect", ("passed", "dropped", ["disconnect"], [False, True])),
        (awaiting, "hang", ("passed", "timed out", ["hang"], [False, True])),
    ],
)
def test_the_direct_binding(bank, agent, timing, told):
    arm(bank, timing)
    bank.target(timeoutMs=400 if told[0] == "failed" else 30_000)
    assert story(bank.run(agent)) == told


def test_a_javascript_module(bank):
    require_program("node")
    write(bank.root, {"agent.mjs": JAVASCRIPT})

    def run(timeout_ms):
        return bank.target(kind="module", module="agent.mjs", timeoutMs=timeout_ms).run()

    arm(bank, "disconnect")
    assert story(run(30_000)) == ("passed", "dropped", ["disconnect"], [False, True])
    arm(bank, "hang")
    assert story_at_timeout(run) == ("failed", "timed_out", ["hang"], [False])


def test_a_sweep_tries_them_on_request(bank):
    result = sweep(bank.root, drill="work", agent=awaiting, faults=["disconnect", "hang"]).assert_passed()
    assert [cell.failure for cell in result.cells] == ["disconnect", "hang"]
