"""Handing attempts to Ray's actors, and saving what comes back."""

import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from math import ceil
from typing import Any, TypeVar
from urllib.parse import urlsplit

from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, RuntimeUnavailableError, UsageError
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import start_thread
from firedrill.model.values import encode
from firedrill.reports.attempt.causes import summarize
from firedrill.reports.bundles.reading import read_run
from firedrill.reports.files import replace_file, staged
from firedrill.reports.results import AttemptResult
from firedrill.reports.summary.history import remember
from firedrill.runner.context import RunContext
from firedrill.runner.losses import WorkerLost
from firedrill.runner.workers.pool import WorkerPool
from firedrill.source.drill import MAX_CONCURRENCY
from firedrill.source.target import HttpTarget

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError:
    raise RuntimeUnavailableError(
        "The engine ray needs Ray. Install Firedrill's extra: pip install 'PATH[ray]', with the path of its checkout."
    ) from None

from firedrill.runner.ray.config import config_for
from firedrill.runner.ray.connection import connected
from firedrill.runner.ray.files import unpack
from firedrill.runner.ray.worker import AttemptFiles, WorkerActor

T = TypeVar("T")

CLOSE_S = 5


class RayExecutor:
    """Runs attempts in a pool with one actor for each of the cluster's CPUs."""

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
            jobs_each = ceil(self.capacity / cpus)
            config = ray.put(config_for(context, same_machine=self._same_machine))
            self._pool = WorkerPool(context.build, partial(RayWorker, context, config, jobs_each), cpus, jobs_each)
            cleanup.callback(self._pool.close)
            self._cleanup = cleanup.pop_all()

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        if not self._same_machine:
            self._require_portable(job)
        return self._pool.execute(job, cancel)

    def close(self) -> None:
        self._cleanup.close()

    def _require_portable(self, job: Job) -> None:
        """Refuse a job that needs this machine's loopback, which on another node is that node's."""
        build = self._context.build
        remedy = "Leave the Ray address out to use this machine's cores."
        if self._context.receivers:
            raise UsageError(f"Callback receivers listen on this machine, where a cluster cannot reach them. {remedy}")
        for name in build.drills[job.identity.drill_id].agent_target_ids:
            target = build.targets[name]
            if isinstance(target, HttpTarget) and urlsplit(target.url).hostname in ("127.0.0.1", "localhost", "::1"):
                raise UsageError(f'The target "{name}" is on this machine, where a cluster cannot reach it. {remedy}')


class RayWorker:
    """The pool's handle on one actor."""

    def __init__(self, context: RunContext, config: object, jobs_each: int, variables: dict[str, str]) -> None:
        self.is_lost = False
        self._storage = context.storage
        # Two threads more than it has jobs, for `cancel` and `next_spending`.
        actor: Any = ray.remote(WorkerActor).options(num_cpus=1, max_concurrency=jobs_each + 2).remote()
        self._actor = actor
        self.started = self._when_done(self._actor.prepare.remote(config, variables), lambda _: None)
        if context.process_limit.is_set:
            start_thread(partial(self._follow_spending, context))

    def submit(self, job: Job) -> Future[AttemptResult]:
        return self._when_done(self._actor.execute.remote(job), self._save)

    def cancel(self, run_id: str, reason: str) -> None:
        self._actor.cancel.remote(run_id, reason)

    def kill(self) -> None:
        self.is_lost = True
        with suppress(RayError, ConnectionError):
            ray.kill(self._actor)

    def close(self) -> None:
        if self.started.done() and not self.is_lost:
            with suppress(RayError, TimeoutError):
                sys.stderr.write(self._actor.close.remote().future().result(CLOSE_S))
        self.kill()

    def _follow_spending(self, context: RunContext) -> None:
        """Count each of the actor's model calls toward the command's limit, until the actor ends."""
        with suppress(RayError, ConnectionError):
            while not self.is_lost:
                context.process_limit.add(self._actor.next_spending.remote().future().result(), context.overspent)

    def _when_done(self, call: Any, then: Callable[[Any], T]) -> Future[T]:
        def wait() -> T:
            try:
                return then(call.future().result())
            except RayTaskError as error:
                raise _without_rays_traceback(error.cause) from None
            except RayError as error:
                self.kill()  # it may be only out of reach, and must not carry on
                raise WorkerLost(
                    f"Its Ray worker was lost, and its evidence with it ({type(error).__name__})."
                ) from None

        return start_thread(wait)

    def _save(self, files: AttemptFiles) -> AttemptResult:
        storage = self._storage
        run_id = files.run.identity.run_id
        sys.stderr.write(files.printed)
        replace_file(storage.world_file(run_id), files.world)
        if files.replies:
            storage.replies_file(run_id).write_bytes(encode(files.replies))
        with staged(storage.reports / run_id) as folder:
            unpack(files.bundle, folder)
        remember(storage.reports, summarize(read_run(storage.reports / run_id)))
        return storage.result_of(files.run)


def _without_rays_traceback(cause: BaseException) -> BaseException:
    if isinstance(cause, FiredrillError | WorkerLost):
        return cause
    reason = str(cause).strip().rpartition("\n")[2].rstrip(".")
    message = f"A Ray worker failed: {reason}. Each node needs this version of firedrill-py, and room on its disk."
    return FiredrillError("framework.WORKER_FAILED", message)
