"""Fixtures for every test folder. docs/contributing/sandbox.md says which to choose."""

import gc
import os
import tempfile
from pathlib import Path

import pytest
import uvloop

from tests.ordering import interleaved
from tests.sandbox import certificates as authority
from tests.sandbox.control_plane import ControlPlane, Etcd
from tests.sandbox.faults import FaultInjector
from tests.sandbox.isolation import isolate_this_process
from tests.sandbox.light.world import light_world
from tests.sandbox.workload.host import RealHost
from tests.sandbox.workload.on_premises import OnPremises

CRDS = Path(__file__).parents[1] / "crds"

_CERTIFICATES = pytest.StashKey()


def pytest_configure(config):
    isolate_this_process()
    # With three clouds' SDKs loaded, collecting at the default pace is a twentieth of a worker's time.
    gc.set_threshold(50_000, 20, 20)
    # Dozens of Go programs share the cores, and each idle thread of theirs spins before it sleeps.
    os.environ.setdefault("GOMAXPROCS", "1")
    # gRPC reads its roots once in a process, so one authority serves the whole session.
    folder = tempfile.TemporaryDirectory(prefix="authority-")
    config.add_cleanup(folder.cleanup)
    issued = config.stash[_CERTIFICATES] = authority.issue(Path(folder.name))
    os.environ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = str(issued.ca)


def pytest_asyncio_loop_factories():
    # The operator's own event loop.
    return {"uvloop": uvloop.new_event_loop}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if "PYTEST_XDIST_WORKER" in os.environ:
        items[:] = interleaved(items)


def pytest_collection_finish():
    # What has been imported lives for the whole run, so the collector need not look at it again.
    gc.freeze()


@pytest.fixture(scope="session")
def certificates(pytestconfig):
    return pytestconfig.stash[_CERTIFICATES]


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    server = Etcd(tmp_path_factory.mktemp("etcd"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
async def control(etcd, tmp_path_factory):
    """A client of an API server that has our CRDs, for every test that runs the reconciler in process."""
    async with ControlPlane(tmp_path_factory.mktemp("contract"), etcd) as plane:
        await plane.kubectl("apply", "--server-side", "-f", CRDS)
        await plane.kubectl("wait", "--for=condition=Established", "--timeout=120s", "-f", CRDS)
        yield plane.client


@pytest.fixture(scope="module")
async def api_server(etcd, tmp_path_factory):
    """A real API server with no controllers, for one test module."""
    async with ControlPlane(tmp_path_factory.mktemp("api-server"), etcd) as plane:
        yield plane


@pytest.fixture(scope="module")
async def control_plane(etcd, tmp_path_factory):
    """A real API server, controller manager and scheduler, with no kubelets, for one test module."""
    async with ControlPlane(tmp_path_factory.mktemp("control-plane"), etcd, controllers=True) as plane:
        yield plane


@pytest.fixture
async def world(tmp_path, certificates):
    """What a cloud emulator is started with: lightweight clusters, and next to no latency."""
    async with light_world(tmp_path, certificates) as created:
        yield created


@pytest.fixture(scope="module")
async def real_host(etcd, tmp_path_factory):
    host = RealHost(tmp_path_factory.mktemp("clusters"), etcd, FaultInjector())
    yield host
    await host.stop()


@pytest.fixture(scope="module")
async def workload(real_host):
    """A real cluster with emulated kubelets and controllers, and no nodes yet, for one test module."""
    return await real_host.start_cluster("workload", "workload", OnPremises())
