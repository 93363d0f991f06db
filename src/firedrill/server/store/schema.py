"""These are the database's tables. A change here needs a migration. Times are seconds since 1970."""

import time
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = Text, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


organizations = Table("organizations", metadata, _key("id"), Column("retention_days", Double))
signing_keys = Table(
    "signing_keys",
    metadata,
    _key("id"),
    _required("public_key"),
    Column("private_key", LargeBinary),  # erased when the key is retired
    _required("created_at", Double, default=time.time),
    Column("retired_at", Double),
)
users = Table(
    "users",
    metadata,
    _key("id"),
    _required("email", unique=True),
    Column("password_hash", Text),
    _required("admin", Boolean),
    _required("disabled", Boolean),
)
projects = Table("projects", metadata, _key("id"))
environments = Table("environments", metadata, _key("project"), _key("id"))
members = Table("members", metadata, _key("project"), _key("user_id"), _required("role"))
tokens = Table(
    "tokens",
    metadata,
    _key("id"),
    _required("hash", unique=True),
    _required("kind"),  # api, browser or link
    _required("user_id", index=True),
    _required("name"),
    Column("project", Text),
    Column("role", Text),
    _required("created_at", Double, default=time.time),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Column("issued_by", Text),  # for a sign-in link: the admin's id, unless the server printed it
)
sign_in_failures = Table(
    "sign_in_failures", metadata, _required("subject", index=True), _required("at", Double, default=time.time)
)
audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("at", Double, default=time.time),
    _required("actor"),
    _required("action"),
    _required("subject"),
    Column("project", Text),
    Column("correlation_id", Text),
)
operations = Table(
    "operations",
    metadata,
    _key("id"),
    _required("sealed_reply", LargeBinary),
    Column("run_id", Text, index=True),  # so that a reply expires with the evidence that it tells of
    _required("created_at", Double, default=time.time, index=True),
)
builds = Table(
    "builds",
    metadata,
    _key("project"),
    _key("hash"),
    _required("published_by"),
    _required("by_admin", Boolean),
    _required("created_at", Double, default=time.time),
)
sessions = Table(
    "sessions",
    metadata,
    _key("id"),
    _required("project"),
    _required("environment"),
    _required("build_hash"),
    _required("drill_id"),
    _required("lease_s", Integer),
    _required("lease_until", Double),
    Column("owner_id", Text),
)
runs = Table(
    "runs",
    metadata,
    _key("id"),
    _required("project"),
    Column("environment", Text),
    Column("session_id", Text),
    _required("drill_id"),
    _required("pins", LargeBinary),
    _required("created_by"),
    _required("created_at", Double, default=time.time),
    _required("status"),
    _required("revision", Integer),
    Column("holder", Text),
    Column("turn", LargeBinary),
    Column("due_at", Double, index=True),  # set for as long as the run has not ended
    Column("ended_at", Double),
    Column("expires_at", Double, index=True),
    Column("evidence", LargeBinary),
    Column("started_at", Double),  # when it left the queue
    Column("played_by", Text),
    Column("sandboxed", Boolean),  # false once a worker with no sandbox has served it
    # The rest repeats what `pins` and `evidence` hold, for lists to filter by.
    Column("command_id", Text),  # none for an upload or a rerun, which count in no result
    Column("seed", Text),
    Column("attempt", Integer),
    Column("verdict", Text),
    Column("cause", Text),  # in lower case
    Column("uncounted", Boolean),  # true from when it ends until its drill's result includes it
    Index("ix_runs_by_command", "project", "command_id", "drill_id"),
    Index("ix_runs_by_verdict", "project", "verdict", "created_at"),
    Index("ix_runs_uncounted", "uncounted", "project", "command_id", "drill_id"),
    Index("ix_runs_by_age", "project", "created_at"),
    Index("ix_runs_waiting", "project", "holder", "due_at"),
)
commands = Table(
    "commands",
    metadata,
    _key("project"),
    _key("id"),
    _required("created_at", Double),  # later than that of every command before it
    _required("created_by"),
    Column("branch", Text),
    _required("build_hash"),
    _required("state", index=True),  # running, ended, abandoned, or undeclared if only its runs named it
    _required("repeats_old_build", Boolean),
    _required("summary", LargeBinary),  # without its drills, and with the best verdict that they could give it
    Index("ix_commands_by_age", "project", "created_at"),
    Index("ix_commands_by_branch", "project", "branch", "created_at"),
)
drill_results = Table(
    "drill_results",
    metadata,
    _key("project"),
    _key("command_id"),
    _key("drill_id"),
    _required("created_at", Double),  # its command's
    _required("verdict"),
    _required("summary", LargeBinary),
    Index("ix_drill_results_by_age", "project", "drill_id", "created_at"),
    Index("ix_drill_results_by_verdict", "project", "drill_id", "verdict", "created_at"),
)
# Every hosted run, for ever: its id is never reused, and later signatures count it if it did not pass.
run_ledger = Table(
    "run_ledger",
    metadata,
    _key("id"),
    Column("project", Text),
    Column("build_hash", Text),
    Column("drill_id", Text),
    _required("outcome"),  # open, passed or not_passed
    Index("ix_run_ledger_by_drill", "project", "build_hash", "drill_id", "outcome"),
)
inputs = Table(
    "inputs",
    metadata,
    _key("run_id"),
    _key("number", Integer),
    _required("at_ms", Double),
    _required("input", LargeBinary),
    _required("lines", LargeBinary),
    Column("operation_id", Text, index=True),
    Column("answer", LargeBinary),
)
shares = Table("shares", metadata, _key("id"), _required("run_id", index=True), _required("created_by"))
access_requests = Table(
    "access_requests",
    metadata,
    _key("id"),
    _required("run_id", index=True),
    _required("project", index=True),
    _required("user_id"),
    _required("note"),
    _required("status"),
    _required("created_at", Double, default=time.time),
)
