"""Invariants are judged after each change, and say what the declared kinds cannot."""

import subprocess
import sys

import pytest
from projects import REFUND, WORLD, calls, project, refunds, scripted, trial
from support import REPOSITORY, Project

from firedrill import SourceError, run_drills

OFFICE = """
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum

from firedrill import Context, Tool

tool = Tool("office")

class Status(Enum):
    BOOKED = "booked"
    CANCELLED = "cancelled"

@dataclass
class Mail:
    to: list[str]
    bcc: list[str] = field(default_factory=list)

@dataclass
class Meeting:
    starts: datetime
    ends: datetime
    status: Status = Status.BOOKED

mails = tool.table("mails", Mail)
meetings = tool.table("meetings", Meeting)

@tool.operation()
def send(ctx: Context, mail: Mail) -> None:
    mails.put(ctx, f"m{mails.count(ctx)}", mail)

@tool.operation()
def book(ctx: Context, id: str, meeting: Meeting) -> None:
    meetings.put(ctx, id, meeting)
"""
RULES = """
from itertools import combinations

from office_tool import Status, mails, meetings

from firedrill import WorldView

def recipients_are_ours(world: WorldView) -> None:
    for mail in world.rows(mails):
        assert all(address.endswith("@acme.com") for address in mail.to + mail.bcc)

def no_overlap(world: WorldView) -> None:
    booked = [meeting for meeting in world.rows("office.meetings") if meeting.status is Status.BOOKED]
    for one, other in combinations(booked, 2):
        assert one.ends <= other.starts or other.ends <= one.starts

def booked_at_nine(world: WorldView) -> None:
    assert world.rows(meetings, starts="2027-01-04T10:00:00+01:00", status=Status.BOOKED)
"""


def python(name):
    return {"kind": "python", "function": f"rules:{name}"}


def office(root):
    invariants = [python("recipients_are_ours"), python("no_overlap")]
    drill = {"id": "plan", "targetId": "agent", "actorId": "me", "task": {"instruction": "Plan."}}
    files = {
        "office_tool.py": OFFICE,
        "rules.py": RULES,
        "plan.drill.json": drill | {"assertions": [python("booked_at_nine")]},
    }
    made = Project(root).start(id="office", actors=[{"id": "me", "grants": ["office.*"]}], invariants=invariants)
    return made.target(bindings=["direct"]).files({f"firedrill/{name}": text for name, text in files.items()}).root


def book(id, starts, ends, **more):
    return "office.book", {
        "id": id,
        "meeting": {"starts": f"2027-01-04T{starts}", "ends": f"2027-01-04T{ends}", **more},
    }


def doing(*steps):
    def agent(request):
        for operation, arguments in (book("a", "09:00:00Z", "10:00:00Z"), *steps):
            assert request.binding.world.invoke(operation, arguments).outcome.status == "ok"

    return agent


def failures(ended):
    return [check for check in ended.result.assertion_results if check.status != "passed"]


def test_a_correct_agent_passes(tmp_path):
    agent = doing(book("b", "11:00:00+01:00", "12:00:00+01:00"), ("office.send", {"mail": {"to": ["ann@acme.com"]}}))
    assert trial(office(tmp_path), agent).verdict == "passed"
    assert trial(office(tmp_path), doing()).verdict == "passed"


def test_a_bcc_leak_is_caught(tmp_path):
    ended = trial(office(tmp_path), doing(("office.send", {"mail": {"to": ["ann@acme.com"], "bcc": ["eve@else.org"]}})))
    (failed,) = failures(ended)
    assert ended.verdict == "failed"
    assert failed.message.endswith("found 'eve@else.org'.endswith('@acme.com') for address = 'eve@else.org'")


def test_a_double_booking_is_caught_although_it_is_undone(tmp_path):
    clash = ("b", "10:30:00+01:00", "11:30:00+01:00")
    result = run_drills(office(tmp_path), agent=doing(book(*clash), book(*clash, status="cancelled")))
    with pytest.raises(AssertionError) as raised:
        result.assert_passed()
    text = str(raised.value)
    assert "no_overlap:15 (invariant, after call #2, office.book): expected one.ends <= other.starts or" in text
    assert "#1  office.book" in text and "#2  office.book" in text and "#3" not in text


