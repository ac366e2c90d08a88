"""An Auto Scaling group: it keeps its size, and tries again by itself when EC2 refuses."""

import ipaddress
import itertools
import uuid
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from tests.sandbox.clouds.aws import switches
from tests.sandbox.clouds.aws.ec2 import interfaces, resources
from tests.sandbox.clouds.aws.scaling import launching
from tests.sandbox.clouds.aws.scaling.launching import Launch
from tests.sandbox.clouds.aws.state import Region, new_id, now
from tests.sandbox.world import Machine

_REMEMBERED_ACTIVITIES = 30
_HOST_NUMBERS = itertools.count()
_KEY_FAILURE = (
    "Instance became unhealthy while waiting for instance to be in InService state. Termination Reason: "
    "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"
)


def retry_seconds(region: Region) -> float:
    return max(region.cloud.latencies.launch_retry, 0.1)


@dataclass(eq=False)
class Instance:
    group: "AutoScalingGroup"
    launch: Launch
    type: str
    subnet: object
    address: str
    interface: object
    id: str = field(default_factory=lambda: new_id("i"))
    launched: datetime = field(default_factory=now)
    booted: bool = False
    joined: bool = False

    @property
    def zone(self) -> str:
        return self.subnet.availability_zone

    @property
    def node_name(self) -> str:
        region = self.group.region.name
        domain = "ec2.internal" if region == "us-east-1" else f"{region}.compute.internal"
        return f"ip-{self.address.replace('.', '-')}.{domain}"


class Manager(Protocol):
    """The node group that a scaling group works for."""

    def template(self) -> Machine: ...

    def launched(self, instance: Instance) -> None: ...

    def terminated(self, instance: Instance) -> None: ...

    def review(self) -> None:
        """The group has changed, or has failed to."""


