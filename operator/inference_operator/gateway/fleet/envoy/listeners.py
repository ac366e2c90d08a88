"""Envoy's listeners, and the parts of them that are files of their own.

A changed listener drains its connections, so keys, limits, certificates and routes are all kept outside it.
"""

from inference_operator.gateway.fleet.config import Config
from inference_operator.gateway.fleet.envoy import limits
from inference_operator.gateway.fleet.envoy.protos import (
    CALLER_HEADER,
    FRONT,
    HOP,
    INTERNAL_HEADERS,
    KEY_HEADER,
    LIMITS,
    SERVICE_HEADER,
    Message,
    extension,
    file_source,
    socket_address,
    typed,
)
from inference_operator.gateway.fleet.envoy.replies import local_replies
from inference_operator.gateway.fleet.envoy.scripts import hop_script
from inference_operator.gateway.names import REQUEST_BUFFER_BYTES

# The names of filters. The first is also the name of its file.
KEYS, LUA = "keys", "lua"

_API_KEY_AUTH = "filters.http.api_key_auth.v3.ApiKeyAuth"
_LUA = "filters.http.lua.v3.Lua"
# Room for what front.lua adds to a body of the largest size.
_EDIT_BYTES = 4096
_MIN_TOKEN_FRAME_BYTES = 64
# An entrance resets a stream with over 100 headers or 60 KiB of them, which would count against the replica.
# These leave room for what is added on the way there.
_MAX_HEADERS, _MAX_HEADERS_KIB = 85, 56
_CALLER, _SERVICE = f"%REQ({CALLER_HEADER})%", f"%REQ({SERVICE_HEADER})%"
_TOKENS = ("input_tokens", "output_tokens")


def listeners(config: Config) -> list[Message]:
    """Return the listener that callers reach, the one that calls endpoints, and the one that counts."""
    every = (_front(config), _hop(), _limits(config))
    return [typed("config.listener.v3.Listener", **listener) for listener in every]


def certificate_name(index: int) -> str:
    """Return the name of a server certificate's secret, and of its file."""
    return f"certificate-{index}"


def keys(config: Config) -> Message:
    """Return the filter that checks API keys. It tells front.lua `<namespaces or *>|<caller>`."""
    credentials = [
        {
            "key": key,
            "client": f"{'*' if caller.namespaces is None else ','.join(caller.namespaces)}|{caller.name}",
        }
        for key, caller in config.callers.items()
    ]
    settings = extension(
        KEYS,
        _API_KEY_AUTH,
        credentials=credentials,
        key_sources=[{"header": "authorization"}, {"header": "x-api-key"}],
        forwarding={"header": KEY_HEADER, "hide_credentials": True},
    )
    return typed("config.core.v3.TypedExtensionConfig", **settings)


def _front(config: Config) -> Message:
    # A script can hold only as much of a body as fits the connection's buffer, or an HTTP/2 stream's window.
    buffer_bytes = config.max_request_bytes + _EDIT_BYTES
    # Usage cannot be read from a compressed answer. Envoy would pass on an empty TE, which HTTP/2 forbids.
    dropped = [{"remove": name} for name in ("accept-encoding", "te")] + [
        {"remove_on_match": {"key_matcher": {"prefix": prefix}}} for prefix in (INTERNAL_HEADERS, "x-envoy-")
    ]
    manager = _connection_manager(
        FRONT,
        [
            _filter_from_file(KEYS, _API_KEY_AUTH),
            # Its script comes with the routes, because the two must change together.
            extension(LUA, _LUA),
        ],
        rds=_routes_from_file(FRONT),
        early_header_mutation_extensions=[
            extension(
                "drop", "http.early_header_mutation.header_mutation.v3.HeaderMutation", mutations=dropped
            )
        ],
        http2_protocol_options={
            "initial_stream_window_size": buffer_bytes,
            "initial_connection_window_size": 2 * buffer_bytes,
            # Each token is a frame. Envoy ends the connection at this many, so the buffer has to fill first.
            "max_outbound_frames": buffer_bytes // _MIN_TOKEN_FRAME_BYTES,
        },
        # Callers reconnect between answers, so a node that has left the load balancer soon relays nothing.
        common_http_protocol_options={"max_connection_duration": "60s", "max_headers_count": _MAX_HEADERS},
        http1_safe_max_connection_duration=True,
        max_request_headers_kb=_MAX_HEADERS_KIB,
        use_remote_address=True,
        skip_xff_append=True,
        merge_slashes=True,
        request_headers_timeout="30s",
        # This limits the upload only.
        request_timeout="300s",
        stream_idle_timeout="3600s",
        # On a connection that is closing, Envoy drops what the caller has not read after a pause this long.
        # A caller that reads nothing before its refused upload ends waits as long for the refusal.
        delayed_close_timeout="10s",
        local_reply_config=local_replies(),
        access_log=[_log_line(), *_usage_metrics()],
    )
    certificates = [
        {"name": name, "sds_config": file_source(name)}
        for name in map(certificate_name, range(len(config.server_certificates)))
    ]
    tls = extension(
        "tls",
        "transport_sockets.tls.v3.DownstreamTlsContext",
        common_tls_context={
            "tls_certificate_sds_secret_configs": certificates,
            "alpn_protocols": ["h2", "http/1.1"],
        },
    )
    return {
        "name": FRONT,
        "address": socket_address(config.address, config.port),
        "per_connection_buffer_limit_bytes": buffer_bytes,
        # Load balancers forget a connection that is silent for a minute, as one is while a model thinks.
        "tcp_keepalive": {"keepalive_time": 30, "keepalive_interval": 30, "keepalive_probes": 3},
        "filter_chains": [
            {"filters": [manager], "transport_socket": tls, "transport_socket_connect_timeout": "10s"}
        ],
    }


