"""What a proxy does when its memory runs short, as it can with many large bodies that wait for an answer.

front.lua refuses large requests first, so that one team's batch of them leaves room for everyone's prompts.
If memory fills all the same, Envoy refuses every new request so that the running ones can finish.
"""

from inference_operator.gateway.fleet.config import MIB
from inference_operator.gateway.fleet.envoy.protos import Message, extension

MAX_HEAP_MIB = 1536
ADMIN_ADDRESS = {"pipe": {"path": "./admin.sock"}}


def heap_for_large_requests() -> int:
    """Return the bytes of heap above which large requests are refused."""
    return MAX_HEAP_MIB * MIB * 2 // 3


def admin_cluster() -> Message:
    """Return the cluster through which front.lua asks for the size of the heap. No route leads to it."""
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": ADMIN_ADDRESS}}]}]
    return {"name": "admin", "load_assignment": {"cluster_name": "admin", "endpoints": endpoints}}


def overload_manager() -> Message:
    """Return the settings with which Envoy guards its heap and counts its connections."""
    heap = "envoy.resource_monitors.fixed_heap"
    monitors = [
        extension(
            heap, "resource_monitors.fixed_heap.v3.FixedHeapConfig", max_heap_size_bytes=MAX_HEAP_MIB * MIB
        ),
        extension(
            "envoy.resource_monitors.global_downstream_max_connections",
            "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
            max_active_downstream_connections=50_000,
        ),
    ]
    actions = [
        {
            "name": f"envoy.overload_actions.{action}",
            "triggers": [{"name": heap, "threshold": {"value": share}}],
        }
        for action, share in (("shrink_heap", 0.8), ("stop_accepting_requests", 0.95))
    ]
    return {"refresh_interval": "0.25s", "resource_monitors": monitors, "actions": actions}
