"""Pins the files of a build's Python checks, and finds their functions again."""

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from threading import RLock
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from firedrill.model.errors import UsageError
from firedrill.model.places import Place, nearest, quoted
from firedrill.tools.behavior import CodeError, ToolCode

if TYPE_CHECKING:
    from firedrill.checks.python.instrumenting import Instrumented
    from firedrill.checks.python.values import ToolTypes


class Function(NamedTuple):
    """A check's function, with its asserts rewritten."""

    call: Callable[..., object]
    types: "ToolTypes"
    instrumented: "Instrumented"
    extras: Mapping[str, object]


class CheckFunctions:
    """The code of one build's Python checks. A reference is `path/from/the/root.py:attribute.path`."""

    def __init__(self, root: Path, code: Mapping[str, ToolCode] | None = None, source_root: str = ".") -> None:
        self.root = root
        self.code = dict(code or {})  # by the path of the file that holds a function
        self._source_root = source_root
        self._files: dict[str, tuple[ModuleType, ToolTypes]] = {}
        self._found: dict[str, Function] = {}
        self._lock = RLock()

    def bind(self, reference: str, function: Callable[..., object], extras: Mapping[str, object] | None = None) -> None:
        """Have this process call a function that it holds already, with `extras` as keyword arguments."""
        from firedrill.checks.python.values import ToolTypes

        self._found[reference] = _prepared(function, ToolTypes(), {}, extras or {})

    def get(self, reference: str) -> Function:
        """Return a function, running its pinned file the first time. Raises whatever that does."""
        with self._lock:
            if reference not in self._found:
                path, _, attributes = reference.rpartition(":")
                module, types = self._loaded(path)
                texts = {str(self.root / name): text for name, text in self.code[path].files.items()}
                self._found[reference] = _prepared(_follow(module, attributes, path), types, texts, {})
            return self._found[reference]

    def pin(self, reference: str, at: Place) -> str | None:
        """Pin the file that a reference names, and return the reference by path. One by module is also tried out."""
        module, _, attributes = reference.rpartition(":")
        by_path = module.endswith(".py")
        path = self._in_project(module, at) if by_path else self._module_file(module, at)
        if path is None:
            return None
        try:
            if path not in self.code:
                self.code[path] = self._pinned(path)
            if not by_path:
                self._try_out(path, attributes)
        except CodeError as error:
            at.error(f"{error.path}:{error.line}: {error.message}", error.suggestion, code=error.code)
        except UsageError as error:
            at.error(error.message, code="FD1202")
        return f"{path}:{attributes}"

    def _in_project(self, path: str, at: Place) -> str | None:
        file = self.root / path
        if path in self.code or (file.is_file() and file.resolve().is_relative_to(self.root)):
            return posixpath.normpath(path)
        at.error(f"the project has no file {quoted(path)}", "The path starts at the project's root.", code="FD1001")
        return None

    def _module_file(self, module: str, at: Place) -> str | None:
        """Find a module beside the file that names it, or in a folder above that, up to the source folder."""
        from firedrill.tools.python.pinning import module_file

        source = PurePosixPath(self._source_root)
        folders = [folder for folder in PurePosixPath(at.document.name).parents if folder.is_relative_to(source)]
        for folder in folders or [source]:
            if path := module_file(folder.joinpath(*module.split(".")), lambda name: (self.root / name).is_file()):
                return self._in_project(path, at)
        others = [file.stem for folder in folders for file in (self.root / folder).glob("*.py")]
        remedy = nearest(module, others) if others else f"Put {module}.py there, so that the build can pin it."
        at.error(f"there is no module {quoted(module)} in {source}/", remedy, code="FD1001")
        return None

    def _pinned(self, path: str) -> ToolCode:
        """Read a file with what it imports from the source folder. One outside that folder is read alone."""
        from firedrill.tools.python.pinning import pin_python

        file = self.root / path
        folder = self.root / self._source_root
        boundary = folder if file.is_relative_to(folder) else file
        return pin_python(self.root, boundary, file, None)

    def _try_out(self, path: str, attributes: str) -> None:
        from firedrill.tools.python.program import locating_errors

        with locating_errors(self.code[path], self.root):
            self._loaded(path)
        self.get(f"{path}:{attributes}")

    def _loaded(self, path: str) -> "tuple[ModuleType, ToolTypes]":
        from firedrill.checks.python.values import ToolTypes, imported_modules
        from firedrill.tools.python.imports import import_file
        from firedrill.tools.python.modules import Compiled, Modules

        if path not in self._files and self.code[path].language == "imported":
            self._files[path] = (import_file(self.root, path, self.code[path].files[path]), ToolTypes())
        elif path not in self._files:
            modules = Modules(Compiled(self.code[path], self.root, optimize=0)).closing_with(self)
            is_alone = len(self.code[path].files) == 1  # then a Tool that it imports came in the usual way
            types = ToolTypes(lambda: [*modules.loaded, *(imported_modules() if is_alone else ())])
            self._files[path] = (modules.entry(), types)
        return self._files[path]


def _follow(value: Any, attributes: str, path: str) -> Any:
    from firedrill.tools.python.imports import attribute_at

    try:
        return attribute_at(value, attributes)
    except AttributeError as error:
        name = str(error.name)
        known = [other for other in dir(error.obj) if isinstance(getattr(error.obj, other, None), FunctionType)]
        raise UsageError(f"{path} has no function {quoted(name)}. {nearest(name, known)}") from None


def _prepared(function: Any, types: "ToolTypes", texts: Mapping[str, str], extras: Mapping[str, object]) -> Function:
    from firedrill.checks.python.instrumenting import instrument

    if not callable(function):
        raise UsageError(f"A check is a function, and this is a {type(function).__name__}.")
    return Function(function, types, instrument([function, *extras.values()], texts), extras)
