"""The manual's examples, followed in order in a fresh `firedrill init` project."""

import re
import shlex
import subprocess
import sys

import pytest
from support import REPOSITORY, cli, write

BLOCK = re.compile(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)


def follow(language, text, root):
    if language == "python":
        done = subprocess.run([sys.executable, "-c", text], cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    elif language == "console":
        command, *shown = text.splitlines()
        done = cli(root, *shlex.split(command)[2:])
        assert done.stdout.splitlines()[: len(shown)] == shown
        assert done.returncode == ("FAILED" in text), done.stderr
    else:
        pytest.fail(f"nothing follows a block of {language}")


@pytest.mark.parametrize("page", ["checks", "tools", "targets", "callbacks", "sdk"])
def test_examples(tmp_path, page):
    assert cli(tmp_path, "init").returncode == 0
    blocks = BLOCK.findall((REPOSITORY / f"docs/{page}.md").read_text())
    assert not blocks[-1][1], "a page ends by running what it wrote"
    for language, title, text in blocks:
        if title:
            write(tmp_path, {title: text})
        else:
            follow(language, text, tmp_path)


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = sorted((REPOSITORY / "docs").glob("*.md"))
    readme = REPOSITORY / "README.md"
    for page in (readme, *pages):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)], (
                page,
                anchor,
            )
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []


def test_every_command_and_flag_of_run_is_documented(tmp_path):
    manual = (REPOSITORY / "docs/cli.md").read_text()
    commands = re.findall(r"^  (\w+) ", cli(tmp_path, "--help").stdout.partition("Commands:")[2], re.MULTILINE)
    flags = re.findall(r"^  (--[\w-]+)", cli(tmp_path, "run", "--help").stdout, re.MULTILINE)
    assert len(commands) > 10
    assert [word for word in commands + flags if f"`{word}" not in manual] == []
