"""Moving back from a dearer place, and off half-empty nodes."""

import pytest

from inference_operator.scheduling.ledger import MOVABLE
from inference_operator.state.fleet import key_of
from tests.support.models import member
from tests.unit.controllers.deployment.in_memory import SETTINGS, InMemoryFleet, is_ready

MOVE_ROUNDS = 30


def where(world, name="chat"):
    return sorted(replica["spec"]["clusterName"] for replica in world.of(name))


def busy_nodes(world):
    return {node for replica in world.replicas.values() for node in replica["status"]["nodes"]}


def events(world, reason):
    return [message for each, message in world.events if each == reason]


async def later(world, *, routed=lambda replica: True, rounds=MOVE_ROUNDS):
    """Let a stay pass and moves finish. No model may have fewer serving replicas at any time."""
    world.clock.advance(SETTINGS.refusal_seconds)
    for _ in range(rounds):
        reached = (each for each in world.replicas.values() if is_ready(each) and routed(each))
        world.fleet.observe_portable(set(map(key_of, reached)))
        await world.run(1)
        for name, deployment in world.deployments.items():
            assert len(world.serving(name)) >= deployment["spec"]["replicas"]


async def after_a_shortage(*names, cheap="0.8", **fields):
    """The models share the one node of `dear`, and `cheap` has just got a node for each."""
    world = InMemoryFleet(cheap=0, dear=(1, 8))
    for name, price in (("cheap", cheap), ("dear", "55")):
        world.clusters[name].price, world.clusters[name].minimum = price, 0
    for name in names or ["chat"]:
        world.apply(name, **fields)
    await world.run(6)
    for _ in world.replicas:
        world.add_node("cheap", 1)
    return world


async def test_a_replica_says_that_it_fell_back_and_returns_once_it_has_stayed():
    world = await after_a_shortage()
    (fell_back,) = events(world, "FellBack")
    assert "cost $55.00 an hour. Pool gpu of cluster cheap has no room at $0.80 an hour" in fell_back
    world.fleet.observe_portable(set(map(key_of, world.replicas.values())))
    await world.run(MOVE_ROUNDS)
    assert where(world) == ["dear"]

    for _ in range(3):
        await later(world)
    (moving,) = events(world, "MovingToSave")
    assert (where(world), moving.endswith("which saves $54.20 an hour.")) == (["cheap"], True)


async def test_a_move_goes_on_across_restarts():
    world = await after_a_shortage()
    while len(world.replicas) == 1:
        await later(world, rounds=1)
    for _ in range(12):
        world.restart()
        world.clock.advance(-SETTINGS.refusal_seconds)
        await later(world, rounds=1)
    assert (where(world), len(events(world, "MovingToSave"))) == (["cheap"], 1)


async def test_a_model_without_a_service_keeps_its_cluster_and_so_its_neighbours_gain_nothing():
    world = await after_a_shortage("chat", "code")
    await later(world, routed=lambda replica: replica["metadata"]["name"].startswith("chat"))
    assert not events(world, "MovingToSave")
    await later(world)
    assert where(world, "chat") == where(world, "code") == ["cheap"]


@pytest.mark.parametrize("price", ["52", None], ids=["a small saving", "an unknown price"])
async def test_nothing_moves_for(price):
    world = await after_a_shortage(cheap=price)
    await later(world)
    assert where(world) == ["dear"]


async def test_nothing_moves_off_a_node_that_is_paid_for_anyway():
    world = await after_a_shortage()
    world.clusters["dear"].minimum = 1
    await later(world)
    assert where(world) == ["dear"]


async def test_a_free_gpu_on_a_dearer_node_attracts_no_replica():
    world = await after_a_shortage("large")
    world.apply("chat", maxPricePerHour="1")
    await world.run(6)
    world.apply("chat")
    await later(world)
    assert (where(world, "chat"), where(world, "large")) == (["cheap"], ["dear"])


async def test_a_free_gpu_on_a_dearer_node_that_is_still_booting_attracts_no_replica():
    world = InMemoryFleet(cheap=1, dear=(1, 8))
    for name, price in (("cheap", "0.8"), ("dear", "55")):
        world.clusters[name].price, world.clusters[name].minimum = price, 0
    (node,) = world.clusters["dear"].nodes
    node.boots = node.refuses_pods = True
    for name in ("chat", "large"):
        world.apply(name)
        await world.run(6)
    world.clock.advance(SETTINGS.refusal_seconds)
    world.fleet.observe_portable(set(map(key_of, world.replicas.values())))
    await world.run(6)
    assert (where(world, "chat"), where(world, "large")) == (["cheap"], ["dear"])
    assert not events(world, "MovingToSave")


async def test_an_upgrade_moves_no_replica_of_the_earlier_release():
    world = await after_a_shortage()
    del world.of("chat")[0]["metadata"]["annotations"][MOVABLE]
    world.restart()
    await later(world)
    assert where(world) == ["dear"]


async def test_a_successor_that_no_gateway_reaches_is_withdrawn():
    world = await after_a_shortage()
    before = set(world.replicas)
    for expected in (["cheap", "dear"], ["dear"]):
        await later(world, routed=lambda replica: replica["spec"]["clusterName"] == "dear")
        assert where(world) == expected
    assert set(world.replicas) == before


async def test_a_successor_that_crashes_is_withdrawn_and_tried_ever_less_often():
    world = await after_a_shortage()
    world.clusters["cheap"].nodes[0].crashes_engines = True
    before = set(world.replicas)
    for _ in range(8):
        await later(world)
    assert (set(world.replicas), len(events(world, "MovingToSave"))) == (before, 3)
    assert "rolledBack" not in world.deployments["chat"]["status"]


async def test_a_move_at_the_quota_takes_one_replica_at_a_time():
    world = await after_a_shortage(replicas=3)
    world.limit(3)
    for _ in range(MOVE_ROUNDS):
        await later(world, rounds=1)
        assert len(world.replicas) <= 4
    assert where(world) == ["cheap"] * 3


@pytest.mark.parametrize("price", ["5", None], ids=["at a known price", "at an unknown one"])
async def test_half_empty_nodes_are_consolidated_with_no_service_and_then_left_alone(price):
    world = InMemoryFleet(east=(3, 4))
    world.clusters["east"].price, world.clusters["east"].minimum = price, 0
    for name in ("chat", "code", "mail"):
        world.apply(name, replicas=4)
        await world.run(6)
    for name in ("chat", "code", "mail"):
        world.apply(name, replicas=1)
    await world.run(6)
    assert len(busy_nodes(world)) == 3
    for _ in range(4):
        await later(world, routed=lambda _: False)
    assert len(busy_nodes(world)) == 1
    writes = world.writes
    await later(world, routed=lambda _: False)
    assert world.writes == writes


async def test_an_edit_of_the_cap_restarts_nothing_that_is_within_it():
    world = await after_a_shortage()
    before = set(world.replicas)
    world.apply("chat", member(), maxPricePerHour="60")
    await world.run()
    assert set(world.replicas) == before
    world.apply("chat", member(), maxPricePerHour="1")
    await later(world, routed=lambda _: False)
    (replica,) = world.of("chat")
    assert (where(world), replica["spec"]["engines"][0]["members"][0]["offerings"]) == (["cheap"], [""])
