"""CapacityReservations."""

import random

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import ALL_TAINTS, FLEET, CapacityReservation, FleetRules, Taint
from tests.engine.cluster import GPU, Cluster, amounts, equals, in_zone
from tests.engine.test_queue_simulation import SEEDS
from tests.engine.test_time_limits import HOUR, started, timed

DAY = 24 * HOUR
START, END = 7 * DAY, 10 * DAY


def cluster(tree=None, nodes=4, **policy):
    world = Cluster(
        tree or equals("v", "b", "c"), **{"min_runtime": 30 * DAY, "reclaim_after": 600, **policy}
    )
    for number in range(nodes):
        world.node(f"n{number}", zone="ab"[number % 2], rack=f"r{number % 2}")
    return world


def reserve(world, gpus, name="r", tenant="v", start=START, end=END, zone=None, **models):
    made = CapacityReservation(name, tenant, amounts(gpus, **models), start, end)
    made = made._replace(constraints=in_zone(zone)._replace(tolerations=ALL_TAINTS)) if zone else made
    world.policy["reservations"] = (*world.policy.get("reservations", ()), made)
    world.rearrange()
    return world.run(0).view.planned()[-1]


def until(world, at):
    return world.run(at - world.now)


@pytest.mark.parametrize("policy", [{}, {"patient": True, "reclaim_within": 30 * DAY}, {"pack": False}])
@pytest.mark.parametrize("grace", [0, 600])
def test_borrowers_have_notice_and_the_gang_starts_on_time(policy, grace):
    world = cluster(eviction_notice=300, evictions_a_minute=5, **policy)
    reserve(world, 24)
    world.submit("b", 40, grace=grace)
    gang = world.run(DAY).submit("v", 3, gpu=8, gang=True)
    assert until(world, START - 1000).running() == {"b": 32} and not world.notices
    until(world, START + 60)
    assert started(world, gang) and len(world.evicted) == 24
    told = {uid: at for at, uid, _ in world.notices}
    assert all(at - told[pod.uid] >= 300 and at >= START - grace for at, pod, _ in world.evicted)
    assert "CapacityReservation r of v" in world.evicted[0][2].text


def test_it_is_lent_while_unused_and_its_jobs_are_like_any_once_it_ends():
    world = cluster(min_runtime=HOUR)
    reserve(world, 24)
    assert until(world, START + DAY).view.planned()
    world.submit("b", 40)
    assert world.run(10).running() == {"b": 32}
    jobs = world.submit("v", 3, gpu=8)
    assert started(world.run(10), jobs)
    world.submit("c", 40)
    assert until(world, END - 1).running() == {"v": 24, "b": 4, "c": 4}
    assert world.view.share("v")[GPU] == 24_000
    assert until(world, END + 3 * HOUR).running()["v"] <= 16 and not world.view.planned()


@pytest.mark.parametrize("pack", [True, False])
def test_jobs_that_might_still_run_and_could_not_be_evicted_are_kept_off(pack):
    world = cluster([Tenant("v", 0), Tenant("b")], pack=pack)
    kept = reserve(world, gpus := 20 if pack else 24).nodes
    long = timed(world, "b", 8 * DAY, 16, non_preemptible="so")
    assert world.run(10).running() == {"b": 32 - gpus}
    assert "CapacityReservation r" in world.why(long[-1]).text and len(kept) == 3
    short = timed(world, "b", 6 * DAY, 4, non_preemptible="so")
    assert started(world.run(10), short) and not world.view.planned()[0].short
    jobs = until(world, START).submit("v", 5, gpu=4)
    assert started(world.run(60), jobs)


def test_with_no_reclaim_only_jobs_that_end_in_time_use_it():
    world = cluster(evict=False)
    reserve(world, 16)
    world.submit("b", 32)
    assert world.run(10).running() == {"b": 16}
    timed(world, "c", DAY, 32)
    assert world.run(10).running() == {"b": 16, "c": 16}


def test_a_guarantee_is_met_before_and_during_it():
    world = cluster([Tenant("v"), Tenant("b", 8), Tenant("g", guarantee=amounts(8))], min_runtime=60)
    reserve(world, 16)
    world.submit("b", 16, non_preemptible="so")
    assert world.run(10).running() == {"b": 8}
    world.submit("b", 24)
    own = world.run(100).submit("g", gpu=8, non_preemptible="so")
    assert started(world.run(700), own)
    gang = world.submit("v", 2, gpu=8, gang=True)
    assert started(until(world, START + 60), [*gang, *own])


