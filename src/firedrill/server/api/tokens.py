"""These routes manage API tokens."""

from datetime import datetime

from sqlalchemy import Select, select

from firedrill.model.record import Record
from firedrill.server import messages as m
from firedrill.server.messages import Role
from firedrill.server.people.tokens import issue, revoke
from firedrill.server.store.schema import tokens, users
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import RouteTable

route = RouteTable()


class TokenView(Record):
    id: str
    name: str
    email: str
    project: str | None
    role: Role | None
    created_at: datetime
    expires_at: datetime | None


class Tokens(Record):
    tokens: list[TokenView]


@route("POST", "/api/tokens", "password")
def create_token(ctx: RequestContext, body: m.NewToken) -> m.IssuedToken:
    """Make a token that acts as you, or within one project, or up to one role. It is shown only now."""
    if body.project:
        ctx.require("viewer", {"project": body.project})
    issued = issue(
        ctx.tx, "api", ctx.caller.user_id, days=body.days, name=body.name, project=body.project, role=body.role
    )
    ctx.audit("token.created", issued.id)
    return issued


@route("GET", "/api/tokens", "person")
def list_tokens(ctx: RequestContext) -> Tokens:
    """Your tokens that are not revoked; for an admin, everyone's."""
    return Tokens(ctx.tx.records(TokenView, _visible(ctx).where(tokens.c.revoked_at.is_(None))))


@route("DELETE", "/api/tokens/{token_id}", "person")
def revoke_token(ctx: RequestContext, token_id: m.Name) -> m.Done:
    """Stop a token at once, on every replica."""
    if not ctx.tx.row(_visible(ctx).where(tokens.c.id == token_id)):
        raise missing("token")
    revoke(ctx.tx, tokens.c.id == token_id)
    ctx.audit("token.revoked", token_id)
    return m.Done()


def _visible(ctx: RequestContext) -> Select[tuple[object, ...]]:
    query = select(tokens, users.c.email).join(users, users.c.id == tokens.c.user_id).where(tokens.c.kind == "api")
    query = query.order_by(tokens.c.created_at.desc())
    return query if ctx.caller.is_admin else query.where(tokens.c.user_id == ctx.caller.user_id)
