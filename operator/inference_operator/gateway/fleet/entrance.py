"""The manifests of a cluster's entrance for fleet gateways. Pure.

It is a second Gateway of the cluster's Envoy Gateway, with its own load balancer, because its exposure
differs from the first's. It asks for a client certificate and for no key.
"""

import json

from inference_operator.gateway import names as cluster_names
from inference_operator.gateway.certificates import KeyPair
from inference_operator.gateway.cluster import manifests as cluster_gateway
from inference_operator.gateway.cluster.request import GatewayRequest
from inference_operator.gateway.fleet import names
from inference_operator.gateway.fleet.envoy.protos import user_timeout
from inference_operator.kube.apply import manifest, secret
from inference_operator.kube.kinds import SERVICE, Object
from inference_operator.serving import names as serving
from inference_operator.serving.objects import manifest as tenant_manifest

NAMESPACE = cluster_names.GATEWAY_NAMESPACE
PROXY_LABELS = cluster_names.proxy_labels(names.ENTRANCE, NAMESPACE)

_GATEWAY = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": names.ENTRANCE}
# Envoy drops this header from what clients send, and sets it only under the client policy, for a verified
# certificate. So without that policy no route matches, and the entrance is closed and not open.
_HAS_CLIENT_CERTIFICATE = {"name": "x-forwarded-client-cert", "type": "RegularExpression", "value": ".+"}
# A node that has acknowledged nothing for this long is dark. Its kernel answers for a busy engine, unless
# that reads nothing for as long from a request that is larger than the socket's buffer.
_DARK_SECONDS = 10
# Envoy takes 250 early cancellations for an attack, and ends the connection with everyone's answers on it.
_NO_CANCELLATION_LIMIT = {"overload.premature_reset_total_stream_count": 10**9}
# Envoy Gateway has no fields for these, so they go into the file that the proxies start from.
BOOTSTRAP = {
    "cluster_manager": {"upstream_bind_config": user_timeout(_DARK_SECONDS)},
    "layered_runtime": {"layers": [{"name": "entrance", "static_layer": _NO_CANCELLATION_LIMIT}]},
}
_HTTP2 = {
    # The default of 64 KiB would hold a long prompt to 1 MB a second between continents.
    "initialStreamWindowSize": "4Mi",
    # All callers share a connection, so neither a stalled request nor an invalid one may stop it.
    "initialConnectionWindowSize": "1Gi",
    "onInvalidMessage": "TerminateStream",
}


def certificate_secret(certificate: KeyPair) -> Object:
    """Return the Secret with the entrance's own certificate."""
    return secret(names.ENTRANCE_CERTIFICATE, NAMESPACE, certificate.data, "kubernetes.io/tls")


def client_ca_secret(authority: KeyPair) -> Object:
    """Return the Secret with the CA of gateways' certificates. The CA's key stays in the control cluster."""
    return secret(names.ENTRANCE_CLIENT_CA, NAMESPACE, {"ca.crt": authority.certificate_pem})


def envoy_proxy(request: GatewayRequest) -> Object:
    """Return the EnvoyProxy of the cluster's own gateway, with another load balancer and bootstrap."""
    wanted = _renamed(cluster_gateway.envoy_proxy(request))
    wanted["spec"]["bootstrap"] = {"type": "Merge", "value": json.dumps(BOOTSTRAP)}
    kubernetes = wanted["spec"]["provider"]["kubernetes"]
    # The gateways' addresses are not known, so the client certificate is the only guard.
    kubernetes["envoyService"] = cluster_gateway.load_balancer(
        request, exposure=request.spec.fleet_exposure, allowed_cidrs=()
    )
    if spread := cluster_gateway.spread(request, PROXY_LABELS):
        kubernetes["envoyDeployment"]["pod"]["topologySpreadConstraints"] = spread
    return wanted


