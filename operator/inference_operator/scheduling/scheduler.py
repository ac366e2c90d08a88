"""The fleet scheduler: a pure function from the observed state to the replicas to create and delete.

- What is placed stays, until it is disrupted (see departures.py) or the template changes.
- Nothing is placed beyond a pool's headroom, except a successor that waits for its predecessor's room.
- A replica holds its room until it is gone.
- A successor goes to its predecessor's cluster if it may and there is room, or soon will be.
- A rollout does not go past a successor that is not ready.
- New replicas stay within the namespace's quota (quota.py), and wait their turn for room (turns.py).

A replica and its successor share an index. Such a pair, or a replica alone, is a slot.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import count, islice

from inference_operator.scheduling.clusters import ClusterInfo
from inference_operator.scheduling.decision import Decision, FleetView, Goal, Timeouts
from inference_operator.scheduling.demand import Fit
from inference_operator.scheduling.departures import Departures
from inference_operator.scheduling.disruption import (
    TEMPLATE_EDIT,
    Cause,
    Disruption,
    Successor,
)
from inference_operator.scheduling.ledger import Ledger, Placed, known_price
from inference_operator.scheduling.placement import Constraints, Placement, Placer, Rejection
from inference_operator.scheduling.prices import FREE
from inference_operator.scheduling.savings import dearer_offering, dearer_pools, missed_bargains
from inference_operator.scheduling.turns import set_aside


def schedule(goal: Goal, replicas: Sequence[Placed], fleet: FleetView, timeouts: Timeouts) -> Decision:
    """Decide the next step for one deployment. `replicas` are its own, and the ledger has everyone's."""
    return _Scheduler(goal, replicas, fleet, timeouts).decide()


