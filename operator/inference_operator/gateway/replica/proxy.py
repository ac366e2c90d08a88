"""The configuration of the Envoy in each pod that takes a routed replica's requests. Pure.

It asks a picker which pod should answer, and relays the request there. If that fails in any way before the
answer has begun, its own pod answers.

The cluster's gateways could ask the picker themselves. But Envoy Gateway cannot pass over one that is gone,
and a tenant's picker could rewrite the path to another tenant's model after the key had been checked.
"""

from dataclasses import dataclass
from http import HTTPStatus

from inference_operator.gateway.fleet.envoy.protos import (
    Message,
    duration,
    extension,
    socket_address,
    typed,
    user_timeout,
)
from inference_operator.gateway.names import REQUEST_BUFFER_BYTES
from inference_operator.gateway.replica import scripts
from inference_operator.gateway.replica.names import DESTINATION_HEADER

# Callers may not set these. They choose the address or the rank that gets the prompt, or replace its model.
_INTERNAL_HEADERS = (
    DESTINATION_HEADER,
    "x-prefiller-host-port",
    "x-encoder-hosts-ports",
    "x-data-parallel-host-port",
    "x-data-parallel-rank",
    "x-llm-d-model-name-rewrite",
    "x-gateway-model-name-rewrite",
)
# The APIs that have a prompt. The picker refuses a path that it does not know.
_PICKED_PATHS = r"/v1/(chat/completions|completions|responses|messages)|/inference/v1/generate"
# The picker gets a body in one message, and by default gRPC takes none above 4 MiB.
PICKER_MESSAGE_BYTES = REQUEST_BUFFER_BYTES + 2**20
_LIMITS = dict.fromkeys(("max_connections", "max_pending_requests", "max_requests", "max_retries"), 16384)

_OWN_POD, _PICKED_OR_OWN, _PICKED_POD, _PICKERS = "own-pod", "picked-or-own", "picked-pod", "pickers"
_PICKING = "picking"


@dataclass(frozen=True)
class Proxy:
    """Where one pod's proxy listens, and what it calls."""

    port: int
    # The port at which the proxy's own pod answers.
    own_port: int
    # A name that resolves to the address of each picker.
    picker_host: str
    picker_port: int
    picker_health_port: int
    # Whether its engine takes caches from others.
    decodes: bool = False
    picking_seconds: float = 10
    address: str = "0.0.0.0"

    def bootstrap(self) -> Message:
        """Return Envoy's whole configuration."""
        own_pod = socket_address("127.0.0.1", self.own_port)
        picking = {"envoy_internal_address": {"server_listener_name": _PICKING}}
        clusters = [
            _cluster(_OWN_POD, load_assignment=_by_priority(_OWN_POD, own_pod)),
            _cluster(_PICKED_OR_OWN, load_assignment=_by_priority(_PICKED_OR_OWN, picking, own_pod)),
            _picked_pod(),
            self._pickers(),
        ]
        return {
            "bootstrap_extensions": [
                extension("internal", "bootstrap.internal_listener.v3.InternalListener")
            ],
            "static_resources": {
                "listeners": [self._front(), _picking(self._length_header)],
                "clusters": clusters,
            },
        }

    @property
    def _length_header(self) -> list[str]:
        """The header to remove so that llm-d's sidecar gets the body in chunks.

        Go's reverse proxy reads a body of known length once more after its end. If the answer has begun by
        then, that read fails and the answer is cut.
        """
        return ["content-length"] if self.decodes else []

    def _front(self) -> Message:
        """Return the listener for the gateways, which gives a prompt's second attempt to its own pod."""
        next_priority = extension(
            "next", "retry.priority.previous_priorities.v3.PreviousPrioritiesConfig", update_frequency=1
        )
        retry = {"retry_on": "gateway-error,reset", "num_retries": 1, "retry_priority": next_priority}
        is_post = {"name": ":method", "string_match": {"exact": "POST"}}
        routes = [
            _route({"safe_regex": {"regex": _PICKED_PATHS}, "headers": [is_post]}, _PICKED_OR_OWN, retry),
            _route({"prefix": "/"}, _OWN_POD),
        ]
        manager = _manager(
            "front",
            {"routes": routes, "request_headers_to_remove": [*_INTERNAL_HEADERS, *self._length_header]},
            *([_lua("refuse", scripts.REFUSE_TRANSFER_FIELDS)] if self.decodes else ()),
            upgrade_configs=[{"upgrade_type": "websocket"}],
        )
        return _listener("front", manager, address=socket_address(self.address, self.port))

    def _pickers(self) -> Message:
        """Return the cluster of the pickers, of which every proxy asks the same one while it is healthy.

        A picker knows only the prompts that it has routed itself, so two that took turns would miss caches.
        """
        same_for_all = {"hash_policy": [{"header": {"header_name": ":path"}}]}
        maglev = extension(
            "maglev",
            "load_balancing_policies.maglev.v3.Maglev",
            table_size=251,
            consistent_hashing_lb_config=same_for_all,
        )
        dns = extension(
            "envoy.cluster.dns",
            "clusters.dns.v3.DnsCluster",
            dns_refresh_rate="2s",
            dns_lookup_family="V4_ONLY",
        )
        endpoint = {
            "address": socket_address(self.picker_host, self.picker_port),
            "health_check_config": {"port_value": self.picker_health_port},
        }
        check = {
            "grpc_health_check": {},
            "interval": "1s",
            "no_traffic_interval": "1s",
            "timeout": "3s",
            "unhealthy_threshold": 1,
            "healthy_threshold": 1,
        }
        http2 = {
            "explicit_http_config": {"http2_protocol_options": {}},
            # Nothing else ends the wait for a picker that hangs. The stream ends with the choice.
            "common_http_protocol_options": {"max_stream_duration": duration(self.picking_seconds)},
        }
        return _cluster(
            _PICKERS,
            protocol=http2,
            cluster_type=dns,
            load_assignment={
                "cluster_name": _PICKERS,
                "endpoints": [{"lb_endpoints": [{"endpoint": endpoint}]}],
            },
            load_balancing_policy={"policies": [{"typed_extension_config": maglev}]},
            common_lb_config={"healthy_panic_threshold": {"value": 0}},
            health_checks=[check],
            ignore_health_on_host_removal=True,
        )


