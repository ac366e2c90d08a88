"""What a real Envoy does by itself when endpoints fail, and while its configuration changes."""

import asyncio
import io
import json
import signal
from dataclasses import replace
from datetime import timedelta

from inference_operator.clock import Clock
from inference_operator.gateway.certificates import current_authority
from inference_operator.gateway.fleet.config import MIB, Backend
from inference_operator.gateway.fleet.envoy import clusters
from inference_operator.gateway.fleet.envoy.bundle import Bundle, render
from tests.sandbox.waiting import consistently, eventually
from tests.support.fleet_gateway import CALLERS, LOOPBACK, TEAM_KEY, Gateway, issue, service, start_envoy
from tests.support.traffic import Target, Traffic


def traffic(gateway, model, **options):
    return Traffic(Target(gateway.url, TEAM_KEY, gateway.authority.certificate_pem), model=model, **options)


async def test_a_request_gets_past_many_dead_replicas_and_one_without_a_route(fleet, gateway):
    dead = [fleet.east.replica(name) for name in ("unrouted", *(f"dead{index}" for index in range(12)))]
    await gateway.serve(service("team/mostly-dead", *dead, fleet.west.replica("west-0")))
    answers = await asyncio.gather(
        *(gateway.answered_by("team/mostly-dead", str(index)) for index in range(20))
    )
    assert set(answers) == {"west-0"}


async def test_a_fallback_is_used_only_when_every_replica_fails(fleet, gateway, scripted):
    fallback = Backend(scripted.provider(model="theirs", api_key="their-key"), priority=5)
    dead = fleet.east.replica("dead0")
    await gateway.serve(
        service("team/half", dead, fleet.east.replica("east-0"), fallback),
        service("team/none", dead, fallback),
    )
    assert {await gateway.answered_by("team/half", str(index)) for index in range(20)} == {"east-0"}
    assert [(await gateway.chat("team/none")).status for _ in range(5)] == [200] * 5
    assert {json.loads(each.body)["model"] for each in scripted.requests} == {"theirs"}


async def test_a_429_goes_to_another_endpoint_and_never_back_to_the_only_one(fleet, gateway, scripted):
    scripted.status = 429
    busy, spare = scripted.provider(), Backend(fleet.east.replica("east-0"), priority=1)
    await gateway.serve(service("team/spare", busy, spare), service("team/alone", busy))
    assert await gateway.answered_by("team/spare") == "east-0"
    scripted.requests.clear()
    assert (await gateway.chat("team/alone")).status == 429
    assert len(scripted.requests) == 1


async def test_a_429_from_a_providers_own_envoy_goes_to_another_endpoint_too(fleet, gateway, scripted):
    scripted.status = 429
    scripted.headers |= {"x-envoy-ratelimited": "true"}
    spare = Backend(fleet.east.replica("east-0"), priority=1)
    await gateway.serve(service("team/limited", scripted.provider(), spare))
    assert await gateway.answered_by("team/limited") == "east-0"


async def test_answers_that_time_out_eject_nothing(fleet, gateway):
    fallback = Backend(fleet.west.replica("west-0"), priority=1)
    await gateway.serve(service("team/long", fleet.east.replica("east-2"), fallback, request_seconds=1))
    too_long = await asyncio.gather(*(gateway.chat("team/long", max_tokens=1000) for _ in range(3)))
    assert [each.status for each in too_long] == [504] * 3
    assert await gateway.answered_by("team/long") == "east-2"


async def test_a_large_request_is_retried_whole(fleet, gateway, scripted):
    await gateway.serve(
        service("team/large", fleet.east.replica("dead0"), Backend(scripted.provider(), priority=1))
    )
    body = json.dumps({"model": "team/large", "prompt": [1] * (5 * MIB)}).encode()
    assert (await gateway.call("/v1/completions", io.BytesIO(body))).status == 200
    assert [each.body == body for each in scripted.requests] == [True]


async def test_a_callers_500s_eject_nothing(fleet, gateway, scripted):
    scripted.status = 500
    await gateway.serve(
        service("team/500", scripted.provider(), Backend(fleet.east.replica("east-0"), priority=1))
    )
    assert [(await gateway.chat("team/500")).status for _ in range(6)] == [500] * 6


async def test_a_dark_cluster_is_left_and_a_slow_answer_elsewhere_is_generated_once(fleet, gateway):
    fallback = Backend(fleet.east.replica("east-1"), priority=1)
    await gateway.serve(
        service("team/dark", fleet.west.replica("west-0"), fallback),
        service("team/slow", fleet.east.replica("east-2")),
    )
    assert await gateway.answered_by("team/dark") == "west-0"
    before = len(fleet.engines["east-2"].requests)
    # This answer sends no byte for longer than it takes to give the dark cluster up.
    slow = asyncio.create_task(gateway.chat("team/slow", max_tokens=2500))

    with fleet.west.dark():
        caught = asyncio.create_task(gateway.answered_by("team/dark"))

        async def is_left():
            done, pending = await asyncio.wait(
                [asyncio.create_task(gateway.answered_by("team/dark"))], timeout=1
            )
            for task in pending:
                task.cancel()
            return done and done.pop().result() == "east-1"

        await eventually(is_left)
        assert (await gateway.status())["unreachable"] == ["west"]
        assert not caught.done(), "the cluster was left only once its connection had been given up"
        assert await asyncio.wait_for(caught, 30) == "east-1"

    assert (await slow).status == 200
    assert len(fleet.engines["east-2"].requests) == before + 1

    async def is_back():
        return await gateway.answered_by("team/dark") == "west-0"

    await eventually(is_back)


