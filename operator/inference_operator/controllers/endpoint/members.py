"""Resolves replicas and hand-written ModelEndpoints into what services can select. Pure.

Requests for a replica are routed by its ModelReplica. Its ModelEndpoint only reports on it, so nothing that
a team writes into a ModelEndpoint can lead to a cluster's entrance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from inference_operator.api import labels
from inference_operator.api.inference_gateway import InferenceGateway
from inference_operator.api.model_endpoint import ModelEndpoint
from inference_operator.api.model_replica import ModelReplica
from inference_operator.gateway.cluster.credentials import parse_api_keys
from inference_operator.gateway.fleet import names
from inference_operator.gateway.fleet.config import Endpoint, Entrance, Provider
from inference_operator.kube.apply import BlockedError
from inference_operator.kube.kinds import MODEL_REPLICA
from inference_operator.serving import names as serving
from inference_operator.serving.arguments import max_running_requests, served_model_name

ENDPOINT_READY = "EndpointReady"
REPLICA_LABELS = (labels.DEPLOYMENT, labels.CLUSTER, labels.REPLICA_INDEX)


@dataclass(frozen=True)
class Fault:
    """Why something does not serve, as a condition's reason and message."""

    reason: str
    message: str


@dataclass(frozen=True)
class RoutedReplica:
    """The parts of a ModelReplica that routing depends on."""

    namespace: str
    name: str
    uid: str
    cluster: str
    labels: Mapping[str, str]
    model: str | None
    slots: int | None
    # None if it served until its cluster could no longer be read. The proxies find out for themselves.
    serving: bool | None
    deleting: bool

    @classmethod
    def of(cls, replica: ModelReplica) -> Self:
        """Return the replica's parts."""
        metadata, ready = replica.metadata, replica.status.condition("Ready")
        unknown = ready is not None and ready.status == "Unknown" and replica.status.url is not None
        own = {
            labels.DEPLOYMENT: serving.deployment_of(replica.metadata),
            labels.CLUSTER: replica.spec.cluster_name,
        }
        return cls(
            metadata.namespace or "",
            metadata.name,
            metadata.uid or "",
            replica.spec.cluster_name,
            # A hand-made replica can name a cluster that no label could.
            metadata.labels | {key: value for key, value in own.items() if len(value) <= 63},
            served_model_name(replica) or None,
            max_running_requests(replica),
            serving=None if unknown else replica.status.holds("Ready"),
            deleting=metadata.deletion_timestamp is not None,
        )

    @property
    def endpoint_id(self) -> str:
        """What the proxies and their logs call it."""
        return f"{self.name}.{self.namespace}.replica"

    @property
    def prefix(self) -> str:
        """The path of its API at its cluster's entrance."""
        return f"{names.replica_path(self.namespace, self.name)}/v1"


@dataclass(frozen=True)
class Member:
    """Something that a service's selector can match."""

    namespace: str
    name: str
    labels: Mapping[str, str]
    # Where its requests go. None while it must get none.
    endpoint: Endpoint | None
    # Whether it is known to answer. An endpoint that is not is still tried.
    ready: bool
    # What its owner has to fix.
    fault: Fault | None = None
    replica: RoutedReplica | None = None

    def endpoint_on(self, gateway: InferenceGateway) -> Endpoint | None:
        """Return the endpoint, unless it is at an origin that this gateway does not allow."""
        origin = self.endpoint.origin if self.endpoint else None
        if isinstance(origin, Provider) and origin not in map(provider_at, gateway.spec.allowed_origins):
            return None
        return self.endpoint


def provider_at(origin: str) -> Provider:
    """Return the provider at an origin. Different spellings of one origin give equal providers."""
    parts = urlsplit(origin)
    tls = parts.scheme == "https"
    return Provider(parts.hostname or "", parts.port or (443 if tls else 80), tls)


def is_for_replica(endpoint: ModelEndpoint) -> bool:
    """Return whether the operator keeps this ModelEndpoint. If its replica does not exist, it is deleted."""
    return any(owner["kind"] == MODEL_REPLICA.name for owner in endpoint.metadata.owner_references)


def replica_member(replica: RoutedReplica, entrance: Entrance | None, own: ModelEndpoint | None) -> Member:
    """Return a replica as a member. `own` is its ModelEndpoint, if that exists."""
    condition = own.status.condition(ENDPOINT_READY) if own else None
    state = condition.status if condition else "False"
    # A deleted replica gets requests until its ModelEndpoint says that a successor has taken over.
    routed = state != "False" if replica.deleting else replica.serving is not False
    endpoint = None
    if routed and entrance:
        endpoint = Endpoint(
            replica.endpoint_id, entrance, replica.prefix, model=replica.model, slots=replica.slots
        )
    name = names.replica_endpoint(replica.name)
    ready = endpoint is not None and state == "True"
    return Member(replica.namespace, name, replica.labels, endpoint, ready, replica=replica)


def outside_member(
    endpoint: ModelEndpoint, secret: Mapping[str, bytes] | None, allowed: frozenset[Provider]
) -> Member:
    """Return a hand-written ModelEndpoint as a member. `allowed` holds what any gateway allows."""
    metadata, spec = endpoint.metadata, endpoint.spec
    namespace = metadata.namespace or ""
    try:
        provider, api_key = _checked_provider(endpoint, allowed), _api_key(endpoint, secret)
    except BlockedError as error:
        return Member(namespace, metadata.name, metadata.labels, None, False, Fault(error.reason, str(error)))
    resolved = Endpoint(
        f"{metadata.name}.{namespace}.endpoint",
        provider,
        spec.api.prefix.rstrip("/"),
        (spec.api.schema_,),
        spec.model,
        api_key,
    )
    return Member(namespace, metadata.name, metadata.labels, resolved, ready=True)


def _checked_provider(endpoint: ModelEndpoint, allowed: frozenset[Provider]) -> Provider:
    if reserved := [key for key in REPLICA_LABELS if key in endpoint.metadata.labels]:
        raise BlockedError("ReservedLabel", f"Only replicas have the label {reserved[0]}. Remove it.")
    if (provider := provider_at(endpoint.spec.origin)) not in allowed:
        message = f"No InferenceGateway lists the origin {endpoint.spec.origin} in spec.allowedOrigins."
        raise BlockedError("OriginNotAllowed", message)
    return provider


def _api_key(endpoint: ModelEndpoint, secret: Mapping[str, bytes] | None) -> str | None:
    if endpoint.spec.credential is None:
        return None
    reference = endpoint.spec.credential.api_key.secret_ref
    if secret is None:
        raise BlockedError("SecretNotFound", f"Secret {reference.name} does not exist in this namespace.")
    if reference.key not in secret:
        raise BlockedError("SecretNotFound", f"Secret {reference.name} has no key {reference.key}.")
    return parse_api_keys(reference.name, {reference.key: secret[reference.key]})[reference.key]
