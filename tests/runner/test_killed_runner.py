"""An attempt whose runner was killed is reported by whatever next looks at the results."""

import pytest
from support import cli, write

from firedrill import start_inspector, verify_report


@pytest.mark.parametrize(
    "look", [lambda root: start_inspector(root).close(), lambda root: cli(root, "clean", "--keep", 5)]
)
def test_it_is_reported_with_its_calls_and_no_verdict(project, look):
    dying = (
        project / "agent.py"
    ).read_text() + "    import os, time\n    os.kill(os.getppid(), 9)\n    time.sleep(60)\n"
    assert cli(write(project, {"agent.py": dying})).returncode == -9
    look(project)
    (folder,) = project.glob(".firedrill/reports/run_*")
    run = verify_report(folder).result
    assert (run.status, run.verdict, run.budget_usage.tool_calls.attempted) == ("cancelled", None, 1)
    assert folder.name in (folder.parent / "index.html").read_text()
