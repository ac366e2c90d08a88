"""The deployment controller on a fleet in memory.

The reconciler, the fleet's cache and the scheduler are the real ones. The API server is a dict, and `tick`
plays the part of the replica and cluster controllers. As in the sandbox, an image named `missing…` cannot be
pulled, and one named `crash…` exits.
"""

import copy
from dataclasses import dataclass, field
from itertools import count

from inference_operator.api import labels
from inference_operator.controllers.context import ServingContext
from inference_operator.controllers.deployment.reconciler import DeploymentReconciler
from inference_operator.kube import kinds
from inference_operator.kube.client import KubeError
from inference_operator.kube.conditions import condition_of, timestamp
from inference_operator.scheduling.quota import GPU_REQUESTS
from inference_operator.settings import Settings
from inference_operator.state.fleet import Fleet, key_of
from tests.support import models
from tests.support.clock import ManualClock

TEAM = "team"
SETTINGS = Settings()
LOADING_TICKS = 3
DRAINING_TICKS = 2


class Killed(BaseException):
    """The operator's process has ended."""


@dataclass
class Node:
    name: str
    gpus: int
    disruption: dict | None = None
    # It counts as usable, yet the cluster's scheduler puts nothing on it.
    refuses_pods: bool = False
    crashes_engines: bool = False
    # It counts as room, and is not usable yet.
    boots: bool = False


@dataclass
class Cluster:
    """A cluster with one pool, named gpu."""

    name: str
    nodes: list[Node]
    labels: dict = field(default_factory=lambda: {"tier": "prod"})
    taints: list = field(default_factory=list)
    forced: bool = False
    # The reason and the time of a ClusterReady condition that is False.
    problem: tuple[str, str] | None = None
    # The price of a node, and how many are paid for even when they are empty.
    price: str | None = None
    minimum: int | None = None

    def body(self) -> dict:
        room = sum(node.disruption is None for node in self.nodes)
        usable = room - sum(node.boots for node in self.nodes)
        devices = [models.gpu_device(self.nodes[0].gpus if self.nodes else 1)]
        pool = {"name": "gpu", "nodes": room, "usableNodes": usable, "devices": devices}
        offering = {"className": "gpu", "capacityType": "OnDemand", "nodes": len(self.nodes)}
        pool["offerings"] = [offering | {"pricePerHour": self.price}]
        bounds = {"minNodeCount": usable if self.minimum is None else self.minimum, "maxNodeCount": 1000}
        size = {"nodeResources": {"cpuMillicores": 7500, "memoryMiB": 30000}}
        reason, since = self.problem or ("Reachable", None)
        state = {"status": str(not self.problem), "reason": reason, "lastTransitionTime": since}
        annotations = {labels.FORCE_DRAIN_ANNOTATION: "1"} if self.forced else {}
        return {
            "metadata": {
                "name": self.name,
                "generation": 1,
                "labels": self.labels,
                "annotations": annotations,
            },
            "spec": {
                "cluster": {"source": "EKS", "eks": {"region": "us-east-1"}},
                "nodePools": [{"name": "gpu", "className": "gpu", **bounds}],
                "taints": self.taints,
            },
            "status": {
                "observedGeneration": 1,
                "conditions": [{"type": name, **state} for name in ("Ready", "ClusterReady")],
                "cluster": {"endpoint": f"https://{self.name}.example"},
                "gateway": {"url": f"http://{self.name}.example"},
                "cache": {"storageClassName": "shared"},
                "gpuPools": [pool | size | {"phase": "Unknown" if self.problem else "Ready"}],
            },
        }


