"""From apply to Ready on EKS, against the time that the cloud itself needs."""

import asyncio
import time

from inference_operator.kube.kinds import INFERENCE_CLUSTER
from tests.bench.gauges import peak_of_tree_mib, report
from tests.contract.clouds import EKS
from tests.sandbox.driver import Driver
from tests.sandbox.workload.objects import holds
from tests.sandbox.world import Latencies
from tests.support.fleet import classes, cluster, pool

# A thirteenth of: control plane 10 minutes, NAT gateway 2, node group 1, boot 1.5.
LATENCIES = Latencies(cluster=46, network=9, group=4.5, node_boot=7, update=1, delete=0.2, launch_retry=5)
IAM_LAG = 1
POLL_SECONDS = 10 / 13
# The network is built while the control plane is.
CRITICAL_PATH = IAM_LAG + LATENCIES.cluster + LATENCIES.group + LATENCIES.node_boot


async def watch_until_ready(sandbox):
    """Polling would stop the clock up to 0.4 seconds late."""
    async with asyncio.timeout(600):
        async for _, body in sandbox.control.client.watch(INFERENCE_CLUSTER, "", silence_seconds=600):
            if holds(body, "Ready"):
                return
    raise AssertionError("the watch ended before the cluster was Ready")


async def load_emulator(sandbox):
    """moto loads each service at its first call, which is time that neither the operator nor AWS takes."""
    calls = {
        "ec2": "describe_vpcs",
        "efs": "describe_file_systems",
        "eks": "list_clusters",
        "iam": "list_roles",
    }
    for service, call in calls.items():
        await asyncio.to_thread(getattr(sandbox.clouds["aws"].client(service), call))


async def seconds_to_ready(directory, certificates, *, sold_out):
    directory.mkdir(parents=True)
    async with Driver(directory, certificates, LATENCIES) as sandbox:
        await sandbox.restart_operator(poll_seconds=POLL_SECONDS)
        sandbox.faults.add("iam-lag", seconds=str(IAM_LAG))
        if sold_out:
            sandbox.faults.add("stockout", type=EKS.large.fault_type)
        await load_emulator(sandbox)
        await sandbox.apply(*classes(EKS), cluster(EKS, "bench", pool(EKS, "a"), pool(EKS, "b", "large")))
        started = time.monotonic()

        async def seconds_until(wait):
            await wait
            return time.monotonic() - started

        ready = asyncio.create_task(seconds_until(watch_until_ready(sandbox)))
        first_node = seconds_until(sandbox.wait_for_pool("bench", "a", readyNodes=1, timeout=600))
        return await asyncio.gather(ready, first_node, peak_of_tree_mib(sandbox, ready))


async def measure(directory, certificates):
    healthy, first_node, peak = await seconds_to_ready(directory / "healthy", certificates, sold_out=False)
    report("The cloud's critical path", CRITICAL_PATH, " s")
    report("Apply to a Ready GPU node", first_node, " s")
    report("Apply to Ready", healthy, " s")
    report("  over the critical path", healthy / CRITICAL_PATH, "x", at_most=1.1)
    report("Peak RSS of the operator and Helm together", peak, " MiB")
    short, *_ = await seconds_to_ready(directory / "sold-out", certificates, sold_out=True)
    report("Apply to Ready with one pool sold out", short, " s")
    report("  over the all-healthy time", short / healthy, "x", at_most=1.05)
