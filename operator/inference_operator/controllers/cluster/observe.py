"""The observed state of a cluster: its cloud resources, its inside, and the plan that follows from them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from inference_operator.api.cluster_status import InferenceClusterStatus, PoolPhase
from inference_operator.api.inference_class import InferenceClass
from inference_operator.api.inference_cluster import InferenceCluster
from inference_operator.api.labels import SYSTEM_POOL
from inference_operator.clouds.contract.errors import CloudError, Problem, Reason
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import ClusterPlan, GroupMark
from inference_operator.clouds.contract.provider import Capabilities, Infrastructure
from inference_operator.clouds.contract.state import ClusterState, Group, Step
from inference_operator.controllers.cluster import versions
from inference_operator.controllers.cluster.connection import Connection, Session
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.host_pool import choose_host_pool, hosts
from inference_operator.controllers.cluster.pools.classes import check_classes
from inference_operator.controllers.cluster.pools.desired import PoolGoal, pool_goals, system_goal
from inference_operator.controllers.cluster.workload.observe import WorkloadState
from inference_operator.stack.contract import StackRequest
from inference_operator.state.workloads import WorkloadCluster


@dataclass(frozen=True)
class ObservedState:
    """What one reconcile has read of a cluster."""

    cluster: InferenceCluster
    session: Session
    plan: ClusterPlan
    goals: Sequence[PoolGoal]
    state: ClusterState
    groups: Sequence[Group]
    # The connection to the workload cluster, once it has an endpoint.
    connection: WorkloadCluster | None
    # What is inside the cluster, or why that could not be read. Both are None until it has an endpoint.
    workload: WorkloadState | None
    workload_problem: Problem | None
    # The steps that restore our access, if the API server refused our token.
    access_steps: tuple[Step, ...]
    # The cloud could not be read, so `state` and `groups` are as last seen, and are left alone.
    stale: Problem | None
    # Groups older than this are replaced. None unless an upgrade has reached the pools.
    node_version: str | None
    # Everything was read afresh.
    audit: bool

    @property
    def infrastructure(self) -> Infrastructure | None:
        """The cluster's cloud resources, or None for a cluster that the user runs."""
        return self.session.cloud.infrastructure

    @property
    def capabilities(self) -> Capabilities:
        """What the cluster's cloud can do."""
        return self.session.capabilities

    @property
    def dra(self) -> bool:
        """Whether GPUs are allocated by DRA."""
        return self.cluster.spec.stack.gpu_allocation == "DRA"

    @property
    def read_only(self) -> bool:
        """Whether the cluster is suspended."""
        return self.cluster.spec.suspend

    @property
    def may_change_groups(self) -> bool:
        """Whether the cluster takes node groups, and its cloud can be read."""
        return self.state.accepts_groups and not self.stale

    @property
    def host_pool(self) -> str | None:
        """The pool that runs the stack's controllers, or None for a cluster that the user runs."""
        return self.plan.host_pool if self.infrastructure else None

    @property
    def upgrade(self) -> str | None:
        """What an upgrade is doing or waiting for, if there is one."""
        managed, running = self.cluster.spec.cluster.managed, self.state.version
        if managed is None:
            return None
        wanted = managed.kubernetes_version
        if self.state.upgrading or versions.is_older(running, self.plan.version):
            return f"The control plane and its add-ons are moving to {self.plan.version}."
        lagging = ", ".join(versions.lagging_pools(versions.node_version(wanted, running), self.groups))
        if lagging and versions.is_older(running, wanted):
            return f"The way from {running} to {wanted} waits for these pools to reach {running}: {lagging}."
        return f"These pools are moving to {running}: {lagging}." if lagging else None

    def stack_request(self, owner: Owner, workload: WorkloadState) -> StackRequest:
        """Return what the serving stack should be in this cluster."""
        host_pool = self.host_pool
        return StackRequest(
            # The request is kept between reconciles, and the status would be most of a cluster's memory.
            self.cluster.model_copy(update={"status": InferenceClusterStatus()}),
            owner.id,
            self.session.cloud.needs(self.plan),
            version=self.state.version or workload.version,
            host_pool=host_pool,
            has_ready_node=host_pool is None or bool(hosts(workload.nodes, host_pool)),
            audit=self.audit,
            read_only=self.read_only,
            system_nodes=next((goal.minimum for goal in self.goals if goal.name == SYSTEM_POOL), 1),
        )


