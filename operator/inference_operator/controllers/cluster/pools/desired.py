"""What the spec and its classes ask of each pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from inference_operator.api import labels
from inference_operator.api.inference_class import Device, InferenceClass, PublishedGpus
from inference_operator.api.inference_cluster import InferenceClusterSpec
from inference_operator.api.node_pool import CapacityType, Fallback, NodePool, SystemPool, Taint
from inference_operator.clouds.contract.errors import Problem, Reason, Remedy
from inference_operator.clouds.contract.identity import Owner, digest, fit_name
from inference_operator.clouds.contract.plan import GroupMark, GroupPlan, Hardware, Sizing
from inference_operator.clouds.contract.state import Group
from inference_operator.controllers.cluster.pools.shape import as_running

GPU_TAINT = Taint(key=labels.GPU_TAINT, value="true", effect="NoSchedule")
# One system node would carry both gateway proxies, DNS and the autoscaler, so its loss would stop serving.
SYSTEM_NODES = 2


def is_gpu_driver(driver: str) -> bool:
    """Return whether a DRA driver publishes GPUs, as gpu.nvidia.com, gpu.amd.com and gpu.intel.com do."""
    return driver.startswith("gpu.")


def declared_gpus(devices: Sequence[Device]) -> int:
    """Return how many of these devices are GPUs."""
    return sum(device.count for device in devices if is_gpu_driver(device.driver))


@dataclass(frozen=True)
class Offering:
    """One way to get a pool's nodes: its own, or one of its fallbacks."""

    # A fallback's name, which does not depend on its place in the list. None for the pool's own offering.
    name: str | None
    class_name: str
    capacity_type: CapacityType
    zones: tuple[str, ...]
    reserved: bool
    # None while the class has a problem.
    hardware: Hardware | None
    problem: Problem | None
    # The labels that say what the hardware is.
    labels: Mapping[str, str]

    def has(self, group: Group) -> bool:
        """Return whether the group has this offering's hardware."""
        return self.hardware is not None and group.mark.shape == self.hardware.shape


@dataclass(frozen=True)
class PoolGoal:
    """The desired state of one pool."""

    name: str
    minimum: int
    maximum: int
    start: int
    autoscaled: bool
    # None where the nodes are the user's, or while the class has a problem.
    hardware: Hardware | None = None
    problem: Problem | None = None
    devices: tuple[Device, ...] = ()
    # The labels and taints that say what the hardware is, and those that the user adds.
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    user_labels: Mapping[str, str] = field(default_factory=dict)
    user_taints: tuple[Taint, ...] = ()
    # The pool has left the spec, and still has groups.
    removed: bool = False
    # In order of preference, the pool's own first. Only a GPU pool whose nodes the operator creates has any.
    offerings: tuple[Offering, ...] = ()
    # Where the class is wrong about `devices`, and what the pool's nodes have published.
    class_differences: tuple[str, ...] = ()
    published_gpus: PublishedGpus | None = None

    @property
    def offered_hardware(self) -> Sequence[Hardware | None]:
        """The hardware of each offering, or else the pool's. It is None where the class has a problem."""
        return [offering.hardware for offering in self.offerings] or [self.hardware]

    @property
    def has_fallbacks(self) -> bool:
        """Whether the pool has more than one offering."""
        return len(self.offerings) > 1

    def on(self, offering: Offering) -> "PoolGoal":
        """Return the goal of a pool that has this offering's hardware."""
        return replace(self, hardware=offering.hardware, labels=offering.labels)

    @property
    def gpus(self) -> int:
        """The GPUs that each node should publish."""
        return declared_gpus(self.devices)

    def clamp(self, size: int) -> int:
        """Return the nearest size that is inside the pool's bounds."""
        return max(self.minimum, min(size, self.maximum))

    def sizing(self, seed: int = 0) -> Sizing:
        """Return the pool's bounds as a provider takes them."""
        return Sizing(self.minimum, self.maximum, self.autoscaled, seed)

    def group_plan(self, owner: Owner, hardware: Hardware, mark: GroupMark, sizing: Sizing) -> GroupPlan:
        """Return the plan of one of the pool's groups."""
        name = mark.group_name(owner)
        node_labels = {**self.user_labels, **self.labels, labels.NODE_GROUP: name}
        return GroupPlan(name, mark, hardware, sizing, node_labels, self.taints + self.user_taints)


def pool_goals(
    spec: InferenceClusterSpec, classes: Mapping[str, InferenceClass], groups: Sequence[Group] = ()
) -> list[PoolGoal]:
    """Return the system pool if there is one, the spec's pools, and then removed pools that have groups."""
    source = spec.cluster.source if spec.cluster.managed else None
    goals = [_gpu_goal(pool, classes, source, groups) for pool in spec.node_pools]
    if source is None:
        return goals
    goals.insert(0, system_goal(spec.system_pool, groups))
    removed = sorted({group.mark.pool for group in groups} - {goal.name for goal in goals})
    return [*goals, *map(removed_goal, removed)]


def removed_goal(name: str) -> PoolGoal:
    """Return the goal of a pool that has left the spec."""
    return PoolGoal(name, minimum=0, maximum=0, start=0, autoscaled=False, removed=True)


def system_goal(pool: SystemPool, groups: Sequence[Group]) -> PoolGoal:
    """Return the goal of the system pool."""
    # A pool that was created with one node keeps that default, so that an operator upgrade buys no node.
    starts = [group.mark.start for group in groups if group.mark.pool == labels.SYSTEM_POOL]
    minimum, maximum = pool.bounds(default_minimum=max(1, min([SYSTEM_NODES, *starts])))
    return PoolGoal(
        labels.SYSTEM_POOL,
        minimum,
        maximum,
        start=minimum,
        autoscaled=True,
        hardware=Hardware(
            None, system_machine_type=pool.machine_type or "", image_refresh=pool.image_refresh or ""
        ),
        labels={labels.POOL: labels.SYSTEM_POOL},
    )


