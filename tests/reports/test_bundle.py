import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import Attempt, command, refunded_once, refunded_twice, write
from support import REPOSITORY

from firedrill.model.errors import problem
from firedrill.model.manifest import Manifest
from firedrill.model.run import Diff
from firedrill.model.values import brief
from firedrill.reports.bundles.reading import read_entries, read_run
from firedrill.reports.bundles.retained import RetainedWorld, retain
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.comparison.api import ComparedReports
from firedrill.reports.comparison.page import ComparePage
from firedrill.reports.files import PIECE_BYTES
from firedrill.reports.results import failures_text
from firedrill.reports.summary.history import read_history, save_run
from firedrill.reports.summary.index import write_index

SECRET = "hunter2-correct-horse"


def everything(reports, saved):
    """Every byte that is written or printed about an attempt."""
    result = command(reports, saved)
    write_index(reports, result)
    files = [path.read_text(errors="replace") for path in reports.rglob("*") if path.is_file()]
    verify_report(saved.report)
    return "\n".join([*files, failures_text(result)])


def tool_with(properties):
    schema = {"type": "object", "properties": {"card": {"type": "object", "properties": properties}}}
    operation = {"id": "pay", "inputSchema": schema, "outputSchema": {}, "idempotency": "none", "fidelity": "stateful"}
    fields = {"id": "shop", "version": "1.0.0", "engine": "*", "capabilities": [], "operations": [operation]}
    return [msgspec.convert({"schemaVersion": 1, **fields}, Manifest)]


def test_report_json_holds_the_run_and_its_evidence(tmp_path):
    saved = refunded_twice().save(tmp_path, tools=tool_with({}))
    report, files = json.loads(Path(saved.report.files.json).read_text()), saved.report.files
    assert report["run"] == json.loads(Path(files.run).read_text()) == saved.result.to_dict()
    assert report["evidence"] == [json.loads(line) for line in Path(files.evidence).read_text().splitlines()]
    assert report["tools"][0]["operations"] == [{"id": "pay", "fidelity": "stateful"}]
    assert saved.report.manifest["redaction"]["applied"] is False


def test_a_secret_is_masked_wherever_it_turns_up(tmp_path):
    log = tmp_path / "log.txt"
    log.write_text(f"logged in with {SECRET}\n")
    attempt = Attempt().call("shop.login", {"user": {"apiKey": SECRET}}, key=f"key-{SECRET}")
    attempt.call("shop.note", {"text": f"is {SECRET}!"}, write(SECRET, {SECRET: 1})).attach(log, "text/plain")
    attempt.check("leak", "failed", f"found {SECRET}", SECRET)
    error = problem("target.FAILED", f"bad {SECRET}", details={"traceback": SECRET})
    saved = attempt.save(tmp_path / "r", reply=SECRET, stderr=SECRET, error=error, task=SECRET, reproduce=SECRET)
    assert SECRET not in everything(tmp_path / "r", saved)
    assert Path(saved.report.attachments[0].path).read_text() == "logged in with [REDACTED]\n"
    assert saved.result.interactions[0].target_result.output == SECRET, "the caller's run is left as it was"
    assert saved.result.files[0].bytes == log.stat().st_size


@pytest.mark.parametrize("password", ["password", "operator", "packageId", "namespace", "operation", "state.count"])
def test_a_password_that_is_one_of_our_own_words_breaks_nothing(tmp_path, password):
    place = {"subject": "operation", "operations": [{"packageId": "shop", "operationId": "x"}]}
    attempt = refunded_twice().call("shop.login", {"password": password})
    saved = attempt.check("c", "failed", location=place, evidence_sequences=[]).save(tmp_path)
    assert "found 2" in everything(tmp_path, saved)
    assert read_entries(saved.report.directory)[-2].invocation.arguments == {"password": "[REDACTED]"}


def test_names_alone_never_mask_numbers_booleans_or_null(tmp_path):
    arguments = {"token_count": 12, "secret": False, "password": None, "cookie": {"a": 1}, "keyboard": "qwertyuiop"}
    saved = Attempt().call("shop.x", arguments).save(tmp_path)
    assert read_entries(saved.report.directory)[1].invocation.arguments == arguments | {"cookie": "[REDACTED]"}


@pytest.mark.parametrize(
    "mark", [{"writeOnly": True}, {"x-firedrill-sensitive": True}, {"anyOf": [{"format": "password"}]}]
)
def test_a_schema_can_mark_any_field(tmp_path, mark):
    arguments = {"card": {"pin": 90210417}}
    attempt = Attempt().call("shop.pay", arguments).check("paid", "failed", f"found {brief(arguments)}", arguments)
    assert "90210417" not in everything(tmp_path, attempt.save(tmp_path, tools=tool_with({"pin": mark})))


