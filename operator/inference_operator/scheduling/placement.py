"""Choosing a cluster and pools for one more replica.

Among the clusters with room, the choice goes in this order: the fewest replicas of this deployment, no
PreferNoSchedule taint, the least to pay for new nodes, the fewest of them, one that has the model already,
the cheapest machines, the smallest.
Candidates wait in a heap, and only the chosen cluster is looked at again, so placing is linear in replicas
plus pools.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from inference_operator.api.model_deployment import Engine
from inference_operator.api.model_replica import ModelReplicaSpec
from inference_operator.scheduling.capacity import FreeCapacity
from inference_operator.scheduling.clusters import ClusterInfo, Pool
from inference_operator.scheduling.demand import Demand, Fit
from inference_operator.scheduling.ledger import Ledger
from inference_operator.scheduling.prices import FREE, UNKNOWN, Machines, dollars, per_hour, total, within_cap

_NAMED_CLUSTERS = 8
# To spread replicas over clusters, nodes are bought at up to this many times the price of the cheapest place.
SPREAD_PREMIUM = 2


@dataclass(frozen=True)
class CacheLocations:
    """Which clusters the deployment's ModelCache selects, and on which its volume is complete."""

    labels: Mapping[str, str]
    staged: frozenset[str] = frozenset()
    # The cache has moved on to another volume, so this one is filled on no further cluster.
    superseded: bool = False


@dataclass(frozen=True)
class Constraints:
    """Everything that limits where a deployment's new replicas may go."""

    demand: Demand
    cache: CacheLocations | None = None
    # The clusters and pools on which one of its replicas has recently waited for nodes in vain.
    avoided: Collection[tuple[str, str]] = ()
    max_price: Decimal | None = None


@dataclass(frozen=True)
class Placement:
    """A cluster, and the pool of each engine."""

    cluster: str
    pools: Mapping[str, str]
    # By pool: the machines that the replica needs, and how many empty or new nodes it takes.
    machines: Mapping[str, Machines] = field(default_factory=dict, compare=False)
    opened: Mapping[str, int] = field(default_factory=dict, compare=False)
    # The offerings that its pods may run on, for each pool in which they are limited, and nodes to stay off.
    offerings: Mapping[str, list[str]] = field(default_factory=dict)
    avoid_nodes: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def price(self) -> Decimal:
        """What the replica's machines cost."""
        return total(self.machines.values())

    def limit(self, spec: ModelReplicaSpec) -> None:
        """Write into a new replica's spec which nodes of its pools it has to stay off."""
        for member in (member for engine in spec.engines for member in engine.members):
            member.offerings = self.offerings.get(member.node_pool_name)
            member.avoid_nodes = self.avoid_nodes.get(member.node_pool_name)


@dataclass(frozen=True)
class Rejection:
    """Why a cluster cannot take another replica."""

    message: str
    # Nothing changes it but an edit of the deployment or of the cluster.
    permanent: bool = False


class _Share(NamedTuple):
    """What a replica takes of one pool."""

    pool: Pool
    # What the pool has left then, and what it would have left if it were unlimited and held nothing else.
    left: FreeCapacity
    alone: FreeCapacity
    bought: int
    machines: Machines

    @property
    def entry(self) -> "dict[str, _Share]":
        return {self.pool.name: self}


class _Rank(NamedTuple):
    """Orders choices of pools, the best first."""

    discouraged: bool
    # What the nodes cost that have to be bought, and what all its machines cost.
    cost: Decimal
    bought: int
    price: Decimal
    size: tuple[int, int]

    def undercuts(self, other: "_Rank") -> bool:
        """Return whether these machines are cheaper than the other's, and no more discouraged."""
        return self.price < other.price and self.discouraged <= other.discouraged


@dataclass(order=True)
class _Candidate:
    order: tuple[object, ...]
    rank: _Rank = field(compare=False)
    cluster: ClusterInfo = field(compare=False)
    pools: dict[str, str] = field(compare=False)
    shares: dict[str, _Share] = field(compare=False)


