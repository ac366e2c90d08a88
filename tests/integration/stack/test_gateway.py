"""The gateway. On the real charts, every object here passes strict validation against the real CRDs."""

import base64
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from cryptography import x509

from inference_operator.gateway import certificates, names
from inference_operator.gateway.cluster import manifests
from inference_operator.kube.apply import manifest, secret, selector
from inference_operator.kube.kinds import POD, SECRET, SERVICE
from inference_operator.kube.needs import ClusterNeeds
from inference_operator.stack.gateway import gateway_request
from tests.integration.stack.driver import OPERATOR_NAMESPACE, cpu_node, only, phases
from tests.sandbox.selectors import dig
from tests.sandbox.waiting import eventually

pytestmark = pytest.mark.upstream

NAME, NAMESPACE = names.GATEWAY_NAME, names.GATEWAY_NAMESPACE
ACCESS = "prod-gateway-access"
NEEDS = ClusterNeeds(
    internal_load_balancer={"cloud.example/scheme": "internal"},
    public_load_balancer={"cloud.example/scheme": "public"},
)
PUBLIC = {"exposure": "Public", "allowedCIDRs": ["203.0.113.0/24"]}


@pytest.fixture(scope="module", autouse=True)
async def node(workload):
    await workload.add_node(cpu_node("system-0"))


def want(driver, **gateway):
    driver.want(only("gateway-helm") | {"gateway": gateway}, needs=NEEDS)


async def serving(driver, **gateway):
    want(driver, **gateway)
    return await driver.until(lambda state: state.backend.holds and not state.changing)


async def service(workload):
    (found,) = await workload.client.list(SERVICE, labels=selector(names.PROXY_LABELS))
    return found


async def listeners(workload):
    return (await workload.client.get(names.GATEWAY, NAME, NAMESPACE))["spec"]["listeners"]


async def served_certificate(driver):
    return x509.load_pem_x509_certificate((await driver.secret("certificate", NAMESPACE))["tls.crt"].encode())


def hosts(certificate):
    extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return [str(name.value) for name in extension.value]


async def test_by_default_it_is_internal_serves_tls_and_is_guarded_before_it_exists(driver, workload):
    await driver.finish(lambda: driver.stack.uninstall(driver.client, driver.request))
    state = await serving(driver)

    assert state.gateway_url == f"https://{state.gateway_address}"
    assert hosts(await served_certificate(driver)) == [state.gateway_address]
    assert state.access_secret == ACCESS
    balancer = await service(workload)
    assert balancer["metadata"]["annotations"]["cloud.example/scheme"] == "internal"
    assert balancer["spec"]["externalTrafficPolicy"] == "Cluster"

    written = [path for method, path in driver.client.writes if method == "PATCH"]
    before = written[: written.index(names.GATEWAY.path(NAMESPACE, NAME))]
    assert names.SECURITY_POLICY.path(NAMESPACE, NAME) in before
    assert SECRET.path(NAMESPACE, names.API_KEYS_SECRET) in before
    assert names.ENVOY_PROXY.path(NAMESPACE, NAME) in before

    (key,) = (await driver.secret(names.API_KEYS_SECRET, NAMESPACE)).values()
    assert len(key) > 40
    authority = await driver.secret(names.AUTHORITY_SECRET, NAMESPACE)
    assert await driver.secret(ACCESS) == {"apiKey": key, "ca.crt": authority["tls.crt"]}
    (owner,) = (await workload.client.get(SECRET, ACCESS, OPERATOR_NAMESPACE))["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["name"]) == ("InferenceCluster", "prod")


async def test_only_labelled_namespaces_attach_routes(driver, workload):
    await serving(driver)
    for namespace, labels, accepted in (
        ("ours", names.ROUTE_NAMESPACE_LABELS, "True"),
        ("theirs", {}, "False"),
    ):
        await workload.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
        )
        spec = {"parentRefs": [names.GATEWAY_PARENT_REF]}
        await workload.apply(manifest(names.HTTP_ROUTE, "route", namespace, spec=spec))

        async def acceptance(namespace=namespace):
            route = await workload.client.get(names.HTTP_ROUTE, "route", namespace)
            conditions = route["status"]["parents"][0]["conditions"]
            return next(each["status"] for each in conditions if each["type"] == "Accepted")

        assert await eventually(acceptance) == accepted


