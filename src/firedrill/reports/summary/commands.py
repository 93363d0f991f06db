"""Describe a whole command: what it set out to run, on which commit, and how each of its drills ended."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from firedrill.model.git import Checkout
from firedrill.model.names import Classification, DrillName
from firedrill.model.record import Record
from firedrill.model.run import Verdict, worst
from firedrill.model.statistics import SetAside
from firedrill.model.usage import ModelUsage, total
from firedrill.reports.attempt.causes import Label

EVERY_DRILL = "every drill"


class Cause(Record, gc=False):
    """Gives one reason for not passing, and the number of trials of which it is true."""

    label: Label
    text: str
    trials: int
    run_id: str | None = None  # one that shows it, unless all were deleted


class Tally(Record, kw_only=True, gc=False):
    """Adds up a drill's runs in one command. It outlives them."""

    title: str | None = None
    passed: int
    failed: int
    inconclusive: int
    cancelled: int
    unknown: int = 0  # trials that were deleted before anything counted them
    set_aside: SetAside | None = None
    attempts: int
    model_usage: ModelUsage | None = None
    averaged_usage: ModelUsage | None = None
    seeds: str = ""  # such as "7, 42 to 46"
    build_hashes: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()  # failures first, and then the commonest
    notes: tuple[str, ...] = ()  # of its passes
    run_id: str | None = None  # the one to open first, unless all were deleted

    @property
    def trials(self) -> int:
        return self.passed + self.failed + self.inconclusive + self.cancelled


class DrillSummary(Record, gc=False):
    """Records how one drill ended in one command."""

    drill_id: str
    verdict: Verdict
    requested: int
    classification: Classification = "contract"
    min_pass_rate: float | None = None
    tally: Tally | None = None  # left out for as long as it can be worked out from the runs


class CommandSummary(Record, tag_field="record", tag="command/1", kw_only=True):
    """Records a command as it stood when it began, or when it ended."""

    command_id: str
    verdict: Verdict
    finished: bool = True
    open_ended: bool = False  # it selected nothing and never finishes, as an Environment's saved episodes do
    cancelled: bool = False
    over_limit: str | None = None  # why it was cancelled, if that was for its cost or its tokens
    started_at: str
    duration_ms: float
    runs: int
    model_usage: ModelUsage | None = None  # as its runner added it up; pages go by the drills' tallies
    drills: list[DrillSummary]
    checkout: Checkout | None = None
    started_by: str | None = None  # on a server
    build_hash: str | None = None
    saved_build: bool = False  # it ran a build that was named by its hash, and not the source
    selection: str | None = None  # EVERY_DRILL, or the flags that chose its drills, apart from the shard
    settings: str = ""  # the flags that set its trials, retries and seed
    shard: tuple[int, int] | None = None  # its number from 1, and of how many
    parts: tuple[str, ...] = ()  # the commands that were joined into this one, such as shards
    gaps: tuple[str, ...] = ()  # what a merge lacked

    @classmethod
    def begun(cls, command_id: str, started_at: str) -> "CommandSummary":
        """Describe a command of which nothing is known but its start."""
        return cls(
            command_id=command_id,
            verdict="inconclusive",
            finished=False,
            started_at=started_at,
            duration_ms=0,
            runs=0,
            drills=[],
        )

    @property
    def scope(self) -> str | None:
        """Return the selection with its shard. Commands of one scope run the same drills, unless the source changes."""
        if self.selection and self.shard:
            return f"{self.selection}, shard {self.shard[0]}/{self.shard[1]}"
        return self.selection


class PageSummary(Record, tag_field="record", tag="page/1", kw_only=True):
    """Records a page of another kind, such as a sweep's grid. The index lists it while its file exists."""

    path: str  # analyses/<name>
    kind: str
    title: str
    verdict: Verdict
    summary: str
    started_at: str

    @property
    def command_id(self) -> str:
        return f"command_{self.path.rpartition('_')[2].removesuffix('.html')}"


def joined(command_id: str, parts: Sequence[CommandSummary]) -> CommandSummary:
    """Make one command of several. A drill that is in more than one gets all their trials and the worst verdict."""
    by_id = defaultdict(list)
    for part in parts:
        for drill in part.drills:
            by_id[drill.drill_id].append(drill)
    builds = {part.build_hash for part in parts}
    return CommandSummary(
        command_id=command_id,
        verdict=worst(part.verdict for part in parts),
        cancelled=any(part.cancelled for part in parts),
        started_at=min(part.started_at for part in parts),
        duration_ms=max(part.duration_ms for part in parts),
        runs=sum(part.runs for part in parts),
        model_usage=total(part.model_usage for part in parts),
        drills=[_pooled(drills) for _, drills in sorted(by_id.items(), key=lambda item: DrillName.of(item[0]).name)],
        checkout=next((part.checkout for part in parts if part.checkout), None),
        build_hash=builds.pop() if len(builds) == 1 else None,
        saved_build=all(part.saved_build for part in parts),
        parts=tuple(name for part in parts for name in (part.command_id, *part.parts) if name != command_id),
        gaps=tuple(gap for part in parts for gap in part.gaps),
    )


def _pooled(drills: list[DrillSummary]) -> DrillSummary:
    if len(drills) == 1:
        return drills[0]
    verdict = worst(drill.verdict for drill in drills)
    return replace(drills[0], verdict=verdict, requested=sum(drill.requested for drill in drills), tally=None)
