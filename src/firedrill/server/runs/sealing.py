"""This module ends a run: it checks the result, writes the bundle and signs it.

A worker proposes the result. The evidence is what the log committed call by call, the identity is what was pinned,
and a result that disagrees with either is not signed.
"""

import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sqlalchemy import bindparam, select

from firedrill.model import run as r
from firedrill.model.errors import Problem, problem
from firedrill.model.evidence import Entry, OperationEntry, decode_journal, touched_rows, trajectory_hash
from firedrill.model.text import timestamp
from firedrill.model.values import digest, equal
from firedrill.reports.bundles.attestation import ATTESTATION, Statement
from firedrill.reports.bundles.manifest import MANIFEST, ReportError, read_manifest
from firedrill.reports.bundles.retained import retained_bytes
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.bundles.writing import Recording, write_bundle
from firedrill.server.archives import MAX_UNPACKED_BYTES, pack_folder
from firedrill.server.messages import ApiError, CaptureUpload, Status
from firedrill.server.replica import Replica
from firedrill.server.runs import captures, ledger
from firedrill.server.runs.evidence import organization, save_evidence
from firedrill.server.runs.log import InputLog, RunBrokenError
from firedrill.server.runs.record import HostedRun, TurnState, moment
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import builds
from firedrill.server.worker import protocol as p
from firedrill.world.state import ChangedRow

_PUBLISHER = select(builds.c.published_by).where(
    builds.c.project == bindparam("project"), builds.c.hash == bindparam("hash")
)


class RunEnding(NamedTuple):
    status: Status
    cause: Problem | str | None = None  # None: the attempt has ended by itself


