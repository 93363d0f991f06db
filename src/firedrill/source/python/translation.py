"""Turns each `@drill` into the drill and the target that YAML files would declare."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import inspect as types

from firedrill.checks.python.functions import CheckFunctions
from firedrill.model.errors import did_you_mean
from firedrill.model.names import DrillName, is_dotted_id
from firedrill.model.places import Declared, Place
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.source.build import DrillFile
from firedrill.source.drill import Drill
from firedrill.source.python.agents import TARGET_KEYWORDS, AgentTargets
from firedrill.source.python.cases import arguments_by_case
from firedrill.source.python.loading import RENAMED, DrillFunction, load_project_file, load_test_file
from firedrill.source.python.starts import DrillStarts
from firedrill.source.python.values import as_written
from firedrill.source.reading.cases import with_case
from firedrill.source.reading.reader import Reader, typed
from firedrill.source.reading.resources import Outline, Resources
from firedrill.source.resolving.starts import ResolvedStart, StartResolver
from firedrill.source.resolving.tool_loader import ToolLoader

# The fields of a drill that are no keywords of `@drill`. Every other field is one, with no code here.
_NOT_KEYWORDS = {"schema_version", "id", "title", "target_id", "scenario_id", "actor_id"}
# The keywords that are no fields of a drill.
_OWN_KEYWORDS = ("agent", "timeout", "tools", "rows", "input", "cases", *TARGET_KEYWORDS)
_MAX_ID = 96
_MAX_TITLE = 200


class _Start(NamedTuple):
    offered: tuple[str, ...]
    rows: Any


class PythonDrills:
    """The drills of a project's `*_drill.py` files, or of one test file. Making it loads the Tools that they name."""

    def __init__(self, reader: Reader, outline: Outline, loader: ToolLoader) -> None:
        self._reader = reader
        self._catalog = loader.catalog
        self._drill_starts = DrillStarts(reader, loader)
        self._functions: list[DrillFunction] = []
        self._starts: dict[str, _Start] = {}  # by drill id
        self._with_rows: dict[tuple[ResolvedStart, int], ResolvedStart] = {}
        self._is_whole = True
        self._has_world_file = outline.needs_world
        self.test_file: DrillFile | None = None
        if outline.test_file:
            self._add_file(loader, lambda: load_test_file(reader, str(outline.test_file)))
        for name in outline.listing.files["python drill"]:
            self._add_file(loader, lambda: load_project_file(reader, outline.source_root, name))  # noqa: B023
        self._offered = [self._drill_starts.add_tools(found) for found in self._functions]

    def _add_file(self, loader: ToolLoader, load: Any) -> None:
        functions = loader.guarded(load)
        if functions is None:
            self._is_whole = False
            loader.catalog.add_unreadable()
            return
        self._functions += functions
        if functions[0].is_in_test_file:
            fixtures = {each.name: names for each in functions if (names := fixture_names(each.function))}
            self.test_file = DrillFile(functions[0].file, fixtures)

    def add_to(self, files: Resources, functions: CheckFunctions, *, needs_agent: bool) -> None:
        """Add the drills, and the targets that they describe, to those that the project's other files declare."""
        if files.world and not self._has_world_file:
            files.world.spec.actors = self._drill_starts.default_actors()
        if not self._is_whole:
            files.drills.add_unreadable()
        targets = AgentTargets(self._reader.root, files.targets, needs_agent=needs_agent)
        for found, offered in zip(self._functions, self._offered, strict=True):
            functions.code[found.file] = found.code
            if _check_function(found) & _check_keywords(found):
                files.drills.add_all(found.name, self._drills_of(found, offered, targets), found.at)
            else:
                files.drills.add_unreadable(found.name)

    def _drills_of(
        self, found: DrillFunction, offered: tuple[str, ...], targets: AgentTargets
    ) -> list[Declared[Drill]]:
        """Return a drill for each case and named agent of a function. After a mistake there are none."""
        errors = self._reader.log.errors
        target_ids = targets.by_variant(found)
        drills = []
        for case, arguments, at in arguments_by_case(self._reader, found):
            document = drill_document(replace(found, at=at), targets.with_target_ids(found, arguments))
            if case:
                with_case(document, case.fields)
            for variant, target_id in target_ids.items():
                if self._reader.log.errors > errors:
                    return []
                declared = typed(Declared(document | {"targetId": target_id}, at), Drill)
                if declared is None:
                    return []
                declared.spec.id = str(DrillName(found.name, case.id if case else "", variant))
                self._starts[declared.spec.id] = _Start(offered, arguments.get("rows"))
                drills.append(declared)
        return drills

    def lay(self, resolver: StartResolver, below: ResolvedStart, drill: Drill, at: Place) -> ResolvedStart:
        """Lay what a Python drill adds over the start of its scenario. Any other drill's start stays as it is."""
        start = self._starts.get(drill.id)
        if start is None:
            return below
        resolved = self._drill_starts.with_tools(resolver, below, drill, start.offered, at)
        if start.rows is None or not (start.offered or self._catalog.is_whole):
            return resolved
        key = (resolved, id(start.rows))  # cases, and often whole files of drills, are given the same object
        if key not in self._with_rows:
            self._with_rows[key] = self._drill_starts.with_rows(resolved, start.rows, at / "rows")
        return self._with_rows[key]


