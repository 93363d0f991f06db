"""`firedrill runner` takes queued runs from a server, and plays them here."""

from collections import Counter
from contextlib import closing
from typing import Any

import click

from firedrill.cli.console import Console, interrupted_status, with_console
from firedrill.cli.flags import callback_flags, directory_flags, with_receivers
from firedrill.model.signal import AbortSignal
from firedrill.model.text import counted
from firedrill.model.threads import interruptibly
from firedrill.reports.attempt.causes import label
from firedrill.reports.results import AttemptResult
from firedrill.runner.context import RunContext
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import build_for
from firedrill.runner.workers.process import fork_workers
from firedrill.server.client.queue import work_through_queue
from firedrill.source.project import find_root


@click.command("runner")
@click.option("--server", metavar="URL", required=True, help="The team server.")
@click.option("--once", is_flag=True, help="Stop when the queue is empty; exit 1 if a run did not pass.")
@click.option("--concurrency", type=int, metavar="N", help="How many runs to work on at once.")
@directory_flags
@callback_flags
@with_console
def command(console: Console, once: bool, **flags: Any) -> int:
    """Work through a server's queued runs, with the targets of this checkout."""
    fork_workers(flags["concurrency"])
    secrets = console.divert_stray_output()
    options = RunOptions.of(with_receivers(flags))
    outcomes: Counter[str] = Counter()

    def report(attempt: AttemptResult) -> None:
        run = attempt.result
        directory = attempt.report.directory
        outcomes[run.outcome] += 1
        fields = {"runId": run.identity.run_id, "drillId": run.identity.drill_id, "verdict": run.outcome}
        text = f"{label(run).upper()}  {run.identity.drill_id}  {attempt.report.files.html}"
        console.result("ended", text, compact=True, reportDirectory=directory, **fields)

    with closing(RunContext(build_for(find_root(console.root), options), options)) as context:
        secrets.add(*context.secrets.values)
        how_to_stop = "" if once else "; Ctrl-C stops"
        console.say(f"Taking runs from {options.server}{how_to_stop}", err=True)
        stop = AbortSignal()
        _, interrupt = interruptibly(lambda: work_through_queue(context, stop, report, once=once), stop)
    total = outcomes.total()
    passed = outcomes["passed"]
    console.result("completed", f"{counted(total, 'run')}, {passed:,} passed", compact=True, runs=total, passed=passed)
    if interrupt:
        return interrupted_status(interrupt)
    return int(passed < total)
