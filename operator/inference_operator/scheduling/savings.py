"""Moves that save money: back from a dearer place, and off a half-empty node.

Both are one question. If every replica on this node were placed afresh, could the node go, and would what
is bought for them cost much less? Each deployment asks it of its own nodes and moves its own replicas. Once
one has gone, the answer is only better for the others, so they need no agreement.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import islice

from inference_operator.api.model_replica import AVOIDED_NODES_LIMIT
from inference_operator.scheduling.capacity import PLENTY, FreeCapacity
from inference_operator.scheduling.clusters import ClusterInfo, Pool
from inference_operator.scheduling.decision import Decision, FleetView, Goal
from inference_operator.scheduling.disruption import Cause
from inference_operator.scheduling.ledger import Key, Ledger, Placed
from inference_operator.scheduling.placement import Constraints, Placement, Placer
from inference_operator.scheduling.prices import FREE, UNKNOWN, Offerings, dollars, is_real_saving, per_hour
from inference_operator.scheduling.turns import set_aside

# How many kinds of node one look tries. Each try counts the whole fleet again.
_TRIES = 8


@dataclass(frozen=True)
class Mover:
    """A deployment that is at rest, so that its replicas may be moved."""

    constraints: Constraints
    # The cluster of each of its replicas, by index.
    clusters: Mapping[int, str]
    # The replicas whose successors exist already.
    leaving: Collection[Key] = ()


@dataclass(frozen=True)
class Freedom:
    """Which of the fleet's replicas may be moved to save money."""

    mover: Callable[[Key], Mover | None]
    # A replica stays unless it has served since before this, so that no model loads again and again.
    settled_before: datetime


@dataclass(frozen=True)
class _Saving:
    """Where the replicas go whose nodes can then be given up."""

    moves: Sequence[tuple[Placed, Placement]]
    message: str


def mover_of(goal: Goal, replicas: Sequence[Placed], decision: Decision) -> Mover | None:
    """Return the deployment as a Mover, unless it is rolling out or moving for another reason."""
    live = [each for each in replicas if not each.deleting]
    changing = any(each.revision != goal.revision for each in live)
    disrupted = any(each.cause is not Cause.SAVING for each in decision.disruptions.values())
    if goal.constraints is None or changing or disrupted:
        return None
    leaving = {each.predecessor for each in live if each.predecessor}
    staying = {each.index: each.cluster for each in live if each.key not in leaving}
    return Mover(goal.constraints, staying, leaving)


def add_saving(decision: Decision, replicas: Sequence[Placed], fleet: FleetView, freedom: Freedom) -> None:
    """Add the successors of one saving to a deployment's decision, if that changes nothing else."""
    if decision.create or decision.delete or not (saving := _Finder(fleet, freedom).find(replicas)):
        return
    own = {each.key for each in replicas}
    for replica, placement in saving.moves:
        if replica.key in own and (fleet.allowance is None or fleet.allowance.take_spare(replica)):
            decision.create[replica.index] = placement
            decision.predecessors[replica.index] = replica.key
            decision.savings[replica.index] = saving.message


