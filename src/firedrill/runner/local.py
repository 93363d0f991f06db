"""Driving an attempt on this machine."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

from firedrill.bindings.callbacks import CallbackSender
from firedrill.bindings.direct import LocalPort
from firedrill.bindings.gateway import Gateway, Hold
from firedrill.episode.attempt import Attempt, Job
from firedrill.episode.script import Prompt, Step
from firedrill.episode.watchdog import Watchdog
from firedrill.model.errors import RUNNER_FAILED, FiredrillError, problem
from firedrill.model.evidence import Entry
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.runner.context import AttemptAgents, RunContext
from firedrill.tools.tracebacks import summary

if TYPE_CHECKING:
    from firedrill.bindings.http.listener import Listener

Activity = Callable[[Job, Sequence[Entry]], None]


class LocalExecutor:
    def __init__(self, context: RunContext, on_activity: Activity | None = None) -> None:
        """`on_activity` is told of each transaction as it commits, with known secrets masked."""
        self._context = context
        self._on_activity = on_activity
        self._save_lock = Lock()  # saving an attempt is mostly computing: threads that take turns waste less on the GIL

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        context, agents = self._context, AttemptAgents(self._context, job.identity, cancel)
        attempt = Attempt(context.build, job, agents.secrets, context.receivers)
        if watcher := self._on_activity:
            attempt.world.journal.listeners.append(lambda entries: watcher(job, agents.secrets.mask(list(entries))))
        with closing(agents), context.storage.journal(agents.secrets.mask(attempt.snapshot())) as append:
            attempt.transcript.follow(append)
            hook_error = _announce(agents, attempt)
            Driver(context, attempt, agents, cancel).drive()
            sealed = attempt.seal()
            sealed.run.capture = agents.finish(passed=sealed.run.verdict == "passed")
            with self._save_lock:
                saved = context.storage.save(sealed, context.tools, agents.captures.paths)
        if hook_error:
            raise hook_error
        return saved

    def close(self) -> None:
        pass


def _announce(agents: AttemptAgents, attempt: Attempt) -> FiredrillError | None:
    try:
        agents.announce()
    except FiredrillError as error:
        attempt.fail(error.as_problem())
        return error
    return None


class Driver:
    """Does what the attempt asks for, until it asks for nothing more."""

    def __init__(self, context: RunContext, attempt: Attempt, agents: AttemptAgents, cancel: AbortSignal) -> None:
        self._attempt = attempt
        self._agents = agents
        self._cancel = cancel
        self._target = context.build.targets[attempt.drill.target_id]
        self._sends_callbacks = bool(context.receivers)
        self._gateway = Gateway(attempt.world, agents.secrets)
        self._courier = CallbackSender(self._gateway, context.receivers, attempt.job.identity.run_id, cancel)
        self._watchdog = Watchdog(attempt, self._target.timeout_ms / 1000, cancel)
        self._base_url = ""

    def drive(self) -> None:
        with ExitStack() as cleanup:
            try:
                if self._target.bindings != ["direct"]:
                    cleanup.callback(self._listen().close)
                while step := self._next():
                    self._do(step)
            except FiredrillError as error:
                self._attempt.fail(error.as_problem())
            except Exception as error:  # such as running out of threads or files; the evidence so far is still saved
                self._attempt.fail(problem(RUNNER_FAILED, f"The runner broke: {summary(error)}"))
        self._watchdog.settle()

    def _listen(self) -> "Listener":
        from firedrill.bindings.http.listener import Listener
        from firedrill.bindings.http.site import Site

        listener = Listener(Site(self._gateway, self._target.bindings))
        self._base_url = listener.url
        return listener

    def _next(self) -> Step | None:
        if self._cancel.aborted:
            self._attempt.cancel(str(self._cancel.reason or "The run was cancelled."))
        if self._attempt.world.events.next_due_us is None:  # then no Tool's code can run
            return self._attempt.next()
        return self._watchdog.run(self._attempt.next)

    def _do(self, step: Step) -> None:
        if not isinstance(step, Prompt):
            self._drain()
        elif step.speaker == "user":
            self._attempt.complete(self._agents.perform(step, AbortSignal()))
        else:
            self._interact(step)

    def _drain(self) -> None:
        self._watchdog.run(self._courier.drain)
        self._watchdog.settle()  # the receiver's handler may have left a call under way

    def _interact(self, prompt: Prompt) -> None:
        deadline = time.monotonic() + self._target.timeout_ms / 1000
        hold, signal = self._gateway.open(prompt.actor_id), AbortSignal()
        self._gateway.on_budget_spent = partial(_stop_turn, self._attempt, hold, signal)
        port = LocalPort(self._gateway, hold.access)
        with self._courier.in_background():
            result = self._agents.perform(
                prompt, signal, base_url=self._base_url, token=hold.access.token, port=port, revoke=hold.release
            )
        if result.status != "completed":
            self._gateway.retire(prompt.actor_id)
        self._watchdog.settle(deadline)
        if self._sends_callbacks:
            self._drain()
        self._attempt.complete(result)


def _stop_turn(attempt: Attempt, hold: Hold, signal: AbortSignal) -> None:
    """Called inside the first call past the budget, so that no later one gets in."""
    for other in list(hold.access.holds):
        other.release()
    signal.abort(attempt.script.budget_error())
