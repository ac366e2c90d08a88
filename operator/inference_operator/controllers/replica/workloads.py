"""The manifests that run a ModelReplica. Pure.

A change to a pod template restarts the engine, so what an existing replica renders to must not change.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from inference_operator.api import labels
from inference_operator.api.model_replica import DeviceRequest, ModelReplica, ReplicaEngine, ReplicaMember
from inference_operator.controllers.replica.containers import CacheVolume, Containers
from inference_operator.controllers.replica.node_affinity import node_affinity
from inference_operator.gateway.replica.engine_options import with_options
from inference_operator.gateway.replica.images import Images
from inference_operator.gateway.replica.pods import add_routing
from inference_operator.kube.apply import annotation
from inference_operator.kube.kinds import DEPLOYMENT, RESOURCE_CLAIM_TEMPLATE, Kind, Object
from inference_operator.scheduling.clusters import ClusterInfo
from inference_operator.serving import names
from inference_operator.serving.arguments import offered_model_name
from inference_operator.serving.disruptions import marks_disruption
from inference_operator.serving.names import SERVES
from inference_operator.serving.objects import manifest

GPU_DRIVER = "gpu.nvidia.com"
SERVING_ROLES = {"Standalone", "Leader"}

# On every workload but those that release 0.1.0 made.
_FORMAT = "modelplane.ai/format"
_HOSTNAME = "kubernetes.io/hostname"
_CLAIM = "devices"
# Kubernetes allocates no more devices than this to one ResourceClaim.
_DEVICES_PER_CLAIM = 32


@dataclass(frozen=True)
class _Claim:
    """One of a pod's ResourceClaims."""

    name: str
    template: str
    requests: list[DeviceRequest]


