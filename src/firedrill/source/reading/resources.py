"""Reads a project's files, and sorts them by kind and id."""

from collections.abc import Iterator
from typing import Any, TypeVar

from firedrill.model.names import DrillName
from firedrill.model.places import Declared, Place, Registry, require_unique
from firedrill.model.values import Json
from firedrill.source.drill import Drill, Suite
from firedrill.source.project import CONFIG_NAME
from firedrill.source.reading.discovery import Listing
from firedrill.source.reading.files import ConfigFile, DrillSource, ScenarioFile, TargetFile, WorldFile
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
        folder = None
        if config:
            folder = reader.find(".", config.spec.source_root, config.at / "sourceRoot")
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


class DrillRegistry(Registry[Drill]):
    """Every drill by its id. Cases and variants stay in the order of their source, and their name stands for all."""

    def __init__(self) -> None:
        super().__init__("drill")
        self._names = Registry[Drill]("drill")

    def __iter__(self) -> Iterator[Declared[Drill]]:
        return iter(sorted(self.found.values(), key=lambda drill: DrillName.of(drill.spec.id).name))

    def add_all(self, name: str, drills: list[Declared[Drill]], id_at: Place) -> None:
        """Add the drills of one file or function. If there are none, it had a mistake."""
        if not drills:
            self.add_unreadable(name)
            return
        self._names.add(name, drills[0], id_at)
        if self._names.found[name] is drills[0]:
            self.found |= {drill.spec.id: drill for drill in drills}

    def get(self, id: str, at: Place) -> Drill | None:
        if id in self._names.found:
            return self._names.found[id].spec
        return super().get(id, at)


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
        self.drills = DrillRegistry()
        for name in self._files["drill"]:
            self._read_drill(name)
        self.suites = self._read("suite", Suite, "id")

    def _read_drill(self, name: str) -> None:
        document = self._reader.value(name)
        id = text_at(document, "id")
        drills = list(self._drills_of(document)) if document else []
        if document and id:
            self.drills.add_all(id, drills, document.at / "id")
        else:
            self.drills.add_unreadable()

    def _drills_of(self, document: Declared[Json]) -> Iterator[Declared[Drill]]:
        by_case = {"": document}
        if isinstance(document.spec, dict) and "cases" in document.spec:
            from firedrill.source.reading.cases import documents_by_case

            by_case = documents_by_case(self._reader, document)
        for case, filled in by_case.items():
            declared = typed(filled, DrillSource)
            if declared is None:
                self.drills.add_unreadable(text_at(document, "id"))
                return
            yield Declared(declared.spec.as_drill(case), declared.at)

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
