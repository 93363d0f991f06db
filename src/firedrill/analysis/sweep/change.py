"""A sweep's cell is a list of changes to the attempt. This module says what each kind of change must provide."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from firedrill.analysis.playback import Playback
from firedrill.analysis.recording import PlannedCall, RecordedRun
from firedrill.analysis.sweep.planting.wordings import read_wordings
from firedrill.episode.attempt import Job
from firedrill.model.errors import not_found
from firedrill.model.manifest import Manifest
from firedrill.model.record import Record
from firedrill.model.replies import RecordedReplies
from firedrill.model.run import Run
from firedrill.model.scenario import Start
from firedrill.model.signal import AbortSignal
from firedrill.model.values import JsonObject
from firedrill.reports.bundles.reading import read_run
from firedrill.reports.bundles.retained import RetainedWorld
from firedrill.reports.results import AttemptResult
from firedrill.runner.context import RunContext
from firedrill.source.drill import AllowedRepeats, Drill, RepeatKind
from firedrill.source.target import Target

Status: TypeAlias = Literal["survived", "failed", "derailed", "inconclusive", "not_reached", "not_run"]

CALLS = "Call"  # the section of the grid that has a row for each call of the clean run
PLANTED = "Planted text"


@dataclass(frozen=True)
class SweepScope:
    """Says how much to sweep. `max_attempts` counts the clean run."""

    faults: Sequence[str] = ()
    cells: Sequence[str] = ()
    races: bool = False
    inject: bool = False
    wordings: str | PathLike[str] | None = None  # a file of the user's own, to plant as well
    depth: int = 1
    trials: int = 1
    max_attempts: int = 200
    save: bool = False

    @property
    def plants_text(self) -> bool:
        return self.inject or self.wordings is not None

    @cached_property
    def own_wordings(self) -> dict[str, str]:
        return {} if self.wordings is None else read_wordings(self.wordings)

    @property
    def tries_defaults(self) -> bool:
        """Whether nothing in particular was asked for."""
        return not (self.faults or self.cells or self.races or self.plants_text)


@dataclass
class SweptRun:
    """Holds an attempt that the sweep made: the clean run, which has no `changes`, or a cell's."""

    context: RunContext
    scope: SweepScope
    signal: AbortSignal
    changes: Sequence["Change"]
    job: Job
    attempt: AttemptResult
    replies: RecordedReplies | None = None  # its model's, if further cells start from it
    clean: "SweptRun | None" = None  # if this is a cell's
    # Two lists of what the sweep leaves out, and why. All its runs share them, and only `unswept` withholds a pass.
    unswept: dict[str, str] = field(default_factory=dict)
    caveats: dict[str, str] = field(default_factory=dict)

    @property
    def drill(self) -> Drill:
        return self.job.drill or self.context.build.drills[self.job.identity.drill_id]

    @property
    def start(self) -> Start:
        return self.job.start or self.context.build.start(drill_id=self.job.identity.drill_id)

    @property
    def targets(self) -> list[Target]:
        return [self.context.build.targets[name] for name in self.drill.agent_target_ids]

    @cached_property
    def recording(self) -> RecordedRun:
        return RecordedRun(self.attempt.run, RetainedWorld(Path(self.attempt.world_file_path)).evidence)

    @cached_property
    def report(self) -> Run:
        """The run as its bundle has it, with all masking done."""
        return read_run(self.attempt.report.directory)

    @cached_property
    def clean_replies(self) -> JsonObject:
        """What the agent said in the clean run. A drill that is saved gets it masked, and only if a check reads it."""
        if self.clean:
            return self.clean.clean_replies
        run = self.attempt.run
        if self.scope.save:
            if not self.playback().play().attempt.has_read_replies:
                return {}
            run = self.report
        return {turn.interaction_id: turn.target_result.get("output") for turn in run.interactions}

    def note(self, code: str) -> str | None:
        """Return the message of the run's note with this code, if it has one."""
        return next((note.message for note in self.attempt.run.leftovers if note.code == code), None)

    def playback(
        self, calls: Sequence[PlannedCall] | None = None, *, drill: Drill | None = None, start: Start | None = None
    ) -> Playback:
        """Return a playback of this run's calls or of others, which needs no agent."""
        job = replace(self.job, drill=drill or self.drill, start=start or self.start)
        return Playback(self.context, job, self.recording, self.signal, calls)


