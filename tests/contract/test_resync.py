"""A settled cluster is checked without its cloud, and reconciled once anything has changed."""

from dataclasses import replace

import pytest

from inference_operator.kube import kinds
from inference_operator.settings import Settings
from tests.contract.clouds import EKS, GKE
from tests.contract.harness import AbsentStack, pool
from tests.contract.offerings import Offerings
from tests.contract.pods import add_running_pod, add_waiting_pod
from tests.sandbox.waiting import eventually

GPU = pool("gpu", nodeCount=1, minNodeCount=0, maxNodeCount=3)

on_one_cloud = pytest.mark.parametrize("profile", [GKE], ids=["GKE"])


async def needs_a_reconcile(harness):
    return not await harness.resync()


async def test_a_settled_cluster_leaves_its_cloud_alone_until_an_audit_or_a_change(harness):
    await harness.start(GPU)
    calls = len(harness.faults.calls)
    assert [await harness.resync(), await harness.resync()] == [True, True]
    assert len(harness.faults.calls) == calls

    await harness.scaling_group("gpu").resize(2)
    await eventually(lambda: needs_a_reconcile(harness))
    await harness.until(lambda: harness.pool_is("gpu", desiredNodes=2, readyNodes=2))
    await harness.settle()
    assert await harness.resync()

    harness.clock.advance(Settings().audit_seconds)
    assert await needs_a_reconcile(harness)


@pytest.mark.parametrize("profile", [EKS], ids=["EKS"])
async def test_a_resync_notices_what_nothing_watches(harness):
    await harness.start(GPU)
    account = harness.emulator.account

    await harness.store_secret(harness.account, account.secret_key, account.secret + "\n")
    assert await needs_a_reconcile(harness)
    # The change still counts if the reconcile that it called for never ran.
    await harness.store_secret(harness.account, account.secret_key, account.secret)
    assert await needs_a_reconcile(harness)

    await harness.settle()
    harness.autoscaler_reports = False
    assert await needs_a_reconcile(harness)
    harness.autoscaler_reports = True

    await harness.settle()
    assert await harness.resync()
    await harness.workload.delete(harness.workload.objects(kinds.RESOURCE_SLICE)[0])
    assert await needs_a_reconcile(harness)


@on_one_cloud
async def test_a_resync_notices_a_waiting_pod(harness):
    await harness.start(pool("gpu", nodeCount=0, maxNodeCount=1))
    assert await harness.resync()
    await add_waiting_pod(harness.workload, "chat", "gpu")
    assert await needs_a_reconcile(harness)


@on_one_cloud
async def test_a_repair_that_a_resync_makes_gets_its_event_once(harness, monkeypatch):
    await harness.start(GPU)
    repairs, reconcile = [("the policy",)], AbsentStack.reconcile

    async def repair_once(*arguments):
        return replace(await reconcile(*arguments), repaired=repairs.pop() if repairs else ())

    monkeypatch.setattr(AbsentStack, "reconcile", repair_once)
    assert await needs_a_reconcile(harness)
    await harness.reconcile_times(2)
    assert (await harness.events()).count(("DriftRepaired", "Put back the policy.")) == 1
    assert await harness.resync()


@on_one_cloud
async def test_a_pool_on_a_fallback_is_reconciled_since_it_returns_on_a_timer(make_harness):
    offerings = Offerings(make_harness(refusal_seconds=36000))
    offerings.sell_out("small")
    await offerings.start(nodeCount=1)
    assert await needs_a_reconcile(offerings.harness)


@on_one_cloud
async def test_an_audit_measures_an_old_node_again_once_a_daemon_set_has_changed(make_harness):
    harness = make_harness(devices_seconds=0.001)
    await harness.start(GPU)
    (node,), bare = harness.node_names("gpu"), harness.pool("gpu")["nodeResources"]

    metadata = {"name": "agent", "namespace": "kube-system"}
    await harness.workload.apply({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata})
    await add_running_pod(harness.workload, "agent", node, owner="DaemonSet", requests={"cpu": "250m"})
    await harness.audit()
    await harness.settle()
    assert harness.pool("gpu")["nodeResources"]["cpuMillicores"] == bare["cpuMillicores"] - 250
