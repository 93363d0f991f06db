"""Pair up the inputs, calls, writes and checks of two attempts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Struct

from firedrill.model import evidence as e
from firedrill.model.changes import RowChange, row_change
from firedrill.model.evidence import touched_rows
from firedrill.model.record import Record
from firedrill.model.run import InteractionResult, Run, Verdict
from firedrill.model.secrets import has_mask
from firedrill.model.values import JsonObject, encode_sorted, equal
from firedrill.reports.attempt.causes import broken_interactions, deciding_checks
from firedrill.reports.comparison.alignment import align

DetailKind: TypeAlias = Literal["operations", "state_changes", "assertions"]

_SAME_TEST = ("drill", "scenario", "target", "seed")
_SAME_SOURCE = frozenset({"drill", "scenario", "target", "build"})
_CHECK_FIELDS = ("kind", "status", "gate", "message", "expected", "actual", "location", "diff")


class Compatibility(Record):
    status: Literal["exact_inputs", "descriptive_only", "incompatible"]
    can_attribute_behavior_change: bool
    differences: list[str]
    explanation: str


class Paired(Struct):
    """Holds one thing as each attempt had it, or None where it had no such thing."""

    identity: JsonObject
    baseline: JsonObject | None
    candidate: JsonObject | None

    @property
    def changed_fields(self) -> list[str]:
        left, right = self.baseline, self.candidate
        if left is None or right is None:
            return ["presence"]
        return [name for name in left | right if not equal(left.get(name, UNSET), right.get(name, UNSET))]


class TurnPair(Struct):
    """Holds one interaction as each attempt had it, or None where it ended sooner."""

    interaction_id: str
    baseline: InteractionResult | None
    candidate: InteractionResult | None

    @property
    def task_differs(self) -> bool:
        return self.baseline is None or self.candidate is None or self.baseline.task != self.candidate.task

    @property
    def reply_differs(self) -> bool:
        if self.baseline is None or self.candidate is None:
            return True
        return not equal(self.baseline.target_result.output, self.candidate.target_result.output)


class Side:
    """Holds one side of a comparison: a masked run and its entries."""

    def __init__(self, run: Run, entries: Sequence[e.Entry]) -> None:
        self.run = run
        self.entries = entries
        self.calls = [entry for entry in entries if type(entry) is e.OperationEntry]

    @property
    def inputs(self) -> dict[str, Any]:
        identity = self.run.identity
        switches = [entry for entry in self.entries if type(entry) is e.FaultControlEntry]
        return {
            "drill": identity.drill_id,
            "scenario": identity.scenario_id,
            "target": identity.target_id,
            "seed": identity.seed,
            "build": identity.build_hash,
            "runtime_controls": ", ".join(
                f"{s.package_id}.{s.fault_id} {'on' if s.active else 'off'}" for s in switches
            ),
            "purpose": identity.purpose,
        }

    @property
    def was_cut_short(self) -> bool:
        """Say whether it may have ended for another reason than that its user had no more to say."""
        run = self.run
        invariant_failed = any(point.verdict == "failed" and point.kind != "final" for point in run.checkpoints)
        return run.status != "sealed" or invariant_failed or bool(broken_interactions(run))

    @property
    def writes(self) -> dict[tuple[Any, ...], JsonObject]:
        """Return each write by its row and its number among that row's writes."""
        seen: Counter[tuple[str, ...]] = Counter()
        writes = {}
        for entry in self.entries:
            if type(entry) is e.StateEntry:
                row = (entry.package_id, entry.namespace, entry.row_id)
                seen[row] += 1
                writes[(*row, seen[row])] = {"change": entry.change, "before": entry.before, "after": entry.after}
        return writes

    @property
    def checks(self) -> dict[tuple[Any, ...], JsonObject]:
        results = ((at.checkpoint_id, check.to_dict()) for at in self.run.checkpoints for check in at.assertion_results)
        return {(at, check["assertionId"]): {name: check[name] for name in _CHECK_FIELDS} for at, check in results}