def _hop() -> Message:
    lua = extension(LUA, _LUA, default_source_code={"inline_string": hop_script()}, clear_route_cache=False)
    manager = _connection_manager(
        HOP,
        [lua],
        rds=_routes_from_file(HOP),
        stream_idle_timeout="0s",
        # While it drains, Envoy would drop the part of an answer that a slow caller has yet to make room for.
        delayed_close_timeout="0s",
        generate_request_id=False,
    )
    return {
        "name": HOP,
        "internal_listener": {},
        # A request that has been admitted frees its memory only by being answered.
        "bypass_overload_manager": True,
        "per_connection_buffer_limit_bytes": REQUEST_BUFFER_BYTES,
        "filter_chains": [{"filters": [manager]}],
    }


def _limits(config: Config) -> Message:
    admit = {"match": {"prefix": "/"}, "direct_response": {"status": 200}}
    manager = _connection_manager(
        LIMITS,
        [_filter_from_file(LIMITS, limits.FILTER_TYPE)],
        route_config={"virtual_hosts": [{"name": LIMITS, "domains": ["*"], "routes": [admit]}]},
        generate_request_id=False,
    )
    return {
        "name": LIMITS,
        "address": socket_address(config.address, config.limits_port),
        "filter_chains": [{"filters": [manager]}],
    }


def _connection_manager(name: str, filters: list[Message], **fields: object) -> Message:
    router = extension("router", "filters.http.router.v3.Router", suppress_envoy_headers=True)
    return extension(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix=name,
        http_filters=[*filters, router],
        **fields,
    )


def _routes_from_file(name: str) -> Message:
    return {"route_config_name": name, "config_source": file_source(name)}


def _filter_from_file(name: str, type_name: str) -> Message:
    type_url = typed(f"extensions.{type_name}")["@type"]
    return {"name": name, "config_discovery": {"config_source": file_source(name), "type_urls": [type_url]}}


def _log_line() -> Message:
    fields = {
        "start_time": "%START_TIME%",
        "caller": _CALLER,
        "service": _SERVICE,
        "endpoint": "%UPSTREAM_HOST_NAME%",
        "status": "%RESPONSE_CODE%",
        "flags": "%RESPONSE_FLAGS%",
        "attempts": "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
        "duration_ms": "%DURATION%",
        **{name: _usage(name) for name in _TOKENS},
    }
    return extension("log", "access_loggers.stream.v3.StdoutAccessLog", log_format={"json_format": fields})


def _usage_metrics() -> list[Message]:
    def stat(name: str, **more_tags: str) -> Message:
        tags = {"caller": _CALLER, "service": _SERVICE, **more_tags}
        return {"name": name, "tags": [{"name": tag, "value_format": value} for tag, value in tags.items()]}

    def logger(name: str, **metrics: object) -> Message:
        return extension(name, "access_loggers.stats.v3.Config", stats_scope={"prefix": "usage"}, **metrics)

    def reported(name: str) -> Message:
        matcher = {"filter": "usage", "path": [{"key": name}], "value": {"present_match": True}}
        return {"metadata_filter": {"matcher": matcher, "match_if_key_not_found": False}}

    requests = logger(
        "requests",
        counters=[{"stat": stat("requests", status="%RESPONSE_CODE%"), "value_fixed": 1}],
        histograms=[{"stat": stat("duration_ms"), "unit": "Milliseconds", "value_format": "%DURATION%"}],
    )
    tokens = [
        logger(name, counters=[{"stat": stat(name), "value_format": _usage(name)}])
        | {"filter": reported(name)}
        for name in _TOKENS
    ]
    return [requests, *tokens]


def _usage(name: str) -> str:
    return f"%DYNAMIC_METADATA(usage:{name})%"
