"""Bringing every pool of a cluster a step closer to its goal, each independently of the others."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from inference_operator.api.labels import OFFERING, SYSTEM_POOL
from inference_operator.clouds.contract.errors import CloudError, Problem, Remedy
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import GroupPlan, Sizing
from inference_operator.clouds.contract.provider import Autoscaler, Infrastructure
from inference_operator.clouds.contract.state import Group, Step
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.models import PlacedReplica, is_forced
from inference_operator.controllers.cluster.observe import ObservedState
from inference_operator.controllers.cluster.pools import messages
from inference_operator.controllers.cluster.pools.desired import PoolGoal
from inference_operator.controllers.cluster.pools.drain import Drainer
from inference_operator.controllers.cluster.pools.growth import pools_to_grow
from inference_operator.controllers.cluster.pools.history import PoolHistory
from inference_operator.controllers.cluster.pools.node_metadata import sync_metadata
from inference_operator.controllers.cluster.pools.node_resources import NodeMeter, largest
from inference_operator.controllers.cluster.pools.planner import PoolPlanner
from inference_operator.controllers.cluster.pools.retirement import Retirement
from inference_operator.controllers.cluster.pools.rollout import Rollout
from inference_operator.controllers.cluster.pools.state import PoolState
from inference_operator.controllers.cluster.pools.taints import HeldTaints, hold_taints, new_evicting_taints
from inference_operator.controllers.cluster.steps import StepRunner
from inference_operator.controllers.cluster.workload.observe import Node
from inference_operator.kube.client import KubeError


class PoolReconciler:
    """Reconciles the pools of one cluster."""

    def __init__(self, context: ClusterContext, owner: Owner, runner: StepRunner) -> None:
        self._settings = context.settings
        self._clock = context.clock
        self._runner = runner
        self._planner = PoolPlanner(owner, context.settings, context.clock)
        self._meter = NodeMeter(context.settings, context.clock)
        self._history: defaultdict[str, PoolHistory] = defaultdict(
            lambda: PoolHistory(context.settings, context.clock)
        )

    @property
    def reservation_ends(self) -> dict[str, datetime]:
        """By pool: when its reservation ends, as last read. It also ends while the cloud cannot be read."""
        reservations = {name: history.offer.reservation for name, history in self._history.items()}
        return {name: each.ends_at for name, each in reservations.items() if each and each.ends_at}

    async def observe(self, observed: ObservedState) -> list[PoolState]:
        """Return each pool's state, with what should happen to it. Writes nothing."""
        for name in self._history.keys() - {goal.name for goal in observed.goals}:
            del self._history[name]
            self._meter.forget(name)
        if observed.audit and observed.connection and observed.workload:
            await self._meter.read_daemons(observed.connection.client)
        return await asyncio.gather(*(self._observe(observed, goal) for goal in observed.goals))

    async def advance(
        self, observed: ObservedState, pools: Sequence[PoolState], replicas: Sequence[PlacedReplica]
    ) -> list[PoolState]:
        """Take each pool's next steps, and return the pools with what came of them."""
        if (cloud := observed.infrastructure) is None:
            return list(pools)
        never_wakes = observed.dra and observed.capabilities.autoscaler is Autoscaler.IN_CLUSTER
        wake_delay = timedelta(seconds=0 if never_wakes else self._settings.wake_seconds)
        growing = pools_to_grow(pools, wake_delay=wake_delay, now=self._clock.now(), settings=self._settings)
        queued = self._queued_for_drain(observed, pools)

        async def advance_one(pool: PoolState) -> PoolState:
            name = pool.goal.name
            may_retire = observed.may_change_groups and name not in queued
            retirements = pool.rollout.retirements if may_retire else ()
            drain_message = await self._change_nodes(observed, pool, retirements, replicas)
            if pool.held_taints and not retirements:
                drain_message = messages.taints_wait(observed.cluster, pool.held_taints, replicas)
            pool = replace(pool, drain_message=drain_message)
            if not observed.may_change_groups:
                return pool
            return await self._change_groups(observed, cloud, pool, retirements, grow=name in growing)

        return await asyncio.gather(*map(advance_one, pools))

    async def _observe(self, observed: ObservedState, goal: PoolGoal) -> PoolState:
        history, workload = self._history[goal.name], observed.workload
        groups = [group for group in observed.groups if group.mark.pool == goal.name]
        nodes = workload.nodes_of(goal.name) if workload else None
        if previous := observed.cluster.status.pools.get(goal.name):
            history.ignored_drift.update(previous.ignored_drift)
        history.record_drift(groups)
        held_taints = await _held_taints(observed, goal, nodes or ())
        goal = held_taints.without(goal) if held_taints else goal

        pool = PoolState(
            goal, nodes, provisioned=observed.infrastructure is not None, held_taints=held_taints
        )
        pool = await self._planner.plan(observed, pool, groups, history)
        current = pool.rollout.current
        if nodes is not None:
            history.record_nodes(goal, current, nodes)
        report = workload.autoscaler if workload else None
        backs_off = bool(current and report and current.autoscaler_name in report.backing_off)
        outgoing = {group.name for group in groups if group not in pool.rollout.staying}
        sample = largest(node for node in nodes or () if node.group not in outgoing)
        resources = None
        if sample and observed.connection and goal.name != SYSTEM_POOL:
            resources = await self._meter.measure(observed.connection.client, sample)
        return replace(
            pool,
            problem=_unless_transient(pool.problem),
            autoscaler_problem=self._autoscaler_problem(observed, pool, backs_off=backs_off),
            autoscaler_backs_off=backs_off,
            worked=history.worked,
            short_since=history.short_since,
            retry_at=None if history.may_retry else history.retry_at,
            node_resources=resources,
            ignored_drift=frozenset(history.ignored_drift),
        )

    def _autoscaler_problem(self, observed: ObservedState, pool: PoolState, *, backs_off: bool) -> str | None:
        current = pool.rollout.current
        if not pool.goal.autoscaled or (current is None and not pool.rollout.on_demand):
            return None
        if observed.read_only and pool.choice and not (current and current.size < current.maximum):
            return "Only the operator can turn to a fallback, and the cluster is suspended."
        if observed.capabilities.autoscaler is Autoscaler.MANAGED:
            # A fallback's group has no autoscaler until the other groups have made room for it.
            is_on = current is None or current.autoscaled or (pool.choice and not current.size)
            return None if is_on else "The cloud's autoscaler is switched off for this pool."
        report = observed.workload.autoscaler if observed.workload else None
        if report is None or not report.works(self._clock.now(), self._settings.autoscaler_stale_seconds):
            return "cluster-autoscaler is not reporting."
        if backs_off:
            return "cluster-autoscaler is backing off from this pool."
        if observed.read_only and observed.dra and current and current.size == 0:
            return "Only the operator can wake this pool, and the cluster is suspended."
        return None

    def _queued_for_drain(self, observed: ObservedState, pools: Sequence[PoolState]) -> set[str]:
        """Return the pools whose replacement waits for another's, since one node is replaced at a time.

        A pool that waits for a new node, a model or a disruption budget holds no turn, and neither does one
        that has spent `drain_turn_seconds` on a single node.
        """
        deleting = {group.name for group in observed.groups if group.deleting}
        draining, ready = [], []
        for pool in pools:
            history = self._history[pool.goal.name]
            retirement = (
                next(iter(pool.rollout.retirements), None) if pool.rollout.target is not None else None
            )
            leaving = (node.name for node in pool.nodes or () if node.group in deleting)
            subject = None if pool.goal.removed else next(leaving, _draining(pool, retirement))
            overdue = history.seconds_draining(subject) > self._settings.drain_turn_seconds
            if subject and not (overdue or history.drain_held):
                draining.append(pool.goal.name)
            elif retirement and not subject:
                ready.append(pool.goal.name)
        return set(ready if draining else ready[1:])

    async def _change_nodes(
        self,
        observed: ObservedState,
        pool: PoolState,
        retirements: Sequence[Retirement],
        replicas: Sequence[PlacedReplica],
    ) -> str | None:
        """Drain, release and relabel the pool's nodes. Return what its retiring nodes wait for, if any do."""
        cluster, rollout, history = observed.connection, pool.rollout, self._history[pool.goal.name]
        if rollout.awaits_cluster:
            return messages.waits_for_cluster(observed.cluster)
        if cluster is None or pool.nodes is None:
            return None
        if observed.read_only:
            return "Waiting for the cluster to be resumed." if rollout.retirements else None
        relay_time = timedelta(seconds=self._settings.relay_seconds)
        drainer = Drainer(
            cluster, replicas, self._clock, relay_time=relay_time, forced=is_forced(observed.cluster)
        )
        try:
            for node in rollout.releases:
                await drainer.release(node)
            progress = await drainer.drain(retirements, pool.nodes)
            for node in () if pool.goal.removed else pool.nodes:
                await sync_metadata(cluster, node, pool.goal, _offering_of(node, rollout))
        except KubeError as error:
            return f"The cluster did not take a change to its nodes: {error}" if rollout.retirements else None
        history.drain_held = progress.held
        if not retirements:
            return "Waiting for its turn to drain a node." if rollout.retirements else None
        return messages.drain_waits(observed.cluster, progress)

    async def _change_groups(
        self,
        observed: ObservedState,
        cloud: Infrastructure,
        pool: PoolState,
        retirements: Sequence[Retirement],
        *,
        grow: bool,
    ) -> PoolState:
        """Run the next step of each of the pool's groups."""
        history, rollout = self._history[pool.goal.name], pool.rollout
        grow = grow and history.may_retry
        deleting = [g for g in observed.groups if g.deleting and g.mark.pool == pool.goal.name]
        proposals: list[Awaitable[Step | None]] = [
            cloud.delete_group(group) for group in (*rollout.deletions, *deleting)
        ]
        retiring = {each.group.name: each for each in retirements if each.group not in rollout.deletions}
        named = observed.capabilities.removes_named_nodes

        async def next_step(group: Group | None, change: Awaitable[Step | None] | None) -> Step | None:
            """Changes to a group come before the removal of its nodes, since the two could conflict."""
            step = await change if change else None
            retirement = retiring.get(group.name) if group else None
            if step or retirement is None:
                return step
            return await _removal(cloud, retirement, is_current=group in rollout.staying, named=named)

        if plan := self._plan(pool, grow=grow):
            proposals.append(next_step(rollout.current, cloud.group_step(plan, rollout.current)))
        proposals += [
            next_step(each.current, cloud.group_step(each.plan, each.current))
            for each in rollout.kept
            if each.plan
        ]
        pins = {group.name: sizing for group, sizing in rollout.pins}
        proposals += [
            next_step(group, cloud.resize_step(group, pins[group.name]) if group.name in pins else None)
            for group in pool.groups
            if group in rollout.outgoing or group.name in pins
        ]
        steps, problem = await _gather_steps(proposals)
        progress = await self._runner.run(steps, read_only=observed.read_only)
        if grow and progress.done:
            history.count_attempt()
        if history.offerings and pool.choice and plan and not observed.read_only:
            if grow:
                # The node may take several steps, or have to come from the next offering.
                history.offerings.kept_size = max(history.offerings.kept_size or 0, rollout.size + 1)
            refusals = [each.problem for each in progress.failures if each.step.name == plan.name]
            for refusal in filter(None, (*refusals, None if rollout.current else problem)):
                history.offerings.record_failed_call(pool.choice.asked.offering, refusal)
        return replace(pool, progress=progress, problem=pool.problem or problem)

    def _plan(self, pool: PoolState, *, grow: bool) -> GroupPlan | None:
        plan, current, reservation = pool.rollout.plan, pool.rollout.current, pool.offer.reservation
        if reservation and reservation.ends_at and self._clock.now() >= reservation.ends_at:
            # At a reservation's end the cloud empties the group, and the operator does not refill it.
            return None
        if plan and grow:
            seed = max(plan.sizing.seed, (current.size if current else 0) + 1)
            return replace(plan, sizing=replace(plan.sizing, seed=min(seed, plan.sizing.maximum)))
        return None if pool.rollout.on_demand else plan


