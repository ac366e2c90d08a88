"""A Gateway with its routes and policies as Envoy's configuration, as Envoy Gateway v1.9 translates them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import yaml

from inference_operator.kube.kinds import SECRET, SERVICE, Kind, Object
from tests.sandbox.selectors import dig
from tests.sandbox.workload.cache import View
from tests.sandbox.workload.endpoints import endpoints_of
from tests.sandbox.workload.envoy_fields import unmodelled
from tests.sandbox.workload.envoy_gateway import ENVOY_PROXY, container_port, seconds
from tests.sandbox.workload.envoy_routes import (
    BACKEND_POLICY,
    CLIENT_POLICY,
    HTTP_ROUTE,
    SECURITY_POLICY,
    InvalidPolicyError,
    api_keys,
    attached_listeners,
    by_age,
    check_policy,
    client_authorities,
    policy_for,
    secret_text,
)

_API_KEY_AUTH = "envoy.filters.http.api_key_auth"
_RETRY_ON = ["connect-failure", "refused-stream", "unavailable", "cancelled", "retriable-status-codes"]
_UNDERSCORES = {"RejectRequest": "REJECT_REQUEST", "DropHeader": "DROP_HEADER"}
_UNITS = {"": 1, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}

# From a pod's address and port to the loopback port that serves it.
PortOf = Callable[[str, int], int | None]


@dataclass
class Listener:
    """One of a Gateway's listeners. Each proxy gives it an address, and a file for its routes."""

    port: int
    settings: Object  # of Envoy's listener
    chain: Object  # of its one filter chain
    manager: Object  # of its HTTP connection manager
    virtual_host: Object


@dataclass
class Configuration:
    """What a Gateway's proxies run."""

    listeners: list[Listener] = field(default_factory=list)
    clusters: dict[str, Object] = field(default_factory=dict)
    # What the Gateway's own EnvoyProxy adds to the file that a proxy starts from.
    bootstrap: Object = field(default_factory=dict)


def typed(name: str, /, **fields: object) -> Object:
    """Return a protobuf Any of one of Envoy's types."""
    return {"@type": f"type.googleapis.com/envoy.{name}", **fields}


def loopback(port: int) -> Object:
    """Return Envoy's form of a loopback address."""
    return {"socket_address": {"address": "127.0.0.1", "port_value": port}}


def translate(view: View, gateway: Object, port_of: PortOf) -> Configuration:
    """Return what the Gateway's proxies are to run."""
    return _Translation(view, gateway, port_of).run()


