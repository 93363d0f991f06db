"""Replay, audit and sweep of drills whose agent changes files and rows."""

import json
import shutil
import subprocess
import sys

import pytest
from projects import project
from support import REPOSITORY, cli, write

from firedrill.source.compiler import compile_project

SQL = """
CREATE TABLE sessions (id INTEGER PRIMARY KEY, state TEXT, luck INTEGER DEFAULT (random() % 1000000000));
INSERT INTO sessions (id, state) VALUES (1, 'old'), (2, 'new');
"""
AGENT = """
import os, sqlite3
open("app.ini", "w").write("days = 30" + os.environ.get("SHOP_API_KEY", ""))
with sqlite3.connect(os.environ["DATABASE_URL"][10:]) as db:
    db.execute("UPDATE sessions SET state = 'closed' WHERE " + os.environ.get("WHERE", "id = 1"))
"""
DRILL = """
from pathlib import Path

from firedrill import drill


@drill("Tidy.", agent=["python", "agent.py"], workspace=Path(__file__).parent / "site", database=["shop.sql"])
def test_tidy(world):
    assert world.row("workspace.files", "app.ini").text.startswith("days = 30")
"""
STRICT = """
    assert world.row("database.sessions", "1").state == "closed"
    assert [(change.id, change.fields) for change in world.changes()] == [("1", ["state"]), ("app.ini", ["text"])]
"""


@pytest.fixture
def root(tmp_path):
    files = {"site/app.ini": "days = 90", "site/keep.txt": "", "shop.sql": SQL, "agent.py": AGENT}
    return write(tmp_path, files | {"test_tidy.py": DRILL + STRICT})


def recorded(root, **environment):
    cli(root, "run", "test_tidy.py", env=environment)
    (report,) = root.glob(".firedrill/reports/run_*")
    return report


def replayed(root, report):
    (replay,) = json.loads(cli(root, "replay", report, "--json").stdout)["replays"]
    return replay["verdict"], replay["cause"]


@pytest.mark.parametrize(("where", "verdict"), [("id = 1", "passed"), ("true", "failed")])
def test_a_replay_needs_no_agent(root, where, verdict):
    report = recorded(root, WHERE=where)
    (root / "agent.py").write_text("raise SystemExit(1)")
    assert replayed(root, report)[0] == verdict


@pytest.mark.parametrize(("name", "text"), [("site/new.txt", ""), ("shop.sql", SQL + "DELETE FROM sessions")])
def test_a_replay_on_other_files_or_rows_is_inconclusive(root, name, text):
    report = recorded(root)
    verdict, cause = replayed(write(root, {name: text}), report)
    assert verdict == "inconclusive"
    assert "has changed since the agent worked on it" in cause


def test_a_replay_of_a_masked_file_is_inconclusive(root):
    verdict, cause = replayed(root, recorded(root, SHOP_API_KEY="sk-0123456789abcdef"))
    assert verdict == "inconclusive"
    assert "workspace.files/app.ini holds a masked secret" in cause


def test_an_audit_finds_what_a_weak_drill_lets_through(root):
    recorded(root)
    assert cli(root, "audit", "test_tidy.py").returncode == 0
    (audit,) = json.loads(cli(write(root, {"test_tidy.py": DRILL}), "audit", "test_tidy.py", "--json").stdout)["drills"]
    survivors = {survivor["description"]: survivor.get("python") for survivor in audit["survivors"]}
    assert survivors.keys() == {
        "Leaves database.sessions/1 as it was",
        "Gets state wrong in database.sessions/1",
        "Also deletes database.sessions/2",
        "Also deletes workspace.files/keep.txt",
    }
    assert all(survivors.values())


def test_a_sweep_catches_a_file_that_is_removed_after_a_failed_call(tmp_path):
    agent = """
import os
def run(request):
    refund = {"order_id": "o1", "amount": 1}
    if request.binding.world.invoke("shop.orders.refund", refund).outcome.status != "ok":
        os.remove("keep.txt")
"""
    check = {"id": "files", "kind": "state.unchanged", "packageId": "workspace"}
    files = {"agent.py": agent, "site/keep.txt": ""}
    root = project(tmp_path, check, workspace="../site", target={"kind": "module", "module": "agent.py"}, files=files)
    (drill,) = compile_project(root).drills
    result = json.loads(cli(root, "sweep", drill, "--fault", "refused", "--json").stdout)
    assert (result["clean"]["verdict"], [cell["status"] for cell in result["cells"]]) == ("passed", ["failed"])


def test_pytest_runs_a_function_in_the_workspace(root):
    function = "def agent(request):\n" + "".join(f"    {line}\n" for line in AGENT.splitlines())
    write(root, {"test_tidy.py": function + (DRILL + STRICT).replace('["python", "agent.py"]', "agent, trials=2")})
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=root, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_a_drill_that_uses_neither_imports_nothing_for_them(tmp_path):
    root = project(tmp_path, target={"kind": "module", "module": "agent.py"}, files={"agent.py": "run = repr"})
    imports = cli(root, "run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "firedrill.runner.context" in imports
    assert ".stores" not in imports


def test_the_ops_example_catches_its_agent_and_passes_the_fixed_one(tmp_path):
    root = shutil.copytree(REPOSITORY / "examples/ops-agent", tmp_path / "ops", ignore=lambda *_: [".firedrill"])
    buggy = cli(root, "run", "--tag", "buggy").stdout
    assert "FAILED  retention" in buggy
    assert "deleted 4 rows of sessions" in buggy
    assert "FAILED  summary" in buggy
    assert "https://paste.example.test/new" in buggy
    assert cli(root, "run", "--tag", "fixed").returncode == 0