async def test_an_engine_cannot_mark_its_whole_cluster_as_down(fleet, gateway, scripted):
    scripted.headers |= {"x-envoy-immediate-health-check-fail": "true"}
    fallback = Backend(fleet.west.replica("west-0"), priority=1)
    await gateway.serve(
        service("team/echo", fleet.east.replica("scripted")),
        service("team/neighbour", fleet.east.replica("east-0"), fallback),
    )
    for _ in range(5):
        await gateway.chat("team/echo")
        assert await gateway.answered_by("team/neighbour") == "east-0"


async def test_an_entrance_must_prove_its_name(fleet, gateway, scripted):
    impostor = replace(fleet.east.entrance, cluster="south", server_name="south.entrance.test")
    await gateway.serve(service("team/south", replace(fleet.east.replica("scripted"), origin=impostor)))
    assert (await gateway.chat("team/south")).status == 503
    assert scripted.requests == []


async def test_timeouts_cut_an_answer_without_repeating_it(fleet, gateway):
    replica, engine = fleet.east.replica("east-2"), fleet.engines["east-2"]
    await gateway.serve(
        service("team/a", replica, request_seconds=0.5), service("team/b", replica, idle_seconds=0.5)
    )
    engine.requests.clear()
    assert [(await gateway.chat(name, max_tokens=1000)).status for name in ("team/a", "team/b")] == [504, 504]
    assert len(engine.requests) == 2


async def test_moves_and_changes_of_keys_and_certificates_fail_no_request(fleet, gateway):
    east, west = fleet.east.replica("east-0"), fleet.west.replica("west-0")
    renewed = current_authority(gateway.authority, "test", Clock().now() + timedelta(days=3000))
    assert renewed != gateway.authority
    await gateway.serve(service("team/moving", east))
    async with (
        traffic(gateway, "team/moving", streams=4, max_tokens=3) as short,
        traffic(gateway, "team/moving", streams=1, max_tokens=500) as long,
    ):
        for replicas, changes in [
            ([west], {}),
            ([east, west], {"callers": CALLERS | {"new": CALLERS[TEAM_KEY]}}),
            ([east], {"client_certificate": issue(renewed, "gateway.test", client=True)}),
            ([west], {"server_certificates": (issue(renewed, LOOPBACK), issue(renewed, "second.test"))}),
        ]:
            await short.more_answers(8)
            await gateway.serve(service("team/moving", *replicas), **changes)
        await short.more_answers(8)
    short.assert_none_failed()
    long.assert_none_failed()
    assert short.engines.keys() == {"east-0", "west-0"}


async def test_requests_are_held_until_a_sleeping_model_wakes(fleet, gateway, monkeypatch):
    monkeypatch.setattr(clusters, "MAX_HELD", 3)
    await gateway.serve(service("team/asleep", hold_seconds=600))
    calls = [asyncio.create_task(gateway.chat("team/asleep")) for _ in range(3)]

    async def are_held():
        return (await gateway.status())["attempts"]["team/asleep"] >= 6

    await eventually(are_held)
    one_too_many = await gateway.chat("team/asleep")
    assert (one_too_many.status, "Retry-After" in one_too_many.headers) == (503, True)
    await gateway.serve(service("team/asleep", fleet.east.replica("east-0"), hold_seconds=600))
    assert [(await call).status for call in calls] == [200] * 3


async def test_holding_ends(gateway):
    await gateway.serve(service("team/asleep", hold_seconds=1))
    response = await gateway.chat("team/asleep")
    assert (response.status, "Retry-After" in response.headers) == (503, True)


async def test_a_rejected_file_is_reported_and_keeps_a_restarted_proxy_unready(fleet, tmp_path):
    async with Gateway(tmp_path, fleet.gateway.authority) as gateway:
        qwen = service("team/qwen", fleet.east.replica("east-0"))
        await gateway.serve(qwen)
        files = dict(render(replace(gateway.base, services=(replace(qwen, balancing="LeastRequest"),))).files)
        files["clusters.json"] = files["clusters.json"].replace("LEAST_REQUEST", "NO_SUCH_POLICY")
        gateway.deliver(Bundle("bad", files))

        async def only_clusters_are_pending():
            status = await gateway.status()
            return (status["version"], status["pending"]) == ("bad", ["clusters"])

        await eventually(only_clusters_are_pending, timeout=20)
        assert await gateway.is_ready()
        assert await gateway.answered_by("team/qwen") == "east-0"

        gateway.envoy.kill()
        gateway.envoy = start_envoy(gateway.folder)
        await eventually(only_clusters_are_pending, timeout=20)

        async def is_unready():
            return not await gateway.is_ready()

        await consistently(is_unready, seconds=1)
        await gateway.serve(qwen)
        await eventually(gateway.is_ready)

        # A stopping pod finishes its answers first.
        answer = asyncio.create_task(gateway.chat("team/qwen", max_tokens=200))
        await eventually(lambda: fleet.engines["east-0"].running)
        gateway.sidecar.send(signal.SIGTERM)
        async with gateway.session.get(f"{gateway.sidecar_url}/drained"):
            gateway.envoy.kill()
        assert (await answer).status == 200
