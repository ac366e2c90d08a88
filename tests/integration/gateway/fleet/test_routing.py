"""Which requests pass a real Envoy, and where they go."""

import asyncio
import contextlib
import io
import json
from collections import Counter

import openai
import pytest

from inference_operator.gateway.fleet.config import MIB, Backend, Caller, Endpoint, Provider
from inference_operator.gateway.fleet.envoy.protos import (
    CALLER_HEADER,
    PEER_HEADER,
    SERVICE_HEADER,
    tls_certificate,
)
from tests.sandbox.processes import Port, run
from tests.sandbox.waiting import eventually
from tests.support.fleet_gateway import (
    CALLERS,
    LOOPBACK,
    OTHER_KEY,
    PLATFORM_KEY,
    TEAM_KEY,
    Gateway,
    issue,
    service,
    static_envoy,
)

HELLO = [{"role": "user", "content": "Hello"}]


def error_code(response):
    error = json.loads(response.raw)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["message"]
    assert response.content_type == "application/json"
    return response.status, error["code"]


@pytest.fixture
async def served(fleet, scripted):
    await fleet.gateway.serve(
        service("team/qwen", fleet.east.replica("east-0")),
        service("team/echo", fleet.east.replica("scripted")),
        service("team/empty"),
        service("other/qwen", fleet.west.replica("west-0")),
    )
    return fleet.gateway


def client(gateway, key=TEAM_KEY, path=""):
    http = openai.DefaultAsyncHttpxClient(verify=gateway.trust, trust_env=False)
    return openai.AsyncOpenAI(
        base_url=f"{gateway.url}{path}/v1", api_key=key, http_client=http, max_retries=0
    )


@pytest.mark.parametrize(("path", "model"), [("", "team/qwen"), ("/team/qwen", "any name")])
async def test_the_openai_client_works_by_model_and_by_path(served, path, model):
    async with client(served, path=path) as api:
        answer = await api.chat.completions.create(model=model, messages=HELLO, max_tokens=2)
        stream = await api.chat.completions.create(model=model, messages=HELLO, max_tokens=2, stream=True)
        streamed = "".join([chunk.choices[0].delta.content async for chunk in stream])
        embedding = await api.embeddings.create(model=model, input="x", encoding_format="float")
    assert answer.system_fingerprint == "east-0"
    assert streamed == answer.choices[0].message.content
    assert len(embedding.data) == 1


@pytest.mark.parametrize(
    ("key", "path", "models"),
    [
        (TEAM_KEY, "", ["team/echo", "team/empty", "team/qwen"]),
        (TEAM_KEY, "/team/qwen", ["team/qwen"]),
        (OTHER_KEY, "", ["other/qwen"]),
        (PLATFORM_KEY, "", ["other/qwen", "team/echo", "team/empty", "team/qwen"]),
    ],
)
async def test_models_lists_what_the_caller_may_use(served, key, path, models):
    async with client(served, key, path) as api:
        assert [model.id async for model in api.models.list()] == models
        assert (await api.models.retrieve(models[0])).id == models[0]


@pytest.mark.parametrize(
    ("request_line", "body", "key", "expected"),
    [
        ("POST /v1/chat/completions", {"model": "team/echo"}, None, (401, "invalid_api_key")),
        ("POST /v1/chat/completions", {"model": "team/echo"}, "wrong", (401, "invalid_api_key")),
        ("GET /v1/models", None, None, (401, "invalid_api_key")),
        ("POST /v1/chat/completions", {"model": "team/echo"}, OTHER_KEY, (403, "model_not_allowed")),
        ("POST /v1/chat/completions", {"model": "team/absent"}, OTHER_KEY, (403, "model_not_allowed")),
        ("POST /team/echo/v1/completions", {"model": "other/qwen"}, OTHER_KEY, (403, "model_not_allowed")),
        ("GET /v1/models/team/echo", None, OTHER_KEY, (403, "model_not_allowed")),
        ("POST /v1/chat/completions", {"model": "team/absent"}, TEAM_KEY, (404, "model_not_found")),
        ("POST /v1/chat/completions", {"model": 'gpt "é"'}, TEAM_KEY, (404, "model_not_found")),
        ("POST /v1/chat/completions", {"model": "qwen"}, PLATFORM_KEY, (404, "model_not_found")),
        ("GET /team/echo/metrics", None, TEAM_KEY, (404, "not_found")),
        ("POST /team/echo/v1/load_lora_adapter", {}, TEAM_KEY, (404, "not_found")),
        ("POST /team/echo/v1/completions/..%2F..%2Fsleep", {}, TEAM_KEY, (404, "not_found")),
        ("GET /v1/chat/completions", None, TEAM_KEY, (405, "method_not_allowed")),
        ("POST /v1/chat/completions", None, TEAM_KEY, (400, "invalid_request")),
        ("POST /v1/chat/completions", {"messages": []}, TEAM_KEY, (400, "invalid_request")),
        ("POST /v1/chat/completions", {"model": 7}, TEAM_KEY, (400, "invalid_request")),
        ("POST /v1/chat/completions", b'{"model":"team/echo"', TEAM_KEY, (400, "invalid_request")),
        ("POST /v1/completions", b'{"Model":"x","model":"team/echo"}', TEAM_KEY, (400, "invalid_request")),
        ("POST /v1/chat/completions", {"model": "team/empty"}, TEAM_KEY, (503, "unavailable")),
    ],
)
async def test_refusals_have_openais_shape_and_reach_no_endpoint(
    served, scripted, request_line, body, key, expected
):
    method, path = request_line.split()
    assert error_code(await served.call(path, body, key=key, method=method)) == expected
    assert scripted.requests == []