def test_borrowers_go_before_those_within_their_share_and_only_on_its_nodes():
    world = cluster([Tenant("v"), Tenant("b"), Tenant("g", guarantee=amounts(8))])
    kept = reserve(world, 8, zone="a").nodes
    world.submit("g", 8)
    world.run(1).submit("b", 24)
    assert {each.node for each in world.run(10).pods("g")} == set(kept)
    [job] = until(world, START).submit("v", gpu=8)
    assert world.run(60).lives[job].pod.node == "n2" and world.running() == {"v": 8, "g": 8, "b": 16}


def test_its_tenants_own_borrowers_make_way_for_the_gang():
    world = cluster()
    reserve(world, 16)
    world.submit("v", 100)
    gang = world.run(10).submit("v", 2, gpu=8, gang=True)
    assert started(until(world, START + 60), gang) and len(until(world, END).evicted) == 16


def test_it_comes_on_top_of_the_share_in_a_group_and_in_a_fleet():
    for group in ("g", FLEET):
        world = Cluster([Group(group, (Tenant("v"),)), Tenant("b")])
        world.fleet = {"v": FleetRules(amounts(16), {}, {}, {})} if group == FLEET else {}
        for number in range(4):
            world.node(f"n{number}")
        reserve(world, 16)
        world.submit("v", 40, cpu=0)
        world.submit("b", 40, cpu=0)
        assert until(world, START - HOUR).running() == {"v": 16, "b": 16}
        assert until(world, START + HOUR).running() == {"v": 24, "b": 8}


def test_a_job_that_cannot_be_reclaimed_uses_it_if_it_ends_with_it():
    world = cluster()
    reserve(world, 24)
    endless, timely = (
        timed(world, "v", x, 3, gpu=8, gang=True, non_preemptible="so") for x in (0, END - START)
    )
    assert started(until(world, START + 60), timely)
    assert "if it has a time limit" in world.why(endless[0]).text


def test_it_says_what_it_lacks():
    world = cluster([Tenant("v"), Tenant("g", guarantee=amounts(8)), Tenant("l", limit=amounts(4))])
    assert not reserve(world, 16, "first").short
    assert reserve(world, 16, "second", start=START + DAY).short == {"guarantees": amounts(8)}
    assert not reserve(world, 24, "after", start=END, end=END + DAY).short
    assert reserve(world, 6, "small", "l", END + DAY, END + 2 * DAY).short == {"limit": amounts(2)}
    assert reserve(world, 24, "zone", "v", 20 * DAY, 21 * DAY, zone="a").short == {"nodes": amounts(8)}


def test_it_moves_when_a_node_is_lost_and_a_new_leader_keeps_its_nodes():
    world = cluster(topology=("rack",))
    assert reserve(world, 16).nodes == ["n0", "n2"]
    world.remove_node("n0")
    assert world.run(5).view.planned()[0].nodes == ["n1", "n2"]
    world.node("n0", rack="r0")
    world.run(5).change_leader()
    assert world.run(5).view.planned()[0].nodes == ["n1", "n2"]
    for name in ("n0", "n1", "n3"):
        world.remove_node(name)
    assert world.run(5).view.planned()[0].reserved == amounts(8)


def test_it_lacks_what_pods_hold_that_stay_until_they_end():
    world = cluster([Tenant("v", 0), Tenant("b")], nodes=1)
    [old] = world.submit("b", gpu=2, non_preemptible="so")
    assert reserve(world.run(1), 8).short == {"staying": amounts(2)}
    world.submit("b", non_preemptible="so")
    world.run(1).end(old)
    assert not world.run(5).view.planned()[0].short and not world.running()


def test_deleting_it_withdraws_the_notices():
    world = cluster(eviction_notice=300)
    reserve(world, 24)
    world.submit("b", 32)
    world.run(10).submit("v", 3, gpu=8, gang=True)
    until(world, START - 100).policy["reservations"] = ()
    world.rearrange()
    assert sum(at is None for *_, at in world.run(HOUR).notices) == 24 and not world.evicted


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_runs_a_reservation_that_lacks_nothing_starts_its_gang_and_all_comes_to_rest(seed):
    draw = random.Random(seed)
    values = draw.choice([None, {"a100": 1, "h100": 2}])
    tree = [Tenant("v"), Group("g", tuple(equals("a", "b"))), Tenant("c", guarantee=amounts(8))]
    policy = {
        "eviction_notice": draw.choice([0, 120]),
        "patient": draw.random() < 0.3,
        "pack": draw.random() < 0.7,
    }
    world = Cluster(tree, seed=seed, values=values, min_runtime=draw.choice([60, DAY]), **policy)
    for number in range(8):
        world.node(f"n{number}", model=["a100", "h100"][number % 2] if values else "")
    nodes = draw.randrange(1, 5)
    assert not reserve(world, 8 * nodes, start=10 * HOUR, end=30 * HOUR).short
    for _ in range(30):
        fields = {"non_preemptible": draw.choice(["", "", "so"]), "gang": draw.random() < 0.3, "grace": 30}
        limit, tenant = draw.choice([0, HOUR, 6 * HOUR, 20 * HOUR]), draw.choice("abcv")
        timed(
            world.run(draw.randrange(1000)),
            tenant,
            limit,
            draw.choice([1, 2]),
            gpu=draw.choice([1, 2, 3]),
            **fields,
        )
    gang = until(world, 10 * HOUR - 200).submit("v", nodes, gpu=8, gang=True)
    assert started(until(world, 10 * HOUR + 60), gang)
    evicted = len(until(world, 29 * HOUR).evicted)
    assert started(world, gang) and evicted < 100


