import asyncio
import os
import shutil
import signal
import subprocess
import threading
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import FIREDRILL, cli, require_program, wait_for

from firedrill import run_drills
from firedrill.model.errors import SourceError
from firedrill.source.compiler import compile_project

FILES = {"repo/notes.txt": "one\ntwo\nthree\n", "repo/logs/old.log": "old\n", "repo/logo.png": b"\x89PNG\0\1"}
FILE = {"packageId": "workspace", "namespace": "files"}
GONE = {"id": "gone", "kind": "state.count", **FILE, "where": {"folder": "logs"}}
GONE["comparison"] = {"operator": "equals", "value": 0}
REST = {"id": "rest", "kind": "state.unchanged", "except": [FILE | {"rowId": "logs/old.log"}]}


@pytest.fixture
def site(site):
    return site.files(FILES).uses(workspace="../repo")


def test_each_trial_gets_its_own_copy_and_the_source_is_unharmed(site):
    site.uses(GONE, REST, workspace="../repo").program("import os; os.remove('logs/old.log')")
    done = cli(site.root, "run", "--trials", 4, "--concurrency", 4)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (site.root / "repo/logs/old.log").read_text() == "old\n"


def test_each_variant_gets_a_copy(site):
    site.uses(GONE, REST, workspace="../repo")
    agents = {"tidy": lambda request: os.remove("logs/old.log"), "wrong": lambda request: os.remove("notes.txt")}
    assert [drill.verdict for drill in run_drills(site.root, agent=agents).drills] == ["passed", "failed"]


def test_a_wrong_deletion_fails_and_is_named(site):
    site.uses(GONE, REST, workspace="../repo").program("import os; os.remove('logs/old.log'); os.remove('notes.txt')")
    done = cli(site.root, "run")
    assert done.returncode == 1
    assert "workspace.files/notes.txt deleted" in done.stdout
    assert "deleted 2 files" in done.stdout


