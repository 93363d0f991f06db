"""A project's files, read and sorted by kind and id."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from firedrill.model.drill import Drill, Suite
from firedrill.model.values import Json
from firedrill.source.project import CONFIG_NAME
from firedrill.source.reading.discovery import Listing
from firedrill.source.reading.files import ConfigFile, ScenarioFile, TargetFile, WorldFile
from firedrill.source.reading.places import Declared, Place, require_unique
from firedrill.source.reading.reader import Reader, is_plain_path, typed

T = TypeVar("T")


class Register(Generic[T]):
    """Everything of one kind. It remembers what was unreadable, so that one mistake is not reported at every use."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.found: dict[str, Declared[T]] = {}
        self._unreadable: set[str | None] = set()  # None: not even its id is known

    def __iter__(self) -> Iterator[Declared[T]]:
        return (self.found[id] for id in sorted(self.found))

    @property
    def is_whole(self) -> bool:
        return not self._unreadable

    def add(self, id: str, declared: Declared[T], id_at: Place) -> None:
        first = self.found.setdefault(id, declared)
        if first is not declared:
            message = f'the {self.kind} "{id}" is already declared in {first.at.document.name}'
            id_at.error(message, "Give one of the two another id.", code="FD1202")

    def add_unreadable(self, id: str | None = None) -> None:
        self._unreadable.add(id)

    def get(self, id: str, at: Place) -> T | None:
        """What a reference names. If that is nothing, the reference is reported."""
        if id in self.found:
            return self.found[id].spec
        if not {id, None} & self._unreadable:
            at.unknown("the project", self.kind, id, self.found)
        return None


@dataclass
class Outline:
    """Which files a project has."""

    config: Declared[ConfigFile]
    source_root: str
    world: str | None
    listing: Listing


def outline_project(reader: Reader) -> Outline:
    """Raises SourceError if firedrill.json leaves no way to go on."""
    config = reader.load(CONFIG_NAME, ConfigFile)
    folder = config and _find(reader, ".", config.spec.source_root, config.at / "sourceRoot")
    if not (config and folder):
        raise reader.log.failure()
    require_unique(config.at / "toolPackages", config.spec.tool_packages, "package")
    return Outline(
        config, folder, _find(reader, folder, config.spec.world, config.at / "world"), Listing(reader, folder)
    )


def _find(reader: Reader, folder: str, path: str, at: Place) -> str | None:
    return reader.find(folder, path, at) if is_plain_path(path, at) else None


class Resources:
    """Every file but the Tools', each of the right shape."""

    def __init__(self, reader: Reader, outline: Outline) -> None:
        self._reader = reader
        self._files = outline.listing.files
        self.world = reader.load(outline.world, WorldFile) if outline.world else None
        self.scenarios = self._read("scenario", ScenarioFile, "id")
        self.targets = self._read("target", TargetFile, "target", "id")
        self.drills = self._read("drill", Drill, "id")
        self.suites = self._read("suite", Suite, "id")

    def _read(self, kind: str, shape: type[T], *id_path: str) -> Register[T]:
        register = Register[T](kind)
        for name in self._files[kind]:
            document = self._reader.value(name)
            declared = document and typed(document, shape)
            id = text_at(document, *id_path)
            if declared and id:
                register.add(id, declared, declared.at.inside(id_path))
            else:
                register.add_unreadable(id)
        return register


def text_at(document: Declared[Json] | None, *path: str) -> str | None:
    """The text at a path of a value whose shape may be wrong."""
    found: Any = document and document.spec
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, str) else None
