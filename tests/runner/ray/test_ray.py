import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from projects import module_project
from python_drills import PROJECT_FILE, write_project_file
from support import FIREDRILL, Project, cli, require_program, wait_for, write

from firedrill import FiredrillError, UsageError, run_drills, verify_report
from firedrill.reports.bundles.reading import read_run
from firedrill.reports.summary.history import read_history

KEY = "sk-cluster-0123456789"

TOOL = """
from firedrill import Context, Tool

tool = Tool("shop")
sums = tool.table("sums", dict[str, int])


@tool.operation("add")
def add(ctx: Context, amount: int) -> dict[str, int]:
    sums.put(ctx, "sum", row := {"amount": amount, "luck": ctx.random.next_integer(0, 1000)})
    return row
"""

MODULE = """
import os, pathlib, time

from helpers.amounts import AMOUNT


def run(request):
    request.binding.world.invoke("shop.add", {"amount": AMOUNT})
    if folder := request.task.input.get("gate"):
        node = os.environ.get("NODE", "local")
        pathlib.Path(folder, node).write_text(str(os.getpid()))
        while not pathlib.Path(folder, "open").exists():
            time.sleep(0.05)
"""

COMMAND = """#!/usr/bin/env python
import json, os, sys, urllib.request

call = urllib.request.Request(
    os.environ["FIREDRILL_HTTP_URL"] + "/v1/operations/shop/add",
    json.dumps({"arguments": {"amount": 5}}).encode(),
    {"authorization": "Bearer " + os.environ["FIREDRILL_HTTP_TOKEN"], "content-type": "application/json"},
)
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(call)
print(os.environ["KEY"], file=sys.stderr)
print(json.dumps({"key": os.environ["KEY"], "length": len(os.environ["KEY"])}))
"""


def drill(name, target, *, amount=5, task_input=None, **more):
    value = {"kind": "state.value", "packageId": "shop", "namespace": "sums", "rowId": "sum", "path": ["amount"]}
    check = {"id": "added", **value, "comparison": {"operator": "equals", "value": amount}}
    task = {"instruction": "Add five.", "input": task_input or {}}
    fields = {"id": name, "targetId": target, "actorId": "clerk", "task": task, "assertions": [check]}
    return {f"firedrill/{name}.drill.json": fields | more}


