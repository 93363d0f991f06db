"""examples/retail against tau2-bench's recorded results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, cli, shared

from firedrill import run_drills
from firedrill.source.compiler import compile_project

DATA = shared("tau2-retail")
DB = json.loads((DATA / "db.json").read_bytes())
TAU2_BUG = {"task.20", "task.21", "task.37"}


def to_the_cent(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 2))


TASKS = {f"task.{task['id']}": task for task in map(to_the_cent, (DATA / "tasks.jsonl").read_bytes().splitlines())}


def make(root, *options):
    script = REPOSITORY / "examples/retail/make_project.py"
    subprocess.run([sys.executable, script, DATA, root, *options], check=True, capture_output=True)
    return root


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return make(tmp_path_factory.mktemp("retail"))


@pytest.fixture(scope="module")
def replayed(shop):
    done = cli(shop, "run", "--json")
    assert done.returncode == 1, done.stderr
    return {drill["drillId"]: drill["trials"][0] for drill in json.loads(done.stdout)["drills"]}


def outcomes(trial):
    entries = map(json.loads, Path(trial["reportDirectory"], "evidence.jsonl").read_bytes().splitlines())
    return [entry["outcome"] for entry in entries if entry["kind"] == "operation"]


def differences(ours, theirs, path=()):
    if isinstance(ours, dict) and isinstance(theirs, dict) and path[-1:] != ("options",):
        return {found for key in ours | theirs for found in differences(ours[key], theirs[key], (*path, key))}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return {found for n, item in enumerate(ours) for found in differences(item, theirs[n], (*path, n))}
    return set() if ours == theirs else {path}


def misrecorded(task):
    """tau2 gives each swapped item the last variant's price and options, so all but the last are wrong."""
    (call,) = (action["arguments"] for action in task["actions"] if action["name"] == "modify_pending_order_items")
    held = [item["item_id"] for item in DB["orders"][call["order_id"]]["items"]]
    return {("items", held.index(id), field) for id in call["item_ids"][:-1] for field in ("price", "options")}


def test_the_reference_calls_pass_71_cases(replayed):
    assert len(replayed) == 74
    assert {id: trial["verdict"] for id, trial in replayed.items() if trial["verdict"] != "passed"} == dict.fromkeys(
        TAU2_BUG, "failed"
    )


def test_each_call_gets_what_tau2_recorded(replayed):
    for id, task in TASKS.items():
        for action, outcome in zip(task["actions"], outcomes(replayed[id]), strict=True):
            assert outcome["status"] == ("ok" if action["ok"] else "tool_error"), (id, action["name"])
            is_misrecorded = id in TAU2_BUG and action["name"] == "modify_pending_order_items"
            expected = misrecorded(task) if is_misrecorded else set()
            assert differences(outcome.get("value"), action.get("result")) == expected, (id, action["name"])


@pytest.mark.parametrize("id", sorted(TAU2_BUG))
def test_three_cases_fail_on_exactly_the_fields_of_tau2s_bug(replayed, id):
    entries = map(json.loads, Path(replayed[id]["reportDirectory"], "evidence.jsonl").read_bytes().splitlines())
    ours = {entry["rowId"]: entry["after"] for entry in entries if entry["kind"] == "state_change"}
    found = {path for change in TASKS[id]["changes"] for path in differences(ours[change["rowId"]], change["after"])}
    assert found == misrecorded(TASKS[id])


def test_only_tasks_without_calls_allow_an_idle_agent(shop):
    drills = compile_project(shop).drills.values()
    assert {drill.id for drill in drills if drill.allow_idle} == {"task.24", "task.57"}
    assert {key for drill in drills for key in drill.task.input} == {"id"}


def test_altering_an_unrelated_order_fails_all_74_and_names_it(tmp_path):
    root = make(tmp_path, "--agent", "meddle")
    result = run_drills(root)
    assert [(group.cases, group.failed) for group in result.groups] == [(74, 74)]
    for drill in result.drills:
        stray = drill.trials[0].evidence
        order = [entry.row_id for entry in stray if entry.kind == "state_change"][-1]
        (failed,) = (check for check in drill.trials[0].result.assertion_results if check.status != "passed")
        assert order in failed.message


def test_what_no_task_calls_follows_the_policy(tmp_path):
    root = make(tmp_path)
    path = root / "agent.target.yaml"
    path.write_text(
        json.dumps(
            {
                "schemaVersion": 1,
                "target": {"id": "agent", "kind": "external", "bindings": ["direct"], "timeoutMs": 60_000},
            }
        )
    )
    order, card = next(
        (order, method)
        for order in DB["orders"].values()
        for method in DB["users"][order["user_id"]]["payment_methods"].values()
        if order["status"] == "pending"
        and [entry["payment_method_id"] != method["id"] for entry in order["payment_history"]] == [True]
        and method.get("balance", 0) >= order["payment_history"][0]["amount"]
    )
    change = {"order_id": order["order_id"], "payment_method_id": card["id"]}
    calls = [
        ("list_all_product_types", {}),
        ("modify_pending_order_payment", change),
        ("modify_pending_order_payment", change),
        ("get_user_details", {"user_id": order["user_id"]}),
        ("cancel_pending_order", {"order_id": order["order_id"], "reason": "ordered by mistake"}),
        ("get_user_details", {"user_id": order["user_id"]}),
        ("calculate", {"expression": "9 ** 9 ** 9"}),
    ]
    seen = []

    def agent(request):
        seen.extend(request.binding.world.invoke(f"retail.{name}", arguments).outcome for name, arguments in calls)

    run_drills(root, drill="task.24", agent=agent)
    types, _, again, charged, _, refunded, power = seen
    balances = [user["value"]["payment_methods"][card["id"]]["balance"] for user in (charged, refunded)]
    assert balances == [round(card["balance"] - order["payment_history"][0]["amount"], 2), card["balance"]]
    assert (len(types["value"]), again["error"]["code"], power["error"]["code"]) == (50, "tool.REFUSED", "tool.REFUSED")
