"""A forecast from one look at a cluster, against what its running queue then does."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetshare.engine import borrowing
from fleetshare.engine.claims import Tenant
from fleetshare.engine.simulator import forecast
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.simulator.forecast import Forecast
from tests.engine.cluster import GPU, Cluster, amounts, equals


def snapshot_of(world):
    nodes = {name: (node, True) for name, node in world.nodes.items()}
    budgets = {
        p.uid: [(p.namespace, world.budgets[p.namespace])]
        for p in world.pods()
        if p.namespace in world.budgets
    }
    return Snapshot(world.view.rules, nodes, world.pods(), budgets)


@pytest.mark.parametrize("seed", range(60))
def test_a_change_of_weights_is_foreseen(seed):
    rng, names = random.Random(seed), "abcd"
    policy = {
        "reclaim_after": rng.choice([0, 30]),
        "min_runtime": rng.choice([0, 300]),
        "evictions_a_minute": rng.choice([3, 100]),
    }
    world = Cluster(equals(*names), seed=seed, order=rng.choice(["DRF", "FIFO"]), **policy)
    for number in range(3):
        world.node(f"n{number}")
    world.budgets = {"a": 2} if seed % 4 == 0 else {}
    for _ in range(8):
        world.submit(rng.choice(names), rng.randint(1, 9), recreated=rng.random() < 0.7)
        world.run(3)
    world.run(900)
    world.tree = tuple(
        Tenant(name, rng.randint(1, 6), limit=amounts(rng.choice([0, 0, 9]))) for name in names
    )
    world.rearrange()

    (simulation := Forecast(snapshot_of(world), world.now)).go_on()
    known, world.released, world.evicted = set(world.lives), [], []
    world.run(1500)
    assert Counter(each.pod.namespace for each in simulation.evicted.values()) == Counter(
        p.namespace for _, p, _ in world.evicted
    )
    assert set(simulation.released) == {each.uid for each in world.released} & known


@pytest.mark.parametrize("seed", range(10))
def test_the_victims_are_foreseen_among_pods_that_were_bound_in_one_second(seed):
    world, rng = Cluster(equals("a", "b", "c"), reclaim_after=30, min_runtime=0), random.Random(seed)
    for node in ("n0", "n1"):
        world.node(node, gpu=6)
    world.run(10)
    uids = [uid for tenant in "ab" for uid in world.submit(tenant, 6, other_gates=("example.com/wait",))]
    for number, uid in enumerate(rng.sample(uids, len(uids))):
        started = int(world.run(0.01).now)
        world.update(uid, gated=False, other_gates=(), node=f"n{number % 2}", started=started)
    world.run(5).submit("c", 3)

    (simulation := Forecast(snapshot_of(world.run(5)), world.now)).go_on()
    assert set(simulation.evicted) == {pod.uid for _, pod, _ in world.run(100).evicted}
    assert len(simulation.evicted) == 3


def test_places_are_the_order_of_release():
    world = Cluster(equals("a", "b"))
    world.node("n", gpu=1)
    world.submit("b", seconds=10)
    world.run(1)
    for count in (3, 1, 2):
        world.submit("a", count, seconds=10)
        world.run(0.1)
    assert world.view.turns() == ["a"]
    order = [each.job for each in forecast.order(snapshot_of(world), "a", (), world.now)]
    world.node("n", gpu=16)
    assert order == [each.job for each in world.run(1).released[1:]] and len(set(order[:3])) == 3


@settings(derandomize=True, database=None)
@given(*[st.integers(0, 9)] * 4)
def test_a_loan_is_put_down_to_models_that_are_used_beyond_their_own(h100, a10, own_h100, own_a10):
    used = amounts(h100 + a10, h100=h100, a10=a10)
    own = dict.fromkeys(amounts(1, h100=1, a10=1), 0) | amounts(
        own_h100 + own_a10, h100=own_h100, a10=own_a10
    )
    lent = borrowing.borrowed(used, own)
    total = lent.pop(GPU, 0)
    assert total == sum(lent.values()) == max(0, h100 + a10 - own_h100 - own_a10) * 1000
    assert all(0 < amount <= used[name] - own[name] for name, amount in lent.items())


def test_a_pod_that_is_slow_to_stop_is_foreseen_to_be_cut_short_and_not_replaced():
    world = Cluster(equals("a", "b"), reclaim_after=100)
    world.node("n")
    (slow,) = world.submit("a", gpu=8)
    world.run(1).delete(slow, 10**6)
    (waiting,) = world.run(1).submit("b", gpu=4)
    view = world.run(1).view
    for wait in (0, 200):
        forecast = Forecast(
            Snapshot(replace(view.rules, reclaim_within=1), view.nodes(), world.pods()), world.now + wait
        )
        forecast.go_on()
        assert (set(forecast.evicted), set(forecast.pods)) == ({slow}, {waiting})
