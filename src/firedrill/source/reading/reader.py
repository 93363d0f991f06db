"""Reads a project's files. Each is named by its POSIX path from the project's root."""

import os
import posixpath
from collections.abc import Callable
from functools import partial
from glob import glob
from pathlib import Path
from typing import TypeVar

from firedrill.model.errors import Diagnostic
from firedrill.model.places import Declared, DiagnosticLog, Document, Place, TextNode, nearest, quoted
from firedrill.model.values import Json
from firedrill.source.reading.shapes import convert
from firedrill.source.syntax.errors import ParseError

T = TypeVar("T")

MAX_FILE_BYTES = 64 * 2**20
MAX_DATA_BYTES = 2**30


class Reader:
    """Reads and parses files under a root. A method that fails reports why in `log`, and returns None."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.log = DiagnosticLog()
        self.opened: set[str] = set()

    def file(self, name: str) -> Place:
        """Return the place at the start of a file, for a mistake that concerns all of it."""
        return Place(Document(self.log, name, outline=lambda _: TextNode((0, 0))))

    def report_at_line(self, diagnostic: Diagnostic, name: str, line: int, column: int) -> None:
        text = (self.text(name) or "") if (self.root / name).is_file() else ""
        start = min(sum(len(earlier) + 1 for earlier in text.split("\n")[: line - 1]) + column - 1, len(text))
        Document(self.log, name, text).report(diagnostic, (start, start + 1))

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def find(
        self, folder: str, path: str, at: Place, *, inside: Path | None = None, may_climb: bool = False
    ) -> str | None:
        """Return the name that `path` leads to from `folder`. It must exist, and stay in the project or `inside`."""
        if not is_plain_path(path, at, may_climb=may_climb):
            return None
        name = posixpath.normpath(posixpath.join(folder, path))
        if not os.path.exists(self.root / name):  # noqa: PTH110 - Path.exists raises for a name that is too long
            others = glob("*", root_dir=(self.root / name).parent)  # noqa: PTH207 - and this is quiet too
            at.error(f"there is no {quoted(name)}", nearest(posixpath.basename(name), others), code="FD1001")
        elif not (self.root / name).resolve().is_relative_to((inside or self.root).resolve()):
            remedy = "Move or copy it inside, so that a checkout is complete."
            boundary = "package" if inside else "project"
            at.error(f"{quoted(path)} leads out of the {boundary}", remedy, code="FD1002")
        else:
            return name
        return None

    def text(self, name: str, max_bytes: int = MAX_FILE_BYTES) -> str | None:
        self.opened.add(name)
        try:
            with open(f"{self.root}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much again
                if os.fstat(file.fileno()).st_size <= max_bytes:
                    return file.read().decode("utf-8-sig")
            remedy = "Split it. Rows can go in data files, which may be larger."
            self.file(name).error(f"the file is larger than {max_bytes >> 20} MiB", remedy, code="FD1003")
        except OSError as error:
            self.file(name).error(f"cannot read the file: {error.strerror}", code="FD1001")
        except UnicodeDecodeError as error:
            self._report_encoding(name, error)
        return None

    def _report_encoding(self, name: str, error: UnicodeDecodeError) -> None:
        at = len(error.object[: error.start].decode())
        message = f"the file is not UTF-8: it holds the byte 0x{error.object[error.start]:02X}"
        remedy = "Save it as UTF-8. It may be UTF-16, Latin-1 or Windows-1252 now."
        document = Document(self.log, name, error.object.decode(errors="replace"))
        document.report(Diagnostic("FD1101", message, suggestion=remedy), (at, at + 1))

    def value(self, name: str, *, is_data: bool = False) -> Declared[Json] | None:
        """Return a file's canonical value. A data file may be larger, and its keys are left for its pages to sort."""
        syntax = _syntax(name, is_data)
        if not syntax:
            self.file(name).error(
                "its name must end in .json, .yaml or .yml (or, for data and cases, .jsonl or .csv)", code="FD1004"
            )
            return None
        text = self.text(name, MAX_DATA_BYTES if is_data else MAX_FILE_BYTES)
        if text is None:
            return None
        parse, outline = syntax
        document = Document(self.log, name, text, outline)
        try:
            return Declared(parse(text), Place(document))
        except ParseError as error:
            error.report_in(document)
            return None

    def load(self, name: str, kind: type[T]) -> Declared[T] | None:
        document = self.value(name)
        return typed(document, kind) if document else None


def typed(document: Declared[Json], kind: type[T]) -> Declared[T] | None:
    if isinstance(document.spec, dict):
        document.spec.pop("$schema", None)  # for editors
    spec = convert(document.spec, kind, document.at)
    return None if spec is None else Declared(spec, document.at)


def is_csv(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def is_plain_path(path: str, at: Place, *, may_climb: bool = False) -> bool:
    if "\\" in path:
        at.error(f"the path {quoted(path)} has a backslash", "Use / between folders on every system.", code="FD1002")
    elif path.startswith("/") or (".." in path.split("/") and not may_climb):
        also = "" if may_climb else ", without .."
        at.error(f"the path {quoted(path)} must be relative{also}", code="FD1002")
    else:
        return True
    return False


def _syntax(name: str, is_data: bool) -> tuple[Callable[[str], Json], Callable[[str], TextNode]] | None:
    extension = name.rpartition(".")[2].lower()
    if extension in ("yaml", "yml"):
        from firedrill.source.syntax import yaml_text

        return yaml_text.parse, yaml_text.outline
    if extension in ("json", "jsonl", "ndjson"):
        from firedrill.source.syntax import json_text

        lines = extension != "json"
        return partial(json_text.parse, lines=lines, sort_keys=not is_data), partial(json_text.outline, lines=lines)
    return None
