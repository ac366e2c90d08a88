"""A fleet gateway's pod and clusters' entrances as real Envoy processes on loopback, with no Kubernetes."""

import contextlib
import json
import signal
import ssl
import sys
from dataclasses import replace
from pathlib import Path

import aiohttp

from inference_operator.clock import Clock
from inference_operator.gateway.certificates import current_authority, current_certificate
from inference_operator.gateway.fleet import sidecar
from inference_operator.gateway.fleet.config import Backend, Caller, Config, Endpoint, Entrance, Service
from inference_operator.gateway.fleet.envoy.bundle import ENVOY_ARGUMENTS, Bundle, render
from inference_operator.gateway.fleet.envoy.protos import extension, socket_address, tls_certificate
from tests.sandbox import binaries
from tests.sandbox.processes import Port, Process
from tests.sandbox.waiting import eventually

LOOPBACK = "127.0.0.1"
PLATFORM_KEY, TEAM_KEY, OTHER_KEY = "platform-secret", "team-secret", "other-secret"
CALLERS = {
    PLATFORM_KEY: Caller("platform/apiKey", None),
    TEAM_KEY: Caller("team/apiKey", ("team",)),
    OTHER_KEY: Caller("other/apiKey", ("other",)),
}


def service(name, *endpoints, **fields):
    backends = tuple(each if isinstance(each, Backend) else Backend(each) for each in endpoints)
    return Service(name, backends, **fields)


def issue(authority, host, **options):
    return current_certificate(None, authority, [host], Clock().now(), **options)


def start_envoy(folder):
    return Process([binaries.envoy(), *ENVOY_ARGUMENTS, "--concurrency", "1"], folder / "envoy.log")


