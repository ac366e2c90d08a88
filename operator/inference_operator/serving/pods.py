"""Reading the state of engines from their pods. Pure."""

from collections.abc import Iterable, Sequence

from inference_operator.api.container import ENGINE
from inference_operator.api.model_replica import ReplicaEngine
from inference_operator.kube.apply import is_terminating, label
from inference_operator.kube.conditions import condition_of
from inference_operator.kube.kinds import Object
from inference_operator.serving import names
from inference_operator.serving.obstacles import Obstacle, most_severe

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_START_FAILURES = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
# This many restarts without serving are a crash loop.
_RESTARTS = 2


class GangRestarts:
    """Detects a gang's crash loop, which no pod shows, because LeaderWorkerSet recreates them all."""

    def __init__(self) -> None:
        # For each engine, the leader pods that had a node since it last served.
        self._leaders: dict[str, set[str]] = {}

    def observe(self, engine: ReplicaEngine, pods: Sequence[Object]) -> Obstacle | None:
        """Record the engine's live pods, and return the crash loop if there is one."""
        leaders = [pod for pod in pods if label(pod, names.ROLE) == "Leader"]
        if len(leaders) == engine.copies and not any(map(pod_obstacle, pods)):
            self._leaders.pop(engine.name, None)
            return None
        seen, too_many = self._leaders.setdefault(engine.name, set()), engine.copies + _RESTARTS
        if len(seen) < too_many:
            seen |= {pod["metadata"]["uid"] for pod in leaders if pod["spec"].get("nodeName")}
        if len(seen) < too_many:
            return None
        return Obstacle("CrashLooping", f"The pods of engine {engine.name} keep being restarted together.")


def is_live(pod: Object) -> bool:
    """Return whether the pod has neither ended nor been deleted."""
    return not is_terminating(pod) and pod["status"].get("phase") not in ("Succeeded", "Failed")


def is_ready(pod: Object) -> bool:
    """Return whether the pod passes its readiness probe."""
    return condition_of(pod, "Ready").get("status") == "True"


def engine_port(pod: Object) -> int:
    """Return the port of a serving pod's engine, which is the first that its container lists."""
    engines = (each for each in pod.get("spec", {}).get("containers", ()) if each["name"] == ENGINE)
    return next((port["containerPort"] for each in engines for port in each.get("ports", ())), names.PORT)


def container_statuses(pod: Object) -> list[Object]:
    """Return the status of each init container, and then of the others."""
    return [
        *(pod["status"].get("initContainerStatuses") or ()),
        *(pod["status"].get("containerStatuses") or ()),
    ]


def of_replica(tenant: str, replica: str, pods: Iterable[Object]) -> list[Object]:
    """Return the pods of the ModelReplica with this namespace and name."""
    namespace, name = names.workload_namespace(tenant), names.replica_label(replica)
    return [
        pod for pod in pods if pod["metadata"]["namespace"] == namespace and label(pod, names.REPLICA) == name
    ]


def of_engine(engine: ReplicaEngine, pods: Iterable[Object]) -> list[Object]:
    """Return the engine's live pods in the order that placement expects: by copy, the leader first."""
    live = [pod for pod in pods if label(pod, names.ENGINE) == engine.name and is_live(pod)]
    return sorted(live, key=_position)


def nodes_of(pods: Iterable[Object]) -> list[str]:
    """Return the node of each pod that has one."""
    return [node for pod in pods if (node := pod["spec"].get("nodeName"))]


def engine_obstacle(engine: ReplicaEngine, refusal: str | None, pods: Sequence[Object]) -> Obstacle | None:
    """Return what keeps the engine from serving, given its live pods and why any other was refused."""
    return most_severe([*map(pod_obstacle, pods), missing_pods(engine, refusal, pods)])


def missing_pods(engine: ReplicaEngine, refusal: str | None, pods: Sequence[Object]) -> Obstacle | None:
    """Return why the engine does not have all its pods, if it does not."""
    if len(pods) >= engine.pods:
        return None
    if refusal is not None:
        return Obstacle("PodsRefused", refusal)
    return Obstacle("Starting", f"The pods of engine {engine.name} are being created.")


def pod_obstacle(pod: Object) -> Obstacle | None:
    """Return why the pod is not ready.

    Messages leave out what keeps changing, such as the number of restarts, so that status is not rewritten.
    """
    if not pod["spec"].get("nodeName"):
        pool = ", ".join(pod["spec"].get("nodeSelector", {}).values())
        said = condition_of(pod, "PodScheduled").get("message", "").partition(" preemption:")[0]
        return Obstacle("WaitingForNodes", f"Waiting for a node{f' of pool {pool}' if pool else ''}. {said}")
    if is_ready(pod):
        return None
    statuses = [status for status in container_statuses(pod) if not status.get("ready")]
    return most_severe(map(_container_obstacle, statuses)) or Obstacle("Starting", "The pod is starting.")


def eviction_of(pod: Object) -> Obstacle | None:
    """Return the kubelet's reason for evicting the pod, if it did."""
    if pod["status"].get("reason") != "Evicted":
        return None
    message = f"The kubelet evicted the engine: {pod['status'].get('message', '').strip()}"
    if "ephemeral" in message or "DiskPressure" in message:
        message += " Put the weights in a ModelCache, or raise diskSizeGb in the pool's InferenceClass."
    return Obstacle("Evicted", message)


def _container_obstacle(status: Object) -> Obstacle | None:
    state = status.get("state", {})
    waiting, is_engine = state.get("waiting", {}), status.get("name", ENGINE) == ENGINE
    if waiting.get("reason") in _PULL_FAILURES:
        return Obstacle(
            "ImagePullFailed", f"Image {status['image']} cannot be pulled. {waiting.get('message', '')}"
        )
    if waiting.get("reason") in _START_FAILURES:
        return Obstacle("ContainerFailed", waiting.get("message", waiting["reason"]))
    # Between two crashes the container runs again, and looks as if it were loading.
    if waiting.get("reason") == "CrashLoopBackOff" or status.get("restartCount", 0) >= _RESTARTS:
        last = state.get("terminated") or status.get("lastState", {}).get("terminated")
        how = f", last with exit code {last['exitCode']} ({last.get('reason', 'Error')})" if last else ""
        subject = "The engine" if is_engine else f"Container {status['name']}"
        return Obstacle("CrashLooping", f"{subject} keeps exiting{how}.")
    if "running" not in state:
        return None
    if is_engine:
        return Obstacle("Loading", "The engine is running, and does not answer /health yet.")
    return Obstacle("Loading", f"Container {status['name']} is running, and is not done or ready yet.")


def _position(pod: Object) -> tuple[str, str, str]:
    return label(pod, names.GROUP_INDEX), label(pod, names.ROLE), pod["spec"].get("nodeName", "")
