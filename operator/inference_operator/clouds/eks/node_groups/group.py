"""One managed node group."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from inference_operator.api.labels import GPU
from inference_operator.clouds.contract.errors import CloudError, Problem, Reason
from inference_operator.clouds.contract.plan import GroupMark, GroupPlan, Sizing
from inference_operator.clouds.contract.state import Group, LaunchFailure, Step, Verb
from inference_operator.clouds.eks.client.listing import Listing
from inference_operator.clouds.eks.control_plane.updates import Updates
from inference_operator.clouds.eks.node_groups import group_config, launch_templates
from inference_operator.clouds.eks.node_groups.scaling import REBALANCE, Launches, ScalingGroup
from inference_operator.clouds.eks.scope import Scope

if TYPE_CHECKING:
    from mypy_boto3_eks.type_defs import NodegroupScalingConfigTypeDef, NodegroupTypeDef

# This tag holds a starting size above the minimum, from the group's creation until EKS has applied it.
SEED_TAG = "modelplane-seed"
RESERVATION_TAG = "modelplane-reservation"

_CHANGING = {"CREATING": Verb.CREATE, "UPDATING": Verb.UPDATE, "DELETING": Verb.DELETE}
_REBALANCE_NOTE = (
    "Auto Scaling may replace nodes to even out their zones, since the operator is denied "
    "autoscaling:SuspendProcesses. Give it the role of permissions/aws.yaml."
)


class NodeGroup:
    """Reads, updates and deletes one managed node group."""

    def __init__(self, scope: Scope, name: str) -> None:
        self.name = name
        self.scaling: ScalingGroup | None = None
        self.just_resized = False
        self._scope = scope
        self._aws = scope.aws
        self._updates = Updates(scope, nodegroupName=name)
        # The sizes that the running update sets are reported in place of reads, which may not show them yet.
        self._pending_sizes: NodegroupScalingConfigTypeDef = {}
        self._seeded = False
        self._suspend_denied = False
        self._delete_accepted = False
        self._delete_failure_raised = False
        self.listing: Listing[NodegroupTypeDef] = Listing(
            "node group",
            scope.lag,
            self._fetch,
            lambda description: description["nodegroupName"],
            lambda description: description["status"] not in _CHANGING and not self._delete_accepted,
        )

    @property
    def live(self) -> NodegroupTypeDef | None:
        """Return the group's description, if it exists and has our tags."""
        description = self.listing.first
        ours = description and self._scope.owns(description) and GroupMark.from_tags(description["tags"])
        return description if ours else None

    @property
    def deleting(self) -> bool:
        """Return whether EKS has accepted its deletion."""
        return bool(self.live and (self._delete_accepted or self.live["status"].startswith("DELET")))

    async def read(self, fresh: bool) -> None:
        """Read the group, or only its update while one runs."""
        if await self._updates.just_ended():
            self._seeded = self._seeded or (
                "desiredSize" in self._pending_sizes and not self._updates.failure
            )
            self.just_resized = "desiredSize" in self._pending_sizes
            self._pending_sizes = {}
            self.listing.expire()
        if fresh or not self._updates.running:
            await self.listing.read(fresh)

    def note_scaling(self, scaling: ScalingGroup | None) -> None:
        """Record its Auto Scaling group. If that changed its bounds or is gone, read the group again."""
        before, self.scaling, self.just_resized = self.scaling, scaling, False
        if before and (not scaling or (before.minimum, before.maximum) != (scaling.minimum, scaling.maximum)):
            self.listing.expire()

    def report(self, current_image: str | None) -> Group | None:
        """Return the group's observed state. `current_image` is the release that a new group gets."""
        live, scaling = self.live, self.scaling
        if live is None or (mark := GroupMark.from_tags(live["tags"])) is None:
            return None
        sizes: NodegroupScalingConfigTypeDef = {**live["scalingConfig"]}
        if scaling:
            # EKS's own copy of the size lags behind the autoscaler's changes.
            sizes["desiredSize"] = scaling.desired
        if live["status"] in ("CREATING", "CREATE_FAILED"):
            # It has yet to reach its seed, and a replacement would start at the size that is reported here.
            sizes["desiredSize"] = max(sizes["desiredSize"], self._seed(live))
        sizes.update(self._pending_sizes)
        launches = scaling.launches if scaling else Launches()
        launch_failure = launches.launch_failure
        if launch_failure is None and (failure := group_config.failed_launch(live)):
            launch_failure = LaunchFailure(failure, live["createdAt"], live["modifiedAt"])
        template_problem = self._template_problem(live)
        return Group(
            name=self.name,
            mark=mark,
            version=live["version"],
            minimum=sizes["minSize"],
            maximum=sizes["maxSize"],
            size=sizes["desiredSize"],
            machines=len(scaling.instances) if scaling else 0,
            autoscaler_name=scaling.name if scaling else "",
            reservation_id=live["tags"].get(RESERVATION_TAG, ""),
            gpu_label=live.get("labels", {}).get(GPU, ""),
            busy=self._updates.running or live["status"] in ("CREATING", "UPDATING"),
            deleting=self.deleting,
            failed=group_config.has_failed(live) or template_problem is not None,
            launch_failure=launch_failure,
            problem=group_config.health_problem(live) or template_problem,
            created_at=live["createdAt"],
            launched_at=launches.succeeded_at,
            newer_image=group_config.newer_image(live, current_image),
            note=_REBALANCE_NOTE if scaling and scaling.rebalances and self._suspend_denied else "",
        )

    def plan_step(self, plan: GroupPlan, group: Group) -> Step | None:
        """Return the next step that brings sizes, labels, taints and tags to the plan."""
        if (live := self.live) is None or group.failed:
            return None
        sizing = replace(plan.sizing, seed=max(plan.sizing.seed, self._seed(live)))
        changes = {
            "scalingConfig": group_config.scaling_change(group, sizing),
            "labels": group_config.label_change(live.get("labels", {}), plan.labels),
            "taints": group_config.taint_change(live.get("taints", []), plan.taints),
        }
        if step := self._update_step({key: change for key, change in changes.items() if change}):
            return step
        # The system pool is left to rebalance, which is what returns it to two zones after a shortage.
        if (
            plan.hardware.provisioning
            and self.scaling
            and self.scaling.rebalances
            and not self._suspend_denied
        ):
            suspend = partial(self._suspend_rebalancing, self.scaling.name)
            return Step(Verb.UPDATE, self.listing.kind, self.name, suspend, detail="no zone rebalancing")
        if SEED_TAG in live["tags"]:
            forget = partial(
                self._aws.call,
                self._aws.eks.untag_resource,
                resourceArn=live["nodegroupArn"],
                tagKeys=[SEED_TAG],
            )
            return self.listing.step(Verb.UPDATE, self.name, forget, "its starting size is set")
        return next(
            iter(self._scope.retag_eks(self.listing, self.name, live["nodegroupArn"], live["tags"])), None
        )

    def resize_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Return the step that brings the group to this sizing, if it differs."""
        change = {} if group.failed else group_config.scaling_change(group, sizing)
        return self._update_step({"scalingConfig": change}) if change else None

    def lower_minimum_step(self, minimum: int) -> Step:
        """Return the step that lowers the minimum, so that an instance can be terminated."""
        return self._update_step({"scalingConfig": {"minSize": minimum}}) or self.waiting()

    def delete_step(self) -> Step:
        """Return the step that deletes the group."""
        live = self.live
        if live is None or self._delete_accepted or live["status"] == "DELETING":
            return self.listing.waiting(Verb.DELETE, self.name)
        return self.listing.step(Verb.DELETE, self.name, self._delete)

    def waiting(self) -> Step:
        """Return the step that waits for the change that EKS is making."""
        verb = _CHANGING.get(self.live["status"] if self.live else "", Verb.UPDATE)
        return self.listing.waiting(verb, self.name, self._updates.detail)

    def _update_step(self, changes: dict[str, Any]) -> Step | None:
        if self.live is None or self._updates.running or self.live["status"] in _CHANGING or self.deleting:
            return self.waiting()
        if not changes:
            return None
        sizes = changes.get("scalingConfig", {})
        words = {"minSize": "minimum", "maxSize": "maximum", "desiredSize": "size"}
        details = [f"{words[key]} {value}" for key, value in sizes.items()]
        details += [key for key in changes if key != "scalingConfig"]
        detail = ", ".join(details)
        return self.listing.step(Verb.UPDATE, self.name, partial(self._update, changes, detail), detail)

    def _seed(self, live: NodegroupTypeDef) -> int:
        seed = live["tags"].get(SEED_TAG, "")
        return int(seed) if seed.isdecimal() and not self._seeded else 0

    def _template_problem(self, live: NodegroupTypeDef) -> Problem | None:
        if (version := live.get("launchTemplate", {}).get("version")) not in (None, launch_templates.VERSION):
            return Problem(
                Reason.CLOUD_ERROR, f"The node group was moved to version {version} of its launch template."
            )
        return None

    async def _fetch(self) -> list[NodegroupTypeDef]:
        aws = self._aws
        reply = await aws.if_exists(
            aws.eks.describe_nodegroup, clusterName=self._scope.cluster_name, nodegroupName=self.name
        )
        if reply is None or reply["nodegroup"]["status"].startswith("DELET"):
            self._delete_accepted = False
        return [reply["nodegroup"]] if reply else []

    async def _update(self, changes: dict[str, Any], detail: str) -> None:
        aws = self._aws
        await self._updates.start(
            detail,
            lambda: aws.call(
                aws.eks.update_nodegroup_config,
                clusterName=self._scope.cluster_name,
                nodegroupName=self.name,
                **changes,
            ),
        )
        self._pending_sizes = changes.get("scalingConfig", {})

    async def _suspend_rebalancing(self, scaling_group: str) -> None:
        """Stop Auto Scaling from ending a node, whatever serves on it, to even out the group's zones."""
        aws = self._aws
        try:
            await aws.call(
                aws.autoscaling.suspend_processes,
                AutoScalingGroupName=scaling_group,
                ScalingProcesses=[REBALANCE],
            )
        except CloudError as error:
            if error.problem.reason is not Reason.PERMISSION_DENIED:
                raise
            # A failed step would block a pool that works, so its message gets a note instead. The call is
            # tried again when the CloudAccount changes or the operator restarts.
            self._suspend_denied = True

    async def _delete(self) -> None:
        # Each failed deletion is raised once, so that it shows and the next try waits out a backoff.
        if self.live and self.live["status"] == "DELETE_FAILED" and not self._delete_failure_raised:
            self._delete_failure_raised = True
            cause = group_config.health_problem(self.live)
            raise CloudError(
                Reason.CLOUD_ERROR,
                f"EKS could not delete the node group {self.name}. {cause.message if cause else ''}",
            )
        self._delete_failure_raised = False
        aws = self._aws
        reply = await aws.if_exists(
            aws.eks.delete_nodegroup, clusterName=self._scope.cluster_name, nodegroupName=self.name
        )
        self._delete_accepted = reply is not None
