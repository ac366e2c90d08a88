"""Gives each ModelDeployment that has spec.autoscaling a second worker, which scales it."""

import asyncio
from dataclasses import dataclass
from typing import Any

import kopf

from inference_operator import tasks
from inference_operator.controllers.autoscaler.reconciler import AutoscalerReconciler
from inference_operator.controllers.context import ServingContext
from inference_operator.controllers.gateway.demand import GatewayDemand, Key
from inference_operator.kube.apply import is_terminating
from inference_operator.kube.kinds import MODEL_DEPLOYMENT
from inference_operator.runtime.manager import Manager
from inference_operator.runtime.worker import Worker


@dataclass(frozen=True)
class _Running:
    reconciler: AutoscalerReconciler
    worker: Worker
    task: asyncio.Task[None]


class _Autoscalers:
    def __init__(self, manager: Manager, context: ServingContext) -> None:
        self._manager = manager
        self._context = context
        self._running: dict[Key, _Running] = {}
        self.demand = GatewayDemand(context.clock, self._enqueue)

    async def on_event(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        deployment = dict(body)
        key = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
        if type == "DELETED" or is_terminating(deployment) or "autoscaling" not in deployment["spec"]:
            await self._stop(key)
        elif running := self._running.get(key):
            running.reconciler.deployment = deployment
        else:
            context, reconciler = self._context, AutoscalerReconciler(self._context, self.demand, deployment)
            worker = Worker(
                "Autoscaler", "/".join(key), reconciler.reconcile, context.settings, context.clock
            )
            task = self._manager.task_context.run(tasks.supervise, "autoscale", worker.run)
            self._running[key] = _Running(reconciler, worker, task)

    async def close(self, **_: Any) -> None:
        for key in list(self._running):
            await self._stop(key)

    def _enqueue(self, key: Key) -> None:
        if running := self._running.get(key):
            running.worker.enqueue()

    async def _stop(self, key: Key) -> None:
        if running := self._running.pop(key, None):
            await running.worker.stop()
            await tasks.cancel(running.task)


def register(registry: kopf.OperatorRegistry, manager: Manager, context: ServingContext) -> GatewayDemand:
    """Register the autoscalers, and return what the gateways wake them through."""
    autoscalers = _Autoscalers(manager, context)
    resource = (MODEL_DEPLOYMENT.api_version, MODEL_DEPLOYMENT.plural)
    kopf.on.event(*resource, id="autoscale", registry=registry)(autoscalers.on_event)
    kopf.on.cleanup(id="stop-autoscaling", registry=registry)(autoscalers.close)
    return autoscalers.demand