def _picking(removed_headers: list[str]) -> Message:
    """Return the inner listener, which asks a picker and follows it, or else answers 503.

    The answer does not pass through the picker, so losing one cuts no stream.
    """
    ask = extension(
        "picker",
        "filters.http.ext_proc.v3.ExternalProcessor",
        grpc_service={"envoy_grpc": {"cluster_name": _PICKERS}},
        processing_mode={
            "request_header_mode": "SEND",
            "request_body_mode": "FULL_DUPLEX_STREAMED",
            "request_trailer_mode": "SEND",
            "response_header_mode": "SKIP",
        },
    )
    # A picker that sheds load on purpose is obeyed. What else it refuses is for the engine to judge.
    shed = {"op": "NE", "value": {"default_value": HTTPStatus.TOO_MANY_REQUESTS, "runtime_key": "shed"}}
    try_again = {
        "filter": {"status_code_filter": {"comparison": shed}},
        "status_code": HTTPStatus.SERVICE_UNAVAILABLE,
    }
    manager = _manager(
        _PICKING,
        {"routes": [_route({"prefix": "/"}, _PICKED_POD)], "request_headers_to_remove": removed_headers},
        _lua("keep", scripts.KEEP_BODY),
        ask,
        _lua("follow", scripts.FOLLOW_PICKER),
        local_reply_config={"mappers": [try_again]},
    )
    return _listener(_PICKING, manager, internal_listener={})


def _picked_pod() -> Message:
    # With the user timeout, this ends the requests to a node that has gone dark within 25 seconds.
    keepalive = {"keepalive_time": 10, "keepalive_interval": 5, "keepalive_probes": 3}
    return _cluster(
        _PICKED_POD,
        type="ORIGINAL_DST",
        lb_policy="CLUSTER_PROVIDED",
        original_dst_lb_config={"use_http_header": True, "http_header_name": DESTINATION_HEADER},
        upstream_connection_options={"tcp_keepalive": keepalive},
        upstream_bind_config=user_timeout(25),
    )


def _listener(name: str, manager: Message, **fields: object) -> Message:
    return {
        "name": name,
        "per_connection_buffer_limit_bytes": REQUEST_BUFFER_BYTES,
        "filter_chains": [{"filters": [manager]}],
        **fields,
    }


def _manager(name: str, host: Message, *filters: Message, **fields: object) -> Message:
    router = extension("router", "filters.http.router.v3.Router", suppress_envoy_headers=True)
    return extension(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix=name,
        route_config={"virtual_hosts": [{"name": name, "domains": ["*"], **host}]},
        http_filters=[*filters, router],
        # How long an answer may take is for the gateways to say.
        stream_idle_timeout="0s",
        server_header_transformation="PASS_THROUGH",
        **fields,
    )


def _lua(name: str, script: str) -> Message:
    return extension(name, "filters.http.lua.v3.Lua", default_source_code={"inline_string": script})


def _route(match: Message, cluster: str, retry: Message | None = None) -> Message:
    action = {"cluster": cluster, "timeout": "0s"}
    return {"match": match, "route": action | ({"retry_policy": retry} if retry else {})}


def _cluster(name: str, protocol: Message | None = None, **fields: object) -> Message:
    # vLLM closes an idle connection after 5 seconds, and a request sent at that moment would fail.
    http1: Message = {
        "explicit_http_config": {"http_protocol_options": {}},
        "common_http_protocol_options": {"idle_timeout": "4s"},
    }
    options = "extensions.upstreams.http.v3.HttpProtocolOptions"
    return {
        "name": name,
        "connect_timeout": "2s",
        "circuit_breakers": {"thresholds": [_LIMITS]},
        "typed_extension_protocol_options": {f"envoy.{options}": typed(options, **(protocol or http1))},
        **fields,
    }


def _by_priority(name: str, *addresses: Message) -> Message:
    endpoints = [
        {"priority": priority, "lb_endpoints": [{"endpoint": {"address": address}}]}
        for priority, address in enumerate(addresses)
    ]
    return {"cluster_name": name, "endpoints": endpoints}
