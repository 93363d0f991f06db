"""These routes share one run. A link lets its holder ask, and only an approval lets them read."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta
from sqlalchemy import ColumnElement, func, select

from firedrill.model.record import Record, Spec
from firedrill.runner.job import new_id
from firedrill.server import messages as m
from firedrill.server.messages import ApiError
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import access_requests, runs, shares, users
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

RequestStatus = Literal["pending", "approved", "denied", "revoked"]


class Share(Record):
    id: str
    url: str


class NewRequest(Spec):
    note: Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")] = ""


class RequestReceipt(Record):
    """Acknowledges a request without naming the run, which the caller may not yet see."""

    id: str
    status: RequestStatus


class AccessRequest(Record):
    id: str
    run_id: str
    email: str
    disabled: bool
    note: str
    status: RequestStatus
    created_at: datetime


class AccessRequests(Record):
    requests: list[AccessRequest]


class Decision(Spec):
    status: Literal["approved", "denied", "revoked"]


@route("POST", "/api/runs/{run_id}/shares", "member")
def share_run(ctx: RequestContext) -> Share:
    """Make a private link to this run. It grants nothing by itself."""
    share_id = new_id("share")
    ctx.tx.insert(shares, id=share_id, run_id=ctx.run.id, created_by=ctx.caller.email)
    ctx.audit("run.shared", ctx.run.id)
    return _share(ctx, share_id)


@route("DELETE", "/api/runs/{run_id}/shares/{share_id}", "member")
def delete_share(ctx: RequestContext, share_id: m.Name) -> m.Done:
    """Stop a link from taking requests. Approvals already given stay until they are revoked."""
    ctx.tx.write(shares.delete().filter_by(id=share_id, run_id=ctx.run.id))
    ctx.audit("run.unshared", ctx.run.id)
    return m.Done()


def shares_of(ctx: RequestContext) -> list[Share]:
    return [_share(ctx, row.id) for row in ctx.tx.rows(select(shares).filter_by(run_id=ctx.run.id))]


def _share(ctx: RequestContext, share_id: str) -> Share:
    return Share(share_id, f"{ctx.base_url}/shared/{share_id}")


@route("POST", "/api/shares/{share_id}/requests", "person")
def request_access(ctx: RequestContext, share_id: m.Name, body: NewRequest) -> RequestReceipt:
    """Ask to see the run behind a link. Each person asks once for a run."""
    run_id, ctx.project = shared_run(ctx, share_id)
    ctx.tx.lock(f"request {run_id} {ctx.caller.user_id}")
    if earlier := own_request(ctx, run_id):
        return RequestReceipt(earlier.id, earlier.status)
    asked = {"id": new_id("request"), "run_id": run_id, "project": ctx.project, "user_id": ctx.caller.user_id}
    ctx.tx.insert(access_requests, **asked, note=body.note, status="pending")
    ctx.audit("access.requested", run_id)
    return RequestReceipt(asked["id"], "pending")


def shared_run(ctx: RequestContext, share_id: str) -> tuple[str, str]:
    """Return the id and the project of the run behind a link."""
    query = select(runs.c.id, runs.c.project).join(shares, shares.c.run_id == runs.c.id).where(shares.c.id == share_id)
    if not (row := ctx.tx.row(query)):
        raise missing("link")
    return row.id, row.project


def own_request(ctx: RequestContext, run_id: str) -> AccessRequest | None:
    theirs = (access_requests.c.run_id == run_id) & (access_requests.c.user_id == ctx.caller.user_id)
    return next(iter(requests_where(ctx, theirs)), None)


@route("GET", "/api/projects/{project}/requests", "manager")
def list_requests(ctx: RequestContext) -> AccessRequests:
    """Requests for the project's runs: the pending ones, then the approved, newest first, up to 1,000."""
    return AccessRequests(requests_where(ctx, access_requests.c.project == ctx.project))


@route("POST", "/api/projects/{project}/requests/{request_id}", "manager")
def decide_request(ctx: RequestContext, request_id: m.Name, body: Decision) -> m.Done:
    """Approve, deny or revoke one person's access to one run."""
    ctx.tx.lock(request_id)
    this = (access_requests.c.id == request_id) & (access_requests.c.project == ctx.project)
    if not (found := requests_where(ctx, this)):
        raise missing("request")
    if body.status == "revoked" and found[0].status not in ("approved", "revoked"):
        raise ApiError(409, "NOT_APPROVED", "Only an approval can be revoked. Deny the request instead.")
    ctx.tx.write(access_requests.update().where(this).values(status=body.status))
    ctx.audit(f"access.{body.status}", f"{found[0].email} to {found[0].run_id}")
    return m.Done()


def pending_requests(tx: DatabaseTransaction, projects: list[str]) -> dict[str, int]:
    """Count the requests that wait for a decision, in each of these projects that has any."""
    asked = access_requests.c
    waiting = select(asked.project, func.count()).where(asked.project.in_(projects), asked.status == "pending")
    return dict(tx.rows(waiting.group_by(asked.project)))


def requests_where(ctx: RequestContext, condition: ColumnElement[bool]) -> list[AccessRequest]:
    asked = access_requests.c
    query = (
        select(access_requests, users.c.email, users.c.disabled)
        .join(users, users.c.id == asked.user_id)
        .where(condition)
    )
    ordered = query.order_by(asked.status != "pending", asked.status != "approved", asked.created_at.desc())
    return ctx.tx.records(AccessRequest, ordered.limit(1000))
