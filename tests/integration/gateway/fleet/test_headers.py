"""Callers' headers, on their way through a gateway and a listener with Envoy Gateway's settings."""

import contextlib
import json

import pytest

from inference_operator.gateway.cluster.manifests import traffic_policies
from inference_operator.gateway.fleet import entrance
from inference_operator.stack.gateway import gateway_request
from tests.integration.stack.driver import request
from tests.sandbox.waiting import eventually
from tests.sandbox.workload.envoy_config import connection_manager
from tests.sandbox.workload.envoy_fields import unmodelled
from tests.support.fleet_gateway import Cluster, service


@contextlib.asynccontextmanager
async def behind(policies, gateway, scripted, folder):
    """Serve team/echo through a listener that has the first of the policies."""
    policy = policies(gateway_request(request()))[0]
    assert not unmodelled(policy["kind"], policy)
    ports = {"scripted": scripted.plain.number}
    cluster = Cluster("south", folder, gateway.authority, ports, http=connection_manager(policy))

    async def answers():
        return (await gateway.chat("team/echo")).ok

    try:
        await gateway.serve(service("team/echo", cluster.replica("scripted")))
        await eventually(answers)
        scripted.requests.clear()
        yield
    finally:
        cluster.process.kill()


@pytest.mark.parametrize("policies", [entrance.policies, traffic_policies], ids=["entrance", "own gateway"])
async def test_a_header_with_an_underscore_is_dropped_and_fails_no_request(
    gateway, scripted, tmp_path, policies
):
    headers = {"session_id": "1", "x_modelplane_caller": "another"}
    async with behind(policies, gateway, scripted, tmp_path):
        response = await gateway.call("/v1/responses", {"model": "team/echo"}, headers=headers)

    assert response.status == 200
    [received] = scripted.requests
    assert not [name for name in received.headers if "_" in name]


async def test_a_provider_is_not_told_the_callers_address(gateway, scripted):
    await gateway.serve(service("team/outside", scripted.provider()))

    await gateway.chat("team/outside")

    [received] = scripted.requests
    assert [name for name, value in received.headers.items() if "127.0.0.1" in value] == ["Host"]


async def test_too_many_headers_are_refused_by_the_gateway_and_blamed_on_no_replica(
    gateway, scripted, tmp_path
):
    async def status(headers):
        return (await gateway.call("/v1/responses", {"model": "team/echo"}, headers=headers)).status

    async with behind(entrance.policies, gateway, scripted, tmp_path):
        by_count = [await status({f"x-{n}": "x" for n in range(count)}) for count in range(60, 100)]
        by_size = [await status({f"x-{n}": "x" * 1024 for n in range(kib)}) for kib in (54, 58)]

    assert set(by_count) == {200, 431}
    assert by_size == [200, 431]
    refused = await gateway.call("/v1/responses", headers={f"x-{n}": "x" for n in range(100)})
    assert json.loads(refused.raw)["error"]["code"] == "headers_too_large"