def target(name, binding="direct", **fields):
    fields = {"id": name, "kind": name, "bindings": [binding], "timeoutMs": 60_000, **fields}
    return {f"firedrill/{name}.target.json": {"target": fields}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPPED", KEY)  # after the nodes started, and under a name that is not sensitive
    root = write(
        tmp_path / "project",
        {
            "firedrill.json": {"world": "world.json"},
            "firedrill/world.json": {"id": "shop", "actors": [{"id": "clerk", "grants": ["shop.*"]}]},
            "firedrill/shop_tool.py": TOOL,
            "agent.py": MODULE,
            "helpers/amounts.py": "AMOUNT = 5",
            "bin/agent": COMMAND,
            ".env": "private",
        }
        | target("module", module="agent.py")
        | target("command", "http", executable="./bin/agent", environmentFromHost={"KEY": "MAPPED"})
        | target("external")
        | drill("module", "module")
        | drill("wrong", "module", amount=6)
        | drill("command", "command")
        | drill("external", "external"),
    )
    (root / "bin/agent").chmod(0o755)
    return root


@pytest.fixture
def gate(project, tmp_path):
    """The agent of the drill `gated` writes its node's name here, then waits for the file `open`."""
    (folder := tmp_path / "gate").mkdir()
    write(project, drill("gated", "module", task_input={"gate": str(folder)}))
    yield folder
    (folder / "open").touch()


def trials(result):
    return [trial for drill in result.drills for trial in drill.trials]


def essence(result):
    runs = [trial.result for trial in trials(result)]
    return [(run.identity.drill_id, run.verdict, run.trajectory_hash, run.state_hash) for run in runs]


def saved_runs(project):
    return [read_run(folder) for folder in (project / ".firedrill/reports").glob("run_*")]


def holding(text, *folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def test_every_kind_of_target_ends_as_it_does_locally(head, project, monkeypatch, capfd):
    monkeypatch.chdir(project)
    monkeypatch.setenv("MODEL_TOKEN", token := "a-token-in-a-closure")

    def agent(request):
        print("using", token)
        Path("note.txt").write_text(f"{Path.cwd()} {Path('.env').exists()} {token}")
        request.attach("note.txt")
        return request.binding.world.invoke("shop.add", {"amount": 5}).outcome.status

    ended = []
    hooks = {"attempt_finished": lambda told: ended.append(Path(told.world_file_path).exists())}
    remote = run_drills(agent=agent, trials=2, hooks=hooks, engine="ray", ray_address=head)
    assert "using [REDACTED]" in capfd.readouterr().err
    assert not (project / "note.txt").exists()
    local = run_drills(agent=agent, trials=2)

    assert essence(remote) == essence(local)
    assert [drill.verdict for drill in remote.drills] == ["passed", "passed", "passed", "failed"]
    assert len({trial.result.trajectory_hash for trial in trials(remote)}) > 4
    assert ended == [True] * 8
    for trial, twin in zip(trials(remote), trials(local), strict=True):
        verify_report(trial.report.directory)
        assert [entry.kind for entry in trial.evidence] == [entry.kind for entry in twin.evidence]
    command, external = (drill.trials[0] for drill in remote.drills[:2])
    assert command.result.interactions[0].target_result.output == {"key": "[REDACTED]", "length": len(KEY)}
    folder, *rest = Path(external.report.attachments[0].path).read_text().split()
    assert rest == ["False", "[REDACTED]"]
    assert not Path(folder).exists()  # the worker's copy of the project, now removed
    logs = Path(folder).parent.parent / "ray/session_latest/logs"
    assert list(logs.glob("worker-*"))
    assert not holding(KEY, project / ".firedrill", logs) + holding(token, project / ".firedrill", logs)


def test_an_attempt_on_a_killed_node_is_recorded_as_lost_and_run_again(head, kill_second_node, project, gate, caplog):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_drills, project, drill="gated", trials=4, engine="ray", ray_address=head)
        wait_for(lambda: running.done() or ((gate / "head").exists() and (gate / "second").exists()))
        kill_second_node()
        (gate / "open").touch()
        result = running.result()

    assert essence(result.assert_passed()) == essence(run_drills(project, drill="gated", trials=4))
    assert [len(trial.attempts) for trial in trials(result)] == [1] * 4
    (lost,) = [run for run in saved_runs(project) if run.identity.purpose == "lost"]
    assert (lost.verdict, lost.error.code) == (None, "framework.WORKER_LOST")
    assert trials(result)[lost.identity.trial - 1].result.identity.run_id in lost.error.message
    assert lost.identity.run_id in caplog.text
    reports = project / ".firedrill/reports"
    verify_report(reports / lost.identity.run_id)
    assert lost.identity.run_id in (reports / "index.html").read_text()
    (indexed,) = read_history(reports).overview.commands[1].drills
    assert [trial.verdict for trial in indexed.trials] == ["passed"] * 4


def test_an_attempt_that_kills_every_worker_is_neither_a_pass_nor_a_failure(head, project):
    write(project, drill("external", "external", trials={"classification": "quality", "minPassRate": 0.5}))
    result = run_drills(project, drill="external", agent=lambda request: os._exit(1), engine="ray", ray_address=head)

    assert (result.verdict, result.drills[0].passed, result.drills[0].failed) == ("inconclusive", 0, 0)
    assert "3 times" in trials(result)[0].result.error.message
    assert sorted(str(run.identity.purpose) for run in saved_runs(project)) == ["None", "lost", "lost"]


def test_sigterm_cancels_attempts_on_their_workers(head, project, gate):
    command = [FIREDRILL, "run", "gated", "--trials", "5", "--engine", "ray", "--ray-address", head]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_for(lambda: process.poll() is not None or (gate / "head").exists())
        process.send_signal(signal.SIGTERM)
        output = process.communicate(timeout=60)[0]

    assert process.returncode == 143, output
    assert not re.search("Traceback|SIGTERM received", output)
    (run,) = saved_runs(project)
    assert (run.status, run.budget_usage.tool_calls.attempted) == ("cancelled", 1)
    wait_for(lambda: not Path("/proc", (gate / "head").read_text()).exists())


def test_what_cannot_work_on_a_cluster_is_refused(head, project, tmp_path, monkeypatch):
    import ray

    def run(drill="external", **options):
        return run_drills(project, drill=drill, engine="ray", **options)

    with pytest.raises(UsageError, match="attempt_started must run beside"):
        run(hooks={"attempt_started": print})
    with pytest.raises(UsageError, match="HOST:PORT"):
        run(ray_address="my cluster")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(FiredrillError, match="No Ray cluster answers"):
            run(ray_address=f"127.0.0.1:{closed.getsockname()[1]}")

    ray.init(head, log_to_driver=False)  # the caller's own connection
    try:
        with pytest.raises(UsageError, match="already connected"):
            run(ray_address=head)
        with pytest.raises(UsageError, match=r"cannot be sent.*lock"):
            run(agent=lambda request, lock=threading.Lock(): None)  # noqa: B008
        monkeypatch.syspath_prepend(write(tmp_path / "elsewhere", {"only_here.py": ""}))
        with pytest.raises(FiredrillError, match=r"cannot load the agent.*only_here"):
            run(agent=lambda request, module=__import__("only_here"): None)  # noqa: B008
        write(project, target("http", "http", url="http://127.0.0.1:1/", method="POST") | drill("service", "http"))
        with pytest.raises(UsageError, match="a cluster cannot reach it"):
            run("service")
        with (project / "model.bin").open("wb") as sparse:
            sparse.truncate(300 << 20)
        with pytest.raises(UsageError, match=r"largest part is model\.bin"):
            run()
        assert ray.is_initialized()
    finally:
        ray.shutdown()
    assert not saved_runs(project)


def test_a_run_with_no_address_uses_this_machine_and_reaches_no_other(ray_settings, project, tmp_path):
    strace = require_program("strace")
    example = """
from firedrill import run_drills

def agent(request):
    return request.binding.world.invoke("shop.add", {"amount": 5}).outcome.status

run_drills(drill="external", agent=agent, trials=4, engine="ray").assert_passed()
"""
    trace = tmp_path / "trace"
    command = [strace, "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", trace, sys.executable, "-c", example]
    defaults = {name: value for name, value in os.environ.items() if not re.match("RAY_(?!AUTH)", name)}
    subprocess.run(command, cwd=project, env=defaults, check=True, timeout=120)  # strace waits for every process

    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert [run.verdict for run in saved_runs(project)] == ["passed"] * 4


def test_without_the_extra_the_error_names_it(project):
    write(project, {"no_ray/sitecustomize.py": "import sys; sys.modules['ray'] = None"})
    done = cli(project, "run", "module", "--engine", "ray", env={"PYTHONPATH": "no_ray", "FIREDRILL_DEBUG": ""})
    assert done.returncode == 1
    assert "PATH[ray]" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_projects_python_drills_run_on_a_cluster(tmp_path, head):
    write_project_file(tmp_path)
    drill = tmp_path / PROJECT_FILE
    drill.write_text(drill.read_text().replace("== 1\n", "== 2\n"))
    result = run_drills(tmp_path, engine="ray", ray_address=head)
    assert [drill.verdict for drill in result.drills] == ["passed", "failed"]


def test_a_python_check_runs_from_the_build(head, tmp_path):
    agent = 'def run(request):\n    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 7})'
    rules = 'def ten(world):\n    assert world.row("shop.orders", "o1").refunded == 10'
    root = module_project(
        tmp_path, agent, {"kind": "python", "function": "rules:ten"}, files={"firedrill/rules.py": rules}
    )
    result = run_drills(root, engine="ray", ray_address=head)
    assert trials(result)[0].result.assertion_results[0].message.endswith("found 7 == 10")
    assert result.world.row("shop.orders", "o1").refunded == 7


def test_each_variant_gets_a_worker_of_its_own_on_one_cpu(head, tmp_path):
    root = module_project(tmp_path, "from helper import SEEN\nrun = lambda request: SEEN", cases=[{"n": 1}, {"n": 2}])
    (root / "helper.py").write_text("import os\nSEEN = os.environ['MODEL']")
    result = run_drills(root, vary={"MODEL": ["a", "b"]}, engine="ray", ray_address=head, concurrency=3)
    assert [trial.result.interactions[0].target_result.output for trial in trials(result)] == list("aabb")


STORES_AGENT = """
import os, sqlite3

def run(request):
    os.remove(".hidden")
    with sqlite3.connect(os.environ["DATABASE_URL"].removeprefix("sqlite:///")) as database:
        assert database.execute("DELETE FROM t").rowcount == 1
"""


def test_each_attempt_on_a_cluster_gets_its_files_and_its_database(tmp_path, head):
    project = Project(tmp_path).start().target(kind="module", module="agent.py")
    project.files({"agent.py": STORES_AGENT, "site/.hidden": "", "t.sql": "CREATE TABLE t AS SELECT 1 AS id"})
    project.drill({"id": "same", "kind": "state.unchanged"}, workspace="../site", database="../t.sql")
    trials = run_drills(tmp_path, engine="ray", ray_address=head, trials=3, concurrency=3).drills[0].trials
    tables = [[change.table for change in trial.world.changes()] for trial in trials]
    assert tables == [["database.t", "workspace.files"]] * 3
    assert {trial.verdict for trial in trials} == {"failed"}
