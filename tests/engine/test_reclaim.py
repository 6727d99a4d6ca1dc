"""When lent GPUs come back, and from whom."""

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import Membership
from tests.engine.cluster import amounts, equals, in_zone
from tests.engine.test_queue import bound, cluster, stream

HOUR, YEAR = 3600, 365 * 86400


def victims(world):
    return sorted({pod.job for _, pod, _ in world.evicted})


def first_eviction(world):
    return round(world.evicted[0][0])


def test_a_gang_that_is_too_large_for_fairness_goes_after_reclaim_within_and_then_nothing_moves():
    world = cluster(equals("a", "b"))
    world.submit("a", 8, gang=True)
    (waiting, *_) = world.run(100).submit("b", 3)
    assert (
        "None is reclaimed for it for another 50 min: a borrower would end"
        in world.run(600).why(waiting).text
    )
    assert (world.run(100 * HOUR).running(), len(world.evicted), first_eviction(world)) == (
        {"b": 3},
        8,
        100 + HOUR,
    )


def test_victims_that_are_fair_in_one_order_are_taken_whichever_is_found_first():
    world = cluster([Tenant("a", 7), Tenant("b", 9)], 8, 8)
    world.submit("a", 2, gpu=4)
    world.run(10 * HOUR).submit("a", 2, gpu=4, gang=True, job="young")
    world.run(100).submit("b", 9, gang=True)
    assert world.run(10).running() == {"a": 4, "b": 9}


def test_a_guarantee_does_not_wait_for_that():
    world = cluster([Tenant("a"), Tenant("b", guarantee=amounts(4))], patient=True)
    world.submit("a", 8, gang=True)
    world.run(HOUR).submit("b", 3)
    assert world.run(5).running() == {"b": 3}


