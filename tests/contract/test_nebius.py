"""What only Nebius's provider finds, as the user is told of it."""

import asyncio

import pytest

from inference_operator.api.inference_class import InferenceClass
from inference_operator.api.inference_cluster import InferenceCluster
from inference_operator.clock import Clock
from inference_operator.clouds.contract.identity import Owner
from inference_operator.controllers.cluster.connection import Connection
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.preview import preview
from inference_operator.kube.events import Events
from inference_operator.kube.kinds import INFERENCE_CLASS
from inference_operator.settings import Settings
from inference_operator.state.workloads import WorkloadClusters
from tests.contract.clouds import NEBIUS
from tests.contract.harness import QUICK, AbsentStack, pool
from tests.integration.clouds.nebius.harness import Harness as ProviderHarness
from tests.sandbox.clouds.nebius.disks import PROVISIONER
from tests.sandbox.light.host import LightCluster
from tests.sandbox.world import Volume

pytestmark = pytest.mark.parametrize("profile", [NEBIUS], ids=["Nebius"])


async def test_an_edited_boot_disk_is_replaced_with_an_event_and_no_node_fewer(harness, emulator):
    await harness.start(pool("gpu", nodeCount=2))

    def group():
        (found,) = [
            each
            for each in emulator.node_groups.items.values()
            if each.metadata.labels["modelplane-pool"] == "gpu"
        ]
        return found

    def keeps_two_nodes():
        assert len(harness.nodes("gpu")) >= 2

    size = group().spec.template.boot_disk.size_gibibytes
    await ProviderHarness(emulator).edit(
        emulator.node_groups, group(), lambda it: setattr(it.spec.template.boot_disk, "size_gibibytes", 999)
    )
    harness.invariants.append(keeps_two_nodes)
    await harness.restart()
    await harness.settle()
    assert group().spec.template.boot_disk.size_gibibytes == size
    (message,) = [message for reason, message in await harness.events() if reason == "DriftRepaired"]
    assert "had its boot disk size changed by hand" in message


async def test_a_disk_that_stays_is_named_in_status_and_in_an_event(harness, emulator):
    await harness.start(pool("gpu"))
    await harness.workload.cloud.create_volume(Volume("pvc-data", PROVISIONER, {}))
    (disk_id,) = emulator.disks.items
    await harness.delete()
    await harness.until(lambda: f"stay: {disk_id}" in harness.message("Reconciling"))
    assert disk_id in dict(await harness.events())["LeftBehind"]
    await harness.finish_deletion()
    assert [each["id"] for each in await emulator.inventory()] == [disk_id]


async def test_a_preview_reads_the_quota_that_a_reconcile_does_not(harness, emulator):
    emulator.quotas.limits["compute.instance.gpu.h100"] = 20
    await harness.start(pool("gpu", "large"))
    assert "quotas" not in {call.service for call in harness.faults.calls}

    cluster, name = InferenceCluster.model_validate(await harness.get()), harness.class_name("large")
    classes = {name: InferenceClass.model_validate(await harness.control.get(INFERENCE_CLASS, name))}
    fleet = ClusterContext(
        "fleet-a",
        Settings(**QUICK),
        Clock(),
        harness.control,
        Events(harness.control, Clock()),
        harness.clouds,
        AbsentStack,
        WorkloadClusters(Settings(**QUICK)),
    )
    connection = Connection(fleet, Owner(fleet.id, harness.name))
    previewed = await preview(fleet, cluster, classes, await connection.open(cluster))
    await connection.close()
    assert {each.goal.name: each.offer.quota_nodes for each in previewed.pools}["gpu"] == 2


async def test_a_cluster_is_polled_until_nebius_too_counts_its_nodes_as_ready(harness, monkeypatch):
    """Only then can a seeded group get its true minimum back, and no event tells when that is."""
    await harness.start(pool("gpu", nodeCount=1))
    counted, add_node = asyncio.Event(), LightCluster.add_node

    async def add_and_hold(cluster, machine):
        await add_node(cluster, machine)
        await counted.wait()

    monkeypatch.setattr(LightCluster, "add_node", add_and_hold)
    await harness.set_pools(
        pool("gpu", nodeCount=1), pool("seeded", nodeCount=1, minNodeCount=0, maxNodeCount=2)
    )
    await harness.until(lambda: harness.pool_is("seeded", usableNodes=1))
    delays = [await harness.reconcile() for _ in range(3)]
    counted.set()
    assert max(delays) == QUICK["poll_seconds"]

    await harness.settle()
    writes = harness.writes()
    await harness.restart()
    await harness.settle()
    assert harness.writes() == writes
