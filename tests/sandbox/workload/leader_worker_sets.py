"""Emulates LeaderWorkerSet's controller and pod webhook.

It makes the pods itself, where the real one goes through StatefulSets.
"""

import copy
import hashlib
import json

from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import POD, Kind, Object
from tests.sandbox.admin import AdminClient
from tests.sandbox.nodes import condition, timestamp
from tests.sandbox.selectors import dig, labels_of
from tests.sandbox.workload import objects
from tests.sandbox.workload.cache import View, each

PROGRAM = "lws"
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")

_PREFIX = "leaderworkerset.sigs.k8s.io"
_REVISION = f"{_PREFIX}/template-revision-hash"

# A pod's namespace and name.
_Key = tuple[str, str]


class LeaderWorkerSets:
    """Keeps each group whole: when one of its pods goes or restarts, all are recreated."""

    def __init__(self, client: AdminClient):
        self._client = client
        # By a leader's uid, the uids of the pods that have been seen in its group.
        self._members: dict[str, set[str]] = {}

    async def sync(self, view: View) -> float | None:
        if not objects.running(view, PROGRAM):
            return None
        sets = [(item, _groups(item)) for item in view.all(LEADER_WORKER_SET) if not objects.is_deleted(item)]
        live = {_key(pod): pod for pod in view.all(POD) if objects.owner_kind(pod) == LEADER_WORKER_SET.name}
        missing, kept = [], set()
        for group in (group for _, groups in sets for group in groups):
            pods = [live[_key(pod)] for pod in group if _key(pod) in live]
            if not pods:
                missing.append(group[0])
            elif self._is_intact(group[0], pods):
                kept |= set(map(_key, pods))
                missing += [pod for pod in group if _key(pod) not in live]
        unwanted = [pod for key, pod in live.items() if key not in kept and not objects.is_deleted(pod)]
        return await each(
            [
                *(objects.delete(self._client, POD, pod) for pod in unwanted),
                *map(self._create, missing),
                *(self._report(item, groups, live) for item, groups in sets),
            ]
        )

    def _is_intact(self, leader: Object, pods: list[Object]) -> bool:
        """Return whether a group's live pods have this leader, and none has gone, ended or restarted."""
        if _key(pods[0]) != _key(leader) or labels_of(pods[0])[_REVISION] != labels_of(leader)[_REVISION]:
            return False
        present = {pod["metadata"]["uid"] for pod in pods}
        seen = self._members.setdefault(pods[0]["metadata"]["uid"], set())
        seen |= present
        return seen == present and not any(
            objects.is_deleted(pod) or objects.has_ended(pod) or _has_restarted(pod) for pod in pods
        )

    async def _create(self, pod: Object) -> None:
        try:
            await self._client.create(pod)
        except KubeError as error:
            if error.status == 403:
                await self._client.create(_refusal_event(pod, error))
            raise

    async def _report(self, item: Object, groups: list[list[Object]], live: dict[_Key, Object]) -> None:
        ready = sum(all(objects.holds(live.get(_key(pod)), "Ready") for pod in group) for group in groups)
        available = ready == len(groups)
        reason = "AllGroupsReady" if available else "GroupsProgressing"
        conditions = [
            condition("Available", available, reason, reason),
            condition("Progressing", not available, reason, reason),
        ]
        status = {
            "replicas": len(groups),
            "updatedReplicas": len(groups),
            "readyReplicas": ready,
            "observedGeneration": item["metadata"]["generation"],
            "conditions": objects.carried_over(conditions, dig(item, "status.conditions")),
        }
        await objects.update_status(self._client, LEADER_WORKER_SET, item, status)


def _key(pod: Object) -> _Key:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def _refusal_event(pod: Object, error: KubeError) -> Object:
    """Return the Event that the pod's StatefulSet would post."""
    namespace, name = _key(pod)
    owner = name.rpartition("-")[0]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": f"{owner}.", "namespace": namespace},
        "involvedObject": {"kind": "StatefulSet", "name": owner, "namespace": namespace},
        "type": "Warning",
        "reason": "FailedCreate",
        "message": f"create Pod {name} in StatefulSet {owner} failed error: {error}",
        "lastTimestamp": timestamp(),
    }


def _has_restarted(pod: Object) -> bool:
    return any(status["restartCount"] for status in dig(pod, "status.containerStatuses", ()))


def _groups(item: Object) -> list[list[Object]]:
    """Return the pods that each group should have, its leader first."""
    size = dig(item, "spec.leaderWorkerTemplate.size", 1)
    return [
        [_pod(item, group, index, size) for index in range(size)]
        for group in range(dig(item, "spec.replicas", 1))
    ]


def _pod(item: Object, group: int, index: int, size: int) -> Object:
    name, namespace, uid = (item["metadata"][key] for key in ("name", "namespace", "uid"))
    templates = item["spec"]["leaderWorkerTemplate"]
    template = copy.deepcopy((index == 0 and templates.get("leaderTemplate")) or templates["workerTemplate"])
    leader = f"{name}-{group}"
    pod_name = f"{leader}-{index}" if index else leader
    variables = {
        "LWS_LEADER_ADDRESS": f"{leader}.{name}.{namespace}",
        "LWS_GROUP_SIZE": str(size),
        "LWS_WORKER_INDEX": str(index),
    }
    spec = template["spec"] | {"hostname": pod_name, "subdomain": name}
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        # They come first, so that the template's own variables can refer to them.
        own = [entry for entry in container.get("env", ()) if entry["name"] not in variables]
        container["env"] = [{"name": key, "value": value} for key, value in variables.items()] + own
    labels = {
        f"{_PREFIX}/name": name,
        f"{_PREFIX}/group-index": str(group),
        f"{_PREFIX}/worker-index": str(index),
        _REVISION: hashlib.sha256(json.dumps([uid, templates], sort_keys=True).encode()).hexdigest()[:10],
    }
    owner = {
        "apiVersion": LEADER_WORKER_SET.api_version,
        "kind": LEADER_WORKER_SET.name,
        "name": name,
        "uid": uid,
    }
    metadata = {
        "name": pod_name,
        "namespace": namespace,
        "labels": dig(template, "metadata.labels", {}) | labels,
        "annotations": dig(template, "metadata.annotations", {}),
        "ownerReferences": [owner | {"controller": True}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
