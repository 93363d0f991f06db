"""From a project's files to a build: read them all, hold them against one another, and name the result."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firedrill.model.errors import UsageError, not_found
from firedrill.model.places import Place
from firedrill.model.scenario import Layer, Scope
from firedrill.model.values import JsonObject
from firedrill.source.assembly import Situations, assemble
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Outline, Resources, outline_project
from firedrill.source.resolving.setup import RunSetup
from firedrill.source.resolving.starts import Layering, Situation
from firedrill.source.resolving.tool_loader import ToolLoader
from firedrill.source.rules.drills import check_drill, check_suite
from firedrill.source.rules.targets import check_target
from firedrill.source.rules.tools import check_tools
from firedrill.tools.catalog import Catalog


def compile_project(root: Path, *, drill_id: str | None = None, setup: JsonObject | None = None) -> Build:
    """Raises SourceError with every mistake. Writes nothing. With `setup`, the build is derived for that drill."""
    if setup is not None and drill_id is None:
        raise UsageError("A setup changes one drill, so name the drill.")
    reader = Reader(root.resolve())
    with _without_collection():
        return _compile(reader, RunSetup(drill_id, setup, reader.log) if drill_id and setup is not None else None)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles; looking for some would take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(reader: Reader, setup: RunSetup | None) -> Build:
    outline = outline_project(reader)
    catalog = _load_tools(reader, outline, setup)
    resources = Resources(reader, outline)
    situations = _resolve(Layering(reader, catalog), resources, setup)
    _check(resources, catalog, situations)
    if setup:
        _change_target(setup, resources)
    outline.listing.report_near_misses()
    if reader.log.errors:
        raise reader.log.failure()
    return assemble(reader, catalog, resources, situations, setup.record() if setup else None)


def _load_tools(reader: Reader, outline: Outline, setup: RunSetup | None) -> Catalog:
    loader, config = ToolLoader(reader, outline.source_root), outline.config
    for name in outline.listing.files["tool"]:
        loader.add_manifest(name)
    for name in outline.listing.files["python"]:
        loader.add_typed(name)
    for index, name in enumerate(dict.fromkeys(config.spec.tool_packages)):
        loader.add_package(name, config.at / "toolPackages" / index)
    if setup:
        setup.change_tools(loader, config.spec.tool_packages)
    if loader.catalog.is_whole and not loader.catalog.found:
        remedy = f"Write a *_tool.py or *.tool.yaml file in {outline.source_root}/, or name one under toolPackages."
        config.at.error("the project has no Tool", remedy, code="FD1202")
        loader.catalog.add_unreadable()
    return loader.catalog


def _resolve(layering: Layering, resources: Resources, setup: RunSetup | None) -> Situations:
    world = Situation.empty(is_known=bool(resources.world))
    if resources.world:
        world = layering.lay(world, resources.world.spec, Scope("baseline"), resources.world.at)
    situations = Situations(world, {}, {})
    for scenario in resources.scenarios:
        id = scenario.spec.id
        scope, owner = Scope("scenario", scenario_id=id), f"the scenario {id}"
        situations.scenarios[id] = layering.lay(world, scenario.spec, scope, scenario.at, owner)
    for drill in resources.drills:
        situation = _scenario_of(drill.spec, drill.at, layering, resources, situations)
        if drill.spec.faults or drill.spec.tool_overrides:
            layer = Layer(faults=drill.spec.faults, tool_overrides=drill.spec.tool_overrides)
            situation = layering.lay(situation, layer, Scope("drill", drill_id=drill.spec.id), drill.at)
        is_set_up = setup and setup.drill_id == drill.spec.id
        situations.drills[drill.spec.id] = setup.change_start(layering, situation) if setup and is_set_up else situation
    return situations


def _scenario_of(drill: Drill, at: Place, layering: Layering, resources: Resources, known: Situations) -> Situation:
    if drill.inline_scenario:
        if drill.scenario_id:
            (at / "scenarioId").error("a drill takes scenarioId or inlineScenario, not both", key=True)
        if drill.inline_scenario.virtual_time_us is None:
            remedy = "It inherits nothing from the world, not even the clock."
            (at / "inlineScenario").error('inlineScenario needs "virtualTimeUs"', remedy)
        scope, owner = Scope("drill", drill_id=drill.id), "inlineScenario, which inherits nothing from the world,"
        return layering.lay(Situation.empty(), drill.inline_scenario, scope, at / "inlineScenario", owner)
    if drill.scenario_id is None:
        return known.world
    is_found = resources.scenarios.get(drill.scenario_id, at / "scenarioId")
    return known.scenarios[drill.scenario_id] if is_found else Situation.empty(is_known=False)


def _check(resources: Resources, catalog: Catalog, situations: Situations) -> None:
    check_tools(catalog)
    if resources.world and int(resources.world.spec.seed) >= 2**64:
        (resources.world.at / "seed").error("seed must be a whole number from 0 to 2^64-1")
    for target in resources.targets:
        check_target(target.spec.target, target.at / "target")
    for drill in resources.drills:
        check_drill(drill.spec, situations.drills[drill.spec.id], catalog, resources.targets, drill.at)
    for suite in resources.suites:
        check_suite(suite.spec, resources.drills, suite.at)


def _change_target(setup: RunSetup, resources: Resources) -> None:
    drill = resources.drills.found.get(setup.drill_id)
    if not drill and resources.drills.is_whole:
        raise not_found("drill", setup.drill_id, resources.drills.found)
    if drill and (target := resources.targets.found.get(drill.spec.target_id)):
        setup.change_target(target.spec)
