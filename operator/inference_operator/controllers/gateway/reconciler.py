"""Reconciles an InferenceGateway: runs and configures its proxies, and reports what they run."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from inference_operator.api.inference_gateway import InferenceGateway, InferenceGatewayStatus
from inference_operator.controllers.endpoint.members import Fault
from inference_operator.controllers.gateway.context import GatewayContext, GatewayReport, Host, LiveService
from inference_operator.controllers.gateway.credentials import ensure_credentials
from inference_operator.controllers.gateway.desired import Desired, Release, desire, namespace_of, release
from inference_operator.controllers.gateway.inventory import Catalog
from inference_operator.controllers.gateway.rollout import Observed, Rollout, Version
from inference_operator.gateway.cluster.manifests import EXPOSURE
from inference_operator.gateway.cluster.status import latest_warning
from inference_operator.gateway.fleet import names, proxies
from inference_operator.gateway.fleet.monitoring import ensure_monitor, proxy_monitor
from inference_operator.gateway.fleet.teardown import remove_proxies
from inference_operator.gateway.names import ENVOY_IMAGE
from inference_operator.kube.apply import BlockedError, annotation, is_terminating
from inference_operator.kube.client import KubeError
from inference_operator.kube.conditions import Condition, to_conditions
from inference_operator.kube.kinds import INFERENCE_GATEWAY, SERVICE, Object
from inference_operator.stack.plan import mirrored

# How long an update may be on its way before status calls the gateway behind.
PROPAGATION_SECONDS = 15
# The shortest requeue, while something is on its way. It grows with the time that has taken.
SOON_SECONDS = 0.25
# How often proxies are asked for held requests while some model can sleep.
DEMAND_SECONDS = 1


@dataclass(frozen=True)
class _Applied:
    """What the last full reconcile wrote, and from which inputs."""

    catalog: Catalog
    generation: int | None
    at: float
    desired: Desired
    release: Release
    address: str | None
    url: str | None
    # Why the load balancer has no address.
    no_address: Fault | None


class GatewayReconciler:
    """One InferenceGateway's reconciler."""

    def __init__(self, context: GatewayContext, name: str) -> None:
        self._context = context
        self._name = name
        self._settings, self._clock = context.serving.settings, context.serving.clock
        self._rollout = Rollout(self._clock)
        self._applied: _Applied | None = None
        self._started = self._changed = self._in_sync = self._clock.monotonic()

    async def reconcile(self, current: Object) -> float | None:
        """Bring the proxies up to date, and report. Return the seconds until the next reconcile."""
        gateway = InferenceGateway.model_validate(current)
        catalog = await self._context.inventory.catalog()
        try:
            if gateway.metadata.deletion_timestamp:
                return await self._tear_down(current, gateway, catalog)
            if (host := self._host(gateway, catalog)) is None:
                if gateway.status.conditions and self._awaits_first_reconcile(gateway, catalog):
                    return 1
                return await self._report_unreachable(current, gateway, "The operator cannot reach it yet.")
            applied = await self._apply_if_due(gateway, catalog, host)
            observed = await self._rollout.observe(host.applier)
        except BlockedError as error:
            await self._report_fault(current, gateway, Fault(error.reason, str(error)), holds=False)
            return self._settings.poll_seconds
        except KubeError as error:
            if error.status == HTTPStatus.CONFLICT:
                return SOON_SECONDS
            return await self._report_unreachable(current, gateway, str(error))
        return await self._report(current, gateway, applied, observed)

    async def close(self) -> None:
        """Forget what the gateway served."""
        self._context.reports.pop(self._name, None)

    def _host(self, gateway: InferenceGateway, catalog: Catalog) -> Host | None:
        cluster = gateway.spec.cluster_name
        if cluster not in catalog.clusters:
            raise BlockedError("ClusterNotFound", f"There is no InferenceCluster {cluster}.")
        if (holder := _holder(gateway, catalog)) != self._name:
            message = f"Cluster {cluster} runs InferenceGateway {holder}, and has room for only one."
            raise BlockedError("ClusterAlreadyHasGateway", message)
        return self._context.host(cluster)

    def _awaits_first_reconcile(self, gateway: InferenceGateway, catalog: Catalog) -> bool:
        """Return whether the cluster was last found reachable, and waits its turn since a restart."""
        name = gateway.spec.cluster_name
        info = self._context.serving.fleet.clusters.get(name)
        return info is not None and info.reachable and not catalog.clusters[name].deleting

    async def _apply_if_due(self, gateway: InferenceGateway, catalog: Catalog, host: Host) -> _Applied:
        """Apply everything, unless this reconcile comes only to follow the proxies."""
        last, now = self._applied, self._clock.monotonic()
        if last and last.catalog is catalog and last.generation == gateway.metadata.generation:
            interval = self._settings.poll_seconds
            if now - last.at < (interval if last.address else min(interval, 1)):
                return last
        await host.applier.ensure_namespace(names.NAMESPACE, proxies.NAMESPACE_LABELS)
        service = await self._ensure_load_balancer(gateway, host)
        address = _address_of(service)
        credentials = await ensure_credentials(self._context.serving, gateway, address, catalog)
        desired = desire(gateway, catalog, credentials)
        delivered = await self._deliver(gateway, address, desired, host)
        await self._ensure_proxies(gateway, host)

        no_address = None
        if address is None:
            warning = await latest_warning(host.applier.client, service) if service else None
            no_address = Fault("WaitingForAddress", f"The load balancer has no address yet. {warning or ''}")
        url = f"https://{credentials.host}" if address else None
        generation = gateway.metadata.generation
        self._applied = _Applied(catalog, generation, now, desired, delivered, address, url, no_address)
        return self._applied

    async def _ensure_load_balancer(self, gateway: InferenceGateway, host: Host) -> Object | None:
        wanted = proxies.service(gateway.spec, host.request)
        live = await host.applier.read(wanted)
        # A cloud fixes a load balancer's scheme when it creates it.
        if live and (is_terminating(live) or annotation(live, EXPOSURE) != gateway.spec.exposure):
            host.applier.check_owner(SERVICE.name, live)
            await host.applier.remove(SERVICE, names.NAME, names.NAMESPACE)
            return None
        return await host.applier.update(live, wanted)

    async def _deliver(
        self, gateway: InferenceGateway, address: str | None, desired: Desired, host: Host
    ) -> Release:
        last = self._applied
        if last and last.desired.config == desired.config:
            rendered = last.release
        else:
            # A thousand services take a few tenths of a second.
            rendered = await asyncio.to_thread(release, desired.config)
            self._changed = self._clock.monotonic()
        await host.applier.ensure(proxies.bundle_secret(rendered.packed))
        served = {
            name: each
            for name, each in desired.services.items()
            if namespace_of(name) not in rendered.omitted
        }
        self._rollout.publish(rendered.version, Version(gateway.metadata.generation, address, served))
        return rendered

    async def _ensure_proxies(self, gateway: InferenceGateway, host: Host) -> None:
        registry = self._settings.image_registry
        envoy, sidecar = mirrored(ENVOY_IMAGE, registry), mirrored(proxies.SIDECAR_IMAGE, registry)
        await host.applier.ensure(proxies.peers_service())
        await host.applier.ensure(proxies.deployment(gateway.spec, host.request, envoy, sidecar))
        await host.applier.ensure(proxies.disruption_budget())
        await ensure_monitor(host.applier, proxy_monitor())

    async def _report(
        self, current: Object, gateway: InferenceGateway, applied: _Applied, observed: Observed
    ) -> float:
        now, sleepers = self._clock.monotonic(), applied.desired.sleepers
        self._context.demand.record(key for model in observed.requested for key in sleepers.get(model, ()))
        if not observed.lag:
            self._in_sync = now
        overdue = now - max(self._in_sync, self._changed if observed.common else 0) > PROPAGATION_SECONDS
        # A new pod, or any pod after the operator's restart, runs a version that is not known yet.
        if observed.ready and observed.common is None and not overdue:
            return self._soon()

        outage = applied.no_address or _proxy_fault(applied, observed, overdue=overdue)
        omitted = [_too_large(namespace) for namespace in applied.release.omitted]
        fault = next(filter(None, (*applied.desired.faults, *omitted, outage)), None)
        status = InferenceGatewayStatus(
            address=applied.address, url=applied.url, access_secret=names.access_secret(self._name)
        )
        await self._write_status(current, gateway, status, _conditions(outage, fault, holds=False))

        explanation = next(filter(None, (outage, *omitted)), Fault("", "")).message
        services = _reachable_services(applied, observed)
        self._context.report(
            self._name, GatewayReport(applied.url, services, explanation, observed.unreachable)
        )
        changing = outage or observed.lag or observed.unready or observed.unreachable
        delay = self._soon() if changing else self._settings.poll_seconds
        return min(delay, DEMAND_SECONDS) if sleepers else delay

    async def _report_unreachable(self, current: Object, gateway: InferenceGateway, cause: str) -> float:
        """Report that nothing is known, unless the operator has only just started."""
        self._applied = None
        just_started = self._clock.monotonic() - self._started < PROPAGATION_SECONDS
        if not (just_started and gateway.status.conditions):
            message = f"The proxies on cluster {gateway.spec.cluster_name} cannot be updated. {cause}"
            await self._report_fault(current, gateway, Fault("ClusterUnavailable", message), holds=None)
        return 1

    async def _report_fault(
        self, current: Object, gateway: InferenceGateway, fault: Fault, *, holds: bool | None
    ) -> None:
        """Report a reconcile that could not go on. Proxies that exist keep what they have."""
        await self._write_status(current, gateway, gateway.status, _conditions(fault, fault, holds=holds))
        self._context.report(self._name, GatewayReport(gateway.status.url, None, fault.message))

    async def _write_status(
        self,
        current: Object,
        gateway: InferenceGateway,
        status: InferenceGatewayStatus,
        conditions: list[Condition],
    ) -> None:
        generation = gateway.metadata.generation
        dated = to_conditions(conditions, gateway.status.conditions, generation, self._clock.now())
        status = status.model_copy(update={"observed_generation": generation, "conditions": dated})
        await self._context.serving.control.write_status(INFERENCE_GATEWAY, current, status.to_json())

    async def _tear_down(self, current: Object, gateway: InferenceGateway, catalog: Catalog) -> float | None:
        name = gateway.spec.cluster_name
        cluster = catalog.clusters.get(name)
        host = self._context.host(name)
        # A deleted cluster removes the proxies itself. Without an access Secret, there never were any.
        never_ran = host is None and names.access_secret(self._name) not in catalog.platform_secrets
        if (
            cluster is None
            or never_ran
            or (cluster.deleting and host is None)
            or _holder(gateway, catalog) != self._name
        ):
            return None
        if host is None or host.applier.read_only:
            message = f"The proxies cannot be removed while cluster {name} is unreachable or suspended."
        elif remaining := await remove_proxies(host.applier):
            message = f"Waiting for {remaining[0]} to go."
        else:
            return None
        await self._report_fault(current, gateway, Fault("Deleting", message), holds=False)
        return min(2, self._settings.poll_seconds)

    def _soon(self) -> float:
        return min(
            max((self._clock.monotonic() - self._changed) / 8, SOON_SECONDS), self._settings.poll_seconds
        )


