"""Running a replica's endpoint pickers, and telling how they are."""

from dataclasses import astuple, dataclass

from inference_operator.controllers.context import ConnectedCluster
from inference_operator.controllers.picker.manifests import ApiServer, Pickers
from inference_operator.controllers.replica.observe import ObservedReplica
from inference_operator.controllers.replica.workloads import Workloads, pod_specs
from inference_operator.gateway.replica.images import Images
from inference_operator.kube.apply import selector
from inference_operator.kube.client import KubeClient
from inference_operator.kube.conditions import Condition, condition_of
from inference_operator.kube.kinds import POD, SERVICE, Object
from inference_operator.serving import names, pods
from inference_operator.serving.obstacles import Obstacle, most_severe
from inference_operator.stack.plan import mirrored

_CONDITION = "PickerReady"


@dataclass(frozen=True)
class PickerState:
    """How a replica's pickers are."""

    # Why none is ready, if none is.
    obstacle: Obstacle | None
    # Whether they have run before. Only pickers that never did keep the replica from being Ready.
    have_run: bool

    @property
    def blocker(self) -> Obstacle | None:
        """What keeps the replica from being Ready."""
        return None if self.have_run else self.obstacle

    @property
    def condition(self) -> Condition:
        """The replica's condition about its pickers."""
        if self.obstacle:
            return Condition(_CONDITION, False, self.obstacle.reason, self.obstacle.message)
        return Condition(_CONDITION, True, "Picking")


def routing_images(registry: str) -> Images:
    """Return the images that the operator adds to a routed replica, from the mirror if there is one."""
    return Images(*(mirrored(image, registry) for image in astuple(Images())))


async def ensure_pickers(
    cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica
) -> PickerState:
    """Write what the replica's pickers lack, and return their state."""
    pickers = Pickers(workloads)
    has_nodes = all(len(pods.nodes_of(engine.pods)) >= engine.spec.pods for engine in observed.engines)
    for wanted in (
        *pickers.access(await _api_server(cluster.client)),
        pickers.config_map(),
        pickers.service(),
        pickers.budget(engines_have_nodes=has_nodes),
    ):
        await cluster.applier.ensure(wanted)
    live = await cluster.applier.ensure(pickers.deployment(_tolerations(observed))) or {}
    # A Deployment keeps this reason when it loses its pods later.
    rolled_out = condition_of(live, "Progressing").get("reason") == "NewReplicaSetAvailable"
    have_run = rolled_out or workloads.replica.status.holds("Ready")
    if live.get("status", {}).get("readyReplicas"):
        return PickerState(None, have_run)
    own = await cluster.client.list(POD, workloads.namespace, labels=selector(pickers.pod_labels))
    return PickerState(_obstacle(live, list(filter(pods.is_live, own))), have_run)


async def _api_server(client: KubeClient) -> ApiServer:
    service = (await client.request("GET", SERVICE.path("default", "kubernetes")))["spec"]
    behind = await client.get(names.ENDPOINT_SLICE, "kubernetes", "default") or {}
    addresses = [address for each in behind.get("endpoints") or () for address in each["addresses"]]
    ports = {each["port"] for each in (*service["ports"], *(behind.get("ports") or ()))}
    return ApiServer(sorted({service["clusterIP"], *addresses}), sorted(ports))


def _tolerations(observed: ObservedReplica) -> list[Object]:
    found = [each for engine in observed.engines for each in pod_specs(engine.wanted)[0]["tolerations"]]
    return [each for index, each in enumerate(found) if each not in found[:index]]


def _obstacle(deployment: Object, own: list[Object]) -> Obstacle:
    prefix = "No endpoint picker is ready."
    if (refusal := condition_of(deployment, "ReplicaFailure")).get("status") == "True":
        return Obstacle("PodsRefused", f"{prefix} {refusal.get('message', '')}")
    found = most_severe(map(pods.pod_obstacle, own))
    if found is None:
        return Obstacle("Starting", prefix)
    # A picker never needs a node of its own, so its wait must not be taken for a shortage of them.
    reason = found.reason if found.is_failure else "Starting"
    return Obstacle(reason, " ".join([prefix, found.message, *_last_words(own)[:1]]))


def _last_words(own: list[Object]) -> list[str]:
    """Return the end of each crashed picker's log, which says what it dislikes in its configuration."""
    statuses = [status for pod in own for status in pods.container_statuses(pod)]
    messages = [status.get("lastState", {}).get("terminated", {}).get("message", "") for status in statuses]
    return [message.strip()[-600:] for message in messages if message.strip()]
