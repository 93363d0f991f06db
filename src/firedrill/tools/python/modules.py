"""Runs pinned files as modules that belong to one world."""

import builtins
import linecache
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from pathlib import Path, PurePosixPath
from types import CodeType, ModuleType
from typing import Any, Self
from weakref import finalize

from firedrill.tools.behavior import ToolCode
from firedrill.tools.python.pinning import import_base, module_file, packages_down_to

_instances = count(1)


class Compiled:
    """A Tool's code objects, and which of its imports mean its own files. Every world reuses them."""

    def __init__(self, code: ToolCode, root: Path, optimize: int = -1) -> None:
        self.root = root
        self.entry = PurePosixPath(code.entry).with_suffix("")
        self.objects = {path: _compiled(text, str(root / path), optimize) for path, text in code.files.items()}
        exists = self.objects.__contains__
        self.file_of = cache(lambda stem: module_file(stem, exists))
        self.base_of = cache(lambda *statement: import_base(code.entry, *statement, exists))  # type: ignore[call-arg]


def _compiled(text: str, filename: str, optimize: int) -> CodeType:
    # Tracebacks must show the pinned lines, even if the file has changed since.
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    return compile(text, filename, "exec", dont_inherit=True, optimize=optimize)


def _forget(names: Iterable[str]) -> None:
    for name in names:
        sys.modules.pop(name, None)


class Modules:
    """One world's own copies of a Tool's modules. `existing` may give, by its file's name, one to use instead."""

    def __init__(self, compiled: Compiled, existing: Callable[[str], ModuleType | None] | None = None) -> None:
        self._existing = existing
        self._compiled = compiled
        self._prefix = f"firedrill_tool_{next(_instances)}"
        self._loaded: dict[PurePosixPath, ModuleType] = {}
        self._paths: dict[str, str] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def entry(self) -> ModuleType:
        return self._load(self._compiled.entry)

    @property
    def loaded(self) -> list[ModuleType]:
        return list(self._loaded.values())

    def closing_with(self, owner: object) -> Self:
        """Close when `owner` is freed."""
        finalize(owner, _forget, self._paths)
        return self

    def close(self) -> None:
        _forget(self._paths)

    def _load(self, stem: PurePosixPath) -> ModuleType:
        if stem in self._loaded:
            return self._loaded[stem]
        if shared := self._shared(stem):
            return self._loaded.setdefault(stem, shared)
        module = self._loaded[stem] = ModuleType(".".join((self._prefix, *stem.parts)))
        if path := self._compiled.file_of(stem):  # else a folder without __init__.py
            code = self._compiled.objects[path]
            vars(module).update(__file__=code.co_filename, __builtins__=self._builtins)
            self._paths[module.__name__] = path
            sys.modules[module.__name__] = module  # dataclasses and type hints look their module up there
            exec(code, vars(module))
        return module

    def _shared(self, stem: PurePosixPath) -> ModuleType | None:
        """Return the existing module for a file. A package is never shared, as importing sets attributes on it."""
        path = f"{stem}.py"
        if self._existing and path in self._compiled.objects:
            return self._existing(self._compiled.objects[path].co_filename)
        return None

    def _import(
        self, name: str, scope: Any = None, local: Any = None, members: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        importer = self._paths.get(scope["__name__"], "") if level else ""
        base = self._compiled.base_of(importer, name, tuple(members or ()), level)
        if base is None:
            return builtins.__import__(name, scope, local, members or (), level)
        stems = packages_down_to(base, name)
        modules = [self._load(stem) for stem in stems]
        for parent, child, stem in zip(modules, modules[1:], stems[1:], strict=False):
            setattr(parent, stem.name, child)
        for member in members or ():
            if not hasattr(modules[-1], member) and self._compiled.file_of(stems[-1] / member):
                setattr(modules[-1], member, self._load(stems[-1] / member))
        return modules[-1] if members else modules[0]
