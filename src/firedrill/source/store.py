"""Saves and opens builds. A build's folder stands alone, under any root:

.firedrill/builds/<hex>/build.json       its SHA-256 is the build's hash
                        rows/<hex>.json  pages of starting rows, each named by its own SHA-256
                        stores/<hex>     what a workspace or a database is copied from, named likewise
                        notes.json       source paths and warnings
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.values import digest, encode
from firedrill.source.build import FORMAT, Build, Content, Notes
from firedrill.source.rows import Page, Tables

T = TypeVar("T")

_WORTH_LINKING_BYTES = 65_536
_REMEDY = "Delete the build's folder and run `firedrill build` on the same source."


def build_folder(root: Path, build_hash: str) -> Path:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", build_hash):
        raise UsageError(f'"{build_hash}" is not a build hash, which is "sha256:" and 64 lower-case hex digits.')
    return root / ".firedrill" / "builds" / build_hash.removeprefix("sha256:")


def save_build(build: Build) -> Path:
    """Save a build unless it is there already. The folder appears by rename, whole or not at all."""
    folder = build_folder(build.root, build.hash)
    if (folder / "build.json").exists():
        return folder
    draft = folder.with_name(f".draft-{os.urandom(8).hex()}")
    try:
        _write(build, draft)
        draft.rename(folder)
        if build.test_file:  # no `init` may have told git to ignore the results
            (build.root / ".firedrill" / ".gitignore").write_text("*\n")
    except OSError as error:
        if not (folder / "build.json").exists():  # else another command saved the same build first
            message = f"Cannot save the build in {folder}: {error.strerror}. Make room there, or fix its permissions."
            raise FiredrillError("framework.BUILD_WRITE_FAILED", message) from None
    finally:
        if os.path.exists(draft):  # noqa: PTH110 - Path.exists raises in a folder that cannot be read
            import shutil

            shutil.rmtree(draft, ignore_errors=True)
    return folder


def _write(build: Build, folder: Path) -> None:
    latest = cache(lambda: max(folder.parent.glob("[0-9a-f]*"), key=os.path.getmtime, default=folder))
    (folder / "rows").mkdir(parents=True)
    if build.store_contents:
        (folder / "stores").mkdir()
    for path, text in _files(build, folder):
        is_page = path.parent != folder
        if not (is_page and len(text) >= _WORTH_LINKING_BYTES and _linked(path, text, latest)):
            path.write_bytes(text)


def _files(build: Build, folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Yield each file that a build has in its folder."""
    yield folder / "build.json", encode(build.content)
    yield folder / "notes.json", encode(Notes(build.provenance, build.diagnostics))
    pages = {_page_file(folder, page.hash): page for tables in build.tables.values() for page in tables.pages()}
    pages |= {_store_file(folder, hash): build.store_contents[hash] for hash in _store_hashes(build.content)}
    for path, page in pages.items():
        yield path, page.read()


def _linked(path: Path, text: bytes, latest_build: Callable[[], Path]) -> bool:
    """Hard-link a page to the same page of the latest build, so that editing a drill does not store the rows again."""
    with suppress(OSError):
        earlier = latest_build() / path.parent.name / path.name
        if earlier.read_bytes() == text:
            path.hardlink_to(earlier)
            return True
    return False


def open_build(root: Path, build_hash: str) -> Build:
    """Open a saved build. Rows are read, and verified, when a world first needs them."""
    folder = build_folder(root, build_hash)
    if not folder.is_dir():
        raise _invalid(f"There is no saved build {build_hash} in {folder.parent}. Run from the source instead.")
    return _opened(root, build_hash, _read)


class PackedBuild(NamedTuple):
    """A build's files in memory, which can be pickled to a process that cannot see the project."""

    root: Path
    hash: str
    files: dict[Path, bytes]

    @classmethod
    def of(cls, build: Build) -> "PackedBuild":
        return cls(build.root, build.hash, dict(_files(build, build_folder(build.root, build.hash))))

    def open(self) -> Build:
        return _opened(self.root, self.hash, self.files.__getitem__)


def _opened(root: Path, build_hash: str, read: Callable[[Path], bytes]) -> Build:
    def page(path: Path, page_hash: str) -> Page:
        return Page(page_hash, lambda: _verified(path, read(path), page_hash))

    folder = build_folder(root, build_hash)
    data = read(folder / "build.json")
    _require_format(folder, data, build_hash)
    content = _decode(folder / "build.json", _verified(folder / "build.json", data, build_hash), Content)
    notes = _decode(folder / "notes.json", read(folder / "notes.json"), Notes)
    rows_page = cache(lambda hash: page(_page_file(folder, hash), hash))
    tables = {hash: Tables.from_index(index, rows_page) for hash, index in content.baselines.items()}
    build = Build(root, build_hash, content, notes, tables)
    build.store_contents = {hash: page(_store_file(folder, hash), hash) for hash in _store_hashes(content)}
    return build


def _store_hashes(content: Content) -> set[str]:
    return {store.content_hash for start in content.starts for store in start.stores}


def _require_format(folder: Path, data: bytes, build_hash: str) -> None:
    if b'"buildHash":' in data and not data.startswith(b'{"format":'):
        raise _invalid(f"{folder} was built by Firedrill 1.0, whose builds differ. Run `firedrill build` again.")
    if digest(data) == build_hash and not data.startswith(b'{"format":"%s",' % FORMAT.encode()):
        raise _invalid(f"{folder} was built by another version of Firedrill. Run `firedrill build` again.")


def _page_file(folder: Path, page_hash: str) -> Path:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", page_hash):
        raise _invalid(f"The build in {folder} names its rows wrongly. {_REMEDY}")
    return folder / "rows" / f"{page_hash.removeprefix('sha256:')}.json"


def _store_file(folder: Path, content_hash: str) -> Path:
    return folder / "stores" / _page_file(folder, content_hash).stem


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}. {_REMEDY}") from None


def _verified(path: Path, data: bytes, expected: str) -> bytes:
    if digest(data) != expected:
        raise FiredrillError("framework.BUILD_HASH_MISMATCH", f"{path} has changed since it was built. {_REMEDY}")
    return data


def _decode(path: Path, data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise _invalid(f"{path} is damaged: {error}. {_REMEDY}") from None


def _invalid(message: str) -> FiredrillError:
    return FiredrillError("framework.BUILD_INVALID", message)
