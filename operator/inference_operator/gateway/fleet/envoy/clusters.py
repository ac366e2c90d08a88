"""Envoy's clusters: one for each service, which chooses an endpoint, one for each origin, and the proxies."""

import ipaddress
from dataclasses import dataclass

from inference_operator.gateway.fleet.config import (
    SCHEMAS,
    Backend,
    Config,
    Entrance,
    Provider,
    Schema,
    Service,
)
from inference_operator.gateway.fleet.envoy.memory import admin_cluster
from inference_operator.gateway.fleet.envoy.protos import (
    CALLER_HEADER,
    HOP,
    LIMITS,
    SERVICE_HEADER,
    Message,
    extension,
    socket_address,
    tls_certificate,
    typed,
    user_timeout,
)

# How many requests each proxy holds for one sleeping service.
MAX_HELD = 256
# The statuses with which an endpoint turns a request down unanswered. 529 is Anthropic's "overloaded".
REFUSALS = (429, 502, 503, 529)

# Envoy's defaults admit 1,024 requests and 3 retries at once.
_MAX_REQUESTS = 65536
# Envoy's default Maglev table of 65,537 entries is too large to build for each of 1,000 services.
_MAGLEV_TABLE_SIZE = 5003
# A replica takes at most this percentage of its fair share before conversations overflow to others.
_LOAD_BOUND_PERCENT = 125
# Envoy fills a new connection before it has heard the peer's limit. This is Envoy Gateway's.
_ENTRANCE_STREAMS = 100
# If a provider speaks only HTTP/1.1, the requests that were to share a connection connect one after another.
_PROVIDER_STREAMS = 8
_BY_DNS = {
    "type": "STRICT_DNS",
    # If it also asks for IPv6 and gets none, Envoy takes a failed lookup to mean that the host is gone.
    "dns_lookup_family": "V4_ONLY",
    # A changed cluster has no address until a lookup succeeds. The default of 5 seconds outlasts the retries.
    "dns_failure_refresh_rate": {"base_interval": "0.25s", "max_interval": "5s"},
}
# Envoy's default is to try unhealthy hosts while most hosts are unhealthy.
_NO_PANIC = {"healthy_panic_threshold": {"value": 0}}


@dataclass(frozen=True)
class Pool:
    """The backends of a service that understand the same requests. Each pool is one Envoy cluster."""

    name: str
    schemas: tuple[Schema, ...]
    backends: tuple[Backend, ...]


def pools(service: Service) -> list[Pool]:
    """Return the service's pools: a single one, unless its backends speak different schemas."""
    if all(backend.endpoint.schemas == SCHEMAS for backend in service.backends):
        return [Pool(service.name, SCHEMAS, service.backends)]
    names = {"OpenAI": service.name, "Anthropic": f"{service.name}/anthropic"}
    return [
        Pool(names[schema], (schema,), backends)
        for schema in SCHEMAS
        if (backends := tuple(each for each in service.backends if schema in each.endpoint.schemas))
    ]


def origin_name(origin: Entrance | Provider) -> str:
    """Return the name of the origin's cluster. Unlike a service's, it has no slash."""
    if isinstance(origin, Entrance):
        return f"entrance_{origin.cluster}"
    return f"{'https' if origin.tls else 'http'}_{origin.host}_{origin.port}"


def clusters(config: Config) -> list[Message]:
    """Return every cluster, origins first."""
    used = (backend.endpoint.origin for service in config.services for backend in service.backends)
    origins = [
        _entrance(origin, config) if isinstance(origin, Entrance) else _provider(origin, config)
        for origin in dict.fromkeys([*config.entrances, *used])
    ]
    services = [_pool(service, pool) for service in config.services for pool in pools(service)]
    every = (*origins, _peers(config), admin_cluster(), *services)
    return [typed("config.cluster.v3.Cluster", **cluster) for cluster in every]


def _pool(service: Service, pool: Pool) -> Message:
    if service.holding:
        return _holding(pool)
    tiers = [
        {
            "priority": rank,
            "lb_endpoints": [_member(each) for each in pool.backends if each.priority == priority],
        }
        for rank, priority in enumerate(sorted({backend.priority for backend in pool.backends}))
    ]
    return {
        "name": pool.name,
        "load_assignment": {
            "cluster_name": pool.name,
            "endpoints": tiers,
            # By default traffic starts to spill to the next priority while most of this one is healthy.
            "policy": {"overprovisioning_factor": 100_000},
        },
        **_balancing(service),
        "circuit_breakers": _circuit_breakers(),
        **(_ejection() if len(pool.backends) > 1 else {}),
    }


