import asyncio
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REPOSITORY, cli, shared, write

from firedrill import UsageError, audit, audit_async, run_drills
from firedrill.analysis.writing import yaml_text
from firedrill.model.values import canonical, equal
from firedrill.source.syntax.yaml_text import parse

PAY = ("pay", {"account": "ann", "amount": 10})
FREEZE = ("mark", {"account": "ann", "status": "frozen"})
ALWAYS = {"id": "always", "kind": "operation.count", "operation": "bank.close_bank"} | {
    "comparison": {"operator": "equals", "value": 0}
}


def audited(bank, *calls, **options):
    assert bank.run(bank.calling(*calls), **options).verdict == "passed"
    return audit(bank.root, drill="work").drills[0]


def kinds(drill):
    return {one.kind for one in drill.survivors}


def test_weak_checks_let_wrong_behaviours_through_and_the_suggestions_stop_them(bank):
    weak = bank.balance(100, "less_than")
    bank.drill(weak)
    found = audited(bank, ("get", {"account": "ann"}), (*PAY, "key"), FREEZE)
    assert kinds(found) == {"dropped", "repeated", "altered", "redirected", "stray"}
    assert all(one.check for one in found.survivors)
    bank.drill(weak, *json.loads(f"[{found.to_paste}]"))
    audit(bank.root).assert_passed()
    # Payments have random ids, which must not be in what was suggested.
    run_drills(bank.root, agent=bank.calling(PAY, FREEZE), trials=3).assert_passed()
    assert bank.run(bank.calling(PAY, FREEZE, ("mark", {"account": "ben", "status": "frozen"}))).verdict == "failed"


def test_reads_the_same_world_and_independent_orders_are_harmless(bank):
    bank.drill(ALWAYS)
    other = ("pay", {"account": "ben", "amount": 5})
    found = audited(bank, ("get", {"account": "ann"}), PAY, other, FREEZE, FREEZE)
    assert "reordered" not in kinds(found)
    told = [one.description for one in found.survivors]
    assert not [text for text in told if "#1" in text]
    assert {"Leaves out call #2", "Makes call #2 twice"} <= set(told)
    assert not {"Leaves out call #4", "Makes call #4 twice"} & set(told)


def test_an_order_that_matters_is_tried(bank):
    bank.drill(ALWAYS)
    bank.edit_tool("row.balance -= amount", 'row.balance -= amount if row.status == "open" else 0')
    (swapped,) = (one for one in audited(bank, PAY, FREEZE).survivors if one.kind == "reordered")
    assert swapped.effects == ["bank.accounts/ann: balance is 100, not 90"]


def test_a_call_that_wrote_nothing_may_be_made_to(bank):
    bank.drill(bank.balance(100))
    found = audited(bank, ("mark", {"account": "ann", "status": "open"}))
    assert [(one.kind, one.check["kind"]) for one in found.survivors] == [
        ("idle", "operation.count"),
        ("altered", "state.unchanged"),
    ]


def test_a_check_on_the_reply_does_not_hide_that_doing_nothing_passes(bank):
    reply = {"id": "reply", "kind": "reply.text"}
    bank.drill(ALWAYS, reply | {"comparison": {"operator": "not_contains", "value": "ben"}})
    assert audited(bank, PAY).idle_passes
    bank.drill(ALWAYS, reply | {"comparison": {"operator": "contains", "value": "Done"}})
    found = audited(bank, PAY)
    assert (found.idle_passes, found.survivors[0].kind) == (False, "pretends")


def test_without_a_passing_run_it_is_no_pass_and_runs_no_agent(bank):
    status, printed = bank.json("audit")
    assert (status, printed["verdict"], printed["attempts"]) == (1, "inconclusive", 1)
    assert "Get a pass with the test that gives this drill its agent" in printed["drills"][0]["notes"][0]
    bank.run(bank.calling(PAY))
    bank.drill(bank.balance(80))
    assert "no saved run passes" in audit(bank.root).drills[0].notes[0]


def test_a_limit_is_no_pass(bank):
    bank.run(bank.calling(PAY))
    result = asyncio.run(audit_async(bank.root, max_attempts=4))
    assert (result.verdict, result.drills[0].notes) == (
        "inconclusive",
        ["Stopped after 4 attempts. Raise --max-attempts."],
    )


def test_a_named_run_is_the_one_that_is_varied(bank):
    first, _ = bank.run(bank.calling(PAY, FREEZE)), bank.run(bank.calling(PAY))
    status, printed = bank.json("audit", "work", "--from", first.result.identity.run_id)
    assert (status, printed["drills"][0]["runId"]) == (1, first.result.identity.run_id)
    bank.drill(ALWAYS, id="other")
    with pytest.raises(UsageError, match="not being audited"):
        audit(bank.root, drill="other", reports=first.report)


