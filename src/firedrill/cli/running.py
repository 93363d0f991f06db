"""Run drills for the command line, once."""

from pathlib import Path
from typing import Any

from firedrill.cli.console import Console, interrupted_status
from firedrill.cli.progress import ConsoleProgress
from firedrill.model.errors import diagnostic_text
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import interruptibly
from firedrill.model.values import JsonObject
from firedrill.reports.bundles.reading import read_run
from firedrill.reports.results import AttemptResult, DrillResult, RunResult, TrialResult
from firedrill.reports.summary.index import write_no_summary, write_summary
from firedrill.runner.session import Session
from firedrill.runner.workers.process import fork_workers
from firedrill.sdk.running import open_session, supervised_executor_for


def run_once(console: Console, options: dict[str, Any], summary: Path | None = None) -> tuple[RunResult, int]:
    """Run, printing progress and a summary for people. Returns the result and the exit code."""
    if summary:
        write_no_summary(summary)
    if options.get("engine") != "ray":
        fork_workers(options.get("concurrency"))
    signal = AbortSignal()
    secrets = console.divert_stray_output()
    session = open_session(console.root, options, signal)
    secrets.add(*session.context.secrets.values)
    for warning in session.context.build.diagnostics:
        console.say(diagnostic_text(warning), err=True)
    with ConsoleProgress(console, session.trial_count) as progress:
        result, interrupt = interruptibly(lambda: session.run(supervised_executor_for, progress), signal)
    if summary:
        _write_summary(session, summary)
    if not console.json:
        progress.summarise(result)
    return result, interrupted_status(interrupt) if interrupt else int(result.verdict != "passed")


def _write_summary(session: Session, path: Path) -> None:
    """Prefer the server's, since a CI job's own folder has no earlier commands to compare with."""
    if session.mirror and (text := session.mirror.markdown()):
        path.write_text(text, encoding="utf-8")
    else:
        write_summary(session.context.storage.reports, session.id, path)


def result_fields(result: RunResult) -> JsonObject:
    """Return what `--json` prints. Runs come from their bundles, so that sensitive fields stay out of CI logs."""
    names = ("verdict", "diagnostics", "buildHash", "selection", "reportIndex", "commandId")
    optional = _those_set(result, "commandUrl", "overLimit", "modelUsage", "groups", "variants")
    return {name: result[name] for name in names} | optional | {"drills": list(map(_drill, result.drills))}


def _those_set(result: RunResult | DrillResult, *names: str) -> JsonObject:
    return {name: result.get(name) for name in names if result.get(name)}


def _drill(drill: DrillResult) -> JsonObject:
    names = ("drillId", "verdict", "passed", "failed", "inconclusive", "statistics")
    trials = list(map(_trial, drill.trials))
    return {name: drill[name] for name in names} | _those_set(drill, "modelUsage") | {"trials": trials}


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
