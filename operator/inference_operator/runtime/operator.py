"""The operator's process: check what it needs, wait for the Lease, run until told to stop."""

import asyncio
import contextlib
import contextvars
import logging
import os
import secrets
import signal
import socket
from http import HTTPStatus

import kopf

from inference_operator import metrics
from inference_operator.api.base import API_VERSION
from inference_operator.api.crds import DEFINITIONS
from inference_operator.clock import Clock
from inference_operator.clouds.registry import Registry
from inference_operator.controllers.cluster.context import ClusterContext, find_fleet_id
from inference_operator.kube.client import KubeClient, KubeError
from inference_operator.kube.endpoint import Endpoint
from inference_operator.kube.events import Events
from inference_operator.kube.fence import Fence
from inference_operator.kube.kinds import Kind
from inference_operator.kube.login import is_in_pod
from inference_operator.runtime.handlers import clusters, gateway, queries, serving
from inference_operator.runtime.health import serving_health
from inference_operator.runtime.kopf_setup import kopf_settings, register_login
from inference_operator.runtime.lease import Lease
from inference_operator.runtime.manager import Manager
from inference_operator.settings import Settings
from inference_operator.stack.helm.program import Helm, HelmError
from inference_operator.stack.installer import ServingStack
from inference_operator.state.workloads import WorkloadClusters

logger = logging.getLogger(__name__)


class StartupError(Exception):
    """The operator cannot run here. The message is one line for the user."""


async def run_operator(settings: Settings, endpoint: Endpoint) -> None:
    """Run until a signal says to stop. Raises StartupError if the operator cannot run here."""
    async with contextlib.AsyncExitStack() as stack:
        helm = stack.enter_context(contextlib.closing(Helm(settings)))
        try:
            await helm.check()
        except HelmError as error:
            raise StartupError(str(error)) from error
        control = KubeClient(endpoint, settings.kube_call_seconds)
        stack.push_async_callback(control.close)
        workloads = WorkloadClusters(settings)
        stack.push_async_callback(workloads.close)
        clock = Clock()
        manager = Manager(settings, clock, control, Events(control, clock), workloads)
        try:
            await stack.enter_async_context(serving_health(settings, manager.all_workers))
        except OSError as error:
            address = f"{settings.listen_address}:{settings.listen_port}"
            raise StartupError(f"Cannot listen on {address}: {error.strerror}. Set --listen-port.") from error

        if is_in_pod():
            await _wait_for_api_server(control)
        context = ClusterContext(
            await _check_control_cluster(control, settings),
            settings,
            clock,
            control,
            manager.events,
            Registry(settings, clock),
            make_stack=lambda enqueue: ServingStack(helm, control, settings, clock, enqueue),
            workloads=workloads,
        )
        stack.push_async_callback(context.clouds.close)

        # The Lease has its own connections and a short timeout, so that no load of ours can cost us the lead.
        lease_client = KubeClient(endpoint, settings.lease_seconds / 3)
        stack.push_async_callback(lease_client.close)
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        fence = Fence(on_close=lambda: _pause(helm), clock=clock)
        metrics.LEADING.set_function(lambda: fence.is_open)
        lease = Lease(lease_client, settings.namespace, identity, settings.lease_seconds, fence, clock)
        if await _acquire_unless_signalled(lease):
            logger.info("Running fleet %s", context.id)
            await _lead(lease, fence, manager, context, helm)


async def _wait_for_api_server(control: KubeClient) -> None:
    """Wait until the API server answers. A pod may start in an outage, and a crash loop would prolong it."""
    while True:
        try:
            await control.request("GET", "/version")
            return
        except KubeError as error:
            if 0 < error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                return
            logger.warning("Waiting for the control cluster: %s", error)
            await asyncio.sleep(5)


async def _check_control_cluster(control: KubeClient, settings: Settings) -> str:
    """Check that every CRD is installed, and return the fleet id."""
    try:
        for kind in (Kind(API_VERSION, definition.kind) for definition in DEFINITIONS):
            try:
                await control.request("GET", kind.path(), query={"limit": "1"})
            except KubeError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                advice = (
                    "Install the chart, or run: inference-operator crds | kubectl apply --server-side -f -"
                )
                raise StartupError(f"The CRD of {kind.name} is not installed. {advice}") from error
        return await find_fleet_id(control, settings)
    except KubeError as error:
        raise StartupError(f"Cannot use the control cluster: {error}") from error


async def _acquire_unless_signalled(lease: Lease) -> bool:
    """Wait for the Lease. Return False if a signal ends the wait."""
    loop = asyncio.get_running_loop()
    acquiring = asyncio.create_task(lease.acquire())
    for signal_ in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_, acquiring.cancel)
    await asyncio.wait([acquiring])
    if acquiring.cancelled():
        return False
    acquiring.result()
    return True


async def _lead(lease: Lease, fence: Fence, manager: Manager, context: ClusterContext, helm: Helm) -> None:
    registry = kopf.OperatorRegistry()
    register_login(registry, manager.control.endpoint)
    # Cleanup handlers run in order, and the later ones close what the workers use.
    kopf.on.cleanup(id="stop-workers", registry=registry)(manager.stop_workers)
    clusters.register(registry, manager, context)
    models = serving.register(registry, manager)
    context.unclaimed_engines = models.sweeper.unclaimed
    context.replicas = lambda name: [each.placed for each in models.context.fleet.on_cluster(name)]
    gateway.register(registry, manager, models, context.stack_requests)
    queries.register(registry, models.context)

    # Kopf cancels every task that appears after it starts, so this one is made first.
    holding = asyncio.create_task(_hold_or_die(lease, helm))
    try:
        # Kopf takes over the signals, and returns once the reconciles in flight have ended.
        with fence.around_new_tasks():
            manager.task_context = contextvars.copy_context()
            await kopf.operator(
                registry=registry, settings=kopf_settings(), standalone=True, clusterwide=True
            )
    finally:
        holding.cancel()
    await lease.release()


def _pause(helm: Helm) -> None:
    logger.warning("Pausing until the Lease is renewed, since another replica may be about to write")
    helm.interrupt()


async def _hold_or_die(lease: Lease, helm: Helm) -> None:
    """Renew the Lease, and end the process at once if another one has taken it."""
    try:
        await lease.hold()
    except Exception:
        logger.exception("The Lease could not be renewed")
    logger.error("The Lease is lost. Exiting, since another replica may be writing.")
    try:
        helm.interrupt()
        # Helm's working folder holds tokens, and must not outlive the process.
        helm.close()
    finally:
        # An orderly stop would let calls in threads go on.
        os._exit(1)
