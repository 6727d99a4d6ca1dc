"""Which domain a gang gets, and what becomes of it there."""

import random

import pytest

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import (
    PlacementRules,
    Topology,
)
from tests.engine.cluster import Cluster, amounts, equals
from tests.engine.layouts import (
    IN_A_RACK,
    LEVELS,
    NEAR_A_RACK,
    nodes_of,
    plain,
    put_on,
    racks,
    running_on,
)


def test_a_gang_that_requires_a_rack_waits_whole_and_gathers_one():
    cluster = racks(1, 3, 8, evict=False)
    held = {rack: put_on(cluster, "a", [f"0{rack}{place}" for place in range(5)]) for rack in range(3)}
    gang = cluster.submit("b", 8, gpu=8, gang=True, placement=IN_A_RACK)
    text = cluster.run(5).why(gang[0]).text
    assert "requires one rack, and none has room for more than 3 such pods" in text
    assert "`consolidate: true`" in text
    cluster.end(held[1].pop())
    ((_, kept, _),) = cluster.run(5).view.reservations()
    assert sorted(kept) == ["014", "015", "016", "017"]
    cluster.submit("a", 20, gpu=8)
    for uid in held[1]:
        cluster.run(5).end(uid)
    assert running_on(cluster.run(5), "b") == [f"01{place}" for place in range(8)]


def test_room_for_a_gang_is_reclaimed_in_the_rack_where_that_costs_least():
    cluster = racks(
        2, 2, 4, [Tenant("a"), Tenant("b", guarantee=amounts(32)), Tenant("c", 1000, guarantee=amounts(96))]
    )
    put_on(cluster, "a", [name for name in cluster.nodes if not name.startswith("10")], 8, priority=1)
    put_on(cluster, "a", ["100", "101", "102", "103"], 8)
    cluster.submit("b", 4, gpu=8, gang=True, placement=IN_A_RACK)
    assert running_on(cluster.run(30), "b") == ["100", "101", "102", "103"]
    assert len(cluster.evicted) == 4


def test_a_gang_takes_the_smallest_domain_that_holds_it_and_the_fullest_of_those():
    cluster = racks(2, 2, 4)
    put_on(cluster, "a", ["000", "010", "011", "012", "110", "111"])
    gang = cluster.submit("b", 2, gpu=8, gang=True)
    assert nodes_of(cluster.run(5), gang) == ["112", "113"]


def test_a_gang_too_large_for_a_rack_takes_the_fewest_of_one_block_with_its_ranks_together():
    cluster = racks(2, 4, 4)
    taken = [
        "000",
        "010",
        "020",
        "030",
        "001",
        "011",
        "021",
        "031",
        "100",
        "110",
        "111",
        "112",
        "120",
        "130",
        "131",
    ]
    put_on(cluster, "a", taken)
    gang = cluster.submit("b", 12, gpu=4, gang=True, placement=NEAR_A_RACK)
    random.Random(0).shuffle(gang)
    for rank, uid in enumerate(gang):
        cluster.update(uid, rank=(rank,))
    assert nodes_of(cluster.run(5), gang) == sorted(["101", "102", "103", "121", "122", "123"] * 2)


def test_a_gang_that_has_gathered_part_of_a_rack_takes_the_rest_of_that():
    cluster = racks(1, 2, 4, evict=False)
    freed = put_on(cluster, "a", ["002", "003", "010", "011", "012"])[:4]
    put_on(cluster, "a", ["013"])
    gang = cluster.submit("b", 4, gpu=8, gang=True)
    cluster.run(5)
    for uid in freed:
        cluster.end(uid)
    assert nodes_of(cluster.run(5), gang) == ["000", "001", "002", "003"]


def test_a_preference_keeps_no_gang_waiting():
    cluster = racks(2, 1, 1)
    cluster.node("unlabelled")
    cluster.submit("a", 3, gpu=8, gang=True, placement=PlacementRules(Topology("no such level", False)))
    assert cluster.run(5).running() == {"a": 24}


@pytest.mark.parametrize(
    ("level", "said"),
    [
        ("rack", "requires one rack, and the largest holds 2 such pods"),
        ("row", "has no level row; use block or rack"),
    ],
)
def test_a_domain_that_cannot_be_had_is_named_and_blocks_no_one(level, said):
    cluster = racks(1, 2, 2)
    gang = cluster.submit("a", 3, gpu=8, gang=True, placement=PlacementRules(Topology(level, True)))
    cluster.submit("a", placement=PlacementRules(Topology("row", True)))
    cluster.submit("b", 32)
    reason = cluster.run(60).why(gang[0])
    assert (reason.code, cluster.running()) == ("CannotFit", {"b": 32}) and said in reason.text


