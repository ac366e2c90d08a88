"""What a cluster's gateway is built from."""

from dataclasses import dataclass

from inference_operator.api.inference_cluster import GatewaySpec, InferenceCluster
from inference_operator.kube.kinds import Object
from inference_operator.kube.needs import ClusterNeeds


@dataclass(frozen=True)
class GatewayRequest:
    """The desired state of one cluster's gateway."""

    cluster: InferenceCluster
    needs: ClusterNeeds
    # The pool that runs the proxies. None on a cluster without a system pool.
    host_pool: str | None
    # The fewest nodes that the system pool has.
    system_nodes: int
    # The pod fields that put a proxy there: a nodeSelector or an affinity, and tolerations.
    scheduling: Object
    # The name under which Envoy Gateway claims GatewayClasses.
    controller_name: str
    # The fields of the proxies' container that name its image. With none, Envoy Gateway chooses.
    image: Object

    @property
    def spec(self) -> GatewaySpec:
        return self.cluster.spec.gateway


def serves_tls(spec: GatewaySpec, running_scheme: str | None) -> bool:
    """Return whether the gateway serves HTTPS. `running_scheme` is None for a gateway that is yet to be made.

    Unless the spec decides, a running gateway keeps its scheme, because its clients have its URL.
    """
    if spec.exposure == "Public" or spec.tls:
        return True
    if spec.insecure_http is not None:
        return not spec.insecure_http
    return running_scheme != "http"


def isolation_notice(cluster: InferenceCluster) -> str | None:
    """Return a notice if the gateway is internal to a network in which none of the user's clients runs."""
    managed = cluster.spec.cluster.managed
    if cluster.spec.gateway.exposure == "Public" or managed is None or managed.network.id:
        return None
    return (
        "The gateway is Internal to a network that was made for this cluster. Clients outside it need an "
        "InferenceGateway, a peering, or spec.gateway.exposure: Public."
    )
