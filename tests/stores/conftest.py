import textwrap
from functools import partial

import pytest
from support import Project

from firedrill import run_drills

UNCHANGED = {"id": "unchanged", "kind": "state.unchanged"}


class StoreProject(Project):
    """A project with no Tool, whose one drill `work` has a workspace or a database."""

    def uses(self, *checks, **stores):
        return self.start().target().drill(*(checks or [UNCHANGED]), **stores)

    def program(self, code, **fields):
        """Make the agent a Python command."""
        command = {"kind": "command", "executable": "python", "arguments": ["agent.py"], "bindings": ["http"]}
        return self.files({"agent.py": textwrap.dedent(code)}).target(**command | fields)

    def attempts(self, agent=None, **options):
        result = run_drills(self.root, agent=agent and partial(_call, agent), **options)
        return [trial.attempts[-1] for drill in result.drills for trial in drill.trials]

    def attempt(self, agent=None, **options):
        (attempt,) = self.attempts(agent, **options)
        return attempt

    def changes(self, agent):
        """Run the agent, and return each changed row as it was left, by `table/id`."""
        attempt = self.attempt(agent)
        assert attempt.run.interactions[-1].target_result.error is None
        return {f"{change.table}/{change.id}": change.after for change in attempt.world.changes()}


def _call(agent, request):
    agent()


@pytest.fixture
def site(tmp_path):
    return StoreProject(tmp_path / "project")
