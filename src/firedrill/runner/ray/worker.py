"""The Ray actor: a process on some node, which runs attempts and hands back their files."""

import io
import os
import pickle
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from tempfile import mkdtemp
from typing import NamedTuple

from msgspec.structs import replace

from firedrill.edge.models.placeholders import placeholders
from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.replies import RecordedReplies
from firedrill.model.run import Run
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.model.usage import ModelUsage
from firedrill.model.version import __version__
from firedrill.runner.context import RunContext
from firedrill.runner.local import LocalExecutor
from firedrill.runner.losses import WorkerLost
from firedrill.runner.ray.config import WorkerConfig
from firedrill.runner.ray.files import FileSet, files_in, pack, unpack
from firedrill.runner.replies import take_replies
from firedrill.runner.stray_output import StrayOutput
from firedrill.source.store import open_build
from firedrill.targets.errors import LoopStuck
from firedrill.targets.python import AgentFunction
from firedrill.tools.tracebacks import summary


class AttemptFiles(NamedTuple):
    """An attempt that has ended, on its way to the caller's machine."""

    run: Run
    bundle: FileSet
    world: bytes
    replies: RecordedReplies | None
    printed: str


class WorkerActor:
    """Runs attempts in folders of its own. Ray calls its methods on several threads."""

    def __init__(self) -> None:
        self._folder = Path(mkdtemp(prefix="firedrill-worker-", dir=os.environ.get("FIREDRILL_RAY_SCRATCH"))).resolve()
        self._cancels: dict[str, AbortSignal] = {}
        self._spent: SimpleQueue[ModelUsage] = SimpleQueue()

    def prepare(self, config: WorkerConfig, variables: Mapping[str, str]) -> None:
        config.variables.update(variables)
        secrets = Secrets.of_environment(os.environ)
        self._output = _HeldOutput()
        StrayOutput(self._output, secrets).take_over()  # else Ray would write it to its logs, with any secret
        try:
            self._context = _context_of(config, self._folder)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        secrets.add(*self._context.secrets.values)
        self._context.process_limit.forward = self._spent.put
        self._executor = LocalExecutor(self._context)

    def execute(self, job: Job) -> AttemptFiles:
        run_id = job.identity.run_id
        try:
            attempt = self._executor.execute(job, self._cancels.setdefault(run_id, AbortSignal()))
        except LoopStuck as error:  # Ray passes on only an Exception
            raise WorkerLost(str(error)) from None
        del self._cancels[run_id]
        directory = Path(attempt.report.directory)
        world_file = Path(attempt.world_file_path)
        bundle = pack(directory, files_in(directory))
        world = world_file.read_bytes()
        shutil.rmtree(directory)
        world_file.unlink()
        replies = take_replies(self._context.storage, attempt)
        return AttemptFiles(attempt.run, bundle, world, replies, self._output.take())

    def next_spending(self) -> ModelUsage:
        """Wait for a model call to end, and return what it took."""
        return self._spent.get()

    def cancel(self, run_id: str, reason: str) -> None:
        self._cancels.setdefault(run_id, AbortSignal()).abort(reason)  # it may overtake its job

    def close(self) -> str:
        self._executor.close()
        self._context.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        return self._output.take()


class _HeldOutput(io.StringIO):
    """Holds what was printed until it can be sent."""

    def __init__(self) -> None:
        super().__init__()
        self._taken = 0

    def take(self) -> str:
        text = self.getvalue()
        start, self._taken = self._taken, len(text)
        return text[start:]


def _context_of(config: WorkerConfig, folder: Path) -> RunContext:
    if config.version != __version__:
        raise UsageError(f"A node has Firedrill {__version__}, and this machine {config.version}. Install the same.")
    root = config.project if isinstance(config.project, Path) else folder / "project"
    if not isinstance(config.project, Path):
        unpack(config.project, root)
    sys.path[:0] = [str(root / path) for path in config.import_paths]
    (root / config.working_directory).mkdir(parents=True, exist_ok=True)
    os.chdir(root / config.working_directory)
    _export(config.variables)
    _export(placeholders(config.options.model, os.environ))
    folders = {"run_directory": folder / "runs", "report_directory": folder / "reports"}
    options = replace(config.options, agent=_loaded(config.agent), **folders)
    context = RunContext(open_build(root, config.build_hash), options)
    context.secrets.add(*config.secrets)
    context.storage.prepare()
    return context


def _export(variables: Mapping[str, str | None]) -> None:
    """Set the variables, and unset those that are None, so that no value of the node's stands in for them."""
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
