import asyncio
import gc
import weakref

import pytest

from inference_operator import tasks
from inference_operator.runtime import collector
from tests.sandbox.waiting import eventually


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
async def collecting(monkeypatch):
    monkeypatch.setattr(collector, "_CHECK_SECONDS", 0.01)
    thresholds, task = gc.get_threshold(), asyncio.create_task(collector.collect_garbage())
    await eventually(lambda: gc.get_threshold() != thresholds)
    yield
    await tasks.cancel(task)
    gc.set_threshold(*thresholds)


async def test_a_cycle_that_has_grown_old_is_freed(collecting):
    cycle = Cycle()
    gc.collect(1)
    reference = weakref.ref(cycle)
    del cycle
    await eventually(lambda: reference() is None, timeout=10)
