"""The manual: its examples work as they are printed, and its links lead somewhere."""

import re
import subprocess
import sys
import zipfile

import manual
import pytest
from hatchling.builders.wheel import WheelBuilder
from support import REPOSITORY, cli, require_program, write

README = REPOSITORY / "README.md"
PATHS = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [path.relative_to(REPOSITORY / "docs").with_suffix("").as_posix() for path in PATHS]
FOLLOWED_ELSEWHERE = {
    "recipes/ci",  # tests/edge, beside OpenAI's client
    "reference/models",  # the same
    "recipes/unedited-agent",  # tests/edge, with no route out
    "reference/network",  # the same
    "reference/frameworks",  # tests/examples, beside the frameworks
    "reference/server",  # tests/server
    "benchmarks",
}
STARTING_FILES = {"reference/importing": {"helpdesk.yaml": (REPOSITORY / "tests/importing/helpdesk.yaml").read_text()}}


@pytest.mark.parametrize("page", [page for page in PAGES if page not in FOLLOWED_ELSEWHERE and manual.blocks(page)])
def test_a_page_works_as_it_is_printed(tmp_path, page):
    if page == "reference/javascript":
        require_program("node")
    manual.follow(page, write(tmp_path, STARTING_FILES.get(page, {})))


def run(root, program):
    return subprocess.run([sys.executable, "-m", *program.split()], cwd=root, capture_output=True, text=True)


def test_the_readme_opens_with_a_drill_and_its_failure(tmp_path):
    drill, failure, *_ = manual.blocks("../README")
    write(tmp_path, manual.files("tutorial") | {"test_support.py": drill.text})
    done = run(tmp_path, "pytest")
    assert done.returncode == 1
    assert manual.starts_as_shown(done.stdout, ["…", *failure.text.splitlines()]), done.stdout
    assert "Note:" not in done.stdout


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", manual.FENCED.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.FENCED.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = [README, REPOSITORY / "CHANGELOG.md", *PATHS, *REPOSITORY.glob("examples/*/README.md")]
    broken = [
        (page.name, target.name, anchor)
        for page in pages
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
    listed = {target for page in (README, REPOSITORY / "docs/reference/built-in-tools.md") for target, _ in links(page)}
    assert set(PATHS) - listed == set()


def test_every_command_is_named(tmp_path):
    page = (REPOSITORY / "docs/reference/running.md").read_text()
    commands = re.findall(r"^  (\w+) ", cli(tmp_path, "--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert len(commands) > 10
    assert [command for command in commands if f"`{command}`" not in page] == []


def test_both_kinds_of_init_offer_the_guide_and_only_one_writes_yaml(tmp_path):
    for folder, flags in {"yaml": [], "python": ["--python"]}.items():
        (tmp_path / folder).mkdir()
        assert "firedrill guide" in cli(tmp_path / folder, "init", *flags).stdout
        assert bool(list((tmp_path / folder).rglob("*.yaml"))) == (folder == "yaml")


def test_the_guide_is_made_of_the_manual_and_works_from_a_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    guide = run(tmp_path / "site", "firedrill guide").stdout
    assert guide == cli(tmp_path, "guide").stdout
    assert manual.files("reference/drills")["test_support.py"] in guide
    assert "firedrill audit FILE" in guide
    assert "`changes(" in guide
    assert ".md" not in guide
    assert len(guide.splitlines()) < 250
