"""Patching a module, whether a program has imported it already or does so later. One that never does pays nothing."""

from __future__ import annotations

import sys
from types import ModuleType

TYPE_CHECKING = False  # importing `typing` would slow the start of every agent
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    """Call `patch` with a module: now if it has been imported, and else as soon as it is."""
    if name in sys.modules:
        __import__(name)  # waits, if another thread is still running it
        patch(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.patches.setdefault(name, []).append(patch)


def replace_everywhere(replacements: dict[Any, Any]) -> None:
    """Replace functions in every module that names them, since an agent may have run `from os import system`."""
    by_id = {id(original): replacement for original, replacement in replacements.items()}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            if not by_id.keys().isdisjoint(map(id, names.values())):
                names.update({name: by_id[id(value)] for name, value in list(names.items()) if id(value) in by_id})


class _PatchingFinder:
    """Lets the other finders find a module, and has its patches applied once it has run."""

    def __init__(self) -> None:
        self.patches: dict[str, list[Callable[[Any], None]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                spec.loader = _PatchingLoader(spec.loader, self.patches[name])  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: Any, patches: list[Callable[[Any], None]]) -> None:
        self._loader = loader
        self._patches = patches

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for patch in self._patches:
            patch(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


_finder = _PatchingFinder()
