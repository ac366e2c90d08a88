"""A real Envoy at the limits of its connections and its memory, and with callers who are slow to read."""

import asyncio
import contextlib
import io
import json
import re
import signal

import pytest

from inference_operator.gateway.fleet.config import MIB
from inference_operator.gateway.fleet.envoy import clusters, memory
from tests.integration.gateway.fleet.slow_caller import unread_speech
from tests.sandbox.waiting import consistently, eventually
from tests.sandbox.workload.envoy_config import connection_manager
from tests.support.fleet_gateway import LOOPBACK, Cluster, Gateway, service


@pytest.fixture
async def own_gateway(fleet, scripted, tmp_path):
    async with Gateway(tmp_path, fleet.gateway.authority) as gateway:
        await gateway.serve(service("team/speech", scripted.provider()))
        yield gateway


def stop(gateway):
    """Begin the pod's shutdown, and return what its preStop hook waits for."""
    gateway.sidecar.send(signal.SIGTERM)
    return asyncio.ensure_future(gateway.session.get(f"{gateway.sidecar_url}/drained"))


async def test_a_caller_who_pauses_gets_the_whole_answer_even_from_a_stopping_pod(own_gateway, scripted):
    async with unread_speech(own_gateway, scripted, 12) as reader:
        # The line is written once Envoy has the whole answer in its buffer.
        await eventually(lambda: own_gateway.log_lines("team/speech"))
        drained = stop(own_gateway)
        await consistently(lambda: not drained.done(), seconds=2)
        assert (await reader.read()).count(b".") >= 12 * MIB
        assert (await drained).ok


async def test_a_draining_proxy_keeps_an_answer_that_overflows_its_front_buffer(own_gateway, scripted):
    assert (await stop(own_gateway)).ok
    async with unread_speech(own_gateway, scripted, 40) as reader:
        # A draining Envoy begins to close a connection 5 seconds after its answer's headers.
        await consistently(lambda: not own_gateway.log_lines("team/speech"), seconds=7)
        assert (await reader.read()).count(b".") >= 40 * MIB


async def test_a_burst_on_a_new_connection_is_not_refused_by_the_entrance(fleet, gateway, tmp_path):
    ports = {"burst": fleet.engines["east-0"].port}
    cluster = Cluster("south", tmp_path, gateway.authority, ports, http=connection_manager(None))

    async def is_healthy():
        return "south" not in (await gateway.status())["unreachable"]

    async def all_wait():
        return (await gateway.status())["attempts"]["team/burst"] >= 120

    with contextlib.ExitStack() as exits:
        exits.callback(cluster.process.kill)
        await gateway.serve(service("team/burst", cluster.replica("burst")))
        await eventually(is_healthy)
        # The callers' own handshakes would otherwise outlast the gateway's patience with the entrance.
        await asyncio.gather(*(gateway.call("/healthz", method="GET") for _ in range(120)))
        with cluster.dark():
            calls = asyncio.gather(*(gateway.chat("team/burst") for _ in range(120)))
            await eventually(all_wait)
        assert {each.status for each in await calls} == {200}
    await eventually(lambda: len(gateway.log_lines("team/burst")) == 120)
    assert {line["attempts"] for line in gateway.log_lines("team/burst")} == {1}


@pytest.fixture
async def small_gateway(fleet, tmp_path, monkeypatch, heap_mib):
    monkeypatch.setattr(memory, "MAX_HEAP_MIB", heap_mib)
    async with Gateway(tmp_path, fleet.gateway.authority) as gateway:
        yield gateway


def send(gateway, model, size):
    body = json.dumps({"model": model, "prompt": "x" * size}).encode()
    return asyncio.create_task(gateway.call("/v1/completions", io.BytesIO(body)))


def assert_refused_for_now(response):
    assert (response.status, "Retry-After" in response.headers) == (503, True)
    assert "short of memory" in json.loads(response.raw)["error"]["message"]


@pytest.mark.parametrize("heap_mib", [160])
async def test_large_requests_that_wait_leave_room_for_ordinary_ones(small_gateway, scripted):
    gateway, awake, calls = small_gateway, service("team/awake", scripted.provider()), []
    await gateway.serve(awake, service("team/asleep", hold_seconds=600))

    async def each_is_held_or_refused():
        places = re.search(r"remaining_retries{.*} (\d+)", await gateway.metrics())
        return clusters.MAX_HELD - int(places[1]) == sum(not each.done() for each in calls)

    for _ in range(40):
        calls.append(send(gateway, "team/asleep", 4 * MIB))
        await eventually(each_is_held_or_refused)

    assert_refused_for_now(calls[-1].result())
    assert (await gateway.chat("team/awake")).ok

    await gateway.serve(awake, service("team/asleep", scripted.provider(), hold_seconds=600))
    assert [each.status for each in await asyncio.gather(*calls)].count(200) >= 16

    async def takes_large_ones_again():
        return (await send(gateway, "team/awake", 4 * MIB)).ok

    await eventually(takes_large_ones_again)


@pytest.mark.parametrize("heap_mib", [64])
async def test_a_full_proxy_refuses_new_requests_and_serves_those_that_it_holds(small_gateway, scripted):
    gateway = small_gateway
    await gateway.serve(service("team/asleep", hold_seconds=600))

    async def is_full():
        return not (await gateway.call("/healthz", method="GET")).ok

    held = [send(gateway, "team/asleep", 250_000) for _ in range(clusters.MAX_HELD)]
    await eventually(is_full)
    assert_refused_for_now(await gateway.chat("team/asleep"))

    await gateway.serve(service("team/asleep", scripted.provider(), hold_seconds=600))
    answers = await asyncio.wait_for(asyncio.gather(*held, return_exceptions=True), 30)
    assert [getattr(each, "status", None) for each in answers].count(200) >= 64


async def test_a_refused_head_request_gets_no_body(gateway):
    reader, writer = await asyncio.open_connection(LOOPBACK, gateway.base.port, ssl=gateway.trust)
    with contextlib.closing(writer):
        writer.write(b"HEAD /v1/models HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        answer = await reader.read()
    assert answer.startswith(b"HTTP/1.1 401 ")
    assert answer.endswith(b"\r\n\r\n")
