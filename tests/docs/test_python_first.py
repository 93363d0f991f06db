"""The pages that lead with a drill in Python, followed as they are printed in an empty folder."""

import re
import shlex
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder
from support import REPOSITORY, cli, starts_as_shown, write

BLOCK = re.compile(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)


def blocks_of(page):
    return BLOCK.findall((REPOSITORY / page).read_text())


def run(root, program, *words):
    return subprocess.run([sys.executable, "-m", program, *words], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    "page", ["docs/first-drill.md", "docs/python-drills.md", "docs/cases.md", "docs/files-and-databases.md"]
)
def test_a_page(tmp_path, page):
    for language, title, text in blocks_of(page):
        if title:
            write(tmp_path, {title: text})
        if language != "console":
            continue
        for step in text.split("\n$ "):
            command, *shown = step.removeprefix("$ ").splitlines()
            done = run(tmp_path, *shlex.split(command))
            assert starts_as_shown(done.stdout, shown), done.stdout + done.stderr
            assert done.returncode == ("FAILED" in step), done.stdout + done.stderr


def test_the_readme_opens_with_a_drill_and_its_failure(tmp_path):
    (_, _, drill), (_, _, failure), *_ = blocks_of("README.md")
    write(tmp_path, {"support.py": blocks_of("docs/first-drill.md")[0][2], "test_support.py": drill})
    done = run(tmp_path, "pytest")
    assert done.returncode == 1
    assert starts_as_shown(done.stdout, ["…", *failure.splitlines()]), done.stdout
    assert "Note:" not in done.stdout


def test_both_kinds_of_init_offer_the_guide_and_only_one_writes_yaml(tmp_path):
    for folder, flags in {"yaml": [], "python": ["--python"]}.items():
        (tmp_path / folder).mkdir()
        assert "firedrill guide" in cli(tmp_path / folder, "init", *flags).stdout
        assert bool(list((tmp_path / folder).rglob("*.yaml"))) == (folder == "yaml")


def test_the_guide_is_made_of_the_manual_and_works_from_a_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    guide = run(tmp_path / "site", "firedrill", "guide").stdout
    assert guide == cli(tmp_path, "guide").stdout
    assert blocks_of("docs/python-drills.md")[1][2] in guide
    assert "firedrill audit FILE" in guide
    assert "`changes(" in guide
    assert ".md" not in guide
    assert len(guide.splitlines()) < 250
