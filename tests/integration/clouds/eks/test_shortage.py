"""Shortages, under the other answer to each behaviour that AWS leaves open. tests/contract has the first."""

from inference_operator.clouds.eks.node_groups.machines import SYSTEM_MACHINES
from tests.contract.harness import pool
from tests.integration.clouds.eks.administrator import Administrator, cloud_name
from tests.sandbox.clouds.aws import switches
from tests.sandbox.waiting import eventually


async def test_a_group_that_fails_to_be_created_reports_the_shortage_and_is_replaced(
    harness, aws, profile, emulator
):
    for switch in (switches.TEST_LAUNCH, switches.HIDE_SCALING_GROUP, switches.OMIT_LAUNCH_CODES):
        harness.faults.add(switch)
    harness.faults.add(switches.NODE_TIMEOUT, seconds="0.1")
    harness.faults.add("stockout", type=profile.large.fault_type)
    await harness.create(pool("good"), pool("short", "large", nodeCount=2, minNodeCount=0, maxNodeCount=3))

    # EKS lists a failure to join beside the failure to launch, which is its cause.
    await harness.until(
        lambda: harness.pool_is("short", reason="InsufficientCapacity") and harness.pool_is("good", nodes=1)
    )
    assert "sufficient p5.48xlarge capacity" in harness.pool("short")["message"]
    await harness.until(lambda: harness.writes().count("eks CreateNodegroup") > 3)

    harness.faults.clear()
    await harness.settle()
    group = await aws.group(harness, "short")
    assert (group["status"], group["scalingConfig"]["desiredSize"]) == ("ACTIVE", 2)
    templates = [each for each in await emulator.inventory() if each["kind"] == "launch-template"]
    assert len(templates) == 3


async def test_a_new_cluster_has_a_system_node_without_any_update_of_a_group(harness):
    harness.faults.add(switches.UPDATE_FAILS)
    await harness.create(pool("gpu"))

    await harness.until(lambda: harness.pool_is("system", usableNodes=1), timeout=30)


async def test_a_quota_for_one_system_node_of_two_replaces_no_group(harness):
    harness.faults.add(switches.NODE_TIMEOUT, seconds="0.1")
    harness.faults.add("quota", type=SYSTEM_MACHINES[0], nodes="1")
    await harness.create(pool("gpu"))
    await harness.until(lambda: harness.pool_is("system", reason="QuotaExceeded", usableNodes=1))

    harness.faults.clear()
    harness.faults.add("quota", type=SYSTEM_MACHINES[0], nodes="2")
    await harness.settle()
    assert (len(harness.nodes("system")), harness.writes().count("eks CreateNodegroup")) == (2, 2)


async def test_a_system_group_that_fails_for_a_shortage_is_followed_by_one_that_keeps_trying(harness, aws):
    harness.faults.add(switches.NODE_TIMEOUT, seconds="0.1")
    harness.faults.add("stockout", type=SYSTEM_MACHINES[0])
    await harness.create()

    async def keeps_trying():
        await harness.reconcile()
        assert harness.pool_is("system", reason="InsufficientCapacity")
        return [each["status"] for each in await aws.groups(harness, "system")] == ["DEGRADED"]

    await eventually(keeps_trying)
    harness.faults.clear()
    await harness.settle()
    assert (len(harness.nodes("system")), harness.writes().count("eks CreateNodegroup")) == (2, 2)


async def test_a_scale_up_that_eks_takes_back_is_reported_and_not_repeated(harness, profile):
    harness.faults.add(switches.ROLL_BACK_SCALE_UP)
    harness.faults.add(switches.DESIRED_SIZE_LAG, seconds="0.2")
    harness.faults.add("stockout", type=profile.large.fault_type)
    await harness.create(
        pool("short", "large", nodeCount=1, minNodeCount=0, maxNodeCount=3), pool("good", maxNodeCount=4)
    )

    await harness.until(lambda: harness.pool_is("short", reason="InsufficientCapacity", nodes=0))
    await harness.until(
        lambda: harness.pool_is("good", phase="Ready") and harness.condition("Synced")[0] == "True"
    )
    await harness.reconcile_times(2)
    writes = harness.writes()
    await harness.restart()
    await harness.scaling_group("good").resize(3)
    await harness.until(lambda: harness.pool_is("good", usableNodes=3))
    assert harness.writes() == writes

    # A launch that the autoscaler asked for and withdrew between two reconciles leaves only its activity.
    harness.faults.add("quota", type=profile.small.fault_type, nodes="3")
    await harness.scaling_group("good").resize(4)
    await eventually(lambda: harness.scaling_group("good").size == 3)
    await harness.audit()
    await harness.until(lambda: harness.pool_is("good", reason="QuotaExceeded", nodes=3))