class Sealer:
    """Ends a hosted run, and stores its evidence."""

    def __init__(self, replica: Replica, tx: DatabaseTransaction, run: HostedRun, log: InputLog) -> None:
        self._replica = replica
        self._tx = tx
        self._run = run
        self._log = log
        self._build = replica.builds.open(run.project, run.pins.identity.build_hash)

    def seal(self, ending: RunEnding, offered: CaptureUpload) -> None:
        run = self._run
        with TemporaryDirectory(dir=self._replica.scratch) as scratch:
            try:
                result, world, folder = self._write_from_worker(ending, offered, Path(scratch, "proposed"))
            except RunBrokenError as error:
                bare = self._result_from_log(ending.cause or error.as_problem())
                result, world, folder = self._write(bare, CaptureUpload(0), Path(scratch, "bare"))
            run.status = ending.status if ending.cause else result.status
            run.revision += 1
            run.turn = TurnState()
            run.due_at = None
            run.ended_at = time.time()
            organization_id, run.expires_at = organization(self._tx, run.ended_at)
            statement = self._statement(organization_id, result, world, folder)
            (folder / ATTESTATION).write_bytes(self._replica.signer.sign(self._tx, statement))
            save_evidence(self._replica, run, read_manifest(folder).summary, result.verdict, pack_folder(folder), world)
        run.save(self._tx)
        ledger.record_end(self._tx, run, passed=result.verdict == "passed")
        self._log.erase()
        self._replica.metrics.ended.labels(run.status, result.outcome).inc()

    def _write_from_worker(self, ending: RunEnding, offered: CaptureUpload, scratch: Path) -> tuple[r.Run, bytes, Path]:
        if self._run.status == "queued" and ending.cause:
            raise RunBrokenError("control.NOT_STARTED", "The run never started.")
        result = self._log.apply(p.Seal(ending.cause)).run
        try:
            if result is None or (ending.cause and result.status == "sealed"):
                raise ValueError("it has a verdict for a run that did not finish")
            written = self._write(result, offered, scratch)
            verify_report(written[2])
        except (ReportError, ApiError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = "; ".join(error.details["problems"]) if isinstance(error, ReportError) else error
            raise RunBrokenError("control.RESULT_REFUSED", f"The worker's result was refused: {cause}") from None
        return written

    def _write(self, result: r.Run, offered: CaptureUpload, scratch: Path) -> tuple[r.Run, bytes, Path]:
        """Write the bundle, and return the result as it is signed, its retained world and the bundle's folder."""
        evidence = self._log.evidence()
        entries = decode_journal(evidence, MAX_UNPACKED_BYTES)
        self._pin(result, entries, evidence)
        captures.attach(result, offered.capture, offered.files)
        scratch.mkdir()
        files = {file.id: scratch / f"file-{number}" for number, file in enumerate(result.files)}
        for file_id, path in files.items():
            path.write_bytes(offered.files[file_id])
        world = retained_bytes(result, evidence, _changed_rows(entries))
        report, _ = write_bundle(
            scratch, Recording(result, entries, evidence, list(self._build.manifests.values()), files, from_runner=True)
        )
        return result, world, Path(report.directory)

    def _pin(self, result: r.Run, entries: list[Entry], evidence: bytes) -> None:
        """Overwrite the worker's result with what the server knows for itself."""
        run = self._run
        result.identity = run.pins.identity
        result.reproduce = run.pins.reproduce
        result.setup = self._build.setup
        result.started_at = timestamp(moment(run.started_at))
        result.duration_ms = run.elapsed_ms()
        if result.status == "sealed":
            result.evidence_hash = digest(evidence)
            result.trajectory_hash = trajectory_hash(result.interactions, entries)

    def _result_from_log(self, cause: Problem | str) -> r.Run:
        """Build a result with no verdict from the log alone, when no worker can give one."""
        identity = self._run.pins.identity
        entries = decode_journal(self._log.evidence(), MAX_UNPACKED_BYTES)
        drill = self._build.drills[identity.drill_id]
        start = self._build.start(drill_id=identity.drill_id)
        calls = sum(isinstance(entry, OperationEntry) for entry in entries)
        timeline = drill.full_timeline()
        reason = None
        error = None
        if isinstance(cause, str):
            reason = cause
        else:
            error = problem(cause.code, cause.message)
        return r.Run(
            identity=identity,
            title=drill.title,
            status="cancelled" if error is None else "runner_failed",
            reason=reason,
            error=error,
            started_at="",
            duration_ms=0,
            started_at_virtual_us=start.virtual_time_us,
            finished_at_virtual_us=entries[-1].virtual_time_us if entries else start.virtual_time_us,
            binding_evidence="observed" if calls else "not_checked",
            interactions=[],
            checkpoints=[],
            assertion_results=[],
            budget_usage=r.BudgetUsage(
                r.CallBudget(timeline.max_tool_calls, calls, 0), r.EventBudget(timeline.max_events, 0, False)
            ),
            evidence_range=r.EvidenceRange(1, len(entries)),
            baseline_hash=start.baseline_hash,
        )

    def _statement(self, organization_id: str, result: r.Run, world: bytes, folder: Path) -> Statement:
        run = self._run
        assert run.environment and run.session_id and run.ended_at
        return Statement(
            manifest_hash=digest((folder / MANIFEST).read_bytes()),
            world_hash=digest(world),
            run_id=run.id,
            organization=organization_id,
            project=run.project,
            environment=run.environment,
            session_id=run.session_id,
            build_hash=self._build.hash,
            published_by=self._tx.value(_PUBLISHER, project=run.project, hash=self._build.hash),
            started_by=run.created_by,
            status=run.status,
            verdict=result.verdict,
            sandboxed=bool(run.sandboxed),
            drill_id=run.pins.identity.drill_id,
            played_by=run.played_by,
            earlier_not_passed=ledger.count_others(self._tx, run, "not_passed"),
            others_open=ledger.count_others(self._tx, run, "open"),
            sealed_at=datetime.fromtimestamp(run.ended_at, UTC),
            expires_at=moment(run.expires_at),
        )


def _changed_rows(entries: list[Entry]) -> list[ChangedRow]:
    touched = touched_rows(entries)
    return [ChangedRow(*key, touched[key][1]) for key in sorted(touched) if not equal(*touched[key])]
