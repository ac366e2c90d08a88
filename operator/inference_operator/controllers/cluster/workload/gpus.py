"""Counting the GPUs that each node publishes, and those that pods hold. Pure."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache

from inference_operator.api.inference_class import GpuFacts, own_entries
from inference_operator.api.machines import NVIDIA_DRIVER
from inference_operator.controllers.cluster.pools.desired import is_gpu_driver
from inference_operator.kube.kinds import Object
from inference_operator.kube.quantity import parse_quantity
from inference_operator.serving import names

GPU_RESOURCE = "nvidia.com/gpu"
# The attributes that describe a kind of GPU. The others, such as its UUID, tell one from the next.
_DESCRIPTIVE = (
    "type",
    "productName",
    "brand",
    "architecture",
    "cudaComputeCapability",
    "driverVersion",
    "cudaDriverVersion",
)


@dataclass(frozen=True)
class GpuUsage:
    """GPU counts by node name."""

    published: Counter[str] = field(default_factory=Counter)
    allocated: Counter[str] = field(default_factory=Counter)
    # The allocated GPUs that are not a model replica's.
    other_workloads: Counter[str] = field(default_factory=Counter)
    # What NVIDIA's driver says of the GPUs, where it runs.
    facts: dict[str, GpuFacts] = field(default_factory=dict)


def dra_usage(slices: Sequence[Object], claims: Sequence[Object], model_namespaces: Set[str]) -> GpuUsage:
    """Count GPUs under DRA. A model's claim is known by its namespace, since it can outlast its pod."""
    specs = [each["spec"] for each in slices if is_gpu_driver(each["spec"]["driver"])]
    # A driver that republishes raises its pool's generation, and only the newest counts.
    newest: Counter[tuple[str, str]] = Counter()
    node_of = {}
    for spec in specs:
        pool = spec["driver"], spec["pool"]["name"]
        newest[pool] = max(newest[pool], spec["pool"].get("generation", 0))
        node_of[pool] = spec.get("nodeName", "")
    usage = GpuUsage()
    nvidia_devices: defaultdict[str, list[Object]] = defaultdict(list)
    for spec in specs:
        pool = spec["driver"], spec["pool"]["name"]
        if spec["pool"].get("generation", 0) == newest[pool]:
            usage.published[node_of[pool]] += len(spec.get("devices") or ())
            if spec["driver"] == NVIDIA_DRIVER:
                nvidia_devices[node_of[pool]] += spec.get("devices") or ()
    usage.facts.update({node: facts for node, found in nvidia_devices.items() if (facts := _facts(found))})
    holders = {
        (result["driver"], result["pool"], result["device"]): claim["metadata"]["namespace"]
        for claim in claims
        for result in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
        if not result.get("adminAccess")
    }
    for (driver, pool_name, _), namespace in holders.items():
        if node := node_of.get((driver, pool_name)):
            usage.allocated[node] += 1
            usage.other_workloads[node] += namespace not in model_namespaces
    return usage


def _facts(devices: Sequence[Object]) -> GpuFacts | None:
    """Return what a node's devices have in common, or None unless all are whole GPUs of a stated size."""
    attributes = [own_entries(each.get("attributes") or {}, NVIDIA_DRIVER) for each in devices]
    memory = [own_entries(each.get("capacity") or {}, NVIDIA_DRIVER).get("memory") for each in devices]
    if not all(memory) or any(each.get("type") != {"string": "gpu"} for each in attributes):
        return None
    try:
        smallest = min((each["value"] for each in memory if each), key=parse_quantity)
        common = {
            name: attributes[0][name]
            for name in _DESCRIPTIVE
            if all(name in each and each[name] == attributes[0][name] for each in attributes)
        }
        return _shared_facts(len(devices), smallest, json.dumps(common))
    except ValueError:
        # There is no device, or one is beyond what a class could say. Counting them does not depend on this.
        return None


@lru_cache(maxsize=256)
def _shared_facts(count: int, memory: str, attributes: str) -> GpuFacts:
    """Return one instance for all nodes that are alike, of which a fleet has thousands."""
    return GpuFacts(count=count, memory=memory, attributes=json.loads(attributes))


def plugin_usage(nodes: Sequence[Object], pods: Sequence[Object]) -> GpuUsage:
    """Count GPUs under the device plugin, from the nodes and every pod that has not ended."""
    usage = GpuUsage()
    for node in nodes:
        usage.published[node["metadata"]["name"]] = _gpus_in(node.get("status", {}).get("allocatable", {}))
    for pod in pods:
        node_name, gpus = pod["spec"].get("nodeName", ""), plugin_gpus_of(pod)
        usage.allocated[node_name] += gpus
        if names.REPLICA not in pod["metadata"].get("labels", {}):
            usage.other_workloads[node_name] += gpus
    return usage


def plugin_gpus_of(pod: Object) -> int:
    """Return how many GPUs a pod asks of the device plugin."""
    containers = pod["spec"].get("containers", ())
    return sum(_gpus_in(each.get("resources", {}).get("limits", {})) for each in containers)


def _gpus_in(resources: Object) -> int:
    # The API server spells even a count as a quantity: 1000 is "1k".
    return int(parse_quantity(str(resources.get(GPU_RESOURCE, 0))))
