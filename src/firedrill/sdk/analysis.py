"""Check the options of `sweep`, `audit` and `replay` and start them, and let async code await any analysis."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from firedrill.analysis.audit import auditor
from firedrill.analysis.audit.findings import AuditResult
from firedrill.analysis.replay import ReplayResult, replay_all
from firedrill.analysis.sweep.change import SweepScope
from firedrill.analysis.sweep.grid import SweepResult
from firedrill.analysis.sweep.sweeper import ShowProgress, Sweeper
from firedrill.model.errors import UsageError, require_known
from firedrill.model.signal import AbortSignal
from firedrill.model.spellings import respell
from firedrill.model.threads import awaitable, run_cancellable
from firedrill.reports.bundles.reading import Report, ReportLike
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.comparison.api import compare_run_details, compare_runs
from firedrill.reports.results import RunResult
from firedrill.reports.summary.rates import compare_commands
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import build_for
from firedrill.runner.session import Session
from firedrill.sdk.running import Root, callers_executor_for
from firedrill.source.project import find_results_root

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Reports = ReportLike | RunResult | Sequence[ReportLike]

_FOLDERS = ("run_directory", "report_directory")
_SELECTION = ("drill", "suite", "tags", "filter", "shard")
_NOT_FOR_A_SWEEP = (*_SELECTION[1:], "trials", "retries", "server")


def sweep(
    root: Root = ".",
    *,
    drill: str,
    signal: AbortSignal | None = None,
    progress: ShowProgress = lambda line: None,
    **options: Any,
) -> SweepResult:
    """Run a drill cleanly, then once for each call that the agent made and each way that the call can fail.

    It takes the command's flags as keywords, and the options of `run_drills` that apply to one attempt. `progress` is
    told what each round of attempts should cost before it starts; to stop there, abort `signal`.
    """
    given = options | {"drill": drill}
    return run_cancellable(
        lambda own, loop: open_sweep(root, given, own, loop).run(callers_executor_for, progress), signal
    )


def audit(
    root: Root = ".", *, drill: str | None = None, signal: AbortSignal | None = None, **options: Any
) -> AuditResult:
    """Try the drills' checks on wrong behaviours, made from saved passing runs. No agent runs.

    It takes `reports` and `max_attempts`, and the options of `run_drills` that select drills and name folders.
    """
    return run_cancellable(lambda own, _: run_audit(root, options | {"drill": drill}, own), signal)


def replay(reports: Reports, *, root: Root = ".", signal: AbortSignal | None = None, **options: Any) -> ReplayResult:
    """Make the calls of saved runs again on today's source, and grade them. No agent runs."""
    return run_cancellable(lambda own, _: run_replay(root, reports, options, own), signal)


sweep_async = awaitable(sweep)
audit_async = awaitable(audit)
replay_async = awaitable(replay)
compare_commands_async = awaitable(compare_commands)
verify_report_async = awaitable(verify_report)
compare_runs_async = awaitable(compare_runs)
compare_run_details_async = awaitable(compare_run_details)


def open_sweep(
    root: Root | None, given: Mapping[str, Any], signal: AbortSignal, loop: "AbstractEventLoop | None" = None
) -> Sweeper:
    options = {name: value for name, value in given.items() if value is not None}
    own = {name: options.pop(name) for name in SweepScope.__dataclass_fields__ if name in options}
    _require_only("option", options, [name for name in RunOptions.__struct_fields__ if name not in _NOT_FOR_A_SWEEP])
    _require_only("hook", options.get("hooks") or {}, ["attempt_started", "attempt_finished"])
    own |= {name: [own[name]] for name in ("faults", "cells") if isinstance(own.get(name), str)}
    if "drill" not in options:
        raise UsageError("Name the drill to sweep.")
    return Sweeper(_session(root, options, signal, loop), SweepScope(**own))


def run_audit(root: Root | None, given: Mapping[str, Any], signal: AbortSignal) -> AuditResult:
    options = {name: value for name, value in given.items() if value is not None}
    reports = _listed(options.pop("reports", []))
    max_attempts = options.pop("max_attempts", None)
    _require_only("option", options, [*_SELECTION, *_FOLDERS, "build_hash", "setup"])
    return auditor.audit(_session(root, options, signal), reports, max_attempts)


def run_replay(root: Root | None, reports: Reports, given: Mapping[str, Any], signal: AbortSignal) -> ReplayResult:
    _require_only("option", given, _FOLDERS)
    return replay_all(find_results_root(root), _listed(reports), RunOptions.of(given), signal)


def _session(
    root: Root | None, given: Mapping[str, Any], signal: AbortSignal, loop: "AbstractEventLoop | None" = None
) -> Session:
    """Open a session for an analysis. It is never run as a command, so the last command's `junit.xml` stays."""
    options = RunOptions.of(given)
    return Session(build_for(options.locate(root), options), options, signal, loop)


def _listed(reports: Reports) -> list[ReportLike]:
    if isinstance(reports, RunResult):
        return [trial.report for drill in reports.drills for trial in drill.trials]
    if isinstance(reports, str | PathLike | Report):
        return [reports]
    return list(reports)


def _require_only(kind: str, given: Mapping[str, Any], allowed: Sequence[str]) -> None:
    require_known(kind, respell(given, allowed), allowed)
