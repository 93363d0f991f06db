"""Working through a server's queue."""

from collections.abc import Callable
from contextlib import closing

from firedrill.bindings.receivers import having_secrets
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.runner.concurrency import for_each
from firedrill.runner.context import RunContext
from firedrill.server import messages as m
from firedrill.server.client.executor import HostedRunner
from firedrill.source.target import ExternalTarget

POLL_S = 1.0


def work_through_queue(
    context: RunContext, stop: AbortSignal, report: Callable[[AttemptResult], None], *, once: bool
) -> None:
    """Until `stop` fires or, with `once`, nothing is left. The server names a target; only this checkout defines it."""
    targets = [target.id for target in context.build.targets.values() if not isinstance(target, ExternalTarget)]
    context.storage.prepare()
    with closing(HostedRunner(context)) as runner:
        project = runner.project
        offer = m.RunnerOffer(targets, project.environment, having_secrets(context.receivers))

        def work(_: int) -> None:
            while not stop.aborted:
                taken = project.server.post(f"{project.path}/queue/next", offer, m.TakenRun)
                if taken.run and taken.session:
                    report(runner.finish(taken.run, taken.session, stop))
                elif once:
                    return
                else:
                    stop.wait(POLL_S)

        concurrency = context.options.concurrency or 1
        for_each(range(concurrency), work, concurrency, stop)