def test_a_gang_follows_a_change_of_the_topology_and_of_labels():
    cluster = Cluster(equals("a"))
    for number in range(2):
        cluster.node(f"n{number}", block="b", rack=str(number))
    gang = cluster.submit("a", 2, gpu=8, gang=True, placement=IN_A_RACK)
    assert "has no level rack" in cluster.run(5).why(gang[0]).text
    cluster.policy["topology"] = LEVELS
    cluster.rearrange()
    assert "the largest holds 1 such pod." in cluster.run(5).why(gang[0]).text
    cluster.node("n0", block="b", rack="1")
    assert cluster.run(5).running() == {"a": 16}


@pytest.mark.parametrize(("size", "evictions"), [(3, 0), (4, 3)])
def test_a_lost_member_is_replaced_in_its_rack_or_the_gang_is_queued_again_whole(size, evictions):
    cluster = racks(1, 2, 4)
    cluster.submit("a", size, gpu=8, gang=True, placement=IN_A_RACK)
    lost = running_on(cluster.run(3600), "a")[0]
    cluster.remove_node(lost)
    now = running_on(cluster.run(70), "a")
    assert len(now) == size and len({name[:2] for name in now}) == 1
    assert (now[0][:2] == lost[:2], len(cluster.evicted)) == (not evictions, evictions)


@pytest.mark.parametrize("lost", [1, 2])
def test_a_gang_in_a_rack_keeps_the_room_of_crashed_pods_for_their_successors(lost):
    cluster = racks(1, 2, 3, [Tenant("a", guarantee=amounts(24)), Tenant("b")], min_runtime=300)
    gang = cluster.submit("a", 3, gpu=8, gang=True, job="j", placement=IN_A_RACK)
    cluster.run(5).submit("b", 30)
    cluster.run(5)
    for number, uid in enumerate(gang[:lost]):
        cluster.lose(uid)
        cluster.at(20 + number, lambda: cluster.submit("a", gpu=8, job="j", min_count=3, placement=IN_A_RACK))
    assert (cluster.run(25).running(), cluster.evicted) == ({"a": 24, "b": 24}, [])
    for pod in cluster.pods("a"):  # and not once the job is done
        cluster.run(1).end(pod.uid)
    assert cluster.run(1).running() == {"b": 30}


def test_a_pod_beyond_the_minimum_that_no_node_takes_does_not_end_its_gang():
    cluster = racks(1, 2, 3)
    cluster.submit("a", 2, gpu=8, gang=True, job="j", placement=IN_A_RACK)
    cluster.run(3000).submit("a", gpu=8, job="j", min_count=2, placement=IN_A_RACK, bindable=False)
    assert (cluster.run(600).running(), cluster.evicted) == ({"a": 16}, [])


def test_a_new_revision_is_not_tied_to_the_rack_that_the_old_one_fills():
    cluster, job = racks(1, 2, 2), {"gpu": 8, "job": "d", "min_count": 2, "placement": IN_A_RACK}
    old = cluster.submit("a", 2, source="old", **job)
    before = running_on(cluster.run(5), "a")
    for uid in old:
        cluster.submit("a", source="new", **job)
        assert cluster.run(5).running() == {"a": 24}
        cluster.end(uid)
    assert running_on(cluster, "a") == sorted(cluster.nodes.keys() - before)


@pytest.mark.parametrize("gang", [True, False])
@pytest.mark.parametrize("borrowed", [0, 72])
@pytest.mark.parametrize("takes", "012")
def test_a_job_that_one_rack_refuses_is_tried_in_the_others(gang, borrowed, takes):
    cluster = racks(1, 3, 3, [Tenant("a", guarantee=amounts(24)), Tenant("b")])
    cluster.refuses = lambda pod, node: pod.namespace == "a" and node[1] != takes
    cluster.submit("b", borrowed)
    cluster.run(5).submit("a", 2, gpu=8, gang=gang, placement=IN_A_RACK)
    assert [node[1] for node in running_on(cluster.run(3600), "a")] == [takes] * 2
    assert sum(pod.namespace == "b" for _, pod, _ in cluster.evicted) <= 3 * 16


def test_a_bare_gang_is_not_tied_to_a_rack_that_might_refuse_it():
    cluster, rules = racks(1, 2, 2), IN_A_RACK._replace(is_foreseen=False)
    cluster.refuses = lambda _, node: node[1] == "0"
    cluster.submit("a", 2, gpu=8, gang=True, recreated=False, placement=rules)
    assert running_on(cluster.run(5), "a") == ["010", "011"]


def test_a_gangs_time_to_bind_can_be_set():
    cluster = plain(2, bind_timeout=600)
    cluster.submit("a", 2, gpu=8, gang=True, bindable=False)
    assert not cluster.run(590).evicted and len(cluster.run(20).evicted) == 2
