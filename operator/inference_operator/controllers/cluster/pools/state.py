"""The observed state of one pool, with what was decided for it and what came of that."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from inference_operator.api.cluster_status import NodeResources
from inference_operator.clouds.contract.errors import Problem
from inference_operator.clouds.contract.state import Group, LaunchFailure, Offer
from inference_operator.controllers.cluster.pools.desired import PoolGoal
from inference_operator.controllers.cluster.pools.headroom import Health, health, launch_failure_expiry
from inference_operator.controllers.cluster.pools.offerings import Choice
from inference_operator.controllers.cluster.pools.rollout import Rollout
from inference_operator.controllers.cluster.pools.taints import HeldTaints
from inference_operator.controllers.cluster.steps import Progress
from inference_operator.controllers.cluster.workload.observe import Node, WaitingPod
from inference_operator.settings import Settings


@dataclass(frozen=True)
class PoolState:
    """Everything that a pool's status is worked out from."""

    goal: PoolGoal
    # None while the cluster cannot be read.
    nodes: tuple[Node, ...] | None
    # False where the nodes are the user's, so that there are no groups.
    provisioned: bool = True
    rollout: Rollout = field(default_factory=Rollout)
    # None for a pool without fallbacks. With them, `offer` and `waiting` are of the offering that is asked.
    choice: Choice | None = None
    offer: Offer = field(default_factory=Offer)
    progress: Progress = field(default_factory=Progress)
    launch_failure: LaunchFailure | None = None
    # A call to the cloud about this pool failed.
    problem: Problem | None = None
    # The unschedulable pods that would fit a new node of the pool.
    waiting: tuple[WaitingPod, ...] = ()
    # Why no autoscaler would grow this pool, if none would.
    autoscaler_problem: str | None = None
    autoscaler_backs_off: bool = False
    # The nodes that have been seen Ready with their GPUs.
    worked: frozenset[str] = frozenset()
    # Since when the pool has had fewer nodes than it asks for.
    short_since: datetime | None = None
    retry_at: datetime | None = None
    # The taints that are left out of `goal` for now.
    held_taints: HeldTaints | None = None
    # What the pool's retiring nodes or held taints are waiting for, in sentences for its message.
    drain_message: str | None = None
    # As measured on one of the pool's nodes.
    node_resources: NodeResources | None = None
    ignored_drift: frozenset[str] = frozenset()

    @property
    def groups(self) -> tuple[Group, ...]:
        """The current group, the kept ones, and then the outgoing ones."""
        return (*self.rollout.staying, *self.rollout.outgoing)

    @property
    def has_open_fallback(self) -> bool:
        """Whether a fallback would be asked if the pool's own offering gave no more."""
        return self.choice is not None and any(each.is_open for each in self.choice.offerings[1:])

    @property
    def growing_nodes(self) -> tuple[Node, ...]:
        """The pool's nodes, without those of the offerings that are only kept."""
        kept = {group.name for group in self.rollout.kept_groups}
        return tuple(node for node in self.nodes or () if node.group not in kept)

    @property
    def desired(self) -> int:
        """The number of nodes that the pool should have now."""
        if self.rollout.target is not None:
            return self.rollout.target
        if not self.provisioned:
            return self.goal.minimum
        if self.rollout.kept_size is not None:
            return self.rollout.kept_size
        return self.goal.start if self.rollout.lacks_group else self.goal.clamp(self.rollout.size)

    @property
    def has_idle_node(self) -> bool:
        """Whether a usable node has all its GPUs free, so that another would not help a waiting pod."""
        return any(
            node.schedulable and node.gpus >= self.goal.gpus and not node.allocated_gpus
            for node in self.growing_nodes
        )

    def depends_on_time(self, now: datetime, settings: Settings) -> bool:
        """Return whether time alone could change the pool before the next audit."""
        offerings = self.choice.offerings if self.choice else ()
        refusals = filter(None, (self.launch_failure, *(each.availability.refusal for each in offerings)))
        reservations = filter(None, (self.offer.reservation, *(each.offer.reservation for each in offerings)))
        next_audit = now + timedelta(seconds=settings.audit_seconds)
        return bool(
            self.short_since
            or self.rollout.kept
            or (self.choice and self.choice.index)
            or any(not node.ready or node.gpus < self.goal.gpus for node in self.nodes or ())
            or any(now < launch_failure_expiry(each, settings) for each in refusals)
            or any(
                moment and now < moment < next_audit
                for each in reservations
                for moment in (each.starts_at, each.ends_at)
            )
        )

    def is_short_for_long(self, now: datetime, settings: Settings) -> bool:
        """Return whether machines that were asked for have had their time to join."""
        return bool(self.short_since and (now - self.short_since).total_seconds() > settings.join_seconds)

    def is_launching(self, now: datetime, settings: Settings) -> bool:
        """Return whether a node is on its way: asked of the cloud, booting, or starting its GPU driver."""
        nodes = self.nodes or ()
        awaited = len(nodes) < self.rollout.size and not self.launch_failure
        return (awaited and not self.is_short_for_long(now, settings)) or any(
            health(node, self.goal.gpus, has_worked=node.name in self.worked, now=now, settings=settings)
            is Health.STARTING
            for node in nodes
        )
