"""The provider contract. Every cloud passes the same suite, in tests/contract.

A provider reads and proposes; it never writes by itself. Each write is a `Step` that the caller may run,
which is what makes suspending, planning, backoff and Events the same on every cloud.

No method waits for a cloud operation or blocks the event loop. Each raises only `CloudError`, and a read
that fails raises: it is never reported as absence. What is kept in memory is a cache, and may be lost.
"""

import enum
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Protocol, TypeVar

from inference_operator.api.cloud_account import CloudAccountSpec
from inference_operator.api.cluster_source import ClusterSource
from inference_operator.clock import Clock
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import ClusterPlan, GroupPlan, Hardware, Sizing
from inference_operator.clouds.contract.state import ClusterState, Group, Offer, OwnedResource, Step
from inference_operator.kube.endpoint import TokenSource
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds
from inference_operator.settings import Settings

Block = TypeVar("Block")


class Autoscaler(enum.Enum):
    """What adds nodes for waiting pods."""

    IN_CLUSTER = "in-cluster"  # cluster-autoscaler, installed with the stack
    MANAGED = "managed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Capabilities:
    """The differences between clouds that the controller has to know of."""

    autoscaler: Autoscaler
    # Whether DNS can follow the stack onto a GPU pool while the system pool is down.
    moves_add_ons: bool = False
    # Whether `remove_node` can end one chosen node. If not, the cloud's autoscaler has to remove empty nodes,
    # and a group that is shrunk has to drain the node that it picks with no deadline, so that budgets hold.
    removes_named_nodes: bool = True


@dataclass(frozen=True)
class SecretValue:
    """One key of a Secret. It prints as its name, never as its data."""

    name: str
    key: str
    data: bytes = field(repr=False)

    def __str__(self) -> str:
        return f"key {self.key} of Secret {self.name}"


@dataclass(frozen=True)
class Login:
    """The CloudAccount, and the Secrets that it or the source names. A change reopens the cluster."""

    account: CloudAccountSpec | None = None
    secrets: tuple[SecretValue, ...] = ()

    def block(self, kind: type[Block]) -> Block:
        """Return the account's block for a provider's cloud, which the controller has checked is there."""
        return next(value for _, value in self.account or () if isinstance(value, kind))

    def secret(self, name: str, key: str) -> SecretValue:
        """Return a Secret's key that the account or the source names."""
        return next(secret for secret in self.secrets if (secret.name, secret.key) == (name, key))


@dataclass(frozen=True)
class Identity:
    """Whose some credentials are."""

    account: str  # the AWS account id, or the project's
    principal: str


@dataclass(frozen=True)
class TokenRequest:
    """What is needed to sign in to a cluster that some cloud runs and that we did not create."""

    secret: SecretValue
    server: str
    # The kubeconfig's own cluster name and exec arguments, as hints to the cluster's name. Never run.
    cluster_name: str = ""
    exec_arguments: tuple[str, ...] = ()


class Infrastructure(Protocol):
    """The node groups and other cloud resources behind a cluster that the operator creates."""

    async def offer(self, hardware: Hardware) -> Offer:
        """Return what the cloud says of this hardware. Every reconcile asks, so it caches."""

    async def groups(self, *, audit: bool) -> Sequence[Group]:
        """Return every group of ours, with current sizes. One that a step has just created is among them."""

    async def group_step(self, plan: GroupPlan, group: Group | None) -> Step | None:
        """Return the next step that creates this group or brings it to the plan, or None if nothing differs.

        No step replaces a machine, or ends one unless the maximum is below the machines that exist.
        """

    async def resize_step(self, group: Group, sizing: Sizing) -> Step | None:
        """Like `group_step`, for the sizing alone: for an outgoing group, whose plan is gone."""

    async def remove_node(self, group: Group, node: Object) -> Step:
        """Return the next step that ends this drained Node's machine and leaves the group one smaller.

        It lowers the group's minimum as needed. It is asked again until the Node is gone, so it must never
        shrink the group twice for one node.
        """

    async def delete_group(self, group: Group) -> Step:
        """Return the next step that deletes this drained group and whatever served only it."""

    async def volume_steps(self, volumes: Sequence[Object]) -> Sequence[Step]:
        """Return the steps that record in the cloud what should become of each volume's storage.

        `volumes` are all of the cluster's PersistentVolumes. It is asked on each audit and before a teardown,
        which can then follow their reclaim policies when the cluster no longer answers.
        """

    def drop_cached_reads(self) -> None:
        """Drop what the next reconcile will read again anyway. It is called once the cluster has settled."""

    async def teardown(self) -> Sequence[Step]:
        """Return what is left to delete, groups included, with `run` on the steps whose turn it is.

        It is empty only when fresh reads show that everything is gone. A foreign resource in the way is
        named by its id, in a step's detail or in the CloudError of its `run`.
        """


class CloudCluster(Protocol):
    """A provider's handle on one InferenceCluster. It is kept from one reconcile to the next.

    With `audit`, a method reads everything afresh. Without, it may trust what it saw settled earlier, and
    reads only what is changing: a settled cluster of 8 pools gets 15 reads a minute, audits included.
    """

    identity: Identity

    @property
    def infrastructure(self) -> Infrastructure | None:
        """The cloud resources behind the cluster, or None where the cluster and its nodes are the user's."""

    async def observe(self, plan: ClusterPlan, *, audit: bool) -> ClusterState:
        """Read everything but the node groups, and propose the steps towards the plan."""

    def needs(self, plan: ClusterPlan) -> ClusterNeeds:
        """Return what belongs inside the cluster, as far as `observe` has seen its prerequisites."""

    async def access_denied(self) -> Step | None:
        """Drop the token that the API server refused, and return a step that restores access, if any does."""

    async def close(self) -> None:
        """Release the handle's clients."""


class Cloud(Protocol):
    """A source's provider, made by `create(settings, load, clock)` in the module that the registry names."""

    capabilities: Capabilities

    async def open(self, login: Login, owner: Owner, source: ClusterSource) -> CloudCluster:
        """Check the credentials and find out whose they are. Writes nothing."""

    async def token_source(self, request: TokenRequest, held: AsyncExitStack) -> TokenSource:
        """Return tokens for an Existing cluster whose identitySecretRef is of this cloud's type.

        Whatever the source keeps open is released when the caller closes `held`.
        """

    async def price(self, login: Login, source: ClusterSource, hardware: Hardware) -> Decimal | None:
        """Return one machine's list price in US dollars an hour, or None if the cloud lists none.

        It caches for as long as a cluster with this login is open. A first read may take a minute, so no
        reconcile awaits it.
        """

    async def owned_resources(
        self, login: Login, fleet_id: str, regions: Sequence[str]
    ) -> Sequence[OwnedResource]:
        """Return everything with this fleet's tag, in these regions or, given none, in all."""

    async def close(self) -> None:
        """Release the provider's clients."""


# Loads another source's provider, by its name in spec.cluster.source.
LoadCloud = Callable[[str], Awaitable[Cloud]]
CreateCloud = Callable[[Settings, LoadCloud, Clock], Cloud]
