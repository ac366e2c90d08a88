import pytest

from inference_operator.api.inference_cluster import GatewaySpec
from inference_operator.gateway.cluster import manifests
from inference_operator.gateway.cluster.request import serves_tls
from inference_operator.gateway.names import ENVOY_IMAGE
from inference_operator.kube.needs import ClusterNeeds
from inference_operator.stack.gateway import gateway_request
from tests.integration.stack.driver import request

OWN_CERTIFICATE = {"hostname": "models.example.com", "tls": {"secretRef": {"name": "tls"}}}


def provider(spec=None, **changes):
    proxy = manifests.envoy_proxy(gateway_request(request(spec, **changes)))
    return proxy["spec"]["provider"]["kubernetes"]


@pytest.mark.parametrize(
    ("spec", "running", "expected"),
    [
        ({}, None, True),
        ({}, "https", True),
        ({}, "http", False),
        ({"insecureHTTP": True}, None, False),
        ({"insecureHTTP": True}, "https", False),
        ({"insecureHTTP": False}, "http", True),
        ({"exposure": "Public"}, "http", True),
        (OWN_CERTIFICATE, "http", True),
    ],
)
def test_a_new_gateway_serves_tls_and_a_running_one_keeps_its_scheme(spec, running, expected):
    assert serves_tls(GatewaySpec.model_validate(spec), running) is expected


@pytest.mark.parametrize(
    ("needs", "host_pool", "policy", "annotations"),
    [
        (ClusterNeeds(local_traffic_policy=True), "system", "Local", None),
        (ClusterNeeds(target_nodes_annotation="a"), "system", "Cluster", {"a": "modelplane.ai/pool=system"}),
        (ClusterNeeds(target_nodes_annotation="a"), "gpu", "Cluster", {"a": "modelplane.ai/pool=gpu"}),
        (ClusterNeeds(target_nodes_annotation="a"), None, "Cluster", None),
    ],
)
def test_the_load_balancer_targets_only_the_proxies_nodes(needs, host_pool, policy, annotations):
    service = provider(needs=needs, host_pool=host_pool)["envoyService"]
    assert (service["externalTrafficPolicy"], service.get("annotations")) == (policy, annotations)


def test_the_gateway_class_follows_a_controller_name_in_the_charts_values():
    values = {"config": {"envoyGateway": {"gateway": {"controllerName": "example.com/ours"}}}}
    spec = {"stack": {"components": {"gateway-helm": {"values": values}}}}
    assert gateway_request(request(spec)).controller_name == "example.com/ours"


@pytest.mark.parametrize(
    ("chart", "registry", "container"),
    [
        ({}, "", {"image": ENVOY_IMAGE}),
        ({"version": "v1.10.0"}, "", None),
        ({"mode": "Existing"}, "mirror.example", {"imageRepository": "mirror.example/envoyproxy/envoy"}),
    ],
)
def test_envoys_version_is_pinned_only_along_with_envoy_gateways(chart, registry, container):
    stack = request({"stack": {"components": {"gateway-helm": chart}}})
    proxy = manifests.envoy_proxy(gateway_request(stack, registry))
    assert proxy["spec"]["provider"]["kubernetes"]["envoyDeployment"].get("container") == container
