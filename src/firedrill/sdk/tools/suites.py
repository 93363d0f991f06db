"""Find the suite that tests a Tool."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from firedrill.model.errors import FiredrillError, UsageError, not_found
from firedrill.sdk.tools.inspection import ToolReport, validated
from firedrill.source.authoring.packages import ToolPackage, find_package, installed_names
from firedrill.source.build import Build
from firedrill.source.compiler import compile_project
from firedrill.source.project import CONFIG_NAME, find_root
from firedrill.tools.behavior import ToolCode


@dataclass
class ChosenSuite:
    """Names the suite that tests a Tool, and the build that holds it."""

    build: Build
    id: str
    source: Literal["repository", "package"]
    tool: ToolReport


def find_suite(root: Path, tool_id: str, named: str | None, folder: Path) -> ChosenSuite:
    """Return the project's own suite, else the package's. An installed Tool needs no project."""
    build = None
    if (root / CONFIG_NAME).is_file():
        build = compile_project(root)
    if not (build and tool_id in build.manifests) and tool_id in installed_names() and not named:
        return _packaged_suite(find_package(root, tool_id), folder, None)
    build = build or compile_project(find_root(root))
    tool = validated(build, tool_id)
    if named and named not in build.suites:
        raise not_found("suite", named, build.suites)
    package = None
    if tool.origin.package_name:
        package = find_package(root, tool.origin.package_name)
    bare_name = "conformance" if len(build.manifests) == 1 else None
    usual = [named, f"{tool_id}-conformance", bare_name]
    if package and not package.conformance_project:
        usual.append(package.conformance_suite)
    if id := next((id for id in usual if id in build.suites), None):
        return ChosenSuite(build, id, "repository", tool)
    if package:
        return _packaged_suite(package, folder, tool)
    raise _suite_required(tool_id, list(build.suites))


def _packaged_suite(package: ToolPackage, folder: Path, tool: ToolReport | None) -> ChosenSuite:
    """Compile a package's suite from a copy, since a run writes beside its project."""
    tool_id = package.manifest.id
    if package.conformance_project is None:
        raise _suite_required(tool_id, [])
    copy = folder / "package-suite"
    shutil.rmtree(copy, ignore_errors=True)
    unwanted = shutil.ignore_patterns(".firedrill", ".git", "__pycache__", "node_modules")
    shutil.copytree(package.conformance_project, copy, ignore=unwanted, copy_function=shutil.copyfile)
    build = compile_project(copy)
    if build.manifests.get(tool_id) != package.manifest or _texts(build.code[tool_id]) != _texts(package.code):
        message = f"The conformance project of {package.name} tests another Tool than it holds. Tell its author."
        raise FiredrillError("framework.TOOL_CONFORMANCE_INVALID", message)
    suite_id = package.conformance_suite or f"{tool_id}-conformance"
    return ChosenSuite(build, suite_id, "package", tool or validated(build, tool_id))


def _texts(code: ToolCode) -> list[str]:
    """Return the text of a Tool's files, wherever they lie, to tell a stale copy from the package's own."""
    return sorted(text for path, text in code.files.items() if not path.endswith(".compiled"))


def _suite_required(tool_id: str, available: list[str]) -> UsageError:
    return UsageError(
        f"{tool_id} has no conformance suite. Write one with the id {tool_id}-conformance, or name one with --suite.",
        code="framework.TOOL_CONFORMANCE_SUITE_REQUIRED",
        details={"expected": f"{tool_id}-conformance", "available": available},
    )