async def test_a_deleted_policy_is_put_back_without_an_audit(driver, workload):
    await serving(driver)
    await workload.client.delete(names.SECURITY_POLICY, NAME, NAMESPACE)

    state = await driver.reconcile()

    assert state.repaired == (f"SecurityPolicy {NAMESPACE}/{NAME}",)
    assert dig(await workload.client.get(names.SECURITY_POLICY, NAME, NAMESPACE), "spec.apiKeyAuth")


async def test_a_plain_gateway_keeps_its_url_until_the_spec_asks_for_tls(driver, workload):
    plain = await serving(driver, insecureHTTP=True)
    assert plain.gateway_url == f"http://{plain.gateway_address}"

    await driver.restart()
    assert (await serving(driver)).gateway_url == plain.gateway_url
    assert list(await driver.secret(ACCESS)) == ["apiKey"]

    secure = await serving(driver, insecureHTTP=False)
    assert secure.gateway_url == f"https://{plain.gateway_address}"
    assert (await serving(driver)).gateway_url == secure.gateway_url


async def test_going_public_makes_a_new_service_that_serves_only_https(driver, workload):
    await serving(driver, insecureHTTP=True)
    internal = await service(workload)
    want(driver, **PUBLIC)

    async def gateway_is_https():
        await driver.reconcile()
        return dig(await workload.client.get(names.GATEWAY, NAME, NAMESPACE), "spec.listeners", [{}])[0].get(
            "tls"
        )

    await eventually(gateway_is_https)
    placeholder = await served_certificate(driver)
    assert hosts(placeholder) == ["gateway.modelplane.invalid"]
    state = await serving(driver, **PUBLIC)

    public = await service(workload)
    assert list(workload.cloud.load_balancers) == [public["metadata"]["uid"]] != [internal["metadata"]["uid"]]
    made = workload.cloud.load_balancers[public["metadata"]["uid"]]
    assert (made.annotations["cloud.example/scheme"], made.source_ranges) == ("public", ["203.0.113.0/24"])
    assert [port["port"] for port in public["spec"]["ports"]] == [443]
    assert state.gateway_url == f"https://{state.gateway_address}"
    authority = x509.load_pem_x509_certificate((await driver.secret(ACCESS))["ca.crt"].encode())
    final = await served_certificate(driver)
    assert hosts(final) == [state.gateway_address]
    final.verify_directly_issued_by(authority)
    placeholder.verify_directly_issued_by(authority)

    await serving(driver, exposure="Public")
    proxy = await workload.client.get(names.ENVOY_PROXY, NAME, NAMESPACE)
    assert "loadBalancerSourceRanges" not in dig(proxy, "spec.provider.kubernetes.envoyService")
    assert (await service(workload))["metadata"]["uid"] == public["metadata"]["uid"]


async def test_a_running_public_load_balancer_keeps_its_traffic_policy(driver, workload):
    await serving(driver, **PUBLIC)
    await driver.reconcile(needs=replace(driver.request.needs, local_traffic_policy=True), audit=True)
    proxy = await workload.client.get(names.ENVOY_PROXY, NAME, NAMESPACE)
    assert dig(proxy, "spec.provider.kubernetes.envoyService.externalTrafficPolicy") == "Cluster"


async def test_clients_keep_working_when_either_cluster_loses_its_secrets(driver, workload):
    await serving(driver, **PUBLIC)
    access, certificate = await driver.secret(ACCESS), await served_certificate(driver)

    for name in (ACCESS, "prod-gateway-ca"):
        assert await workload.client.delete(SECRET, name, OPERATOR_NAMESPACE)
    await driver.restart()
    await serving(driver, **PUBLIC)
    assert await driver.secret(ACCESS) == access
    assert await served_certificate(driver) == certificate

    for name in (names.API_KEYS_SECRET, "certificate", "certificate-authority"):
        assert await workload.client.delete(SECRET, name, NAMESPACE)
    await driver.reconcile(audit=True)
    assert list((await driver.secret(names.API_KEYS_SECRET, NAMESPACE)).values()) == [access["apiKey"]]
    authority = x509.load_pem_x509_certificate(access["ca.crt"].encode())
    (await served_certificate(driver)).verify_directly_issued_by(authority)