def static_envoy(folder, port, routes, upstreams, tls, *, bootstrap=None, http=None, **cluster_fields):
    """Start an Envoy with one TLS listener, and a cluster for each of `upstreams`' loopback ports."""
    manager = extension(
        "http",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="static",
        route_config={"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        **(http or {"http_filters": [extension("router", "filters.http.router.v3.Router")]}),
    )
    chain = {
        "filters": [manager],
        "transport_socket": extension("tls", "transport_sockets.tls.v3.DownstreamTlsContext", **tls),
    }
    clusters = [
        {
            **cluster_fields,
            "name": name,
            "load_assignment": {
                "cluster_name": name,
                "endpoints": [
                    {"lb_endpoints": [{"endpoint": {"address": socket_address(LOOPBACK, number)}}]}
                ],
            },
        }
        for name, number in upstreams.items()
    ]
    listener = {"address": socket_address(LOOPBACK, port), "filter_chains": [chain]}
    folder.mkdir(exist_ok=True)
    resources = {"static_resources": {"listeners": [listener], "clusters": clusters}}
    (folder / "bootstrap.json").write_text(json.dumps(resources | (bootstrap or {})))
    return start_envoy(folder)


class Cluster:
    """A cluster's entrance: mutual TLS, and a route for each replica's port."""

    def __init__(self, name, folder, authority, replicas, **settings):
        self._port = Port()
        self.entrance = Entrance(name, LOOPBACK, f"{name}.entrance.test", self._port.number)
        routes = [
            {
                "match": {"prefix": f"/team/{replica}/"},
                "route": {"cluster": replica, "prefix_rewrite": "/", "timeout": "0s"},
            }
            for replica in replicas
        ]
        common = {
            "tls_certificates": [tls_certificate(issue(authority, self.entrance.server_name))],
            "validation_context": {"trusted_ca": {"inline_string": authority.certificate_pem}},
            "alpn_protocols": ["h2"],
        }
        tls = {"require_client_certificate": True, "common_tls_context": common}
        self.process = static_envoy(folder / name, self._port.number, routes, replicas, tls, **settings)

    def replica(self, name, model="engine-model", **fields):
        return Endpoint(f"{name}.team.replica", self.entrance, f"/team/{name}/v1", model=model, **fields)

    @contextlib.contextmanager
    def dark(self):
        """Take connections and answer nothing."""
        self.process.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send(signal.SIGCONT)


class Gateway:
    """One proxy with its sidecar. The bundle's file stands for the mounted Secret."""

    def __init__(self, folder: Path, authority=None):
        self.folder = folder
        self.authority = authority or current_authority(None, "test", Clock().now())
        self._ports = Port(), Port(), Port()
        self.url = f"https://{LOOPBACK}:{self._ports[0].number}"
        self.sidecar_url = f"http://{LOOPBACK}:{self._ports[1].number}"
        self.trust = ssl.create_default_context(cadata=self.authority.certificate_pem)
        folder.mkdir(exist_ok=True)
        (folder / "roots.pem").write_text(self.authority.certificate_pem)
        self.base = Config(
            services=(),
            entrances=(),
            callers=CALLERS,
            server_certificates=(issue(self.authority, LOOPBACK),),
            client_certificate=issue(self.authority, "gateway.test", client=True),
            entrance_ca_pem=self.authority.certificate_pem,
            address=LOOPBACK,
            port=self._ports[0].number,
            limits_port=self._ports[2].number,
            peers=((LOOPBACK, self._ports[2].number),),
            system_roots=str(folder / "roots.pem"),
        )

    async def __aenter__(self):
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self.trust, limit=0))
        self.deliver(render(self.base))
        arguments = ["serve", "bundle.json.gz", "--port", str(self._ports[1].number), "--drain-seconds", "0"]
        self.sidecar = Process(
            [sys.executable, "-I", sidecar.__file__, *arguments], self.folder / "sidecar.log"
        )
        await eventually((self.folder / "bootstrap.json").exists, "the sidecar to unpack")
        self.envoy = start_envoy(self.folder)
        await eventually(self.is_ready, timeout=30)
        return self

    async def __aexit__(self, *_):
        await self.session.close()
        self.envoy.kill()
        self.sidecar.kill()

    def deliver(self, bundle: Bundle):
        (self.folder / "next").write_bytes(bundle.packed())
        (self.folder / "next").rename(self.folder / "bundle.json.gz")

    async def serve(self, *services, timeout=20, **changes):
        """Change the configuration, and wait until Envoy runs it."""
        await self.run(render(replace(self.base, services=services, **changes)), timeout=timeout)

    async def run(self, bundle: Bundle, *, timeout=20):
        self.deliver(bundle)

        async def is_live():
            status = await self.status()
            assert (status["version"], status["pending"]) == (bundle.version, []), self.log[-2000:]
            return True

        await eventually(is_live, timeout=timeout)

    async def is_ready(self):
        self.envoy.check_running()
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with self.session.get(f"{self.sidecar_url}/ready") as response:
                return response.ok

    async def status(self):
        async with self.session.get(f"{self.sidecar_url}/status") as response:
            assert response.ok
            return await response.json()

    async def metrics(self):
        async with self.session.get(f"{self.sidecar_url}/metrics") as response:
            return await response.text()

    @property
    def log(self):
        return (self.folder / "envoy.log").read_text()

    def log_lines(self, service):
        lines = (
            json.loads(line) for line in self.log.splitlines() if line.startswith("{") and line.endswith("}")
        )
        return [line for line in lines if line["service"] == service]

    async def call(self, path, body=None, *, key=TEAM_KEY, method="POST", headers=None):
        """Return the response, with its body in `raw`. `body` is sent as JSON if it is a dict."""
        sent = {"Authorization": f"Bearer {key}"} if key else {}
        content = {"json": body} if isinstance(body, dict) else {"data": body}
        async with self.session.request(
            method, self.url + path, headers=sent | (headers or {}), **content
        ) as response:
            response.raw = await response.read()
            return response

    async def chat(self, model, *turns, key=TEAM_KEY, **fields):
        """Return the response to a conversation whose turns are the user's and the assistant's by turns."""
        messages = [{"role": "system", "content": "Be brief."}] + [
            {"role": "assistant" if index % 2 else "user", "content": turn}
            for index, turn in enumerate(turns or ["Hello"])
        ]
        body = {"model": model, "messages": messages, "max_tokens": 1, **fields}
        return await self.call("/v1/chat/completions", body, key=key)

    async def answered_by(self, model, *turns):
        response = await self.chat(model, *turns)
        assert response.status == 200, response.raw
        return json.loads(response.raw)["system_fingerprint"]