class _Finder:
    """Looks for a saving among the nodes of one deployment's replicas."""

    def __init__(self, fleet: FleetView, freedom: Freedom) -> None:
        self._clusters = fleet.clusters
        self._ledger = fleet.ledger
        self._line = fleet.line
        self._portable = fleet.portable
        self._freedom = freedom

    def find(self, replicas: Iterable[Placed]) -> _Saving | None:
        """Return a saving that moves some of these replicas. The most wasteful nodes are tried first."""
        kinds: dict[object, list[Placed]] = {}
        for replica in replicas:
            if self._may_move(replica) and not self._is_leaving(replica) and (group := self._group(replica)):
                kind = (replica.cluster, *sorted((each.owner, each.gangs[0].pool) for each in group))
                kinds.setdefault(kind, group)
        groups = sorted(kinds.values(), key=self._price_of_a_device, reverse=True)
        return next(filter(None, map(self._try, islice(groups, _TRIES))), None)

    def _may_move(self, replica: Placed) -> bool:
        cluster = self._clusters.get(replica.cluster)
        return (
            replica.movable
            and replica.has_nodes
            and not replica.disruptions
            and replica.ready_since is not None
            and replica.ready_since <= self._freedom.settled_before
            and self._freedom.mover(replica.owner) is not None
            and cluster is not None
            and cluster.writable
            and not cluster.stale
            and all(_can_shrink(cluster.pools.get(gang.pool)) for gang in replica.gangs)
        )

    def _group(self, first: Placed) -> list[Placed] | None:
        """Return the replicas that share nodes with this one, or with those, unless one has to stay."""
        neighbours = self._ledger.replicas_on(first.cluster)
        # Until such a successor has its node, that node would look as if it could be emptied in turn.
        if any(each.saving and not each.has_nodes and not each.deleting for each in neighbours):
            return None
        group, nodes = [first], set(first.nodes)
        while joining := [
            each for each in neighbours if each not in group and nodes.intersection(each.nodes)
        ]:
            group += joining
            nodes.update(node for each in joining for node in each.nodes)
        movable = all(self._is_leaving(each) or self._may_move(each) for each in group)
        return group if movable and len(nodes) <= AVOIDED_NODES_LIMIT else None

    def _is_leaving(self, replica: Placed) -> bool:
        mover = self._freedom.mover(replica.owner)
        return replica.deleting or (mover is not None and replica.key in mover.leaving)

    def _price_of_a_device(self, group: list[Placed]) -> Decimal:
        devices = sum(
            each.count for replica in group for *_, pod in replica.bound_pods() for each in pod.devices
        )
        pools = self._clusters[group[0].cluster].pools
        price = sum(dollars(count, _least_price(pools.get(name))) for name, count in _nodes(group).items())
        return Decimal(price) / max(devices, 1)

    def _try(self, group: list[Placed]) -> _Saving | None:
        """Place the group afresh in a fleet that lacks its nodes, and compare the cost."""
        home, freed = self._clusters[group[0].cluster], _nodes(group)
        clusters = {**self._clusters, home.name: _without_nodes(home, freed)}
        ledger = self._ledger.excluding({each.key for each in group})
        set_aside([*self._line.ahead, *self._line.behind], clusters.values(), ledger)
        free = ledger.usage(clusters[home.name]).free
        if not freed.keys() <= free.keys():
            return None
        saved = FREE
        for name, count in freed.items():
            pool = home.pools[name]
            saved += dollars(_beyond_floor(pool, free[name].in_use + count, count), _least_price(pool))
        if saved == FREE:
            return None

        moves: list[tuple[Placed, Placement]] = []
        nodes, cost = sorted({node for each in group for node in each.nodes}), FREE
        for replica in (each for each in group if not self._is_leaving(each)):
            if (placement := self._place(replica, moves, clusters, ledger)) is None:
                return None
            cluster = clusters[placement.cluster]
            for name, opened in placement.opened.items():
                pool, price = cluster.pools[name], placement.machines[name].node_price
                if cluster.name == home.name and name in freed:
                    # A pool returns to a cheaper offering by itself.
                    price = max(price, _least_price(pool))
                cost += dollars(_beyond_floor(pool, ledger.usage(cluster).free[name].in_use, opened), price)
            if not is_real_saving(saved, cost):
                return None
            avoided = dict.fromkeys(freed, nodes) if cluster.name == home.name else {}
            moves.append((replica, replace(_at_these_prices(placement, cluster), avoid_nodes=avoided)))
        amount = "" if saved == UNKNOWN else f", which saves {per_hour(saved - cost)}"
        return _Saving(moves, f"node {', '.join(nodes)} of cluster {home.name} can then go{amount}")

    def _place(
        self,
        replica: Placed,
        moves: Sequence[tuple[Placed, Placement]],
        clusters: Mapping[str, ClusterInfo],
        ledger: Ledger,
    ) -> Placement | None:
        mover = self._freedom.mover(replica.owner)
        assert mover is not None
        moved = {each.index: to.cluster for each, to in moves if each.owner == replica.owner}
        spread = (name for index, name in {**mover.clusters, **moved}.items() if index != replica.index)
        allowed = clusters.values() if replica.key in self._portable else [clusters[replica.cluster]]
        own = clusters[replica.cluster].pools[replica.gangs[0].pool]
        dearer = {(each.name, pool) for each in allowed for pool in dearer_pools(each, own, ledger)}
        constraints = replace(mover.constraints, avoided={*mover.constraints.avoided, *dearer})
        return Placer(constraints, allowed, ledger, spread=spread, warm=[replica.cluster]).place()


def missed_bargains(
    placements: Mapping[int, Placement], constraints: Constraints, fleet: FleetView
) -> dict[int, str]:
    """Return a message for each placement that is much dearer than one which a shortage rules out."""
    priced = {index: each for index, each in placements.items() if each.price != UNKNOWN}
    if not priced:
        return {}
    ideal = {name: _without_shortage(cluster) for name, cluster in fleet.clusters.items()}
    best = Placer(replace(constraints, avoided=()), ideal.values(), Ledger(lambda _: ())).place()
    if best is None or best.price == UNKNOWN:
        return {}
    cluster = fleet.clusters[best.cluster]
    pools = {name: cluster.pools[name] for name in best.machines}
    if Placer(
        replace(constraints, max_price=best.price), [replace(cluster, pools=pools)], fleet.ledger
    ).has_room():
        return {}
    reason = next((f" ({pool.reason})" for pool in pools.values() if pool.reason), "")
    cheaper = (
        f"Pool {', '.join(pools)} of cluster {cluster.name} has no room{reason} at {per_hour(best.price)}"
    )
    return {
        index: f"its machines cost {per_hour(each.price)}. {cheaper}"
        for index, each in priced.items()
        if is_real_saving(each.price, best.price)
    }


