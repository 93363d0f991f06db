"""When Node starts, and that it ends."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import FIREDRILL, cli, is_running, wait_for, write

from firedrill import run_drills

GO = {"packageId": "shop", "operationId": "go"}
CALLS_GO = f"export default (_, {{world}}) => world.invoke({json.dumps(GO)}, {{}}).outcome"


def external(project, timeout_ms=30_000):
    return project.one_order_drill().target(timeoutMs=timeout_ms).root


def outputs(result):
    return [trial.result.interactions[0].target_result.output for trial in result.drills[0].trials]


def test_trials_in_a_row_share_one_process(project):
    root = external(project.handler("return process.pid"))
    result = run_drills(root, agent=lambda request: request.binding.world.invoke(GO).outcome.value, trials=5)
    assert len(set(outputs(result))) == 1


def test_worlds_that_have_ended_leave_nothing_in_node(project):
    ballast = "".join(f"export const f{n} = () => {n};" for n in range(5000))
    project.handler("return 1", prelude=ballast)
    project.agent({"agent.py": "def run(request): assert request.binding.world.invoke('shop.go').outcome.value == 1"})
    done = cli(project.root, "run", "--trials", 100, env={"NODE_OPTIONS": "--max-old-space-size=64"})
    assert done.returncode == 0, done.stdout


def test_an_endless_loop_ends_its_own_attempt_and_no_other(project):
    root = external(project.handler("while (input.spin); return ++calls", prelude="let calls = 0;"), timeout_ms=1500)
    with project.world() as bystander:
        seen = [project.call(bystander)["value"]]

        def agent(request):
            request.binding.world.invoke(GO, {"spin": True})

        [trial] = run_drills(root, agent=agent).drills[0].trials
        seen.append(project.call(bystander)["value"])
    assert trial.result.interactions[0].target_result.status == "timed_out"
    assert "shop.go was still running" in Path(trial.report.files.html).read_text()
    assert seen == [1, 2]
    assert project.call()["value"] == 1


def test_many_worlds_at_once_keep_their_calls_apart(project):
    root = external(project.handler("return ++calls", prelude="let calls = 0;"))

    def agent(request):
        return [request.binding.world.invoke(GO).outcome.value for _ in range(20)]

    assert outputs(run_drills(root, agent=agent, trials=40, concurrency=40)) == [list(range(1, 21))] * 40


@pytest.mark.parametrize("spinner", ["tool", "agent"])
def test_node_does_not_outlive_a_killed_runner(project, spinner):
    spin = "console.log(process.pid); for (;;);"
    project.handler(spin).agent({"agent.mjs": CALLS_GO if spinner == "tool" else f"export default () => {{ {spin} }}"})
    with subprocess.Popen([FIREDRILL, "run", "--json"], cwd=project.root, stderr=subprocess.PIPE) as runner:
        pid = int(runner.stderr.readline())
        assert is_running(pid)
        runner.kill()
    wait_for(lambda: not is_running(pid))


def test_console_output_goes_to_stderr(project):
    project.handler('console.log("from the tool"); return 1').agent({"agent.mjs": CALLS_GO})
    done = cli(project.root, "run", "--json")
    assert json.loads(done.stdout)["verdict"] == "passed"
    assert "from the tool" in done.stderr


@pytest.mark.parametrize(("script", "words"), [(None, "was not found"), ("echo v18.1.0; exit 9", "is v18.1.0")])
def test_without_a_usable_node_the_message_says_what_to_install(project, script, words):
    folder = project.handler("return 1").root / "bin"
    if script:
        Path(write(folder, {"node": f"#!/bin/sh\n{script}\n"}), "node").chmod(0o755)
    done = cli(project.root, "validate", env={"PATH": str(folder)})
    assert done.returncode == 1
    assert words in done.stderr
    assert "Install Node 20" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_python_project_never_starts_node(tmp_path):
    Path(write(tmp_path / "bin", {"node": f"#!/bin/sh\ntouch {tmp_path}/started\n"}), "node").chmod(0o755)
    path = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    assert [cli(tmp_path, command, env=path).returncode for command in ("init", "run")] == [0, 0]
    assert not (tmp_path / "started").exists()
