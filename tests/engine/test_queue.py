"""The queue's decisions, on a virtual clock."""

from collections import Counter

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import Constraints, JobRules, Node, Taint, Toleration
from fleetshare.engine.selectors import Requirement
from tests.engine.cluster import GPU, Cluster, amounts, equals, in_zone


def cluster(tree, *gpus, **options):
    made = Cluster(tree, **options)
    for number, count in enumerate(gpus or [8]):
        made.node(f"n{number}", count)
    return made


def stream(world, tenant, every, seconds, **options):
    world.submit(tenant, seconds=seconds, **options)
    world.at(every, lambda: stream(world, tenant, every, seconds, **options))


def bound(world, uids):
    return [world.lives[uid].pod.node for uid in uids if uid in world.lives and world.lives[uid].pod.node]


def was_released(world, uids):
    return {pod.uid for pod in world.released} >= set(uids)


def test_idle_gpus_are_lent_taken_back_and_lent_again():
    world = cluster([Tenant("a"), Tenant("b", 3)])
    world.submit("a", 12)
    assert world.run(5).running() == {"a": 8}
    theirs = world.submit("b", 12)
    assert world.run(0.9).evicted == []
    assert world.run(3600).running() == {"a": 2, "b": 6}
    assert len(world.evicted) == 6
    for uid in theirs:
        world.end(uid)
    assert world.run(0.1).running() == {"a": 8}


def test_gpus_that_come_free_together_go_by_weight_down_the_tree():
    world = Cluster([Group("g", (Tenant("a"), Tenant("b", 2)), 3), Tenant("c")], evict=False)
    for tenant in "cba":
        world.submit(tenant, 20)
    world.run(1).node("n", 8)
    assert world.run(1).running() == {"a": 2, "b": 4, "c": 2}


@pytest.mark.parametrize(("first", "second"), ["ab", "ba"])
def test_tenants_take_turns_at_one_gpu_however_old_the_backlog_of_one(first, second):
    cluster = Cluster(equals("a", "b"))
    cluster.node("n", gpu=1)
    for name in (first, second):
        cluster.submit(name, 4, seconds=100)
        cluster.run(5)
    cluster.run(1000)
    assert [each.namespace for each in cluster.released] == [first, second] * 4
    assert not cluster.evicted


def test_a_guarantee_counts_only_up_to_demand():
    world = cluster([Tenant("a", guarantee=amounts(6)), Tenant("b"), Tenant("c")])
    world.submit("b", 8)
    world.run(1).submit("c", 8)
    assert world.run(60).running() == {"b": 4, "c": 4}
    world.submit("a", 8)
    assert world.run(60).running() == {"a": 6, "b": 1, "c": 1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"old": 4, "new": 4}),
        ({"jobs": {"new": JobRules(3)}}, {"old": 2, "new": 6}),
        ({"jobs": {"old": JobRules(0)}}, {"new": 8}),
        ({"jobs": {"old": JobRules(1, amounts(1))}}, {"old": 1, "new": 7}),
        ({"order": "FIFO"}, {"old": 8}),
        ({"order": "Priority"}, {"new": 8}),
    ],
)
def test_jobs_go_in_the_tenants_order(options, expected):
    world = Cluster(equals("a"), **options)
    world.submit("a", 12, job="old")
    world.run(2).submit("a", 12, job="new", cpu=2, priority=5)
    world.run(2).node("n", 8)
    assert Counter(pod.job for pod in world.run(5).released) == expected


def test_gangs_are_evicted_whole_and_no_more_than_needed():
    world = cluster(equals("p1", "p2"))
    for _ in range(4):
        world.submit("p1", 2, gang=True)
    world.run(1).submit("p2", 4, gang=True)
    smaller = world.run(0.5).submit("p2", 3, gang=True)
    assert world.run(7200).running() == {"p1": 4, "p2": 4}
    assert list(Counter(pod.job for _, pod, _ in world.evicted).values()) == [2, 2]
    assert world.why(smaller[0]).text.startswith("All 8 GPUs are in use. p2 is at its share, 4 of 4 GPUs")


def test_one_node_is_cleared_for_a_large_pod():
    world = cluster(equals("a", "b"), 4, 4)
    world.submit("a", 8)
    world.run(1).node("n0", 8)
    world.node("n1", 8)
    large = world.run(1).submit("b", gpu=8)
    assert "no tenant is above its share" in world.run(5).why(large[0]).text
    stream(world, "a", 1, float("inf"))
    assert world.run(120).running() == {"a": 8, "b": 8}
    assert [pod.node for _, pod, _ in world.evicted] == bound(world, large) * 4


def test_a_gang_past_its_share_is_not_starved_by_small_pods_nor_evicted():
    world = cluster(equals("a", "b"))
    stream(world, "a", 0.5, 10)
    gang = world.run(30).submit("b", 5, gang=True)
    assert len(bound(world.run(600), gang)) == 5
    assert world.evicted == []


