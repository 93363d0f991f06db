"""Building bubblewrap's command line, for the server's workers and for isolated agents."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import firedrill

PACKAGE = Path(firedrill.__file__).resolve().parent

_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL")


class Bubblewrap:
    """Describes a sandbox with its own processes, no privileges, and only the files that it is given, in order."""

    def __init__(self, *options: str) -> None:
        self._options: list[object] = [*_ISOLATION, *options]

    def show(self, path: Path, at: Path | None = None) -> None:
        """Make a file or folder readable, if it exists."""
        self._options += ["--ro-bind-try", path, at or path]

    def share(self, path: Path) -> None:
        """Make a folder writable."""
        self._options += ["--bind", path, path]

    def empty(self, path: Path) -> None:
        """Put a folder in memory in the place of one. What is written there goes with the sandbox."""
        self._options += ["--tmpfs", path]

    def add(self, *options: object) -> None:
        self._options += options

    def wrap(self, command: Sequence[str]) -> list[str]:
        return [shutil.which("bwrap") or "bwrap", *map(str, self._options), "--", *command]


def probe(command: Sequence[str], **process_options: Any) -> str | None:
    """Try a sandboxed command that does nothing. Return why it does not work on this machine, if it does not."""
    if sys.platform != "linux":
        return "bubblewrap works only on Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    trial = subprocess.run(command, capture_output=True, **process_options)
    if trial.returncode:
        return trial.stderr.decode(errors="replace").strip() or "bubblewrap failed"
    return None


def python_folders() -> list[Path]:
    """Return the folders that this Python and Firedrill run from."""
    return [Path(sys.base_prefix), Path(sys.prefix), *library_folders(), PACKAGE]


def library_folders() -> list[Path]:
    return [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]
