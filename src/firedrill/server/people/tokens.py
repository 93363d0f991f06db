"""This module issues and revokes tokens. Only their hashes are stored, and 256 random bits need no slow hash."""

import time
from secrets import token_urlsafe
from typing import Literal, TypeAlias

from sqlalchemy import ColumnElement

from firedrill.model.values import digest
from firedrill.runner.job import new_id
from firedrill.server.messages import DAY_S, IssuedToken
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import tokens

Kind: TypeAlias = Literal["api", "browser", "link"]

BROWSER_DAYS = 14
LINK_DAYS = 7


def new_secret(kind: Kind | Literal["world"]) -> str:
    return f"fd{kind[0]}_{token_urlsafe(32)}"


def hashed(secret: str) -> str:
    return digest(secret.encode(errors="replace"))


def issue(
    tx: DatabaseTransaction, kind: Kind, user_id: str, *, days: float | None, name: str = "", **scope: str | None
) -> IssuedToken:
    """Make a token. `scope` may narrow it to a `project` and a `role`."""
    issued = IssuedToken(new_id("token"), new_secret(kind))
    expires_at = None if days is None else time.time() + days * DAY_S
    fields = {"id": issued.id, "hash": hashed(issued.token), "kind": kind, "user_id": user_id, "name": name}
    tx.insert(tokens, **fields, **scope, expires_at=expires_at)
    return issued


def new_link(tx: DatabaseTransaction, user_id: str) -> str:
    """Return the path of a link that signs this person in once. Earlier links stop working."""
    revoke(tx, tokens.c.user_id == user_id, tokens.c.kind == "link")
    return f"/welcome/{issue(tx, 'link', user_id, days=LINK_DAYS).token}"


def revoke(tx: DatabaseTransaction, *conditions: ColumnElement[bool]) -> None:
    tx.write(tokens.update().where(*conditions, tokens.c.revoked_at.is_(None)).values(revoked_at=time.time()))
