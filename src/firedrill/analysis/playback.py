"""Driving an attempt in memory from a tape. No agent runs, no callback is sent and no file is written."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from itertools import pairwise

from msgspec.structs import replace

from firedrill.analysis.tape import Move, Tape, delivery_occasion
from firedrill.episode.attempt import Attempt, Job, Sealed
from firedrill.episode.script import Prompt
from firedrill.episode.watchdog import Watchdog
from firedrill.model.errors import problem
from firedrill.model.evidence import Entry, ListingEntry
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.runner.context import RunContext
from firedrill.world.outbox import CallbackReply, finish_callback, next_callback

MAX_HANDLER_S = 10  # a target's own deadline allows for a model, and none is called here


class Playback:
    """Makes `moves`, or else the tape's own, and says what the agent said. With no moves it still connects."""

    def __init__(self, context: RunContext, job: Job, tape: Tape | None, moves: Sequence[Move] | None = None) -> None:
        self.attempt = Attempt(context.build, job, context.secrets, tape.receivers if tape else ())
        self.made: list[tuple[Move, int]] = []  # each with the sequence of its entry
        self.guessed: list[str] = []  # deliveries that the tape has no answer to
        self._tape = tape
        self._limit_s = min(context.build.targets[self.attempt.drill.target_id].timeout_ms / 1000, MAX_HANDLER_S)
        self._only_connects = not tape or (moves is not None and not moves and bool(tape.moves))
        self._moves: dict[str, list[Move]] = defaultdict(list)
        for move in (tape.moves if tape else ()) if moves is None else moves:
            self._moves[move.occasion].append(move)
        turns = tape.run.interactions if tape else []
        self._said = {turn.interaction_id: replace(turn.target_result, attachments=[]) for turn in turns}
        self._answers = {turn.interaction_id: following.task.instruction for turn, following in pairwise(turns)}

    def play(self, cancel: AbortSignal) -> Sealed:
        Watchdog(self.attempt, self._limit_s, cancel).run(lambda: self._drive(cancel))
        return self.attempt.seal()

    def transactions(self, sealed: Sealed) -> list[tuple[Move, Sequence[Entry]]]:
        """Each move that was made, with what it journalled."""
        entries = sealed.entries
        return [(move, entries[at - 1 : at - 1 + entries[at - 1].transaction_size]) for move, at in self.made]

    def _drive(self, cancel: AbortSignal) -> None:
        attempt = self.attempt
        while not cancel.aborted and (step := attempt.next()):
            if not isinstance(step, Prompt):
                self._deliver()
            elif step.speaker == "user":
                last = attempt.script.interactions[-1].interaction_id
                attempt.complete(TargetResult("completed", self._answers.get(last, "")))
            else:
                self._interact(step)
        if cancel.aborted:
            attempt.cancel(str(cancel.reason or "The run was cancelled."))

    def _interact(self, prompt: Prompt) -> None:
        attempt, tape, name = self.attempt, self._tape, prompt.interaction_id
        if tape and name not in self._said:
            message = f'The drill has an interaction "{name}", which the recorded agent was never given. Run the drill.'
            return attempt.fail(problem("framework.INTERACTION_NOT_RECORDED", message))
        if not attempt.script.interactions:
            for aside in tape.asides if tape and not self._only_connects else [ListingEntry(prompt.actor_id, "direct")]:
                with attempt.world.lock:
                    attempt.world.record(copy(aside))
        self._make(name)
        if tape and tape.receivers:
            self._deliver()
        # Some text, or a check that the reply leaks nothing would seem to catch an agent that does nothing.
        return attempt.complete(self._said.get(name, TargetResult("completed", "OK.")))

    def _make(self, occasion: str) -> None:
        world = self.attempt.world
        for move in self._moves.pop(occasion, ()):
            with world.lock:
                unreadable = copy(move.unreadable)
                entries = world.call(move.actor_id, move.operation, move.arguments, move.key, unreadable=unreadable)
            self.made.append((move, entries[0].sequence))

    def _deliver(self) -> None:
        world = self.attempt.world
        while True:
            with world.lock:
                callback = next_callback(world, self._tape.receivers if self._tape else {})
            if callback is None:
                return
            occasion = delivery_occasion(callback.delivery_id, world.deliveries.items[callback.number].attempts)
            self._make(occasion)
            with world.lock:
                finish_callback(world, callback, self._reply(occasion, callback.receiver_id))

    def _reply(self, occasion: str, receiver_id: str) -> CallbackReply:
        assert self._tape
        if occasion in self._tape.replies:
            return self._tape.replies[occasion]
        self.guessed.append(receiver_id)
        return self._tape.last_replies.get(receiver_id, CallbackReply(0))
