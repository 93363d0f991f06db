"""The certificate authority that only agents trust. It is made on first use, and its key never leaves memory."""

import ssl
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

VALID_FOR = timedelta(days=365)

_PEM = serialization.Encoding.PEM
_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Firedrill")])
_key = ec.generate_private_key(ec.SECP256R1())


def _unsigned(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - timedelta(days=1)
    builder = x509.CertificateBuilder(_NAME, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(start).not_valid_after(start + VALID_FOR)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    return builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(_key.public_key()), critical=False)


def _own_certificate() -> str:
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = _unsigned(_NAME, _key).add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    builder = builder.add_extension(signs_certificates, critical=True)
    return builder.sign(_key, hashes.SHA256()).public_bytes(_PEM).decode()


CERTIFICATE = _own_certificate()


@lru_cache(maxsize=256)
def server_context(host: str) -> ssl.SSLContext:
    """Return a context that answers TLS as a host."""
    name: x509.GeneralName
    try:
        name = x509.IPAddress(ip_address(host))
    except ValueError:
        name = x509.DNSName(host.encode("idna").decode())
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _unsigned(x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "Firedrill")]), key)
    builder = builder.add_extension(x509.SubjectAlternativeName([name]), critical=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    context.num_tickets = 0  # unread tickets would make an idle connection look closed
    with NamedTemporaryFile() as file:  # `ssl` loads keys only from files
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(builder.sign(_key, hashes.SHA256()).public_bytes(_PEM))
        file.flush()
        context.load_cert_chain(file.name)
    return context
