"""Runs a Python file to find its drills, and reports mistakes in them at the lines of their decorators."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from firedrill.model.errors import Diagnostic
from firedrill.model.places import Document, Extent, Place, Steps
from firedrill.model.spellings import camel
from firedrill.source.python.declaration import ATTRIBUTE, DrillDeclaration, declaration_of
from firedrill.source.reading.reader import Reader
from firedrill.tools.behavior import CodeError, ToolCode
from firedrill.tools.python.imports import import_file
from firedrill.tools.python.modules import Compiled, Modules
from firedrill.tools.python.pinning import parsed, pin_python
from firedrill.tools.python.program import locating_errors
from firedrill.tools.python.syntax import parse_python

# The keys of a YAML drill that `@drill` has shorter names for.
RENAMED = {"scenario": "scenarioId", "actor": "actorId"}

_DECORATOR = r"(?:\w+\.)?drill\("
_KEYWORDS = {key: name for name, key in RENAMED.items()} | {"targetId": "agent"}
_IMPORT_ADVICE = (
    "A project's drill imports only installed packages and files under the source folder. "
    'Name an agent as agent="module:function", without importing it.'
)


@dataclass
class DrillFunction:
    """A function that `@drill` decorates, with the file that defines it."""

    name: str
    function: Callable[..., Any]
    declaration: DrillDeclaration
    code: ToolCode
    at: Place

    @property
    def file(self) -> str:
        return self.code.entry

    @property
    def is_in_test_file(self) -> bool:
        return self.code.language == "imported"

    def path_to(self, *steps: str | int) -> str:
        """Return the attribute path by which another process finds one of the decorator's arguments in the file."""
        return ".".join(map(str, [self.name, ATTRIBUTE, "arguments", *steps]))


def load_project_file(reader: Reader, source_root: str, name: str) -> list[DrillFunction]:
    """Run a `*_drill.py` file as a server would, from the text that the build pins. Raises CodeError."""
    code = pin_python(reader.root, reader.root / source_root, reader.root / name, None)
    with locating_errors(code, reader.root, _IMPORT_ADVICE), closing(Modules(Compiled(code, reader.root))) as modules:
        module = modules.entry()
    return _drills_in(module, code, reader)


def load_test_file(reader: Reader, name: str) -> list[DrillFunction]:
    """Import a test file, unless pytest has. Raises CodeError."""
    text, _ = parsed(reader.root, name)
    code = ToolCode("imported", name, None, {name: text})
    with locating_errors(code, reader.root, "Install it, or put it beside this file or in the root folder."):
        module = import_file(reader.root, name, text)
    return _drills_in(module, code, reader)


def _drills_in(module: ModuleType, code: ToolCode, reader: Reader) -> list[DrillFunction]:
    file = _DrillFile(reader.log, code.entry, code.files[code.entry])
    found = []
    for name, value in vars(module).items():
        declaration = declaration_of(value)
        if declaration and value.__name__ == name and _is_same_file(declaration.filename, reader.root / code.entry):
            found.append(DrillFunction(name, value, declaration, code, Place(_Decorator(file, declaration.line))))
    if not found:
        remedy = 'Put @drill("The task.") above a function that takes `world`.'
        raise CodeError("FD1603", "this file has no drill", path=code.entry, suggestion=remedy)
    file.report_lost([each.name for each in found])
    return found


def _is_same_file(filename: str, path: Path) -> bool:
    return filename == str(path) or Path(filename).resolve() == path.resolve()


class _DrillFile(Document):
    """A Python file's text, and where its functions and calls stand in it."""

    @cached_property
    def tree(self) -> ast.Module:
        return parse_python(self.text)

    def report_lost(self, names: list[str]) -> None:
        """Report a drill that is written in the file and is not among those found, since it would never run."""
        if len(re.findall(rf"(?m)^@{_DECORATOR}", self.text)) <= len(names):
            return
        functions = [node for node in self.tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        last = {function.name: function for function in functions}
        for function in functions:
            is_drill = any(re.match(_DECORATOR, ast.unparse(each)) for each in function.decorator_list)
            if is_drill and not (function is last[function.name] and function.name in names):
                message = f"the drill {function.name} would never run, as something else takes its name"
                remedy = "Give it a name of its own, and put @drill above any decorator that replaces the function."
                self.report(Diagnostic("FD1202", message, suggestion=remedy), self.span(function))

    def decorator_at(self, line: int) -> ast.Call | None:
        """Return the call of `drill`, or of the user's wrapper of it, among the decorators that start on a line."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.decorator_list:
                calls = [each for each in node.decorator_list if isinstance(each, ast.Call)]
                if calls and node.decorator_list[0].lineno == line:
                    return next((call for call in calls if "drill" in ast.unparse(call.func)), calls[-1])
        return None

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> Extent:
        """Return where a node stands, up to the end of its first line."""
        lines = self.text.split("\n")
        line = lines[node.lineno - 1].encode()  # columns count bytes
        start = sum(len(earlier) + 1 for earlier in lines[: node.lineno - 1])
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return start + len(line[: node.col_offset].decode()), start + len(line[:end].decode())


class _Decorator(Document):
    """One use of `@drill`. A mistake is shown at the argument, or the part of one, that has it."""

    def __init__(self, file: _DrillFile, line: int) -> None:
        super().__init__(file.log, file.name)
        self._file = file
        self._line_number = line

    def report_at(self, diagnostic: Diagnostic, steps: Steps, key: bool) -> None:
        self._file.report(diagnostic, self._extent_of(steps, key))

    def _extent_of(self, steps: Steps, key: bool) -> Extent:
        call = self._file.decorator_at(self._line_number)
        if call is None:
            return 0, 0
        node: ast.expr | ast.keyword = call
        if steps[:1] == ("target",) or steps[:2] == ("task", "input"):  # these are keywords themselves
            steps = steps[1:]
        for step in steps:
            inner = next((part for label, part in _parts(node) if _is_named(label, step)), None)
            if inner is None:
                break
            node = inner
        if isinstance(node, ast.keyword) and not key:
            node = node.value
        return self._file.span(call.func if node is call else node)


def _parts(node: ast.expr | ast.keyword) -> Iterator[tuple[object, ast.expr | ast.keyword]]:
    """Yield the arguments of a call, or the members of a list or a dict, each with its name or number."""
    if isinstance(node, ast.keyword):
        node = node.value
    if isinstance(node, ast.Call):
        yield from (("task", argument) for argument in node.args[:1])
        yield from ((keyword.arg, keyword) for keyword in node.keywords)
    elif isinstance(node, ast.List | ast.Tuple):
        yield from enumerate(node.elts)
    elif isinstance(node, ast.Dict):
        yield from zip((getattr(key, "value", None) for key in node.keys), node.values, strict=True)


def _is_named(label: object, step: str | int) -> bool:
    return label in (step, _KEYWORDS.get(str(step))) or (isinstance(label, str) and camel(label) == step)
