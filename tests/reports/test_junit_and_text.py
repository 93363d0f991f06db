import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from recordings import Attempt, command, refunded_once, refunded_twice

from firedrill.model.errors import problem
from firedrill.model.run import Remark
from firedrill.reports.results import failures_text, trial_text
from firedrill.reports.summary.index import write_index

HOSTILE = "<script>alert(1)</script>]]>&\"'\x1b[31m\x1b]0;title\x07\x00\x08\ufffe\u202e"
CANCELLED = {"status": "cancelled", "verdict": None, "reason": "Ctrl-C"}
DOUBTED = {"verdict": "inconclusive", "doubts": [Remark("IDLE", "The agent never reached the world.")]}
BROKEN = {"status": "runner_failed", "verdict": None, "error": None}

# The rules of Jenkins's junit-10.xsd: for each element, its required attributes, its optional ones and its children.
JENKINS = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": (
        "name tests failures errors",
        "group time skipped timestamp hostname id package file log url",
        "testsuite properties testcase system-out system-err",
    ),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "time classname group", "skipped error failure system-out system-err"),
    "failure": ("", "type message", ""),
    "error": ("", "type message", ""),
    "system-out": ("", "", ""),
    "system-err": ("", "", ""),
}


def faults(path):
    """The failures and errors of a file that parses strictly, follows the schema and adds up."""
    root = ET.parse(path).getroot()
    for element in root.iter():
        required, optional, children = (set(names.split()) for names in JENKINS[element.tag])
        assert required <= set(element.attrib) <= required | optional
        assert {child.tag for child in element} <= children
        assert len(element.get("time", "0.000").partition(".")[2]) == 3
        if element.tag in ("testsuites", "testsuite"):
            for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
                assert int(element.get(attribute)) == len(element.findall(f".//{tag}"))
    return [element for element in root.iter() if element.tag in ("failure", "error")]


def command_faults(reports, *saved, **options):
    write_index(reports, command(reports, *saved, **options))
    return [(fault.tag, fault.get("message")) for fault in faults(reports / "junit.xml")]


def first_text(reports, *saved):
    drill = command(reports, *saved).drills[0]
    return trial_text(drill.trials[0])


@pytest.mark.parametrize("ending", [CANCELLED, DOUBTED, BROKEN, {"verdict": "failed"}])
def test_no_attempt_that_did_not_pass_is_green(tmp_path, ending):
    saved = refunded_once().save(tmp_path, **ending)
    assert [fault.tag for fault in faults(saved.report.files.junit)] == ["error"]
    assert command_faults(tmp_path, saved)


def test_a_pass_is_green_even_with_a_miss_that_does_not_gate(tmp_path):
    saved = refunded_once().check("style", "failed", gate=False).save(tmp_path)
    assert faults(saved.report.files.junit) == command_faults(tmp_path, saved) == []


def test_case_names_keep_trials_and_attempts_apart(tmp_path):
    saved = refunded_twice(trial=2, trial_count=3, attempt=2, attempt_limit=2).save(tmp_path)
    case = ET.parse(saved.report.files.junit).find(".//testcase[failure]")
    assert case.get("classname") == "firedrill.refund-once.trial-2.attempt-2.assertion"
    assert case.get("name") == "final/one-refund"


def test_a_pass_on_retry_is_an_error_of_the_command(tmp_path):
    saved = refunded_twice(attempt_limit=2).save(tmp_path), refunded_once(attempt=2, attempt_limit=2).save(tmp_path)
    assert command_faults(tmp_path, *saved) == [
        ("error", "Passed only on retry. one-refund: expected 1 row in shop.refunds, found 2")
    ]
    assert first_text(tmp_path, *saved).startswith("INCONCLUSIVE  refund-once  (seed 43)\n  Passed only on retry")


def test_what_a_cancel_kept_from_running_is_an_error(tmp_path):
    saved = refunded_once(trial_count=5).save(tmp_path)
    options = {"selected": ["later"], "cancelled": True}
    assert [tag for tag, _ in command_faults(tmp_path, saved, **options)] == ["error", "error"]
    assert "4 of 5 trials did not run" in failures_text(command(tmp_path, saved, **options))


def test_the_file_follows_the_verdict_whatever_its_reason(tmp_path):
    assert command_faults(tmp_path, refunded_once().save(tmp_path), verdict="inconclusive")


@pytest.mark.parametrize(("minimum", "failures"), [(0.75, 0), (0.8, 2)])
def test_a_minimum_pass_rate_decides(tmp_path, minimum, failures):
    saved = [(refunded_once if n > 1 else refunded_twice)(trial=n, trial_count=4).save(tmp_path) for n in range(1, 5)]
    assert len(command_faults(tmp_path, *saved, min_pass_rate=minimum)) == failures
    assert "found 2" in (tmp_path / "junit.xml").read_text()


