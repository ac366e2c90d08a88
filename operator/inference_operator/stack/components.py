"""Reconciles each component's Helm release independently of the others, and reports its state."""

import contextlib
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from inference_operator.kube.apply import Applier, BlockedError
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import DAEMON_SET, DEPLOYMENT, Object
from inference_operator.settings import Settings
from inference_operator.stack import catalogue
from inference_operator.stack.contract import StackRequest
from inference_operator.stack.helm import crds, deploy
from inference_operator.stack.helm.program import Helm, HelmError
from inference_operator.stack.helm.releases import (
    Release,
    Revision,
    RevisionContents,
    list_releases,
    read_contents,
)
from inference_operator.stack.helm.runs import HelmRuns
from inference_operator.stack.plan import RELEASE_PREFIX, PlannedComponent, version_numbers
from inference_operator.stack.workloads import (
    LiveWorkloads,
    daemon_shortfall,
    explain_unavailable,
    is_available,
    list_released,
)

# The goal of a run that uninstalls.
_REMOVED = "removed"
_NO_NODE = "Waiting for a Ready node."


class ComponentPhase(enum.StrEnum):
    """A component's phase in status."""

    PENDING = "Pending"
    INSTALLING = "Installing"
    UPGRADING = "Upgrading"
    STARTING = "Starting"
    READY = "Ready"
    FAILED = "Failed"
    BLOCKED = "Blocked"
    UNINSTALLING = "Uninstalling"
    DISABLED = "Disabled"


@dataclass(frozen=True)
class ComponentState:
    """The observed state of one component."""

    planned: PlannedComponent
    phase: ComponentPhase
    message: str = ""
    # It does its job now. An upgrade that is under way or has failed does not change that.
    works: bool = False
    # Its kinds are served, and it is meant to stay.
    present: bool = False
    # The condition's reason, for a component that is Blocked.
    reason: str | None = None
    repaired: tuple[str, ...] = ()

    @property
    def changing(self) -> bool:
        return self.phase in (
            ComponentPhase.INSTALLING,
            ComponentPhase.UPGRADING,
            ComponentPhase.STARTING,
            ComponentPhase.UNINSTALLING,
        )


@dataclass(frozen=True)
class _Health:
    """How a release's live workloads and CRDs compare with what it installed."""

    deleted: tuple[str, ...] = ()
    unavailable: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    repaired: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Observed:
    """What one reconcile has read."""

    applier: Applier
    request: StackRequest
    plan: Mapping[str, PlannedComponent]
    # The releases with a run in progress. It is taken before the reads, which may show such a run half done.
    active: set[str]
    releases: Mapping[str, Release]
    workloads: LiveWorkloads


