"""The sandbox gives a worker no network, no other process, nothing writable, and only programs and its build."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from firedrill.tools.bubblewrap import PACKAGE, Bubblewrap, library_folders, probe, python_folders

PYTHON = [sys.executable, "-P"]

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_AS_NOBODY = "--uid 65534 --gid 65534 --die-with-parent --new-session"
_READ_ONLY = "--dev /dev --remount-ro /dev --remount-ro / --chdir /"


class Sandbox:
    """Wraps commands in bubblewrap. `hidden` stays out of sight even if it lies inside a folder of programs."""

    def __init__(self, hidden: Path) -> None:
        self._hidden = hidden.resolve()

    def probe(self) -> str | None:
        """Return why the sandbox does not work on this machine, if it does not."""
        return probe(self.wrap([*PYTHON, "-Sc", ""], {}), env=environment())

    def wrap(self, command: list[str], folders: Mapping[Path, Path]) -> list[str]:
        """Return the sandboxed command. It sees `folders` read-only, each at the path that it maps to."""
        sandbox = Bubblewrap(*_AS_NOBODY.split())
        visible = dict.fromkeys([*map(Path, _SYSTEM), *_programs()])
        for path in visible:
            sandbox.show(path)
        for path in visible:
            if self._hidden.is_relative_to(path.resolve()):
                inside = path / self._hidden.relative_to(path.resolve())
                sandbox.empty(inside)
                sandbox.add("--remount-ro", inside)
        for source, target in folders.items():
            sandbox.show(source, at=target)
        sandbox.add(*_READ_ONLY.split())
        return sandbox.wrap(command)


def environment() -> dict[str, str]:
    """Return a worker's only environment variables, with or without a sandbox."""
    folders = [str(node.parent) for node in _node()] + ["/usr/bin", "/bin"]
    return {
        "PATH": ":".join(folders),
        "PYTHONPATH": ":".join(map(str, [*library_folders(), PACKAGE.parent])),
        "PYTHONHASHSEED": "0",  # so that a set has the same order when a run is rebuilt
        "PYTHONUTF8": "1",
        "MALLOC_ARENA_MAX": "2",
    }


def _programs() -> list[Path]:
    node = [path for node in _node() for path in (node, node.parent.parent / "lib")]
    return [*python_folders(), *node]


def _node() -> list[Path]:
    found = shutil.which("node")
    return [Path(found).resolve()] if found else []