@pytest.mark.parametrize(
    "policy", [{"min_runtime": 2 * DAY}, {"min_runtime": 0, "patient": True, "reclaim_within": 3 * DAY}]
)
@pytest.mark.parametrize(("running", "size"), [(1, 16), (16, 1)])
def test_the_reserved_job_starts_though_its_tenant_already_runs_such_jobs(policy, running, size):
    world = cluster(equals("v", "b"), nodes=64, **policy)
    reserve(world, 128)
    until(world, START - DAY)
    for _ in range(running):
        world.submit("v", size, gpu=8, gang=size > 1)
    world.submit("b", 60, gpu=8)
    until(world, START - HOUR)
    jobs = [u for _ in range(running) for u in world.submit("v", size, gpu=8, gang=size > 1)]
    assert started(until(world, START + 60), jobs), world.why(jobs[-1])


def test_a_job_that_runs_in_the_reservation_is_not_evicted_for_its_tenants_next():
    world = cluster(equals(*"vbcdefgh"), nodes=64, min_runtime=600)
    reserve(world, 128)
    for name in "bcdefgh":
        world.submit(name, 16, gpu=8)
    paper = world.run(DAY).submit("v", 15, gpu=8, gang=True)
    assert started(until(world, START + 2 * DAY), paper)
    world.submit("v", 16, gpu=8, gang=True)
    assert started(world.run(HOUR), paper)
    world.change_leader()
    assert started(world.run(HOUR), paper)


def test_a_reservation_does_not_leave_a_tenant_below_its_guarantee():
    world = cluster([Tenant("v"), Tenant("g", guarantee=amounts(16)), Tenant("b")], min_runtime=2 * DAY)
    assert not reserve(world, 16).short
    until(world, START - HOUR)
    for _ in range(4):
        world.submit("g", gpu=4)
        world.run(1).submit("b", gpu=4)
        world.run(1)
    world.submit("v", 2, gpu=8, gang=True)
    until(world, START + HOUR)
    assert world.running() == {"g": 16, "v": 16}


def test_it_does_not_reserve_tainted_nodes_while_others_are_to_be_had():
    world = cluster([Tenant("v", 0), Tenant("b")], nodes=6)
    for name in ("n0", "n1"):
        world.nodes[name] = world.nodes[name]._replace(taints=(Taint("maintenance", "", "NoSchedule"),))
        world.scheduler.set_node(name, world.nodes[name])
    planned = reserve(world, 16)
    world.submit("b", 40)
    gang = world.run(DAY).submit("v", 2, gpu=8, gang=True)
    assert started(until(world, START + HOUR), gang), (planned.nodes, planned.short, world.why(gang[0]))


def test_each_of_a_tenants_reservations_covers_jobs_for_its_own_nodes():
    world = cluster()
    reserve(world, 16, zone="a")
    reserve(world, 16, "r2", zone="b")
    world.submit("b", 40)
    for _ in range(2):
        world.run(DAY).submit("v", 2, gpu=8, gang=True, constraints=in_zone("a"))
    gang = world.submit("v", 2, gpu=8, gang=True, constraints=in_zone("b"))
    assert started(until(world, START + HOUR), gang), world.why(gang[0])


def test_an_idle_job_in_a_reservation_is_reclaimed():
    world = cluster(nodes=1, evict_idle=True)
    reserve(world, 8)
    [notebook] = until(world, START + 1).submit("v", gpu=8)
    world.run(3 * HOUR).update(notebook, is_idle=True)
    world.submit("b", gpu=8)
    assert world.run(HOUR).running() == {"b": 8}


def test_small_jobs_do_not_keep_the_reservation_from_a_larger_one_that_comes_later():
    world = cluster([Tenant("v", 0), Tenant("b")])
    reserve(world, 16)
    world.submit("b", 40)
    for number in range(200):
        world.submit("v", seconds=HOUR + 100 * (number % 9))
    gang = until(world, START + 600).submit("v", 2, gpu=8, gang=True)
    first = {each.uid for each in world.pods("v") if each.node}
    assert started(world.run(2 * HOUR), gang) and first.isdisjoint(pod.uid for _, pod, _ in world.evicted)
