"""Compile a project and describe its build, for `validate`, `plan` and `build`."""

from collections import Counter

from firedrill.cli.console import Console
from firedrill.model.errors import diagnostic_text
from firedrill.model.manifest import Manifest
from firedrill.model.record import Record
from firedrill.model.text import counted
from firedrill.model.values import JsonObject
from firedrill.model.version import ENGINE_VERSION, __version__
from firedrill.source.build import Build
from firedrill.source.compiler import compile_project
from firedrill.source.drill import Drill, Suite, Trials
from firedrill.source.project import find_root


def compiled(console: Console) -> Build:
    console.divert_stray_output()
    build = compile_project(find_root(console.root))
    if not console.json:
        for warning in build.diagnostics:
            console.say(diagnostic_text(warning), err=True)
    return build


def contents_text(build: Build) -> str:
    sizes = Counter(source.kind for source in build.provenance if source.kind != "world")
    parts = [counted(size, "Tool" if kind == "tool" else kind) for kind, size in sizes.items()]
    return f"{build.world_id}, with {', '.join(parts)}"


def summary(build: Build) -> JsonObject:
    """Return the fields that `--json` prints."""
    return {
        "diagnostics": build.diagnostics,
        "buildHash": build.hash,
        "worldId": build.world_id,
        "engineVersion": ENGINE_VERSION,
        "compilerVersion": __version__,
        "packageLockHash": build.package_lock_hash,
        "scenarios": list(build.scenarios),
        "drills": list(build.drills),
        "suites": list(build.suites),
        "targets": list(build.targets),
        "tools": [_tool(manifest) for manifest in build.manifests.values()],
        "drillDetails": [_drill(drill) for drill in build.drills.values()],
        "suiteDetails": [_suite(suite) for suite in build.suites.values()],
        "provenance": build.provenance,
    }


def _tool(manifest: Manifest) -> JsonObject:
    fidelity = {operation.id: operation.fidelity for operation in manifest.operations}
    routes = [
        _picked(route, "id", "operationId", "method", "path", "auth") | {"fidelity": fidelity[route.operation_id]}
        for route in manifest.http
    ]
    return {"id": manifest.id, "version": manifest.version, "operations": len(fidelity), "httpRoutes": routes}


def _drill(drill: Drill) -> JsonObject:
    trials = drill.trials or Trials()
    return _picked(drill, "id", "title", "targetId", "tags") | {
        "scenario": drill.scenario_id or ("inline" if drill.inline_scenario else "world"),
        "trials": trials.count,
        "classification": trials.classification,
    }


def _suite(suite: Suite) -> JsonObject:
    return _picked(suite, "id", "title", "drills", "tags", "trials", "retries", "concurrency")


def _picked(record: Record, *keys: str) -> JsonObject:
    return {key: record[key] for key in keys if key in record}
