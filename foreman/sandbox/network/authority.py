"""A certificate authority that only sandboxes trust, to stand in for a private registry."""

import os
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_NAME = x509.Name.from_rfc4514_string("CN=Opsee Foreman sandbox")


def certificate() -> bytes:
    return _CERTIFICATE.public_bytes(_PEM)


@cache
def server_context(host: str) -> ssl.SSLContext:
    name: x509.GeneralName = x509.DNSName(host)
    with suppress(ValueError):
        name = x509.IPAddress(ip_address(host))
    key = ec.generate_private_key(ec.SECP256R1())
    issued = (
        _builder(x509.Name.from_rfc4514_string("CN=registry"), key)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(_KEY.public_key()), critical=False
        )
        .sign(_KEY, hashes.SHA256())
    )
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # ssl reads only files, and this one is never on a disk.
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
        file.write(key.private_bytes(_PEM, *plain) + issued.public_bytes(_PEM))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _make_root() -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    key = ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(_NAME, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return key, builder.sign(key, hashes.SHA256())


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    start, public = datetime.now(UTC) - timedelta(days=1), key.public_key()
    terms = x509.random_serial_number(), start, start + timedelta(days=3650)
    identity = x509.SubjectKeyIdentifier.from_public_key(public)
    return x509.CertificateBuilder(_NAME, subject, public, *terms).add_extension(identity, False)


_KEY, _CERTIFICATE = _make_root()
