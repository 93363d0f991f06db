"""Finds Tools that come as npm packages. They are looked up as Node would, and never installed."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from firedrill.model.names import RelativePath
from firedrill.model.places import Place
from firedrill.model.record import Record
from firedrill.source.reading.reader import Reader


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


class NpmPackage(Struct):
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
    file = reader.load(reader.name_of(folder / "package.json"), _PackageFile)
    if not file or not _is_usable(file.spec, name, at):
        return None
    pack = file.spec.firedrill
    tool_file = reader.find(reader.name_of(folder), pack.tool, file.at / "firedrill" / "tool", inside=folder)
    if not tool_file:
        return None
    return NpmPackage(folder, file.spec.version, tool_file, pack)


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
