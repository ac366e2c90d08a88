"""One InferenceCluster on EKS, and the order in which its resources depend on each other."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from inference_operator.api.cluster_source import EKSCluster
from inference_operator.clouds.common.concurrency import gather_all
from inference_operator.clouds.contract.errors import CloudError, Problem, Reason, Remedy
from inference_operator.clouds.contract.plan import ClusterPlan, GroupPlan, Hardware, Sizing
from inference_operator.clouds.contract.provider import Identity
from inference_operator.clouds.contract.state import ClusterState, Group, Mounts, Offer, Part, Step, Verb
from inference_operator.clouds.eks import needs
from inference_operator.clouds.eks.client.errors import as_error
from inference_operator.clouds.eks.client.tokens import cluster_tokens
from inference_operator.clouds.eks.control_plane import add_ons
from inference_operator.clouds.eks.control_plane.reconciler import private_clients
from inference_operator.clouds.eks.garbage import teardown
from inference_operator.clouds.eks.network.security_groups import API, EFA, EFS
from inference_operator.clouds.eks.network.user_network import best_connected, no_egress_error, route_note
from inference_operator.clouds.eks.network.vpc import Subnet
from inference_operator.clouds.eks.node_groups import machines
from inference_operator.clouds.eks.node_groups.catalog import Catalog
from inference_operator.clouds.eks.node_groups.group_config import with_accelerator_label
from inference_operator.clouds.eks.node_groups.reconciler import Prerequisites
from inference_operator.clouds.eks.resources import Resources
from inference_operator.clouds.eks.scope import Scope
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds
from inference_operator.kube.versions import numbers

if TYPE_CHECKING:
    from mypy_boto3_eks.type_defs import ClusterTypeDef

# A security group takes 60 rules, and new ones are added before the old ones go.
_MAX_MOUNT_ADDRESSES = 50


class Cluster:
    """Implements `CloudCluster` and `Infrastructure`."""

    def __init__(
        self,
        scope: Scope,
        catalog: Catalog,
        spec: EKSCluster,
        identity: Identity,
        held: AsyncExitStack,
    ) -> None:
        self.identity = identity
        self._scope = scope
        self._catalog = catalog
        self._spec = spec
        self._held = held
        self._tokens = cluster_tokens(scope.aws.connection, lambda: scope.cluster_name, scope.clock)
        self._resources = Resources(scope, catalog, spec.network, identity.principal)
        self._observed = False
        self._claims_devices = True
        self._has_ready_node = False
        self._cache_problem: Problem | None = None
        # The creation time of the cluster whose add-ons were read. It tells when one is created again.
        self._inside_of: object = None

    @property
    def infrastructure(self) -> Self:
        """Return the cloud resources behind the cluster."""
        return self

    async def volume_steps(self, volumes: Sequence[Object]) -> Sequence[Step]:
        """Return the steps that the cluster's PersistentVolumes call for."""
        return await self._resources.file_system.volume_steps(volumes)

    async def observe(self, plan: ClusterPlan, *, audit: bool) -> ClusterState:
        """Read everything but the node groups, and propose the steps towards the plan."""
        self._adopt(plan)
        await self._read(audit)
        plane = self._resources.control_plane
        live = plane.live
        not_offered = await plane.version_problem(self._spec.kubernetes_version or plan.version, plan.version)
        problem = plane.problem or self._foundation_problem() or not_offered or self._egress_problem()
        version = live["version"] if live and not_offered else plan.version
        return ClusterState(
            name=self._scope.cluster_name,
            endpoint=plane.endpoint(self._tokens),
            version=live["version"] if live else "",
            accepts_groups=self._accepts_groups(),
            upgrading=self._is_upgrading(version),
            # Nothing is built, and billed, for a cluster that cannot be created.
            steps=self._steps(plan, version) if live or not problem else (),
            problem=problem,
            cache_problem=self._storage_problem(),
            admit_mounts=self._admit_mounts if self._resources.file_system.admits_anonymous else None,
        )

    def needs(self, plan: ClusterPlan) -> ClusterNeeds:
        """Return the autoscaler, drivers, StorageClass and load balancer settings for the stack."""
        resources, scope = self._resources, self._scope
        live = resources.control_plane.live
        components = [
            needs.autoscaler(scope.cluster_name, scope.aws.region, live["version"] if live else plan.version)
        ]
        if needs.has_efa(plan.spec):
            components.append(needs.efa_driver(plan.spec))
        identities = (resources.autoscaler_identity, resources.efs_identity)
        node_network = resources.user_network.node_network if resources.user_network else None
        tags = {**plan.spec.tags, **scope.owner.tags}
        file_system, storage_class = resources.file_system, None
        if file_system.id:
            # Permissions that do not cover the file system's policy may not cover mounts with IAM either.
            storage_class = needs.storage_class(file_system.id, with_iam=not file_system.policy_problem)
        return ClusterNeeds(
            components=tuple(components),
            storage_class=storage_class,
            cache_deployments=(needs.EFS_CONTROLLER,),
            injected_credentials=tuple(
                needs.injected_credentials(each.service_account) for each in identities if each.exists
            ),
            internal_load_balancer=needs.internal_load_balancer(
                tags,
                [subnet.id for subnet in node_network.one_subnet_per_zone()] if node_network else (),
            ),
            internal_source_ranges=needs.PRESERVE_CLIENT_IP,
            public_load_balancer=needs.public_load_balancer(tags),
            # Under the Local policy, a stopping proxy's node turns unhealthy, and the NLB resets its streams.
            local_traffic_policy=False,
            target_nodes_annotation=needs.TARGET_NODES_ANNOTATION,
            network_cidrs=resources.network.node_network.ranges if resources.network.node_network else (),
        )

    async def access_denied(self) -> Step | None:
        """Drop the refused token, and return the step that restores our access entry, if it is lost."""
        self._tokens.invalidate()
        return (
            await self._resources.access.restore_access() if self._resources.control_plane.serving else None
        )

    async def offer(self, hardware: Hardware) -> Offer:
        """Return what EC2 says of this hardware, with a note on subnets that may lack egress."""
        resolved = await self._resolve(hardware)
        if isinstance(resolved, Problem):
            return Offer(problem=resolved)
        routes = route_note(self._subnets_for(resolved), has_ready_node=self._has_ready_node)
        return replace(resolved.offer, note=f"{resolved.offer.note} {routes}".strip())

    async def groups(self, *, audit: bool) -> Sequence[Group]:
        """Return the cluster's node groups that have our tags."""
        plane, groups = self._resources.control_plane, self._resources.node_groups
        if not self._observed:
            await plane.read(audit)
        return await groups.report(audit) if plane.serving else []

    async def group_step(self, plan: GroupPlan, group: Group | None) -> Step | None:
        """Return the next step that creates the group or brings it to the plan."""
        groups = self._resources.node_groups
        plan = plan if self._claims_devices else with_accelerator_label(plan)
        if group and (withdrawal := groups.withdrawal_step(group, plan.sizing)):
            return withdrawal
        if group and not plan.hardware.capacity_block:
            return groups.get(group.name).plan_step(plan, group)
        resolved = await self._resolve(plan.hardware)
        if group:
            # EKS empties a group when its Capacity Block ends, and it must not be grown again.
            return None if isinstance(resolved, Problem) else groups.get(group.name).plan_step(plan, group)
        if isinstance(resolved, Problem):
            raise as_error(resolved)
        subnets = best_connected(self._subnets_for(resolved))
        if problem := no_egress_error([subnet for subnet in subnets if subnet.has_no_egress]):
            raise as_error(problem)
        # Where routes leave it open whether nodes can join, the system pool tries first, as it costs less.
        in_doubt = any(subnet.egress_problem for subnet in subnets) and not self._has_ready_node
        if in_doubt and plan.hardware.provisioning:
            return Step(Verb.CREATE, "node group", plan.name, detail="waiting for a system node to join")
        return groups.create_step(plan, resolved, self._prerequisites(plan.hardware, subnets))

    async def resize_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Return the step that brings an outgoing group to this sizing."""
        groups = self._resources.node_groups
        return groups.withdrawal_step(group, sizing) or groups.get(group.name).resize_step(group, sizing)

    async def remove_node(self, group: Group, node: Object) -> Step:
        """Return the next step that terminates this node's instance and shrinks its group."""
        # aws:///us-east-1a/i-0123456789abcdef0
        instance_id = node.get("spec", {}).get("providerID", "").rpartition("/")[2]
        if not instance_id:
            return Step(Verb.DELETE, "node", node["metadata"]["name"], detail="waiting for its providerID")
        return self._resources.node_groups.remove_instance_step(group, instance_id)

    async def delete_group(self, group: Group) -> Step:
        """Return the step that deletes the group. Its launch template goes in a later reconcile."""
        return self._resources.node_groups.get(group.name).delete_step()

    def drop_cached_reads(self) -> None:
        """Keep everything, since each listing that is kept saves calls."""

    async def teardown(self) -> Sequence[Step]:
        """Return what is left to delete."""
        return await teardown.remaining(self._scope, self._resources, self._spec.network.id)

    async def close(self) -> None:
        """Release the cluster's session."""
        await self._tokens.close()
        await self._held.aclose()

    def _adopt(self, plan: ClusterPlan) -> None:
        """Keep the parts of the plan that later calls about node groups need."""
        self._spec = plan.spec.cluster.eks or self._spec
        self._scope.user_tags = plan.spec.tags
        self._claims_devices = plan.spec.stack.gpu_allocation == "DRA"
        self._has_ready_node = plan.has_ready_node

    async def _read(self, audit: bool) -> None:
        resources = self._resources
        reads = [resources.read_foundations(audit), self._read_file_system(audit)]
        await gather_all(reads + ([resources.user_network.read(audit)] if resources.user_network else []))
        self._observed = True
        if serving := resources.control_plane.serving:
            await self._read_inside(serving, audit)
        else:
            resources.node_groups.forget()
        # While the user's routes hold up the cluster's creation, they are read on every reconcile.
        if resources.user_network and self._egress_problem() and not resources.control_plane.live:
            resources.user_network.expire()

    def _steps(self, plan: ClusterPlan, version: str) -> tuple[Step, ...]:
        inside = self._inside_steps(plan) if self._resources.control_plane.serving else []
        return (*self._foundation_steps(plan), *self._control_plane_steps(version), *inside)

    def _is_upgrading(self, version: str) -> bool:
        plane = self._resources.control_plane
        if (serving := plane.serving) is None:
            return False
        is_behind = numbers(version) > numbers(serving["version"])
        return plane.upgrading or is_behind or any(each.behind for each in self._resources.add_ons)

    def _egress_problem(self) -> Problem | None:
        network = self._resources.user_network
        return network.egress_error if network else None

    def _storage_problem(self) -> Problem | None:
        file_system = self._resources.file_system
        # A file system that was seen before works on, whether or not it can be read now.
        unreadable = None if file_system.id else self._cache_problem
        return file_system.problem or file_system.policy_problem or unreadable

    async def _read_file_system(self, audit: bool) -> None:
        """Read the file system. A failure concerns only the cache, so it is recorded and not raised."""
        try:
            await self._resources.file_system.read(audit)
            await self._resources.file_system.read_policy(audit)
            self._cache_problem = None
        except CloudError as error:
            self._cache_problem = error.problem

    async def _read_inside(self, cluster: ClusterTypeDef, audit: bool) -> None:
        resources = self._resources
        groups = resources.node_groups
        if self._inside_of is None:
            # The groups must be known before a launch template can be judged to be garbage.
            await groups.read(fresh=False)
        node_role = resources.roles.node.live if groups.has_active_group else None
        fresh = audit or self._inside_of != cluster["createdAt"]
        await gather_all(
            [
                resources.access.read(fresh, self._spec.admin_principals, node_role),
                resources.instances.read(fresh, groups.instances_with_old_tags),
                resources.autoscaler_identity.listing.read(fresh),
                resources.efs_identity.listing.read(fresh),
                *(add_on.read(fresh, cluster["version"]) for add_on in resources.add_ons),
            ]
        )
        self._inside_of = cluster["createdAt"]

    def _foundation_problem(self) -> Problem | None:
        resources = self._resources
        conflicts = (role.conflict for role in resources.roles.all)
        return next(filter(None, conflicts), None) or resources.network.problem or self._lost_network()

    def _lost_network(self) -> Problem | None:
        resources = self._resources
        cluster = resources.control_plane.serving
        if cluster is None or resources.user_network or resources.own_network.vpc:
            return None
        vpc_id = cluster["resourcesVpcConfig"]["vpcId"]
        tags = ", ".join(f"{key}={value}" for key, value in self._scope.owner.tags.items())
        message = f"The cluster's VPC {vpc_id} has lost its tags, so it is left alone. Put back {tags}."
        return Problem(Reason.NAME_CONFLICT, message, Remedy.TERMINAL)

    def _foundation_steps(self, plan: ClusterPlan) -> list[Step]:
        resources = self._resources
        steps = resources.roles.steps()
        if not self._lost_network():
            steps += resources.network.steps()
        node_network, vpc = resources.network.node_network, resources.own_network.vpc
        if vpc and vpc["State"] == "available":
            steps += resources.gateways.steps(vpc["VpcId"]) + resources.routes.steps(vpc["VpcId"])
            steps += self._security_group_steps(plan, vpc["VpcId"], [vpc["CidrBlock"]])
        elif node_network:
            steps += self._security_group_steps(plan, node_network.vpc_id, node_network.ranges)
        elif not (resources.user_network or self._lost_network()):
            kinds = ("subnets", "internet gateway", "NAT gateway", "route tables", "security groups")
            steps += [
                Step(Verb.CREATE, kind, self._scope.name, detail="waiting for the VPC") for kind in kinds
            ]
        if self._cache_problem:
            steps.append(
                Step(
                    Verb.UPDATE,
                    "EFS file system",
                    self._scope.name,
                    part=Part.CACHE,
                    detail=self._cache_problem.message,
                )
            )
        else:
            steps += resources.file_system.steps(node_network, resources.security_groups.id_of(EFS))
        return steps

    def _security_group_steps(self, plan: ClusterPlan, vpc_id: str, node_ranges: Sequence[str]) -> list[Step]:
        groups = self._resources.security_groups
        clients = private_clients(self._spec.api_server, self._scope.settings.egress_cidrs, node_ranges)
        # Pods share the nodes' ranges, so those are admitted only when every mount has to sign in.
        mounting = node_ranges if self._resources.file_system.admits_anonymous is False else None
        steps = groups.steps(API, vpc_id, clients) + groups.steps(EFS, vpc_id, mounting)
        return steps + (groups.steps(EFA, vpc_id) if needs.has_efa(plan.spec) or groups.id_of(EFA) else [])

    def _admit_mounts(self, mounts: Mounts) -> list[Step]:
        """Return the steps that open the file system to the nodes' own addresses, and to no pod's."""
        resources = self._resources
        steps = resources.file_system.renewal_steps(mounts.renewed)
        network, groups = resources.network.node_network, resources.security_groups
        if not (network and mounts.addresses and groups.id_of(EFS)):
            return steps
        fits = len(mounts.addresses) <= _MAX_MOUNT_ADDRESSES
        sources = [f"{address}/32" for address in mounts.addresses] if fits else network.ranges
        return steps + groups.steps(EFS, network.vpc_id, sources)

    def _control_plane_steps(self, version: str) -> list[Step]:
        resources, plane = self._resources, self._resources.control_plane
        if plane.live:
            return plane.steps(plane.live, version, self._spec.api_server)
        role_arn, group_id = resources.roles.control_plane_arn, resources.security_groups.id_of(API)
        return [
            plane.create_step(
                version, self._spec.api_server, role_arn, resources.network.node_network, group_id
            ),
            *(
                each.listing.waiting(Verb.CREATE, each.name, "waiting for the cluster")
                for each in resources.add_ons
            ),
        ]

    def _inside_steps(self, plan: ClusterPlan) -> list[Step]:
        resources = self._resources
        steps = (
            resources.access.steps() + resources.instances.steps() + resources.node_groups.template_steps()
        )
        steps += resources.autoscaler_identity.steps() + resources.efs_identity.steps()
        for add_on in resources.add_ons:
            after = None
            if add_on.name not in add_ons.NODE_AGENTS and not plan.has_ready_node:
                after = "a Ready node"
            elif add_on.name == add_ons.EFS_DRIVER and not resources.efs_identity.exists:
                after = "its Pod Identity association"
            values = add_ons.configuration(
                add_on.name, plan, mounts_with_iam=not resources.file_system.policy_problem
            )
            steps += add_on.steps(values, after=after)
        return steps

    def _accepts_groups(self) -> bool:
        """Return whether groups can be created. Once one exists, it can be changed whatever else is amiss."""
        resources = self._resources
        return bool(resources.control_plane.serving and (resources.node_groups.ours or self._can_launch()))

    def _can_launch(self) -> bool:
        resources = self._resources
        online = resources.user_network is not None or resources.routes.reach_the_internet
        return bool(online and resources.network.node_network and resources.roles.node.ready_arn)

    def _subnets_for(self, launchable: machines.Launchable) -> list[Subnet]:
        node_network = self._resources.network.node_network
        return node_network.subnets_in(launchable.zones) if node_network else []

    def _prerequisites(self, hardware: Hardware, subnets: Sequence[Subnet]) -> Prerequisites | None:
        resources, plane = self._resources, self._resources.control_plane
        cluster, role_arn = plane.serving, resources.roles.node.ready_arn
        # A group that is created during an upgrade would start a version behind.
        if not (cluster and subnets and role_arn and self._can_launch()) or plane.upgrading:
            return None
        cluster_group = cluster["resourcesVpcConfig"]["clusterSecurityGroupId"]
        if hardware.fabric != "EFA":
            return Prerequisites(subnets, role_arn, (cluster_group,))
        efa_group = resources.security_groups.id_of(EFA)
        return Prerequisites(subnets, role_arn, (cluster_group, efa_group)) if efa_group else None

    async def _resolve(self, hardware: Hardware) -> machines.Launchable | Problem:
        network = self._resources.network
        zones = await network.zones()
        if network.problem:
            return network.problem
        return await machines.resolve(
            self._catalog, hardware, zones, reservation_age=self._scope.settings.poll_seconds / 2
        )
