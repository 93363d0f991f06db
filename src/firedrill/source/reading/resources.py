"""Reads a project's files, and sorts them by kind and id."""

from typing import Any, TypeVar

from firedrill.model.places import Declared, Registry, require_unique
from firedrill.model.values import Json
from firedrill.source.drill import Drill, Suite
from firedrill.source.project import CONFIG_NAME
from firedrill.source.reading.discovery import Listing
from firedrill.source.reading.files import ConfigFile, ScenarioFile, TargetFile, WorldFile
from firedrill.source.reading.reader import Reader, typed

T = TypeVar("T")


class Outline:
    """Lists a project's files. Raises SourceError if firedrill.json leaves no way to go on.

    If `file` is not one of the project's drill files, it is a test file. Its drills then take the place of the
    project's, and it needs no project.
    """

    def __init__(self, reader: Reader, file: str | None = None) -> None:
        self.world: str | None = None
        self.needs_world = False
        if file and not (reader.root / CONFIG_NAME).exists():
            self.config = Declared(ConfigFile(1), reader.file(file))
            self.source_root = "."
            self.listing = Listing(reader, None)
        else:
            self._list_project(reader)
        files = self.listing.files
        self.test_file = None if file in files["python drill"] else file
        if self.test_file:
            files |= {"drill": [], "python drill": [], "suite": []}
            reader.opened.add(self.test_file)

    def _list_project(self, reader: Reader) -> None:
        config = reader.load(CONFIG_NAME, ConfigFile)
        folder = reader.find(".", config.spec.source_root, config.at / "sourceRoot") if config else None
        if not (config and folder):
            raise reader.log.failure()
        require_unique(config.at / "toolPackages", config.spec.tool_packages, "package")
        self.config = config
        self.source_root = folder
        self.listing = Listing(reader, folder)
        # A project of Python drills may do without a world file, but a misnamed one must not be passed over.
        has_world = config.spec.world != ConfigFile(1).world or any((reader.root / folder).glob("[Ww]orld*.[yj]*"))
        self.needs_world = has_world or not self.listing.files["python drill"]
        if self.needs_world:
            self.world = reader.find(folder, config.spec.world, config.at / "world")


class Resources:
    """Every file but the Tools', parsed into its type."""

    def __init__(self, reader: Reader, outline: Outline) -> None:
        self._reader = reader
        self._files = outline.listing.files
        self.world = reader.load(outline.world, WorldFile) if outline.world else None
        if not outline.needs_world:
            self.world = Declared(WorldFile(schema_version=1, id="world"), outline.config.at)
        self.scenarios = self._read("scenario", ScenarioFile, "id")
        self.targets = self._read("target", TargetFile, "target", "id")
        self.drills = self._read("drill", Drill, "id")
        self.suites = self._read("suite", Suite, "id")

    def _read(self, kind: str, shape: type[T], *id_path: str) -> Registry[T]:
        registry = Registry[T](kind)
        for name in self._files[kind]:
            document = self._reader.value(name)
            declared = typed(document, shape) if document else None
            id = text_at(document, *id_path)
            if declared and id:
                registry.add(id, declared, declared.at.inside(id_path))
            else:
                registry.add_unreadable(id)
        return registry


def text_at(document: Declared[Json] | None, *path: str) -> str | None:
    """Return the text at a path of a value whose shape may be wrong."""
    found: Any = document.spec if document else None
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, str) else None
