"""Group runs into their commands, and give runs the columns that lists filter by."""

import json
from datetime import UTC, datetime
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text, text

revision = "0003"
down_revision = "0002"

BATCH = 1000

_READ = text("""
    SELECT id, project, pins, evidence, status, created_by, created_at FROM runs
    WHERE id > :last ORDER BY id LIMIT :batch
""")
_WRITE = text("""
    UPDATE runs SET command_id = :command_id, seed = :seed, attempt = :attempt, verdict = :verdict, cause = :cause,
        uncounted = :uncounted
    WHERE id = :id
""")


def upgrade() -> None:
    for name in ("command_id", "seed", "verdict", "cause"):
        op.add_column("runs", Column(name, Text))
    op.add_column("runs", Column("attempt", Integer))
    op.add_column("runs", Column("uncounted", Boolean))
    commands = op.create_table(
        "commands",
        Column("project", Text, primary_key=True, autoincrement=False),
        Column("id", Text, primary_key=True, autoincrement=False),
        Column("created_at", Double, nullable=False),
        Column("created_by", Text, nullable=False),
        Column("branch", Text),
        Column("build_hash", Text, nullable=False),
        Column("state", Text, nullable=False, index=True),
        Column("repeats_old_build", Boolean, nullable=False),
        Column("summary", LargeBinary, nullable=False),
        Index("ix_commands_by_age", "project", "created_at"),
        Index("ix_commands_by_branch", "project", "branch", "created_at"),
    )
    op.create_table(
        "drill_results",
        Column("project", Text, primary_key=True, autoincrement=False),
        Column("command_id", Text, primary_key=True, autoincrement=False),
        Column("drill_id", Text, primary_key=True, autoincrement=False),
        Column("created_at", Double, nullable=False),
        Column("verdict", Text, nullable=False),
        Column("summary", LargeBinary, nullable=False),
        Index("ix_drill_results_by_age", "project", "drill_id", "created_at"),
        Index("ix_drill_results_by_verdict", "project", "drill_id", "verdict", "created_at"),
    )
    _group_runs(commands)
    op.create_index("ix_runs_by_command", "runs", ["project", "command_id", "drill_id"])
    op.create_index("ix_runs_by_verdict", "runs", ["project", "verdict", "created_at"])
    op.create_index("ix_runs_uncounted", "runs", ["uncounted", "project", "command_id", "drill_id"])


def _group_runs(commands: Table) -> None:
    """Fill in the new columns, and begin each command at its first run. The server counts the results later."""
    connection = op.get_bind()
    found: dict[tuple[str, str], dict[str, Any]] = {}
    last = ""
    while rows := connection.execute(_READ, {"last": last, "batch": BATCH}).all():
        columns = [_columns(run) for run in rows]
        connection.execute(_WRITE, columns)
        for run, own in zip(rows, columns, strict=True):
            key = run.project, own["command_id"]
            if own["command_id"] and (key not in found or run.created_at < found[key]["created_at"]):
                found[key] = _command(run, own["command_id"])
        last = rows[-1].id
    op.bulk_insert(commands, list(found.values()))


def _columns(run: Any) -> dict[str, Any]:
    pins = json.loads(run.pins)
    identity = pins["identity"]
    evidence = json.loads(run.evidence or "null")
    summary = evidence["summary"] if evidence else {}
    in_command = run.status != "uploaded" and not pins.get("rerunOf")
    return {
        "id": run.id,
        "command_id": identity.get("commandId", run.id) if in_command else None,
        "seed": identity["seed"].replace("\0", "")[:20],
        "attempt": min(max(identity["attempt"], 0), 1000),
        "verdict": summary.get("outcome"),
        "cause": summary.get("cause", "").replace("\0", "").lower(),
        "uncounted": True if in_command and evidence else None,
    }


def _command(first_run: Any, command_id: str) -> dict[str, Any]:
    build_hash = json.loads(first_run.pins)["identity"]["buildHash"]
    started_at = datetime.fromtimestamp(first_run.created_at, UTC).isoformat(timespec="milliseconds")
    summary = {
        "commandId": command_id,
        "verdict": "passed",  # the most that it can be: its drills decide
        "startedAt": started_at.replace("+00:00", "Z"),
        "durationMs": 0,
        "runs": 0,
        "drills": [],
        "startedBy": first_run.created_by,
        "buildHash": build_hash,
    }
    return {
        "project": first_run.project,
        "id": command_id,
        "created_at": first_run.created_at,
        "created_by": first_run.created_by,
        "build_hash": build_hash,
        "state": "undeclared",
        "repeats_old_build": False,
        "summary": json.dumps(summary).encode(),
    }
