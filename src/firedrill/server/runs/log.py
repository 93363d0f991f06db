"""This log holds a run's inputs and the evidence that each gave. A worker's world is a cache of it."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from sqlalchemy import bindparam, select

from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import decode_entries
from firedrill.model.values import encode
from firedrill.server.hosting.process import LogPosition, ProcessLostError, WorkerProcess
from firedrill.server.replica import Replica
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import builds, inputs
from firedrill.server.worker import protocol as p

MAX_LOG_BYTES = 128 * 2**20
TRIES = 3  # a worker may die through no fault of this run

_OF_RUN = inputs.c.run_id == bindparam("run_id")
_FROM = (
    select(inputs.c.number, inputs.c.at_ms, inputs.c.input, inputs.c.lines)
    .where(_OF_RUN, inputs.c.number >= bindparam("first"))
    .order_by(inputs.c.number)
)
_ANSWER = select(inputs.c.input, inputs.c.answer).where(inputs.c.operation_id == bindparam("operation_id"))
_BY_ADMIN = select(builds.c.by_admin).filter_by(project=bindparam("project"), hash=bindparam("hash"))
_ADD = inputs.insert()
_ERASE = inputs.delete().where(_OF_RUN)
_decode_input = msgspec.json.Decoder(p.Input).decode


class RunBrokenError(FiredrillError):
    """The run cannot go on."""


class LoggedInput(NamedTuple):
    number: int
    at_ms: float
    input: bytes
    lines: bytes


class InputLog:
    """Applies inputs to a run's world, and stores them. `tx` must hold the run's lock."""

    def __init__(self, replica: Replica, tx: DatabaseTransaction, run: HostedRun) -> None:
        self._replica = replica
        self._tx = tx
        self._run = run
        self._uncommitted: list[LoggedInput] = []

    def apply(self, given: p.Input, operation_id: str | None = None) -> p.WorkerReply:
        """Apply an input on the build's worker, retrying if the worker dies. Raises RunBrokenError."""
        project = self._run.project
        build_hash = self._run.pins.identity.build_hash
        cause = None
        self._replica.builds.open(project, build_hash)
        if self._replica.why_no_sandbox:
            self._leave_sandbox()
        for _ in range(TRIES):
            with self._replica.workers.using(project, build_hash) as worker:
                try:
                    return self._apply_on(worker, given, operation_id)
                except ProcessLostError as lost:
                    cause = lost
                    if not lost.worth_retrying:
                        break
        message = (
            f"The worker that ran the Tools was lost: {cause}. Look for a Tool that exits, hangs or hoards memory."
        )
        raise RunBrokenError("control.WORKER_LOST", message)

    def earlier(self, operation_id: str) -> tuple[bytes, bytes] | None:
        """Return the input that this operation logged, and its answer."""
        row = self._tx.row(_ANSWER, operation_id=operation_id)
        return (row.input, row.answer) if row else None

    def evidence(self) -> bytes:
        return b"".join(item.lines for item in self._inputs_from(0))

    def erase(self) -> None:
        self._tx.write(_ERASE, run_id=self._run.id)

    def _leave_sandbox(self) -> None:
        """Record that the run is about to play with no sandbox, which only an admin's build may."""
        run = self._run
        if not self._tx.value(_BY_ADMIN, project=run.project, hash=run.pins.identity.build_hash):
            message = "The server no longer has a sandbox for Tools. Have an admin publish the build, and run it again."
            raise RunBrokenError("control.SANDBOX_UNAVAILABLE", message)
        if run.sandboxed:
            run.sandboxed = False
            run.save(self._tx)

    def _apply_on(self, worker: WorkerProcess, given: p.Input, operation_id: str | None) -> p.WorkerReply:
        run_id = self._run.id
        self._tx.unless_committed(lambda: worker.positions.update({run_id: LogPosition()}))
        position = self._catch_up(worker)
        at_ms = self._run.elapsed_ms()
        reply = _validated(worker.ask(p.WorkerRequest(run_id, given, at_ms)))
        if reply.lines or not isinstance(given, p.Reach):  # pings change nothing, and no budget bounds them
            item = LoggedInput(position.inputs, at_ms, encode(given), reply.lines)
            position = _after(position, item)
            answer = encode(reply.answer) if operation_id else None
            self._uncommitted.append(item)
            self._tx.write(_ADD, run_id=run_id, **item._asdict(), operation_id=operation_id, answer=answer)
        worker.positions[run_id] = position
        if reply.run is not None:
            del worker.positions[run_id]
        return reply

    def _catch_up(self, worker: WorkerProcess) -> LogPosition:
        """Replay the inputs that the worker has missed: none, those that another replica served, or all."""
        position = worker.positions.get(self._run.id, LogPosition())
        worker.positions[self._run.id] = LogPosition()
        for item in self._inputs_from(position.inputs):
            again = p.WorkerRequest(self._run.id, _decode_input(item.input), item.at_ms, item.lines)
            if _validated(worker.ask(again)).stuck:
                raise RunBrokenError("control.REPLAY_DIVERGED", "A Tool's handler stuck while the run was rebuilt.")
            position = _after(position, item)
            self._replica.metrics.replayed.inc()
        return position

    def _inputs_from(self, first: int) -> list[LoggedInput]:
        committed = [LoggedInput(*row) for row in self._tx.rows(_FROM, run_id=self._run.id, first=first)]
        return committed + [item for item in self._uncommitted if item.number >= first]


def _after(position: LogPosition, item: LoggedInput) -> LogPosition:
    size = position.bytes + len(item.input) + len(item.lines)
    if size > MAX_LOG_BYTES:
        raise RunBrokenError(
            "control.RUN_TOO_LARGE", "The run's calls and evidence are over 128 MiB. Make the drill smaller."
        )
    return LogPosition(position.inputs + 1, size)


def _validated(reply: p.WorkerReply) -> p.WorkerReply:
    """Check a worker's reply, which is not trusted."""
    if reply.broken:
        raise RunBrokenError(reply.broken.code, reply.broken.message)
    ends_a_line = not reply.lines or reply.lines.endswith(b"\n")
    with suppress(ValueError, RecursionError):
        if ends_a_line and reply.lines.count(b"\n") == len(decode_entries(reply.lines)):
            return reply
    raise RunBrokenError("control.WORKER_FAILED", "The worker gave malformed evidence.")
