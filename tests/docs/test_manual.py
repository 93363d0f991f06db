"""The examples on the pages about world control, pytest, CI and Tool packages, in the project that `init` writes."""

import re
import subprocess
import sys

import pytest
from support import REPOSITORY, cli, write


def follow(page, root):
    """Write the blocks that start with a file's name, and give the others."""
    cli(root, "init")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    named = {match[1]: text for _, text in blocks if (match := re.match(r"# (\S+)\n", text))}
    write(root, named)
    return [(language, text) for language, text in blocks if text not in named.values()]


def python(root, *words):
    ran = subprocess.run([sys.executable, *words], cwd=root, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_world_control(tmp_path):
    python(tmp_path, "-c", "\n".join(text for _, text in follow("world-control.md", tmp_path)))
    assert "PASSED  a-day" in cli(tmp_path).stdout


def test_pytest(tmp_path):
    follow("pytest.md", tmp_path)
    assert "4 passed" in python(tmp_path, "-m", "pytest", "--firedrill", "--deselect", "firedrill.json::refunds")


@pytest.mark.parametrize("page", ["ci.md", "tool-packages.md"])
def test_commands(tmp_path, page):
    commands = [text.split()[2:] for _, text in follow(page, tmp_path)]
    assert [(ran := cli(tmp_path, *words)).returncode and ran.stderr for words in commands] == [0] * len(commands)
    assert cli(tmp_path).returncode == 0
