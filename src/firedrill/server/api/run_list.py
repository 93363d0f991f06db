"""This route lists the runs that match a filter."""

import re
import time
from typing import Annotated, Any

from msgspec import Meta
from sqlalchemy import ColumnElement, Select, or_, select, tuple_

from firedrill.model.names import Id
from firedrill.model.record import Record, Spec
from firedrill.model.run import Verdict
from firedrill.server import messages as m
from firedrill.server.api.runs import as_seen
from firedrill.server.api.sessions import require_environment
from firedrill.server.runs.record import RUNS, HostedRun
from firedrill.server.store.schema import runs
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

_TEXTS = (runs.c.drill_id, runs.c.cause)


class RunFilter(Spec):
    search: m.Words | None = None  # every word must match: a seed, `retry`, or part of a drill, a cause or an id
    drill: m.Words | None = None
    command: m.Name | None = None
    verdict: Verdict | None = None
    environment: Id | None = None
    status: m.Status | None = None
    before: m.RunId | None = None  # the `next` of the page before
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class RunList(Record):
    runs: list[m.RunView]
    next: str | None


@route("GET", "/api/projects/{project}/runs", "viewer")
def list_runs(ctx: RequestContext, query: RunFilter) -> RunList:
    """The project's runs and uploads, newest first."""
    rows = ctx.tx.rows(filtered(ctx, query).limit(query.limit + 1))
    found = [as_seen(ctx, HostedRun.of(row)) for row in rows[: query.limit]]
    following = found[-1].id if len(rows) > query.limit else None
    return RunList(found, following)


def filtered(ctx: RequestContext, wanted: RunFilter) -> Select[Any]:
    """Select all the runs that match a filter, newest first."""
    equal = {
        runs.c.project: ctx.project,
        runs.c.drill_id: wanted.drill,
        runs.c.command_id: wanted.command,
        runs.c.verdict: wanted.verdict,
        runs.c.environment: wanted.environment,
        runs.c.status: wanted.status,
    }
    query = RUNS.where(*(column == value for column, value in equal.items() if value))
    query = query.where(or_(runs.c.expires_at.is_(None), runs.c.expires_at > time.time()))
    words = re.sub(r"\bseed[\s:]+(?=\d)", "seed:", (wanted.search or "").lower()).split()
    query = query.where(*map(_has_word, words))
    if wanted.environment:
        require_environment(ctx, wanted.environment)
    if wanted.before:
        since = ctx.tx.value(select(runs.c.created_at).filter_by(id=wanted.before, project=ctx.project))
        if since is None:
            raise missing("run to continue from")
        query = query.where(tuple_(runs.c.created_at, runs.c.id) < (since, wanted.before))
    return query.order_by(runs.c.created_at.desc(), runs.c.id.desc())


def _has_word(word: str) -> ColumnElement[bool]:
    """Match one word of a search, as the index's page.js does."""
    if seed := re.fullmatch(r"seed:([0-9]+)", word):
        return runs.c.seed == seed[1]
    if re.fullmatch(r"[0-9]+", word):
        whole_number = rf"(^|[^a-z0-9_.,]){word}($|[.,]$|[.,][^0-9]|[^a-z0-9_.,])"
        texts = (column.contains(word) & column.regexp_match(whole_number) for column in _TEXTS)
        return or_(runs.c.seed == word, *texts)
    ways = [column.contains(word, autoescape=True) for column in _TEXTS]
    if word == "retry":
        ways.append(runs.c.attempt > 1)
    if re.match(r"(run|upload|command)_|[0-9a-f]{8,}$", word):
        ways += [column.contains(word, autoescape=True) for column in (runs.c.id, runs.c.command_id)]
    return or_(*ways)
