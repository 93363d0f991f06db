"""The near end: hands each attempt to a worker, and saves what comes back."""

import logging
import sys
from concurrent.futures import Future
from contextlib import ExitStack
from math import ceil
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

from msgspec.structs import replace

from firedrill.episode.attempt import Attempt, Job
from firedrill.model.errors import RuntimeUnavailableError, UsageError, problem
from firedrill.model.signal import AbortSignal
from firedrill.reports.attempt.causes import summarize
from firedrill.reports.bundles.reading import Report, SavedAttachment, read_run
from firedrill.reports.files import replace_file, staged
from firedrill.reports.results import AttemptResult
from firedrill.reports.summary.history import remember
from firedrill.runner.context import RunContext
from firedrill.runner.job import new_id
from firedrill.source.drill import MAX_CONCURRENCY
from firedrill.source.target import HttpTarget

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError:
    raise RuntimeUnavailableError(
        "The engine ray needs Ray. Install Firedrill's extra: pip install 'PATH[ray]', with the path of its checkout."
    ) from None

from firedrill.runner.ray.config import shipment_for
from firedrill.runner.ray.connection import connected
from firedrill.runner.ray.crew import ActorPool, Member, worker_error
from firedrill.runner.ray.files import unpack
from firedrill.runner.ray.worker import AttemptFiles

MAX_LOSSES = 3  # of one attempt; more suggests that it is what kills its workers
CANCEL_S = 5


class RayExecutor:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        if "attempt_started" in context.hooks:
            raise UsageError(
                "The hook attempt_started must run beside its attempt, which Ray puts in another process. "
                "Do that work in the agent, or use before_trial."
            )
        with ExitStack() as cleanup:
            self._same_machine = cleanup.enter_context(connected(context.options.ray_address))
            cpus = max(1, int(ray.cluster_resources().get("CPU", 0)))
            self.capacity = context.options.concurrency or min(cpus, MAX_CONCURRENCY)
            shipment = shipment_for(context, same_machine=self._same_machine)
            self._crew = ActorPool(shipment, size=cpus, jobs_each=ceil(self.capacity / cpus))
            cleanup.callback(self._crew.close)
            self._cleanup = cleanup.pop_all()

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        if not self._same_machine:
            self._require_portable(job)
        for losses in range(1, MAX_LOSSES + 1):
            try:
                delivery = self._delegate(job, cancel)
            except RayTaskError as error:
                raise worker_error(error) from None
            except RayError as error:
                how = type(error).__name__
                if losses < MAX_LOSSES:
                    self._record_loss(job, how)
            else:
                return self._received(delivery) if delivery else self._cancelled(job, cancel)
        return self._lost(job, f"{how}), {MAX_LOSSES} times. Does the agent end its process or use up its memory?")

    def close(self) -> None:
        self._cleanup.close()

    def _require_portable(self, job: Job) -> None:
        """On another node, this machine's loopback is that node's."""
        target = self._context.build.targets[job.identity.target_id]
        remedy = "Leave the Ray address out to use this machine's cores."
        if self._context.receivers:
            raise UsageError(f"Callback receivers listen on this machine, where a cluster cannot reach them. {remedy}")
        if isinstance(target, HttpTarget) and urlsplit(target.url).hostname in ("127.0.0.1", "localhost", "::1"):
            raise UsageError(f'The target "{target.id}" is on this machine, where a cluster cannot reach it. {remedy}')

    def _delegate(self, job: Job, cancel: AbortSignal) -> AttemptFiles | None:
        """None if it was cancelled, and no worker has anything to show for it. Raises RayError."""
        with self._crew.seat(cancel) as member:
            if member is None:
                return None
            try:
                return _outcome(member, job, cancel)
            except (RayError, TimeoutError) as error:
                if not isinstance(error, RayTaskError):
                    self._crew.dismiss(member)
                if cancel.aborted:
                    return None
                raise

    def _received(self, delivery: AttemptFiles) -> AttemptResult:
        storage, run_id = self._context.storage, delivery.run.identity.run_id
        world_file, directory = storage.world_file(run_id), storage.reports.absolute() / run_id
        sys.stderr.write(delivery.printed)
        replace_file(world_file, delivery.world)
        with staged(directory) as folder:
            unpack(delivery.bundle, folder)
        remember(storage.reports, summarize(read_run(directory)))
        attachments = [
            SavedAttachment(saved.attachment, str(directory / Path(saved.path).relative_to(delivery.report.directory)))
            for saved in delivery.report.attachments
        ]
        return AttemptResult(delivery.run, str(world_file), Report(str(directory), attachments))

    def _record_loss(self, job: Job, how: str) -> None:
        """A report of its own, which counts for nothing. The job keeps its id for the run that will count."""
        identity = replace(job.identity, run_id=new_id("run"), purpose="lost")
        lost = self._lost(replace(job, identity=identity), f"{how}). It was run again as {job.identity.run_id}.")
        message = "A worker was lost in trial %d of %s, which will run again. Report: %s"
        logging.getLogger("firedrill").warning(message, identity.trial, identity.drill_id, lost.report.files.html)

    def _lost(self, job: Job, ending: str) -> AttemptResult:
        attempt = Attempt(self._context.build, job, self._context.secrets)
        attempt.fail(problem("framework.WORKER_LOST", f"Its Ray worker was lost, and its evidence with it ({ending}"))
        return self._context.storage.save(attempt.seal(), self._context.tools, {})

    def _cancelled(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        attempt = Attempt(self._context.build, job, self._context.secrets)
        attempt.cancel(_reason(cancel))
        return self._context.storage.save(attempt.seal(), self._context.tools, {})


def _outcome(member: Member, job: Job, cancel: AbortSignal) -> AttemptFiles:
    """Raises TimeoutError if the worker ignores a cancel."""
    delivery: Future[AttemptFiles] = member.actor.execute.remote(job).future()
    woken = Event()
    delivery.add_done_callback(lambda _: woken.set())
    forget = cancel.on_abort(woken.set)
    woken.wait()
    forget()
    if not delivery.done():
        member.actor.cancel.remote(job.identity.run_id, _reason(cancel))
    return delivery.result(CANCEL_S)


def _reason(cancel: AbortSignal) -> str:
    return str(cancel.reason or "The run was cancelled.")