async def test_instances_that_die_as_they_start_are_reported_in_the_clouds_words(harness):
    harness.faults.add(switches.UNUSABLE_DISK_KEY)
    await harness.create(pool("gpu", maxNodeCount=3))
    await harness.until(lambda: harness.pool_is("gpu", reason="CloudError", nodes=0))
    assert "Client.InvalidKMSKey.InvalidState" in harness.pool("gpu")["message"]

    harness.faults.clear()
    await harness.until(lambda: harness.pool_is("gpu", phase="Ready", usableNodes=1))


async def test_updates_and_deletions_that_fail_in_the_cloud_are_reported_and_tried_again(harness, aws):
    await harness.start(pool("gpu"), pool("spare"))
    harness.faults.add(switches.UPDATE_FAILS)
    harness.faults.add(switches.NODEGROUP_DELETE_FAILS)
    await harness.set_pools(pool("gpu", nodeCount=2))

    await harness.until(lambda: "The update failed" in harness.pool("gpu").get("message", ""))
    await harness.until(lambda: "Ec2SecurityGroupDeletionFailure" in harness.pool("spare").get("message", ""))

    harness.faults.clear()
    await harness.settle()
    assert harness.pool_is("gpu", usableNodes=2)
    assert len((await aws.eks.list_nodegroups(clusterName=cloud_name(harness)))["nodegroups"]) == 2


async def test_limits_and_failures_on_the_way_to_a_cluster_are_named_and_pass(harness, emulator):
    harness.faults.add(switches.LIMIT, resource="vpc", count="0")
    await harness.create(pool("gpu"))
    await harness.until(lambda: harness.condition("ClusterReady") == ("False", "QuotaExceeded"))
    assert "VpcLimitExceeded" in harness.message("ClusterReady")

    harness.faults.clear()
    harness.faults.add(switches.NAT_FAILS)
    harness.faults.add(switches.IAM_LAG, seconds="0.5")
    await harness.until(lambda: "an earlier one failed" in harness.message("Synced"))

    harness.faults.clear()
    await harness.settle()
    kinds = [each["kind"] for each in await emulator.inventory()]
    assert (kinds.count("natgateway"), kinds.count("elastic-ip")) == (1, 1)


async def test_a_replacement_that_is_held_up_refills_an_old_node_that_it_loses(harness, emulator):
    await harness.start(pool("gpu", nodeCount=3))
    harness.faults.add("stockout")
    await harness.set_pools(pool("gpu", "large", nodeCount=3))
    await harness.until(lambda: harness.pool_is("gpu", phase="Updating", reason="InsufficientCapacity"))

    instance = harness.nodes("gpu")[0]["spec"]["providerID"].rpartition("/")[2]
    await Administrator(emulator).autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=instance, ShouldDecrementDesiredCapacity=False
    )
    await harness.until(lambda: harness.pool_is("gpu", usableNodes=2))
    await harness.reconcile_times(3)
    harness.faults.clear()
    harness.faults.add("stockout", type=harness.profile.large.fault_type)
    await harness.until(lambda: harness.pool_is("gpu", phase="Updating", usableNodes=3), timeout=30)


async def start_one_node_short(harness, profile):
    """Have a pool with one node ask for a second that is sold out, and return its nodes' names."""
    await harness.start(pool("gpu"))
    nodes = harness.node_names("gpu")
    harness.faults.add("stockout", type=profile.small.fault_type)
    await harness.set_pools(pool("gpu", nodeCount=2))
    await harness.until(lambda: harness.pool_is("gpu", reason="InsufficientCapacity"))
    return nodes


async def test_refused_launches_are_withdrawn_without_an_update_that_could_end_a_node(harness, profile):
    nodes = await start_one_node_short(harness, profile)

    await harness.set_pools(pool("gpu"))
    await harness.until(lambda: harness.scaling_group("gpu").maximum == 1)
    assert "autoscaling SetDesiredCapacity" in harness.writes()
    assert (harness.node_names("gpu"), harness.scaling_group("gpu").size) == (nodes, 1)
