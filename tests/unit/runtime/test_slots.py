"""Reconciles start a few at a time, and those that hang keep no other from starting."""

import asyncio
import time

from inference_operator.runtime.slots import Slots, Turns
from tests.sandbox.waiting import consistently, eventually


class Reconciles:
    def __init__(self):
        self.running, self.ended = [], asyncio.Event()

    def start(self, name, turns):
        async def run():
            async with turns.take():
                self.running.append(name)
                await self.ended.wait()

        return asyncio.create_task(run())


async def test_only_as_many_start_as_there_are_slots_and_the_rest_follow_in_order():
    slots, reconciles = Slots(2, hold_seconds=3600), Reconciles()
    tasks = [reconciles.start(number, Turns(slots)) for number in range(5)]
    await eventually(lambda: reconciles.running)
    assert reconciles.running == [0, 1]

    reconciles.ended.set()
    await asyncio.gather(*tasks)
    assert reconciles.running == [0, 1, 2, 3, 4]


async def test_one_that_hangs_gives_its_slot_back_and_next_time_takes_none_from_the_quick():
    slots, first = Slots(1, 2, hold_seconds=0), Reconciles()
    dark = Turns(slots)
    tasks = [first.start("dark", dark), first.start("other", Turns(slots))]
    await eventually(lambda: first.running == ["dark", "other"])
    first.ended.set()
    await asyncio.gather(*tasks)

    slots.hold_seconds, second = 3600, Reconciles()
    tasks = [
        second.start("dark", dark),
        second.start("quick", Turns(slots)),
        second.start("late", Turns(slots)),
    ]
    await eventually(lambda: second.running)
    assert second.running == ["dark", "quick"]
    second.ended.set()
    await asyncio.gather(*tasks)


async def test_none_counts_as_slow_while_the_process_is_busy(monkeypatch):
    slots, reconciles = Slots(1, 2, hold_seconds=0.01), Reconciles()
    with monkeypatch.context() as busy:
        busy.setattr(time, "process_time", asyncio.get_running_loop().time)
        tasks = [reconciles.start(number, Turns(slots)) for number in range(2)]
        await eventually(lambda: reconciles.running)
        await consistently(lambda: reconciles.running == [0], seconds=0.1)
        used = time.process_time()
        busy.setattr(time, "process_time", lambda: used)
        await eventually(lambda: reconciles.running == [0, 1])
    reconciles.ended.set()
    await asyncio.gather(*tasks)


async def test_slow_ones_are_limited_too_and_every_slot_comes_back():
    slots = Slots(1, 2, hold_seconds=0)
    for _ in range(2):
        reconciles = Reconciles()
        tasks = [reconciles.start(number, Turns(slots)) for number in range(5)]
        await eventually(lambda started=reconciles.running: len(started) >= 3)
        assert reconciles.running == [0, 1, 2]
        reconciles.ended.set()
        await asyncio.gather(*tasks)
