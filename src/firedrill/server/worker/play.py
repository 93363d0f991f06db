"""One attempt, driven by the server's inputs as `runner.local.Driver` drives one by itself."""

import time

from firedrill.bindings.direct import LocalPort, readable_call
from firedrill.bindings.gateway import Access, AccessClosed, Gateway, Hold, NoReply
from firedrill.bindings.http.site import Site
from firedrill.episode.attempt import Attempt, Job
from firedrill.episode.script import Deliver, Prompt, Step
from firedrill.episode.watchdog import GRACE_S
from firedrill.model.errors import FiredrillError, Problem, problem
from firedrill.model.evidence import FaultEntry, decode_entries
from firedrill.model.run import Run, TargetResult
from firedrill.model.secrets import Secrets
from firedrill.model.values import encode
from firedrill.server import messages as m
from firedrill.server.worker import protocol as p
from firedrill.server.worker.withheld import Withheld
from firedrill.source.build import Build
from firedrill.world.outbox import OutgoingCallback, finish_callback, next_callback
from firedrill.world.tool_host import RunningHandler

_DIVERGED = "A Tool answered differently when the run was rebuilt. Take time and randomness only from the context."


class Play:
    def __init__(self, build: Build, pins: m.Pins, handler_limit_s: float) -> None:
        secrets, self._at_ms = Secrets(), 0.0
        self._attempt = attempt = Attempt(build, Job(pins.identity, pins.reproduce), secrets, pins.receivers)
        self._world = attempt.world
        self._world.wall_ms = lambda: self._at_ms
        self._receivers = pins.receivers
        self._target = build.targets[attempt.drill.target_id]
        self._gateway = Gateway(self._world, secrets, on_budget_spent=self._stop_turn)
        self._site = Site(self._gateway, self._target.bindings)
        self._handler_limit_s = max(GRACE_S, min(self._target.timeout_ms / 1000, handler_limit_s))
        self._watched: tuple[RunningHandler | None, float] = None, 0
        self._step: Step | None = None
        self._turn: Hold | None = None
        self._result: TargetResult | None = None  # held back until the turn's callbacks have been sent
        self._sending: tuple[OutgoingCallback, Hold] | None = None
        self._reported = 0
        self._withheld = Withheld(attempt.drill)

    def obey(self, order: p.Order) -> p.Progress:
        """Raises Interrupted if `evict_stuck` has answered in its place."""
        self._at_ms = order.at_ms
        progress = self._completed(self._apply(order.input))
        if order.expected is not None and _course(order.expected) != _course(progress.lines):
            raise FiredrillError("control.REPLAY_DIVERGED", _DIVERGED)
        return progress

    def evict_stuck(self) -> p.Progress | None:
        """From another thread, now and then: end the attempt if one call of a Tool's code has outlasted its time."""
        running, now = self._world.tool_host.running, time.monotonic()
        if running is not self._watched[0]:
            self._watched = running, now
        if running and now - self._watched[1] >= self._handler_limit_s and (error := self._world.evict(running)):
            self._attempt.fail(error)
            return self._completed(p.Progress(stuck=True))
        return None

    def _completed(self, progress: p.Progress) -> p.Progress:
        lines = self._attempt.transcript.lines
        progress.lines, self._reported = bytes(lines[self._reported :]), len(lines)
        progress.step = None if progress.stuck else self._step
        if progress.step is None:
            run = self._withheld.doubting(self._attempt.snapshot())
            progress.passing, progress.has_files = run.verdict == "passed", bool(run.files)
        return progress

    def close(self) -> None:
        self._world.close()

    def _apply(self, given: p.Input) -> p.Progress:
        match given:
            case p.Begin():
                self._advance()
            case p.Open(token):
                assert isinstance(self._step, Prompt)
                self._turn = self._gateway.open(self._step.actor_id, token=token)
            case p.Reach(token, call):
                return p.Progress(answer=self._answer(token, call))
            case p.Complete(result, masked):
                self._withheld.note_reply(masked)
                self._stop_turn()
                self._result = result
                self._advance()
            case p.NextCallback(token):
                return p.Progress(callback=self._start_callback(token))
            case p.FinishCallback():
                self._finish_callback(given)
            case p.Seal(ending):
                return p.Progress(run=self._seal(ending))
        return p.Progress()

    def _advance(self) -> None:
        """Play on until the runner is needed."""
        cancelled = self._result and self._result.status == "cancelled"
        while cancelled or not (self._receivers and self._has_callbacks()):
            if self._result:
                self._attempt.complete(self._result)
                self._result = None
            self._step = self._attempt.next()
            if not isinstance(self._step, Deliver):
                return
            if not self._receivers:  # each one that is due fails, saying so
                with self._world.lock:
                    next_callback(self._world, {})
        self._step = Deliver()

    def _has_callbacks(self) -> bool:
        return bool(self._sending) or self._world.deliveries.is_due(self._world.now_us)

    def _start_callback(self, token: str) -> OutgoingCallback | None:
        with self._world.lock:
            callback = next_callback(self._world, self._receivers)
        if callback:
            self._sending = callback, self._gateway.open(callback.actor_id, token=token)
        elif isinstance(self._step, Deliver):
            self._advance()
        return callback

    def _finish_callback(self, given: p.FinishCallback) -> None:
        assert self._sending
        (callback, hold), self._sending = self._sending, None
        hold.release()
        with self._world.lock:
            finish_callback(self._world, callback, given.reply)

    def _stop_turn(self) -> None:
        if self._turn:
            self._turn.release()

    def _answer(self, token: str, call: m.WorldCall) -> m.Answer:
        access = self._gateway.find(token)
        assert access
        entries, first = self._world.journal.entries, len(self._world.journal.entries)
        try:
            answer = self._call(access, call)
        except NoReply:
            faults = (entry for entry in reversed(self._attempt.transcript.entries) if isinstance(entry, FaultEntry))
            answer = m.Answer(no_reply=next(faults))
        except AccessClosed:
            answer = m.Answer(closed=True)
        self._withheld.note_call(call, entries[first:])
        answer.budget_error = self._attempt.script.budget_error()
        answer.callbacks_due = bool(self._receivers) and self._world.deliveries.is_due(self._world.now_us)
        return answer

    def _call(self, access: Access, call: m.WorldCall) -> m.Answer:
        if isinstance(call, m.HttpCall):
            return m.Answer(response=self._site.answer(call.request))
        if isinstance(call, m.ForeignHost):
            reason = "Host and Origin must be 127.0.0.1, localhost or [::1]."
            self._gateway.reject("http", call.request, "framework.HTTP_FOREIGN_HOST", reason)
            return m.Answer()
        if "direct" not in self._target.bindings:
            raise AccessClosed
        port = LocalPort(self._gateway, access)
        if isinstance(call, m.ListTools):
            return m.Answer(tools=port.list_tools())
        arguments, key, unreadable = readable_call(call.arguments, call.key)
        unreadable = problem(*call.unreadable) if call.unreadable else unreadable
        return m.Answer(entries=port.call(call.operation, arguments, key, unreadable))

    def _seal(self, ending: Problem | str | None) -> Run:
        if self._result and self._attempt.waiting:
            self._attempt.complete(self._result)
        if isinstance(ending, Problem):
            self._attempt.fail(ending)
        elif ending:
            self._attempt.cancel(ending)
        self._step = None
        return self._withheld.doubting(self._attempt.seal().run)


def _course(lines: bytes) -> bytes:
    return encode([entry.trajectory_part() for entry in decode_entries(lines)])
