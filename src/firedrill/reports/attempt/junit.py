"""Write JUnit XML, and the file of one attempt, which is green only if the attempt passed."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from firedrill.model.run import Checkpoint, CheckResult, InteractionResult, Run, TargetResult
from firedrill.model.text import printable
from firedrill.model.wording import clipped, one_line, pretty
from firedrill.reports.attempt.causes import cause, notes
from firedrill.reports.attempt.findings import stderr_of
from firedrill.reports.check_values import explanation
from firedrill.reports.render import offline


class Failure(Struct):
    """Holds a JUnit `failure` or `error` element."""

    element: Literal["failure", "error"]
    type: str
    message: str
    text: str = ""


class TestCase(Struct):
    """Holds a JUnit `testcase` element."""

    classname: str
    name: str
    failure: Failure | None = None
    seconds: float = 0
    out: str = ""
    err: str = ""


class TestSuite(Struct):
    """Holds a JUnit `testsuite` element."""

    name: str
    cases: list[TestCase]
    seconds: float
    started_at: str
    properties: Mapping[str, object]
    out: str = ""

    def count(self, element: str) -> int:
        return sum(case.failure is not None and case.failure.element == element for case in self.cases)


def junit_document(suites: list[TestSuite], seconds: float) -> bytes:
    totals = {element: sum(suite.count(element) for suite in suites) for element in ("failure", "error")}
    tests = sum(len(suite.cases) for suite in suites)
    return offline().render("junit.xml", suites=suites, tests=tests, seconds=seconds, **totals)


def attempt_junit(run: Run) -> bytes:
    identity = run.identity
    budget = run.budget_usage
    name = suite_name(identity.drill_id, identity.purpose)
    prefix = f"firedrill.{name}.trial-{identity.trial}.attempt-{identity.attempt}"
    cases = [_interaction_case(f"{prefix}.target", step) for step in run.interactions]
    cases += [_check_case(f"{prefix}.assertion", at, check) for at in run.checkpoints for check in at.assertion_results]
    if run.outcome == "inconclusive" or (run.outcome == "failed" and not any(case.failure for case in cases)):
        error_type = run.error.code if run.error else run.verdict or run.status
        failure = Failure("error", error_type, cause(run))
        cases.insert(0, TestCase(f"{prefix}.runner", "drill runner", failure))
    properties = {
        "runId": identity.run_id,
        "seed": identity.seed,
        "trajectoryHash": run.trajectory_hash,
        "virtualTimeUs": run.finished_at_virtual_us - run.started_at_virtual_us,
        "toolCalls.attempted": budget.tool_calls.attempted,
        "toolCalls.limit": budget.tool_calls.limit,
        "scheduledEvents.processed": budget.scheduled_events.processed,
        "scheduledEvents.limit": budget.scheduled_events.limit,
        "attachments": len(run.files),
    }
    suite = TestSuite(name, cases, run.duration_ms / 1000, run.started_at, properties, "\n".join(notes(run)))
    return junit_document([suite], suite.seconds)


def suite_name(drill_id: str, purpose: str | None) -> str:
    return f"{purpose}.{drill_id}" if purpose else drill_id


def _interaction_case(classname: str, step: InteractionResult) -> TestCase:
    stderr = printable(clipped(stderr_of(step), 50_000))
    return TestCase(classname, f"interaction {step.interaction_id}", _failure_of(step.target_result), err=stderr)


def _failure_of(result: TargetResult) -> Failure | None:
    if result.status == "completed":
        return None
    if not (error := result.error):
        return Failure("error", result.status, result.status, result.status)
    text = (error.details or {}).get("traceback", error.message)
    return Failure("error", error.code, one_line(error.message), printable(str(text)))


def _check_case(classname: str, checkpoint: Checkpoint, check: CheckResult) -> TestCase:
    case = TestCase(classname, f"{checkpoint.checkpoint_id}/{check.assertion_id}")
    if check.status != "passed" and check.gate:
        values = printable("\n".join(explanation(check)))
        values = values or pretty({"expected": check.expected, "actual": check.actual, "diff": check.diff}, 100_000)
        case.failure = Failure("failure" if check.status == "failed" else "error", check.kind, check.message, values)
    elif check.status != "passed":
        case.out = f"{check.status}, but does not gate: {check.message}"
    return case
