"""The fleet gateway's data plane beside a bare Envoy, round robin and LiteLLM. Each proxy has one worker.

LiteLLM is measured only if LITELLM names its program, and only where there is no network to reach:

    python3 -m venv /tmp/litellm && /tmp/litellm/bin/pip install 'litellm[proxy]'
    LITELLM=/tmp/litellm/bin/litellm unshare --map-root-user --net \
        sh -c 'ip link set lo up && .venv/bin/python -m tests.bench gateway'
"""

import asyncio
import contextlib
import itertools
import json
import os
import socket
import statistics
import time
from dataclasses import replace

import aiohttp
import psutil

from inference_operator.gateway.fleet.config import MIB, Caller
from inference_operator.gateway.fleet.envoy.bundle import Bundle, render
from inference_operator.gateway.fleet.envoy.clusters import clusters
from inference_operator.gateway.fleet.envoy.protos import tls_certificate
from inference_operator.gateway.fleet.names import replica_endpoint
from tests.bench.gauges import report
from tests.sandbox.engine import Engine
from tests.sandbox.processes import Port, Process, run
from tests.sandbox.waiting import eventually
from tests.support.fleet_gateway import CALLERS, LOOPBACK, TEAM_KEY, Cluster, Gateway, service, static_envoy

MODEL = "engine-model"
CALLERS_AT_ONCE = 8
AUTHORIZATION = {"Authorization": f"Bearer {TEAM_KEY}"}


async def measure(directory):
    directory.mkdir()
    async with contextlib.AsyncExitStack() as stack:
        gateway = Gateway(directory / "gateway")
        fast = await stack.enter_async_context(Engine("fast", [MODEL], token_seconds=0))
        caching = [
            await stack.enter_async_context(Engine(f"caching{index}", [MODEL], prefill_seconds=0.03, slots=4))
            for index in range(4)
        ]
        # A longer prefill keeps this process, which plays all the users and engines, from being the limit.
        roomy = {"prefill_seconds": 0.1, "slots": 32, "cache_size": 800}
        large = [
            await stack.enter_async_context(Engine(f"large{index}", [MODEL], **roomy)) for index in range(4)
        ]
        ports = {each.name: each.port for each in (fast, *caching, *large)}
        cluster = Cluster("east", directory, gateway.authority, ports)
        stack.callback(cluster.process.kill)
        gateway.base = replace(gateway.base, entrances=(cluster.entrance,))
        await stack.enter_async_context(gateway)
        await gateway.serve(service("team/fast", cluster.replica("fast")))
        await eventually(lambda: gateway.answered_by("team/fast"))

        cost = await _beside_bare_envoy(gateway, cluster, directory)
        await _beside_litellm(gateway, cost, fast, directory)
        await _stall(gateway, cluster.replica(caching[0].name), directory)
        for engines, slots, users, rounds in ((caching, 4, 12, 40), (large, 32, 96, 6)):
            replicas = [cluster.replica(each.name, slots=slots) for each in engines]
            await _beside_round_robin(gateway, replicas, users, rounds)
        await _thousand_services(gateway, cluster)


