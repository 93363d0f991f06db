"""Write a file or a folder so that a reader sees all of it or none."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PIECE_BYTES = 2**18


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden name to write a file or a folder under. It becomes `target` if nothing goes wrong."""
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary
        temporary.replace(target)
    except BaseException as error:
        if isinstance(error, OSError) and error.filename == str(temporary):
            error.filename = str(target)  # the name that the user knows
        remove(temporary)
        raise


def pieces(lines: bytes) -> Iterator[bytes]:
    """Yield a few whole lines at a time. Most evidence is one piece, which is not copied."""
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + PIECE_BYTES) + 1 or len(lines)
        yield lines[start:end]
        start = end


def replace_file(path: Path, content: bytes) -> None:
    with staged(path) as temporary:
        temporary.write_bytes(content)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
