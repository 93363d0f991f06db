"""This module issues tokens, and finds the person and the role behind one.

Only a token's hash is stored, and 256 random bits need no slow hash.
"""

import time
from dataclasses import dataclass
from secrets import token_urlsafe
from typing import Literal, TypeAlias, get_args

from sqlalchemy import ColumnElement, bindparam, select

from firedrill.model.values import digest
from firedrill.runner.job import new_id
from firedrill.server.messages import DAY_S, IssuedToken, Role
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import access_requests, members, projects, runs, shares, tokens, users

Kind: TypeAlias = Literal["api", "browser", "link"]

BROWSER_DAYS = 14
LINK_DAYS = 7
ROLES: tuple[Role, ...] = get_args(Role)

_BY_TOKEN = (
    select(users.c.id, users.c.email, users.c.admin, tokens.c.id, tokens.c.project, tokens.c.role)
    .join(users, users.c.id == tokens.c.user_id)
    .where(tokens.c.hash == bindparam("hash"), tokens.c.kind == bindparam("kind"))
    .where(tokens.c.revoked_at.is_(None), ~users.c.disabled)
    .where(tokens.c.expires_at > bindparam("now"))
)
_MEMBERSHIPS = select(projects.c.id, members.c.role).outerjoin(
    members, (members.c.project == projects.c.id) & (members.c.user_id == bindparam("user_id"))
)
_MEMBERSHIP = _MEMBERSHIPS.where(projects.c.id == bindparam("project"))


def new_secret(kind: Kind | Literal["world"]) -> str:
    return f"fd{kind[0]}_{token_urlsafe(32)}"


def hashed(secret: str) -> str:
    return digest(secret.encode(errors="replace"))


def issue(
    tx: DatabaseTransaction, kind: Kind, user_id: str, *, days: float, name: str = "", **columns: str | None
) -> IssuedToken:
    """Make a token. `columns` may narrow it to a `project` and a `role`, or say whom it was `issued_by`."""
    issued = IssuedToken(new_id("token"), new_secret(kind))
    expires_at = time.time() + days * DAY_S
    fields = {"id": issued.id, "hash": hashed(issued.token), "kind": kind, "user_id": user_id, "name": name}
    tx.insert(tokens, **fields, **columns, expires_at=expires_at)
    return issued


def new_link(tx: DatabaseTransaction, user_id: str, *, issued_by: str | None = None) -> str:
    """Return the path of a link that signs this person in once. Earlier links stop working."""
    revoke(tx, tokens.c.user_id == user_id, tokens.c.kind == "link")
    return f"/welcome/{issue(tx, 'link', user_id, days=LINK_DAYS, issued_by=issued_by).token}"


def revoke(tx: DatabaseTransaction, *conditions: ColumnElement[bool]) -> None:
    """Revoke the tokens that match. The open runs that they hold end with them."""
    tx.write(tokens.update().where(*conditions, tokens.c.revoked_at.is_(None)).values(revoked_at=time.time()))


def revoke_person(tx: DatabaseTransaction, user_id: str, email: str) -> None:
    """Revoke a person's tokens, browsers and claims, and the sign-in and share links that they made."""
    revoke(tx, (tokens.c.user_id == user_id) | (tokens.c.issued_by == user_id))
    tx.write(shares.delete().filter_by(created_by=email))


def revoke_in_project(tx: DatabaseTransaction, user_id: str, email: str, project: str) -> None:
    """Revoke a person's share links in one project, and their tokens that are for it or hold one of its runs."""
    holders = select(runs.c.holder).where(runs.c.project == project, runs.c.due_at > 0)
    revoke(tx, tokens.c.user_id == user_id, (tokens.c.project == project) | tokens.c.id.in_(holders))
    in_project = select(runs.c.id).where(runs.c.id == shares.c.run_id, runs.c.project == project).exists()
    tx.write(shares.delete().where(shares.c.created_by == email, in_project))


@dataclass(frozen=True)
class Caller:
    """Identifies who made a request, and says what they may do."""

    secret: str  # the token, or the password's hash
    user_id: str
    email: str
    person_is_admin: bool
    token_id: str = ""
    only_project: str | None = None  # a token may be narrower than its owner
    highest_role: Role | None = None

    @property
    def is_narrowed(self) -> bool:
        return bool(self.only_project or self.highest_role)

    @property
    def is_admin(self) -> bool:
        return self.person_is_admin and not self.is_narrowed

    def role_in(self, tx: DatabaseTransaction, project: str) -> Role | None:
        row = tx.row(_MEMBERSHIP, user_id=self.user_id, project=project)
        return self._role(*row) if row else None

    def roles(self, tx: DatabaseTransaction) -> dict[str, Role]:
        rows = tx.rows(_MEMBERSHIPS.order_by(projects.c.id), user_id=self.user_id)
        return {project: role for project, given in rows if (role := self._role(project, given))}

    def is_guest_of(self, tx: DatabaseTransaction, run_id: str) -> bool:
        theirs = (access_requests.c.run_id == run_id) & (access_requests.c.user_id == self.user_id)
        approved = select(access_requests.c.id).where(theirs, access_requests.c.status == "approved")
        return self.only_project is None and tx.row(approved) is not None

    def _role(self, project: str, given: Role | None) -> Role | None:
        role: Role | None = "manager" if self.person_is_admin else given
        if role is None or self.only_project not in (None, project):
            return None
        return min(role, self.highest_role or role, key=ROLES.index)


def caller_of(tx: DatabaseTransaction, kind: Kind, secret: str) -> Caller | None:
    row = tx.row(_BY_TOKEN, hash=hashed(secret), kind=kind, now=time.time())
    return Caller(secret, *row) if row else None


def has_role(role: Role | None, needed: Role) -> bool:
    """Say whether a role is at least the one that is needed."""
    return role is not None and ROLES.index(role) >= ROLES.index(needed)