def test_a_hold_past_the_share_that_gains_nothing_is_lent_until_it_could():
    world = cluster(equals("a", "b", "c"), 12)
    staying = world.submit("a", 4)
    gang = world.run(1).submit("b", 9, gang=True, seconds=50)
    small = world.run(1).submit("c", 4, seconds=100)
    assert world.run(500).why(small[0]).code == "RoomHeld"
    assert was_released(world.run(150), small)
    stream(world, "c", 5, 30)
    assert world.run(3000).running()["c"] == 6
    world.end(staying[0])
    assert was_released(world.run(120), gang)


@pytest.mark.parametrize("options", [{}, {"hard": {"a": amounts(6)}}])
def test_a_tenants_small_pods_do_not_starve_its_own_large_one(options):
    world = cluster(equals("a"), **options)
    stream(world, "a", 1, 5.5)
    large = world.run(20).submit("a", gpu=6, seconds=5)
    assert was_released(world.run(30), large)


def test_small_pods_go_on_overtaking_a_large_one_that_their_waiting_would_not_help():
    world = cluster(equals("a"))
    world.submit("a", 4)
    world.run(1).submit("a", gpu=8)
    stream(world, "a", 1, 2.5)
    assert len(world.run(100).released) > 100


def test_a_sibling_takes_back_its_part_of_a_groups_limit():
    world = cluster([Group("g", tuple(equals("a", "b")), limit=amounts(4)), Tenant("c")])
    world.submit("a", 8)
    world.submit("c", 2)
    world.run(1).submit("b", 8)
    assert world.run(60).running() == {"a": 2, "b": 2, "c": 2}


def test_a_quota_tenants_share_is_not_lent_and_its_pods_claim_it():
    world = cluster(equals("a"))
    world.submit("a", 12)
    world.run(1).tree, world.quota = tuple(equals("a", "q")), {"q"}
    world.rearrange()
    assert world.run(60).evicted == []
    theirs = world.submit("q", 3)
    assert world.run(60).running() == {"a": 5, "q": 3}
    for uid in theirs:
        world.end(uid)
    assert world.run(60).running() == {"a": 5}


def test_a_groups_limit_is_taken_back_for_a_new_quota_tenant_but_not_for_being_lowered():
    def group(limit, *names):
        return (Group("g", tuple(equals(*names)), limit=amounts(limit)),)

    world = cluster(group(8, "a"), 16, min_runtime=100)
    world.submit("a", 8)
    world.run(1).tree = group(6, "a")
    world.rearrange()
    assert world.run(50).evicted == []
    world.tree, world.quota = group(8, "a", "q"), {"q"}
    world.rearrange()
    assert (len(world.run(45).evicted), world.run(3600).running(), len(world.evicted)) == (0, {"a": 4}, 4)


def test_a_request_that_a_quota_sibling_keeps_out_is_told_so():
    world = cluster(equals("q", "other", "a"), 24, quota="q")
    world.submit("q", 4)
    world.submit("other", 14)
    world.run(1).tree = (Group("g", tuple(equals("a", "q")), limit=amounts(4)), Tenant("other"))
    world.rearrange()
    (uid,) = world.submit("a")
    text = world.run(60).why(uid).text
    assert "the limit of QuotaGroup g" in text and "q is above its share" in text and "other" not in text


def test_victims_are_the_lowest_in_priority_then_the_youngest_and_bare_pods_last():
    world = cluster([Tenant("a"), Tenant("b", 7)])
    kinds = {"bare": {"recreated": False}, "high": {"priority": 9}, "old": {}, "young": {}}
    for job, fields in kinds.items():
        world.run(2).submit("a", 2, job=job, **fields)
    for _ in range(7):
        world.run(10).submit("b")
    evicted = [pod.job for _, pod, _ in world.run(10).evicted]
    assert evicted == ["young", "young", "old", "old", "high", "high", "bare"]


def test_no_one_is_evicted_unless_room_results():
    world = cluster(equals("a", "b"), 4, 4)
    world.node("n1", 4, zone="b")
    world.submit("a", 1, constraints=in_zone("b"), non_preemptible="it says so")
    world.run(1).submit("a", 7)
    waiting = world.run(1).submit("b", gpu=4, constraints=in_zone("b"))
    assert "not reclaimable: it says so" in world.run(60).why(waiting[0]).text
    assert world.evicted == []


def test_young_pods_and_budgets_are_respected_and_named():
    world = cluster(equals("a", "b"), min_runtime=100)
    world.budgets["a"] = 1
    world.submit("a", 8)
    waiting = world.run(1).submit("b", 2)
    assert "less than minRuntime (100 s)" in world.run(90).why(waiting[0]).text
    assert world.run(15).running() == {"a": 7, "b": 1}
    assert "PodDisruptionBudget a does not allow it" in world.why(waiting[1]).text


