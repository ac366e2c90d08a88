"""The resync of a settled cluster: a few reads that tell whether it needs a reconcile.

Edits and changes to nodes enqueue a cluster, and an audit reads its cloud. What is left are the things that
nothing watches: Secrets, pods, GPUs and the serving stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inference_operator.api.labels import SYSTEM_POOL
from inference_operator.clouds.contract.errors import CloudError
from inference_operator.clouds.contract.identity import Owner
from inference_operator.controllers.cluster.connection import Connection, Session
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.inputs import read_secret
from inference_operator.controllers.cluster.observe import ObservedState
from inference_operator.controllers.cluster.pools.state import PoolState
from inference_operator.controllers.cluster.serving_stack import StackDriver
from inference_operator.controllers.cluster.workload.observe import WorkloadState
from inference_operator.kube.endpoint import Endpoint


@dataclass(frozen=True)
class _Baseline:
    """What the reconcile that settled the cluster had read."""

    session: Session
    endpoint: Endpoint | None
    dra: bool
    summary: object


class Resync:
    """Compares one cluster with how its last reconcile left it."""

    def __init__(
        self, context: ClusterContext, owner: Owner, connection: Connection, stack: StackDriver
    ) -> None:
        self._context = context
        self._owner = owner
        self._connection = connection
        self._stack = stack
        self._baseline: _Baseline | None = None

    def remember(self, observed: ObservedState, pools: Sequence[PoolState]) -> None:
        """Keep what a reconcile with nothing to do has read, unless the cluster needs reconciles anyway."""
        state, now, settings = observed.state, self._context.clock.now(), self._context.settings
        if observed.workload is None or observed.stale or observed.read_only or state.problem:
            return
        # Mounts that are admitted by address follow pods, and a stack returns to the system pool on a timer.
        if state.admit_mounts or observed.host_pool not in (None, SYSTEM_POOL):
            return
        report = observed.workload.autoscaler
        if report and not report.works(now, settings.autoscaler_stale_seconds):
            # It may have gone stale since status was worked out.
            return
        if not any(pool.problem or pool.depends_on_time(now, settings) for pool in pools):
            summary = self._summarize(observed.workload)
            self._baseline = _Baseline(observed.session, state.endpoint, observed.dra, summary)

    def forget(self) -> None:
        """Have the next resync ask for a reconcile."""
        self._baseline = None

    async def finds_no_change(self) -> bool:
        """Return whether all is as it was remembered. The stack repairs itself on the way."""
        baseline, self._baseline = self._baseline, None
        if baseline is None or not await self._has_same_secrets(baseline.session):
            return False
        inside = await self._connection.read_workload(baseline.session, baseline.endpoint, dra=baseline.dra)
        if inside.state is None or self._summarize(inside.state) != baseline.summary:
            return False
        if self._connection.workload and await self._stack.resync(self._connection.workload.client):
            self._baseline = baseline
        return self._baseline is not None

    async def _has_same_secrets(self, session: Session) -> bool:
        control, namespace = self._context.control, self._context.settings.namespace
        secrets = list(session.login.secrets)
        try:
            return secrets == [await read_secret(control, namespace, each.name, each.key) for each in secrets]
        except CloudError:
            return False

    def _summarize(self, workload: WorkloadState) -> object:
        """Return all that status and metrics take from inside the cluster."""
        context, name, report = self._context, self._owner.object_name, workload.autoscaler
        works = report and report.works(context.clock.now(), context.settings.autoscaler_stale_seconds)
        # The watch keeps each Node current, and a copy that stayed here would double their memory.
        nodes = tuple(replace(node, raw={}) for node in workload.nodes)
        return (
            replace(workload, nodes=nodes, autoscaler=None),
            report and (works, report.backing_off),
            context.unclaimed_engines(name),
            context.replicas(name),
        )
