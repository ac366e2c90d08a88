"""What all Nebius resources share: ids, unique names, paging, resource versions and operations."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import NamedTuple

from nebius.api.nebius.common import v1 as common

from tests.sandbox.clouds.nebius import errors
from tests.sandbox.clouds.nebius.errors import require
from tests.sandbox.clouds.nebius.masks import apply_update, copy_of, same
from tests.sandbox.clouds.nebius.server import CLOUD, Context

logger = logging.getLogger(__name__)

# Far below the real ones, so that a client that does not page is found out.
_DEFAULT_PAGE = 2
_LARGEST_PAGE = 10


def new_id(prefix: str) -> str:
    return f"{prefix}-e00{secrets.token_hex(8)[:15]}"


def page(response_type, items, request):
    require(request.page_size >= 0, "page_size", "must not be negative")
    require(re.fullmatch(r"\d*", request.page_token), "page_token", "malformed page token")
    start = int(request.page_token or 0)
    end = start + min(request.page_size or _DEFAULT_PAGE, _LARGEST_PAGE)
    return response_type(items=items[start:end], next_page_token=str(end) if end < len(items) else "")


class Stages(NamedTuple):
    """What a kind calls the states of its life."""

    creating: str
    ready: str
    deleting: str


class Operations:
    """One at a time for each resource."""

    service = "nebius.common.v1.OperationService"

    def __init__(self):
        self._operations = {}
        self._running = {}
        self._tasks = set()

    def get(self, request, context):
        if request.id not in self._operations:
            raise errors.not_found(request.id)
        return self._operations[request.id]

    def running(self, resource_id: str) -> str | None:
        return self._running[resource_id][0].id if resource_id in self._running else None

    def start(self, resource_id: str, description: str, work: Callable[[], Awaitable[None]]):
        """Start an operation, and abort the one that is running on this resource, if any."""
        if resource_id in self._running:
            earlier, task = self._running[resource_id]
            task.cancel()
            self._finish(earlier, errors.operation_aborted(resource_id, earlier.id))
        operation = common.Operation(
            id=new_id("op"), description=description, resource_id=resource_id, created_at=datetime.now(UTC)
        )
        self._operations[operation.id] = operation
        self._running[resource_id] = operation, self.spawn(self._carry_out(operation, work))
        return operation

    async def wait(self, resource_id: str) -> None:
        if resource_id in self._running:
            await asyncio.wait([self._running[resource_id][1]])

    def spawn(self, coroutine) -> asyncio.Task:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _reap(self, task: asyncio.Task) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            logger.error("The Nebius emulator failed in the background", exc_info=task.exception())

    async def _carry_out(self, operation, work) -> None:
        try:
            await work()
        except errors.ApiError as error:
            self._finish(operation, error)
        else:
            self._finish(operation, None)

    def _finish(self, operation, error: errors.ApiError | None) -> None:
        operation.status = error.status("operations") if error else errors.Status()
        operation.finished_at = datetime.now(UTC)
        del self._running[operation.resource_id]


class Collection:
    """The service of one kind of resource. A subclass names the kind and fills in the hooks at the end."""

    service: str
    prefix: str  # of ids, and the kind in the inventory
    resource_type: type
    list_type: type
    name_pattern = r".{0,1024}"
    unique_in_tenant = False
    requires_spec = True
    states = Stages("CREATING", "READY", "DELETING")

    def __init__(self, cloud):
        self.cloud = cloud
        self.items = {}
        self.defaults = set()  # ids of what the cloud made by itself
        self._hidden_until = {}
        # By id: the parent and the name, which never change. A message's fields are slow to read.
        self._addresses = {}

    @property
    def latencies(self):
        return self.cloud.world.latencies

    def get(self, request, context: Context):
        resource = self.lookup(request.id, context)
        if not self._visible(resource):
            raise errors.not_found(request.id)
        return self.refresh(resource)

    def get_by_name(self, request, context: Context):
        require(request.name, "name")
        for resource in self._children(request.parent_id, context, request.name):
            return self.refresh(resource)
        raise errors.not_found(request.name)

    def list(self, request, context: Context):
        children = self._children(request.parent_id, context)
        return page(self.list_type, [self.refresh(child) for child in children], request)

    def create(self, request, context: Context):
        metadata = request.metadata
        self.check_parent(metadata.parent_id, context)
        require(not metadata.id, "metadata.id", "must be empty")
        require(
            re.fullmatch(self.name_pattern, metadata.name), "metadata.name", f"must match {self.name_pattern}"
        )
        require(request.HasField("spec") or not self.requires_spec, "spec")
        resource = self.resource_type(metadata=metadata, spec=request.spec)
        self.admit(resource, None, context)
        for other in self.items.values():
            if other.metadata.name == metadata.name != "" and self._shares_names(other, metadata.parent_id):
                raise errors.already_exists(metadata.name, other.metadata.id)
        self.check_quota(resource)

        self.add(resource)
        self.set_state(resource, self.states.creating)
        if lag := self.cloud.world.faults.find("read-lag", cloud=CLOUD):
            self._hidden_until[resource.metadata.id] = time.monotonic() + float(lag.params.get("seconds", 2))
        self.accepted(resource)
        return self._start("Create", resource, self.provision)

    def update(self, request, context: Context):
        stored = self.lookup(request.metadata.id, context)
        if request.metadata.resource_version not in (0, stored.metadata.resource_version):
            raise errors.stale_version(stored.metadata.id)
        if self.is_in(stored, self.states.deleting):
            raise errors.bad_state(stored.metadata.id, "the resource is being deleted")
        self._check_turn(stored, "Update")

        wanted = self.resource_type(metadata=stored.metadata, spec=stored.spec)
        sent = copy_of(request)
        # The server keeps these whatever the request and its mask say.
        for name in ("parent_id", "created_at"):
            setattr(sent.metadata, name, getattr(stored.metadata, name))
        apply_update(wanted, _as_resource(self.resource_type, sent), context.reset_mask)
        require(wanted.metadata.name == stored.metadata.name, "metadata.name", "cannot be changed")
        self.admit(wanted, stored, context)

        wanted.metadata.resource_version = stored.metadata.resource_version + (
            not same(wanted.spec, stored.spec)
        )
        wanted.metadata.updated_at = datetime.now(UTC)
        stored.metadata, stored.spec = wanted.metadata, wanted.spec
        self.accepted(stored)
        return self._start("Update", stored, self.reconfigure)

    def delete(self, request, context: Context):
        resource = self.lookup(request.id, context)
        self._check_turn(resource, "Delete")
        if blockers := self.users(resource):
            raise errors.bad_state(request.id, f"{request.id} is in use by {len(blockers)} resources")
        self.set_state(resource, self.states.deleting)
        return self._start("Delete", resource, self.remove)

    def lookup(self, resource_id: str, context: Context, field: str = "id"):
        require(resource_id.startswith(f"{self.prefix}-"), field, f"must be the id of a {self.prefix}")
        if resource_id not in self.items:
            raise errors.not_found(resource_id)
        if self.project_of(self.items[resource_id].metadata.parent_id) != context.caller.project:
            raise errors.denied(resource_id)
        return self.items[resource_id]

    def usable(self, resource_id: str, context: Context, field: str):
        """Return a resource that another one refers to, which must be ready."""
        resource = self.lookup(resource_id, context, field)
        if not self.is_in(resource, self.states.ready):
            raise errors.bad_state(resource_id, f"{resource_id} is not ready")
        return resource

    def add(self, resource, *, default: bool = False):
        """Store a resource as it is, ready for use."""
        resource.metadata.id = resource.metadata.id or new_id(self.prefix)
        resource.metadata.resource_version = 1
        resource.metadata.created_at = datetime.now(UTC)
        self.items[resource.metadata.id] = resource
        self._addresses[resource.metadata.id] = resource.metadata.parent_id, resource.metadata.name
        self.set_state(resource, self.states.ready)
        if default:
            self.defaults.add(resource.metadata.id)
        return resource

    def set_state(self, resource, state: str) -> None:
        resource.status.state = type(resource.status).State[state]

    def is_in(self, resource, state: str) -> bool:
        return resource.status.state.name == state

    def _start(self, verb: str, resource, work):
        return self.cloud.operations.start(
            resource.metadata.id, f"{verb} {self.prefix}", lambda: work(resource)
        )

    def _check_turn(self, resource, verb: str) -> None:
        running = self.cloud.operations.running(resource.metadata.id)
        if running and not self.gives_way(resource, verb):
            raise errors.operation_conflict(resource.metadata.id, running)

    def _children(self, parent_id: str, context: Context, name: str | None = None):
        self.check_parent(parent_id, context)
        return [
            self.items[each]
            for each, (parent, its_name) in self._addresses.items()
            if parent == parent_id and name in (None, its_name)
            if each in self.items and self._visible(self.items[each])
        ]

    def _visible(self, resource) -> bool:
        return time.monotonic() >= self._hidden_until.get(resource.metadata.id, 0)

    def _shares_names(self, other, parent_id: str) -> bool:
        if not self.unique_in_tenant:
            return other.metadata.parent_id == parent_id
        tenant_of = self.cloud.projects.tenant_of
        return tenant_of(self.project_of(other.metadata.parent_id)) == tenant_of(self.project_of(parent_id))

    # Hooks.

    def project_of(self, parent_id: str) -> str:
        return parent_id

    def check_parent(self, parent_id: str, context: Context) -> None:
        self.cloud.projects.check(parent_id, context)

    def admit(self, resource, previous, context: Context) -> None:
        """Validate a new or changed resource, and fill in the server's defaults."""

    def check_quota(self, resource) -> None: ...

    def accepted(self, resource) -> None:
        """A create or an update has been stored."""

    def refresh(self, resource):
        """Bring the status up to date for a read."""
        return resource

    def users(self, resource):
        """Ids of what stands in the way of deleting it."""
        return []

    def gives_way(self, resource, verb: str) -> bool:
        """Whether this call aborts the running operation. If not, it is refused."""
        return False

    async def provision(self, resource) -> None:
        await asyncio.sleep(self.latencies.network)
        self.set_state(resource, self.states.ready)

    async def reconfigure(self, resource) -> None:
        await asyncio.sleep(self.latencies.update)

    async def remove(self, resource) -> None:
        await asyncio.sleep(self.latencies.delete)
        del self.items[resource.metadata.id]


def _as_resource(resource_type, request):
    return resource_type(metadata=request.metadata, spec=request.spec if request.HasField("spec") else None)
