"""This module runs a replica's worker processes, and trusts nothing that they send."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from signal import SIGKILL
from subprocess import DEVNULL, Popen
from typing import NamedTuple

import msgspec
import psutil

from firedrill.server.hosting.builds import BuildStore
from firedrill.server.hosting.sandbox import PYTHON, Sandbox, environment
from firedrill.server.messages import ApiError
from firedrill.server.settings import Settings
from firedrill.server.worker import protocol as p
from firedrill.source.store import build_folder

STARTING_S = 5
IDLE_S = 120
MAX_PROCESSES = 64
MAX_THREADS = 2048  # only in a sandbox, as elsewhere the kernel would count all of the user's

_ROOT_IN_SANDBOX = Path("/project")
_decode_reply = msgspec.json.Decoder(p.WorkerReply).decode


class ProcessLostError(Exception):
    """A worker died, hung or sent a malformed reply. It is `worth_retrying` unless it hung."""

    def __init__(self, cause: str, *, worth_retrying: bool) -> None:
        super().__init__(cause)
        self.worth_retrying = worth_retrying


class LogPosition(NamedTuple):
    """Says how much of a run's log a worker has applied."""

    inputs: int = 0
    bytes: int = 0


class WorkerProcess:
    """Runs one build's Tools. Its sandbox dies with the thread that starts it, so that thread must last."""

    def __init__(self, root: Path, build_hash: str, settings: Settings, sandbox: Sandbox | None) -> None:
        self.positions: dict[str, LogPosition] = {}
        self.users = 0
        self.used_at = time.monotonic()
        self._settings = settings
        self._idle_sockets: list[socket.socket] = []
        self._stopping = threading.Lock()
        self._cause = ""
        self._control, theirs = socket.socketpair()
        with theirs:
            seen_root = _ROOT_IN_SANDBOX if sandbox else root
            max_threads = MAX_THREADS if sandbox else 0
            limits = (settings.worker_bytes, max_threads, settings.handler_limit_s)
            given = (theirs.fileno(), seen_root, build_hash, *limits)
            command = [*PYTHON, "-m", "firedrill.server.worker", *map(str, given)]
            if sandbox:
                command = sandbox.wrap(command, {build_folder(root, build_hash): build_folder(seen_root, build_hash)})
            self._process = Popen(
                command,
                env=environment(),
                cwd="/",
                stdin=DEVNULL,
                stdout=DEVNULL,
                stderr=None if os.environ.get("FIREDRILL_DEBUG") else DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def stopped(self) -> bool:
        return bool(self._cause)

    def ask(self, request: p.WorkerRequest) -> p.WorkerReply:
        connection = None
        try:
            connection = self._socket()
            p.send(connection, request)
            reply = _decode_reply(p.receive(connection))
        except (OSError, ValueError, RecursionError) as error:
            hung = isinstance(error, TimeoutError)
            self.stop("it stopped answering" if hung else "it ended")
            if connection:
                connection.close()
            raise ProcessLostError(self._cause, worth_retrying=not hung) from None
        self._idle_sockets.append(connection)
        return reply

    def _socket(self) -> socket.socket:
        with suppress(IndexError):
            return self._idle_sockets.pop()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()], socket.MSG_DONTWAIT)
        ours.settimeout(self._settings.handler_limit_s * 2 + STARTING_S)
        return ours

    def enforce_limits(self) -> None:
        """Stop the worker if its processes together exceed a limit. The kernel caps only each one alone."""
        with suppress(psutil.Error):
            leader = psutil.Process(self._process.pid)
            processes = [leader, *leader.children(recursive=True)]
            if len(processes) > MAX_PROCESSES:
                self.stop(f"it started more than {MAX_PROCESSES} processes")
            elif sum(map(_resident_bytes, processes)) > self._settings.worker_bytes:
                self.stop(f"it used more than {self._settings.worker_bytes // 2**20:,} MiB")

    def stop(self, cause: str = "it was stopped") -> None:
        with self._stopping:
            if self._cause:
                return
            self._cause = cause
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, SIGKILL)  # not yet reaped, so the id is still its own
        self._process.wait()
        for connection in (self._control, *self._idle_sockets):
            connection.close()


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


class ToolWorkers:
    """Keeps the pool of workers. Each serves one build of one project, so a Tool meets no other's runs."""

    def __init__(self, settings: Settings, builds: BuildStore, sandbox: Sandbox | None) -> None:
        self._settings = settings
        self._builds = builds
        self._sandbox = sandbox
        self._workers: dict[tuple[str, str], WorkerProcess] = {}
        self._lock = threading.Lock()

    @contextmanager
    def using(self, project: str, build_hash: str) -> Iterator[WorkerProcess]:
        with self._lock:
            worker = self._workers.get((project, build_hash))
            if worker is None or worker.stopped:
                self._make_room(project)
                root = self._builds.root(project)
                worker = self._workers[project, build_hash] = WorkerProcess(
                    root, build_hash, self._settings, self._sandbox
                )
            worker.users += 1
        try:
            yield worker
        finally:
            with self._lock:
                worker.users -= 1
                worker.used_at = time.monotonic()

    def alive(self) -> list[WorkerProcess]:
        return [worker for worker in list(self._workers.values()) if not worker.stopped]

    def supervise(self) -> None:
        """Enforce the limits, and stop idle workers."""
        for worker in self.alive():
            worker.enforce_limits()
            with self._lock:
                if not (worker.users or worker.positions) and time.monotonic() - worker.used_at > IDLE_S:
                    worker.stop()

    def close(self) -> None:
        for worker in self.alive():
            worker.stop()

    def _make_room(self, project: str) -> None:
        """Stop idle workers while the pool is full. Their runs are rebuilt from their logs when next needed.

        If all are busy, a project that has none still gets one, so that no other project can shut it out.
        """
        self._workers = {key: worker for key, worker in self._workers.items() if not worker.stopped}
        while len(self._workers) >= self._settings.max_workers:
            idle = [key for key, worker in self._workers.items() if not worker.users]
            if not idle:
                if any(owner == project for owner, _ in self._workers):
                    raise ApiError(503, "BUSY", "Every worker is busy. Try again shortly.")
                return
            least_needed = min(idle, key=lambda key: (bool(self._workers[key].positions), self._workers[key].used_at))
            self._workers.pop(least_needed).stop()
