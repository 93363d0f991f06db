from collections.abc import Iterator

import click

from firedrill.cli.commands._builds import compiled, contents_text, summary
from firedrill.cli.console import Console, with_console
from firedrill.model.scenario import ActiveFault, Actor, Start
from firedrill.model.text import counted
from firedrill.model.values import JsonObject
from firedrill.source.build import Build
from firedrill.source.drill import Drill, Trials


@click.command()
@with_console
def command(console: Console) -> None:
    """Show what would run, and how each drill's world would start."""
    build = compiled(console)
    if not console.json:
        console.say("\n".join(_lines(build)))
        return
    fields = summary(build)
    for drill in fields["drillDetails"]:
        start = build.start(drill_id=drill["id"])
        drill["start"] = start.to_dict() | {"rows": _row_counts(build, start)}
    console.result("success", **fields)


def _lines(build: Build) -> Iterator[str]:
    yield f"{contents_text(build)}\n  Build      {build.hash}"
    for manifest in build.manifests.values():
        yield f"  Tool       {manifest.id} {manifest.version}, {counted(len(manifest.operations), 'operation')}"
    for suite in build.suites.values():
        yield f"  Suite      {suite.id}, {counted(sum(map(suite.selects, build.drills.values())), 'drill')}"
    for drill in build.drills.values():
        yield f"\n{drill.id}  {drill.title or ''}".rstrip()
        yield from (f"  {label:9}  {text}" for label, text in _facts(build, drill))


def _facts(build: Build, drill: Drill) -> Iterator[tuple[str, str]]:
    start, timeline, trials = build.start(drill_id=drill.id), drill.full_timeline(), drill.trials or Trials()
    sizes = {"interaction": timeline.schedule(), "check": drill.assertions, "invariant": timeline.invariants}
    work = [counted(len(members), noun) for noun, members in sizes.items() if isinstance(members, list) and members]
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
    return f"the world and the scenario {drill.scenario_id}" if drill.scenario_id else "the world"


def _row_counts(build: Build, start: Start) -> JsonObject:
    return {f"{table.package_id}.{table.namespace}": table.count for table in build.tables[start.baseline_hash].index}


def _grants(build: Build, actor: Actor) -> str:
    names = []
    for id, manifest in build.manifests.items():
        granted = [str(grant) for grant in actor.grants if grant.package_id == id]
        names += [f"{id}.*"] if len(granted) == len(manifest.operations) else granted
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
