"""Describe a project's Tool, for `inspect_tool` and `validate_tool`."""

from firedrill.model.errors import Diagnostic, not_found
from firedrill.model.manifest import Manifest
from firedrill.model.record import Record, exposed, shown
from firedrill.model.threads import awaitable
from firedrill.model.values import value_hash
from firedrill.sdk.running import Root
from firedrill.source.build import Build
from firedrill.source.compiler import compile_project
from firedrill.source.project import find_root
from firedrill.source.store import save_build
from firedrill.tools.catalog import Origin


class ToolArtifact(Record):
    """Identifies a Tool's manifest and code."""

    manifest_hash: str
    artifact_hash: str
    language: str
    export_name: str


class ToolReport(Record, kw_only=True):
    """Describes a Tool as a project compiles it."""

    schema_version: int = shown(1)
    repository_root: str
    diagnostics: list[Diagnostic]
    tool_id: str
    source_path: str
    source_files: list[str]
    origin: Origin
    build_hash: str
    package_lock_hash: str
    artifact: ToolArtifact
    manifest: Manifest
    executable: bool | None = None
    build_directory: str | None = None


def inspect_tool(tool_id: str, *, root: Root = ".") -> ToolReport:
    """Describe a project's Tool: its manifest, its files and their hashes. Writes nothing."""
    return described(compile_project(find_root(root)), tool_id)


def validate_tool(tool_id: str, *, root: Root = ".") -> ToolReport:
    """Describe a Tool as `inspect_tool` does, and save the build that its code was loaded for."""
    return validated(compile_project(find_root(root)), tool_id)


inspect_tool_async = awaitable(inspect_tool)
validate_tool_async = awaitable(validate_tool)


def described(build: Build, tool_id: str) -> ToolReport:
    if tool_id not in build.manifests:
        raise not_found("Tool", tool_id, build.manifests)
    manifest = build.manifests[tool_id]
    code = build.code[tool_id]
    source = build.source("tool", tool_id)
    own_file = [] if code.language == "installed" else [source.source_path]
    report = ToolReport(
        repository_root=str(build.root),
        diagnostics=build.diagnostics,
        tool_id=tool_id,
        source_path=source.source_path,
        source_files=list(dict.fromkeys([*own_file, *code.files])),
        origin=source.origin,
        build_hash=build.hash,
        package_lock_hash=build.package_lock_hash,
        artifact=ToolArtifact(value_hash(manifest), value_hash(code), code.language, code.export or "default"),
        manifest=manifest,
    )
    return exposed(report)


def validated(build: Build, tool_id: str) -> ToolReport:
    """Describe a Tool as executable. Compiling has already matched its handlers with its manifest."""
    report = described(build, tool_id)
    report.executable = True
    report.build_directory = str(save_build(build))
    return report
