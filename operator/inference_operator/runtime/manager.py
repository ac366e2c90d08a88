"""What the handlers of every kind share."""

import asyncio
from collections import defaultdict
from contextvars import Context
from dataclasses import dataclass, field

from inference_operator.clock import Clock
from inference_operator.kube.client import KubeClient
from inference_operator.kube.events import Events
from inference_operator.kube.kinds import INFERENCE_CLUSTER, Kind
from inference_operator.runtime.worker import Worker
from inference_operator.settings import Settings
from inference_operator.state.workloads import WorkloadClusters

# An object's namespace, or None if it has none, and its name.
Key = tuple[str | None, str]


@dataclass
class Manager:
    """The clients that all controllers use, and every object's worker."""

    settings: Settings
    clock: Clock
    control: KubeClient
    events: Events
    workloads: WorkloadClusters
    workers: defaultdict[Kind, dict[Key, Worker]] = field(default_factory=lambda: defaultdict(dict))
    # What long-lived tasks are started in. An event handler's own context holds that event's object.
    task_context: Context = field(default_factory=Context)

    def enqueue(self, kind: Kind, name: str, namespace: str | None = None) -> None:
        """Ask for a reconcile of this object now, if it exists."""
        if worker := self.workers[kind].get((namespace, name)):
            worker.enqueue()

    def enqueue_cluster(self, name: str) -> None:
        """Ask for a reconcile of this InferenceCluster now."""
        self.enqueue(INFERENCE_CLUSTER, name)

    def all_workers(self) -> list[Worker]:
        return [worker for workers in self.workers.values() for worker in workers.values()]

    async def stop_workers(self, **_: object) -> None:
        """Let the reconciles in flight end, and start no other."""
        # All are stopped at once, or those that queue for a slot would still get their reconcile.
        await asyncio.gather(*(worker.stop() for worker in self.all_workers()))