class InMemoryFleet:
    """Also the control cluster's client, its Events and the Access that the reconciler is given."""

    def __init__(self, **sizes: int | tuple[int, int]):
        """Each cluster's number of nodes, or that and the GPUs of a node."""
        self.clock = ManualClock()
        self._serial = count(1)
        self.clusters = {name: Cluster(name, []) for name in sizes}
        self.deployments, self.replicas, self.caches, self.quotas = {}, {}, {}, {}
        self.secrets = set()
        self.events = []
        self.writes = 0
        # The number of writes that succeed before the operator is killed, and whether the fatal one lands.
        self.kill_after = None
        self.fatal_write_lands = False
        self.before_delete = lambda replica: None
        self._ages = {}
        for name, size in sizes.items():
            nodes, gpus = size if isinstance(size, tuple) else (size, 1)
            for _ in range(nodes):
                self.add_node(name, gpus)
        self.restart()

    def restart(self, *, scanned=True):
        self.fleet = Fleet(lambda *_: None)
        self._context = ServingContext(SETTINGS, self.clock, self, self, self.fleet, None, None)
        self._reconcilers = {}
        self._publish()
        for name in self.clusters if scanned else ():
            self.fleet.observe_unclaimed(name, [])

    def apply(self, name, *members, team=TEAM, labels=None, max_unavailable=None, **fields):
        body = models.deployment(name, team, *members, **fields)
        body["spec"]["template"]["metadata"] = {"labels": labels or {}}
        if max_unavailable is not None:
            body["spec"]["maxUnavailable"] = max_unavailable
        body["metadata"] |= {"uid": f"uid-{next(self._serial)}", "generation": 0}
        stored = self.deployments.setdefault(name, body)
        stored["spec"] = body["spec"]
        stored["metadata"]["generation"] += 1

    def limit(self, gpus, name="gpus", team=TEAM):
        self.quotas[team, name] = quota(name, team, gpus)

    def add_node(self, cluster, gpus=None):
        nodes = self.clusters[cluster].nodes
        nodes.append(Node(f"{cluster}-{next(self._serial)}", gpus or nodes[0].gpus))

    def drain(self, node, reason="Draining", *, returns_capacity=False):
        node.disruption = {"node": node.name, "reason": reason, "returnsCapacity": returns_capacity}

    def cut_off(self, cluster, reason):
        self.clusters[cluster].problem = reason, timestamp(self.clock.now())

    def of(self, name) -> list[dict]:
        """The deployment's replicas that are not being deleted."""
        return [
            replica
            for replica in self.replicas.values()
            if replica["metadata"]["labels"][labels.DEPLOYMENT] == name and not is_deleting(replica)
        ]

    def serving(self, name) -> list[str]:
        return sorted(image_of(replica) for replica in self.of(name) if is_ready(replica))

    def condition(self, name, kind="Ready") -> dict:
        return condition_of(self.deployments[name], kind)

    async def reconcile(self, name):
        self._publish()
        if name not in self._reconcilers:
            self._reconcilers[name] = DeploymentReconciler(
                self._context, self, key_of(self.deployments[name])
            )
        try:
            await self._reconcilers[name].reconcile(copy.deepcopy(self.deployments[name]))
        except Killed:
            self.restart()

    async def run(self, rounds=15):
        """Let one poll interval pass in each round."""
        for _ in range(rounds):
            for name in self.deployments:
                await self.reconcile(name)
            self.tick()

    def tick(self):
        self.clock.advance(SETTINGS.poll_seconds)
        for name, replica in list(self.replicas.items()):
            cluster = self.clusters[replica["spec"]["clusterName"]]
            if not is_deleting(replica):
                self._run_replica(replica, cluster)
            elif self._age(name, "deleting") > DRAINING_TICKS:
                del self.replicas[name]
                self.fleet.forget_replica(key_of(replica), replica["metadata"]["uid"])
        for cluster in self.clusters.values():
            for node in [each for each in cluster.nodes if each.disruption and not self._used(each)]:
                if node.disruption["returnsCapacity"]:
                    self.add_node(cluster.name)
                if len(cluster.nodes) > 1:
                    cluster.nodes.remove(node)

    def _run_replica(self, replica, cluster):
        before = replica.get("status", {})
        status = {"nodes": before.get("nodes", []), "disruptions": before.get("disruptions", [])}
        if cluster.problem:
            status["url"], conditions = before.get("url"), {"Ready": ("Unknown", "ClusterUnreachable")}
        else:
            conditions = self._progress(replica, cluster, status)
        earlier = {
            (each["type"], each["status"]): each["lastTransitionTime"]
            for each in before.get("conditions", ())
        }
        status["conditions"] = [
            {
                "type": kind,
                "status": holds,
                "reason": reason,
                "message": f"{reason}.",
                "lastTransitionTime": earlier.get((kind, holds), timestamp(self.clock.now())),
            }
            for kind, (holds, reason) in conditions.items()
        ]
        if status != before:
            replica["status"] = status
            replica["metadata"]["resourceVersion"] = str(next(self._serial))

    def _progress(self, replica, cluster, status):
        image, member = image_of(replica), replica["spec"]["engines"][0]["members"][0]
        variables = member["template"]["spec"]["containers"][0]["env"]
        if {each["valueFrom"]["secretKeyRef"]["name"] for each in variables} - self.secrets:
            failure = "SecretNotFound"
            return {
                "ModelAccepted": ("False", failure),
                "Ready": ("False", failure),
                "Stalled": ("True", failure),
            }
        if not status["nodes"]:
            fitting = [
                node
                for node in cluster.nodes
                if not (node.disruption or node.refuses_pods or node.name in member.get("avoidNodes", ()))
                and self._used(node) + _gpus(replica) <= node.gpus
            ]
            status["nodes"] = [max(fitting, key=self._used).name] if fitting else []
        status["disruptions"] = [
            node.disruption for node in cluster.nodes if node.disruption and node.name in status["nodes"]
        ]
        if image.startswith("missing"):
            reason = "ImagePullFailed"
        elif not status["nodes"]:
            reason = "WaitingForNodes"
        elif self._age(replica["metadata"]["name"], "bound") <= LOADING_TICKS:
            reason = "Loading"
        else:
            hostile = any(node.crashes_engines for node in cluster.nodes if node.name in status["nodes"])
            reason = "CrashLooping" if hostile or image.startswith("crash") else "Serving"
        if reason == "Serving":
            status["url"] = f"http://{cluster.name}.example/model"
        return {
            "ModelAccepted": ("True", "Accepted"),
            "PreflightPassed": (str(reason != "ImagePullFailed"), reason),
            "Ready": (str(reason == "Serving"), reason),
            **({"Stalled": ("True", reason)} if reason in ("ImagePullFailed", "CrashLooping") else {}),
        }

    def _age(self, name, state) -> int:
        key = self.replicas[name]["metadata"]["uid"], state
        self._ages[key] = self._ages.get(key, 0) + 1
        return self._ages[key]

    def _used(self, node) -> int:
        return sum(
            _gpus(each)
            for each in self.replicas.values()
            if node.name in each.get("status", {}).get("nodes", ())
        )

    def _publish(self):
        """Do what the watches would."""
        for cluster in self.clusters.values():
            self.fleet.observe_cluster(cluster.body())
        for observe, bodies in (
            (self.fleet.observe_cache, self.caches),
            (self.fleet.observe_quota, self.quotas),
            (self.fleet.observe_deployment, self.deployments),
            (self.fleet.observe_replica, self.replicas),
        ):
            for body in bodies.values():
                observe(body)

    def _write(self, change):
        self.writes += 1
        if self.kill_after == 0:
            self.kill_after = None
            if self.fatal_write_lands:
                change()
            raise Killed
        if self.kill_after:
            self.kill_after -= 1
        change()

    async def get(self, kind, name, namespace):
        assert kind == kinds.MODEL_REPLICA
        return copy.deepcopy(self.replicas.get(name))

    async def create(self, body):
        name, serial = body["metadata"]["name"], next(self._serial)
        if name in self.replicas:
            raise KubeError(409, "already exists")
        stamps = {
            "uid": f"uid-{serial}",
            "resourceVersion": str(serial),
            "creationTimestamp": timestamp(self.clock.now()),
        }
        stored = body | {"metadata": body["metadata"] | stamps}
        self._write(lambda: self.replicas.update({name: stored}))
        return copy.deepcopy(stored)

    async def patch(self, kind, name, changes, namespace):
        metadata = self.replicas[name]["metadata"]

        def merge():
            for part, entries in changes["metadata"].items():
                merged = metadata.get(part, {}) | entries
                metadata[part] = {key: value for key, value in merged.items() if value is not None}
            metadata["resourceVersion"] = str(next(self._serial))

        self._write(merge)
        return copy.deepcopy(self.replicas[name])

    async def delete(self, kind, name, namespace):
        self.before_delete(self.replicas[name])
        stamps = {
            "deletionTimestamp": timestamp(self.clock.now()),
            "resourceVersion": str(next(self._serial)),
        }
        self._write(lambda: self.replicas[name]["metadata"].update(stamps))

    async def write_status(self, kind, current, status):
        if current.get("status") != status:
            self._write(lambda: self.deployments[current["metadata"]["name"]].update(status=status))

    async def post(self, subject, reason, message, *, warning=False):
        self.events.append((reason, message))

    async def ensure(self, namespace):
        """Access Secrets are not kept."""


def quota(name, namespace, gpus) -> dict:
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"hard": {GPU_REQUESTS: str(gpus)}},
    }


def image_of(replica) -> str:
    return replica["spec"]["engines"][0]["members"][0]["template"]["spec"]["containers"][0]["image"]


def is_ready(replica) -> bool:
    return condition_of(replica, "Ready").get("status") == "True"


def is_deleting(replica) -> bool:
    return "deletionTimestamp" in replica["metadata"]


def _gpus(replica) -> int:
    return replica["spec"]["engines"][0]["members"][0]["deviceRequests"][0]["count"]