def _gpu_goal(
    pool: NodePool, classes: Mapping[str, InferenceClass], source: str | None, groups: Sequence[Group]
) -> PoolGoal:
    class_ = classes.get(pool.class_name)
    own = _offering(pool, None, class_, source, groups)
    offerings = [own]
    for fallback in pool.fallbacks:
        variant = _variant(pool, fallback)
        offering = _offering(
            variant, _fallback_name(variant), classes.get(variant.class_name), source, groups
        )
        problem = offering.problem or _fallback_problem(offering, offerings, classes)
        offerings.append(replace(offering, hardware=None, problem=problem) if problem else offering)
    return PoolGoal(
        pool.name,
        pool.minimum,
        pool.maximum,
        pool.start_size,
        pool.autoscaled,
        own.hardware,
        own.problem,
        devices=tuple(class_.spec.devices) if class_ and not own.problem else (),
        labels=own.labels,
        taints=(GPU_TAINT,) if source else (),
        user_labels=pool.labels,
        user_taints=tuple(pool.taints),
        offerings=tuple(offerings) if source else (),
    )


def _offering(
    pool: NodePool,
    name: str | None,
    class_: InferenceClass | None,
    source: str | None,
    groups: Sequence[Group],
) -> Offering:
    problem = _class_problem(pool, class_, source)
    provisioning = class_.spec.provisioning if class_ and source and not problem else None
    fabric = "" if pool.fabric.type == "None" else pool.fabric.type
    node_labels = {labels.POOL: pool.name} | ({labels.OFFERING: name} if name else {})
    hardware = None
    if provisioning:
        node_labels |= {labels.FABRIC: fabric} if fabric else {}
        hardware = Hardware(
            provisioning,
            zones=tuple(pool.zones),
            spot=pool.capacity_type == "Spot",
            reservation_id=pool.reservation_id,
            capacity_block=pool.capacity_block is not None,
            fabric=fabric,
            infiniband_fabric=pool.fabric.infiniband.fabric if pool.fabric.infiniband else "",
            image_refresh=pool.image_refresh or "",
        )
        hardware = as_running(hardware, [group for group in groups if group.mark.pool == pool.name])
        node_labels[labels.GPU] = (hardware.provisioning or provisioning).machine.accelerator.type
    zones, reserved = tuple(pool.zones), bool(pool.reservation_id)
    return Offering(
        name, pool.class_name, pool.capacity_type, zones, reserved, hardware, problem, node_labels
    )


def _variant(pool: NodePool, fallback: Fallback) -> NodePool:
    """Return the pool as it would be if the fallback were its own offering."""
    given = {field: value for field, value in fallback if value}
    return pool.model_copy(update=given | {"reservation": None, "capacity_block": None})


def _fallback_name(variant: NodePool) -> str:
    unique = digest(variant.class_name, variant.capacity_type, *sorted(variant.zones), length=6)
    return fit_name(f"{variant.capacity_type}-{variant.class_name}", unique)


def _fallback_problem(
    fallback: Offering, better: Sequence[Offering], classes: Mapping[str, InferenceClass]
) -> Problem | None:
    """Return why a fallback cannot stand in for the offerings before it, which takes their classes to see."""
    own = better[0]
    if own.problem:
        return None
    gpus, wanted = _gpus_of(classes[fallback.class_name]), _gpus_of(classes[own.class_name])
    if gpus != wanted:
        message = (
            f"InferenceClass {fallback.class_name} has {gpus}, and the pool has {wanted}. "
            "A fallback needs the same GPUs, so give others a pool of their own."
        )
        return Problem(Reason.CLASS_MISMATCH, message, Remedy.TERMINAL)
    if fallback.hardware and fallback.hardware.shape in {
        each.hardware.shape for each in better if each.hardware
    }:
        message = "An earlier offering of the pool asks for the same machines. Remove this fallback."
        return Problem(Reason.INVALID_CONFIGURATION, message, Remedy.TERMINAL)
    return None


def _gpus_of(class_: InferenceClass) -> str:
    if class_.spec.gpus:
        return str(class_.spec.gpus)
    accelerator = class_.spec.provisioning.machine.accelerator if class_.spec.provisioning else None
    return f"{accelerator.count} x {accelerator.type}" if accelerator else "no GPUs"


def _class_problem(pool: NodePool, class_: InferenceClass | None, source: str | None) -> Problem | None:
    name = f"InferenceClass {pool.class_name}"
    if class_ is None:
        message = f"{name} does not exist. Apply it, or correct the pool's className."
        return Problem(Reason.CLASS_NOT_FOUND, message, Remedy.TERMINAL)
    if source is None:
        return None
    provisioning = class_.spec.provisioning
    gpus = declared_gpus(class_.spec.devices)
    if provisioning is None:
        message = f"{name} has no spec.provisioning, so it names no {source} machine."
    elif provisioning.provider != source:
        message = f"{name} is for {provisioning.provider}, and this cluster is on {source}."
    elif class_.spec.gpus is None and gpus > provisioning.machine.accelerator.count:
        count = provisioning.machine.accelerator.count
        message = f"{name} declares {gpus} GPUs in spec.devices, but its accelerator.count is {count}."
    else:
        return None
    return Problem(Reason.CLASS_MISMATCH, message, Remedy.TERMINAL)
