"""A seeded week of shortages, Spot losses and daily load. Run as `python -m tests.bench.week [SEED]`.

The autoscaler's, the scheduler's and the pools' decisions are the operator's own functions, called once a
minute. Hindsight knows the week beforehand: it serves every replica on the cheapest GPU that could be had
in that minute, pays for no boot, load or idle GPU, and has bought on-demand nodes ahead of any shortage.
"""

import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count

from inference_operator.api.base import ObjectMeta
from inference_operator.api.model_deployment import Autoscaling
from inference_operator.api.model_replica import ModelReplica, NodeDisruption
from inference_operator.controllers.autoscaler.decision import Load, Scaler
from inference_operator.scheduling.decision import FleetView, Timeouts
from inference_operator.scheduling.disruption import Budget, Cause
from inference_operator.scheduling.ledger import Ledger, placed_of
from inference_operator.scheduling.prices import Offering
from inference_operator.scheduling.savings import Freedom, add_saving, mover_of
from inference_operator.scheduling.scheduler import schedule
from tests.bench.week_cloud import BOOT, DAY, HOUR, SETTINGS, WEEK, CloudPool, PoolSpec, at, shortages
from tests.support.models import member, memory
from tests.unit.scheduling.simulation import UNREACHABLE, cluster_of, goal

SEED = 1
LOAD_MINUTES = 4
TARGET_SERVED, TARGET_COST = 0.99, 1.15
POOLS = (
    PoolSpec("eks", "l4", 1, 22, 12, ("0.40", "0.80", "0.98")),
    PoolSpec("eks", "h100", 8, 79, 2, ("25.00", "55.04")),
    PoolSpec("gke", "l4", 1, 22, 12, ("0.34", "0.85")),
    PoolSpec("nebius", "h100", 1, 79, 10, ("1.25", "2.95")),
)
_POLICY = Autoscaling(max_replicas=100)
_STAY = timedelta(seconds=SETTINGS.refusal_seconds)


@dataclass(frozen=True)
class Model:
    """Each of its replicas needs one GPU."""

    name: str
    gibibytes: int
    at_night: float
    at_noon: float
    has_service: bool = True


MODELS = (Model("large", 70, 2, 6), Model("chat", 20, 3, 10), Model("code", 20, 1, 4, has_service=False))


@dataclass
class Totals:
    replica_hours: float = 0
    dollars: float = 0
    moves: int = 0
    # Dollars by what each GPU was doing, and the replica-hours that were not served by their cause.
    spent: Counter = field(default_factory=Counter)
    lost: Counter = field(default_factory=Counter)