class Differences:
    """Works out how two runs differ, each part when it is first asked for."""

    def __init__(self, baseline: Side, candidate: Side) -> None:
        self.baseline, self.candidate = baseline, candidate

    @cached_property
    def compatibility(self) -> Compatibility:
        left, right = self.baseline.inputs, self.candidate.inputs
        names = [name for name in left if left[name] != right[name]]
        if not _SAME_SOURCE.intersection(names) and self._user_differs:
            names.append("user_messages")
        differing = f"The runs differ in {', '.join(names).replace('_', ' ')}"
        if set(names) & set(_SAME_TEST):
            return Compatibility("incompatible", False, names, f"{differing}, so they are not the same test.")
        if names or left["runtime_controls"]:
            reason = "A harness switched faults during the runs"
            if names:
                reason = differing
            explanation = f"{reason}, so a difference may come from that and not from the agent."
            return Compatibility("descriptive_only", False, names, explanation)
        explanation = "The drill, scenario, target, seed and build are the same, so a difference comes from the agent."
        return Compatibility("exact_inputs", True, names, explanation)

    @cached_property
    def turns(self) -> list[TurnPair]:
        sides = (self.baseline, self.candidate)
        left, right = ({step.interaction_id: step for step in side.run.interactions} for side in sides)
        return [TurnPair(name, left.get(name), right.get(name)) for name in left | right]

    @property
    def _user_differs(self) -> bool:
        """Say whether a simulated user said other things, or went on for longer. Nothing else can vary the tasks."""
        shorter = min(self.baseline, self.candidate, key=lambda side: len(side.run.interactions))
        turns = self.turns[: len(shorter.run.interactions)] if shorter.was_cut_short else self.turns
        return any(turn.task_differs for turn in turns)

    @cached_property
    def call_pairs(self) -> list[tuple[int | None, int | None, bool]]:
        """Pair the calls: an index into each side's, and whether the two are the same."""
        left, right = ([_call_keys(call) for call in side.calls] for side in (self.baseline, self.candidate))
        return [(a, b, a is not None and b is not None and left[a] == right[b]) for a, b in align(left, right)]

    @cached_property
    def operations(self) -> list[Paired]:
        pairs = []
        for position, (a, b, same) in enumerate(self.call_pairs, 1):
            if same:
                continue
            place = {"position": position, "baselineCall": _number(a), "candidateCall": _number(b)}
            left = None if a is None else call_fields(self.baseline.calls[a])
            right = None if b is None else call_fields(self.candidate.calls[b])
            pairs.append(Paired(place, left, right))
        return pairs

    @cached_property
    def state_changes(self) -> list[Paired]:
        return _differing(("packageId", "namespace", "rowId", "mutation"), self.baseline.writes, self.candidate.writes)

    @cached_property
    def assertions(self) -> list[Paired]:
        return _differing(("checkpointId", "assertionId"), self.baseline.checks, self.candidate.checks)

    @cached_property
    def rows(self) -> list[RowChange]:
        """Return the rows that ended differently: `before` is the baseline's, and `after` the candidate's.

        A run that did not write a row is taken to have left it as the other found it.
        """
        left, right = touched_rows(self.baseline.entries), touched_rows(self.candidate.entries)
        changes = []
        for key in sorted(left.keys() | right.keys()):
            ours = left[key][1] if key in left else right[key][0]
            theirs = right[key][1] if key in right else left[key][0]
            if not equal(ours, theirs):
                changes.append(row_change(key, ours, theirs))
        return changes

    @property
    def only_masked_rows_differ(self) -> bool:
        """Say whether the rows look alike while their hashes, which were taken before masking, differ."""
        left, right = self.baseline.run, self.candidate.run
        comparable = left.status == right.status == "sealed" and left.baseline_hash == right.baseline_hash
        if self.rows or not comparable or left.state_hash == right.state_hash:
            return False
        return any(has_mask([*touched_rows(side.entries).values()]) for side in (self.baseline, self.candidate))

    @property
    def verdict_changed(self) -> bool:
        left, right = self.baseline.run, self.candidate.run
        return (left.status, left.verdict) != (right.status, right.verdict)

    @property
    def judged_differently(self) -> bool:
        return self.verdict_changed or _statuses(self.baseline.run) != _statuses(self.candidate.run)


def _statuses(run: Run) -> dict[str, Verdict]:
    return {name: check.status for name, check in deciding_checks(run).items()}


def call_fields(call: e.OperationEntry) -> JsonObject:
    """Return a call without the ids that differ between two identical runs."""
    error = call.outcome.error
    if error:
        result = {"error": {"code": error.code, "message": error.message}}
    else:
        result = {"value": call.outcome.get("value")}
    override = {}
    if call.tool_override:
        override = {"toolOverride": call.tool_override.to_dict()}
    return {
        "operation": msgspec.to_builtins(call.invocation.operation),
        "arguments": call.invocation.arguments,
        "outcome": {"status": call.outcome.status, **result},
        "idempotency": call.idempotency,
        "committed": call.committed,
        "actorId": call.actor_id,
        **override,
    }


def _call_keys(call: e.OperationEntry) -> tuple[bytes, bytes, str]:
    """Return what calls are paired by, strictest first: the whole call, its request, and its operation."""
    name = str(call.invocation.operation)
    return encode_sorted(call_fields(call)), encode_sorted((name, call.invocation.arguments)), name


def _number(index: int | None) -> int | None:
    return None if index is None else index + 1


def _differing(
    names: Sequence[str], left: Mapping[tuple[Any, ...], JsonObject], right: Mapping[tuple[Any, ...], JsonObject]
) -> list[Paired]:
    keys = (key for key in sorted(left.keys() | right.keys()) if not equal(left.get(key), right.get(key)))
    return [Paired(dict(zip(names, key, strict=True)), left.get(key), right.get(key)) for key in keys]