class Placer:
    """Places replicas of one deployment one after another, and books each in the ledger."""

    def __init__(
        self,
        constraints: Constraints,
        clusters: Iterable[ClusterInfo],
        ledger: Ledger,
        *,
        spread: Iterable[str] = (),
        warm: Collection[str] = (),
    ) -> None:
        """`spread` has the cluster of each replica that stays. `warm` clusters win a tie."""
        self._constraints = constraints
        self._demand = constraints.demand
        self._ledger = ledger
        self._spread = Counter(spread)
        self._warm = {*warm, *(constraints.cache.staged if constraints.cache else ())}
        # The clusters to evaluate before the next choice, and the latest candidate of each of the others.
        self._unevaluated = {cluster.name: cluster for cluster in clusters}
        self._latest: dict[str, _Candidate | Rejection] = {}
        self._heap: list[_Candidate] = []
        self._by_price: list[tuple[bool, Decimal, _Candidate]] = []
        self._too_dear: list[tuple[Decimal, _Candidate]] = []

    @property
    def rejections(self) -> dict[str, Rejection]:
        """Why each cluster was passed over. It is complete once `place` has returned None."""
        return {name: result for name, result in self._latest.items() if isinstance(result, Rejection)}

    def place(self) -> Placement | None:
        """Book the best place in the fleet, if there is one."""
        return self._book(heapq.heappop(self._heap)) if self.has_room() else None

    def has_room(self) -> bool:
        """Return whether `place` would find a place."""
        while self._unevaluated:
            name, cluster = self._unevaluated.popitem()
            result = self._latest[name] = self._evaluate(cluster, needs_ready=True)
            if isinstance(result, _Candidate):
                heapq.heappush(self._heap, result)
                heapq.heappush(self._by_price, (result.rank.discouraged, result.rank.price, result))
        while self._by_price and not self._is_latest(self._by_price[0][2]):
            heapq.heappop(self._by_price)
        if not self._by_price:
            return False
        self._skip_dear_clusters(SPREAD_PREMIUM * self._by_price[0][1])
        return True

    def _skip_dear_clusters(self, ceiling: Decimal) -> None:
        """Bring the best candidate to the top of the heap, of those that buy for no more than the ceiling."""
        while self._too_dear and self._too_dear[0][0] <= ceiling:
            heapq.heappush(self._heap, heapq.heappop(self._too_dear)[1])
        while not self._is_latest(best := self._heap[0]) or ceiling < best.rank.cost < UNKNOWN:
            heapq.heappop(self._heap)
            if self._is_latest(best):
                heapq.heappush(self._too_dear, (best.rank.cost, best))

    def _is_latest(self, candidate: _Candidate) -> bool:
        return candidate is self._latest[candidate.cluster.name]

    def reconsider(self) -> None:
        """Look again at every cluster that had room, because others have booked some in the ledger."""
        candidates = (each for each in self._latest.values() if isinstance(each, _Candidate))
        self._unevaluated |= {each.cluster.name: each.cluster for each in candidates}

    def place_on(self, cluster: ClusterInfo, *, last_resort: Collection[str] = ()) -> Placement | None:
        """Book a place for a successor on its predecessor's cluster, if there is one.

        The cluster need not be Ready: it is not while its only node is cordoned, and it takes the successor's
        pod to bring another. The pools in `last_resort` are used only if no cheaper one will do.
        """
        result = self._evaluate(cluster, needs_ready=False)
        if not isinstance(result, _Candidate):
            return None
        if not result.shares.keys().isdisjoint(last_resort):
            others = {name: pool for name, pool in cluster.pools.items() if name not in last_resort}
            other = self._choose_pools(replace(cluster, pools=others))
            if isinstance(other, _Candidate) and other.rank.undercuts(result.rank):
                result = replace(other, cluster=cluster)
        return self._book(result)

    def is_too_dear(self, cluster: ClusterInfo) -> bool:
        """Return whether a replica would need far dearer new nodes on this cluster than it does elsewhere."""
        result = self._evaluate(cluster, needs_ready=False)
        if not (isinstance(result, _Candidate) and FREE < result.rank.cost < UNKNOWN and self.has_room()):
            return False
        return result.rank.cost > SPREAD_PREMIUM * self._by_price[0][1]

    def _book(self, candidate: _Candidate) -> Placement:
        cluster, shares, cap = candidate.cluster, candidate.shares, self._constraints.max_price
        free = self._ledger.usage(cluster).free
        opened = {name: share.left.in_use - free[name].in_use for name, share in shares.items()}
        free.update({name: share.left for name, share in shares.items()})
        self._spread[cluster.name] += 1
        self._unevaluated[cluster.name] = cluster
        machines = {name: share.machines for name, share in shares.items()}
        offerings = {name: share.pool.offerings for name, share in shares.items()}
        allowed = {} if cap is None else within_cap(machines, offerings, cap)
        return Placement(cluster.name, candidate.pools, machines, opened, allowed)

    def _evaluate(self, cluster: ClusterInfo, *, needs_ready: bool) -> _Candidate | Rejection:
        return self._filter(cluster, needs_ready=needs_ready) or self._choose_pools(cluster)

    def _filter(self, cluster: ClusterInfo, *, needs_ready: bool) -> Rejection | None:
        template, cache = self._demand.template, self._constraints.cache
        taints = cluster.untolerated(template.tolerations)
        has_gang = any(len(engine.members) > 1 for engine in template.engines)
        if not cluster.selected_by(template.cluster_selector.match_labels):
            return Rejection("clusterSelector does not match", permanent=True)
        if cluster.deleting:
            return Rejection("being deleted", permanent=True)
        if cluster.suspended:
            return Rejection("suspended", permanent=True)
        if taints:
            return Rejection(_not_tolerated(taint.key for taint in taints), permanent=True)
        if not cluster.reachable or (needs_ready and not cluster.ready):
            return Rejection("not Ready")
        if cache and not cluster.selected_by(cache.labels):
            return Rejection("the ModelCache does not select it", permanent=True)
        if cache and not cluster.storage_class:
            return Rejection("no StorageClass for the ModelCache")
        if cache and cache.superseded and cluster.name not in cache.staged:
            return Rejection("the ModelCache's earlier contents are not there", permanent=True)
        if has_gang and not cluster.runs_gangs:
            return Rejection("its lws component, which gangs need, is disabled", permanent=True)
        return None if cluster.pools else Rejection("no pools", permanent=True)

    def _choose_pools(self, cluster: ClusterInfo) -> _Candidate | Rejection:
        free, cap = self._ledger.usage(cluster).free, self._constraints.max_price
        pools: dict[str, str] = {}
        shares: dict[str, _Share] = {}
        for engine in self._most_constrained_first(cluster):
            options = [
                share
                for pool in cluster.pools.values()
                if (share := self._add(engine, cluster, pool, free.get(pool.name), shares.get(pool.name)))
            ]
            affordable = [each for each in options if cap is None or _price(shares | each.entry) <= cap]
            if not affordable:
                return self._explain(
                    engine, cluster, {each.pool.name: _price(shares | each.entry) for each in options}
                )
            best = min(affordable, key=lambda each: (self._rank(shares | each.entry), each.pool.name))
            pools[engine.name] = best.pool.name
            shares |= best.entry
        rank, name = self._rank(shares), cluster.name
        order = (self._spread[name], *rank[:3], name not in self._warm, *rank[3:], name)
        return _Candidate(order, rank, cluster, pools, shares)

    def _rank(self, shares: Mapping[str, _Share]) -> _Rank:
        discouraged, cost, bought, size = False, FREE, 0, (0, 0)
        for share in shares.values():
            discouraged |= bool(share.pool.untolerated(self._demand.template.tolerations))
            cost += dollars(share.bought, share.machines.node_price)
            bought, size = bought + share.bought, max(size, share.pool.machine.size)
        return _Rank(discouraged, cost, bought, _price(shares), size)

    def _most_constrained_first(self, cluster: ClusterInfo) -> list[Engine]:
        """Order the engines so that one that can run anywhere does not take another's only pool."""
        engines, pools = self._demand.template.engines, cluster.pools.values()
        if len(engines) == 1:
            return engines
        return sorted(
            engines,
            key=lambda engine: sum(isinstance(self._fit(engine, cluster, pool), Fit) for pool in pools),
        )

    def _fit(self, engine: Engine, cluster: ClusterInfo, pool: Pool) -> Fit | Rejection:
        """Return how the engine runs in the pool if that has room, or why it may not run there."""
        if pool.nodes is None:
            return Rejection("headroom unknown")
        fit = self._demand.fit(engine.name, pool)
        if isinstance(fit, str):
            # A pool publishes no devices while its class is missing.
            return Rejection(fit, permanent=True) if pool.machine.devices else _no_room(pool)
        if taints := pool.barring(self._demand.template.tolerations):
            return Rejection(_not_tolerated(taint.key for taint in taints), permanent=True)
        if len(engine.members) > 1 and pool.binds_gangs_to_zone and not pool.has_zonal_offerings:
            message = "a gang must stay in one zone, so give the pool and each of its fallbacks one in zones"
            return Rejection(message, permanent=True)
        if (cluster.name, pool.name) in self._constraints.avoided:
            return Rejection("a replica has recently waited there for nodes in vain")
        return fit

    def _add(
        self,
        engine: Engine,
        cluster: ClusterInfo,
        pool: Pool,
        free: FreeCapacity | None,
        share: _Share | None,
    ) -> _Share | None:
        """Return the replica's share of the pool with this engine added, if there is room for it."""
        if free is None or not isinstance(fit := self._fit(engine, cluster, pool), Fit):
            return None
        if (left := _allocate(share.left if share else free, fit, engine.copies)) is None:
            return None
        alone = _allocate(share.alone if share else FreeCapacity.unlimited(pool), fit, engine.copies)
        assert alone is not None
        bought = free.obtainable - left.obtainable
        cap, running_price = self._constraints.max_price, pool.offerings.node_price(buying=False)
        is_too_dear = cap is not None and not bought and dollars(alone.in_use, running_price) > cap
        if is_too_dear and left.obtainable >= alone.in_use:
            # The free GPUs may be on an offering that the replica cannot afford, so it gets nodes of its own.
            bought, left = alone.in_use, replace(left, obtainable=left.obtainable - alone.in_use)
        machines = Machines(alone.in_use, pool.offerings.node_price(buying=bought > 0))
        return _Share(pool, left, alone, bought, machines)

    def _explain(self, engine: Engine, cluster: ClusterInfo, too_dear: Mapping[str, Decimal]) -> Rejection:
        by_cause: dict[Rejection, list[str]] = {}
        for pool in cluster.pools.values():
            cause = self._fit(engine, cluster, pool)
            if isinstance(cause, Fit):
                cause = _over_cap(too_dear[pool.name]) if pool.name in too_dear else _no_room(pool)
            by_cause.setdefault(cause, []).append(pool.name)
        message = ", ".join(f"pool {'/'.join(pools)}: {cause.message}" for cause, pools in by_cause.items())
        if len(self._demand.template.engines) > 1:
            message = f"for engine {engine.name}, {message}"
        return Rejection(message, permanent=all(cause.permanent for cause in by_cause))