def test_every_kind_of_change_is_a_row(site):
    (site.root / "repo/empty").mkdir()
    (site.root / "repo/latest").symlink_to("logs/old.log")

    def agent():
        assert Path("latest").read_text() == "old\n"
        before = os.stat("notes.txt")
        Path("notes.txt").write_text("one\nTWO\nthree\n")
        os.utime("notes.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
        os.rename("logo.png", "moved.png")
        os.chmod("logs/old.log", 0o000)
        os.chmod("logs", 0o777)
        os.remove("latest")
        os.symlink(site.root, "latest")
        os.rmdir("empty")
        os.makedirs("new/deep")
        os.mkfifo("pipe")
        Path(os.fsdecode(b"caf\xe9")).write_bytes(b"caf\xe9")

    changes = site.changes(agent)
    assert changes.pop("workspace.files/notes.txt")["text"] == "one\nTWO\nthree\n"
    assert changes.pop("workspace.files/logo.png") is None
    assert changes.pop("workspace.files/moved.png")["sha256"] == sha256(FILES["repo/logo.png"]).hexdigest()
    assert changes.pop("workspace.files/logs/old.log")["mode"] == "000"
    assert changes.pop("workspace.files/latest")["target"] == str(site.root)
    assert changes.pop("workspace.files/pipe")["kind"] == "special"
    assert changes.pop("workspace.files/caf\\udce9")["size"] == 4
    assert changes.pop("workspace.folders/logs")["mode"] == "777"
    assert changes.keys() == {"workspace.folders/empty", "workspace.folders/new/deep"}
    assert (site.root / "repo/notes.txt").exists()  # the link to the project was not followed in clearing up


def test_a_large_file_is_known_by_its_hash(site):
    def agent():
        with open("big", "wb") as file:
            file.truncate(17 * 2**20)

    row = site.changes(agent)["workspace.files/big"]
    assert (row["size"], row["sha256"], row.text) == (17 * 2**20, sha256(bytes(17 * 2**20)).hexdigest(), None)


@pytest.mark.parametrize(("size", "verdict"), [(0, "passed"), (6, "failed"), (17 * 2**20, "inconclusive")])
def test_a_search_of_text_cannot_pass_over_a_file_that_is_too_large(site, size, verdict):
    secret = {"path": ["text"], "comparison": {"operator": "contains", "value": "secret"}}
    site.uses(GONE | {"where": {}, "having": [secret]}, workspace="../repo")
    assert site.attempt(lambda: Path("out").write_text("secret" * (size // 6))).verdict == verdict


def test_removing_the_whole_workspace_deletes_every_row(site):
    assert list(site.changes(lambda: shutil.rmtree(Path.cwd())).values()) == [None] * 3


def test_writing_the_same_bytes_and_caches_are_no_change(site):
    def agent():
        Path("notes.txt").write_text(Path("notes.txt").read_text())
        Path("__pycache__").mkdir()
        Path("__pycache__/a.pyc").touch()

    assert site.attempt(agent).verdict == "passed"


def test_reading_is_activity_and_doing_nothing_is_not(site):
    site.files({"repo/.env": "A=1"})
    reading = site.attempt(lambda: Path("notes.txt").read_text())
    assert (reading.verdict, reading.run.leftovers) == ("passed", [])
    (doubt,) = site.attempt(lambda: None).run.doubts
    assert "was not seen to use its workspace" in doubt.message


@settings(max_examples=10, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(["notes.txt", "logs/old.log", "a b", "é"]), st.none() | st.text(max_size=9)))
def test_the_rows_are_the_files_that_the_agent_left(site, writes):
    def agent():
        for name, text in writes.items():
            Path(name).unlink(missing_ok=True)
            if text is not None:
                Path(name).write_bytes(text.encode())

    rows = {row.path: row.text or row.sha256 or "" for row in site.attempt(agent).world.rows("workspace.files")}
    del rows["logo.png"]
    expected = {"notes.txt": FILES["repo/notes.txt"], "logs/old.log": "old\n"} | writes
    hashed = {name: sha256(text.encode()).hexdigest() for name, text in writes.items() if text and "\0" in text}
    assert rows == {name: text for name, text in (expected | hashed).items() if text is not None}


def test_async_agents_at_once_never_see_each_others_files(site):
    site.uses({"id": "rest", "kind": "state.unchanged", "except": [FILE]}, workspace="../repo")

    async def agent(request):
        await asyncio.to_thread(Path(request.run_id).touch)
        await asyncio.sleep(0.02)
        assert [name for name in os.listdir() if name.startswith("run_")] == [request.run_id]

    here = Path.cwd()
    assert run_drills(site.root, agent=agent, trials=6, concurrency=6).verdict == "passed"
    assert (Path.cwd(), os.environ.get("FIREDRILL_WORKSPACE")) == (here, None)


def test_python_modules_run_at_once_in_workers_of_their_own(site, tmp_path):
    agent = f"""
import os, time
def run(request):
    os.remove("logs/old.log")
    open("{tmp_path}/" + request.run_id, "w").close()
    while len([name for name in os.listdir("{tmp_path}") if name.startswith("run_")]) < 3:
        time.sleep(0.01)
"""
    site.uses(GONE, REST, workspace="../repo").files({"agent.py": agent}).target(kind="module", module="agent.py")
    assert cli(site.root, "run", "--trials", 3, "--concurrency", 3).returncode == 0


def test_an_agent_that_timed_out_cannot_reach_the_callers_folder(site, monkeypatch):
    monkeypatch.chdir(site.root / "repo")
    go_on, errors = threading.Event(), []

    def agent():
        go_on.wait()
        try:
            os.remove("notes.txt")
        except PermissionError as error:
            errors.append(error)

    assert site.target(timeoutMs=100).attempt(agent).verdict == "failed"
    go_on.set()
    wait_for(lambda: errors, 10)
    assert Path("notes.txt").exists()


def test_a_javascript_module_works_in_the_copy(site):
    require_program("node")
    site.files({"agent.mjs": 'import fs from "node:fs"; export default () => fs.rmSync("logs/old.log");'})
    site.uses(GONE, REST, workspace="../repo").target(kind="module", module="agent.mjs")
    assert site.attempt().verdict == "passed"


def test_a_command_finds_its_module_in_the_project(site):
    site.uses(GONE, REST, workspace="../repo").program(
        "import os; os.remove('logs/old.log')", arguments=["-m", "agent"]
    )
    assert site.attempt().verdict == "passed"


@pytest.mark.parametrize("command", [["rm", "-f"], ["python", "-c", "import os, sys; os.remove(sys.argv[1])"]])
def test_a_file_that_a_command_is_to_work_on_is_the_workspaces(site, command):
    site.files({"main.py": "the project's", "repo/main.py": "the workspace's"})
    assert "workspace.files/main.py deleted" in cli(site.root, "run", "work", "--", *command, "main.py").stdout
    assert (site.root / "main.py").exists()


def test_what_a_trial_writes_beside_its_workspace_is_gone_in_the_next(site):
    def agent():
        Path("notes.txt").read_text()
        Path("../kept").touch(exist_ok=False)

    assert [attempt.verdict for attempt in site.attempts(agent, trials=2)] == ["passed"] * 2


def test_an_agent_can_attach_a_file_of_its_workspace(site):
    def agent(request):
        request.attach("notes.txt", media_type="text/plain")
        request.attach(Path("logs/old.log").resolve(), media_type="text/plain")

    (trial,) = run_drills(site.root, agent=agent).drills[0].trials
    assert [file.name for file in trial.attempts[0].run.files] == ["notes.txt", "old.log"]


def test_turns_share_the_copy_and_invariants_see_each(site):
    turns = [{"id": name, "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": name}} for name in "ab"]
    site.drill(REST, workspace="../repo", timeline={"interactions": turns}, invariants=[REST | {"id": "always"}])
    moves = iter([("notes.txt", "x"), ("x", "notes.txt")])
    attempt = site.attempt(lambda: os.rename(*next(moves)))
    assert attempt.verdict == "failed"
    assert attempt.world.changes() == []


def test_the_build_pins_the_content(site):
    site.program("assert open('notes.txt').read().startswith('one')")
    pinned = site.attempt().run.identity.build_hash
    os.utime(site.root / "repo/notes.txt", (1, 1))
    assert compile_project(site.root).hash == pinned
    site.files({"repo/logo.png": b"\x89PNG\0\2"})
    assert compile_project(site.root).hash != pinned
    shutil.rmtree(site.root / "repo")
    assert site.attempt(build_hash=pinned).verdict == "passed"


def test_a_drill_replaces_its_scenarios_workspace(site):
    site.files({"other/only.txt": "x"}).scenario("repo", workspace="../repo").uses(scenarioId="repo")
    assert len(site.attempt(os.listdir).world.rows("workspace.files")) == 3
    site.uses(scenarioId="repo", workspace="../other")
    assert [row.path for row in site.attempt(os.listdir).world.rows("workspace.files")] == ["only.txt"]


@pytest.mark.parametrize("target", ["/etc/hostname", "../firedrill.json", "../repo/notes.txt", "logs/../.."])
def test_a_link_out_of_the_folder_is_refused(site, target):
    (site.root / "repo/link").symlink_to(target)
    with pytest.raises(SourceError, match='the link "link" leads out of the workspace'):
        compile_project(site.root)


@pytest.mark.parametrize(
    ("checks", "path", "message"),
    [
        ([GONE], "../rep", 'there is no "rep"'),
        ([GONE], "../repo/notes.txt", "is not a folder"),
        ([GONE | {"where": {"foldr": "logs"}}], "../repo", 'no field "foldr"'),
        ([GONE | {"namespace": "file"}], "../repo", 'no namespace "file"'),
    ],
)
def test_a_mistake_is_reported_once(site, checks, path, message):
    with pytest.raises(SourceError, match=message) as caught:
        compile_project(site.uses(*checks, workspace=path).root)
    assert len(caught.value.diagnostics) == 1


def test_the_report_has_a_diff_and_no_secret(site, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-from-the-environment")
    site.files({"repo/.env": "STRIPE_SECRET_KEY=sk-from-the-workspace\n"})
    text = "one\n<b>2</b>\nthree\nsk-from-the-environment sk-from-the-workspace\n"
    attempt = site.attempt(lambda: Path("notes.txt").write_text(text))
    page = Path(attempt.report.files.html).read_text()
    assert "made no" not in page
    assert "<del>-two</del><ins>+&lt;b&gt;2&lt;" in page
    saved = [*Path(attempt.report.directory).rglob("*.*"), Path(attempt.world_file_path)]
    assert not [path for path in saved if b"sk-from-the" in path.read_bytes()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_a_signal(site, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    site.program("import time; open('started', 'w').close(); time.sleep(60)")
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([FIREDRILL, "run"], cwd=site.root, env=environment, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: list(scratch.rglob("started")))
        process.send_signal(number)
    wait_for(lambda: not os.listdir(scratch), 20)