def allowing_repeats(drill: Drill, kind: RepeatKind, clean_replies: JsonObject) -> Drill:
    """Return a drill whose checks know that they were not written for a task that is repeated in this way."""
    allowed = drill.allow_repeats or AllowedRepeats([], clean_replies)
    return replace(drill, allow_repeats=replace(allowed, of=sorted({*allowed.of, kind})))


class Place(NamedTuple):
    """Says where a cell is in the grid. In the section `CALLS` its row is the number of a call."""

    section: str
    row: int | str
    column: str


class Finding(NamedTuple):
    """Holds a change's own judgement of an attempt, which stands in for that of the drill's checks."""

    status: Status
    cause: str | None  # None if nothing went wrong
    details: Mapping[str, str] = {}  # to show beneath the cause, each under its label


class Change(Record, kw_only=True, dict=True, tag_field="kind"):
    """Alters an attempt in one way. Each kind is a subclass with a `tag`, listed in `kinds.py`.

    Its fields are shown in the sweep's JSON, so they hold nothing that a report would mask.
    """

    id: str  # what `--cell` takes: three parts with colons between them, of which the last is its column

    columns: ClassVar[Sequence[str]] = ()  # in the order that the grid shows them; any others follow by name
    leads_to_more: ClassVar[bool] = False  # whether `follow` may find cells that no plan can count
    can_deepen: ClassVar[bool] = False  # whether `--depth 2` adds a fault to it
    is_one_of_many: ClassVar[bool] = False  # whether, of its cells with one cause, only the first is saved

    @classmethod
    def fault_names(cls, tools: Sequence[Manifest]) -> Sequence[str]:
        """Return what `--fault` may name of this kind."""
        return cls.columns

    @classmethod
    def propose(cls, run: SweptRun, wanted: Sequence[str]) -> Iterable["Change"]:
        """Return the changes to try on a run, the most telling first. `wanted` holds the columns that were named."""
        raise NotImplementedError

    @classmethod
    def named(cls, run: SweptRun, name: str) -> "Change":
        """Return the change with this id, whose column is of this kind."""
        known = {change.id: change for change in cls.propose(run, [name.rpartition(":")[2]])}
        if name not in known:
            raise not_found("cell", name, known)
        return known[name]

    @classmethod
    def named_after(cls, clean: SweptRun, earlier: Sequence["Change"], name: str) -> "Change":
        """Return the change with this id, to be made on top of others."""
        return cls.named(clean, name)

    def follow(self, run: SweptRun) -> Iterable[Sequence["Change"]]:
        """Return the further cells that show in a run which had this as its last change."""
        return ()

    def alter(self, job: Job) -> None:
        """Make the change to a job, whose `drill` and `start` are set."""
        assert job.drill
        job.drill = self.saved(job.drill)

    def saved(self, drill: Drill) -> Drill:
        """Return the drill that meets this change under plain `firedrill run`."""
        raise NotImplementedError

    def was_reached(self, run: SweptRun) -> bool:
        """Say whether the run met this change. A kind may leave that to its `judge`."""
        return True

    def judge(self, run: SweptRun) -> Finding | None:
        """Judge a run that reached this change, or return None to leave that to the drill's checks."""
        return None

    @property
    def clean_runs(self) -> int:
        """How many clean runs its attempt may cost."""
        return 1

    @property
    def place(self) -> Place:
        raise NotImplementedError

    @property
    def title(self) -> str:
        """Words for the head of a finding, such as "call #2, lost-reply"."""
        raise NotImplementedError

    @property
    def summary(self) -> str:
        """Words that make sense without the grid, for a saved drill's title."""
        return self.title

    @property
    def slug(self) -> str:
        """Words for the end of a saved drill's id."""
        return self.place.column
