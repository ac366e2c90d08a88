"""Node groups. Once one exists, only its size, its labels and its nodes' labels and taints are written."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from grpc import StatusCode
from nebius.api.nebius.mk8s import v1 as mk8s

from inference_operator.api.labels import GPU, SYSTEM_POOL
from inference_operator.clouds.common.images import newer_release
from inference_operator.clouds.contract.errors import Reason
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import GroupMark, GroupPlan, Sizing
from inference_operator.clouds.contract.state import Group, LaunchFailure, Step, Verb
from inference_operator.clouds.nebius.client.edits import Edit, relabel
from inference_operator.clouds.nebius.client.errors import NebiusError
from inference_operator.clouds.nebius.client.handle import Handle
from inference_operator.clouds.nebius.client.kinds import NODE_GROUP, state_of
from inference_operator.clouds.nebius.client.project import Project
from inference_operator.clouds.nebius.node_groups.drift import FINGERPRINT_LABEL, TemplateFacts, hidden_parts
from inference_operator.clouds.nebius.node_groups.launches import Launches, failures_in
from inference_operator.clouds.nebius.node_groups.sizes import Size
from inference_operator.clouds.nebius.node_groups.template import (
    NodeSettings,
    attached_ids,
    cloud_init,
    fingerprint,
    machine_of,
    shows_cloud_init,
)
from inference_operator.kube.versions import minor_of

# Nebius picks the node that a shrinking group loses, and ends it when the drain times out. The operator
# answers the drain by moving the node's models, which may have to wait, so the drain must not give up.
_DRAIN_TIMEOUT = timedelta(days=365)
# A deleted group's last node may never drain, because the budgets of CoreDNS and Cilium keep their pods.
_DELETION_DRAIN_TIMEOUT = timedelta(minutes=10)
# How Nebius refuses an update that it would refuse again, and one that must wait for another operation.
_UPDATE_REFUSED = (StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND, StatusCode.PERMISSION_DENIED)
_GROUP_BUSY = (StatusCode.ABORTED, StatusCode.FAILED_PRECONDITION)


class _GroupHandle(Handle[mk8s.NodeGroup]):
    def _to_send(self, spec: mk8s.NodeGroupSpec) -> mk8s.NodeGroupSpec:
        # A masked text that was sent back as it came would be wiped, and that would replace every node.
        if not shows_cloud_init(spec.template):
            spec.template.cloud_init_user_data = cloud_init(infiniband=bool(spec.template.gpu_cluster.id))
        return spec


class NodeGroups:
    """The groups of one Nebius cluster."""

    def __init__(self, project: Project, owner: Owner, cluster_id: str, subnet_id: str) -> None:
        self.cluster_id = cluster_id
        self.foreign_ids: list[str] = []
        self._project = project
        self._owner = owner
        self._subnet_id = subnet_id
        self._handles: dict[str, _GroupHandle] = {}
        self._launches: defaultdict[str, Launches] = defaultdict(Launches)
        self._hidden: set[str] = set()
        # What the groups had attached when their messages were dropped, until they are listed again.
        self._attached_before: set[str] = set()
        # A group records only a digest of its hardware. What the digest stands for is learnt from its plan.
        self._disk_gib_by_shape: dict[str, int] = {}

    @property
    def ours(self) -> list[mk8s.NodeGroup]:
        """The groups that carry this cluster's labels."""
        return [handle.resource for handle in self._handles.values() if handle.resource]

    @property
    def attached_ids(self) -> set[str]:
        """The ids of the filesystems and GPU clusters that our groups use."""
        return self._attached_before.union(*(attached_ids(group.spec.template) for group in self.ours))

    async def refresh(self) -> None:
        """List the cluster's groups."""
        listed = await self._project.resources(NODE_GROUP, self.cluster_id)
        found = {group.metadata.name: group for group in listed}
        for name in found.keys() | self._handles.keys():
            handle = self.handle(name)
            existed = handle.resource or handle.namesake
            await handle.record(found.get(name))
            if existed and not (handle.resource or handle.namesake or handle.failure):
                del self._handles[name]
        self._attached_before = set()
        self._hidden = hidden_parts(map(TemplateFacts.of, listed))
        self.foreign_ids = [each.namesake.metadata.id for each in self._handles.values() if each.namesake]
        for group_id in self._launches.keys() - {group.metadata.id for group in self.ours}:
            del self._launches[group_id]

    def drop_messages(self) -> None:
        """Forget the groups that are running. No step may be asked for until the next `refresh`."""
        self._attached_before = self.attached_ids
        self._handles = {name: handle for name, handle in self._handles.items() if not handle.usable}

    def handle(self, name: str) -> Handle[mk8s.NodeGroup]:
        """Return the handle of the group with this name, which may not exist yet."""
        if name not in self._handles:
            api = self._project.api
            self._handles[name] = _GroupHandle(api, self._owner, NODE_GROUP, self.cluster_id, name)
        return self._handles[name]

    def report(self, attachable: Collection[str], control_plane_version: str) -> list[Group]:
        """Return our groups. `attachable` has the ids of the filesystem and the GPU clusters that exist."""
        # No call names the newest node image, but the control plane's patch or a newer group reveals one.
        releases = [control_plane_version, *(group.status.version for group in self.ours)]
        marked = ((group, GroupMark.from_tags(group.metadata.labels)) for group in self.ours)
        return [self._describe(group, mark, attachable, releases) for group, mark in marked if mark]

    def create_step(
        self, plan: GroupPlan, template: mk8s.NodeTemplate, version: str, labels: Mapping[str, str]
    ) -> Step:
        """Return the step that creates the group."""
        size = Size.wanted(plan.sizing)
        # With a version of its own, a group keeps its nodes when the control plane moves on.
        spec = mk8s.NodeGroupSpec(version=version, template=template, strategy=_strategy(_DRAIN_TIMEOUT))
        group = mk8s.NodeGroup(spec=spec)
        for edit in size.edits(None):
            edit.apply(group)
        labels = {**labels, **plan.mark.tags, FINGERPRINT_LABEL: fingerprint(template)}
        return self.handle(plan.name).create_step(group.spec, size.labelled(labels))

    def update_step(self, plan: GroupPlan, labels: Mapping[str, str]) -> Step | None:
        """Return the step that brings the group's size, labels, taints and strategy to the plan, if any."""

        def edits(group: mk8s.NodeGroup) -> Iterator[Edit]:
            current, template = Size.of(group), group.spec.template
            size = Size.wanted(plan.sizing, current, group.status.ready_node_count)
            recorded = group.metadata.labels.get(FINGERPRINT_LABEL) or fingerprint(template)
            yield from size.edits(current)
            yield from NodeSettings.of(template).edits(plan)
            yield from relabel(
                group, size.labelled({**labels, **plan.mark.tags, FINGERPRINT_LABEL: recorded})
            )
            yield from _strategy_edits(group, _DRAIN_TIMEOUT)

        handle, shape = self.handle(plan.name), plan.hardware.shape
        if shape not in self._disk_gib_by_shape:
            self._disk_gib_by_shape[shape] = machine_of(plan.hardware).disk_gib
            # The group was reported before its disk size was known. The next reconcile reports the drift.
            if handle.resource and (parts := self._drifted_parts(handle.resource, shape)):
                detail = f"{', '.join(parts)} drifted"
                return Step(Verb.UPDATE, NODE_GROUP.name, plan.name, detail=detail)
        return handle.update_step(edits)

    def resize_step(self, name: str, sizing: Sizing) -> Step | None:
        """Return the step that sets only the group's size and strategy, if they differ."""

        def edits(group: mk8s.NodeGroup) -> Iterator[Edit]:
            current = Size.of(group)
            size = Size.wanted(sizing, current, group.status.ready_node_count)
            yield from size.edits(current)
            yield from relabel(group, size.labelled(group.metadata.labels))
            yield from _strategy_edits(group, _DRAIN_TIMEOUT)

        return self.handle(name).update_step(edits)

    def delete_step(self, name: str) -> Step:
        """Return the next step that deletes the group. The drain of its nodes first gets a time limit.

        Nebius may abort an operation in favour of a later one, so the deletion waits until the limit is in
        effect. A group that is short of capacity may take no update, and is deleted without one.
        """
        handle = self.handle(name)
        step, group = handle.delete_step(), handle.resource
        if not ((delete := step.run) and group and group.status.node_count):
            return step
        is_short = group.status.ready_node_count < group.status.target_node_count
        update = handle.update_step(lambda live: _strategy_edits(live, _DELETION_DRAIN_TIMEOUT))
        if not (update and (limit_drain := update.run)):
            waits = _drains_for_long(group.status) and not is_short
            return replace(step, run=None, detail="after its drain is limited") if waits else step

        async def run() -> None:
            try:
                await limit_drain()
            except NebiusError as error:
                if not (error.code in _UPDATE_REFUSED or (is_short and error.code in _GROUP_BUSY)):
                    raise
                await delete()

        return replace(step, run=run)

    def _describe(
        self, group: mk8s.NodeGroup, mark: GroupMark, attachable: Collection[str], releases: Collection[str]
    ) -> Group:
        size, status, state = Size.of(group), group.status, state_of(group)
        # Status follows a change of size only after a while.
        target = size.clamp(status.target_node_count)
        launch_failure, problem = self._launches[group.metadata.id].evaluate(
            failures_in(status.events),
            ready=status.ready_node_count,
            target=target,
            now=self._project.api.clock.now(),
        )
        reservation_id = next(iter(group.spec.template.reservation_policy.reservation_ids), "")
        is_sold_out = launch_failure and launch_failure.problem.reason is Reason.INSUFFICIENT_CAPACITY
        drift = self._drifted_parts(group, mark.shape)
        # What a machine has attached cannot be deleted, so only a group without machines can have lost it.
        if status.ready_node_count == 0 and any(
            each not in attachable for each in attached_ids(group.spec.template)
        ):
            drift.append("filesystem or GPU cluster")
        return Group(
            name=group.metadata.name,
            mark=mark,
            version=minor_of(status.version or group.spec.version),
            minimum=size.minimum,
            maximum=size.maximum,
            size=target,
            # A machine that gets no capacity can be counted as a node that is not ready.
            machines=status.ready_node_count if is_sold_out else status.node_count,
            autoscaled=size.autoscaled,
            autoscaler_name=group.metadata.id,
            reservation_id=reservation_id,
            gpu_label=group.spec.template.metadata.labels.get(GPU, ""),
            # A group that is short stays PROVISIONING, or reconciling, for as long as the shortage lasts.
            busy=(state != "RUNNING" or status.reconciling) and not (launch_failure or problem),
            deleting=state == "DELETING",
            # Nebius would end a system node of its own choosing, and cut the connections that it relays.
            indivisible=mark.pool == SYSTEM_POOL,
            launch_failure=_blame_reservation(launch_failure)
            if launch_failure and reservation_id
            else launch_failure,
            problem=problem,
            created_at=group.metadata.created_at,
            drift=tuple(drift),
            newer_image=newer_release(status.version, releases),
        )

    def _drifted_parts(self, group: mk8s.NodeGroup, shape: str) -> list[str]:
        return TemplateFacts.of(group).drifted_parts(
            disk_gib=self._disk_gib_by_shape.get(shape), subnet_id=self._subnet_id, hidden=self._hidden
        )


