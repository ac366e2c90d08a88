"""What a node group's description means, and what must change to bring it to its plan. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from inference_operator.api.node_pool import Taint
from inference_operator.clouds.contract.errors import Problem, Reason
from inference_operator.clouds.contract.plan import GroupPlan, Sizing
from inference_operator.clouds.contract.state import Group
from inference_operator.clouds.eks.client.errors import launch_problem

if TYPE_CHECKING:
    from mypy_boto3_eks.literals import TaintEffectType
    from mypy_boto3_eks.type_defs import (
        NodegroupScalingConfigTypeDef,
        NodegroupTypeDef,
        TaintTypeDef,
        UpdateLabelsPayloadTypeDef,
        UpdateTaintsPayloadTypeDef,
    )

_EFFECTS: dict[str, TaintEffectType] = {
    "NoSchedule": "NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
}
_LAUNCH_ISSUES = {"AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses"}
_JOIN_ISSUES = {"NodeCreationFailure", "ClusterUnreachable"}
# Something that the group was made from is gone or changed, and a group cannot be pointed at another.
_FATAL_ISSUES = {
    "AutoScalingGroupNotFound",
    "Ec2LaunchTemplateNotFound",
    "Ec2LaunchTemplateVersionMismatch",
    "Ec2SecurityGroupNotFound",
    "Ec2SubnetNotFound",
    "IamInstanceProfileNotFound",
    "IamNodeRoleNotFound",
}


def with_accelerator_label(plan: GroupPlan) -> GroupPlan:
    """Add the label that makes cluster-autoscaler wait for a new node's device plugin.

    It must not be used under DRA, where the autoscaler would wait for ever.
    """
    if plan.hardware.provisioning is None:
        return plan
    gpu = plan.hardware.provisioning.machine.accelerator.type
    return replace(plan, labels={**plan.labels, "k8s.amazonaws.com/accelerator": gpu})


def starting_sizes(plan: GroupPlan) -> NodegroupScalingConfigTypeDef:
    """Return the scaling settings to create a group with.

    A group that is short of machines while it is created fails for good, and one that starts empty and grows
    afterwards keeps trying. Only the system pool's first group takes that risk, because the stack waits for
    it. It takes it for one node, so that a failed group holds no quota that its replacement needs.
    """
    size = 1 if plan.hardware.provisioning is None and plan.mark.serial == 0 else 0
    return {"minSize": size, "desiredSize": size, "maxSize": max(plan.sizing.maximum, 1)}


def scaling_change(group: Group, sizing: Sizing) -> NodegroupScalingConfigTypeDef:
    """Return the scaling settings to send, which are empty if nothing differs.

    EKS refuses bounds that leave the size outside, and a maximum of 0. Otherwise the size is left to the
    autoscaler.
    """
    size = max(sizing.minimum, min(max(group.size, sizing.seed), sizing.maximum))
    maximum = max(sizing.maximum, 1)
    if (group.minimum, group.maximum, group.size) == (sizing.minimum, maximum, size):
        return {}
    change: NodegroupScalingConfigTypeDef = {"minSize": sizing.minimum, "maxSize": maximum}
    if size != group.size:
        change["desiredSize"] = size
    return change


def label_change(live: Mapping[str, str], wanted: Mapping[str, str]) -> UpdateLabelsPayloadTypeDef:
    """Return the labels to add and remove, which are empty if nothing differs."""
    change: UpdateLabelsPayloadTypeDef = {}
    if put := {key: value for key, value in wanted.items() if live.get(key) != value}:
        change["addOrUpdateLabels"] = put
    if remove := sorted(live.keys() - wanted.keys()):
        change["removeLabels"] = remove
    return change


def eks_taints(taints: Sequence[Taint]) -> list[TaintTypeDef]:
    """Return the taints as EKS's calls take them."""
    return [{"key": taint.key, "value": taint.value, "effect": _EFFECTS[taint.effect]} for taint in taints]


def taint_change(live: Sequence[TaintTypeDef], wanted: Sequence[Taint]) -> UpdateTaintsPayloadTypeDef:
    """Return the taints to add and remove.

    A key is never both added and removed in one update, so an old effect goes in the next.
    """
    taints = eks_taints(wanted)
    kept = {(taint["key"], taint["effect"]) for taint in taints}
    put = [taint for taint in taints if taint not in [{"value": "", **other} for other in live]]
    added = {taint["key"] for taint in put}
    change: UpdateTaintsPayloadTypeDef = {}
    if put:
        change["addOrUpdateTaints"] = put
    if remove := [
        each for each in live if (each["key"], each["effect"]) not in kept and each["key"] not in added
    ]:
        change["removeTaints"] = remove
    return change


def newer_image(description: NodegroupTypeDef, current: str | None) -> str | None:
    """Return `current` if it is a later release than the group's. They read like 1.36.2-20261201."""
    own = description.get("releaseVersion", "")
    return current if current and own and current.rpartition("-")[2] > own.rpartition("-")[2] else None


def has_failed(description: NodegroupTypeDef) -> bool:
    """Return whether the group will never take an update again."""
    return description["status"] == "CREATE_FAILED" or bool(_issues(description).keys() & _FATAL_ISSUES)


def failed_launch(description: NodegroupTypeDef) -> Problem | None:
    """Return the launch failure that a group's creation failed with. It explains any failure to join."""
    issues = _issues(description) if description["status"] == "CREATE_FAILED" else {}
    return next((launch_problem(text) for code, text in issues.items() if code in _LAUNCH_ISSUES), None)


def health_problem(description: NodegroupTypeDef) -> Problem | None:
    """Return the group's problem other than a failed launch.

    Launch and join issues stay listed after they have passed, so they count only on a failed group.
    """
    issues = _issues(description)
    if failed_launch(description):
        return None
    for code, text in issues.items():
        if code in _JOIN_ISSUES and description["status"] == "CREATE_FAILED":
            return Problem(Reason.NODES_NOT_JOINING, text)
        if code not in _JOIN_ISSUES | _LAUNCH_ISSUES:
            return launch_problem(text)
    if description["status"] == "CREATE_FAILED":
        return Problem(Reason.CLOUD_ERROR, "EKS could not create the node group, and gave no cause.")
    return None


def _issues(description: NodegroupTypeDef) -> dict[str, str]:
    issues = description.get("health", {}).get("issues", [])
    return {issue["code"]: f"{issue['code']}: {issue.get('message', '')}" for issue in issues}
