"""This module applies a mutation once, however often its idempotency key is sent."""

import hmac
import os
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import bindparam, select

from firedrill.model.record import Record
from firedrill.model.values import encode
from firedrill.runner.job import new_id
from firedrill.server.messages import ApiError
from firedrill.server.store.schema import operations
from firedrill.server.web.context import RequestContext

MAX_KEY_LENGTH = 255
NONCE_BYTES = 12

_STORED = select(operations.c.sealed_reply).where(operations.c.id == bindparam("id"))
_STORE = operations.insert()


def operation_id(secret: str, key: str | None) -> str:
    """Derive an operation's id from its key, so that each credential has keys of its own."""
    if key is None:
        return new_id("op")
    if not 1 <= len(key) <= MAX_KEY_LENGTH:
        raise ApiError(422, "REQUEST_INVALID", f"An Idempotency-Key has 1 to {MAX_KEY_LENGTH} characters.")
    return f"op_{_derived(secret, 'id', key).hex()[:32]}"


def once(ctx: RequestContext, key: str | None, fingerprint: bytes, work: Callable[[], Record]) -> bytes:
    """Run `work` and store its reply with its changes, or return the reply that this key was given before.

    Replies hold tokens and tasks, so each is encrypted with the caller's credential, which the server does not keep.
    """
    ctx.operation_id = operation_id(ctx.caller.secret, key)
    if key is None:
        return with_ids(ctx, encode(work()))
    ctx.tx.lock(ctx.operation_id)
    cipher = AESGCM(_derived(ctx.caller.secret, "reply", key))
    if stored := ctx.tx.value(_STORED, id=ctx.operation_id):
        try:
            return cipher.decrypt(stored[:NONCE_BYTES], stored[NONCE_BYTES:], fingerprint)
        except InvalidTag:
            raise ApiError(409, "IDEMPOTENCY_CONFLICT", "That Idempotency-Key was used for another request.") from None
    reply = with_ids(ctx, encode(work()))
    nonce = os.urandom(NONCE_BYTES)
    sealed = nonce + cipher.encrypt(nonce, reply, fingerprint)
    run_id = ctx.run.id if hasattr(ctx, "run") else None
    ctx.tx.write(_STORE, id=ctx.operation_id, sealed_reply=sealed, run_id=run_id)
    return reply


def with_ids(ctx: RequestContext, reply: bytes) -> bytes:
    ids = encode({"operationId": ctx.operation_id, "correlationId": ctx.request.state.correlation_id})
    return ids if reply == b"{}" else ids[:-1] + b"," + reply[1:]


def _derived(secret: str, purpose: str, key: str) -> bytes:
    return hmac.digest(secret.encode(), f"{purpose} {key}".encode(), "sha256")
