"""Adds Tools to a project, and starts the project if there is none."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from firedrill.model.errors import FiredrillError, SourceError
from firedrill.model.names import OperationRef
from firedrill.model.scenario import DataFile, Upsert
from firedrill.model.values import Json, JsonObject, brief, encode
from firedrill.source.authoring.editor_schemas import FOLDER, write_schemas
from firedrill.source.authoring.edits import TEMPLATE, Edited, Edits, ignore_in_git
from firedrill.source.authoring.formatting import extended
from firedrill.source.authoring.packages import Starter, find_package
from firedrill.source.compiler import compile_project
from firedrill.source.project import CONFIG_NAME, find_root
from firedrill.source.reading.files import ConfigFile, WorldFile
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Outline

CONFLICT = "framework.TOOL_SETUP_CONFLICT"

_WORLD = """\
# yaml-language-server: $schema=../.firedrill/schemas/world.schema.json
schemaVersion: 1
id: world
actors:
  - id: agent
    grants: [{grants}]
"""
_BARE_WORLD = _WORLD.partition("actors:")[0]


class ToolSetup(Edited):
    package_id: str  # the first, if there are several
    grants: list[OperationRef]
    grant_guidance: list[str]


def project_or_folder(root: Path | None) -> Path:
    with suppress(FiredrillError):
        return find_root(root)
    return (root or Path()).resolve()


def add_tools(root: Path, names: Sequence[str]) -> ToolSetup:
    """Select built-in or installed Tools, and give the world a copy of their starting rows."""
    packages = [find_package(root, name) for name in dict.fromkeys(names)]
    project = ProjectEdit(root, *(package.manifest.id for package in packages))
    if added := [package for package in packages if package.name not in project.config.tool_packages]:
        starters = {package.manifest.id: package.starter() for package in added}
        project.extend(CONFIG_NAME, "toolPackages", [package.name for package in added])
        project.start_clock(max(starter.virtual_time_us or 0 for starter in starters.values()))
        for tool_id, starter in starters.items():
            project.load_rows(tool_id, starter)
    return project.finish(*([operation.id for operation in package.manifest.operations] for package in packages))


class ProjectEdit:
    """Collects the changes that add some Tools to a project. Its actors keep the grants that they have."""

    def __init__(self, root: Path, *tool_ids: str) -> None:
        self.edits = Edits(root, CONFLICT)
        self._tool_ids = tool_ids
        self._grants = ", ".join(f"{id}.*" for id in tool_ids)
        self._is_new = not (root / CONFIG_NAME).exists()
        self._guidance: list[str] = []
        self._clock_us: int | None = None  # None: free to be set
        self._lacks_world = False  # as a project of Python drills may, until there are rows to put in one
        if self._is_new:
            self._start()
        else:
            self._read()

    def _start(self) -> None:
        self.config = ConfigFile(1)
        self._world = "firedrill/world.yaml"
        world = _WORLD.format(grants=self._grants)
        self._texts = {self._world: world, CONFIG_NAME: (TEMPLATE / CONFIG_NAME).read_text("utf-8")}
        for name, text in self._texts.items():
            self.edits.create(name, text)
        self.edits.keep_installable()
        self._guidance.append(f'The actor "agent" in {self._world} is granted {self._grants}.')

    def _read(self) -> None:
        reader = Reader(self.edits.root)
        outline = Outline(reader)
        world = reader.load(outline.world, WorldFile) if outline.world else None
        self.config = outline.config.spec
        if not outline.needs_world:
            self._world = posixpath.join(outline.source_root, self.config.world)
            self._texts = {self._world: _BARE_WORLD, CONFIG_NAME: outline.config.at.document.text}
            self._lacks_world = True
            return
        if not world:
            raise reader.log.failure()
        self._world = world.at.document.name
        self._texts = {file.at.document.name: file.at.document.text for file in (world, outline.config)}
        self._guidance.append(f"To let an actor make calls, add {self._grants} to its grants in {self._world}.")
        if world.spec.initial_events:
            self._clock_us = world.spec.virtual_time_us or 0
        else:
            self._clock_us = world.spec.virtual_time_us

    def extend(self, name: str, key: str, addition: Json) -> None:
        if text := extended(name, self._texts[name], key, addition):
            if name == self._world and self._lacks_world:
                self.edits.create(name, text)
            self._texts[name] = text
            self.edits.update(name, text)
        else:
            self._guidance.append(f"Add this under {key} in {name}: {brief(addition, 10_000)}")

    def start_clock(self, start_us: int) -> None:
        """Start the clock at `start_us` if the world leaves it free, so that new rows come after the starting ones."""
        if start_us <= (self._clock_us or 0):
            return
        if self._clock_us is not None:
            self._guidance.append(f"The starting rows suit a clock that starts at {start_us} µs or later.")
        else:
            self.extend(self._world, "virtualTimeUs", start_us)
            self._guidance.append(f"The world's clock now starts at {start_us} µs, to suit the starting rows.")

    def load_rows(self, tool_id: str, starter: Starter) -> None:
        tables: dict[str, JsonObject] = defaultdict(dict)
        for row in starter.state:
            tables[row.namespace][row.row_id] = row.value if isinstance(row, Upsert) else None
        if tables:
            file = f"{tool_id}.starter.json"
            rows = {name: {id: row for id, row in table.items() if row is not None} for name, table in tables.items()}
            text = msgspec.json.format(encode(rows)).decode() + "\n"
            self.edits.create(posixpath.join(posixpath.dirname(self._world), file), text)
            self.extend(self._world, "data", [DataFile(tool_id, t, file, f"/{t}").to_dict() for t in tables])

    def finish(self, *operation_ids: list[str]) -> ToolSetup:
        """Write the changes. Each argument lists the operations of one Tool."""
        edited = self._applied()
        root = self.edits.root
        if self._is_new:
            write_schemas(root / FOLDER)
        ignore_in_git(root, edited)
        grants = [OperationRef(tool, id) for tool, ids in zip(self._tool_ids, operation_ids, strict=True) for id in ids]
        return ToolSetup(edited.created, edited.updated, edited.unchanged, self._tool_ids[0], grants, self._guidance)

    def _applied(self) -> Edited:
        """Apply the edits, and take them back if they break the project, as a second Tool with one id would."""
        edited = self.edits.apply()
        if not (mistakes := self._mistakes()):
            return edited
        self.edits.undo()
        if self._is_new or not self._mistakes():
            mistakes.message += "\nThat would come of adding this Tool, so nothing was changed."
            raise mistakes
        return self.edits.apply()

    def _mistakes(self) -> SourceError | None:
        try:
            compile_project(self.edits.root)
        except SourceError as error:
            return error
        return None