def explain(rejections: Mapping[str, Rejection]) -> str:
    """Name the clusters by cause. Rare causes come first, since the end of a message may be cut."""
    by_cause: dict[str, list[str]] = {}
    for cluster, rejection in sorted(rejections.items()):
        by_cause.setdefault(rejection.message, []).append(cluster)
    parts = []
    for cause, clusters in sorted(by_cause.items(), key=lambda entry: len(entry[1])):
        more = f" and {len(clusters) - _NAMED_CLUSTERS} more" if len(clusters) > _NAMED_CLUSTERS else ""
        parts.append(f"{', '.join(clusters[:_NAMED_CLUSTERS])}{more}: {cause}")
    return f"{'; '.join(parts)}."


def _allocate(free: FreeCapacity, fit: Fit, copies: int) -> FreeCapacity | None:
    for _ in range(copies):
        if not (left := free.allocate(fit.pods)):
            return None
        free = left
    return free


def _price(shares: Mapping[str, _Share]) -> Decimal:
    return total(share.machines for share in shares.values())


def _over_cap(price: Decimal) -> Rejection:
    if price == UNKNOWN:
        return Rejection("its price is unknown, and maxPricePerHour is set")
    return Rejection(f"{per_hour(price)} is above maxPricePerHour")


def _no_room(pool: Pool) -> Rejection:
    return Rejection(f"no room ({pool.reason})" if pool.reason else "no room")


def _not_tolerated(keys: Iterable[str]) -> str:
    return f"taint {', '.join(keys)} is not tolerated"
