"""A limit on how many objects of a kind are reconciled at once.

After a restart every object is due. Run side by side, they would all be so slow that their calls time out.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from inference_operator import tasks

QUICK_SLOTS = 8
# Slow reconciles mostly wait, for a dark cluster or a rate limit, but each holds connections and memory.
SLOW_SLOTS = 48
HOLD_SECONDS = 2.0


class Slots:
    """The slots of one kind. Reconciles that wait for longer than `hold_seconds` have slots of their own."""

    def __init__(
        self, quick: int = QUICK_SLOTS, slow: int = SLOW_SLOTS, hold_seconds: float = HOLD_SECONDS
    ) -> None:
        self.hold_seconds = hold_seconds
        self.for_quick = asyncio.Semaphore(quick)
        self.for_slow = asyncio.Semaphore(slow)


class Turns:
    """One object's turns at the slots."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._slow = False

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Wait for a slot, and hold it for the block.

        A block that turns out slow trades its slot for a slow one, so that a dark cluster holds up no other.
        The object's next turn then starts in a slow slot.
        """
        slots = self._slots
        held = slots.for_slow if self._slow else slots.for_quick

        async def trade_when_slow() -> None:
            nonlocal held
            await _until_idle_for(slots.hold_seconds)
            self._slow = True
            if held is slots.for_quick:
                await slots.for_slow.acquire()
                held = slots.for_slow
                slots.for_quick.release()

        await held.acquire()
        self._slow = False
        trading = tasks.spawn("trade a slot", trade_when_slow())
        try:
            yield
        finally:
            trading.cancel()
            held.release()


async def _until_idle_for(seconds: float) -> None:
    """Return once the process has been idle for this long in all.

    A reconcile that is slow only because the process is busy would be slower still beside more of them.
    """
    loop, idle = asyncio.get_running_loop(), 0.0
    began, cpu_before = loop.time(), time.process_time()
    while idle < seconds:
        await asyncio.sleep(seconds / 4)
        idle = (loop.time() - began) - (time.process_time() - cpu_before)