@pytest.mark.parametrize("value", ["zq9x", "zq9x" * 100, 'zq9x"quoted"zq9x'])
def test_a_check_on_a_sensitive_path_shows_neither_value(tmp_path, value):
    place = {"subject": "state", "packageId": "shop", "namespace": "users", "rowId": "u", "path": ["auth", "password"]}
    expected, message = {"operator": "equals", "value": "jw7k"}, f'expected "jw7k", found {brief(value)}'
    attempt = Attempt().check("kept", "failed", message, value, kind="state.value", location=place, expected=expected)
    written = everything(tmp_path, attempt.save(tmp_path))
    assert "zq9x" not in written
    assert "jw7k" not in written


def test_short_secrets_in_filters_and_in_the_reproduce_call_are_masked(tmp_path):
    having = [{"path": ["password"], "comparison": {"operator": "equals", "value": "zq9x"}}]
    attempt = Attempt().check("c", "failed", 'with password "zq9x"', diff=Diff("equals", False, {"having": having}))
    setup = {"value": {"password": "jw7k"}}
    written = everything(tmp_path, attempt.save(tmp_path, setup=setup, reproduce=f"run_drills(setup={setup!r})"))
    assert "zq9x" not in written
    assert "jw7k" not in written


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 80), st.text("ab é\\\"'\n", max_size=5))
def test_any_number_of_secrets_is_masked_inside_other_text(tmp_path_factory, count, around):
    secrets, attempt, reports = (
        [f"zq9x-{n}-{'k' * (4 + n % 5)}" for n in range(count)],
        Attempt(),
        tmp_path_factory.mktemp("r"),
    )
    for secret in secrets:
        attempt.call("shop.x", {"token": secret})
    saved = attempt.save(reports, reply=around.join(["", *secrets, ""]))
    assert read_run(saved.report.directory).interactions[0].target_result.output == around.join(
        ["", *["[REDACTED]"] * count, ""]
    )


@pytest.mark.parametrize("limit", [100, 3000, 12_000])
def test_a_full_disk_leaves_no_part_of_a_bundle(tmp_path, limit):
    program = f"""
import resource, pathlib, recordings
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
recordings.refunded_twice().save(pathlib.Path({str(tmp_path)!r}))"""
    done = subprocess.run([sys.executable, "-Bc", program], cwd=REPOSITORY / "tests", capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_bundle_is_never_overwritten(tmp_path):
    attempt = refunded_once()
    saved = attempt.save(tmp_path, reply="first")
    with pytest.raises(OSError):
        attempt.save(tmp_path, reply="second")
    assert verify_report(saved.report).result.interactions[0].target_result.output == "first"


def test_many_threads_write_at_once(tmp_path):
    recordings = [refunded_twice().recording() for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda recording: save_run(tmp_path, recording), recordings))
    assert {verify_report(report).manifest.run_id for report in reports} == {
        r.run_id for r in read_history(tmp_path).runs
    }
    assert len((tmp_path / "history.jsonl").read_text().split("\n")) == 41


def test_masked_values_are_never_said_to_be_the_same(tmp_path):
    def reset(*passwords):
        attempt = Attempt()
        for old, new in pairwise(passwords):
            attempt.call("shop.reset", {"password": new}, write("ann", {"password": new}, {"password": old}))
        return attempt.save(tmp_path, state_hash=f"sha256:{passwords[-1]}").report

    page = Path((report := reset("a", "b", "c")).files.html).read_text().partition("<main")[2]
    assert "masked field" in page
    assert [claim for claim in ("unchanged", "as it began", "repeats #") if claim in page] == []
    for last, told in (("c", "none differ"), ("d", "differ in masked values")):
        assert f"Rows       {told}" in ComparePage(ComparedReports(report, reset("a", "b", last))).text()


def test_evidence_of_many_pieces_is_saved_whole_and_masked_to_its_end(tmp_path):
    attempt = Attempt().call("shop.note", {"text": f'say "{SECRET}"'})
    for number in range(600):
        attempt.call("shop.note", {"text": f"{number:01000}"})
    attempt.call("shop.login", {"password": SECRET})
    recording = attempt.recording()
    assert len(recording.evidence) > 3 * PIECE_BYTES
    retain(world := tmp_path / "world.sqlite", recording.run, recording.evidence, [])
    assert RetainedWorld(world).evidence == attempt.entries
    saved = attempt.save(reports := tmp_path / "reports")
    assert SECRET not in everything(reports, saved)
    assert len(json.loads(Path(saved.report.files.json).read_text())["evidence"]) == len(attempt.entries)
