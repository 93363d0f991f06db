"""Manage the temporary folders that hold stores, and the file times by which their use is seen."""

import os
import stat
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from firedrill.tools.process import ScratchFolder

MAX_TICK_S = 2.1  # the coarsest file systems count in twos of seconds


@cache
def _process_folder() -> Path:
    return ScratchFolder().path


def new_folder() -> Path:
    """Make an empty folder, whose name no other has on any machine."""
    folder = _process_folder() / os.urandom(8).hex()
    folder.mkdir(parents=True)
    return folder


def remove(path: str | Path) -> None:
    """Remove a file or a folder, whatever their modes, without following links. What resists goes with the process."""
    with suppress(OSError, RecursionError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        os.chmod(path, 0o700)
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                remove(entry.path)
            else:
                os.unlink(entry.path)
        os.rmdir(path)


def remove_contents(folder: Path, keep: Collection[str]) -> None:
    for name in set(os.listdir(folder)).difference(keep):
        remove(folder / name)


def wait_for_file_clock() -> None:
    """Wait until the file system's clock has moved on, so that a later write cannot leave a file's ctime as it is."""
    deadline = time.monotonic() + MAX_TICK_S
    with tempfile.TemporaryFile(dir=_process_folder()) as probe:
        started_ns = os.fstat(probe.fileno()).st_ctime_ns
        while os.fstat(probe.fileno()).st_ctime_ns == started_ns and time.monotonic() < deadline:
            time.sleep(0.0005)
            os.utime(probe.fileno())


def mark_unread(file: int | str | Path) -> None:
    """Zero the time of last access, which the next read then sets."""
    os.utime(file, ns=(0, time.time_ns()))
