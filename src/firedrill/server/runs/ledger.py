"""The ledger keeps each hosted run's id and outcome after its evidence has expired."""

from sqlalchemy import bindparam, func, select

from firedrill.server.messages import ApiError
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import run_ledger

_ONE = select(run_ledger.c.id).filter_by(id=bindparam("run_id"))
_END = run_ledger.update().filter_by(id=bindparam("run_id"))
_OTHERS = (
    select(func.count())
    .where(run_ledger.c.id != bindparam("run_id"))
    .where(*(run_ledger.c[name] == bindparam(name) for name in ("project", "build_hash", "drill_id", "outcome")))
)


def record_start(tx: DatabaseTransaction, run: HostedRun) -> None:
    if tx.row(_ONE, run_id=run.id):
        raise ApiError(409, "CONFLICT", "A run has had that id already.")
    tx.insert(run_ledger, id=run.id, outcome="open", **_drill_of(run))


def record_end(tx: DatabaseTransaction, run: HostedRun, *, passed: bool) -> None:
    tx.write(_END, run_id=run.id, outcome="passed" if passed else "not_passed")


def count_others(tx: DatabaseTransaction, run: HostedRun, outcome: str) -> int:
    """Count the project's other runs of the same build and drill that have this outcome."""
    return int(tx.value(_OTHERS, run_id=run.id, outcome=outcome, **_drill_of(run)))


def _drill_of(run: HostedRun) -> dict[str, str]:
    return {"project": run.project, "build_hash": run.pins.identity.build_hash, "drill_id": run.pins.identity.drill_id}
