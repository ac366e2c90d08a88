import asyncio

from aiohttp.test_utils import TestClient, TestServer

from inference_operator.kube.client import KubeError
from inference_operator.kube.fence import Fence
from inference_operator.runtime.health import health_app
from inference_operator.runtime.slots import Slots
from inference_operator.runtime.worker import OVERDUE_SECONDS, Worker
from inference_operator.settings import Settings
from tests.support.clock import ManualClock


class Gate:
    """A reconcile that ends when the test says so."""

    def __init__(self):
        self.entered = asyncio.Queue()
        self.results = asyncio.Queue()
        self.running = 0

    async def __call__(self):
        self.running += 1
        self.entered.put_nowait(self.running)
        try:
            return await self.results.get()
        finally:
            self.running -= 1


async def test_enqueues_during_a_reconcile_make_one_more():
    gate = Gate()
    worker = Worker("Kind", "name", gate, Settings(), ManualClock())
    running = asyncio.create_task(worker.run())
    await gate.entered.get()
    for _ in range(20):
        worker.enqueue()
    gate.results.put_nowait(3600)
    await gate.entered.get()
    gate.results.put_nowait(None)

    await running
    assert gate.entered.empty()


async def test_a_teardown_waits_for_the_reconcile_of_a_cancelled_run():
    gate = Gate()
    worker = Worker("Kind", "name", gate, Settings(), ManualClock())
    running = asyncio.create_task(worker.run())
    await gate.entered.get()
    running.cancel()
    teardown = asyncio.create_task(worker.reconcile_once())
    await asyncio.wait([running])
    gate.results.put_nowait(3600)
    gate.results.put_nowait(None)

    assert await gate.entered.get() == 1
    assert await teardown is None


async def test_a_failing_reconcile_backs_off_and_never_reads_as_finished():
    async def fail():
        raise KubeError(0, "no answer")

    worker = Worker("Kind", "name", fail, Settings(resync_seconds=5), ManualClock())
    assert [await worker.reconcile_once() for _ in range(5)] == [1, 2, 4, 5, 5]


async def test_an_enqueue_outlasts_a_closed_fence():
    async def finish():
        return 3600

    clock = ManualClock()
    fence = Fence(lambda: None, clock)
    worker = Worker("Kind", "name", finish, Settings(poll_seconds=0.001), clock)
    worker.enqueue()
    with fence.around_new_tasks():
        assert await worker.reconcile_once() == 0
        fence.open_until(3600)
        assert (await worker.reconcile_once(), worker.was_enqueued) == (3600, True)
        assert (await worker.reconcile_once(), worker.was_enqueued) == (3600, False)


async def test_liveness_fails_while_a_reconcile_is_overdue():
    async def finish():
        return 3600

    clock = ManualClock()
    worker = Worker("InferenceCluster", "prod", finish, Settings(), clock)
    clock.advance(OVERDUE_SECONDS + 1)
    async with TestClient(TestServer(health_app(lambda: [worker]))) as client:
        overdue = await client.get("/healthz")
        assert (overdue.status, await overdue.text()) == (
            500,
            "Reconciles are overdue: InferenceCluster/prod\n",
        )
        await worker.reconcile_once()
        assert (await client.get("/healthz")).status == 200


async def test_a_reconcile_that_is_stuck_is_overdue_and_one_that_waits_for_its_slot_is_not():
    gate, clock, slots = Gate(), ManualClock(), Slots(quick=1, hold_seconds=3600)
    workers = [Worker("Kind", name, gate, Settings(), clock, slots) for name in ("first", "second")]
    running = asyncio.gather(*(each.reconcile_once() for each in workers))
    await gate.entered.get()
    clock.advance(OVERDUE_SECONDS + 1)
    assert [each.overdue for each in workers] == [True, False]

    gate.results.put_nowait(3600)
    await gate.entered.get()
    assert [each.overdue for each in workers] == [False, False]
    gate.results.put_nowait(3600)
    await running
