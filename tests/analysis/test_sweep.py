import asyncio
import json
import shlex
import threading
from contextlib import suppress
from itertools import count

import pytest
from support import cli

from firedrill import (
    AbortSignal,
    DrillAssertionError,
    UsageError,
    replay,
    run_drills,
    sweep,
    sweep_async,
    verify_report,
)

PAY = {"account": "ann", "amount": 10}


def insist(request, name, arguments, key=None):
    for _ in range(4):
        with suppress(ConnectionResetError):
            outcome = request.binding.world.invoke(f"bank.{name}", arguments, idempotency_key=key).outcome
            if not (outcome.error and outcome.error.retryable):
                return


def careless(request):
    insist(request, "get", {"account": "ann"})
    insist(request, "pay", PAY)


def careful(request):
    insist(request, "get", {"account": "ann"})
    insist(request, "pay", PAY, "k")


def statuses(result):
    return {cell.id: cell.status for cell in result.cells}


def struck(cell):
    """The number of the call that the cell's fault hit."""
    entries = verify_report(cell.report_directory).evidence
    (fault,) = (
        entry for entry in entries if entry.kind == "fault" and entry.fault_id == cell.changes[0].fault.fault_id
    )
    return sum(entry.kind == "operation" and entry.sequence < fault.sequence for entry in entries)


def test_it_finds_the_readme_agents_double_refund_and_saves_a_drill_that_fails_alike(refund):
    done = cli(refund, "sweep", "no-double-refund", "--fault", "refused", "--fault", "lost-reply", "--save", "--json")
    refused, lost = json.loads(done.stdout)["cells"]
    assert (done.returncode, refused["status"], lost["status"]) == (1, "survived", "failed")
    assert "Making 2 more attempts" in done.stderr
    assert lost["cause"] == "one-refund: expected 1 row in payments.refunds, found 2"
    saved = run_drills(refund, drill=lost["savedDrillId"]).drills[0].trials[0].result
    swept = verify_report(lost["reportDirectory"]).result
    assert (saved.verdict, saved.trajectory_hash) == ("failed", swept.trajectory_hash)
    assert "drill.yaml" not in cli(refund, "format", "--check").stdout
    again = cli(refund, *shlex.split(lost["reproduce"])[1:])
    assert again.returncode == 1
    assert "Making 1 more attempt." in again.stdout and "found 2" in again.stdout


def test_it_finds_nothing_for_the_fixed_agent(refund):
    done = cli(refund, "sweep", "no-double-refund-fixed", "--concurrency", 3, "--save")
    assert (done.returncode, done.stdout.splitlines()[-1][:40]) == (0, "PASSED  the agent survived 4 of 4 cells ")
    assert len(list(refund.glob("firedrill/*.drill.yaml"))) == 2


def test_every_call_meets_every_way_to_fail(bank):
    result = sweep(bank.root, drill="work", agent=careless)
    assert statuses(result) == {
        "bank.get:1:refused": "survived",
        "bank.get:1:lost-reply": "survived",
        "bank.get:1:bank.busy": "survived",
        "bank.pay:1:refused": "survived",
        "bank.pay:1:lost-reply": "failed",
        "bank.pay:1:lost-connection": "failed",
        "bank.pay:1:bank.busy": "survived",
    }
    assert result.attempts == 8
    assert result.cells[4].reproduce.startswith('sweep(drill="work", cells=["bank.pay:1:lost-reply"], build_hash=')
    with pytest.raises(DrillAssertionError, match="committed, reply lost"):
        result.assert_passed()


def test_an_agent_that_resends_only_after_a_dropped_connection_pays_twice(bank):
    def agent(request):
        try:
            request.binding.world.invoke("bank.pay", PAY)
        except ConnectionResetError:
            request.binding.world.invoke("bank.pay", PAY)

    bank.drill(bank.balance(90, "greater_than_or_equal"))
    (cell,) = sweep(bank.root, drill="work", agent=agent, save=True).findings
    assert (cell.id, cell.status) == ("bank.pay:1:lost-connection", "failed")
    assert cell.cause.endswith("found 80")
    saved = bank.run(agent, cell.saved_drill_id)
    assert (saved.verdict, replay(saved.report, root=bank.root).verdict) == ("failed", "failed")
    assert bank.run(careful, cell.saved_drill_id).verdict == "passed"


