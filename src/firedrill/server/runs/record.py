"""This module reads and writes a run's row in the database."""

import time
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import Row, bindparam, select

from firedrill.episode.script import Prompt
from firedrill.model.record import Record
from firedrill.model.run import Verdict
from firedrill.model.values import encode
from firedrill.reports.attempt.causes import RunSummary
from firedrill.server.messages import Pins, RunView, Status
from firedrill.server.people.tokens import Caller
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import runs, sessions, tokens

_FOR_FILTERS = ("drill_id", "command_id", "seed", "attempt", "verdict", "cause", "uncounted")
_READ = [column for column in runs.c if column.name not in _FOR_FILTERS]

RUNS = (
    select(*_READ, sessions.c.lease_until, tokens.c.revoked_at.label("holder_revoked_at"))
    .outerjoin(sessions, sessions.c.id == runs.c.session_id)
    .outerjoin(tokens, tokens.c.id == runs.c.holder)
)

_ONE = RUNS.where(runs.c.id == bindparam("run_id"))
_SAVE = runs.update().where(runs.c.id == bindparam("run_id"))
_FIXED = ("id", "project", "environment", "session_id", "pins", "created_by", "created_at")
_CHANGING = (
    *("status", "revision", "turn", "evidence"),
    *("holder", "played_by", "sandboxed"),
    *("started_at", "due_at", "ended_at", "expires_at"),
)


class WorldGrant(Record):
    """Lets one token call the run's world until a deadline."""

    token_hash: str
    until: float
    since: float = 0


class TurnState(Record):
    """Says what an open run is waiting for."""

    prompt: Prompt | None = None
    claim_hash: str | None = None
    agent: WorldGrant | None = None
    receiver: WorldGrant | None = None  # while a callback is on its way
    passing: bool = False


class StoredEvidence(Record):
    """Describes what an ended run left in the object store."""

    summary: RunSummary
    verdict: Verdict | None
    bundle_hash: str
    bundle_bytes: int
    world_hash: str | None = None


class HostedRun(msgspec.Struct, kw_only=True):
    id: str
    project: str
    environment: str | None = None
    session_id: str | None = None
    pins: Pins
    created_by: str
    created_at: float
    status: Status = "queued"
    revision: int = 0
    holder: str | None = None  # the token of the runner that has taken it
    played_by: str | None = None  # that token's owner
    sandboxed: bool | None = True
    started_at: float | None = None  # when a runner took it
    turn: TurnState = msgspec.field(default_factory=TurnState)
    due_at: float | None = None
    ended_at: float | None = None
    expires_at: float | None = None
    evidence: StoredEvidence | None = None
    lease_until: float | None = None  # its session's
    holder_revoked_at: float | None = None

    @classmethod
    def of(cls, row: Row[Any]) -> "HostedRun":
        fields = row._asdict()
        return cls(**fields | {name: decode(fields[name]) for name, decode in _DECODERS.items()})

    @classmethod
    def find(cls, tx: DatabaseTransaction, run_id: str) -> "HostedRun | None":
        row = tx.row(_ONE, run_id=run_id)
        return cls.of(row) if row else None

    @property
    def deadline(self) -> float:
        return self.created_at + self.pins.timeout_ms / 1000

    @property
    def command_id(self) -> str | None:
        """Return the command that it counts in. A run that names none is a command of its own."""
        if self.status == "uploaded" or self.pins.rerun_of:
            return None
        return self.pins.identity.command_id or self.id

    def give_to(self, caller: Caller) -> None:
        self.holder = caller.token_id
        self.played_by = caller.email
        self.started_at = time.time()

    def elapsed_ms(self) -> float:
        """Return the time since a runner took the run, so that its wait in the queue does not count."""
        if not self.started_at:
            return 0
        return round((time.time() - self.started_at) * 1000, 1)

    def insert(self, tx: DatabaseTransaction) -> None:
        identity = self.pins.identity
        fixed = {
            "drill_id": identity.drill_id,
            "command_id": self.command_id,
            "seed": identity.seed.replace("\0", "")[:20],  # an upload may hold anything
            "attempt": min(max(identity.attempt, 0), 1000),
        }
        tx.insert(runs, **self._columns(_FIXED + _CHANGING), **fixed, **self._outcome_columns())

    def save(self, tx: DatabaseTransaction) -> None:
        tx.write(_SAVE, run_id=self.id, **self._columns(_CHANGING), **self._outcome_columns())

    def _outcome_columns(self) -> dict[str, Any]:
        if self.evidence is None:
            return {}
        summary = self.evidence.summary
        cause = summary.cause.replace("\0", "").lower()
        return {"verdict": summary.outcome, "cause": cause, "uncounted": True if self.command_id else None}

    def _columns(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: encode(getattr(self, name)) if name in _DECODERS else getattr(self, name) for name in names}

    def view(self) -> RunView:
        uploaded = self.status == "uploaded"
        evidence = self.evidence
        return RunView(
            id=self.id,
            project=self.project,
            environment=self.environment,
            origin="user-produced" if uploaded else "hosted",
            attested=evidence is not None and not uploaded,
            status=self.status,
            verdict=evidence.verdict if evidence else None,
            revision=self.revision,
            session_id=self.session_id,
            pins=self.pins,
            prompt=self.turn.prompt,
            keeps_failure_captures=self.status == "awaiting_captures" and not self.turn.passing,
            summary=evidence.summary if evidence else None,
            created_by=self.created_by,
            played_by=self.played_by,
            created_at=datetime.fromtimestamp(self.created_at, UTC),
            ended_at=moment(self.ended_at),
            expires_at=moment(self.expires_at),
        )


_DECODERS: dict[str, Any] = {
    "pins": msgspec.json.Decoder(Pins).decode,
    "turn": msgspec.json.Decoder(TurnState).decode,
    "evidence": msgspec.json.Decoder(StoredEvidence | None).decode,
}


def moment(seconds: float | None) -> datetime | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC)
