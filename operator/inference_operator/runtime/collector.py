"""Paces Python's garbage collector by the time that it takes.

The cloud SDKs' responses hold reference cycles, and only a full collection frees those that have grown old.
CPython starts one by counting objects, and no count suits both a small fleet's memory and a large one's CPU.
"""

import asyncio
import gc
import time

# A reconcile's objects die young at this pace, and CPython never starts a full collection itself.
_THRESHOLDS = (10_000, 10, 2**31 - 1)
_SHARE_OF_A_CORE = 0.01
_SHORTEST_PAUSE_SECONDS = 10


async def collect_garbage() -> None:
    """Make full collections for ever, as often as a fixed share of the CPU allows."""
    # The imported modules never become garbage, so no collection has to visit them.
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    while True:
        began = time.thread_time()
        gc.collect()
        await asyncio.sleep(max((time.thread_time() - began) / _SHARE_OF_A_CORE, _SHORTEST_PAUSE_SECONDS))
