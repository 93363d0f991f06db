"""These routes manage people, their roles in projects, and their API tokens."""

from datetime import datetime
from typing import Any

from sqlalchemy import Select, select

from firedrill.model.names import Id
from firedrill.model.record import Record, Spec
from firedrill.runner.job import new_id
from firedrill.server import messages as m
from firedrill.server.messages import ApiError, Role
from firedrill.server.people.passwords import Email, Password, hash_password, sign_in
from firedrill.server.people.tokens import has_role, issue, new_link, revoke, revoke_in_project, revoke_person
from firedrill.server.store.schema import members, shares, tokens, users
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route


class Me(Record):
    id: str
    email: str
    admin: bool
    roles: dict[str, Role]


class Account(Spec):
    email: Email
    password: Password
    current_password: str = ""


class Person(Record):
    id: str
    email: str
    admin: bool
    disabled: bool
    joined: bool


class People(Record):
    people: list[Person]


class Invitation(Spec):
    email: Email
    admin: bool = False
    project: Id | None = None
    role: Role = "viewer"


class SignInLink(Record):
    user_id: str
    link: str


class PersonUpdate(Spec):
    admin: bool | None = None
    disabled: bool | None = None


class ProjectMember(Record):
    user_id: str
    email: str
    role: Role
    disabled: bool


class ProjectMembers(Record):
    members: list[ProjectMember]


class Membership(Spec):
    email: Email
    role: Role


@route("GET", "/api/me", "user")
def get_me(ctx: RequestContext) -> Me:
    """Who the token belongs to, and what it may do."""
    return Me(ctx.caller.user_id, ctx.caller.email, ctx.caller.is_admin, ctx.caller.roles(ctx.tx))


@route("PUT", "/api/me", "password")
def update_account(ctx: RequestContext, body: Account) -> m.Done:
    """Set your email and password. Your other browsers are signed out, and your sign-in links stop working."""
    stored = ctx.tx.value(select(users.c.password_hash).filter_by(id=ctx.caller.user_id))
    if stored:
        try:
            sign_in(ctx.replica.database, ctx.caller.email, body.current_password, ctx.address)
        except ApiError as error:
            if error.status != 401:
                raise
            raise ApiError(403, "PASSWORD_WRONG", "The current password is wrong.") from None
    set_account(ctx, body.email, body.password)
    return m.Done()


def set_account(ctx: RequestContext, email: str, password: str) -> None:
    """Set the caller's email and password.

    An email is never confirmed, and approvals go by it, so only an admin may choose their own.
    """
    caller = ctx.caller
    if email.lower() != caller.email and not caller.is_admin:
        raise ApiError(403, "FORBIDDEN", "Your email is the one that you were invited by. Only an admin's can change.")
    changes = {"email": email.lower(), "password_hash": hash_password(password)}
    ctx.tx.write(users.update().filter_by(id=caller.user_id).values(changes))
    revoke(ctx.tx, tokens.c.user_id == caller.user_id, tokens.c.kind != "api", tokens.c.id != caller.token_id)
    ctx.tx.write(shares.update().filter_by(created_by=caller.email).values(created_by=email.lower()))
    ctx.audit("account.updated", email.lower())


@route("GET", "/api/people", "admin")
def list_people(ctx: RequestContext) -> People:
    """Everyone in the organization."""
    query = select(users, users.c.password_hash.is_not(None).label("joined")).order_by(users.c.email)
    return People(ctx.tx.records(Person, query))


@route("POST", "/api/invitations", "admin")
def invite(ctx: RequestContext, body: Invitation) -> SignInLink:
    """Add a person. The server sends no mail: give them the link, which works once, for seven days."""
    user_id = new_id("user")
    email = body.email.lower()
    if ctx.tx.row(select(users).filter_by(email=email)):
        raise ApiError(409, "CONFLICT", f"{email} is here already. Make them a new sign-in link instead.")
    ctx.tx.insert(users, id=user_id, email=email, admin=body.admin, disabled=False)
    if body.project:
        ctx.require("manager", {"project": body.project})
        ctx.tx.insert(members, project=body.project, user_id=user_id, role=body.role)
    role = body.role if body.project else "guest"
    standing = "admin" if body.admin else role
    ctx.audit("person.invited", f"{email} as {standing}")
    return SignInLink(user_id, ctx.base_url + new_link(ctx.tx, user_id, issued_by=ctx.caller.user_id))


