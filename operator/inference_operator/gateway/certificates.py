"""The certificate authority of one gateway, and the certificates that it issues."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = timedelta(days=3650)
CERTIFICATE_LIFE = timedelta(days=90)
CLOCK_SKEW = timedelta(hours=1)

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class KeyPair:
    """A certificate, or a chain that starts with it, and its private key."""

    certificate_pem: str
    key_pem: str = field(repr=False)

    @classmethod
    def parse(cls, certificate_pem: str, key_pem: str) -> Self:
        """Check the certificate, and that the key is its own. Raises ValueError, which quotes neither."""
        try:
            chain = x509.load_pem_x509_certificates(certificate_pem.encode())
        except ValueError:
            raise ValueError("tls.crt is not a PEM certificate") from None
        try:
            key = serialization.load_pem_private_key(key_pem.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ValueError("tls.key is not a PEM private key without a password") from None
        if key.public_key() != chain[0].public_key():
            raise ValueError("tls.key is not the key of the first certificate in tls.crt")
        _check_servable(chain[0])
        return cls(certificate_pem, key_pem)

    @property
    def certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate_pem.encode())

    @property
    def data(self) -> dict[str, str]:
        """The data of a kubernetes.io/tls Secret."""
        return {"tls.crt": self.certificate_pem, "tls.key": self.key_pem}


def current_authority(authority: KeyPair | None, owner_id: str, now: datetime) -> KeyPair:
    """Return the authority, renewed if that is due, or a new one if there is none.

    A renewed authority keeps its key and name, so clients with the older certificate still trust it.
    """
    key = _key_of(authority) if authority else ec.generate_private_key(ec.SECP256R1())
    if authority and not _is_due(authority.certificate, now):
        return authority
    name = _name(f"inference-operator gateway CA {owner_id}")
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        _builder(name, name, key, now, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def current_certificate(
    issued: KeyPair | None, authority: KeyPair, hosts: Sequence[str], now: datetime, *, client: bool = False
) -> KeyPair:
    """Return `issued`, or a new certificate if it is due for renewal or has other hosts or another issuer.

    With `client`, a new certificate authenticates a TLS client and not a server.
    """
    usage = ExtendedKeyUsageOID.CLIENT_AUTH if client else ExtendedKeyUsageOID.SERVER_AUTH
    alternatives = x509.SubjectAlternativeName(map(_general_name, hosts))
    if issued and _is_current(issued.certificate, authority.certificate, alternatives, now):
        return issued
    key, signer = ec.generate_private_key(ec.SECP256R1()), _key_of(authority)
    # A common name holds 64 characters, which is less than an AWS load balancer's host name.
    builder = (
        _builder(_name("inference gateway"), authority.certificate.subject, key, now, CERTIFICATE_LIFE)
        .add_extension(alternatives, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    return _pair(builder.sign(signer, hashes.SHA256()), key)


def _check_servable(certificate: x509.Certificate) -> None:
    """Raise ValueError for a certificate that Envoy rejects, which would leave its listener without TLS."""
    extensions = {type(each.value): each.value for each in certificate.extensions}
    features = extensions.get(x509.TLSFeature)
    if isinstance(features, x509.TLSFeature) and x509.TLSFeatureType.status_request in features:
        raise ValueError("tls.crt demands OCSP stapling, which the gateway does not do")
    has_common_name = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    if not has_common_name and x509.SubjectAlternativeName not in extensions:
        raise ValueError("tls.crt names no host")


def _is_current(
    certificate: x509.Certificate,
    issuer: x509.Certificate,
    hosts: x509.SubjectAlternativeName,
    now: datetime,
) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
        named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        return False
    return named == hosts and not _is_due(certificate, now)


def _is_due(certificate: x509.Certificate, now: datetime) -> bool:
    """Return whether less than a third of the certificate's life is left."""
    end = certificate.not_valid_after_utc
    return end - now < (end - certificate.not_valid_before_utc) / 3


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - CLOCK_SKEW,
        not_valid_after=now + life,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_of(pair: KeyPair) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pair.key_pem.encode(), password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("tls.key is not a key that the operator generated")
    return key


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
    key_pem = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(certificate.public_bytes(_PEM).decode(), key_pem.decode())
