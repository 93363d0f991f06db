"""This module works out each drill's result in a command, from the runs that this server judged."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, select

from firedrill.model.errors import FiredrillError
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.summary.commands import DrillSummary
from firedrill.reports.summary.tally import judged, linked, tally_of, trials_of
from firedrill.server.commands.record import find_command, insert_result, lock_results
from firedrill.server.replica import Replica
from firedrill.server.runs.record import StoredEvidence
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import drill_results, runs
from firedrill.source.drill import Drill, Trials

BATCH = 200

decode_result = msgspec.json.Decoder(DrillSummary).decode
_decode_evidence = msgspec.json.Decoder(StoredEvidence).decode

_KEY: dict[str, Any] = {name: bindparam(f"its_{name}") for name in ("project", "command_id", "drill_id")}
_PROJECTS = select(runs.c.project).filter_by(uncounted=True).distinct()
_UNCOUNTED = (
    select(runs.c.command_id, runs.c.drill_id)
    .filter_by(uncounted=True, project=bindparam("project"))
    .distinct()
    .limit(BATCH)
)
_RUNS = select(runs.c.id, runs.c.evidence, runs.c.uncounted, runs.c.ended_at).filter_by(**_KEY)
_MARK = runs.update().where(runs.c.id.in_(bindparam("ids", expanding=True))).values(uncounted=None)
_RESULT = select(drill_results.c.summary).filter_by(**_KEY)
_DELETE_RESULT = drill_results.delete().filter_by(**_KEY)


def count_everything(replica: Replica) -> None:
    with replica.database.transaction() as tx:
        projects = [row.project for row in tx.rows(_PROJECTS)]
        for project in projects:
            count_project(replica, tx, project)


def count_project(replica: Replica, reader: DatabaseTransaction, project: str) -> None:
    """Bring a project's results up to date. They are committed apart from `reader`, which can then read them."""
    is_behind = reader.row(_UNCOUNTED, project=project) is not None
    while is_behind:
        with replica.database.transaction() as tx:
            lock_results(tx, project)
            batch = tx.rows(_UNCOUNTED, project=project)
            for command_id, drill_id in batch:
                _count(replica, tx, project, command_id, drill_id)
        is_behind = len(batch) == BATCH


def _count(replica: Replica, tx: DatabaseTransaction, project: str, command_id: str, drill_id: str) -> None:
    key = {"its_project": project, "its_command_id": command_id, "its_drill_id": drill_id}
    ended = sorted((row for row in tx.rows(_RUNS, **key) if row.ended_at), key=lambda row: row.ended_at)
    tx.write(_MARK, ids=[row.id for row in ended if row.uncounted])
    command = find_command(tx, project, command_id)
    if command is None or not ended:  # it expired
        return
    summaries = [_decode_evidence(row.evidence).summary for row in ended]
    stored = tx.value(_RESULT, **key)
    drill = decode_result(stored) if stored else _undeclared(replica, project, summaries[0])
    drill.requested = max(drill.requested, *(run.trial_count for run in summaries))
    trials = trials_of(summaries)
    drill = replace(judged(drill, trials), tally=linked(tally_of(trials), trials))
    tx.write(_DELETE_RESULT, **key)
    insert_result(tx, project, command_id, command.created_at, drill)


def planned(drill: Drill, requested: int) -> DrillSummary:
    policy = drill.trials or Trials()
    return DrillSummary(drill.id, "inconclusive", requested, policy.classification, policy.min_pass_rate)


def _undeclared(replica: Replica, project: str, run: RunSummary) -> DrillSummary:
    """Describe a drill that its command did not announce. If its build is lost, every trial must pass."""
    with suppress(FiredrillError):
        return planned(replica.builds.open(project, run.build_hash).drills[run.drill_id], run.trial_count)
    return DrillSummary(run.drill_id, "inconclusive", run.trial_count)
