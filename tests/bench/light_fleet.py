"""A fleet of lightweight workload clusters on the three clouds, and what it costs once it has settled."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace

from inference_operator.kube.kinds import PERSISTENT_VOLUME
from tests.bench.gauges import DEFAULTS, Reading, control_writes, report, resident_mib, watch_window
from tests.contract.clouds import EKS, PROFILES
from tests.sandbox.driver import Driver
from tests.sandbox.light.host import LightHost
from tests.sandbox.light.world import INSTANT
from tests.sandbox.waiting import eventually
from tests.support.fleet import classes, cluster

# Helm needs a real API server, so each cluster counts as having Envoy Gateway, and gets nothing else.
UNUSED = ("lws", "node-feature-discovery", "dra-driver-nvidia-gpu", "kube-prometheus-stack", "dcgm-exporter")
PROVIDERS_OWN = {"EKS": ("cluster-autoscaler",), "GKE": (), "Nebius": ("csi-mounted-fs-path",)}
AWS_REGIONS = ("us-east-1", "us-east-2", "us-west-2", "eu-central-1")
# The settings while a fleet is built: no rate limit, and no time spent on what has settled.
QUICK = {"poll_seconds": 2, "backoff_seconds": 2, "cloud_lag_seconds": 1, "cloud_rate_factor": 1000}
QUICK |= {"resync_seconds": 3600, "audit_seconds": 3600}
# Few clusters are built at a time, so that the emulators keep up.
BUILT_AT_ONCE = 20
PATIENCE_SECONDS = 1800


@dataclass(frozen=True)
class Cost:
    writes: int
    mib: float
    cores: float
    lag_ms: float
    # An operator that cannot keep up also stays within one core, but audits late.
    oldest_audit_seconds: float


@contextlib.asynccontextmanager
async def light_fleet(directory, certificates):
    directory.mkdir()
    async with Driver(directory, certificates, INSTANT) as sandbox:
        sandbox.world.host = LightHost(certificates, sandbox.faults, controllers=True)
        try:
            await sandbox.apply(*(manifest for profile in PROFILES for manifest in classes(profile)))
            yield sandbox
        finally:
            await sandbox.world.host.stop()


def member(index, pools_of):
    profile = PROFILES[index % len(PROFILES)]
    if profile is EKS:
        profile = replace(EKS, block={"region": AWS_REGIONS[index % len(AWS_REGIONS)]})
    components = {name: {"mode": "Disabled"} for name in (*UNUSED, *PROVIDERS_OWN[profile.source])}
    components["gateway-helm"] = {"mode": "Existing"}
    return cluster(profile, f"cluster-{index}", *pools_of(profile), stack={"components": components})


async def add_clusters(sandbox, indexes, pools_of):
    await sandbox.restart_operator(**DEFAULTS | QUICK)
    turns = asyncio.Semaphore(BUILT_AT_ONCE)

    async def add(index):
        async with turns:
            await sandbox.control.client.create(member(index, pools_of))
            await until(
                sandbox, "ic", f"cluster-{index}", None, "Ready", "PoolsReady", "CacheReady", "Synced"
            )

    await asyncio.gather(*map(add, indexes))


async def until(sandbox, kind, name, namespace, *conditions):
    """Wait for an object's conditions. It asks seldom, since many wait at once."""

    async def all_hold():
        await asyncio.sleep(1)
        status = (await sandbox.get(kind, name, namespace)).get("status", {})
        holding = {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}
        assert holding >= set(conditions), status
        return True

    await eventually(all_hold, f"{name} to be ready", timeout=PATIENCE_SECONDS)


async def settled_cost(sandbox, what, **objects):
    """Restart with the defaults, wait until this many objects of each kind are reconciled, and then watch."""
    sandbox.operator.kill()
    before = writes(sandbox)
    # A new process reads more for as long as the cloud may be lagging, and that is not being settled.
    await sandbox.restart_operator(**DEFAULTS | {"cloud_lag_seconds": 5})

    async def has_seen_everything():
        await asyncio.sleep(10)
        samples = (await sandbox.operator.metrics()).splitlines()
        clusters = sum('condition="PoolsReady"' in sample for sample in samples)
        deployments = sum(sample.startswith("inference_operator_model_ready_replicas") for sample in samples)
        return {"clusters": clusters, "deployments": deployments}.items() >= objects.items()

    started = await Reading.of(sandbox)
    await eventually(has_seen_everything, timeout=PATIENCE_SECONDS)
    report(f"{what}, restart to all read again", (await Reading.of(sandbox) - started).seconds, " s")
    # An object's first resync after a restart still does more than a settled one.
    await asyncio.sleep(DEFAULTS["resync_seconds"])
    window = await watch_window(sandbox)
    cores = window.cpu_seconds / window.seconds
    # Only an audit lists the volumes.
    audits = [each.read_at[PERSISTENT_VOLUME.path()] for each in sandbox.world.host.clusters]
    oldest, lag_ms = time.monotonic() - min(audits), window.lag_p99_bound * 1000
    return Cost(writes(sandbox) - before, resident_mib(sandbox), cores, lag_ms, oldest)


def report_cost(what, cost, *, mib=None, cores=None, lag_ms=None):
    report(f"{what}, writes since the restart", cost.writes, at_most=0)
    report(f"{what}, RSS", cost.mib, " MiB", at_most=mib)
    report(f"{what}, CPU", cost.cores, " cores", at_most=cores)
    report(f"{what}, event loop lag p99 below", cost.lag_ms, " ms", at_most=lag_ms)
    report(f"{what}, the oldest audit", cost.oldest_audit_seconds, " s", at_most=300)


def writes(sandbox):
    to_workloads = sum(len(each.writes) for each in sandbox.world.host.clusters)
    return len(sandbox.calls(write=True)) + control_writes(sandbox) + to_workloads
