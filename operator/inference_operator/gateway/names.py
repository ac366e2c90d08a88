"""The names of a cluster's gateway. Users' own objects rely on them, so they cannot change."""

from inference_operator.kube.kinds import Kind

GATEWAY_NAME = "inference"
GATEWAY_NAMESPACE = "modelplane-gateway"
GATEWAY_CLASS_NAME = "modelplane"
# The Gateway has one listener, named for its protocol, so a route's parentRef needs no sectionName.
GATEWAY_PARENT_REF = {
    "group": "gateway.networking.k8s.io",
    "kind": "Gateway",
    "name": GATEWAY_NAME,
    "namespace": GATEWAY_NAMESPACE,
}
# Only a namespace with these labels may attach routes.
ROUTE_NAMESPACE_LABELS = {"modelplane.ai/gateway-access": "true"}
# What a proxy may hold of one request to retry it. It is above the largest that a gateway can accept.
REQUEST_BUFFER_BYTES = 65 * 2**20
API_KEY_HEADERS = ("Authorization", "x-api-key")
# The Secrets beside the Gateway: the cluster's own API keys by client, the certificate that the Gateway
# serves, and a copy of the operator's authority.
API_KEYS_SECRET = "api-keys"
CERTIFICATE_SECRET = "certificate"
AUTHORITY_SECRET = "certificate-authority"

# Every proxy runs this, and so do the tests. Its minor version has to be the pinned Envoy Gateway's.
ENVOY_REPOSITORY = "docker.io/envoyproxy/envoy"
ENVOY_IMAGE = f"{ENVOY_REPOSITORY}:distroless-v1.39.3"

# Where the proxies run, unless Envoy Gateway is the user's own.
PROXY_NAMESPACE = "envoy-gateway-system"


def proxy_labels(name: str, namespace: str) -> dict[str, str]:
    """Return the labels of the pods and the Service that Envoy Gateway makes for a Gateway."""
    return {
        "gateway.envoyproxy.io/owning-gateway-name": name,
        "gateway.envoyproxy.io/owning-gateway-namespace": namespace,
    }


PROXY_LABELS = proxy_labels(GATEWAY_NAME, GATEWAY_NAMESPACE)

# The keys of the Secret that status.gateway.accessSecret names.
ACCESS_API_KEY = "apiKey"
ACCESS_CA = "ca.crt"

GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway")
GATEWAY_CLASS = Kind("gateway.networking.k8s.io/v1", "GatewayClass")
HTTP_ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute")
SECURITY_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy")
ENVOY_PROXY = Kind("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy")
CLIENT_TRAFFIC_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "ClientTrafficPolicy")
BACKEND_TRAFFIC_POLICY = Kind("gateway.envoyproxy.io/v1alpha1", "BackendTrafficPolicy")
