"""Moving an `Episode` on at its caller's pace, with a log of moves from which it can be made again."""

from collections.abc import Iterable
from contextlib import closing, suppress
from copy import copy
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from weakref import finalize

from firedrill.bindings.gateway import NoReply
from firedrill.edge.attempt import shared_proxy
from firedrill.episode.attempt import Sealed
from firedrill.episode.episode import Episode, WorldAccess
from firedrill.episode.script import Prompt
from firedrill.episode.watchdog import background_watch
from firedrill.model.errors import FiredrillError, Problem, UsageError
from firedrill.model.evidence import Entry, ModelCall, ModelEntry, OperationEntry
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef
from firedrill.model.run import TargetResult, Verdict
from firedrill.model.signal import AbortSignal
from firedrill.model.values import JsonObject
from firedrill.runner.context import RunContext
from firedrill.runner.job import new_job
from firedrill.tools.watchdog import Interrupted

if TYPE_CHECKING:
    from firedrill.targets.persona import PersonaAgent

MAX_HANDLER_S = 30  # a target's own deadline allows for its model too

_UNFINISHED = "framework.EPISODE_UNFINISHED"
_NO_TURN = "This episode has no turn left. Call `finish`, or start another with `reset`."
_NO_TOKEN = "-"  # nothing listens, so there is no secret to make and to mask


class _Call(NamedTuple):
    operation: OperationRef
    arguments: JsonObject
    key: str | None
    unreadable: Problem | None


# A call, the end of a turn of the agent or the user, the user's call of its model, or None for a listing of the Tools.
Move: TypeAlias = _Call | TargetResult | ModelCall | None