def _ejection() -> Message:
    """Return settings that take an endpoint out after two refusals in a row.

    Checking 3,000 replicas every second would take two cores, so their own answers judge them. A short
    ejection is enough, because a refusal is quick and is retried. Ejection is also what moves a request
    on to the next priority: Envoy's hashing balancers ignore a retry policy's choice of priority.
    """
    refused = {"name": ":status", "string_match": {"safe_regex": {"regex": "|".join(map(str, REFUSALS))}}}
    return {
        # Only what this matches counts as a 5xx. A caller can provoke an engine's 500 at will.
        **_protocol(
            explicit_http_config={"http_protocol_options": {}},
            outlier_detection={"error_matcher": {"http_response_headers_match": {"headers": [refused]}}},
        ),
        "outlier_detection": {
            "consecutive_5xx": 2,
            "enforcing_success_rate": 0,
            # A service's own timeout would count too. Failures to connect come from the hop as 503s.
            "split_external_local_origin_errors": True,
            "enforcing_consecutive_local_origin_failure": 0,
            "enforcing_local_origin_success_rate": 0,
            "max_ejection_percent": 100,
            "interval": "1s",
            "base_ejection_time": "2s",
            "max_ejection_time": "10s",
        },
        # By default, an ejection that comes just after a return would reach the workers a second late.
        "common_lb_config": {"update_merge_window": "0s"},
    }


def _member(backend: Backend) -> Message:
    name = backend.endpoint.id
    address = {"envoy_internal_address": {"server_listener_name": HOP, "endpoint_id": name}}
    return {"endpoint": {"address": address, "hostname": name}, "load_balancing_weight": backend.weight}


def _balancing(service: Service) -> Message:
    if service.balancing == "LeastRequest":
        # By default, unequal weights are divided by the requests in flight, which inflates a canary's share.
        bias = {"default_value": 0, "runtime_key": "active_request_bias"}
        return {"lb_policy": "LEAST_REQUEST", "least_request_lb_config": {"active_request_bias": bias}}
    return _maglev(hash_balance_factor=_load_bound(service))


