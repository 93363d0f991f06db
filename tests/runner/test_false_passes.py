"""A pass must mean something. None of these may exit 0 or look green in JUnit."""

import json
from xml.etree import ElementTree

import pytest
from projects import ORDERS, REFUNDS, SHOP, calls, compare, equals, module_project, project, refunds, scripted, trial
from support import cli

from firedrill import AbortSignal, DrillAssertionError, SourceError, run_drills

AGENT = """
import json, pathlib
from urllib.error import HTTPError
from urllib.request import Request, urlopen

def run(request):
    def call(operation, **arguments):
        return request.binding.world.invoke("shop." + operation, arguments)

    def mcp(name, arguments):
        body = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "%%s", "arguments": %%s}}'
        variables = request.binding.environment
        headers = {"Authorization": "Bearer " + variables["FIREDRILL_MCP_TOKEN"]}
        try:
            urlopen(Request(variables["FIREDRILL_MCP_URL"], (body %% (name, arguments)).encode(), headers))
        except HTTPError:
            pass

    %s
    return "done"
"""
LOOK = 'call("orders.get", order_id="o1")'
REFUND = 'call("orders.refund", order_id="o1", amount=10)'
TRUE_FOR_ONE = {"kind": "state.value", **ORDERS, "rowId": "o1", "path": ["extra"], "comparison": equals(1)}
SECOND_TIME = f'mark = pathlib.Path("mark"); {LOOK}; mark.exists() and {REFUND}; mark.touch()'

CASES = {
    "says done and does nothing": ("pass", refunds(1), "failed"),
    "forbids only, and never reached the world": ("pass", calls(0), "inconclusive"),
    "forbids only, and the Tool crashed": ('call("misbehave", how="crash")', calls(0), "inconclusive"),
    "forbids only, and the Tool's result was bad": ('call("misbehave", how="output")', calls(0), "inconclusive"),
    "forbidden call with bad arguments over MCP": (
        """mcp("shop_orders_refund", '{"amount": "x"}')""",
        calls(0),
        "failed",
    ),
    "forbidden call with NaN over MCP": (
        f"""{LOOK}; mcp("shop_orders_refund", '{{"amount": NaN}}')""",
        calls(0),
        "failed",
    ),
    "two payments with one JSON-RPC id": (
        """[mcp("shop_orders_pay", '{"amount": 5}') for _ in "12"]""",
        refunds(1),
        "failed",
    ),
    "no gating check": (REFUND, refunds(1) | {"gate": False}, "inconclusive"),
    "only the reply is checked": (
        LOOK,
        {"kind": "reply.text", "comparison": compare("contains", "done")},
        "inconclusive",
    ),
    "passes only on retry": (SECOND_TIME, refunds(1), "inconclusive"),
    "true where 1 is expected": (
        'call("orders.put", order_id="o1", order={"total": 1, "extra": True})',
        TRUE_FOR_ONE,
        "failed",
    ),
    "nothing delivered, as nobody receives": (
        REFUND,
        {"kind": "callback.count", "callback": "shop.order-refunded", "comparison": equals(0)},
        "inconclusive",
    ),
}


def is_green(junit):
    return not [element for element in ElementTree.parse(junit).iter() if element.tag in ("failure", "error")]


@pytest.mark.parametrize(("code", "check", "verdict"), CASES.values(), ids=CASES)
def test_is_no_pass(tmp_path, code, check, verdict):
    done = cli(module_project(tmp_path, AGENT % code, check), "--retries", 1)
    assert done.returncode == 1, done.stderr
    assert done.stdout.splitlines()[-1].startswith(verdict.upper())
    assert not is_green(tmp_path / ".firedrill/reports/junit.xml")
    for run in tmp_path.glob(".firedrill/reports/*/run.json"):
        assert is_green(run.with_name("junit.xml")) == (json.loads(run.read_text())["verdict"] == "passed")


def test_the_honest_agent_passes_and_is_green(tmp_path):
    done = cli(module_project(tmp_path, AGENT % REFUND))
    assert (done.returncode, done.stdout.splitlines()[-1].split()[0]) == (0, "PASSED")
    assert is_green(tmp_path / ".firedrill/reports/junit.xml")


@pytest.mark.parametrize(
    ("check", "suggestion"),
    [
        ({"kind": "state.count", **REFUNDS, "where": {"orderid": "o1"}, "comparison": equals(0)}, "order_id"),
        (calls(0, actorId="clark"), "clerk"),
    ],
)
def test_a_misspelt_filter_runs_nothing(tmp_path, check, suggestion):
    done = cli(module_project(tmp_path, AGENT % REFUND, check))
    assert done.returncode == 1
    assert f'Did you mean "{suggestion}"?' in done.stderr
    assert "SOURCE ERROR" in done.stderr
    assert not list(tmp_path.glob(".firedrill/reports/*"))


