import json
import os
import time
from pathlib import Path

import pytest
from support import cli, write

from firedrill import World, run_drills
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.summary.history import read_history


def run_anew(project, **options):
    """Run on a build that no earlier run had."""
    world = project / "firedrill" / "world.yaml"
    world.write_text(world.read_text().replace("id: example-shop", "id: example-shop-x"))
    return run_drills(project, **options)


def clean(project, *words):
    return json.loads(cli(project, "clean", "--json", *words).stdout)


def builds(project):
    return {f"sha256:{folder.name}" for folder in (project / ".firedrill" / "builds").iterdir()}


def test_the_newest_runs_stay_with_the_builds_that_they_need(project):
    old, new = run_anew(project), run_anew(project, trials=3)
    planned = clean(project, "--keep", 2, "--dry-run")
    assert (len(planned["runs"]), planned["builds"], len(builds(project))) == (2, [old.build_hash], 2)
    assert clean(project, "--keep", 2) == planned | {"dryRun": False}
    assert builds(project) == {new.build_hash}
    assert [Path(trial.world_file_path).exists() for trial in new.drills[0].trials] == [False, True, True]
    assert verify_report(new.drills[0].trials[2].report).result.verdict == "passed"
    for name in ("index.html", "history.jsonl"):
        assert not any(run_id in (project / ".firedrill" / "reports" / name).read_text() for run_id in planned["runs"])
    assert run_drills(project, build_hash=new.build_hash).verdict == "passed"


def test_age_removes_old_runs_and_old_builds_that_never_ran(project):
    ran = run_anew(project).build_hash
    (project / "firedrill" / "world.yaml").write_text(
        (project / "firedrill" / "world.yaml").read_text() + "title: Pinned\n"
    )
    pinned = json.loads(cli(project, "build", "--json").stdout)["buildHash"]
    for folder in (project / ".firedrill" / "builds").iterdir():
        os.utime(folder, (time.time() - 7200,) * 2)
    assert clean(project, "--keep", 1)["builds"] == []
    assert (clean(project, "--older-than", "1h")["builds"], builds(project)) == ([pinned], {ran})
    assert clean(project, "--older-than", "0s", "--keep", 1)["runs"] == []
    assert clean(project, "--older-than", "0s")["builds"] == [ran]


def test_what_a_killed_command_left_half_written_goes_once_it_is_stale(project):
    reports = write(project / ".firedrill" / "reports", {".run_1.ab.tmp/run.json": "", ".run_2.cd.tmp/run.json": ""})
    os.utime(reports / ".run_1.ab.tmp", (0, 0))
    clean(project, "--keep", 5)
    assert [path.name for path in reports.iterdir()] == [".run_2.cd.tmp"]


def test_the_builds_of_another_release_are_left_alone(project):
    write(project / ".firedrill" / "builds", {f"{'a' * 64}/build.json": '{"buildHash": "sha256:a"}'})
    assert clean(project, "--older-than", "0s")["builds"] == []


def test_a_retry_never_outlives_the_failure_before_it(project):
    (project / "firedrill" / "example_agent.py").write_text("def run(request):\n    raise ValueError\n")
    run_drills(project, trials=2, retries=1)
    clean(project, "--keep", 1)
    assert [(run.trial, run.attempt) for run in read_history(project / ".firedrill" / "reports").runs] == [
        (2, 1),
        (2, 2),
    ]


def test_runs_reported_elsewhere_or_still_going_keep_their_builds(project):
    elsewhere = run_anew(project, report_directory="elsewhere").build_hash
    seen = []
    going = run_anew(project, hooks={"attempt_started": lambda _: seen.append(clean(project, "--older-than", "0s"))})
    assert (seen[0]["builds"], builds(project)) == ([], {elsewhere, going.build_hash})
    assert clean(project, "--keep", 0, "--report-dir", "elsewhere")["builds"] == [elsewhere]


@pytest.mark.parametrize("words", [(), ("--older-than", "30"), ("--keep", "-1")])
def test_it_removes_nothing_without_a_clear_rule(project, words):
    assert cli(project, "clean", *words).returncode == 2


def test_standalone_worlds_and_the_runs_of_tool_tests_go_too_but_not_an_open_world(project):
    place = ".firedrill/tool-tests/shop"
    tested = run_anew(project, trials=2, run_directory=f"{place}/runs", report_directory=f"{place}/reports")
    run_drills(project)
    with World.from_project(project) as closed:
        closed.advance_time(1000)
    os.utime(closed.world_file_path, (0, 0))
    with World.from_project(project):
        cleaned = clean(project, "--keep", 1)
        assert (len(cleaned["runs"]), len(cleaned["worlds"])) == (1, 1)
        assert [Path(trial.world_file_path).exists() for trial in tested.drills[0].trials] == [False, True]
        cleaned = clean(project, "--keep", 0)
        assert (len(cleaned["runs"]), cleaned["worlds"], builds(project)) == (2, [], {tested.build_hash})
