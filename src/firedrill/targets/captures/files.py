"""A file that the harness offers: checking its description, and reading it from inside the project."""

import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firedrill.model.attachments import FileRedaction
from firedrill.model.spellings import respell
from firedrill.model.values import printable_unicode

MAX_FILE_BYTES = 64 * 2**20
MEDIA_TYPE_OF_SUFFIX = {
    ".json": "application/json", ".har": "application/json", ".zip": "application/zip",
    ".txt": "text/plain", ".log": "text/plain", ".md": "text/plain", ".csv": "text/plain", ".jsonl": "text/plain",
    ".html": "text/html", ".htm": "text/html",
    ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".webp": "image/webp", ".webm": "video/webm",
}  # fmt: skip
MEDIA_TYPES = sorted(set(MEDIA_TYPE_OF_SUFFIX.values()))
_FIELDS = ("path", "media_type", "name", "redaction")


class NotKeptError(Exception):
    """Says why something is not kept. `reason` ends the code of an attachment's error, or of a capture's."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class OfferedFile:
    """A file's place and description, once checked."""

    path: Path
    name: str
    media_type: str
    redaction: FileRedaction


def offer(file: Any, *, family: str = "", **given: Any) -> OfferedFile:
    """Check a path, or a mapping of all the fields. The media type must start with `family`."""
    fields = respell(file, _FIELDS) if isinstance(file, Mapping) else {"path": file}
    fields |= respell(given, _FIELDS)
    if unknown := sorted(fields.keys() - _FIELDS, key=str):
        raise NotKeptError("INVALID", f'A file has no field "{unknown[0]}". Give path, media_type, name or redaction.')
    path = _path(fields.get("path"))
    media_type = _media_type(fields.get("media_type"), path, family)
    return OfferedFile(path, _name(fields.get("name"), path), media_type, _redaction(fields.get("redaction")))


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise NotKeptError("INVALID", f"Give the path of a file inside the project, not {path!r}.")
    return Path(path)


def _media_type(given: object, path: Path, family: str) -> str:
    allowed = [media_type for media_type in MEDIA_TYPES if media_type.startswith(family)]
    usual = {"image/": "image/png", "video/": "video/webm"}.get(family)
    media_type = given if given is not None else MEDIA_TYPE_OF_SUFFIX.get(path.suffix.lower(), usual)
    if media_type not in allowed:
        seen = "has a name that does not tell its type"
        if media_type:
            seen = f"is of type {media_type}"
        raise NotKeptError(
            "MEDIA_TYPE_UNSUPPORTED", f"{path.name} {seen}. Give media_type as one of {', '.join(allowed)}."
        )
    return str(media_type)


def _name(given: object, path: Path) -> str:
    name = path.name if given is None else given
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name):
        rule = "up to 128 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
        raise NotKeptError("NAME_INVALID", f"{name!r} cannot name a file in a report. Give a name of {rule}.")
    return name


def _redaction(given: object) -> FileRedaction:
    if given is None:
        return FileRedaction("not_applied", None)
    if isinstance(given, Mapping) and given.keys() <= {"status", "note"}:
        status = given.get("status")
        note = given.get("note")
        if status in ("not_applied", "applied_by_caller"):
            if note is None:
                return FileRedaction(status, None)
            if isinstance(note, str) and 1 <= len(note) <= 500:
                return FileRedaction(status, printable_unicode(note))
    rule = 'a status, "not_applied" or "applied_by_caller", and may have a note of 1 to 500 characters'
    raise NotKeptError("REDACTION_INVALID", f"redaction needs {rule}.")


def read(roots: list[Path], path: Path, *, hard_links: bool) -> bytes:
    """Return the bytes of a regular file that lies inside one of the roots and is reached through no link."""
    holders = (root for root in reversed(roots) if (root / path).is_relative_to(root) and os.path.lexists(root / path))
    root = next(holders, roots[0])
    try:
        place = _place(root, path)
        before = place.stat()
        _require_plain_file(path, before, hard_links)
        data = place.read_bytes()
        after = place.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise NotKeptError(
            "NOT_FOUND", f"{path} does not exist. Write it first; relative paths start at {root}."
        ) from None
    except OSError as error:
        raise NotKeptError("UNAVAILABLE", f"Cannot read {path}: {error.strerror}.") from None
    if (before.st_ino, before.st_mtime_ns, before.st_size) != (after.st_ino, after.st_mtime_ns, len(data)):
        raise NotKeptError("CHANGED", f"{path} changed while it was being copied. Close it first.")
    return data


def _place(root: Path, path: Path) -> Path:
    """Return where a file is, if that is inside the project and reached through no link."""
    whole = Path(os.path.normpath(root.absolute() / path))
    real_root = root.resolve()
    # The project itself may be reached through a link, as every temporary folder is on macOS.
    top = next((folder for folder in reversed(whole.parents) if folder.resolve() == real_root), None)
    if top is None:
        raise NotKeptError("PATH_OUTSIDE_REPOSITORY", f"{path} is not inside the project. Save it under {root}.")
    place = real_root / whole.relative_to(top)
    if Path(os.path.realpath(place)) != place:
        raise NotKeptError("SYMLINK_FORBIDDEN", f"{path} is reached through a symbolic link. Copy it into the project.")
    return place


def _require_plain_file(path: Path, status: os.stat_result, hard_links: bool) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise NotKeptError("NOT_FILE", f"{path} is not a regular file. Put a folder in a zip file first.")
    if status.st_nlink > 1 and not hard_links:
        raise NotKeptError("NOT_FILE", f"{path} is a hard link. Copy it into the project.")
    if status.st_size > MAX_FILE_BYTES:
        raise NotKeptError("TOO_LARGE", f"{path} has {status.st_size:,} bytes; a report takes files of up to 64 MiB.")
