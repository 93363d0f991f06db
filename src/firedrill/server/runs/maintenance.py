"""What happens with no request: starting queued runs, ending overdue ones, and deleting what has expired."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging import getLogger

from sqlalchemy import ColumnElement, or_, select

from firedrill.server.hosting.process import ProcessLostError
from firedrill.server.messages import DAY_S
from firedrill.server.people.audit import record
from firedrill.server.replica import Replica
from firedrill.server.runs import evidence
from firedrill.server.runs.lifecycle import Lifecycle
from firedrill.server.runs.record import RUNS, HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import operations, runs, sessions, sign_in_failures, tokens
from firedrill.server.worker.protocol import Forget, Order

EVERY_S = 0.5
BATCH = 200

Chore = Callable[[], object]


class Maintenance:
    """Every replica has one. They pass over a run that another holds."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._stop = threading.Event()
        # Apart, so that a run whose Tool hangs delays neither a worker's limits nor an expiry.
        self._repeat(self._move_runs, EVERY_S)
        self._repeat(self._expire_evidence, EVERY_S)
        self._repeat(replica.workers.tend, 1)
        self._repeat(replica.database.flush, 1)
        self._repeat(self._tidy, 30)

    def close(self) -> None:
        self._stop.set()

    def _repeat(self, chore: Chore, every_s: float) -> None:
        def work() -> None:
            while not self._stop.wait(every_s):
                _trying(chore)

        threading.Thread(target=work, name="firedrill-sweeper", daemon=True).start()

    def _move_runs(self) -> None:
        now = time.time()
        needed = or_(runs.c.status == "queued", runs.c.due_at <= now, sessions.c.lease_until <= now)
        self._each((runs.c.due_at > 0) & needed, self._move)

    def _move(self, tx: DatabaseTransaction, run: HostedRun) -> None:
        lifecycle = Lifecycle(self._replica, tx, run)
        if ending := lifecycle.overdue():
            lifecycle.end_early(ending)
        elif run.status == "queued":
            lifecycle.begin()

    def _expire_evidence(self) -> None:
        if self._each(runs.c.expires_at <= time.time(), self._delete):
            self._replica.database.erase_leftovers()

    def _delete(self, tx: DatabaseTransaction, run: HostedRun) -> None:
        evidence.delete(self._replica, tx, run)
        record(tx, "server", "evidence.expired", run.id, run.project)

    def _each(self, condition: ColumnElement[bool], work: Callable[[DatabaseTransaction, HostedRun], None]) -> int:
        with self._replica.database.transaction() as tx:
            found = tx.rows(RUNS.with_only_columns(runs.c.id).where(condition).limit(BATCH))
        for (run_id,) in found:
            _trying(partial(self._with_run, run_id, work))
        return len(found)

    def _with_run(self, run_id: str, work: Callable[[DatabaseTransaction, HostedRun], None]) -> None:
        with self._replica.database.transaction() as tx:
            if tx.try_lock(run_id) and (run := HostedRun.find(tx, run_id)):
                work(tx, run)

    def _tidy(self) -> None:
        old = time.time() - DAY_S
        with self._replica.database.transaction() as tx:
            tx.write(operations.delete().where(operations.c.created_at < old))
            tx.write(sessions.delete().where(sessions.c.lease_until < old))
            tx.write(sign_in_failures.delete().where(sign_in_failures.c.at < old))
            tx.write(tokens.delete().where(tokens.c.kind != "api", tokens.c.expires_at < old))
            open_ids = {run_id for (run_id,) in tx.rows(select(runs.c.id).where(runs.c.due_at > 0))}
        for worker in self._replica.workers.alive():  # copies of runs that ended on another replica
            for run_id in set(worker.positions) - open_ids:
                with self._replica.database.transaction() as tx, suppress(ProcessLostError):
                    if tx.try_lock(run_id) and worker.positions.pop(run_id, None) is not None:
                        worker.ask(Order(run_id, Forget()))


def _trying(chore: Chore) -> None:
    try:
        chore()
    except Exception:
        getLogger("firedrill.server").exception("A sweep failed, and will be tried again.")
