"""This module packs and unpacks the ZIP files in which builds, bundles and exports travel."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from firedrill.model.text import shortened
from firedrill.server.messages import ApiError

MEDIA_TYPE = "application/zip"
MAX_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_FILES = 20_000
MAX_EXPANSION = 200  # of an untrusted archive; evidence shrinks to a twentieth or so

_SMALL_BYTES = 8 * 2**20
_PLAIN_PATH = re.compile(r"(\w[\w.-]{0,127}/){0,3}\w[\w.-]{0,127}", re.ASCII)


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def stream(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """Yield an archive in pieces, holding one file at a time. It is for files that are already compressed."""
    pieces: list[bytes] = []

    def write(piece: bytes) -> int:
        pieces.append(piece)
        return len(piece)

    sink: Any = SimpleNamespace(write=write, flush=lambda: None)
    with ZipFile(sink, "w", ZIP_DEFLATED, compresslevel=0) as archive:
        for name, content in files:
            archive.writestr(name, content)
            yield b"".join(pieces)
            pieces.clear()
    yield b"".join(pieces)


def pack_folder(folder: Path) -> bytes:
    """Pack a folder, without the hidden files that file managers leave behind."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return pack({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths})


def member(data: bytes, name: str) -> bytes:
    """Read one file of an archive. Raises KeyError."""
    with ZipFile(BytesIO(data)) as archive:
        return archive.read(name)


def unpack(data: bytes, folder: Path, *, untrusted: bool = False) -> None:
    """Write an archive's regular files beneath `folder`, within limits if it is untrusted. Raises ApiError."""
    if untrusted and data.count(b"PK\x01\x02") > MAX_FILES:  # before the directory is read into memory
        raise ApiError(413, "ARCHIVE_TOO_LARGE", f"The archive has more than {MAX_FILES:,} files.")
    limit = None
    if untrusted:
        limit = min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, len(data) * MAX_EXPANSION))
    try:
        with ZipFile(BytesIO(data)) as archive:
            for item in _validated([item for item in archive.infolist() if not item.is_dir()], limit):
                (folder / item.filename).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(item) as source, (folder / item.filename).open("xb") as target:
                    while piece := source.read(2**20):  # which stops at the size that the archive declares
                        target.write(piece)
    except ApiError:
        raise
    except (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, FileExistsError, NotADirectoryError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ApiError(422, "ARCHIVE_INVALID", f"This is not a sound ZIP file: {cause}.") from None


def _validated(items: list[ZipInfo], limit: int | None) -> list[ZipInfo]:
    if limit and sum(item.file_size for item in items) > limit:
        raise ApiError(413, "ARCHIVE_TOO_LARGE", f"The archive expands to more than {limit // 2**20:,} MiB.")
    for item in items:
        if not _PLAIN_PATH.fullmatch(item.filename) or item.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            name = shortened(repr(item.filename), 200)
            raise ApiError(422, "ARCHIVE_INVALID", f"{name} must be a plain relative path, stored or deflated.")
    return items
