"""Record whose each session, run and sign-in link is, and keep every run's id."""

import json
import time

from alembic import op
from sqlalchemy import Boolean, Column, Double, Index, Table, Text, text

revision = "0002"
down_revision = "0001"

FIRST_TOKEN_S = 90 * 86_400


def upgrade() -> None:
    op.add_column("tokens", Column("issued_by", Text))
    op.add_column("sessions", Column("owner_id", Text))
    op.add_column("runs", Column("started_at", Double))
    op.add_column("runs", Column("played_by", Text))
    op.add_column("runs", Column("sandboxed", Boolean))
    ledger = op.create_table(
        "run_ledger",
        Column("id", Text, primary_key=True, autoincrement=False),
        Column("project", Text),
        Column("build_hash", Text),
        Column("drill_id", Text),
        Column("outcome", Text, nullable=False),
        Index("ix_run_ledger_by_drill", "project", "build_hash", "drill_id", "outcome"),
    )
    _fill_owners()
    _fill_ledger(ledger)
    _end_old_credentials()


def _fill_owners() -> None:
    op.execute("""
        UPDATE runs SET started_at = created_at,
            played_by = (SELECT email FROM users JOIN tokens ON tokens.user_id = users.id WHERE tokens.id = holder)
        WHERE holder IS NOT NULL
    """)
    # Nothing recorded where an open run has played so far, so its signature must not claim a sandbox.
    op.execute("UPDATE runs SET sandboxed = (status = 'queued') WHERE ended_at IS NULL")
    op.execute("""
        UPDATE sessions SET owner_id = owners.user_id
        FROM (SELECT session_id, min(users.id) AS user_id FROM runs JOIN users ON email = created_by GROUP BY 1) owners
        WHERE owners.session_id = sessions.id
    """)
    op.execute("""
        UPDATE tokens SET issued_by = (
            SELECT admins.id FROM audit JOIN users admins ON admins.email = actor, users invited
            WHERE invited.id = tokens.user_id AND action IN ('person.invited', 'link.issued')
                AND substr(subject || ' ', 1, length(invited.email) + 1) = invited.email || ' '
            ORDER BY audit.id DESC LIMIT 1
        )
        WHERE kind = 'link' AND revoked_at IS NULL
    """)


def _fill_ledger(ledger: Table) -> None:
    rows = []
    for run in op.get_bind().execute(text("SELECT id, project, drill_id, pins, evidence, status, ended_at FROM runs")):
        if run.status == "uploaded":
            continue
        outcome = "open"
        if run.ended_at:
            outcome = "passed" if json.loads(run.evidence)["verdict"] == "passed" else "not_passed"
        build_hash = json.loads(run.pins)["identity"]["buildHash"]
        rows.append(dict(zip(ledger.c.keys(), (run.id, run.project, build_hash, run.drill_id, outcome), strict=True)))
    op.bulk_insert(ledger, rows)
    # Of a run that has expired, only the id is left.
    op.execute("""
        INSERT INTO run_ledger (id, outcome) SELECT DISTINCT subject, 'not_passed' FROM audit
        WHERE action = 'run.created' AND NOT EXISTS (SELECT 1 FROM run_ledger WHERE run_ledger.id = subject)
    """)


def _end_old_credentials() -> None:
    expire = "UPDATE tokens SET expires_at = :now + :lifetime WHERE expires_at IS NULL"
    op.execute(text(expire).bindparams(now=time.time(), lifetime=FIRST_TOKEN_S))
    revoke = """
        UPDATE tokens SET revoked_at = :now WHERE revoked_at IS NULL AND (
            user_id IN (SELECT id FROM users WHERE disabled)
            OR issued_by IN (SELECT id FROM users WHERE disabled OR NOT admin)
        )
    """
    op.execute(text(revoke).bindparams(now=time.time()))
