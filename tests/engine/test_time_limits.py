"""Time limits, backfill and expected starts."""

import random

import pytest

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import Membership, UsersRules
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.simulator.estimates import Estimates
from tests.engine.cluster import FOREVER, Cluster, amounts, equals
from tests.engine.test_queue_simulation import SEEDS

MINUTE, HOUR = 60, 3600


def with_nodes(names="abc", nodes=1, **policy):
    world = Cluster(equals(*names), **policy)
    for number in range(nodes):
        world.node(f"n{number}", rack=f"r{number // 2}")
    return world


def timed(world, tenant, limit, count=1, **fields):
    """It would run for ever."""
    return world.submit(tenant, count, cpu=0, limit=limit, max_runtime=limit, **fields)


def started(world, uids):
    return all(uid in world.lives and world.lives[uid].pod.node for uid in uids)


def estimates(world):
    view = world.view
    found = Estimates(Snapshot(view.rules_now(), view.nodes(), list(view.pods())), world.now)
    list(found.play())
    return found.starts


@pytest.mark.parametrize("non_preemptible", ["", "so"])
def test_a_job_has_notice_and_ends_at_its_limit_under_any_leader(non_preemptible):
    world = with_nodes(eviction_notice=300, evict=False, evictions_a_minute=1)
    world.budgets["a"] = 0
    gang = timed(world, "a", HOUR, 2, gang=True, non_preemptible=non_preemptible)
    world.run(HOUR - 400).change_leader()
    assert not world.run(50).notices
    world.run(100).change_leader()
    world.run(200)
    assert [(uid, round(at, -1)) for _, uid, at in world.notices] == [(uid, HOUR) for uid in gang]
    assert not world.timed_out
    world.run(HOUR)
    assert [round(at, -1) for at, _ in world.timed_out] == [HOUR, HOUR] and not world.pods()


def test_only_the_current_run_counts():
    world = with_nodes()
    timed(world, "a", HOUR, 2, gpu=4)
    world.run(1800).submit("b", gpu=4, cpu=0, seconds=600)
    world.run(3 * HOUR)
    assert len(world.evicted) == 1
    assert [round(at, -2) for at, _ in world.timed_out] == [HOUR, 1800 + 600 + HOUR]


def test_a_gangs_replaced_pod_does_not_restart_its_clock():
    world = with_nodes()
    gang = timed(world, "a", HOUR, 2, gang=True)
    world.run(1000).end(gang[0], again=True)
    assert [round(at, -1) for at, _ in world.run(2 * HOUR).timed_out] == [HOUR, HOUR]


def test_a_raised_deadline_withdraws_the_notice():
    world = with_nodes(eviction_notice=300)
    [uid] = world.submit("a", limit=HOUR)
    world.run(HOUR - 100).update(uid, limit=2 * HOUR)
    assert [at for *_, at in world.run(1000).notices][1:] == [None] and started(world, [uid])


@pytest.mark.parametrize("tenants", ["abcc", "aaaa", "abbb", "abaa"])
@pytest.mark.parametrize("users", [None, UsersRules()])
def test_a_short_job_backfills_and_a_long_one_does_not(tenants, users):
    world = with_nodes(min_runtime=300)
    world.users = dict.fromkeys("abc", users)
    world.rearrange()
    timed(world, tenants[0], HOUR, gpu=4, user="u")
    large = timed(world.run(1), tenants[1], HOUR, gpu=8, user="v")
    long = timed(world.run(1), tenants[2], 2 * HOUR, gpu=2, user="w")
    short = timed(world, tenants[3], 10 * MINUTE, gpu=2, user="x")
    assert started(world.run(2), short) and not started(world, long)
    assert not started(world.run(HOUR - 10), long)
    assert started(world.run(10), large) and not world.evicted


def test_no_job_backfills_where_the_start_is_unknown_or_it_would_not_have_stopped():
    for blocker, grace in ((0, 0), (HOUR, 900)):
        world = with_nodes(evict=False)
        timed(world, "a", blocker, gpu=4)
        world.run(1).submit("b", gpu=8, cpu=0)
        late = timed(world.run(1), "c", 50 * MINUTE, grace=grace)
        assert not started(world.run(60), late)
        assert ("time limit ends within 59 min" in world.why(late[0]).text) == bool(blocker)


def test_a_job_backfills_only_until_reclaim_makes_room():
    world = with_nodes("ab", 2, min_runtime=HOUR)
    timed(world, "a", 10 * HOUR, 3, gpu=4)
    large = world.run(1).submit("b", gpu=8, cpu=0)
    world.run(5)
    long = timed(world, "a", 2 * HOUR, gpu=2, non_preemptible="so")
    short = timed(world, "a", 10 * MINUTE, gpu=2, non_preemptible="so")
    assert started(world.run(5), short) and not started(world, long)
    assert started(world.run(HOUR), large)


