"""`sweep`, `audit` and `replay`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from firedrill.analysis.audit import auditor
from firedrill.analysis.audit.findings import AuditResult
from firedrill.analysis.replay import ReplayResult, replay_all
from firedrill.analysis.sweep.grid import SweepResult
from firedrill.analysis.sweep.sweeper import Scope, Sweeper
from firedrill.model.errors import UsageError
from firedrill.model.record import camel
from firedrill.model.signal import AbortSignal
from firedrill.reports.bundles.reading import Report, ReportLike
from firedrill.reports.results import RunResult
from firedrill.reports.summary.rates import compare_commands
from firedrill.runner.options import RunOptions
from firedrill.runner.pool import interruptibly
from firedrill.runner.session import Session, build_for
from firedrill.sdk.awaitables import awaitable, off_the_loop
from firedrill.sdk.running import Root, executor_for, following, wrap_os_errors
from firedrill.source.project import find_root

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
Reports = ReportLike | RunResult | Sequence[ReportLike]
Work = Callable[[AbortSignal, "AbstractEventLoop | None"], T]

_FOLDERS = ("run_directory", "report_directory")
_SELECTION = ("drill", "suite", "tags", "filter", "shard")
_NOT_FOR_A_SWEEP = (*_SELECTION[1:], "trials", "retries", "server")


def sweep(root: Root = ".", *, drill: str, signal: AbortSignal | None = None, **options: Any) -> SweepResult:
    """Run a drill cleanly, then once for each call that the agent made and each way that the call can fail.

    It takes `faults`, `cells`, `max_attempts` and `save`, and the options of `run_drills` that apply to one attempt.
    """
    return _blocking(_sweeping(root, options | {"drill": drill}), signal)


def audit(
    root: Root = ".", *, drill: str | None = None, signal: AbortSignal | None = None, **options: Any
) -> AuditResult:
    """Try the drills' checks on wrong behaviours, made from saved passing runs. No agent runs.

    It takes `reports` and `max_attempts`, and the options of `run_drills` that select drills and name folders.
    """
    return _blocking(_auditing(root, options | {"drill": drill}), signal)


def replay(reports: Reports, *, root: Root = ".", signal: AbortSignal | None = None, **options: Any) -> ReplayResult:
    """Make the calls of saved runs again on today's source, and grade them. No agent runs."""
    return _blocking(_replaying(root, reports, options), signal)


async def sweep_async(
    root: Root = ".", *, drill: str, signal: AbortSignal | None = None, **options: Any
) -> SweepResult:
    """`sweep`, with an async agent run on the caller's loop."""
    return await _awaiting(_sweeping(root, options | {"drill": drill}), signal)


async def audit_async(
    root: Root = ".", *, drill: str | None = None, signal: AbortSignal | None = None, **options: Any
) -> AuditResult:
    return await _awaiting(_auditing(root, options | {"drill": drill}), signal)


async def replay_async(
    reports: Reports, *, root: Root = ".", signal: AbortSignal | None = None, **options: Any
) -> ReplayResult:
    return await _awaiting(_replaying(root, reports, options), signal)


compare_commands_async = awaitable(compare_commands)


def open_sweep(
    root: Root | None, given: Mapping[str, Any], signal: AbortSignal, loop: "AbstractEventLoop | None" = None
) -> Sweeper:
    options = {name: value for name, value in given.items() if value is not None}
    own = {name: options.pop(name) for name in ("faults", "cells", "max_attempts", "save") if name in options}
    _require_only("sweep", options, [name for name in RunOptions.__struct_fields__ if name not in _NOT_FOR_A_SWEEP])
    _require_only("sweep", options.get("hooks") or {}, ["attempt_started", "attempt_finished"], "hook")
    own |= {name: [own[name]] for name in ("faults", "cells") if isinstance(own.get(name), str)}
    if "drill" not in options:
        raise UsageError("Name the drill to sweep.")
    return Sweeper(_session(root, options, signal, loop), Scope(**own))


def run_audit(root: Root | None, given: Mapping[str, Any], signal: AbortSignal) -> AuditResult:
    options = {name: value for name, value in given.items() if value is not None}
    reports, max_attempts = _listed(options.pop("reports", [])), options.pop("max_attempts", None)
    _require_only("audit", options, [*_SELECTION, *_FOLDERS, "build_hash", "setup"])
    return auditor.audit(_session(root, options, signal), reports, max_attempts)


def run_replay(root: Root | None, reports: Reports, given: Mapping[str, Any], signal: AbortSignal) -> ReplayResult:
    _require_only("replay", given, _FOLDERS)
    return replay_all(_project(root), _listed(reports), RunOptions.of(given), signal)


def _session(
    root: Root | None, given: Mapping[str, Any], signal: AbortSignal, loop: "AbstractEventLoop | None" = None
) -> Session:
    """It is never run as a command, so the last command's `junit.xml` stays."""
    options = RunOptions.of(given)
    return Session(build_for(_project(root), options), options, signal, loop)


def _project(root: Root | None) -> Path:
    return find_root(None if root is None else str(root))


def _sweeping(root: Root, options: Mapping[str, Any]) -> Work[SweepResult]:
    return lambda signal, loop: open_sweep(root, options, signal, loop).run(executor_for)


def _auditing(root: Root, options: Mapping[str, Any]) -> Work[AuditResult]:
    return lambda signal, _: run_audit(root, options, signal)


def _replaying(root: Root, reports: Reports, options: Mapping[str, Any]) -> Work[ReplayResult]:
    return lambda signal, _: run_replay(root, reports, options, signal)


def _blocking(work: Work[T], signal: AbortSignal | None) -> T:
    with following(signal) as own, wrap_os_errors():
        result, interrupt = interruptibly(lambda: work(own, None), own)
    if interrupt:
        raise interrupt
    return result


async def _awaiting(work: Work[T], signal: AbortSignal | None) -> T:
    import asyncio

    loop = asyncio.get_running_loop()
    with following(signal) as own, wrap_os_errors():
        return await off_the_loop(lambda: work(own, loop), own)


def _listed(reports: Reports) -> list[ReportLike]:
    if isinstance(reports, RunResult):
        return [trial.report for drill in reports.drills for trial in drill.trials]
    return [reports] if isinstance(reports, str | PathLike | Report) else list(reports)


def _require_only(analysis: str, given: Mapping[str, Any], allowed: Sequence[str], noun: str = "option") -> None:
    if unknown := set(given) - {*allowed, *map(camel, allowed)}:
        raise UsageError(f'{analysis} has no {noun} "{min(unknown)}". Among those it has: {", ".join(allowed)}.')
