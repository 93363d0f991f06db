"""This is a replica's pool of workers. Each serves one build of one project, so a Tool meets no other's runs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from firedrill.server.hosting.builds import BuildStore
from firedrill.server.hosting.process import WorkerProcess
from firedrill.server.hosting.sandbox import Sandbox
from firedrill.server.messages import ApiError
from firedrill.server.settings import Settings

IDLE_S = 120


class ToolWorkers:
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
                self._make_room()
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

    def _make_room(self) -> None:
        """Stop an idle worker if the pool is full. Its runs are rebuilt from their logs when next needed."""
        self._workers = {key: worker for key, worker in self._workers.items() if not worker.stopped}
        if len(self._workers) >= self._settings.max_workers:
            idle = [worker for worker in self._workers.values() if not worker.users]
            if not idle:
                raise ApiError(503, "BUSY", "Every worker is busy. Try again shortly.")
            min(idle, key=lambda worker: (bool(worker.positions), worker.used_at)).stop()