def _offering_of(node: Node, rollout: Rollout) -> str | None:
    """Return the name that the node's offering has now. A node that is being replaced keeps its label."""
    plans = (each.plan for each in (rollout, *rollout.kept) if each.plan)
    return next((plan.labels.get(OFFERING) for plan in plans if plan.name == node.group), node.offering)


def _draining(pool: PoolState, retirement: Retirement | None) -> str | None:
    """Return the name of the node, or of the shrinking group, whose retirement has begun."""
    if retirement is None:
        return None
    group = retirement.group
    has_shrunk = group.size < sum(node.group == group.name for node in pool.nodes or ())
    return next((node.name for node in retirement.nodes if node.drain), group.name if has_shrunk else None)


async def _removal(
    cloud: Infrastructure, retirement: Retirement, *, is_current: bool, named: bool
) -> Step | None:
    """Return the step that ends one of the retiring nodes, if it is time for one."""
    group, remaining = retirement.group, retirement.remaining
    if retirement.cloud_chooses and not is_current:
        return await cloud.resize_step(group, Sizing(remaining, remaining, autoscaled=False))
    if not (named and group.can_shrink and group.size > remaining):
        return None
    step = None
    for node in retirement.drained:
        # A node whose machine is already ending has a step that cannot be run.
        if (step := await cloud.remove_node(group, node.raw)).run:
            break
    return step


async def _held_taints(observed: ObservedState, goal: PoolGoal, nodes: Sequence[Node]) -> HeldTaints | None:
    taints = new_evicting_taints(goal, nodes)
    if not (taints and nodes and observed.connection) or is_forced(observed.cluster):
        return None
    try:
        return hold_taints(taints, nodes, await observed.connection.pods.list())
    except KubeError:
        return HeldTaints(tuple(taints), pods=())


def _unless_transient(problem: Problem | None) -> Problem | None:
    return problem if problem and problem.remedy is not Remedy.WAIT else None


async def _gather_steps(proposals: Sequence[Awaitable[Step | None]]) -> tuple[list[Step], Problem | None]:
    """Return the steps that could be worked out, and what kept any other from being."""
    steps, problem = [], None
    for result in await asyncio.gather(*proposals, return_exceptions=True):
        if isinstance(result, CloudError):
            problem = problem or _unless_transient(result.problem)
        elif isinstance(result, BaseException):
            raise result
        elif result:
            steps.append(result)
    return steps, problem