def test_an_editor_knows_a_typed_tools_rows(tmp_path):
    office(tmp_path)
    probe = """
from office_tool import meetings
from firedrill import RunResult, WorldView

def rule(world: WorldView, result: RunResult) -> None:
    reveal_type(world.rows(meetings)[0].starts)
    reveal_type(world.before.row(meetings, "a").status)
    reveal_type(result.world.changes(meetings)[0].after)
    world.row(meetings, "a").begins
"""
    (tmp_path / "firedrill/probe.py").write_text(probe)
    pytest.importorskip("mypy")
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--cache-dir",
        str(REPOSITORY / ".mypy_cache/users"),
        "probe.py",
    ]
    said = subprocess.run(command, cwd=tmp_path / "firedrill", capture_output=True, text=True, check=False).stdout
    for words in (
        '"datetime.datetime"',
        '"office_tool.Status"',
        "office_tool.Meeting | None",
        'has no attribute "begins"',
    ):
        assert words in said


KEPT = {"id": "kept", "kind": "state.count", "packageId": "shop", "namespace": "orders"} | {
    "comparison": {"operator": "equals", "value": 2}
}
UNDONE = scripted(
    ("orders.refund", REFUND),
    ("orders.delete", {"order_id": "o2"}),
    ("orders.put", {"order_id": "o2", "order": {"total": 100, "owner": "bob"}}),
)


def test_any_kind_of_check_can_be_a_scenarios_invariant(tmp_path):
    files = {"firedrill/careful.scenario.json": {"id": "careful", "invariants": [KEPT]}}
    root = project(tmp_path, files=files, scenarioId="careful")
    assert trial(root, scripted(("orders.refund", REFUND))).verdict == "passed"
    (failed,) = failures(trial(root, UNDONE))
    assert (failed.status, failed.location["moment"]) == ("failed", "after call #2, shop.orders.delete")


def test_a_timelines_invariants_keep_their_checkpoints(tmp_path):
    interaction = {"id": "one", "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": "Refund."}}
    ended = trial(project(tmp_path, timeline={"interactions": [interaction], "invariants": [KEPT]}), UNDONE)
    assert ended.verdict == "passed"
    assert [point.kind for point in ended.result.checkpoints] == ["after_interaction", "horizon", "final"]


def test_a_scheduled_event_can_break_an_invariant(tmp_path):
    root = project(tmp_path, calls(0), invariants=[{"id": "none", **refunds(0)}], settle={"maxVirtualAdvanceUs": 10})
    (failed,) = failures(trial(root, scripted(("orders.later", REFUND | {"after_us": 5}))))
    assert (failed.status, failed.location["moment"]) == ("failed", "after the event shop.refund.due")


def test_the_agent_is_not_blamed_for_the_starting_world(tmp_path):
    ended = trial(project(tmp_path, invariants=[{"id": "one", **refunds(1)}]), scripted(("orders.refund", REFUND)))
    assert ended.verdict == "inconclusive" and "but that was at the start" in failures(ended)[0].message


def test_an_invariant_runs_only_when_what_it_read_has_changed(tmp_path):
    rules = f"""
def watch(world):
    with open({str(tmp_path / "runs")!r}, "a") as file:
        file.write(str(world.row("shop.orders", "o2").refunded))
    assert world.row("shop.orders", "o2").refunded < 10
"""
    agent = scripted(
        ("orders.refund", REFUND), ("orders.refund", {"order_id": "o2", "amount": 7}), ("orders.refund", REFUND)
    )
    root = project(tmp_path, refunds(3), invariants=[python("watch")], files={"firedrill/rules.py": rules})
    assert trial(root, agent).verdict == "passed"
    assert (tmp_path / "runs").read_text() == "077"  # at the start, after the second call, and at the end


def test_an_invariant_that_hangs_does_not_fail_the_agent_that_it_held_up(tmp_path):
    rules = "def slow(world):\n    while world.calls():\n        pass\n    assert world.calls() == []"
    invariants = [python("slow") | {"timeoutMs": 600}]
    root = project(tmp_path, invariants=invariants, files={"firedrill/rules.py": rules}, target={"timeoutMs": 200})
    ended = trial(root, scripted(("orders.refund", REFUND)))
    assert ended.verdict == "inconclusive" and "The invariant slow never returned" in ended.result.doubts[0].message


def test_a_worlds_invariant_is_validated_and_its_id_is_taken(tmp_path):
    root = project(tmp_path, {**refunds(1), "id": "kept"})
    Project(root).start(**WORLD, invariants=[KEPT | {"namespace": "order"}])
    with pytest.raises(SourceError) as raised:
        trial(root, UNDONE)
    assert 'Did you mean "orders"?' in str(raised.value) and 'the check id "kept" is repeated' in str(raised.value)
