"""The manifests of a cluster's Gateway, and of the objects that configure and guard it. Pure."""

from collections.abc import Mapping, Sequence

from inference_operator.api import labels
from inference_operator.api.inference_cluster import GatewaySpec
from inference_operator.gateway import names
from inference_operator.gateway.cluster.request import GatewayRequest
from inference_operator.kube.apply import manifest
from inference_operator.kube.kinds import Object

# On the Gateway: the `spec.gateway.exposure` that its load balancer was created for.
EXPOSURE = "modelplane.ai/exposure"

_NAME, _NAMESPACE = names.GATEWAY_NAME, names.GATEWAY_NAMESPACE
_ON_GATEWAY = [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": _NAME}]
# Load balancers forget a connection that is silent for a minute, as one is while a model works on a prompt.
_KEEPALIVE = {"idleTime": "30s", "interval": "30s", "probes": 3}
_PROXIES = 2


def envoy_proxy(request: GatewayRequest) -> Object:
    """Return the EnvoyProxy, from which Envoy Gateway makes the proxies and their load balancer."""
    spec, pod = request.spec, dict(request.scheduling)
    if constraints := spread(request, names.PROXY_LABELS):
        pod["topologySpreadConstraints"] = constraints
    deployment: Object = {"replicas": _PROXIES, "pod": pod}
    if request.image:
        # The chart's own setting is only a default, which an EnvoyProxy replaces whole.
        deployment["container"] = request.image
    kubernetes = {
        "envoyService": load_balancer(request, exposure=spec.exposure, allowed_cidrs=spec.allowed_cidrs),
        "envoyDeployment": deployment,
        "envoyPDB": {"maxUnavailable": 1},
    }
    shutdown = {"drainTimeout": "600s"}
    if request.needs.local_traffic_policy:
        # A load balancer goes on sending to a stopping proxy's node until its health checks have failed.
        shutdown |= {"healthCheckFailureDelay": "30s", "minDrainDuration": "35s"}
    proxy = {"provider": {"type": "Kubernetes", "kubernetes": kubernetes}, "shutdown": shutdown}
    return manifest(names.ENVOY_PROXY, _NAME, _NAMESPACE, spec=proxy)


def gateway_class(controller_name: str) -> Object:
    """Return the GatewayClass, which ties the Gateway to Envoy Gateway and to our EnvoyProxy."""
    proxy = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": _NAME, "namespace": _NAMESPACE}
    spec = {"controllerName": controller_name, "parametersRef": proxy}
    return manifest(names.GATEWAY_CLASS, names.GATEWAY_CLASS_NAME, spec=spec)


def security_policy() -> Object:
    """Return the policy that demands an API key on every route that has no policy of its own."""
    authentication = {
        "credentialRefs": [{"group": "", "kind": "Secret", "name": names.API_KEYS_SECRET}],
        "extractFrom": [{"headers": list(names.API_KEY_HEADERS)}],
        "sanitize": True,
    }
    spec = {"targetRefs": _ON_GATEWAY, "apiKeyAuth": authentication}
    return manifest(names.SECURITY_POLICY, _NAME, _NAMESPACE, spec=spec)


def traffic_policies(request: GatewayRequest) -> list[Object]:
    """Return the policies that suit Envoy to long, streamed answers.

    By default it cuts an answer off after 15 seconds, buffers 32 KiB and admits 1,024 requests.
    """
    connection: Object = {"bufferLimit": "50Mi"}
    if request.host_pool:
        # A node that relays connections is removed once they have ended, so none is kept alive for ever.
        # Envoy lets the answers on such a connection finish.
        connection["connectionLimit"] = {"maxConnectionDuration": "60s"}
    client = {
        "targetRefs": _ON_GATEWAY,
        "connection": connection,
        # By default a request with a header such as session_id is refused. The header is not passed on,
        # because some servers read an underscore as a hyphen, and would take it for one of the gateway's.
        "headers": {"withUnderscoresAction": "DropHeader"},
        "tcpKeepalive": _KEEPALIVE,
        "timeout": {"http": {"streamIdleTimeout": "1h"}},
    }
    backend = {
        "targetRefs": _ON_GATEWAY,
        "circuitBreaker": dict.fromkeys(
            ("maxConnections", "maxPendingRequests", "maxParallelRequests"), 16384
        ),
        "tcpKeepalive": _KEEPALIVE,
        # vLLM closes an idle connection after 5 seconds, and a request sent at that moment would get a 503.
        "timeout": {"http": {"requestTimeout": "0s", "connectionIdleTimeout": "4s"}},
    }
    return [
        manifest(names.CLIENT_TRAFFIC_POLICY, _NAME, _NAMESPACE, spec=client),
        manifest(names.BACKEND_TRAFFIC_POLICY, _NAME, _NAMESPACE, spec=backend),
    ]


def gateway(spec: GatewaySpec, *, tls: bool) -> Object:
    """Return the Gateway, with one listener that is named for its protocol."""
    listener: Object = {"name": "http", "protocol": "HTTP", "port": 80}
    if tls:
        certificate = {"group": "", "kind": "Secret", "name": names.CERTIFICATE_SECRET}
        termination = {"mode": "Terminate", "certificateRefs": [certificate]}
        listener = {"name": "https", "protocol": "HTTPS", "port": 443, "tls": termination}
    if spec.tls:
        listener["hostname"] = spec.hostname
    namespaces = {"from": "Selector", "selector": {"matchLabels": names.ROUTE_NAMESPACE_LABELS}}
    listener["allowedRoutes"] = {"namespaces": namespaces}
    fields = {"gatewayClassName": names.GATEWAY_CLASS_NAME, "listeners": [listener]}
    wanted = manifest(names.GATEWAY, _NAME, _NAMESPACE, spec=fields)
    wanted["metadata"]["annotations"] = {EXPOSURE: spec.exposure}
    return wanted


def load_balancer(request: GatewayRequest, *, exposure: str, allowed_cidrs: Sequence[str]) -> Object:
    """Return the Service settings of an EnvoyProxy in this cluster."""
    needs = request.needs
    service: Object = {
        "type": "LoadBalancer",
        "externalTrafficPolicy": "Local" if needs.local_traffic_policy else "Cluster",
    }
    public = exposure == "Public"
    annotations = dict(needs.public_load_balancer if public else needs.internal_load_balancer)
    if allowed_cidrs and not public:
        annotations |= needs.internal_source_ranges
    if needs.target_nodes_annotation and request.host_pool:
        annotations[needs.target_nodes_annotation] = f"{labels.POOL}={request.host_pool}"
    if annotations:
        service["annotations"] = annotations
    if allowed_cidrs:
        service["loadBalancerSourceRanges"] = list(allowed_cidrs)
    return service


def spread(request: GatewayRequest, pod_labels: Mapping[str, str]) -> list[Object]:
    """Return the topology spread constraints that keep the proxies from failing together."""
    if request.host_pool is None:
        # The proxies only prefer CPU nodes there, so spreading would push one onto a GPU node.
        return []
    common = {"maxSkew": 1, "labelSelector": {"matchLabels": dict(pod_labels)}}
    by_node = common | {"topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    if request.host_pool != labels.SYSTEM_POOL or request.system_nodes < _PROXIES:
        return [by_node]
    # A preference would put both proxies on whichever node is Ready first, and nothing would move them
    # later. So the second one waits for a second node. Cordoned nodes and older revisions do not count.
    same_revision = {"matchLabelKeys": ["pod-template-hash"]}
    required = {"whenUnsatisfiable": "DoNotSchedule", "minDomains": _PROXIES, "nodeTaintsPolicy": "Honor"}
    by_zone = by_node | {"topologyKey": "topology.kubernetes.io/zone"}
    return [by_node | required | same_revision, by_zone | same_revision]
