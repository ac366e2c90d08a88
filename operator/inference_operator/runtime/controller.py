"""Connects a kind's reconciler to Kopf: events start and enqueue each worker, and on.delete tears down.

A worker runs in a task of ours, because Kopf keeps a whole copy of every object that has one of its daemons.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import kopf

from inference_operator import metrics, tasks
from inference_operator.api.labels import FINALIZER, RECONCILE_ANNOTATION
from inference_operator.kube.kinds import Kind, Object
from inference_operator.runtime.manager import Key, Manager
from inference_operator.runtime.slots import Slots
from inference_operator.runtime.worker import Worker

# An object's events queue up behind its delete handler, so that handler never waits for long.
DELETE_WAIT_SECONDS = 15


class Reconciler(Protocol):
    """One object's reconciler. It lives as long as the object, so it may remember things."""

    async def reconcile(self, current: Object) -> float | None:
        """Reconcile the object as it is now, and return the seconds until it should be requeued.

        For an object with a deletionTimestamp, None says that teardown is complete. It may be asked again.
        """

    async def close(self) -> None:
        """Release what the reconciler holds, because the object is gone or the operator is stopping."""


@runtime_checkable
class Resyncing(Protocol):
    """A reconciler with a cheaper check for an object that has had no event and was not enqueued."""

    async def resync(self) -> float | None:
        """Return the seconds until the object should be requeued, or None if it needs a reconcile now."""


# Makes the reconciler for an object, given its key and a function that enqueues it.
MakeReconciler = Callable[[Key, Callable[[], None]], Reconciler]


@dataclass
class _Entry:
    worker: Worker
    reconciler: Reconciler
    running: asyncio.Task[None] | None = None
    signature: object = None
    # The resource version of the latest event, and of the last reconcile if that ran to its end.
    seen_version: str = ""
    reconciled_version: str | None = None


class _Controller:
    """Kopf's handlers for one kind, and the workers of its objects."""

    def __init__(self, manager: Manager, kind: Kind, make: MakeReconciler) -> None:
        self._manager = manager
        self._kind = kind
        self._make = make
        self._entries: dict[str, _Entry] = {}
        self._slots = Slots()

    async def on_event(self, type: str | None, body: kopf.Body, uid: str, **_: Any) -> None:
        metadata = body["metadata"]
        # Someone else's finalizer may keep an object long after we have let go of it.
        released = "deletionTimestamp" in metadata and FINALIZER not in metadata.get("finalizers", ())
        if type == "DELETED" or released:
            await self._drop(uid, _key(body))
            return
        entry = self._entry(body)
        entry.seen_version = metadata["resourceVersion"]
        if "deletionTimestamp" in metadata:
            # The delete handler takes over, since its return is what releases the finalizer.
            await tasks.cancel(entry.running)
        elif entry.running is None:
            name = f"reconcile {self._kind.plural}"
            entry.running = self._manager.task_context.run(tasks.supervise, name, entry.worker.run)
        # Our own status writes change none of these, and so enqueue nothing.
        signature = (
            metadata.get("generation"),
            FINALIZER in metadata.get("finalizers", ()),
            dict(metadata.get("labels", {})),
            metadata.get("annotations", {}).get(RECONCILE_ANNOTATION),
        )
        if signature != entry.signature:
            entry.signature = signature
            entry.worker.enqueue()

    async def tear_down(self, body: kopf.Body, **_: Any) -> None:
        worker = self._entry(body).worker
        if (delay := await worker.reconcile_once()) is not None:
            await worker.wait(min(delay, DELETE_WAIT_SECONDS))
            # Any other error would either add Kopf's own minute of delay or release the finalizer.
            raise kopf.TemporaryError("Teardown goes on.", delay=0)

    async def close(self, **_: Any) -> None:
        for entry in list(self._entries.values()):
            await entry.reconciler.close()

    def _entry(self, body: kopf.Body) -> _Entry:
        uid, key = body["metadata"]["uid"], _key(body)
        if uid not in self._entries:
            name = "/".join(filter(None, key))
            worker = Worker(
                self._kind.name,
                name,
                lambda: self._reconcile(uid, key),
                self._manager.settings,
                self._manager.clock,
                self._slots,
            )
            self._entries[uid] = _Entry(worker, self._make(key, worker.enqueue))
            self._manager.workers[self._kind][key] = worker
        return self._entries[uid]

    async def _reconcile(self, uid: str, key: Key) -> float | None:
        (namespace, name), entry = key, self._entries[uid]
        is_quiet = entry.reconciled_version == entry.seen_version and not entry.worker.was_enqueued
        if (
            is_quiet
            and isinstance(entry.reconciler, Resyncing)
            and (delay := await entry.reconciler.resync())
        ):
            return delay
        entry.reconciled_version = None
        current = await self._manager.control.get(self._kind, name, namespace)
        if current is None or current["metadata"]["uid"] != uid:
            # A watch that reconnects can miss the deletion. The worker ends here, so it needs no stopping.
            await self._forget(uid, key)
            return None
        if FINALIZER not in current["metadata"].get("finalizers", ()):
            # Nothing is created for an object that could still vanish without a teardown.
            return None if "deletionTimestamp" in current["metadata"] else self._manager.settings.poll_seconds
        delay = await entry.reconciler.reconcile(current)
        entry.reconciled_version = current["metadata"]["resourceVersion"]
        return delay

    async def _drop(self, uid: str, key: Key) -> None:
        if entry := self._entries.get(uid):
            await entry.worker.stop()
            await self._forget(uid, key)

    async def _forget(self, uid: str, key: Key) -> None:
        if entry := self._entries.pop(uid, None):
            if self._manager.workers[self._kind].get(key) is entry.worker:
                del self._manager.workers[self._kind][key]
            metrics.OBJECTS.forget(uid)
            await entry.reconciler.close()


def register_controller(
    registry: kopf.OperatorRegistry, manager: Manager, kind: Kind, make: MakeReconciler
) -> None:
    """Give every object of the kind our finalizer, and once that is stored, a reconciler of its own."""
    controller = _Controller(manager, kind, make)
    resource = (kind.api_version, kind.plural)
    kopf.on.event(*resource, id="enqueue", registry=registry)(controller.on_event)
    kopf.on.delete(*resource, id="teardown", registry=registry)(controller.tear_down)
    kopf.on.cleanup(id=f"close-{kind.plural}", registry=registry)(controller.close)


def _key(body: kopf.Body) -> Key:
    return body["metadata"].get("namespace"), body["metadata"]["name"]
