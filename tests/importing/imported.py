"""A project to import into, and a way to act in its world."""

import json
import subprocess
import sys

from support import REPOSITORY, Project, cli

from firedrill import run_drills


def empty_project(root):
    return Project(root).start(file="world.yaml", actors=[]).root


def imported(root, *words, env=None):
    """Import, and add two drills: `free` holds whatever is done, and `untouched` only if nothing changes."""
    done = cli(empty_project(root), "tool", "import", "--json", *words, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    id = result["toolId"]
    few = {"kind": "operation.count", "operation": f"{id}.{result['operations'][0]['id']}"}
    few["comparison"] = {"operator": "less_than", "value": 100}
    project = Project(root).start(file="world.yaml", actors=[{"id": "agent", "grants": [f"{id}.*"]}])
    project.target(bindings=["direct", "http", "mcp"], timeoutMs=60_000)
    project.drill(few | {"id": "few"}, id="free", actorId="agent")
    if any("table" in operation for operation in result["operations"]):
        project.drill({"id": "same", "kind": "state.unchanged"}, id="untouched", actorId="agent")
    return result


def act(root, action, drill="free"):
    """Run `action(binding)` as the agent, and return the attempt's run. Its own assertions fail the test."""
    raised = []

    def agent(request):
        try:
            action(request.binding)
        except Exception as error:
            raised.append(error)

    result = run_drills(root, drill=drill, agent=agent)
    if raised:
        raise raised[0]
    return result.drills[0].trials[0].result


def roles(result):
    return {operation["id"]: operation["does"] for operation in result["operations"]}


def assert_lints(path):
    """Under ruff's defaults, and under this repository's wider rules."""
    for rules in (["--isolated"], ["--config", REPOSITORY / "pyproject.toml"]):
        command = [sys.executable, "-m", "ruff", "check", "--no-cache", *rules, path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
