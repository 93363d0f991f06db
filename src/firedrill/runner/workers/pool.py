"""A command's workers, on this machine or on a cluster: starting them, placing jobs, and replacing them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from threading import Condition
from typing import Protocol, TypeAlias

from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError
from firedrill.model.run import Run
from firedrill.model.signal import AbortSignal, wait_for
from firedrill.model.threads import start_thread
from firedrill.reports.results import AttemptResult
from firedrill.runner.losses import WorkerLost
from firedrill.source.build import Build
from firedrill.source.drill import MAX_CONCURRENCY

START_S = 300  # for a first worker; an autoscaler may have to start a machine
CANCEL_S = 5
FAILED_STARTS = 3  # in a row, beyond the loss of every worker
MAX_EXTRA_WORKERS = 8  # for jobs that each run alone

_Variables: TypeAlias = frozenset[tuple[str, str]]


class Worker(Protocol):
    """One process that runs attempts, many at once. Its futures fail with WorkerLost if it ends first."""

    started: Future[None]

    @property
    def is_lost(self) -> bool: ...

    def submit(self, job: Job) -> Future[AttemptResult]: ...

    def cancel(self, run_id: str, reason: str) -> None: ...

    def kill(self) -> None: ...

    def close(self) -> None:
        """Let the process exit, and kill it if that takes long."""


class _Slot:
    """A worker, and what the pool has given it."""

    def __init__(self, worker: Worker, variables: _Variables) -> None:
        self.worker = worker
        self.variables = variables
        self.is_ready = False
        self.is_reserved = False
        self.jobs = 0


class WorkerPool:
    """An executor over at most `size` workers, each with at most `jobs_each` attempts. They start as work arrives.

    A worker is started with the variables that its first job's Python modules need, and takes only jobs that agree.
    """

    def __init__(
        self, build: Build, start: Callable[[dict[str, str]], Worker], size: int, jobs_each: int = MAX_CONCURRENCY
    ) -> None:
        self._build = build
        self._start = start
        self._size = size
        self._jobs_each = jobs_each
        self._slots: list[_Slot] = []  # those that take new jobs
        self._closing: list[Future[None]] = []
        self._demand: Counter[_Variables] = Counter()
        self._demand_alone = 0
        self._failed_starts = 0
        self._error: BaseException | None = None
        self._changed = Condition()

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        variables = frozenset(self._build.process_variables(job.identity.drill_id).items())
        with self._placed(variables, cancel, alone=job.losses > 0 or job.needs_process) as slot:
            result = _result_of(slot.worker, job, cancel)
            if _may_have_left_stuck_code(result.run):
                self._retire(slot)
            return result

    def close(self) -> None:
        for slot in list(self._slots):
            self._retire(slot)
        wait(self._closing)

    @contextmanager
    def _placed(self, variables: _Variables, cancel: AbortSignal, *, alone: bool) -> Iterator[_Slot]:
        slot = None
        try:
            with self._changed:
                self._demand[variables] += 1
                self._demand_alone += alone
                slot = self._wait_for_room(variables, cancel, alone)
                slot.jobs += 1
                slot.is_reserved = alone
            yield slot
        finally:
            with self._changed:
                self._demand[variables] -= 1
                self._demand_alone -= alone
                if slot:
                    slot.jobs -= 1
                    slot.is_reserved = False
                    self._close_if_done(slot)
                self._changed.notify()

    def _wait_for_room(self, variables: _Variables, cancel: AbortSignal, alone: bool) -> _Slot:
        deadline = time.monotonic() + START_S
        while not cancel.aborted:
            if self._error:
                raise self._error
            self._replenish(variables)
            ready = [slot for slot in self._slots if slot.is_ready]
            room = 1 if alone else self._jobs_each
            fitting = [slot for slot in ready if slot.variables == variables]
            if free := [slot for slot in fitting if slot.jobs < room and not slot.is_reserved]:
                return min(free, key=lambda slot: slot.jobs)
            if ready:
                deadline = time.monotonic() + START_S
            elif time.monotonic() > deadline:
                message = f"The cluster had no free CPU for {START_S} s. `ray status` shows what uses them."
                raise FiredrillError("framework.CLUSTER_UNAVAILABLE", message)
            self._changed.wait(0.2)
        raise WorkerLost("It was cancelled before a worker was free.")

    def _replenish(self, variables: _Variables) -> None:
        for slot in [slot for slot in self._slots if slot.worker.is_lost]:
            self._retire(slot)
        wanted = min(self._demand[variables], self._size + min(self._demand_alone, MAX_EXTRA_WORKERS))
        missing = wanted - sum(slot.variables == variables for slot in self._slots)
        for slot in [slot for slot in self._slots if not self._demand[slot.variables]]:
            if len(self._slots) + missing > self._size:  # it has other variables, and makes way
                self._retire(slot)
        for _ in range(missing):
            slot = _Slot(self._start(dict(variables)), variables)
            self._slots.append(slot)
            slot.worker.started.add_done_callback(partial(self._admit, slot))

    def _admit(self, slot: _Slot, started: Future[None]) -> None:
        with self._changed:
            error = started.exception()
            slot.is_ready = error is None
            self._failed_starts = self._failed_starts + 1 if error else 0
            if error and not isinstance(error, WorkerLost):
                self._error = error
            elif self._failed_starts >= self._size + FAILED_STARTS:
                self._error = FiredrillError("framework.WORKER_FAILED", f"No worker could start. {error}")
            self._changed.notify_all()

    def _retire(self, slot: _Slot) -> None:
        """Give a worker no more jobs, and close it once those that it has are done."""
        with self._changed:
            if slot in self._slots:
                self._slots.remove(slot)
                self._close_if_done(slot)

    def _close_if_done(self, slot: _Slot) -> None:
        if not slot.jobs and slot not in self._slots:
            self._closing.append(start_thread(slot.worker.close))


def _result_of(worker: Worker, job: Job, cancel: AbortSignal) -> AttemptResult:
    outcome = worker.submit(job)
    wait_for(outcome, cancel)
    if not outcome.done():
        worker.cancel(job.identity.run_id, cancel.message)
        if not wait([outcome], CANCEL_S).done:
            worker.kill()
    return outcome.result()


def _may_have_left_stuck_code(run: Run) -> bool:
    """Return whether a thread may have been given up on.

    It may hold a lock or fill a thread pool, and so fail the attempts after it.
    """
    return run.status == "runner_failed" or any(step.target_result.status == "timed_out" for step in run.interactions)
