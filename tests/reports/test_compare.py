import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import Attempt, refunded_once, refunded_twice, write
from support import cli

from firedrill import UsageError
from firedrill.model.evidence import FaultControlEntry
from firedrill.reports.comparison.alignment import align
from firedrill.reports.comparison.api import compare_run_details, compare_runs


def reads(reports, *ids):
    attempt = Attempt()
    for name in ids:
        attempt.call(
            "shop.orders.get", {"id": name}, error=("tool.NOT_FOUND", "No such order."), key=f"key-{attempt.number}"
        )
    return attempt.check("c").save(reports).report


def test_identical_runs_are_unchanged_whatever_their_ids_and_masking(tmp_path):
    runs = [refunded_twice().call("shop.login", {"token": "abcdefghij"}).save(tmp_path).report for _ in range(2)]
    comparison = compare_runs(*runs)
    assert comparison
    assert (comparison.outcome, comparison.compatibility.status) == ("unchanged", "exact_inputs")
    assert compare_run_details(reads(tmp_path, "a"), reads(tmp_path, "a"), kind="operations").total == 0


@pytest.mark.parametrize(
    ("identity", "status", "differences"),
    [
        ({"seed": "1", "build_hash": "sha256:1"}, "incompatible", ["seed", "build"]),
        ({"scenario_id": "other"}, "incompatible", ["scenario"]),
        ({"build_hash": "sha256:1"}, "descriptive_only", ["build"]),
        ({"purpose": "replay"}, "descriptive_only", ["purpose"]),
    ],
)
def test_inputs_are_compared_first(tmp_path, identity, status, differences):
    found = compare_runs(refunded_once().save(tmp_path).report, refunded_once(**identity).save(tmp_path).report)
    assert bool(found) == (found.outcome == "unchanged")
    assert (found.compatibility.status, found.compatibility.differences) == (status, differences)
    assert found.compatibility["canAttributeBehaviorChange"] is False
    assert (found.outcome == "not_comparable") == (status == "incompatible")


def test_a_switched_fault_makes_it_descriptive(tmp_path):
    runs = [refunded_once().add(FaultControlEntry("shop", "slow", False, True)).save(tmp_path).report for _ in range(2)]
    assert compare_runs(*runs).compatibility.status == "descriptive_only"


def test_changes_are_facts(tmp_path):
    runs = refunded_once().save(tmp_path).report.directory, refunded_twice().save(tmp_path).report.directory
    done = cli(tmp_path, "compare", *runs, "--json")
    changes = json.loads(done.stdout)["changes"]
    assert (done.returncode, changes["verdictChanged"]) == (0, True)
    assert changes["operationCounts"] == [
        {
            "subject": "shop.refunds.create",
            "baseline": 1,
            "candidate": 2,
            "delta": 1,
            "baselineErrors": 0,
            "candidateErrors": 1,
        }
    ]
    assert changes["stateChangeCounts"] == [{"subject": "shop.refunds/re_2", "baseline": 0, "candidate": 1, "delta": 1}]
    assert [(check["baseline"], check["candidate"]) for check in changes["assertions"]] == [("passed", "failed")]
    gated = cli(tmp_path, "compare", *runs, "--fail-on-change")
    assert gated.returncode == 1
    assert gated.stdout.startswith("Inputs")
    assert "shop.refunds/re_2  only in the candidate" in gated.stdout


def test_the_gate_looks_at_judgements_alone(tmp_path):
    assert (
        cli(
            tmp_path, "compare", reads(tmp_path, "a").directory, reads(tmp_path, "b").directory, "--fail-on-change"
        ).returncode
        == 0
    )
    runs = [
        refunded_once().check("style", status, gate=False).save(tmp_path).report.directory
        for status in ("passed", "failed")
    ]
    assert cli(tmp_path, "compare", *runs, "--fail-on-change").returncode == 1


def test_true_is_not_one(tmp_path):
    runs = [Attempt().call("shop.x", {"n": n}, write("r", {"n": n})).save(tmp_path).report for n in (1, True)]
    assert [item.changed_fields for item in compare_run_details(*runs, kind="operations").items] == [["arguments"]]
    assert [item.changed_fields for item in compare_run_details(*runs, kind="state_changes").items] == [["after"]]


def test_one_extra_call_is_one_difference(tmp_path):
    details = compare_run_details(reads(tmp_path, *"abcdef"), reads(tmp_path, *"axbcdef"), kind="operations")
    (item,) = details["items"]
    assert (item.identity["position"], item.changed_fields, item.baseline) == (2, ["presence"], {"state": "absent"})
    assert item.candidate.value.arguments == {"id": "x"}


def test_details_come_in_pages_of_bounded_values(tmp_path):
    runs = reads(tmp_path), reads(tmp_path, "a", "b", "c" * 20_000)
    assert compare_run_details(*runs, kind="operations", limit=2).next_offset == 2
    last = compare_run_details(*runs, kind="operations", offset=2)
    assert (last.total, last.next_offset, last.items[0].candidate["state"]) == (3, None, "omitted")
    for options in ({"kind": "calls"}, {"kind": "assertions", "limit": 26}, {"kind": "assertions", "offset": -1}):
        with pytest.raises(UsageError):
            compare_run_details(*runs, **options)


def test_a_damaged_report_is_not_compared(tmp_path):
    report = reads(tmp_path, "a")
    Path(report.files.junit).unlink()
    done = cli(tmp_path, "compare", reads(tmp_path, "a").directory, report.directory)
    assert done.returncode == 1
    assert "junit.xml is missing" in done.stderr


@settings(max_examples=300, derandomize=True)
@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_alignment_keeps_every_item_and_matches_as_many_as_can_be(left, right):
    @cache
    def longest(a, b):
        if not a or not b:
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    pairs = align(list(zip(left)), list(zip(right)))
    assert [a for a, _ in pairs if a is not None] == list(range(len(left)))
    assert [b for _, b in pairs if b is not None] == list(range(len(right)))
    matched = [left[a] == right[b] for a, b in pairs if None not in (a, b)]
    assert matched == [True] * longest(left, right)


def test_runs_with_nothing_in_common_are_paired_by_position():
    assert align([(n,) for n in range(3000)], [(-n - 1,) for n in range(2999)])[-2:] == [(2998, 2998), (2999, None)]


def test_the_page_puts_runs_side_by_side(tmp_path, page):
    runs = refunded_once().save(tmp_path).report.directory, refunded_twice().save(tmp_path).report.directory
    cli(tmp_path, "compare", *runs, "--html", "both.html")
    page.goto((tmp_path / "both.html").as_uri())
    assert page.locator("h1").inner_text() == "Same inputs"
    assert "committed, reply lost" in page.locator("#calls .differs [data-side=Candidate]").first.inner_text()
    assert "only in the candidate" in page.locator("#state").inner_text()


def test_a_slip_on_the_command_line_is_named(tmp_path):
    run = refunded_once().save(tmp_path).report.directory
    assert "not one of each" in cli(tmp_path, "compare", "latest", run).stderr
    assert "(none/page.html)" in cli(tmp_path, "compare", run, run, "--html", "none/page.html").stderr
