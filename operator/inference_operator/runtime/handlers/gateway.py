"""Wires InferenceGateway, ModelService and ModelEndpoint to their workers.

Each gateway has a worker and a finalizer, and each cluster's entrance has a worker. Services and
endpoints own nothing outside the control cluster and can number thousands, so each kind has one worker.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import kopf

from inference_operator import tasks
from inference_operator.controllers.endpoint.members import RoutedReplica
from inference_operator.controllers.endpoint.reconciler import EndpointsReconciler
from inference_operator.controllers.gateway.context import GatewayContext
from inference_operator.controllers.gateway.demand import GatewayDemand
from inference_operator.controllers.gateway.entrances import EntranceReconciler
from inference_operator.controllers.gateway.inventory import ClusterEntry, Inventory
from inference_operator.controllers.gateway.reconciler import GatewayReconciler
from inference_operator.controllers.service.reconciler import ServicesReconciler
from inference_operator.kube import kinds
from inference_operator.kube.kinds import Kind
from inference_operator.runtime.controller import register_controller
from inference_operator.runtime.handlers import autoscaler
from inference_operator.runtime.handlers.serving import ServingControllers
from inference_operator.runtime.manager import Manager
from inference_operator.runtime.worker import Reconcile, Worker
from inference_operator.stack.contract import StackRequest

# How often providers' credentials are read. The operator may not watch teams' Secrets.
CREDENTIAL_POLL_SECONDS = 3
# Changes that come within this time of each other are reconciled together.
BATCH_SECONDS = 0.1
_SERVICES_PER_SECOND = 1000
# A revoked key waits this long too.
_LONGEST_EXTRA_WAIT = 1


class _Batch:
    """Runs an action once for all the requests that come while it waits."""

    def __init__(self, action: Callable[[], None], seconds: Callable[[], float]) -> None:
        self._action = action
        self._seconds = seconds
        self._waiting = False

    def request(self) -> None:
        if not self._waiting:
            self._waiting = True
            asyncio.get_running_loop().call_later(self._seconds(), self._run)

    def _run(self) -> None:
        self._waiting = False
        self._action()


class _Workers:
    """The workers of the entrances, the services and the endpoints, and what enqueues them."""

    def __init__(
        self,
        manager: Manager,
        serving: ServingControllers,
        demand: GatewayDemand,
        stack_requests: Mapping[str, StackRequest],
    ) -> None:
        self._manager = manager
        inventory = Inventory(manager.control, manager.settings, self._on_change)
        self._changes = _Batch(self._enqueue_all, lambda: BATCH_SECONDS + self._extra_wait())
        reports = _Batch(self._enqueue_statuses, self._extra_wait)
        self.context = GatewayContext(serving.context, inventory, demand, stack_requests, reports.request)
        self._statuses = {
            kind: self._worker(kind.name, "*", reconcile)
            for kind, reconcile in (
                (kinds.MODEL_SERVICE, ServicesReconciler(self.context, serving.access).reconcile),
                (kinds.MODEL_ENDPOINT, EndpointsReconciler(self.context).reconcile),
            )
        }
        self._entrances: dict[str, Worker] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, **_: Any) -> None:
        for kind, worker in self._statuses.items():
            self._manager.workers[kind][None, "*"] = worker
            self._tasks.add(tasks.supervise(f"reconcile {kind.plural}", worker.run))
        self._tasks.add(tasks.supervise("poll credentials", self._poll_credentials))

    async def stop(self, **_: Any) -> None:
        for worker in list(self._entrances.values()):
            await worker.stop()
        await tasks.cancel(*self._tasks)
        await self.context.inventory.close()

    def _on_change(self, kind: Kind, before: object, after: object) -> None:
        self._changes.request()
        changed = after or before
        if isinstance(changed, RoutedReplica):
            self._enqueue_entrance(changed.cluster)
        elif isinstance(changed, ClusterEntry):
            self._start_entrance(changed.name)
            self._enqueue_entrance(changed.name)
        elif kind == kinds.INFERENCE_GATEWAY and None in (before, after):
            for worker in self._entrances.values():
                worker.enqueue()

    def _extra_wait(self) -> float:
        """Return a wait that grows as a batch's work does, or a busy fleet would do nothing else."""
        return min(len(self.context.inventory.services.parsed) / _SERVICES_PER_SECOND, _LONGEST_EXTRA_WAIT)

    def _enqueue_all(self) -> None:
        for worker in self._manager.workers[kinds.INFERENCE_GATEWAY].values():
            worker.enqueue()
        self._enqueue_statuses()

    def _enqueue_statuses(self) -> None:
        for worker in self._statuses.values():
            worker.enqueue()

    def _enqueue_entrance(self, cluster: str) -> None:
        if worker := self._entrances.get(cluster):
            worker.enqueue()

    def _start_entrance(self, cluster: str) -> None:
        async def run(worker: Worker) -> None:
            await worker.run()
            del self._entrances[cluster]
            # A cluster of the same name may have been created just as the worker ended.
            if not worker.stopped and ("", cluster) in self.context.inventory.clusters.parsed:
                self._start_entrance(cluster)

        if cluster not in self._entrances:
            worker = self._worker("Entrance", cluster, EntranceReconciler(self.context, cluster).reconcile)
            self._entrances[cluster] = worker
            task = tasks.spawn("reconcile an entrance", run(worker))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _poll_credentials(self) -> None:
        while True:
            await asyncio.sleep(CREDENTIAL_POLL_SECONDS)
            await self.context.inventory.poll_credentials()

    def _worker(self, kind: str, name: str, reconcile: Reconcile) -> Worker:
        return Worker(kind, name, reconcile, self._manager.settings, self._manager.clock)


def register(
    registry: kopf.OperatorRegistry,
    manager: Manager,
    serving: ServingControllers,
    stack_requests: Mapping[str, StackRequest],
) -> None:
    """Register the gateway controller, the autoscalers that it wakes, and the other workers."""
    demand = autoscaler.register(registry, manager, serving.context)
    workers = _Workers(manager, serving, demand, stack_requests)
    kopf.on.startup(id="start-gateway-workers", registry=registry)(workers.start)
    kopf.on.cleanup(id="stop-gateway-workers", registry=registry)(workers.stop)
    register_controller(
        registry, manager, kinds.INFERENCE_GATEWAY, lambda key, _: GatewayReconciler(workers.context, key[1])
    )
