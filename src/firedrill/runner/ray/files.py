"""Files on their way between machines."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from firedrill.model.errors import UsageError

MAX_PROJECT_BYTES = 256 * 1024 * 1024


class File(NamedTuple):
    """Holds a file that is sent to a worker."""

    content: bytes
    mode: int


class Symlink(NamedTuple):
    """Holds a symbolic link that is sent to a worker."""

    target: str


FileSet: TypeAlias = dict[str, File | Symlink]  # by relative path


def pack(root: Path, paths: Iterable[Path]) -> FileSet:
    return {str(path.relative_to(root)): _packed(root, path) for path in paths}


def _packed(root: Path, path: Path) -> File | Symlink:
    if not path.is_symlink():
        return File(path.read_bytes(), path.stat().st_mode)
    target = Path(os.path.realpath(path))
    if target.is_relative_to(root):
        return Symlink(os.path.relpath(target, path.parent))
    return Symlink(str(target))


def unpack(files: FileSet, root: Path) -> None:
    for name, item in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(item, Symlink):
            path.symlink_to(item.target)
        else:
            path.write_bytes(item.content)
            path.chmod(item.mode & 0o777)


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def project_files(root: Path, outputs: Collection[Path]) -> list[Path]:
    """List what an agent might read: all but hidden files such as `.env`, virtual environments and `outputs`."""
    paths = list(_walk(root, outputs, hidden=False))
    sizes: Counter[str] = Counter()
    for path in paths:
        sizes[path.relative_to(root).parts[0]] += path.lstat().st_size
    if sizes.total() > MAX_PROJECT_BYTES:
        ((name, size),) = sizes.most_common(1)
        raise UsageError(
            f"The project has {sizes.total() >> 20:,} MB, and at most {MAX_PROJECT_BYTES >> 20} MB are sent to a "
            f"cluster. The largest part is {name}, with {size >> 20:,} MB. Move it out, or start its name with a dot."
        )
    return paths


def _walk(folder: Path, outputs: Collection[Path], *, hidden: bool) -> Iterator[Path]:
    for path in folder.iterdir():
        if (path.name.startswith(".") and not hidden) or path.name == "__pycache__" or path in outputs:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists():
            yield from _walk(path, outputs, hidden=hidden or path.name == "node_modules")  # it has .bin and .pnpm
