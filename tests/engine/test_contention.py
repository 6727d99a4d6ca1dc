"""Worked examples of who gets contested room, and of what those who wait are told."""

from fleetshare.engine.claims import Tenant
from tests.engine.cluster import amounts, equals
from tests.engine.layouts import IN_A_RACK, put_on, racks, running_on
from tests.engine.test_queue import cluster
from tests.engine.test_queue_models import A10, H100, mixed, placed


def test_of_two_pods_that_do_not_fit_together_one_runs_and_then_the_other():
    world = cluster(equals("a", "b"), 3)
    (first,), (second,) = world.submit("a", gpu=2), world.run(0.1).submit("b", gpu=2)
    reason = world.run(60).why(second)
    assert (world.running(), reason.code) == ({"a": 2}, "NoRoom")
    assert "nothing is evicted for it" in reason.text
    world.end(first)
    assert (world.run(1).running(), world.evicted) == ({"b": 2}, [])


def test_a_job_is_told_that_no_node_takes_its_released_pod():
    world = cluster(equals("a", "b"))
    _, second = world.submit("a", 2, gpu=8, bindable=False)
    world.run(0.1).submit("b", 8)
    reason = world.run(60).why(second)
    assert reason.code == "JobStuck" and "No node has taken 1 released pod" in reason.text
    assert [pod.gated for pod in world.pods("a")] == [False, True]
    assert (world.running(), world.evicted) == ({"b": 8}, [])


def test_pods_that_wait_for_one_model_keep_no_one_from_another():
    world = mixed(equals("a", "b"))
    world.submit("a", 108, constraints=H100)
    world.run(5).submit("b", constraints=A10)
    assert (placed(world.run(5), "a"), placed(world, "b")) == ({"h100": 8}, {"a10": 1})
    assert (sum(pod.gated for pod in world.pods("a")), world.evicted) == (100, [])


def test_value_decides_who_is_above_its_share():
    world = mixed(equals("a", "b"), h100=4)
    world.submit("a", 8, constraints=H100)
    assert placed(world.run(5), "a") == {"h100": 8}
    world.submit("b", 16)
    assert (placed(world.run(60), "a"), placed(world, "b")) == ({"h100": 5}, {"h100": 3, "a10": 8})  # 20 each
    assert (sum(pod.gated for pod in world.pods("a")), len(world.run(3600).evicted)) == (3, 3)


def test_a_gang_runs_on_one_model_unless_none_could_hold_it():
    world = mixed(equals("a"))
    first = world.submit("a", 3, constraints=A10) + world.run(1).submit("a", 6, gang=True)
    assert placed(world.run(5), "a") == {"h100": 6, "a10": 3}
    for uid in first:
        world.end(uid)
    world.submit("a", 12, gang=True)
    assert placed(world.run(5), "a") == {"h100": 4, "a10": 8}


def test_a_gang_waits_whole_for_a_rack_which_is_reserved_and_reclaimed():
    world = racks(1, 2, 8, [Tenant("a", 0), Tenant("b", guarantee=amounts(64))], evict=False)
    put_on(world, "a", [f"0{rack}{place}" for rack in range(2) for place in range(5)])
    gang = world.submit("b", 8, gpu=8, gang=True, placement=IN_A_RACK)
    reason = world.run(5).why(gang[0])
    assert reason.code == "NoRoom" and "requires one rack, and none has room for more than 3" in reason.text
    world.submit("a", 6, gpu=8)
    assert world.run(5).running() == {"a": 13 * 8}
    assert all(pod.gated for pod in world.pods("b"))

    world.policy["evict"] = True
    world.rearrange()
    nodes = running_on(world.run(60), "b")
    assert (len(nodes), len({name[:2] for name in nodes}), len(world.evicted)) == (8, 1, 5)
