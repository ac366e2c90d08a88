"""Finding the settled replicas whose objects or inputs have changed, with a few lists for each cluster.

A replica has a dozen objects. Reading each of them again at every resync would take half a core for a
thousand replicas, and watching them would hold a dozen connections to every cluster.
"""

import asyncio
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from inference_operator import tasks
from inference_operator.api import labels
from inference_operator.controllers.context import ConnectedCluster, ServingContext
from inference_operator.controllers.replica.copies import Source
from inference_operator.controllers.tenant import network
from inference_operator.controllers.tenant.tenancy import Tenancy
from inference_operator.gateway import names as gateway
from inference_operator.gateway.fleet.names import AUTHORITY_SECRET
from inference_operator.kube import kinds
from inference_operator.kube.apply import digest, label, selector
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import Object
from inference_operator.scheduling.ledger import Key
from inference_operator.serving import names
from inference_operator.state.fleet import Enqueue, Replica

logger = logging.getLogger(__name__)

# What the operator writes for a replica without pickers, for its deployment and for its tenant.
SCANNED_KINDS = (
    kinds.NAMESPACE,
    names.NETWORK_POLICY,
    gateway.HTTP_ROUTE,
    gateway.SECURITY_POLICY,
    kinds.SERVICE,
    kinds.SECRET,
    kinds.CONFIG_MAP,
    kinds.RESOURCE_CLAIM_TEMPLATE,
    names.POD_DISRUPTION_BUDGET,
    kinds.DEPLOYMENT,
    names.LEADER_WORKER_SET,
)


@dataclass(frozen=True)
class _Versions:
    """The resource versions of what replicas depend on in one cluster."""

    cluster_wide: object
    # By namespace and deployment. What a whole namespace shares is under the deployment "".
    owned: defaultdict[tuple[str, str], list[str]]
    # How many objects we have created, by namespace. Without it, an object that is deleted again just after
    # its repair would look the same in two scans.
    created: Counter[str]

    def of(self, replica: Replica) -> object:
        namespace = names.workload_namespace(replica.placed.key[0])
        shared, own = self.owned[namespace, ""], self.owned[namespace, names.deployment_of(replica.metadata)]
        return self.cluster_wide, shared, own, self.created[namespace]


class DriftScanner:
    """Enqueues each replica for which something differs from the last scan of its cluster."""

    def __init__(self, context: ServingContext, tenancy: Tenancy, enqueue: Enqueue) -> None:
        self._context = context
        self._tenancy = tenancy
        self._enqueue = enqueue
        # The Secrets and ConfigMaps that each replica has copies of. The operator may not watch them.
        self._sources: dict[Key, Sequence[Source]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def follow(self, replica: Key, cluster: str, sources: Sequence[Source]) -> None:
        """Scan the replica's cluster from now on, and these objects of its own namespace."""
        self._sources[replica] = sources
        if cluster not in self._tasks:
            self._tasks[cluster] = tasks.supervise("scan for drift", partial(self._run, cluster))

    def forget(self, replica: Key) -> None:
        """Drop what is known of a replica that is gone."""
        self._sources.pop(replica, None)

    async def close(self) -> None:
        """End every task."""
        await tasks.cancel(*self._tasks.values())

    async def _run(self, name: str) -> None:
        digests: dict[Key, str] = {}
        while self._context.fleet.on_cluster(name):
            # The jitter keeps clusters that started together from being scanned together.
            await asyncio.sleep(self._context.settings.resync_seconds * random.uniform(0.8, 1))
            cluster = self._context.connected(name)
            digests = await self._scan(cluster, digests) if cluster else {}
        del self._tasks[name]

    async def _scan(self, cluster: ConnectedCluster, before: Mapping[Key, str]) -> dict[Key, str]:
        """Enqueue the replicas whose digests are not these, and return the new ones."""
        # A replica that is not ready is polled anyway.
        replicas = [each for each in self._context.fleet.on_cluster(cluster.name) if each.placed.ready]
        try:
            after = await self._read(cluster, replicas) if replicas else {}
        except KubeError as error:
            logger.debug("Cluster %s was not scanned, so each replica is reconciled: %s", cluster.name, error)
            after = {}
        keys = (replica.placed.key for replica in replicas)
        changed = [key for key in keys if key not in after or after[key] != before.get(key)]
        for tenant in {tenant for tenant, _ in changed}:
            await self._tenancy.expire(cluster.name, tenant)
        for tenant, name in changed:
            self._enqueue(kinds.MODEL_REPLICA, name, tenant)
        return after

    async def _read(self, cluster: ConnectedCluster, replicas: Iterable[Replica]) -> dict[Key, str]:
        """Return a digest of everything that each replica depends on."""
        versions = await _versions_in(cluster)
        access, authorities = await self._access_versions(), await self._authority_versions(cluster)
        source_versions: dict[tuple[str, Source], str] = {}
        digests = {}
        for replica in replicas:
            tenant, sources = replica.placed.key[0], self._sources.get(replica.placed.key, ())
            for kind, source in sources:
                if (tenant, (kind, source)) not in source_versions:
                    live = await self._context.control.get(kind, source, tenant)
                    source_versions[tenant, (kind, source)] = _version(live)
            copied = [source_versions[tenant, each] for each in sources]
            digests[replica.placed.key] = digest(
                [versions.of(replica), access.get(tenant), authorities, copied]
            )
        return digests

    async def _access_versions(self) -> dict[str, str]:
        """Return the version of each tenant's access Secret."""
        named = f"metadata.name={names.ACCESS_SECRET}"
        listed = await self._context.control.list(kinds.SECRET, fields=named, metadata_only=True)
        return {each["metadata"]["namespace"]: _version(each) for each in listed}

    async def _authority_versions(self, cluster: ConnectedCluster) -> list[str]:
        """Return the versions of the Secrets whose CAs go into an access Secret."""
        control, namespace = self._context.control, self._context.settings.namespace
        secrets = filter(None, (AUTHORITY_SECRET, cluster.info.access_secret))
        return [_version(await control.get(kinds.SECRET, name, namespace)) for name in secrets]


async def _versions_in(cluster: ConnectedCluster) -> _Versions:
    client, owned = cluster.client, defaultdict(list)
    for kind in SCANNED_KINDS:
        for each in await client.list(kind, labels=selector(names.MANAGED), metadata_only=True):
            namespace = each["metadata"].get("namespace") or each["metadata"]["name"]
            owned[namespace, label(each, labels.DEPLOYMENT)].append(_version(each))
    # Each tenant's keys repeat the platform's, and its network policies name the API server and the ranges.
    platform_keys = await client.get(kinds.SECRET, gateway.API_KEYS_SECRET, gateway.GATEWAY_NAMESPACE)
    api_server = await client.get(names.ENDPOINT_SLICE, "kubernetes", "default")
    nodes = sorted(each for node in await cluster.nodes.list() for each in network.node_ranges(node))
    ranges = nodes, cluster.info.network_cidrs, cluster.info.egress_cidrs
    return _Versions(digest([_version(platform_keys), _version(api_server), ranges]), owned, client.created)


def _version(live: Object | None) -> str:
    return str(live["metadata"]["resourceVersion"]) if live else ""