def _strategy(drain_timeout: timedelta) -> mk8s.NodeGroupDeploymentStrategy:
    """Return a strategy that adds a node before it takes one. Nebius's default does the opposite."""
    return mk8s.NodeGroupDeploymentStrategy(
        max_surge=mk8s.PercentOrCount(count=1),
        max_unavailable=mk8s.PercentOrCount(count=0),
        drain_timeout=drain_timeout,
    )


def _strategy_edits(group: mk8s.NodeGroup, drain_timeout: timedelta) -> Iterator[Edit]:
    strategy = group.spec.strategy
    gives_up_nodes = strategy.max_unavailable.count or strategy.max_unavailable.percent
    if gives_up_nodes or strategy.drain_timeout != drain_timeout:
        yield Edit("strategy", "spec.strategy", _strategy(drain_timeout))


def _drains_for_long(status: mk8s.NodeGroupStatus) -> bool:
    """Return whether Nebius reports a longer drain than a deletion allows. A timeout of 0 is unlimited."""
    timeout = status.strategy.drain_timeout
    return status.HasField("strategy") and (not timeout or timeout > _DELETION_DRAIN_TIMEOUT)


def _blame_reservation(launch_failure: LaunchFailure) -> LaunchFailure:
    if launch_failure.problem.reason is not Reason.INSUFFICIENT_CAPACITY:
        return launch_failure
    return replace(
        launch_failure, problem=replace(launch_failure.problem, reason=Reason.RESERVATION_UNAVAILABLE)
    )
