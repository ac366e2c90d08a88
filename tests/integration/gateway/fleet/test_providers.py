"""Reaching an outside provider whose name server fails, or that speaks only HTTP/1.1."""

import asyncio
import contextlib
import math
from dataclasses import replace

import pytest

from inference_operator.gateway.fleet.config import Provider
from inference_operator.gateway.fleet.envoy import bundle
from inference_operator.gateway.fleet.envoy.protos import extension, socket_address
from tests.sandbox.network import Listener, splice
from tests.sandbox.upstream.dns import answer_to
from tests.sandbox.waiting import eventually
from tests.support.fleet_gateway import LOOPBACK, Gateway, service

A_RECORD = b"\x00\x01"
SERVER_FAILURE = b"\x81\x82"


class NameServer:
    """Resolves every name to loopback, once it has failed `to_fail` lookups of an IPv4 address."""

    def __init__(self):
        self.to_fail = 0
        # A resolver tries a lookup several times, under one id.
        self.failed_ids = set()
        self.listener = Listener(self._converse)

    async def _converse(self, client):
        reader, writer = client
        while True:
            query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            answer = self._answer(query)
            writer.write(len(answer).to_bytes(2) + answer)

    def _answer(self, query):
        query_id, (_, _, after_name) = query[:2], query[12:].partition(b"\x00")
        if after_name.startswith(A_RECORD) and len(self.failed_ids) < self.to_fail:
            self.failed_ids.add(query_id)
        if query_id in self.failed_ids:
            return query_id + SERVER_FAILURE + query[4:]
        return answer_to(query, lambda name: [LOOPBACK])


@pytest.fixture
async def name_server(monkeypatch):
    """Make a gateway that starts from now on ask only this name server."""
    server = NameServer()
    resolver = extension(
        "cares",
        "network.dns_resolver.cares.v3.CaresDnsResolverConfig",
        resolvers=[socket_address(LOOPBACK, await server.listener.open())],
        dns_resolver_options={"use_tcp_for_dns_lookups": True, "no_default_search_domain": True},
    )
    bootstrap = bundle.bootstrap() | {"typed_dns_resolver_config": resolver}
    monkeypatch.setattr(bundle, "bootstrap", lambda: bootstrap)
    with contextlib.closing(server.listener):
        yield server


async def test_a_provider_is_reached_after_its_first_lookup_fails_and_while_later_ones_do(
    name_server, scripted, tmp_path
):
    named = replace(scripted.provider(), origin=Provider("provider.test", scripted.plain.number, tls=False))
    async with Gateway(tmp_path) as gateway:
        name_server.to_fail = 1
        await gateway.serve(service("team/named", named))
        assert (await gateway.chat("team/named")).status == 200
        assert len(name_server.failed_ids) == 1

        name_server.to_fail = math.inf
        # Envoy starts the third only once it has acted on the failure of the second.
        await eventually(lambda: len(name_server.failed_ids) >= 3)
        assert (await gateway.chat("team/named")).status == 200


async def test_a_burst_to_an_http1_provider_does_not_wait_behind_one_connection(gateway, scripted):
    second_connection, connections = asyncio.Event(), []

    async def stall_the_first(client):
        connections.append(client)
        if len(connections) > 1:
            second_connection.set()
        await second_connection.wait()
        await splice(client, await asyncio.open_connection(LOOPBACK, scripted.secure.number))

    with contextlib.closing(Listener(stall_the_first)) as relay:
        stalling = replace(scripted.provider(), origin=Provider(LOOPBACK, await relay.open(), tls=True))
        await gateway.serve(service("team/burst", stalling))
        answers = await asyncio.gather(*(gateway.chat("team/burst") for _ in range(16)))

    assert [each.status for each in answers] == [200] * 16
    await eventually(lambda: len(gateway.log_lines("team/burst")) == 16)
    assert {line["attempts"] for line in gateway.log_lines("team/burst")} == {1}