class AutoScalingGroup:
    """Also the `ScalingGroup` that the emulated autoscaler moves."""

    wakes_for_claims = False

    def __init__(
        self, region: Region, name: str, manager: Manager, launch: Launch, subnets: list, tags: dict
    ):
        self.region, self.name, self.launch, self.subnets, self.tags = region, name, launch, subnets, tags
        self.arn = region.arn("autoscaling", f"autoScalingGroup:{uuid.uuid4()}:autoScalingGroupName/{name}")
        self.created = now()
        self.minimum = self.maximum = self.size = 0
        self.instances: list[Instance] = []
        self.activities: deque[dict] = deque(maxlen=_REMEMBERED_ACTIVITIES)  # newest first
        self.failure: str | None = None  # why the group is short
        self.suspended: set[str] = set()
        self._manager = manager
        # Nothing is launched while EKS sets the group up.
        self._attempt_due = True
        region.scaling_groups[name] = self

    @property
    def launch_failing(self) -> bool:
        return self.failure is not None

    @property
    def template(self) -> Machine:
        return self._manager.template()

    def node_names(self) -> list[str]:
        return [instance.node_name for instance in list(self.instances)]

    async def resize(self, size: int) -> None:
        await self.region.cloud.run(lambda: self.set_size(min(max(size, self.minimum), self.maximum)))

    async def remove(self, node_name: str) -> None:
        def remove() -> None:
            instance = next((i for i in self.instances if i.node_name == node_name), None)
            if instance and self.size > self.minimum:
                self.terminate(instance, decrement=True)

        await self.region.cloud.run(remove)

    def start(self) -> None:
        """Begin to launch instances."""
        self._attempt()

    def set_size(self, size: int) -> None:
        self.size = size
        while len(self.instances) > size:
            # The default policy: the fullest zone, then the oldest instance. Pods play no part.
            crowding = Counter(instance.zone for instance in self.instances)
            self._end(max(self.instances, key=lambda instance: crowding[instance.zone]))
        if len(self.instances) == size:
            self.failure = None
        self._attempt_after(0)
        self._manager.review()

    def terminate(self, instance: Instance, decrement: bool = False) -> dict:
        activity = self._end(instance)
        self.set_size(self.size - decrement)
        return activity

    def _end(self, instance: Instance) -> dict:
        self.instances.remove(instance)
        del self.region.instances[instance.id]
        self.region.ec2.tags.pop(instance.id, None)
        interfaces.release(self.region, [instance.interface])
        self._manager.terminated(instance)
        return self._record(f"Terminating EC2 instance: {instance.id}")

    def _attempt_after(self, seconds: float) -> None:
        if (len(self.instances) < self.size or self._zones_to_fill()) and not self._attempt_due:
            self._attempt_due = True
            self.region.cloud.later(seconds, self._attempt)

    def _attempt(self) -> None:
        self._attempt_due = False
        while len(self.instances) < self.size and self._launch_one():
            pass
        self._rebalance()
        self._attempt_after(retry_seconds(self.region))
        self._manager.review()

    def _zones_to_fill(self) -> list:
        """Return the subnets whose zones have two instances fewer than another, while AZRebalance is on."""
        crowding = Counter(instance.zone for instance in self.instances)
        if "AZRebalance" in self.suspended or len(self.instances) != self.size:
            return []
        fullest = max(crowding.values(), default=0)
        return [subnet for subnet in self.subnets if crowding[subnet.availability_zone] < fullest - 1]

    def _rebalance(self) -> None:
        """Launch in an emptier zone and end an instance of the fullest, whatever runs on it."""
        for subnet in self._zones_to_fill():
            instance_type = self.launch.instance_types[0]
            refused = launching.refusal(self.region, self.launch, instance_type, subnet.availability_zone)
            if not (refused or self._lost_part(subnet)):
                self._start(subnet, instance_type)
                self.set_size(self.size)
                return

    def _launch_one(self) -> bool:
        crowding = Counter(instance.zone for instance in self.instances)
        subnets = sorted(self.subnets, key=lambda subnet: crowding[subnet.availability_zone])
        for subnet, instance_type in itertools.product(subnets, self.launch.instance_types):
            zone = subnet.availability_zone
            refused = self._lost_part(subnet) or launching.refusal(
                self.region, self.launch, instance_type, zone
            )
            if refused is None and self.region.cloud.fault(switches.UNUSABLE_DISK_KEY):
                self.failure = _KEY_FAILURE
                description = f"Launching a new EC2 instance: {new_id('i')}.  Status Reason: {_KEY_FAILURE}"
                self._record(description, _KEY_FAILURE, subnet)["StatusCode"] = "Cancelled"
                return False
            if refused is None:
                self.failure = None
                self._start(subnet, instance_type)
                return True
            message = launching.status_message(self.region, self.launch, refused)
            self._record(f"Launching a new EC2 instance.  Status Reason: {message}", message, subnet)
        self.failure = message
        return False

    def _lost_part(self, subnet) -> launching.Refusal | None:
        parts = [subnet.id, *self.launch.security_groups]
        lost = next(
            (resources.missing(part) for part in parts if not resources.exists(self.region, part)), None
        )
        return lost and launching.Refusal(lost.code, f"{lost.message}.")

    def _start(self, subnet, instance_type: str) -> None:
        network = ipaddress.ip_network(subnet.cidr_block)
        address = str(network[4 + next(_HOST_NUMBERS) % (network.num_addresses - 5)])
        interface = interfaces.attach(self.region, subnet.id, list(self.launch.security_groups), "")
        instance = Instance(self, self.launch, instance_type, subnet, address, interface)
        self.instances.append(instance)
        self.region.instances[instance.id] = instance
        self.region.ec2.tags[instance.id] = {
            **self.launch.tags,
            **self.tags,
            "aws:autoscaling:groupName": self.name,
        }
        self._record(f"Launching a new EC2 instance: {instance.id}", subnet=subnet)
        self._manager.launched(instance)

    def _record(self, description: str, failure: str | None = None, subnet=None) -> dict:
        place = (
            f'"Subnet ID":"{subnet.id}","Availability Zone":"{subnet.availability_zone}"' if subnet else ""
        )
        activity = {
            "ActivityId": str(uuid.uuid4()),
            "AutoScalingGroupName": self.name,
            "AutoScalingGroupARN": self.arn,
            "Description": description,
            "Cause": f"At {now():%Y-%m-%dT%H:%M:%SZ} desired and actual capacity differed.",
            "StartTime": now(),
            "EndTime": now(),
            "StatusCode": "Failed" if failure else "Successful",
            "StatusMessage": failure,
            "Progress": 100,
            "Details": f"{{{place}}}",
        }
        self.activities.appendleft(activity)
        return activity
