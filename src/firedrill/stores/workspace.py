"""A workspace is a folder that each attempt gets a copy of, and whose files are rows."""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple, TypeAlias

import msgspec

from firedrill.model.places import quoted
from firedrill.model.scenario import WORKSPACE
from firedrill.model.sensitive import dotenv_variables, secrets_in
from firedrill.model.values import JsonObject, printable_unicode
from firedrill.stores.base import MAX_TEXT_BYTES, StoreImage, StoreSourceError
from firedrill.stores.scratch import mark_unread, remove, wait_for_file_clock
from firedrill.world.state import ChangedRow

MAX_WORKSPACE_BYTES = 2**30
MAX_WRITTEN_BYTES = 2**32
FOLDER_MODE = 0o755

# Running code or `git status` writes these, and no author means them by "a change".
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
_GIT_INDEX = ".git/index"

_TEXT = {"type": "string"}
_MODE = {"type": "string", "pattern": "^[0-7]{3,4}$"}
_FILE_FIELDS = {
    "path": _TEXT,
    "folder": _TEXT,
    "kind": {"enum": ["file", "link", "special"]},
    "mode": _MODE,
    "text": _TEXT,
    "size": {"type": "integer"},
    "sha256": _TEXT,
    "target": _TEXT,
}
_SCHEMAS: dict[str, JsonObject] = {
    "files": {"type": "object", "properties": _FILE_FIELDS, "additionalProperties": False},
    "folders": {"type": "object", "properties": {"path": _TEXT, "mode": _MODE}, "additionalProperties": False},
}

Signature: TypeAlias = tuple[int, ...]


class PinnedFile(NamedTuple):
    """Holds a file, a link or a folder, as a build keeps it."""

    path: str
    mode: int  # with its type
    content: bytes  # of a link, its target


def pin_workspace(folder: Path) -> StoreImage:
    """Read a folder for a build. Raises StoreSourceError."""
    pinned: list[PinnedFile] = []
    total = 0
    try:
        for path, status in _walk(str(folder), _CACHES | {".firedrill"}):
            total += status.st_size
            if total > MAX_WORKSPACE_BYTES:
                raise StoreSourceError("the workspace is larger than 1 GiB", "Leave out what the agent does not need.")
            pinned.append(_pin(folder, path, status))
    except OSError as error:
        raise StoreSourceError(f"cannot read {quoted(str(error.filename))}: {error.strerror}") from None
    pinned.sort()
    files = {file.path: _row(*file) for file in pinned if not stat.S_ISDIR(file.mode)}
    folders = {path: _folder_row(path, FOLDER_MODE) for path in _empty_folders(pinned)}
    return StoreImage(msgspec.msgpack.encode(pinned), _SCHEMAS, {"files": files, "folders": folders})


def _pin(folder: Path, path: str, status: os.stat_result) -> PinnedFile:
    if printable_unicode(path) != path:
        raise StoreSourceError(f"the name {quoted(path)} is not UTF-8", "Rename it.")
    if stat.S_ISDIR(status.st_mode):
        return PinnedFile(path, stat.S_IFDIR | FOLDER_MODE, b"")
    if stat.S_ISREG(status.st_mode):
        with open(f"{folder}/{path}", "rb", buffering=0) as file:
            # Whether others may write depends on the umask of the checkout, and must not change the build.
            return PinnedFile(path, status.st_mode & ~0o7022, file.read())
    if not stat.S_ISLNK(status.st_mode):
        raise StoreSourceError(f"{quoted(path)} is not a file, a folder or a link", "Remove it from the workspace.")
    target = os.readlink(folder / path)
    if _leads_out(folder, path):
        remedy = "The agent could write through it. Copy what it leads to, or link within the folder, relatively."
        raise StoreSourceError(f"the link {quoted(path)} leads out of the workspace", remedy)
    return PinnedFile(path, stat.S_IFLNK, os.fsencode(target))


def _leads_out(folder: Path, link: str) -> bool:
    """Say whether a link leaves the folder on its way, even to come back, since in a copy it would not."""
    target = Path(os.readlink(folder / link))
    if target.is_absolute():
        return True
    steps = (folder.joinpath(link).parent.joinpath(*target.parts[: n + 1]) for n in range(len(target.parts)))
    return not all(Path(os.path.realpath(step)).is_relative_to(folder) for step in steps)


def _empty_folders(pinned: list[PinnedFile]) -> set[str]:
    folders = {file.path for file in pinned if stat.S_ISDIR(file.mode)}
    return folders - {file.path.rpartition("/")[0] for file in pinned}


