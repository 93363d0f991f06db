"""Attempts put together by hand, for shapes of evidence that would be slow or awkward to get from a real run."""

from itertools import count

from firedrill.model import evidence as e
from firedrill.model import run as r
from firedrill.model.attachments import FileAttachment, FileRedaction, Stderr
from firedrill.model.errors import problem
from firedrill.model.names import OperationRef
from firedrill.model.scenario import Task
from firedrill.model.statistics import statistics
from firedrill.model.values import digest
from firedrill.reports.bundles.writing import Recording
from firedrill.reports.results import AttemptResult, DrillResult, RunResult, Selection, TrialResult
from firedrill.reports.summary.history import save_run

_numbers = count(1)
NO_TOOLS = ()


class Attempt:
    def __init__(self, drill="refund-once", **identity):
        self.number = next(_numbers)
        self.identity = {
            "run_id": f"run_{self.number:032x}", "world_instance_id": "world_1", "drill_id": drill,
            "build_hash": "sha256:" + "ab" * 32, "seed": "43", "trial": 1, "trial_count": 1, "attempt": 1,
            "attempt_limit": 1, "target_id": "agent", "command_id": "command_1",
        } | identity  # fmt: skip
        self.entries, self.checks, self.attachments, self.files, self.now = [], [], [], {}, 0
        self.add(e.LifecycleEntry(action="world_created", world_instance_id="world_1", details={}))

    def add(self, *entries):
        first = len(self.entries) + 1
        for index, entry in enumerate(entries):
            entry.schema_version, entry.sequence, entry.virtual_time_us = 1, first + index, self.now
            entry.transaction_id, entry.transaction_index, entry.transaction_size = f"tx_{first}", index, len(entries)
            entry.correlation_id = f"corr_{self.number}_{first}"
        self.entries += entries
        return self

    def call(self, operation, arguments, *effects, value=None, error=None, status=None, key=None, **fields):
        call = e.Call("call_1", f"corr_{self.number}", OperationRef(*operation.split(".", 1)), "bind_1", arguments, key)
        outcome = e.Outcome(status or "tool_error", error=problem(*error)) if error else e.Outcome("ok", value)
        fields = {"idempotency": "not_requested", "committed": bool(effects) or not error} | fields
        return self.add(e.OperationEntry(invocation=call, actor_id="support", outcome=outcome, **fields), *effects)

    def check(self, name, status="passed", message="1 row in shop.refunds", actual=1, **fields):
        fields = {
            "kind": "state.count", "gate": True, "expected": {"operator": "equals", "value": 1},
            "location": {"subject": "state", "packageId": "shop", "namespace": "refunds", "path": []},
            "diff": r.Diff("equals", status == "passed", {}),
            "evidence_sequences": [entry.sequence for entry in self.entries if entry.kind == "state_change"][:10],
        } | fields  # fmt: skip
        self.checks.append(r.CheckResult(assertion_id=name, status=status, message=message, actual=actual, **fields))
        return self.add(e.VerificationEntry(checkpoint_id="final", checkpoint_kind="final", result=self.checks[-1]))

    def attach(self, path, media_type, name=None):
        content, kept = path.read_bytes(), FileRedaction("not_applied", None)
        file = FileAttachment(
            f"attachment-{len(self.files):032x}", name or path.name, media_type, len(content), digest(content), kept
        )
        self.attachments.append(file)
        self.files[file.id] = path
        return self

    def recording(
        self, *, reply="Done.", error=None, ending="failed", stderr="", task="Refund order 7.", tools=NO_TOOLS, **fields
    ):
        printed = [Stderr(stderr, len(stderr), len(stderr), False)] if stderr else []
        result = r.TargetResult(ending if error else "completed", reply, error, printed + self.attachments)
        interaction = r.InteractionResult(
            interaction_id="task", actor_id="support", task=Task(task), scheduled_at_virtual_us=0,
            started_at_virtual_us=0, finished_at_virtual_us=0, binding_evidence="observed", target_result=result,
        )  # fmt: skip
        checked = r.worst(check.status for check in self.checks if check.gate)
        final = r.Checkpoint(
            checkpoint_id="final",
            kind="final",
            virtual_time_us=self.now,
            verdict=checked,
            assertion_results=self.checks,
        )
        evidence, calls = e.encode_entries(self.entries), sum(entry.kind == "operation" for entry in self.entries)
        fields = {
            "status": "sealed", "verdict": "failed" if error else checked, "duration_ms": 12.5,
            "started_at": f"2027-01-02T10:00:{self.number / 1000 % 60:06.3f}Z",
            "started_at_virtual_us": 0, "finished_at_virtual_us": self.now, "binding_evidence": "observed",
            "interactions": [interaction], "checkpoints": [final], "assertion_results": self.checks,
            "budget_usage": r.BudgetUsage(r.CallBudget(1000, calls, 0), r.EventBudget(10_000, 0, False)),
            "evidence_range": r.EvidenceRange(1, len(self.entries)), "baseline_hash": "sha256:" + "0" * 64,
            "evidence_hash": digest(evidence), "reproduce": f"firedrill run {self.identity['drill_id']} --seed 43",
        } | fields  # fmt: skip
        return Recording(
            r.Run(identity=r.Identity(**self.identity), **fields), self.entries, evidence, tools, self.files
        )

    def save(self, reports, **fields):
        recording = self.recording(**fields)
        return AttemptResult(recording.run, "", save_run(reports, recording))


