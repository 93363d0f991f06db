"""Tokens. Only their hashes are stored, and 256 random bits need no slow hash."""

import time
from secrets import token_urlsafe
from typing import Literal, TypeAlias

from firedrill.model.values import digest
from firedrill.runner.job import new_id
from firedrill.server.messages import DAY_S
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
    tx: DatabaseTransaction,
    kind: Kind,
    user_id: str,
    *,
    days: float | None,
    name: str = "",
    project: str | None = None,
    role: str | None = None,
) -> tuple[str, str]:
    """Its id, and the token itself."""
    token_id, secret, now = new_id("token"), new_secret(kind), time.time()
    scope = {"user_id": user_id, "name": name, "project": project, "role": role}
    expires_at = None if days is None else now + days * DAY_S
    tx.insert(tokens, id=token_id, hash=hashed(secret), kind=kind, created_at=now, expires_at=expires_at, **scope)
    return token_id, secret


def new_link(tx: DatabaseTransaction, user_id: str) -> str:
    """The path of a link that signs this person in once. Earlier links stop working."""
    revoke_all(tx, user_id, "link")
    return f"/welcome/{issue(tx, 'link', user_id, days=LINK_DAYS)[1]}"


def revoke(tx: DatabaseTransaction, token_id: str) -> None:
    tx.write(
        tokens.update().where(tokens.c.id == token_id, tokens.c.revoked_at.is_(None)).values(revoked_at=time.time())
    )


def revoke_all(tx: DatabaseTransaction, user_id: str, kind: Kind, *, but: str = "") -> None:
    theirs = (tokens.c.user_id == user_id) & (tokens.c.kind == kind) & (tokens.c.id != but)
    tx.write(tokens.update().where(theirs, tokens.c.revoked_at.is_(None)).values(revoked_at=time.time()))
