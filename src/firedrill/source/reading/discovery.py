"""Finds the source files under a folder, by the ends of their names."""

import json
import os
import posixpath
import re
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

from firedrill.model.wording import shared_start
from firedrill.source.reading.reader import Reader

MAX_RESOURCES = 100_000
KINDS = ("tool", "scenario", "target", "drill", "suite")

_RESOURCE = re.compile(rf"\.({'|'.join(KINDS)})\.(?:json|ya?ml)\Z", re.IGNORECASE)
_SUFFIXES = [f".{kind}.{extension}" for kind in KINDS for extension in ("yaml", "json", "yml")]
# What browsers, editors and file managers make of a name: x.drill (1).yaml, x.drill.yaml.txt, x.drill.yaml copy.
_TYPE = r"\.(?:json|ya?ml)"
_COPY = re.compile(rf"\.drill(?:[ (_-][^.]*{_TYPE}|{_TYPE}(?:\.txt|{_TYPE}|\.\d+|[ (][^.]*)|\.txt|)\Z")
_SET_ASIDE = re.compile(rf"\.drill{_TYPE}[._-](?!sw.\Z).*[^~]\Z")  # on purpose, as x.drill.yaml.bak is
# A drill's decorator may be the user's own. Anything else, such as a script called run_drill.py, must never be run.
_MAY_HAVE_DRILLS = re.compile(
    rb"(?m)^@[\w.]*drill|^from firedrill import (\([^)]*|.*)\bdrill\b|(^@.*|\)\r?)\ndef .*\bworld\b"
)
_HAS_DRILLS = re.compile(rb"(?m)^@(\w+\.)?drill\(")
_DRILL_KEYS = {"targetId", "assertions"}
_MAX_SNIFFED_BYTES = 2**20
_SKIPPED = frozenset({".git", ".firedrill", "node_modules", "__pycache__"})
_EDITORS_FILES = (".#", "._")  # Emacs's locks, and the attributes that macOS writes on other file systems


class Listing:
    """Lists the files under `folder`. One that links lead to twice is listed once, under its own name if it can be."""

    def __init__(self, reader: Reader, folder: str | None) -> None:
        self._reader = reader
        self._seen: set[str] = set()
        self._links: deque[str] = deque()
        self._others: list[str] = []
        self.files: dict[str, list[str]] = defaultdict(list)  # by kind, or under "python" (Tools) and "python drill"
        if folder is None:
            return
        self._scan(folder, str((reader.root / folder).resolve()))
        while self._links:
            self._follow(self._links.popleft())
        if sum(map(len, self.files.values())) > MAX_RESOURCES:
            reader.file(folder).error(f"there are more than {MAX_RESOURCES:,} source files", code="FD1003")
            self.files.clear()

    def report_near_misses(self) -> None:
        """Report files that are skipped for a slip in their names. Call it last: a data file may have any name."""
        for name in self._others:
            if name in self._reader.opened:
                continue
            file = self._reader.file(name)
            base = posixpath.basename(name).lower()
            if meant := _suffix_meant(base) or self._suffix_by_content(name):
                remedy = f"Make it end in {meant}. If it is no source file, move it out of the source folder."
                file.error("this file would be skipped for a slip in its name", remedy, code="FD1004")
            elif _SET_ASIDE.search(base):
                file.warn("this drill is skipped", "To run it, remove the end of its name.", code="FD1004")

    def _suffix_by_content(self, name: str) -> str | None:
        """Return the suffix of a drill if the file reads like one, whatever it is called."""
        if name.endswith((".py", ".py.txt")):
            if _has_source(self._reader.root / name, _HAS_DRILLS):
                return "_drill.py"
            return None
        if Path(name).suffix.lower() not in (".yaml", ".yml", ".json", ".txt"):
            return None
        with suppress(OSError, ValueError, RecursionError), (self._reader.root / name).open("rb") as file:
            text = file.read(_MAX_SNIFFED_BYTES).decode("utf-8-sig")
            is_json = text.lstrip().startswith("{")
            keys = json.loads(text) if is_json and "targetId" in text else re.findall(r"(?m)^(\w+):", text)
            if _DRILL_KEYS.issubset(keys):
                return ".drill.json" if is_json else ".drill.yaml"
        return None

    def _scan(self, folder: str, real: str) -> None:
        if real in self._seen or Path(real, "pyvenv.cfg").exists():
            return
        self._seen.add(real)
        try:
            entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        except OSError as error:
            self._reader.file(folder).error(f"cannot read the folder: {error.strerror}", code="FD1001")
            return
        for entry in entries:
            name = entry.name if folder == "." else f"{folder}/{entry.name}"
            if entry.name in _SKIPPED or entry.name.startswith(_EDITORS_FILES):
                continue
            if entry.is_symlink():
                self._links.append(name)
            elif entry.is_dir():
                self._scan(name, entry.path)
            elif entry.is_file():
                self._add(name, entry.path)

    def _follow(self, name: str) -> None:
        real = Path(os.path.realpath(self._reader.root / name))
        if not real.exists():
            self._reader.file(name).error("this link leads nowhere", "Mend it or remove it.", code="FD1001")
        elif not real.is_relative_to(self._reader.root):
            self._reader.file(name).error("this link leads out of the project", "Copy it in instead.", code="FD1002")
        elif real.is_dir():
            self._scan(name, str(real))
        elif real.is_file():
            self._add(name, str(real))

    def _add(self, name: str, real: str) -> None:
        resource = _RESOURCE.search(name)
        if resource:
            kind = resource[1].lower()
        elif name.endswith("_tool.py"):
            kind = "python"
        elif name.endswith("_drill.py") and _has_source(real, _MAY_HAVE_DRILLS):
            kind = "python drill"
        else:
            self._others.append(name)
            return
        if real not in self._seen:
            self._seen.add(real)
            self.files[kind].append(name)


def _has_source(path: str | Path, pattern: re.Pattern[bytes]) -> bool:
    """Return whether a Python file's text has the pattern. Test files are no part of a project's source."""
    name = Path(path).name
    if name.startswith("test_") or name.endswith("_test.py"):
        return False
    with suppress(OSError):
        return pattern.search(Path(path).read_bytes()) is not None
    return True  # loading it says what is wrong


def _suffix_meant(name: str) -> str | None:
    if name.endswith(("~", ".py", ".js", ".mjs", ".ts")):
        return None
    if copy := _COPY.search(name):
        return ".drill.json" if ".json" in copy[0] else ".drill.yaml"
    for suffix in _SUFFIXES:
        if any(_one_slip_apart(name[-length:], suffix) for length in range(len(suffix) - 1, len(suffix) + 2)):
            return suffix
    return None


def _one_slip_apart(typed: str, meant: str) -> bool:
    """Return whether one letter is wrong, missing or extra, or two are swapped."""
    same = shared_start(typed, meant)
    a = typed[same:]
    b = meant[same:]
    return a[1:] == b[1:] or a == b[1:] or a[1:] == b or (a[:2] == b[1::-1] and a[2:] == b[2:])
