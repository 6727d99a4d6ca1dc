"""Idle GPUs are taken back for any job that waits."""

import pytest

from fleetshare.engine.claims import Tenant
from tests.engine.cluster import Cluster, amounts, equals
from tests.engine.test_time_limits import HOUR


def with_a_notebook(tree=None, evict_idle=True, **policy):
    """Tenant a is within its share, and b has the rest."""
    world = Cluster(tree or equals("a", "b"), evict_idle=evict_idle, **policy)
    world.node("n")
    [notebook] = world.submit("a", gpu=2, cpu=0)
    world.submit("b", 6, cpu=0)
    world.run(10).update(notebook, is_idle=True)
    return world, notebook


@pytest.mark.parametrize("evict", [True, False])
def test_it_goes_after_notice_once_a_borrower_waits_and_then_only_borrows(evict):
    world, notebook = with_a_notebook(eviction_notice=60, evict=evict)
    assert not world.run(600).notices
    more = world.submit("b", 2, cpu=0)
    assert [uid for _, uid, _ in world.run(30).notices] == [notebook] and not world.evicted
    assert world.run(60).running() == {"b": 8}
    [(_, _, why)] = world.evicted
    assert why.code == "EvictedIdle" and "a job of b waits for GPUs." in why.text
    world.change_leader()
    assert world.run(7200).running() == {"b": 8}
    assert "only borrows" in world.why(world.pods("a")[0].uid).text
    for uid in more:
        world.end(uid)
    assert world.run(5).running() == {"a": 2, "b": 6} and not world.view.idled("a")


def test_a_job_that_waits_already_gets_it_and_not_with_warn():
    for evict_idle in (True, False):
        world, notebook = with_a_notebook(evict_idle=evict_idle)
        world.update(notebook, is_idle=False)
        world.submit("b", gpu=2, cpu=0)
        world.run(600).update(notebook, is_idle=True)
        assert len(world.run(10).evicted) == evict_idle


def test_it_stays_if_it_goes_back_to_work_during_its_notice():
    world, notebook = with_a_notebook(eviction_notice=60)
    world.submit("b", cpu=0)
    world.run(30).update(notebook, is_idle=False)
    assert [at is None for *_, at in world.run(600).notices] == [False, True] and not world.evicted


def test_it_goes_before_a_borrower_that_works():
    world, notebook = with_a_notebook(equals("a", "b", "c"))
    world.submit("c", gpu=2, cpu=0)
    assert [pod.uid for _, pod, _ in world.run(600).evicted] == [notebook]


def test_it_makes_room_under_its_tenants_limit():
    world, _ = with_a_notebook([Tenant("a", limit=amounts(2)), Tenant("b")])
    world.node("empty")
    [other] = world.submit("a", gpu=2, cpu=0)
    assert world.run(10).lives[other].pod.node and len(world.evicted) == 1


@pytest.mark.parametrize("case", ["no room would result", "not reclaimable", "budget", "its gang works"])
def test_it_stays(case):
    world = Cluster(equals("a", "b"), evict_idle=True)
    world.node("n")
    fields = {"not reclaimable": {"non_preemptible": "so"}, "its gang works": {"gang": True}}.get(case, {})
    own = world.submit("a", 2, cpu=0, **fields)
    world.submit("b", 6, cpu=0)
    world.budgets |= {"a": 0} if case == "budget" else {}
    world.run(10).update(own[0], is_idle=True)
    world.submit("b", gpu=2 if case == "no room would result" else 1, cpu=0)
    assert not world.run(600).evicted


def test_one_idle_pod_does_not_cost_a_sweep_its_guarantee():
    world = Cluster([Tenant("v", guarantee=amounts(24)), Tenant("b")], evict_idle=True)
    for number in range(4):
        world.node(f"n{number}")
    world.submit("v", 30, gpu=8, job="sweep", seconds=5 * HOUR)
    world.submit("b", 5, gpu=8)
    world.run(3 * HOUR).update(next(each.uid for each in world.pods("v") if each.node), is_idle=True)
    assert world.run(24 * HOUR).running()["v"] == 24 and "EvictedIdle" in [x.code for *_, x in world.evicted]


def test_an_idle_replica_is_not_evicted_for_a_replica_of_its_own_job():
    world = Cluster(equals("v"), evict_idle=True)
    world.node("n")
    world.submit("v", 9, job="Deployment web")
    for _ in range(12):
        for pod in world.run(2 * HOUR).pods():
            world.update(pod.uid, is_idle=bool(pod.node))
    assert len(world.run(60).evicted) == 0
