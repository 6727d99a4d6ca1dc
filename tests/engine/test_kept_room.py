"""Room that looks idle and is not lent: a tenant's `keep`, and the gap before a successor."""

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet.keeping import Place, split
from fleetshare.engine.scheduler.model import Surge
from tests.engine.cluster import amounts, equals
from tests.engine.test_queue import bound, cluster

ONE_MORE = Surge(beyond=tuple((amounts(1, 1) | {"pods": 1000}).items()))


def keeping(tree, *gpus, **keep):
    world = cluster(tree, *gpus, min_runtime=10_000)
    world.keep = {name: amounts(count) for name, count in keep.items()}
    world.rearrange()
    return world


def test_a_tenant_scales_up_to_its_keep_at_once_and_with_no_eviction():
    world = keeping([Tenant("serving", guarantee=amounts(6)), Tenant("batch")], serving=4)
    world.submit("serving", 2)
    (*_, last) = world.run(1).submit("batch", 20)
    assert world.run(60).running() == {"serving": 2, "batch": 4}
    assert (
        "All 8 GPUs are in use or reserved. Other tenants have some idle as their `keep`."
        in world.why(last).text
    )
    more = world.submit("serving", 2)
    assert (len(bound(world.run(0.1), more)), world.evicted) == (2, [])
    for uid in more:
        world.end(uid)
    assert world.run(600).running() == {"serving": 2, "batch": 4}


def test_keep_is_no_more_than_the_guarantee_and_holds_under_a_groups_limit():
    members = Tenant("serving", guarantee=amounts(2)), Tenant("batch")
    world = keeping([Group("g", members, limit=amounts(6))], serving=4)
    world.submit("batch", 20)
    assert world.run(60).running() == {"batch": 4}


def test_neither_a_reservation_nor_a_surge_takes_what_is_kept():
    tree = [Tenant("serving", guarantee=amounts(2)), Tenant("big", guarantee=amounts(4)), Tenant("batch")]
    world = keeping(tree, serving=2)
    world.submit("batch", 6)
    world.run(1).submit("big", gpu=4)
    world.submit("batch", surge=ONE_MORE)
    assert world.run(60).running() == {"batch": 6}
    world.submit("serving", 2)
    assert world.run(0.1).running() == {"batch": 6, "serving": 2}


def test_a_new_keep_evicts_nothing_and_fills_as_pods_end():
    world = keeping([Tenant("x", guarantee=amounts(2)), Tenant("y", guarantee=amounts(2)), Tenant("batch")])
    running = world.submit("batch", 12)[:8]
    world.run(1).keep, world.policy["min_runtime"] = {"x": amounts(2), "y": amounts(2)}, 0
    world.rearrange()
    for uid in running[:2]:
        world.run(600).end(uid)
    world.run(1).submit("x", 2)
    assert (world.run(0.1).running(), world.evicted) == ({"batch": 6, "x": 2}, [])


def test_a_reclaim_evicts_no_more_for_a_keep_that_has_yet_to_fill():
    world = keeping([Tenant("x", guarantee=amounts(4)), Tenant("batch"), Tenant("notebook")])
    world.submit("batch", 12)
    world.run(1).keep, world.policy["min_runtime"] = {"x": amounts(4)}, 0
    world.rearrange()
    world.submit("notebook")
    assert (world.run(600).running(), len(world.evicted)) == ({"batch": 7, "notebook": 1}, 1)


def test_a_job_that_needs_what_is_kept_is_told_that_it_cannot_run():
    world = keeping([Tenant("serving", guarantee=amounts(2)), Tenant("batch")], serving=2)
    (large,) = world.submit("batch", gpu=8)
    assert (world.run(60).why(large).code, "kept for others" in world.why(large).text) == ("CannotFit", True)


def test_a_fleets_keep_is_on_what_runs_and_the_rest_stays_in_one_cluster():
    def of(keep, **used):
        places = {c: Place(amounts(n), amounts(c == "y"), amounts(8)) for c, n in used.items()}
        return split(amounts(keep), places)

    assert of(4, x=0, y=0) == {"x": {}, "y": amounts(4)}
    assert of(6, x=2, y=1) == {"x": amounts(5), "y": amounts(1)}
    assert of(4, x=3, y=5) == {"x": {}, "y": amounts(4)}
    assert of(12, x=0, y=0) == {"x": amounts(4), "y": amounts(8)}


@pytest.fixture
def full():
    """A service has 3 of 8 GPUs, within its share, and a backlog has the rest."""
    world = cluster([Tenant("web", guarantee=amounts(3)), Tenant("batch")], min_runtime=300, reclaim_after=30)
    world.own = world.submit("web", 3, job="web")
    world.run(1).submit("batch", 20)
    return world.run(1000)


@pytest.mark.parametrize(("grace", "gap"), [(0, 0.01), (30, 0.01), (0, 10), (30, -29)])
def test_each_gpu_passes_to_the_successor(full, grace, gap):
    for uid in full.own:
        full.at(grace + gap, lambda: full.submit("web", job="web"))
        full.lose(uid, grace)
        assert full.run(grace + max(gap, 0) + 0.2).running() == {"web": 3, "batch": 5}
    assert full.evicted == []


def test_room_is_kept_while_an_owner_waits_for_all_its_old_pods_to_be_gone(full):
    for uid, grace in zip(full.own, (1, 40, 80), strict=True):
        full.lose(uid, grace)
    full.run(81).submit("web", 3, job="web")
    assert (full.run(0.2).running(), full.evicted) == ({"web": 3, "batch": 5}, [])


def test_the_room_is_lent_soon_if_no_successor_comes(full):
    full.lose(full.own[0])
    assert (full.run(14).running()["batch"], full.run(2).running()["batch"]) == (5, 6)


def test_a_pod_that_succeeds_has_no_successor(full):
    full.end(full.own[0])
    assert full.run(0.1).running()["batch"] == 6


def test_no_room_is_kept_past_the_share():
    world = cluster(equals("a", "b"), evict=False)
    own = world.submit("a", 8)
    world.run(1).submit("b", 8)
    for uid in own:
        world.run(1).end(uid, again=True)
    assert world.run(1).running() == {"a": 4, "b": 4}


def test_one_gpu_carries_a_whole_rolling_update():
    world = cluster([Tenant("web", 3), Tenant("batch", 5)], min_runtime=300, reclaim_after=30)
    old = world.submit("web", 3, job="web", surge=ONE_MORE)
    (job, *_) = world.run(1).submit("batch", 20)
    (new,) = world.run(1000).submit("web", job="web", surge=ONE_MORE)
    assert (
        "set `maxUnavailable: 1`, or have an admin give the tenant a `keep`" in world.run(100).why(new).text
    )
    assert [pod.uid for pod in world.view.stalled_updates()] == [new]
    world.end(job)
    for uid in old:
        assert world.run(5).running() == {"web": 4, "batch": 4}
        world.lose(uid)
        if uid != old[-1]:
            world.run(2).submit("web", job="web", surge=ONE_MORE)
    assert (world.run(20).running(), world.evicted) == ({"web": 3, "batch": 5}, [])
