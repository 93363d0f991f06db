"""A build: everything that a run needs, validated, normalised and named by its hash."""

import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from firedrill.checks.python.functions import CheckFunctions
from firedrill.model.baseline import Baseline
from firedrill.model.errors import Diagnostic, UsageError, not_found
from firedrill.model.names import DrillName
from firedrill.model.record import Record
from firedrill.model.scenario import Start
from firedrill.model.values import JsonObject, digest, encode, value_hash
from firedrill.source.drill import Drill, Suite
from firedrill.source.rows import Page, TableIndex, Tables
from firedrill.source.target import CommandTarget, ModuleTarget, Target
from firedrill.tools.behavior import ToolCode
from firedrill.tools.catalog import Origin, PinnedTool
from firedrill.tools.contract import Contract, Toolset
from firedrill.tools.loading import load

FORMAT = "firedrill-py.build.1"

Kind: TypeAlias = Literal["world", "tool", "scenario", "target", "drill", "suite"]


class Provenance(Record):
    kind: Kind
    id: str
    source_path: str
    content_hash: str
    origin: Origin


class Scenario(Record):
    id: str
    start: int
    title: str | None = None


class DrillFile(Record):
    """The test file that a build was made for. It runs with all that it imports, so only where that is installed."""

    path: str
    fixtures: dict[str, list[str]]  # by function, for those that only pytest can call

    def fixtures_of(self, drill_id: str) -> list[str]:
        return self.fixtures.get(DrillName.of(drill_id).name, [])

    def test_of(self, drill_id: str) -> str:
        """Return the argument by which pytest selects a drill's function."""
        return shlex.quote(f"{self.path}::{DrillName.of(drill_id).name}")


class Variant(Record):
    """One of the ways in which a command runs its drills: with some variables set, or with a named agent."""

    name: str
    variables: dict[str, str] = {}


class GivenProgram(Record):
    """A program that was named on the command line, to take the place of the drills' agents."""

    words: list[str]  # with secrets masked
    isolate: bool = False


class Content(Record, kw_only=True):
    """Holds what a build's hash covers. Lists are ordered by id, and a start is named by its place in `starts`."""

    format: str
    world_id: str
    world_title: str | None = None
    seed: str
    tools: list[PinnedTool]
    targets: list[Target]
    scenarios: list[Scenario]
    drills: list[Drill]
    suites: list[Suite]
    starts: list[Start]  # the world's is first
    drill_starts: dict[str, int]
    baselines: dict[str, list[TableIndex]]
    setup: JsonObject | None = None
    check_code: dict[str, ToolCode] = {}  # by the file that holds a Python check's function
    test_file: DrillFile | None = None
    program: GivenProgram | None = None
    variants: list[Variant] = []


class Notes(Record):
    """Holds what the hash leaves out, so that renaming or reformatting a file gives the same build."""

    provenance: list[Provenance]
    diagnostics: list[Diagnostic]


