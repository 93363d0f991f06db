"""Read `attestation.json`, a server's signed statement that it sealed a bundle: a DSSE envelope, with Ed25519."""

from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from firedrill.model.errors import FiredrillError, RuntimeUnavailableError, UsageError
from firedrill.model.record import Record
from firedrill.model.run import Verdict
from firedrill.model.values import digest
from firedrill.reports.bundles.manifest import MANIFEST

ATTESTATION = "attestation.json"
PAYLOAD_TYPE = "application/vnd.firedrill.attestation.v1+json"
MAX_BYTES = 2**20


class Statement(Record, kw_only=True):
    """States what a server signs about a run."""

    manifest_hash: str  # and the manifest has the hash of every other file
    world_hash: str
    run_id: str
    organization: str
    project: str
    environment: str
    session_id: str
    build_hash: str
    published_by: str
    started_by: str
    status: str
    verdict: Verdict | None
    sandboxed: bool
    sealed_at: datetime
    expires_at: datetime | None
    # Older servers signed none of the rest.
    drill_id: str | None = None
    played_by: str | None = None
    earlier_not_passed: int | None = None  # runs of this project, build and drill that had ended without a pass
    others_open: int | None = None  # and those that had not ended


class EnvelopeSignature(Record):
    """Holds one signature of an envelope."""

    sig: str
    keyid: str = ""


class Envelope(Record):
    """Holds an encoded statement and its signatures."""

    payload_type: str
    payload: str
    signatures: list[EnvelopeSignature]


def signed_bytes(payload: bytes) -> bytes:
    """Return the bytes that get signed: DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def attested_statement(directory: Path, public_keys: Iterable[str]) -> Statement:
    """Return what one of these PEM keys has signed about the bundle's manifest, or raise FiredrillError."""
    path = directory / ATTESTATION
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise _unattested("it has no signature, so it is only its author's word. Run the drill with --server")
    try:
        envelope = msgspec.json.decode(path.read_bytes(), type=Envelope)
        payload = _decoded(envelope.payload)
        signatures = [_decoded(one.sig) for one in envelope.signatures]
        signed = any(_has_signed(key, signatures, signed_bytes(payload)) for key in public_keys)
        if envelope.payload_type != PAYLOAD_TYPE or not signed:
            raise _unattested("none of the keys that you trust made its signature")
        statement = msgspec.json.decode(payload, type=Statement)
    except (ValueError, RecursionError) as error:
        raise _unattested(f"{ATTESTATION} is malformed: {error}") from None
    if statement.manifest_hash != digest((directory / MANIFEST).read_bytes()):
        raise _unattested("its signature is for another manifest, so it was changed after it was sealed")
    return statement


def _decoded(text: str) -> bytes:
    return b64decode(text, altchars=b"-_")  # DSSE allows either alphabet


def _has_signed(pem: str, signatures: list[bytes], message: bytes) -> bool:
    try:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_pem_public_key
    except ImportError:
        raise RuntimeUnavailableError("Checking a signature needs a library: pip install cryptography") from None
    key = None
    with suppress(ValueError):
        key = load_pem_public_key(pem.encode())
    if not isinstance(key, Ed25519PublicKey):
        raise UsageError("A key must be an Ed25519 public key in PEM form. A server lists its own at /api/keys.")
    for signature in signatures:
        with suppress(InvalidSignature):
            key.verify(signature, message)
            return True
    return False


def _unattested(cause: str) -> FiredrillError:
    return FiredrillError("framework.REPORT_UNATTESTED", f"The report is not attested: {cause}.")
