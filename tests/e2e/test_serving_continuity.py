"""Models go on answering through drains, key rotations and the loss of a cluster."""

import base64
from functools import partial

import pytest

from inference_operator.gateway.cluster import routing
from inference_operator.kube import kinds
from inference_operator.kube.apply import selector
from inference_operator.kube.client import KubeError
from inference_operator.kube.conditions import condition_of
from inference_operator.serving import names
from tests.e2e.serving import (
    EAST,
    GPUS,
    PLATFORM,
    SETTINGS,
    WEST,
    decoded,
    keys_that_open,
    reason,
    remote,
    remove_everything,
    served_from,
    start_long_answer,
)
from tests.sandbox.installation import NAMESPACE
from tests.sandbox.selectors import dig
from tests.sandbox.waiting import eventually
from tests.support.models import (
    deployment,
    from_secret,
    gang,
    member,
    secret,
)
from tests.support.traffic import Traffic, streaming, streaming_to, target_of

# These inherit our labels.
MADE_BY_KUBERNETES = {"endpoints", "endpointslices.discovery.k8s.io", "pods", "replicasets.apps"}


@pytest.mark.upstream
async def test_a_drain_waits_for_a_successor_and_running_answers_finish(sandbox, clusters):
    _, west = clusters
    await sandbox.apply(deployment("chat", "red", **WEST))
    await sandbox.wait_for("md", "chat", "Ready", "red")
    (pod,) = await remote(west, kinds.POD, "red")
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    with pytest.raises(KubeError, match="disruption budget"):
        await west.client.evict(name, pod["metadata"]["namespace"])

    async with streaming(sandbox, "chat", "red") as traffic:
        long_answer = await start_long_answer(sandbox, "chat")
        await west.kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--force")
        answer = await long_answer
        assert (answer.error, answer.engine) == ("", name)
        await traffic.more_answers(2)
    assert len(traffic.engines) == 2
    await west.kubectl("uncordon", node)


@pytest.mark.upstream
async def test_old_and_new_keys_overlap_and_outlast_the_last_model(sandbox, clusters):
    await sandbox.apply(deployment("chat", "red", **WEST))
    await sandbox.wait_for("md", "chat", "Ready", "red")
    old = await target_of(sandbox, "chat", "red")

    async def edit(**entries):
        data = {entry: key and base64.b64encode(key.encode()).decode() for entry, key in entries.items()}
        await sandbox.patch(kinds.SECRET, "modelplane-access", {"data": data}, "red")

    async def the_new_key():
        target = await target_of(sandbox, "chat", "red")
        return target.key != old.key and target

    async def the_old_key_is_refused():
        return (await Traffic(old, proxy=sandbox.proxy.url).ask(max_tokens=1)).status == 401

    async with streaming_to(sandbox, old):
        await edit(apiKey=None, apiKeyPrevious=old.key)
        new = await eventually(the_new_key)
        async with streaming_to(sandbox, new) as traffic:
            await traffic.more_answers()
    async with streaming_to(sandbox, new):
        await edit(apiKeyPrevious=None)
        await eventually(the_old_key_is_refused)

    await remove_everything(sandbox, *clusters)
    await sandbox.apply(deployment("chat", "red", **WEST))
    await sandbox.wait_for("md", "chat", "Ready", "red")
    async with streaming_to(sandbox, new):
        assert await target_of(sandbox, "chat", "red") == new


async def test_drift_and_edited_secrets_do_not_wait_for_a_replicas_audit(sandbox, clusters):
    east, _ = clusters
    await sandbox.restart_operator(**SETTINGS, audit_seconds=3600, resync_seconds=1)
    engine = member(env=[from_secret("TOKEN", "hub", "token")])
    await sandbox.apply(secret("hub", "red", token="first"), deployment("chat", "red", engine, **EAST))
    await sandbox.wait_for("md", "chat", "Ready", "red")

    async def is_copied(value):
        return any(value in decoded(each).values() for each in await remote(east, kinds.SECRET, "red"))

    await sandbox.apply(secret("hub", "red", token="second"))
    await eventually(lambda: is_copied("second"))
    await sandbox.patch(kinds.SECRET, "modelplane-access", {"stringData": {"apiKeyNew": "third"}}, "red")
    await eventually(lambda: is_copied("third"))
    await sandbox.patch(kinds.SECRET, "modelplane-access", {"data": {"apiKeyNew": None}}, "red")

    # The API server is asked what exists, so that a kind which the scanner lacks fails here.
    served = await east.kubectl("api-resources", "--namespaced", "--verbs=list,delete", "--output=name")
    where = ("--namespace", names.workload_namespace("red"), "--output=name")
    ours = (",".join(set(served.split()) - MADE_BY_KUBERNETES), "--selector", selector(names.MANAGED), *where)
    objects = (await east.kubectl("get", *ours)).split()
    assert len(objects) >= 10
    for each in objects:
        await east.kubectl("delete", each, *where)
        await eventually(partial(east.kubectl, "get", each, "--ignore-not-found", *where), each, timeout=60)

    # With scans this far apart, the second deletion comes before a scan has seen the repair.
    await sandbox.restart_operator(**SETTINGS, audit_seconds=3600, resync_seconds=2)
    policy = next(each for each in objects if each.startswith("networkpolicy"))
    for _ in range(3):
        await east.kubectl("delete", policy, *where)
        await eventually(partial(east.kubectl, "get", policy, "--ignore-not-found", *where), timeout=60)
    await sandbox.restart_operator(**SETTINGS)