async def _cpu_for_a_request(session, url, model, pid, count):
    """Return the CPU seconds that the process spends on each 1 KiB chat request."""
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "word " * 190}]}

    async def call(times):
        for _ in range(times):
            async with session.post(
                f"{url}/v1/chat/completions", json=body, headers=AUTHORIZATION
            ) as response:
                assert response.status == 200, await response.text()
                await response.read()

    async def spent(total):
        before = sum(psutil.Process(pid).cpu_times()[:2])
        await asyncio.gather(*(call(total // CALLERS_AT_ONCE) for _ in range(CALLERS_AT_ONCE)))
        return (sum(psutil.Process(pid).cpu_times()[:2]) - before) / total

    await spent(count // 5)
    return await spent(count)


async def _beside_bare_envoy(gateway, cluster, directory):
    """Compare with an Envoy that has the same TLS on both sides, and only forwards."""
    port, (entrance, *_) = Port(), clusters(gateway.base)
    route = {"match": {"prefix": "/"}, "route": {"cluster": "east", "prefix_rewrite": "/team/fast/"}}
    bare = static_envoy(
        directory / "bare",
        port.number,
        [route],
        {"east": cluster.entrance.port},
        {"common_tls_context": {"tls_certificates": [tls_certificate(gateway.base.server_certificates[0])]}},
        transport_socket=entrance["transport_socket"],
        http2_protocol_options={},
    )
    try:
        url = f"https://{LOOPBACK}:{port.number}"
        await _until_listening(gateway.session, url)
        rounds = [
            (
                await _cpu_for_a_request(gateway.session, gateway.url, "team/fast", gateway.envoy.pid, 2000),
                await _cpu_for_a_request(gateway.session, url, MODEL, bare.pid, 2000),
            )
            for _ in range(3)
        ]
    finally:
        bare.kill()
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    report("Gateway, CPU for a 1 KiB request", ours * 1000, " ms")
    report("Bare Envoy, the same", theirs * 1000, " ms")
    report("Gateway over bare Envoy", ours / theirs, "x", at_most=2)
    return ours


async def _beside_litellm(gateway, our_cost, engine, directory):
    program = os.environ.get("LITELLM")
    if not program or [name for _, name in socket.if_nameindex()] != ["lo"]:
        print("LiteLLM: not measured. tests/bench/gateway.py says how to.", flush=True)
        return
    port = Port()
    target = {
        "model": f"openai/{MODEL}",
        "api_base": f"http://{LOOPBACK}:{engine.port}/v1",
        "api_key": "none",
    }
    config = {
        "model_list": [{"model_name": "team/fast", "litellm_params": target}],
        "general_settings": {"master_key": TEAM_KEY},
    }
    (directory / "litellm.yaml").write_text(json.dumps(config))
    arguments = ["--config", "litellm.yaml", "--host", LOOPBACK, "--port", str(port.number)]
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    litellm = Process([program, *arguments], directory / "litellm.log", environment)
    try:
        url = f"http://{LOOPBACK}:{port.number}"
        await _until_listening(gateway.session, url)
        cost = await _cpu_for_a_request(gateway.session, url, "team/fast", litellm.pid, 400)
    finally:
        litellm.kill()
    # The client and the engine share the machine, so a core's throughput is taken from the CPU spent.
    report("Gateway, requests for a second of one core", 1 / our_cost)
    report("LiteLLM, the same", 1 / cost)
    ratio = cost / our_cost
    print(
        f"Gateway over LiteLLM: {ratio:.3g}x  (at least 30: {'met' if ratio >= 30 else 'MISSED'})", flush=True
    )


async def _stall(gateway, replica, directory):
    """Report the longest pause in a stream, of a token every 20 ms, while its worker takes huge requests."""
    await gateway.serve(service("team/stream", replica))
    prompts = {
        "an image": [{"url": "A" * 15 * MIB}],
        # This is the kind that is hardest to scan.
        "small arrays": [[1, "\\"]] * (15 * MIB // 11),
    }
    for kind, prompt in prompts.items():
        (directory / "huge.json").write_text(json.dumps({"prompt": prompt, "model": "team/absent"}))
        # Another process sends them, so that this one is free to read the stream.
        options = ["--silent", "--cacert", gateway.base.system_roots, "--json", f"@{directory}/huge.json"]
        options += ["--header", f"x-api-key: {TEAM_KEY}", *[f"{gateway.url}/v1/completions"] * 3]
        body = {"model": "team/stream", "prompt": "Hello", "max_tokens": 30_000, "stream": True}
        async with gateway.session.post(
            f"{gateway.url}/v1/completions", json=body, headers=AUTHORIZATION
        ) as stream:
            uploads, arrivals = asyncio.create_task(run("curl", *options)), []
            while not uploads.done():
                await stream.content.readany()
                arrivals.append(time.perf_counter())
        assert uploads.result().count("model_not_found") == 3
        pause = max(later - earlier for earlier, later in itertools.pairwise(arrivals))
        report(f"Longest pause in a stream, beside requests of 15 MiB of {kind}", pause * 1000, " ms")


async def _beside_round_robin(gateway, replicas, users, rounds):
    """The users chat for six turns under one system prompt, with engines that cache prefixes."""

    async def chat(topic):
        messages, waits = [{"role": "system", "content": "Be brief."}], []
        for turn in range(6):
            messages.append({"role": "user", "content": f"{topic}, question {turn}"})
            body = {"model": "team/chat", "messages": messages, "max_tokens": 4, "stream": True}
            began = time.perf_counter()
            async with gateway.session.post(
                f"{gateway.url}/v1/chat/completions", json=body, headers=AUTHORIZATION
            ) as response:
                assert (await response.content.readline()).startswith(b"data:")
                waits.append(time.perf_counter() - began)
                await response.read()
            messages.append({"role": "assistant", "content": f"Answer {turn}"})
        return waits

    async def mean_wait(policy):
        played = [
            await asyncio.gather(*(chat(f"{policy} {n} {user}") for user in range(users)))
            for n in range(rounds)
        ]
        return statistics.mean(wait for chats in played for waits in chats for wait in waits)

    await gateway.serve(service("team/chat", *replicas))
    hashed = await mean_wait("hashed")
    config = replace(gateway.base, services=(service("team/chat", *replicas, balancing="LeastRequest"),))
    files = {
        name: text.replace("LEAST_REQUEST", "ROUND_ROBIN") for name, text in render(config).files.items()
    }
    await gateway.run(Bundle("round-robin", files))
    in_turn = await mean_wait("in turn")
    report(f"Mean first token of {users} users with PrefixCache", hashed * 1000, " ms")
    report("PrefixCache over round robin", hashed / in_turn, "x", at_most=0.6)


async def _thousand_services(gateway, cluster):
    def replicas(index):
        return [
            cluster.replica(replica_endpoint(f"model-{index}-{n}"), f"org/model-{index}") for n in range(3)
        ]

    services = [service(f"team-{index // 10}/model-{index}", *replicas(index)) for index in range(1000)]
    callers = CALLERS | {os.urandom(32).hex(): Caller(f"team-{n}/apiKey", (f"team-{n}",)) for n in range(100)}
    await gateway.serve(*services, callers=callers, timeout=120)
    last = service("zeta/fast", cluster.replica("fast"))
    callers[TEAM_KEY] = Caller("zeta/apiKey", ("zeta",))
    began = time.perf_counter()
    await gateway.serve(*services, last, callers=callers, timeout=120)
    report(
        "With 1,000 services of 3 replicas, a change is rendered and live in",
        time.perf_counter() - began,
        " s",
        at_most=5,
    )
    packed = render(replace(gateway.base, services=tuple(services), callers=callers)).packed()
    report("Their configuration", len(packed) / 1000, " kB", at_most=1000)
    report("Envoy's memory", psutil.Process(gateway.envoy.pid).memory_info().rss / MIB, " MiB")
    cost = await _cpu_for_a_request(gateway.session, gateway.url, last.name, gateway.envoy.pid, 2000)
    report("CPU for a request to the last of them", cost * 1000, " ms")


async def _until_listening(session, url):
    async def answers():
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with session.get(url):
                return True

    await eventually(answers, url, timeout=120)
