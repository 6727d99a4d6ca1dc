"""Pods that don't exist yet: those of a suspended job, and the later stages of a gang."""

import random
from collections import Counter

import pytest

from fleetshare.engine.claims import Tenant
from tests.engine.cluster import GPU, Cluster, amounts, equals, in_zone


def cluster(*nodes, tree=None, **policy):
    world = Cluster(tree or equals("a", "b"), **policy)
    for number, gpu in enumerate(nodes):
        world.node(f"n{number}", gpu)
    world.resumed = []
    world.on_resume = lambda pod: world.resumed.append(pod.uid)
    return world


def staged(world, tenant, gpu=8, job="train"):
    """One pod is there, and the other is created once that runs."""
    (first,) = world.submit(tenant, gpu=gpu, job=job, min_count=2)
    (later,) = world.submit(tenant, gpu=gpu, job=job, min_count=2, expected="later")
    return first, later


def test_the_room_of_a_resumed_job_is_kept_until_its_pods_come():
    world = cluster(8, evict=False)
    uids = world.submit("a", 8, gang=True, expected="soon")
    world.run(1).submit("b", 8)
    assert world.run(30).resumed == uids
    for uid in uids[:7]:
        world.arrive(uid)
    assert world.run(5).released == []
    world.arrive(uids[7])
    assert world.run(1).running() == {"a": 8}


def test_a_suspended_job_is_demand_and_reclaims():
    world = cluster(8)
    world.submit("b", 8)
    uids = world.run(1).submit("a", 4, gang=True, expected="soon")
    assert world.run(10).resumed == uids
    assert world.running() == {"b": 4}


def test_a_sweep_is_released_pod_by_pod_as_it_comes():
    world = cluster(4)
    uids = world.submit("a", 6, expected="soon")
    assert world.run(1).resumed == uids[:4]
    world.arrive(uids[0])
    assert world.run(1).running() == {"a": 1}


@pytest.mark.parametrize("non_preemptible", ["", "it says so"])
def test_a_job_whose_pods_do_not_come_gives_its_room_up_and_backs_off(non_preemptible):
    world = cluster(8, evict=False)
    uids = world.submit("a", 4, gang=True, expected="soon", non_preemptible=non_preemptible)
    world.run(1).arrive(uids[0])
    world.submit("b", gpu=8)
    assert world.run(58).running() == {}
    assert world.run(5).running() == {"b": 8}
    assert {pod.uid for _, pod, _ in world.evicted} == set(uids[1:])
    assert "were not created in time" in world.evicted[0][2].text


@pytest.mark.parametrize(
    "more",
    [
        {"requests": amounts(2, 1) | {"pods": 1000}},
        {"requests": amounts(1, 20) | {"pods": 1000}},
        {"constraints": in_zone("elsewhere")},
        {"non_preemptible": "a webhook says so"},
    ],
    ids=["GPUs", "CPU", "nodes", "protection"],
)
def test_pods_that_need_more_than_their_template_wait_at_the_gate(more):
    world = cluster(8, tree=equals("a", "b", "c"))
    world.submit("b", 2)
    uids = world.submit("a", 4, gang=True, expected="soon")
    world.run(1)
    real = [world.arrive(uid, **more) for uid in uids]
    assert world.run(5).running() == {"b": 2}
    assert world.why(real[0]).code in ("NoRoom", "CannotFit")


def test_two_staged_jobs_do_not_each_take_half():
    world = cluster(8, 8)
    jobs = {tenant: staged(world, tenant) for tenant in "ab"}
    (first,) = world.run(600).running()
    world.arrive(jobs[first][1])
    assert world.run(1).running() == {first: 16}
    assert world.evicted == []


def test_the_room_of_a_later_stage_is_reclaimed_with_its_gang():
    world = cluster(8, 8, tree=[Tenant("a"), Tenant("b", guarantee=amounts(8))])
    uids = staged(world, "a")
    world.run(1).submit("b", gpu=8)
    assert world.run(10).running() == {"b": 8}
    assert {pod.uid for _, pod, _ in world.evicted} == set(uids)


def test_a_later_stage_that_never_comes_loses_its_room_and_nothing_else():
    world = cluster(8, 8, evict=False)
    _, later = staged(world, "a")
    world.lives[later].template = None
    world.run(1).submit("b", gpu=8)
    assert world.run(1790).running() == {"a": 8}
    assert world.run(600).running() == {"a": 8, "b": 8}


def test_a_gang_that_does_not_fit_as_planned_is_placed_anew_with_its_later_stage():
    world = cluster(4)
    world.node("other", 4, zone="b")
    (first,) = world.submit("a", gpu=4, job="j", min_count=2, expected="soon")
    (later,) = world.submit("a", gpu=4, job="j", min_count=2, expected="later")
    planned = {each.pod.uid: each.node for each in world.scheduler.decide(world.now).admissions}
    world.arrive(first, constraints=in_zone(world.nodes[planned[later]].labels["zone"]))
    assert world.run(1).running() == {"a": 4}
    world.arrive(later)
    assert world.run(1).running() == {"a": 8}


@pytest.mark.parametrize("seed", range(12))
def test_every_job_ends_and_a_pod_that_comes_as_foreseen_never_waits_again(seed):
    draw, tenants = random.Random(seed), "abc"
    world = cluster(8, 8, 4, 4, tree=equals(*tenants), seed=seed, min_runtime=60, reclaim_within=600)
    arrived, resumed = [], set()

    def come(uid):
        if (life := world.lives.get(uid)) is None or life.pod.gone_by:
            return
        gang = [each for each in world.pods() if each.job == life.pod.job and not each.gone_by]
        if life.pod.expected == "later" and not all(each.node or each.expected == "later" for each in gang):
            world.at(1, come, uid)
        else:
            arrived.append(world.arrive(uid))

    def resume(pod):
        if pod.uid not in resumed:
            resumed.add(pod.uid)
            world.at(draw.uniform(0.1, 20), come, pod.uid)

    def submit(number):
        size, gpu, tenant = draw.choice([1, 2, 4]), draw.choice([1, 2, 4]), draw.choice(tenants)
        alike = {"job": f"job-{number}", "gpu": gpu, "seconds": draw.uniform(100, 500), "min_count": size}
        later = draw.randrange(size)
        world.submit(tenant, size - later, expected=draw.choice(["", "soon"]), **alike)
        world.submit(tenant, later, expected="later", **alike)

    def check_release(pods):
        out = Counter(each.job for each in world.pods() if not each.gated or each.expected == "later")
        assert all(
            out[each.job] >= each.min_count for each in pods if not (each.expected or each.uid in arrived)
        )
        assert sum(each.requests[GPU] for each in world.pods() if not each.gated) <= 24_000

    def finish(uid):
        """A job ends as one."""
        if (life := world.lives.get(uid)) and not life.pod.gone_by:
            for each in [each for each in world.pods() if each.job == life.pod.job]:
                world.end(each.uid)

    world.on_resume, world.on_release, world._finish = resume, check_release, finish
    for number in range(25):
        world.at(draw.uniform(0, 1500), submit, number)
    while world.now < 1500 or (world.lives and world.now < 20_000):
        world.run(5)
        awaited = {each.job for each in world.pods() if each.expected == "soon" or each.gone_by}
        waiting = (world.lives[uid].pod for uid in arrived if uid in world.lives)
        assert not [each for each in waiting if each.gated and each.job not in awaited]
    assert arrived and not world.lives