async def test_editing_the_access_secret_rotates_the_key(driver, workload):
    await serving(driver, **PUBLIC)
    edit = {"data": {"apiKey": base64.b64encode(b"rotated\n").decode()}}
    await workload.client.patch(SECRET, ACCESS, edit, OPERATOR_NAMESPACE)

    await driver.reconcile()

    assert list((await driver.secret(names.API_KEYS_SECRET, NAMESPACE)).values()) == ["rotated"]


async def test_the_users_keys_and_certificate_are_used_and_kept_current(driver, workload):
    await serving(driver, **PUBLIC)
    moment = datetime.now(UTC)
    issuer = certificates.current_authority(None, "someone", moment)
    theirs = certificates.current_certificate(None, issuer, ["models.example.com"], moment)
    gateway = PUBLIC | {
        "hostname": "models.example.com",
        "tls": {"secretRef": {"name": "tls"}},
        "apiKeysSecretRef": {"name": "keys"},
    }
    want(driver, **gateway)

    state = await driver.reconcile()
    assert (state.backend.reason, state.stalled) == ("SecretNotFound", True)
    assert "default/keys" in state.backend.message
    assert state.gateway_address
    assert await driver.secret(names.API_KEYS_SECRET, NAMESPACE), "the old key still guards it"

    saved_on_windows = {key: value.replace("\n", "\r\n") for key, value in theirs.data.items()}
    await workload.apply(secret("tls", OPERATOR_NAMESPACE, saved_on_windows))
    await workload.apply(secret("keys", OPERATOR_NAMESPACE, {"alice": "first\r\n", "bob": "second"}))
    state = await serving(driver, **gateway)
    assert state.gateway_url == "https://models.example.com"
    assert [each["hostname"] for each in await listeners(workload)] == ["models.example.com"]
    assert await driver.secret("certificate", NAMESPACE) == theirs.data
    assert await driver.secret(names.API_KEYS_SECRET, NAMESPACE) == {"alice": "first", "bob": "second"}
    assert await driver.secret(ACCESS) == {"apiKey": "first"}

    await workload.apply(secret("keys", OPERATOR_NAMESPACE, {"bob": "second"}))
    await driver.reconcile()
    assert await driver.secret(names.API_KEYS_SECRET, NAMESPACE) == {"bob": "second"}

    await serving(driver, **PUBLIC)
    (generated,) = (await driver.secret(names.API_KEYS_SECRET, NAMESPACE)).values()
    assert generated not in ("first", "second")


async def test_with_two_system_nodes_the_second_proxy_waits_for_a_node_of_its_own(driver, workload):
    await serving(driver)
    driver.want(only("gateway-helm"), needs=NEEDS, system_nodes=2)
    await driver.reconcile()

    async def nodes_of_new_proxies():
        pods = await workload.client.list(POD, labels=selector(names.PROXY_LABELS))
        new = [pod for pod in pods if "minDomains" in pod["spec"]["topologySpreadConstraints"][0]]
        decided = [pod for pod in new if dig(pod, "status.conditions")]
        return sorted(dig(pod, "spec.nodeName", "none") for pod in decided)

    async def placed_on(*nodes):
        assert await nodes_of_new_proxies() == list(nodes)
        return True

    await eventually(lambda: placed_on("none", "system-0"))
    assert (await driver.reconcile()).backend.holds
    await workload.add_node(cpu_node("system-1"))
    await eventually(lambda: placed_on("system-0", "system-1"))


async def test_a_mirrors_proxy_image_and_an_existing_clusters_placement_are_valid(driver, workload):
    await serving(driver)
    driver.want(host_pool=None)
    proxy = manifests.envoy_proxy(gateway_request(driver.request, "mirror.example:5000/cache"))
    proxy["metadata"]["name"] = "mirrored"

    stored = await workload.client.apply(proxy)
    await workload.delete(proxy)

    container = dig(stored, "spec.provider.kubernetes.envoyDeployment.container")
    assert container == {"image": "mirror.example:5000/cache/envoyproxy/envoy:distroless-v1.39.3"}


async def test_turning_envoy_gateway_off_takes_the_load_balancer_away_first(driver, workload):
    await serving(driver)
    driver.want(only())

    state = await driver.until(lambda state: phases(state)["gateway-helm"] == "Disabled")

    assert (state.backend.reason, state.gateway_address) == ("GatewayDisabled", None)
    assert workload.cloud.load_balancers == {}
    assert await workload.client.list(names.GATEWAY_CLASS) == []
    assert "certgen" not in await workload.kubectl("get", "clusterroles,jobs", "--all-namespaces")
