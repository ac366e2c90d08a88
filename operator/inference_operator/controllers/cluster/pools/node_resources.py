"""The CPU and memory that one node of a pool has for models."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction

from inference_operator.api.cluster_status import NodeResources
from inference_operator.clock import Clock
from inference_operator.clouds.contract.state import Offer
from inference_operator.controllers.cluster.workload.observe import Node
from inference_operator.kube.apply import digest
from inference_operator.kube.client import KubeClient, KubeError
from inference_operator.kube.kinds import DAEMON_SET, POD, Object
from inference_operator.kube.quantity import parse_quantity
from inference_operator.settings import Settings

MIB = 2**20

# The least that the clouds' node images keep for the kernel, the kubelet and their daemons. An estimate errs
# towards too much room, because the pool's first node corrects that, and too little would never start one.
_RESERVED_MILLICORES = 100
_RESERVED_MIB = 1024
_RESERVED_MEMORY_SHARE = 0.02
# Static pods come and go without a change to any DaemonSet.
_LONGEST_KEPT = timedelta(hours=1)


def estimate(offer: Offer) -> NodeResources | None:
    """Return what a node would have, going by the size of its machine, or None if the cloud does not tell."""
    if offer.cpus is None or offer.memory_mib is None:
        return None
    return NodeResources(
        cpu_millicores=offer.cpus * 1000 - _RESERVED_MILLICORES,
        memoryMiB=max(0, int(offer.memory_mib * (1 - _RESERVED_MEMORY_SHARE)) - _RESERVED_MIB),
    )


def largest(nodes: Iterable[Node]) -> Node | None:
    """Return the Ready node with the most memory. The pools of an Existing cluster may mix machines."""
    sized = (node for node in nodes if node.ready and _allocatable(node, "memory"))
    return max(
        sized, key=lambda node: (_allocatable(node, "memory"), _allocatable(node, "cpu")), default=None
    )


@dataclass(frozen=True)
class _Measurement:
    node: str
    # The node's allocatable resources and the DaemonSets' versions at the time.
    basis: object
    resources: NodeResources
    taken_at: datetime


class NodeMeter:
    """Measures one node of each of a cluster's pools, and again only when the result may differ."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._daemons = ""
        self._by_pool: dict[str, _Measurement] = {}
        self._measuring = asyncio.Lock()

    async def read_daemons(self, client: KubeClient) -> None:
        """Note the DaemonSets' versions. Their status changes whenever one of their pods comes or goes."""
        with contextlib.suppress(KubeError):
            listed = await client.list(DAEMON_SET, metadata_only=True)
            self._daemons = digest([each["metadata"]["resourceVersion"] for each in listed])

    async def measure(self, client: KubeClient, node: Node) -> NodeResources | None:
        """Return what the node has for models, or None if that has never been read."""
        basis, last = (node.raw["status"]["allocatable"], self._daemons), self._by_pool.get(node.pool)
        last = last if last and last.node == node.name else None
        now = self._clock.now()
        # A new node's daemons are still arriving.
        is_new = (now - node.created_at).total_seconds() < self._settings.devices_seconds
        if is_new or last is None or last.basis != basis or now - last.taken_at > _LONGEST_KEPT:
            with contextlib.suppress(KubeError):
                # Side by side, each pool would open a connection of its own.
                async with self._measuring:
                    last = _Measurement(node.name, basis, await _left_for_models(client, node), now)
                self._by_pool[node.pool] = last
        return last.resources if last else None

    def forget(self, pool: str) -> None:
        """Drop the measurement of a pool that is gone."""
        self._by_pool.pop(pool, None)


async def _left_for_models(client: KubeClient, node: Node) -> NodeResources:
    """Return the node's allocatable resources, less what its daemons request. Raises KubeError."""
    daemons = [pod for pod in await client.list(POD, fields=f"spec.nodeName={node.name}") if is_daemon(pod)]
    return NodeResources(
        cpu_millicores=max(0, int((_allocatable(node, "cpu") - requested(daemons, "cpu")) * 1000)),
        memoryMiB=max(0, (_allocatable(node, "memory") - requested(daemons, "memory")) // MIB),
    )


def is_daemon(pod: Object) -> bool:
    """Return whether a pod belongs to its node: a DaemonSet's pod, or a static one."""
    return any(owner["kind"] in ("DaemonSet", "Node") for owner in pod["metadata"].get("ownerReferences", ()))


def requested(pods: Sequence[Object], resource: str) -> Fraction:
    """Return how much of a resource these pods request while they run, sidecars included."""
    containers = [
        container
        for pod in pods
        for container in (
            *pod["spec"].get("containers", ()),
            *(
                each
                for each in pod["spec"].get("initContainers", ())
                if each.get("restartPolicy") == "Always"
            ),
        )
    ]
    requests = (each.get("resources", {}).get("requests", {}).get(resource, "0") for each in containers)
    return sum(map(parse_quantity, requests), Fraction())


def _allocatable(node: Node, resource: str) -> Fraction:
    return parse_quantity(node.raw.get("status", {}).get("allocatable", {}).get(resource, "0"))
