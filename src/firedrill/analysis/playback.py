"""Playing an episode with a recorded agent and recorded receivers. Nothing is sent and no file is written."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from itertools import pairwise
from math import inf

from msgspec.structs import replace

from firedrill.analysis.stores import StoreEdits, recorded_edits
from firedrill.analysis.tape import Move, Tape, delivery_occasion
from firedrill.bindings.gateway import NoReply
from firedrill.episode.attempt import Job
from firedrill.episode.callbacks import CallbackSender
from firedrill.episode.episode import Episode, WorldAccess
from firedrill.episode.loop import play
from firedrill.episode.script import Prompt
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import Entry
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.runner.context import RunContext
from firedrill.world.outbox import CallbackReply, OutgoingCallback

MAX_HANDLER_S = 10  # a target's own deadline allows for a model, and none is called here


class Playback:
    """Makes `moves`, or else the tape's own, and says what the agent said. With no moves it only lists the tools.

    `edits`, or else the tape's own, are the changes to the workspace and the database.
    """

    def __init__(
        self,
        context: RunContext,
        job: Job,
        tape: Tape | None,
        cancel: AbortSignal,
        moves: Sequence[Move] | None = None,
        edits: StoreEdits | None = None,
    ) -> None:
        receivers = tape.receivers if tape else {}
        self.episode = Episode(context.build, job, context.secrets.copy(), receivers, cancel, MAX_HANDLER_S)
        self.attempt = self.episode.attempt
        self.made: list[tuple[Move, int]] = []  # each with the sequence of its entry
        self.guessed: list[str] = []  # the receivers of deliveries that the tape has no answer to
        self._tape = tape
        self._cancel = cancel
        if moves is None:
            moves = tape.moves if tape else []
        if edits is None:
            edits = {}
            if tape:
                edits = recorded_edits(tape.entries, self.episode.world.baseline)
        self.edits = edits
        self._only_lists = not tape or (bool(tape.moves or tape.uses_stores) and not (moves or edits))
        self._asides = deque(tape.asides if tape and not self._only_lists else [])
        self._moves: dict[str, list[Move]] = defaultdict(list)
        for move in moves:
            self._moves[move.occasion].append(move)
        turns = tape.run.interactions if tape else []
        self._results = {turn.interaction_id: replace(turn.target_result, attachments=[]) for turn in turns}
        self._user_lines = {turn.interaction_id: following.task.instruction for turn, following in pairwise(turns)}

    def play(self) -> Episode:
        """Play until only sealing is left."""
        sender = CallbackSender(self.episode.callbacks, self._receive, self._cancel)
        play(self.episode, self._perform, sender, self._cancel)
        return self.episode

    def transactions(self, entries: Sequence[Entry]) -> list[tuple[Move, Sequence[Entry]]]:
        """Return each move that was made, with the entries that it journalled."""
        return [(move, entries[at - 1 : at - 1 + entries[at - 1].transaction_size]) for move, at in self.made]

    def _perform(self, prompt: Prompt, access: WorldAccess | None) -> TargetResult:
        name = prompt.interaction_id
        if access is None:
            last = self.attempt.script.interactions[-1].interaction_id
            return TargetResult("completed", self._user_lines.get(last, ""))
        if self._tape and name not in self._results:
            message = f'The drill has an interaction "{name}", which the recorded agent was never given. Run the drill.'
            raise FiredrillError("framework.INTERACTION_NOT_RECORDED", message)
        if self._only_lists:
            access.port.list_tools()
        self._make_moves(name)
        self.episode.note_stores(self.edits.get(name, []))
        # Some text, or a check that the reply leaks nothing would seem to catch an agent that does nothing.
        return self._results.get(name, TargetResult("completed", "OK."))

    def _receive(self, callback: OutgoingCallback) -> CallbackReply:
        assert self._tape
        attempt_number = self.episode.world.deliveries.items[callback.number].attempts
        occasion = delivery_occasion(callback.delivery_id, attempt_number)
        self._make_moves(occasion)
        if occasion in self._tape.replies:
            return self._tape.replies[occasion]
        self.guessed.append(callback.receiver_id)
        return self._tape.last_replies.get(callback.receiver_id, CallbackReply(0))

    def _make_moves(self, occasion: str) -> None:
        def make_all() -> None:
            for move in self._moves.pop(occasion, ()):
                self._record_asides(before=move.number)
                self._make(move)
            self._record_asides(before=self._next_number())

        self.episode.watchdog.run(make_all)

    def _make(self, move: Move) -> None:
        gateway = self.episode.gateway
        self.made.append((move, gateway.world.journal.next_sequence))
        hold = gateway.open(move.actor_id)
        with suppress(NoReply):
            unreadable = copy(move.unreadable)
            gateway.call(hold.access, "direct", move.operation, move.arguments, move.key, unreadable=unreadable)
        hold.release()

    def _next_number(self) -> float:
        """Return the number of the first move that is still to be made."""
        waiting = next(iter(self._moves.values()), None)
        return waiting[0].number if waiting else inf

    def _record_asides(self, before: float) -> None:
        world = self.episode.world
        while self._asides and self._asides[0].calls_before < before:
            with world.lock:
                world.record(copy(self._asides.popleft().entry))