def drill_document(found: DrillFunction, arguments: Mapping[str, Any]) -> JsonObject:
    """Return the JSON that a YAML file of this drill would hold, but for its target."""
    fields = {RENAMED.get(name, name): value for name, value in arguments.items() if name not in _OWN_KEYWORDS}
    if "task" in fields:
        fields["task"] = {"instruction": fields["task"]}
        if "input" in arguments:
            fields["task"]["input"] = arguments["input"]
    if isinstance(fields.get("trials"), int):
        fields["trials"] = {"count": fields["trials"]}
    if isinstance(fields.get("settle"), timedelta):
        fields["settle"] = {"max_virtual_advance": fields["settle"]}
    for name in fields.keys() & {"workspace", "database"}:
        fields[name] = _with_relative_paths(fields[name], Path(found.declaration.filename).parent)
    if "invariants" in fields:
        fields["invariants"] = _invariants(found, fields["invariants"])
    check = {"id": found.name, "kind": "python", "function": f"{found.file}:{found.name}"}
    document: JsonObject = as_written(fields, _drill_shape(), found.at)
    if isinstance(document.setdefault("assertions", []), list):
        document["assertions"].append(check)
    if docstring := inspect.getdoc(found.function):
        document["title"] = shortened(" ".join(docstring.partition("\n\n")[0].split()), _MAX_TITLE - 1)
    return document | {"schemaVersion": 1, "id": found.name}


def _with_relative_paths(value: Any, folder: Path) -> Any:
    """Write each Path in a value as a YAML file in `folder` would."""
    if isinstance(value, Path):
        return os.path.relpath((folder / value).resolve(), folder.resolve())
    if isinstance(value, Mapping):
        return {key: _with_relative_paths(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_relative_paths(item, folder) for item in value]
    return value


def _invariants(found: DrillFunction, invariants: Any) -> Any:
    """Make a check of each function. Anything else is left for validation."""
    if callable(invariants):
        (found.at / "invariants").error("invariants must be a list", "Even one goes in a list: invariants=[rule].")
        return []
    if not isinstance(invariants, list | tuple):
        return invariants
    checks = list(invariants)
    for index, rule in enumerate(invariants):
        if callable(rule):
            name = getattr(rule, "__name__", "").strip("_").lower()
            if not is_dotted_id(name) or [getattr(each, "__name__", "") for each in invariants].count(name) > 1:
                name = f"invariant-{index + 1}"
            function = f"{found.file}:{found.path_to('invariants', index)}"
            checks[index] = {"id": name, "kind": "python", "function": function}
    return checks


@cache
def _drill_shape() -> types.Type:
    return types.type_info(Drill)


def fixture_names(function: Any) -> list[str]:
    """Return the parameters of a drill's function that pytest must fill."""
    ours = ["world", "case"] if "cases" in function.drill.arguments else ["world"]
    parameters = inspect.signature(function).parameters.values()
    named = (each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY))
    return [each.name for each in named if each.name not in ours and each.default is each.empty]


def _check_function(found: DrillFunction) -> bool:
    """Report what keeps the function from being a drill, and return whether it can be one."""
    name = found.name
    function = found.function
    at = found.at
    fixtures = fixture_names(function)
    if not is_dotted_id(name) or len(name) > _MAX_ID:
        remedy = f"Use at most {_MAX_ID} lower-case letters and digits, in words joined by single underscores."
        at.error(f"a function's name is its drill's id, and {name} cannot be one", remedy)
    elif inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        at.error(f"{name} must be a plain function", "Remove `async` or `yield`: it only reads what the agent did.")
    elif "world" not in inspect.signature(function).parameters:
        at.error(f"{name} must take `world`", f"Write def {name}(world), and assert on what the agent left there.")
    elif fixtures and not found.is_in_test_file:
        remedy = "A project's drill takes `world`, and `case` if it has cases. Only a test file has fixtures."
        at.error(f"nothing gives {name} its parameter {fixtures[0]}", remedy)
    else:
        return True
    return False


def _check_keywords(found: DrillFunction) -> bool:
    """Report each keyword that `@drill` does not take, and a missing task. Return whether all is well."""
    arguments = found.declaration.arguments
    known = [*_OWN_KEYWORDS, *RENAMED, *(name for name in Drill.__struct_fields__ if name not in _NOT_KEYWORDS)]
    unknown = [name for name in arguments if name not in known]
    for name in unknown:
        remedy = did_you_mean(name, known) or f"It takes: {', '.join(sorted(known))}."
        (found.at / name).error(f"@drill has no argument {name}", remedy, key=True)
    if "task" not in arguments and ("timeline" not in arguments or "input" in arguments):
        found.at.error("the drill needs a task", 'Write it first: @drill("Refund order 7.", ...).')
        return False
    return not unknown
