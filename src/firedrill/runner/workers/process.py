"""Starting worker processes on this machine, and supervising each."""

import gc
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from multiprocessing.connection import Pipe
from pathlib import Path
from threading import Lock
from typing import Any

from msgspec.structs import replace

from firedrill.episode.attempt import Job
from firedrill.model.threads import start_thread
from firedrill.reports.results import AttemptResult
from firedrill.runner.concurrency import cores
from firedrill.runner.context import RunContext
from firedrill.runner.job import Executor
from firedrill.runner.local import Activity, LocalExecutor
from firedrill.runner.losses import WorkerLost
from firedrill.runner.workers import child
from firedrill.runner.workers.pool import WorkerPool
from firedrill.source.store import save_build
from firedrill.source.target import ModuleTarget
from firedrill.tools.loading import built_in_listeners
from firedrill.tools.process import ProcessGroup, StrayProcesses, python_command

FROZEN_GRACE_S = 3  # past the target's timeout
EXIT_S = 2  # for the agent's exit hooks and thread pools

_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)  # as from an operator, or for want of memory


def fork_workers(concurrency: int | None) -> None:
    """Fork the workers that a command will need, which is far quicker than starting Python again.

    Call it on the main thread, before any other thread or any user's code has run. A child never returns from here.
    """
    if sys.platform != "linux":  # macOS's own libraries do not survive a fork
        return
    gc.freeze()  # else a collection in a child would copy every page that it shares with us
    for _ in range(min(concurrency or 1, cores())):
        _forked.append(_Process(fork=True))


def process_pool(
    context: RunContext,
    executor_of: Callable[[RunContext], Executor] = LocalExecutor,
    on_activity: Activity | None = None,
) -> WorkerPool:
    """Return an executor with a worker for each core. Each worker makes its own with `executor_of`."""
    build = context.build
    save_build(build)
    has_python_agent = any(isinstance(target, ModuleTarget) for target in build.targets.values())
    options = replace(context.options, agent=None, hooks=None)
    assignment = child.Assignment(
        build.root, build.hash, options, executor_of, on_activity is not None, has_python_agent
    )

    def start(variables: dict[str, str]) -> ProcessWorker:
        return ProcessWorker(context, assignment._replace(variables=variables), on_activity)

    return WorkerPool(build, start, cores())


class _Process:
    """A process that runs `child.main`, with our ends of its connection and of the pipe for its stacks."""

    def __init__(self, *, fork: bool) -> None:
        self.connection, theirs = Pipe()
        self.stacks, writer = os.pipe()
        self._group = None if fork else ProcessGroup()
        self._status: int | None = None
        streams = {0: theirs.fileno(), 1: writer}
        if self._group:
            self.pid = _spawn(streams, self._group.id)
        else:
            self.pid = self._fork(streams)
        theirs.close()
        os.close(writer)

    def _fork(self, streams: dict[int, int]) -> int:
        pid = os.fork()
        if pid == 0:
            for process in (self, *_forked):
                process.connection.close()
                os.close(process.stacks)
            for number, descriptor in streams.items():
                os.dup2(descriptor, number)
            child.main()
        return pid

    def adopt(self) -> None:
        """Move a forked process to a group that ends with us. Its guard could not exist before the last fork."""
        if not self._group:
            self._group = ProcessGroup()
            os.setpgid(self.pid, self._group.id)

    def send(self, number: int) -> None:
        if self._status is None:  # until it is reaped, its id cannot be anyone else's
            os.kill(self.pid, number)

    def status_within(self, seconds: float) -> int | None:
        """Return the exit code, or the negated signal that ended the process, or None if it still runs."""
        deadline = time.monotonic() + seconds
        while self._status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._status = os.waitstatus_to_exitcode(status)
            elif time.monotonic() < deadline:
                time.sleep(0.0005)
            else:
                break
        return self._status

    def end(self) -> str:
        """Kill the process with all that it started, and return the stacks that it had dumped."""
        assert self._group
        self.send(signal.SIGKILL)
        self._group.close()
        self.status_within(EXIT_S)
        os.set_blocking(self.stacks, False)
        with os.fdopen(self.stacks, "rb") as pipe:
            return (pipe.read() or b"").decode(errors="replace")


_forked: list[_Process] = []  # those that wait to be used


def _import_in_forked(module: str) -> None:
    """Have the waiting workers import a built-in Tool while this process does, if there is a core for that."""
    if cores() > 1:
        for process in _forked:
            child.Channel(process.connection).send("import", module)


built_in_listeners.append(_import_in_forked)


def _spawn(streams: dict[int, int], group_id: int) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in streams.items()]
    command = python_command(child.__name__)
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setpgroup=group_id)


