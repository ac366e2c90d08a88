"""Work on the nodes under a model, on every cloud, while requests stream. Each test builds on the last."""

import asyncio

import pytest

from inference_operator.api import labels
from tests.contract.clouds import PROFILES
from tests.e2e.disruption import (
    TEAM,
    cluster,
    engine_nodes,
    engine_pods,
    gpu_class,
    gpu_nodes,
    keeps_serving,
    model,
    pools,
    reason,
    replicas,
    said,
)
from tests.sandbox.waiting import eventually
from tests.support.models import namespace

MOVE_SECONDS = 240


@pytest.fixture(scope="module", params=PROFILES, ids=lambda profile: profile.source)
def profile(request):
    return request.param


@pytest.fixture(scope="module")
async def workload(module_sandbox, profile):
    """The cluster `home`, with two replicas on two nodes."""
    sandbox = module_sandbox
    home = cluster("home", profile, pools(profile, nodeCount=2))
    await sandbox.apply(gpu_class(profile), home, namespace(TEAM), model(replicas=2))
    await sandbox.wait_for("md", "chat", "Ready", TEAM)
    yield await sandbox.workload("home")
    await sandbox.delete("md", "chat", TEAM)
    await sandbox.delete("ic", "home")


async def resize(sandbox, profile, name="gpu", **sizes):
    await sandbox.patch("ic", "home", {"spec": {"nodePools": pools(profile, name, **sizes)}})


async def until_gone(workload, nodes):
    async def they_are_gone():
        return not nodes & await gpu_nodes(workload)

    await eventually(they_are_gone, timeout=MOVE_SECONDS)


async def test_nodes_are_replaced_under_two_replicas_and_both_always_serve(sandbox, profile, workload):
    old = set(workload.machines)
    larger = {"spec": {"provisioning": {profile.source.lower(): {"diskSizeGb": 300}}}}
    # The sandbox keeps a relaying node for seconds, and the gateway keeps a connection alive for a minute.
    async with keeps_serving(sandbox, 2, keep_alive=False) as traffic:
        await sandbox.patch("icl", profile.source.lower(), larger)
        await sandbox.patch("ic", "home", {"spec": {"systemPool": {"imageRefresh": "june"}}})
        await eventually(lambda: not old & workload.machines.keys(), timeout=MOVE_SECONDS)
        await eventually(lambda: len(traffic.engines) >= 4, "both successors to answer")
    assert len(traffic.engines) == 4
    await sandbox.wait_for_pool("home", "gpu", phase="Ready", usableNodes=2)


async def test_kubectl_drain_and_the_clouds_own_wait_while_successors_start(sandbox, profile, workload):
    busy = await engine_nodes(workload)
    await resize(sandbox, profile, minNodeCount=2, maxNodeCount=4)
    await sandbox.wait_for_pool("home", "gpu", nodes=4)
    async with keeps_serving(sandbox, 2):
        options = ("--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={MOVE_SECONDS}s")
        by_hand, by_cloud = busy
        _, emptied = await asyncio.gather(
            workload.kubectl("drain", by_hand, *options), workload.drain_node(by_cloud, MOVE_SECONDS)
        )
    assert emptied
    assert not busy & await engine_nodes(workload)
    await workload.kubectl("uncordon", *busy)
    await sandbox.wait_for_pool("home", "gpu", usableNodes=4)


async def test_a_lowered_bound_takes_idle_nodes_and_then_waits_for_the_model(sandbox, profile, workload):
    busy = await engine_nodes(workload)
    async with keeps_serving(sandbox, 2) as traffic:
        await resize(sandbox, profile, minNodeCount=1, maxNodeCount=1)
        await until_gone(workload, await gpu_nodes(workload) - busy)
        await sandbox.wait_for("md", "chat", reason("MoveBlocked"), TEAM)
        await sandbox.wait_for("ic", "home", lambda found: f"{TEAM}/chat" in said(found))
        # Each request takes a replica by chance, so a short run can miss one.
        await eventually(lambda: len(traffic.engines) == 2, "both replicas to answer")
    assert (await gpu_nodes(workload), len(traffic.engines)) == (busy, 2)

    async with keeps_serving(sandbox, 1):
        await sandbox.apply(model(replicas=1))
        await sandbox.wait_for_pool("home", "gpu", phase="Ready", readyNodes=1)
    assert len(await gpu_nodes(workload)) == 1


async def test_a_renamed_pool_goes_once_its_sole_replica_serves_from_the_new_one(sandbox, profile, workload):
    old = await gpu_nodes(workload)
    async with keeps_serving(sandbox, 1):
        await resize(sandbox, profile, "renamed")
        await until_gone(workload, old)
    (pod,) = await engine_pods(workload)
    assert pod["spec"]["nodeSelector"] == {labels.POOL: "renamed"}


async def test_deleting_the_only_cluster_waits_and_names_the_model_until_it_is_forced(sandbox, workload):
    async with keeps_serving(sandbox, 1):
        await sandbox.delete("ic", "home", wait=False)
        await sandbox.wait_for("md", "chat", reason("MoveBlocked"), TEAM)
        waiting = await sandbox.wait_for("ic", "home", lambda found: f"{TEAM}/chat" in said(found))
    force = f"{labels.FORCE_DRAIN_ANNOTATION}={waiting['metadata']['generation']}"
    assert force in said(waiting)
    await sandbox.kubectl("annotate", "inferencecluster", "home", force)
    await sandbox.wait_until_gone("ic", "home")
    assert await replicas(sandbox) == []