class _Translation:
    def __init__(self, view: View, gateway: Object, port_of: PortOf):
        self._view = view
        self._gateway = gateway
        self._port_of = port_of
        self._result = Configuration()

    def run(self) -> Configuration:
        if not unmodelled("Gateway", self._gateway):
            self._result.listeners = list(
                filter(None, map(self._listener, self._gateway["spec"]["listeners"]))
            )
        if name := dig(self._gateway, "spec.infrastructure.parametersRef.name"):
            proxy = self._view.get(ENVOY_PROXY, name, self._gateway["metadata"]["namespace"])
            self._result.bootstrap = yaml.safe_load(dig(proxy, "spec.bootstrap.value", "{}"))
        return self._result

    def _policy(self, kind: Kind, listener: Object, route: Object | None = None, rule: Object | None = None):
        """Return the most specific policy, which replaces the others whole. Raises InvalidPolicyError."""
        targets = [("Gateway", self._gateway, listener["name"]), ("Gateway", self._gateway, None)]
        if route:
            targets = [("HTTPRoute", route, rule.get("name")), ("HTTPRoute", route, None), *targets]
        if policy := policy_for(self._view, kind, targets):
            check_policy(self._view, kind, policy)
        return policy

    def _listener(self, listener: Object) -> Listener | None:
        routes = self._routes(listener)
        try:
            policy = self._policy(CLIENT_POLICY, listener)
        except InvalidPolicyError:
            policy, routes = None, [{"match": {"prefix": "/"}, "direct_response": {"status": 500}}]
        chain = {}
        if listener["protocol"] == "HTTPS":
            if not (tls := self._tls(listener, policy)):
                return None
            chain["transport_socket"] = {"name": "envoy.transport_sockets.tls", "typed_config": tls}
        settings = {
            "per_connection_buffer_limit_bytes": _size(dig(policy, "spec.connection.bufferLimit", "32Ki"))
        }
        if chain and "hostname" in listener:
            chain["filter_chain_match"] = {"server_names": [listener["hostname"]]}
            inspector = typed("extensions.filters.listener.tls_inspector.v3.TlsInspector")
            settings["listener_filters"] = [{"name": "tls_inspector", "typed_config": inspector}]
        host = {"name": listener["name"], "domains": [listener.get("hostname", "*")], "routes": routes}
        return Listener(container_port(listener["port"]), settings, chain, connection_manager(policy), host)

    def _tls(self, listener: Object, policy: Object | None) -> Object | None:
        """Return the listener's TLS settings, or None while it has no certificate."""
        namespace = self._gateway["metadata"]["namespace"]
        references = dig(listener, "tls.certificateRefs", ())
        pairs = [secret_text(self._view.get(SECRET, each["name"], namespace)) for each in references]
        certificates = [
            {
                "certificate_chain": {"inline_string": pair["tls.crt"]},
                "private_key": {"inline_string": pair["tls.key"]},
            }
            for pair in pairs
            if {"tls.crt", "tls.key"} <= pair.keys()
        ]
        if not certificates:
            return None
        minimum = dig(policy, "spec.tls.minVersion", "1.2").replace(".", "_")
        common = {
            "tls_certificates": certificates,
            "alpn_protocols": dig(policy, "spec.tls.alpnProtocols", ["h2", "http/1.1"]),
            "tls_params": {"tls_minimum_protocol_version": f"TLSv{minimum}"},
        }
        if authorities := policy and client_authorities(self._view, policy):
            common["validation_context"] = {"trusted_ca": {"inline_string": authorities}}
        return typed(
            "extensions.transport_sockets.tls.v3.DownstreamTlsContext",
            common_tls_context=common,
            require_client_certificate=bool(authorities),
        )

    def _routes(self, listener: Object) -> list[Object]:
        matches = [
            (route, index, rule, match)
            for route in sorted(self._view.all(HTTP_ROUTE), key=by_age)
            if listener in attached_listeners(self._view, route, self._gateway)
            and not unmodelled(HTTP_ROUTE.name, route)
            for index, rule in enumerate(dig(route, "spec.rules", ()))
            for match in rule.get("matches") or [{}]
        ]
        matches.sort(key=lambda entry: _specificity(entry[-1]), reverse=True)
        return [self._route(listener, *entry) for entry in matches]

    def _route(self, listener: Object, route: Object, index: int, rule: Object, match: Object) -> Object:
        result = {"match": _match(match)}
        try:
            security = self._policy(SECURITY_POLICY, listener, route, rule)
            traffic = dig(self._policy(BACKEND_POLICY, listener, route, rule), "spec", {})
        except InvalidPolicyError:
            return result | {"direct_response": {"status": 500}}
        if dig(security, "spec.apiKeyAuth"):
            result["typed_per_filter_config"] = {_API_KEY_AUTH: _api_key_auth(self._view, security)}
        metadata = route["metadata"]
        backends = [
            (service, backend)
            for backend in rule.get("backendRefs", ())
            if (service := self._view.get(SERVICE, backend["name"], metadata["namespace"]))
        ]
        localities = [
            each for each in (self._locality(*backend) for backend in backends) if each["lb_endpoints"]
        ]
        if not localities:
            return result | {"direct_response": {"status": 503 if backends else 500}}
        name = f"httproute/{metadata['namespace']}/{metadata['name']}/rule/{index}/{listener['name']}"
        self._result.clusters[name] = _cluster(name, localities, traffic)
        return result | _header_changes(rule) | {"route": {"cluster": name} | _action(rule, match, traffic)}

    def _locality(self, service: Object, backend: Object) -> Object:
        endpoints = [
            {
                "endpoint": {"address": loopback(port)},
                "health_status": "UNKNOWN" if each.ready else "DRAINING",
            }
            for each in endpoints_of(self._view, service, backend["port"])
            if backend.get("weight", 1) and (port := self._port_of(each.address, each.port))
        ]
        return {
            "locality": {"region": backend["name"]},
            "load_balancing_weight": backend.get("weight", 1),
            "lb_endpoints": endpoints,
        }


