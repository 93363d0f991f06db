"""The project installs outside its checkout, and works there."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, require

UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_run(tmp_path, source):
    require(UV.exists() and (REPOSITORY / ".git").exists(), "uv and a git checkout, as scripts/setup leaves them")
    requirement = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=REPOSITORY)
        (requirement,) = tmp_path.glob("firedrill_py-*-py3-none-any.whl")
    run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "venv/bin/python", requirement, cwd=tmp_path)
    firedrill = tmp_path / "venv/bin/firedrill"
    run(firedrill, "init", cwd=tmp_path)
    assert run(firedrill, cwd=tmp_path).startswith("PASSED  changes-resource")
    assert "server" in run(firedrill, "--help", cwd=tmp_path)  # which imports every command, without the extras
