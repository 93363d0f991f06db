"""Drills that the inspector was asked to run, one order at a time."""

import threading
from asyncio import AbstractEventLoop
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from firedrill.episode import attempt as runner
from firedrill.model.errors import FiredrillError, not_found
from firedrill.model.evidence import Entry
from firedrill.model.run import Identity
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import TrialResult
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.session import Progress, Session
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.targets.python import AgentFunction

MAX_REMEMBERED = 20
STOP_WAIT_S = 10


@dataclass(frozen=True)
class RunRequest:
    build: Build
    drill: str | None  # None: all of them
    trials: int | None = None
    seed: str | None = None

    @property
    def drills(self) -> list[str]:
        return [self.drill] if self.drill else list(self.build.drills)

    @property
    def external_targets(self) -> list[str]:
        """Those that the drills use, for the agent or for the user of a conversation."""
        drills = (self.build.drills[name] for name in self.drills)
        used = {name for drill in drills for name in (drill.target_id, drill.user and drill.user.target_id) if name}
        return sorted(name for name in used if self.build.targets[name].kind == "external")


class Job(Progress):
    def __init__(self, number: int, order: RunRequest, options: RunOptions, loop: AbstractEventLoop | None) -> None:
        self.number, self.order, self.title = number, order, order.drill or "All drills"
        self.label, self.error = "running", ""
        self.counts: Mapping[str, int] = {}  # of the trials that have ended, by verdict
        self._counting = threading.Lock()
        self._activity: tuple[Identity | None, list[Entry]] = (None, [])
        self._session = Session(order.build, options, AbortSignal(), loop)
        self.command_id, self.trial_count = self._session.id, self._session.trial_count
        self._thread = threading.Thread(target=self._run, name=f"firedrill-inspector-job-{number}", daemon=True)
        self._thread.start()

    def activity(self) -> tuple[Identity | None, list[Entry]]:
        """The attempt that last did something, and its journal so far."""
        identity, entries = self._activity
        return identity, entries.copy()

    def cancel(self) -> None:
        self._session.signal.abort("The run was stopped from the inspector.")
        self._thread.join(STOP_WAIT_S)

    def trial_ended(self, drill: Drill, trial: TrialResult) -> None:
        with self._counting:
            self.counts = dict(Counter(self.counts) + Counter([trial.verdict]))

    def _see(self, attempt: runner.Job, transaction: Sequence[Entry]) -> None:
        if self._activity[0] is not attempt.identity:
            self._activity = (attempt.identity, [])
        self._activity[1].extend(transaction)

    def _run(self) -> None:
        try:
            result = self._session.run(lambda context: LocalExecutor(context, self._see), self)
            self.label = "cancelled" if result.cancelled else result.verdict
        except Exception as error:  # nothing else would tell the reader, who is watching this job's page
            self.error, self.label = str(error), "inconclusive"


class Jobs:
    def __init__(self, runs: Path, reports: Path, agent: AgentFunction | None) -> None:
        self._directories = {"run_directory": runs, "report_directory": reports}
        self._agent = agent
        self.loop: AbstractEventLoop | None = None  # where an async agent belongs, if its owner has one
        self._jobs: list[Job] = []
        self._starting = threading.Lock()

    @property
    def running(self) -> Job | None:
        return next((job for job in self._jobs[-1:] if job.label == "running"), None)

    def obstacle(self, order: RunRequest) -> str | None:
        """Why it cannot start here."""
        if self._agent or not order.external_targets:
            return None
        return (
            f'This cannot start here: the target "{order.external_targets[0]}" is external, so its agent lives in your '
            "own code. Use run_drills(agent=...), or open the inspector with start_inspector(root, agent=...)."
        )

    def start(self, order: RunRequest) -> Job:
        if obstacle := self.obstacle(order):
            raise FiredrillError("framework.AGENT_REQUIRED", obstacle)
        given = {"drill": order.drill, "trials": order.trials, "seed": order.seed}
        options = RunOptions.of(
            {**given, **self._directories, "agent": self._agent if order.external_targets else None}
        )
        with self._starting:
            if running := self.running:
                raise FiredrillError("framework.BUSY", f"{running.title} is still running. Wait, or cancel it first.")
            job = Job(self._jobs[-1].number + 1 if self._jobs else 1, order, options, self.loop)
            self._jobs = [*self._jobs, job][-MAX_REMEMBERED:]
        return job

    def get(self, number: int) -> Job:
        jobs = {job.number: job for job in self._jobs}
        if number not in jobs:
            raise not_found("job", str(number), map(str, jobs))
        return jobs[number]