def test_no_running_pod_goes_for_a_release_of_its_tenant_that_has_yet_to_be_written():
    world = cluster(equals("a", "b"))
    world.submit("a", 5)
    world.run(1).unreachable.add("a")
    late = world.submit("a", 3)
    world.run(1).submit("b", 4)
    assert world.run(60).running() == {"a": 4, "b": 1}
    for uid in late:
        world.update(uid, gated=False)
    world.unreachable.clear()
    world.at(0, world._schedule)
    assert world.run(60).running() == {"a": 4, "b": 4}


def test_pods_that_cannot_be_reclaimed_never_borrow():
    world = cluster(equals("a", "b"))
    firm = world.submit("a", 6, non_preemptible="it says so")
    world.run(1).submit("a", 6)
    assert len(bound(world.run(1), firm)) == 4
    assert world.running() == {"a": 8}
    assert "cannot be reclaimed is 4 GPUs, with 4 in use" in world.why(firm[-1]).text


def test_a_replacement_needs_no_quorum_and_goes_first():
    world = cluster(equals("a", "b"), evict=False)
    gang = world.submit("a", 8, gang=True, job="g")
    world.run(1).submit("b", 2, seconds=10)
    world.run(1).end(gang[0], again=True)
    assert world.run(15).running() == {"a": 8}


def test_the_rest_of_a_half_released_gang_goes_before_all_else():
    world = Cluster([Tenant("a"), Tenant("b", 100)], evict=False)
    world.submit("b", 8)
    for uid in world.submit("a", 6, gang=True)[:2]:
        world.update(uid, gated=False)
    world.node("n", 8)
    assert world.run(1).running() == {"a": 6, "b": 2}


def test_what_cannot_run_says_why_blocks_nothing_and_moves_no_share():
    world = cluster(equals("a", "b"), 4, 4)
    reasons = {
        "needs 5 GPUs, and no node that it can use has more than 4": {"gpu": 5},
        "fit none of the 2 open nodes": {"constraints": in_zone("moon")},
        "gang needs 3 pods, and has 1": {"min_count": 3},
        "until its other gates go: kueue": {"other_gates": ("kueue",)},
    }
    waiting = {text: world.submit("b", **fields)[0] for text, fields in reasons.items()}
    world.submit("a", 12)
    assert world.run(60).running() == {"a": 8}
    assert world.view.share("a")[GPU] == 8000
    for text, uid in waiting.items():
        assert text in world.why(uid).text


def test_a_pod_that_no_node_takes_stops_its_job_and_soon_no_one_else():
    world = cluster(equals("a", "b"))
    world.submit("a", gpu=8, bindable=False, job="bad")
    later = world.run(1).submit("a", gpu=0, job="bad")
    world.submit("b", 8)
    assert world.run(5).running() == {}
    assert world.run(10).running() == {"b": 8}
    assert world.run(600).why(later[0]).code == "JobStuck"
    assert world.evicted == []


def test_a_gang_that_is_not_bound_whole_is_taken_back_ever_less_often():
    world = cluster(equals("a"))
    world.submit("a", 2, job="g", min_count=3)
    world.submit("a", 1, job="g", min_count=3, bindable=False)
    assert world.run(59).running() == {"a": 2}
    assert world.run(5).running() == {}
    times = sorted({round(at) for at, _, _ in world.run(1000).evicted})
    assert times == [60, 150, 270, 450, 750]


def test_a_half_bound_gang_that_would_not_come_back_is_left_and_told():
    world = cluster(equals("a"))
    world.submit("a", 1, job="g", min_count=2, recreated=False)
    world.submit("a", 1, job="g", min_count=2, recreated=False, bindable=False)
    assert [reason.code for _, reason in world.run(600).warnings] == ["GangNotBound"] * 2
    assert world.evicted == []


def test_the_scheduler_gets_no_chance_to_put_a_small_pod_where_a_large_one_must_go():
    for seed in range(20):
        world = cluster(equals("a"), 8, 1, seed=seed)
        world.submit("a", gpu=8)
        world.submit("a", gpu=1)
        assert world.run(1).running() == {"a": 9}


def test_tenants_that_lack_different_resources_do_not_evict_each_other_for_ever():
    world = Cluster(equals("a", "b"))
    world.node("n", gpu=4, cpu=8)
    world.submit("a", 8, gpu=1, cpu=0.5)
    world.run(1).submit("b", 8, gpu=0, cpu=3)
    world.submit("b", 8, gpu=2, cpu=1)
    before = len(world.run(600).evicted)
    assert len(world.run(6000).evicted) == before