def policies(request: GatewayRequest) -> tuple[Object, Object]:
    """Return the client policy, which demands a gateway's certificate, and the backend policy."""
    client, backend = map(_renamed, cluster_gateway.traffic_policies(request))
    client["spec"] |= {
        "targetRefs": [_GATEWAY],
        "tls": {"clientValidation": {"caCertificateRefs": [_secret_ref(names.ENTRANCE_CLIENT_CA)]}},
        "headers": client["spec"]["headers"] | {"xForwardedClientCert": {"mode": "SanitizeSet"}},
        "http2": _HTTP2,
    }
    # The check makes Envoy drop its idle connections to a node that has gone dark. It only connects, since a
    # busy engine can be slow to answer. Envoy's panic threshold stays, so a replica's only pod is always
    # tried: without traffic, Envoy would check it again only after a minute.
    check = {"type": "TCP", "tcp": {}, "interval": "1s", "timeout": "1s", "unhealthyThreshold": 2}
    # These probes give a node something to acknowledge while its engine thinks.
    keepalive = {"idleTime": "2s", "interval": "2s", "probes": _DARK_SECONDS // 2}
    backend["spec"] |= {"targetRefs": [_GATEWAY], "healthCheck": {"active": check}, "tcpKeepalive": keepalive}
    # This allows for one lost packet, which Linux sends again after a second.
    backend["spec"]["timeout"]["tcp"] = {"connectTimeout": "1500ms"}
    return client, backend


def gateway(request: GatewayRequest) -> Object:
    """Return the entrance's Gateway."""
    namespaces = {"from": "Selector", "selector": {"matchLabels": cluster_names.ROUTE_NAMESPACE_LABELS}}
    listener = {
        "name": "https",
        "protocol": "HTTPS",
        "port": 443,
        "tls": {"mode": "Terminate", "certificateRefs": [_secret_ref(names.ENTRANCE_CERTIFICATE)]},
        "allowedRoutes": {"namespaces": namespaces},
    }
    proxy = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": names.ENTRANCE}
    spec = {
        "gatewayClassName": cluster_names.GATEWAY_CLASS_NAME,
        "infrastructure": {"parametersRef": proxy},
        "listeners": [listener],
    }
    wanted = manifest(cluster_names.GATEWAY, names.ENTRANCE, NAMESPACE, spec=spec)
    wanted["metadata"]["annotations"] = {cluster_gateway.EXPOSURE: request.spec.fleet_exposure}
    return wanted


def replica_route(namespace: str, replica: str) -> tuple[Object, Object]:
    """Return the Service over one replica's serving pods, and the HTTPRoute to it."""
    name, own = names.replica_endpoint(replica), {serving.REPLICA: serving.replica_label(replica)}
    service = {
        "selector": own | {serving.SERVES: "true"},
        "ports": [{"name": "http", "port": 80, "targetPort": serving.REQUEST_PORT, "protocol": "TCP"}],
    }
    path = {"type": "PathPrefix", "value": names.replica_path(namespace, replica)}
    strip_prefix = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}}
    rule = {
        "matches": [{"path": path, "headers": [_HAS_CLIENT_CERTIFICATE]}],
        "filters": [{"type": "URLRewrite", "urlRewrite": strip_prefix}],
        "backendRefs": [{"name": name, "port": 80}],
    }
    route = {"parentRefs": [_GATEWAY | {"namespace": NAMESPACE}], "rules": [rule]}
    place, labels = serving.workload_namespace(namespace), own | names.ROUTE_LABELS
    return (
        tenant_manifest(SERVICE, name, place, labels, spec=service),
        tenant_manifest(cluster_names.HTTP_ROUTE, name, place, labels, spec=route),
    )


def _renamed(wanted: Object) -> Object:
    return wanted | {"metadata": wanted["metadata"] | {"name": names.ENTRANCE}}


def _secret_ref(name: str) -> Object:
    return {"group": "", "kind": "Secret", "name": name}
