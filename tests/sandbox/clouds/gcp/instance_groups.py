"""Managed instance groups: one for each zone of a node pool. They launch its machines, and keep trying."""

import asyncio
import re
import secrets
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tests.sandbox.clouds.gcp import racks, validation
from tests.sandbox.clouds.gcp.catalog import region_of
from tests.sandbox.clouds.gcp.compute import BASE, OperationError, start_operation
from tests.sandbox.clouds.gcp.errors import not_found, require
from tests.sandbox.clouds.gcp.project import CLOUD, timestamp
from tests.sandbox.clouds.gcp.rest import Request, aggregated_page, page, route

if TYPE_CHECKING:
    from tests.sandbox.clouds.gcp.node_pool import NodePool

GROUP = BASE + "/zones/{zone}/instanceGroupManagers/{name}"
_UPDATE = "compute.instanceGroupManagers.update"
_GET = "compute.instanceGroupManagers.get"


@dataclass
class Instance:
    name: str
    action: str = "CREATING"
    created: float | None = None
    error: dict | None = None
    launch: asyncio.Task | None = None


class InstanceGroup:
    def __init__(self, pool: "NodePool", zone: str):
        self.pool, self.zone, self.project = pool, zone, pool.project
        self.base_name = f"gke-{pool.cluster.message.name[:16]}-{pool.name[:16]}-{secrets.token_hex(4)}"
        self.name = f"{self.base_name}-grp"
        self.path = f"zones/{zone}/instanceGroupManagers/{self.name}"
        self.instances: dict[str, Instance] = {}
        self.errors: list[dict] = []
        self.project.instance_groups[self.path] = self

    @property
    def wanted(self) -> list[Instance]:
        return [instance for instance in self.instances.values() if instance.action != "DELETING"]

    @property
    def machines(self) -> list[Instance]:
        return [instance for instance in self.instances.values() if instance.created]

    def resize(self, size: int) -> None:
        # Google chooses freely which to end. The worst choice is the one that has run longest.
        for instance in self.wanted[: max(0, len(self.wanted) - size)]:
            self.delete(instance)
        for _ in range(size - len(self.wanted)):
            self.create(f"{self.base_name}-{secrets.token_hex(3)}")

    def create(self, name: str) -> None:
        instance = self.instances[name] = Instance(name)
        instance.launch = self.project.spawn(self._launch(instance))

    def delete(self, instance: Instance) -> None:
        if instance.action != "DELETING":
            instance.action = "DELETING"
            instance.launch.cancel()
            self.project.spawn(self._end(instance))

    async def _launch(self, instance: Instance) -> None:
        world = self.project.world
        while failure := self._launch_failure():
            code, words = failure
            instance.error = {"code": code, "message": f"Instance '{instance.name}' creation failed: {words}"}
            details = {"action": "CREATING", "instance": self.instance_link(instance)}
            error = {"error": instance.error, "timestamp": timestamp(), "instanceActionDetails": details}
            self.errors = [error, *self.errors[:29]]
            await asyncio.sleep(max(world.latencies.launch_retry, 0.05))
        instance.created, instance.error, instance.action = time.time(), None, "NONE"
        self._count_in_reservation(1)
        joins = not world.faults.find("no-join", cloud=CLOUD, type=self.pool.machine.name, zone=self.zone)
        await asyncio.sleep(world.latencies.node_boot)
        await self.pool.cluster.serving.wait()
        await self.pool.cluster.workload.add_node(self.pool.node(instance.name, self.zone, joins=joins))

    async def _end(self, instance: Instance) -> None:
        if instance.created:
            await asyncio.sleep(self.project.world.latencies.delete)
            if workload := self.pool.cluster.workload:
                await workload.remove_node(instance.name)
            self._count_in_reservation(-1)
        del self.instances[instance.name]

    def _reservation(self) -> dict | None:
        name = self.pool.reservation_name
        reservation = self.project.resources.get(f"zones/{self.zone}/reservations/{name}")
        return reservation and reservation["specificReservation"]

    def _count_in_reservation(self, change: int) -> None:
        if reserved := self._reservation():
            reserved["inUseCount"] = str(max(0, int(reserved["inUseCount"]) + change))

    def _launch_failure(self) -> tuple[str, str] | None:
        if name := self.pool.reservation_name:
            reserved = self._reservation()
            count = int(reserved["count"]) if reserved else 0
            if reserved and int(reserved["inUseCount"]) < count and racks.finds_a_rack(self, count):
                return None
            words = f"Specified reservation '{name}' does not have available resources for the request."
            return "CONDITION_NOT_MET", words
        faults, machine = self.project.world.faults, self.pool.machine
        facts = {"cloud": CLOUD, "type": machine.name, "zone": self.zone}
        if fault := faults.find("quota", **facts):
            allowed = int(fault.params.get("nodes", 0))
            groups = [g for g in self.project.instance_groups.values() if g.pool.machine is machine]
            if sum(len(g.machines) for g in groups if region_of(g.zone) == region_of(self.zone)) >= allowed:
                metric, each = (
                    (self.pool.gpu.quota, self.pool.gpus) if self.pool.gpu else ("CPUS", machine.cpus)
                )
                limit = f"Limit: {allowed * each:.1f} in region {region_of(self.zone)}."
                return "QUOTA_EXCEEDED", f"Quota '{metric}' exceeded.  {limit}"
        running = sum(len(g.machines) * g.pool.gpus for g in self.project.instance_groups.values())
        if self.pool.gpus and running + self.pool.gpus > (limit := self.project.global_gpu_quota):
            return "QUOTA_EXCEEDED", f"Quota 'GPUS_ALL_REGIONS' exceeded.  Limit: {limit:.1f} globally."
        if faults.find("stockout", **facts):
            zone = f"projects/{self.project.id}/zones/{self.zone}"
            words = f"The zone '{zone}' does not have enough resources available to fulfill the request."
            return "ZONE_RESOURCE_POOL_EXHAUSTED", words
        return None

    def instance_link(self, instance: Instance) -> str:
        return self.project.link(f"zones/{self.zone}/instances/{instance.name}")

    def describe(self) -> dict:
        actions = [instance.action for instance in self.instances.values()]
        return {
            "name": self.name,
            "zone": self.project.link(f"zones/{self.zone}"),
            "selfLink": self.project.link(self.path),
            "baseInstanceName": self.base_name,
            "targetSize": len(self.wanted),
            "currentActions": {
                action: actions.count(action.upper())
                for action in ("none", "creating", "creatingWithoutRetries", "recreating", "deleting")
            },
            "status": {"isStable": set(actions) <= {"NONE"}},
        }


