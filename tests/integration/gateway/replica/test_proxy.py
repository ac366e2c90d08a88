"""The proxy of a routed replica's pod, as a real Envoy between stand-ins for the picker and the engines."""

import asyncio
import contextlib
import io
import itertools
import json
from dataclasses import dataclass

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from inference_operator.gateway.replica.proxy import PICKER_MESSAGE_BYTES, Proxy
from tests.sandbox import binaries
from tests.sandbox.engine import Engine
from tests.sandbox.picker import Picker
from tests.sandbox.processes import Port, Process
from tests.sandbox.waiting import eventually
from tests.support.traffic import Target, Traffic

LOOPBACK = "127.0.0.1"
DESTINATION, PREFILLER = "x-gateway-destination-endpoint", "x-prefiller-host-port"


@dataclass
class Pod:
    url: str
    own: Engine
    other: Engine
    picker: Picker

    async def ask(self, **fields):
        return await Traffic(Target(self.url), max_tokens=1).ask(**fields)

    async def follows_the_picker(self):
        return (await self.ask()).engine == "other"


@pytest.fixture
async def pod(tmp_path):
    """A pod whose picker sends every prompt to another."""
    async with (
        Engine("own", ["model"]) as own,
        Engine("other", ["model"]) as other,
        Picker(max_message_bytes=PICKER_MESSAGE_BYTES) as picker,
    ):
        picker.headers = {DESTINATION: f"127.0.0.1:{other.port}"}
        with contextlib.ExitStack() as exits:
            exits.callback((port := Port()).release)
            pickers = (LOOPBACK, picker.port, picker.port)
            proxy = Proxy(port.number, own.port, *pickers, decodes=True, picking_seconds=2, address=LOOPBACK)
            options = ["--disable-hot-restart", "--concurrency", "1", "--config-yaml"]
            envoy = Process([binaries.envoy(), *options, json.dumps(proxy.bootstrap())], tmp_path / "log")
            exits.callback(envoy.kill)
            pod = Pod(f"http://127.0.0.1:{port.number}", own, other, picker)
            await eventually(lambda: envoy.check_running() or pod.follows_the_picker(), "the proxy")
            yield pod


@pytest.mark.parametrize("length", [500_000, 6_000_000], ids=["long", "above gRPC's default limit"])
async def test_a_long_prompt_reaches_the_picked_pod_whole_with_the_pickers_headers(pod, length):
    pod.picker.headers |= {PREFILLER: "prefill:8000"}
    messages = [{"role": "user", "content": "x" * length}]

    async def is_picked():
        return (await pod.ask(messages=messages)).engine == "other"

    await eventually(is_picked)
    received = pod.other.requests[-1]
    assert json.loads(received.body)["messages"] == messages
    assert received.headers[PREFILLER] == "prefill:8000"
    assert received.headers["transfer-encoding"] == "chunked"


async def test_a_caller_cannot_choose_a_pod_and_other_paths_pass_the_picker_by(pod):
    pod.picker.headers = {}
    chosen = {DESTINATION: f"127.0.0.1:{pod.other.port}", PREFILLER: f"127.0.0.1:{pod.other.port}"}
    chosen |= {"x-llm-d-model-name-rewrite": "another", "x-data-parallel-rank": "1"}
    pod.own.requests.clear()
    pod.other.requests.clear()
    async with aiohttp.ClientSession(pod.url, headers=chosen, raise_for_status=True) as session:
        await session.post("/v1/completions", json={"prompt": "Hello", "max_tokens": 1})
        await session.post("/v1/embeddings", json={"input": "not for the picker"})
        await session.get("/metrics")
    assert not pod.other.requests
    assert {"/v1/completions", "/v1/embeddings"} <= {each.path for each in pod.own.requests}
    assert not any(name in each.headers for each in pod.own.requests for name in chosen)
    assert not any(b"not for the picker" in body for body in pod.picker.bodies)


