"""Which node a pod gets: packing, steering, and rules about other pods."""

import random
from collections import Counter

import pytest

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import (
    UNRESTRICTED,
    PlacementRules,
    Reason,
    Spread,
)
from tests.engine.cluster import GPU, Cluster, amounts, equals, in_zone
from tests.engine.layouts import (
    IN_A_RACK,
    MOVABLE,
    NEAR_A_RACK,
    apart,
    nodes_of,
    plain,
    put_on,
    racks,
    running_on,
)
from tests.engine.test_queue_simulation import SEEDS


@pytest.mark.parametrize(("pack", "fewest", "most"), [(True, 12, 12), (False, 40, 64)])
def test_small_pods_fill_few_nodes_unless_the_scheduler_chooses(pack, fewest, most):
    cluster = plain(64, pack=pack)
    for number in range(96):
        cluster.at(number / 7, cluster.submit, "ab"[number % 2])
    assert cluster.run(30).running() == {"a": 48, "b": 48}
    assert fewest <= len({each.node for each in cluster.pods()}) <= most
    assert all(each.constraints == UNRESTRICTED for each in cluster.pods())


@pytest.mark.parametrize("gpu", [0, 1])
def test_a_pod_is_kept_off_reserved_room_by_steering_alone(gpu):
    cluster = plain(2, evict=False)
    put_on(cluster, "a", ["n0"], 4)
    put_on(cluster, "a", ["n1"], 6)
    cluster.submit("b", gpu=8, cpu=60)
    uids = cluster.run(5).submit("a", 2, gpu=gpu, cpu=8, unseen_needs=True, recreated=False)
    assert nodes_of(cluster.run(5), uids) == ["n1", "n1"]
    assert not any(life.avoid for life in cluster.lives.values())


def test_packing_yields_to_a_pods_own_preferences():
    cluster = plain(1)
    cluster.node("far", zone="b")
    put_on(cluster, "a", ["n0"], 1)
    liking = cluster.submit("a", 9, placement=PlacementRules(preferred=((1, in_zone("b")),)))
    assert Counter(nodes_of(cluster.run(5), liking)) == {"far": 8, "n0": 1}
    cluster.on_release = (told := []).extend
    cluster.submit("a", placement=PlacementRules(prefers_pods=True))
    cluster.run(5)
    assert [each.nominated_node for each in told] == [""]


def test_a_suspect_node_is_chosen_last_by_pods_and_by_gangs():
    cluster = racks(1, 2, 2)
    cluster.node("000", is_last=True, block="0", rack="0")
    put_on(cluster, "a", ["000"], 1)
    gang = cluster.submit("a", 2, gpu=4, gang=True, placement=IN_A_RACK)
    singles = cluster.submit("a", 16)
    assert "000" not in nodes_of(cluster.run(5), gang + singles)
    last = cluster.submit("a")
    assert nodes_of(cluster.run(5), last) == ["000"]


def test_a_node_that_the_scheduler_passes_over_does_not_undo_the_packing():
    cluster = plain(8)
    put_on(cluster, "a", ["n0"], 1)
    cluster.refuses = lambda _, node: node == "n0"
    for number in range(8):
        cluster.at(number, cluster.submit, "b")
    assert len(set(running_on(cluster.run(20), "b"))) == 1


def test_a_pod_that_a_cleared_node_refuses_gets_one_more_try():
    for refused, evictions, running in (({"n0"}, 2, 1), ({"n0", "n1", "n2"}, 2, 0)):
        cluster = plain(3, [Tenant("a"), Tenant("b", guarantee=amounts(8))])
        for node in ("n2", "n1", "n0"):
            put_on(cluster, "a", [node])
        cluster.refuses = lambda pod, node, refused=refused: pod.namespace == "b" and node in refused
        cluster.submit("b", gpu=8)
        assert cluster.run(600).running().get("b", 0) == 8 * running
        assert len(cluster.evicted) == evictions
        assert [why.code for _, why in cluster.warnings][-1:] == ["TurnedDown"] or running


@pytest.mark.parametrize("recreated", [True, False])
def test_a_pod_that_could_preempt_never_lends_its_room_but_can_lose_it(recreated):
    cluster = plain(1, [Tenant("a"), Tenant("b", guarantee=amounts(8)), Tenant("c", weight=0)])
    (uid,) = cluster.submit("a", gpu=8, priority=1000, bindable=False, recreated=recreated)
    cluster.run(1).submit("c", 8)
    assert cluster.run(100).running() == {}
    cluster.submit("b", 8)
    assert cluster.run(100).running() == {"b": 8}
    assert uid not in cluster.lives and all(each.gated for each in cluster.pods("a"))


def test_a_nominated_node_is_cleared_once_no_room_is_kept_there():
    cluster = plain(1)
    cluster.submit("a", gpu=9, nominated_node="n0")  # as a leader leaves it that dies between its two writes
    cluster.submit("a", bindable=False)
    assert [each.nominated_node for each in cluster.run(5).pods()] == ["", "n0"]
    assert [each.nominated_node for each in cluster.run(10).pods()] == ["", ""]


def test_a_pod_that_waits_for_an_autoscaler_is_not_steered():
    cluster = Cluster(equals("a"), values={"h100": 1})
    cluster.node("n", gpu=1, model="h100")
    cluster.autoscale(lambda _: False, h100=2)
    cluster.on_release = (told := []).extend
    cluster.submit("a", 2)
    cluster.run(1)
    assert [each.nominated_node for each in told] == ["n", ""]


