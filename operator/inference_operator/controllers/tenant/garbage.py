"""Removing a replica or a cache from a workload cluster, now or once that cluster answers again.

Deletion does not wait for a cluster that is unreachable or suspended. What stays behind there is recorded
in an annotation of its InferenceCluster, which outlives the operator and goes with the cluster. Only what
is recorded is ever swept. An engine that merely has no owner, as after a restore, is left running.
"""

import json
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from inference_operator.controllers.context import ConnectedCluster, ServingContext
from inference_operator.controllers.tenant.drain import drain
from inference_operator.controllers.tenant.tenancy import Tenancy
from inference_operator.gateway import names as gateway
from inference_operator.gateway.replica import names as routed
from inference_operator.kube import kinds
from inference_operator.kube.apply import is_terminating
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import Object
from inference_operator.serving import names, pods

logger = logging.getLogger(__name__)

RECORD_PREFIX = "leftovers.modelplane.ai/"
# How many polls a cluster may fail to answer, without its status saying so, before deletion stops waiting.
_FAILING_POLLS = 3
# What a replica has beside its workloads, in the order of removal: a route before the policy that guards it.
_REPLICA_KINDS = (
    gateway.HTTP_ROUTE,
    gateway.SECURITY_POLICY,
    kinds.SERVICE,
    kinds.RESOURCE_CLAIM_TEMPLATE,
    kinds.SECRET,
    kinds.CONFIG_MAP,
    names.POD_DISRUPTION_BUDGET,
    names.NETWORK_POLICY,
    routed.ROLE_BINDING,
    routed.ROLE,
    routed.SERVICE_ACCOUNT,
)


@dataclass(frozen=True)
class Garbage:
    """A ModelReplica or ModelCache whose objects are to leave a cluster. It is stored as JSON."""

    kind: str
    namespace: str
    name: str
    deployment: str = ""

    @property
    def annotation(self) -> dict[str, str]:
        """The annotation that records it on an InferenceCluster."""
        record = json.dumps(asdict(self))
        return {RECORD_PREFIX + names.digest(record): record}


@dataclass(frozen=True)
class _Annotations:
    version: int
    values: Mapping[str, str]