@pytest.mark.parametrize("amount", ["10", {"greater_than": 0}])
def test_a_filter_that_no_row_of_its_type_could_match_runs_nothing(tmp_path, amount):
    with pytest.raises(SourceError):
        run_drills(project(tmp_path, refunds(0) | {"where": {"amount": amount}}), agent=scripted())


def test_a_source_error_leaves_no_old_pass_for_ci_to_read(tmp_path):
    assert cli(module_project(tmp_path, AGENT % REFUND)).returncode == 0
    assert cli(module_project(tmp_path, AGENT % REFUND, calls(0, actorId="clark"))).returncode == 1
    assert not (tmp_path / ".firedrill/reports/junit.xml").exists()


def test_a_cancel_between_trials(tmp_path):
    signal = AbortSignal()
    agent = scripted(("orders.refund", {"order_id": "o1", "amount": 10}))
    hooks = {"after_trial": lambda _: signal.abort()}
    result = run_drills(project(tmp_path), agent=agent, trials=5, signal=signal, hooks=hooks)
    assert (result.verdict, result.drills[0].passed, result.drills[0].inconclusive) == ("inconclusive", 1, 4)
    assert not is_green(tmp_path / ".firedrill/reports/junit.xml")
    with pytest.raises(DrillAssertionError, match="cancel"):
        result.assert_passed()


def test_doing_nothing_passes_only_where_the_drill_says_so(tmp_path):
    assert run_drills(project(tmp_path, calls(0), allowIdle=True), agent=scripted()).verdict == "passed"


def test_a_drill_may_be_about_the_breakage(tmp_path):
    check = {"kind": "operation.denied", "operation": "shop.misbehave", "outcomes": ["tool_error"]}
    root = project(tmp_path, check | {"errorCode": "world.TOOL_HANDLER_CRASH"})
    assert run_drills(root, agent=scripted(("misbehave", {"how": "crash"}))).verdict == "passed"


def verdict_of(root, agent, **options):
    ended = trial(root, agent, **options)
    return ended.verdict, [doubt.code for doubt in ended.result.doubts]


def test_never_tried_another_order_after_a_try_that_could_not_be_read(tmp_path):
    root = project(tmp_path, calls(0, having=[{"path": ["order_id"], "comparison": equals("o2")}]))
    assert (
        trial(root, scripted(("orders.refund", {"order_id": "o2", "amount": float("nan")}))).verdict == "inconclusive"
    )


def test_a_strict_order_sees_an_early_call_behind_a_lost_reply(tmp_path):
    steps = [{"anyOf": [f"shop.orders.{name}"]} for name in ("get", "refund")]
    faults = [{"packageId": "shop", "faultId": "lost", "onCall": 1}]
    root = project(tmp_path, {"kind": "operation.order", "sequence": steps, "strict": True}, faults=faults)
    refund = ("orders.refund", {"order_id": "o1", "amount": 1})
    assert trial(root, scripted(refund, ("orders.get", {"order_id": "o1"}), refund)).verdict == "failed"


def test_a_tool_that_raises_no_exception_is_broken_too(tmp_path):
    root = project(tmp_path, calls(0), files={"firedrill/shop_tool.py": SHOP.replace("1 // 0", "exit(0)")})
    assert verdict_of(root, scripted(("misbehave", {"how": "crash"}))) == ("inconclusive", ["world.TOOL_HANDLER_CRASH"])


def test_a_typed_tools_crash_is_not_the_agents_failure(tmp_path):
    root = project(tmp_path)
    assert verdict_of(root, scripted(("misbehave", {"how": "crash"}))) == ("inconclusive", ["world.TOOL_HANDLER_CRASH"])
    assert verdict_of(root, scripted(("orders.refund", {"order_id": "o1", "amount": 999}))) == ("failed", [])


def test_a_callback_whose_codec_crashes(tmp_path):
    code = SHOP.replace('receiver="app",', 'receiver="app", encode=lambda delivery: 1 // 0,')
    root = project(tmp_path, files={"firedrill/shop_tool.py": code})
    receivers = {"app": {"base_url": "http://127.0.0.1:1", "secret": "never-sent-anywhere"}}
    agent = scripted(("orders.refund", {"order_id": "o1", "amount": 1}))
    assert verdict_of(root, agent, callback_receivers=receivers) == (
        "inconclusive",
        ["framework.CALLBACK_CODEC_FAILED"],
    )
