"""Names and labels of what serving creates. Running models are found again by these: they cannot change."""

import functools
import hashlib
import json
import re

from inference_operator.api import labels
from inference_operator.api.base import ObjectMeta
from inference_operator.api.model_cache import S3, ModelCache
from inference_operator.kube.kinds import Kind

# On ModelReplicas.
REVISION = "modelplane.ai/revision"
CACHE_VOLUME = "modelplane.ai/cache-volume"

# In workload clusters.
TENANT = "modelplane.ai/tenant"
REPLICA = "modelplane.ai/replica"
ENGINE = "modelplane.ai/engine"
ROLE = "modelplane.ai/role"
CACHE = "modelplane.ai/cache"
# On the pods that answer requests. Every Service selects "true", so "false" takes a pod out of all routes.
SERVES = "modelplane.ai/serves"
IMAGE_CHECK = "modelplane.ai/image-check"
GPU_RESOURCE = "nvidia.com/gpu"
PORT = 8000
# The name of the port that a serving pod takes requests on, whatever its number.
REQUEST_PORT = "http"
MANAGED = {"app.kubernetes.io/managed-by": "inference-operator"}

# In each namespace of the control cluster that has served a model.
ACCESS_SECRET = "modelplane-access"

LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
POD_DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")

# A LeaderWorkerSet's name, a group's index and a revision hash must fit in one label together.
_NAME_LIMIT = 45


def digest(*parts: object) -> str:
    """Return a short hash of these JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def unique_name(readable: str, *identity: object, limit: int = _NAME_LIMIT) -> str:
    """Return a DNS label that starts with a letter, and differs whenever `readable` or `identity` does."""
    suffix = digest(readable, *identity)
    stem = re.sub(r"[^a-z0-9]+", "-", readable.lower()).strip("-")
    stem = stem if stem[:1].isalpha() else f"m{stem}"
    return f"{stem[: limit - len(suffix) - 1].rstrip('-')}-{suffix}"


@functools.lru_cache(maxsize=2**12)
def workload_namespace(namespace: str) -> str:
    """Return the namespace in workload clusters for this namespace of the control cluster."""
    return unique_name(f"mp-{namespace}", limit=63)


def replica_label(name: str) -> str:
    """Return a ModelReplica's name as a label value."""
    return name if len(name) <= 63 else unique_name(name)


def deployment_of(replica: ObjectMeta) -> str:
    """Return the name of the replica's ModelDeployment. A replica that was made by hand is its own."""
    return replica.labels.get(labels.DEPLOYMENT) or replica_label(replica.name)


def cache_volume(cache: ModelCache) -> str:
    """Return the name of a cache's volume.

    An edit gives another name, so that no file changes under a running engine.
    """
    source = cache.spec.origin
    if isinstance(source, S3):
        return unique_name(cache.metadata.name, source.url, source.endpoint, source.revision, source.size_gib)
    return unique_name(cache.metadata.name, source.repo, source.revision, source.size_gib)
