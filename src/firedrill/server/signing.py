"""The server signs with Ed25519 keys. They are in the database, which replicas share and workers cannot reach."""

import time
from base64 import b64encode
from functools import lru_cache

from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select

from firedrill.model.errors import FiredrillError
from firedrill.model.values import digest, encode
from firedrill.reports.bundles.attestation import PAYLOAD_TYPE, Envelope, EnvelopeSignature, Statement, signed_bytes
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import signing_keys

_IS_CURRENT = signing_keys.c.retired_at.is_(None)
_CURRENT = select(signing_keys.c.id, signing_keys.c.private_key).where(_IS_CURRENT)


class Signer:
    """Signs attestations with the server's current key, and rotates that key."""

    def __init__(self, passphrase: str | None) -> None:
        self._passphrase = passphrase.encode() if passphrase else None

    def rotate(self, tx: DatabaseTransaction) -> str:
        """Sign with a new key from now on. The old one's public half stays, so what it signed still verifies."""
        tx.lock("signing keys")
        key = Ed25519PrivateKey.generate()
        now = time.time()
        wrapping = s.BestAvailableEncryption(self._passphrase) if self._passphrase else s.NoEncryption()
        public = key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo).decode()
        private = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, wrapping)
        key_id = digest(key.public_key().public_bytes_raw())
        tx.write(signing_keys.update().where(_IS_CURRENT).values(retired_at=now, private_key=None))
        tx.erases_secrets = True
        tx.insert(signing_keys, id=key_id, public_key=public, private_key=private, created_at=now)
        return key_id

    def current(self, tx: DatabaseTransaction) -> tuple[str, Ed25519PrivateKey]:
        ((key_id, pem),) = tx.rows(_CURRENT)
        passphrase = self._passphrase if b"ENCRYPTED" in pem else None
        return key_id, _loaded(pem, passphrase)

    def sign(self, tx: DatabaseTransaction, statement: Statement) -> bytes:
        key_id, key = self.current(tx)
        payload = encode(statement)
        signature = EnvelopeSignature(b64encode(key.sign(signed_bytes(payload))).decode(), key_id)
        return encode(Envelope(PAYLOAD_TYPE, b64encode(payload).decode(), [signature])) + b"\n"


@lru_cache(maxsize=1)
def _loaded(pem: bytes, passphrase: bytes | None) -> Ed25519PrivateKey:
    try:
        key = s.load_pem_private_key(pem, passphrase)
    except (TypeError, ValueError):
        message = "The signing key is encrypted. Set FIREDRILL_KEY_PASSPHRASE to the one that it was made with."
        raise FiredrillError("control.KEY_LOCKED", message) from None
    assert isinstance(key, Ed25519PrivateKey)
    return key
