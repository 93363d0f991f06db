"""One worker process. Nothing that it says is taken on trust."""

import os
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL
from typing import NamedTuple

import msgspec
import psutil

from firedrill.server.hosting.sandbox import PYTHON, Sandbox, environment
from firedrill.server.settings import Settings
from firedrill.server.worker import protocol as p
from firedrill.source.store import build_folder

STARTING_S = 5
MAX_PROCESSES = 64
MAX_THREADS = 2048  # only in a sandbox, as elsewhere the kernel would count all of the user's

_ROOT_IN_SANDBOX = Path("/project")
_decode_progress = msgspec.json.Decoder(p.Progress).decode


class ProcessLostError(Exception):
    """It died, hung or spoke nonsense. `worth_retrying` unless it hung."""

    def __init__(self, cause: str, *, worth_retrying: bool) -> None:
        super().__init__(cause)
        self.worth_retrying = worth_retrying


class LogPosition(NamedTuple):
    """How much of a run's log a worker has applied."""

    inputs: int = 0
    bytes: int = 0


class WorkerProcess:
    def __init__(self, root: Path, build_hash: str, settings: Settings, sandbox: Sandbox | None) -> None:
        """The sandbox dies with the thread that starts it, so that thread must last."""
        self.positions: dict[str, LogPosition] = {}
        self.users = 0
        self.used_at = time.monotonic()
        self._settings = settings
        self._idle_links: list[socket.socket] = []
        self._stopping = threading.Lock()
        self._cause = ""
        self._control, theirs = socket.socketpair()
        with theirs:
            seen_root = _ROOT_IN_SANDBOX if sandbox else root
            limits = (settings.worker_bytes, MAX_THREADS if sandbox else 0, settings.handler_limit_s)
            given = (theirs.fileno(), seen_root, build_hash, *limits)
            command = [*PYTHON, "-m", "firedrill.server.worker", *map(str, given)]
            if sandbox:
                command = sandbox.around(command, {build_folder(root, build_hash): build_folder(seen_root, build_hash)})
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command,
                env=environment(),
                cwd="/",
                stdin=quiet,
                stdout=quiet,
                stderr=None if os.environ.get("FIREDRILL_DEBUG") else quiet,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def stopped(self) -> bool:
        return bool(self._cause)

    def ask(self, order: p.Order) -> p.Progress:
        link = None
        try:
            link = self._link()
            p.send(link, order)
            progress = _decode_progress(p.receive(link))
        except (OSError, ValueError, RecursionError) as error:
            hung = isinstance(error, TimeoutError)
            self.stop("it stopped answering" if hung else "it ended")
            if link:
                link.close()
            raise ProcessLostError(self._cause, worth_retrying=not hung) from None
        self._idle_links.append(link)
        return progress

    def _link(self) -> socket.socket:
        with suppress(IndexError):
            return self._idle_links.pop()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()], socket.MSG_DONTWAIT)
        ours.settimeout(self._settings.handler_limit_s * 2 + STARTING_S)
        return ours

    def enforce_limits(self) -> None:
        """The kernel caps each process. This caps them together, shared memory included."""
        with suppress(psutil.Error):
            leader = psutil.Process(self._process.pid)
            family = [leader, *leader.children(recursive=True)]
            if len(family) > MAX_PROCESSES:
                self.stop(f"it started more than {MAX_PROCESSES} processes")
            elif sum(map(_resident_bytes, family)) > self._settings.worker_bytes:
                self.stop(f"it used more than {self._settings.worker_bytes // 2**20:,} MiB")

    def stop(self, cause: str = "it was stopped") -> None:
        with self._stopping:
            if self._cause:
                return
            self._cause = cause
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, SIGKILL)  # not yet reaped, so the id is still its own
        self._process.wait()
        for link in (self._control, *self._idle_links):
            link.close()


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0