def _holder(gateway: InferenceGateway, catalog: Catalog) -> str:
    """Return the name of the oldest gateway on this one's cluster."""
    neighbours = (each for each in catalog.gateways if each.spec.cluster_name == gateway.spec.cluster_name)
    return next(neighbours, gateway).metadata.name


def _address_of(service: Object | None) -> str | None:
    ingress = (service or {}).get("status", {}).get("loadBalancer", {}).get("ingress") or [{}]
    return ingress[0].get("hostname") or ingress[0].get("ip") or None


def _proxy_fault(applied: _Applied, observed: Observed, *, overdue: bool) -> Fault | None:
    """Return why the proxies do not serve the spec. A service's update that is on its way is no fault."""
    if not observed.ready:
        return Fault("ProxiesNotReady", observed.unready or "No proxy is running yet.")
    running = observed.common
    if (
        overdue
        or running is None
        or (running.generation, running.address) != (applied.generation, applied.address)
    ):
        return Fault("ConfigurationPending", observed.lag or "The proxies are taking up the change.")
    return None


def _reachable_services(applied: _Applied, observed: Observed) -> Mapping[str, LiveService] | None:
    """Return the services that a caller can reach at the gateway's URL, or None if that is not known."""
    if not (observed.ready and applied.address):
        return {}
    if observed.common is None:
        return None
    return observed.common.services if observed.common.address == applied.address else {}


def _too_large(namespace: str) -> Fault:
    message = f"The configuration is too large with the services and keys of namespace {namespace}."
    return Fault("ConfigurationTooLarge", f"{message} They are left out until they are fewer.")


def _conditions(outage: Fault | None, fault: Fault | None, *, holds: bool | None) -> list[Condition]:
    """Return GatewayReady, which says whether the proxies serve, and Ready, which also minds bad input."""
    return [
        Condition(type_, holds, found.reason, found.message) if found else Condition(type_, True, "Serving")
        for type_, found in (("GatewayReady", outage), ("Ready", fault))
    ]
