"""The audit log. An entry commits with the change that it tells of."""

import time

from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import audit


def record(
    tx: DatabaseTransaction,
    actor: str,
    action: str,
    subject: str,
    project: str | None = None,
    correlation_id: str | None = None,
) -> None:
    tx.insert(
        audit,
        at=time.time(),
        actor=actor,
        action=action,
        subject=subject,
        project=project,
        correlation_id=correlation_id,
    )
