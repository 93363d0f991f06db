import json
import shutil
import xml.etree.ElementTree as ET

import pytest
from recordings import command, refunded_once, refunded_twice
from support import cli

from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.results import Shard
from firedrill.reports.summary.index import write_index


def shard(root, number, attempt, total=2):
    attempt.identity["command_id"] = f"command_{attempt.number}"
    folder = root / f"shard-{number}"
    result = command(folder, saved := attempt.save(folder))
    result.selection.shard = Shard(number - 1, total)
    write_index(folder, result)
    return folder / saved.result.identity.run_id


def merge(root, *folders):
    done = cli(root, "report", "merge", *folders, "--output", "all", "--json")
    answer, junit = json.loads(done.stdout), ET.parse(root / "all" / "junit.xml").getroot()
    is_green = junit.get("failures") == junit.get("errors") == "0"
    assert is_green == (done.returncode == 0) == (answer["verdict"] == "passed")
    return answer, [suite.get("name") for suite in junit]


@pytest.mark.parametrize(("second", "verdict"), [(refunded_once, "passed"), (refunded_twice, "failed")])
def test_shards_become_one_command(tmp_path, second, verdict):
    shard(tmp_path, 1, refunded_twice("a"))  # an older command, which is only history
    bundles = shard(tmp_path, 1, refunded_once("a")), shard(tmp_path, 2, second("b"))
    for _ in range(2):
        answer, suites = merge(tmp_path, "shard-1", "shard-2")
        assert (answer["verdict"], answer["runs"], suites) == (verdict, 2, ["a", "b"])
    assert all(verify_report(tmp_path / "all" / bundle.name) for bundle in bundles)
    assert "of 2 drills passed" in (tmp_path / "all" / "index.html").read_text()


def test_a_missing_shard_is_no_pass(tmp_path):
    shard(tmp_path, 2, refunded_once("a"), total=3)
    answer, _ = merge(tmp_path, "shard-2")
    assert (answer["verdict"], answer["gaps"]) == ("inconclusive", ["Missing shards: 1, 3 of 3."])


def test_a_killed_shard_is_no_pass(tmp_path):
    refunded_once().save(tmp_path / "killed")
    assert merge(tmp_path, "killed")[0]["verdict"] == "inconclusive"


def test_an_older_pass_does_not_stand_in_for_a_lost_failure(tmp_path):
    shard(tmp_path, 1, refunded_once(), total=1)
    shutil.rmtree(shard(tmp_path, 1, refunded_twice(), total=1))
    assert merge(tmp_path, "shard-1")[0]["verdict"] == "failed"


def test_bad_input_is_refused_before_anything_is_written(tmp_path):
    shard(tmp_path, 1, refunded_once("a"))
    shard(tmp_path, 2, refunded_once("a"))
    (shard(tmp_path, 3, refunded_once("b")) / "run.json").write_text("{}")
    for other, code, told in (
        ("shard-2", 2, "not shards of one run"),
        ("shard-3", 1, "run.json"),
        ("none", 2, "not a folder"),
    ):
        done = cli(tmp_path, "report", "merge", "shard-1", other, "--output", "all")
        assert done.returncode == code
        assert told in done.stderr
    assert not (tmp_path / "all").exists()
