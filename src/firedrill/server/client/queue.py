"""This module works through a server's queue, for `firedrill runner`."""

from collections.abc import Callable
from contextlib import closing

from firedrill.bindings.receivers import having_secrets
from firedrill.episode.attempt import Job
from firedrill.model.errors import WORKER_LOST, problem
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.runner.concurrency import for_each
from firedrill.runner.context import RunContext
from firedrill.runner.losses import WorkerLost
from firedrill.runner.workers.process import process_pool
from firedrill.server import messages as m
from firedrill.server.client.episode import RemoteEpisode
from firedrill.server.client.executor import HostedRunner
from firedrill.server.client.project import RemoteProject
from firedrill.source.target import ExternalTarget
from firedrill.targets.errors import LoopStuck

POLL_S = 1.0


class _QueuedJob(Job, kw_only=True):
    run: m.RunView
    session: m.SessionView


class _QueueExecutor(HostedRunner):
    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        assert isinstance(job, _QueuedJob)
        return self.finish(job.run, job.session, cancel)


def work_through_queue(
    context: RunContext, stop: AbortSignal, report: Callable[[AttemptResult], None], *, once: bool
) -> None:
    """Play queued runs in worker processes, until `stop` fires or, with `once`, nothing is left.

    The server only names a target. This checkout defines it.
    """
    targets = [target.id for target in context.build.targets.values() if not isinstance(target, ExternalTarget)]
    context.storage.prepare()
    project = RemoteProject(str(context.options.server))
    offer = m.RunnerOffer(targets, project.environment, having_secrets(context.receivers))
    workers = process_pool(context, _QueueExecutor)

    def finish(job: _QueuedJob) -> AttemptResult:
        try:
            return workers.execute(job, stop)
        except (WorkerLost, LoopStuck) as loss:  # the server's world cannot start again, so the run ends here
            episode = RemoteEpisode(project.server, job.run, context.secrets, context.receivers)
            episode.fail(problem(WORKER_LOST, str(loss)))
            return project.download(job.run.id, context.storage)

    def work(_: int) -> None:
        while not stop.aborted:
            taken = project.server.post(f"{project.path}/queue/next", offer, m.TakenRun)
            if taken.run and taken.session:
                report(finish(_QueuedJob(taken.run.pins.identity, "", run=taken.run, session=taken.session)))
            elif once and not taken.ask_again:
                return
            else:
                stop.wait(POLL_S)

    concurrency = context.options.concurrency or 1
    with closing(project.server), closing(workers):
        for_each(range(concurrency), work, concurrency, stop)
