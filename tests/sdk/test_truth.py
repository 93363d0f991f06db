"""`assert result` holds only for a pass."""

import pytest
from support import write

import firedrill
from firedrill import audit, compare_commands, replay, run_drills, sweep


@pytest.mark.parametrize(("amount", "verdict"), [(5, "passed"), (6, "failed"), (None, "inconclusive")])
def test_a_run_and_each_of_its_parts(project, add_drill, amount, verdict):
    add_drill("mine", "outside", refunded=5 if amount else 0)

    def agent(request):
        if amount:
            request.binding.world.invoke("shop.refund", {"order_id": "a", "amount": amount})

    result = run_drills(project, drill="mine", agent=agent)
    trial = result.drills[0].trials[0]
    parts = [result, result.drills[0], trial, trial.attempts[0], trial.result, replay(result, root=project)]
    assert [(part.verdict, bool(part)) for part in parts] == [(verdict, verdict == "passed")] * len(parts)
    assert bool(trial.result.assertion_results[0]) == (verdict != "failed")
    assert result.to_dict()["drills"][0]["trials"][0]["result"]["verdict"] == verdict
    assert f"{verdict}" in (project / ".firedrill/reports/junit.xml").read_text()


def test_a_sweep_and_an_audit(project):
    assert run_drills(project)
    swept, audited = sweep(project, drill="refund"), audit(project)
    assert (swept.verdict, bool(swept), bool(swept.clean)) == ("failed", False, True)
    assert (audited.verdict, bool(audited), bool(audited.drills[0])) == ("failed", False, False)
    assert sweep(project, drill="refund", faults="lost-reply")


def test_a_comparison_of_commands(project, add_drill):
    add_drill("mine", "outside")

    def refunding(amount):
        def agent(request):
            request.binding.world.invoke("shop.refund", {"order_id": "a", "amount": amount})

        return run_drills(project, drill="mine", agent=agent, trials=8)

    good, bad = refunding(5), refunding(6)
    assert (bool(compare_commands(bad, good)), bool(compare_commands(good, bad))) == (True, False)


def test_a_tool_test(project):
    write(project, {"firedrill/shop.suite.json": {"id": "shop-conformance"}})
    tested = firedrill.test_tool("shop", root=project)
    assert (tested.status, bool(tested), all(tested.runs)) == ("failed", False, True)
