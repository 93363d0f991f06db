"""Write the JUnit file of a whole command, which is green only if the command passed."""

from collections.abc import Callable
from itertools import groupby

from firedrill.model.names import DrillName
from firedrill.model.text import counted
from firedrill.model.wording import percent
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.attempt.junit import Failure, TestCase, TestSuite, junit_document, suite_name
from firedrill.reports.summary.overview import CommandView, DrillView
from firedrill.reports.summary.tally import TrialView

MAX_DETAILED_TRIALS = 20  # for each drill; the others give their cause and their report


def command_junit(command: CommandView, describe: Callable[[RunSummary], str]) -> bytes:
    """Render a suite for each drill and a case for each trial. `describe` explains a run that did not pass."""
    suites = _suites(command, describe)
    gaps = " ".join(command.summary.gaps)
    if gaps or (command.verdict != "passed" and not any(case.failure for suite in suites for case in suite.cases)):
        failure = Failure("error", command.verdict, gaps or "The command did not run everything that was selected.")
        suites.append(
            TestSuite("firedrill", [TestCase("firedrill", "command", failure)], 0, command.summary.started_at, {})
        )
    return junit_document(suites, command.summary.duration_ms / 1000)


def _suites(command: CommandView, describe: Callable[[RunSummary], str]) -> list[TestSuite]:
    """Return a suite for each drill. The cases of one share a suite, in which each is a class."""
    rates = {rate.name: rate for rate in command.groups}
    drills = sorted(command.drills, key=lambda drill: DrillName.of(drill.drill_id).position)
    suites = []
    for group, members in groupby(drills, key=lambda drill: DrillName.of(drill.drill_id).group):
        parts = []
        detailed = MAX_DETAILED_TRIALS
        for drill in members:
            parts.append(_drill_suite(drill, describe, detailed))
            detailed = max(0, detailed - drill.tally.trials + drill.tally.passed)
        if group in rates:
            cases = [case for part in parts for case in part.cases]
            seconds = sum(case.seconds for case in cases)
            properties = {"verdict": rates[group].verdict, "passRate": rates[group].pass_rate}
            parts = [
                TestSuite(suite_name(group, command.purpose), cases, seconds, command.summary.started_at, properties)
            ]
        suites += parts
    return suites


def _drill_suite(drill: DrillView, describe: Callable[[RunSummary], str], detailed: int) -> TestSuite:
    name = suite_name(drill.drill_id, drill.command.purpose)
    unpassed = [trial for trial in drill.trials if trial.verdict != "passed"]
    texts = {trial.number: describe(trial.deciding) for trial in unpassed[:detailed]}
    cases = [_trial_case(name, trial, texts.get(trial.number), drill.verdict) for trial in drill.trials]
    if drill.not_run and drill.verdict != "passed":
        failure = Failure("error", "not_run", f"{drill.not_run} of {drill.requested} trials did not run.")
        cases.append(TestCase(f"firedrill.{name}", "trials not run", failure))
    if drill.deleted and drill.verdict != "passed":
        failure = Failure("error", "missing", f"The reports of {counted(drill.deleted, 'trial')} are missing.")
        cases.append(TestCase(f"firedrill.{name}", "missing reports", failure))
    if (minimum := drill.summary.min_pass_rate) is not None:
        text = f"{drill.tally.passed} of {drill.requested} trials passed; the minimum is {percent(minimum)}."
        shortfall = None
        if drill.verdict == "failed":
            shortfall = Failure("failure", "minPassRate", text)
        cases.append(TestCase(f"firedrill.{name}", "pass rate", shortfall, out=text))
    properties = {"verdict": drill.verdict, "passRate": drill.pass_rate}
    return TestSuite(name, cases, sum(case.seconds for case in cases), drill.command.summary.started_at, properties)


def _trial_case(name: str, trial: TrialView, text: str | None, drill_verdict: str) -> TestCase:
    run = trial.deciding
    case = TestCase(
        f"firedrill.{name}", f"trial {trial.number}", seconds=sum(a.duration_ms for a in trial.attempts) / 1000
    )
    text = text or f"{trial.cause}\nReport: {run.run_id}/index.html"
    if trial.verdict == "passed":
        case.out = "\n".join(run.notes)
    elif drill_verdict == "passed":
        case.out = f"Not passed, but within the drill's minimum pass rate.\n{text}"
    else:
        case.failure = Failure("failure" if trial.verdict == "failed" else "error", trial.label, trial.cause, text)
    return case