class GarbageCollector:
    """Removes objects from workload clusters, and keeps the record of what has yet to be removed."""

    def __init__(self, context: ServingContext, tenancy: Tenancy) -> None:
        self._context = context
        self._tenancy = tenancy
        self._annotations: dict[str, _Annotations] = {}
        self._failing_since: dict[str, float] = {}

    def observe_cluster(self, body: Object) -> None:
        """Take in an InferenceCluster's annotations, unless newer ones are known from a write of ours."""
        metadata = body["metadata"]
        name, version = metadata["name"], int(metadata["resourceVersion"])
        if name not in self._annotations or self._annotations[name].version < version:
            self._annotations[name] = _Annotations(version, dict(metadata.get("annotations") or {}))
        info = self._context.fleet.clusters.get(name)
        if not (info and info.writable):
            self._failing_since.pop(name, None)

    def forget_cluster(self, name: str) -> None:
        """Drop what is known of an InferenceCluster that is gone."""
        self._annotations.pop(name, None)
        self._failing_since.pop(name, None)

    def annotations(self, cluster: str, prefix: str) -> dict[str, str]:
        """Return the InferenceCluster's annotations whose keys have this prefix."""
        known = self._annotations.get(cluster)
        return {
            key: value for key, value in (known.values if known else {}).items() if key.startswith(prefix)
        }

    def recorded(self, cluster: str) -> dict[str, Garbage]:
        """Return what has yet to be removed from the cluster, by the key of its annotation."""
        found = {}
        for key, record in self.annotations(cluster, RECORD_PREFIX).items():
            try:
                found[key] = Garbage(**{field: str(value) for field, value in json.loads(record).items()})
            except (AttributeError, TypeError, ValueError):
                logger.warning("Annotation %s of InferenceCluster %s cannot be read.", key, cluster)
        return found

    async def annotate(self, cluster: str, changes: Mapping[str, str | None]) -> None:
        """Set or remove annotations of an InferenceCluster, if it still exists."""
        patch = {"metadata": {"annotations": changes}}
        try:
            self.observe_cluster(await self._context.control.patch(kinds.INFERENCE_CLUSTER, cluster, patch))
        except KubeError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def remove_or_record(self, name: str, garbage: Garbage) -> bool:
        """Take one step towards removal from this cluster, and return whether the object may now go."""
        context = self._context
        info, cluster = context.fleet.clusters.get(name), context.connected(name)
        if info and info.writable:
            try:
                if cluster:
                    gone = await self.remove(cluster, garbage)
                    self._failing_since.pop(name, None)
                    return gone
            except KubeError as error:
                logger.warning("Cluster %s: %s", name, error)
            now = context.clock.monotonic()
            if (
                now - self._failing_since.setdefault(name, now)
                < _FAILING_POLLS * context.settings.poll_seconds
            ):
                return False
        if garbage not in self.recorded(name).values():
            await self.annotate(name, garbage.annotation)
        return True

    async def remove(self, cluster: ConnectedCluster, garbage: Garbage) -> bool:
        """Take one step towards removal, and return whether it is complete. Raises KubeError."""
        if garbage.kind == kinds.MODEL_CACHE.name:
            return await self.remove_volumes(cluster, garbage.namespace, garbage.name)
        return await self._remove_replica(cluster, garbage)

    async def remove_volumes(
        self, cluster: ConnectedCluster, tenant: str, cache: str, keep: Collection[str] = ()
    ) -> bool:
        """Delete the cache's volumes other than `keep`, and return whether they are all gone."""
        namespace = names.workload_namespace(tenant)
        selector = f"{names.CACHE}={cache}"
        if keep:
            selector += f",{names.CACHE_VOLUME} notin ({','.join(sorted(keep))})"
        claims = await cluster.client.list(
            kinds.PERSISTENT_VOLUME_CLAIM, namespace, labels=selector, metadata_only=True
        )
        if claims:
            for kind in (kinds.JOB, kinds.SECRET, kinds.PERSISTENT_VOLUME_CLAIM):
                await cluster.applier.remove_all(kind, namespace, selector)
        elif not keep:
            await self._tenancy.release(cluster, tenant)
        return not claims

    async def _remove_replica(self, cluster: ConnectedCluster, garbage: Garbage) -> bool:
        namespace, replica = names.workload_namespace(garbage.namespace), names.replica_label(garbage.name)
        selector, now = f"{names.REPLICA}={replica}", self._context.clock.now()
        own = pods.of_replica(garbage.namespace, garbage.name, await cluster.pods.list())
        if not await drain(cluster, own, now, timedelta(seconds=self._context.settings.poll_seconds)):
            return False
        for kind in (kinds.DEPLOYMENT, names.LEADER_WORKER_SET):
            await cluster.applier.remove_all(kind, namespace, selector)
        # A gang's leader pod owns its workers' StatefulSet, and on a dead node that pod never goes.
        for name in _stateful_sets_of(own):
            await cluster.client.delete(kinds.STATEFUL_SET, name, namespace)
        # The devices are free only when the pods are gone.
        if any(_may_run(pod, now) for pod in own):
            return False
        await cluster.applier.remove_all(kinds.POD, namespace, f"{names.IMAGE_CHECK}={replica}")
        for kind in _REPLICA_KINDS:
            await cluster.applier.remove_all(kind, namespace, selector)
        await self._tenancy.release(cluster, garbage.namespace, garbage.deployment)
        return True


def _stateful_sets_of(own: Iterable[Object]) -> set[str]:
    """Return the StatefulSets of those pods that have yet to be deleted."""
    return {
        owner["name"]
        for pod in own
        if not is_terminating(pod)
        for owner in pod["metadata"].get("ownerReferences", ())
        if owner["kind"] == kinds.STATEFUL_SET.name
    }


def _may_run(pod: Object, now: datetime) -> bool:
    """Return whether the pod's containers can still be running.

    A pod on a dead node stays Terminating for ever. Its deletionTimestamp is the end of its grace period.
    """
    deadline = pod["metadata"].get("deletionTimestamp")
    return deadline is None or now <= datetime.fromisoformat(deadline)
