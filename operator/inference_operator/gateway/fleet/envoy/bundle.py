"""All of a proxy's files, packed to travel in one Secret. The sidecar unpacks them."""

import gzip
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from inference_operator.gateway.fleet.config import Config
from inference_operator.gateway.fleet.envoy import limits, listeners, memory, routes
from inference_operator.gateway.fleet.envoy.clusters import clusters
from inference_operator.gateway.fleet.envoy.protos import (
    FRONT,
    HOP,
    LIMITS,
    Message,
    extension,
    file_source,
    tls_certificate,
    typed,
)

BOOTSTRAP_FILE = "bootstrap.json"
ENVOY_ARGUMENTS = (
    *("--config-path", BOOTSTRAP_FILE),
    "--disable-hot-restart",
    # Envoy would otherwise skip a field that it does not know, and report the file as accepted.
    "--reject-unknown-dynamic-fields",
    # A changed listener asks its callers to reconnect at once, and gives running answers an hour.
    *("--drain-strategy", "immediate"),
    *("--drain-time-s", "3600"),
    *("--file-flush-interval-msec", "500"),
    *("--log-level", "warn"),
    # At each change of keys, `misc` warns once for every key that their filter's API is not yet stable.
    *("--component-log-level", "misc:error"),
)

# Envoy keeps about a hundred statistics for each cluster. It balances by the first three of these.
_CLUSTER_STATS = (
    "upstream_rq_active",
    "upstream_cx_total",
    "membership_healthy",
    "upstream_rq_total",
    "upstream_rq_retry",
    "remaining_retries",
)
_LATENCY_BUCKETS_MS = (25, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 300_000, 600_000)


@dataclass(frozen=True)
class Bundle:
    """Envoy's files by name, in the order in which they are applied."""

    version: str
    files: Mapping[str, str] = field(repr=False)

    def packed(self) -> bytes:
        """Return the bundle as gzipped JSON. A thousand services would not fit in a Secret otherwise."""
        return gzip.compress(_compact({"version": self.version, "files": self.files}).encode(), 6, mtime=0)


def render(config: Config) -> Bundle:
    """Return the files that make Envoy serve this configuration."""
    certificates = {
        (name := listeners.certificate_name(index)): [
            typed(
                "extensions.transport_sockets.tls.v3.Secret",
                name=name,
                tls_certificate=tls_certificate(pair),
            )
        ]
        for index, pair in enumerate(config.server_certificates)
    }
    # Keys come first, so that a revocation waits for nothing. Each later file precedes those that name it.
    resources = {
        listeners.KEYS: [listeners.keys(config)],
        LIMITS: [limits.buckets(config)],
        **certificates,
        HOP: [routes.hop_routes(config)],
        "clusters": clusters(config),
        FRONT: [routes.front_routes(config)],
        "listeners": listeners.listeners(config),
    }
    files = {f"{name}.json": _discovery_file(name, content) for name, content in resources.items()}
    files[BOOTSTRAP_FILE] = _compact(bootstrap())
    return Bundle(_digest("".join(files.values())), files)


def bootstrap() -> Message:
    """Return the file that Envoy starts from. Its paths are relative to Envoy's working directory."""
    kept = [{"prefix": prefix} for prefix in ("usage.", "server.", "overload.", "http.front.downstream_")]
    kept += [{"suffix": f".{name}"} for name in (*_CLUSTER_STATS, "version_text", "warming_clusters")]
    return {
        "node": {"id": "gateway", "cluster": "gateway"},
        "admin": {"address": memory.ADMIN_ADDRESS},
        "bootstrap_extensions": [
            extension("internal_listener", "bootstrap.internal_listener.v3.InternalListener")
        ],
        "dynamic_resources": {"lds_config": file_source("listeners"), "cds_config": file_source("clusters")},
        "stats_config": {
            "stats_matcher": {"inclusion_list": {"patterns": kept}},
            "histogram_bucket_settings": [{"match": {"prefix": "usage."}, "buckets": _LATENCY_BUCKETS_MS}],
        },
        "overload_manager": memory.overload_manager(),
    }


def _discovery_file(name: str, resources: list[Message]) -> str:
    """Return a file whose version follows its content. Envoy reports the version of each that it accepts."""
    content = _compact(resources)
    return f'{{"version_info":"{name}-{_digest(content)}","resources":{content}}}'


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
