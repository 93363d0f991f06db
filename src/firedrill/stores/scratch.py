"""Temporary things that are cleared away when this process ends, even by `kill -9`."""

import atexit
import os
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

REMOVE_FOLDER = 'chmod -R u+rwX "$FOLDER"; rm -rf "$FOLDER"'

MAX_TICK_S = 2.1  # the coarsest file systems count in twos of seconds


class Cleanup:
    """Runs a shell script on `run`, or else when this process ends. The script reads `variables`."""

    def __init__(self, script: str, variables: Mapping[str, str]) -> None:
        # The shell that waits is an orphan, since Ray kills the children of a worker that it has lost.
        command = f"trap '' TERM INT HUP; exec 3<&0; (read _ <&3; {script}) 2>/dev/null &"
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath, **variables},
            start_new_session=True,
        )
        self._shell.wait()
        atexit.register(self.run)

    def run(self) -> None:
        atexit.unregister(self.run)
        with suppress(subprocess.TimeoutExpired):  # a fork of this process holds the pipe, so it runs once that ends
            self._shell.communicate(timeout=5)


@cache
def _process_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="firedrill-")).resolve()
    Cleanup(REMOVE_FOLDER, {"FOLDER": str(folder)})
    return folder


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
