"""Writing so that a reader sees all of it or none, and without a second copy of anything large."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A hidden name to write a file or a folder under. It becomes `target` if nothing goes wrong."""
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary
        os.replace(temporary, target)  # noqa: PTH105 - Path.replace also parses a Path to return
    except BaseException as error:
        if isinstance(error, OSError) and error.filename == str(temporary):
            error.filename = str(target)  # the name that the user knows
        remove(temporary)
        raise


def write_new(path: str, parts: Iterable[bytes], see: Callable[[bytes], object] = len) -> int:
    """Returns the size. Without Python's file objects, which for a small file cost as much as the writing."""
    descriptor, size = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), 0
    try:
        for part in parts:
            see(part)
            rest, size = memoryview(part), size + len(part)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)
    return size


def replace_file(path: Path, content: bytes) -> None:
    with staged(path) as temporary:
        write_new(str(temporary), [content])


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
