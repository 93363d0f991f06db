"""This module begins, joins, ends and deletes a command's row in the database."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, exists, or_, select

from firedrill.model.text import timestamp
from firedrill.model.values import encode
from firedrill.reports.summary.commands import CommandSummary, DrillSummary
from firedrill.reports.summary.tally import tally_of
from firedrill.server.messages import ApiError, CommandEnd
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import commands, drill_results, runs

ABANDONED_AFTER_S = 120

decode_command = msgspec.json.Decoder(CommandSummary).decode

_ONE = select(commands).filter_by(project=bindparam("project"), id=bindparam("command_id"))
_LAST = select(commands).filter_by(project=bindparam("project")).order_by(commands.c.created_at.desc()).limit(1)


def lock_results(tx: DatabaseTransaction, project: str) -> None:
    tx.lock(f"results of {project}")


def lock_command(tx: DatabaseTransaction, project: str, command_id: str) -> Any:
    """Lock a command's id, and return its row if it has one."""
    tx.lock(f"command {command_id} of {project}")
    return find_command(tx, project, command_id)


def find_command(tx: DatabaseTransaction, project: str, command_id: str) -> Any:
    return tx.row(_ONE, project=project, command_id=command_id)


def begin(tx: DatabaseTransaction, project: str, plan: CommandSummary) -> None:
    """Store a command, with a result of no trials yet for each drill that it means to run."""
    last = tx.row(_LAST, project=project)
    created_at = max(time.time(), last.created_at + 0.001) if last else time.time()  # in order, if clocks differ
    tx.insert(
        commands,
        project=project,
        id=plan.command_id,
        created_at=created_at,
        created_by=plan.started_by,
        branch=plan.checkout.branch if plan.checkout else None,
        build_hash=plan.build_hash,
        state="undeclared" if plan.finished else "running",
        repeats_old_build=plan.saved_build and _is_old_build(tx, project, plan.build_hash),
        summary=encode(replace(plan, drills=[])),
    )
    for drill in plan.drills:
        insert_result(tx, project, plan.command_id, created_at, replace(drill, tally=tally_of([])))


def insert_result(
    tx: DatabaseTransaction, project: str, command_id: str, created_at: float, drill: DrillSummary
) -> None:
    key = {"project": project, "command_id": command_id, "drill_id": drill.drill_id}
    tx.insert(drill_results, **key, created_at=created_at, verdict=drill.verdict, summary=encode(drill))


def _is_old_build(tx: DatabaseTransaction, project: str, build_hash: str | None) -> bool:
    current = tx.row(_LAST.where(~commands.c.repeats_old_build), project=project)
    if current is None or current.build_hash == build_hash:
        return False
    return bool(tx.row(select(commands.c.id).filter_by(project=project, build_hash=build_hash).limit(1)))


def join(tx: DatabaseTransaction, run: HostedRun) -> None:
    """Add a new run to its command. One that nobody declared begins with its first run, and needs no end."""
    if run.command_id is None:
        return
    row = find_command(tx, run.project, run.command_id)
    if row is None or row.state == "abandoned":
        row = lock_command(tx, run.project, run.command_id)
    if row is None:
        plan = replace(CommandSummary.begun(run.command_id, timestamp()), verdict="passed", finished=True)
        begin(tx, run.project, replace(plan, build_hash=run.pins.identity.build_hash, started_by=run.created_by))
        return
    require_open_to(row, run.created_by)
    if row.state == "abandoned":
        resume(tx, row)


def resume(tx: DatabaseTransaction, row: Any) -> None:
    summary = replace(decode_command(row.summary), verdict="inconclusive", finished=False)
    _change(tx, row, "running", summary)


def _change(tx: DatabaseTransaction, row: Any, state: str, summary: CommandSummary) -> None:
    tx.write(commands.update().filter_by(project=row.project, id=row.id).values(state=state, summary=encode(summary)))


def require_author(row: Any, email: str) -> None:
    if row.created_by != email:
        raise ApiError(403, "FORBIDDEN", "That command is someone else's. Begin one of your own.")


def require_open_to(row: Any, email: str) -> None:
    require_author(row, email)
    if row.state == "ended":
        raise ApiError(409, "COMMAND_ENDED", "That command has ended. Begin another.")


def end(tx: DatabaseTransaction, row: Any, ending: CommandEnd) -> None:
    """End a command. Its runner can say that it stopped early, but only its runs can make it pass."""
    summary = decode_command(row.summary)
    summary.finished = True
    summary.cancelled = ending.cancelled
    if ending.cancelled or ending.broken:
        summary.verdict = "inconclusive"
    else:
        summary.verdict = "passed"
    summary.duration_ms = round(max(0, time.time() - row.created_at) * 1000, 1)
    _change(tx, row, "ended", summary)


def abandon_idle(tx: DatabaseTransaction) -> None:
    """Stop waiting for the commands whose runners have gone quiet, so that their results show."""
    idle_since = time.time() - ABANDONED_AFTER_S
    is_active = exists().where(
        runs.c.project == commands.c.project,
        runs.c.command_id == commands.c.id,
        or_(runs.c.ended_at.is_(None), runs.c.ended_at > idle_since),
    )
    idle = (commands.c.state == "running", commands.c.created_at < idle_since, ~is_active)
    tx.write(commands.update().where(*idle).values(state="abandoned"))


def delete_command_of(tx: DatabaseTransaction, run: HostedRun) -> None:
    """Delete the command of a run that expires, since its results quote the run's evidence and link to it."""
    if run.command_id is not None:
        lock_results(tx, run.project)
        tx.write(drill_results.delete().filter_by(project=run.project, command_id=run.command_id))
        tx.write(commands.delete().filter_by(project=run.project, id=run.command_id))