def test_callbacks_get_their_recorded_answers_and_none_is_sent(bank, serve):
    delivered = {"id": "told", "kind": "callback.count", "callback": "bank.paid"}
    bank.drill(delivered | {"comparison": {"operator": "equals", "value": 1}})
    sent = []
    origin = serve(lambda *request: (sent.append(request), (200, {}))[1])
    found = audited(bank, PAY, callback_receivers={"app": {"base_url": origin}})
    assert (kinds(found), len(sent)) == ({"altered", "redirected"}, 1)


def test_prose_is_asked_for_by_its_most_telling_word(bank):
    bank.edit_tool("logins.put(ctx, user, Login(password))", 'payments.put(ctx, "p", Payment(user, 1))')
    bank.drill(ALWAYS)
    found = audited(bank, ("enrol", {"user": "Refunded $15.00 today.", "password": "p"}))
    (wrong,) = (one for one in found.survivors if one.kind == "altered")
    assert wrong.check["having"] == [{"path": ["account"], "comparison": {"operator": "contains", "value": "$15.00"}}]


def test_no_secret_is_shown_or_suggested(bank):
    bank.drill(ALWAYS)
    bank.run(bank.calling(("enrol", {"user": "ann", "password": "hunter2hunter2"})))
    result = audit(bank.root)
    assert "hunter2" not in result.text() + json.dumps(result.to_dict()) + Path(result.page).read_text()
    (wrong,) = (one for one in result.drills[0].survivors if "password" in one.description)
    assert wrong.check is None
    shutil.rmtree(bank.root / ".firedrill/runs")
    assert "retained world is gone" in audit(bank.root).drills[0].notes[0]


def test_a_suggestion_that_would_not_validate_is_not_made(bank):
    """A check cannot name a field that the rows have and their schema does not list."""
    note = {"id": "note", "inputSchema": {}, "outputSchema": {}, "idempotency": "none", "fidelity": "stateful"}
    manifest = {"schemaVersion": 1, "id": "pad", "version": "1.0.0", "engine": "^0.1.0", "operations": [note]}
    table = {"namespace": "notes", "schema": {"type": "object", "properties": {"author": {}}}}
    manifest |= {"capabilities": ["state.write"], "state": [table]}
    files = {
        "pad.tool.json": {"module": "pad.py", "manifest": manifest},
        "pad.py": 'operations = {"note": lambda arguments, ctx: ctx.state.put("notes", "n", arguments)}',
        "world.json": {"id": "w", "actors": [{"id": "clerk", "grants": ["pad.*"]}]},
    }
    write(bank.root / "firedrill", files)
    bank.drill(ALWAYS)
    bank.run(lambda request: request.binding.world.invoke("pad.note", {"unlisted": 1}) and None)
    found = audit(bank.root).drills[0]
    assert [one.check["kind"] for one in found.survivors if one.kind == "altered"] == ["operation.count"] * 3
    bank.drill(*found.suggestions)
    audit(bank.root).assert_passed()


def test_a_handler_that_a_wrong_argument_sends_into_a_loop_is_stopped(bank):
    bank.target(timeoutMs=500)
    bank.edit_tool("row.balance -= amount", "while amount == 11:\n        pass\n    row.balance -= amount")
    assert kinds(audited(bank, PAY)) == {"stray"}


def test_a_conversation_is_audited_with_its_recorded_turns(example):
    root = example("conversation")
    run_drills(root, drill="which-order").assert_passed()
    assert audit(root, drill="which-order").assert_passed().drills[0].caught > 3


TEXT = st.text(max_size=12) | st.sampled_from(["08", "0o7", "1e3", "yes", "null", "a\nb ", "a #b", "a, b", "<<", "a "])
NUMBER = st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
VALUE = st.recursive(
    st.none() | st.booleans() | NUMBER | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(VALUE)
def test_yaml_that_is_written_reads_back_the_same(value):
    value = canonical(value)
    assert equal(
        parse("assertions:\n" + yaml_text([{"id": "a", "x": [], "value": value}]))["assertions"][0]["value"], value
    )


@pytest.fixture(scope="module")
def retail(tmp_path_factory):
    root, script = tmp_path_factory.mktemp("retail"), REPOSITORY / "examples/retail/make_project.py"
    subprocess.run([sys.executable, script, shared("tau2-retail"), root], check=True, capture_output=True)
    return root


def test_doing_nothing_passes_exactly_seven_retail_tasks(retail):
    assert {int(name.removeprefix("task.")) for name in audit(retail).idle_passes} == {10, 24, 25, 50, 57, 67, 105}


def test_retail_without_its_check_of_other_rows_has_stray_writes(retail, tmp_path):
    root = shutil.copytree(retail, tmp_path / "shop")
    tasks = (root / "tasks.jsonl").read_text().splitlines(keepends=True)
    (root / "tasks.jsonl").write_text("".join(line for line in tasks if json.loads(line)["id"] in ("0", "22", "66")))
    run_drills(root).assert_passed()
    assert cli(root, "audit").returncode == 0
    drill = root / "retail_drill.py"
    drill.write_text(re.sub(r".*world\.changes.*\n", "", drill.read_text()))
    done = cli(root, "audit")
    assert (done.returncode, "Also makes call" in done.stdout) == (1, True)
