"""Play an episode with a recorded agent and recorded receivers. Nothing is sent and no file is written."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from itertools import pairwise
from math import inf

from msgspec.structs import replace

from firedrill.analysis.recording import PlannedCall, RecordedRun, delivery_occasion
from firedrill.analysis.stores import StoreEdits, recorded_edits
from firedrill.bindings.gateway import NoReply
from firedrill.episode.attempt import Job
from firedrill.episode.callbacks import CallbackSender
from firedrill.episode.episode import Episode, WorldAccess
from firedrill.episode.loop import play
from firedrill.episode.script import Prompt, Together
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import Entry
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.runner.context import RunContext
from firedrill.world.outbox import CallbackReply, OutgoingCallback

MAX_HANDLER_S = 10  # a target's own deadline allows for a model, and none is called here


class Playback:
    """Makes `planned_calls`, or else the recording's own, and says what the agent said.

    With no calls it only lists the tools.
    `edits`, or else the recording's own, are the changes to the workspace and the database.
    """

    def __init__(
        self,
        context: RunContext,
        job: Job,
        recording: RecordedRun | None,
        cancel: AbortSignal,
        planned_calls: Sequence[PlannedCall] | None = None,
        edits: StoreEdits | None = None,
    ) -> None:
        receivers = recording.receivers if recording else {}
        self.episode = Episode(context.build, job, context.secrets.copy(), receivers, cancel, MAX_HANDLER_S)
        self.episode.gateway.on_restart = None  # the recording already has the calls of the agent's next start
        self.attempt = self.episode.attempt
        self.made: list[tuple[PlannedCall, int]] = []  # each with the sequence of its entry
        self.guessed: list[str] = []  # the receivers of deliveries that the recording has no answer to
        self._recording = recording
        self._cancel = cancel
        if planned_calls is None:
            planned_calls = recording.planned_calls if recording else []
        if edits is None:
            edits = {}
            if recording:
                edits = recorded_edits(recording.entries, self.episode.world.baseline)
        self.edits = edits
        self._only_lists = not recording or (
            bool(recording.planned_calls or recording.uses_stores) and not (planned_calls or edits)
        )
        self._other_requests = deque(recording.other_requests if recording and not self._only_lists else [])
        self._planned_calls: dict[str, list[PlannedCall]] = defaultdict(list)
        groups = [group for group in self.attempt.drill.groups() if len(group) > 1]
        self._slots = {one.id: slot for group in groups for slot, one in enumerate(group, 1)}
        lasts = {one.id: group[-1].id for group in groups for one in group}  # whose list has all their calls, in order
        for planned in planned_calls:
            self._planned_calls[lasts.get(planned.occasion, planned.occasion)].append(planned)
        turns = recording.run.interactions if recording else []
        self._results = {turn.interaction_id: replace(turn.target_result, attachments=[]) for turn in turns}
        self._user_lines = {turn.interaction_id: following.task.instruction for turn, following in pairwise(turns)}

    def play(self) -> Episode:
        """Play until only sealing is left."""
        sender = CallbackSender(self.episode.callbacks, self._receive, self._cancel)
        play(self.episode, self._perform, self._perform_together, sender, self._cancel)
        return self.episode

    def transactions(self, entries: Sequence[Entry]) -> list[tuple[PlannedCall, Sequence[Entry]]]:
        """Return each call that was made, with the entries that it journalled."""
        return [(planned, entries[at - 1 : at - 1 + entries[at - 1].transaction_size]) for planned, at in self.made]

    def _perform(self, prompt: Prompt, access: WorldAccess | None) -> TargetResult:
        name = prompt.interaction_id
        if access is None:
            last = self.attempt.script.interactions[-1].interaction_id
            return TargetResult("completed", self._user_lines.get(last, ""))
        result = self._result_of(name, access)
        self._act(name)
        return result

    def _perform_together(self, step: Together) -> None:
        results = [self._result_of(prompt.interaction_id, self.episode.admit(prompt)) for prompt in step.prompts]
        self._act(step.prompts[-1].interaction_id)
        for prompt, result in zip(step.prompts, results, strict=True):
            self.episode.dismiss(prompt, result)
        self.episode.complete_together(step, results)

    def _result_of(self, name: str, access: WorldAccess) -> TargetResult:
        if self._recording and name not in self._results:
            message = f'The drill has an interaction "{name}", which the recorded agent was never given. Run the drill.'
            raise FiredrillError("framework.INTERACTION_NOT_RECORDED", message)
        if self._only_lists:
            access.port.list_tools()
        # Some text, or a check that the reply leaks nothing would seem to catch an agent that does nothing.
        return self._results.get(name, TargetResult("completed", "OK."))

    def _act(self, name: str) -> None:
        self._make_calls(name)
        self.episode.note_stores(self.edits.get(name, []))

    def _receive(self, callback: OutgoingCallback) -> CallbackReply:
        assert self._recording
        attempt_number = self.episode.world.deliveries.items[callback.number].attempts
        occasion = delivery_occasion(callback.delivery_id, attempt_number)
        self._make_calls(occasion)
        if occasion in self._recording.replies:
            return self._recording.replies[occasion]
        self.guessed.append(callback.receiver_id)
        return self._recording.last_replies.get(callback.receiver_id, CallbackReply(0))

    def _make_calls(self, occasion: str) -> None:
        def make_all() -> None:
            for planned in self._planned_calls.pop(occasion, ()):
                self._record_other_requests(before=planned.number)
                self._make(planned)
            self._record_other_requests(before=self._next_number())

        self.episode.watchdog.run(make_all)

    def _make(self, planned: PlannedCall) -> None:
        gateway = self.episode.gateway
        self.made.append((planned, gateway.world.journal.next_sequence))
        hold = gateway.open(planned.actor_id, slot=self._slots.get(planned.occasion, 0))
        with suppress(NoReply):
            unreadable = copy(planned.unreadable)
            gateway.call(
                hold.access, "direct", planned.operation, planned.arguments, planned.key, unreadable=unreadable
            )
        hold.release()

    def _next_number(self) -> float:
        """Return the number of the first call that is still to be made."""
        waiting = next(iter(self._planned_calls.values()), None)
        return waiting[0].number if waiting else inf

    def _record_other_requests(self, before: float) -> None:
        world = self.episode.world
        while self._other_requests and self._other_requests[0].calls_before < before:
            with world.lock:
                world.record(copy(self._other_requests.popleft().entry))
