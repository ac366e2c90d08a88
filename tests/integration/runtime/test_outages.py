"""Kopf, with our settings and workers, when the network to the control cluster fails."""

import asyncio
from dataclasses import dataclass, replace

import kopf
import pytest
from yarl import URL

from inference_operator.clock import Clock
from inference_operator.kube.client import KubeClient
from inference_operator.kube.events import Events
from inference_operator.kube.kinds import INFERENCE_CLUSTER
from inference_operator.runtime.controller import register_controller
from inference_operator.runtime.kopf_setup import kopf_settings, register_login
from inference_operator.runtime.manager import Manager
from inference_operator.settings import Settings
from inference_operator.state.workloads import WorkloadClusters
from tests.contract.clouds import EKS
from tests.sandbox.relay import Relay
from tests.sandbox.waiting import eventually
from tests.support.fleet import cluster

NAME = "behind-the-relay"
SPEED = 100


@dataclass
class Sooner:
    """Kopf's backoffs, as many as they are, but shorter."""

    backoffs: object

    def __iter__(self):
        return (seconds / SPEED for seconds in self.backoffs)


class Recorder:
    def __init__(self):
        self.reconciles = []

    async def reconcile(self, current):
        self.reconciles.append(current)
        return 0.05 if "deletionTimestamp" in current["metadata"] else 3600

    async def close(self):
        pass


@pytest.fixture
async def relay(control):
    async with Relay(URL(control.endpoint.server).port) as started:
        yield started


@pytest.fixture
async def reconciles(control, relay):
    client = KubeClient(replace(control.endpoint, server=f"https://127.0.0.1:{relay.port}"), timeout=2)
    registry, stop, recorder = kopf.OperatorRegistry(), asyncio.Event(), Recorder()
    register_login(registry, client.endpoint)
    manager = Manager(
        Settings(resync_seconds=0.1), Clock(), client, Events(client, Clock()), WorkloadClusters(Settings())
    )
    register_controller(registry, manager, INFERENCE_CLUSTER, lambda _key, _enqueue: recorder)
    settings = kopf_settings()
    settings.networking.error_backoffs = Sooner(settings.networking.error_backoffs)
    settings.networking.request_timeout = 2
    settings.watching.inactivity_timeout /= SPEED
    tasks = await kopf.spawn_tasks(
        registry=registry, settings=settings, standalone=True, clusterwide=True, stop_flag=stop
    )
    await control.create(cluster(EKS, NAME))
    await eventually(lambda: recorder.reconciles)
    yield recorder.reconciles

    await control.patch(INFERENCE_CLUSTER, NAME, {"metadata": {"finalizers": None}})
    await control.delete(INFERENCE_CLUSTER, NAME)
    stop.set()
    await kopf.run_tasks(tasks, ignored=asyncio.all_tasks() - set(tasks))
    await client.close()


async def test_a_teardown_goes_on_after_an_outage_longer_than_kopfs_retries(control, relay, reconciles):
    await control.delete(INFERENCE_CLUSTER, NAME)
    await eventually(lambda: len(reconciles) > 3)

    relay.cut()
    await eventually(lambda: relay.refused > 100)
    relay.mend()
    before = len(reconciles)
    await eventually(lambda: len(reconciles) > before + 3, timeout=30)


async def test_an_edit_is_seen_although_the_watch_has_died_in_silence(control, relay, reconciles):
    relay.swallow_open_connections()
    await control.patch(INFERENCE_CLUSTER, NAME, {"spec": {"suspend": True}})
    await eventually(lambda: reconciles[-1]["spec"].get("suspend"), timeout=60)