def daily_load(seed) -> dict[Model, list[float]]:
    """Return how many replicas' worth of requests each model has in each minute."""
    chance, result = random.Random(seed), {}
    for model in MODELS:
        peaks = [(model.at_noon - model.at_night) * chance.uniform(0.6, 1.1) for _ in range(WEEK // DAY)]
        curve = (peaks[now // DAY] * math.sin(math.pi * now / DAY) ** 2 for now in range(WEEK))
        result[model] = [model.at_night - 0.5 + rise for rise in curve]
    return result


def hindsight(load, sold_out) -> Totals:
    totals = Totals()
    for now in range(WEEK):
        price = {spec: float(spec.prices[now in sold_out[spec, 0]]) / spec.gpus for spec in POOLS}
        free = {spec: spec.maximum * spec.gpus for spec in POOLS}
        # The models that fit fewest pools come first, and every L4 is cheaper than any H100.
        for model in MODELS:
            needed = math.ceil(load[model][now])
            for spec in sorted((each for each in POOLS if each.gibibytes >= model.gibibytes), key=price.get):
                taken = min(needed, free[spec])
                needed, free[spec] = needed - taken, free[spec] - taken
                totals.replica_hours += taken / HOUR
                totals.dollars += taken * price[spec] / HOUR
    return totals


class Week:
    """One run of the fleet. It stands in for the deployment and replica controllers."""

    def __init__(self, load, sold_out, seed, *, adaptive: bool):
        self._load, self._adaptive = load, adaptive
        chance = random.Random(seed)
        self._pools = {
            (spec.cluster, spec.name): CloudPool(spec, sold_out, chance, fallbacks=adaptive) for spec in POOLS
        }
        self._goals = {each: goal(1, member(1, memory(f"{each.gibibytes}Gi"))) for each in MODELS}
        self._scalers = {each: Scaler(_POLICY) for each in MODELS}
        self._replicas, self._avoided_nodes, self._bound_at, self._movers = {}, {}, {}, {}
        # For how many minutes each replica has been stranded, and has waited for a node.
        self._stranded, self._waited = Counter(), Counter()
        self._serial = count()
        self._totals = Totals()

    def run(self) -> Totals:
        for now in range(WEEK):
            self._run_pools(now)
            clusters = {
                name: cluster_of(
                    name, *(pool.status(now) for key, pool in self._pools.items() if key[0] == name)
                )
                for name in dict.fromkeys(spec.cluster for spec in POOLS)
            }
            for model in MODELS:
                self._reconcile(model, clusters, now)
                self._book_hours(model, now)
        return self._totals

    def _book_hours(self, model, now):
        needed, before = (
            math.ceil(self._load[model][max(0, when)]) for when in (now, now - BOOT - LOAD_MINUTES - 1)
        )
        serving = min(needed, len({each.index for each in self._of(model.name) if each.ready}))
        new = min(needed - serving, max(0, needed - before))
        self._totals.replica_hours += serving / HOUR
        self._totals.lost["after a rise in load"] += new / HOUR
        self._totals.lost["after a loss of nodes"] += (needed - serving - new) / HOUR

    def _book_cost(self, pool, node, now):
        cost, gpus = float(pool.prices[node.offering]) / HOUR, pool.spec.gpus
        serving = sum(self._replicas[key].ready for key in node.replicas)
        state = "on a part-used node" if node.replicas else "on an empty node"
        unused = "booting" if now < node.launched + BOOT else f"idle {state}"
        self._totals.dollars += cost
        for name, number in (
            ("serving", serving),
            ("loading", len(node.replicas) - serving),
            (unused, gpus - len(node.replicas)),
        ):
            self._totals.spent[name] += cost * number / gpus

    def _reconcile(self, model, clusters, now):
        load = Load(self._load[model][now] * _POLICY.target_concurrency, active=True)
        wanted = self._scalers[model].decide(self._goals[model].budget.replicas, load, now * 60)
        aim = self._goals[model] = replace(self._goals[model], budget=Budget(wanted))
        own, key = self._of(model.name), ("team", model.name)
        routed = {each.name for each in MODELS if each.has_service}
        view = FleetView(
            clusters,
            Ledger(lambda name: [each for each in self._replicas.values() if each.cluster == name], key),
            self._spare,
            portable={
                each.key for each in self._replicas.values() if each.ready and each.deployment in routed
            },
        )
        patience = (SETTINGS.join_seconds + SETTINGS.devices_seconds) / 60
        overdue = {each.key for each in own if self._waited[each.key] >= patience}
        stranded = {each.key for each in own if self._stranded[each.key]}
        decision = schedule(
            aim, own, view, Timeouts(at(now), UNREACHABLE, stranded=stranded, overdue=overdue)
        )
        self._movers[key] = mover_of(aim, own, decision)
        if self._adaptive and now % 2 == 0:
            add_saving(decision, own, view, Freedom(self._movers.get, at(now) - _STAY))
        for timer, running in ((self._stranded, decision.stranded), (self._waited, decision.unschedulable)):
            for each in own:
                timer[each.key] = timer[each.key] + 1 if each.key in running else 0
        for index in decision.create:
            self._create(model, decision, index, clusters, now)
        for gone in decision.delete:
            self._update(gone, deleting=True, ready=False, ready_since=None)
        self._totals.moves += len(decision.savings)

    def _create(self, model, decision, index, clusters, now):
        aim, placement = self._goals[model], decision.create[index]
        name = f"{model.name}-{next(self._serial)}"
        metadata = ObjectMeta(name=name, namespace="team", creation_timestamp=at(now).isoformat())
        spec = aim.demand.replica_spec(clusters[placement.cluster], placement.pools)
        placement.limit(spec)
        placed = replace(
            placed_of(ModelReplica(metadata=metadata, spec=spec)),
            deployment=model.name,
            index=index,
            revision=aim.revision,
            predecessor=decision.predecessors.get(index),
            saving=decision.savings.get(index),
            preflight_passed=True,
            movable=True,
        )
        self._replicas[placed.key], self._avoided_nodes[placed.key] = (
            placed,
            placement.avoid_nodes.get(placement.pools["main"], ()),
        )

    def _run_pools(self, now):
        self._replicas = {key: each for key, each in self._replicas.items() if not each.deleting}
        for place, pool in self._pools.items():
            for node in pool.nodes:
                node.replicas &= self._replicas.keys()
            here = [each for each in self._replicas.values() if (each.cluster, each.gangs[0].pool) == place]
            pending = [each.gangs[0] for each in here if not (each.nodes or self._bind(each, pool, now))]
            for key in (key for node in pool.step(now, pending) for key in node.replicas):
                self._update(key, nodes=(), disruptions=(), ready=False, ready_since=None)
            for node in pool.nodes:
                for key in node.replicas:
                    self._report(key, node, now)
                self._book_cost(pool, node, now)

    def _bind(self, replica, pool, now) -> bool:
        fitting = [
            node
            for node in pool.nodes
            if node.is_usable(now)
            and len(node.replicas) < pool.spec.gpus
            and node.name not in self._avoided_nodes[replica.key]
            and replica.gangs[0].accepts(Offering(pool.label(node.offering)))
        ]
        if node := max(fitting, key=lambda each: len(each.replicas), default=None):
            node.replicas.add(replica.key)
            self._bound_at[replica.key] = now
        self._update(replica.key, nodes=(node.name,) if node else (), unschedulable=node is None)
        return node is not None

    def _report(self, key, node, now):
        if now == self._bound_at[key] + LOAD_MINUTES:
            self._update(key, ready=True, ready_since=at(now))
        if node.leaving:
            reason = "Draining" if node.reclaimed_at is None else "Interrupted"
            self._update(key, disruptions=(NodeDisruption(node=node.name, reason=reason),))

    def _spare(self, key):
        aim = next(aim for model, aim in self._goals.items() if model.name == key[1])
        return aim.budget.spare(self._of(key[1]), Cause.DRAIN)

    def _of(self, name):
        return [each for each in self._replicas.values() if each.deployment == name]

    def _update(self, key, **fields):
        self._replicas[key] = replace(self._replicas[key], **fields)


def main(seed: int = SEED) -> None:
    load, sold_out = daily_load(seed), shortages(POOLS, seed)
    best = hindsight(load, sold_out)
    plain, full = (Week(load, sold_out, seed, adaptive=each).run() for each in (False, True))
    print(f"A week with seed {seed}:")
    for name, totals in (("hindsight", best), ("no fallbacks or moves", plain), ("the operator", full)):
        hours = f"{totals.replica_hours:,.0f} replica-hours ({totals.replica_hours / best.replica_hours:.1%})"
        cost = f"${totals.dollars:,.0f} ({totals.dollars / best.dollars:.2f} times)"
        print(f"  {name}: {hours} for {cost}, with {totals.moves} moves to save money")
    for name, dollars in full.spent.most_common():
        print(f"    GPUs that are {name}: {dollars / best.dollars:.2f} times")
    for name, hours in full.lost.most_common():
        print(f"    Not served {name}: {hours / best.replica_hours:.1%}")
    served = full.replica_hours >= TARGET_SERVED * best.replica_hours
    thrifty = full.dollars <= TARGET_COST * best.dollars
    print(f"  Target of {TARGET_SERVED:.0%} of the hours: {'met' if served else 'MISSED'}")
    print(f"  Target of {TARGET_COST} times the cost: {'met' if thrifty else 'MISSED'}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
