"""Putting a valid project together as a build."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from firedrill.model.places import Declared, Register
from firedrill.model.values import JsonObject, digest, encode, printable_unicode
from firedrill.source.build import FORMAT, Build, Content, Kind, Notes, Provenance, Scenario
from firedrill.source.drill import Drill
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Resources
from firedrill.source.resolving.starts import Situation
from firedrill.source.resolving.tool_loader import REPOSITORY
from firedrill.tools.catalog import Catalog, Origin


@dataclass
class Situations:
    world: Situation
    scenarios: dict[str, Situation]
    drills: dict[str, Situation]


def assemble(
    reader: Reader, catalog: Catalog, resources: Resources, situations: Situations, setup: JsonObject | None
) -> Build:
    assert resources.world
    world = resources.world.spec
    for tool in catalog:
        tool.spec.sort_manifest()
    # Drills that add nothing to their scenario share its very start, which is then stored once.
    distinct = {id(s): s for s in (situations.world, *situations.scenarios.values(), *situations.drills.values())}
    position = {key: index for index, key in enumerate(distinct)}
    tables = {situation.tables.hash: situation.tables for situation in distinct.values()}
    content = Content(
        format=FORMAT,
        world_id=world.id,
        world_title=world.title,
        seed=str(world.seed),
        tools=[tool.spec.pinned for tool in catalog],
        targets=[target.spec.target for target in resources.targets],
        scenarios=[
            Scenario(s.spec.id, position[id(situations.scenarios[s.spec.id])], s.spec.title)
            for s in resources.scenarios
        ],
        drills=[_without_rows(drill.spec) for drill in resources.drills],
        suites=[suite.spec for suite in resources.suites],
        starts=[situation.start for situation in distinct.values()],
        drill_starts={drill_id: position[id(situation)] for drill_id, situation in situations.drills.items()},
        baselines={hash: rows.index for hash, rows in tables.items()},
        setup=setup,
    )
    notes = Notes(list(_provenance(catalog, resources)), reader.log.diagnostics())
    build = Build(reader.root, digest(encode(content)), content, notes, tables)
    build.tools = {tool.spec.contract.id: tool.spec.contract for tool in catalog}  # already loaded
    return build


def _without_rows(drill: Drill) -> Drill:
    inline = drill.inline_scenario
    return replace(drill, inline_scenario=replace(inline, state=[], data=[])) if inline else drill


def _provenance(catalog: Catalog, resources: Resources) -> Iterator[Provenance]:
    assert resources.world
    yield _source("world", resources.world.spec.id, resources.world)
    for tool in catalog:
        yield _source("tool", tool.spec.contract.id, Declared(tool.spec.pinned, tool.at), tool.spec.origin)
    registers: dict[Kind, Register[Any]] = {
        "scenario": resources.scenarios,
        "target": resources.targets,
        "drill": resources.drills,
        "suite": resources.suites,
    }
    for kind, register in registers.items():
        for id in sorted(register.found):
            yield _source(kind, id, register.found[id])


def _source(kind: Kind, id: str, declared: Declared[Any], origin: Origin = REPOSITORY) -> Provenance:
    return Provenance(kind, id, printable_unicode(declared.at.document.name), digest(encode(declared.spec)), origin)
