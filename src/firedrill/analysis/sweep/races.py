"""A sweep runs a drill's interactions at once, in each order of their calls that can end differently."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from string import ascii_lowercase
from typing import ClassVar

from msgspec.structs import replace

from firedrill.analysis.sweep.change import Change, Finding, Place, SweptRun, allowing_repeats
from firedrill.analysis.sweep.orders import OrderSearch, Trace
from firedrill.episode.attempt import Job
from firedrill.episode.footprints import ORDER_UNWATCHED
from firedrill.episode.scheduler import AGENT_WAITED, LOOP_BLOCKED
from firedrill.model.errors import UsageError
from firedrill.source.drill import MAX_OVERLAPPING, Drill

ALTERNATING = "alternating"
# An agent that is silent for this long, and for this many times its longest pause, is taken to wait for another.
MIN_WAIT_MS = 2000
WAIT_FACTOR = 3


class _Plan:
    """Holds what all the orders of one sweep share. Each overlapping interaction has a letter."""

    def __init__(self, clean: SweptRun) -> None:
        drill = clean.drill
        overlap = drill.overlap_settings
        if drill.user:
            raise UsageError(f"{drill.id} is a conversation, whose turns cannot race. Sweep a drill without a user.")
        if len(drill.full_timeline().schedule()) == 1:
            overlap = replace(overlap, copies=2)
        self.overlap = overlap
        groups = [group for group in replace(drill, overlap=overlap).groups() if len(group) > 1]
        self.groups = [[interaction.id for interaction in group] for group in groups]
        self.names = [name for group in self.groups for name in group]
        if not 0 < len(self.names) <= MAX_OVERLAPPING:
            raise UsageError(
                f"Races need one task, or 2 to {MAX_OVERLAPPING} interactions that share an afterStartUs with another. "
                f"{drill.id} has {len(self.names):,} of those."
            )
        self.most_calls = clean.attempt.run.budget_usage.tool_calls.attempted
        if not self.most_calls:
            raise UsageError("Races are orders of calls to Tools, and the agent made none.")
        self.repeats_task = overlap.copies > drill.overlap_settings.copies
        self.clean_replies = clean.clean_replies if self.repeats_task else {}
        timeout_ms = max(target.timeout_ms for target in clean.targets)
        self.wait_ms = overlap.wait_ms or min(_wait_ms(clean), timeout_ms)
        self.search = OrderSearch(limit=clean.scope.max_attempts)

    def race(self, order: list[str] | None, reason: str = "") -> "Race":
        """Return the change for an order. Without one the agents take turns, which is the likeliest to do harm."""
        if order is None:
            spelling = ALTERNATING
            order = [name for group in self.groups for name in group * self.most_calls]
        else:
            runs = ((self.letter(name), len(list(calls))) for name, calls in groupby(order))
            spelling = "".join(letter if count == 1 else f"{letter}{count}" for letter, count in runs)
        return Race(order, reason, id=f"order:{spelling}:race").within(self)

    def letter(self, name: str) -> str:
        return ascii_lowercase[self.names.index(name)]


class Race(Change, tag="race"):
    """Runs the interactions at once, or a drill's only task twice, in one order of calls. Then each goes to its end."""

    order: list[str]
    reason: str  # what sets it apart from the order that it was found in

    columns: ClassVar[Sequence[str]] = ("race",)
    leads_to_more: ClassVar[bool] = True
    is_one_of_many: ClassVar[bool] = True

    def within(self, plan: _Plan) -> "Race":
        self.plan = plan
        return self

    @classmethod
    def propose(cls, run: SweptRun, wanted: Sequence[str]) -> Iterator["Race"]:
        if wanted or run.scope.races:
            yield _Plan(run).race(None)

    @classmethod
    def named(cls, run: SweptRun, name: str) -> "Race":
        plan = _Plan(run)
        spelling = name.split(":")[1]
        if spelling == ALTERNATING:
            return plan.race(None)
        letters = ascii_lowercase[: len(plan.names)]
        if not re.fullmatch(rf"([{letters}]([1-9]\d{{0,4}})?)+", spelling):
            raise UsageError(f'An order is named like order:a2ba:race, with the letters {letters}, not "{name}".')
        runs = re.findall(r"(\D)(\d*)", spelling)
        return plan.race([plan.names[letters.index(letter)] for letter, count in runs for _ in range(int(count or 1))])

    def alter(self, job: Job) -> None:
        assert job.drill
        job.notes_footprints = True
        plan = self.plan
        rest = [name for name in dict.fromkeys([self.order[-1], *plan.names]) for _ in range(plan.most_calls)]
        overlap = replace(plan.overlap, order=self.order + rest, wait_ms=plan.wait_ms)
        job.drill = replace(self.saved(job.drill), overlap=overlap)

    def saved(self, drill: Drill) -> Drill:
        if self.plan.repeats_task:
            drill = allowing_repeats(drill, "copies", self.plan.clean_replies)
        return replace(drill, overlap=replace(self.plan.overlap, order=self.order))

    def was_reached(self, run: SweptRun) -> bool:
        """Any order is one that can happen, so a failure counts even if the run strayed from this one."""
        self.trace = Trace(run.attempt.run.racing_calls)
        self.plan.search.traces.append(self.trace)
        if run.attempt.verdict == "failed":
            self.order = self.trace.order  # all of it, so that the saved drill leaves nothing to the seed
        return self._spelling == ALTERNATING or self._was_followed or run.note(LOOP_BLOCKED) is not None

    def judge(self, run: SweptRun) -> Finding | None:
        run.caveats |= _caveats(run)
        if run.attempt.verdict == "passed" and not self._was_followed and (why := run.note(LOOP_BLOCKED)):
            return Finding("inconclusive", why)
        return None

    def follow(self, run: SweptRun) -> Iterator[list["Race"]]:
        plan = self.plan
        if len(run.changes) > 1:
            return
        for order, earlier, later, _ in plan.search.new_reversals(self.trace):
            first, second = (f"{plan.letter(call.interaction_id)}'s {call.operation}" for call in (later, earlier))
            yield [plan.race(order, f"{first} before {second}")]
        if run.note(AGENT_WAITED):  # agents that take a lock can still take it in any order
            for name in plan.names:
                if plan.search.is_new(name) and self.trace.order[:1] != [name]:
                    yield [plan.race([name], f"{plan.letter(name)} starts first")]

    @property
    def clean_runs(self) -> int:
        return self.plan.overlap.copies

    @property
    def place(self) -> Place:
        legend = ", ".join(f"{self.plan.letter(name)}: {name}" for name in self.plan.names)
        return Place(f"Order of calls ({legend})", self._words, "race")

    @property
    def title(self) -> str:
        return f"order {self._words}"

    @property
    def summary(self) -> str:
        return f"race of {' and '.join(self.plan.names)}"

    @property
    def _spelling(self) -> str:
        return self.id.split(":")[1]

    @property
    def _words(self) -> str:
        return f"{self._spelling}: {self.reason}" if self.reason else self._spelling

    @property
    def _was_followed(self) -> bool:
        return self.trace.order[: len(self.order)] == self.order


def _wait_ms(clean: SweptRun) -> int:
    duration_ms = clean.attempt.run.duration_ms
    if WAIT_FACTOR * duration_ms < MIN_WAIT_MS:  # no need to read its journal
        return MIN_WAIT_MS
    calls_ms = (call.wall_offset_ms or 0 for call in clean.recording.calls)
    longest_pause_ms = max(later - earlier for earlier, later in pairwise([0, *calls_ms, duration_ms]))
    return max(MIN_WAIT_MS, int(WAIT_FACTOR * longest_pause_ms))


def _caveats(run: SweptRun) -> Iterator[tuple[str, str]]:
    """Yield what could go wrong between these agents that no order of their calls will show, and why."""
    if any(target.keeps_memory for target in run.targets):
        yield "agents in separate processes", "these shared one, with its locks and its memory"
    if names := [store.name for store in run.start.stores]:
        yield f"races within the {' or the '.join(names)}", "only calls to Tools are put in order"
    if unwatched := run.note(ORDER_UNWATCHED):
        yield "orders that differ only to a Python check", unwatched.removesuffix(".")
    if waited := run.note(AGENT_WAITED):
        yield "orders that need an agent that was silent", waited.removesuffix(".")