def _group(request: Request, zone: str, name: str) -> InstanceGroup:
    path = f"zones/{zone}/instanceGroupManagers/{name}"
    if path not in request.project.instance_groups:
        raise not_found(f"projects/{request.project.id}/{path}")
    return request.project.instance_groups[path]


@route(
    "GET",
    f"{BASE}/aggregated/instanceGroupManagers",
    "compute.instanceGroupManagers.aggregatedList",
    "compute.instanceGroupManagers.list",
)
def list_groups(request: Request) -> dict:
    groups = request.project.instance_groups.values()
    # Describing thousands of groups only to filter them out would make a large fleet's emulator too slow.
    if by_name := re.fullmatch(r'name eq "([^"]*)"', request.query.get("filter", "")):
        wanted = re.compile(by_name[1])
        groups = [group for group in groups if wanted.fullmatch(group.name)]
    return aggregated_page(request, (group.describe() for group in groups), "instanceGroupManagers")


@route("GET", GROUP, _GET)
def get_group(request: Request, zone: str, name: str) -> dict:
    return _group(request, zone, name).describe()


@route("GET", f"{GROUP}/listErrors", "compute.instanceGroupManagers.listErrors", _GET)
def list_errors(request: Request, zone: str, name: str) -> dict:
    require(not {"filter", "orderBy"} & request.query.keys(), "filter and orderBy are not supported.")
    return page(request, _group(request, zone, name).errors)