def test_taints_and_comparisons_decide_which_nodes_a_pod_can_use():
    node = Node({}, {"cores": "12"}, (Taint("gpu", "yes", "NoSchedule"),))
    for toleration, expected in (
        (Toleration("gpu", "yes", ""), True),
        (Toleration("", None, ""), True),
        (Toleration("gpu", "no", ""), False),
        (Toleration("gpu", None, "NoExecute"), False),
    ):
        assert Constraints(tolerations=(toleration,)).admits(node) == expected
    for operator, value, expected in (("Gt", "8", True), ("Lt", "8", False), ("Gt", "many", False)):
        constraints = Constraints(((Requirement("cores", operator, (value,)),),), (Toleration("", None, ""),))
        assert constraints.admits(node) == expected


@pytest.mark.parametrize(
    "kind", [{"gone_by": 3}, {"of_node": True, "non_preemptible": "it belongs to its node"}]
)
def test_a_pod_goes_once_what_seemed_to_stay_is_gone(kind):
    world = cluster(equals("a", "b"))
    (in_the_way,) = world.submit("a")
    world.run(1).update(in_the_way, **kind)
    (large,) = world.run(10).submit("b", gpu=8)
    assert world.run(10).why(large).code == ("CannotFit" if "of_node" in kind else "ReclaimBlocked")
    world.end(in_the_way)
    assert world.run(1).running() == {"b": 8}


def test_one_member_that_cannot_be_reclaimed_keeps_its_whole_gang_from_borrowing():
    world = cluster(equals("a", "b"))

    def gang(name, workers):
        world.submit("a", gpu=0, job=name, min_count=workers + 1, non_preemptible="it says so")
        return world.submit("a", workers, job=name, min_count=workers + 1)[0]

    too_large, _, second = gang("x", 8), gang("y", 3), gang("z", 2)
    assert world.run(5).running() == {"a": 3}
    assert (world.why(too_large).code, world.why(second).code) == ("CannotFit", "LimitReached")

    world.submit("b", 5, gang=True, job="w")
    (joining,) = world.run(1).submit("b", gpu=0, job="w", min_count=5, non_preemptible="it says so")
    assert "needs 5 GPUs, but what the tenant may have" in world.run(1).why(joining).text


def test_pods_on_nodes_outside_the_pool_take_nothing_of_it():
    world = cluster(equals("a", "b"))
    outside = Node(amounts(8, 64) | {"pods": 110_000}, {"zone": "b"})
    world.nodes["outside"] = outside
    world.scheduler.set_node("outside", outside, pooled=False)
    world.submit("a", 12, constraints=in_zone("b"))
    world.run(1).submit("b", 12, constraints=in_zone("a"))
    assert (world.run(600).running(), world.evicted) == ({"a": 8, "b": 8}, [])
    world.end(world.released[0].uid)
    assert world.run(1).running() == {"a": 8, "b": 8}


def test_pods_on_nodes_outside_the_pool_count_against_limits():
    world = cluster([Group("g", (Tenant("a", limit=amounts(3)), Tenant("b")), limit=amounts(5))])
    outside = Node(amounts(8, 64) | {"pods": 110_000}, {"zone": "b"})
    world.nodes["outside"] = outside
    world.scheduler.set_node("outside", outside, pooled=False)
    first = world.submit("a", 4, constraints=in_zone("b"))
    world.run(1).submit("b", 4, constraints=in_zone("a"))
    assert (world.run(600).running(), world.evicted) == ({"a": 3, "b": 2}, [])
    for uid in first[1:]:
        world.end(uid)
    assert world.run(1).running() == {"a": 1, "b": 4}


def test_a_mark_of_eviction_that_is_not_from_the_pods_lifetime_evicts_nothing():
    world = cluster(equals("a")).run(100)
    for evicting_since in (10**12, 1):
        world.submit("a", 2, gang=True, evicting_since=evicting_since)
    assert (world.run(600).running(), world.evicted) == ({"a": 4}, [])


def test_many_pods_that_no_node_takes_leave_the_queue_at_rest():
    world = cluster(equals("a"), 8, 8)
    world.submit("a", 6, gpu=4, bindable=False, job="")
    assert len(world.run(600).released) == 6
    assert world.scheduler.due == float("inf")


def test_a_gang_that_is_older_than_the_queue_is_completed_past_assured_but_does_not_grow():
    world = cluster([Tenant("a"), Tenant("b", 7)], 16)
    old = {"job": "g", "min_count": 4}
    for uid in world.submit("a", 2, non_preemptible="it ran before", pre_existing=True, **old):
        world.update(uid, gated=False, node="n0", started=0)
    large = world.submit("a", 2, gpu=4, **old)
    assert world.run(5).running() == {"a": 2}
    for uid in large:
        world.end(uid)
    world.submit("a", 2, **old)
    assert world.run(5).running() == {"a": 4}