class Stepper:
    """Holds an episode at its agent's turn. It is also the port of that agent, whichever turn is open."""

    def __init__(self, context: RunContext, drill_id: str, seed: int) -> None:
        build = context.build
        if stores := build.start(drill_id=drill_id).stores:
            raise UsageError(f"{drill_id} has a {stores[0].name}, which calls do not reach. Use run_drills for it.")
        if feature := build.local_feature(build.drills[drill_id]):
            raise UsageError(f"{drill_id} has {feature}, which cannot be stepped through. Use run_drills for it.")
        self.context = context
        self.drill_id = drill_id
        self.seed = seed
        self.lock = RLock()  # frameworks make a model's calls in parallel, and the log must have the journal's order
        self.prompt: Prompt | None = None
        self._job = new_job(build, build.drills[drill_id], seed)
        self._job.reproduce = f'environment.reset("{drill_id}", seed={seed})'
        self._secrets = context.secrets.copy()
        self._persona: PersonaAgent | None = None
        self._episode = Episode(build, self._job, self._secrets, {}, AbortSignal(), MAX_HANDLER_S)
        self._access: WorldAccess | None = None  # of the open turn, or else of the last
        self._moves: list[Move] = []
        self._close = finalize(self, self._episode.world.close)  # a trainer may drop an episode unfinished
        background_watch.add(self._episode.watchdog)
        self._open_next_turn()

    @property
    def actor_id(self) -> str:
        return self._last_access().port.actor_id

    @property
    def is_over(self) -> bool:
        """Whether the agent can do no more: no turn is left, its budget is spent, or a Tool got stuck."""
        return self.prompt is None or self._last_access().signal.aborted or self._episode.attempt.is_cut_short

    def call(
        self, operation: OperationRef, arguments: JsonObject, key: str | None, unreadable: Problem | None
    ) -> list[Entry]:
        with self.lock:
            port = self._last_access().port  # which refuses a call after the last turn, and doubts the episode
            self._moves.append(_Call(operation, arguments, key, unreadable))
            try:
                return port.call(operation, arguments, key, unreadable)
            except NoReply as silence:
                silence.holds.clear()  # nobody else could end a hang, so the caller's timeout is taken to have passed
                raise
            except Interrupted:
                return [self._calls()[-1]]

    def list_tools(self) -> list[Manifest]:
        with self.lock:
            port = self._last_access().port
            self._moves.append(None)
            return port.list_tools()

    def end_turn(self, result: TargetResult) -> None:
        """End the agent's turn, and play on to its next one."""
        with self.lock:
            if self.prompt is None:
                raise UsageError(_NO_TURN)
            self._complete(result)
            while self.prompt and self.prompt.speaker == "user":
                self._complete(self._ask_user(self.prompt))

    def fork(self) -> "Stepper":
        """Make the same moves in a new world. That also copies what Tools and checks keep for themselves."""
        with self.lock:
            if not self._close.alive:
                raise UsageError("This episode is finished. Fork it before `finish`.")
            other = Stepper(self.context, self.drill_id, self.seed)
            other._persona = copy(self._persona)
            other._secrets.add(*self._secrets.values)
            other._repeat(self._moves)
            for ours, theirs in zip(self._calls(), other._calls(), strict=False):
                if ours.trajectory_part() != theirs.trajectory_part():
                    raise FiredrillError(
                        "framework.TOOL_NOT_DETERMINISTIC",
                        f"{ours.invocation.operation} gave another answer when it was called again, so the episode "
                        "cannot be forked. Have the Tool take its time from ctx.clock, and its ids from ctx.random.",
                    )
            return other

    def finish(self) -> Verdict:
        """End the open turn with no reply, and judge. What the agent never got to do or say cannot have passed."""
        attempt = self._episode.attempt
        with self.lock:
            is_silent = self.prompt is not None
            if is_silent:
                self.end_turn(TargetResult("completed", ""))
            if self.prompt:
                message = f'The episode was finished before the agent had its turn "{self.prompt.interaction_id}".'
                attempt.doubts.add(_UNFINISHED, f"{message} Reply until it is done.")
            while self.prompt:
                self._complete(TargetResult("completed", ""))
            if is_silent and attempt.has_read_replies:
                attempt.doubts.add(_UNFINISHED, "A check reads the agent's reply, and was given none. Call `reply`.")
            if attempt.has_read_model_calls:
                message = "A check reads the model's calls, which an Environment does not see. Use run_drills for it."
                attempt.doubts.add("framework.MODEL_NOT_SEEN", message)
            self._access = None
            self._close.detach()
            return self._episode.close()

    def seal(self) -> Sealed:
        sealed = self._episode.seal()
        sealed.run.protection = None  # no agent ran inside an edge
        return sealed

    def _last_access(self) -> WorldAccess:
        if self._access is None:
            raise UsageError(_NO_TURN)
        return self._access

    def _complete(self, result: TargetResult) -> None:
        self._moves.append(result)
        self._episode.complete(result)
        self._open_next_turn()

    def _open_next_turn(self) -> None:
        step = self._episode.next_step()
        assert step is None or isinstance(step, Prompt), "only a receiver is sent callbacks"
        self.prompt = step
        if step and step.speaker != "user":
            self._access = self._episode.begin(_NO_TOKEN)

    def _ask_user(self, prompt: Prompt) -> TargetResult:
        from firedrill.runner.agents import AttemptAgents
        from firedrill.runner.live import LiveAgents
        from firedrill.runner.local import site_of

        episode = self._episode
        journal = episode.world.journal.entries
        entries_before = len(journal)
        with closing(AttemptAgents(self.context, self._job, AbortSignal())) as agents:
            self._persona = agents.persona = self._persona or agents.persona  # it remembers having said goodbye
            self._secrets.add(*agents.secrets.values)
            live = LiveAgents(
                episode, partial(site_of, episode), self.context, agents, self._job.identity, AbortSignal()
            )
            with closing(live):
                result = live.perform(prompt, None)
        shared_proxy.close_if_unused()  # nothing closes an Environment
        self._moves += [entry.call for entry in journal[entries_before:] if type(entry) is ModelEntry]
        return result

    def _repeat(self, moves: Iterable[Move]) -> None:
        for move in moves:
            if move is None:
                self.list_tools()
            elif isinstance(move, TargetResult):
                self._complete(move)
            elif isinstance(move, ModelCall):
                self._episode.record_request(move)
            else:
                with suppress(NoReply, FiredrillError):  # as it was raised the first time
                    self.call(*move)

    def _calls(self) -> list[OperationEntry]:
        with self._episode.world.lock:
            return [entry for entry in self._episode.world.journal.entries if type(entry) is OperationEntry]
