"""A sandbox with the verbs that end-to-end tests are written in."""

import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from pathlib import Path

import yaml

from inference_operator.kube import kinds
from inference_operator.kube.kinds import Kind, Object
from inference_operator.runtime.lease import LEASE_NAME
from tests.sandbox.faults import Call
from tests.sandbox.installation import NAMESPACE
from tests.sandbox.operator_process import PROGRAM
from tests.sandbox.processes import run
from tests.sandbox.sandbox import Sandbox
from tests.sandbox.selectors import dig
from tests.sandbox.waiting import NeverHappenedError, eventually
from tests.sandbox.workload.objects import holds

KINDS = {
    "ic": kinds.INFERENCE_CLUSTER,
    "icl": kinds.INFERENCE_CLASS,
    "account": kinds.CLOUD_ACCOUNT,
    "md": kinds.MODEL_DEPLOYMENT,
    "mr": kinds.MODEL_REPLICA,
    "mc": kinds.MODEL_CACHE,
    "ig": kinds.INFERENCE_GATEWAY,
    "ms": kinds.MODEL_SERVICE,
    "me": kinds.MODEL_ENDPOINT,
}

WAIT_SECONDS = 180  # long, since the machine may be busy


class Driver(Sandbox):
    """A sandbox that tests drive. Objects are in the control cluster, and a key of KINDS names a kind."""

    _restarts: tuple[tuple[float, float], ...] = ()
    # The audit log's records so far, and where the next one starts.
    _requests: tuple[Object, ...] = ()
    _audit_offset = 0

    async def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return await self.control.kubectl(*arguments, stdin=stdin)

    async def cli(self, *arguments: str | Path, stdin: str = "") -> str:
        """Run `inference-operator` as a user of the sandbox would."""
        return await run(PROGRAM, *arguments, stdin=stdin, environment=await self.users_environment())

    async def apply(self, *manifests: Object | str | Path) -> str:
        """Run `kubectl apply` on objects, YAML text and files."""
        texts = [manifest.read_text() if isinstance(manifest, Path) else manifest for manifest in manifests]
        documents = [text if isinstance(text, str) else yaml.safe_dump(text) for text in texts]
        return await self.kubectl("apply", "--filename", "-", stdin="\n---\n".join(documents))

    async def get(self, kind: Kind | str, name: str, namespace: str | None = None) -> Object | None:
        return await self.control.client.get(_kind(kind), name, namespace)

    async def all(self, kind: Kind | str, namespace: str | None = None, labels: str = "") -> list[Object]:
        return await self.control.client.list(_kind(kind), namespace, labels=labels)

    async def patch(
        self, kind: Kind | str, name: str, changes: Object, namespace: str | None = None
    ) -> Object:
        return await self.control.client.patch(_kind(kind), name, changes, namespace)

    async def delete(
        self, kind: Kind | str, name: str, namespace: str | None = None, *, wait: bool = True
    ) -> None:
        """Delete an object and, with `wait`, return once it is gone."""
        await self.control.client.delete(_kind(kind), name, namespace)
        if wait:
            await self.wait_until_gone(kind, name, namespace)

    async def wait_for(
        self,
        kind: Kind | str,
        name: str,
        wanted: str | Callable[[Object], object] = "Ready",
        namespace: str | None = None,
        *,
        timeout: float = WAIT_SECONDS,
    ) -> Object:
        """Return the object once a condition is True for its current spec, or once a check of it passes."""

        async def probe():
            found = await self.get(kind, name, namespace)
            assert found, "no such object"
            met = wanted(found) if callable(wanted) else _is_observed(found) and holds(found, wanted)
            assert met, _Status(found)
            return found

        return await self._until(probe, f"{_kind(kind).name} {name} to be {_words(wanted)}", timeout)

    async def wait_for_pool(
        self, cluster: str, pool: str, *, timeout: float = WAIT_SECONDS, **fields: object
    ) -> Object:
        """Return a pool's status once it has these values, such as phase="Blocked" or nodes=0."""

        async def probe():
            found = await self.get("ic", cluster)
            pools = [
                *dig(found, "status.gpuPools", ()),
                {"name": "system", **dig(found, "status.systemPool", {})},
            ]
            status = {entry["name"]: entry for entry in pools}[pool]
            assert _is_observed(found), "a status older than the spec"
            assert all(status.get(key) == value for key, value in fields.items()), status
            return status

        return await self._until(probe, f"pool {pool} of {cluster} to have {fields}", timeout)

    async def wait_until_gone(
        self, kind: Kind | str, name: str, namespace: str | None = None, *, timeout: float = WAIT_SECONDS
    ) -> None:
        async def probe():
            found = await self.get(kind, name, namespace)
            assert not found, _Status(found)
            return True

        await self._until(probe, f"{_kind(kind).name} {name} to go", timeout)

    async def events(self, name: str) -> list[Object]:
        """Return the Events about the objects of this name."""
        return await self.control.client.list(kinds.EVENT, fields=f"involvedObject.name={name}")

    def calls(self, since: float = 0, **facts: object) -> list[Call]:
        """Return the operator's cloud calls since a time.time(), such as those with cloud="aws"."""
        return [
            call for call in self.faults.calls if call.time >= since and facts.items() <= vars(call).items()
        ]

    def requests(self) -> list[Object]:
        """Return the control cluster's audit records of the operator's requests."""
        with self.audit_log.open("rb") as log:
            log.seek(self._audit_offset)
            complete_lines = log.read().split(b"\n")[:-1]
        self._audit_offset += sum(len(line) + 1 for line in complete_lines)
        self._requests += tuple(map(json.loads, complete_lines))
        return list(self._requests)

    def refusals(self) -> list[str]:
        """Return the requests that RBAC refused, except while a restarting API server refused them all."""
        return [
            entry["responseStatus"].get("message", entry["requestURI"])
            for entry in self.requests()
            if entry.get("annotations", {}).get("authorization.k8s.io/decision") == "forbid"
            and not any(began <= _received(entry) <= ended for began, ended in self._restarts)
        ]

    async def restart_operator(self, **settings: object) -> None:
        """SIGKILL the operator and start it with these settings, without waiting for its Lease to expire."""
        self.operator.kill()
        await self.control.client.delete(kinds.LEASE, LEASE_NAME, NAMESPACE)
        await self.start_operator(**settings)

    @contextlib.asynccontextmanager
    async def api_server_down(self) -> AsyncIterator[None]:
        """Keep the control cluster's API server dead for the length of the block."""
        began = time.time()
        self.control.plane.kill_api_server()
        try:
            yield
        finally:
            await self.control.plane.start_api_server()
            self._restarts += ((began, time.time()),)

    async def replace_control_cluster(self, **settings: object) -> None:
        """Lose every object, as in a disaster. Only the chart and the CloudAccount come back."""
        self.operator.kill()
        await self.control.stop()
        await self.start_control_cluster()
        await self.create_account()
        await self.start_operator(**settings)

    async def _until(self, probe, what: str, timeout: float):
        def while_the_operator_runs():
            self.operator.process.check_running()
            return probe()

        try:
            return await eventually(
                while_the_operator_runs if self.operator.running else probe, what, timeout=timeout
            )
        except NeverHappenedError as error:
            raise error.with_traceback(None) from None


class _Status:
    """An object's status as a failure's message. A wait discards nearly all of them, and YAML is slow."""

    def __init__(self, found: Object):
        self._status = found.get("status")

    def __str__(self) -> str:
        return f"this status:\n{yaml.safe_dump(self._status, width=200)}"


def _kind(kind: Kind | str) -> Kind:
    return KINDS[kind] if isinstance(kind, str) else kind


def _received(entry: Object) -> float:
    return datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()


def _is_observed(found: Object) -> bool:
    return dig(found, "status.observedGeneration") == found["metadata"].get("generation")


def _words(wanted: str | Callable) -> str:
    return wanted if isinstance(wanted, str) else f"as {wanted.__name__} wants"
