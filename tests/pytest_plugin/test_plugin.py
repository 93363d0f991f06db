"""The pytest plugin, in real pytest runs beside a source folder that is also called firedrill."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import write

from firedrill.reports.summary.history import read_history

FIXTURES = """
import pytest

def refund(request):
    return request.binding.world.invoke("shop.refund", {"order_id": "a", "amount": 5})

@pytest.mark.parametrize("again", range(2))
def test_each_has_its_own_world(firedrill, firedrill_world, again):
    assert firedrill.world is firedrill_world
    assert firedrill_world.set_fault("shop", "outage").changed

@pytest.mark.firedrill(scenario="crowd", actor_id="guest")
def test_binding(firedrill_binding):
    assert firedrill_binding.actor_id == "guest"

@pytest.mark.firedrill(root=".", drill="external", seed=42)
def test_marker(firedrill):
    assert firedrill.run(agent=refund).assert_passed().drills[0].trials[0].seed == "42"
    assert firedrill.run("refund").selection.drill_ids == ["refund"]

@pytest.mark.asyncio
async def test_async(firedrill):
    async def agent(request):
        await refund(request)
    (await firedrill.run_async("external", agent=agent)).assert_passed()
"""


def run_pytest(root, *words):
    plugins = ["-p", "firedrill.pytest_plugin", "-p", "xdist.plugin", "-p", "pytest_asyncio.plugin"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", *plugins, *words]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, timeout=120)


def test_the_plugin_is_installed_and_imports_nothing_until_it_is_used(project):
    ours = "{name for name in sys.modules if name.startswith(('firedrill.', 'msgspec'))}"
    plugin = {"firedrill.pytest_plugin", "firedrill.pytest_plugin.fixture"}
    write(project, {"test_idle.py": f"import sys\ndef test(): assert {ours} == {plugin}"})
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_fixtures(project, add_drill):
    add_drill("external", "outside")
    write(project, {"tests/test_agent.py": FIXTURES})
    ran = run_pytest(project, "--strict-markers")
    assert "5 passed" in ran.stdout, ran.stdout


@pytest.mark.parametrize("workers", ["0", "2"])
def test_drills_are_tests_and_one_command(project, add_drill, add_target, workers):
    add_drill("a-wrong", refunded=6)
    add_target("idle", kind="module", module="idle.py")
    add_drill("b-idle", "idle", refunded=0)
    write(project, {"idle.py": "def run(request): pass", "pytest.ini": "[pytest]\ntestpaths = tests"})
    write(project, {"tests/test_other.py": "def test(): pass"})
    ran = run_pytest(project, "--firedrill", "-n", workers)
    assert ran.returncode == 1
    for text in ("2 failed, 2 passed", "FAILED  a-wrong", "INCONCLUSIVE  b-idle", "Report     .firedrill/reports/run_"):
        assert text in ran.stdout
    reports = project / ".firedrill/reports"
    history = read_history(reports)
    assert len({run.command_id for run in history.runs}) == 1
    cases = ElementTree.parse(reports / "junit.xml").findall(".//testcase")
    assert sorted(case.find("failure") is None and case.find("error") is None for case in cases) == [False, False, True]


@pytest.mark.parametrize("words", [["-k", "money"], ["firedrill.json::refund"], [".", "-k", "refund"]])
def test_selecting(project, add_drill, words):
    add_drill("wrong", refunded=6)
    ran = run_pytest(project, "--firedrill", *words)
    assert (ran.returncode, " 1 passed" in ran.stdout) == (0, True), ran.stdout


def test_bad_source_is_a_collection_error_and_removes_an_old_pass(project, add_drill):
    add_drill("typo", "agnet")
    write(project, {".firedrill/reports/junit.xml": "old"})
    ran = run_pytest(project, "--firedrill")
    assert (ran.returncode, 'Did you mean "agent"?' in ran.stdout) == (2, True)
    assert not (project / ".firedrill/reports/junit.xml").exists()


def test_without_a_project(tmp_path):
    write(tmp_path, {"test_it.py": "def test(firedrill): pass"})
    assert "--firedrill-root" in run_pytest(tmp_path).stdout
    assert run_pytest(tmp_path, "--firedrill").returncode == 4
