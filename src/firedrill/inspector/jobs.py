"""Run the drills that the inspector is asked to, one request at a time."""

import threading
from asyncio import AbstractEventLoop
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firedrill.bindings.receivers import Receiver
from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, not_found
from firedrill.model.evidence import Entry
from firedrill.model.run import Identity
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult, TrialResult
from firedrill.runner.context import RunContext
from firedrill.runner.local import Activity, LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import external_targets
from firedrill.runner.session import Progress, Session
from firedrill.runner.workers.process import process_pool
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.targets.python import AgentFunction

MAX_REMEMBERED = 20
STOP_WAIT_S = 10


@dataclass(frozen=True)
class RunRequest:
    """Says what the inspector was asked to run."""

    build: Build
    drill: str | None  # None: all of them
    trials: int | None = None
    seed: str | None = None
    is_saved_build: bool = False  # else it is today's source

    def is_same(self, other: "RunRequest") -> bool:
        mine, theirs = ((one.build.hash, one.drill, one.trials, one.seed) for one in (self, other))
        return mine == theirs

    @property
    def drills(self) -> list[str]:
        if self.drill:
            return [drill.id for drill in self.build.named(self.drill)]
        return list(self.build.drills)

    @property
    def external_targets(self) -> list[str]:
        return external_targets(self.build, (self.build.drills[name] for name in self.drills))


def receiver_ids(build: Build) -> list[str]:
    """Return the receivers that the build's Tools send callbacks to."""
    return sorted({callback.receiver_id for tool in build.manifests.values() for callback in tool.callbacks})


class _Executor:
    """Runs the agent that was passed in here, and any other in a new worker, which imports it afresh."""

    def __init__(self, context: RunContext, on_activity: Activity) -> None:
        self._build = context.build
        self._here = LocalExecutor(context, on_activity)
        self._workers = process_pool(context, on_activity=on_activity)

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        if external_targets(self._build, [self._build.drills[job.identity.drill_id]]):
            return self._here.execute(job, cancel)
        return self._workers.execute(job, cancel)

    def close(self) -> None:
        self._workers.close()


class InspectorJob(Progress):
    """Runs one request on a thread, and keeps what the pages show of it."""

    def __init__(self, number: int, request: RunRequest, options: RunOptions, loop: AbstractEventLoop | None) -> None:
        self.number = number
        self.request = request
        self.title = request.drill or "All drills"
        self.label = "running"
        self.error = ""
        self.counts: Mapping[str, int] = {}  # of the trials that have ended, by verdict
        self._counting = threading.Lock()
        self._activity: tuple[Identity | None, list[Entry]] = (None, [])
        self._session = Session(request.build, options, AbortSignal(), loop)
        self.command_id = self._session.id
        self.trial_count = self._session.trial_count
        self._thread = threading.Thread(target=self._run, name=f"firedrill-inspector-job-{number}", daemon=True)
        self._thread.start()

    def activity(self) -> tuple[Identity | None, list[Entry]]:
        """Return the attempt that last did something, and its journal so far."""
        identity, entries = self._activity
        return identity, entries.copy()

    def cancel(self) -> None:
        self._session.signal.abort("The run was stopped from the inspector.")
        self._thread.join(STOP_WAIT_S)

    def trial_ended(self, drill: Drill, trial: TrialResult) -> None:
        with self._counting:
            self.counts = dict(Counter(self.counts) + Counter([trial.verdict]))

    def _see(self, attempt: Job, transaction: Sequence[Entry]) -> None:
        if self._activity[0] is not attempt.identity:
            self._activity = (attempt.identity, [])
        self._activity[1].extend(transaction)

    def _run(self) -> None:
        try:
            result = self._session.run(lambda context: _Executor(context, self._see), self)
            self.label = "cancelled" if result.cancelled else result.verdict
        except Exception as error:  # nothing else would tell the reader, who is watching this job's page
            self.error = str(error)
            self.label = "inconclusive"


class Jobs:
    """Starts jobs, one at a time, and remembers the last few."""

    def __init__(self, runs: Path, reports: Path, agent: AgentFunction | None) -> None:
        self._directories = {"run_directory": runs, "report_directory": reports}
        self._agent = agent
        self.loop: AbstractEventLoop | None = None  # where an async agent belongs, if its owner has one
        self.receivers: dict[str, Receiver] = {}
        self._jobs: list[InspectorJob] = []
        self._starting = threading.Lock()

    @property
    def running(self) -> InspectorJob | None:
        return next((job for job in self._jobs[-1:] if job.label == "running"), None)

    def obstacle(self, request: RunRequest) -> str | None:
        """Return why the request cannot start here, if it cannot."""
        if self._agent or not request.external_targets:
            return None
        return (
            f'This cannot start here: the target "{request.external_targets[0]}" is external, so its agent lives in '
            "your own code. Use run_drills(agent=...), or open the inspector with start_inspector(root, agent=...)."
        )

    def start(self, request: RunRequest) -> InspectorJob:
        """Start a job, or return the running one if it is for the same request, as after a double click."""
        if obstacle := self.obstacle(request):
            raise FiredrillError("framework.AGENT_REQUIRED", obstacle)
        options = self._options(request)
        with self._starting:
            if running := self.running:
                if running.request.is_same(request):
                    return running
                raise FiredrillError("framework.BUSY", f"{running.title} is still running. Wait, or cancel it first.")
            number = self._jobs[-1].number + 1 if self._jobs else 1
            job = InspectorJob(number, request, options, self.loop)
            self._jobs = [*self._jobs, job][-MAX_REMEMBERED:]
        return job

    def _options(self, request: RunRequest) -> RunOptions:
        given: dict[str, Any] = {"drill": request.drill, "trials": request.trials, "seed": request.seed}
        if request.external_targets:
            given["agent"] = self._agent
        if request.is_saved_build:
            given["build_hash"] = request.build.hash
        wanted = receiver_ids(request.build)
        given["callback_receivers"] = {id: one._asdict() for id, one in self.receivers.items() if id in wanted}
        return RunOptions.of(given | self._directories)

    def get(self, number: int) -> InspectorJob:
        jobs = {job.number: job for job in self._jobs}
        if number not in jobs:
            raise not_found("job", str(number), map(str, jobs))
        return jobs[number]
