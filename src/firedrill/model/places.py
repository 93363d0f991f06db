"""Places in the source, at which mistakes are reported. Lines and columns are worked out only for a mistake."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

from firedrill.model.errors import Diagnostic, Position, SourceError, Span, did_you_mean
from firedrill.model.values import path_text, printable_unicode

T = TypeVar("T")
Extent: TypeAlias = tuple[int, int]  # offsets in characters
Steps: TypeAlias = tuple[str | int, ...]
Lines: TypeAlias = dict[Steps, tuple[str, int]]  # the file and line of code that declares each part of a manifest

MAX_PER_FILE = 100
MAX_SOURCE_LINE = 2000


class TextNode(NamedTuple):
    """Where a value and its key stand in a text."""

    extent: Extent
    key: Extent | None = None
    children: Callable[[], Mapping[str | int, "TextNode"]] = dict


class DiagnosticLog:
    """Every diagnostic of one compilation."""

    def __init__(self) -> None:
        self.errors = 0
        self._diagnostics: list[Diagnostic] = []

    def add(self, diagnostic: Diagnostic) -> None:
        self.errors += diagnostic.severity == "error"
        self._diagnostics.append(diagnostic)

    def diagnostics(self) -> list[Diagnostic]:
        """Return the distinct diagnostics, in the order of the source."""
        distinct = {(*_order(diagnostic), diagnostic.message): diagnostic for diagnostic in self._diagnostics}
        return sorted(distinct.values(), key=_order)

    def failure(self) -> SourceError:
        return SourceError(self.diagnostics())


def _order(diagnostic: Diagnostic) -> tuple[str, int, int]:
    span = diagnostic.span
    if span:
        return span.path, span.start.line, span.start.column
    return "", 0, 0


class Document:
    """A file's text, by its name from the project's root. Without an outline it is a value that no file holds."""

    def __init__(
        self, log: DiagnosticLog, name: str, text: str = "", outline: Callable[[str], TextNode] | None = None
    ) -> None:
        self.log = log
        self.name = name
        self.text = text
        self._outline = outline
        self._children: dict[TextNode, Mapping[str | int, TextNode]] = {}
        self._errors = 0

    @property
    def is_full(self) -> bool:
        return self._errors > MAX_PER_FILE

    def report(self, diagnostic: Diagnostic, extent: Extent | None) -> None:
        if self.is_full:
            return
        self._errors += diagnostic.severity == "error"
        if self.is_full:
            diagnostic = Diagnostic("FD1003", f"after {MAX_PER_FILE} mistakes, the rest of this file's are left out")
        if extent:
            diagnostic.span = Span(printable_unicode(self.name), self._position(extent[0]), self._position(extent[1]))
            diagnostic.source_line = self._line(extent[0])
        else:
            diagnostic.message = f"{path_text([self.name, *(diagnostic.path or ())])}: {diagnostic.message}"
        self.log.add(diagnostic)

    def report_at(self, diagnostic: Diagnostic, steps: Steps, key: bool) -> None:
        self.report(diagnostic, self.extent(steps, key))

    def extent(self, steps: Steps, key: bool) -> Extent | None:
        """Return where a value stands, or the nearest one around it. A value of several lines is shown by its key."""
        if not self._outline or self.is_full:
            return None
        node = self._root
        for step in steps:
            if step not in self._children_of(node):
                break
            node = self._children_of(node)[step]
        start, end = node.extent
        is_one_line = start < end and self.text.find("\n", start, end) < 0
        if node.key and (key or not is_one_line):
            return node.key
        return node.extent

    def _children_of(self, node: TextNode) -> Mapping[str | int, TextNode]:
        if node not in self._children:
            self._children[node] = node.children()
        return self._children[node]

    @cached_property
    def _root(self) -> TextNode:
        assert self._outline
        return self._outline(self.text)

    def _position(self, offset: int) -> Position:
        return Position(self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def _line(self, offset: int) -> str | None:
        start = self.text.rfind("\n", 0, offset) + 1
        if not self.text or offset - start >= MAX_SOURCE_LINE:
            return None
        return self.text[start : start + MAX_SOURCE_LINE].partition("\n")[0].rstrip("\r")


class CodeDocument(Document):
    """Code that declares a manifest. A mistake is shown at the line that declares the part that has it."""

    def __init__(self, log: DiagnosticLog, name: str, files: Mapping[str, str], lines: Lines) -> None:
        super().__init__(log, name, files.get(name, ""))
        self._files = files
        self._lines = lines

    def report_at(self, diagnostic: Diagnostic, steps: Steps, key: bool) -> None:
        filename, line = self._lines.get(steps[:2]) or self._lines[()]
        name = max((name for name in self._files if filename.endswith(f"/{name}")), key=len, default=self.name)
        text = self._files.get(name, "")
        found = re.match(rf"(?:.*\n){{{line - 1}}}[ \t]*(.*)", text)
        extent = found.span(1) if found else (0, 0)
        Document(self.log, name, text).report(diagnostic, extent)


class Place:
    """A value in a document. `place / "assertions" / 0` is one inside it."""

    __slots__ = ("document", "steps")

    def __init__(self, document: Document, steps: Steps = ()) -> None:
        self.document = document
        self.steps = steps

    def __truediv__(self, step: str | int) -> "Place":
        return Place(self.document, (*self.steps, step))

    def inside(self, steps: Sequence[str | int]) -> "Place":
        return Place(self.document, (*self.steps, *steps))

    def error(self, message: str, suggestion: str | None = None, *, code: str = "FD1102", key: bool = False) -> None:
        self._report(Diagnostic(code, message, "error", suggestion=suggestion), key)

    def warn(self, message: str, suggestion: str | None = None, *, code: str, key: bool = False) -> None:
        self._report(Diagnostic(code, message, "warning", suggestion=suggestion), key)

    def unknown(self, owner: str, kind: str, name: str, known: Collection[str], *, key: bool = False) -> None:
        """Report a name that refers to nothing, with the nearest that does."""
        if not self.document.is_full:
            self.error(f"{owner} has no {kind} {quoted(name)}", nearest(name, known), code="FD1202", key=key)

    def _report(self, diagnostic: Diagnostic, key: bool) -> None:
        diagnostic.path = list(self.steps)
        self.document.report_at(diagnostic, self.steps, key)


class Declared(Struct, Generic[T]):
    """A parsed value, and where it was written."""

    spec: T
    at: Place


class Registry(Generic[T]):
    """Everything of one kind, by id. It remembers what was unreadable, so that one mistake is reported once."""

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
        """Return what a reference names. If that is nothing, report the reference."""
        if id in self.found:
            return self.found[id].spec
        if not {id, None} & self._unreadable:
            at.unknown("the project", self.kind, id, self.found)
        return None


def quoted(text: str) -> str:
    """Put text in quotes, with whatever is invisible in it spelt out."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:100])
    more = "…" if len(text) > 100 else ""
    return f'"{shown}{more}"'


def nearest(name: str, known: Collection[str]) -> str:
    """Suggest the known name that is most like this one, or list them."""
    ending = ", …" if len(known) > 12 else "."
    listing = "There are none."
    if known:
        listing = f"There are: {', '.join(sorted(known)[:12])}{ending}"
    return did_you_mean(name[:200], known) or listing


def require_unique(
    at: Place, names: Sequence[str], what: str, field: str | None = None, seen: set[str] | None = None
) -> None:
    """Report each repeat in a list, whose items are `names` or have them under `field`. Lists may share `seen`."""
    if seen is None:
        seen = set()
    for index, name in enumerate(names):
        if name in seen:
            place = at / index / field if field else at / index
            place.error(f"the {what} {quoted(name)} is repeated", "Rename or remove one of the two.", code="FD1202")
        seen.add(name)