def connection_manager(policy: Object | None) -> Object:
    """Return the HTTP settings of a listener with this ClientTrafficPolicy."""
    timeouts, http2 = dig(policy, "spec.timeout.http", {}), dig(policy, "spec.http2", {})
    names_client = dig(policy, "spec.headers.xForwardedClientCert.mode") == "SanitizeSet"
    authentication = typed("extensions.filters.http.api_key_auth.v3.ApiKeyAuth")
    router = typed("extensions.filters.http.router.v3.Router", suppress_envoy_headers=True)
    underscores = dig(policy, "spec.headers.withUnderscoresAction", "RejectRequest")
    common = {
        "headers_with_underscores_action": _UNDERSCORES[underscores],
        "idle_timeout": _duration(timeouts.get("idleTimeout", "1h")),
    }
    if lifetime := dig(policy, "spec.connection.connectionLimit.maxConnectionDuration"):
        common["max_connection_duration"] = _duration(lifetime)
    return {
        "common_http_protocol_options": common,
        "http1_safe_max_connection_duration": bool(lifetime),
        "http2_protocol_options": {
            "initial_connection_window_size": _size(http2.get("initialConnectionWindowSize", "1Mi")),
            "initial_stream_window_size": _size(http2.get("initialStreamWindowSize", "64Ki")),
            "max_concurrent_streams": http2.get("maxConcurrentStreams", 100),
            "override_stream_error_on_invalid_http_message": http2.get("onInvalidMessage")
            == "TerminateStream",
        },
        "stream_idle_timeout": _duration(timeouts.get("streamIdleTimeout", "5m")),
        "http_filters": [
            {"name": _API_KEY_AUTH, "disabled": True, "typed_config": authentication},
            {"name": "envoy.filters.http.router", "typed_config": router},
        ],
        "forward_client_cert_details": "SANITIZE_SET" if names_client else "SANITIZE",
        "merge_slashes": True,
        "normalize_path": True,
        "path_with_escaped_slashes_action": "UNESCAPE_AND_REDIRECT",
        "server_header_transformation": "PASS_THROUGH",
        "use_remote_address": True,
    }


def _specificity(match: Object) -> tuple:
    """Order matches as the Gateway API does: exact paths, longer prefixes, a method, more headers."""
    path = match.get("path", {})
    exact = path.get("type") == "Exact"
    return exact, len(path.get("value", "/")), "method" in match, len(match.get("headers", ()))


def _prefix(match: Object) -> str:
    return dig(match, "path.value", "/").rstrip("/")


def _match(match: Object) -> Object:
    method = [{"name": ":method", "value": match["method"]}] if "method" in match else []
    result = {"headers": list(map(_header_match, [*match.get("headers", ()), *method]))}
    if dig(match, "path.type") == "Exact":
        return result | {"path": match["path"]["value"]}
    return result | ({"path_separated_prefix": _prefix(match)} if _prefix(match) else {"prefix": "/"})


def _header_match(header: Object) -> Object:
    is_pattern = header.get("type") == "RegularExpression"
    matcher = {"safe_regex": {"regex": header["value"]}} if is_pattern else {"exact": header["value"]}
    return {"name": header["name"], "string_match": matcher}


def _filter(rule: Object, name: str) -> Object:
    return next((entry[name] for entry in rule.get("filters", ()) if name in entry), {})


def _header_changes(rule: Object) -> Object:
    changes = _filter(rule, "requestHeaderModifier")
    added = [
        {"header": {"key": header["name"], "value": header["value"]}, "append_action": action}
        for verb, action in (("add", "APPEND_IF_EXISTS_OR_ADD"), ("set", "OVERWRITE_IF_EXISTS_OR_ADD"))
        for header in changes.get(verb, ())
    ]
    return {"request_headers_to_add": added, "request_headers_to_remove": changes.get("remove", [])}