class _Scheduler:
    def __init__(self, goal: Goal, replicas: Sequence[Placed], fleet: FleetView, timeouts: Timeouts) -> None:
        self._goal = goal
        self._fleet = fleet
        self._timeouts = timeouts
        self._decision = Decision()
        self._disruptions = self._decision.disruptions
        self._departures = Departures(goal, replicas, fleet, timeouts, self._decision)
        self._replicas = self._departures.replicas
        self._room_is_coming: dict[str, bool] = {}

    def decide(self) -> Decision:
        self._departures.find()
        slots = self._scale_down()
        holders = [self._prune(slot) for slot in slots.values()]
        staying = [replica for replica in holders if replica.key not in self._disruptions]
        self._decision.scheduled = len(staying)
        placer = self._placer(self._fleet.clusters.values(), self._fleet.ledger, staying)
        self._replace([replica for replica in holders if replica.key in self._disruptions], placer)
        self._scale_up(slots, placer)
        self._roll(staying, placer)
        self._note_fallbacks(staying)
        return self._decision

    def _note_fallbacks(self, staying: list[Placed]) -> None:
        decision = self._decision
        if constraints := self._goal.constraints:
            decision.fell_back = missed_bargains(decision.create, constraints, self._fleet)
        for replica in (each for each in staying if each.index not in decision.create):
            if why := dearer_offering(replica, self._fleet.clusters[replica.cluster]):
                decision.fell_back[replica.index] = why

    def _scale_down(self) -> dict[int, list[Placed]]:
        """Delete the slots that are worth least, and return the others, each with its best replica first."""
        slots: defaultdict[int, list[Placed]] = defaultdict(list)
        for replica in sorted(self._departures.live, key=self._merit, reverse=True):
            slots[replica.index].append(replica)
        if len(slots) > self._goal.budget.replicas:
            by_worth = sorted(slots, key=lambda index: self._worth(slots[index][0]), reverse=True)
            for index in by_worth[self._goal.budget.replicas :]:
                self._delete(slots.pop(index), "the deployment was scaled down")
        return slots

    def _worth(self, replica: Placed) -> tuple[tuple[bool, ...], Decimal]:
        """Order replicas for scaling down. Of those that are as good, the dearest goes first."""
        *merit, _ = self._merit(replica)
        placed = replica.key not in self._disruptions
        return tuple(merit), -known_price(replica, self._fleet.clusters[replica.cluster]) if placed else FREE

    def _merit(self, replica: Placed) -> tuple[bool, ...]:
        undisrupted = replica.key not in self._disruptions
        is_successor = replica.predecessor in self._replicas
        return (
            replica.ready,
            undisrupted,
            replica.has_nodes,
            replica.unknown,
            self._departures.is_current(replica),
            is_successor,
        )

    def _prune(self, slot: list[Placed]) -> Placed:
        """Delete what the slot no longer needs, and return the replica that now stands for it."""
        candidates = [replica for replica in slot if replica.key not in self._disruptions]
        if self._goal.constraints:
            holder = next(filter(self._departures.is_current, candidates), slot[0])
        else:
            holder = max(candidates, key=lambda replica: replica.created, default=slot[0])
        others = [replica for replica in slot if replica is not holder]
        # One replica is enough to stand in until the holder serves.
        if stand_in := next((each for each in others if self._stands_in(each, holder)), None):
            others.remove(stand_in)
        self._delete(others, f"{holder.key[1]} has taken its place")
        return holder

    def _stands_in(self, replica: Placed, holder: Placed) -> bool:
        disruption = self._disruptions.get(replica.key, TEMPLATE_EDIT)
        only_saves = disruption.cause is Cause.SAVING and holder.predecessor == replica.key
        if only_saves and not self._departures.takes_over(holder, replica):
            successor = Successor.STARTING
        elif holder.ready:
            recent = holder.ready_since and self._timeouts.now - holder.ready_since < self._timeouts.handover
            if recent and replica.ready and replica.cluster != holder.cluster and not disruption.forced:
                self._decision.retiring.add(replica.key)
                return True
            successor = Successor.SERVING
        elif holder.preflight_passed and self._departures.making_way.get(holder.key) is replica:
            successor = Successor.NEEDS_ROOM
        else:
            successor = Successor.STARTING
        return not self._departures.may_remove(replica, disruption, successor)

    def _replace(self, leaving: list[Placed], placer: Placer | None) -> None:
        for replica in leaving:
            disruption = self._disruptions[replica.key]
            allowed = self._within_quota(replica, disruption)
            if has_place := allowed and self._succeed(replica, disruption, placer):
                self._decision.scheduled += 1
            elif allowed:
                self._decision.waiting += 1
                self._decision.rejections = placer.rejections if placer else {}
            successor = Successor.STARTING if replica.index in self._decision.create else Successor.NONE
            if self._departures.may_remove(replica, disruption, successor):
                self._delete([replica], disruption.message)
            elif not has_place and disruption.cause is not Cause.NO_NODES:
                self._decision.blocked.append(replica.key)

    def _scale_up(self, slots: Collection[int], placer: Placer | None) -> None:
        decision, allowance = self._decision, self._fleet.allowance
        missing = self._goal.budget.replicas - len(slots)
        allowed = allowance.allows(missing, self._gpus) if allowance and missing else missing
        free = (index for index in count() if index not in slots)
        for turn, index in enumerate(islice(free, allowed)):
            if not (placer and (placement := self._place_in_turn(placer, turn))):
                decision.waiting += allowed - turn
                decision.rejections = self._passed_over(placer) if placer else {}
                return
            self._create(index, placement)
            decision.scheduled += 1
        if allowance and allowed < missing:
            decision.over_quota = allowance.refusal(self._gpus)

    def _place_in_turn(self, placer: Placer, turn: int) -> Placement | None:
        """Place a first replica after the teams that are ahead, and any more after all the others."""
        line = self._fleet.line
        if not (placer.has_room() and line.known):
            return None
        if claims := {0: line.ahead, 1: line.behind}.get(turn):
            set_aside(claims, self._fleet.clusters.values(), self._fleet.ledger)
            placer.reconsider()
        return placer.place()

    def _passed_over(self, placer: Placer) -> dict[str, Rejection]:
        return dict.fromkeys(self._fleet.clusters, Rejection("other teams may be first")) | placer.rejections

    def _roll(self, staying: list[Placed], placer: Placer | None) -> None:
        """Start the successor of one outdated replica, unless enough of them are on their way."""
        outdated = [
            each
            for each in staying
            if not self._departures.is_current(each) and self._departures.is_writable(each)
        ]
        decision = self._decision
        if not outdated or placer is None or decision.create or decision.delete or decision.retiring:
            return
        outdated.sort(key=lambda replica: (not replica.stalled, replica.ready, replica.index))
        # Replicas that scaling adds or removes do not count, or a busy autoscaler would starve the rollout.
        starting = (each for each in staying if self._departures.is_current(each) and not each.ready)
        changing = {each.index for each in starting if each.predecessor or each.stalled}
        leaving = {
            each.index
            for each in self._replicas.values()
            if each.deleting and self._departures.is_writable(each)
        }
        changing |= leaving.intersection(each.index for each in staying)
        if len(changing) >= (self._goal.budget.max_unavailable or 1):
            outdated = [replica for replica in outdated if replica.stalled]
        outdated = [each for each in _one_of_each_kind(outdated) if self._within_quota(each, TEMPLATE_EDIT)]
        for replica in outdated:
            if self._succeed(replica, TEMPLATE_EDIT, placer):
                created = replica.index in self._decision.create
                if created and self._departures.may_remove(replica, TEMPLATE_EDIT, Successor.STARTING):
                    self._delete([replica], TEMPLATE_EDIT.message)
                return
        if outdated:
            self._decision.waiting += 1
            self._decision.rejections = self._decision.rejections or placer.rejections

    def _within_quota(self, replica: Placed, disruption: Disruption) -> bool:
        """Return whether the quota allows the replica a successor, and record why if it does not."""
        if (allowance := self._fleet.allowance) is None:
            return True
        held = allowance.gpus_of(replica)
        can_wait = disruption.cause is Cause.TEMPLATE_EDIT and not replica.stalled
        gpus = held if self._departures.is_current(replica) else self._gpus
        refusal = allowance.refusal(gpus, returned=held, can_wait=can_wait)
        self._decision.over_quota = self._decision.over_quota or refusal
        return refusal is None

    @cached_property
    def _gpus(self) -> int:
        """The GPUs of one new replica."""
        return self._goal.demand.gpus(self._fleet.clusters.values()) if self._goal.demand else 0

    def _create(self, index: int, placement: Placement, predecessor: Placed | None = None) -> None:
        self._decision.create[index] = placement
        if predecessor:
            self._decision.predecessors[index] = predecessor.key
        if self._fleet.allowance:
            self._fleet.allowance.charge(self._gpus, replacing=predecessor is not None)

    def _succeed(self, replica: Placed, disruption: Disruption, placer: Placer | None) -> bool:
        """Create the replica's successor. Return whether it has a place, or will have one shortly."""
        if placer is None:
            return False
        home = self._fleet.clusters[replica.cluster] if disruption.cause.allows_same_cluster else None
        if home and replica.key in self._fleet.portable and placer.is_too_dear(home):
            home = None
        placement = (
            placer.place_on(home, last_resort=self._last_resort(replica, disruption)) if home else None
        )
        if home and not placement:
            urgent = disruption.forced or disruption.cause is Cause.INTERRUPTION
            if not urgent and self._expects_room(home, replica):
                return True
            if not replica.ready:
                # Taking the room of a replica that does not serve costs nothing, and keeps the URL.
                placement = self._place_instead_of(replica, home)
        placement = placement or placer.place()
        if home and replica.ready and not placement:
            placement = self._place_instead_of(replica, home)
        if placement:
            self._create(replica.index, placement, replica)
        return placement is not None

    def _last_resort(self, replica: Placed, disruption: Disruption) -> Collection[str]:
        """Return the pools whose free GPUs are not worth taking for a drain, which can wait for a node."""
        cluster = self._fleet.clusters[replica.cluster]
        own = cluster.pools.get(replica.gangs[0].pool)
        if own is None or disruption.cause is not Cause.DRAIN or disruption.forced or not replica.ready:
            return ()
        # One wait in vain is enough, or the drain could go round the cheap pools for ever.
        if self._constraints and any(name == cluster.name for name, _ in self._constraints.avoided):
            return ()
        return dearer_pools(cluster, own, self._fleet.ledger)

    def _expects_room(self, cluster: ClusterInfo, replica: Placed) -> bool:
        """Return whether room that the cluster lacks now may be about to appear there."""
        if not cluster.writable:
            return False
        own_pools = [cluster.pools[gang.pool] for gang in replica.gangs if gang.pool in cluster.pools]
        if cluster.stale or self._has_booked(cluster) or any(pool.nodes is None for pool in own_pools):
            return True
        if cluster.name not in self._room_is_coming:
            # Deleted replicas hold their room while they finish their answers.
            placer = self._placer([], self._departures.ledger_without(cluster), [])
            freed = placer is not None and placer.place_on(cluster) is not None
            self._room_is_coming[cluster.name] = freed or self._awaits_new_pool(cluster)
        return self._room_is_coming[cluster.name]

    def _awaits_new_pool(self, cluster: ClusterInfo) -> bool:
        demand = self._goal.demand
        return demand is not None and any(
            isinstance(fit, Fit)
            for pool in cluster.pools.values()
            if pool.provisioning and not pool.nodes
            for fit in demand.fits(pool.machine).values()
        )

    def _place_instead_of(self, replica: Placed, cluster: ClusterInfo) -> Placement | None:
        """Return a place in the room that the replica would free, if the rule would let it go first."""
        cache = self._goal.constraints.cache if self._goal.constraints else None
        if (cache and cluster.name not in cache.staged) or self._has_booked(cluster):
            return None
        if not (_frees_room(replica, cluster) and self._departures.may_go_first(replica)):
            return None
        placer = self._placer([], self._departures.ledger_without(cluster, replica), [])
        if placement := placer.place_on(cluster) if placer else None:
            # The successor is overbooked until the replica has gone, so nothing else may join it meanwhile.
            for pool in placement.pools.values():
                self._fleet.ledger.usage(cluster).free.pop(pool, None)
        return placement

    def _has_booked(self, cluster: ClusterInfo) -> bool:
        """Return whether this decision creates a replica there, which no recount of the ledger would see."""
        return any(placement.cluster == cluster.name for placement in self._decision.create.values())

    @property
    def _constraints(self) -> Constraints | None:
        """The goal's constraints, with the pools that this decision has found to give no nodes."""
        given = self._goal.constraints
        return given and replace(given, avoided={*given.avoided, *self._decision.avoid})

    def _placer(
        self, clusters: Iterable[ClusterInfo], ledger: Ledger, staying: list[Placed]
    ) -> Placer | None:
        if (constraints := self._constraints) is None:
            return None
        return Placer(
            constraints,
            clusters,
            ledger,
            spread=(replica.cluster for replica in staying),
            warm={replica.cluster for replica in self._replicas.values()},
        )

    def _delete(self, replicas: Iterable[Placed], why: str) -> None:
        for replica in replicas:
            disruption = self._disruptions.get(replica.key)
            self._decision.delete[replica.key] = disruption.message if disruption else why


def _frees_room(replica: Placed, cluster: ClusterInfo) -> bool:
    """Return whether anything that the replica holds can be used again once it is gone."""
    lost = {each.node for each in replica.disruptions if not each.returns_capacity}
    held = [pool in cluster.pools and node not in lost for pool, node, _ in replica.bound_pods()]
    return any(held) or not replica.has_nodes


def _one_of_each_kind(replicas: Iterable[Placed]) -> Iterable[Placed]:
    """Return one replica for each revision and set of pools, since the others would free the same room."""
    kinds: dict[object, Placed] = {}
    for replica in replicas:
        kinds.setdefault((replica.cluster, replica.revision, *(gang.pool for gang in replica.gangs)), replica)
    return kinds.values()