@pytest.mark.parametrize("seed", SEEDS)
def test_backfill_never_delays_the_job_that_has_the_room(seed):
    def start_of_the_gang(with_backlog):
        draw = random.Random(seed)
        world = with_nodes(nodes=4, evict=False)
        for _ in range(8):
            timed(world, "a", draw.randrange(10, 110) * MINUTE, gpu=draw.choice([1, 2, 4, 4]))
        gang = timed(world.run(1), "b", 9 * HOUR, draw.choice([2, 3, 4]), gpu=8, gang=True)
        world.run(1)
        for _ in range(30 * with_backlog):
            timed(world, "a", draw.randrange(1, 150) * MINUTE, gpu=draw.choice([1, 2]), grace=30)
        return world.run(4 * HOUR).lives[gang[0]].released_at, len(world.timed_out)

    (alone, few), (with_backlog, more) = start_of_the_gang(False), start_of_the_gang(True)
    assert with_backlog <= alone + 1 and more > few


def test_jobs_with_many_limits_make_few_classes():
    world = with_nodes()
    world.submit("a", gpu=8, cpu=0)
    for number in range(2000):
        timed(world, "a", 600 + number * 40)
    assert world.run(1).view.work["attempts"] < 100


@pytest.mark.parametrize("seed", SEEDS)
def test_jobs_start_when_expected_if_all_run_to_their_limits(seed):
    draw, world = random.Random(seed), with_nodes("a", 2, order="FIFO")
    for _ in range(12):
        timed(world.run(1), "a", draw.randrange(1, 40) * 7 * MINUTE, gpu=draw.choice([4, 4, 8]))
    expected = estimates(world.run(1))
    lives = {uid: world.lives[uid] for uid in expected}
    world.run(100 * HOUR)
    assert len(expected) >= 8
    assert {uid: each.released_at for uid, each in lives.items()} == pytest.approx(expected, abs=20)


def test_no_start_is_given_behind_a_job_with_no_limit():
    world = Cluster([Tenant("a", limit=amounts(8))], order="FIFO")
    world.node("n", gpu=16)
    timed(world, "a", HOUR, gpu=8)
    [first], [second] = (timed(world.run(1), "a", limit, gpu=8) for limit in (0, HOUR))
    assert estimates(world.run(1)) == {first: pytest.approx(HOUR, abs=2), second: FOREVER}


@pytest.mark.parametrize(("limit", "node"), [(MINUTE, "n0"), (5 * HOUR, "n1"), (FOREVER, "n0")])
def test_a_pod_goes_to_the_fullest_node_that_it_does_not_outlast(limit, node):
    world = with_nodes(nodes=2)
    timed(world, "a", HOUR, gpu=6)
    world.run(1)
    timed(world, "a", 10 * HOUR, gpu=4)
    [uid] = timed(world.run(1), "a", limit) if limit < FOREVER else world.run(1).submit("a", cpu=0)
    assert world.run(10).lives[uid].pod.node == node


@pytest.mark.parametrize(("of_job", "end"), [(0, 3 * HOUR), (9000, 9000), (9 * HOUR, 3 * HOUR)])
def test_a_pods_own_deadline_counts_from_its_own_start(of_job, end):
    world = with_nodes()
    world.submit("a", gpu=0, job="head", membership=Membership("ray", "head"))
    fields = {"limit": HOUR, "job_limit": of_job, "membership": Membership("ray", "worker")}
    world.run(2 * HOUR).submit("a", job="workers", **fields)
    assert [round(at, -1) for at, _ in world.run(2 * HOUR).timed_out] == [end]


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_backfilled_job_whose_deadline_is_raised_goes_only_if_its_room_is_needed(is_needed):
    world = with_nodes(min_runtime=9 * HOUR)
    world.tree = [Tenant("a"), Tenant("b", guarantee=amounts(8)), Tenant("c")]
    world.rearrange()
    timed(world, "a", HOUR, gpu=4)
    large = world.run(1).submit("b", gpu=8, cpu=0)
    short = world.run(60).submit("c", cpu=0, limit=10 * MINUTE)
    world.run(60).update(short[0], limit=9 * HOUR)
    if not is_needed:
        world.end(large[0])
    assert started(world.run(HOUR - 200), short)
    assert started(world.run(200), large if is_needed else short)