def dearer_offering(replica: Placed, cluster: ClusterInfo) -> str | None:
    """Return a message if the node that a replica waits for is to come from a much dearer fallback."""
    for gang in replica.gangs if replica.unschedulable else ():
        offerings = cluster.pools[gang.pool].offerings
        if (asked := offerings.next) and asked.price != UNKNOWN and gang.accepts(asked):
            first = offerings.entries[0]
            if is_real_saving(asked.price, first.price):
                return (
                    f"pool {gang.pool} of cluster {cluster.name} gets no node at {per_hour(first.price)},"
                    f" and asks for one at {per_hour(asked.price)}"
                )
    return None


def dearer_pools(cluster: ClusterInfo, own: Pool, ledger: Ledger) -> set[str]:
    """Return the cluster's pools in which a replica from its own pool would keep a dearer node running."""
    free = ledger.usage(cluster).free
    return {name for name, pool in cluster.pools.items() if _outclasses(pool, own, free.get(name))}


def _can_shrink(pool: Pool | None) -> bool:
    """Return whether a node that the models leave would go. Other workloads may be on any of them."""
    return pool is not None and pool.nodes is not None and pool.usable > pool.floor and not pool.foreign_gpus


def _outclasses(pool: Pool, own: Pool, free: FreeCapacity | None) -> bool:
    """Return whether a pool's nodes could go, and cost more than `own`'s both in total and per GPU."""
    # A node that another replica waits for has free GPUs too, before it is usable or even launched.
    nodes = max(pool.usable, free.in_use if free else 0)
    has_unreserved = any(not each.reserved for each in pool.offerings.running)
    price = _least_price(pool) if has_unreserved else pool.offerings.node_price(buying=True)
    own_price = _least_price(own)
    if price == UNKNOWN or price <= own_price or nodes <= pool.floor:
        return False
    return price / max(pool.machine.size[0], 1) > own_price / max(own.machine.size[0], 1)


def _beyond_floor(pool: Pool, in_use: int, last: int) -> int:
    """Return how many of the last of the nodes in use would not be paid for if they were empty."""
    return min(last, max(0, in_use - pool.floor))


def _least_price(pool: Pool | None) -> Decimal:
    """Return the least that a node of the pool costs, since status does not say which offering has which."""
    running = pool.offerings.running if pool else ()
    return min((each.price for each in running if not each.reserved), default=UNKNOWN)


def _nodes(group: Iterable[Placed]) -> Counter[str]:
    """Return how many nodes of each pool the replicas are on."""
    return Counter(
        pool for pool, _ in {(pool, node) for each in group for pool, node, _ in each.bound_pods()}
    )


def _without_nodes(cluster: ClusterInfo, nodes: Mapping[str, int]) -> ClusterInfo:
    smaller = {
        name: replace(pool, nodes=max(0, pool.nodes - nodes[name]), usable=max(0, pool.usable - nodes[name]))
        for name, pool in cluster.pools.items()
        if name in nodes and pool.nodes is not None
    }
    return replace(cluster, pools={**cluster.pools, **smaller})


def _without_shortage(cluster: ClusterInfo) -> ClusterInfo:
    """Return the cluster as if it were empty, and every pool could have any number of its first choice."""
    pools = {
        name: replace(
            pool,
            nodes=PLENTY,
            usable=0,
            foreign_gpus=0,
            offerings=Offerings(tuple(replace(each, open=True, nodes=0) for each in pool.offerings.entries)),
        )
        for name, pool in cluster.pools.items()
    }
    return replace(cluster, pools=pools)


def _at_these_prices(placement: Placement, cluster: ClusterInfo) -> Placement:
    """Keep the successor off dearer offerings. If the cheap one is refused, the move is given up."""
    allowed = dict(placement.offerings)
    for name, machines in placement.machines.items():
        offerings = cluster.pools[name].offerings
        if len(offerings.entries) > 1:
            # The pool returns to a reservation when that opens, and must not be held back by this replica.
            reserved = (each for each in offerings.entries if each.reserved)
            cheap = list(
                dict.fromkeys(each.name for each in (*reserved, *offerings.up_to(machines.node_price)))
            )
            allowed[name] = [each for each in cheap if each in allowed.get(name, cheap)]
    return replace(placement, offerings=allowed)
