"""Running a job to its end although its worker may be lost: what is recorded, what runs again, and what is blamed."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from msgspec.structs import replace

from firedrill.episode.attempt import Attempt, Job, Sealed
from firedrill.episode.review import risky_calls
from firedrill.model.errors import WORKER_LOST, problem
from firedrill.model.run import Remark
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.runner.context import RunContext
from firedrill.runner.job import Executor, new_id
from firedrill.targets.errors import LoopStuck

MAX_LOSSES = 3  # of one job; more suggests that it is what ends its workers


class WorkerLost(Exception):
    """An executor raises this in each attempt that was under way in a worker when that ended.

    `suspects` counts those attempts if one of them must have caused it, and is 0 if the cause may lie outside.
    """

    def __init__(self, cause: str, suspects: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.suspects = suspects
        self.has_culprit = False
        self._unresolved = suspects
        self._has_last = False
        self._changed = Condition()

    def __reduce__(self) -> tuple[object, ...]:
        return WorkerLost, (self.cause, self.suspects)

    @contextmanager
    def resolving(self) -> Iterator[None]:
        """Mark the block in which one suspect deals with the loss."""
        try:
            yield
        finally:
            with self._changed:
                self._unresolved -= 1
                self._changed.notify_all()

    def falls_to_caller(self) -> bool:
        """Hold one suspect back until the others have run again, and tell it whether none of them was the culprit."""
        with self._changed:
            if self._has_last or not self.suspects:
                return False
            self._has_last = True
            self._changed.wait_for(lambda: self._unresolved == 1)
            return not self.has_culprit


def run_job(context: RunContext, executor: Executor, job: Job, cancel: AbortSignal) -> AttemptResult:
    """Execute a job, and again in a worker to itself if it is lost through no known fault of its own.

    A job that runs again gets new ids, so read `job.identity` afterwards.
    """
    forget = context.overspent.on_abort(lambda: cancel.abort(context.overspent.reason))
    try:
        attempt = _run_job(context, executor, job, cancel)
    finally:
        forget()
    context.command_limit.add(attempt.run.model_usage, cancel)
    return attempt.made_from(context.build)


def _run_job(context: RunContext, executor: Executor, job: Job, cancel: AbortSignal) -> AttemptResult:
    try:
        return executor.execute(job, cancel)
    except WorkerLost as error:
        loss = error
    except LoopStuck as error:
        loss = WorkerLost(str(error))
    with loss.resolving():
        saved = context.storage.find(job.identity.run_id)
        if saved is not None:
            return saved
        return _recover(context, executor, job, cancel, loss)


def _recover(context: RunContext, executor: Executor, job: Job, cancel: AbortSignal, loss: WorkerLost) -> AttemptResult:
    sealed = context.storage.salvage(context.build, job.identity.run_id) or _without_evidence(context, job)
    job.losses += 1
    if cancel.aborted:
        sealed.run.reason = cancel.message
        return context.storage.save(sealed, context.tools, {})
    if loss.suspects == 1:
        return _save_as_lost(context, sealed, loss.cause)
    if job.losses == MAX_LOSSES:
        advice = "Does the agent end its process or use up its memory?"
        return _save_as_lost(context, sealed, f"{loss.cause} The attempt was lost {MAX_LOSSES} times. {advice}")

    if not loss.suspects:  # a kill looks the same from outside and from the agent, which may do it only after harm
        job.lost_calls = list((Counter(job.lost_calls) | Counter(risky_calls(sealed.entries))).elements())
    job.identity = replace(job.identity, run_id=new_id("run"), world_instance_id=new_id("world"))
    sealed.run.identity = replace(sealed.run.identity, purpose="lost")
    lost = _save_as_lost(context, sealed, f"{loss.cause} It was run again as {job.identity.run_id}.")
    _warn(lost)
    if loss.falls_to_caller():  # else an agent that ends its process only now and then would pass
        message = (
            f"{loss.cause} {loss.suspects:,} attempts shared it, and none did that again when alone, so the last of "
            f"them cannot pass. Its first try is {lost.run.identity.run_id}. --concurrency 1 finds the culprit."
        )
        job.doubts = [Remark(WORKER_LOST, message)]
    result = _run_job(context, executor, job, cancel)
    if result.run.error and result.run.error.code == WORKER_LOST:
        loss.has_culprit = True
    return result


def _without_evidence(context: RunContext, job: Job) -> Sealed:
    """Seal an empty attempt, in place of one that never started or whose journal is on another machine."""
    return Attempt(context.build, job, context.secrets).seal()


def _save_as_lost(context: RunContext, sealed: Sealed, message: str) -> AttemptResult:
    run = sealed.run
    run.status = "runner_failed"
    run.reason = None
    run.error = problem(WORKER_LOST, message)
    return context.storage.save(sealed, context.tools, {})


def _warn(lost: AttemptResult) -> None:
    identity = lost.run.identity
    message = "Trial %d of %s was lost, and will run again. Report: %s"
    logging.getLogger("firedrill").warning(message, identity.trial, identity.drill_id, lost.report.files.html)
