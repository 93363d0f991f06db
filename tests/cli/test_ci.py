"""`firedrill ci`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from support import FIREDRILL, cli, require_program, write


def describe(project, *words):
    return json.loads(cli(project, "ci", "describe", "--json", *words).stdout)


def test_what_it_runs_follows_the_project(project, add_drill):
    assert (describe(project)["ecosystem"], describe(project)["run"]) == ("standalone", "firedrill run")
    write(project, {"tests/test_a.py": "", "requirements.txt": "", "firedrill/s.suite.json": {"id": "smoke"}})
    found = describe(project)
    assert (found["ecosystem"], found["run"]) == ("python", "python -m pytest --firedrill")
    assert describe(project, "--suite", "smoke")["run"] == "firedrill run --suite smoke"
    add_drill("refund", "outside")
    assert describe(project)["run"] == "python -m pytest"


@pytest.mark.parametrize("words", [["--suite", "nope"], ["--run", "a\nb"], ["--schedule", '" x']])
def test_bad_settings_write_nothing(project, words):
    ran = cli(project, "ci", "init", "github", "--json", *words)
    assert (ran.returncode, json.loads(ran.stdout)["code"]) == (2, "framework.CI_CONFIGURATION_INVALID")
    assert not (project / ".github").exists()


@pytest.mark.parametrize("files", [{}, {"test_a.py": "def test(): pass"}])
def test_the_workflows_command_writes_the_jobs_summary(project, files):
    cli(write(project, files), "ci", "init", "github")
    steps = yaml.safe_load((project / ".github/workflows/firedrill.yml").read_text())["jobs"]["drills"]["steps"]
    assert {step["uses"].partition("@")[2] for step in steps if "uses" in step} == {"v7"}
    variables = {"PATH": f"{Path(FIREDRILL).parent}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "the job.md"}
    subprocess.run(["bash", "-ec", steps[-2]["run"]], cwd=project, env=os.environ | variables, check=True)
    assert "1 of 1" in (project / "the job.md").read_text()


def test_the_workflow_goes_to_the_top_of_the_repository(tmp_path):
    project, run = write(tmp_path / "my app", {"package-lock.json": ""}), 'firedrill run --filter "a: #b"'
    (tmp_path / ".git").mkdir()
    cli(project, "init")
    assert cli(project, "ci", "init", "github").returncode == 0
    assert cli(project, "ci", "init", "github").returncode == 2
    assert cli(project, "ci", "init", "github", "--force", "--run", run, "--schedule", "0 6 * * *").returncode == 0
    file = tmp_path / ".github/workflows/firedrill.yml"
    *_, install, drills, keep = yaml.safe_load(file.read_text())["jobs"]["drills"]["steps"]
    assert "pip install" in install["run"] and "npm ci" in install["run"]
    assert (drills["run"].strip(), keep["with"]["path"]) == (run, "my app/.firedrill/reports")
    linted = subprocess.run([require_program("actionlint"), file], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def test_firedrill_is_never_installed_by_its_bare_name(project, tmp_path):
    assert describe(project, "--from", "my wheels/f.whl")["install"] == ["python -m pip install 'my wheels/f.whl'"]

    def install_of(origin):
        files = {"METADATA": "Name: firedrill-py\nVersion: 1\n", "direct_url.json": json.dumps(origin)}
        site = write(tmp_path / "site/firedrill_py-1.dist-info", files).parent
        return json.loads(cli(project, "ci", "describe", "--json", env={"PYTHONPATH": str(site)}).stdout)["install"]

    remote = {"url": "https://git.example/firedrill", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert install_of(remote) == ["python -m pip install git+https://git.example/firedrill@abc"]
    [local] = install_of({"url": "file:///home/me/firedrill", "dir_info": {}})
    without_firedrill = 'python() { [ "$3" = install ] && echo "$4"; }; ' + local
    unset, given = (
        subprocess.run(["sh", "-ec", f"FIREDRILL_REQUIREMENT={value}; {without_firedrill}"], capture_output=True)
        for value in ("", "f.whl")
    )
    assert unset.returncode and b"Set FIREDRILL_REQUIREMENT" in unset.stderr
    assert given.stdout == b"f.whl\n"
