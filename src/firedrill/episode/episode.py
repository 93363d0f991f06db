"""An attempt together with all that lets an agent take part in it."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from firedrill.bindings.direct import LocalPort, Port
from firedrill.bindings.gateway import Access, Gateway, Hold
from firedrill.episode.attempt import Attempt, Job, Sealed
from firedrill.episode.callbacks import CallbackQueue
from firedrill.episode.scheduler import CALL_LEFT_BEHIND, ScheduledAgent, Scheduler
from firedrill.episode.script import Deliver, Prompt, Step, Together
from firedrill.episode.watchdog import Watchdog
from firedrill.model.errors import RESTARTED, RUNNER_FAILED, Problem, problem
from firedrill.model.evidence import ModelCall, OutboundRequest
from firedrill.model.run import CALL_GIVEN_UP, TargetResult, Verdict
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.source.build import Build
from firedrill.world.clock import clock_watchers
from firedrill.world.state import StoreChanges


class WorldAccess(NamedTuple):
    """An agent's access to the world, for one interaction."""

    token: str
    port: Port
    signal: AbortSignal  # fires, with a Problem, if the episode has to stop the agent
    release: Callable[[], None]
    scheduled: ScheduledAgent | None = None  # if the interaction overlaps others

    @property
    def is_restarted(self) -> bool:
        """Whether a fault has stopped the agent, which is to be started again."""
        return isinstance(self.signal.reason, Problem) and self.signal.reason.code == RESTARTED


