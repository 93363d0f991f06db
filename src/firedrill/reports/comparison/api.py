"""Compare two reports for the SDK and `--json`. A comparison states what differs, and never which is better."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args

from firedrill.model import evidence as e
from firedrill.model.errors import UsageError
from firedrill.model.record import Record, exposed, shown
from firedrill.model.run import Verdict
from firedrill.model.values import JsonObject, digest, encode_sorted
from firedrill.reports.bundles.manifest import MANIFEST, Redaction
from firedrill.reports.bundles.reading import ReportLike, read_entries
from firedrill.reports.bundles.verify import VerifiedReport, verify_report
from firedrill.reports.comparison.differences import Compatibility, DetailKind, Differences, Paired, Side

MAX_DETAILS = 25
MAX_DETAIL_BYTES = 16 * 1024

_JUDGEMENT = frozenset({"presence", "status", "actual", "expected"})
_ALIGNMENTS = {
    "operations": "Calls are aligned as in a diff, so one extra call is one difference.",
    "state_changes": "The nth write to a row is paired with the nth write to the same row.",
    "assertions": "Checks are paired by checkpoint and id.",
}


class ComparedRun(Record, kw_only=True):
    """Identifies one of the two runs."""

    report_directory: str
    run_id: str
    status: str
    verdict: Verdict | None = None
    drill_id: str
    scenario_id: str | None = None
    target_id: str
    seed: str
    build_hash: str
    purpose: str | None = None
    state_hash: str | None = None
    trajectory_hash: str | None = None


class CountChange(Record):
    subject: str
    baseline: int
    candidate: int
    delta: int
    baseline_errors: int | None = None
    candidate_errors: int | None = None


class CheckChange(Record, kw_only=True):
    checkpoint_id: str
    assertion_id: str
    baseline: Verdict | None = None
    candidate: Verdict | None = None
    actual_changed: bool
    expected_changed: bool


class InteractionChange(Record):
    interaction_id: str
    baseline: str | None = None
    candidate: str | None = None


class Changes(Record, kw_only=True):
    verdict_changed: bool
    state_changed: bool | None = None  # these two need both runs sealed
    trajectory_changed: bool | None = None
    differing_calls: int
    operation_counts: list[CountChange]
    state_change_counts: list[CountChange]
    event_counts: list[CountChange]
    assertions: list[CheckChange]
    interactions: list[InteractionChange]
    replies: list[str] = []  # the ids of the interactions whose replies differ


class ComparisonSummary(Record, kw_only=True):
    """Summarizes how two runs differ."""

    schema_version: int = shown(1)
    compatibility: Compatibility
    outcome: Literal["unchanged", "changed", "not_comparable"]
    baseline: ComparedRun
    candidate: ComparedRun
    changes: Changes

    def __bool__(self) -> bool:
        return self.outcome == "unchanged"


class DetailSource(Record):
    """Identifies the bundle that one side of the details came from."""

    run_id: str
    manifest_digest: str
    redaction: Redaction


class Detail(Record):
    """Describes one item that differs between the runs."""

    kind: DetailKind
    key: str
    identity: JsonObject
    changed_fields: list[str]
    baseline: JsonObject
    candidate: JsonObject


class ComparisonDetails(Record, kw_only=True):
    """Holds one page of the differences of one kind."""

    schema_version: int = shown(1)
    baseline: DetailSource
    candidate: DetailSource
    compatibility: Compatibility
    kind: DetailKind
    alignment: str
    offset: int
    total: int
    items: list[Detail]  # type: ignore[assignment]
    next_offset: int | None = None


class ComparedReports(Differences):
    """Verifies two bundles, and works out how they differ."""

    def __init__(self, baseline: ReportLike, candidate: ReportLike) -> None:
        self.reports = verify_report(baseline), verify_report(candidate)
        super().__init__(*(Side(report.result, read_entries(report.directory)) for report in self.reports))

    def summary(self) -> ComparisonSummary:
        changes = changes_of(self)
        changed: Literal["changed", "unchanged"] = "changed" if any(changes.to_dict().values()) else "unchanged"
        return ComparisonSummary(
            compatibility=self.compatibility,
            outcome="not_comparable" if self.compatibility.status == "incompatible" else changed,
            baseline=_compared(self.reports[0]),
            candidate=_compared(self.reports[1]),
            changes=changes,
        )


def compare_runs(baseline_report: ReportLike, candidate_report: ReportLike) -> ComparisonSummary:
    """Say whether two reports had the same inputs, and how their checks, calls and state differ.

    `compatibility.status` is `exact_inputs`; `descriptive_only` if the build, the simulated user's lines or the way
    of running differ; or `incompatible` if the drill, scenario, target or seed does. The result is true only if its
    `outcome` is `unchanged`.
    """
    return ComparedReports(baseline_report, candidate_report).summary()


def compare_run_details(
    baseline_report: ReportLike, candidate_report: ReportLike, *, kind: DetailKind, offset: int = 0, limit: int = 10
) -> ComparisonDetails:
    """Return one page of the calls, writes or checks that differ, each with both of its values.

    `kind` is `operations`, `state_changes` or `assertions`. Calls are aligned as in a diff.
    """
    if kind not in get_args(DetailKind):
        raise UsageError(f"kind must be one of {', '.join(get_args(DetailKind))}, not {kind!r}.")
    if type(offset) is not int or type(limit) is not int or offset < 0 or not 1 <= limit <= MAX_DETAILS:
        raise UsageError(f"offset must be a whole number from 0, and limit one from 1 to {MAX_DETAILS}.")
    compared = ComparedReports(baseline_report, candidate_report)
    pairs: list[Paired] = getattr(compared, kind)
    next_offset = offset + limit if offset + limit < len(pairs) else None
    return ComparisonDetails(
        baseline=_source(compared.reports[0]),
        candidate=_source(compared.reports[1]),
        compatibility=compared.compatibility,
        kind=kind,
        alignment=_ALIGNMENTS[kind],
        offset=offset,
        total=len(pairs),
        items=[exposed(_detail(kind, pair)) for pair in pairs[offset : offset + limit]],
        next_offset=next_offset,
    )


def changes_of(differences: Differences) -> Changes:
    sides = left, right = differences.baseline, differences.candidate
    sealed = left.run.status == right.run.status == "sealed"
    before, after = ({step.interaction_id: step.target_result.status for step in s.run.interactions} for s in sides)
    state_changed = left.run.state_hash != right.run.state_hash if sealed else None
    trajectory_changed = None
    if sealed:
        trajectory_changed = left.run.trajectory_hash != right.run.trajectory_hash
    return Changes(
        verdict_changed=differences.verdict_changed,
        state_changed=state_changed,
        trajectory_changed=trajectory_changed,
        differing_calls=sum(not same for _, _, same in differences.call_pairs),
        operation_counts=_operation_counts(left, right),
        state_change_counts=_counts(left, right, _row_written),
        event_counts=_counts(left, right, lambda entry: str(entry.event) if type(entry) is e.EventEntry else None),
        assertions=[
            _check_change(pair) for pair in differences.assertions if _JUDGEMENT.intersection(pair.changed_fields)
        ],
        replies=[turn.interaction_id for turn in differences.turns if turn.reply_differs],
        interactions=[
            InteractionChange(name, before.get(name), after.get(name))
            for name in sorted(before | after)
            if before.get(name) != after.get(name)
        ],
    )


def _row_written(entry: e.Entry) -> str | None:
    if type(entry) is not e.StateEntry:
        return None
    return f"{entry.package_id}.{entry.namespace}/{entry.row_id}"


def _counts(left: Side, right: Side, subject: Callable[[e.Entry], str | None]) -> list[CountChange]:
    before, after = (Counter(filter(None, map(subject, side.entries))) for side in (left, right))
    names = (name for name in sorted(before | after) if before[name] != after[name])
    return [CountChange(name, before[name], after[name], after[name] - before[name]) for name in names]


def _operation_counts(*sides: Side) -> list[CountChange]:
    before, after = (Counter(str(call.invocation.operation) for call in side.calls) for side in sides)
    errors = [Counter(str(c.invocation.operation) for c in side.calls if c.outcome.status != "ok") for side in sides]
    return [
        CountChange(name, before[name], after[name], after[name] - before[name], errors[0][name], errors[1][name])
        for name in sorted(before | after)
        if (before[name], errors[0][name]) != (after[name], errors[1][name])
    ]


def _check_change(pair: Paired) -> CheckChange:
    return CheckChange(
        checkpoint_id=pair.identity["checkpointId"],
        assertion_id=pair.identity["assertionId"],
        baseline=(pair.baseline or {}).get("status"),
        candidate=(pair.candidate or {}).get("status"),
        actual_changed=bool({"presence", "actual"} & set(pair.changed_fields)),
        expected_changed=bool({"presence", "expected"} & set(pair.changed_fields)),
    )


def _compared(report: VerifiedReport) -> ComparedRun:
    run = report.result
    names = ("run_id", "drill_id", "scenario_id", "target_id", "seed", "build_hash", "purpose")
    return ComparedRun(
        report_directory=report.directory,
        status=run.status,
        verdict=run.verdict,
        state_hash=run.state_hash,
        trajectory_hash=run.trajectory_hash,
        **{name: getattr(run.identity, name) for name in names},
    )


def _source(report: VerifiedReport) -> DetailSource:
    manifest_digest = digest(Path(report.directory, MANIFEST).read_bytes())
    return DetailSource(report.manifest.run_id, manifest_digest, report.manifest.redaction)


def _detail(kind: DetailKind, pair: Paired) -> Detail:
    key = encode_sorted([kind, *pair.identity.values()]).decode()
    return Detail(kind, key, pair.identity, pair.changed_fields, _bounded(pair.baseline), _bounded(pair.candidate))


def _bounded(value: JsonObject | None) -> JsonObject:
    if value is None:
        return {"state": "absent"}
    text = encode_sorted(value)
    fits = len(text) <= MAX_DETAIL_BYTES
    content = {"state": "available", "value": value} if fits else {"state": "omitted", "reason": "size_limit"}
    return {**content, "bytes": len(text), "digest": digest(text)}
