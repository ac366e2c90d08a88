"""The operator refuses those of users' certificates that a real Envoy would."""

import json
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from inference_operator.clock import Clock
from inference_operator.gateway.certificates import KeyPair
from inference_operator.gateway.fleet.envoy.protos import extension, socket_address, tls_certificate
from tests.sandbox import binaries
from tests.sandbox.processes import CommandError, run

HOST = x509.SubjectAlternativeName([x509.DNSName("llm.example.com")])
MUST_STAPLE = x509.TLSFeature([x509.TLSFeatureType.status_request])


def self_signed(subject, extensions):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(subject),
        Clock().now(),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    for each in extensions:
        builder = builder.add_extension(each, critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode())


async def validate_with_envoy(pair, path):
    context = {"tls_certificates": [tls_certificate(pair)]}
    tls = extension("tls", "transport_sockets.tls.v3.DownstreamTlsContext", common_tls_context=context)
    listener = {"address": socket_address("127.0.0.1", 0), "filter_chains": [{"transport_socket": tls}]}
    path.write_text(json.dumps({"static_resources": {"listeners": [listener]}}))
    await run(binaries.envoy(), "--mode", "validate", "--config-path", path)


@pytest.mark.parametrize(("subject", "extensions"), [("CN=llm.example.com", []), ("O=Example", [HOST])])
async def test_one_kind_of_name_is_enough(subject, extensions, tmp_path):
    pair = self_signed(subject, extensions)
    await validate_with_envoy(pair, tmp_path / "envoy.json")
    assert KeyPair.parse(pair.certificate_pem, pair.key_pem) == pair


@pytest.mark.parametrize(
    ("extensions", "ours", "envoys"),
    [
        ([], "names no host", "neither subject CN nor SAN"),
        ([HOST, MUST_STAPLE], "OCSP stapling", "must-staple"),
    ],
)
async def test_a_certificate_that_envoy_rejects_is_refused(extensions, ours, envoys, tmp_path):
    pair = self_signed("O=Example", extensions)
    with pytest.raises(CommandError, match=envoys):
        await validate_with_envoy(pair, tmp_path / "envoy.json")
    with pytest.raises(ValueError, match=ours):
        KeyPair.parse(pair.certificate_pem, pair.key_pem)
