"""Copies of an attempt's files, held until its bundle is written."""

import os
import shutil
import tempfile
from pathlib import Path

from firedrill.model.attachments import FileAttachment
from firedrill.model.secrets import Secrets
from firedrill.model.values import digest
from firedrill.targets.captures.files import NotKeptError, OfferedFile

MAX_FILES = 32
MAX_BYTES = 128 * 2**20
_TEXT_TYPES = ("text/plain", "text/html", "application/json")


class Staging:
    """Holds masked copies in a temporary folder, which is made for the first."""

    def __init__(self, secrets: Secrets) -> None:
        self.paths: dict[str, Path] = {}
        self._secrets = secrets
        self._folder: Path | None = None

    def add(self, prefix: str, offer: OfferedFile, data: bytes, beside: list[FileAttachment]) -> FileAttachment:
        """Keep a masked copy, if it fits in one report with the files `beside` it."""
        if offer.media_type in _TEXT_TYPES:
            data = self._secrets.mask_bytes(data)
        id_ = f"{prefix}-{os.urandom(16).hex()}"
        name = offer.name
        redaction = self._secrets.mask(offer.redaction)
        file = FileAttachment(id_, name, offer.media_type, len(data), digest(data), redaction)
        if not fit([*beside, file]):
            raise NotKeptError(
                "LIMIT_EXCEEDED", f"{name} does not fit: an attempt keeps {MAX_FILES} files and 128 MiB."
            )
        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="firedrill-files-"))
            (self._folder / id_).write_bytes(data)
        except OSError as error:
            raise NotKeptError(
                "UNAVAILABLE", f"Cannot copy {name} to the temporary folder: {error.strerror}."
            ) from None
        self.paths[id_] = self._folder / id_
        return file

    def remove(self, file: FileAttachment) -> None:
        self.paths.pop(file.id).unlink()

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def fit(files: list[FileAttachment]) -> bool:
    return len(files) <= MAX_FILES and sum(file.bytes for file in files) <= MAX_BYTES
