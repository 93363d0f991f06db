"""This module finds the person behind a token, and their role in a project."""

import time
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import bindparam, or_, select

from firedrill.server.messages import Role
from firedrill.server.people.tokens import Kind, hashed
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import access_requests, members, projects, tokens, users

ROLES: tuple[Role, ...] = get_args(Role)

_BY_TOKEN = (
    select(users.c.id, users.c.email, users.c.admin, tokens.c.id, tokens.c.project, tokens.c.role)
    .join(users, users.c.id == tokens.c.user_id)
    .where(tokens.c.hash == bindparam("hash"), tokens.c.kind == bindparam("kind"))
    .where(tokens.c.revoked_at.is_(None), ~users.c.disabled)
    .where(or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > bindparam("now")))
)
_MEMBERSHIPS = select(projects.c.id, members.c.role).outerjoin(
    members, (members.c.project == projects.c.id) & (members.c.user_id == bindparam("user_id"))
)
_MEMBERSHIP = _MEMBERSHIPS.where(projects.c.id == bindparam("project"))


@dataclass(frozen=True)
class Caller:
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
