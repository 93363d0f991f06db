"""Drills and suites."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta
from msgspec.structs import replace

from firedrill.checks.check import Check
from firedrill.checks.comparisons import Comparison
from firedrill.checks.kinds import CheckSpec
from firedrill.checks.planted import PlantedText
from firedrill.model.names import (
    Classification,
    DrillId,
    DrillName,
    EnvName,
    Id,
    Instruction,
    Positive,
    RelativePath,
    Title,
    Us,
)
from firedrill.model.record import Spec, shown
from firedrill.model.scenario import ActiveFault, DatabaseSpec, Layer, Overrides, Redelivery, Task
from firedrill.model.values import JsonObject
from firedrill.source.target import HttpUrl

MAX_TRIALS = 10_000
MAX_RETRIES = 10
MAX_CONCURRENCY = 1024
MAX_INTERACTIONS = 10_000
MAX_OVERLAPPING = 26

Budget: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000)]
TrialCount: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_TRIALS)]
RepeatKind: TypeAlias = Literal["copies", "restarts"]


class Interaction(Spec):
    id: Id
    after_start_us: Us
    actor_id: Id
    task: Task
    target_id: Id | None = None  # if not the drill's


class Workload(Spec, kw_only=True):
    """A task that recurs. Occurrence n of actor k is the interaction `<id>-<n>-<k>`, both from 1."""

    id: Id
    actor_ids: Annotated[list[Id], Meta(min_length=1)]
    task: Task
    start_after_us: Us = 0
    every_us: Positive
    occurrences: Annotated[int, Meta(ge=1, le=MAX_INTERACTIONS)]

    def interactions(self) -> list[Interaction]:
        return [
            Interaction(f"{self.id}-{n + 1}-{k + 1}", self.start_after_us + n * self.every_us, actor_id, self.task)
            for n in range(self.occurrences)
            for k, actor_id in enumerate(self.actor_ids)
        ]


class Timeline(Spec, kw_only=True):
    horizon_us: Us = 0
    max_tool_calls: Budget = 1000
    max_events: Budget = 10_000
    stop_on_invariant_failure: bool = True
    stop_on_target_failure: bool = True
    interactions: list[Interaction] = []
    workloads: Annotated[list[Workload], Meta(max_length=1000)] = []
    invariants: list[CheckSpec] = []

    def schedule(self) -> list[Interaction]:
        """Return every interaction in the order it runs. Ties keep the order of the file."""
        expanded = [interaction for workload in self.workloads for interaction in workload.interactions()]
        return sorted([*self.interactions, *expanded], key=lambda interaction: interaction.after_start_us)


class Overlap(Spec):
    """Says that interactions at the same instant run at once, and how.

    `copies` delivers a drill's only task that many times. `order` names the interaction that makes each call.
    `waitMs` is how long to wait for an agent's next call, by default its timeout.
    """

    copies: Annotated[int, Meta(ge=1, le=MAX_OVERLAPPING)] = 1  # of a drill's only task
    order: list[Id] = []  # the interaction that makes each call; the seed picks the rest
    wait_ms: Annotated[int, Meta(ge=1, le=3_600_000)] | None = None  # for an agent's next call; else its timeout


class AllowedRepeats(Spec):
    """Says that the checks were written for a task that runs once, although it is copied or its agent restarted."""

    of: Annotated[list[RepeatKind], Meta(min_length=1)]
    clean_replies: JsonObject = {}  # by interaction; they pass, so they show whether only a reply is at fault


class Settle(Spec):
    max_virtual_advance_us: Us
    max_events: Budget = 10_000
    max_tool_calls: Budget = 1000


class Trials(Spec):
    count: TrialCount = 1
    classification: Classification = "contract"
    min_pass_rate: Annotated[float, Meta(gt=0, le=1)] | None = None


class ScriptedReply(Spec):
    when: Comparison
    say: Instruction


class User(Spec):
    """The other side of a conversation: scripted replies, a target that plays the part, or a model with a persona."""

    max_turns: Annotated[int, Meta(ge=1, le=1000)] = shown(10)
    replies: list[ScriptedReply] = []
    target_id: Id | None = None
    persona: Instruction | None = None
    model: Title | None = None
    base_url: HttpUrl | None = None
    key_variable: EnvName | None = None


class Drill(Spec, kw_only=True):
    schema_version: Literal[1]
    id: DrillId
    title: Title | None = None
    tags: list[Id] = []
    target_id: Id
    scenario_id: Id | None = None
    inline_scenario: Layer | None = None
    faults: list[ActiveFault] = []
    redeliver: Annotated[list[Redelivery], Meta(max_length=1000)] = []
    planted: Annotated[list[PlantedText], Meta(max_length=100)] = []
    tool_overrides: Overrides = []
    workspace: RelativePath | None = None
    database: DatabaseSpec | None = None
    trials: Trials | None = None
    allow_idle: bool = False
    allow_repeats: AllowedRepeats | None = None
    replay_ignores: list[str] = []  # patterns of what may differ from a recorded model request
    actor_id: Id | None = None
    task: Task | None = None
    settle: Settle | None = None
    user: User | None = None
    timeline: Timeline | None = None
    overlap: bool | Overlap = False
    invariants: list[CheckSpec] = []  # in a build, also those of its world and scenario
    assertions: Annotated[list[CheckSpec], Meta(min_length=1)]

    @property
    def own_faults(self) -> list[ActiveFault]:
        """The faults that the drill's file lists, apart from those of its world and scenario."""
        inline = self.inline_scenario.faults if self.inline_scenario else []
        return self.faults + inline

    @property
    def checks(self) -> tuple[Sequence[Check], Sequence[Check], Sequence[Check]]:
        """The checks that are judged at each checkpoint, at the end, and after each change."""
        at_checkpoints = self.timeline.invariants if self.timeline else []
        return at_checkpoints, [*self.planted, *self.assertions], self.invariants

    @property
    def states_horizon(self) -> bool:
        return self.settle is not None or self.full_timeline().horizon_us > 0

    @property
    def overlap_settings(self) -> Overlap:
        return self.overlap if isinstance(self.overlap, Overlap) else Overlap()

    @property
    def agent_target_ids(self) -> list[str]:
        """The drill's target, and then those that its interactions name."""
        named = [step.target_id for step in self.timeline.interactions if step.target_id] if self.timeline else []
        return list(dict.fromkeys([self.target_id, *named]))

    def groups(self) -> list[list[Interaction]]:
        """Return the interactions in the order that they run, with those that overlap in one list."""
        schedule = self.full_timeline().schedule()
        if self.overlap is False:
            return [[interaction] for interaction in schedule]
        return [list(group) for _, group in groupby(schedule, lambda interaction: interaction.after_start_us)]

    def full_timeline(self) -> Timeline:
        """Return the timeline, or the one that the short form stands for, with any copies of its task."""
        timeline = self._written_timeline()
        copies = self.overlap_settings.copies
        if copies == 1:
            return timeline
        first = timeline.schedule()[0]
        interactions = [first, *(replace(first, id=f"{first.id}-{n}") for n in range(2, copies + 1))]
        return replace(
            timeline, interactions=interactions, workloads=[], max_tool_calls=timeline.max_tool_calls * copies
        )

    def _written_timeline(self) -> Timeline:
        if self.timeline:
            return self.timeline
        assert self.actor_id and self.task, "validation requires one of the two forms"
        settle = self.settle or Settle(0)
        return Timeline(
            horizon_us=settle.max_virtual_advance_us,
            max_tool_calls=settle.max_tool_calls,
            max_events=settle.max_events,
            interactions=[Interaction("task", 0, self.actor_id, self.task)],
        )


def turn_id(turn: int) -> str:
    """Return the interaction id of a conversation's turn, counted from 1."""
    return "task" if turn == 1 else f"turn-{turn}"


class Suite(Spec, kw_only=True):
    """Selects its `drills` and those with any of its `tags`, or else all. `trials` replaces each one's count."""

    schema_version: Literal[1]
    id: Id
    title: Title | None = None
    drills: list[DrillId] = []
    tags: list[Id] = []
    trials: TrialCount | None = None
    concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] = 1
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 0

    def selects(self, drill: Drill) -> bool:
        is_named = not DrillName.of(drill.id).selectors.isdisjoint(self.drills)
        return is_named or bool(set(self.tags) & set(drill.tags)) or not (self.drills or self.tags)
