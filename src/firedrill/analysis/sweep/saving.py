"""This module saves a sweep's failing cells as drills, in the language of the drill that was swept."""

import ast
import re
from collections.abc import Iterator
from importlib.util import decode_source

from msgspec.structs import asdict, replace

from firedrill.analysis.base import numbered
from firedrill.analysis.python_source import DrillDefinition, literal
from firedrill.analysis.sweep.grid import Cell, SweepResult
from firedrill.analysis.writing import short_form, yaml_text
from firedrill.model.errors import UsageError
from firedrill.model.names import DrillName
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.reports.files import replace_file
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.source.reading.cases import documents_by_case
from firedrill.source.reading.reader import Reader
from firedrill.tools.python.syntax import parse_python


def saver_for(build: Build, drill: Drill, seed: int) -> "DrillSaver":
    definition = DrillDefinition.of(build, drill)
    if definition:
        return PythonSaver(build, drill, seed, definition)
    return YamlSaver(build, drill, seed)


class DrillSaver:
    """Writes a drill for a cell, never over another. Saving the same cell again changes nothing."""

    def __init__(self, build: Build, drill: Drill, seed: int) -> None:
        self._build = build
        self._drill = drill
        self._source_path = build.source("drill", drill.id).source_path
        self._note = f"{drill.id}, with a fault that `firedrill sweep` found."
        if str(seed) != build.seed:
            self._note += f" It failed with --seed {seed}."

    def save_all(self, result: SweepResult) -> None:
        """Save the failed cells, but for those that only say again what another does."""
        for first, *others in result.causes:
            if first.status == "failed":
                for cell in (first, *(cell for cell in others if not cell.changes[-1].is_one_of_many)):
                    if not cell.shrunk_to:
                        self.save(cell)

    def save(self, cell: Cell) -> None:
        raise NotImplementedError

    def _ids(self, cell: Cell) -> Iterator[str]:
        ending = _as_id("-".join(change.slug for change in cell.changes))[-50:].lstrip("-_")
        return numbered(f"{_as_id(self._drill.id)[: 85 - len(ending)].rstrip('-_')}-{ending}")

    def _title(self, cell: Cell) -> str:
        changes = ", then ".join(change.summary for change in cell.changes)
        return shortened(f"{self._drill.title or self._drill.id} ({changes})", 200)

    def _changed(self, cell: Cell) -> Drill:
        drill = self._drill
        for change in cell.changes:
            drill = change.saved(drill)
        return drill


def _as_id(words: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", words.lower())


class YamlSaver(DrillSaver):
    """Writes a file beside the swept one, which it reads at once for what a build holds otherwise."""

    def __init__(self, build: Build, drill: Drill, seed: int) -> None:
        super().__init__(build, drill, seed)
        reader = Reader(build.root)
        if (file := reader.value(self._source_path)) is None:
            raise reader.log.failure()
        if "cases" in file.spec:
            file = documents_by_case(reader, file).get(DrillName.of(drill.id).case, file)
        self._inline: JsonObject = {key: file.spec[key] for key in ("inlineScenario",) if key in file.spec}
        inherited = len(drill.invariants) - len(file.spec.get("invariants", ()))
        self._drill = replace(drill, invariants=drill.invariants[inherited:])

    def save(self, cell: Cell) -> None:
        for drill_id in self._ids(cell):
            path = (self._build.root / self._source_path).with_name(f"{drill_id}.drill.yaml")
            text = self._text(drill_id, cell).encode()
            if not (path.exists() or drill_id in self._build.drills):
                replace_file(path, text)
            if path.is_file() and path.read_bytes() == text:
                cell.saved_drill_id = drill_id
                cell.saved_path = str(path)
                return

    def _text(self, drill_id: str, cell: Cell) -> str:
        drill = replace(self._changed(cell), id=drill_id, title=self._title(cell))
        document = {"schemaVersion": 1} | short_form(drill) | self._inline
        return f"# {self._note}\n{yaml_text(document)}"


class PythonSaver(DrillSaver):
    """Adds a function below the swept one, where every name that its decorator uses is known. It calls that one."""

    def __init__(self, build: Build, drill: Drill, seed: int, definition: DrillDefinition) -> None:
        super().__init__(build, drill, seed)
        self._definition = definition

    def save(self, cell: Cell) -> None:
        path = (self._build.root / self._source_path).resolve()
        data = path.read_bytes()
        text = decode_source(data)
        for drill_id in self._ids(cell):
            name = re.sub(r"[-_]+", "_", drill_id)
            function = self._function(name, cell)
            if not (re.search(rf"\b{name}\b", text) or name in self._build.drills):
                mode = path.stat().st_mode
                replace_file(path, self._inserted(data, function))
                path.chmod(mode)
            elif function not in text:
                continue
            cell.saved_drill_id = name
            cell.saved_path = str(path)
            return

    def _inserted(self, data: bytes, function: str) -> bytes:
        name = self._definition.node.name
        ends = [node.end_lineno for node in parse_python(data).body if getattr(node, "name", None) == name]
        if not ends:
            raise UsageError(f"{self._source_path} has no {name} at its top level now. Add this to it:\n\n{function}")
        lines = data.splitlines(keepends=True)
        newline = "\r\n" if b"\r\n" in data else "\n"
        added = f"\n\n\n{function}".replace("\n", newline).encode()
        return b"".join(lines[: ends[-1]]).rstrip(b"\r\n") + added + b"".join(lines[ends[-1] :])

    def _function(self, name: str, cell: Cell) -> str:
        definition = self._definition
        node = definition.node
        indent = definition.indent
        title = literal(self._title(cell))
        lines = [
            f"# {self._note}",
            *(f"@{self._decorator(decorator, cell)}" for decorator in node.decorator_list),
            f"def {name}({ast.unparse(node.args)}):",
            f'{indent}""{title}""' if title.startswith('"') else indent + title,
            f"{indent}{node.name}({', '.join(f'{each}={each}' for each in definition.parameters)})",
        ]
        return "\n".join(lines) + "\n"

    def _decorator(self, node: ast.expr, cell: Cell) -> str:
        """Copy a decorator. `@drill` gets the fields that the cell changes, and only the case that was swept."""
        definition = self._definition
        if not (isinstance(node, ast.Call) and definition.declares(node)):
            return definition.source(node)
        before = asdict(self._drill)
        changes = {key: short_form(value) for key, value in asdict(self._changed(cell)).items() if value != before[key]}
        if case := definition.check.arguments.get("case"):
            changes["cases"] = [case]
        arguments = list(map(definition.source, node.args))
        for keyword in node.keywords:
            if keyword.arg is None:
                items = f"{definition.source(keyword.value)}.items()"
                arguments.append(f"**{{key: value for key, value in {items} if key not in {literal(list(changes))}}}")
            elif keyword.arg not in changes:
                arguments.append(definition.source(keyword))
        arguments += [f"{key}={literal(value)}" for key, value in changes.items()]
        return (
            definition.source(node.func) + "(\n" + "".join(f"{definition.indent}{each},\n" for each in arguments) + ")"
        )
