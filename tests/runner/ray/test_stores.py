from support import Project

from firedrill import run_drills

AGENT = """
import os, sqlite3

def run(request):
    os.remove(".hidden")
    with sqlite3.connect(os.environ["DATABASE_URL"].removeprefix("sqlite:///")) as database:
        assert database.execute("DELETE FROM t").rowcount == 1
"""


def test_each_attempt_on_a_cluster_gets_its_files_and_its_database(tmp_path, head):
    project = Project(tmp_path).start().target(kind="module", module="agent.py")
    project.files({"agent.py": AGENT, "site/.hidden": "", "t.sql": "CREATE TABLE t AS SELECT 1 AS id"})
    project.drill({"id": "same", "kind": "state.unchanged"}, workspace="../site", database="../t.sql")
    trials = run_drills(tmp_path, engine="ray", ray_address=head, trials=3, concurrency=3).drills[0].trials
    tables = [[change.table for change in trial.world.changes()] for trial in trials]
    assert tables == [["database.t", "workspace.files"]] * 3
    assert {trial.verdict for trial in trials} == {"failed"}
