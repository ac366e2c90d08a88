"""What the operator wants of a cloud."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from inference_operator.api.inference_class import Provisioning
from inference_operator.api.inference_cluster import InferenceClusterSpec
from inference_operator.api.node_pool import Taint
from inference_operator.clouds.contract.identity import Owner, digest, fit_name

_POOL_TAG = "modelplane-pool"
_SHAPE_TAG = "modelplane-shape"
_SERIAL_TAG = "modelplane-serial"
_START_TAG = "modelplane-start"


@dataclass(frozen=True)
class Hardware:
    """Everything about a pool that cannot change without new nodes."""

    # The class's machine, known to be of this cloud. None for the system pool.
    provisioning: Provisioning | None
    # The system pool's machine type, or "" for the cloud's default.
    system_machine_type: str = ""
    # As the user gave them. Empty means the zones that offer the machine.
    zones: tuple[str, ...] = ()
    spot: bool = False
    reservation_id: str = ""
    capacity_block: bool = False  # whether that reservation is an EKS Capacity Block
    fabric: str = ""  # "", "EFA" or "InfiniBand"
    infiniband_fabric: str = ""
    # The pool's imageRefresh. It only changes the shape: every new group gets the cloud's current image.
    image_refresh: str = ""

    @cached_property
    def shape(self) -> str:
        """A digest that differs exactly when new nodes are needed.

        Running groups carry it, so it names each field and leaves out the empty ones: a field that a later
        release adds must not replace every node.
        """
        machine = self.provisioning.machine if self.provisioning else None
        fields = {
            "machine": machine.machine_type if machine else self.system_machine_type,
            "disk": machine and machine.disk_size_gb,
            "gpu": machine and f"{machine.accelerator.count}x{machine.accelerator.type}",
            "drivers": machine and machine.drivers,
            "zones": ",".join(sorted(self.zones)),
            "spot": self.spot,
            "reservation": self.reservation_id,
            "block": self.capacity_block,
            "fabric": self.fabric,
            "infiniband": self.infiniband_fabric,
            "image": self.image_refresh,
        }
        return digest(*(f"{key}={value}" for key, value in sorted(fields.items()) if value))


@dataclass(frozen=True)
class GroupMark:
    """Which pool a node group serves. It is stored in the group's tags by the call that creates it."""

    pool: str
    shape: str  # a digest of the hardware
    serial: int  # rises with each group that the pool has
    start: int  # the size that the group was created to reach

    @property
    def tags(self) -> dict[str, str]:
        """The mark as a group's tags."""
        return {
            _POOL_TAG: self.pool,
            _SHAPE_TAG: self.shape,
            _SERIAL_TAG: str(self.serial),
            _START_TAG: str(self.start),
        }

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Self | None:
        """Return the mark in a group's tags, or None if they hold none."""
        try:
            return cls(tags[_POOL_TAG], tags[_SHAPE_TAG], int(tags[_SERIAL_TAG]), int(tags[_START_TAG]))
        except (KeyError, ValueError):
            return None

    def group_name(self, owner: Owner) -> str:
        """Return the group's name. It is unique across clusters, as Nebius requires of a whole tenant."""
        return fit_name(self.pool, digest(owner.id, self.pool, self.shape, str(self.serial)))


@dataclass(frozen=True)
class Sizing:
    """A group's bounds, as totals over all zones. A fixed group has minimum == maximum, which may be 0.

    While surplus nodes are drained, any group's maximum stays at its machines, above the pool's own.
    A provider sets a group's size only to bring it inside the bounds, or to reach `seed`.
    """

    minimum: int
    maximum: int
    autoscaled: bool
    # For a group that does not exist yet, the size to start at: reached once, also across a restart.
    # For one that exists it is 0, or one more than its size when no autoscaler has grown it for a pod.
    seed: int = 0


@dataclass(frozen=True)
class GroupPlan:
    """One node group: an EKS managed node group, a GKE node pool or a Nebius node group."""

    name: str
    mark: GroupMark
    hardware: Hardware
    sizing: Sizing
    # Complete, but for what only this cloud needs. On GKE, the GPU taint's value becomes "present".
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


@dataclass(frozen=True)
class ClusterPlan:
    """Everything about a cluster but its node groups."""

    spec: InferenceClusterSpec
    # The version to create, or at most one minor above the running one. A cluster that is ahead stays.
    version: str
    # The system pool's first group, for a cloud that can create a cluster only together with a pool.
    system_group: GroupPlan | None
    # The pool that the cloud's own controllers should run on, where the provider can move them.
    host_pool: str
    # Whether any node is Ready. Add-ons that need a node to become healthy may wait for this.
    has_ready_node: bool = False
