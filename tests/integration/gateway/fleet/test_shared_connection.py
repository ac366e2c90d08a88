"""All callers share a proxy's connection to an entrance, so what one of them does must not harm the rest."""

import asyncio
import contextlib
from dataclasses import dataclass

import aiohttp
import pytest

from inference_operator.gateway.fleet import entrance
from inference_operator.stack.gateway import gateway_request
from tests.integration.gateway.fleet.slow_caller import unread_speech
from tests.integration.stack.driver import request
from tests.sandbox.engine import Engine
from tests.sandbox.waiting import consistently, eventually
from tests.sandbox.workload.envoy_config import connection_manager
from tests.support.fleet_gateway import OTHER_KEY, Cluster, Gateway, service


@dataclass
class Bystander:
    """Another team's endless answer."""

    gateway: Gateway
    stream: aiohttp.StreamReader

    async def goes_on(self):
        assert (await asyncio.wait_for(self.gateway.chat("other/qwen", key=OTHER_KEY), 10)).ok
        self.stream.read_nowait()
        return b"data:" in await asyncio.wait_for(self.stream.readany(), 10)


@pytest.fixture
async def bystander(gateway, scripted, tmp_path):
    policy = entrance.policies(gateway_request(request()))[0]
    settings = {"http": connection_manager(policy), "bootstrap": entrance.BOOTSTRAP}
    async with Engine("qwen", ["engine-model"]) as engine, contextlib.AsyncExitStack() as exits:
        ports = {"qwen": engine.port, "scripted": scripted.plain.number}
        cluster = Cluster("south", tmp_path, gateway.authority, ports, **settings)
        exits.callback(cluster.process.kill)
        await gateway.serve(
            service("other/qwen", cluster.replica("qwen")),
            service("team/qwen", cluster.replica("qwen")),
            service("team/speech", cluster.replica("scripted")),
        )
        await eventually(lambda: gateway.answered_by("team/qwen"))
        body = {"model": "other/qwen", "prompt": "Hello", "max_tokens": 30_000, "stream": True}
        answer = await exits.enter_async_context(
            gateway.session.post(f"{gateway.url}/v1/completions", json=body, headers={"x-api-key": OTHER_KEY})
        )
        yield Bystander(gateway, answer.content)


@pytest.mark.parametrize("value", ["", "gzip"])
async def test_a_te_header_in_a_request_or_an_answer_cuts_no_other_answer(
    gateway, scripted, bystander, value
):
    body = {"model": "team/speech"}
    assert (await gateway.call("/v1/audio/speech", body, headers={"TE": value})).ok
    assert await bystander.goes_on()

    scripted.headers["TE"] = value
    await gateway.call("/v1/audio/speech", body)
    assert await bystander.goes_on()


async def test_a_caller_may_give_up_hundreds_of_requests_at_once(gateway, bystander):
    async def attempts():
        return (await gateway.status())["attempts"]["team/qwen"]

    # The handshakes come first, so that the requests are young when they are given up.
    await asyncio.gather(*(gateway.call("/healthz", method="GET") for _ in range(60)))
    for _ in range(6):
        sent = await attempts() + 60
        calls = [asyncio.create_task(gateway.chat("team/qwen", max_tokens=30_000)) for _ in range(60)]

        async def all_wait(sent=sent):
            return await attempts() >= sent

        await eventually(all_wait)
        for call in calls:
            call.cancel()

    assert await bystander.goes_on()


async def test_callers_may_pause_in_huge_answers(gateway, scripted, bystander):
    async with unread_speech(gateway, scripted, 128), unread_speech(gateway, scripted, 128):
        await consistently(bystander.goes_on, seconds=3)
