"""Applying manifests only when they differ from the live objects, and never over someone else's."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from inference_operator.kube.client import KubeClient
from inference_operator.kube.compare import contains
from inference_operator.kube.kinds import NAMESPACE, SECRET, Kind, Object

# On everything that the stack creates, with the owner id of the InferenceCluster.
OWNER_LABEL = "modelplane.ai/stack-owner"
# Of what was last written, so that a field that we no longer set is noticed too.
DIGEST_KEY = "modelplane.ai/digest"

RESOURCE_QUOTA = Kind("v1", "ResourceQuota")


class BlockedError(Exception):
    """Something that only a person can clear. The text says what to do."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def digest(value: Any) -> str:
    """Return a digest of a JSON value, short enough for a label."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def manifest(kind: Kind, name: str, namespace: str | None = None, **fields: Any) -> Object:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def secret(name: str, namespace: str, data: Mapping[str, str], type_: str = "Opaque") -> Object:
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return manifest(SECRET, name, namespace, type=type_, data=encoded)


def secret_data(live: Object | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value or "") for key, value in ((live or {}).get("data") or {}).items()}


def label(live: Object, key: str) -> str:
    return str((live["metadata"].get("labels") or {}).get(key, ""))


def annotation(live: Object, key: str) -> str:
    return str((live["metadata"].get("annotations") or {}).get(key, ""))


def is_terminating(live: Object) -> bool:
    return "deletionTimestamp" in live["metadata"]


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def describe(kind: str, live: Object) -> str:
    metadata = live["metadata"]
    return f"{kind} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


@dataclass(frozen=True)
class Applier:
    """Writes objects under one owner's label: only when they differ, and never over someone else's."""

    client: KubeClient
    owner_id: str
    read_only: bool = False
    owner_label: str = OWNER_LABEL
    # Live objects carry this digest of their manifest, so each caller keeps the one that it has stored.
    digest: Callable[[Object], str] = digest

    @property
    def selector(self) -> str:
        return f"{self.owner_label}={self.owner_id}"

    def owns(self, live: Object) -> bool:
        return label(live, self.owner_label) == self.owner_id

    def marked(self, wanted: Object) -> Object:
        metadata = wanted["metadata"]
        marks = {
            "labels": (metadata.get("labels") or {}) | {self.owner_label: self.owner_id},
            "annotations": (metadata.get("annotations") or {}) | {DIGEST_KEY: self.digest(wanted)},
        }
        return wanted | {"metadata": metadata | marks}

    async def read(self, wanted: Object) -> Object | None:
        metadata = wanted["metadata"]
        return await self.client.get(Kind.of(wanted), metadata["name"], metadata.get("namespace"))

    async def ensure(self, wanted: Object) -> Object | None:
        """Create or update the object, and return it. Raises BlockedError if it is someone else's."""
        return await self.update(await self.read(wanted), wanted)

    async def update(self, live: Object | None, wanted: Object) -> Object | None:
        """Like `ensure`, for an object that has been read. Returns `live` itself if nothing was written."""
        if live:
            self.check_owner(wanted["kind"], live)
        marked = self.marked(wanted)
        if self.read_only or (live and contains(live, _without_quantities(marked))):
            return live
        written = await self.client.apply(marked)
        if live is None:
            self.client.created[wanted["metadata"].get("namespace", "")] += 1
        return written

    def check_owner(self, kind: str, live: Object) -> None:
        if not self.owns(live):
            whose = "another InferenceCluster's" if label(live, OWNER_LABEL) else "not the operator's"
            message = (
                f"{describe(kind, live)} exists and is {whose}, so it is left alone. Remove it to go on."
            )
            raise BlockedError("NameConflict", message)

    async def remove(self, kind: Kind, name: str, namespace: str | None = None) -> bool:
        """Delete it if it is ours. Return whether it was still there."""
        live = await self.client.get(kind, name, namespace)
        if live is None or not self.owns(live):
            return False
        if not self.read_only and not is_terminating(live):
            await self.client.delete(kind, name, namespace)
        return True

    async def remove_all(self, kind: Kind, namespace: str, labels: str) -> None:
        """Delete every object of ours that matches the label selector."""
        for live in await self.client.list(kind, namespace, labels=labels, metadata_only=True):
            if self.owns(live) and not (self.read_only or is_terminating(live)):
                await self.client.delete(kind, live["metadata"]["name"], namespace)

    async def ensure_namespace(self, name: str, labels: Mapping[str, str]) -> None:
        """Create or update a namespace. One that was there before us is used as it is."""
        wanted = manifest(NAMESPACE, name)
        wanted["metadata"]["labels"] = dict(labels)
        live = await self.read(wanted)
        if live is None or self.owns(live):
            await self.update(live, wanted)


def _without_quantities(value: Any) -> Any:
    """Leave out quantities, which the server respells: 0.5 comes back as 500m. The digest covers them."""
    if isinstance(value, list):
        return [_without_quantities(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _without_quantities(item)
            for key, item in value.items()
            if not (key in ("resources", "emptyDir") and isinstance(item, dict))
        }
    return value
