"""Where a new replica goes once pools have prices, and what `maxPricePerHour` rules out."""

from dataclasses import replace
from decimal import Decimal

import pytest

from inference_operator.scheduling.disruption import Cause
from inference_operator.scheduling.prices import UNKNOWN, Offering, Offerings
from tests.support.models import gang, member
from tests.unit.scheduling.simulation import Simulation, cluster_of, goal, pool, reasons


def offering(price, name="", **fields):
    return Offering(name, Decimal(price) if price else UNKNOWN, **fields)


def priced(name, price, *fallbacks, nodes=4, usable=0, **fields):
    own = price if isinstance(price, Offering) else offering(price, nodes=usable)
    return pool(name, nodes, usable=usable, offerings=Offerings((own, *fallbacks)), **fields)


def places(wanted, **clusters):
    fleet = Simulation(*(cluster_of(name, *pools) for name, pools in clusters.items()))
    fleet.step(wanted)
    return dict(fleet.places())


L4, H100 = priced("l4", "0.8"), priced("h100", "55", gpus=8)
CHOICES = {
    "the cheapest, not the smallest": (
        1,
        {"a": [priced("small", "2"), priced("big", "1", gpus=4)]},
        {"a/big": 1},
    ),
    "the cheapest cluster": (1, {"a": [priced("l4", "0.9")], "b": [L4]}, {"b/l4": 1}),
    "running GPUs before any price": (1, {"a": [L4], "b": [priced("h100", "55", usable=1)]}, {"b/h100": 1}),
    "the cheaper of running GPUs": (
        1,
        {"a": [priced("dear", "2", usable=1), priced("thrifty", "1", usable=1)]},
        {"a/thrifty": 1},
    ),
    "a known price before an unknown one": (1, {"a": [priced("l4", None)], "b": [H100]}, {"b/h100": 1}),
    "an unknown price blocks nothing": (1, {"a": [priced("l4", None)]}, {"a/l4": 1}),
    "the price of the offering that is open": (
        1,
        {"a": [priced("spot", offering("0.3", open=False), offering("1", "on-demand")), L4]},
        {"a/l4": 1},
    ),
    "spread at a small premium": (2, {"a": [L4], "b": [priced("l4", "1.2")]}, {"a/l4": 1, "b/l4": 1}),
    "no spread at a large one": (4, {"a": [L4], "b": [H100]}, {"a/l4": 4}),
    "the dear place once the cheap one is full": (6, {"a": [L4], "b": [H100]}, {"a/l4": 4, "b/h100": 2}),
}


@pytest.mark.parametrize(("replicas", "clusters", "expected"), CHOICES.values(), ids=CHOICES)
def test_choices(replicas, clusters, expected):
    assert places(goal(replicas), **clusters) == expected


CAPS = {
    "exactly at the cap": (goal(1, copies=3, maxPricePerHour="0.3"), priced("p", "0.1"), None),
    "every copy counts": (
        goal(1, copies=3, maxPricePerHour="2"),
        priced("p", "0.8"),
        "$2.40 an hour is above",
    ),
    "copies that share a node": (goal(1, copies=3, maxPricePerHour="5"), priced("p", "5", gpus=4), None),
    "every node of a gang": (goal(1, *gang(), maxPricePerHour="100"), H100, "$110.00 an hour is above"),
    "a running machine": (goal(maxPricePerHour="10"), priced("p", "55", gpus=8, usable=1), "$55.00 an hour"),
    "an unknown price": (goal(maxPricePerHour="10"), priced("p", None), "its price is unknown"),
    "a dear fallback": (
        goal(maxPricePerHour="0.5"),
        priced("p", offering("0.3", open=False), offering("1", "on-demand")),
        "$1.00 an hour is above",
    ),
}


@pytest.mark.parametrize(("wanted", "only", "refusal"), CAPS.values(), ids=CAPS)
def test_caps(wanted, only, refusal):
    decision = Simulation(cluster_of("a", only)).decide(wanted)
    assert len(decision.create) == (refusal is None)
    assert refusal is None or refusal in reasons(decision)["a"]


def test_a_capped_replica_is_kept_off_the_offerings_that_it_cannot_afford():
    spot = priced(
        "p", "0.3", offering("1", "on-demand"), offering("0.4", "other-spot"), offering(None, "new")
    )
    fleet = Simulation(cluster_of("a", spot))
    assert fleet.decide(goal(1, copies=2, maxPricePerHour="1")).create[0].offerings == {
        "p": ["", "other-spot"]
    }
    assert fleet.decide(goal()).create[0].offerings == {}


def test_a_capped_replica_whose_offering_is_refused_does_not_wait_behind_the_fallback():
    wanted = goal(maxPricePerHour="0.9")
    fleet = Simulation(cluster_of("a", priced("spot", "0.3", offering("1", "on-demand")), L4))
    fleet.step(wanted)
    (waiting,) = fleet.of()
    fleet.update(waiting.key, gangs=(replace(waiting.gangs[0], offerings=("",)),))
    fleet.change("a", priced("spot", offering("0.3", open=False), offering("1", "on-demand")))
    fleet.step(wanted)
    assert fleet.places() == {"a/l4": 1}


