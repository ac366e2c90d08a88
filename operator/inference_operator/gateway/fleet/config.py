"""What a fleet gateway serves, with every reference resolved. The renderer's input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from inference_operator.gateway.certificates import KeyPair
from inference_operator.gateway.fleet import names

Schema = Literal["OpenAI", "Anthropic"]
Balancing = Literal["PrefixCache", "LeastRequest"]

SCHEMAS: tuple[Schema, ...] = ("OpenAI", "Anthropic")
MIB = 1 << 20
# How long a request waits for a sleeping model: enough for a node to boot and a large model to load.
HOLD_SECONDS = 900


@dataclass(frozen=True)
class Entrance:
    """A workload cluster's mutual-TLS listener for fleet gateways."""

    cluster: str
    host: str
    # The name in its certificate. It is never looked up in DNS.
    server_name: str
    port: int = 443


@dataclass(frozen=True)
class Provider:
    """An origin outside the fleet. It never sees the gateway's client certificate."""

    host: str
    port: int
    tls: bool


@dataclass(frozen=True)
class Endpoint:
    """One replica, or one model at an outside provider."""

    # Unique in the fleet, and valid as a Host header.
    id: str
    origin: Entrance | Provider
    # The path that takes the place of /v1.
    prefix: str
    schemas: tuple[Schema, ...] = SCHEMAS
    # The name that the endpoint knows the model by. With None, the caller's passes through.
    model: str | None = None
    api_key: str | None = field(default=None, repr=False)
    # How many requests it runs before it queues any, if that is known.
    slots: int | None = None


@dataclass(frozen=True)
class Backend:
    """An endpoint as one service uses it."""

    endpoint: Endpoint
    weight: int = 1
    priority: int = 0


@dataclass(frozen=True)
class Service:
    """A model name, `<namespace>/<name>`, and where its requests go."""

    name: str
    backends: tuple[Backend, ...]
    balancing: Balancing = "PrefixCache"
    # Whether the weights are a split that someone asked for, such as a canary's.
    split: bool = False
    request_seconds: float | None = None
    idle_seconds: float | None = None
    requests_per_minute: int | None = None
    # How long a request waits for a backend to appear while there is none.
    hold_seconds: int = 0

    @property
    def holding(self) -> bool:
        """Whether requests are being held for a model that is asleep."""
        return self.hold_seconds > 0 and not self.backends


@dataclass(frozen=True)
class Caller:
    """Whoever holds a key."""

    name: str
    # The namespaces whose services the key opens. With None, it opens every service.
    namespaces: tuple[str, ...] | None


@dataclass(frozen=True)
class Config:
    """Everything that one gateway's proxies run."""

    services: tuple[Service, ...]
    # Entrances that no service uses are kept connected too, so that a replica can move there at once.
    entrances: tuple[Entrance, ...]
    callers: Mapping[str, Caller] = field(repr=False)  # by API key
    server_certificates: tuple[KeyPair, ...]
    client_certificate: KeyPair
    entrance_ca_pem: str
    max_request_bytes: int = 16 * MIB
    address: str = "0.0.0.0"
    port: int = 8443
    limits_port: int = names.LIMITS_PORT
    # The hosts and ports at which the gateway's proxies, this one included, count requests.
    peers: tuple[tuple[str, int], ...] = ((names.PEERS, names.LIMITS_PORT),)
    # The file of CAs that providers are verified against. This is where Envoy's image has them.
    system_roots: str = "/etc/ssl/certs/ca-certificates.crt"
