"""One InferenceCluster's resources on Nebius, in the order in which they come and go."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Self

from grpc import StatusCode
from nebius.api.nebius.compute import v1 as compute

from inference_operator.api.cluster_source import NebiusCluster
from inference_operator.clouds.common.concurrency import gather_all
from inference_operator.clouds.contract.errors import CloudError, Problem, Reason, Remedy
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import ClusterPlan, GroupPlan, Hardware, Sizing
from inference_operator.clouds.contract.provider import Identity
from inference_operator.clouds.contract.state import ClusterState, Group, Offer, Step, Verb
from inference_operator.clouds.nebius.client.edits import user_labels
from inference_operator.clouds.nebius.client.errors import NebiusError
from inference_operator.clouds.nebius.client.kinds import NODE_GROUP
from inference_operator.clouds.nebius.client.project import Project
from inference_operator.clouds.nebius.control_plane.reconciler import NebiusControlPlane
from inference_operator.clouds.nebius.garbage.sweep import Garbage
from inference_operator.clouds.nebius.needs import cluster_needs
from inference_operator.clouds.nebius.network.vpc import OwnNetwork, UserNetwork
from inference_operator.clouds.nebius.node_groups.gpu_clusters import GpuClusters
from inference_operator.clouds.nebius.node_groups.offers import find_offer
from inference_operator.clouds.nebius.node_groups.reconciler import NodeGroups
from inference_operator.clouds.nebius.node_groups.template import TemplateContext, build_template
from inference_operator.clouds.nebius.storage.disks import ClusterDisks
from inference_operator.clouds.nebius.storage.filesystem import Filesystem
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds


class NebiusCloudCluster:
    """The `CloudCluster` for source Nebius."""

    def __init__(
        self,
        project: Project,
        owner: Owner,
        source: NebiusCluster,
        node_account: str | None,
        release: Callable[[], Awaitable[None]],
    ) -> None:
        """`release` gives up this cluster's share of the credentials' session."""
        self.identity = Identity(project.id, project.api.service_account)
        self._project = project
        self._owner = owner
        self._source = source
        self._node_account = node_account
        self._release = release
        self._network = (
            UserNetwork(project, source.network)
            if source.network.id
            else OwnNetwork(project, owner, source.network)
        )
        self._filesystem = Filesystem(project, owner)
        self._control_plane = NebiusControlPlane(project, owner)
        self._gpu_clusters = GpuClusters(project, owner)
        self._disks = ClusterDisks(project, owner)
        self._garbage = Garbage(project, owner, self._disks)
        self._groups: NodeGroups | None = None  # until they have been listed
        self._plan: ClusterPlan | None = None
        self._denied_at: float | None = None

    @property
    def infrastructure(self) -> Self:
        """The cloud resources behind the cluster, which this object also manages."""
        return self

    async def observe(self, plan: ClusterPlan, *, audit: bool) -> ClusterState:
        """Read everything but the node groups, and propose the steps towards the plan."""
        source = self._source = plan.spec.cluster.nebius or self._source
        plane, labels = self._control_plane, self._labels(plan)
        await gather_all([self._network.refresh(audit=audit), self._refresh_project(audit=audit)])
        self._plan = plan

        version_problem = await plane.version_problem(plan.version, source.kubernetes_version or plan.version)
        obstacle = plane.handle.conflict or self._network.problem or self._filesystem.handle.conflict
        # Nothing is paid for while the cluster itself cannot be created.
        may_create = bool(plane.handle.resource) or not (obstacle or version_problem)
        version = "" if version_problem or not may_create else plan.version
        fabrics = {pool.fabric.infiniband.fabric for pool in plan.spec.node_pools if pool.fabric.infiniband}
        in_use = self._groups.attached_ids if self._groups else None
        steps = (
            *self._network.steps(labels, may_create=may_create),
            *self._filesystem.steps(source.filesystem_size_gib, labels, may_create=may_create),
            *plane.steps(version, source.api_server, self._network.subnet, labels),
            *self._gpu_clusters.steps(labels, fabrics, in_use),
        )
        return ClusterState(
            name=plane.handle.name,
            endpoint=plane.endpoint(source.api_server),
            version=plane.version,
            accepts_groups=plane.handle.usable is not None,
            upgrading=plane.upgrading,
            steps=steps,
            problem=obstacle or version_problem or plane.problem,
            cache_problem=self._filesystem.problem,
        )

    def needs(self, plan: ClusterPlan) -> ClusterNeeds:
        """Return the cluster's needs, which do not depend on what has been created."""
        return cluster_needs(dra=plan.spec.stack.gpu_allocation == "DRA")

    async def access_denied(self) -> Step | None:
        """Drop the token. Nothing else can be done, since the operator cannot grant itself a role."""
        api = self._project.api
        earlier, self._denied_at = self._denied_at, api.clock.monotonic()
        api.token.invalidate()
        # The first time, the token may only have been revoked.
        if earlier is None or self._denied_at - earlier > api.settings.audit_seconds:
            return None
        message = (
            f"The cluster's API server turned the operator away, also with a new token. {api.role_advice}"
        )
        raise CloudError(Reason.PERMISSION_DENIED, message)

    async def offer(self, hardware: Hardware) -> Offer:
        """Return whether the project can launch this hardware, and how much of it."""
        version = (
            self._control_plane.version or self._source.kubernetes_version or self._source.default_version
        )
        return await find_offer(self._project, hardware, version)

    async def groups(self, *, audit: bool) -> Sequence[Group]:
        """List the groups, audit or not, since the autoscaler changes their sizes at any time."""
        if self._plan is None:
            await self._refresh_project(audit=audit)
        groups = await self._list_groups()
        attachable = {self._filesystem.handle.id, *self._gpu_clusters.ids}
        return groups.report(attachable, self._control_plane.patch_version) if groups else []

    async def group_step(self, plan: GroupPlan, group: Group | None) -> Step | None:
        """Return the next step that creates the group or brings it to the plan, if any."""
        if self._plan is None or not self._control_plane.handle.usable:
            return _waiting(plan, group, str(self._control_plane.handle))
        groups, labels = self._groups or await self._list_groups(), self._labels(self._plan)
        if groups is None:
            return _waiting(plan, group, str(self._control_plane.handle))
        _raise(groups.handle(plan.name).conflict)
        if groups.handle(plan.name).resource:
            return groups.update_step(plan, labels)
        return await self._new_group_step(groups, plan, self._plan)

    async def resize_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Return the next step that brings the group to the sizing, if any."""
        return self._listed_groups().resize_step(group.name, sizing)

    async def remove_node(self, group: Group, node: Object) -> Step:
        """Raise CloudError, since Nebius has no call that ends a chosen node."""
        message = (
            f"Nebius cannot remove a chosen node: it picks one itself as node group {group.name} shrinks."
        )
        raise CloudError(Reason.INVALID_CONFIGURATION, message, Remedy.TERMINAL)

    async def delete_group(self, group: Group) -> Step:
        """Return the step that deletes the group. `observe` then removes a GPU cluster that only it used."""
        return self._listed_groups().delete_step(group.name)

    async def volume_steps(self, volumes: Sequence[Object]) -> Sequence[Step]:
        """Return the steps that record the volumes' reclaim policies on their disks."""
        return await self._disks.record(volumes)

    def drop_cached_reads(self) -> None:
        """Drop the groups' messages, which would be most of the cluster's memory."""
        if self._groups:
            self._groups.drop_messages()

    async def teardown(self) -> Sequence[Step]:
        """Return what is left to delete: groups, the cluster, what it leaves, and then the network."""
        await self._refresh_project(audit=True)
        cluster, groups = self._control_plane.handle, await self._list_groups()
        steps = [groups.delete_step(group.metadata.name) for group in groups.ours] if groups else []
        after_groups = "the node groups" if steps else ""
        if cluster.resource:
            steps += await self._cluster_steps(after_groups, groups.foreign_ids if groups else ())
            before_network = str(cluster)
        else:
            steps += await self._garbage.sweep_addresses()
            before_network = "the load balancers' addresses" if steps else ""
            steps += await self._disks.sweep()
        steps += self._gpu_clusters.delete_steps(after=after_groups)
        if self._filesystem.handle.resource:
            steps.append(self._filesystem.delete_step(after=after_groups))
        return steps + await self._network.teardown(after=before_network)

    async def close(self) -> None:
        """Release the credentials' session."""
        await self._release()

    async def _cluster_steps(self, after_groups: str, foreign_groups: Sequence[str]) -> list[Step]:
        cluster = self._control_plane.handle
        # Deleting a cluster would take other people's groups with it.
        if after_groups or foreign_groups:
            return [cluster.delete_step(after=after_groups, blockers=foreign_groups)]
        tagging = await self._garbage.tag(cluster.id)
        step = cluster.delete_step(after="labelling what it leaves" if tagging.steps else "")
        if tagging.retained_disk_ids and not step.detail:
            disks = f"the disks of its retained volumes stay: {', '.join(tagging.retained_disk_ids)}"
            step = replace(step, detail=disks, leaves=f"The cluster is being deleted, but {disks}.")
        return [*tagging.steps, step]

    def _labels(self, plan: ClusterPlan) -> dict[str, str]:
        return user_labels(plan.spec.tags) | self._owner.tags

    async def _refresh_project(self, *, audit: bool) -> None:
        parts = (self._control_plane.handle, self._filesystem.handle, self._gpu_clusters)
        await gather_all(part.refresh(audit=audit) for part in parts)

    async def _list_groups(self) -> NodeGroups | None:
        cluster = self._control_plane.handle
        if self._groups and self._groups.cluster_id != cluster.id:
            self._groups = None
        if not cluster.resource:
            return None
        groups = self._groups or NodeGroups(
            self._project, self._owner, cluster.id, self._control_plane.subnet_id
        )
        try:
            await groups.refresh()
        except NebiusError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            await cluster.refresh(audit=True)
            if cluster.usable:
                raise
            self._groups = None
        else:
            self._groups = groups
        return self._groups

    def _listed_groups(self) -> NodeGroups:
        if self._groups is None:
            raise CloudError(Reason.CLOUD_ERROR, "The cluster's node groups are not known yet.", Remedy.WAIT)
        return self._groups

    async def _new_group_step(self, groups: NodeGroups, plan: GroupPlan, cluster: ClusterPlan) -> Step:
        """Return the next step towards a new group.

        The filesystem and the GPU cluster come first, since attaching either later would replace every node.
        """
        filesystem, labels, gpu_cluster_id = self._filesystem.handle, self._labels(cluster), ""
        if not filesystem.usable:
            _raise(self._filesystem.problem)
            return _waiting(plan, None, str(filesystem))
        if fabric := plan.hardware.infiniband_fabric:
            gpu_cluster = await self._gpu_clusters.on_fabric(fabric)
            _raise(gpu_cluster.conflict)
            if not gpu_cluster.usable:
                return gpu_cluster.create_step(compute.GpuClusterSpec(infiniband_fabric=fabric), labels)
            gpu_cluster_id = gpu_cluster.id
        plane = self._control_plane
        context = TemplateContext(
            subnet_id=plane.subnet_id,
            filesystem_id=filesystem.id,
            gpu_cluster_id=gpu_cluster_id,
            dra=cluster.spec.stack.gpu_allocation == "DRA",
            service_account_id=self._node_account,
            instance_labels={**cluster.spec.tags, **self._owner.tags},
        )
        return groups.create_step(plan, build_template(plan, context), plane.version, labels)


def _waiting(plan: GroupPlan, group: Group | None, cause: str) -> Step:
    return Step(Verb.UPDATE if group else Verb.CREATE, NODE_GROUP.name, plan.name, detail=f"after {cause}")


def _raise(problem: Problem | None) -> None:
    if problem:
        raise CloudError(problem.reason, problem.message, problem.remedy)
