"""The sandbox gives a worker no network, no other process, nothing writable, and only programs and its build."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import firedrill

PACKAGE = Path(firedrill.__file__).resolve().parent
PYTHON = [sys.executable, "-P"]

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_ISOLATION = "--unshare-all --unshare-user --uid 65534 --gid 65534 --cap-drop ALL --die-with-parent --new-session"
_READ_ONLY = "--dev /dev --remount-ro /dev --remount-ro / --chdir /"


class Sandbox:
    """Wraps commands in bubblewrap. `hidden` stays out of sight even if it lies inside a folder of programs."""

    def __init__(self, hidden: Path) -> None:
        self._program = shutil.which("bwrap") or ""
        self._hidden = hidden.resolve()

    def probe(self) -> str | None:
        """Return why the sandbox does not work on this machine, if it does not."""
        if not self._program:
            return "bubblewrap is not installed"
        trial = subprocess.run(self.wrap([*PYTHON, "-Sc", ""], {}), env=environment(), capture_output=True)
        if trial.returncode:
            return trial.stderr.decode(errors="replace").strip() or "bubblewrap failed"
        return None

    def wrap(self, command: list[str], folders: Mapping[Path, Path]) -> list[str]:
        """Return the sandboxed command. It sees `folders` read-only, each at the path that it maps to."""
        visible = dict.fromkeys([*map(Path, _SYSTEM), *_programs()])
        mounts: list[object] = []
        for path in visible:
            mounts += ["--ro-bind-try", path, path]
        for path in visible:
            if self._hidden.is_relative_to(path.resolve()):
                inside = path / self._hidden.relative_to(path.resolve())
                mounts += ["--tmpfs", inside, "--remount-ro", inside]
        for source, target in folders.items():
            mounts += ["--ro-bind", source, target]
        return [self._program, *_ISOLATION.split(), *map(str, mounts), *_READ_ONLY.split(), "--", *command]


def environment() -> dict[str, str]:
    """Return a worker's only environment variables, with or without a sandbox."""
    folders = [str(node.parent) for node in _node()] + ["/usr/bin", "/bin"]
    return {
        "PATH": ":".join(folders),
        "PYTHONPATH": ":".join(map(str, [*_libraries(), PACKAGE.parent])),
        "PYTHONHASHSEED": "0",  # so that a set has the same order when a run is rebuilt
        "PYTHONUTF8": "1",
        "MALLOC_ARENA_MAX": "2",
    }


def _programs() -> list[Path]:
    node = [path for node in _node() for path in (node, node.parent.parent / "lib")]
    return [Path(sys.base_prefix), Path(sys.prefix), *_libraries(), PACKAGE, *node]


def _libraries() -> list[Path]:
    return [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]


def _node() -> list[Path]:
    found = shutil.which("node")
    return [Path(found).resolve()] if found else []
