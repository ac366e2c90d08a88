"""What a cloud needs inside its clusters, as data.

A provider fills it in, and the serving stack and the gateway act on it. It lives here so that neither side
imports the other.
"""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from inference_operator.kube.kinds import Kind, Object

# Keys that lead to one place in a chart's values.
ValuePath = tuple[str, ...]


class ComponentRole(enum.Enum):
    """Which condition a component counts towards."""

    SERVING = "serving"
    AUTOSCALER = "autoscaler"
    CACHE = "cache"
    MONITORING = "monitoring"
    FABRIC = "fabric"


class NodeSet(enum.Enum):
    """The nodes that a workload belongs on."""

    HOST_POOL = "host pool"
    GPU_NODES = "GPU nodes"
    FABRIC_NODES = "fabric nodes"
    EVERY_NODE = "every node"


@dataclass(frozen=True)
class WorkloadPlacement:
    """Where one workload of a chart runs. `path` holds its nodeSelector, tolerations and affinity."""

    nodes: NodeSet
    path: ValuePath = ()
    # The value of the nodes' fabric label, for FABRIC_NODES.
    fabric: str = "EFA"


@dataclass(frozen=True)
class Component:
    """One Helm release, named for its chart."""

    name: str
    repository: str  # https://… or oci://…, without the chart's name
    version: str
    namespace: str
    role: ComponentRole
    values: Mapping[str, Any] = field(default_factory=dict)
    placements: tuple[WorkloadPlacement, ...] = ()
    # Each image's place in the values, and its default repository: what a mirror replaces.
    images: Mapping[ValuePath, str] = field(default_factory=dict)
    # The components that must be installed first.
    after: tuple[str, ...] = ()
    # Its pods break Pod Security's baseline, so its namespace must allow privileged ones.
    privileged: bool = False
    # Places in the values that take a mirror's prefix for all of the chart's images at once.
    registry_values: tuple[ValuePath, ...] = ()
    # False where the chart's CRDs are those of a subchart that is switched off.
    applies_crds: bool = True
    # It can go in while the first nodes boot: with our values it runs no Job, and Ready waits for none of its
    # Deployments. The scheduler retries a pod that was made before any node only every 10 seconds.
    installs_without_node: bool = False
    # Custom kinds that we rely on, whoever installed them.
    provides: tuple[Kind, ...] = ()
    # The end of its main image's repository, by which an installation of someone else's is recognised.
    image_suffix: str | None = None


@dataclass(frozen=True)
class InjectedCredentials:
    """Pods that get cloud credentials at admission. One that was admitted without them is recreated."""

    namespace: str
    service_account: str
    variable: str


@dataclass(frozen=True)
class ClusterNeeds:
    """Everything about a cluster's stack and gateway that depends on its cloud."""

    # Components to install beside those that every cluster has.
    components: tuple[Component, ...] = ()
    # The ReadWriteMany StorageClass that model caches use, for the stack to create and keep.
    storage_class: Object | None = None
    # The name of one that the user provides instead.
    existing_storage_class: str = ""
    # Deployments of the cloud's own add-ons, as (namespace, name), that must be up for the cache to work.
    cache_deployments: tuple[tuple[str, str], ...] = ()
    injected_credentials: tuple[InjectedCredentials, ...] = ()
    # Where a GPU node keeps NVIDIA's driver.
    driver_root: str = "/"
    # The cloud runs a device plugin itself.
    bundled_device_plugin: bool = False
    # Pods of the system-critical priority classes need a ResourceQuota outside kube-system.
    critical_pod_quota: bool = False
    # The annotations of the gateway's Service, for each exposure.
    internal_load_balancer: Mapping[str, str] = field(default_factory=dict)
    public_load_balancer: Mapping[str, str] = field(default_factory=dict)
    # Further annotations, without which an internal load balancer does not enforce source ranges.
    internal_source_ranges: Mapping[str, str] = field(default_factory=dict)
    # By default every node relays the gateway's connections, so losing any GPU node cuts unrelated streams.
    # Under `externalTrafficPolicy: Local`, no node relays. Some clouds also have a Service annotation that
    # takes `label=value`, and limits the load balancer's targets to the nodes that match.
    local_traffic_policy: bool = False
    target_nodes_annotation: str | None = None
    # The address ranges of the cluster's network, pods included. Engines are kept from reaching them.
    network_cidrs: tuple[str, ...] = ()
    # False where the user labels the nodes, so that only the pool label can be relied on.
    labels_nodes: bool = True
