"""The operator's settings. Each is a flag of `inference-operator run` and an environment variable."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from inference_operator.api.sources import SOURCES, SourceName

ENV_PREFIX = "INFERENCE_OPERATOR_"

Seconds = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """`--resync-seconds` is `INFERENCE_OPERATOR_RESYNC_SECONDS`. Lists are separated by commas."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    namespace: str = "modelplane-system"
    """Where the operator's Lease and Events live, and the Secrets that cluster-scoped kinds name."""
    fleet_id: str = Field(default="", pattern=r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$")
    """Marks this fleet's cloud resources. By default, the UID of the kube-system namespace."""
    allowed_sources: tuple[SourceName, ...] = tuple(source.name for source in SOURCES.values())
    """The cluster sources that may be used."""
    egress_cidrs: tuple[str, ...] = ()
    """Where the operator's traffic comes from. Joins every API server allow-list."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages that are logged."""
    log_format: Literal["text", "json"] = "text"
    """Lines for people, or one JSON object a line."""
    listen_address: str = "127.0.0.1"
    """The address that serves /healthz, /readyz and /metrics."""
    listen_port: int = Field(default=8080, ge=0, le=65535)
    """The port that serves /healthz, /readyz and /metrics."""

    helm_binary: str = "helm"
    """The Helm 4 program."""
    helm_processes: int = Field(default=3, ge=1)
    """How many Helm processes may run at once. Each needs up to 200 MiB."""
    chart_source: str = ""
    """A folder, an oci:// prefix or an https:// repository that replaces every chart's own source."""
    image_registry: str = ""
    """A registry prefix that replaces the registry of every image in the serving stack."""
    cache_image: str = "docker.io/library/python:3.13-slim"
    """The image that downloads ModelCaches. It needs Python, and pip unless it has the source's client."""
    hugging_face_endpoint: str = ""
    """The base URL of a Hugging Face mirror for ModelCaches."""

    gke_endpoint: str = ""
    """host:port of the GKE API, where that is not Google's default."""
    google_api_endpoint: str = ""
    """The base URL of Google's REST APIs, where that is not Google's default."""
    nebius_endpoint: str = ""
    """host:port of the Nebius API, where that is not Nebius's default."""
    cloud_call_seconds: Seconds = 30
    """How long one cloud call may take."""
    cloud_rate_factor: float = Field(default=1, gt=0)
    """Multiplies the rate at which each account and region is called."""
    cloud_lag_seconds: Seconds = 300
    """How long a cloud's reads may lag its writes."""
    kube_call_seconds: Seconds = 15
    """How long one call to a Kubernetes API server may take."""

    poll_seconds: Seconds = 10
    """The pause between reconciles of an object that is changing or short of nodes. New clusters halve it."""
    resync_seconds: Seconds = 50
    """How often a settled cluster, and what its models have in it, are checked."""
    audit_seconds: Seconds = 275
    """How often every cloud resource is read again to find drift."""
    backoff_seconds: Seconds = 30
    """The wait after a first failure. It doubles with each further one."""
    backoff_max_seconds: Seconds = 600
    """The longest wait after a failure."""
    refusal_seconds: Seconds = 600
    """How long a failed launch counts against a pool, at least. It doubles, up to six times this."""
    join_seconds: Seconds = 900
    """How long after launch a machine may take to become a Ready node."""
    devices_seconds: Seconds = 300
    """How long after turning Ready a node may take to publish its GPUs."""
    wake_seconds: Seconds = 120
    """How long a pod waits for an autoscaler to add a node before the operator does."""
    autoscaler_stale_seconds: Seconds = 45
    """How old cluster-autoscaler's status may be before it counts as down."""
    drain_turn_seconds: Seconds = 1800
    """How long one node's drain keeps the cluster's other pools from draining theirs."""
    relay_seconds: Seconds = 660
    """How long a drained node that relayed a gateway's connections is kept, so that they can end."""
    host_pool_seconds: Seconds = 300
    """How long the system pool is down before the stack leaves it, and up before the stack returns."""
    cleanup_seconds: Seconds = 600
    """How long a deleted cluster may take to give up its load balancers and volumes."""
    evacuation_seconds: Seconds = 900
    """How long a deleted cluster waits for its caches, and for replicas that are stopping, to go."""
    unreachable_seconds: Seconds = 600
    """How long a cluster is unreachable before its model replicas are replaced."""
    lease_seconds: Seconds = 15
    """How long the Lease outlives a leader that has died."""

    def backoff_after(self, failures: int) -> float:
        """Return the seconds to wait after this many failures in a row, before any jitter."""
        return min(self.backoff_seconds * 2.0 ** min(failures - 1, 30), self.backoff_max_seconds)