class ComponentsReconciler:
    """Reconciles the components of one cluster."""

    def __init__(self, helm: Helm, settings: Settings, enqueue: Callable[[], None]) -> None:
        self._helm = helm
        self._runs = HelmRuns(settings, enqueue, helm.retry_slots)
        self._contents: dict[str, RevisionContents] = {}  # by the revision's uid
        # What the last audit found out about CRDs, by component.
        self._missing_crds: dict[str, list[str]] = {}
        self._unusable: dict[str, BlockedError] = {}
        # The digests of the components that were prepared for while they waited for a node.
        self._prepared: set[str] = set()

    async def reconcile(
        self,
        applier: Applier,
        request: StackRequest,
        plan: Sequence[PlannedComponent],
        *,
        audit: bool,
        retained: set[str],
    ) -> list[ComponentState]:
        """Start whichever Helm runs are due, and return each component's state.

        A Disabled component in `retained` is not uninstalled yet.
        """
        if request.read_only:
            await self._runs.close()
        active = self._runs.active()
        releases = await list_releases(applier)
        # Before that release exists its CRD may be half installed, and listing the kind could fail.
        with_prometheus = RELEASE_PREFIX + catalogue.PROMETHEUS.name in releases
        workloads = await list_released(applier.client, with_prometheus=with_prometheus) if releases else {}
        observed = _Observed(
            applier, request, {planned.name: planned for planned in plan}, active, releases, workloads
        )
        current = {release.deployed.uid for release in releases.values() if release.deployed}
        self._contents = {uid: contents for uid, contents in self._contents.items() if uid in current}
        if audit:
            await self._inspect_crds(applier, plan)
        states = []
        for planned in plan:
            if planned.mode == "Install":
                states.append(await self._reconcile_installed(observed, planned))
            elif planned.mode == "Existing":
                states.append(self._reconcile_existing(observed, planned))
            elif not planned.unused or planned.release in releases:
                states.append(self._reconcile_disabled(observed, planned, retained=planned.name in retained))
        return states

    async def uninstall_all(self, applier: Applier, request: StackRequest) -> dict[str, str]:
        """Start uninstalling every release. Return those that remain, and why."""
        active = self._runs.active()
        remaining = {}
        for name in active:
            self._runs.cancel_unless(name, _REMOVED)
            remaining[f"Helm release {name}"] = "Helm is running"
        for name, release in (await list_releases(applier)).items():
            if name not in active:
                self._uninstall(applier, release, request)
            remaining[f"Helm release {name}"] = str(self._runs.error(name, _REMOVED) or "being uninstalled")
        return remaining

    async def close(self) -> None:
        """End any Helm process."""
        await self._runs.close()

    async def _inspect_crds(self, applier: Applier, plan: Sequence[PlannedComponent]) -> None:
        existing = await crds.list_crds(applier.client)
        self._missing_crds = {each.name: crds.missing(each.component.provides, existing) for each in plan}
        self._unusable = {}
        for planned in plan:
            if planned.mode == "Existing":
                try:
                    await crds.check_foreign(applier, planned.component.provides, existing)
                except BlockedError as error:
                    self._unusable[planned.name] = error

    def _reconcile_existing(self, observed: _Observed, planned: PlannedComponent) -> ComponentState:
        self._runs.cancel_unless(planned.release, None)
        problem = planned.unmet_prerequisite or str(self._unusable.get(planned.name, ""))
        if absent := self._missing_crds.get(planned.name):
            problem = f"Its mode is Existing, but the cluster has no CRD {absent[0]}."
        if problem:
            return ComponentState(planned, ComponentPhase.BLOCKED, problem, reason="PrerequisiteMissing")
        message = "Uses the cluster's own installation."
        if planned.release in observed.releases:
            message = (
                f"Release {planned.release} is no longer kept up. Set its mode to Disabled to remove it."
            )
        return ComponentState(planned, ComponentPhase.READY, message, works=True, present=True)

    def _reconcile_disabled(
        self, observed: _Observed, planned: PlannedComponent, *, retained: bool
    ) -> ComponentState:
        release = observed.releases.get(planned.release)
        self._runs.cancel_unless(planned.release, _REMOVED)
        if release is None and planned.release not in observed.active:
            return ComponentState(planned, ComponentPhase.DISABLED)
        if observed.request.read_only:
            return ComponentState(
                planned, ComponentPhase.PENDING, "Not uninstalled while the cluster is suspended."
            )
        if release and not retained and planned.release not in observed.active:
            self._uninstall(observed.applier, release, observed.request)
        if error := self._runs.error(planned.release, _REMOVED):
            return ComponentState(planned, ComponentPhase.FAILED, f"{error} It is tried again.")
        return ComponentState(planned, ComponentPhase.UNINSTALLING)

    def _uninstall(self, applier: Applier, release: Release, request: StackRequest) -> None:
        # A hook Job needs a node, and one that has failed must not block the uninstall for ever.
        hooks = request.has_ready_node and not self._runs.error(release.name, _REMOVED)
        self._runs.start(
            release.name, _REMOVED, partial(deploy.uninstall, self._helm, applier, release, hooks=hooks)
        )

    async def _reconcile_installed(self, observed: _Observed, planned: PlannedComponent) -> ComponentState:
        release = observed.releases.get(planned.release)
        busy = planned.release in observed.active
        self._runs.cancel_unless(planned.release, planned.digest)
        current = bool(release and release.is_current(planned.digest))
        health = _Health()
        if release and release.deployed:
            health = await self._health(observed, planned, release.deployed, repair=current and not busy)
        # Helm records a release only after its CRDs and prerequisites have been checked.
        present = bool(release and not self._missing_crds.get(planned.name))
        deployed = present and bool(release and release.deployed)
        works = deployed and not health.deleted and not health.unavailable
        state = partial(ComponentState, planned, works=works, present=present, repaired=health.repaired)

        if current and not busy and not health.deleted:
            if health.unavailable:
                return state(ComponentPhase.STARTING, " ".join(health.unavailable))
            return state(ComponentPhase.READY, " ".join(health.notes))
        if planned.unmet_prerequisite:
            return state(ComponentPhase.BLOCKED, planned.unmet_prerequisite, reason="PrerequisiteMissing")
        if not busy:
            if waiting := self._waiting_for(observed, planned):
                if waiting == _NO_NODE and release is None:
                    self._prepare(observed, planned)
                return state(ComponentPhase.PENDING, waiting)
            work = partial(
                deploy.install, self._helm, observed.applier, planned, release, observed.request.needs
            )
            if self._runs.start(planned.release, planned.digest, work, pause_after=current) and current:
                state = partial(state, repaired=(*health.repaired, *health.deleted))
        match self._runs.error(planned.release, planned.digest):
            case BlockedError() as error:
                return state(ComponentPhase.BLOCKED, str(error), reason=error.reason)
            case Exception() as error:
                return state(ComponentPhase.FAILED, f"{str(error).rstrip('.')}. It is tried again.")
        if current and health.deleted:
            return state(ComponentPhase.INSTALLING, f"Putting back {', '.join(health.deleted)}.")
        return state(ComponentPhase.UPGRADING if deployed else ComponentPhase.INSTALLING)

    def _prepare(self, observed: _Observed, planned: PlannedComponent) -> None:
        """Do once, while the nodes boot, what needs none. The installation repeats and reports a failure."""

        async def work() -> None:
            with contextlib.suppress(HelmError, KubeError, BlockedError, TimeoutError):
                await deploy.prepare(self._helm, observed.applier, planned, None, observed.request.needs)

        if planned.digest not in self._prepared and self._runs.start(planned.release, planned.digest, work):
            self._prepared.add(planned.digest)

    def _waiting_for(self, observed: _Observed, planned: PlannedComponent) -> str | None:
        """Return what the installation has to wait for, if anything."""
        if observed.request.read_only:
            return "Not changed while the cluster is suspended."
        if not observed.request.has_ready_node and (
            planned.needs_node or planned.release in observed.releases
        ):
            return _NO_NODE
        if planned.conflicts_with and RELEASE_PREFIX + planned.conflicts_with.name in observed.releases:
            return f"Waiting for {planned.conflicts_with.name} to be uninstalled."
        for needed in (observed.plan[name] for name in planned.component.after if name in observed.plan):
            release = observed.releases.get(needed.release)
            uninstalled = needed.mode == "Install" and not (release and release.deployed)
            if uninstalled or (needed.mode == "Existing" and self._missing_crds.get(needed.name)):
                return f"Waiting for {needed.name}."
        return None

    async def _health(
        self, observed: _Observed, planned: PlannedComponent, revision: Revision, *, repair: bool
    ) -> _Health:
        """Compare the live workloads with the revision. With `repair`, scale Deployments back up."""
        client = observed.applier.client
        if revision.uid not in self._contents:
            try:
                self._contents[revision.uid] = await read_contents(client, revision)
            except KubeError as error:
                return _Health(unavailable=(str(error),))
        contents = self._contents[revision.uid]
        deleted = [f"CRD {name}" for name in self._missing_crds.get(planned.name, ())]
        notes: list[str | None] = []
        unavailable, repaired = [], []
        if version_numbers(contents.chart_version) != version_numbers(planned.version):
            notes.append(f"The chart source holds version {contents.chart_version}, which is what runs.")
        for workload in contents.workloads:
            live: Object | None = observed.workloads.get(workload.key)
            if live is None:
                deleted.append(str(workload))
            elif workload.kind == DAEMON_SET.name:
                notes.append(daemon_shortfall(live))
            elif workload.kind == DEPLOYMENT.name and workload.replicas:
                if repair and not observed.request.read_only and live["spec"]["replicas"] < workload.replicas:
                    scale = {"spec": {"replicas": workload.replicas}}
                    await client.patch(DEPLOYMENT, workload.name, scale, workload.namespace)
                    repaired.append(f"the replicas of {workload}")
                if not is_available(live):
                    unavailable.append(await explain_unavailable(client, live))
        return _Health(tuple(deleted), tuple(unavailable), tuple(filter(None, notes)), tuple(repaired))