def _action(rule: Object, match: Object, traffic: Object) -> Object:
    timeout = dig(rule, "timeouts.request") or dig(traffic, "timeout.http.requestTimeout", "15s")
    action = {"timeout": _duration(timeout)}
    path = _filter(rule, "urlRewrite").get("path", {})
    if "replaceFullPath" in path:
        action["regex_rewrite"] = {"pattern": {"regex": "^/.*$"}, "substitution": path["replaceFullPath"]}
    elif replacement := path.get("replacePrefixMatch", "").rstrip("/"):
        action["prefix_rewrite"] = replacement
    elif path:
        pattern = rf"^{re.escape(_prefix(match))}\/*"
        action["regex_rewrite"] = {"pattern": {"regex": pattern}, "substitution": "/"}
    if "retry" in traffic:
        action["retry_policy"] = _retry_policy(traffic["retry"])
    return action


def _retry_policy(retry: Object) -> Object:
    other_hosts = typed("extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate")
    return {
        "retry_on": ",".join(dig(retry, "retryOn.triggers") or _RETRY_ON),
        "retriable_status_codes": dig(retry, "retryOn.httpStatusCodes", []) if "retryOn" in retry else [503],
        "num_retries": retry.get("numRetries", 2),
        "retry_host_predicate": [{"name": "previous_hosts", "typed_config": other_hosts}],
        "host_selection_retry_max_attempts": 5,
    }


def _api_key_auth(view: View, policy: Object) -> Object:
    settings = policy["spec"]["apiKeyAuth"]
    return typed(
        "extensions.filters.http.api_key_auth.v3.ApiKeyAuthPerRoute",
        credentials=[{"client": name, "key": key} for name, key in sorted(api_keys(view, policy).items())],
        key_sources=[{"header": name} for source in settings["extractFrom"] for name in source["headers"]],
        forwarding={
            "header": settings.get("forwardClientIDHeader", ""),
            "hide_credentials": settings.get("sanitize", False),
        },
    )


def _cluster(name: str, localities: list[Object], traffic: Object) -> Object:
    limits = traffic.get("circuitBreaker", {})
    thresholds = {
        "max_connections": limits.get("maxConnections", 1024),
        "max_pending_requests": limits.get("maxPendingRequests", 1024),
        "max_requests": limits.get("maxParallelRequests", 1024),
        "max_retries": limits.get("maxParallelRetries", 1024),
    }
    idle_timeout = _duration(dig(traffic, "timeout.http.connectionIdleTimeout", "1h"))
    protocol = typed(
        "extensions.upstreams.http.v3.HttpProtocolOptions",
        common_http_protocol_options={"idle_timeout": idle_timeout},
        explicit_http_config={"http_protocol_options": {}},
    )
    return typed(
        "config.cluster.v3.Cluster",
        name=name,
        type="STATIC",
        connect_timeout=_duration(dig(traffic, "timeout.tcp.connectTimeout", "10s")),
        lb_policy="LEAST_REQUEST",
        common_lb_config={
            "locality_weighted_lb_config": {},
            "healthy_panic_threshold": {"value": dig(traffic, "healthCheck.panicThreshold", 50)},
        },
        health_checks=_health_checks(dig(traffic, "healthCheck.active")),
        circuit_breakers={"thresholds": [thresholds]},
        per_connection_buffer_limit_bytes=32768,
        typed_extension_protocol_options={"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": protocol},
        load_assignment={"cluster_name": name, "endpoints": localities},
    )


def _health_checks(active: Object | None) -> list[Object]:
    if not active:
        return []
    check = {
        "timeout": _duration(active.get("timeout", "1s")),
        "interval": _duration(active.get("interval", "3s")),
        "unhealthy_threshold": active.get("unhealthyThreshold", 3),
        "healthy_threshold": active.get("healthyThreshold", 1),
        "tcp_health_check": {},
    }
    return [check]


def _duration(text: str) -> str:
    return f"{seconds(text):.3f}s"


def _size(quantity: str | int) -> int:
    number, unit = re.fullmatch(r"(\d+)(\w*)", str(quantity)).groups()
    return int(number) * _UNITS[unit]
