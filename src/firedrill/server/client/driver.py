"""Doing what a hosted run asks of its runner, until it has ended."""

import threading
import time
from contextlib import ExitStack

from firedrill.bindings.gateway import Hold
from firedrill.episode.script import Prompt
from firedrill.model.errors import FiredrillError, Problem, problem
from firedrill.model.run import TargetResult
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.runner.context import AttemptAgents, RunContext
from firedrill.server import messages as m
from firedrill.server.client.connection import ServerClient, Unreachable
from firedrill.server.client.relay import Relay, RemotePort
from firedrill.targets.agent_thread import AgentThread
from firedrill.tools.tracebacks import summary

POLL_S = 0.2
ENDING_S = 30  # for the server to end a run that is out of time


class HostedDriver:
    """`stop` fires on a cancel here, and when the server has ended the run."""

    def __init__(
        self, server: ServerClient, context: RunContext, agents: AttemptAgents, run: m.RunView, stop: AbortSignal
    ) -> None:
        self._server = server
        self._context = context
        self._agents = agents
        self._run = run
        self._stop = stop
        self._path = f"/api/runs/{run.id}"
        self._secrets: Secrets = agents.secrets
        self._relay = Relay(server, run.id, agents.secrets, self._heard, self._lose)
        self._turn: tuple[Hold, AbortSignal] | None = None
        self._lost: FiredrillError | None = None
        self._sending = threading.Lock()
        self._courier, self._waking = AgentThread(), threading.Lock()
        self._base_url = ""

    def drive(self) -> None:
        try:
            with ExitStack() as cleanup, self._courier:
                self._listen(cleanup)
                while not self._run.ended_at:
                    self._run = self._step(self._run)
        except Unreachable:
            raise
        except FiredrillError as error:
            self.fail(error.as_problem())
        except Exception as error:
            self.fail(problem("framework.RUNNER_FAILED", f"The runner broke: {summary(error)}"))

    def fail(self, error: Problem) -> None:
        """End the run without a verdict, unless the server has ended it or is about to."""
        try:
            self._server.post(f"{self._path}/fail", m.RunnerFailure(self._secrets.mask(error)), m.RunView)
        except m.ApiError as refusal:
            given_up_at = time.monotonic() + ENDING_S
            while not self._server.get(self._path, m.RunView).ended_at:
                if refusal.code != "control.RUN_ENDED" or time.monotonic() > given_up_at:
                    raise
                time.sleep(POLL_S)

    def _listen(self, cleanup: ExitStack) -> None:
        if self._context.build.targets[self._run.pins.identity.target_id].bindings != ["direct"]:
            from firedrill.bindings.http.listener import Listener

            listener = Listener(self._relay)
            cleanup.callback(listener.close)
            self._base_url = listener.url

    def _step(self, run: m.RunView) -> m.RunView:
        if run.status == "awaiting_captures":
            return self._submit_captures(run)
        if self._stop.aborted:
            reason = self._secrets.mask_text(str(self._stop.reason or "The run was cancelled."))[:1000]
            return self._server.post(f"{self._path}/cancel", m.Cancellation(reason), m.RunView)
        if run.prompt:
            return self._interact(run.prompt, run.revision)
        return self._send_callbacks()

    def _interact(self, prompt: Prompt, revision: int) -> m.RunView:
        claim = self._server.post(f"{self._path}/claim", m.NewClaim(revision), m.Claim)
        if claim.run.ended_at:
            return claim.run
        result = self._act(prompt, claim.token) if claim.token else self._agents.perform(prompt, AbortSignal())
        self._require_nothing_lost()
        sent = self._secrets.mask(result)
        completion = m.Completion(claim.claim_id, claim.run.revision, sent, masked=sent.output != result.output)
        return self._server.post(f"{self._path}/complete", completion, m.RunView)

    def _act(self, prompt: Prompt, server_token: str) -> TargetResult:
        hold, signal = self._turn = self._relay.open(prompt.actor_id, server_token), AbortSignal()
        port = RemotePort(self._relay, hold.access)
        result = self._agents.perform(
            prompt, signal, base_url=self._base_url, token=hold.access.token, port=port, revoke=hold.release
        )
        if result.status != "completed":
            self._relay.retire(prompt.actor_id)
        self._relay.settle()
        return result

    def _heard(self, answer: m.Answer) -> None:
        if answer.budget_error:
            self._stop_turn(answer.budget_error)
        if answer.callbacks_due:  # the agent may be waiting for them
            with self._waking:
                self._courier.submit(self._send_meanwhile)

    def _lose(self, error: FiredrillError) -> None:
        """The agent tried something that no check will see, so the run must not be judged."""
        self._lost = error
        self._stop_turn(error.as_problem())

    def _require_nothing_lost(self) -> None:
        if self._lost:
            raise self._lost

    def _stop_turn(self, reason: Problem) -> None:
        if self._turn:
            hold, signal = self._turn
            hold.release()
            signal.abort(reason)

    def _send_meanwhile(self) -> None:
        try:
            self._send_callbacks()
        except FiredrillError as error:
            if error.code != "control.RUN_ENDED":
                self._lose(error)

    def _send_callbacks(self) -> m.RunView:
        with self._sending:
            while not self._stop.aborted:
                self._require_nothing_lost()
                dispatch = self._server.post(f"{self._path}/callbacks/next", None, m.CallbackDispatch)
                if not (dispatch.callback and dispatch.token):
                    return dispatch.run
                self._send_callback(dispatch)
        return self._run

    def _send_callback(self, dispatch: m.CallbackDispatch) -> None:
        from firedrill.bindings.sending import send

        callback, token = dispatch.callback, dispatch.token
        assert callback and token
        receiver = self._context.receivers.get(callback.receiver_id)
        if receiver is None or not callback.path.startswith("/"):  # else the server could choose the host
            raise FiredrillError("control.REPLY_INVALID", "The server sent a callback for no receiver of this runner.")
        hold = self._relay.open(callback.actor_id, token)
        try:
            reply = send(callback, receiver, self._run.id, self._stop)
        finally:
            hold.release()
        self._relay.settle()
        self._server.post(f"{self._path}/callbacks/reply", m.CallbackResult(token, self._secrets.mask(reply)), m.Done)

    def _submit_captures(self, run: m.RunView) -> m.RunView:
        capture = self._agents.finish(passed=not run.keeps_failure_captures)
        files = {file_id: path.read_bytes() for file_id, path in self._agents.captures.paths.items()}
        return self._server.post(f"{self._path}/captures", m.CaptureUpload(run.revision, capture, files), m.RunView)
