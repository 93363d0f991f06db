"""Gives stores to an agent that runs in this process, which has one working directory and one environment.

Such an attempt has the process to itself. Each is given the same paths and URL, so that a module which read them when
it was imported stays right.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

from firedrill.model.errors import FiredrillError
from firedrill.model.signal import AbortSignal
from firedrill.stores.base import STORE_FAILED
from firedrill.stores.scratch import new_folder

# The audit events by which code would reach the next working directory or database, and which arguments are paths.
_PATH_EVENTS = {
    "open": 1, "os.chmod": 1, "os.link": 2, "os.listdir": 1, "os.mkdir": 1, "os.remove": 1, "os.rename": 2,
    "os.rmdir": 1, "os.scandir": 1, "os.symlink": 2, "os.truncate": 1, "shutil.rmtree": 1,
}  # fmt: skip
_OTHER_EVENTS = {
    "os.chdir", "os.posix_spawn", "os.system", "socket.connect", "socket.getaddrinfo", "sqlite3.connect",
    "subprocess.Popen",
}  # fmt: skip
_SHARED_THREADS = ("firedrill", "asyncio", "ThreadPoolExecutor")  # which go on to do the work of later attempts


class ProcessLock:
    """Is held by one attempt alone, or by any number that need nothing of the process."""

    def __init__(self) -> None:
        self._holders = 0
        self._is_exclusive = False
        self._changed = threading.Condition()

    @contextmanager
    def held(self, cancel: AbortSignal, *, alone: bool) -> Iterator[None]:
        with self._changed:
            while self._holders and (alone or self._is_exclusive):
                if cancel.aborted:
                    raise FiredrillError(STORE_FAILED, "It was cancelled before the attempts ahead of it had ended.")
                self._changed.wait(0.2)
            self._holders += 1
            self._is_exclusive = alone
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                self._changed.notify_all()


process_lock = ProcessLock()


@cache
def shared_folder() -> Path:
    """Return the folder for the stores of whichever attempt has the process to itself."""
    return new_folder()


class ProcessTurn:
    """Puts the process in a workspace, and sets a database's variable, for one turn."""

    def __init__(self) -> None:
        self.is_fenced = False
        self._threads_before = set(threading.enumerate())

    @contextmanager
    def entered(self, workspace: Path | None, variables: Mapping[str, str]) -> Iterator[None]:
        folder_before = Path.cwd()
        if workspace:
            os.chdir(workspace)
            variables = {**variables, "PWD": str(workspace)}
        variables_before = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        token = _current_turn.set(self)
        try:
            yield
        finally:
            _current_turn.reset(token)
            for name in variables:
                os.environ.pop(name, None)
            os.environ.update(variables_before)
            os.chdir(folder_before)

    def fence(self) -> None:
        """Keep the turn's unfinished code from the directory and the database that the process has afterwards."""
        self.is_fenced = True
        new_threads = set(threading.enumerate()) - self._threads_before
        _fenced_threads.update(thread for thread in new_threads if not thread.name.startswith(_SHARED_THREADS))
        _install_fence()
        shared_folder.cache_clear()  # that code may hold absolute paths too


_current_turn: ContextVar[ProcessTurn | None] = ContextVar("firedrill_turn", default=None)
_fenced_threads: WeakSet[threading.Thread] = WeakSet()


@cache
def _install_fence() -> None:
    sys.addaudithook(_refuse_if_fenced)


def _refuse_if_fenced(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _PATH_EVENTS:
        paths = (path for path in arguments[: _PATH_EVENTS[event]] if not isinstance(path, int))
        if all(os.path.isabs(path or ".") for path in paths):
            return
    elif event not in _OTHER_EVENTS:
        return
    process_turn = _current_turn.get()
    if (process_turn and process_turn.is_fenced) or threading.current_thread() in _fenced_threads:
        raise PermissionError("This code has outlived its turn, and its workspace and database are gone.")