def test_a_replay_says_so(tmp_path):
    saved = refunded_twice(purpose="replay").save(tmp_path)
    assert ET.parse(saved.report.files.junit).find("testsuite").get("name") == "replay.refund-once"
    assert first_text(tmp_path, saved).startswith("FAILED  refund-once  (replay, seed 43)")


def test_hostile_text_stays_text(tmp_path):
    attempt = Attempt().call(f"shop.{HOSTILE}", {HOSTILE: HOSTILE}).check("c", "failed", HOSTILE, HOSTILE)
    saved = attempt.save(tmp_path, title=HOSTILE, stderr=HOSTILE, error=problem("target.FAILED", HOSTILE + "\ud800"))
    assert all("<script>alert(1)</script>]]>" in fault.get("message") for fault in faults(saved.report.files.junit))
    assert "<script>" in command_faults(tmp_path, saved)[0][1]
    assert not set(first_text(tmp_path, saved)) & set("\x1b\x00\x07\x08\u202e\ud800")


def test_a_failure_shows_the_calls_behind_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    note = Remark("UNUSED", "The override slow was never used.")
    saved = refunded_twice(trial=2, trial_count=5).save(tmp_path / "reports", leftovers=[note])
    assert first_text(tmp_path, saved).splitlines() == [
        "FAILED  refund-once  (trial 2 of 5, seed 43)",
        "  one-refund: expected 1 row in shop.refunds, found 2",
        "    #2  shop.refunds.create {order: o_7, amount: 1000}   committed, reply lost",
        "    #3  shop.refunds.create {order: o_7, amount: 1000}   ok, no idempotency key",
        "  Note: The override slow was never used.",
        f"  Report     reports/{saved.result.identity.run_id}/index.html",
        "  Reproduce  firedrill run refund-once --seed 43",
    ]


@pytest.mark.parametrize(
    ("ending", "word", "lead"),
    [
        (CANCELLED, "CANCELLED", "Ctrl-C"),
        (DOUBTED, "INCONCLUSIVE", "never reached the world"),
        ({"error": problem("target.TIMEOUT", "No end in 5 s."), "ending": "timed_out"}, "TIMED OUT", "No end in 5 s."),
        ({"error": problem("target.FAILED", "Exit 3.")}, "FAILED", "Exit 3."),
    ],
)
def test_each_ending_has_its_word_and_leads_with_its_cause(tmp_path, ending, word, lead):
    heading, first, *_ = first_text(tmp_path, refunded_twice().save(tmp_path, **ending)).splitlines()
    assert heading.startswith(f"{word}  ")
    assert lead in first


def test_a_crash_shows_the_end_of_stderr_and_a_broken_tool_its_traceback(tmp_path):
    attempt = Attempt().call("shop.x", {}, error=("world.TOOL_HANDLER_CRASH", "crashed"), tool_defect="KeyError: 'id'")
    stderr = "\n".join(f"line {n}" for n in range(100))
    text = first_text(tmp_path, attempt.save(tmp_path, error=problem("target.FAILED", "Exit 1."), stderr=stderr))
    assert "| line 99" in text
    assert "line 50" not in text
    assert "The Tool broke in call #1, shop.x.\n    defect:\n    | KeyError: 'id'" in text


def test_trials_with_one_cause_are_told_once(tmp_path):
    saved = [refunded_twice(trial=n, trial_count=3).save(tmp_path) for n in (1, 2, 3)]
    text = failures_text(command(tmp_path, *saved))
    assert text.count("found 2") == 1
    assert "Same cause in 2 more trials: 2, 3" in text


def test_a_broken_tool_is_told_once(tmp_path):
    attempt = Attempt().call("shop.x", {}, error=("world.TOOL_HANDLER_CRASH", "crashed"), tool_defect="KeyError: 'id'")
    doubt = Remark("world.TOOL_HANDLER_CRASH", "A Tool is broken.", sequence=2)
    text = first_text(tmp_path, attempt.save(tmp_path, verdict="inconclusive", doubts=[doubt]))
    assert "A Tool is broken.\n    defect:\n    | KeyError: 'id'" in text
    assert "The Tool broke" not in text


def test_a_pass_says_what_it_did_not_show(tmp_path):
    attempt = refunded_once().check("tidy", "failed", gate=False)
    saved = attempt.save(tmp_path, leftovers=[Remark("framework.FAULT_UNUSED", "The fault x never fired.")])
    assert command_faults(tmp_path, saved) == faults(Path(saved.report.files.junit)) == []
    for path in (tmp_path / "junit.xml", saved.report.files.junit):
        assert "Note: The fault x never fired." in [out.text for out in ET.parse(path).iter("system-out")]
    assert "The fault x never fired." in (tmp_path / "index.html").read_text()
    assert "1 gating check passed. Not passed: tidy." in Path(saved.report.files.html).read_text()