class Observer:
    """Reads one cluster, and keeps what it last saw for when the cloud cannot be read."""

    def __init__(self, context: ClusterContext, owner: Owner, connection: Connection) -> None:
        self._owner = owner
        self._settings = context.settings
        self._clock = context.clock
        self._connection = connection
        self._state: ClusterState | None = None
        self._groups: Sequence[Group] | None = None
        self._host_pool: str | None = None
        self._has_ready_node = False
        self._system_down_since: datetime | None = None

    @property
    def groups(self) -> Sequence[Group]:
        """The node groups as last read."""
        return self._groups or ()

    async def observe(
        self,
        cluster: InferenceCluster,
        classes: Mapping[str, InferenceClass],
        session: Session,
        *,
        audit: bool,
        fresh_groups: bool = False,
    ) -> ObservedState:
        """Return the cluster's state, and write nothing. Raises CloudError if nothing is known of it."""
        first_plan, dra = self._plan(cluster), cluster.spec.stack.gpu_allocation == "DRA"
        state, stale = await self._read_cluster(session, first_plan, audit=audit)
        inside, stale_groups = await asyncio.gather(
            self._connection.read_workload(session, state.endpoint, dra=dra),
            asyncio.sleep(0) if stale else self._read_groups(session, state, audit=audit or fresh_groups),
        )
        stale = stale or stale_groups
        goals = pool_goals(cluster.spec, classes, self.groups)
        goals = check_classes(
            goals, cluster, classes, self.groups, inside.state.nodes if inside.state else ()
        )
        if inside.state:
            self._place_stack(cluster, session, inside.state)

        # The plan depends on what runs, which is known only now.
        plan = self._plan(cluster)
        if plan != first_plan and not stale:
            state, stale = await self._read_cluster(session, plan, audit=False)
        if stale and stale.reason is Reason.CREDENTIALS_INVALID:
            raise CloudError(stale.reason, stale.message, stale.remedy)

        wanted = managed.kubernetes_version if (managed := cluster.spec.cluster.managed) else None
        return ObservedState(
            cluster,
            session,
            plan,
            goals,
            replace(state, steps=()) if stale else state,
            self.groups,
            self._connection.workload,
            workload=inside.state,
            workload_problem=inside.problem,
            access_steps=inside.access_steps,
            stale=stale,
            node_version=None if state.upgrading else versions.node_version(wanted, state.version),
            audit=audit,
        )

    async def _read_cluster(
        self, session: Session, plan: ClusterPlan, *, audit: bool
    ) -> tuple[ClusterState, Problem | None]:
        """Return the cloud's state or, with the reason, the last one that could be read."""
        try:
            self._state = await session.cloud.observe(plan, audit=audit)
        except CloudError as error:
            if self._state is None or error.problem.reason is Reason.CREDENTIALS_INVALID:
                raise
            return self._state, error.problem
        return self._state, None

    async def _read_groups(self, session: Session, state: ClusterState, *, audit: bool) -> Problem | None:
        cloud = session.cloud.infrastructure
        exists = state.endpoint or state.accepts_groups
        try:
            self._groups = await cloud.groups(audit=audit) if cloud and exists else ()
        except CloudError as error:
            if self._groups is None:
                raise
            return error.problem
        return None

    def _plan(self, cluster: InferenceCluster) -> ClusterPlan:
        managed = cluster.spec.cluster.managed
        running = self._state.version if self._state else cluster.status.cluster.version
        system_group = None
        goal = system_goal(cluster.spec.system_pool, self.groups)
        if managed and goal.hardware:
            mark = GroupMark(goal.name, goal.hardware.shape, serial=0, start=goal.start)
            system_group = goal.group_plan(self._owner, goal.hardware, mark, goal.sizing(goal.start))
        return ClusterPlan(
            cluster.spec,
            versions.control_plane_version(managed, running, self.groups) if managed else "",
            system_group,
            host_pool=self._current_host(cluster),
            has_ready_node=self._has_ready_node,
        )

    def _current_host(self, cluster: InferenceCluster) -> str:
        return self._host_pool or cluster.status.stack.host_pool or SYSTEM_POOL

    def _place_stack(self, cluster: InferenceCluster, session: Session, workload: WorkloadState) -> None:
        self._has_ready_node = any(node.ready for node in workload.nodes)
        if not session.capabilities.moves_add_ons:
            self._host_pool = SYSTEM_POOL
            return
        now = self._clock.now()
        is_down = not hosts(workload.nodes, SYSTEM_POOL)
        self._system_down_since = (self._system_down_since or now) if is_down else None
        self._host_pool = choose_host_pool(
            self._current_host(cluster),
            workload.nodes,
            [pool.name for pool in cluster.spec.node_pools],
            system_blocked=_is_system_blocked(cluster, self.groups),
            system_down_since=self._system_down_since,
            now=now,
            delay=timedelta(seconds=self._settings.host_pool_seconds),
        )


def _is_system_blocked(cluster: InferenceCluster, groups: Sequence[Group]) -> bool:
    """Return whether the cloud refuses system nodes. Without a group, only the last status tells."""
    system = [group for group in groups if group.mark.pool == SYSTEM_POOL]
    if system:
        return any(group.launch_failure or group.failed for group in system)
    reported = cluster.status.system_pool
    return reported is not None and reported.phase is PoolPhase.BLOCKED