class ProcessWorker:
    """Hands jobs to a worker process, and fails them with the cause if it ends or freezes."""

    def __init__(self, context: RunContext, assignment: child.Assignment, on_activity: Activity | None) -> None:
        self.started: Future[None] = Future()
        self.started.set_result(None)  # jobs wait in the connection
        self._context = context
        self._build = context.build
        self._on_activity = on_activity
        self._jobs: dict[str, tuple[Job, Future[AttemptResult]]] = {}
        self._ending: Exception | None = None
        self._exit_by = inf
        self._lock = Lock()
        self._process = _forked.pop() if _forked else _Process(fork=False)
        self._channel = child.Channel(self._process.connection)
        self._strays = StrayProcesses()
        mark = os.urandom(16).hex()
        self._channel.send(assignment._replace(mark=mark))
        self._process.adopt()
        if assignment.has_python_agent:
            self._strays.mark(mark)  # what such an agent starts may leave the process group
        self._supervising = start_thread(self._supervise)

    @property
    def is_lost(self) -> bool:
        return self._ending is not None

    def submit(self, job: Job) -> Future[AttemptResult]:
        outcome: Future[AttemptResult] = Future()
        with self._lock:
            if isinstance(self._ending, WorkerLost):  # this job is none of its suspects
                outcome.set_exception(WorkerLost("Its worker process had just ended."))
                return outcome
            if self._ending:
                outcome.set_exception(self._ending)
                return outcome
            self._jobs[job.identity.run_id] = job, outcome
        self._channel.send("job", job)
        return outcome

    def cancel(self, run_id: str, reason: str) -> None:
        self._channel.send("cancel", run_id, reason)

    def kill(self) -> None:
        self._process.send(signal.SIGKILL)

    def close(self) -> None:
        self._exit_by = time.monotonic() + EXIT_S
        self._channel.send("close")
        self._supervising.result()

    def _supervise(self) -> None:
        refusal = None
        try:
            cause = self._receive_until_end()
        except Exception as error:  # such as the worker's refusal to start, which no new worker would mend
            refusal = error
            cause = "failed"
        status = self._process.status_within(0)
        place = _place_in_project(self._process.end(), self._build.root)
        self._strays.end()
        may_be_outside = status is not None and -status in _OUTSIDE_SIGNALS
        with self._lock:
            suspects = 0 if may_be_outside else len(self._jobs)
            self._ending = refusal or WorkerLost(f"Its worker process {cause}{place}.", suspects)
        for _, outcome in self._jobs.values():
            outcome.set_exception(self._ending)

    def _receive_until_end(self) -> str:
        """Deal with the worker's messages, and return how it ended."""
        connection = self._process.connection
        silent_s = 0.0
        with suppress(EOFError, ConnectionError):
            while time.monotonic() < self._exit_by:
                if connection.poll(child.HEARTBEAT_S):
                    silent_s = 0
                    self._handle(*connection.recv())
                    continue
                if self._process.status_within(0) is not None:  # a process that it forked holds the connection
                    break
                silent_s += child.HEARTBEAT_S
                if silent_s > self._patience_s():
                    self._process.send(child.DUMP_STACKS)
                    self._process.status_within(child.HEARTBEAT_S)
                    return f"was stuck for {silent_s:.0f} s in one call that holds the GIL, such as a regex, and killed"
        wait_s = child.HEARTBEAT_S if self._exit_by == inf else self._exit_by - time.monotonic()
        return _ending_text(self._process.status_within(wait_s))

    def _handle(self, kind: str, run_id: str = "", content: Any = None) -> None:
        if kind == "result":
            self._jobs.pop(run_id)[1].set_result(content)
        elif kind == "error":
            self._jobs.pop(run_id)[1].set_exception(content)
        elif kind == "activity" and self._on_activity and run_id in self._jobs:
            self._on_activity(self._jobs[run_id][0], content)
        elif kind == "spent":
            self._context.process_limit.add(content, self._context.overspent)
        elif kind == "refused":
            raise content

    def _patience_s(self) -> float:
        """Return how long the worker may be silent: an agent may hold the GIL for as long as its deadline allows."""
        with self._lock:
            targets = [self._build.targets[job.identity.target_id] for job, _ in self._jobs.values()]
        timeout_s = min((target.timeout_ms / 1000 for target in targets), default=inf)
        return timeout_s + FROZEN_GRACE_S + len(targets) * child.MAX_SWITCH_INTERVAL_S


def _ending_text(status: int | None) -> str:
    if status is None:
        return "was replaced by another program, as os.exec does"
    if status >= 0:
        return f"exited with code {status}, as after os._exit or os.exec in the agent or a Tool"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _place_in_project(stacks: str, root: Path) -> str:
    """Name the innermost line of the project's code in faulthandler's dump, looking first where it crashed."""
    others, _, current = stacks.partition("Current thread")
    for name, line in re.findall(r'File "(.*)", line (\d+)', current + others):
        if Path(name).is_relative_to(root) and "site-packages" not in name:
            return f", at {Path(name).relative_to(root)}:{line}"
    return ""
