"""One InferenceCluster's resources in Google Cloud."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Self, cast

from google.cloud.container_v1 import Cluster

from inference_operator.api.cluster_source import GKECluster
from inference_operator.clouds.contract.errors import CloudError, Reason, Remedy
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import ClusterPlan, GroupPlan, Hardware, Sizing
from inference_operator.clouds.contract.provider import Identity
from inference_operator.clouds.contract.state import ClusterState, Group, Offer, Step, Verb
from inference_operator.clouds.gke.client.api import GoogleApi
from inference_operator.clouds.gke.client.operations import (
    WHOLE_CLUSTER,
    ClusterOperations,
    RestOperations,
    raise_if,
)
from inference_operator.clouds.gke.control_plane.api_server import dns_problem, endpoint_of
from inference_operator.clouds.gke.control_plane.reconciler import KIND, SERVING, GoogleControlPlane
from inference_operator.clouds.gke.garbage.sweep import Sweep
from inference_operator.clouds.gke.network.nat import CloudNat
from inference_operator.clouds.gke.network.vpc import ClusterNetwork, name_conflict
from inference_operator.clouds.gke.node_groups import nvlink
from inference_operator.clouds.gke.node_groups.instance_groups import InstanceGroups
from inference_operator.clouds.gke.node_groups.node_pools import NodeOptions
from inference_operator.clouds.gke.node_groups.observe import GroupReader, PoolGroup
from inference_operator.clouds.gke.node_groups.offers import Offers, machine_type_of
from inference_operator.clouds.gke.node_groups.reconciler import GroupSteps
from inference_operator.clouds.gke.node_groups.workload_policies import WorkloadPolicies
from inference_operator.clouds.gke.storage import filestore
from inference_operator.clouds.gke.storage.volumes import ClusterVolumes
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds
from inference_operator.kube.versions import minor_of

# What every GKE cluster needs, whatever its state.
BASE_NEEDS = ClusterNeeds(
    driver_root="/home/kubernetes/bin/nvidia",
    bundled_device_plugin=True,
    critical_pod_quota=True,
    local_traffic_policy=True,
    internal_load_balancer={
        "networking.gke.io/load-balancer-type": "Internal",
        "networking.gke.io/internal-load-balancer-allow-global-access": "true",
    },
)


class GoogleCluster:
    """The `CloudCluster` for source GKE."""

    def __init__(
        self,
        api: GoogleApi,
        offers: Offers,
        owner: Owner,
        spec: GKECluster,
        node_account: str,
        release: Callable[[], Awaitable[None]],
    ) -> None:
        """`release` gives up this cluster's share of the credentials' session."""
        self.identity = Identity(api.project, api.credentials.principal)
        self._release = release
        self._api = api
        self._offers = offers
        self._owner = owner
        self._spec = spec
        self._node_account = node_account
        self._operations = ClusterOperations(api, owner.name())
        self._writes = RestOperations(api)
        self._network = ClusterNetwork(api, owner, spec.network, self._writes)
        self._nat = CloudNat(api, owner, self._network, self._writes)
        self._volumes = ClusterVolumes(api, owner, RestOperations(api))
        self._control_plane = GoogleControlPlane(api, owner, offers, self._operations)
        self._filestore = filestore.FilestoreService(api, self._writes)
        self._policies = WorkloadPolicies(api, owner, self._writes)
        self._resizes = RestOperations(api)
        machines = InstanceGroups(api)
        self._reader = GroupReader(api, owner, self._operations, machines)
        self._steps = GroupSteps(api, owner, self._reader, machines, self._operations, self._resizes)
        self._nodes: NodeOptions | None = None  # known once `observe` has seen a plan
        self._version = ""
        # A cluster's description holds its pools, so what `observe` read serves the `groups` that follows.
        self._just_read: tuple[float, Cluster | None] | None = None

    @property
    def infrastructure(self) -> Self:
        """The cloud resources behind the cluster, which this object also manages."""
        return self

    async def observe(self, plan: ClusterPlan, *, audit: bool) -> ClusterState:
        """Read the cluster and Filestore's API, and propose the steps towards the plan."""
        self._spec = plan.spec.cluster.gke or self._spec
        nodes = self._nodes = NodeOptions(
            self._node_account,
            private=self._spec.node_egress != "ExternalAddress",
            dra=plan.spec.stack.gpu_allocation == "DRA",
        )
        await self._writes.poll()
        cluster, (cache_steps, cache_problem) = await asyncio.gather(
            self._control_plane.read(), self._filestore.observe(audit=audit)
        )
        self._just_read = (self._api.clock.monotonic(), cluster)
        state = await self._state(plan, cluster, nodes)
        if state.problem and not state.endpoint:
            return state
        steps = [*state.steps, *cache_steps]
        if cluster and state.accepts_groups:
            steps += await self._policies.retire(plan.spec, cluster.node_pools, audit=audit)
            steps += await self._repair_nat(cluster, audit=audit)
        return replace(state, steps=tuple(steps), cache_problem=cache_problem)

    async def _state(self, plan: ClusterPlan, cluster: Cluster | None, nodes: NodeOptions) -> ClusterState:
        name = self._control_plane.name
        if cluster is None:
            steps, problem = await self._control_plane.create(plan, self._network, self._nat, nodes)
            return ClusterState(name, steps=tuple(steps), problem=problem)
        if not self._owner.owns(cluster.resource_labels):
            return ClusterState(name, problem=name_conflict(KIND, name))
        self._version = minor_of(cluster.current_master_version)
        if cluster.status == Cluster.Status.ERROR:
            steps, problem = self._control_plane.recover(cluster)
            endpoint = None if steps else endpoint_of(cluster, self._api.credentials.token)
            return ClusterState(
                name, endpoint, self._version if endpoint else "", steps=tuple(steps), problem=problem
            )
        if cluster.status not in SERVING:
            detail = "the last one is being deleted" if cluster.status == Cluster.Status.STOPPING else ""
            return ClusterState(name, steps=(Step(Verb.CREATE, KIND, name, detail=detail),))
        token = self._api.credentials.token
        no_dns = await dns_problem(cluster, token, self._api.settings.kube_call_seconds)
        settings, settings_problem = self._control_plane.settings(plan, cluster, no_dns)
        upgrade, version_problem = await self._control_plane.upgrade(plan, cluster)
        return ClusterState(
            name,
            endpoint_of(cluster, token, by_ip=no_dns is not None),
            self._version,
            accepts_groups=True,
            upgrading=bool(upgrade) or "UPGRADE_MASTER" in self._operations.kinds(WHOLE_CLUSTER),
            steps=(*settings, *upgrade),
            problem=settings_problem or version_problem,
        )

    async def _repair_nat(self, cluster: Cluster, *, audit: bool) -> list[Step]:
        """Keep our network's NAT gateway for as long as any pool has private nodes."""
        needed = self._network.is_ours and any(
            p.network_config.enable_private_nodes for p in cluster.node_pools
        )
        return (await self._nat.prepare(audit=audit))[0] if needed else []

    def needs(self, plan: ClusterPlan) -> ClusterNeeds:
        """Return the cluster's needs, with a StorageClass once Filestore's API is enabled."""
        if not self._filestore.enabled:
            return BASE_NEEDS
        labels = plan.spec.tags | self._owner.tags
        return replace(
            BASE_NEEDS,
            storage_class=filestore.storage_class(
                self._network, self._api.project, self._spec.filestore_tier, labels
            ),
        )

    async def access_denied(self) -> Step | None:
        """Drop the token. Access comes from IAM roles, which the operator cannot grant itself."""
        self._api.credentials.token.invalidate()
        return None

    async def offer(self, hardware: Hardware) -> Offer:
        """Return whether the region can launch this hardware, and how much of it."""
        self._reader.learn(hardware)
        return (await self._offers.launch_spec(hardware)).offer

    async def groups(self, *, audit: bool) -> Sequence[Group]:
        """Return the node pools that carry our tags."""
        await self._resizes.poll()
        just_read, self._just_read = self._just_read, None
        if just_read and self._api.clock.monotonic() - just_read[0] < self._api.settings.poll_seconds / 2:
            cluster = just_read[1]
        else:
            cluster = await self._control_plane.read()
        ours = cluster if cluster and self._owner.owns(cluster.resource_labels) else None
        return await self._reader.read(ours, audit=audit)

    async def group_step(self, plan: GroupPlan, group: Group | None) -> Step | None:
        """Return the next step that creates the pool or brings it to the plan, if any."""
        if self._nodes is None:
            raise CloudError(Reason.CLOUD_ERROR, "The cluster has not been read yet.", Remedy.WAIT)
        machine_type = machine_type_of(plan.hardware)
        sizing = nvlink.within_a_rack(plan.sizing) if nvlink.takes_a_rack(machine_type) else plan.sizing
        possible = replace(plan, sizing=sizing)
        if group is None:
            return await self._create_group(possible, self._nodes)
        step = self._steps.update(possible, cast(PoolGroup, group), dra=self._nodes.dra)
        if step is None and possible != plan:
            raise nvlink.too_large(machine_type)
        return step

    async def _create_group(self, plan: GroupPlan, nodes: NodeOptions) -> Step:
        """Return the next step towards a new pool: its NAT gateway and its policy come first."""
        launch = await self._offers.launch_spec(plan.hardware)
        raise_if(launch.offer.problem)
        if self._spec.node_egress == "CloudNAT":
            steps, problem = await self._nat.prepare()
            raise_if(problem)
            if steps:
                return steps[0]
        # A reservation that has a policy takes only machines with that same one.
        if nvlink.takes_a_rack(launch.machine_type) and not launch.policy:
            if step := await self._policies.prepare(plan.mark.pool):
                return step
            launch = replace(launch, policy=self._policies.name(plan.mark.pool))
        return self._steps.create(plan, launch, self._version, nodes)

    async def resize_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Return the next step that brings the pool to the sizing, if any."""
        return self._steps.resize(cast(PoolGroup, group), sizing)

    async def remove_node(self, group: Group, node: Object) -> Step:
        """Return the next step that deletes this Node's machine."""
        return await self._steps.remove_node(cast(PoolGroup, group), node)

    async def delete_group(self, group: Group) -> Step:
        """Return the step that deletes the pool."""
        return self._steps.delete(cast(PoolGroup, group))

    async def volume_steps(self, volumes: Sequence[Object]) -> Sequence[Step]:
        """Return the steps that record the volumes' reclaim policies on their disks and instances."""
        return await self._volumes.steps(volumes)

    def drop_cached_reads(self) -> None:
        """Keep the pools as last read, which stand in for those of a zone that fails."""

    async def teardown(self) -> Sequence[Step]:
        """Return what is left to delete: the cluster, and then everything that outlives it."""
        await self._writes.poll()
        cluster = await self._control_plane.read()
        name = self._control_plane.name
        if cluster and self._owner.owns(cluster.resource_labels):
            # The cluster takes its pools along. No other read comes first, as its failure would keep GPUs up.
            step = self._control_plane.delete(cluster)
        elif self._operations.locked(WHOLE_CLUSTER):
            step = Step(Verb.DELETE, KIND, name)
        else:
            sweep = Sweep(self._api, self._owner, self._network, self._nat, self._volumes, self._writes)
            return [*await sweep.steps(), *await self._policies.sweep()]
        return [step, Step(Verb.DELETE, "network", self._network.name)] if self._network.is_ours else [step]

    async def close(self) -> None:
        """Release the credentials' session."""
        await self._release()
