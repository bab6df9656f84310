"""A certificate authority of our own, and the servers' certificates that it signs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def make(cls, name: str, days: int) -> "Authority":
        key, subject = ec.generate_private_key(ec.SECP256R1()), _named(name)
        signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        builder = (
            _builder(subject, subject, key, days)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs, critical=True)
        )
        return cls(key, builder.sign(key, hashes.SHA256()))

    @classmethod
    def load(cls, pair: bytes) -> "Authority":
        """Raises ValueError."""
        key = serialization.load_pem_private_key(pair, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("its key is of another kind")
        return cls(key, x509.load_pem_x509_certificate(pair))

    @property
    def public(self) -> bytes:
        return self.certificate.public_bytes(_PEM)

    @property
    def pair(self) -> bytes:
        return _pair(self.key, self.certificate)

    @property
    def digest(self) -> bytes:
        return self.certificate.fingerprint(hashes.SHA256())

    def issue(self, hosts: Iterable[str], days: int) -> bytes:
        """A server's key and certificate, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        issued = (
            _builder(self.certificate.subject, _named("server"), key, days)
            .add_extension(x509.SubjectAlternativeName(list(map(_host, hosts))), critical=False)
            .add_extension(signer, critical=False)
            .sign(self.key, hashes.SHA256())
        )
        return _pair(key, issued)


def _builder(
    issuer: x509.Name, subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    # From yesterday, for a machine whose clock is behind.
    start, public = datetime.now(UTC) - timedelta(days=1), key.public_key()
    terms = x509.random_serial_number(), start, start + timedelta(days=days)
    identity = x509.SubjectKeyIdentifier.from_public_key(public)
    return x509.CertificateBuilder(issuer, subject, public, *terms).add_extension(identity, False)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pair(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(_PEM, *plain) + certificate.public_bytes(_PEM)
