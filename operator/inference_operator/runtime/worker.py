"""The worker that each object has: it reconciles, and then waits to be enqueued or for its requeue time."""

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import AsyncIterator, Awaitable, Callable

from inference_operator import logs, metrics
from inference_operator.clock import Clock
from inference_operator.kube import fence
from inference_operator.kube.client import KubeError
from inference_operator.runtime.slots import Slots, Turns
from inference_operator.settings import Settings

logger = logging.getLogger(__name__)

# Reconciles one object. Returns the seconds until it is requeued, or None when its deletion has finished.
Reconcile = Callable[[], Awaitable[float | None]]

# No reconcile waits for a cloud or for Helm, so one that is this late means that the process is stuck.
OVERDUE_SECONDS = 600
JITTER = 0.1


class Worker:
    """Runs one object's reconciles one at a time, whichever of Kopf's handlers asks for them."""

    def __init__(
        self,
        kind: str,
        name: str,
        reconcile: Reconcile,
        settings: Settings,
        clock: Clock,
        slots: Slots | None = None,
    ) -> None:
        """`slots` are shared with the other workers of the kind, if there are many."""
        self._turns = Turns(slots or Slots())
        self._kind = kind
        self._name = name
        self._reconcile = reconcile
        self._settings = settings
        self._clock = clock
        self._enqueued = asyncio.Event()
        # Whether the latest reconcile was asked for, and not only due.
        self.was_enqueued = False
        self._reconciling = asyncio.Lock()
        self._failures = 0
        self._stopped = False
        self._longest_wait = 0.0
        self._due = clock.monotonic()

    @property
    def subject(self) -> str:
        """The object, as `Kind/name`."""
        return f"{self._kind}/{self._name}"

    @property
    def overdue(self) -> bool:
        """Whether a reconcile should have ended long ago."""
        return self._clock.monotonic() > self._due + OVERDUE_SECONDS

    @property
    def stopped(self) -> bool:
        """Whether it has been told to stop."""
        return self._stopped

    def enqueue(self) -> None:
        """Ask for a reconcile now. Any number of calls during a reconcile cause one more."""
        self._enqueued.set()

    async def run(self) -> None:
        """Reconcile until the object is gone or the worker is stopped."""
        while not self._stopped and (delay := await self.reconcile_once()) is not None:
            await self.wait(delay)

    async def reconcile_once(self) -> float | None:
        """Run one reconcile, and return its requeue delay. A failure returns a backoff, and never None."""
        # `run` is cancelled when a deletion starts, but an SDK call in a thread cannot be cancelled.
        # The shield keeps the lock held until the reconcile has really ended.
        return await asyncio.shield(self._reconcile_in_turn())

    async def wait(self, delay: float) -> None:
        """Wait until the object is enqueued, or for at most `delay` seconds.

        Jitter spreads reconciles out. It only ever shortens the wait, so that deadlines hold.
        """
        # After a restart all objects settle together, so their first long waits are spread over the interval.
        is_first = delay >= self._settings.resync_seconds and delay > self._longest_wait
        try:
            async with asyncio.timeout(delay * random.uniform(JITTER if is_first else 1 - JITTER, 1)):
                await self._enqueued.wait()
        except TimeoutError:
            self._longest_wait = max(self._longest_wait, delay)

    async def stop(self) -> None:
        """Let the reconcile in flight finish, and start no other."""
        self._stopped = True
        async with self._reconciling:
            self.enqueue()

    async def _reconcile_in_turn(self) -> float | None:
        async with self._reconciling, self._turn():
            self.was_enqueued = self._enqueued.is_set()
            self._enqueued.clear()
            if self._stopped:
                return self._settings.resync_seconds
            with logs.about(self._kind, self._name), metrics.RECONCILE_SECONDS.labels(self._kind).time():
                delay = await self._reconcile_or_back_off()
            self._due = math.inf if delay is None else self._clock.monotonic() + delay
            return delay

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        # A long queue is no reason to restart, which would only start it again. A slot's holder is watched.
        self._due = math.inf
        async with self._turns.take():
            self._due = self._clock.monotonic()
            yield

    async def _reconcile_or_back_off(self) -> float | None:
        if not await fence.opens_within(self._settings.poll_seconds):
            if self.was_enqueued:
                self.enqueue()
            return 0
        try:
            delay = await self._reconcile()
        except Exception as error:
            logger.warning("The reconcile failed: %s", error, exc_info=not isinstance(error, KubeError))
            metrics.RECONCILES.labels(self._kind, "Failure").inc()
            self._failures += 1
            return min(2.0 ** min(self._failures - 1, 10), self._settings.resync_seconds)
        metrics.RECONCILES.labels(self._kind, "Success").inc()
        self._failures = 0
        return delay