async def test_a_successors_secret_and_image_are_checked_before_the_only_replica_goes(sandbox, clusters):
    _, west = clusters
    await sandbox.apply(deployment("chat", "red", **WEST), deployment("filler", "blue", **WEST))
    await sandbox.wait_for("md", "chat", "Ready", "red")
    await sandbox.wait_for("md", "filler", "Ready", "blue")
    faulty = {
        "SecretNotFound": member(env=[from_secret("TOKEN", "misspelt", "token")]),
        "ImagePullFailed": member(image="missing:2"),
    }
    async with streaming(sandbox, "chat", "red") as traffic:
        for expected, edited in faulty.items():
            await sandbox.apply(deployment("chat", "red", edited, **WEST))
            await sandbox.wait_for("md", "chat", reason("Stalled", expected), "red")
        await traffic.more_answers(2)
    assert len(traffic.engines) == 1

    await sandbox.apply(deployment("chat", "red", member(image="slow:2"), **WEST))
    await sandbox.wait_for("md", "chat", reason("Ready", "Loading"), "red")
    assert await remote(west, kinds.POD, "red", names.IMAGE_CHECK) == []


async def test_an_eviction_for_disk_shows_its_message_until_the_engine_serves(sandbox, clusters):
    _, west = clusters
    await sandbox.apply(deployment("filler", "blue", **WEST))
    await sandbox.wait_for("md", "filler", "Ready", "blue")
    (pod,) = await remote(west, kinds.POD, "blue")
    said = "The node was low on resource: ephemeral-storage."
    sandbox.faults.add("unready", cluster="west", image="vllm")
    await west.client.patch_status(kinds.POD, pod, {"phase": "Failed", "reason": "Evicted", "message": said})
    found = await sandbox.wait_for("md", "filler", reason("Ready", "Evicted"), "blue")
    assert said in condition_of(found, "Ready")["message"]
    sandbox.faults.clear()
    await sandbox.wait_for("md", "filler", "Ready", "blue")


@pytest.mark.upstream
async def test_a_gang_finishes_its_answer_when_it_is_scaled_to_zero(sandbox, clusters):
    await sandbox.apply(deployment("large", "red", *gang(1), **EAST))
    await sandbox.wait_for("md", "large", "Ready", "red")
    async with streaming(sandbox, "large", "red") as traffic:
        await traffic.more_answers()
    long_answer = await start_long_answer(sandbox, "large")
    await sandbox.kubectl("scale", "md/large", "--namespace=red", "--replicas=0")
    assert (await long_answer).error == ""


@pytest.mark.upstream
async def test_a_gang_says_why_its_pods_are_refused_and_goes_although_its_leader_cannot(sandbox, clusters):
    east, _ = clusters
    namespace = names.workload_namespace("red")
    await east.client.apply(routing.namespace("red"))
    await east.kubectl("create", "quota", "no-pods", "--hard=pods=0", "--namespace", namespace)
    await sandbox.apply(deployment("large", "red", *gang(1), **EAST))
    refused = await sandbox.wait_for("md", "large", reason("Ready", "PodsRefused"), "red")
    assert "no-pods" in condition_of(refused, "Ready")["message"]

    await east.kubectl("delete", "quota", "no-pods", "--namespace", namespace)
    await sandbox.wait_for("md", "large", "Ready", "red")
    # The finalizer keeps the pod, as a dead node would.
    (leader,) = await remote(east, kinds.POD, "red", f"{names.ROLE}=Leader")
    name = leader["metadata"]["name"]
    await east.client.patch(kinds.POD, name, {"metadata": {"finalizers": ["example.com/hold"]}}, namespace)
    await sandbox.delete("md", "large", "red")
    await east.client.patch(kinds.POD, name, {"metadata": {"finalizers": None}}, namespace)


