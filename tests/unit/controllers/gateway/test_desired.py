"""From manifests to what a gateway's proxies are given."""

import random
from datetime import timedelta

import pytest

from inference_operator.api.model_service import seconds
from inference_operator.controllers.gateway.credentials import users_certificates
from inference_operator.controllers.gateway.desired import release
from inference_operator.gateway.certificates import current_certificate
from inference_operator.gateway.fleet import proxies
from inference_operator.gateway.fleet.config import Caller
from tests.support.services import endpoint, entry, gateway, service
from tests.unit.controllers.gateway.builders import (
    NOW,
    access,
    authority,
    catalog_of,
    desired_of,
    replica,
    secret,
)

ORIGIN = "https://api.example.com"
SYSTEM = "modelplane-system"


async def backends(*objects, index=0):
    [only] = desired_of(await catalog_of(*objects), index).config.services
    return {each.endpoint.id.split(".")[0]: (each.priority, each.weight) for each in only.backends}


async def test_an_entrys_weight_is_divided_among_its_endpoints_and_each_counts_once():
    entries = (
        entry("a", weight=3),
        entry("b"),
        entry("none"),
        entry({"modelplane.ai/cluster": "east"}, priority=2),
    )
    replicas = [replica(name) for name in ("a-0", "a-1", "b-0", "c-0")]
    assert await backends(
        gateway(), service("s", "red", *entries), *replicas, replica("a-9", namespace="blue")
    ) == {
        "a-0": (0, 375_000),
        "a-1": (0, 375_000),
        "b-0": (0, 250_000),
        "c-0": (2, 1_000_000),
    }


async def test_a_gateway_is_told_how_many_requests_a_replica_runs():
    small, own = replica("a-0")
    small["spec"]["engines"][0]["members"][0]["template"]["spec"]["containers"][0]["args"] = [
        "--max-num-seqs=4"
    ]
    catalog = await catalog_of(gateway(), service("s", "red", entry("a")), small, own, replica("a-1"))
    [only] = desired_of(catalog).config.services
    assert [each.endpoint.slots for each in only.backends] == [4, None]


@pytest.mark.parametrize(
    ("state", "routed"),
    [
        ({}, True),
        ({"routed": None}, True),
        ({"ready": "Unknown", "routed": "Unknown"}, True),
        ({"ready": "False"}, False),
        ({"cluster": "without-entrance"}, False),
        ({"deleting": True, "ready": "False"}, True),
        ({"deleting": True, "routed": None}, False),
    ],
)
async def test_which_replicas_get_requests(state, routed):
    assert bool(await backends(gateway(), service("a", "red"), replica("a-0", **state))) is routed


async def test_each_gateway_sends_only_to_its_own_origins_however_they_are_spelt():
    objects = (
        gateway("allows", allowedOrigins=[f"{ORIGIN}:443/"]),
        gateway("refuses", allowedOrigins=["http://api.example.com", f"{ORIGIN}:8443"]),
        endpoint("outside", "red", ORIGIN),
        service("s", "red", entry({"provider": "outside"})),
    )
    assert [list(await backends(*objects, index=index)) for index in (0, 1)] == [["outside"], []]


async def test_a_hand_written_endpoint_never_passes_for_a_replicas():
    labelled = endpoint("labelled", "red", ORIGIN, labels={"modelplane.ai/deployment": "a"})
    _, owned = replica("a-0", namespace="red")
    owned["metadata"]["labels"] = {"modelplane.ai/deployment": "a"}
    assert await backends(gateway(allowedOrigins=[ORIGIN]), service("a", "red"), labelled, owned) == {}


async def test_one_teams_bad_or_duplicate_key_affects_no_other_key():
    catalog = await catalog_of(
        gateway(auth={"apiKey": {"secretSelector": {"matchLabels": {"keys": "yes"}}}}),
        *(service("s", team) for team in ("red", "blue", "green")),
        secret("platform", SYSTEM, {"keys": "yes"}, ci="\ufeffplatform-key\r\n", bad="Bearer hidden"),
        secret("unselected", SYSTEM, other="unselected-key"),
        access("red", apiKey="shared", apiKeyOld="red-key", **{"ca.crt": "not-a-key"}),
        access("blue", apiKey="shared", apiKey2="two words"),
        access("green", apiKey="platform-key"),
        access("no-services", apiKey="unused-key"),
    )
    desired = desired_of(catalog)
    assert desired.config.callers == {
        "platform-key": Caller("ci", None),
        "shared": Caller("blue/apiKey", ("blue", "red")),
        "red-key": Caller("red/apiKeyOld", ("red",)),
    }
    [fault] = desired.faults
    assert "Key bad of Secret platform" in fault.message
    assert "hidden" not in fault.message


async def test_selectors_of_a_gateway_that_match_nothing_are_named():
    wanted = {"matchLabels": {"region": "eu"}}
    catalog = await catalog_of(
        gateway(serviceSelector=wanted, auth={"apiKey": {"secretSelector": wanted}}), service("s", "red")
    )
    desired = desired_of(catalog)
    assert desired.config.services == ()
    assert [(each.reason, "region=eu" in each.message) for each in desired.faults] == [
        ("SecretNotFound", True),
        ("NoServicesSelected", True),
    ]


@pytest.mark.parametrize(("limit", "size"), [("MAX_BUNDLE_BYTES", 30_000), ("MAX_UNPACKED_BYTES", 70_000)])
async def test_a_team_that_fills_the_configuration_is_left_out_and_the_rest_go_on(monkeypatch, limit, size):
    monkeypatch.setattr(proxies, limit, size)
    noise = {f"apiKey{n}": random.Random(n).randbytes(500).hex() for n in range(60)}
    catalog = await catalog_of(gateway(), service("s", "red"), service("s", "blue"), access("blue", **noise))
    rendered = release(desired_of(catalog).config)
    assert rendered.omitted == ("blue",)
    assert len(rendered.packed) <= 30_000


@pytest.mark.parametrize(
    ("data", "days", "reason"),
    [
        (None, 0, "SecretNotFound"),
        ({"tls.crt": "text"}, 0, "InvalidCertificate"),
        ({}, 91, "CertificateExpired"),
    ],
)
async def test_a_certificate_that_has_gone_bad_is_named_and_its_last_copy_serves(data, days, reason):
    pair = current_certificate(None, authority(), ["llm.example.com"], NOW)
    secrets = [] if data is None else [secret("own", SYSTEM, **(pair.data | data))]
    catalog = await catalog_of(gateway(tls={"certificateRefs": [{"name": "own"}]}), *secrets)
    kept = {"server-0": authority()}
    pairs, [fault] = users_certificates(
        catalog.gateways[0], catalog.platform_secrets, kept, NOW + timedelta(days)
    )
    assert (pairs, fault.reason, "Secret own" in fault.message) == (kept, reason, True)


@pytest.mark.parametrize(("text", "length"), [("0s", 0), ("1800s", 1800), ("1h2m3s500ms", 3723.5)])
def test_durations(text, length):
    assert seconds(text) == length
