"""Reading a replica's workloads, pods and nodes from its cluster."""

from dataclasses import dataclass

from inference_operator.api import labels
from inference_operator.api.model_replica import NodeDisruption, ReplicaEngine
from inference_operator.controllers.context import ConnectedCluster
from inference_operator.controllers.replica.refusals import find_refusal
from inference_operator.controllers.replica.workloads import (
    Workloads,
    keep_node_affinity,
    keep_tolerations,
    pod_specs,
)
from inference_operator.gateway.replica.pods import keep_sidecars
from inference_operator.kube.apply import DIGEST_KEY, annotation, label, selector
from inference_operator.kube.kinds import DEPLOYMENT, RESOURCE_CLAIM_TEMPLATE, Object
from inference_operator.scheduling.ledger import ADOPTED
from inference_operator.serving import names, pods
from inference_operator.serving.disruptions import disruption_of, eviction_by_taint


@dataclass(frozen=True)
class ObservedEngine:
    """One engine: the workload that it should have, the one that it has, and its live pods."""

    spec: ReplicaEngine
    wanted: Object
    live: Object | None
    pods: list[Object]
    # Why a pod that it lacks was refused, if one was.
    refusal: str | None


@dataclass(frozen=True)
class ObservedReplica:
    """A replica as it is in its cluster."""

    engines: list[ObservedEngine]
    # All its live pods. If it has drifted, they need not be those of `engines`.
    pods: list[Object]
    nodes: list[str]
    offerings: list[str]
    disruptions: list[NodeDisruption]
    drifted: bool


async def observe(cluster: ConnectedCluster, workloads: Workloads) -> ObservedReplica:
    """Return the replica's observed state. Pods and nodes come from the cluster's watches."""
    metadata = workloads.replica.metadata
    all_pods = pods.of_replica(metadata.namespace or "", metadata.name, await cluster.pods.list())
    live_pods = list(filter(pods.is_live, all_pods))
    engines = [await _engine(cluster, workloads, spec, live_pods) for spec in workloads.replica.spec.engines]
    drifted = ADOPTED in metadata.annotations and await _has_drifted(cluster, workloads, engines)
    nodes = pods.nodes_of(live_pods if drifted else (pod for engine in engines for pod in engine.pods))
    hosts = [node for node in await cluster.nodes.list() if node["metadata"]["name"] in nodes]
    offerings = sorted({label(node, labels.OFFERING) for node in hosts})
    disruptions = _disruptions(cluster, hosts, live_pods)
    return ObservedReplica(engines, live_pods, nodes, offerings, disruptions, drifted)


def _disruptions(
    cluster: ConnectedCluster, hosts: list[Object], live_pods: list[Object]
) -> list[NodeDisruption]:
    """Return one disruption for each node that the replica has to leave. The node's own signs come first."""
    found = {each.node: each for each in map(disruption_of, hosts) if each}
    for pod in live_pods:
        pool = cluster.info.pools.get(pod["spec"].get("nodeSelector", {}).get(labels.POOL, ""))
        if pool and (disruption := eviction_by_taint(pod, pool.taints)):
            found.setdefault(disruption.node, disruption)
    return [found[name] for name in sorted(found)]


async def _engine(
    cluster: ConnectedCluster, workloads: Workloads, spec: ReplicaEngine, live_pods: list[Object]
) -> ObservedEngine:
    wanted, own = workloads.workload(spec), pods.of_engine(spec, live_pods)
    if live := await cluster.applier.read(wanted):
        wanted = workloads.workload(spec, live)
        # An adopted workload is compared by its digest, which one more toleration would change.
        adopted = ADOPTED in workloads.replica.metadata.annotations
        keep_tolerations(wanted, live, extend=not (adopted or pods.nodes_of(own)))
        keep_sidecars(pod_specs(wanted)[0], pod_specs(live)[0])
        if adopted:
            keep_node_affinity(wanted, live)
    refusal = await find_refusal(cluster.client, live, own) if live and len(own) < spec.pods else None
    return ObservedEngine(spec, wanted, live, own, refusal)


async def _has_drifted(
    cluster: ConnectedCluster, workloads: Workloads, engines: list[ObservedEngine]
) -> bool:
    """Return whether the replica's workloads and claim templates were written for another spec."""
    wanted = [*(engine.wanted for engine in engines), *workloads.claim_templates()]
    live = [
        each
        for kind in (DEPLOYMENT, names.LEADER_WORKER_SET, RESOURCE_CLAIM_TEMPLATE)
        for each in await cluster.client.list(
            kind, workloads.namespace, labels=selector(workloads.labels), metadata_only=True
        )
    ]
    # What is missing can be created without harm to what runs.
    return not {annotation(each, DIGEST_KEY) for each in live} <= set(map(names.digest, wanted))