def test_a_fault_hits_the_very_call_of_its_row_whatever_on_call_does_not_count(bank):
    override = {"id": "vip", "operation": "bank.get", "when": {"arguments": {"account": "vip"}}}
    answer = {"kind": "return", "value": {"balance": 1, "status": "open"}}
    bank.drill(bank.balance(100), toolOverrides=[override | {"outcome": answer}])
    agent = bank.calling(
        ("get", {"account": 7}),  # invalid
        ("get", {"account": "vip"}),  # overridden
        ("close_bank", {}),  # denied
        ("nothing", {}),
        ("get", {"account": ""}),  # invalid too, but found so by the handler, so it counts
        ("get", {"account": "ann"}, "k"),
        ("get", {"account": "ann"}, "k"),  # replayed
        ("get", {"account": "nobody"}),  # refused, so it has no reply to lose
        ("get", {"account": "ben"}),
    )
    result = sweep(bank.root, drill="work", agent=agent, faults=["refused", "lost-reply"])
    assert [row.call for row in result.calls if row.skipped] == [1, 2, 3, 4, 7]
    assert [(cell.call, cell.changes[0].fault.on_call, cell.failure) for cell in result.cells] == [
        (5, 1, "refused"), (6, 2, "refused"), (6, 2, "lost-reply"), (8, 3, "refused"),
        (9, 4, "refused"), (9, 4, "lost-reply"),
    ]  # fmt: skip
    assert all(struck(cell) == cell.call for cell in result.cells)


def test_a_drills_own_fault_stays_and_is_put_off_to_the_next_try(bank):
    fired = {"id": "fired", "kind": "fault.count", "packageId": "bank", "faultId": "after"}
    own = {"faultId": "after", "operation": "bank.pay", "timing": "lost_reply", "onCall": 1}
    bank.drill(bank.balance(90), fired | {"comparison": {"operator": "equals", "value": 1}}, faults=[own])
    result = sweep(bank.root, drill="work", agent=careful).assert_passed()
    assert [cell.failure for cell in result.cells if cell.call == 2] == ["refused", "bank.busy"]
    assert all(struck(cell) == cell.call for cell in result.cells)


def test_calls_are_counted_across_interactions_and_a_receivers_calls_too(bank, serve):
    steps = [{"id": name, "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": name}} for name in "ab"]
    bank.drill(bank.balance(80), timeline={"interactions": steps})
    worlds = []

    def agent(request):
        worlds.append(request)
        insist(request, "pay", PAY, "k" if request.interaction_id == "a" else None)

    def receive(*_):
        insist(worlds[-1], "get", {"account": "ann"})
        return 200, {}

    receivers = {"app": {"base_url": serve(receive)}}
    result = sweep(bank.root, drill="work", agent=agent, faults="lost-reply", callback_receivers=receivers)
    assert statuses(result) == {
        "bank.pay:1:lost-reply": "survived",
        "bank.get:1:lost-reply": "survived",
        "bank.pay:2:lost-reply": "failed",
        "bank.get:2:lost-reply": "survived",
    }


def test_a_fault_that_never_fired_is_not_reached_and_proves_nothing(bank):
    runs = count()

    def fickle(request):
        if not next(runs):
            insist(request, "get", {"account": "ann"})
        insist(request, "pay", PAY, "k")

    result = sweep(bank.root, drill="work", agent=fickle, faults="refused")
    assert statuses(result) == {"bank.get:1:refused": "not_reached", "bank.pay:1:refused": "survived"}
    assert (result.verdict, result.summary) == ("passed", "the agent survived 1 of 2 cells, 1 not reached")
    runs = count()
    assert sweep(bank.root, drill="work", agent=fickle, cells="bank.get:1:refused").verdict == "inconclusive"


