"""This is the state machine of a hosted run.

queued → awaiting_agent → running → (awaiting_callbacks) → awaiting_agent … → (awaiting_captures) → sealed
"""

import time

from msgspec import UNSET, to_builtins

from firedrill.episode.script import Prompt
from firedrill.model.errors import Problem, problem
from firedrill.model.run import TargetResult
from firedrill.model.values import NotJsonError, canonical, encode
from firedrill.runner.job import new_id
from firedrill.server import messages as m
from firedrill.server.messages import ApiError
from firedrill.server.people.tokens import Caller, hashed, new_secret
from firedrill.server.replica import Replica
from firedrill.server.runs import captures
from firedrill.server.runs.delays import LATE_RESULT, delay
from firedrill.server.runs.log import InputLog, RunBrokenError
from firedrill.server.runs.record import HostedRun, TurnState, WorldGrant, moment
from firedrill.server.runs.sealing import RunEnding, Sealer
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.worker import protocol as p

TRANSIT_S = 2  # added to a target's timeout, since the runner starts its clock a little later
REPORTING_S = 30  # after that, for the runner to say that its agent timed out
CAPTURING_S = 600


class Lifecycle:
    """Moves one run from state to state. `tx` must hold the run's lock, and a runner must first `hold` the run."""

    def __init__(self, replica: Replica, tx: DatabaseTransaction, run: HostedRun) -> None:
        self.run = run
        self._replica = replica
        self._tx = tx
        self._log = InputLog(replica, tx, run)

    def begin(self) -> None:
        if reply := self._apply(p.Begin(self.run.pins)):
            self._advance(reply)

    def hold(self, caller: Caller) -> bool:
        """Give the run to this caller's token, unless another has it. Return whether it was free until now."""
        run = self.run
        if run.ended_at or self.overdue():
            raise ApiError(409, "RUN_ENDED", "The run has ended, or is out of time.")
        if run.holder == caller.token_id:
            return False
        if run.holder is not None:
            raise ApiError(409, "CLAIM_LOST", "Another runner holds this run.")
        run.give_to(caller)
        run.save(self._tx)
        return True

    def claim(self, revision: int) -> m.Claim:
        run = self.run
        prompt = run.turn.prompt
        self._require_at("awaiting_agent", revision)
        assert prompt
        targets = self._replica.builds.open(run.project, run.pins.identity.build_hash).targets
        until = min(time.time() + targets[prompt.target_id].timeout_ms / 1000 + TRANSIT_S, run.deadline)
        claim_id = new_id("claim")
        token = new_secret("world")
        reaches_world = prompt.speaker == "agent"
        if not reaches_world or self._apply(p.Open(token)):
            run.turn.claim_hash = hashed(claim_id)
            token_hash = hashed(token) if reaches_world else ""
            run.turn.agent = WorldGrant(token_hash, until, time.time())
            self._set_status("running", until + REPORTING_S)
        deadline = moment(until)
        assert deadline
        world_token = token if reaches_world else None
        return m.Claim(claim_id, world_token, f"/worlds/{run.id}", deadline, run.view())

    def accepts_token(self, token: str) -> bool:
        grants = (self.run.turn.agent, self.run.turn.receiver)
        now = time.time()
        live = any(grant and grant.token_hash == hashed(token) and now < grant.until for grant in grants)
        return live and not self.overdue()

    def call(self, token: str, call: m.WorldCall, operation_id: str | None) -> bytes:
        """Apply an agent's call, and return the Answer as JSON."""
        given = p.Reach(token, call)
        if operation_id and (earlier := self._log.earlier(operation_id)):
            if earlier[0] != encode(given):
                raise ApiError(409, "IDEMPOTENCY_CONFLICT", "That Idempotency-Key was used for another call.")
            return earlier[1]
        reply = self._apply(given, operation_id)
        if reply and reply.answer:
            return encode(reply.answer)
        return encode(m.Answer(closed=True))

    def refuse_late(self, call: m.WorldCall) -> m.Answer:
        reply = self._apply(p.Reach(m.CLOSED_TOKEN, call))
        if reply and reply.answer:
            return reply.answer
        return m.Answer(closed=True)

    def complete(self, completion: m.Completion) -> None:
        turn = self.run.turn
        self._require_at("running", completion.revision)
        if turn.claim_hash != hashed(completion.claim_id):
            raise ApiError(409, "CLAIM_LOST", "That is not the claim that holds this interaction.")
        assert turn.agent
        result = _validated(completion.result)
        timed_out = result.status == "timed_out"
        excuse = delay(completion.server_wait, turn.agent, self._replica.uptime.since(), timed_out=timed_out)
        if result.status == "completed" and time.time() > turn.agent.until:  # the world missed any later calls
            error = problem("target.TIMEOUT", LATE_RESULT)
            result = TargetResult("timed_out", error=error, attachments=result.attachments)
            excuse = excuse or LATE_RESULT
        self.excuse(excuse)
        if reply := self._apply(p.Complete(result, completion.masked, completion.stores, completion.stores_masked)):
            self._advance(reply)

    def next_callback(self) -> m.CallbackDispatch:
        run = self.run
        token = new_secret("world")
        if run.turn.receiver:
            raise ApiError(409, "CALLBACK_IN_FLIGHT", "Report how the last callback went before taking another.")
        waits = run.status == "awaiting_callbacks"
        reply = None
        if waits or run.status == "running":
            reply = self._apply(p.NextCallback(token))
        if reply and (callback := reply.callback):
            now = time.time()
            run.turn.receiver = WorldGrant(hashed(token), now + callback.timeout_ms / 1000 + TRANSIT_S, now)
            run.save(self._tx)
            return m.CallbackDispatch(run.view(), callback, token)
        if reply and waits:
            self._advance(reply)
        return m.CallbackDispatch(run.view())

    def finish_callback(self, delivered: m.CallbackResult) -> None:
        run = self.run
        if not run.turn.receiver or run.turn.receiver.token_hash != hashed(delivered.token):
            raise ApiError(409, "CLAIM_LOST", "That callback is not on its way.")
        self.excuse(delay(delivered.server_wait, run.turn.receiver, self._replica.uptime.since()))
        if self._apply(p.FinishCallback(delivered.reply)):
            run.turn.receiver = None
            run.save(self._tx)

    def excuse(self, message: str | None) -> None:
        """Record any trouble of the server's own, which makes a failure inconclusive."""
        if message:
            self._apply(p.Excuse(message))

    def seal(self, offered: m.CaptureUpload) -> None:
        run = self.run
        self._require_at("awaiting_captures", offered.revision)
        captures.require_admitted(offered, run.pins.capture, passed=run.turn.passing)
        self._end(RunEnding("sealed"), offered)

    def fail(self, error: Problem) -> None:
        self.end_early(RunEnding("runner_failed", error))

    def end_early(self, ending: RunEnding) -> None:
        """End the run early. One that is already judged keeps its verdict, and loses only its captures."""
        if self.run.status == "awaiting_captures":
            ending = RunEnding("sealed")
        self._end(ending)

    def overdue(self) -> RunEnding | None:
        """Return how the run must end if its runner has lost access, or its lease or a deadline has passed."""
        run = self.run
        lease_until = run.lease_until or 0
        if run.due_at and run.holder_revoked_at:
            return RunEnding("cancelled", "The token of the runner that held the run was revoked.")
        if run.due_at is None or time.time() < min(run.due_at, lease_until):
            return None
        if lease_until < run.due_at:
            message = "The session's lease ran out before the run ended, so its runner has stopped or lost the server."
            return RunEnding("expired", problem("control.LEASE_EXPIRED", message))
        late = "The deadline of its interaction"
        if run.due_at >= run.deadline:
            late = "The run's timeout"
        return RunEnding(
            "timed_out", problem("control.DEADLINE_EXCEEDED", f"{late} passed with no word from a runner.")
        )

    def _require_at(self, status: m.Status, revision: int) -> None:
        if (self.run.status, self.run.revision) != (status, revision):
            message = f"The run has moved on: it is {self.run.status}, at revision {self.run.revision}."
            raise ApiError(409, "STALE_REVISION", message)

    def _apply(self, given: p.Input, operation_id: str | None = None) -> p.WorkerReply | None:
        """Log an input and apply it to the world. Return None if the run has ended."""
        if self.run.ended_at:
            return None
        try:
            reply = self._log.apply(given, operation_id)
        except RunBrokenError as error:
            self._end(RunEnding("runner_failed", error.as_problem()))
            return None
        if reply.stuck:
            self._end(RunEnding("sealed"))
            return None
        return reply

    def _advance(self, reply: p.WorkerReply) -> None:
        """Move to the state that the world now waits in."""
        run = self.run
        step = reply.step
        if isinstance(step, Prompt) and step.target_id in run.pins.target_ids:
            run.turn = TurnState(step)
            self._set_status("awaiting_agent")
        elif step:
            run.turn = TurnState(receiver=run.turn.receiver)
            self._set_status("awaiting_callbacks")
        elif run.pins.capture or reply.has_files:
            run.turn = TurnState(passing=reply.passing)
            self._set_status("awaiting_captures", time.time() + CAPTURING_S)
        else:
            self._end(RunEnding("sealed"))

    def _set_status(self, status: m.Status, due_at: float | None = None) -> None:
        run = self.run
        run.status = status
        run.revision += 1
        run.due_at = min(due_at or run.deadline, run.deadline)
        run.save(self._tx)

    def _end(self, ending: RunEnding, offered: m.CaptureUpload | None = None) -> None:
        Sealer(self._replica, self._tx, self.run, self._log).seal(ending, offered or m.CaptureUpload(0))


def _validated(result: TargetResult) -> TargetResult:
    captures.require_sound(captures.attached(result))
    if (result.status == "completed") != (result.error is None):
        raise ApiError(422, "REQUEST_INVALID", "A result has an error exactly when its status is not completed.")
    try:
        output = None if result.output is UNSET else result.output
        canonical([output, to_builtins(result.error)])
    except NotJsonError as error:
        raise ApiError(422, "REQUEST_INVALID", f"The result cannot be stored: {error}.") from None
    return result