def _load_bound(service: Service) -> int:
    """Return the bound, less the one further request that Envoy admits, which a small engine would queue."""
    first = min((each.priority for each in service.backends), default=0)
    slots = [each.endpoint.slots or 0 for each in service.backends if each.priority == first]
    # Overflow ignores weights, so under a tight bound a canary that fails quickly would get most requests.
    if service.split or not slots or not all(slots):
        return _LOAD_BOUND_PERCENT
    return max(100, _LOAD_BOUND_PERCENT - 100 // max(slots))


def _maglev(**hashing: object) -> Message:
    maglev = extension(
        "maglev",
        "load_balancing_policies.maglev.v3.Maglev",
        table_size=_MAGLEV_TABLE_SIZE,
        consistent_hashing_lb_config=hashing,
    )
    return {"load_balancing_policy": {"policies": [{"typed_extension_config": maglev}]}}


def _peers(config: Config) -> Message:
    """Return the gateway's own proxies. All of them choose the same one to count a caller's requests."""
    members = [{"endpoint": {"address": socket_address(*peer)}} for peer in config.peers]
    check = {"tcp_health_check": {}, "unhealthy_threshold": 2, "healthy_threshold": 1}
    return {
        "name": LIMITS,
        **_BY_DNS,
        "load_assignment": {"cluster_name": LIMITS, "endpoints": [{"lb_endpoints": members}]},
        **_maglev(
            hash_policy=[{"header": {"header_name": each}} for each in (SERVICE_HEADER, CALLER_HEADER)]
        ),
        "circuit_breakers": _circuit_breakers(),
        "common_lb_config": _NO_PANIC,
        "health_checks": [check | dict.fromkeys(("interval", "no_traffic_interval", "timeout"), "1s")],
        "ignore_health_on_host_removal": True,
    }


def _holding(pool: Pool) -> Message:
    """Return a cluster whose only member never connects.

    Envoy answers at once for an empty cluster. After a failure to connect it retries, and each retry
    looks the cluster up afresh, so it finds the replicas once they are there.
    """
    nowhere = {"endpoint": {"address": {"envoy_internal_address": {"server_listener_name": "asleep"}}}}
    return {
        "name": pool.name,
        "load_assignment": {"cluster_name": pool.name, "endpoints": [{"lb_endpoints": [nowhere]}]},
        "circuit_breakers": _circuit_breakers(max_retries=MAX_HELD, track_remaining=True),
    }


def _entrance(entrance: Entrance, config: Config) -> Message:
    tls = _tls(
        entrance.server_name,
        {"inline_string": config.entrance_ca_pem},
        alpn_protocols=["h2"],
        tls_certificates=[tls_certificate(config.client_certificate)],
    )
    # An engine is a team's own code, and with this header it could mark the whole cluster as down.
    distrust = {"response_mutations": [{"remove": "x-envoy-immediate-health-check-fail"}]}
    filters = [
        extension("distrust", "filters.http.header_mutation.v3.HeaderMutation", mutations=distrust),
        extension("codec", "filters.http.upstream_codec.v3.UpstreamCodec"),
    ]
    http2 = {"http2_protocol_options": _http2(_ENTRANCE_STREAMS, ping_interval="2s", ping_timeout="10s")}
    return {
        **_origin(entrance),
        "transport_socket": tls,
        **_protocol(explicit_http_config=http2, http_filters=filters),
        # A cluster that has gone dark fails its checks within 5 seconds, and its requests then fail at once.
        "common_lb_config": _NO_PANIC,
        "health_checks": [
            {
                "http_health_check": {
                    "host": entrance.server_name,
                    "path": "/",
                    "codec_client_type": "HTTP2",
                    # The entrance has no route for this path. Any answer shows that it is up.
                    "expected_statuses": [{"start": 200, "end": 500}],
                },
                "interval": "1s",
                "no_traffic_interval": "1s",
                "unhealthy_edge_interval": "0.2s",
                "timeout": "1.5s",
                "unhealthy_threshold": 2,
                "healthy_threshold": 1,
            }
        ],
    }


def _provider(provider: Provider, config: Config) -> Message:
    # Over HTTP/1.1, only TCP can tell a host that is gone from one that is slow.
    keepalive = {"keepalive_time": 10, "keepalive_interval": 5, "keepalive_probes": 3}
    cluster = {
        **_origin(provider),
        "upstream_connection_options": {"tcp_keepalive": keepalive},
        "upstream_bind_config": user_timeout(25),
    }
    if not provider.tls:
        return cluster
    http2 = _http2(_PROVIDER_STREAMS, ping_interval="15s", ping_timeout="10s")
    return {
        **cluster,
        "transport_socket": _tls(provider.host, {"filename": config.system_roots}),
        **_protocol(auto_config={"http2_protocol_options": http2}),
    }


def _origin(origin: Entrance | Provider) -> Message:
    name = origin_name(origin)
    member = {"endpoint": {"address": socket_address(origin.host, origin.port)}}
    return {
        "name": name,
        **({} if _is_ip(origin.host) else _BY_DNS),
        "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": [member]}]},
        "connect_timeout": "3s",
        "circuit_breakers": _circuit_breakers(),
    }


def _tls(server_name: str, trusted: Message, **common: object) -> Message:
    name = {"san_type": "IP_ADDRESS" if _is_ip(server_name) else "DNS", "matcher": {"exact": server_name}}
    validation = {"trusted_ca": trusted, "match_typed_subject_alt_names": [name]}
    # As a client, Envoy stops at TLS 1.2 unless it is told otherwise.
    versions = {"tls_maximum_protocol_version": "TLSv1_3"}
    return extension(
        "tls",
        "transport_sockets.tls.v3.UpstreamTlsContext",
        sni="" if _is_ip(server_name) else server_name,
        common_tls_context={"validation_context": validation, "tls_params": versions, **common},
    )


def _http2(streams: int, *, ping_interval: str, ping_timeout: str) -> Message:
    """Return HTTP/2 options that reset the requests to a peer that has gone dark, but not to a slow one."""
    return {
        "connection_keepalive": {"interval": ping_interval, "timeout": ping_timeout},
        "max_concurrent_streams": streams,
        # All callers share a connection, so neither a stalled answer nor an invalid one may stop it.
        "initial_connection_window_size": 2**31 - 1,
        "override_stream_error_on_invalid_http_message": True,
    }


def _protocol(**options: object) -> Message:
    type_name = "extensions.upstreams.http.v3.HttpProtocolOptions"
    return {"typed_extension_protocol_options": {f"envoy.{type_name}": typed(type_name, **options)}}


def _circuit_breakers(**overrides: object) -> Message:
    limits = ("max_connections", "max_pending_requests", "max_requests", "max_retries")
    return {"thresholds": [{**dict.fromkeys(limits, _MAX_REQUESTS), **overrides}]}


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
