"""One command: its drills, their trials and retries, and the index at the end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import TYPE_CHECKING, Protocol

from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.git import checkout_of
from firedrill.model.record import exposed
from firedrill.model.run import worst
from firedrill.model.signal import AbortSignal
from firedrill.model.text import timestamp
from firedrill.model.usage import total
from firedrill.reports.results import AttemptResult, DrillResult, RunResult, Selection, TrialResult
from firedrill.reports.summary.commands import EVERY_DRILL, CommandSummary
from firedrill.reports.summary.index import publish, summarize
from firedrill.runner.concurrency import cores, for_each
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import attempt_fields
from firedrill.runner.job import Executor, new_id, new_job, with_surroundings
from firedrill.runner.local import LocalExecutor
from firedrill.runner.losses import run_job
from firedrill.runner.options import RunOptions
from firedrill.runner.replies import keep_replies, plan_for
from firedrill.runner.selection import external_targets, require_runnable, require_variable, select
from firedrill.runner.verdicts import drill_result, trial_result
from firedrill.source.build import Build
from firedrill.source.drill import Drill, Suite, Trials
from firedrill.source.store import save_build

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

MANY_TRIALS = 100


class Progress:
    """Is told as trials and drills end, on the runner's threads. Override what you need."""

    def trial_ended(self, drill: Drill, trial: TrialResult) -> None:
        pass

    def drill_ended(self, drill: DrillResult) -> None:
        pass


class CommandMirror(Protocol):
    """Keeps a record of the command somewhere else too, as a server does."""

    @property
    def url(self) -> str | None:
        """Return where people can see the command, once it has begun."""

    def begin(self, plan: CommandSummary) -> None: ...

    def end(self, command: CommandSummary) -> None: ...

    def markdown(self) -> str | None:
        """Return its overview of the command, if it can be had."""


class _Tally:
    """Gathers the trials of one drill as they end."""

    def __init__(self, drill: Drill, requested: int) -> None:
        self.drill = drill
        self.requested = requested
        self.trials: list[TrialResult] = []
        self.announced = False
        self.lock = Lock()

    def result(self) -> DrillResult:
        return drill_result(self.drill, self.trials, self.requested)


