"""Reconciling an InferenceCluster: observe it, take every step that is due, and report."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from inference_operator.api.cluster_status import PoolPhase
from inference_operator.api.inference_class import InferenceClass
from inference_operator.api.inference_cluster import InferenceCluster, InferenceClusterSpec
from inference_operator.api.labels import RECONCILE_ANNOTATION
from inference_operator.clouds.contract.errors import CloudError, Problem
from inference_operator.clouds.contract.identity import Owner
from inference_operator.controllers.cluster.connection import Connection, Session
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.costs import add_costs, keep_costs
from inference_operator.controllers.cluster.drift import DriftDetector
from inference_operator.controllers.cluster.inputs import read_classes
from inference_operator.controllers.cluster.models import PlacedReplica, list_replicas
from inference_operator.controllers.cluster.observe import ObservedState, Observer
from inference_operator.controllers.cluster.pools.classes import check_classes
from inference_operator.controllers.cluster.pools.desired import pool_goals
from inference_operator.controllers.cluster.pools.reconciler import PoolReconciler
from inference_operator.controllers.cluster.pools.state import PoolState
from inference_operator.controllers.cluster.pools.status import PoolReport, report_pool
from inference_operator.controllers.cluster.prices import PriceReader
from inference_operator.controllers.cluster.reporting import publish
from inference_operator.controllers.cluster.resync import Resync
from inference_operator.controllers.cluster.serving_stack import StackDriver
from inference_operator.controllers.cluster.status import ReconcileResult, summarize
from inference_operator.controllers.cluster.steps import Progress, StepRunner
from inference_operator.controllers.cluster.teardown import Teardown
from inference_operator.controllers.cluster.timing import Timing
from inference_operator.controllers.cluster.volumes import mark_volumes
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import Object
from inference_operator.stack.contract import StackState

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Applied:
    """What came of one reconcile's steps."""

    control_plane: Progress
    pools: Sequence[PoolState]
    stack: StackState | None
    replicas: Sequence[PlacedReplica]

    @property
    def progress(self) -> list[Progress]:
        return [self.control_plane, *(pool.progress for pool in self.pools)]