async def test_engines_and_keys_are_adopted_after_the_control_cluster_is_lost(sandbox, clusters):
    east, west = clusters
    chat, edited, dropped = (deployment(name, "red", **EAST) for name in ("chat", "edited", "dropped"))
    await sandbox.apply(chat, edited, dropped)
    for name in ("chat", "edited", "dropped"):
        await sandbox.wait_for("md", name, "Ready", "red")
    # A cluster where the namespace has no engine holds a key that has since been revoked.
    await west.client.apply(routing.namespace("red"))
    await west.client.apply(routing.keys_secret("red", {"apiKey": "revoked"}, {}, "lost"))
    fleet_id = (await sandbox.get(kinds.NAMESPACE, "kube-system"))["metadata"]["uid"]
    kubeconfigs = [await sandbox.get(kinds.SECRET, name, NAMESPACE) for name in GPUS]

    async def pod_of(name):
        (pod,) = await remote(east, kinds.POD, "red", f"modelplane.ai/deployment={name}")
        return pod

    before, target = await pod_of("chat"), await target_of(sandbox, "chat", "red")
    stray = (await pod_of("dropped"))["metadata"]["labels"][names.REPLICA]
    new_template = deployment("edited", "red", member(image="vllm:2"), **EAST)
    # By default, the only replica of an edited model would make way for its successor.
    new_template["spec"]["maxUnavailable"] = 0
    async with streaming(sandbox, "chat", "red"), streaming(sandbox, "edited", "red") as rolled:
        await sandbox.replace_control_cluster(fleet_id=fleet_id, **SETTINGS)
        await sandbox.apply(
            *(secret(each["metadata"]["name"], NAMESPACE) | {"data": each["data"]} for each in kubeconfigs),
            *PLATFORM,
            chat,
            new_template,
        )
        await sandbox.wait_for("md", "chat", "Ready", "red")
        listed = [{"namespace": "red", "deployment": "dropped", "replica": stray}]
        await sandbox.wait_for("ic", "east", lambda found: dig(found, "status.unclaimedEngines") == listed)
        # The edited model has no spare GPU until the unclaimed engine is gone, and serves on meanwhile.
        await sandbox.kubectl("annotate", "ic/east", f"remove.modelplane.ai/{stray}=red")
        await sandbox.wait_for("ic", "east", lambda found: not dig(found, "status.unclaimedEngines"))

        async def only_the_new_template_runs():
            pods = await remote(east, kinds.POD, "red", "modelplane.ai/deployment in (edited, dropped)")
            return [pod["spec"]["containers"][0]["image"] for pod in pods] == ["vllm:2"]

        await eventually(only_the_new_template_runs, timeout=120)
        await rolled.more_answers(2)
    assert (await pod_of("chat"))["metadata"]["uid"] == before["metadata"]["uid"]
    assert await target_of(sandbox, "chat", "red") == target

    await sandbox.apply(deployment("newcomer", "red", **WEST))
    await sandbox.wait_for("md", "newcomer", "Ready", "red")
    assert "revoked" not in await keys_that_open(west, "/red/newcomer")


async def test_a_model_leaves_a_tainted_a_lost_and_a_deleted_cluster(sandbox, clusters):
    """It comes last, since it deletes `east`."""
    _, west = clusters
    await sandbox.patch("ic", "west", {"spec": {"taints": [{"key": "closed", "effect": "NoSchedule"}]}})
    await sandbox.wait_for("ic", "west")
    await sandbox.apply(deployment("chat", "red"))
    await sandbox.wait_for("md", "chat", served_from("east"), "red")
    await sandbox.patch("ic", "west", {"spec": {"taints": None}})

    def serving_throughout(cluster):
        def has_moved(found):
            if not dig(found, "status.endpoints"):
                pytest.fail(f"the model stopped serving: {found['status']}")
            return served_from(cluster)(found)

        return has_moved

    await sandbox.patch("ic", "east", {"spec": {"taints": [{"key": "drain", "effect": "NoExecute"}]}})
    await sandbox.wait_for("md", "chat", serving_throughout("west"), "red")
    (pod,) = await remote(west, kinds.POD, "red")
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    await sandbox.patch("ic", "east", {"spec": {"taints": None}})

    sandbox.faults.add("black-hole", cluster="west")
    await sandbox.wait_for("md", "chat", serving_throughout("east"), "red")

    async def one_replica_remains():
        return len(await sandbox.all("mr")) == 1

    await eventually(one_replica_remains)
    assert len(await remote(west, kinds.DEPLOYMENT, "red")) == 1
    sandbox.faults.clear()

    async def what_stayed_behind_is_swept():
        notes = dig(await sandbox.get("ic", "west"), "metadata.annotations")
        return not await remote(west, kinds.POD, "red") and not any(
            key.startswith("leftovers") for key in notes
        )

    await eventually(what_stayed_behind_is_swept)
    await sandbox.wait_for("ic", "west")
    await sandbox.delete("ic", "east", wait=False)
    await sandbox.wait_for("md", "chat", serving_throughout("west"), "red")
    await sandbox.wait_until_gone("ic", "east")
