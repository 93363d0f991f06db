"""These routes are for load balancers, Prometheus and client generators."""

from prometheus_client import generate_latest
from sqlalchemy import func, select

from firedrill.model.record import Record
from firedrill.model.version import __version__
from firedrill.server.messages import ApiError
from firedrill.server.store.schema import organizations, runs
from firedrill.server.web.context import RequestContext
from firedrill.server.web.openapi import document
from firedrill.server.web.routes import route


class Health(Record):
    status: str
    version: str
    sandboxed: bool


@route("GET", "/health", "anyone")
def get_health(ctx: RequestContext) -> Health:
    """200 while the database and the object store answer, and 503 otherwise."""
    ctx.tx.row(select(organizations.c.id))
    ctx.replica.objects.probe()
    return Health("ready", __version__, ctx.replica.why_no_sandbox is None)


@route("GET", "/metrics", "user", media_type="text/plain; version=0.0.4")
def get_metrics(ctx: RequestContext) -> bytes:
    """Prometheus metrics. They name no project or run, so the narrowest token will do."""
    if not ctx.caller.roles(ctx.tx):
        raise ApiError(403, "FORBIDDEN", "This needs a role in a project.")
    metrics = ctx.replica.metrics
    metrics.open.clear()
    for status, count in ctx.tx.rows(select(runs.c.status, func.count()).where(runs.c.due_at > 0).group_by("status")):
        metrics.open.labels(status).set(count)
    metrics.workers.set(len(ctx.replica.workers.alive()))
    return generate_latest(metrics.registry)


@route("GET", "/openapi.json", "anyone")
def get_openapi(ctx: RequestContext) -> bytes:
    """This document."""
    return document()
