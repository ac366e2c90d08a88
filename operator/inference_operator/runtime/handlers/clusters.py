"""Handlers for InferenceCluster, and for the InferenceClasses and CloudAccounts that it refers to."""

import asyncio
from collections.abc import Iterator
from typing import Any

import kopf

from inference_operator import tasks
from inference_operator.api.base import Status
from inference_operator.api.inference_cluster import InferenceClusterSpec
from inference_operator.controllers.account.reconciler import Use, reconcile_accounts
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.reconciler import ClusterReconciler
from inference_operator.controllers.cluster.workload.observe import node_changed
from inference_operator.kube.conditions import Condition, to_conditions
from inference_operator.kube.kinds import CLOUD_ACCOUNT, INFERENCE_CLASS, INFERENCE_CLUSTER, Kind, Object
from inference_operator.runtime.controller import register_controller
from inference_operator.runtime.manager import Manager
from inference_operator.runtime.worker import Worker


class _References:
    """The classes and the account that each cluster refers to. Iterating gives the accounts in use."""

    def __init__(self) -> None:
        self.classes: dict[str, set[str]] = {}
        self.accounts: dict[str, Use] = {}

    def __iter__(self) -> Iterator[Use]:
        return iter(list(self.accounts.values()))

    def record(self, name: str, spec: InferenceClusterSpec | None) -> None:
        self.classes.pop(name, None)
        self.accounts.pop(name, None)
        if spec:
            self.classes[name] = {each for pool in spec.node_pools for each in pool.class_names}
        if spec and spec.cluster.account_name:
            self.accounts[name] = (spec.cluster.account_name, spec.cluster.source)


class _Handlers:
    def __init__(self, manager: Manager, context: ClusterContext) -> None:
        self._manager = manager
        self._context = context
        self._references = _References()
        self._generations: dict[str, int] = {}
        self._accounts = Worker(
            CLOUD_ACCOUNT.name, "*", self._reconcile_accounts, manager.settings, manager.clock
        )
        self._accounts_task: asyncio.Task[None] | None = None
        manager.workers[CLOUD_ACCOUNT][None, "*"] = self._accounts
        context.identity_changed = self._accounts.enqueue

    async def start(self, **_: Any) -> None:
        # Every cluster must be known before an account that seems unused loses its finalizer.
        for cluster in await self._manager.control.list(INFERENCE_CLUSTER):
            self._references.record(
                cluster["metadata"]["name"], InferenceClusterSpec.model_validate(cluster["spec"])
            )
        self._accounts_task = tasks.supervise("reconcile accounts", self._accounts.run)

    async def on_cluster(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        name = body["metadata"]["name"]
        if self._spec_changed(type, body):
            before = self._references.accounts.get(name)
            spec = None if type == "DELETED" else InferenceClusterSpec.model_validate(dict(body["spec"]))
            self._references.record(name, spec)
            if self._references.accounts.get(name) != before:
                self._accounts.enqueue()

    async def on_class(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        name, generation = body["metadata"]["name"], body["metadata"]["generation"]
        if self._spec_changed(type, body):
            for cluster, classes in self._references.classes.items():
                if name in classes:
                    self._manager.enqueue_cluster(cluster)
        if type != "DELETED":
            previous = Status.model_validate(dict(body.get("status", {})))
            accepted = Condition(
                "Ready", True, "Accepted", "Whether a cloud has the machine shows in each pool."
            )
            conditions = to_conditions([accepted], previous.conditions, generation, self._manager.clock.now())
            status = Status(observed_generation=generation, conditions=conditions)
            await self._manager.control.write_status(INFERENCE_CLASS, dict(body), status.to_json())

    async def on_account(self, type: str | None, body: kopf.Body, **_: Any) -> None:
        self._accounts.enqueue()
        if self._spec_changed(type, body):
            for cluster, (account, _source) in self._references.accounts.items():
                if account == body["metadata"]["name"]:
                    self._manager.enqueue_cluster(cluster)

    def on_node(self, cluster: str, before: Object | None, after: Object | None) -> None:
        if node_changed(before, after):
            self._manager.enqueue_cluster(cluster)

    def _spec_changed(self, type_: str | None, body: kopf.Body) -> bool:
        """Return whether the object was created, edited or deleted since its last event."""
        uid, generation = body["metadata"]["uid"], body["metadata"]["generation"]
        earlier = self._generations.pop(uid, None)
        if type_ != "DELETED":
            self._generations[uid] = generation
        return type_ == "DELETED" or generation != earlier

    async def _reconcile_accounts(self) -> float:
        # A watch that reconnects can miss a deletion, which would hold that cluster's account for ever.
        # The cluster's worker does notice, and ends.
        workers = self._manager.workers[INFERENCE_CLUSTER]
        for name in list(self._references.classes):
            if (None, name) not in workers and not await self._manager.control.get(INFERENCE_CLUSTER, name):
                self._references.record(name, None)
        await reconcile_accounts(self._context, self._references)
        return self._manager.settings.resync_seconds


def register(registry: kopf.OperatorRegistry, manager: Manager, context: ClusterContext) -> None:
    """Register the InferenceCluster, InferenceClass and CloudAccount controllers."""
    handlers = _Handlers(manager, context)
    kopf.on.startup(id="accounts", registry=registry)(handlers.start)
    manager.workloads.on_node_change(handlers.on_node)
    on_event: dict[Kind, Any] = {
        INFERENCE_CLUSTER: handlers.on_cluster,
        INFERENCE_CLASS: handlers.on_class,
        CLOUD_ACCOUNT: handlers.on_account,
    }
    for kind, handler in on_event.items():
        kopf.on.event(kind.api_version, kind.plural, id="references", registry=registry)(handler)
    register_controller(
        registry, manager, INFERENCE_CLUSTER, lambda key, enqueue: ClusterReconciler(context, key[1], enqueue)
    )
