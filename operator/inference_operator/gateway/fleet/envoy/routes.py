"""The route tables of Envoy's two listeners."""

import json

from inference_operator.gateway.fleet.config import Config, Endpoint, Entrance, Provider, Service
from inference_operator.gateway.fleet.envoy.clusters import REFUSALS, Pool, origin_name, pools
from inference_operator.gateway.fleet.envoy.listeners import KEYS, LUA
from inference_operator.gateway.fleet.envoy.protos import (
    CALLER_HEADER,
    FRONT,
    HASH_HEADER,
    HOP,
    ROUTE_HEADER,
    Message,
    duration,
    extension,
    typed,
)
from inference_operator.gateway.fleet.envoy.scripts import front_script

# Enough to outlast a second in which nothing answers, as when the files of an update apply one by one.
_SPARE_RETRIES = 8
_MAX_RETRIES = 64


def front_routes(config: Config) -> Message:
    """Return a route for each pool, chosen by the header that front.lua sets once it admits a request."""
    source = {"inline_string": front_script(config)}
    script = typed("extensions.filters.http.lua.v3.LuaPerRoute", source_code=source)
    off = typed("config.route.v3.FilterConfig", disabled=True)
    unrouted = [
        {**_reply({"path": "/healthz"}, 200), "typed_per_filter_config": {KEYS: off, LUA: off}},
        # Every request starts here. Envoy goes on after a script fails, and such a request also ends here.
        _reply({"prefix": "/"}, 500),
    ]
    by_header = {
        pool.name: _action("Route", match={"prefix": "/"}, route=_pool_route(service, pool))
        for service in config.services
        for pool in pools(service)
    }
    header = typed("type.matcher.v3.HttpRequestHeaderMatchInput", header_name=ROUTE_HEADER)
    tree = {"input": {"name": "route", "typed_config": header}, "exact_match_map": {"map": by_header}}
    matcher = {"matcher_tree": tree, "on_no_match": _action("RouteList", routes=unrouted)}
    host = {
        "name": FRONT,
        "domains": ["*"],
        # A list of routes would be tried one by one. Envoy refuses a map that is empty.
        **({"matcher": matcher} if by_header else {"routes": unrouted}),
        "request_headers_to_remove": ["authorization", "x-api-key", ROUTE_HEADER],
        "typed_per_filter_config": {LUA: script},
    }
    return _table(FRONT, [host])


def hop_routes(config: Config) -> Message:
    """Return a virtual host for each endpoint, chosen by the Host that the service's cluster sets."""
    endpoints = dict.fromkeys(each.endpoint for service in config.services for each in service.backends)
    # The clusters' file can be a moment ahead of this one or behind it. A 503 is retried.
    unknown = {"name": "unknown", "domains": ["*"], "routes": [_reply({"prefix": "/"}, 503)]}
    return _table(HOP, [*map(_endpoint_host, endpoints), unknown])


def _pool_route(service: Service, pool: Pool) -> Message:
    action = {
        "cluster": pool.name,
        "auto_host_rewrite": True,
        "hash_policy": [{"header": {"header_name": HASH_HEADER}}],
        "retry_policy": _hold(service.hold_seconds) if service.holding else _failover(pool),
        "timeout": _timeout(service, service.request_seconds),
    }
    if service.idle_seconds is not None:
        action["idle_timeout"] = _timeout(service, service.idle_seconds)
    return action


def _timeout(service: Service, seconds: float | None) -> str:
    """Return a timeout that leaves a held request its whole time. Zero means none."""
    if not seconds:
        return "0s"
    return duration(seconds + (service.hold_seconds if service.holding else 0))


def _failover(pool: Pool) -> Message:
    """Return a policy that retries what an endpoint refused or reset, and never what is merely slow."""
    count = len(pool.backends)
    # Envoy does not look at the status of an answer that another Envoy has marked as rate limited.
    rate_limited = ",envoy-ratelimited" if count > 1 else ""
    return {
        "retry_on": f"connect-failure,reset,retriable-status-codes{rate_limited}",
        # Asking the only endpoint again would just add to the load that it is refusing.
        "retriable_status_codes": REFUSALS if count > 1 else [502, 503],
        # Two refusals eject an endpoint, so this many get past all the dead ones.
        "num_retries": min(2 * count + _SPARE_RETRIES, _MAX_RETRIES),
        "retry_back_off": {"base_interval": "0.02s", "max_interval": "0.5s"},
        "retry_host_predicate": [extension("hosts", "retry.host.previous_hosts.v3.PreviousHostsPredicate")],
        "host_selection_retry_max_attempts": 16,
    }


def _hold(seconds: int) -> Message:
    """Return a policy that keeps trying for about this long. Envoy's waits average half their limit."""
    return {
        "retry_on": "connect-failure,reset,retriable-status-codes",
        "retriable_status_codes": [502, 503],
        "num_retries": 2 * seconds,
        "retry_back_off": {"base_interval": "1s", "max_interval": "1s"},
    }


def _endpoint_host(endpoint: Endpoint) -> Message:
    metadata = {"prefix": endpoint.prefix}
    if endpoint.model is not None:
        metadata |= {"text": endpoint.model, "json": json.dumps(endpoint.model)}
    action = {
        "cluster": origin_name(endpoint.origin),
        "host_rewrite_literal": _authority(endpoint.origin),
        "timeout": "0s",
    }
    host: Message = {
        "name": endpoint.id,
        "domains": [endpoint.id],
        "routes": [{"match": {"prefix": "/"}, "route": action}],
        "metadata": {"filter_metadata": {LUA: metadata}},
    }
    if isinstance(endpoint.origin, Provider):
        # The front listener writes the caller's address into the second of these.
        addresses = ("x-forwarded-for", "x-envoy-external-address")
        host["request_headers_to_remove"] = [CALLER_HEADER, "cookie", *addresses]
    if endpoint.api_key is not None:
        host["request_headers_to_add"] = [{"header": _credential(endpoint, endpoint.api_key)}]
    return host


def _authority(origin: Entrance | Provider) -> str:
    if isinstance(origin, Entrance):
        return origin.server_name
    return origin.host if origin.port == (443 if origin.tls else 80) else f"{origin.host}:{origin.port}"


def _credential(endpoint: Endpoint, api_key: str) -> Message:
    # Envoy reads a header's value as a format string.
    value = api_key.replace("%", "%%")
    if endpoint.schemas == ("Anthropic",):
        return {"key": "x-api-key", "value": value}
    return {"key": "authorization", "value": f"Bearer {value}"}


def _action(type_name: str, **fields: object) -> Message:
    return {"action": {"name": "route", "typed_config": typed(f"config.route.v3.{type_name}", **fields)}}


def _reply(match: Message, status: int) -> Message:
    return {"match": match, "direct_response": {"status": status}}


def _table(name: str, hosts: list[Message]) -> Message:
    return typed("config.route.v3.RouteConfiguration", name=name, virtual_hosts=hosts)
