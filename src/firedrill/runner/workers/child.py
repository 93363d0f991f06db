"""The main program of a worker process on this machine."""

import faulthandler
import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock
from typing import NamedTuple, NoReturn

import msgspec

from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import Entry
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread
from firedrill.reports.render import offline
from firedrill.runner.concurrency import allow_open_files
from firedrill.runner.context import RunContext
from firedrill.runner.job import Executor
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.stray_output import StrayOutput, duplicate
from firedrill.source.build import Content, Notes
from firedrill.source.drill import MAX_CONCURRENCY
from firedrill.source.store import open_build
from firedrill.targets.errors import LoopStuck

HEARTBEAT_S = 0.25
MAX_SWITCH_INTERVAL_S = 0.1
DUMP_STACKS = signal.SIGUSR2

# What a first attempt is likely to need, and would otherwise wait for.
_PREPARATIONS: tuple[Callable[[], object], ...] = (
    partial(msgspec.json.Decoder, tuple[Content, Notes]),
    offline,
    partial(import_module, "firedrill.tools.python.program"),
    partial(import_module, "firedrill.bindings.http.site"),
    partial(import_module, "firedrill.bindings.http.wire"),
    partial(import_module, "firedrill.bindings.http.listener"),
    partial(import_module, "firedrill.targets.command"),
    partial(import_module, "firedrill.edge.proxy"),
    partial(import_module, "firedrill.tools.typed.tool"),
    partial(import_module, "firedrill.checks.python.evaluation"),
)


class Assignment(NamedTuple):
    """What a worker is to serve, which it gets before any job."""

    root: Path
    build_hash: str
    options: RunOptions
    executor_of: Callable[[RunContext], Executor]
    reports_activity: bool
    has_python_agent: bool
    variables: Mapping[str, str] = {}  # set before any of the project's code is imported
    mark: str = ""  # an inherited variable, by which the supervisor finds what such an agent leaves running


class Channel:
    """One end of the connection between a worker and its supervisor. Messages are tuples that start with their kind."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._sending = Lock()

    def send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # whoever receives will notice that the other end is gone
            self.connection.send(message)


def main() -> NoReturn:
    """Serve the supervisor that is connected to stdin. Should this process crash, its stacks go to stdout."""
    channel = Channel(Connection(os.dup(0)))
    stacks = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that input() fails at once
    os.dup2(2, 1)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGTTIN, signal.SIGTTOU):  # else a prompt on the terminal would suspend every attempt
        signal.signal(number, signal.SIG_IGN)
    faulthandler.enable(stacks)
    faulthandler.register(DUMP_STACKS, stacks, chain=True)
    gc.set_threshold(200_000)  # a journal is many objects and no garbage
    with suppress(EOFError, ConnectionError):  # the supervisor had no use for this worker, or is gone
        assignment = _prepare_until_assigned(channel.connection)
        # This spares the last collection our own objects. Frozen later, the agent's would not flush their files.
        gc.freeze()
        _Service(channel, assignment).serve()
        if assignment.has_python_agent:  # which may have exit hooks to run, and files to flush
            sys.exit()
    os._exit(0)


def _prepare_until_assigned(connection: Connection) -> Assignment:
    """Do what a first attempt would wait for, while the supervisor is still compiling the project."""
    preparations = list(_PREPARATIONS)
    while True:
        while preparations and not connection.poll():
            preparations.pop(0)()
        match connection.recv():
            case "import", module:
                with suppress(ImportError):  # the supervisor will say why
                    import_module(module)
            case (Assignment() as assignment,):
                return assignment


class _Service:
    """Runs the jobs that arrive, each on a thread."""

    def __init__(self, channel: Channel, assignment: Assignment) -> None:
        os.environ.update(assignment.variables, FIREDRILL_COMMAND=assignment.mark)
        self._channel = channel
        self._assignment = assignment
        self._cancels: dict[str, AbortSignal] = {}
        self._secrets = Secrets.of_environment(os.environ)
        self._output = StrayOutput(duplicate(sys.stderr), self._secrets)
        self._output.take_over()
        start_thread(self._beat)

    def serve(self) -> None:
        try:
            context = self._open_context()
            executor = self._open_executor(context)
        except Exception as error:
            self._channel.send("refused", "", _portable(error))
            return
        threads = ThreadPoolExecutor(MAX_CONCURRENCY, "firedrill-attempt")
        while True:
            match self._channel.connection.recv():
                case "job", job:
                    self._cancels[job.identity.run_id] = AbortSignal()
                    _make_room(len(self._cancels))
                    threads.submit(self._execute, executor, job)
                case "cancel", run_id, reason:
                    self._cancels.get(run_id, AbortSignal()).abort(reason)
                case _:
                    break
        executor.close()
        context.close()
        self._output.drain()

    def _open_context(self) -> RunContext:
        root, build_hash, options, *_ = self._assignment
        context = RunContext(open_build(root, build_hash), options)
        context.process_limit.forward = partial(self._channel.send, "spent", "")
        self._secrets.add(*context.secrets.values)
        return context

    def _open_executor(self, context: RunContext) -> Executor:
        if self._assignment.reports_activity:
            return LocalExecutor(context, self._report_activity)
        return self._assignment.executor_of(context)

    def _execute(self, executor: Executor, job: Job) -> None:
        run_id = job.identity.run_id
        try:
            self._channel.send("result", run_id, executor.execute(job, self._cancels[run_id]))
        except BaseException as error:
            self._channel.send("error", run_id, _portable(error))
        del self._cancels[run_id]

    def _report_activity(self, job: Job, transaction: Sequence[Entry]) -> None:
        self._channel.send("activity", job.identity.run_id, transaction)

    def _beat(self) -> None:
        """Show that Python code can still run here, which it cannot while a call in C holds the GIL."""
        while True:
            time.sleep(HEARTBEAT_S)
            self._channel.send("alive")


def _make_room(attempts: int) -> None:
    allow_open_files(attempts)
    # Each thread that waits for the GIL wakes once in every switch interval, which for hundreds outweighs their work.
    sys.setswitchinterval(min(max(attempts / 5000, 0.005), MAX_SWITCH_INTERVAL_S))


def _portable(error: BaseException) -> BaseException:
    """Return an error that survives pickling."""
    if isinstance(error, FiredrillError | OSError | LoopStuck):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))
