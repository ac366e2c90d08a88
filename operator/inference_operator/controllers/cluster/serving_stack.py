"""The cluster controller's side of the serving stack."""

from collections.abc import Mapping
from dataclasses import replace

from inference_operator.clouds.contract.errors import CloudError
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.provider import Autoscaler
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.observe import ObservedState
from inference_operator.controllers.cluster.workload.observe import WorkloadState
from inference_operator.kube.client import KubeClient, KubeError
from inference_operator.kube.conditions import Condition
from inference_operator.stack.contract import Stack, StackRequest, StackState


class StackDriver:
    """Reconciles one cluster's stack, and remembers how far it has got."""

    def __init__(self, context: ClusterContext, owner: Owner, stack: Stack) -> None:
        self._context = context
        self._owner = owner
        self._stack = stack
        self._state: StackState | None = None
        self._version: str | None = None
        # What a resync has put back, until a reconcile reports it.
        self._unreported: tuple[str, ...] = ()

    def has_reached(self, version: str) -> bool:
        """Return whether pools may move to this version. They follow the autoscaler, which must know it."""
        stack = self._state
        if stack is None or self._version != version:
            return False
        return stack.autoscaler is None or bool(stack.autoscaler.holds) or not stack.changing

    def share_request(self, observed: ObservedState, workload: WorkloadState) -> StackRequest:
        """Return what the stack should be, and make that known to the fleet gateway's controllers."""
        request = observed.stack_request(self._owner, workload)
        self._context.stack_requests[self._owner.object_name] = request
        return request

    def withdraw_request(self) -> None:
        """Stop the fleet gateway's controllers from putting anything into this cluster."""
        self._context.stack_requests.pop(self._owner.object_name, None)

    async def reconcile(self, observed: ObservedState) -> StackState | None:
        """Take the stack's next steps and return its state, or None if the cluster cannot be read."""
        if observed.connection is None or observed.workload is None:
            return None
        request = self.share_request(observed, observed.workload)
        try:
            self._state = await self._stack.reconcile(observed.connection.client, request)
        except (KubeError, CloudError):
            # The cluster answered a moment ago. If it has really gone, the next reconcile says so.
            return self._state and replace(self._state, changing=True, repaired=())
        self._version = request.version
        unreported, self._unreported = self._unreported, ()
        return replace(self._state, repaired=(*unreported, *self._state.repaired))

    async def resync(self, client: KubeClient) -> bool:
        """Reconcile the stack to the last request, and return whether its state is the same as then."""
        request = self._context.stack_requests[self._owner.object_name]
        try:
            state = await self._stack.reconcile(client, replace(request, audit=False))
        except (KubeError, CloudError):
            return False
        self._unreported += state.repaired
        return state == self._state and not state.repaired

    def check_autoscaler(self, observed: ObservedState, stack: StackState | None) -> StackState | None:
        """Return the stack's state, with a running autoscaler counted as down if its status is stale."""
        if not (stack and stack.autoscaler and stack.autoscaler.holds and observed.workload):
            return stack
        report, stale_seconds = observed.workload.autoscaler, self._context.settings.autoscaler_stale_seconds
        if observed.capabilities.autoscaler is not Autoscaler.IN_CLUSTER or (
            report and report.works(self._context.clock.now(), stale_seconds)
        ):
            return stack
        message = "cluster-autoscaler runs, but its status ConfigMap is missing or stale. See its log."
        condition = Condition("AutoscalerReady", False, "NotReporting", message)
        return replace(stack, autoscaler=condition, changing=True)

    async def remove(self, observed: ObservedState) -> Mapping[str, str]:
        """Take the next step in emptying a deleted cluster. Return what is left, by name, and why.

        A cluster that stays loses the whole stack, and any other only its load balancers and volumes.
        """
        if observed.connection is None or observed.workload is None:
            return {}
        client = observed.connection.client
        if observed.infrastructure:
            return await self._stack.release_cloud_resources(client)
        request = replace(observed.stack_request(self._owner, observed.workload), audit=True)
        return await self._stack.uninstall(client, request)

    async def close(self) -> None:
        """End any Helm process."""
        self.withdraw_request()
        await self._stack.close()
