"""`validate`, `plan` and `build` compile a project and describe its build."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sized

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.errors import diagnostic_text
from firedrill.model.manifest import Manifest
from firedrill.model.names import DrillName
from firedrill.model.record import Record
from firedrill.model.scenario import ActiveFault, Actor, Start
from firedrill.model.text import counted
from firedrill.model.values import JsonObject
from firedrill.model.version import ENGINE_VERSION, __version__
from firedrill.source.build import Build
from firedrill.source.compiler import compile_project
from firedrill.source.drill import Drill, Suite, Trials
from firedrill.source.project import find_source
from firedrill.source.store import save_build


@click.command("validate")
@click.argument("file", required=False)
@with_console
def validate_command(console: Console, file: str | None) -> None:
    """Check the source and the Tools' code. Runs no drill and writes nothing. FILE is a test file with drills."""
    build = _compiled(console, file)
    console.result("success", f"Valid: {_contents_text(build)}", **_summary(build))


@click.command("build")
@with_console
def build_command(console: Console) -> None:
    """Save a build, which `run --build-hash` can run whatever becomes of the source."""
    build = _compiled(console)
    folder = save_build(build)
    text = f"Built {_contents_text(build)}\n  Build   {build.hash}\n  Folder  {folder.relative_to(build.root)}"
    console.result("success", text, **_summary(build), buildDirectory=str(folder))


@click.command("plan")
@click.argument("file", required=False)
@with_console
def plan_command(console: Console, file: str | None) -> None:
    """Show what would run, and how each drill's world would start. FILE is a test file with drills."""
    build = _compiled(console, file)
    if not console.json:
        console.say("\n".join(_lines(build)))
        return
    fields = _summary(build)
    for drill in fields["drillDetails"]:
        start = build.start(drill_id=drill["id"])
        drill["start"] = start.to_dict() | {"rows": _row_counts(build, start)}
    console.result("success", **fields)


def _lines(build: Build) -> Iterator[str]:
    yield f"{_contents_text(build)}\n  Build      {build.hash}"
    for manifest in build.manifests.values():
        yield f"  Tool       {manifest.id} {manifest.version}, {counted(len(manifest.operations), 'operation')}"
    for suite in build.suites.values():
        yield f"  Suite      {suite.id}, {counted(sum(map(suite.selects, build.drills.values())), 'drill')}"
    for name, drills in build.groups.items():
        drill = drills[0]
        yield f"\n{name}  {drill.title or ''}".rstrip()
        if drill.id != name:
            cases = ", ".join(DrillName.of(each.id).case for each in drills)
            yield from textwrap.wrap(
                cases, 120, initial_indent="  Cases      ", subsequent_indent=" " * 13, break_on_hyphens=False
            )
        yield from (f"  {label:9}  {text}" for label, text in _facts(build, drill))


def _facts(build: Build, drill: Drill) -> Iterator[tuple[str, str]]:
    start = build.start(drill_id=drill.id)
    timeline = drill.full_timeline()
    trials = drill.trials or Trials()
    invariants = timeline.invariants + drill.invariants
    sizes: dict[str, Sized] = {"interaction": timeline.schedule(), "check": drill.assertions, "invariant": invariants}
    work = [counted(len(members), noun) for noun, members in sizes.items() if members]
    yield "Runs", f"{drill.target_id}: {counted(trials.count, f'{trials.classification} trial')}, {', '.join(work)}"
    yield "Starts", f"from {_base(drill)}, at {start.virtual_time_us:,} µs"
    yield "Rows", ", ".join(f"{count:,} in {table}" for table, count in _row_counts(build, start).items()) or "none"
    yield from (("Actor", f"{actor.id}: {_grants(build, actor)}") for actor in start.actors)
    yield from (("Fault", _fault(fault)) for fault in start.faults)
    yield from (("Event", f"{event.event} at {event.at_us:,} µs") for event in start.initial_events)
    for override in start.overrides:
        rule = override.rule
        yield "Override", f"{rule.id}: {rule.operation}, {rule.outcome.__struct_config__.tag} ({override.scope.kind})"


def _base(drill: Drill) -> str:
    if drill.inline_scenario:
        return "its inline scenario, with nothing of the world but the seed"
    if not drill.scenario_id:
        return "the world"
    return f"the world and the scenario {drill.scenario_id}"


def _row_counts(build: Build, start: Start) -> JsonObject:
    return {f"{table.package_id}.{table.namespace}": table.count for table in build.tables[start.baseline_hash].index}


def _grants(build: Build, actor: Actor) -> str:
    names = []
    for id, manifest in build.manifests.items():
        granted = [str(grant) for grant in actor.grants if grant.package_id == id]
        if len(granted) == len(manifest.operations):
            names += [f"{id}.*"]
        else:
            names += granted
    return ", ".join(names) or "no grants"


def _fault(fault: ActiveFault) -> str:
    details = [f"{fault.package_id}.{fault.fault_id}"]
    if fault.operation:
        details.append(f"{fault.timing} on {fault.operation}")
    if fault.on_call:
        details.append(f"on call {fault.on_call}")
    if fault.times:
        details.append(counted(fault.times, "time"))
    return ", ".join(details)


def _compiled(console: Console, file: str | None = None) -> Build:
    console.divert_stray_output()
    root, name = find_source(console.root, file)
    build = compile_project(root, file=name)
    if not console.json:
        for warning in build.diagnostics:
            console.say(diagnostic_text(warning), err=True)
    return build


def _contents_text(build: Build) -> str:
    sizes = Counter(source.kind for source in build.provenance if source.kind != "world")
    parts = [counted(size, "Tool" if kind == "tool" else kind) for kind, size in sizes.items()]
    return f"{build.world_id}, with {', '.join(parts)}"


def _summary(build: Build) -> JsonObject:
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