class ClusterReconciler:
    """Reconciles one InferenceCluster, for as long as the object exists."""

    def __init__(self, context: ClusterContext, name: str, enqueue: Callable[[], None]) -> None:
        self._context = context
        self._owner = owner = Owner(context.id, name)
        self._connection = Connection(context, owner)
        self._observer = Observer(context, owner, self._connection)
        self._runner = StepRunner(context.settings, context.clock, enqueue)
        self._pools = PoolReconciler(context, owner, self._runner)
        self._stack = StackDriver(context, owner, context.make_stack(enqueue))
        self._teardown = Teardown(context, owner, self._connection, self._observer, self._runner, self._stack)
        self._timing = Timing(context.settings, context.clock)
        self._resync = Resync(context, owner, self._connection, self._stack)
        self._drift = DriftDetector()
        self._prices = PriceReader(context.clouds, enqueue)
        # What the user last asked for: the spec, its classes and credentials, and the reconcile annotation.
        self._inputs: object = None
        self._requested: str | None = None
        self._pods_wait = False
        self._spec: InferenceClusterSpec | None = None

    async def reconcile(self, current: Object) -> float | None:
        """Reconcile once. Return the seconds until the next time, or None once a deletion has finished."""
        cluster = self._parse(current)
        self._runner.begin_reconcile()
        self._timing.begin_reconcile()
        self._resync.forget()
        if cluster.metadata.deletion_timestamp:
            return await self._teardown.advance(current, cluster)

        classes = await read_classes(self._context.control, cluster)
        try:
            observed = await self._observe(cluster, classes)
            applied = await self._apply(observed)
        except CloudError as error:
            return await self._report_unread(current, cluster, classes, error.problem)
        result = self._assess(observed, applied)
        await self._report_drift(current, observed, result, applied)
        awaits_prices = self._prices.has_unread
        await self._report(current, cluster, result, observed)
        # After a write, there may be more to do at once.
        if any(each.done for each in applied.progress):
            return 0
        changing = awaits_prices or self._is_changing(observed, result, applied)
        if not changing:
            self._resync.remember(observed, applied.pools)
            if observed.infrastructure and self._runner.idle:
                observed.infrastructure.drop_cached_reads()
        return self._timing.delay(changing=changing, starting=self._timing.is_starting(cluster))

    async def resync(self) -> float | None:
        """Check a settled cluster without its cloud. Return the next delay, or None to be reconciled."""
        if self._timing.audit_due or not await self._resync.finds_no_change():
            return None
        return self._timing.delay(changing=False)

    async def close(self) -> None:
        """Wait for the writes in flight, and close every connection."""
        await self._prices.close()
        await self._stack.close()
        await self._runner.close()
        await self._connection.close()

    def _parse(self, current: Object) -> InferenceCluster:
        """Parse the object. An unchanged spec stays the same object, as many parts keep it to compare."""
        cluster = InferenceCluster.model_validate(current)
        if self._spec and self._spec == cluster.spec:
            cluster.spec = self._spec
        self._spec = cluster.spec
        return cluster

    async def _observe(
        self, cluster: InferenceCluster, classes: Mapping[str, InferenceClass]
    ) -> ObservedState:
        """Read the cloud and the workload cluster."""
        session = await self._connection.open(cluster)
        self._notice_edits(cluster, classes, session)
        observed = await self._observer.observe(
            cluster, classes, session, audit=self._timing.audit_due, fresh_groups=self._pods_wait
        )
        self._prices.refresh(
            session,
            wanted=(each for goal in observed.goals for each in goal.offered_hardware if each),
            running=(group.mark.shape for group in observed.groups),
            audit=observed.audit,
        )
        return (
            observed
            if self._stack.has_reached(observed.state.version)
            else replace(observed, node_version=None)
        )

    def _notice_edits(
        self, cluster: InferenceCluster, classes: Mapping[str, InferenceClass], session: Session
    ) -> None:
        """End every backoff if a person has changed something, since that may be the fix."""
        requested = cluster.metadata.annotations.get(RECONCILE_ANNOTATION)
        class_versions = [(each.metadata.uid, each.metadata.generation) for each in classes.values()]
        inputs = (cluster.metadata.generation, class_versions, session.login)
        if (inputs, requested) != (self._inputs, self._requested):
            self._runner.forget_backoffs()
        if requested != self._requested:
            self._timing.request_audit()
        self._inputs, self._requested = inputs, requested

    async def _apply(self, observed: ObservedState) -> _Applied:
        """Take the next steps of the control plane, the pools and the stack, side by side."""
        pools = await self._pools.observe(observed)
        replicas = await self._departing_replicas(observed.cluster, pools)
        if not observed.read_only:
            await self._connection.record_ownership(observed.cluster, observed.session)
        control_plane, pools, stack, _ = await asyncio.gather(
            self._runner.run((*observed.state.steps, *observed.access_steps), read_only=observed.read_only),
            self._pools.advance(observed, pools, replicas),
            self._stack.reconcile(observed),
            self._mark_volumes(observed),
        )
        if observed.stale:
            self._timing.record_failure()
        else:
            self._runner.end_reconcile()
            self._timing.record_success(audit=observed.audit)
        self._pods_wait = observed.infrastructure is not None and any(pool.waiting for pool in pools)
        return _Applied(control_plane, pools, stack, replicas)

    async def _departing_replicas(
        self, cluster: InferenceCluster, pools: Sequence[PoolState]
    ) -> list[PlacedReplica]:
        """Return the cluster's replicas if a drain or a taint may be moving any, and otherwise none."""
        evicts = any(taint.effect == "NoExecute" for taint in cluster.spec.taints)
        if not (evicts or any(pool.rollout.retirements or pool.held_taints for pool in pools)):
            return []
        return await list_replicas(self._context.control, self._owner.object_name)

    async def _mark_volumes(self, observed: ObservedState) -> None:
        if (observed.audit or observed.state.admit_mounts) and not observed.stale:
            try:
                await mark_volumes(observed, self._runner, self._context.clock.now())
            except (KubeError, CloudError) as error:
                # The next audit tries again, and so does a teardown.
                logger.warning("Could not tell the cloud of the volumes: %s", error)

    def _assess(self, observed: ObservedState, applied: _Applied) -> ReconcileResult:
        """Work out what status should say."""
        problem = observed.stale if observed.stale and self._timing.has_lasted(observed.stale) else None
        pools = [replace(pool, problem=pool.problem or problem) for pool in applied.pools]
        if applied.stack and applied.stack.autoscaler and not applied.stack.autoscaler.holds:
            down = "cluster-autoscaler is not running."
            pools = [
                replace(pool, autoscaler_problem=down) if pool.goal.autoscaled else pool for pool in pools
            ]
        was_reached = observed.state.endpoint is not None and _was_reached(observed.cluster)
        return ReconcileResult(
            self._report_pools(observed.cluster, pools, was_reached=was_reached),
            problem,
            account=observed.session.cloud.identity.account or None,
            state=observed.state,
            progress=applied.control_plane,
            answered_version=observed.workload.version if observed.workload else None,
            workload_problem=observed.workload_problem,
            stack=self._stack.check_autoscaler(observed, applied.stack),
            host_pool=observed.host_pool,
            upgrade=observed.upgrade,
            departing_models=[each.model for each in applied.replicas if each.must_leave],
            network_cidrs=observed.session.cloud.needs(observed.plan).network_cidrs,
            unclaimed_engines=self._context.unclaimed_engines(self._owner.object_name),
        )

    def _report_pools(
        self, cluster: InferenceCluster, pools: Sequence[PoolState], *, was_reached: bool
    ) -> list[PoolReport]:
        previous, now, settings = cluster.status.pools, self._context.clock.now(), self._context.settings
        return [
            report_pool(
                pool, previous.get(pool.goal.name), was_reached=was_reached, now=now, settings=settings
            )
            for pool in pools
        ]

    async def _report_drift(
        self, current: Object, observed: ObservedState, result: ReconcileResult, applied: _Applied
    ) -> None:
        """Post an Event for each step that put back what someone else had changed."""
        if observed.stale:
            return
        for repair in self._drift.repairs(
            observed.cluster, (self._inputs, observed.plan), result, applied.pools
        ):
            await self._context.events.post(current, "DriftRepaired", repair, warning=True)

    async def _report(
        self,
        current: Object,
        cluster: InferenceCluster,
        result: ReconcileResult,
        observed: ObservedState | None = None,
    ) -> None:
        """Publish the status, its Events and its metrics. `observed` is None if nothing could be read."""
        self._connection.report_identity(cluster.spec.cluster, result.problem)
        status = summarize(cluster, result, self._context.clock.now())
        if observed and not observed.stale:
            add_costs(status, cluster.status, observed.goals, observed.groups, self._prices.quotes)
        else:
            keep_costs(status, cluster.status)
        await publish(self._context, current, cluster, status, self._pools.reservation_ends)

    async def _report_unread(
        self,
        current: Object,
        cluster: InferenceCluster,
        classes: Mapping[str, InferenceClass],
        problem: Problem,
    ) -> float:
        """Report that nothing could be read, and return the seconds until the next try."""
        self._timing.record_failure()
        # After a restart, one failed call says too little to withdraw everything that status offers.
        if self._timing.has_lasted(problem) or not cluster.status.holds("ClusterReady"):
            groups = self._observer.groups
            goals = check_classes(pool_goals(cluster.spec, classes, groups), cluster, classes, groups, ())
            pools = [PoolState(goal, None) for goal in goals]
            reports = self._report_pools(cluster, pools, was_reached=_was_reached(cluster))
            await self._report(current, cluster, ReconcileResult(reports, problem))
        return self._timing.delay(changing=True)

    def _is_changing(self, observed: ObservedState, result: ReconcileResult, applied: _Applied) -> bool:
        """Return whether something is under way that has to be polled for."""
        steps_left = not all(each.settled for each in applied.progress) and not observed.read_only
        return (
            result.stack is None
            or result.stack.changing
            or steps_left
            or self._pods_wait
            # A cloud can finish with a group after its nodes are Ready, and only then take the next step.
            or any(group.busy for group in observed.groups)
            or bool(result.upgrade or result.departing_models)
            or any(pool.status.phase is not PoolPhase.READY for pool in result.pools)
        )


def _was_reached(cluster: InferenceCluster) -> bool:
    """Return whether the cluster has answered before, so that silence now is not its first start."""
    status = cluster.status
    lost = any(pool.phase is PoolPhase.UNKNOWN for pool in status.pools.values())
    return lost or status.holds("ClusterReady")
