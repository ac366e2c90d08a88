"""Finding out why the API server refused an engine's pods, as a quota or an admission policy does."""

import re
from collections.abc import Sequence
from datetime import datetime

from inference_operator.kube.client import KubeClient
from inference_operator.kube.conditions import condition_of
from inference_operator.kube.kinds import DEPLOYMENT, EVENT, Object


async def find_refusal(client: KubeClient, workload: Object, pods: Sequence[Object]) -> str | None:
    """Return why a Deployment or LeaderWorkerSet that lacks pods could not create one, if that is known."""
    if workload["kind"] == DEPLOYMENT.name:
        failure = condition_of(workload, "ReplicaFailure")
        return failure.get("message", "") if failure.get("status") == "True" else None

    # A LeaderWorkerSet has no such condition. It and its StatefulSets, NAME and NAME-GROUP, post Events.
    metadata = workload["metadata"]
    events = await client.list(EVENT, metadata["namespace"], fields="reason=FailedCreate")
    subjects = re.compile(rf"{re.escape(metadata['name'])}(-\d+)?")
    own = (each for each in events if subjects.fullmatch(each["involvedObject"].get("name", "")))
    newest = max(own, key=_last_seen, default=None)
    if newest is None or _last_seen(newest) < _last_progress(workload, pods):
        return None
    return str(newest.get("message", ""))


def _last_seen(event: Object) -> datetime:
    """Return when an Event last occurred, whichever of Kubernetes' two APIs posted it."""
    moment = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return datetime.fromisoformat(moment or event["metadata"]["creationTimestamp"])


def _last_progress(workload: Object, pods: Sequence[Object]) -> datetime:
    """Return the time before which an Event is about an earlier attempt. Events are kept for an hour."""
    moments = [each["metadata"]["creationTimestamp"] for each in (workload, *pods)]
    moments.append(condition_of(workload, "Available").get("lastTransitionTime"))
    return max(map(datetime.fromisoformat, filter(None, moments)))