def write(row_id, after, before=None, namespace="refunds"):
    change = "insert" if before is None else "delete" if after is None else "update"
    return e.StateEntry(
        package_id="shop", namespace=namespace, row_id=row_id, change=change, before=before, after=after
    )


def refunded_once(drill="refund-once", **identity):
    attempt = Attempt(drill, **identity).call("shop.orders.get", {"id": "o_7"}, value={"total": 1000})
    return attempt.call("shop.refunds.create", {"order": "o_7", "amount": 1000}, write("re_1", {"amount": 1000})).check(
        "one-refund"
    )


def refunded_twice(drill="refund-once", **identity):
    attempt = Attempt(drill, **identity).call("shop.orders.get", {"id": "o_7"}, value={"total": 1000})
    refund = ("shop.refunds.create", {"order": "o_7", "amount": 1000})
    fault = e.FaultEntry(
        package_id="shop",
        fault_id="timeout",
        operation=OperationRef("shop", "refunds.create"),
        timing="lost_reply",
        error_code="TIMEOUT",
    )
    attempt.call(*refund, write("re_1", {"amount": 1000}), fault, error=("tool.TIMEOUT", "The gateway timed out."))
    attempt.call(*refund, write("re_2", {"amount": 1000}), value={"id": "re_2"})
    return attempt.check("one-refund", "failed", "expected 1 row in shop.refunds, found 2", 2)


def command(reports, *saved, verdict=None, min_pass_rate=None, selected=(), cancelled=False):
    """The result of a command that made these attempts."""
    drills, first = [], saved[0].result
    for name in dict.fromkeys(one.result.identity.drill_id for one in saved):
        own = [one for one in saved if one.result.identity.drill_id == name]
        trials = []
        for number in sorted({one.result.identity.trial for one in own}):
            attempts = [one for one in own if one.result.identity.trial == number]
            outcomes = {one.result.outcome for one in attempts}
            trials.append(TrialResult(number, "43", outcomes.pop() if len(outcomes) == 1 else "inconclusive", attempts))
        verdicts, requested = [trial.verdict for trial in trials], own[0].result.identity.trial_count
        rates = statistics(verdicts, requested, "quality", min_pass_rate)
        judged = r.worst(verdicts + ["inconclusive"] * (requested - len(trials)))
        if min_pass_rate:
            judged = "passed" if rates.pass_rate >= min_pass_rate else "failed"
        drills.append(
            DrillResult(
                drill_id=name,
                verdict=judged,
                passed=rates.passed,
                failed=rates.failed,
                inconclusive=rates.excluded,
                statistics=rates,
                trials=trials,
            )
        )
    return RunResult(
        command_id=first.identity.command_id, started_at=first.started_at, duration_ms=80,
        verdict=verdict or r.worst(drill.verdict for drill in drills), cancelled=cancelled,
        repository_root=str(reports),
        build_hash=first.identity.build_hash, diagnostics=[], report_index=str(reports / "index.html"), drills=drills,
        selection=Selection(drill_ids=[*(drill.drill_id for drill in drills), *selected], tags=[]),
    )  # fmt: skip
