"""`Environment`, which compiles drills once and starts episodes of them."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from firedrill.model.errors import UsageError, not_found, wrap_os_errors
from firedrill.model.names import DrillName
from firedrill.runner.context import RunContext
from firedrill.runner.options import RunOptions, seed_of
from firedrill.runner.selection import require_fixtures, select
from firedrill.sdk.stepping import builds
from firedrill.sdk.stepping.episode import SteppedEpisode
from firedrill.sdk.stepping.stepper import Stepper
from firedrill.source.python.declaration import declaration_of
from firedrill.source.store import PackedBuild
from firedrill.tools.python.imports import adopt

DrillLike: TypeAlias = str | Callable[..., Any]
Source: TypeAlias = str | PathLike[str] | Callable[..., Any] | Iterable[DrillLike]


class Environment:
    """Drills, compiled once, from which any thread can start episodes. It can be pickled to other processes.

    `source` is a project's folder, a Python file, or a list of drills. A drill is a function with `@drill`,
    `FILE::NAME`, or the id of one in the project at `root`. A drill needs no agent, as the caller plays that part.
    """

    def __init__(self, source: Source = ".", *, root: str | PathLike[str] = ".") -> None:
        self._contexts: dict[str, RunContext] = {}
        context_for = cache(builds.compiled)
        with wrap_os_errors():
            for folder, options in _selections(source, Path(root)):
                self._add(context_for(options.locate(folder), options.file), options)
        if not self._contexts:
            raise UsageError("An environment needs at least one drill.")

    @property
    def drills(self) -> list[str]:
        """The ids that `reset` takes. Each case of a drill has its own."""
        return list(self._contexts)

    def reset(self, drill: DrillLike | None = None, *, seed: int | None = None) -> SteppedEpisode:
        """Start an episode in a fresh world. `drill` may be left out if there is only one."""
        drill_id = self._id_of(drill)
        context = self._contexts[drill_id]
        if seed is None:
            seed = int(context.build.seed)
        return SteppedEpisode(Stepper(context, drill_id, seed_of(seed)))

    def __repr__(self) -> str:
        return f"<Environment of {len(self._contexts):,} drills>"

    def __getstate__(self) -> dict[str, PackedBuild]:
        packed = cache(PackedBuild.of)
        return {drill_id: packed(context.build) for drill_id, context in self._contexts.items()}

    def __setstate__(self, state: dict[str, PackedBuild]) -> None:
        self._contexts = {drill_id: builds.unpacked(packed) for drill_id, packed in state.items()}

    def _add(self, context: RunContext, options: RunOptions) -> None:
        build = context.build
        drills = select(build, options)
        require_fixtures(build, drills, options)
        for drill in drills:
            if self._contexts.setdefault(drill.id, context) is not context:
                raise UsageError(f"Two files have a drill {drill.id}. Rename one, or give each its own Environment.")

    def _id_of(self, drill: DrillLike | None) -> str:
        name = getattr(drill, "__name__", drill)
        if not isinstance(name, str | None):
            raise UsageError(f"Name a drill by its id or its function, and not by {drill!r}.")
        if name in self._contexts:
            return name
        named = [each for each in self._contexts if name is None or name in DrillName.of(each).selectors]
        if not named:
            raise not_found("drill", str(name), self._contexts)
        if len(named) > 1:
            raise UsageError(f'An episode is of one drill. Name one of `environment.drills`, such as "{named[0]}".')
        return named[0]


def _selections(source: Source, root: Path) -> list[tuple[Path, RunOptions]]:
    """Return what a source selects, as the folder and the options that a command would be given for each part."""
    if isinstance(source, str | PathLike):
        path = os.fspath(source)
        if ".py::" not in path and not path.endswith(".py"):
            return [(root / path, RunOptions())]
        source = [path]
    elif not isinstance(source, Iterable):
        source = [source]
    return [(root, RunOptions.of({"drill": _name_of(drill)})) for drill in source]


def _name_of(drill: DrillLike) -> str:
    if isinstance(drill, str | PathLike):
        return os.fspath(drill)
    declaration = declaration_of(drill)
    if declaration is None:
        raise UsageError(f"{drill!r} is no drill. Give a function with @drill, FILE::NAME, or a drill's id.")
    if not Path(declaration.filename).is_file():
        raise UsageError(f"{drill.__name__} is in no file, and a drill's source is read. Move it to a module.")
    if module := sys.modules.get(drill.__module__):
        adopt(module)
    return f"{declaration.filename}::{drill.__name__}"
