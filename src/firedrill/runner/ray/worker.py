"""The far end: one process on some node, which runs attempts and hands back their files."""

import os
import pickle
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock, Thread
from typing import NamedTuple

from msgspec.structs import replace

from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.run import Run
from firedrill.model.signal import AbortSignal
from firedrill.model.version import __version__
from firedrill.reports.bundles.reading import Report
from firedrill.runner.context import RunContext
from firedrill.runner.local import LocalExecutor
from firedrill.runner.ray.config import WorkerConfig
from firedrill.runner.ray.files import FileSet, files_in, pack, unpack
from firedrill.source.store import open_build
from firedrill.targets.process import HeadAndTail
from firedrill.targets.python import AgentFunction
from firedrill.tools.tracebacks import summary


class AttemptFiles(NamedTuple):
    run: Run
    report: Report  # with the worker's paths
    bundle: FileSet
    world: bytes
    printed: str


class WorkerActor:
    """A Ray actor, whose methods are called on several threads."""

    def __init__(self) -> None:
        self._folder = Path(mkdtemp(prefix="firedrill-worker-", dir=os.environ.get("FIREDRILL_RAY_SCRATCH"))).resolve()
        self._cancels: dict[str, AbortSignal] = {}

    def prepare(self, shipment: WorkerConfig) -> None:
        self._output = _Output()
        try:
            self._context = _context_of(shipment, self._folder)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        self._executor = LocalExecutor(self._context)

    def execute(self, job: Job) -> AttemptFiles:
        run_id = job.identity.run_id
        attempt = self._executor.execute(job, self._cancels.setdefault(run_id, AbortSignal()))
        del self._cancels[run_id]
        directory, world_file = Path(attempt.report.directory), Path(attempt.world_file_path)
        bundle, world = pack(directory, files_in(directory)), world_file.read_bytes()
        shutil.rmtree(directory)
        world_file.unlink()
        return AttemptFiles(attempt.result, attempt.report, bundle, world, self._printed())

    def cancel(self, run_id: str, reason: str) -> None:
        self._cancels.setdefault(run_id, AbortSignal()).abort(reason)  # it may overtake its job

    def close(self) -> str:
        self._executor.close()
        self._context.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        return self._printed()

    def _printed(self) -> str:
        return self._context.secrets.mask_text(self._output.take())


def _context_of(shipment: WorkerConfig, folder: Path) -> RunContext:
    if shipment.version != __version__:
        raise UsageError(f"A node has Firedrill {__version__}, and this machine {shipment.version}. Install the same.")
    root = shipment.project if isinstance(shipment.project, Path) else folder / "project"
    if not isinstance(shipment.project, Path):
        unpack(shipment.project, root)
    sys.path[:0] = [str(root / path) for path in shipment.import_paths]
    (root / shipment.working_directory).mkdir(parents=True, exist_ok=True)
    os.chdir(root / shipment.working_directory)
    _export(shipment.variables)
    folders = {"run_directory": folder / "runs", "report_directory": folder / "reports"}
    options = replace(shipment.options, agent=_loaded(shipment.agent), **folders)
    context = RunContext(open_build(root, shipment.build_hash), options)
    context.secrets.add(*shipment.secrets)
    context.storage.prepare()
    return context


def _export(variables: Mapping[str, str | None]) -> None:
    """A node's own value must not stand in for one that the caller has not set."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _loaded(agent: bytes) -> AgentFunction | None:
    try:
        return pickle.loads(agent)  # type: ignore[no-any-return]
    except Exception as error:
        message = (
            f"A worker cannot load the agent: {summary(error)}. Put what it imports in the project, or on each node."
        )
        raise FiredrillError("framework.WORKER_FAILED", message) from None


class _Output:
    """Takes over stdout and stderr, which Ray would write to its logs with any secret in them."""

    def __init__(self) -> None:
        self._text, self._lock = HeadAndTail(), Lock()
        source, sink = os.pipe()
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        sys.stdout = sys.stderr = os.fdopen(sink, "w", buffering=1, errors="backslashreplace")
        Thread(target=self._read, args=[source], daemon=True).start()

    def _read(self, source: int) -> None:
        with os.fdopen(source, "rb") as pipe:
            while line := pipe.readline(1 << 20):  # whole lines, so that `take` cuts no secret in two
                with self._lock:
                    self._text.add(line)

    def take(self) -> str:
        with self._lock:
            taken, self._text = self._text, HeadAndTail()
        return taken.text()