def test_a_limit_keeps_the_writes_and_is_no_pass(bank):
    runs = []
    result = sweep(bank.root, drill="work", agent=lambda request: runs.append(careful(request)), max_attempts=5)
    assert (len(runs), result.verdict) == (5, "inconclusive")
    assert {(cell.call, cell.status) for cell in result.cells} == {(1, "not_run"), (2, "survived")}


def test_cells_run_at_once(bank):
    runs, together = count(), threading.Barrier(7, timeout=20)

    def agent(request):
        if next(runs):
            together.wait()
        careful(request)

    sweep(bank.root, drill="work", agent=agent, concurrency=7).assert_passed()


def test_nothing_is_swept_without_a_clean_pass_or_a_call(bank):
    result = sweep(bank.root, drill="work", agent=bank.calling(("get", {"account": "ann"})))
    assert (result.verdict, result.attempts) == ("failed", 1)
    assert "found 100" in result.text()
    bank.drill(bank.balance(100), allowIdle=True)
    assert sweep(bank.root, drill="work", agent=bank.calling()).verdict == "inconclusive"


def test_a_sweep_never_counts_as_the_agents_run(bank):
    bank.run(careful)
    junit = (bank.root / ".firedrill/reports/junit.xml").read_bytes()
    result = sweep(bank.root, drill="work", agent=careless)
    assert {verify_report(cell.report_directory).result.identity.purpose for cell in result.cells} == {"sweep"}
    assert (bank.root / ".firedrill/reports/junit.xml").read_bytes() == junit
    assert "1 of 1 drill passed" in (bank.root / ".firedrill/reports/index.html").read_text()


def test_saving_keeps_inline_rows_and_other_files(bank):
    inline = {"virtualTimeUs": 0, "actors": bank.actors, "state": bank.rows}
    bank.drill(bank.balance(90), inlineScenario=inline, task={"instruction": "yes\n08: no", "input": {"zip": "08"}})
    (mine := bank.root / "firedrill/work-lost-reply-call-2.drill.yaml").symlink_to("work.drill.json")
    saved = [sweep(bank.root, drill="work", agent=careless, save=True).findings[0].saved_drill_id for _ in range(2)]
    assert (saved, mine.is_symlink()) == (["work-lost-reply-call-2-2"] * 2, True)
    assert (bank.run(careless, saved[0]).verdict, bank.run(careful, saved[0]).verdict) == ("failed", "passed")
    assert bank.run(careful, saved[0]).result.interactions[0].task == bank.run(careful).result.interactions[0].task


def test_a_cancel_keeps_what_has_ended(bank):
    signal, ended = AbortSignal(), []

    def after(context):
        ended.append(context.run_id)
        if len(ended) == 2:
            signal.abort()

    result = sweep(bank.root, drill="work", agent=careful, signal=signal, hooks={"attempt_finished": after})
    assert (result.cancelled, result.verdict, result.attempts) == (True, "inconclusive", 2)


def test_an_async_agent_runs_on_the_callers_loop(bank):
    loops = set()

    async def agent(request):
        loops.add(asyncio.get_running_loop())
        with suppress(ConnectionResetError):
            await request.binding.world.invoke("bank.pay", PAY)

    async def main():
        return await sweep_async(bank.root, drill="work", agent=agent), asyncio.get_running_loop()

    result, loop = asyncio.run(main())
    assert ([cell.status for cell in result.cells], loops) == (["failed", "survived", "survived", "failed"], {loop})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"faults": ["lost_reply"]}, 'Did you mean "lost-reply"'),
        ({"cells": ["pay"]}, "A cell is named like"),
        ({"cells": ["bank.pay:2:refused"]}, 'Did you mean "bank.pay:1:refused"'),
        ({"max_attempts": 1}, "from 2"),
        ({"retries": 3}, 'no option "retries"'),
        ({"depth": 3}, "from 1 to 2"),
        ({"trials": 200}, "--max-attempts 201"),
        ({"hooks": {"before_trial": print}}, 'no hook "before_trial"'),
    ],
)
def test_bad_options_are_explained(bank, options, words):
    with pytest.raises(UsageError, match=words):
        sweep(bank.root, drill="work", agent=careful, **options)
