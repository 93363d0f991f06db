"""This module reads commands as the views that the local index shows too. It reads as many rows as a page needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, or_, select, tuple_, union

from firedrill.model.run import worst
from firedrill.reports.summary.commands import DrillSummary
from firedrill.reports.summary.overview import TREND_LENGTH, CommandView, Overview
from firedrill.server.commands.counting import count_project, decode_result
from firedrill.server.commands.record import decode_command, find_command
from firedrill.server.replica import Replica
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import commands, drill_results, runs

RECENT = 10
MAX_BRANCHES = 50
TRUNKS = ("main", "master")

_ITS_COMMAND = and_(commands.c.project == drill_results.c.project, commands.c.id == drill_results.c.command_id)


class ProjectCommands:
    """Reads the commands of one project, with every run that has ended counted in."""

    def __init__(self, replica: Replica, tx: DatabaseTransaction, project: str) -> None:
        # A command that nobody declared has no end, so it runs for as long as one of its runs does.
        open_runs = select(runs.c.project, runs.c.command_id).where(runs.c.due_at > 0)  # few, unlike a project's runs
        self._with_open_runs = {row.command_id for row in tx.rows(open_runs) if row.project == project} - {None}
        is_open = (commands.c.state == "undeclared") & commands.c.id.in_(self._with_open_runs)
        self._has_ended = (commands.c.state != "running") & ~is_open
        count_project(replica, tx, project)
        self._tx = tx
        self._project = project
        self._all = select(commands).filter_by(project=project).order_by(commands.c.created_at.desc())

    def find(self, command_id: str) -> CommandView | None:
        return next(iter(self._whole(self._all.filter_by(id=command_id))), None)

    def newest(self, limit: int, *, branch: str | None = None, before: str | None = None) -> list[CommandView]:
        """List commands, newest first. `before` is the id of the last on the page before."""
        query = self._all.where(*_on(branch))
        if before:
            last = find_command(self._tx, self._project, before)
            cutoff = last.created_at if last else 0
            query = query.where(commands.c.created_at < cutoff)
        return self._whole(query.limit(limit))

    def in_order(self, command_ids: Sequence[str]) -> list[CommandView]:
        """Return those commands, oldest first."""
        return self._whole(self._all.where(commands.c.id.in_(command_ids)))[::-1]

    def branches(self) -> list[str]:
        """List the branches, with the one that was last used first."""
        named = select(commands.c.branch).where(commands.c.project == self._project, commands.c.branch.is_not(None))
        query = named.group_by(commands.c.branch).order_by(func.max(commands.c.created_at).desc())
        return [row.branch for row in self._tx.rows(query.limit(MAX_BRANCHES))]

    def overview(self, branch: str | None = None) -> Overview:
        """Say how every drill stands after the commands that are no longer running."""
        conditions = [self._has_ended, *_on(branch)]
        drill_ids = select(drill_results.c.drill_id).filter_by(project=self._project).distinct()
        recent = self._all.where(*conditions).limit(RECENT).with_only_columns(commands.c.id)
        whole = select(drill_results).where(
            drill_results.c.project == self._project, drill_results.c.command_id.in_(recent)
        )
        rows = [*self._tx.rows(self._trends(drill_ids, conditions)), *self._tx.rows(whole)]
        return Overview(self._holding(rows))

    def overview_of(self, command: CommandView) -> Overview:
        """Say how a command left its drills. Other people's branches are not its past, if there is a trunk."""
        row = find_command(self._tx, self._project, command.command_id)
        cutoff = row.created_at if row else 0
        conditions = [self._has_ended, commands.c.created_at < cutoff]
        if row and row.branch and self._tx.row(self._all.where(commands.c.branch.in_(TRUNKS)).limit(1)):
            conditions.append(or_(commands.c.branch.is_(None), commands.c.branch.in_([row.branch, *TRUNKS])))
        drill_ids = select(drill_results.c.drill_id).filter_by(project=self._project, command_id=command.command_id)
        earlier = self._holding(self._tx.rows(self._trends(drill_ids, conditions)))
        return Overview([command, *earlier], focus=True)

    def _trends(self, drill_ids: Select[Any], conditions: list[ColumnElement[bool]]) -> Any:
        """Select each drill's last results, and its first failure since it last passed, however long ago that was."""
        drills = drill_ids.subquery()
        when = drill_results.c.created_at
        # Not a join, which SQLite would begin by reading every command.
        counts = exists().where(_ITS_COMMAND, ~commands.c.repeats_old_build, *conditions).correlate(drill_results)
        counting = select(drill_results).where(drill_results.c.project == self._project, counts)
        times = counting.with_only_columns(when).where(drill_results.c.drill_id == drills.c.drill_id).correlate(drills)
        times = times.limit(1)
        oldest_shown = times.order_by(when.desc()).offset(TREND_LENGTH - 1).scalar_subquery()
        last_pass = times.where(drill_results.c.verdict == "passed").order_by(when.desc()).scalar_subquery()
        failures = times.where(drill_results.c.verdict == "failed", when > func.coalesce(last_pass, 0))
        bounds = select(
            drills.c.drill_id,
            func.coalesce(oldest_shown, 0).label("oldest_shown"),
            failures.order_by(when).scalar_subquery().label("first_failure"),
        ).cte("bounds")  # it is named twice below, so either database works it out once
        shown = counting.join(bounds, bounds.c.drill_id == drill_results.c.drill_id).where(
            when >= bounds.c.oldest_shown
        )
        first_failures = select(bounds.c.drill_id, bounds.c.first_failure)
        return union(shown, counting.where(tuple_(drill_results.c.drill_id, when).in_(first_failures)))

    def _whole(self, query: Select[Any]) -> list[CommandView]:
        rows = self._tx.rows(query)
        wanted = drill_results.c.command_id.in_([row.id for row in rows])
        return self._views(rows, self._tx.rows(select(drill_results).filter_by(project=self._project).where(wanted)))

    def _holding(self, results: Sequence[Any]) -> list[CommandView]:
        """Return the commands of these results, each with only those of its drills."""
        wanted = commands.c.id.in_({result.command_id for result in results})
        return self._views(self._tx.rows(self._all.where(wanted)), results)

    def _views(self, rows: Iterable[Any], results: Iterable[Any]) -> list[CommandView]:
        drills: dict[str, dict[str, DrillSummary]] = defaultdict(dict)
        for result in results:
            drills[result.command_id][result.drill_id] = decode_result(result.summary)
        return [self._view(row, list(drills[row.id].values())) for row in rows]

    def _view(self, row: Any, drills: list[DrillSummary]) -> CommandView:
        is_running = row.state == "running" or (row.state == "undeclared" and row.id in self._with_open_runs)
        summary = decode_command(row.summary)
        summary.drills = drills
        summary.finished = summary.finished and not is_running
        summary.runs = sum(drill.tally.attempts for drill in drills if drill.tally)
        summary.verdict = worst([summary.verdict, *(drill.verdict for drill in drills)])
        view = CommandView(summary)
        view.is_running = is_running
        view.repeats_old_build = row.repeats_old_build
        return view


def _on(branch: str | None) -> list[ColumnElement[bool]]:
    return [commands.c.branch == branch] if branch else []
