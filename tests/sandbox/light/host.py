"""Clusters whose nodes are Ready, with their GPUs published, at once. No pod runs in them."""

import asyncio
import contextlib
import copy
import json
import re
import ssl
import time

from aiohttp import web
from yarl import URL

from inference_operator.kube.kinds import NAMESPACE, NODE, POD, RESOURCE_SLICE, Kind, Object
from tests.sandbox import nodes
from tests.sandbox.certificates import server_context
from tests.sandbox.faults import FaultInjector
from tests.sandbox.light.api import answer, events, evict
from tests.sandbox.light.controllers import Controllers
from tests.sandbox.light.store import RefusedError, Store, collection_of
from tests.sandbox.world import Certificates, CloudSide, Machine

_POD_PROXY = re.compile(r"/api/v1/namespaces/(?P<namespace>[^/]+)/pods/[^/]+/proxy/")


class LightCluster:
    def __init__(
        self, object_name: str, cloud: CloudSide, ca_pem: str, faults: FaultInjector, *, controllers: bool
    ):
        self.object_name = object_name
        self.cloud = cloud
        self.ca_pem = ca_pem
        self.endpoint = ""
        self.running = False
        self.writes: list[str] = []  # "METHOD path" of each write that came over the wire
        self.read_at: dict[str, float] = {}  # by path: the time.monotonic() of its last GET
        self._faults = faults
        self._store = Store()
        self.controllers = Controllers(self._store) if controllers else None
        self._http = web.Server(self._handle, handler_cancellation=True, access_log=None)
        for name in ("default", "kube-system"):
            self._put({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": name}})

    async def start(self, tls: ssl.SSLContext) -> None:
        self._listener = await asyncio.get_running_loop().create_server(self._http, "127.0.0.1", 0, ssl=tls)
        self.endpoint = f"https://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self.running = True

    async def stop(self) -> None:
        self.running = False
        self._listener.close()
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()

    def objects(self, kind: Kind, labels: str = "") -> list[Object]:
        return copy.deepcopy(self._store.select(collection_of(kind), labels=labels))

    async def add_node(self, machine: Machine) -> None:
        if not machine.joins:
            return
        node = self._put(nodes.node(machine))
        if machine.gpus:
            self._put(nodes.resource_slice(machine, node["metadata"]["uid"]))

    async def remove_node(self, name: str) -> None:
        self._store.discard(collection_of(NODE), "", name)
        self._store.discard(collection_of(RESOURCE_SLICE), "", nodes.slice_name(name))
        for pod in self._store.select(collection_of(POD), fields=f"spec.nodeName={name}"):
            self._store.discard(*_key(pod))

    async def drain_node(self, name: str, seconds: float | None) -> bool:
        """Cordon and evict as a cloud does. Return whether the node emptied in time."""
        if self._store.find(collection_of(NODE), "", name):
            self._store.merge(collection_of(NODE), "", name, {"spec": {"unschedulable": True}})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._evict_from(name):
                    await self._store.changed.wait()
                return True
        return False

    async def apply(self, manifest: Object) -> None:
        """Status is stored too, so a test can write a Pending pod or a NotReady node."""
        self._put(manifest)

    async def delete(self, manifest: Object) -> None:
        self._store.discard(*_key(manifest))

    async def read(self, path: str) -> Object | None:
        url = URL(path)
        try:
            return copy.deepcopy(answer(self._store, "GET", url.path, url.query))
        except RefusedError as refusal:
            if refusal.code == 404:
                return None
            raise

    def _evict_from(self, node: str) -> bool:
        emptied = True
        for pod in self._store.select(collection_of(POD), fields=f"spec.nodeName={node}"):
            metadata = pod["metadata"]
            if all(owner["kind"] != "DaemonSet" for owner in metadata.get("ownerReferences", ())):
                try:
                    evict(self._store, metadata["namespace"], metadata["name"])
                except RefusedError:
                    emptied = False
        return emptied

    def _put(self, manifest: Object) -> Object:
        return self._store.apply(*_key(manifest), manifest)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        await self._faults.outlast("black-hole", cluster=self.object_name)
        try:
            if not self.cloud.authenticate(request.headers.get("Authorization", "").removeprefix("Bearer ")):
                raise RefusedError(401, "Unauthorized", "Unauthorized")
            if request.query.get("watch"):
                return await self._watch(request)
            if self.controllers and (proxied := _POD_PROXY.match(request.path)):
                return web.json_response(self.controllers.answer_for_pod(proxied["namespace"]))
            if request.method == "GET":
                self.read_at[request.path] = time.monotonic()
            else:
                self.writes.append(f"{request.method} {request.path}")
            body = json.loads(await request.content.read() or b"null")
            result = answer(
                self._store, request.method, request.path, request.query, body, request.content_type
            )
        except RefusedError as refusal:
            status = {
                "kind": "Status",
                "code": refusal.code,
                "reason": refusal.reason,
                "message": str(refusal),
                "details": {"name": request.path.rpartition("/")[2]},
            }
            return web.json_response(status, status=refusal.code)
        if "PartialObjectMetadataList" in request.headers.get("Accept", ""):
            result |= {"items": [{"metadata": item["metadata"]} for item in result["items"]]}
        return web.json_response(result, status=201 if request.method == "POST" else 200)

    async def _watch(self, request: web.BaseRequest) -> web.StreamResponse:
        stream, response = events(self._store, request.path, request.query), web.StreamResponse()
        await response.prepare(request)
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(int(request.query["timeoutSeconds"])):
                async for event in stream:
                    await self._faults.outlast("black-hole", cluster=self.object_name)
                    await response.write(json.dumps(event).encode() + b"\n")
        return response


class LightHost:
    def __init__(self, certificates: Certificates, faults: FaultInjector, *, controllers: bool = False):
        """With `controllers`, each cluster reports its pods, gateways and routes as working."""
        self._controllers = controllers
        self.clusters: list[LightCluster] = []
        self._tls = server_context(certificates)
        self._ca_pem = certificates.ca.read_text()
        self._faults = faults

    async def start_cluster(self, cloud_name: str, object_name: str, cloud: CloudSide) -> LightCluster:
        cluster = LightCluster(object_name, cloud, self._ca_pem, self._faults, controllers=self._controllers)
        await cluster.start(self._tls)
        self.clusters.append(cluster)
        return cluster

    def cluster(self, object_name: str) -> LightCluster:
        """The newest running cluster of this InferenceCluster."""
        return {cluster.object_name: cluster for cluster in self.clusters if cluster.running}[object_name]

    async def stop(self) -> None:
        for cluster in self.clusters:
            await cluster.stop()


def _key(manifest: Object) -> tuple[str, str, str]:
    metadata = manifest["metadata"]
    return collection_of(Kind.of(manifest)), metadata.get("namespace", ""), metadata["name"]