class Episode:
    """Owns an attempt, its gateway, its callbacks and the watch on its Tools' handlers.

    Ask for the `next_step`, and do it: `begin` and `complete` a Prompt, send the `callbacks` for a Deliver, or `admit`
    and `dismiss` each Prompt of a Together and then `complete_together`. When there is none, `seal`. After a restart
    the same Prompt comes again. No method waits on a stuck Tool for longer than the target's timeout or
    `handler_limit_s`.
    """

    def __init__(
        self,
        build: Build,
        job: Job,
        secrets: Secrets,
        receivers: Mapping[str, bool],
        cancel: AbortSignal,
        handler_limit_s: float = inf,
    ) -> None:
        self.attempt = Attempt(build, job, secrets, receivers)
        self.world = self.attempt.world
        self.target = build.targets[self.attempt.drill.target_id]
        limit_s = min(self.target.timeout_ms / 1000, handler_limit_s)
        self.watchdog = Watchdog(self.world, cancel, limit_s, partial(_end_as_stuck, self.attempt, cancel))
        self.gateway = Gateway(self.world, secrets)
        self.gateway.on_budget_spent = self._stop_agent
        self.gateway.on_restart = self._restart_agent
        self.gateway.on_error = partial(self.attempt.doubts.add_untested, RUNNER_FAILED)
        self.callbacks = CallbackQueue(self.gateway, receivers, self.watchdog)
        self._targets = build.targets
        self._open: dict[int, tuple[WorldAccess, Hold]] = {}  # by slot
        self._deadline = inf
        self._result: TargetResult | None = None  # held back until its interaction's callbacks have been sent
        self._store_changes: list[StoreChanges] = []

    def next_step(self) -> Step | None:
        """Play on until something is needed from outside, or return None if only `seal` is left."""
        while not self.attempt.is_cut_short:
            if self.callbacks.receivers and self.callbacks.is_pending:
                return Deliver()
            self._record_result()
            step = self._play_on()
            if not isinstance(step, Deliver):
                return step
            if not self.callbacks.receivers:
                self.callbacks.take()  # each one that is due fails, saying so
        return None

    def begin(self, token: str | None = None) -> WorldAccess | None:
        """Open the waiting Prompt's interaction. The simulated user gets no access to the world."""
        prompt = self.attempt.waiting
        assert prompt, "no interaction is waiting"
        if prompt.speaker == "user":
            return None
        self._deadline = time.monotonic() + self._targets[prompt.target_id].timeout_ms / 1000
        return self.admit(prompt, token=token)

    def admit(
        self, prompt: Prompt, *, token: str | None = None, scheduled: ScheduledAgent | None = None
    ) -> WorldAccess:
        """Give a Prompt's agent access to the world."""
        hold = self.gateway.open(prompt.actor_id, token=token, slot=prompt.slot)
        if prompt.slot:
            hold.access.interaction_id = prompt.interaction_id
            hold.access.scheduled = scheduled
        port = LocalPort(self.gateway, hold.access)
        access = WorldAccess(hold.access.token, port, AbortSignal(), hold.release, scheduled)
        self._open[prompt.slot] = access, hold
        self.callbacks.release_after(self._targets[prompt.target_id].timeout_ms / 2000, unless=hold.released)
        return access

    def dismiss(self, prompt: Prompt, result: TargetResult) -> bool:
        """End an agent's access. Return whether its result stands, which it does not if it is to be started again."""
        access, hold = self._open.pop(prompt.slot)
        hold.release()
        hold.access.interaction_id = hold.access.scheduled = None
        if result.status != "completed" or access.is_restarted:
            self.gateway.retire(prompt.actor_id, prompt.slot)
        self.watchdog.settle(inf if prompt.slot else self._deadline)  # the handler may be another agent's
        return not access.is_restarted

    def scheduler_for(self, step: Together) -> Scheduler:
        overlap = self.attempt.drill.overlap_settings
        waits_s = {
            prompt.interaction_id: (overlap.wait_ms or self._targets[prompt.target_id].timeout_ms) / 1000
            for prompt in step.prompts
        }
        return Scheduler(waits_s, overlap.order, f"{self.world.seed}/{step.prompts[0].interaction_id}")

    def note_scheduling(self, scheduler: Scheduler) -> None:
        """Keep what a scheduler noted. A call that was given up is a doubt, unless the budget stopped its agent."""
        attempt = self.attempt
        for note in scheduler.notes.values():
            if note.code == CALL_GIVEN_UP:
                if not attempt.script.budget_error():
                    attempt.doubts.add(note.code, note.message)
            elif note.code == CALL_LEFT_BEHIND:
                attempt.doubts.excuse(note.code, note.message)
            elif note not in attempt.notes:
                attempt.notes.append(note)

    def note_stores(self, changes: list[StoreChanges]) -> None:
        """Say what the open interaction did to the workspace and the database, to be recorded with its result."""
        self._store_changes += changes

    def complete(self, result: TargetResult) -> None:
        """Close the open interaction, with how its target ended."""
        prompt = self.attempt.waiting
        if prompt and self._open and not self.dismiss(prompt, result):
            return
        self._result = result
        if result.status == "cancelled":
            self._record_result()

    def complete_together(self, step: Together, results: Sequence[TargetResult]) -> None:
        """Close the interactions of a Together, once each agent has been dismissed."""
        self.attempt.complete_together(step.prompts, results, self._store_changes)
        self._store_changes = []

    def report_loss(self, request: str, reason: str) -> None:
        """Record a request that the harness could not carry to the world, which is a doubt."""
        self.gateway.reject("direct", request, RUNNER_FAILED, reason)

    def record_request(self, request: OutboundRequest | ModelCall, interaction_id: str | None = None) -> None:
        self.gateway.record_request(request, interaction_id)

    def fail(self, error: Problem) -> None:
        self.attempt.fail(error)

    def cancel(self, reason: str) -> None:
        self.attempt.cancel(reason)

    def close(self) -> Verdict:
        """Shut everyone out, and return how the attempt counts."""
        self.gateway.release_all()
        self.gateway.on_budget_spent = self.gateway.on_restart = None  # with no cycle, a journal is freed at once
        self.watchdog.settle(deadline=0)
        self._record_result()
        return self.attempt.close()

    def seal(self) -> Sealed:
        self.close()
        return self.attempt.seal()

    def _play_on(self) -> Step | None:
        is_watched = self.attempt.script.timeline.horizon_us and any(clock_watchers(self.world))
        if self.world.events.next_due_us is None and not is_watched:  # then no Tool's code can run
            return self.attempt.next()
        return self.watchdog.run(self.attempt.next)

    def _record_result(self) -> None:
        if result := self._result:
            self._result = None
            self.attempt.complete(result, self._store_changes)
            self._store_changes = []

    def _stop_agent(self) -> None:
        """Shut everyone out. The first call past the budget does this, so that no later one gets in."""
        self.gateway.release_all()
        for access, _ in list(self._open.values()):
            access.signal.abort(self.attempt.script.budget_error())

    def _restart_agent(self, caller: Access) -> None:
        for access, hold in list(self._open.values()):
            if hold.access is caller:
                access.signal.abort(problem(RESTARTED, "A fault stopped the agent, to start it again."))
                return
        caller.restarted_by = None  # a receiver made the call, and only loses its connection


def _end_as_stuck(attempt: Attempt, cancel: AbortSignal, error: Problem) -> None:
    if cancel.aborted:
        attempt.cancel(f"The run was cancelled. {error.message}")
    attempt.fail(error)
