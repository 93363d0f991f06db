"""These routes manage projects, environments, retention, signing keys and the audit log."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta
from sqlalchemy import select

from firedrill.model.names import Id, Positive
from firedrill.model.record import Record, Spec, shown
from firedrill.server import messages as m
from firedrill.server.store.schema import audit, environments, organizations, projects, signing_keys
from firedrill.server.web.context import RequestContext
from firedrill.server.web.routes import route

Days = Annotated[float, Meta(gt=0, le=36_500, description="a number above 0, up to 36,500")]


class Named(Spec):
    id: Annotated[Id, Meta(description="a name in lower case with no spaces, such as support-agent")]


class ProjectView(Record):
    id: str
    environments: list[str]


class RetentionPolicy(Spec):
    days: Days | None = shown(None)  # none: for ever


class NewKey(Record):
    id: str


class AuditFilter(Spec):
    before: Positive | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class AuditEntry(Record):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    project: str | None
    correlation_id: str | None


class AuditLog(Record):
    entries: list[AuditEntry]
    next: int | None


@route("POST", "/api/projects", "admin")
def create_project(ctx: RequestContext, body: Named) -> ProjectView:
    """Add a project, with an environment named `default`."""
    ctx.tx.insert(projects, id=body.id)
    ctx.tx.insert(environments, project=body.id, id="default")
    ctx.audit("project.created", body.id)
    return ProjectView(body.id, ["default"])


@route("GET", "/api/projects/{project}", "viewer")
def get_project(ctx: RequestContext) -> ProjectView:
    """A project and its environments."""
    rows = ctx.tx.rows(select(environments.c.id).filter_by(project=ctx.project).order_by(environments.c.id))
    return ProjectView(ctx.project, [row.id for row in rows])


@route("POST", "/api/projects/{project}/environments", "manager")
def create_environment(ctx: RequestContext, body: Named) -> m.Done:
    """Add an environment. Each has a queue of its own."""
    ctx.tx.insert(environments, project=ctx.project, id=body.id)
    ctx.audit("environment.created", body.id)
    return m.Done()


@route("GET", "/api/retention", "user")
def get_retention(ctx: RequestContext) -> RetentionPolicy:
    """How long new evidence is kept."""
    return RetentionPolicy(ctx.tx.value(select(organizations.c.retention_days)))


@route("PUT", "/api/retention", "admin")
def set_retention(ctx: RequestContext, body: RetentionPolicy) -> m.Done:
    """Set how long new evidence is kept. Older evidence keeps the date that it was stamped with."""
    ctx.tx.write(organizations.update().values(retention_days=body.days))
    period = f"{body.days:g} days" if body.days else "for ever"
    ctx.audit("retention.set", period)
    return m.Done()


@route("GET", "/api/keys", "anyone")
def list_keys(ctx: RequestContext) -> m.PublicKeys:
    """Every public key that this server has signed with."""
    return m.PublicKeys(ctx.tx.records(m.PublicKey, select(signing_keys).order_by(signing_keys.c.created_at.desc())))


@route("POST", "/api/keys", "admin")
def rotate_key(ctx: RequestContext) -> NewKey:
    """Sign with a new key. Bundles that older keys signed still verify."""
    key_id = ctx.replica.signer.rotate(ctx.tx)
    ctx.audit("key.rotated", key_id)
    return NewKey(key_id)


@route("GET", "/api/audit", "admin")
def read_audit(ctx: RequestContext, query: AuditFilter) -> AuditLog:
    """Who changed what, newest first."""
    older = select(audit).where(audit.c.id < query.before) if query.before else select(audit)
    entries = ctx.tx.records(AuditEntry, older.order_by(audit.c.id.desc()).limit(query.limit + 1))
    following = entries[-2].id if len(entries) > query.limit else None
    return AuditLog(entries[: query.limit], following)