def test_a_replica_above_a_lowered_cap_serves_until_its_successor_does():
    fleet = Simulation(cluster_of("a", priced("h100", "55", gpus=8, usable=1)))
    fleet.settle(goal())
    capped = goal(maxPricePerHour="1")
    decision = fleet.step(capped)
    assert [decision.disruptions[key].cause for key in decision.blocked] == [Cause.PRICE_CAP]
    fleet.change("a", L4)
    assert not fleet.step(capped).delete
    fleet.settle(capped)
    assert fleet.places() == {"a/l4": 1}


def test_only_a_shortage_counts_as_falling_back():
    def messages(*pools, wanted=None):
        return list(Simulation(cluster_of("a", *pools)).decide(wanted or goal()).fell_back.values())

    sold_out = priced("l4", "0.8", nodes=0, reason="InsufficientCapacity")
    assert messages(sold_out, H100) == [
        "its machines cost $55.00 an hour. "
        "Pool l4 of cluster a has no room (InsufficientCapacity) at $0.80 an hour"
    ]
    assert len(messages(priced("spot", offering("0.3", open=False), offering("1", "on-demand")))) == 1
    assert messages(L4, priced("h100", "55", usable=1)) == []
    assert messages(sold_out, H100, wanted=goal(1, member(8))) == []


def test_scaling_down_removes_the_dearest_replica():
    fleet = Simulation(cluster_of("a", priced("h100", "55", nodes=1, usable=1), priced("l4", "0.8")))
    fleet.settle(goal(2))
    fleet.change("a", priced("l4", "0.8", usable=1))
    fleet.settle(goal(1))
    assert fleet.places() == {"a/l4": 1}


def test_a_waiting_replica_falls_back_with_its_pool():
    fleet = Simulation(cluster_of("a", priced("p", "0.3", offering("1", "on-demand"))))
    fleet.step(goal())
    assert not fleet.decide(goal()).fell_back
    fleet.change("a", priced("p", offering("0.3", open=False), offering("1", "on-demand")))
    assert fleet.decide(goal()).fell_back == {
        0: "pool p of cluster a gets no node at $0.30 an hour, and asks for one at $1.00 an hour"
    }


@pytest.mark.parametrize(("has_service", "expected"), [(True, "b/l4"), (False, "a/h100")])
def test_a_successor_wakes_a_dear_machine_only_to_keep_a_url_that_clients_use(has_service, expected):
    fleet = Simulation(cluster_of("a", priced("l4", "0.8", nodes=1, usable=1), H100), cluster_of("b", L4))
    fleet.settle(goal())
    (replica,) = fleet.of()
    fleet.portable = {replica.key} if has_service else set()
    fleet.drain(replica, "Interrupted")
    fleet.settle(goal())
    assert fleet.places() == {expected: 1}


def test_a_dear_node_beside_it_neither_moves_a_capped_replica_nor_shuts_one_out():
    mixed = priced("p", offering("0.3", nodes=1), offering("1", "on-demand", nodes=1), usable=2)
    fleet, capped = Simulation(cluster_of("a", mixed)), goal(maxPricePerHour="0.5")
    assert fleet.decide(capped).create[0].offerings == {"p": [""]}

    fleet.settle(goal())
    (replica,) = fleet.of()
    for name, causes in (("", []), ("on-demand", [Cause.PRICE_CAP])):
        fleet.update(replica.key, offerings=(name,))
        assert [each.cause for each in fleet.decide(capped).disruptions.values()] == causes


def draining_beside(dear, *others, reason="Draining", l4_nodes=4, **cluster):
    """A fleet whose one replica has to leave its L4, on a cluster that has gained these pools."""
    fleet = Simulation(cluster_of("a", priced("l4", "0.8", nodes=l4_nodes, usable=1)))
    fleet.settle(goal())
    fleet.change("a", dear, *others, **cluster)
    fleet.drain(fleet.of()[0], reason)
    return fleet


RUNNING_A100 = priced("a100", "30", gpus=8, usable=1)
DRAINS = {
    "waits for a cheap node": ((RUNNING_A100,), {}, "l4"),
    "its pool is full": ((RUNNING_A100,), {"l4_nodes": 1}, "a100"),
    "only a dearer node can be had": ((RUNNING_A100, H100), {"l4_nodes": 1}, "a100"),
    "interrupted": ((RUNNING_A100,), {"reason": "Interrupted"}, "a100"),
    "forced": ((RUNNING_A100,), {"force_drain": True}, "a100"),
    "reserved": ((priced("a100", offering("30", nodes=1, reserved=True), gpus=8, usable=1),), {}, "a100"),
}


@pytest.mark.parametrize(("pools", "how", "expected"), DRAINS.values(), ids=DRAINS)
def test_a_successor_keeps_a_dear_node_running_only_if_it_gains_nothing_by_waiting(pools, how, expected):
    assert draining_beside(*pools, **how).decide(goal()).create[0].pools == {"main": expected}


def test_a_drain_takes_a_dear_gpu_once_a_cheap_pool_has_given_no_node():
    fleet = draining_beside(RUNNING_A100, priced("t4", "0.5"))
    wanted = replace(goal(), constraints=replace(goal().constraints, avoided={("a", "t4")}))
    assert fleet.decide(wanted).create[0].pools == {"main": "a100"}
