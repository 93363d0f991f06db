"""Tools that come as npm packages. They are looked up as Node would, and never installed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from firedrill.model.names import RelativePath
from firedrill.model.places import Declared, Place
from firedrill.model.record import Record
from firedrill.source.reading.reader import Reader, is_plain_path
from firedrill.source.reading.shapes import convert


class ConformanceProject(Record):
    project: RelativePath
    suite: str


class ToolPack(Record):
    layer: Literal["tool-pack"]
    tool: RelativePath
    lifecycle: Literal["active", "deprecated", "revoked"]
    starter: RelativePath | None = None
    conformance: str | ConformanceProject | None = None


class _PackageFile(Record):
    name: str
    version: str
    firedrill: ToolPack


@dataclass
class NpmPackage:
    folder: Path
    version: str
    tool_file: str
    pack: ToolPack


def npm_folder(root: Path, name: str) -> Path | None:
    folders = (parent / "node_modules" / name for parent in (root, *root.parents))
    return next((folder for folder in folders if (folder / "package.json").is_file()), None)


def find_npm_package(reader: Reader, name: str, at: Place) -> NpmPackage | None:
    folder = npm_folder(reader.root, name)
    if not folder:
        remedy = "`firedrill tool list` shows the Python Tools that are installed. Install any other with pip or npm."
        at.error(f'there is no built-in Tool or installed package "{name}"', remedy, code="FD1402")
        return None
    file = _read_package_file(reader, reader.name_of(folder / "package.json"))
    if not file or not _is_usable(file.spec, name, at):
        return None
    path, path_at = file.spec.firedrill.tool, file.at / "firedrill" / "tool"
    tool_file = is_plain_path(path, path_at) and reader.find(reader.name_of(folder), path, path_at, inside=folder)
    return NpmPackage(folder, file.spec.version, tool_file, file.spec.firedrill) if tool_file else None


def _read_package_file(reader: Reader, name: str) -> Declared[_PackageFile] | None:
    document = reader.value(name)
    spec = document and convert(document.spec, _PackageFile, document.at)
    return Declared(spec, document.at) if document and spec else None


def _is_usable(package: _PackageFile, name: str, at: Place) -> bool:
    if package.name != name:
        at.error(f'what is installed as "{name}" calls itself "{package.name}"', code="FD1402")
    elif package.firedrill.lifecycle == "revoked":
        at.error(f"{name} {package.version} has been revoked", "Use another version or another Tool.", code="FD1403")
    else:
        if package.firedrill.lifecycle == "deprecated":
            at.warn(f"{name} {package.version} is deprecated", "Look for its successor.", code="FD1403")
        return True
    return False