async def test_a_callers_own_internal_headers_are_ignored(served, scripted):
    forged = {
        "x-modelplane-key": "*|admin",
        "x-modelplane-route": "team/echo",
        "x-modelplane-caller": "admin",
    }
    response = await served.call("/v1/completions", {"model": "other/qwen"}, key=OTHER_KEY, headers=forged)
    assert json.loads(response.raw)["error"]["message"] == "Field required: prompt"
    assert scripted.requests == []


async def test_the_health_path_needs_no_key(served):
    assert (await served.call("/healthz", key=None, method="GET")).status == 200


@pytest.mark.parametrize(
    ("asked", "arrives"),
    [
        ("/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("/anthropic/v1/messages", "/v1/messages"),
        ("/team/echo/tokenize", "/tokenize"),
        ("/v2/rerank", "/v2/rerank"),
    ],
)
async def test_a_replica_gets_the_path_and_the_callers_name_but_no_key(served, scripted, asked, arrives):
    await served.call(asked, {"model": "team/echo"}, headers={"x-api-key": TEAM_KEY})
    [received] = scripted.requests
    assert received.path == arrives
    assert TEAM_KEY not in str(dict(received.headers))
    assert {name: value for name, value in received.headers.items() if "modelplane" in name} == {
        "x-modelplane-caller": "team/apiKey"
    }


async def test_each_provider_gets_its_own_path_model_and_credential(gateway, scripted):
    open_ai = scripted.provider("a", prefix="/openai/v1", model="big/model", api_key="key-%REQ(host)%")
    anthropic = scripted.provider("b", tls=False, schemas=("Anthropic",), api_key="other-key")
    await gateway.serve(service("team/mixed", open_ai, anthropic), service("team/openai", open_ai))

    await gateway.call("/v1/chat/completions", {"model": "team/mixed"})
    await gateway.call("/v1/messages", {"model": "team/mixed"}, key=None, headers={"x-api-key": TEAM_KEY})

    assert [
        (each.path, json.loads(each.body), each.headers.get("authorization"), each.headers.get("x-api-key"))
        for each in scripted.requests
    ] == [
        ("/openai/v1/chat/completions", {"model": "big/model"}, "Bearer key-%REQ(host)%", None),
        ("/v1/messages", {"model": "team/mixed"}, None, "other-key"),
    ]
    assert not [name for each in scripted.requests for name in each.headers if "modelplane" in name]
    assert error_code(await gateway.call("/v1/messages", {"model": "team/openai"})) == (
        400,
        "invalid_request",
    )


async def test_a_provider_that_offers_http2_is_called_over_it(gateway, tmp_path):
    port, protocol = Port(), {"header": {"key": "x-protocol", "value": "%PROTOCOL%"}}
    route = {
        "match": {"prefix": "/"},
        "direct_response": {"status": 200},
        "response_headers_to_add": [protocol],
    }
    certificates = [tls_certificate(issue(gateway.authority, LOOPBACK))]
    tls = {"common_tls_context": {"tls_certificates": certificates, "alpn_protocols": ["h2", "http/1.1"]}}
    provider = Endpoint("modern.team.endpoint", Provider(LOOPBACK, port.number, tls=True), "/v1")

    async def protocol_used():
        return (await gateway.chat("team/modern")).headers.get("x-protocol")

    with contextlib.ExitStack() as exits:
        exits.callback(static_envoy(tmp_path, port.number, [route], {}, tls).kill)
        await gateway.serve(service("team/modern", provider))
        assert await eventually(protocol_used) == "HTTP/2"


async def test_a_revoked_key_stops_and_a_shared_one_opens_both_namespaces(fleet, served):
    services = [service(name, fleet.east.replica("east-0")) for name in ("team/a", "other/a", "teams/a")]
    await served.serve(*services, callers={"shared": Caller("other/apiKey", ("other", "team"))})
    assert [(await served.chat(each.name, key="shared")).status for each in services] == [200, 200, 403]
    assert (await served.chat("team/a")).status == 401
    assert not [key for key in (*CALLERS, "shared") if key in served.log]


async def test_a_request_over_the_limit_is_refused_before_it_is_read(fleet, gateway, scripted):
    await gateway.serve(service("team/echo", fleet.east.replica("scripted")), max_request_bytes=2 * MIB)

    def body(size):
        return b'{"model":"team/echo","stream":true,"prompt":"'.ljust(size - 2, b"x") + b'"}'

    async def in_chunks(size):
        yield body(size)

    assert (await gateway.call("/v1/completions", io.BytesIO(body(2 * MIB)))).status == 200
    for size in (2 * MIB + 1, 3 * MIB):
        assert error_code(await gateway.call("/v1/completions", in_chunks(size))) == (
            413,
            "request_too_large",
        )
    host, port = gateway.url.removeprefix("https://").split(":")
    reader, writer = await asyncio.open_connection(host, port, ssl=gateway.trust)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nx-api-key: {TEAM_KEY}\r\nContent-Length: {3 * MIB}"
    writer.write(f"{head}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()
    assert len(scripted.requests) == 1


async def test_answers_go_on_while_huge_requests_are_half_sent(fleet, gateway, scripted):
    await gateway.serve(
        service("team/echo", fleet.east.replica("scripted")),
        service("team/qwen", fleet.east.replica("east-0")),
    )
    body = json.dumps({"prompt": [[1, "x"]] * (15 * MIB // 10), "model": "team/echo"}).encode()
    halfway, resume = asyncio.Semaphore(0), asyncio.Event()

    async def in_halves():
        yield body[: len(body) // 2]
        halfway.release()
        await resume.wait()
        yield body[len(body) // 2 :]

    uploads = [asyncio.create_task(gateway.call("/v1/completions", in_halves())) for _ in range(2)]
    for _ in uploads:
        await halfway.acquire()
    assert (await gateway.chat("team/qwen", stream=True, max_tokens=5)).raw.endswith(b"[DONE]\n\n")
    resume.set()
    assert [(await upload).status for upload in uploads] == [200, 200]
    assert [len(each.body) for each in scripted.requests] == [
        len(body) + len("engine-model") - len("team/echo")
    ] * 2


async def test_each_caller_of_a_limited_service_has_a_bucket(fleet, gateway):
    replica = fleet.east.replica("east-0")
    await gateway.serve(
        service("team/limited", replica, requests_per_minute=2), service("team/free", replica)
    )
    responses = [await gateway.chat("team/limited") for _ in range(3)]
    assert [response.status for response in responses] == [200, 200, 429]
    assert error_code(responses[2]) == (429, "rate_limit_exceeded")
    assert responses[2].headers["Retry-After"]
    assert (await gateway.chat("team/limited", key=PLATFORM_KEY)).status == 200
    assert (await gateway.chat("team/free")).status == 200


async def test_a_limit_holds_across_proxies_and_outlives_one(fleet, gateway, tmp_path):
    second = Gateway(tmp_path, gateway.authority)
    shared = {"peers": gateway.base.peers + second.base.peers, "entrances": gateway.base.entrances}
    shared["client_certificate"] = gateway.base.client_certificate
    services = [
        service(f"team/shared-{index}", fleet.east.replica("east-0"), requests_per_minute=1)
        for index in range(12)
    ]
    async with second:
        for proxy in (second, gateway):
            await proxy.serve(*services, **shared)
        for each in services[:6]:
            statuses = [(await proxy.chat(each.name)).status for proxy in (gateway, second, gateway)]
            assert statuses == [200, 429, 429]

    for each in services[6:]:
        assert (await gateway.chat(each.name)).status == 200

        async def is_refused(name=each.name):
            return (await gateway.chat(name)).status == 429

        await eventually(is_refused)


async def test_only_a_proxy_can_use_up_a_callers_requests(fleet, gateway):
    await gateway.serve(service("team/guarded", fleet.east.replica("east-0"), requests_per_minute=1))
    claims = {PEER_HEADER: "a guess", SERVICE_HEADER: "team/guarded", CALLER_HEADER: "team/apiKey"}
    async with gateway.session.get(f"http://{LOOPBACK}:{gateway.base.limits_port}/", headers=claims):
        assert [(await gateway.chat("team/guarded")).status for _ in range(2)] == [200, 429]


async def test_conversations_stay_on_one_replica_and_spread_over_all(fleet, gateway):
    replicas = [fleet.east.replica("east-0"), fleet.east.replica("east-1"), fleet.west.replica("west-0")]
    await gateway.serve(service("team/chat", *replicas))
    homes = [
        {
            await gateway.answered_by("team/chat", f"Topic {index}", *["Yes", "And?"] * turn)
            for turn in range(3)
        }
        for index in range(20)
    ]
    assert {len(home) for home in homes} == {1}
    assert set().union(*homes) == {"east-0", "east-1", "west-0"}


@pytest.mark.parametrize(("slots", "requests", "most"), [(None, 18, 9), (4, 9, 4)])
async def test_one_popular_prompt_overflows_to_other_replicas(fleet, gateway, slots, requests, most):
    replicas = [fleet.east.replica(f"east-{index}", slots=slots) for index in range(3)]
    await gateway.serve(service("team/chat", *replicas))
    engines, calls = [fleet.engines[f"east-{index}"] for index in range(3)], []
    for count in range(1, requests + 1):
        calls.append(asyncio.create_task(gateway.chat("team/chat", max_tokens=30_000)))
        await eventually(lambda count=count: sum(engine.running for engine in engines) == count)
    assert max(engine.running for engine in engines) <= most
    for call in calls:
        call.cancel()
    await eventually(
        lambda: not any(engine.running for engine in engines), "callers' leaving to stop the engines"
    )


@pytest.mark.parametrize("balancing", ["PrefixCache", "LeastRequest"])
async def test_weights_give_a_canary_its_share_even_of_identical_requests(fleet, gateway, balancing):
    backends = (
        Backend(fleet.east.replica("east-0"), weight=3),
        Backend(fleet.west.replica("west-0"), weight=1),
    )
    await gateway.serve(service("team/canary", *backends, split=True, balancing=balancing))
    shares = Counter([await gateway.answered_by("team/canary") for _ in range(160)])
    assert 15 <= shares["west-0"] <= 65


async def test_a_canary_keeps_its_share_while_requests_are_in_flight(fleet, gateway):
    stable, canary = Backend(fleet.east.replica("east-0"), weight=9), Backend(fleet.west.replica("west-0"))
    await gateway.serve(service("team/canary", stable, canary, split=True, balancing="LeastRequest"))
    engines, calls = [fleet.engines[name] for name in ("east-0", "west-0")], []
    for count in range(1, 61):
        calls.append(asyncio.create_task(gateway.chat("team/canary", max_tokens=30_000)))
        await eventually(lambda count=count: sum(engine.running for engine in engines) == count)
    on_canary = engines[1].running
    for call in calls:
        call.cancel()
    await eventually(lambda: not any(engine.running for engine in engines))
    assert 4 <= on_canary <= 8


async def test_a_canary_that_fails_at_once_keeps_its_share_among_small_engines(fleet, gateway, scripted):
    scripted.status, stable, calls = 500, fleet.engines["east-0"], []
    weights = {"east-0": 9, "scripted": 1}
    backends = [Backend(fleet.east.replica(name, slots=4), weight) for name, weight in weights.items()]
    await gateway.serve(service("team/canary", *backends, split=True))
    for count in range(1, 61):
        calls.append(asyncio.create_task(gateway.chat("team/canary", max_tokens=30_000)))
        await eventually(lambda count=count: stable.running + len(scripted.requests) == count)
    for call in calls:
        call.cancel()
    await eventually(lambda: not stable.running)
    assert len(scripted.requests) <= 24


async def test_http2_takes_a_body_up_to_the_limit(fleet, gateway, scripted, tmp_path):
    await gateway.serve(service("team/echo", fleet.east.replica("scripted")), max_request_bytes=20 * MIB)
    (tmp_path / "body").write_text(json.dumps({"model": "team/echo", "prompt": "x" * (19 * MIB)}))
    options = ["--http2", "--silent", "--cacert", gateway.base.system_roots, "--json", f"@{tmp_path}/body"]
    options += ["--header", f"x-api-key: {TEAM_KEY}", "--write-out", " %{http_version} %{http_code}"]
    assert await run("curl", *options, f"{gateway.url}/v1/completions") == "{} 2 200"