def _walk(root: str, skipped: frozenset[str], *ignored: type[OSError]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield all that is under a folder, without following links. A folder's status is from before it is listed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(*ignored), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    if entry.name in skipped:
                        continue
                    pending.append(f"{prefix}{entry.name}/")
                yield prefix + entry.name, status


def _row(path: str, mode: int, content: bytes | None) -> JsonObject:
    """Return the row of a file or a link. Only a file that its text does not wholly tell has a size and a hash."""
    row: JsonObject = {"folder": posixpath.dirname(path), "kind": "file", "path": path}
    if stat.S_ISLNK(mode):
        row |= {"kind": "link", "target": (content or b"").decode(errors="backslashreplace")}
        return row
    row["mode"] = f"{stat.S_IMODE(mode):03o}"
    if not stat.S_ISREG(mode):
        row["kind"] = "special"
    elif content is not None:
        if len(content) <= MAX_TEXT_BYTES and b"\0" not in content:
            row["text"] = content.decode(errors="replace")
        if "\ufffd" in row.get("text", "\ufffd"):
            row |= {"sha256": sha256(content).hexdigest(), "size": len(content)}
    return dict(sorted(row.items()))


def _folder_row(path: str, mode: int) -> JsonObject:
    return {"mode": f"{stat.S_IMODE(mode):03o}", "path": path}


def _signature(status: os.stat_result) -> Signature:
    """Return what any write changes. No program can set a ctime back."""
    return status.st_ctime_ns, status.st_ino, status.st_size, status.st_mode


class WorkspaceTemplate:
    """Holds the files that each attempt gets a copy of."""

    def __init__(self, content: bytes) -> None:
        self.files = msgspec.msgpack.decode(content, type=list[PinnedFile])
        self.folders = {file.path for file in self.files if stat.S_ISDIR(file.mode)}
        self.empty_folders = _empty_folders(self.files)
        dotenvs = (dotenv_variables(file.content) for file in self.files if posixpath.basename(file.path) == ".env")
        self.secrets = [secret for variables in dotenvs for secret in secrets_in(variables)]

    def copy(self, folder: Path) -> "WorkspaceCopy":
        return WorkspaceCopy(self, str(folder / "workspace"))

    def close(self) -> None:
        pass


class WorkspaceCopy:
    """Writes a template's files, and later reads again only those whose signature has changed."""

    def __init__(self, template: WorkspaceTemplate, address: str) -> None:
        self.address = address
        self._template = template
        self._signatures: dict[str, Signature] = {}
        self._folder_rows = {path: _folder_row(path, FOLDER_MODE) for path in template.empty_folders}
        self._was_used = False
        os.mkdir(address)
        root = os.open(address, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for file in template.files:
                self._write(file, root)
        finally:
            os.close(root)

    def _write(self, file: PinnedFile, root: int) -> None:
        path, mode, content = file
        if stat.S_ISREG(mode):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=root)
            try:
                while content:
                    content = content[os.write(descriptor, content) :]
                mark_unread(descriptor)
                if (status := os.fstat(descriptor)).st_mode != mode:  # the umask took some of it
                    os.fchmod(descriptor, mode)
                    status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
            self._signatures[path] = _signature(status)
        elif stat.S_ISDIR(mode):
            os.mkdir(path, dir_fd=root)
            os.chmod(path, FOLDER_MODE, dir_fd=root)
        else:
            os.symlink(content, path, dir_fd=root)
            self._signatures[path] = _signature(os.lstat(path, dir_fd=root))

    def watch(self) -> None:
        if not self._was_used:  # then all is as it was copied
            for path in self._template.folders:
                mark_unread(f"{self.address}/{path}")
        wait_for_file_clock()

    def changes(self) -> list[ChangedRow] | None:
        found: dict[str, os.stat_result] = {}
        if os.path.isdir(self.address) and not os.path.islink(self.address):
            found = dict(_walk(self.address, _CACHES, PermissionError))
        changes = [*self._changed_files(found), *self._changed_folders(found)]
        was_read = any(status.st_atime_ns and not stat.S_ISLNK(status.st_mode) for status in found.values())
        self._was_used = self._was_used or was_read or bool(changes)
        return changes if self._was_used else None

    def _changed_files(self, found: dict[str, os.stat_result]) -> Iterator[ChangedRow]:
        before = self._signatures
        now = {path: _signature(status) for path, status in found.items() if not stat.S_ISDIR(status.st_mode)}
        self._signatures = now
        for path in sorted(before.keys() - now.keys()):
            yield ChangedRow(WORKSPACE, "files", printable_unicode(path), None)
        written = sorted(path for path, signature in now.items() if signature != before.get(path))
        if sum(found[path].st_size for path in written) > MAX_WRITTEN_BYTES:
            raise OSError("it wrote more than 4 GiB of files in one turn.")
        for path in written:
            if not (path in before and f"/{path}".endswith(f"/{_GIT_INDEX}")):
                yield ChangedRow(WORKSPACE, "files", printable_unicode(path), self._read(path, found[path]))

    def _changed_folders(self, found: dict[str, os.stat_result]) -> Iterator[ChangedRow]:
        """Yield the folders whose files do not tell their story: empty ones, and those whose mode was changed."""
        template = self._template
        before = self._folder_rows
        parents = {path.rpartition("/")[0] for path in found}
        now: dict[str, JsonObject] = {}
        for path, status in found.items():
            if not stat.S_ISDIR(status.st_mode):
                continue
            if path in template.folders:
                is_row = path in template.empty_folders or stat.S_IMODE(status.st_mode) & 0o777 != FOLDER_MODE
            else:
                is_row = path not in parents
            if is_row:
                now[printable_unicode(path)] = _folder_row(printable_unicode(path), status.st_mode)
        self._folder_rows = now
        for path in sorted(before.keys() | now.keys()):
            if before.get(path) != now.get(path):
                yield ChangedRow(WORKSPACE, "folders", path, now.get(path))

    def _read(self, path: str, status: os.stat_result) -> JsonObject:
        place = f"{self.address}/{path}"
        name = printable_unicode(path)
        mode = status.st_mode
        if stat.S_ISLNK(mode):
            return _row(name, mode, os.fsencode(os.readlink(place)))
        if not stat.S_ISREG(mode):
            return _row(name, mode, None)
        if not mode & stat.S_IRUSR:
            os.chmod(place, mode | stat.S_IRUSR)
        with open(place, "rb") as file:
            if not mode & stat.S_IRUSR:
                os.fchmod(file.fileno(), mode)
            if status.st_size <= MAX_TEXT_BYTES:
                return _row(name, mode, file.read())
            return _row(name, mode, None) | {"sha256": file_digest(file, "sha256").hexdigest(), "size": status.st_size}

    def close(self, *, is_reused: bool) -> None:
        remove(self.address)