def test_replicas_that_avoid_each_other_get_one_victim_on_each_node():
    cluster = plain(2, [Tenant("a"), Tenant("b", guarantee=amounts(2))])
    cluster.submit("a", 16)
    cluster.run(5).submit("b", 2, placement=apart("web"))
    assert running_on(cluster.run(30), "b") == ["n0", "n1"]
    assert sorted(pod.node for _, pod, _ in cluster.evicted) == ["n0", "n1"]


def test_a_pod_that_others_rule_out_waits_behind_the_gate_and_goes_when_one_leaves():
    cluster = plain(2)
    uids = cluster.submit("a", 3, placement=apart("web"))
    assert "only where anti-affinity" in cluster.run(60).why(uids[2]).text
    cluster.end(uids[0])
    assert running_on(cluster.run(1), "a") == ["n0", "n1"]
    gang = cluster.submit("b", 3, gang=True, placement=apart("other"))
    assert cluster.run(1).why(gang[0]).code == "CannotFit"


def test_the_borrower_that_has_the_port_is_the_victim():
    cluster = plain(1, [Tenant("a"), Tenant("b", guarantee=amounts(1))])
    (holder,) = put_on(cluster, "a", ["n0"], 1, placement=apart("port 80"))
    put_on(cluster, "a", ["n0"] * 7, 1)
    cluster.submit("b", placement=apart("port 80"))
    assert cluster.run(30).running() == {"a": 7, "b": 1}
    assert [pod.uid for _, pod, _ in cluster.evicted] == [holder]


@pytest.mark.parametrize("gang", [False, True])
def test_a_spread_is_kept(gang):
    cluster = Cluster(equals("a"))
    for name, gpu in (("a", 8), ("b", 8), ("c", 2)):
        cluster.node(name, gpu, zone=name)
    rules = PlacementRules(tags=frozenset(["web"]), spreads=(Spread("web", "zone", 1, 1, UNRESTRICTED),))
    cluster.submit("a", 8 if gang else 12, gang=gang, placement=rules)
    assert Counter(running_on(cluster.run(5), "a")) == {"a": 3, "b": 3, "c": 2}


def test_a_pod_whose_volume_is_missing_is_no_demand():
    cluster = plain(1)
    cluster.submit("a", 8)
    uids = cluster.run(5).submit(
        "b", 20, obstacle=Reason("VolumeNotReady", "its volume claim data does not exist")
    )
    assert (cluster.run(600).why(uids[0]).code, cluster.evicted) == ("VolumeNotReady", [])
    cluster.update(uids[0], obstacle=None)
    assert cluster.run(30).running() == {"a": 7, "b": 1}


def broken_rules(cluster, pod, node):
    """By the pods alone, as kube-scheduler would judge."""
    labels = {name: each.labels for name, each in cluster.nodes.items()}
    return any(
        tag in other.placement.tags and labels[other.node][label] == labels[node][label]
        for tag, label in pod.placement.avoids
        for other in cluster.pods()
        if other.node and other.uid != pod.uid
    )


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_under_churn_every_choice_is_one_that_the_scheduler_takes_and_all_comes_to_rest(seed):
    draw = random.Random(seed)
    tenants = [Tenant("a", 2), Tenant("b", guarantee=amounts(16)), Tenant("c")]
    cluster = racks(2, 2, 3, tenants, seed=seed, consolidate=bool(seed % 2), min_runtime=draw.choice([0, 60]))
    cluster.refuses = lambda pod, node: broken_rules(cluster, pod, node)
    chosen = {}

    def check(released):
        for pod in released:
            assert pod.nominated_node, "a pod is not steered"
            chosen[pod.uid] = pod.nominated_node
            places = {
                (each.node or each.nominated_node)[:2]
                for each in cluster.pods()
                if each.job == pod.job and not (each.gated or each.gone_by)
            }
            assert pod.placement.topology != IN_A_RACK.topology or len(places) == 1, "a gang leaves its rack"

    def check_victims(eviction):
        for pod, reason in eviction.victims:
            assert reason.code in ("Reclaimed", "Moved"), reason
            assert reason.code != "Moved" or (cluster.policy["consolidate"] and pod.min_count == 1)

    def submit():
        count, gpu = draw.choice([(1, 1), (3, 1), (1, 2), (1, 4), (1, 8), (2, 8), (3, 4), (5, 8)])
        gang = count > 1 and gpu > 1
        options = [PlacementRules(), apart(draw.randrange(3)), NEAR_A_RACK]
        rules = draw.choice(
            options + [IN_A_RACK] * 2 * (gang and count < 4) + [apart("big", "block")] * (not gang)
        )
        cluster.submit(
            draw.choice("abc"),
            count,
            gpu,
            seconds=draw.uniform(30, 900),
            gang=gang,
            placement=rules,
            **MOVABLE,
        )

    cluster.on_release, cluster.on_eviction = check, check_victims
    for _ in range(60):
        cluster.at(draw.uniform(0, 1200), submit)
    for _ in range(60):
        for pod in cluster.run(20).pods():
            assert not pod.unschedulable and pod.node in ("", chosen.get(pod.uid)), "a choice was refused"
            assert (
                not pod.gated
                or cluster.why(pod.uid)
                or any(chosen.get(p.uid) and not p.node for p in cluster.pods())
            )
    assert not cluster.run(100_000).pods() and not cluster.view.reservations()
    assert all(free[GPU] == 8000 for free in cluster.view.free().values())