class Build:
    """Holds a compiled project. It never changes, and every attempt that runs from it shares it."""

    def __init__(self, root: Path, hash: str, content: Content, notes: Notes, tables: Mapping[str, Tables]) -> None:
        self.root = root
        self.hash = hash
        self.content = content
        self.tables = tables  # by baseline hash
        self.world_id = content.world_id
        self.world_title = content.world_title
        self.seed = content.seed
        self.setup = content.setup
        self.test_file = content.test_file
        self.provenance = notes.provenance
        self.diagnostics = notes.diagnostics
        self.scenarios = {scenario.id: scenario for scenario in content.scenarios}
        self.targets = {target.id: target for target in content.targets}
        self.drills = {drill.id: drill for drill in content.drills}
        self.suites = {suite.id: suite for suite in content.suites}
        self.manifests = {tool.manifest.id: tool.manifest for tool in content.tools}
        self.code = {tool.manifest.id: tool.code for tool in content.tools}
        self.functions = CheckFunctions(root, content.check_code)
        self.store_contents: Mapping[str, Page] = {}  # of workspaces and databases, by hash
        self.ui = {tool.manifest.id: tool.ui for tool in content.tools if tool.ui}

    @cached_property
    def tools(self) -> Toolset:
        """The Tools, ready to run. Looking at `manifests` instead loads no code."""
        return Toolset(Contract(manifest, load(self.code[id], self.root)) for id, manifest in self.manifests.items())

    def with_content(self, content: Content, provenance: list[Provenance]) -> "Build":
        """Return a build of other drills or targets, with a hash of its own. It shares this one's rows and checks."""
        derived = Build(self.root, digest(encode(content)), content, Notes(provenance, self.diagnostics), self.tables)
        derived.functions = self.functions
        derived.store_contents = self.store_contents
        return derived

    def tools_of(self, start: Start) -> dict[str, Contract]:
        """Return the Tools together with a start's stores, which checks read as if they were Tools."""
        if not start.stores:
            return self.tools
        from firedrill.stores.contracts import contract_of

        key = ("contracts", value_hash(start.stores))
        return self.tools | self.baseline(start).derive(key, lambda: {s.name: contract_of(s) for s in start.stores})

    @cached_property
    def package_lock_hash(self) -> str:
        """Names the Tools alone: their manifests and their code."""
        return value_hash(self.content.tools)

    def arguments_for(self, drill_id: str) -> str:
        """Return the arguments by which a command runs this very drill again."""
        if self.test_file:  # no build holds what such a file imports
            return shlex.join([f"{self.test_file.path}::{drill_id}", *self._vary_flags])
        return shlex.join([drill_id, "--build-hash", self.hash, *self._vary_flags])

    @cached_property
    def _vary_flags(self) -> list[str]:
        """The flags that derive this build's variants from the source."""
        values: dict[str, dict[str, None]] = {}
        for variant in self.content.variants:
            for name, value in variant.variables.items():
                values.setdefault(name, {})[value.replace(",", "\\,")] = None
        return [word for name, options in values.items() for word in ("--vary", f"{name}={','.join(options)}")]

    def variant_of(self, drill_id: str) -> Variant | None:
        return next((variant for variant in self.content.variants if drill_id.endswith(f"@{variant.name}")), None)

    def variables(self, drill_id: str, target: Target) -> dict[str, str]:
        """Return the variables that are set for a target in a drill: its own, and over them the variant's."""
        own = {}
        if isinstance(target, CommandTarget | ModuleTarget):
            own = target.variables
        variant = self.variant_of(drill_id)
        if variant is None:
            return own
        return own | variant.variables

    def local_feature(self, drill: Drill) -> str | None:
        """Name something in a drill that needs the runner to hold both its world and its agents, if there is any."""
        uses = {
            "overlapping interactions": drill.overlap is not False,
            "more than one agent": len(drill.agent_target_ids) > 1,
            "redelivered webhooks": bool(drill.redeliver),
            "a restart": any(fault.timing == "restart" for fault in self.start(drill_id=drill.id).faults),
        }
        return next((what for what, is_used in uses.items() if is_used), None)

    def process_variables(self, drill_id: str) -> dict[str, str]:
        """Return the variables that a drill's Python modules need their process to have from its start."""
        drill = self.drills[drill_id]
        variables: dict[str, str] = {}
        user_target_id = drill.user.target_id if drill.user else None
        for target_id in (*drill.agent_target_ids, user_target_id):
            target = self.targets.get(target_id or "")
            if isinstance(target, ModuleTarget) and target.is_python:
                variables |= self.variables(drill_id, target)
        return variables

    @cached_property
    def has_process_variables(self) -> bool:
        return any(map(self.process_variables, self.drills))

    @cached_property
    def groups(self) -> dict[str, list[Drill]]:
        """The drills by name, which the cases of one share."""
        groups: dict[str, list[Drill]] = {}
        for drill in self.drills.values():
            groups.setdefault(DrillName.of(drill.id).group, []).append(drill)
        return groups

    def named(self, name: str) -> list[Drill]:
        """Return the drill with this id, or all the cases and variants that go by this name."""
        if name in self.drills:
            return [self.drills[name]]
        stem = DrillName.of(name).name
        drills = [drill for id, drill in self.drills.items() if id.startswith(stem)]
        drills = [drill for drill in drills if name in DrillName.of(drill.id).selectors]
        if not drills:
            names = map(DrillName.of, self.drills)
            raise not_found("drill", name, {str(each) if each.name == stem else each.name for each in names})
        return drills

    @property
    def program_arguments(self) -> str:
        """What ends a command that runs this build again: the program that it was given, if any."""
        if (program := self.content.program) is None:
            return ""
        separator = " --isolate -- " if program.isolate else " -- "
        return separator + shlex.join(program.words)

    def source(self, kind: Kind, id: str) -> Provenance:
        """Return the file that declared something, and its origin."""
        return self._sources[kind, id]

    @cached_property
    def _sources(self) -> dict[tuple[Kind, str], Provenance]:
        return {(source.kind, source.id): source for source in self.provenance}

    def start(self, *, drill_id: str | None = None, scenario_id: str | None = None) -> Start:
        """Return how a drill or a scenario starts or, with neither, how the world does."""
        if drill_id is not None and scenario_id is not None:
            raise UsageError("Name a drill or a scenario, not both: a drill has its own scenario.")
        if drill_id is not None:
            if drill_id not in self.drills:
                raise not_found("drill", drill_id, self.drills)
            return self.content.starts[self.content.drill_starts[drill_id]]
        if scenario_id is not None:
            if scenario_id not in self.scenarios:
                raise not_found("scenario", scenario_id, self.scenarios)
            return self.content.starts[self.scenarios[scenario_id].start]
        return self.content.starts[0]

    def baseline(self, start: Start | str) -> Baseline:
        """Return the rows of a start, or of a baseline's hash."""
        baseline_hash = start if isinstance(start, str) else start.baseline_hash
        return self.tables[baseline_hash].baseline