@dataclass(frozen=True)
class Workloads:
    """Renders one replica for its cluster."""

    replica: ModelReplica
    cluster: ClusterInfo
    cache: CacheVolume | None = None
    images: Images = field(default_factory=Images)

    @property
    def namespace(self) -> str:
        """The namespace in the workload cluster."""
        return names.workload_namespace(self.replica.metadata.namespace or "")

    @property
    def labels(self) -> dict[str, str]:
        """The labels of all the replica's objects and pods."""
        return {
            labels.DEPLOYMENT: names.deployment_of(self.replica.metadata),
            names.REPLICA: names.replica_label(self.replica.metadata.name),
        }

    def copy_name(self, kind: Kind, name: str) -> str:
        """Return the name of a Secret's or ConfigMap's copy.

        It is never the name that the template gives, so a template cannot mount the gateway's keys.
        """
        return names.unique_name(name, kind.name, self.replica.metadata.name)

    def claim_templates(self) -> list[Object]:
        """Return the ResourceClaimTemplates of the members that claim devices."""
        return [
            manifest(
                RESOURCE_CLAIM_TEMPLATE,
                claim.template,
                self.namespace,
                self.labels,
                spec={"spec": {"devices": {"requests": [_claim_request(each) for each in claim.requests]}}},
            )
            for engine in self.replica.spec.engines
            for member in engine.members
            for claim in self._claims(engine, member)
        ]

    def budget(self) -> Object:
        """Return a budget that refuses to evict any healthy pod, so that a drain waits for a successor."""
        spec = {
            "selector": {"matchLabels": self.labels},
            # A count, because the other forms need each pod's owner to say how many there should be.
            "minAvailable": sum(engine.pods for engine in self.replica.spec.engines),
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }
        name = names.unique_name(self.replica.metadata.name, "budget")
        return manifest(names.POD_DISRUPTION_BUDGET, name, self.namespace, self.labels, spec=spec)

    def workload(self, engine: ReplicaEngine, live: Object | None = None) -> Object:
        """Return the engine's Deployment or LeaderWorkerSet, in the format of any live one."""
        first_release = live is not None and not annotation(live, _FORMAT)
        templates = {each.role: self._pod_template(engine, each, first_release) for each in engine.members}
        if "Standalone" in templates:
            kind, spec = (
                DEPLOYMENT,
                {
                    "replicas": engine.copies,
                    "selector": {"matchLabels": self.labels | {names.ENGINE: engine.name}},
                    # A second pod would wait for the first one's GPUs for ever.
                    "strategy": {"type": "Recreate"},
                    "template": templates["Standalone"],
                },
            )
        else:
            kind, spec = (
                names.LEADER_WORKER_SET,
                {
                    "replicas": engine.copies,
                    "leaderWorkerTemplate": {
                        "size": sum(member.pods for member in engine.members),
                        "restartPolicy": "RecreateGroupOnPodRestart",
                        "leaderTemplate": templates["Leader"],
                        "workerTemplate": templates["Worker"],
                    },
                },
            )
        wanted = manifest(kind, self._name(engine), self.namespace, self.labels, spec=spec)
        if not first_release:
            wanted["metadata"]["annotations"] = {_FORMAT: "2"}
        return wanted

    def _name(self, engine: ReplicaEngine, *qualifiers: str) -> str:
        stem = f"{names.deployment_of(self.replica.metadata)}-{engine.name}"
        return names.unique_name(stem, self.replica.metadata.name, *qualifiers)

    def _claims(self, engine: ReplicaEngine, member: ReplicaMember) -> list[_Claim]:
        """Return the member's claims. It has several only if it needs more devices than one can hold."""
        counted = self._plugin_classes(member)
        claims: list[_Claim] = []
        for request in (each for each in member.device_requests if each.device_class_name not in counted):
            for taken in range(0, request.count, _DEVICES_PER_CLAIM):
                count = min(request.count - taken, _DEVICES_PER_CLAIM)
                if not claims or sum(each.count for each in claims[-1].requests) + count > _DEVICES_PER_CLAIM:
                    suffix = f"-{len(claims) + 1}" if claims else ""
                    claims.append(_Claim(_CLAIM + suffix, self._name(engine, member.role + suffix), []))
                claims[-1].requests.append(request.model_copy(update={"count": count}))
        return claims

    def _plugin_classes(self, member: ReplicaMember) -> Collection[str | None]:
        """Return the DeviceClasses whose devices the device plugin hands out, so that none is claimed."""
        return self._gpu_classes(member) if self.cluster.device_plugin else ()

    def _gpu_classes(self, member: ReplicaMember) -> Collection[str | None]:
        pool = self.cluster.pools.get(member.node_pool_name)
        devices = pool.machine.devices if pool else ()
        return {GPU_DRIVER, *(device.device_class_name for device in devices if device.driver == GPU_DRIVER)}

    def _pod_template(self, engine: ReplicaEngine, member: ReplicaMember, first_release: bool) -> Object:
        if not self.replica.spec.serving.has_pickers:
            return self._plain_template(engine, member, first_release)
        template = self._plain_template(engine, with_options(engine, member), first_release=False)
        if member.role in SERVING_ROLES:
            add_routing(template, self.replica, engine, self.images)
        return template

    def _plain_template(self, engine: ReplicaEngine, member: ReplicaMember, first_release: bool) -> Object:
        own = self.labels | {names.ENGINE: engine.name, names.ROLE: member.role}
        if member.role in SERVING_ROLES:
            own[SERVES] = "true"
        given, claims = member.template, self._claims(engine, member)
        name, has_gpus = offered_model_name(self.replica), self._asks_for_gpus(member)
        spec = Containers(member, self.cache, name, has_gpus, self.copy_name, first_release).pod_spec()
        spec |= {
            "nodeSelector": {labels.POOL: member.node_pool_name},
            "tolerations": self._tolerations(member),
            "affinity": self._affinity(engine, member),
        }
        self._give_devices(spec["containers"][0], member, claims)
        if claims:
            spec["resourceClaims"] = [
                {"name": each.name, "resourceClaimTemplateName": each.template} for each in claims
            ]
        # An engine asks for little CPU, so the autoscaler would take its node for idle and move it.
        annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"} | given.metadata.annotations
        return {"metadata": {"labels": given.metadata.labels | own, "annotations": annotations}, "spec": spec}

    def _asks_for_gpus(self, member: ReplicaMember) -> bool:
        classes = self._gpu_classes(member)
        return any(request.device_class_name in classes for request in member.device_requests)

    def _give_devices(self, container: Object, member: ReplicaMember, claims: list[_Claim]) -> None:
        counted = self._plugin_classes(member)
        if gpus := sum(each.count for each in member.device_requests if each.device_class_name in counted):
            container.setdefault("resources", {}).setdefault("limits", {})[names.GPU_RESOURCE] = str(gpus)
        if claims:
            container.setdefault("resources", {})["claims"] = [{"name": each.name} for each in claims]

    def _tolerations(self, member: ReplicaMember) -> list[Object]:
        """Return the tolerations for the GPU taint and for what the model itself tolerates.

        One without a key is narrowed to the pool's taints, or the pod would go to cordoned nodes too.
        """
        pool = self.cluster.pools.get(member.node_pool_name)
        pool_keys = [taint.key for taint in (pool.taints if pool else ())]
        tolerations = [{"key": labels.GPU_TAINT, "operator": "Exists"}]
        for given in self.replica.spec.tolerations:
            fields = {name: value for name, value in given.to_json().items() if value}
            keys = [given.key] if given.key else pool_keys
            tolerations += [fields | {"key": key} for key in keys if not marks_disruption(key)]
        return _distinct(tolerations)

    def _affinity(self, engine: ReplicaEngine, member: ReplicaMember) -> Object:
        """Return affinities that pack engines onto nodes, and give each pod of a gang its own.

        Placement counts room that way, whereas kube-scheduler would spread the pods.
        """
        any_engine = {
            "labelSelector": {"matchExpressions": [{"key": names.REPLICA, "operator": "Exists"}]},
            "namespaceSelector": {},
            "topologyKey": _HOSTNAME,
        }
        together = [{"weight": 100, "podAffinityTerm": any_engine}]
        affinity: Object = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": together}}
        if member.role != "Standalone" and member.device_requests:
            roles = [each.role for each in engine.members if each.device_requests]
            own_gang = {
                "labelSelector": {
                    "matchLabels": self.labels | {names.ENGINE: engine.name},
                    "matchExpressions": [{"key": names.ROLE, "operator": "In", "values": roles}],
                },
                "matchLabelKeys": [names.GROUP_INDEX],
                "topologyKey": _HOSTNAME,
            }
            affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [own_gang]}
        if engine.same_zone:
            same_zone = {
                "labelSelector": {"matchLabels": self.labels | {names.ENGINE: engine.name}},
                "matchLabelKeys": [names.GROUP_INDEX],
                "topologyKey": labels.ZONE,
            }
            affinity["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = [same_zone]
        return affinity | node_affinity(member)


def pod_specs(workload: Object) -> list[Object]:
    """Return the pod specs of a Deployment or a LeaderWorkerSet."""
    if group := workload["spec"].get("leaderWorkerTemplate"):
        return [group["leaderTemplate"]["spec"], group["workerTemplate"]["spec"]]
    return [workload["spec"]["template"]["spec"]]


def keep_tolerations(wanted: Object, live: Object, *, extend: bool) -> None:
    """Give `wanted` the live workload's tolerations, so that no change of taints restarts its engine.

    With `extend`, for a workload whose pods have no nodes, it also keeps its own.
    """
    for spec, live_spec in zip(pod_specs(wanted), pod_specs(live), strict=True):
        kept = live_spec.get("tolerations", [])
        spec["tolerations"] = _distinct([*kept, *spec["tolerations"]]) if extend else kept


def keep_node_affinity(wanted: Object, live: Object) -> None:
    """Give `wanted` the live workload's node affinity, which an adopted replica's spec does not have."""
    for spec, live_spec in zip(pod_specs(wanted), pod_specs(live), strict=True):
        if kept := live_spec.get("affinity", {}).get("nodeAffinity"):
            spec["affinity"]["nodeAffinity"] = kept


def _distinct(items: list[Object]) -> list[Object]:
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _claim_request(request: DeviceRequest) -> Object:
    exactly: Object = {
        "deviceClassName": request.device_class_name,
        "allocationMode": "ExactCount",
        "count": request.count,
    }
    if request.selectors:
        exactly["selectors"] = [{"cel": {"expression": selector.cel}} for selector in request.selectors]
    return {"name": request.name, "exactly": exactly}
