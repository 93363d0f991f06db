"""Each command on a drill in Python, in a test file and in a project."""

import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import httpx
import pytest
from python_drills import AGENT, write_project_file, write_test_file
from support import FIREDRILL, cli, write

from firedrill import World, run_drills, start_inspector

CARELESS = {"CARELESS": "1"}


@pytest.fixture(params=[write_test_file, write_project_file])
def file(request, tmp_path):
    return request.param(tmp_path)


def verdicts(done):
    return {drill["drillId"]: drill["verdict"] for drill in json.loads(done.stdout)["drills"]}


def reproduce(root, output):
    return cli(root, *shlex.split(re.search(r"Reproduce  firedrill (.*)", output)[1]), env=CARELESS)


def test_a_failure_is_reported_and_reproduced_and_replayed(tmp_path, file):
    done = cli(tmp_path, "run", file, "--retries", 1, env=CARELESS)
    assert done.returncode == 1
    assert "PASSED  refunds\n" in done.stdout
    assert "found 2 == 1" in done.stdout
    assert len(list(tmp_path.glob(".firedrill/reports/run_*"))) == 3
    assert "<failure" in (tmp_path / ".firedrill/reports/junit.xml").read_text()
    assert "found 2 == 1" in reproduce(tmp_path / Path(file).parent, done.stdout).stdout
    run_id = re.search(r"run_\w+", done.stdout)[0]
    assert cli(tmp_path, "report", "verify", run_id).returncode == 0
    assert "found 2 == 1" in cli(tmp_path, "replay", run_id).stdout
    write(tmp_path, {file: (tmp_path / file).read_text().replace("== 1\n", "== 2\n")})
    assert cli(tmp_path, "replay", run_id).returncode == 0


def test_selection(tmp_path, file):
    assert verdicts(cli(tmp_path, "run", f"{file}::refunds_once", "--json")) == {"refunds_once": "passed"}
    tagged = cli(tmp_path, "run", file, "--tag", "smoke", "--trials", 3, "--concurrency", 3, "--json")
    assert [(one["drillId"], one["passed"]) for one in json.loads(tagged.stdout)["drills"]] == [("refunds", 3)]
    shards = [verdicts(cli(tmp_path, "run", file, "--shard", f"{n}/2", "--json")) for n in (1, 2)]
    assert sorted([*shards[0], *shards[1]]) == ["refunds", "refunds_once"]
    assert 'Did you mean "refunds"?' in cli(tmp_path, "run", f"{file}::refund").stderr
    assert f'Did you mean "{Path(file).name}"?' in cli(tmp_path, "run", file.replace("refunds", "refund")).stderr


def test_sweep_and_audit(tmp_path, file):
    swept = cli(tmp_path, "sweep", f"{file}::refunds", "--fault", "lost-reply", env=CARELESS)
    assert swept.returncode == 1
    assert f"such as {file}::refunds." in cli(tmp_path, "sweep", file).stderr
    assert "[1500, 1500]" in reproduce(tmp_path, swept.stdout).stdout
    assert cli(tmp_path, "sweep", f"{file}::refunds", "--fault", "lost-reply").returncode == 0
    assert cli(tmp_path, "run", file).returncode == 0
    audited = cli(tmp_path, "audit", file).stdout
    assert "Gets amount wrong" not in audited.partition("FAILED  refunds_once")[0]
    assert "Still passes: Gets amount wrong" in audited.partition("FAILED  refunds_once")[2]


def test_watch(tmp_path, file):
    command = [FIREDRILL, "run", f"{file}::refunds", "--watch", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watching:
        try:
            assert json.loads(watching.stdout.readline())["exitCode"] == 0
            write(tmp_path, {"shop_agent.py": AGENT.replace("1500", "150")})
            assert json.loads(watching.stdout.readline())["exitCode"] == 1
        finally:
            watching.send_signal(signal.SIGINT)


def test_the_sdk_and_the_inspector(tmp_path, file):
    assert run_drills(tmp_path, drill=f"{file}::refunds").verdict == "passed"
    with start_inspector(tmp_path, file=file) as inspector, httpx.Client(follow_redirects=True) as browser:
        browser.get(inspector.url)
        page = browser.get(httpx.URL(inspector.url).copy_with(path="/drills/refunds", query=None)).text
    assert "Refunds what was asked." in page
    assert file in page


def test_without_a_project_a_bare_command_points_to_the_test_file(tmp_path):
    assert f"firedrill run {write_test_file(tmp_path)}" in cli(tmp_path).stderr


@pytest.mark.parametrize("flags", [["--engine", "ray"], ["--server", "http://127.0.0.1:1"]])
def test_ray_and_a_server_say_what_to_change_in_a_test_file(tmp_path, flags):
    done = cli(tmp_path, "run", write_test_file(tmp_path), *flags)
    assert done.returncode == 2
    assert '*_drill.py file in the source folder of a project, with agent="module:function"' in done.stderr


PROGRAM = """
import json, os, sys, urllib.request
assert sys.argv[1] == "Task: " + sys.stdin.read().strip() == "Task: Refund $15."
body = json.dumps({"arguments": {"charge": "ch_1041", "amount": int(os.environ["CENTS"])}}).encode()
headers = {"Authorization": "Bearer " + os.environ["FIREDRILL_HTTP_TOKEN"], "Content-Type": "application/json"}
url = os.environ["FIREDRILL_HTTP_URL"] + "/v1/operations/stripe/refunds.create"
urllib.request.urlopen(urllib.request.Request(url, body, headers))
print("Done, in plain text.")
"""
COMMAND_DRILL = """
from firedrill import drill

@drill("Refund $15.", agent=["python", "program.py", "Task: {task}"], tools=["stripe"])
def test_program(world):
    assert world.row("stripe.charges", "ch_1041").amount_refunded == 1500
    assert world.replies == ["Done, in plain text."]
"""


def test_a_command_is_an_ordinary_program(tmp_path):
    write(tmp_path, {"program.py": PROGRAM, "test_it.py": COMMAND_DRILL})
    done = cli(tmp_path, "run", "test_it.py", env={"CENTS": "1500"})
    assert done.returncode == 0, done.stdout


def test_a_project_without_a_world_file_can_be_served_and_can_grow(tmp_path):
    cli(tmp_path, "init", "--python")
    with World.from_project(tmp_path) as world, world.listen() as binding:
        assert binding.actor_id == "agent"
    assert cli(tmp_path, "tool", "create", "mail").returncode == 0
    assert not list(tmp_path.rglob("*.yaml"))
    assert cli(tmp_path, "tool", "add", "stripe").returncode == 0
    plan = cli(tmp_path, "plan").stdout
    assert "stripe.charges" in plan
    assert "mail.*, shop.*, stripe.*" in plan
    assert cli(tmp_path).returncode == 0


def test_ci_runs_a_projects_python_drills_beside_its_tests(tmp_path):
    write_project_file(write(tmp_path, {"test_other.py": ""}))
    assert "python -m pytest --firedrill" in cli(tmp_path, "ci", "describe", "--from", "git+https://a.test/b").stdout