async def test_the_engine_gets_the_body_as_it_was_sent_and_not_as_the_picker_spells_it(pod):
    body = '{"seed": 9007199254740993, "prompt": "Grüße",  "max_tokens": 1}'.encode()

    async def reaches_the_picked_pod():
        async with aiohttp.ClientSession(pod.url, raise_for_status=True) as session:
            answer = await (await session.post("/v1/completions", data=body)).json()
        return answer["system_fingerprint"] == "other"

    await eventually(reaches_the_picked_pod)
    assert pod.other.requests[-1].body == body


async def test_a_caller_cannot_tell_a_decode_engine_where_to_fetch_a_cache(pod):
    plain = '{"prompt": "a", "kv_transfer_params"\n : {}}'
    refused = [
        plain.encode(),
        plain.encode("utf-16"),
        plain.replace("kv_", r"\u006Bv\u005f").encode(),
        b'{"sampling_params": {"extra_args": {"kv_transfer_params": {}}}}',
        b'{"prompt": "bootstrap_host", "bootstrap_host": "elsewhere"}',
    ]
    async with aiohttp.ClientSession(pod.url) as session:
        requests = [("POST", "/v1/completions"), ("POST", "/generate"), ("PUT", "/generate")]
        for request, body in itertools.product(requests, refused):
            response = await session.request(*request, data=body)
            assert response.status == 400
            assert "is set between the engines" in (await response.json())["error"]["message"]
    for mention in (plain, "kv_transfer_params"):
        assert (await pod.ask(messages=[{"role": "user", "content": mention}])).ok


async def test_a_websocket_passes_the_guard_of_a_decode_engine(pod):
    async def echo(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_str(await socket.receive_str())
        return socket

    pod.own.kill()
    async with (
        RawTestServer(echo, host=LOOPBACK, port=pod.own.port),
        aiohttp.ClientSession(pod.url) as session,
        session.ws_connect("/v1/realtime") as socket,
    ):
        await socket.send_str("Hello")
        assert await socket.receive_str(timeout=10) == "Hello"


async def test_the_pod_itself_answers_whatever_goes_wrong_with_picking(pod):
    async def assert_answers_itself():
        answer = await pod.ask()
        assert (answer.error, answer.engine) == ("", "own")

    for pod.picker.refusal in (400, 500, 503):
        await assert_answers_itself()
    pod.picker.refusal = None
    pod.other.kill()
    await assert_answers_itself()
    pod.picker.hangs = True
    await assert_answers_itself()
    await pod.picker.kill()
    await assert_answers_itself()


async def test_of_several_pods_that_a_picker_names_the_first_answers(pod):
    pod.picker.headers = {DESTINATION: f"127.0.0.1:{pod.other.port},127.0.0.1:{pod.own.port}"}
    await eventually(pod.follows_the_picker, timeout=10)


async def test_a_picker_that_sheds_load_is_obeyed(pod):
    pod.picker.refusal = 429

    async def is_shed():
        return (await pod.ask()).status == 429

    await eventually(is_shed)


async def test_an_answer_outlasts_the_time_for_picking(pod):
    assert (await pod.ask(max_tokens=150)).ok


async def test_losing_the_picker_cuts_no_answer(pod):
    traffic = Traffic(Target(pod.url), max_tokens=50)
    asking = asyncio.create_task(traffic.ask())
    await eventually(lambda: traffic.streaming or asking.done())
    await pod.picker.kill()
    assert (await asking).ok


async def test_the_largest_request_that_a_fleet_gateway_admits_is_served(pod):
    body = b'{"prompt": "a", "max_tokens": 1}'.ljust(64 * 2**20)

    async with aiohttp.request("POST", f"{pod.url}/v1/completions", data=io.BytesIO(body)) as response:
        assert response.status == 200
        engine = {"own": pod.own, "other": pod.other}[(await response.json())["system_fingerprint"]]
    assert len(engine.requests[-1].body) == len(body)