@route("POST", "/api/people/{user_id}/link", "admin")
def renew_link(ctx: RequestContext, user_id: m.Name) -> SignInLink:
    """Make a link with which this person chooses a new password. Using it revokes all their other access."""
    ctx.audit("link.issued", _person(ctx, user_id).email)
    return SignInLink(user_id, ctx.base_url + new_link(ctx.tx, user_id, issued_by=ctx.caller.user_id))


@route("PATCH", "/api/people/{user_id}", "admin")
def update_person(ctx: RequestContext, user_id: m.Name, body: PersonUpdate) -> m.Done:
    """Promote, demote, disable or enable someone. Demoting or disabling revokes their tokens, claims and links."""
    ctx.tx.lock("admins")
    person = _person(ctx, user_id)
    another = select(users).where(users.c.admin, ~users.c.disabled, users.c.id != user_id)
    if (body.admin is False or body.disabled) and not ctx.tx.row(another):
        raise ApiError(409, "LAST_ADMIN", "That would leave no admin. Make someone else one first.")
    if body.disabled or person.disabled or (person.admin and body.admin is False):
        revoke_person(ctx.tx, user_id, person.email)
    for name, value in body.to_dict().items():
        ctx.tx.write(users.update().filter_by(id=user_id).values({name: value}))
        state = "on" if value else "off"
        ctx.audit("person.updated", f"{person.email}: {name} {state}")
    return m.Done()


@route("GET", "/api/projects/{project}/members", "viewer")
def list_members(ctx: RequestContext) -> ProjectMembers:
    """The project's members. Admins manage every project without being listed."""
    query = select(members, users.c.email, users.c.disabled).join(users, users.c.id == members.c.user_id)
    return ProjectMembers(
        ctx.tx.records(ProjectMember, query.where(members.c.project == ctx.project).order_by(users.c.email))
    )


@route("PUT", "/api/projects/{project}/members", "manager")
def set_member(ctx: RequestContext, body: Membership) -> m.Done:
    """Give a person a role in the project. Lowering one revokes their claims, tokens and share links in it."""
    if not (user_id := ctx.tx.value(select(users.c.id).filter_by(email=body.email.lower()))):
        raise ApiError(404, "NOT_FOUND", "Nobody here has that email. An admin must invite them first.")
    _change_role(ctx, _person(ctx, user_id), body.role)
    ctx.audit("member.set", f"{body.email.lower()} as {body.role}")
    return m.Done()


@route("DELETE", "/api/projects/{project}/members/{user_id}", "manager")
def remove_member(ctx: RequestContext, user_id: m.Name) -> m.Done:
    """Take a person's role away, with their claims, tokens and share links in the project."""
    person = _person(ctx, user_id)
    _change_role(ctx, person, None)
    ctx.audit("member.removed", person.email)
    return m.Done()


def _change_role(ctx: RequestContext, person: Any, role: Role | None) -> None:
    membership = {"project": ctx.project, "user_id": person.id}
    earlier = ctx.tx.value(select(members.c.role).filter_by(**membership))
    if earlier and not has_role(role, earlier) and not person.admin:
        revoke_in_project(ctx.tx, person.id, person.email, ctx.project)
    ctx.tx.write(members.delete().filter_by(**membership))
    if role:
        ctx.tx.insert(members, **membership, role=role)


def _person(ctx: RequestContext, user_id: str) -> Any:
    if not (person := ctx.tx.row(select(users).filter_by(id=user_id))):
        raise missing("person")
    return person


class TokenView(Record):
    id: str
    name: str
    email: str
    project: str | None
    role: Role | None
    created_at: datetime
    expires_at: datetime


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
    """Stop a token at once, on every replica, and end the runs that it holds."""
    if not ctx.tx.row(_visible(ctx).where(tokens.c.id == token_id)):
        raise missing("token")
    revoke(ctx.tx, tokens.c.id == token_id)
    ctx.audit("token.revoked", token_id)
    return m.Done()


def _visible(ctx: RequestContext) -> Select[tuple[object, ...]]:
    query = select(tokens, users.c.email).join(users, users.c.id == tokens.c.user_id).where(tokens.c.kind == "api")
    query = query.order_by(tokens.c.created_at.desc())
    if ctx.caller.is_admin:
        return query
    return query.where(tokens.c.user_id == ctx.caller.user_id)
