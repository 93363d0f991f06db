"""These background tasks start queued runs, end overdue ones, and delete what has expired."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging import getLogger

from sqlalchemy import ColumnElement, or_, select

from firedrill.server.commands.counting import count_everything
from firedrill.server.commands.record import abandon_idle, delete_command_of
from firedrill.server.hosting.process import ProcessLostError
from firedrill.server.messages import DAY_S, ApiError
from firedrill.server.replica import Replica
from firedrill.server.runs import evidence
from firedrill.server.runs.lifecycle import Lifecycle
from firedrill.server.runs.record import RUNS, HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import audit, operations, runs, sessions, sign_in_failures, tokens
from firedrill.server.worker.protocol import Forget, WorkerRequest

EVERY_S = 0.5
BATCH = 200


class Maintenance:
    """Runs the tasks of one replica. They skip a run that another replica has locked."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._stop = threading.Event()
        # Apart, so that a run whose Tool hangs delays neither a worker's limits nor an expiry.
        self._repeat(self._advance_runs, EVERY_S)
        self._repeat(self._expire_evidence, EVERY_S)
        self._repeat(self._check_uptime, EVERY_S)
        self._repeat(replica.workers.supervise, 1)
        self._repeat(replica.database.checkpoint, 1)
        self._repeat(self._delete_old_rows, 30)
        self._repeat(partial(count_everything, replica), 30)
        self._repeat(self._forget_ended_runs, 30)

    def close(self) -> None:
        self._stop.set()

    def _repeat(self, task: Callable[[], object], every_s: float) -> None:
        def work() -> None:
            while not self._stop.wait(every_s):
                _log_errors(task)

        threading.Thread(target=work, name="firedrill-maintenance", daemon=True).start()

    def _check_uptime(self) -> None:
        with self._replica.database.transaction() as tx:
            tx.row(select(1))
        self._replica.uptime.note_serving()

    def _advance_runs(self) -> None:
        now = time.time()
        needed = or_(
            runs.c.status == "queued", runs.c.due_at <= now, sessions.c.lease_until <= now, tokens.c.revoked_at > 0
        )
        self._each((runs.c.due_at > 0) & needed, self._advance)

    def _advance(self, tx: DatabaseTransaction, run: HostedRun) -> None:
        lifecycle = Lifecycle(self._replica, tx, run)
        if ending := lifecycle.overdue():
            lifecycle.end_early(ending)
        elif run.status == "queued":
            lifecycle.begin()

    def _expire_evidence(self) -> None:
        if self._each(runs.c.expires_at <= time.time(), self._delete):
            self._replica.database.truncate_wal()

    def _delete(self, tx: DatabaseTransaction, run: HostedRun) -> None:
        delete_command_of(tx, run)
        evidence.delete(self._replica, tx, run)
        tx.insert(audit, actor="server", action="evidence.expired", subject=run.id, project=run.project)

    def _each(self, condition: ColumnElement[bool], work: Callable[[DatabaseTransaction, HostedRun], None]) -> int:
        with self._replica.database.transaction() as tx:
            found = tx.rows(RUNS.with_only_columns(runs.c.id).where(condition).limit(BATCH))
        for (run_id,) in found:
            _log_errors(partial(self._with_run, run_id, work))
        return len(found)

    def _with_run(self, run_id: str, work: Callable[[DatabaseTransaction, HostedRun], None]) -> None:
        with self._replica.database.transaction() as tx:
            if tx.try_lock(run_id) and (run := HostedRun.find(tx, run_id)):
                work(tx, run)

    def _delete_old_rows(self) -> None:
        old = time.time() - DAY_S
        with self._replica.database.transaction() as tx:
            abandon_idle(tx)
            tx.write(operations.delete().where(operations.c.created_at < old))
            tx.write(sessions.delete().where(sessions.c.lease_until < old))
            tx.write(sign_in_failures.delete().where(sign_in_failures.c.at < old))
            tx.write(tokens.delete().where(tokens.c.kind != "api", tokens.c.expires_at < old))

    def _forget_ended_runs(self) -> None:
        """Drop the workers' copies of runs that ended on another replica."""
        with self._replica.database.transaction() as tx:
            open_ids = {run_id for (run_id,) in tx.rows(select(runs.c.id).where(runs.c.due_at > 0))}
        for worker in self._replica.workers.alive():
            for run_id in set(worker.positions) - open_ids:
                with self._replica.database.transaction() as tx, suppress(ProcessLostError):
                    if tx.try_lock(run_id) and worker.positions.pop(run_id, None) is not None:
                        worker.ask(WorkerRequest(run_id, Forget()))


def _log_errors(task: Callable[[], object]) -> None:
    try:
        task()
    except ApiError as error:  # such as a database that is out of reach
        getLogger("firedrill.server").warning("A background task will be tried again: %s", error.message)
    except Exception:
        getLogger("firedrill.server").exception("A background task failed, and will be tried again.")
