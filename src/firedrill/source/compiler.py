"""Compiles a project: reads all its files, validates them against one another, and assembles the build."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from firedrill.checks.check import Declarations
from firedrill.checks.kinds import CheckSpec
from firedrill.checks.python.functions import CheckFunctions
from firedrill.model.errors import UsageError, not_found
from firedrill.model.names import DrillName
from firedrill.model.places import Declared, Place, Registry
from firedrill.model.scenario import Layer, Scope
from firedrill.model.values import MAX_SAFE_INTEGER, JsonObject, digest, encode, printable_unicode
from firedrill.source.build import FORMAT, Build, Content, Kind, Notes, Provenance, Scenario
from firedrill.source.drill import Drill
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Outline, Resources
from firedrill.source.resolving.setup import RunSetup
from firedrill.source.resolving.starts import ResolvedStart, StartResolver
from firedrill.source.resolving.tool_loader import REPOSITORY, ToolLoader
from firedrill.source.rules.drills import check_checks, check_drill, check_suite
from firedrill.source.rules.targets import check_target
from firedrill.source.rules.tools import check_tools
from firedrill.tools.catalog import Catalog, Origin
from firedrill.tools.contract import Toolset

if TYPE_CHECKING:
    from firedrill.source.python.translation import PythonDrills


def compile_project(
    root: Path,
    *,
    file: str | None = None,
    drill_id: str | None = None,
    setup: JsonObject | None = None,
    needs_agent: bool = True,
) -> Build:
    """Return the project's build, or raise SourceError with every mistake.

    `file` names a test file, whose drills take the place of the project's. `setup` changes the drill `drill_id`.
    Unless it `needs_agent`, as when the caller brings one, a Python drill may name none.
    """
    if setup is not None and drill_id is None:
        raise UsageError("A setup changes one drill, so name the drill.")
    reader = Reader(root.resolve())
    run_setup = None
    if drill_id and setup is not None:
        run_setup = RunSetup(drill_id, setup, reader.log)
    outline = Outline(reader, file)
    catalog, python = _load_code(reader, outline, run_setup)
    with _collector_paused():
        return _Compilation(reader, outline, run_setup, catalog, python, needs_agent=needs_agent).build()


def _load_code(reader: Reader, outline: Outline, setup: RunSetup | None) -> "tuple[Catalog, PythonDrills | None]":
    """Load the project's Tools, and its drills in Python if it has any."""
    loader = ToolLoader(reader, outline.source_root)
    config = outline.config
    for name in outline.listing.files["tool"]:
        loader.add_manifest(name)
    for name in outline.listing.files["python"]:
        loader.add_typed(name)
    for index, name in enumerate(dict.fromkeys(config.spec.tool_packages)):
        loader.add_package(name, config.at / "toolPackages" / index)
    if setup:
        setup.change_tools(loader, config.spec.tool_packages)
    if not (outline.test_file or outline.listing.files["python drill"]):
        return loader.catalog, None
    from firedrill.source.python.translation import PythonDrills

    return loader.catalog, PythonDrills(reader, outline, loader)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from searching rows as they are read, which would be most of a large world's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Compilation:
    """A project's Tools and files, with the start of its world and of each scenario and drill."""

    def __init__(
        self,
        reader: Reader,
        outline: Outline,
        setup: RunSetup | None,
        catalog: Catalog,
        python: "PythonDrills | None",
        *,
        needs_agent: bool,
    ) -> None:
        self._reader = reader
        self._listing = outline.listing
        self._setup = setup
        self._python = python
        self._catalog = catalog
        self._files = Resources(reader, outline)
        self._functions = CheckFunctions(reader.root, source_root=outline.source_root)
        if self._python:
            self._python.add_to(self._files, self._functions, needs_agent=needs_agent)
        else:
            self._require_a_tool(outline)
        self._resolver = StartResolver(reader, self._catalog)
        self._own_starts: dict[tuple[ResolvedStart, str, bytes], ResolvedStart] = {}
        self._world_start = self._resolve_world()
        self._scenario_starts = {each.spec.id: self._resolve_scenario(each) for each in self._files.scenarios}
        self._drill_starts = {each.spec.id: self._resolve_drill(each.spec, each.at) for each in self._files.drills}

    def build(self) -> Build:
        """Return the build, or raise SourceError with every mistake."""
        self._validate()
        self._listing.report_near_misses()
        if self._reader.log.errors:
            raise self._reader.log.failure()
        return self._assemble()

    def _require_a_tool(self, outline: Outline) -> None:
        """Report a project in which an agent has nothing to act on."""
        if self._catalog.found or not self._catalog.is_whole:
            return
        files = self._files
        layers: list[Any] = [each.spec for each in (files.world, *files.scenarios, *files.drills) if each]
        layers += [each.spec.inline_scenario for each in files.drills if each.spec.inline_scenario]
        if not any(layer.workspace or layer.database for layer in layers):
            remedy = f"Write a *_tool.py or *.tool.yaml file in {outline.source_root}/, or name one under toolPackages."
            outline.config.at.error("the project has no Tool", remedy, code="FD1202")
            self._catalog.add_unreadable()

    def _resolve_world(self) -> ResolvedStart:
        if not (world := self._files.world):
            return ResolvedStart.empty(is_known=False)
        return self._resolver.lay(ResolvedStart.empty(), world.spec, Scope("baseline"), world.at)

    def _resolve_scenario(self, scenario: Declared[Any]) -> ResolvedStart:
        id = scenario.spec.id
        scope = Scope("scenario", scenario_id=id)
        return self._resolver.lay(self._world_start, scenario.spec, scope, scenario.at, f"the scenario {id}")

    def _resolve_drill(self, drill: Drill, at: Place) -> ResolvedStart:
        start = self._scenario_of(drill, at)
        if self._python:
            start = self._python.lay(self._resolver, start, drill, at)
        layer = Layer(
            faults=drill.faults, tool_overrides=drill.tool_overrides, workspace=drill.workspace, database=drill.database
        )
        if layer != Layer():
            start = self._with_own_layer(start, layer, drill.id, at)
        if self._setup and self._setup.drill_id in DrillName.of(drill.id).selectors:
            start = self._setup.change_start(self._resolver, start)
        return start

    def _with_own_layer(self, below: ResolvedStart, layer: Layer, drill_id: str, at: Place) -> ResolvedStart:
        """Lay a drill's own layer. Cases with equal layers share a start, unless an override names each case."""
        owner = drill_id if layer.tool_overrides else DrillName.of(drill_id).name
        key = (below, owner, encode(layer))
        if key not in self._own_starts:
            self._own_starts[key] = self._resolver.lay(below, layer, Scope("drill", drill_id=drill_id), at)
        return self._own_starts[key]

    def _scenario_of(self, drill: Drill, at: Place) -> ResolvedStart:
        if inline := drill.inline_scenario:
            if drill.scenario_id:
                (at / "scenarioId").error("a drill takes scenarioId or inlineScenario, not both", key=True)
            if inline.virtual_time_us is None:
                remedy = "It inherits nothing from the world, not even the clock."
                (at / "inlineScenario").error('inlineScenario needs "virtualTimeUs"', remedy)
            scope = Scope("drill", drill_id=drill.id)
            owner = "inlineScenario, which inherits nothing from the world,"
            return self._resolver.lay(ResolvedStart.empty(), inline, scope, at / "inlineScenario", owner)
        if drill.scenario_id is None:
            return self._world_start
        if self._files.scenarios.get(drill.scenario_id, at / "scenarioId"):
            return self._scenario_starts[drill.scenario_id]
        return ResolvedStart.empty(is_known=False)

    def _validate(self) -> None:
        files = self._files
        check_tools(self._catalog)
        if files.world and int(files.world.spec.seed) >= 2**64:
            (files.world.at / "seed").error("seed must be a whole number from 0 to 2^64-1")
        for target in files.targets:
            check_target(target.spec.target, self._catalog, target.at / "target")
        self._check_invariants()
        for drill in files.drills:
            start = self._drill_starts[drill.spec.id]
            inherited = self._inherited(drill.spec.scenario_id)
            catalog = start.extend(self._catalog, drill.at)
            check_drill(drill.spec, start, catalog, files.targets, self._functions, inherited, drill.at)
            self._check_invariants_fit(drill.spec, start)
        for suite in files.suites:
            check_suite(suite.spec, files.drills, suite.at)
        if self._setup:
            self._change_target(self._setup)

    def _check_invariants(self) -> None:
        """Validate the invariants of the world and of each scenario, once for all their drills."""
        world_ids: set[str] = set()
        if world := self._files.world:
            declared = self._declared(self._world_start, world.at)
            check_checks(world.spec.invariants, declared, world_ids, world.at / "invariants")
        for scenario in self._files.scenarios:
            declared = self._declared(self._scenario_starts[scenario.spec.id], scenario.at)
            check_checks(scenario.spec.invariants, declared, set(world_ids), scenario.at / "invariants")

    def _check_invariants_fit(self, drill: Drill, resolved: ResolvedStart) -> None:
        """Validate inherited invariants again for a drill whose workspace or database is not theirs."""
        scenario_id = drill.scenario_id or ""
        starts = [self._world_start, self._scenario_starts.get(scenario_id)]
        for layer, start in zip([self._files.world, self._files.scenarios.found.get(scenario_id)], starts, strict=True):
            if layer and start and any(store not in resolved.start.stores for store in start.start.stores):
                check_checks(layer.spec.invariants, self._declared(resolved, layer.at), set(), layer.at / "invariants")

    def _declared(self, resolved: ResolvedStart, at: Place) -> Declarations:
        start = resolved.start if resolved.is_known else None
        catalog = resolved.extend(self._catalog, at)
        return Declarations(catalog, start, resolved.owner, None, MAX_SAFE_INTEGER, self._functions)

    def _inherited(self, scenario_id: str | None) -> list[CheckSpec]:
        """Return the invariants that a drill gets from the world and from its scenario."""
        layers: list[Declared[Any] | None] = [self._files.world, self._files.scenarios.found.get(scenario_id or "")]
        return [check for layer in layers if layer for check in layer.spec.invariants]

    def _as_built(self, drill: Drill) -> Drill:
        if inherited := self._inherited(drill.scenario_id):
            drill = replace(drill, invariants=inherited + drill.invariants)
        return _without_rows(drill)

    def _change_target(self, setup: RunSetup) -> None:
        named = (each for each in self._files.drills if setup.drill_id in DrillName.of(each.spec.id).selectors)
        drill = next(named, None)
        if not drill and self._files.drills.is_whole:
            raise not_found("drill", setup.drill_id, self._files.drills.found)
        if drill and (target := self._files.targets.found.get(drill.spec.target_id)):
            setup.change_target(target.spec)

    def _assemble(self) -> Build:
        files = self._files
        assert files.world
        for tool in self._catalog:
            tool.spec.sort_manifest()
        # Drills that add nothing to their scenario share its very start, which is then stored once.
        starts = list(dict.fromkeys([self._world_start, *self._scenario_starts.values(), *self._drill_starts.values()]))
        position = {start: index for index, start in enumerate(starts)}
        tables = {start.tables.hash: start.tables for start in starts}
        scenarios = [scenario.spec for scenario in files.scenarios]
        content = Content(
            format=FORMAT,
            world_id=files.world.spec.id,
            world_title=files.world.spec.title,
            seed=str(files.world.spec.seed),
            tools=[tool.spec.pinned for tool in self._catalog],
            targets=[target.spec.target for target in files.targets],
            scenarios=[Scenario(each.id, position[self._scenario_starts[each.id]], each.title) for each in scenarios],
            drills=[self._as_built(drill.spec) for drill in files.drills],
            suites=[suite.spec for suite in files.suites],
            starts=[resolved.start for resolved in starts],
            drill_starts={drill_id: position[start] for drill_id, start in self._drill_starts.items()},
            baselines={hash: rows.index for hash, rows in tables.items()},
            setup=self._setup.record() if self._setup else None,
            check_code=dict(sorted(self._functions.code.items())),
            test_file=self._python.test_file if self._python else None,
        )
        provenance = [_source("world", content.world_id, files.world), *self._provenance()]
        notes = Notes(provenance, self._reader.log.diagnostics())
        build = Build(self._reader.root, digest(encode(content)), content, notes, tables)
        build.tools = Toolset(tool.spec.contract for tool in self._catalog)  # already loaded
        build.functions = self._functions
        build.store_contents = self._resolver.store_contents
        return build

    def _provenance(self) -> Iterator[Provenance]:
        for tool in self._catalog:
            yield _source("tool", tool.spec.contract.id, Declared(tool.spec.pinned, tool.at), tool.spec.origin)
        registries: dict[Kind, Registry[Any]] = {
            "scenario": self._files.scenarios,
            "target": self._files.targets,
            "drill": self._files.drills,
            "suite": self._files.suites,
        }
        for kind, registry in registries.items():
            for id in sorted(registry.found):
                yield _source(kind, id, registry.found[id])


def _without_rows(drill: Drill) -> Drill:
    inline = drill.inline_scenario
    if not inline:
        return drill
    return replace(drill, inline_scenario=replace(inline, state=[], data=[]))


def _source(kind: Kind, id: str, declared: Declared[Any], origin: Origin = REPOSITORY) -> Provenance:
    return Provenance(kind, id, printable_unicode(declared.at.document.name), digest(encode(declared.spec)), origin)
