"""Create the first schema."""

from functools import partial

from alembic.op import create_table
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

key = partial(Column, primary_key=True, autoincrement=False)
required = partial(Column, nullable=False)


def upgrade() -> None:
    create_table("organizations", key("id", Text), Column("retention_days", Double))
    create_table(
        "signing_keys",
        key("id", Text),
        required("public_key", Text),
        Column("private_key", LargeBinary),
        required("created_at", Double),
        Column("retired_at", Double),
    )
    create_table(
        "users",
        key("id", Text),
        required("email", Text, unique=True),
        Column("password_hash", Text),
        required("admin", Boolean),
        required("disabled", Boolean),
    )
    create_table("projects", key("id", Text))
    create_table("environments", key("project", Text), key("id", Text))
    create_table("members", key("project", Text), key("user_id", Text), required("role", Text))
    create_table(
        "tokens",
        key("id", Text),
        required("hash", Text, unique=True),
        required("kind", Text),
        required("user_id", Text, index=True),
        required("name", Text),
        Column("project", Text),
        Column("role", Text),
        required("created_at", Double),
        Column("expires_at", Double),
        Column("revoked_at", Double),
    )
    create_table("sign_in_failures", required("subject", Text, index=True), required("at", Double))
    create_table(
        "audit",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        required("at", Double),
        required("actor", Text),
        required("action", Text),
        required("subject", Text),
        Column("project", Text),
        Column("correlation_id", Text),
    )
    create_table(
        "operations",
        key("id", Text),
        required("sealed_reply", LargeBinary),
        Column("run_id", Text, index=True),
        required("created_at", Double, index=True),
    )
    create_table(
        "builds",
        key("project", Text),
        key("hash", Text),
        required("published_by", Text),
        required("by_admin", Boolean),
        required("created_at", Double),
    )
    create_table(
        "sessions",
        key("id", Text),
        required("project", Text),
        required("environment", Text),
        required("build_hash", Text),
        required("drill_id", Text),
        required("lease_s", Integer),
        required("lease_until", Double),
    )
    create_table(
        "runs",
        key("id", Text),
        required("project", Text),
        Column("environment", Text),
        Column("session_id", Text),
        required("drill_id", Text),
        required("pins", LargeBinary),
        required("created_by", Text),
        required("created_at", Double),
        required("status", Text),
        required("revision", Integer),
        Column("holder", Text),
        Column("turn", LargeBinary),
        Column("due_at", Double, index=True),
        Column("ended_at", Double),
        Column("expires_at", Double, index=True),
        Column("evidence", LargeBinary),
        Index("ix_runs_by_age", "project", "created_at"),
        Index("ix_runs_waiting", "project", "holder", "due_at"),
    )
    create_table(
        "inputs",
        key("run_id", Text),
        key("number", Integer),
        required("at_ms", Double),
        required("input", LargeBinary),
        required("lines", LargeBinary),
        Column("operation_id", Text, index=True),
        Column("answer", LargeBinary),
    )
    create_table("shares", key("id", Text), required("run_id", Text, index=True), required("created_by", Text))
    create_table(
        "access_requests",
        key("id", Text),
        required("run_id", Text, index=True),
        required("project", Text, index=True),
        required("user_id", Text),
        required("note", Text),
        required("status", Text),
        required("created_at", Double),
    )
