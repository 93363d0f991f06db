"""Running drills for the command line, once."""

import atexit
import os
from typing import Any

from firedrill.cli.console import Console, interrupted_status
from firedrill.cli.progress import ConsoleProgress
from firedrill.model.errors import diagnostic_text
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import interruptibly
from firedrill.model.values import JsonObject
from firedrill.reports.bundles.reading import read_run
from firedrill.reports.results import AttemptResult, DrillResult, RunResult, TrialResult
from firedrill.sdk.running import executor_for, open_session
from firedrill.source.target import ModuleTarget
from firedrill.tools.process import StrayProcesses


def run_once(console: Console, options: dict[str, Any]) -> tuple[RunResult, int]:
    """Run, printing progress and a summary for people. Returns the result and the exit code."""
    signal = AbortSignal()
    secrets = console.divert_stray_output()
    session = open_session(console.root, options, signal)
    secrets.add(*session.context.secrets.values)
    if any(isinstance(session.context.build.targets[drill.target_id], ModuleTarget) for drill in session.drills):
        # A Python agent runs in this process, so what it starts is in no group of its own. It does inherit a variable.
        mark = os.environ["FIREDRILL_COMMAND"] = os.urandom(16).hex()
        (strays := StrayProcesses()).mark(mark)
        atexit.register(strays.end)
    for warning in session.context.build.diagnostics:
        console.say(diagnostic_text(warning), err=True)
    with ConsoleProgress(console, session.trial_count) as progress:
        result, interrupt = interruptibly(lambda: session.run(executor_for, progress), signal)
    if not console.json:
        progress.summarise(result)
    return result, interrupted_status(interrupt) if interrupt else int(result.verdict != "passed")


def result_fields(result: RunResult) -> JsonObject:
    """What `--json` prints. Runs come from their bundles, so that fields with sensitive names stay out of CI logs."""
    names = ("verdict", "diagnostics", "buildHash", "selection", "reportIndex")
    return {name: result[name] for name in names} | {"drills": list(map(_drill, result.drills))}


def _drill(drill: DrillResult) -> JsonObject:
    names = ("drillId", "verdict", "passed", "failed", "inconclusive", "statistics")
    return {name: drill[name] for name in names} | {"trials": list(map(_trial, drill.trials))}


def _trial(trial: TrialResult) -> JsonObject:
    attempts = list(map(_attempt, trial.attempts))
    return {"trial": trial.trial, "seed": trial.seed, "verdict": trial.verdict, "attempts": attempts} | attempts[-1]


def _attempt(attempt: AttemptResult) -> JsonObject:
    files = attempt.report.files
    return {
        "result": read_run(attempt.report.directory),
        "worldFilePath": attempt.world_file_path,
        "reportDirectory": attempt.report.directory,
        "htmlReport": files.html,
        "jsonReport": files.json,
        "junitReport": files.junit,
    }