class Session:
    """Runs one command. Making one checks the options against the build, and runs nothing yet."""

    def __init__(
        self, build: Build, options: RunOptions, signal: AbortSignal, loop: "AbstractEventLoop | None" = None
    ) -> None:
        self.id = new_id("command")
        self.signal = signal
        self.mirror: CommandMirror | None = None
        self.recorded: CommandSummary | None = None  # how it ended, even if `run` raised
        self._earlier: dict[tuple[str, int], list[AttemptResult]] = {}  # by drill and trial
        self.drills = select(build, options)
        require_variable(build, self.drills, options)
        require_runnable(build, self.drills, options)
        if options.agent and self.drills and not external_targets(build, self.drills):
            message = (
                "An agent was passed, and no selected drill has an external target. Set the target's kind to external."
            )
            raise UsageError(message, code="framework.AGENT_CALLBACK_UNUSED")
        self.context = RunContext(build, options, loop, drill_ids=[drill.id for drill in self.drills], signal=signal)
        suite = build.suites[options.suite] if options.suite else Suite(schema_version=1, id="all")
        trials = options.trials or suite.trials
        self._tallies = [_Tally(drill, trials or (drill.trials or Trials()).count) for drill in self.drills]
        self.trial_count = sum(tally.requested for tally in self._tallies)
        retries = suite.retries if options.retries is None else options.retries
        self._attempt_limit = 1 + retries
        self._seed = int(build.seed) if options.seed is None else options.seed
        self._concurrency = options.concurrency or suite.concurrency
        self._checkout = checkout_of(build.root)
        self._started_at = timestamp()
        self._started = time.monotonic()

    def retry(self, earlier: RunResult) -> None:
        """Go on from an earlier result of this command: trials that passed stand, and the others get more attempts."""
        self._earlier = {
            (drill.drill_id, trial.trial): trial.attempts for drill in earlier.drills for trial in drill.trials
        }

    def run(
        self,
        executor_of: Callable[[RunContext], Executor] = LocalExecutor,
        progress: Progress | None = None,
        *,
        indexed: bool = True,
    ) -> RunResult:
        """Block until all is done or the signal fires. Whatever happens, finished attempts stay saved.

        A caller that joins several sessions into one command turns `indexed` off, and writes the index itself.
        """
        context = self.context
        storage = context.storage
        storage.prepare()
        save_build(context.build)
        storage.recover(context.build.root)
        try:
            if self.mirror:
                self.mirror.begin(self.summary(self._result()))
            with self._saving(is_watched=progress is not None):
                self._run_trials(executor_of(context), progress or Progress())
            result = self._result()
            self._record_end(result, indexed=indexed)
            context.hooks.call("after_all", result=result)
        except BaseException:
            with suppress(OSError, FiredrillError):
                self._record_end(self._result(broken=True), indexed=indexed)
            raise
        finally:
            context.close()
        return result

    def summary(self, result: RunResult) -> CommandSummary:
        """Describe this command for the history, with where it ran and what it was asked to run."""
        options = self.context.options
        command = summarize(result)
        command.checkout = self._checkout
        command.saved_build = options.build_hash is not None
        command.selection = options.selection_flags() or EVERY_DRILL
        command.settings = options.trial_flags()
        return command

    def _record_end(self, result: RunResult, *, indexed: bool) -> None:
        command = self.recorded = self.summary(result)
        if indexed:
            publish(self.context.storage.reports, command)
        if self.mirror:
            self.mirror.end(command)

    @contextmanager
    def _saving(self, *, is_watched: bool) -> Iterator[None]:
        """Save in the background during the block, if that is worth a process and nobody reads a report meanwhile."""
        context = self.context
        is_recording = context.options.model == "record"  # keeping the replies reads the saved journal
        is_read = is_watched or context.options.hooks or is_recording
        if is_read or self.trial_count < MANY_TRIALS or cores() == 1:
            yield
            return
        from firedrill.runner.background_saving import BackgroundSaver

        context.saver = saver = BackgroundSaver(context.storage, context.tools)
        try:
            yield
        finally:
            saver.finish()

    def _run_trials(self, executor: Executor, progress: Progress) -> None:
        stop = AbortSignal()  # an error stops this command, and leaves the caller's signal alone
        forget = self.signal.on_abort(lambda: stop.abort(self.signal.reason))
        trials = ((tally, number) for tally in self._tallies for number in range(1, tally.requested + 1))
        concurrency = self.context.options.concurrency or getattr(executor, "capacity", self._concurrency)
        threads = min(concurrency, self.trial_count)
        try:
            self.context.hooks.call("before_all")
            for_each(trials, lambda trial: self._trial(*trial, executor, progress, stop), threads, stop)
        finally:
            forget()
            executor.close()

    def _trial(self, tally: _Tally, number: int, executor: Executor, progress: Progress, stop: AbortSignal) -> None:
        """Run one trial with its hooks, and tell `progress`."""
        drill = tally.drill
        hooks = self.context.hooks
        seed = (self._seed + number - 1) % 2**64
        with tally.lock:
            if not tally.announced:
                tally.announced = True
                hooks.call("before_drill", drill_id=drill.id)
        fields = {"drill_id": drill.id, "trial": number, "trial_count": tally.requested, "seed": str(seed)}
        hooks.call("before_trial", **fields)
        attempts = list(self._earlier.get((drill.id, number), []))
        try:
            self._attempts(tally, number, seed, attempts, executor, stop)
        finally:  # a hook that raises must not lose the attempt before it
            with tally.lock:
                if attempts:
                    trial = trial_result(attempts)
                    tally.trials.append(trial)
                is_last = len(tally.trials) == tally.requested
        if attempts:
            progress.trial_ended(drill, trial)
            hooks.call("after_trial", execution=trial, **fields)
            if is_last:
                result = tally.result()
                progress.drill_ended(result)
                hooks.call("after_drill", drill_id=drill.id, result=result)

    def _attempts(
        self, tally: _Tally, trial: int, seed: int, attempts: list[AttemptResult], executor: Executor, stop: AbortSignal
    ) -> None:
        limit = len(attempts) + self._attempt_limit
        counts = {"trial": trial, "trial_count": tally.requested, "attempt_limit": limit}
        while len(attempts) < limit and not (stop.aborted or any(one.verdict == "passed" for one in attempts)):
            job = new_job(
                self.context.build, tally.drill, seed, attempt=len(attempts) + 1, command_id=self.id, **counts
            )
            job.identity.origin_run_id = attempts[-1].run.identity.run_id if attempts else None
            attempt = self._attempt(job, executor, stop)
            attempts.append(attempt)
            if "attempt_finished" in self.context.hooks:
                fields = attempt_fields(job.identity) | {"world_file_path": attempt.world_file_path}
                self.context.hooks.call("attempt_finished", execution=attempt, **fields)
            if attempt.run.status == "cancelled":
                return

    def _attempt(self, job: Job, executor: Executor, stop: AbortSignal) -> AttemptResult:
        context = self.context
        options = context.options
        job.reproduce = with_surroundings(job.reproduce, context.receivers, options.server, options.model)
        job.models = plan_for(context.build, job, options.model)
        attempt = run_job(context, executor, job, stop)
        if job.models.mode == "record":
            keep_replies(context.build, context.storage, job, attempt)
        return attempt

    def _result(self, *, broken: bool = False) -> RunResult:
        build = self.context.build
        options = self.context.options
        drills = [tally.result() for tally in self._tallies]
        verdict = worst([*(drill.verdict for drill in drills), "inconclusive" if broken else "passed"])
        over_limit = self.context.command_limit.reason
        return RunResult(
            command_id=self.id,
            started_at=self._started_at,
            duration_ms=round((time.monotonic() - self._started) * 1000, 1),
            verdict=verdict,
            cancelled=bool(self.signal.aborted or over_limit) and verdict != "passed",
            over_limit=over_limit,
            repository_root=str(build.root),
            build_hash=build.hash,
            package_lock_hash=build.package_lock_hash,
            diagnostics=build.diagnostics,
            selection=Selection(
                drill_ids=[drill.id for drill in self.drills],
                suite=options.suite,
                tags=list(options.tags),
                filter=options.filter,
                shard=options.shard,
            ),
            setup=exposed(build.setup),
            report_index=str(self.context.storage.reports / "index.html"),
            command_url=self.mirror.url if self.mirror else None,
            model_usage=total(drill.model_usage for drill in drills),
            drills=drills,
        )
