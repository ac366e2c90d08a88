"""A small facade over kubernetes-asyncio that takes and returns plain dicts.

It adds the Lease's fence to every write, and one error type. Responses are read as JSON and not as the
library's typed models, which take five times the CPU to build and do not cover custom resources.
"""

import asyncio
import contextlib
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes_asyncio.client import ApiClient, Configuration

from inference_operator import metrics
from inference_operator.api.base import GROUP
from inference_operator.kube import fence
from inference_operator.kube.endpoint import Endpoint
from inference_operator.kube.kinds import POD, Kind, Object

FIELD_MANAGER = "inference-operator"
PAGE_SIZE = 500
CONNECTIONS = 16
BODY_LIMIT = 4 * 2**20
# The server ends a watch after one to two times this, and the next one starts with a fresh token.
WATCH_SECONDS = 240

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_GROUP_PATH = re.compile(
    r"/apis/(?P<group>[^/]+)/(?P<version>[^/]+)/(?:namespaces/[^/]+/)?(?P<plural>[^/?]+)"
)


class KubeError(Exception):
    """A request that failed. `status` is 0 when the server gave no answer."""

    def __init__(self, status: int, message: str, *, names_object: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.names_object = names_object


class TokenError(KubeError):
    """A request that was not sent, because the token source failed with `cause`."""

    def __init__(self, server: str, cause: Exception) -> None:
        super().__init__(0, f"There is no token for {server}: {cause}")
        self.cause = cause


@dataclass
class Snapshot:
    """The objects of a kind at one resource version."""

    items: list[Object] = field(default_factory=list)
    version: str = ""


class KubeClient:
    """A client of one API server. Every method raises only KubeError."""

    def __init__(
        self,
        endpoint: Endpoint,
        timeout: float = 15,
        *,
        target: str = "control",
        shared: ApiClient | None = None,
    ) -> None:
        """`target` says in metrics which kind of cluster this is.

        `shared` is a library client with the endpoint's TLS settings, which its owner closes.
        """
        self.endpoint = endpoint
        # How many objects an Applier has created with it, by namespace.
        self.created: Counter[str] = Counter()
        self._timeout = timeout
        self._free_connections = asyncio.Semaphore(CONNECTIONS)
        self._writes = metrics.KUBE_WRITES.labels(target)
        self._owns_api = shared is None
        self._api = shared or api_client(endpoint)

    async def close(self) -> None:
        if self._owns_api:
            await self._api.close()

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        """Return the object, or None if the server says that there is none."""
        return await self._unless_missing("GET", kind.path(namespace, name))

    async def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Object]:
        """Return every match. An optional kind that the server does not serve has none."""
        return (
            await self.snapshot(kind, namespace, labels=labels, fields=fields, metadata_only=metadata_only)
        ).items

    async def snapshot(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> Snapshot:
        """Like `list`, with the resource version that a watch continues from."""
        query = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        accept = _METADATA_ONLY if metadata_only else "application/json"
        snapshot = Snapshot()
        while page := await self._unless_missing("GET", kind.path(namespace), query=query, accept=accept):
            snapshot.items += page.get("items") or []
            snapshot.version = page["metadata"].get("resourceVersion", "")
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                break
        return snapshot

    async def watch(
        self,
        kind: Kind,
        version: str,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        silence_seconds: float | None = None,
    ) -> AsyncGenerator[tuple[str, Object], None]:
        """Yield each event's type and object after this resource version, bookmarks included.

        It ends when the server ends the watch, or has been silent for `silence_seconds`. A version that has
        expired raises KubeError with status 410.

        The library's `Watch` is not used, because each one loads the system's CA bundle for a client of its
        own, and a fleet has hundreds of watches.
        """
        query = {
            "watch": "true",
            "resourceVersion": version,
            "labelSelector": labels,
            "fieldSelector": fields,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(random.randint(WATCH_SECONDS, 2 * WATCH_SECONDS)),
        }
        headers = await self._authorization()
        with self._translating_errors():
            async with asyncio.timeout(self._timeout):
                response = await self._send("GET", kind.path(namespace), query, headers)
            async with response:
                while line := await _read_line(response, silence_seconds):
                    event = _decode(response.status, line)
                    if event["type"] == "ERROR":
                        raise _status_error(event["object"]["code"], event["object"])
                    yield event["type"], event["object"]

    async def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        """Create the object. Fails with 409 if it exists."""
        path = Kind.of(manifest).path(manifest["metadata"].get("namespace"))
        query = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else ""}
        return await self.request("POST", path, query=query, body=manifest)

    async def replace(self, manifest: Object) -> Object:
        """Replace the object. Fails with 409 if the manifest's resourceVersion is stale."""
        return await self.request("PUT", _path_of(manifest), body=manifest)

    async def apply(self, manifest: Object, *, force: bool = True) -> Object:
        """Apply the manifest on the server side, with unknown fields refused."""
        query = {"fieldManager": FIELD_MANAGER, "force": str(force).lower(), "fieldValidation": "Strict"}
        return await self.request(
            "PATCH",
            _path_of(manifest),
            query=query,
            # The server reads this body as YAML, which has no surrogate escapes, so emoji must go as UTF-8.
            body=json.dumps(manifest, ensure_ascii=False).encode(errors="replace"),
            content_type="application/apply-patch+yaml; charset=utf-8",
        )

    async def patch(self, kind: Kind, name: str, changes: Object, namespace: str | None = None) -> Object:
        """Send a JSON merge patch. Put metadata.resourceVersion in it to make it conditional."""
        return await self.request(
            "PATCH",
            kind.path(namespace, name),
            query={"fieldManager": FIELD_MANAGER},
            body=changes,
            content_type="application/merge-patch+json",
        )

    async def write_status(self, kind: Kind, current: Object, status: Object) -> bool:
        """Replace the status of exactly this object, if it differs. Return whether it was written."""
        if current.get("status") == status:
            return False
        metadata = current["metadata"]
        operations = [
            # A merge patch would ignore a wrong uid, and so could land on a namesake.
            {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = f"{kind.path(metadata.get('namespace'), metadata['name'])}/status"
        content_type = "application/json-patch+json"
        return (
            await self._unless_missing("PATCH", path, body=operations, content_type=content_type) is not None
        )

    async def delete(self, kind: Kind, name: str, namespace: str | None = None) -> bool:
        """Delete the object, and return whether there was one."""
        body = {"propagationPolicy": "Background"}
        return await self._unless_missing("DELETE", kind.path(namespace, name), body=body) is not None

    async def evict(self, name: str, namespace: str) -> None:
        """Evict a pod. Fails with 429 while a PodDisruptionBudget forbids it."""
        metadata = {"name": name, "namespace": namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
        await self._unless_missing("POST", f"{POD.path(namespace, name)}/eviction", body=body)

    async def get_from_pod(self, namespace: str, name: str, port: int, path: str) -> bytes:
        """Return the body of a GET to a pod through the API server's proxy, cut at BODY_LIMIT."""
        headers = {"Accept": "*/*"} | await self._authorization()
        proxy = POD.path(namespace, f"{name}:{port}") + "/proxy"
        with self._translating_errors():
            # It takes none of the limited connections, so that pods which hang delay no other request.
            async with (
                asyncio.timeout(self._timeout),
                await self._send("GET", proxy + path, {}, headers) as response,
            ):
                return await _read_bounded(response)

    async def stream(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        """Yield the body of a GET in pieces, such as a pod's log. Close it to stop early."""
        headers = {"Accept": "*/*"} | await self._authorization()
        with self._translating_errors():
            async with asyncio.timeout(self._timeout):
                response = await self._send("GET", path, query, headers)
            async with response:
                while piece := await asyncio.wait_for(response.content.read(2**16), self._timeout):
                    yield piece

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Object:
        """Send a request and return the JSON object that answers it. Empty query values are left out."""
        headers = {"Accept": accept, "Content-Type": content_type} | await self._authorization()
        with self._translating_errors():
            # Requests queue here and not in the connection pool, so that a write past the fence goes at once.
            async with asyncio.timeout(self._timeout), self._free_connections:
                if method != "GET":
                    if not await fence.opens_within(self._timeout / 2):
                        raise KubeError(0, fence.CLOSED)
                    self._writes.inc()
                async with await self._send(method, path, query or {}, headers, body) as response:
                    return _decode(response.status, await response.read())

    async def _authorization(self) -> dict[str, str]:
        headers = dict(self.endpoint.impersonation)
        if self.endpoint.token:
            try:
                headers["Authorization"] = f"Bearer {await self.endpoint.token()}"
            except Exception as error:
                raise TokenError(self.endpoint.server, error) from error
        return headers

    async def _send(
        self, method: str, path: str, query: Mapping[str, str], headers: dict[str, str], body: Any = None
    ) -> aiohttp.ClientResponse:
        """Return the unread response to a request that succeeded."""
        if {".", ".."} & set(path.split("/")):
            # The URL would be normalized into the path of some other object.
            raise KubeError(HTTPStatus.BAD_REQUEST, f"{path} is not the path of a Kubernetes object")
        response: aiohttp.ClientResponse = await self._api.call_api(
            path,
            method,
            query_params=[(key, value) for key, value in query.items() if value],
            header_params=headers,
            body=body,
            _preload_content=False,
            _host=self.endpoint.server.rstrip("/"),
        )
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        async with response:
            raise _status_error(response.status, _decode(response.status, await _read_bounded(response)))

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise KubeError(0, f"{self.endpoint.server} did not answer in time") from error
        except aiohttp.ClientError as error:
            raise KubeError(0, f"{self.endpoint.server} cannot be reached: {_cause(error)}") from error

    async def _unless_missing(self, method: str, path: str, **options: Any) -> Object | None:
        """Like `request`, but return None if the API server itself says that there is no such thing."""
        try:
            return await self.request(method, path, **options)
        except KubeError as error:
            if error.status == HTTPStatus.NOT_FOUND and (error.names_object or await self._lacks_kind(path)):
                return None
            raise

    async def _lacks_kind(self, path: str) -> bool:
        """Ask discovery whether the path's kind is not installed.

        The API server's 404 for an unknown kind is plain text like a proxy's, so it proves nothing.
        """
        match = _GROUP_PATH.match(path)
        if match is None or match["group"] == GROUP:
            return False
        api_version = f"{match['group']}/{match['version']}"
        discovery = await self.request("GET", "/apis")
        if discovery.get("kind") != "APIGroupList":
            return False
        if all(
            each["groupVersion"] != api_version for group in discovery["groups"] for each in group["versions"]
        ):
            return True
        resources = (await self.request("GET", f"/apis/{api_version}"))["resources"]
        return all(resource["name"] != match["plural"] for resource in resources)


async def _read_line(response: aiohttp.ClientResponse, silence_seconds: float | None) -> bytes:
    """Return the next line of a stream, or nothing once it has ended or gone silent."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(silence_seconds):
            return await response.content.readline()
    return b""


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    """Return the start of a body that may come from a pod, and so may have no end."""
    try:
        return await response.content.readexactly(BODY_LIMIT)
    except asyncio.IncompleteReadError as ended:
        return ended.partial


def _path_of(manifest: Object) -> str:
    metadata = manifest["metadata"]
    return Kind.of(manifest).path(metadata.get("namespace"), metadata["name"])


def _decode(status: int, content: bytes) -> Object:
    """Parse a response's body. Raises KubeError unless it is a JSON object, as an API server's always is."""
    try:
        document = json.loads(content)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise KubeError(status, f"HTTP {status}, and not a Kubernetes API's answer")
    return document


def _status_error(status: int, document: Object) -> KubeError:
    """Return the error that a `Status` object describes."""
    details = document.get("details")
    names_object = document.get("kind") == "Status" and isinstance(details, dict) and "name" in details
    return KubeError(status, document.get("message") or f"HTTP {status}", names_object=names_object)


def api_client(endpoint: Endpoint) -> ApiClient:
    """Return a library client for any server that has this endpoint's TLS settings."""
    configuration = Configuration()
    configuration.tls_server_name = endpoint.tls_server_name or None
    # Python 3.13 verifies strictly by default, which the CAs of many running clusters do not pass.
    configuration.disable_strict_ssl_verification = True
    configuration.trust_env = False
    # KubeClient limits its requests itself, so that watches take none of their connections.
    configuration.connection_pool_maxsize = 0
    # The library loads certificates only from files, and has read them once the client exists.
    with tempfile.TemporaryDirectory() as folder:
        configuration.ssl_ca_cert = _write(Path(folder, "ca.crt"), endpoint.ca_pem)
        configuration.cert_file = _write(Path(folder, "tls.crt"), endpoint.client_certificate_pem)
        configuration.key_file = _write(Path(folder, "tls.key"), endpoint.client_key_pem)
        api = ApiClient(configuration)
    api.user_agent = FIELD_MANAGER
    # The library always follows redirects, by which a pod could point the operator at any address.
    tracing = aiohttp.TraceConfig()
    tracing.on_request_redirect.append(_refuse_redirect)
    tracing.freeze()
    api.rest_client.pool_manager.trace_configs.append(tracing)
    return api


async def _refuse_redirect(
    _session: object, _context: object, redirect: aiohttp.TraceRequestRedirectParams
) -> None:
    redirect.response.close()
    raise KubeError(redirect.response.status, f"{redirect.url.origin()} answered with a redirect")


def _write(path: Path, pem: str) -> str | None:
    if not pem:
        return None
    path.write_text(pem)
    return str(path)


def _cause(error: aiohttp.ClientError) -> str:
    """Describe a connection error without aiohttp's object addresses, which would make each status differ."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        return error.os_error.strerror or type(error.os_error).__name__
    return type(error).__name__
