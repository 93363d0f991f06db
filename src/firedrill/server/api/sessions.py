"""These routes manage sessions. A session leases a build and a drill for as long as it is renewed."""

import time
from types import SimpleNamespace

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from firedrill.runner.job import new_id
from firedrill.server import messages as m
from firedrill.server.api.builds import runnable_build
from firedrill.server.messages import ApiError
from firedrill.server.store.database import record_of
from firedrill.server.store.schema import environments, sessions
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

_ONE = select(sessions).where(sessions.c.id == bindparam("id"), sessions.c.project == bindparam("project"))


@route("POST", "/api/projects/{project}/sessions", "member")
def create_session(ctx: RequestContext, body: m.NewSession) -> m.SessionView:
    """Lease a session on a published build and one of its drills."""
    if body.drill_id not in runnable_build(ctx, body.build_hash).drills:
        raise missing("drill in that build")
    require_environment(ctx, body.environment)
    fields = asdict(body) | {"id": new_id("session"), "project": ctx.project, "lease_until": time.time() + body.lease_s}
    ctx.tx.insert(sessions, **fields, owner_id=ctx.caller.user_id)
    return record_of(m.SessionView, SimpleNamespace(**fields))


@route("POST", "/api/projects/{project}/sessions/{session_id}/renew", "member")
def renew_session(ctx: RequestContext, session_id: m.Name) -> m.Done:
    """Start the lease afresh. One that has run out cannot be renewed."""
    _lease_until(ctx, session_id, time.time() + leased_session(ctx, session_id).lease_s)
    return m.Done()


@route("DELETE", "/api/projects/{project}/sessions/{session_id}", "member")
def release_session(ctx: RequestContext, session_id: m.Name) -> m.Done:
    """End the lease now, so that its open runs expire. Only its owner or a manager may."""
    session = session_of(ctx, session_id)
    if ctx.role != "manager":
        require_owner(ctx, session)
    _lease_until(ctx, session_id, min(time.time(), session.lease_until.timestamp()))
    ctx.audit("session.released", session_id)
    return m.Done()


def require_owner(ctx: RequestContext, session: m.SessionView) -> None:
    """Refuse another person's session. One from before sessions had owners is anyone's."""
    if ctx.tx.value(select(sessions.c.owner_id).filter_by(id=session.id)) not in (None, ctx.caller.user_id):
        raise ApiError(403, "FORBIDDEN", "That session is someone else's. Create one of your own.")


def require_environment(ctx: RequestContext, name: str) -> None:
    if not ctx.tx.row(select(environments).filter_by(project=ctx.project, id=name)):
        raise missing(f"environment ({name}; a runner reads FIREDRILL_ENVIRONMENT)")


def session_of(ctx: RequestContext, session_id: str) -> m.SessionView:
    if not (row := ctx.tx.row(_ONE, id=session_id, project=ctx.project)):
        raise missing("session")
    return record_of(m.SessionView, row)


def leased_session(ctx: RequestContext, session_id: str) -> m.SessionView:
    session = session_of(ctx, session_id)
    if session.lease_until.timestamp() <= time.time():
        raise ApiError(409, "LEASE_EXPIRED", "The session's lease has run out. Create another session.")
    return session


def _lease_until(ctx: RequestContext, session_id: str, until: float) -> None:
    still_leased = (sessions.c.id == session_id) & (sessions.c.lease_until > time.time())
    ctx.tx.write(sessions.update().where(still_leased).values(lease_until=until))
