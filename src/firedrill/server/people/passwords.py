"""This module checks passwords, and limits guesses at them."""

import threading
import time
from functools import cache
from secrets import token_urlsafe
from typing import Annotated, TypeAlias

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from msgspec import Meta
from sqlalchemy import func, select

from firedrill.model.text import printable, shortened
from firedrill.server.messages import ApiError
from firedrill.server.people.tokens import Caller, hashed
from firedrill.server.store.database import DatabaseTransaction, ServerDatabase
from firedrill.server.store.schema import audit, sign_in_failures, users

WINDOW_S = 15 * 60
FAILURES_FOR_AN_EMAIL = 5
FAILURES_FOR_AN_ADDRESS = 50

Password: TypeAlias = Annotated[str, Meta(min_length=12, max_length=256, description="12 to 256 characters long")]
Email: TypeAlias = Annotated[
    str, Meta(pattern=r"^[!-?A-~]{1,64}@[A-Za-z0-9.-]{1,189}$(?!\n)", description="an address such as ada@example.com")
]

_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)  # each takes 64 MiB


def hash_password(password: str) -> str:
    with _hashing:
        return _hasher.hash(password)


def is_password(stored: str | None, password: str) -> bool:
    """Check a password, taking as long for someone who has no account as for someone who has."""
    stored = stored or _dummy_hash()
    try:
        with _hashing:
            return _hasher.verify(stored, password)
    except VerificationError:
        return False


@cache
def _dummy_hash() -> str:
    return hash_password(token_urlsafe())


def sign_in(database: ServerDatabase, email: str, password: str, address: str) -> Caller:
    """Check a sign-in. It has its own transaction, since a failure must count although the request is refused."""
    email = shortened(printable(email.strip().lower()), 254)
    limits = {hashed(f"email {email}"): FAILURES_FOR_AN_EMAIL, hashed(f"address {address}"): FAILURES_FOR_AN_ADDRESS}
    with database.transaction() as tx:
        _require_below(tx, limits)
        tx.lock(f"sign-in {email}")
        _require_below(tx, limits)
        user = tx.row(select(users).where(users.c.email == email, ~users.c.disabled))
        stored_hash = user.password_hash if user else None
        if is_password(stored_hash, password) and user:
            return Caller(user.password_hash, user.id, user.email, user.admin)
        for subject in limits:
            tx.insert(sign_in_failures, subject=subject)
        tx.insert(audit, actor=user.email if user else "unknown", action="sign_in.failed", subject=address)
    raise ApiError(401, "SIGN_IN_FAILED", "The email or the password is wrong.")


def _require_below(tx: DatabaseTransaction, limits: dict[str, int]) -> None:
    failures = sign_in_failures.c
    recent = select(failures.subject, func.count()).where(failures.at > time.time() - WINDOW_S)
    for subject, count in tx.rows(recent.where(failures.subject.in_(limits)).group_by(failures.subject)):
        if count >= limits[subject]:
            message = "Too many sign-ins have failed. Wait 15 minutes, or ask an admin for a sign-in link."
            raise ApiError(429, "TOO_MANY_FAILURES", message)
