"""What a CI job should install and run for a project, on any service."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

import click

from firedrill.cli.commands.ci._origin import install_command
from firedrill.model.errors import UsageError, not_found
from firedrill.model.record import Record, shown
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Resources, outline_project

F = TypeVar("F", bound=Callable[..., object])

REPORTS = ".firedrill/reports"
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "corepack enable && pnpm install --frozen-lockfile",
    "yarn.lock": "corepack enable && yarn install",
    "package-lock.json": "npm ci",
    "package.json": "npm install",
}


class Recipe(Record, kw_only=True):
    ecosystem: Literal["node", "python", "standalone"]
    install: list[str]
    run: str
    detected_from: str
    report_directory: str = shown(REPORTS)
    artifacts: list[str] = shown([f"{REPORTS}/**/{name}" for name in ("index.html", "report.json", "junit.xml")])
    exit_codes: dict[str, int] = shown({"passed": 0, "failedOrRuntimeError": 1, "invalidConfiguration": 2})


def invalid(message: str) -> UsageError:
    return UsageError(message, code="framework.CI_CONFIGURATION_INVALID")


def recipe_flags(command: F) -> F:
    click.option("--from", "origin", metavar="REQUIREMENT", help="Where pip finds Firedrill.")(command)
    click.option("--suite", metavar="ID", help="Run only this suite.")(command)
    return click.option("--run", metavar="COMMAND", help="Run this instead of what is detected.")(command)


def recipe_for(root: Path, run: str | None, suite: str | None, origin: str | None) -> Recipe:
    if origin is not None and not (origin.strip() and origin.isprintable()):
        raise invalid("--from takes one requirement for pip, such as a git+https URL or the path of a wheel.")
    python = _python_installs(root)
    node = [line for file, line in _NODE_INSTALLS.items() if (root / file).is_file()][:1]
    detected, reason = _command(root, run, suite)
    tools = [install_command(origin), *["python -m pip install pytest"] * ("pytest" in detected)]
    ecosystem: Literal["node", "python", "standalone"] = "node" if node else "python" if python else "standalone"
    return Recipe(ecosystem=ecosystem, install=[*python, *tools, *node], run=detected, detected_from=reason)


def _command(root: Path, run: str | None, suite: str | None) -> tuple[str, str]:
    if run is not None:
        if suite is not None or not run.strip() or not run.isprintable():
            raise invalid("--run takes one line, and replaces --suite: put the suite in the command.")
        return run, "--run"
    if suite is not None:
        _require_suite(root, suite)
        return f"firedrill run --suite {shlex.quote(suite)}", "--suite"
    if not _has_python_tests(root):
        return "firedrill run", "no Python tests"
    kinds = _target_kinds(root)
    if kinds <= {"external"}:  # only tests can supply such an agent
        return "python -m pytest", "Python tests"
    if "external" in kinds:
        raise invalid(
            "Some drills need an agent from your tests and some do not. Say what to run, with --run or --suite."
        )
    return "python -m pytest --firedrill", "Python tests, and drills"


def _python_installs(root: Path) -> list[str]:
    lists = [name for name in ("requirements.txt", "requirements-dev.txt") if (root / name).is_file()]
    installs = [f"python -m pip install -r {name}" for name in lists]
    project = root / "pyproject.toml"
    is_package = (root / "setup.py").is_file() or (project.is_file() and b"[project]" in project.read_bytes())
    return installs + ["python -m pip install -e ."] * is_package


def _has_python_tests(root: Path) -> bool:
    return any(root.glob("test_*.py")) or any(root.glob("tests/**/test_*.py")) or any(root.glob("tests/**/*_test.py"))


def _resources(root: Path) -> Resources:
    """Read without running any Tool's code."""
    reader = Reader(root)
    return Resources(reader, outline_project(reader))


def _require_suite(root: Path, suite: str) -> None:
    if suite not in (suites := _resources(root).suites.found):
        raise invalid(not_found("suite", suite, suites).message)


def _target_kinds(root: Path) -> set[str]:
    resources = _resources(root)
    used = {drill.spec.target_id for drill in resources.drills}
    return {file.spec.target.kind for file in resources.targets if file.spec.target.id in used}
