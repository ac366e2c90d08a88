"""From apply to delete, on every cloud."""

from dataclasses import replace

import pytest

from inference_operator.api import labels
from inference_operator.kube import kinds
from tests.contract.clouds import NEBIUS
from tests.contract.harness import pool


async def test_a_sold_out_pool_blocks_nothing_else_and_recovers_unaided(harness, profile, emulator):
    harness.faults.add("stockout", type=profile.large.fault_type)
    await harness.create(pool("good", nodeCount=2, maxNodeCount=4), pool("short", "large", maxNodeCount=3))

    await harness.until(
        lambda: harness.pool_is("good", phase="Ready") and harness.pool_is("short", phase="Blocked")
    )
    await harness.until(lambda: harness.condition("Ready")[0] == "True")
    assert harness.pool_is(
        "good", nodes=4, usableNodes=2, gpus={"usable": 2, "allocated": 0, "otherWorkloads": 0}
    )
    assert harness.pool_is("short", nodes=0, reason="InsufficientCapacity")
    assert {key: value for key, value in harness.status["summary"].items() if "cost" not in key} == {
        "pools": "1/2",
        "gpus": "2/28",
        "message": "short: InsufficientCapacity",
    }
    assert "short: InsufficientCapacity" in harness.message("PoolsReady")
    assert "InsufficientCapacity" in dict(await harness.events())
    node = harness.nodes("good")[0]
    assert node["metadata"]["labels"][labels.GPU] == profile.small.gpu
    assert labels.GPU_TAINT in [taint["key"] for taint in node["spec"]["taints"]]

    await harness.until(lambda: harness.condition("Synced")[0] == "True")
    writes = harness.writes()
    await harness.reconcile_times(20)
    harness.faults.clear()
    await harness.settle()
    assert harness.pool_is("short", phase="Ready", reason=None, nodes=3, usableNodes=1)
    assert harness.writes() == writes

    # The failures that the cloud still lists are history.
    await harness.restart()
    await harness.reconcile_times(1)
    assert harness.pool_is("short", phase="Ready", nodes=3)

    await harness.delete()
    await harness.finish_deletion()
    assert await emulator.inventory() == []


async def test_a_settled_cluster_is_not_written_to_even_after_a_restart(harness):
    await harness.start(
        pool("scaled", nodeCount=2, minNodeCount=0, maxNodeCount=4, labels={"team": "a"}),
        pool("fixed", nodeCount=3),
        pool("off", nodeCount=0),
        tags={"cost-centre": "ml"},
    )
    assert [len(harness.nodes(name)) for name in ("scaled", "fixed", "off", "system")] == [2, 3, 0, 2]
    before = (
        harness.writes(),
        list(harness.workload.writes),
        (await harness.get())["metadata"]["resourceVersion"],
    )

    await harness.reconcile_times(2)
    await harness.restart()
    await harness.reconcile_times(2)

    assert (
        harness.writes(),
        harness.workload.writes,
        (await harness.get())["metadata"]["resourceVersion"],
    ) == before


async def test_what_only_the_cloud_or_a_class_can_tell_blocks_one_pool_until_corrected(harness, profile):
    await harness.define_class("typo", profile.unknown)
    await harness.define_class("boastful", replace(profile.small, gpus=2))
    await harness.create(
        pool("good"), pool("lost", "absent"), pool("typo", "typo"), pool("boastful", "boastful")
    )

    await harness.until(
        lambda: harness.pool_is("good", phase="Ready") and harness.condition("Ready")[0] == "True"
    )
    assert harness.pool_is("lost", phase="Blocked", reason="ClassNotFound", nodes=0)
    await harness.until(lambda: harness.pool_is("boastful", phase="Ready", nodes=1))
    assert "devices count 2 GPUs, and a node has 1" in harness.pool("boastful")["classDifferences"]
    assert harness.pool_is("typo", phase="Blocked", nodes=0)
    # A cloud whose catalogue is regional cannot tell a typo from a machine that is sold elsewhere.
    assert harness.pool("typo")["reason"] in ("InvalidConfiguration", "NotOfferedInZone")
    assert list(profile.unknown.block.values())[-1] in harness.pool("typo")["message"]

    for name in ("absent", "typo", "boastful"):
        await harness.define_class(name, profile.small)
    await harness.settle()
    assert harness.status["summary"]["pools"] == "4/4"


async def test_a_full_quota_is_named_and_keeps_the_nodes_that_run(harness, profile):
    await harness.start(pool("gpu", nodeCount=1))
    running = harness.node_names("gpu")
    harness.faults.add("quota", type=profile.small.fault_type, nodes="1")
    await harness.set_pools(pool("gpu", nodeCount=3))

    await harness.until(lambda: harness.pool_is("gpu", phase="Blocked", reason="QuotaExceeded", nodes=1))
    writes = harness.writes()
    await harness.reconcile_times(20)

    assert harness.node_names("gpu") == running
    assert harness.writes() == writes

    # A corrected spec is taken at once, stuck as the last one is.
    await harness.set_pools(pool("gpu", nodeCount=1))
    await harness.until(
        lambda: harness.pool_is("gpu", desiredNodes=1, usableNodes=1) and harness.writes() != writes
    )
    assert harness.node_names("gpu") == running


@pytest.mark.parametrize(
    ("fault", "reasons"), [("deny", ("PermissionDenied", "CredentialsInvalid")), ("outage", ("CloudError",))]
)
async def test_a_cloud_that_will_not_answer_is_reported_and_leaves_the_object_deletable(
    harness, fault, reasons
):
    harness.faults.add(fault)
    await harness.create(pool("gpu"))

    await harness.until(lambda: harness.condition("Ready")[1] in reasons)
    await harness.delete()

    assert await harness.reconcile() is None
    assert await harness.control.get(kinds.INFERENCE_CLUSTER, harness.name) is None


async def test_a_new_cluster_gets_two_system_nodes_in_two_zones(harness, profile):
    await harness.start()
    zones = [
        node["metadata"]["labels"].get("topology.kubernetes.io/zone") for node in harness.nodes("system")
    ]
    assert len(zones) == 2
    assert len(set(zones)) == (1 if profile is NEBIUS else 2)


async def test_a_cluster_that_was_created_with_one_system_node_keeps_its_size(harness):
    await harness.start(systemPool={"minNodeCount": 1})
    writes = harness.writes()

    # The object now reads as one of the first release that had no systemPool.
    await harness.edit(systemPool=None)
    await harness.restart()
    await harness.settle()

    assert harness.pool_is("system", minNodes=1, maxNodes=2, readyNodes=1)
    assert harness.writes() == writes
