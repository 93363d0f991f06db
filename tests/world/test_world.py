"""The call pipeline, faults, overrides, time and randomness, as an agent meets them."""

import gc
import re
import sys

import pytest
from projects import REFUND, calls, entries, named, output, project, refunds, scripted, statuses, trial
from support import shared, write

from firedrill import run_drills

ONE_REFUND = ("orders.refund", REFUND)


def codes(ended):
    return [step if isinstance(step, str) else "ok" for step in output(ended)]


def test_the_design_example_works_as_printed(tmp_path):
    code = re.search(r"```python\n(.*?)```", shared("design.md").read_text(), re.S)[1]
    row = {"action": "upsert", "packageId": "shop", "namespace": "orders", "rowId": "o1", "value": {"total": 100}}
    world = {"id": "world", "actors": [{"id": "clerk", "grants": ["shop.*"]}], "state": [row]}
    root = project(tmp_path, calls(3), files={"firedrill/shop_tool.py": code, "firedrill/world.json": world})
    agent = scripted(
        ONE_REFUND, ("orders.refund", REFUND | {"order_id": "o9"}), ("orders.refund", REFUND | {"why": "x"})
    )
    assert output(trial(root, agent)) == [
        {"total": 100, "refunded": 10},
        "tool.NOT_FOUND",
        "framework.INVALID_OPERATION_INPUT",
    ]


def test_input_is_checked_before_the_grant(tmp_path):
    agent = scripted(("orders.refund", {}), ONE_REFUND, ("orders.vanish",), ("orders.get", {"order_id": "o1"}, "key"))
    assert output(trial(project(tmp_path, actorId="guest"), agent)) == [
        "framework.INVALID_OPERATION_INPUT",
        "world.OPERATION_DENIED",
        "world.OPERATION_UNSUPPORTED",
        "framework.IDEMPOTENCY_NOT_SUPPORTED",
    ]


def test_a_failure_undoes_everything_and_frees_its_key(tmp_path):
    agent = scripted(("orders.refund", REFUND | {"amount": 101}, "key"), (*ONE_REFUND, "key"), (*ONE_REFUND, "key"))
    ended = trial(project(tmp_path), agent)
    assert [call.idempotency for call in entries(ended, "operation")] == ["not_recorded", "recorded", "replayed"]
    assert [change.row_id for change in entries(ended, "state_change")] == ["o1", "r1"]
    assert len(entries(ended, "event")) == 1


@pytest.mark.parametrize(
    ("fault", "seen", "count"),
    [
        ({"faultId": "outage"}, ["tool.UNAVAILABLE"] * 4, 0),
        ({"faultId": "outage", "onCall": 2}, ["ok", "tool.UNAVAILABLE", "ok", "ok"], 3),
        ({"faultId": "outage", "times": 2}, ["tool.UNAVAILABLE"] * 2 + ["ok"] * 2, 2),
        ({"faultId": "lost", "onCall": 2, "times": 2}, ["ok", "tool.TIMEOUT", "tool.TIMEOUT", "ok"], 4),
    ],
)
def test_faults_pick_their_calls(tmp_path, fault, seen, count):
    ended = trial(
        project(tmp_path, refunds(count), faults=[{"packageId": "shop", **fault}]), scripted(*[ONE_REFUND] * 4)
    )
    assert (codes(ended), ended.verdict) == (seen, "passed")


@pytest.mark.parametrize(("fault", "retry"), [("lost", "ok"), ("late", "tool.TIMEOUT")])
def test_only_a_lost_reply_leaves_the_success_for_a_retry(tmp_path, fault, retry):
    root = project(tmp_path, refunds(1), calls(1, committed=True), faults=[{"packageId": "shop", "faultId": fault}])
    ended = trial(root, scripted((*ONE_REFUND, "key"), (*ONE_REFUND, "key")))
    assert (codes(ended), ended.verdict) == (["tool.TIMEOUT", retry], "passed")


def test_the_last_override_with_uses_left_wins_and_the_unused_are_listed(tmp_path):
    def override(name, outcome, **more):
        return {"id": name, "operation": "shop.orders.get", "outcome": outcome, **more}

    overrides = [
        override("stub", {"kind": "return", "value": {"total": 7}}),
        override("gone", {"kind": "error", "code": "NOT_FOUND", "message": "Gone."}, times=1),
        override("never", {"kind": "original"}, when={"arguments": {"order_id": "o2"}}),
    ]
    ended = trial(project(tmp_path, toolOverrides=overrides), scripted(*[("orders.get", {"order_id": "o1"})] * 2))
    assert output(ended) == ["tool.NOT_FOUND", {"total": 7}]
    assert [remark.message for remark in ended.result.leftovers] == ['The override "never" never matched a call.']


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, ["16294208416658607535", "7960286522194355700", "487617019471545679", 0.9708819781538285, 347]),
        (42, ["13679457532755275413", "2949826092126892291", "5139283748462763858", 0.34419071652363753, 350]),
    ],
)
def test_randomness_is_splitmix64(tmp_path, seed, expected):
    assert output(trial(project(tmp_path), scripted(("dice.roll",)), seed=seed)) == [expected]


def test_events_fire_up_to_the_horizon_and_the_rest_are_listed(tmp_path):
    agent = scripted(*[("orders.later", REFUND | {"after_us": after}) for after in (51, 50, 10)])
    ended = trial(project(tmp_path, refunds(2), settle={"maxVirtualAdvanceUs": 50}), agent)
    assert [change.virtual_time_us for change in entries(ended, "state_change")] == [10, 10, 50, 50]
    assert ended.verdict == "passed"
    assert "1 shop.refund.due event still waited at the end." in [remark.message for remark in ended.result.leftovers]


