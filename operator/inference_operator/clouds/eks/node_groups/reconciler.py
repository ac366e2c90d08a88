"""All of a cluster's node groups: finding them, creating them, and deleting their launch templates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from inference_operator.clouds.common.concurrency import gather_all
from inference_operator.clouds.contract.errors import CloudError, Reason
from inference_operator.clouds.contract.plan import GroupPlan, Sizing
from inference_operator.clouds.contract.state import Group, Step, Verb
from inference_operator.clouds.eks.client.errors import as_error, name_conflict
from inference_operator.clouds.eks.client.listing import Listing
from inference_operator.clouds.eks.network.vpc import Subnet
from inference_operator.clouds.eks.node_groups import launch_templates
from inference_operator.clouds.eks.node_groups.catalog import Catalog
from inference_operator.clouds.eks.node_groups.group import RESERVATION_TAG, SEED_TAG, NodeGroup
from inference_operator.clouds.eks.node_groups.group_config import eks_taints, starting_sizes
from inference_operator.clouds.eks.node_groups.instances import LAUNCH_TAGS_TAG, launch_tags_digest
from inference_operator.clouds.eks.node_groups.launch_templates import LaunchTemplates, template_data
from inference_operator.clouds.eks.node_groups.machines import Launchable, ami_type
from inference_operator.clouds.eks.node_groups.scaling import ScalingGroups
from inference_operator.clouds.eks.scope import Scope

if TYPE_CHECKING:
    from mypy_boto3_eks.type_defs import NodegroupTypeDef

# A template is garbage once this many reconciles have neither found its group nor asked to create it.
_ROUNDS_UNWANTED = 2


@dataclass(frozen=True)
class Prerequisites:
    """What a new group needs to exist first."""

    subnets: Sequence[Subnet]
    role_arn: str
    security_groups: Sequence[str]


class NodeGroups:
    """The node groups of one cluster, ours and other people's."""

    def __init__(self, scope: Scope, catalog: Catalog) -> None:
        self.templates = LaunchTemplates(scope)
        self._scope = scope
        self._aws = scope.aws
        self._catalog = catalog
        self._scaling = ScalingGroups(scope, catalog)
        self._names: Listing[str] = Listing("node group", scope.lag, self._list, str)
        self._groups: dict[str, NodeGroup] = {}
        self._ended_instances: set[str] = set()
        self._withdrawal_denied = False
        self._round = 0
        self._asked_for_in: dict[str, int] = {}

    @property
    def ours(self) -> list[NodeGroup]:
        """Return the groups that have our tags."""
        return [group for group in self._groups.values() if group.live]

    @property
    def foreign(self) -> list[str]:
        """Return the names of the groups that lack our tags."""
        return [group.name for group in self._groups.values() if group.listing.items and not group.live]

    @property
    def has_active_group(self) -> bool:
        """Return whether a group of ours is past its creation, so EKS has admitted the node role."""
        return any(group.live and group.live["status"] in ("ACTIVE", "DEGRADED") for group in self.ours)

    @property
    def instances_with_old_tags(self) -> frozenset[str]:
        """Return the ids of instances whose launch template has other tags than today's spec."""
        current = launch_tags_digest(self._scope.user_tags)
        return frozenset(
            instance
            for group in self.ours
            if group.live and group.scaling and group.live["tags"].get(LAUNCH_TAGS_TAG) != current
            for instance in group.scaling.instances
        )

    def get(self, name: str) -> NodeGroup:
        """Return the group of this name, whether or not it exists yet."""
        return self._groups.setdefault(name, NodeGroup(self._scope, name))

    def forget(self) -> None:
        """Drop every group, because the cluster is gone."""
        self._groups.clear()
        self._names.expire()

    async def read(self, fresh: bool, *, relist: bool = False) -> None:
        """Read each group. `relist` looks for unknown groups even if there should be none."""
        # Listing stops once an earlier process's groups must have appeared, since we create all later ones.
        for name in await self._names.read(relist or not self._names.complete):
            self.get(name)
        await gather_all(group.read(fresh) for group in list(self._groups.values()))
        for name, group in list(self._groups.items()):
            if not group.listing.items and name in self._names.items:
                self._names.expire()
            elif not group.listing.items and self._is_unwanted(name):
                del self._groups[name]

    async def report(self, fresh: bool) -> list[Group]:
        """Read the groups and their Auto Scaling groups, and return their observed state."""
        await self.read(fresh)
        resized = {group.name for group in self.ours if group.just_resized}
        scaling = await self._scaling.read(fresh, resized) if self.ours else {}
        if scaling.keys() - self._groups.keys():
            self._names.expire()
        for group in self.ours:
            group.note_scaling(scaling.get(group.name))
        self._round += 1
        self._asked_for_in = {
            name: at for name, at in self._asked_for_in.items() if not self._is_unwanted(name)
        }
        return [report for group in self.ours if (report := group.report(await self._current_image(group)))]

    def create_step(
        self, plan: GroupPlan, launchable: Launchable, prerequisites: Prerequisites | None
    ) -> Step:
        """Return the step that creates a group and its launch template."""
        group = self.get(plan.name)
        self._asked_for_in[plan.name] = self._round
        if group.name in self.foreign:
            group.listing.expire()
            raise as_error(name_conflict("node group", plan.name))
        if prerequisites is None or group.live:
            return group.listing.waiting(Verb.CREATE, plan.name, "waiting for the cluster")

        async def create() -> None:
            data = template_data(
                launchable,
                plan.hardware,
                {"Name": plan.name, **self._scope.tags, **plan.mark.tags},
                prerequisites.security_groups,
            )
            template_id = await self.templates.ensure(plan.name, data)
            await group.listing.create(
                plan.name, partial(self._create, plan, launchable, prerequisites, template_id)
            )

        return group.listing.step(Verb.CREATE, plan.name, create)

    def remove_instance_step(self, group: Group, instance_id: str) -> Step:
        """Return the next step that terminates one instance and leaves its group one smaller."""
        node_group = self.get(group.name)
        scaling = node_group.scaling
        if scaling is None or instance_id not in scaling.instances or instance_id in self._ended_instances:
            return Step(Verb.DELETE, "instance", instance_id)
        if group.busy:
            return node_group.waiting()
        # Auto Scaling refuses to shrink a group below its minimum.
        if max(group.minimum, scaling.minimum) >= group.size > 0:
            return node_group.lower_minimum_step(group.size - 1)

        async def end() -> None:
            await self._scaling.end_instance(scaling.name, instance_id)
            self._ended_instances.add(instance_id)

        return Step(Verb.DELETE, "instance", instance_id, end)

    def withdrawal_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Return the next step that takes back the launches above the maximum, if there are any.

        EKS applies a lower size some time later. If a launch succeeded meanwhile, Auto Scaling would end the
        oldest instance, whatever serves on it.
        """
        node_group = self.get(group.name)
        scaling = node_group.scaling
        is_due = not group.failed and 0 < group.machines <= sizing.maximum < group.size
        if scaling is None or not is_due or self._withdrawal_denied:
            return None
        if group.busy:
            return node_group.waiting()
        if max(group.minimum, scaling.minimum) > sizing.maximum:
            return node_group.lower_minimum_step(sizing.minimum)
        withdraw = partial(self._withdraw_launches, scaling.name, sizing.maximum)
        return Step(Verb.UPDATE, "node group", group.name, withdraw, detail=f"size {sizing.maximum}")

    def template_steps(self) -> list[Step]:
        """Return the steps that retag templates, and delete those whose group is gone or never came."""
        steps = []
        for template in self.templates.listing.items:
            name = template["LaunchTemplateName"]
            group = self._groups.get(name)
            if group and group.deleting:
                steps.append(self.templates.delete_step(template, "its node group"))
            elif group and group.live:
                steps += self._scope.retag_ec2(self.templates.listing, template)
            elif name not in self._asked_for_in and name not in self.foreign:
                is_certain = self._is_unwanted(name) and self._names.complete
                steps.append(self.templates.delete_step(template, None if is_certain else "a second look"))
        return steps

    async def _withdraw_launches(self, scaling_group: str, size: int) -> None:
        try:
            await self._scaling.withdraw_launches(scaling_group, size)
        except CloudError as error:
            if error.problem.reason is not Reason.PERMISSION_DENIED:
                raise
            # A policy from before the template lacks autoscaling:SetDesiredCapacity. EKS lowers the size
            # then, since the pool would otherwise go on asking for machines that nobody wants.
            self._withdrawal_denied = True

    async def _current_image(self, group: NodeGroup) -> str | None:
        live = group.live
        return await self._catalog.image_release(live["amiType"], live["version"]) if live else None

    def _is_unwanted(self, name: str) -> bool:
        return self._round - self._asked_for_in.get(name, 0) >= _ROUNDS_UNWANTED

    async def _list(self) -> list[str]:
        pages = await self._aws.pages(self._aws.eks.list_nodegroups, clusterName=self._scope.cluster_name)
        return [name for page in pages for name in page["nodegroups"]]

    async def _create(
        self, plan: GroupPlan, launchable: Launchable, prerequisites: Prerequisites, template_id: str
    ) -> NodegroupTypeDef:
        hardware = plan.hardware
        group_tags = self._scope.tags | plan.mark.tags
        group_tags[LAUNCH_TAGS_TAG] = launch_tags_digest(self._scope.user_tags)
        if plan.sizing.seed > plan.sizing.minimum:
            group_tags[SEED_TAG] = str(plan.sizing.seed)
        optional: dict[str, Any] = {"taints": eks_taints(plan.taints)} if plan.taints else {}
        if hardware.reservation_id:
            group_tags[RESERVATION_TAG] = hardware.reservation_id
        else:
            # A reserved group has its instance type in the template, and EKS takes it in one place only.
            optional["instanceTypes"] = [launchable.info["InstanceType"]]
        reply = await self._aws.call(
            self._aws.eks.create_nodegroup,
            clusterName=self._scope.cluster_name,
            nodegroupName=plan.name,
            nodeRole=prerequisites.role_arn,
            subnets=[subnet.id for subnet in prerequisites.subnets],
            amiType=ami_type(launchable.info),
            capacityType="CAPACITY_BLOCK"
            if hardware.capacity_block
            else "SPOT"
            if hardware.spot
            else "ON_DEMAND",
            launchTemplate={"id": template_id, "version": launch_templates.VERSION},
            scalingConfig=starting_sizes(plan),
            labels=dict(plan.labels),
            tags=group_tags,
            **optional,
        )
        return reply["nodegroup"]
