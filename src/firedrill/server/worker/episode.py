"""This module applies the server's inputs to an episode."""

import time

from firedrill.bindings.direct import LocalPort, readable_call
from firedrill.bindings.gateway import Access, AccessClosed, NoReply
from firedrill.bindings.http.site import Site
from firedrill.episode.attempt import Job
from firedrill.episode.episode import Episode
from firedrill.episode.script import Deliver, Step
from firedrill.model.errors import FiredrillError, Problem, problem
from firedrill.model.evidence import Entry, FaultEntry, OperationEntry, decode_entries
from firedrill.model.run import Remark, Run
from firedrill.model.secrets import MASK, Secrets
from firedrill.model.signal import AbortSignal
from firedrill.model.values import canonical, encode
from firedrill.server import messages as m
from firedrill.server.worker import protocol as p
from firedrill.source.build import Build
from firedrill.world.state import ChangedRow, StoreChanges

_DIVERGED = "A Tool answered differently when the run was rebuilt. Take time and randomness only from the context."
_NOT_VOUCHED = (
    "The server cannot vouch for files or databases. They were on the runner's machine, and it judged the changes "
    "that the runner reported."
)


class HostedEpisode:
    """Answers a `RemoteEpisode` on the server. Each input is one call of an Episode's method."""

    def __init__(self, build: Build, pins: m.Pins, handler_limit_s: float) -> None:
        job = Job(pins.identity, pins.reproduce)
        self._episode = episode = Episode(build, job, Secrets(), pins.receivers, AbortSignal(), handler_limit_s)
        self._attempt = episode.attempt
        if episode.world.start.stores:
            self._attempt.notes.append(Remark("control.STORES_NOT_VOUCHED", _NOT_VOUCHED))
        self._site = Site(episode.gateway, episode.target.bindings)
        self._step: Step | None = None
        self._reported_bytes = 0
        self._at_ms = 0.0
        episode.world.wall_ms = lambda: self._at_ms
        episode.gateway.open("", token=m.CLOSED_TOKEN).release()

    def apply(self, request: p.WorkerRequest) -> p.WorkerReply:
        """Apply an input, and return the evidence that it gave and what the run needs next."""
        self._at_ms = request.at_ms
        reply = self._apply(request.input)
        lines = self._attempt.transcript.lines
        reply.lines = bytes(lines[self._reported_bytes :])
        self._reported_bytes = len(lines)
        reply.stuck = self._episode.watchdog.fired
        if self._step and not reply.stuck:
            reply.step = self._step
        else:
            run = self._attempt.snapshot()
            reply.passing = run.verdict == "passed"
            reply.has_files = bool(run.files)
        if request.expected is not None and not reply.stuck and _course(request.expected) != _course(reply.lines):
            raise FiredrillError("control.REPLAY_DIVERGED", _DIVERGED)
        return reply

    def close(self) -> None:
        self._episode.world.close()

    def _apply(self, given: p.Input) -> p.WorkerReply:
        episode = self._episode
        match given:
            case p.Begin():
                self._step = episode.next_step()
            case p.Open(token):
                episode.begin(token)
            case p.Reach(token, call):
                return p.WorkerReply(answer=episode.watchdog.run(lambda: self._answer(token, call)))
            case p.Complete(result, masked, stores, stores_masked):
                if masked and self._attempt.reads_replies:
                    self._doubt_withheld("the agent's reply, so the drill did not read what the agent said")
                if stores_masked:
                    self._doubt_withheld("a file or a row that the agent wrote, so the drill did not read it")
                episode.note_stores([_made_canonical(changes) for changes in stores])
                episode.complete(result)
                self._step = episode.next_step()
            case p.NextCallback(token):
                callback = episode.callbacks.take(token)
                if callback is None and isinstance(self._step, Deliver):
                    self._step = episode.next_step()
                return p.WorkerReply(callback=callback)
            case p.FinishCallback(reply):
                episode.callbacks.finish(reply)
            case p.Excuse(message):
                self._attempt.doubts.excuse("control.SERVER_DELAY", message)
            case p.Seal(ending):
                return p.WorkerReply(run=self._seal(ending))
        return p.WorkerReply()

    def _answer(self, token: str, call: m.WorldCall) -> m.Answer:
        episode = self._episode
        access = episode.gateway.find(token)
        assert access
        entries = episode.world.journal.entries
        first = len(entries)
        started = time.monotonic()
        try:
            answer = self._call(access, call)
        except NoReply:
            faults = (entry for entry in reversed(self._attempt.transcript.entries) if isinstance(entry, FaultEntry))
            answer = m.Answer(no_reply=next(faults))
        except AccessClosed:
            answer = m.Answer(closed=True)
        answer.tool_ms = round((time.monotonic() - started) * 1000, 1)
        if call.masked:
            self._doubt_masked(call, entries[first:])
        answer.budget_error = self._attempt.script.budget_error()
        answer.callbacks_due = bool(episode.callbacks.receivers) and episode.callbacks.is_pending
        return answer

    def _call(self, access: Access, call: m.WorldCall) -> m.Answer:
        if isinstance(call, m.HttpCall):
            return m.Answer(response=self._site.answer(call.request))
        if isinstance(call, m.RejectedRequest):
            self._site.reject("http", call.request, call.code, call.reason, harmless=call.harmless)
            return m.Answer()
        if isinstance(call, m.EdgeReport | m.ModelReport):
            self._episode.record_request(call.request)
            return m.Answer()
        if not self._episode.target.is_direct:
            raise AccessClosed
        port = LocalPort(self._episode.gateway, access)
        if isinstance(call, m.ListTools):
            return m.Answer(tools=port.list_tools())
        arguments, key, unreadable = readable_call(call.arguments, call.key)
        if call.unreadable:
            unreadable = problem(*call.unreadable)
        return m.Answer(entries=port.call(call.operation, arguments, key, unreadable))

    def _doubt_masked(self, call: m.WorldCall, entries: list[Entry]) -> None:
        """Doubt a call in which the runner masked a secret. A header counts only if its route gave it to the Tool."""
        for entry in entries:
            if isinstance(entry, OperationEntry) and (
                call.masked == "content" or MASK.encode() in encode(entry.invocation)
            ):
                self._doubt_withheld("a call, so the Tool did not get what the agent sent", entry.sequence)

    def _doubt_withheld(self, where: str, sequence: int | None = None) -> None:
        message = f"The runner masked a secret in {where}. Stop the agent from repeating it."
        self._attempt.doubts.add("control.SECRET_WITHHELD", message, sequence)

    def _seal(self, ending: Problem | str | None) -> Run:
        if isinstance(ending, Problem):
            self._episode.fail(ending)
        elif ending:
            self._episode.cancel(ending)
        self._step = None
        return self._episode.seal().run


def _course(lines: bytes) -> bytes:
    return encode([entry.trajectory_part() for entry in decode_entries(lines)])


def _made_canonical(changes: StoreChanges) -> StoreChanges:
    rows = [ChangedRow(changes.store, row.namespace, row.row_id, canonical(row.value)) for row in changes.rows]
    return StoreChanges(changes.store, rows)
