"""Paces Python's full garbage collections by the time that they take.

The Nebius SDK's messages hold reference cycles, and only a full collection frees those that have grown old.
CPython starts one by counting objects, and no count suits both a small fleet's memory and a large one's CPU.
"""

import asyncio
import gc
import time

# Most of a reconcile's objects die young at this pace, and CPython never starts a full collection itself.
_THRESHOLDS = (10_000, 10, 2**31 - 1)
_SHARE_OF_A_CORE = 0.03
_CHECK_SECONDS = 1


async def collect_garbage() -> None:
    """Make a full collection whenever objects have grown old, within a fixed share of the CPU."""
    # The imported modules never become garbage, so no collection has to visit them.
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    seen = _promotions()
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if (promotions := _promotions()) > seen:
            seen = promotions
            began = time.thread_time()
            gc.collect()
            await asyncio.sleep((time.thread_time() - began) / _SHARE_OF_A_CORE)


def _promotions() -> int:
    """Return how many collections have moved their survivors to the oldest generation."""
    return int(gc.get_stats()[1]["collections"])