@route(
    "POST",
    f"{GROUP}/listManagedInstances",
    "compute.instanceGroupManagers.listManagedInstances",
    _GET,
    write=False,
)
def list_managed_instances(request: Request, zone: str, name: str) -> dict:
    group = _group(request, zone, name)
    managed = [
        {"name": instance.name, "instance": group.instance_link(instance), "currentAction": instance.action}
        # A machine has a status during each attempt to launch it, even one that is about to fail.
        | {"instanceStatus": "RUNNING" if instance.created else "STAGING"}
        | ({"lastAttempt": {"errors": {"errors": [instance.error]}}} if instance.error else {})
        for instance in group.instances.values()
    ]
    return {"managedInstances": managed} if managed else {}


@route("POST", f"{GROUP}/resize", "compute.instanceGroupManagers.resize", _UPDATE)
def resize(request: Request, zone: str, name: str) -> dict:
    group, size = _group(request, zone, name), request.query.get("size", "")
    require(size.isdigit(), f"Invalid value for field 'size': '{size}'.")
    racks.check_size(group.pool, int(size))
    group.resize(int(size))
    return start_operation(
        request.project, "compute.instanceGroupManagers.resize", group.path, 0, lambda: None
    )


@route("POST", f"{GROUP}/createInstances", "compute.instanceGroupManagers.createInstances", _UPDATE)
def create_instances(request: Request, zone: str, name: str) -> dict:
    group, configs = _group(request, zone, name), request.body.get("instances", [])
    require(0 < len(configs) <= 1000, "Required field 'resource.instances' not specified")
    require(
        all(config.keys() == {"name"} for config in configs), "The emulator knows only an instance's name."
    )
    names = [config["name"] for config in configs]
    for each in names:
        validation.name(each, "instances.name", 63)
    unique = len({*names, *group.instances}) == len(names) + len(group.instances)
    require(unique, "An instance with one of these names already exists.")
    racks.check_size(group.pool, len(group.wanted) + len(names))
    for each in names:
        group.create(each)
    return start_operation(
        request.project, "compute.instanceGroupManagers.createInstances", group.path, 0, lambda: None
    )


@route("POST", f"{GROUP}/deleteInstances", "compute.instanceGroupManagers.deleteInstances", _UPDATE)
def delete_instances(request: Request, zone: str, name: str) -> dict:
    group, links = _group(request, zone, name), request.body.get("instances", [])
    require(0 < len(links) <= 1000, "Required field 'resource.instances' not specified")
    members = {request.project.path(group.instance_link(instance)): instance for instance in group.wanted}
    paths = [request.project.path(link) for link in links]
    require(all(path.startswith(f"zones/{zone}/instances/") for path in paths), "The URL is malformed.")
    valid = request.body.get("skipInstancesOnValidationError") or all(path in members for path in paths)
    for path in members.keys() & paths if valid else ():
        group.delete(members[path])

    def finish():
        if not valid:
            raise OperationError("INVALID_USAGE", "An instance is not a member, or is being deleted already.")

    return start_operation(
        request.project, "compute.instanceGroupManagers.deleteInstances", group.path, 0, finish
    )


@route("GET", BASE + "/zones/{zone}/instances", "compute.instances.list")
def list_instances(request: Request, zone: str) -> dict:
    groups = [group for group in request.project.instance_groups.values() if group.zone == zone]
    instances = (
        {"name": instance.name, "status": "RUNNING", "creationTimestamp": timestamp(instance.created)}
        for group in groups
        for instance in group.machines
    )
    return page(request, instances)