def test_an_invariant_stops_the_timeline_and_the_final_checks_still_run(tmp_path):
    workload = {"id": "shift", "actorIds": ["clerk"], "everyUs": 10, "occurrences": 5, "task": {"instruction": "Go."}}
    at_most_one = refunds(1) | {"comparison": {"operator": "less_than", "value": 2}}
    timeline = {"horizonUs": 100, "workloads": [workload], "invariants": named([at_most_one], "invariant")}
    ended = trial(project(tmp_path, refunds(2), timeline=timeline), scripted(ONE_REFUND))
    assert [step.interaction_id for step in ended.result.interactions] == ["shift-1-1", "shift-2-1"]
    assert (ended.verdict, statuses(ended), ended.result.finished_at_virtual_us) == ("failed", ["passed"], 10)


def test_the_first_call_past_the_budget_is_the_last(tmp_path):
    ended = trial(project(tmp_path, settle={"maxVirtualAdvanceUs": 0, "maxToolCalls": 2}), scripted(*[ONE_REFUND] * 9))
    assert ended.result.interactions[0].target_result.error.code == "framework.TOOL_CALL_BUDGET_EXCEEDED"
    assert ended.result.budget_usage.tool_calls == {"limit": 2, "attempted": 3, "rejected": 1}


def test_identical_runs_have_one_trajectory_whatever_their_keys(tmp_path):
    def hashes(*steps):
        run = trial(project(tmp_path), scripted(*steps)).result
        return run.trajectory_hash, run.state_hash

    first, second = ("orders.delete", {"order_id": "o1"}, "a"), ("orders.delete", {"order_id": "o2"}, "b")
    forward, rekeyed, backward = hashes(first, second), hashes((*first[:2], "c"), second), hashes(second, first)
    assert forward == rekeyed
    assert backward[0] != forward[0]
    assert backward[1] == forward[1] != hashes(first)[1]


def test_what_the_agent_is_handed_is_its_own_copy(tmp_path):
    def agent(request):
        arguments = {"order_id": "o1", "order": {"total": 1, "extra": [1]}}
        request.binding.world.invoke("shop.orders.put", arguments).evidence[1].after["total"] = 2
        arguments["order"]["extra"].append(2)
        request.binding.world.invoke("shop.orders.get", {"order_id": "o1"}).outcome.value.extra.append(3)
        return request.binding.world.invoke("shop.orders.get", {"order_id": "o1"}).outcome.value

    assert output(trial(project(tmp_path), agent)) == {"total": 1, "extra": [1], "owner": "ann", "refunded": 0}


PLAIN = {
    "firedrill/count.tool.json": {
        "module": "./behavior.py",
        "manifest": {
            "schemaVersion": 1,
            "id": "count",
            "version": "1.0.0",
            "engine": "^0.1.0",
            "capabilities": [],
            "operations": [
                {"id": "next", "inputSchema": {}, "outputSchema": {}, "idempotency": "none", "fidelity": "contract"}
            ],
        },
    },
    "firedrill/behavior.py": "from lib.tally import seen\n"
    "operations = {'next': lambda arguments, ctx: seen.append(ctx.actor.id) or seen}\n",
    "firedrill/lib/tally.py": "seen = []\n",
    "firedrill/world.json": {"id": "world", "actors": [{"id": "clerk", "grants": ["count.*"]}]},
}


def count_twice(request):
    return [request.binding.world.invoke("count.next").outcome.value for _ in range(2)][-1]


def test_nothing_that_a_tool_or_its_neighbours_keep_is_seen_in_another_world(tmp_path):
    result = run_drills(project(tmp_path, calls(2, "count.next"), files=PLAIN), agent=count_twice, trials=3)
    assert [output(ended) for ended in result.drills[0].trials] == [["clerk", "clerk"]] * 3


def test_a_handler_cannot_change_its_actor_for_a_later_call(tmp_path):
    meddler = """
import contextlib, copy

def meddle(arguments, ctx):
    seen = copy.deepcopy(ctx.actor)
    with contextlib.suppress(TypeError):
        ctx.actor.grants[0]["operationId"] = "other"
    ctx.actor.grants.clear()
    ctx.actor.attributes["role"] = "admin"
    return seen

operations = {"next": meddle}
"""
    ended = trial(
        project(tmp_path, calls(2, "count.next"), files=PLAIN | {"firedrill/behavior.py": meddler}), count_twice
    )
    assert output(ended) == {"id": "clerk", "attributes": {}, "grants": [{"packageId": "count", "operationId": "next"}]}


def test_a_build_is_freed_after_its_command(tmp_path):
    def loaded_tools():
        gc.collect()
        return {name for name in sys.modules if name.startswith("firedrill_tool_")}

    root = project(tmp_path, refunds(1) | {"where": {"amount": 10}})
    before = loaded_tools()
    for _ in range(3):
        run_drills(root, agent=scripted(ONE_REFUND)).assert_passed()
    assert len(loaded_tools() - before) <= 1  # the last agent's thread may not have ended yet


def test_a_pinned_build_runs_its_own_code(tmp_path):
    root = project(tmp_path, calls(2, "count.next"), files=PLAIN)
    build_hash = run_drills(root, agent=count_twice).build_hash
    write(root, {"firedrill/lib/tally.py": "seen = ['edited']\n"})
    assert output(trial(root, count_twice)) == ["edited", "clerk", "clerk"]
    (root / "firedrill/behavior.py").unlink()
    assert output(trial(root, count_twice, build_hash=build_hash)) == ["clerk", "clerk"]
