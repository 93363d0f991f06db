"""The result of one attempt, as `run.json` holds it."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import UNSET

from firedrill.model.attachments import CaptureRecord, FileAttachment, Stderr
from firedrill.model.errors import Problem
from firedrill.model.record import Judged, Record, shown
from firedrill.model.scenario import Task
from firedrill.model.usage import ModelUsage
from firedrill.model.values import Json, JsonObject

Verdict: TypeAlias = Literal["passed", "failed", "inconclusive"]
CheckpointKind: TypeAlias = Literal["after_interaction", "after_event", "horizon", "final"]
Protection: TypeAlias = Literal["none", "hooks", "isolated"]  # what kept the agent from reaching real services
BindingEvidence: TypeAlias = Literal["not_checked", "issued", "route_verified", "observed"]

CALL_GIVEN_UP = "framework.CALL_GIVEN_UP"
PROVIDER_FAILED = "framework.PROVIDER_FAILED"
NOT_RECORDED = "framework.MODEL_NOT_RECORDED"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    seen = set(verdicts)
    if "failed" in seen:
        return "failed"
    if "inconclusive" in seen:
        return "inconclusive"
    return "passed"


class Identity(Record, kw_only=True):
    run_id: str
    world_instance_id: str
    drill_id: str
    scenario_id: str | None = None
    target_id: str
    build_hash: str
    setup_hash: str | None = None
    seed: str
    trial: int
    trial_count: int
    attempt: int
    attempt_limit: int
    command_id: str | None = None  # shared by the attempts of one command
    # Set when the result is not a plain run of the agent, and must never be counted as one.
    purpose: Literal["replay", "audit", "sweep", "lost"] | None = None
    origin_run_id: str | None = None  # the attempt before a retry, the run that was replayed, or a sweep's clean run
    test_file: str | None = None  # the file with the drill, from the root, if it is not one of a project's


class Remark(Record):
    """Something that a reader of the verdict should know, with the entry that shows it."""

    code: str
    message: str
    sequence: int | None = None


class TargetResult(Record):
    """Says how the agent's turn ended. `error.details` may hold `traceback`, and an `excerpt` of unusable output."""

    status: Literal["completed", "failed", "timed_out", "cancelled"]
    output: Json = UNSET
    error: Problem | None = None
    attachments: list[Stderr | FileAttachment] = shown([])
    left_running: list[Remark] = []  # work that outlasted its grace
    schema_version: int = shown(1)


class InteractionResult(Record, kw_only=True):
    schema_version: int = shown(1)
    interaction_id: str
    actor_id: str
    task: Task
    scheduled_at_virtual_us: int
    started_at_virtual_us: int
    finished_at_virtual_us: int
    binding_evidence: BindingEvidence
    target_result: TargetResult


class Diff(Record):
    operator: str
    matched: bool
    details: JsonObject


class CheckResult(Record, kw_only=True):
    schema_version: int = shown(1)
    assertion_id: str
    kind: str
    status: Verdict
    gate: bool
    message: str  # "expected 1 row in shop.refunds, found 2"
    expected: Json
    actual: Json
    location: JsonObject
    diff: Diff
    evidence_sequences: list[int]  # at most the first and last ten

    def __bool__(self) -> bool:
        return self.status == "passed"


class Checkpoint(Judged, kw_only=True):
    schema_version: int = shown(1)
    checkpoint_id: str
    kind: CheckpointKind
    interaction_id: str | None = None
    virtual_time_us: int
    verdict: Verdict
    assertion_results: list[CheckResult]


class CallBudget(Record):
    limit: int
    attempted: int
    rejected: int


class EventBudget(Record):
    limit: int
    processed: int
    exhausted: bool


class BudgetUsage(Record):
    tool_calls: CallBudget
    scheduled_events: EventBudget


class EvidenceRange(Record):
    from_sequence: int
    to_sequence: int


class RacingCall(Record):
    """A call of an interaction that overlapped others."""

    interaction_id: str
    operation: str
    group: int = 0  # of the interactions that overlap; calls of different groups never race
    conflicts: list[int] = []  # the place of each other interaction's last call that conflicts with it


class Run(Judged, kw_only=True):
    schema_version: int = shown(1)
    identity: Identity
    title: str | None = None
    status: Literal["sealed", "runner_failed", "cancelled"]
    verdict: Verdict | None = None  # sealed runs only
    doubts: list[Remark] = []  # why a would-be pass is inconclusive
    harm: list[CheckResult] = []  # see `Judge.harm`; looked for only in a sweep, or when a provider failed
    error: Problem | None = None  # runner_failed only
    reason: str | None = None  # cancelled only
    started_at: str  # wall clock: ISO 8601 in UTC, to the millisecond
    duration_ms: float
    started_at_virtual_us: int
    finished_at_virtual_us: int
    binding_evidence: BindingEvidence
    world_consistency: str = shown("atomic")
    interactions: list[InteractionResult]
    checkpoints: list[Checkpoint]
    assertion_results: list[CheckResult]
    budget_usage: BudgetUsage
    model_usage: ModelUsage | None = None
    leftovers: list[Remark] = []  # work past the horizon, receivers not given, overrides and faults never used
    evidence_range: EvidenceRange
    baseline_hash: str
    state_hash: str | None = None
    evidence_hash: str | None = None  # of the bytes of evidence.jsonl, before masking by field name
    trajectory_hash: str | None = None
    racing_calls: list[RacingCall] = []  # in a sweep for races
    fired_faults: list[str] = []  # in a sweep, which then need not read each cell's journal
    protection: Protection | None = None  # older runs do not say
    setup: JsonObject | None = None
    capture: CaptureRecord | None = None
    reproduce: str = ""  # the command, or for an external target the Python call

    @property
    def outcome(self) -> Verdict:
        """How the attempt counts: one that was not sealed is inconclusive."""
        return self.verdict or "inconclusive"

    @property
    def provider_failed(self) -> bool:
        """Whether it has no verdict because of trouble at a model's provider."""
        return any(doubt.code == PROVIDER_FAILED for doubt in self.doubts)

    @property
    def replay_broke_off(self) -> bool:
        """Whether it has no verdict because its model's recorded replies no longer fit."""
        return self.verdict == "inconclusive" and any(doubt.code == NOT_RECORDED for doubt in self.doubts)

    @property
    def files(self) -> list[FileAttachment]:
        attached = [item for step in self.interactions for item in step.target_result.attachments]
        captured = []
        if self.capture:
            captured = [item.attachment for item in self.capture.attachments]
        return [item for item in attached if isinstance(item, FileAttachment)] + captured