@pytest.mark.parametrize("asked", [1, 3, 4, 24, 128])
def test_any_part_of_a_share_is_had_from_large_gangs(asked):
    world = cluster([Tenant("a", 3), Tenant("b")], *[8] * 64)
    for _ in range(8):
        world.submit("a", 8, gpu=8, gang=True)
    world.run(10).submit("b", asked)
    assert world.run(HOUR + 300).running()["b"] == asked
    assert len(world.run(10 * HOUR).evicted) == 8 * -(-asked // 64)


def test_a_small_job_is_not_kept_out_by_any_number_of_its_tenants_oversized_ones():
    world = cluster([Tenant("a"), Tenant("b", 15)], *[8] * 64)
    world.submit("b", 70, gpu=8)
    for count in range(5, 17):
        world.run(1).submit("a", count, gpu=8, gang=True)
    notebook = world.run(1).submit("a")
    assert bound(world.run(60), notebook)


def test_a_guarantee_of_gpus_gets_the_cpus_that_a_borrower_has_spread_over_every_node():
    world = cluster([Tenant("a", guarantee=amounts(4)), Tenant("b")], 8, 8, patient=True)
    world.submit("b", 2, gpu=0, cpu=58)
    waiting = world.run(HOUR).submit("a", cpu=8)
    assert bound(world.run(10), waiting)


@pytest.mark.parametrize("guarantee", [0, 8])
def test_only_a_guarantee_clears_a_node_of_what_a_tenant_within_its_share_has_borrowed(guarantee):
    world = cluster([Tenant("a", guarantee=amounts(guarantee)), Tenant("b"), Tenant("idle", 6)], 4, 4)
    world.submit("b", 8)
    for name in ("n0", "n1"):
        world.run(1).node(name, 8)
    world.run(HOUR).submit("a", gpu=8)
    assert world.run(10 * HOUR).running() == {"b": 8} | ({"a": 8} if guarantee else {})
    assert len(world.evicted) == guarantee // 2


def test_a_guarantee_waits_for_a_young_borrower_rather_than_take_from_a_tenant_within_its_share():
    tree = [Tenant("a", guarantee=amounts(1)), Tenant("old", 3), Tenant("young"), Tenant("idle", 4)]
    world = cluster(tree, min_runtime=300)
    world.submit("old", 5, job="old")
    world.run(HOUR).submit("young", 3, job="young")
    world.run(10).submit("a")
    assert (victims(world.run(HOUR)), first_eviction(world)) == (["young"], HOUR + 300)


def test_a_second_head_does_not_start_min_runtime_anew():
    world = cluster([Tenant("a", 0), Tenant("b", guarantee=amounts(8))], min_runtime=300)
    head = {"job": "ray", "membership": Membership("ray", "head")}
    world.submit("a", gpu=8, **head)
    stream(world, "a", 100, 150, gpu=0, **head)
    waiting = world.run(HOUR).submit("b", gpu=8)
    assert bound(world.run(310), waiting)


def test_a_wait_as_a_borrower_does_not_count():
    world = cluster([Tenant("a", 9), Tenant("b")])
    world.submit("a", 8, gang=True)
    world.run(1).submit("b", gpu=3)
    world.run(5 * HOUR).tree = tuple(equals("a", "b"))
    world.rearrange()
    assert (world.run(HOUR - 10).running(), world.run(20).running()) == ({"a": 8}, {"b": 3})


def test_a_new_leader_keeps_the_clock():
    world = cluster(equals("a", "b"))
    world.submit("a", 8, gang=True)
    world.run(100).submit("b", 3)
    world.run(HOUR / 2).change_leader()
    assert first_eviction(world.run(HOUR)) == pytest.approx(100 + HOUR, abs=1)


def test_a_node_is_cleared_even_if_that_takes_more_small_pods_than_their_tenant_has_borrowed():
    world = cluster(equals("a", "b"), 6, 6)
    world.submit("a", 12)
    for name in ("n0", "n1"):
        world.run(1).node(name, 8)
    large = world.run(1).submit("b", gpu=8)
    assert not bound(world.run(HOUR - 10), large)
    assert world.run(100 * HOUR).running() == {"a": 8, "b": 8}
    assert len(world.evicted) == 6


@pytest.mark.parametrize(("asked", "within", "after"), [(4, 100, 8), (2, 100, 16), (1, 100, 32), (1, 20, 20)])
def test_patience_is_in_proportion_to_the_work_that_was_done_when_the_wait_began(asked, within, after):
    world = cluster(equals("a", "b"), patient=True, reclaim_within=within * HOUR)
    world.submit("a", gpu=8)
    (waiting,) = world.run(4 * HOUR).submit("b", gpu=asked)
    assert f"for another {after - 2} h: with `reclaim: Patient`" in world.run(2 * HOUR).why(waiting).text
    assert first_eviction(world.run(200 * HOUR)) == (4 + after) * HOUR


def test_patience_for_cpus_is_measured_in_cpus():
    world = cluster(equals("a", "b"), patient=True, reclaim_within=100 * HOUR)
    world.submit("a", gpu=0, cpu=64)
    world.run(HOUR).submit("b", gpu=0, cpu=16)
    assert first_eviction(world.run(200 * HOUR)) == 5 * HOUR


def test_a_guarantee_of_a_group_does_not_hurry_its_members_against_each_other():
    world = cluster([Group("g", tuple(equals("a", "b")), guarantee=amounts(16)), Tenant("c")], patient=True)
    world.submit("a", 8)
    world.run(1000).submit("b")
    assert first_eviction(world.run(HOUR)) == 2000


def test_a_notebook_under_a_guarantee_takes_the_small_pod_and_not_the_gang():
    world = cluster([Tenant("a", 0), Tenant("b", guarantee=amounts(1)), Tenant("c", 0)], *[8] * 8, 1)
    world.submit("a", job="small")
    world.run(HOUR).submit("a", 8, gpu=8, gang=True, job="gang")
    world.run(60).submit("b")
    assert (victims(world.run(60)), world.running()) == (["small"], {"a": 64, "b": 1})


@pytest.mark.parametrize(
    ("first", "second", "victim"),
    [
        ({"gpu": 4}, {"count": 4}, "second"),
        ({"count": 4}, {"gpu": 4}, "second"),
        ({"count": 4, "loses_work": False}, {"gpu": 4}, "first"),
        ({"count": 4}, {"gpu": 4, "priority": 1}, "first"),
        ({"count": 4}, {"gpu": 4, "recreated": False}, "first"),
        ({"count": 4}, {"gpu": 4, "grace": YEAR}, "first"),
    ],
)
def test_victims_are_those_that_lose_the_least_work(first, second, victim):
    world = cluster([Tenant("a"), Tenant("b", 3)], 4, 4)
    world.submit("a", job="first", **first)
    world.run(HOUR).submit("a", job="second", **second)
    world.run(HOUR).submit("b", gpu=4)
    assert victims(world.run(60)) == [victim]


@pytest.mark.parametrize(("age", "victim"), [(HOUR, "small"), (10 * HOUR, "large")])
def test_work_is_gpus_times_time(age, victim):
    world = cluster([Tenant("a", 0), Tenant("b", guarantee=amounts(1))], 9)
    world.submit("a", job="small")
    world.run(age).submit("a", gpu=8, job="large")
    world.run(600).submit("b")
    assert victims(world.run(60)) == [victim]


@pytest.mark.parametrize("deleted", [None, 0, 10 * HOUR])
def test_a_year_to_stop_is_cut_to_the_policys_most_whoever_deleted_the_pod(deleted):
    world = cluster([Tenant("a"), Tenant("b", guarantee=amounts(8))], min_runtime=300)
    (slow,) = world.submit("a", gpu=8, grace=YEAR)
    world.run(400)
    if deleted is not None:
        world.delete(slow, YEAR)
        assert world.run(deleted).evicted == []
    waiting = world.submit("b", gpu=8)
    assert bool(bound(world.run(890), waiting)) == bool(deleted)
    assert bound(world.run(15), waiting)


def test_no_one_waits_for_a_pod_that_is_slow_to_stop_and_not_borrowed():
    world = cluster(equals("a", "b", "c"), 4, 4, 4)
    (slow,) = world.submit("a", gpu=4)
    world.run(1).submit("c", 2, gpu=4, job="borrower")
    world.run(1).delete(slow, YEAR)
    waiting = world.run(1).submit("b", gpu=4)
    assert (bool(bound(world.run(10), waiting)), victims(world)) == (True, ["borrower"])


def test_a_pod_from_before_the_upgrade_keeps_its_grace_period_and_no_other_goes_in_its_place():
    world = cluster(equals("a", "b"))
    world.submit("a", 2, gpu=4, grace=2 * HOUR, keeps_grace=True)
    waiting = world.run(1).submit("b", gpu=4)
    assert not bound(world.run(2 * HOUR - 10), waiting)
    assert (bool(bound(world.run(20), waiting)), len(world.evicted)) == (True, 1)


class TestLentReservations:
    @pytest.fixture
    def world(self):
        """Each node has one long pod that may not be evicted, and b is entitled to a whole node."""
        tree = Tenant("a", guarantee=amounts(2)), Tenant("b", 4), Tenant("c")
        world = cluster(tree, min_runtime=10 * HOUR, patient=True)
        world.node("n1", 8, zone="b")
        zones = map(in_zone, "ab")
        world.long = [world.submit("a", non_preemptible="so", constraints=each)[0] for each in zones]
        world.large = world.run(1).submit("b", gpu=8)
        return world.run(1)

    def test_others_use_the_room_until_a_node_can_be_cleared(self, world):
        world.submit("c", 14)
        assert world.run(500).running() == {"a": 2, "c": 7}
        assert (world.run(200).running(), world.run(5 * HOUR).evicted) == ({"a": 2, "c": 14}, [])
        (node,) = world.view.reservations()[0].nodes
        world.end(next(uid for uid in world.long if world.lives[uid].pod.node == node))
        assert world.run(15).running() == {"a": 1, "b": 8, "c": 7}
        assert "It ran on room that was reserved for that job" in world.evicted[0][2].text

    @pytest.mark.parametrize("cause", ["annotation", "budget", "policy"])
    def test_not_pods_that_could_not_be_evicted(self, world, cause):
        world.budgets |= {"c": 1} if cause == "budget" else {}
        world.policy["evict"] = cause != "policy"
        world.rearrange()
        world.submit("c", 7, job="first")
        late = world.run(1).submit("c", non_preemptible="so" * (cause == "annotation"))
        assert not bound(world.run(5 * HOUR), late)

    def test_guests_that_come_and_go_hold_nothing_up(self, world):
        stream(world, "c", 20, 300)
        world.run(2 * HOUR)
        for uid in world.long:
            world.end(uid)
        assert bound(world.run(15), world.large)


class TestNotice:
    @pytest.fixture
    def world(self):
        world = cluster(equals("a", "b"), eviction_notice=300)
        world.own = world.submit("a", 8)
        world.waiting = world.run(9).submit("b", gpu=2)
        world.run(100)
        assert [(round(when), round(at)) for when, _, at in world.notices] == [(10, 310)] * 2
        world.told = {uid for _, uid, _ in world.notices}
        return world

    def withdrawn(self, world):
        return {uid for _, uid, at in world.notices if at is None}

    def test_the_victims_go_when_they_were_told(self, world):
        assert "Their notice ends in 3.4 min" in world.why(world.waiting[0]).text
        assert {(round(at), pod.uid) for at, pod, _ in world.run(HOUR).evicted} == {
            (310, u) for u in world.told
        }
        assert (world.running(), len(world.notices)) == ({"a": 6, "b": 2}, 2)

    def test_a_new_leader_keeps_the_victims_and_the_time(self, world):
        world.change_leader()
        assert {(round(at), pod.uid) for at, pod, _ in world.run(HOUR).evicted} == {
            (310, u) for u in world.told
        }
        assert len(world.notices) == 2

    @pytest.mark.parametrize("cause", ["deleted", "new node", "weight", "never", "deleted with no leader"])
    def test_it_is_withdrawn_if_the_need_ends(self, world, cause):
        if "deleted" in cause:
            world.end(world.waiting[0])
        if cause == "new node":
            world.node("n1", 2)
        if "leader" in cause:
            world.change_leader()
        world.tree = (Tenant("a", 100 if cause == "weight" else 1), Tenant("b"))
        world.policy["evict"] = cause != "never"
        world.rearrange()
        assert (self.withdrawn(world.run(2)), world.run(2 * HOUR).evicted) == (world.told, [])

    def test_it_is_withdrawn_from_one_victim_if_another_pod_ends(self, world):
        world.end(next(uid for uid in world.own if uid not in world.told))
        assert (len(self.withdrawn(world.run(2))), len(world.run(HOUR).evicted)) == (1, 1)

    def test_victims_that_leave_early_give_their_room_early(self, world):
        for uid in world.told:
            world.end(uid, again=True)
        assert (world.run(1).running(), world.run(HOUR).evicted) == ({"a": 6, "b": 2}, [])

    def test_a_gang_that_loses_a_pod_to_the_claimant_goes_whole_when_it_was_told(self):
        world = cluster([Tenant("a"), Tenant("b", guarantee=amounts(1))], 8, 8, eviction_notice=300)
        gang = world.submit("a", 2, gpu=8, gang=True)
        waiting = world.run(9).submit("b")
        world.run(100).end(gang[0], again=True)
        assert bound(world.run(1), waiting)
        assert ([round(at) for at, _, _ in world.run(HOUR).evicted], world.running()) == ([310], {"b": 1})

    @pytest.mark.parametrize("stays", [True, False])
    def test_a_groups_limit_is_taken_back_with_notice(self, stays):
        def group(*names):
            world.tree, world.quota = (Group("g", tuple(equals(*names)), limit=amounts(8)),), {"q"} & {*names}
            world.rearrange()

        world = cluster(equals("a"), 16, eviction_notice=300)
        world.submit("a", 8)
        world.run(9)
        group("a", "q")
        assert (len(world.run(100).notices), world.evicted) == (4, [])
        group("a", *"q" * stays)
        assert [round(at) for at, _, _ in world.run(HOUR).evicted] == [310] * 4 * stays
        assert len(self.withdrawn(world)) == 4 * (not stays)


@pytest.mark.parametrize(
    ("guarantee", "cpu", "evictions"),
    [(0, 1, 0), (3, 1, 1), (0, 64, 1)],
    ids=["share", "guarantee", "no fit"],
)
def test_no_share_is_reclaimed_for_the_pods_of_a_tenant_that_has_gone(guarantee, cpu, evictions):
    b, x = Tenant("b", guarantee=amounts(guarantee)), Tenant("x", guarantee=amounts(3))
    world = cluster([Tenant("a", weight=0), b, x], reclaim_after=100)
    world.submit("b", 2)
    world.submit("x", 6)
    (freed,), _ = world.run(5).submit("a", cpu=cpu), world.submit("b")
    world.run(5).tree = (b, x)
    world.rearrange()
    assert len(world.run(200).evicted) == evictions
    world.end(freed)
    assert world.run(20).running() == {"b": 3, "x": 5}


@pytest.mark.parametrize(("size", "evicted"), [(4, 4), (6, 0)])
def test_a_gang_that_passed_no_gate_reclaims_only_if_all_of_it_is_within_the_share(size, evicted):
    """As after a pause, which lets every pod through."""
    world = cluster(equals("a", "b"))
    world.submit("a", 8)
    for uid in world.run(HOUR).submit("b", size, gang=True, keeps_grace=True):
        world.update(uid, gated=False, unschedulable="room")
    assert len([pod for _, pod, _ in world.run(50).evicted if pod.namespace == "a"]) == evicted
