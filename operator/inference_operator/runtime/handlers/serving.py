"""Wires ModelDeployment, ModelReplica and ModelCache to Kopf."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import kopf

from inference_operator.controllers.cache.reconciler import CacheReconciler
from inference_operator.controllers.context import ServingContext
from inference_operator.controllers.deployment.reconciler import DeploymentReconciler
from inference_operator.controllers.replica.drift import DriftScanner
from inference_operator.controllers.replica.reconciler import ReplicaReconciler
from inference_operator.controllers.replica.watches import ReplicaWatches
from inference_operator.controllers.tenant.access import Access
from inference_operator.controllers.tenant.garbage import GarbageCollector
from inference_operator.controllers.tenant.sweeper import Sweeper
from inference_operator.controllers.tenant.tenancy import Tenancy
from inference_operator.kube.apply import RESOURCE_QUOTA
from inference_operator.kube.kinds import (
    INFERENCE_CLUSTER,
    MODEL_CACHE,
    MODEL_DEPLOYMENT,
    MODEL_REPLICA,
    Kind,
    Object,
)
from inference_operator.runtime.controller import register_controller
from inference_operator.runtime.manager import Key, Manager
from inference_operator.state.fleet import Fleet, key_of


@dataclass(frozen=True)
class ServingControllers:
    """What the model controllers share with the other controllers."""

    context: ServingContext
    access: Access
    sweeper: Sweeper


def register(registry: kopf.OperatorRegistry, manager: Manager) -> ServingControllers:
    """Register the three model controllers, the watches that feed them, and the sweeper."""
    fleet = Fleet(manager.enqueue)
    context = ServingContext(
        manager.settings,
        manager.clock,
        manager.control,
        manager.events,
        fleet,
        manager.workloads,
        manager.enqueue_cluster,
    )
    access = Access(context)
    tenancy = Tenancy(context, access)
    collector = GarbageCollector(context, tenancy)
    sweeper = Sweeper(context, collector)
    watches = ReplicaWatches(fleet, manager.enqueue)
    scanner = DriftScanner(context, tenancy, manager.enqueue)

    async def stop_scanning(**_: Any) -> None:
        await scanner.close()

    kopf.on.cleanup(id="stop-scanning", registry=registry)(stop_scanning)
    _feed(registry, fleet)
    _run_sweeper(registry, manager, sweeper)
    manager.workloads.on_connect(sweeper.wake)
    manager.workloads.on_connect(watches.on_connect)
    manager.workloads.on_pod_change(sweeper.on_pod_change)
    manager.workloads.on_pod_change(watches.on_pod_change)
    manager.workloads.on_node_change(watches.on_node_change)

    register_controller(
        registry, manager, MODEL_DEPLOYMENT, lambda key, _: DeploymentReconciler(context, access, _full(key))
    )
    register_controller(
        registry,
        manager,
        MODEL_REPLICA,
        lambda key, _: ReplicaReconciler(context, tenancy, collector, watches, scanner, _full(key)),
    )
    register_controller(
        registry,
        manager,
        MODEL_CACHE,
        lambda key, _: CacheReconciler(context, tenancy, collector, _full(key)),
    )
    return ServingControllers(context, access, sweeper)


def _feed(registry: kopf.OperatorRegistry, fleet: Fleet) -> None:
    _watch(
        registry,
        INFERENCE_CLUSTER,
        fleet.observe_cluster,
        lambda body: fleet.forget_cluster(body["metadata"]["name"]),
    )
    _watch(registry, MODEL_CACHE, fleet.observe_cache, lambda body: fleet.forget_cache(key_of(body)))
    _watch(registry, RESOURCE_QUOTA, fleet.observe_quota, lambda body: fleet.forget_quota(key_of(body)))
    _watch(
        registry,
        MODEL_DEPLOYMENT,
        fleet.observe_deployment,
        lambda body: fleet.forget_deployment(key_of(body)),
    )
    _watch(
        registry,
        MODEL_REPLICA,
        fleet.observe_replica,
        lambda body: fleet.forget_replica(key_of(body), body["metadata"]["uid"]),
    )


def _run_sweeper(registry: kopf.OperatorRegistry, manager: Manager, sweeper: Sweeper) -> None:
    """Start the sweeper from a handler, which runs only once every replica is known."""

    async def on_event(type: str | None, name: str, body: kopf.Body, **_: Any) -> None:
        if type == "DELETED":
            await sweeper.forget_cluster(name)
        else:
            manager.task_context.run(sweeper.observe_cluster, dict(body))

    async def stop(**_: Any) -> None:
        await sweeper.close()

    kopf.on.event(INFERENCE_CLUSTER.api_version, INFERENCE_CLUSTER.plural, id="sweep", registry=registry)(
        on_event
    )
    kopf.on.cleanup(id="stop-sweeping", registry=registry)(stop)


def _watch(
    registry: kopf.OperatorRegistry,
    kind: Kind,
    observe: Callable[[Object], None],
    forget: Callable[[Object], None],
) -> None:
    """Follow a kind through an index, because Kopf runs no handler until every index is complete.

    So the first placement after a restart already counts every replica.
    """

    async def index(body: kopf.Body, **_: Any) -> None:
        observe(dict(body))

    async def on_event(type: str | None, body: kopf.Body, **_: Any) -> None:
        if type == "DELETED":
            forget(dict(body))

    resource = (kind.api_version, kind.plural)
    kopf.index(*resource, id=f"serving_{kind.plural}", registry=registry)(index)
    kopf.on.event(*resource, id="serving", registry=registry)(on_event)


def _full(key: Key) -> tuple[str, str]:
    namespace, name = key
    return namespace or "", name
