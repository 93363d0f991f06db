"""Loads Tools from manifests with a module, from typed `*_tool.py` files, and from packages."""

import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from firedrill.model.errors import Diagnostic
from firedrill.model.manifest import Manifest
from firedrill.model.places import CodeDocument, Declared, Place, nearest
from firedrill.source.reading.files import BehaviorOverride, ToolFile
from firedrill.source.reading.reader import Reader, typed
from firedrill.source.reading.resources import text_at
from firedrill.source.reading.shapes import convert
from firedrill.source.resolving.npm import find_npm_package
from firedrill.source.rules.tools import check_manifest, has_valid_schemas
from firedrill.tools.behavior import CodeError, Handlers, Program, ToolCode
from firedrill.tools.catalog import Catalog, LoadedTool, Origin, PinnedTool
from firedrill.tools.contract import Contract
from firedrill.tools.loading import find_installed, load, pin

T = TypeVar("T")

REPOSITORY = Origin("repository")
_NO_CODE = ToolCode("python", "", None, {})  # for a Tool whose code is broken, so that its manifest is still of use


class ToolLoader:
    """Loads a project's Tools into a catalog, from its own files and from packages."""

    def __init__(self, reader: Reader, source_root: str) -> None:
        self._reader = reader
        self._root = reader.root
        self._source_root = reader.root / source_root
        self.catalog = Catalog()

    def add_manifest(self, name: str, origin: Origin = REPOSITORY, package: Path | None = None) -> Manifest | None:
        document = self._reader.value(name)
        file = typed(document, ToolFile) if document else None
        if not file:
            self.catalog.add_unreadable(text_at(document, "manifest", "id"))
            return None
        spec = file.spec
        folder = posixpath.dirname(name)
        code = self._pin(folder, spec.module, spec.export_name, file.at / "module", package)
        ui = None
        if spec.ui:
            ui = {"root": spec.ui.root, "entry": spec.ui.entry}
        self._add(PinnedTool(spec.manifest, code, ui), load(code, self._root), origin, file.at / "manifest")
        return spec.manifest

    def add_typed(self, name: str) -> None:
        code = self.guarded(lambda: pin(self._root, self._source_root, self._root / name))
        if not code:
            self.catalog.add_unreadable()
            return
        declares_a_tool = self._add_self_describing(code, REPOSITORY, name)
        if not declares_a_tool and not any(name in tool.spec.pinned.code.files for tool in self.catalog):
            remedy = 'Add tool = Tool("name") to it, or give the file a name that does not end in _tool.py.'
            self._reader.file(name).warn("this file declares no Tool", remedy, code="FD1603")

    def add_declared(self, code: ToolCode) -> None:
        """Add the Tool object that a drill's file has under the name `code.export`."""
        self._add_self_describing(code, REPOSITORY, code.entry)

    def add_package(self, name: str, at: Place) -> None:
        if code := self.guarded(lambda: find_installed(name)):
            if not self._add_self_describing(code, Origin("installed", name), code.entry):
                at.error(f'the package "{name}" declares no Tool', code="FD1402")
        elif package := find_npm_package(self._reader, name, at):
            manifest = self.add_manifest(package.tool_file, Origin("npm", name, package.version), package.folder)
            if manifest and manifest.version != package.version:
                at.error(f"{name} is version {package.version}, but its Tool says {manifest.version}", code="FD1402")
        else:
            self.catalog.add_unreadable()

    def replace_code(self, override: BehaviorOverride, at: Place) -> None:
        if tool := self.catalog.get(override.package_id, at / "packageId"):
            code = self._pin(".", override.module, override.export_name, at / "module", self._root)
            tool.pinned.code = code
            tool.contract = Contract(tool.pinned.manifest, load(code, self._root))
            self._compare_handlers(tool, at / "module")

    def _add_self_describing(self, code: ToolCode, origin: Origin, name: str) -> bool:
        """Add a Tool whose code declares its manifest. Return False if the code runs and declares none."""
        errors = self._reader.log.errors
        program = load(code, self._root)
        declared = self.guarded(program.manifest)
        if not declared:
            if self._reader.log.errors == errors:
                return False
            self.catalog.add_unreadable()
            return True
        at = Place(CodeDocument(self._reader.log, name, code.files, declared.lines))
        if manifest := convert(declared.value, Manifest, at):
            self._add(PinnedTool(manifest, code), program, origin, at, is_typed=True)
        else:
            self.catalog.add_unreadable(str(declared.value["id"]))
        return True

    def _add(self, pinned: PinnedTool, program: Program, origin: Origin, at: Place, *, is_typed: bool = False) -> None:
        tool = LoadedTool(pinned, Contract(pinned.manifest, program), origin, is_typed)
        check_manifest(pinned.manifest, at)
        self._compare_handlers(tool, at)
        if has_valid_schemas(pinned.manifest, at):
            self.catalog.add(pinned.manifest.id, Declared(tool, at), at / "id")
        else:
            self.catalog.add_unreadable(pinned.manifest.id)

    def _pin(self, folder: str, module: str, export: str | None, at: Place, boundary: Path | None) -> ToolCode:
        if not (name := self._reader.find(folder, module, at, inside=boundary)):
            return _NO_CODE
        code = self.guarded(lambda: pin(self._root, boundary or self._source_root, self._root / name, export))
        return code or _NO_CODE

    def _compare_handlers(self, tool: LoadedTool, at: Place) -> None:
        if tool.pinned.code is _NO_CODE or not (handlers := self.guarded(tool.contract.program.handlers)):
            return
        for kind in Handlers.__struct_fields__:
            declared = [member.id for member in getattr(tool.pinned.manifest, kind)]
            _compare_ids(declared, getattr(handlers, kind), f"{kind} in {tool.pinned.code.entry}", at / kind)

    def guarded(self, action: Callable[[], T]) -> T | None:
        """Run something that touches users' code, and report its CodeError at the line that it names."""
        try:
            return action()
        except CodeError as error:
            diagnostic = Diagnostic(error.code, error.message, suggestion=error.suggestion)
            self._reader.report_at_line(diagnostic, error.path, error.line, error.column)
            return None


def _compare_ids(declared: list[str], handled: list[str], holder: str, at: Place) -> None:
    extra = [id for id in handled if id not in declared]
    for index, id in enumerate(declared):
        if id not in handled:
            remedy = "Add it there, or remove it from the manifest."
            if extra:
                remedy = f"It has: {', '.join(extra)}."
            (at / index / "id").error(f'{holder} has no handler for "{id}"', remedy, code="FD1603")
    for id in extra:
        at.error(f'{holder} handles "{id}", which the manifest does not declare', nearest(id, declared), code="FD1603")
