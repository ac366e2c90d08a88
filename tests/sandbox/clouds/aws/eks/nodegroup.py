"""The life of a managed node group: its states, health and rollouts."""

import logging
import time
import uuid
from collections import deque
from datetime import timedelta

from tests.sandbox.clouds.aws import switches
from tests.sandbox.clouds.aws.api.operations import Request
from tests.sandbox.clouds.aws.ec2 import capacity
from tests.sandbox.clouds.aws.eks import nodes
from tests.sandbox.clouds.aws.eks.model import Cluster, Resource
from tests.sandbox.clouds.aws.iam import roles
from tests.sandbox.clouds.aws.scaling import launching
from tests.sandbox.clouds.aws.scaling.groups import AutoScalingGroup, Instance, retry_seconds
from tests.sandbox.clouds.aws.scaling.launching import Launch
from tests.sandbox.clouds.aws.state import now
from tests.sandbox.world import Machine

log = logging.getLogger(__name__)

_BLOCK_NOTICE = timedelta(minutes=40)
_NOT_JOINED = "Instances failed to join the kubernetes cluster"


class Nodegroup(Resource):
    def __init__(self, request: Request, cluster: Cluster, fields: dict, launch: Launch, subnets: list):
        self.name, self.cluster, unique = fields["nodegroupName"], cluster, uuid.uuid4()
        super().__init__(request, "nodegroupArn", f"nodegroup/{cluster.name}/{self.name}/{unique}", fields)
        self.nodes: dict[str, Machine] = {}  # by instance id
        self._issues: dict[str, dict] = {}
        self._sizes: deque[tuple[float, int]] = deque(maxlen=20)
        self._sound_size = 0  # the size before the scale-up that is under way
        self._started = False
        group_tags = {
            "eks:cluster-name": cluster.name,
            "eks:nodegroup-name": self.name,
            "k8s.io/cluster-autoscaler/enabled": "true",
            f"k8s.io/cluster-autoscaler/{cluster.name}": "owned",
            f"kubernetes.io/cluster/{cluster.name}": "owned",
        }
        self.group = AutoScalingGroup(
            self.region, f"eks-{self.name}-{unique}", self, launch, subnets, group_tags
        )
        cluster.nodegroups[self.name] = self
        scaling = fields["scalingConfig"]
        self.scale(scaling["minSize"], scaling["maxSize"], scaling["desiredSize"])
        self.cloud.later(self.cloud.latencies.group, self._start)
        self.cloud.later(self.node_timeout(), self._give_up)
        if fields["capacityType"] == "CAPACITY_BLOCK":
            self._await_end_of_block()

    def node_timeout(self) -> float:
        latencies = self.cloud.latencies
        usual = latencies.group + latencies.node_boot + 10 * retry_seconds(self.region)
        return self.cloud.seconds(switches.NODE_TIMEOUT, usual)

    def scale(self, minimum: int, maximum: int, size: int) -> None:
        self.group.minimum, self.group.maximum = minimum, maximum
        self.group.set_size(size)

    def describe(self) -> dict:
        group = self.group
        seen_until = time.monotonic() - self.cloud.seconds(switches.DESIRED_SIZE_LAG)
        size = next((size for when, size in reversed(self._sizes) if when <= seen_until), self._sizes[0][1])
        hidden = self.status == "CREATING" and (
            not self._started or self.cloud.fault(switches.HIDE_SCALING_GROUP)
        )
        issues = [*self._issues.values(), *self._drift()]
        return {
            **self.fields,
            "status": "DEGRADED" if issues and self.status == "ACTIVE" else self.status,
            "scalingConfig": {
                "minSize": group.minimum,
                "maxSize": group.maximum,
                "desiredSize": min(max(size, group.minimum), group.maximum),
            },
            "resources": None if hidden else {"autoScalingGroups": [{"name": group.name}]},
            "health": {"issues": issues},
        }

    def _drift(self) -> list[dict]:
        template, role = self.group.launch.template_id, self.fields["nodeRole"]
        issues = []
        if template and template not in self.region.ec2.launch_templates:
            message = f"The Amazon EC2 Launch Template {template} was not found."
            issues.append(
                {"code": "Ec2LaunchTemplateNotFound", "message": message, "resourceIds": [template]}
            )
        if not roles.find_role(self.region.account, role.rpartition("/")[2]):
            message = "The IAM role of the node group was not found."
            issues.append({"code": "IamNodeRoleNotFound", "message": message, "resourceIds": [role]})
        return issues

    def _note(self, code: str, message: str, resource_ids: list[str] | None = None) -> None:
        self._issues[code] = {
            "code": code,
            "message": message,
            "resourceIds": resource_ids or [self.group.name],
        }

    def template(self) -> Machine:
        launch, zone = self.group.launch, self.group.subnets[0].availability_zone
        return nodes.machine(self.fields, self.region.name, launch, launch.instance_types[0], zone)

    def launched(self, instance: Instance) -> None:
        # Only a launch that works clears the failure of an earlier one.
        if self.status != "CREATE_FAILED":
            self._issues.pop("AsgInstanceLaunchFailures", None)
        self.cloud.later(self.cloud.latencies.node_boot, lambda: self._join(instance))

    def _join(self, instance: Instance) -> None:
        if instance not in self.group.instances:
            return
        obstacle = nodes.obstacle(self.cluster, self.fields["nodeRole"], instance)
        if obstacle and not instance.booted:
            log.info("%s of %s cannot join: %s", instance.id, self.name, obstacle)
        instance.booted = True
        if obstacle:
            self.cloud.later(retry_seconds(self.region), lambda: self._join(instance))
            return
        machine = nodes.machine(
            self.fields, self.region.name, instance.launch, instance.type, instance.zone, instance
        )
        self.nodes[instance.id] = machine

        def joined() -> None:
            instance.joined = True
            self.review()

        self.cluster.workload.send(lambda running: running.add_node(machine), joined)

    def terminated(self, instance: Instance) -> None:
        if machine := self.nodes.pop(instance.id, None):
            self.cluster.workload.send(lambda running: running.remove_node(machine.name))

    def review(self) -> None:
        group = self.group
        if not self._sizes or self._sizes[-1][1] != group.size:
            self._sizes.append((time.monotonic(), group.size))
        if self.status == "CREATING" and self._started and self._is_complete():
            self.status = "ACTIVE"
        if len(group.instances) >= group.size:
            self._sound_size = group.size
        elif group.failure and self.status == "ACTIVE":
            self._note("AsgInstanceLaunchFailures", group.failure)
            fallback = max(self._sound_size, len(group.instances), group.minimum)
            if self.cloud.fault(switches.ROLL_BACK_SCALE_UP) and fallback < group.size:
                group.set_size(fallback)

    def _is_complete(self) -> bool:
        group = self.group
        if self.fields["capacityType"] == "CAPACITY_BLOCK":
            return True  # EKS does not wait for a block's nodes
        return (
            sum(instance.joined for instance in group.instances) >= group.size
            and not self._failed_test_launch()
        )

    def _failed_test_launch(self) -> str | None:
        if self.group.size or not self.cloud.fault(switches.TEST_LAUNCH):
            return None
        launch = self.group.launch
        zones = [subnet.availability_zone for subnet in self.group.subnets]
        refusals = [launching.refusal(self.region, launch, launch.instance_types[0], zone) for zone in zones]
        return launching.status_message(self.region, launch, refusals[0]) if all(refusals) else None

    def _start(self) -> None:
        self._started = True
        self.group.start()

    def _stuck_instances(self) -> list[str]:
        return [one.id for one in self.group.instances if one.booted and one.id not in self.nodes]

    def _give_up(self) -> None:
        self.review()
        if self.status != "CREATING":
            return
        failure = self.group.failure or self._failed_test_launch()
        stuck = self._stuck_instances()
        if not failure and not stuck:
            # Nothing is wrong but a busy machine, which must not decide a test.
            self.cloud.later(retry_seconds(self.region), self._give_up)
            return
        if failure:
            self._note("AsgInstanceLaunchFailures", failure)
        self._note("NodeCreationFailure", _NOT_JOINED, stuck or [f"DUMMY_{uuid.uuid4()}"])
        self.status = "CREATE_FAILED"

    def _await_end_of_block(self) -> None:
        """EKS empties the group, once, 40 minutes before its block ends. The end can be moved until then."""
        block = capacity.reservation(self.region, self.group.launch.reservation_id)
        if block is None or "EndDate" not in block or self.group.name not in self.region.scaling_groups:
            return
        if now() < block["EndDate"] - _BLOCK_NOTICE:
            self.cloud.later(retry_seconds(self.region), self._await_end_of_block)
        else:
            self.scale(0, self.group.maximum, 0)

    def roll_out(self, update: dict, launch: Launch, fields: dict) -> None:
        """Replaces the nodes one at a time: a spare first, unless the strategy is MINIMAL."""
        group, previous = self.group, self.group.launch
        spare = int(bool(group.size) and self.fields["updateConfig"].get("updateStrategy") != "MINIMAL")
        group.launch = launch
        self.scale(group.minimum, group.maximum + spare, group.size + spare)

        def finish(code: str | None = None, message: str | None = None) -> None:
            group.launch = previous if code else launch
            if self.status == "UPDATING":
                for instance in [one for one in group.instances if code and not one.joined]:
                    group.terminate(instance)
                self.scale(group.minimum, group.maximum - spare, max(group.size - spare, group.minimum))
            self.end_update(update, code, message)

        def step(deadline: float) -> None:
            stale = [instance for instance in group.instances if instance.launch != launch]
            whole = sum(instance.joined or instance in stale for instance in group.instances) >= group.size
            if self.status != "UPDATING" or self.cloud.fault(switches.UPDATE_FAILS):
                finish("Unknown", "An internal error occurred during the update.")
            elif whole and len(stale) <= spare:
                for instance in stale:
                    group.terminate(instance)  # its place goes with the spare's, before anything fills it
                self.fields.update(fields)
                finish()
            elif whole:
                group.terminate(stale[0])
                self.cloud.later(0, lambda: step(time.monotonic() + self.node_timeout()))
            elif time.monotonic() > deadline and (group.failure or self._stuck_instances()):
                finish(
                    "NodeCreationFailure",
                    "Couldn't proceed with upgrade process as new nodes are not joining node group",
                )
            else:
                self.cloud.later(retry_seconds(self.region) / 2, lambda: step(deadline))

        self.cloud.later(self.cloud.latencies.update, lambda: step(time.monotonic() + self.node_timeout()))

    def delete(self) -> None:
        self.status = "DELETING"
        self.cloud.later(self.cloud.latencies.delete, self._drain)

    def _drain(self) -> None:
        self.scale(0, self.group.maximum, 0)
        self.cluster.workload.once_sent(self._remove)

    def _remove(self) -> None:
        if self.cloud.fault(switches.NODEGROUP_DELETE_FAILS):
            self._note(
                "Ec2SecurityGroupDeletionFailure",
                "A security group of the node group has a dependent object.",
            )
            self.status = "DELETE_FAILED"
            return
        self.scale(0, 0, 0)
        del self.region.scaling_groups[self.group.name]
        del self.cluster.nodegroups[self.name]
        role = self.fields["nodeRole"]
        if not any(other.fields["nodeRole"] == role for other in self.cluster.nodegroups.values()):
            self.cluster.access_entries.pop(role, None)
