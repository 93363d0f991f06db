"""Starting a project must not change what setuptools installs of the user's own."""

import subprocess
import sys

import pytest
from support import cli, write

pytest.importorskip("setuptools")

PROJECT = '[project]\nname = "mine"\nversion = "0.1"\n'
PACKAGE = {"mine/__init__.py": "", "mine/sub/code.py": "", "tests/test_it.py": "", "main.py": ""}
BUILD = "import sys, setuptools; sys.argv = ['setup.py', '-q', 'build_py', '-d', sys.argv[1]]; setuptools.setup()"


def built(root, into):
    subprocess.run([sys.executable, "-c", BUILD, into], cwd=root, check=True, capture_output=True)
    return sorted(path.relative_to(into).as_posix() for path in into.rglob("*.py"))


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (PACKAGE | {"pyproject.toml": PROJECT}, ["init"]),
        (PACKAGE | {"pyproject.toml": PROJECT + "[tool.setuptools]\nzip-safe = false"}, ["tool", "create", "shop"]),
        ({"pyproject.toml": PROJECT.replace("\n", "\r\n"), "agent.py": "", "conftest.py": ""}, ["init"]),
        (PACKAGE | {"setup.py": "import setuptools; setuptools.setup(name='mine')"}, ["init"]),
    ],
)
def test_the_same_files_are_installed(tmp_path, files, command):
    write(root := tmp_path / "project", files)
    before = built(root, tmp_path / "before")
    assert cli(root, *command).returncode == 0
    assert built(root, tmp_path / "after") == before != []


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PROJECT + '[build-system]\nbuild-backend = "hatchling.build"\n'},
        {"pyproject.toml": PROJECT + '[tool.setuptools.packages.find]\ninclude = ["mine"]\n'},
        {"pyproject.toml": PROJECT, "src/mine/__init__.py": ""},
        {"pyproject.toml": "[tool.ruff]\n"},
        {"setup.py": "setup(packages=['mine'])"},
    ],
)
def test_a_project_that_needs_no_change_gets_none(tmp_path, files):
    write(tmp_path, PACKAGE | files)
    done = cli(tmp_path, "init")
    assert done.returncode == 0
    assert "pyproject.toml" not in done.stdout
    assert not (tmp_path / "setup.cfg").exists()
