"""What the benchmark is made of, and how a process is measured."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from tempfile import TemporaryFile
from typing import NamedTuple

REPOSITORY = Path(__file__).parent.parent
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

Command = Sequence[object]


class Case(NamedTuple):
    """A command that is timed at its usual size, and at ten times that."""

    name: str
    what: str  # with {n} for the size
    size: int
    prepare: Callable[[Path, int], Command | AbstractContextManager[Command]]  # not timed
    needs: Sequence[str] = ()  # programs or packages


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    limit: float | None = None

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit


class Probe(NamedTuple):
    """Measures figures that have goals. It is given an empty folder, and a function that scales a size."""

    name: str
    measure: Callable[[Path, Callable[[int], int]], Iterator[Figure]]
    needs: Sequence[str] = ()


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


class Failed(Exception):
    """Work that did not succeed has no figure."""


def lacking(needs: Sequence[str]) -> list[str]:
    return [name for name in needs if not (which(name, path=PATH) or find_spec(name))]


def run(root: Path, *command: object, path: str = PATH) -> Cost:
    """Run a command, and return its cost. Its peak memory starts from ours, so this process must stay small."""
    words, environment = list(map(str, command)), os.environ | {"PATH": path}
    with TemporaryFile() as stdout, TemporaryFile() as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(words, cwd=root, env=environment, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output, errors = (_end_of(file.fileno()) for file in (stdout, stderr))
    if process.returncode:
        raise Failed(f"`{' '.join(words)[:200]}` exited with {process.returncode}:\n{output}{errors}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, output)


def _end_of(file: int, size: int = 4096) -> str:
    return os.pread(file, size, max(0, os.fstat(file).st_size - size)).decode(errors="replace")
