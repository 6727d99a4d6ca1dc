"""A tenant's users: whose turn it is, their limits, reclaim among them, and `bump`."""

import random
from collections import Counter

import pytest

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import Bump, Membership, Surge, UserRules, UsersRules
from fleetshare.engine.words import as_of
from tests.engine.cluster import FOREVER, GPU, Cluster, amounts, equals
from tests.engine.invariants import check_release
from tests.engine.test_queue_simulation import SEEDS


def team(nodes=1, limit=None, overrides=None, tree=None, has_users=True, **settings):
    world = Cluster(tree or equals("lab"), **settings)
    if has_users:
        world.users["lab"] = UsersRules(UserRules(1, limit or {}), overrides or {})
    for number in range(nodes):
        world.node(f"n{number}")
    return world


def jobs(world, user, count, **fields):
    return [world.submit("lab", user=user, **fields)[0] for _ in range(count)]


def held(world, resource=GPU):
    found = Counter()
    for pod in world.pods("lab"):
        if pod.node and not pod.gone_by:
            found[pod.user] += pod.requests.get(resource, 0) // 1000
    return dict(+found)


def listed(world):
    names = {pod.name: ("Job", pod.job) for pod in world.pods("lab")}
    *_, found = world.view.listing("lab", names.get)
    return found


def line(world):
    return [each.job[1] for each in listed(world) if each.state == "Waiting"]


def bump(world, uid, *, by_admin=False):
    world.update(uid, bump=Bump(world.now + 1, by_admin))


@pytest.mark.parametrize("order", ["DRF", "FIFO", "Priority"])
@pytest.mark.parametrize("gpu", [1, 8])
def test_one_job_is_next_behind_a_colleagues_sweep(order, gpu):
    world = team(order=order, evict=False)
    jobs(world, "alice", 500, gpu=gpu, seconds=100, priority=10)
    world.run(5)
    (own,) = jobs(world, "bob", 1, gpu=gpu, job="mine")
    before = len(world.run(1).released)
    assert line(world)[0] == "mine" and world.why(own).text.endswith("This job is next in lab.")
    assert world.run(100).released[before].uid == own


def test_users_get_their_parts_by_weight_and_leave_nothing_idle():
    world = team(2, overrides={"alice": UserRules(2), "idle": UserRules(0)}, evict=False)
    for user, count in {"idle": 20, "alice": 20, "bob": 20, "carol": 1}.items():
        world.submit("lab", count, user=user)
    assert held(world.run(1)) == {"alice": 10, "bob": 5, "carol": 1}


def test_many_sizes_of_job_give_a_user_no_more_turns():
    world = team(evict=False)
    for cpu in range(8):
        jobs(world, "alice", 1, cpu=1 + cpu / 100)
    jobs(world, "bob", 8)
    assert held(world.run(1)) == {"alice": 4, "bob": 4}


def staggered_sweep(world, pods, running):
    for _ in range(running):
        world.submit("lab", user="alice", job="sweep", seconds=running * 10)
        world.run(10)
    world.submit("lab", pods, user="alice", job="sweep", seconds=running * 10)
    return len(world.run(0.1).released)


@pytest.mark.parametrize("bound", ["pool", "limit", "hard limit", "neighbour"])
def test_room_is_gathered_for_a_large_job_behind_a_sweep(bound):
    tree = [Tenant("lab", limit=amounts(16) if bound == "limit" else {}), Tenant("other")]
    hard = {"lab": amounts(16)} if bound == "hard limit" else {}
    world = team(2 if bound == "pool" else 4, tree=tree, hard=hard, min_runtime=1000)
    if bound == "neighbour":
        world.submit("other", 16)
        world.run(1).submit("other", 200, seconds=30)
    before = staggered_sweep(world, 500, 16)
    (large,) = jobs(world, "bob", 1, gpu=8)
    last = world.run(15).pods("lab")[-2]
    assert bound == "neighbour" or f"room is gathered for pod {large} of user bob" in world.why(last.uid).text
    started = [each.uid for each in world.run(300).released[before:] if each.namespace == "lab"]
    assert started.index(large) <= 8 and not world.evicted
    assert held(world) == {"alice": 8, "bob": 8}


def test_room_is_not_kept_idle_for_a_job_that_gets_no_nearer():
    world = team(evict=False)
    jobs(world, "alice", 5)
    world.run(1)
    jobs(world, "bob", 1, gpu=8)
    jobs(world, "alice", 3)
    assert held(world.run(300)) == {"alice": 5}
    assert held(world.run(1000)) == {"alice": 8}


@pytest.mark.parametrize("limit", [{}, amounts(8)])
def test_a_user_who_holds_the_whole_share_gives_the_others_their_part(limit):
    world = team(2 if limit else 1, tree=[Tenant("lab", limit=limit)], min_runtime=300, reclaim_after=30)
    jobs(world, "alice", 12)
    world.run(1)
    (first, *_) = jobs(world, "bob", 12) + jobs(world, "carol", 2)
    assert held(world.run(200)) == {"alice": 8}
    assert "None is reclaimed from other users: borrowed pods have run for less" in world.why(first).text
    assert held(world.run(200)) == {"alice": 3, "bob": 3, "carol": 2}
    assert "Evicted for user bob of the same tenant" in world.evicted[0][2].text
    assert len(world.run(10_000).evicted) == 5


def test_reclaim_among_users_takes_a_large_gang_only_after_reclaim_within():
    world = team(reclaim_within=600)
    world.submit("lab", 8, gang=True, user="alice")
    world.run(1)
    (own,) = jobs(world, "bob", 1, gpu=3)
    assert held(world.run(60)) == {"alice": 8}
    assert "from other users for another 9 min" in world.why(own).text
    assert as_of(listed(world)[1].reason.text, world.now + 240).count("for another 5 min") == 1
    assert held(world.run(600)) == {"bob": 3}
    assert len(world.run(10_000).evicted) == 8


@pytest.mark.parametrize(("sweepers", "nodes", "wanted"), [(2, 16, 1), (3, 16, 2), (5, 8, 1)])
@pytest.mark.parametrize("patient", [False, True])
def test_whole_nodes_are_cleared_of_sweeps_that_are_each_barely_above_their_share(
    sweepers, nodes, wanted, patient
):
    world = team(nodes, reclaim_within=600, patient=patient)
    for number in range(sweepers):
        world.submit("lab", (nodes * 8 + number) // sweepers, user=f"u{number}", job=f"sweep{number}")
        world.run(1)
    world.run(3600).submit("lab", wanted, gpu=8, gang=True, user="bob")
    assert "bob" not in held(world.run(590))
    assert held(world.run(60))["bob"] == 8 * wanted
    found, evicted = held(world.run(700)), len(world.evicted)
    assert found.pop("bob") == 8 * wanted and sum(found.values()) == 8 * (nodes - wanted)
    assert max(found.values()) - min(found.values()) <= 1
    assert len(world.run(10_000).evicted) == evicted <= 2 * 8 * wanted


def keep_sending(world, user, seconds, backlog=12):
    for number in range(backlog - sum(p.gated and p.user == user for p in world.pods())):
        world.submit("lab", user=user, job=f"sweep-{user}", seconds=seconds * (0.5 + number % 7 / 7))
    world.at(120, keep_sending, world, user, seconds, backlog)


@pytest.mark.parametrize("people", [2, 3])
@pytest.mark.parametrize("shape", [{"gpu": 8}, {"count": 12, "gang": True, "bump": Bump(5, True)}])
def test_a_job_that_is_larger_than_its_users_share_runs_once(people, shape):
    world = team(2, min_runtime=600, reclaim_after=30)
    for number in range(people):
        keep_sending(world, f"u{number}", 1200 + 170 * number)
    world.run(1800).submit("lab", user="bob", seconds=7200, job="train", **shape)
    assert not [each for each in world.run(4 * 3600).pods() if each.job == "train"]
    assert not [pod for _, pod, _ in world.evicted if pod.job == "train"]


def test_a_user_keeps_only_one_job_that_is_larger_than_their_share():
    world = team(4)
    jobs(world, "alice", 4, gpu=8)
    world.run(1)
    for user in "bcde":
        waiting = jobs(world, user, 8)
    assert held(world.run(10_000)) == {"alice": 8, "b": 6, "c": 6, "d": 6, "e": 6}
    assert any("a user keeps one job" in world.why(p.uid).text for p in world.pods() if p.gated), waiting


def test_pods_that_come_and_go_do_not_keep_room_gathered():
    world = team(8, tree=[Tenant("lab", limit=amounts(32))])
    world.submit("lab", 4, user="alice")
    world.run(1).submit("lab", 4, gpu=8, gang=True, user="bob")
    jobs(world.run(1), "carol", 20)
    for _ in range(4):
        world.submit("lab", gpu=0, user="dave", seconds=20)
        world.run(300)
    assert held(world) == {"alice": 4, "carol": 20}


def test_a_users_small_jobs_do_not_starve_their_large_one_under_their_limit():
    world, large = team(4, limit=amounts(8), order="FIFO"), None
    for number in range(12):
        world.submit("lab", user="alice", seconds=900)
        if number == 3:
            (large,) = jobs(world, "alice", 1, gpu=8, seconds=600)
        world.run(300)
    assert large not in world.lives and not world.evicted


def test_a_users_own_bump_holds_no_other_user_back():
    world = team(2, has_users=False, order="FIFO", tree=[Tenant("lab", limit=amounts(8))])
    world.submit("lab", 4, user="alice")
    world.run(1).submit("lab", gpu=8, user="bob", bump=Bump(5))
    world.run(1).submit("lab", 4, user="carol")
    assert held(world.run(5)) == {"alice": 4, "carol": 4}


def test_those_for_whom_room_is_reclaimed_are_listed_first():
    world = team(2, min_runtime=600, reclaim_after=30)
    jobs(world, "alice", 16)
    world.run(1000).submit("lab", 2, gpu=8, gang=True, user="bob", job="gang")
    for number in range(4):
        world.run(1).submit("lab", user=f"u{number}", job=f"small{number}")
    shown = line(world.run(1))
    assert [each.job for each in world.run(7200).released[16:]] + ["gang"] == shown[:5]


def test_a_replica_that_its_users_limit_holds_is_listed_last():
    world = team(1, overrides={"carol": UserRules(1, amounts(2))})
    world.submit("lab", 3, user="carol", job="web", loses_work=False)
    world.run(10).submit("lab", 30, user="dave", job="sweep", seconds=100)
    assert line(world.run(1)) == ["sweep", "web"]


def test_reclaim_among_users_is_patient_gives_notice_and_can_be_off():
    def waited(**policy):
        world = team(**policy)
        jobs(world, "alice", 8)
        jobs(world.run(1000), "bob", 1)
        return round(world.run(5000).evicted[0][0] - 1000, -1) if world.run(5000).evicted else None

    assert (waited(), waited(patient=True), waited(eviction_notice=60)) == (0, 1000, 60)
    assert waited(evict=False) is None


def test_a_users_share_gives_no_right_outside_the_tenant():
    world = team(tree=equals("lab", "other"))
    jobs(world, "alice", 4, non_preemptible="so")
    world.submit("other", 8)
    jobs(world.run(1), "bob", 2)
    assert world.run(10_000).running() == {"lab": 4, "other": 4} and not world.evicted


def test_priority_orders_only_a_users_own_jobs():
    world = team(order="Priority")
    jobs(world, "alice", 4)
    jobs(world, "bob", 4)
    jobs(world.run(1), "bob", 8, priority=100)
    assert held(world.run(100)) == {"alice": 4, "bob": 4}
    assert [pod.user for _, pod, _ in world.evicted] == ["bob"] * 4


def test_priority_makes_room_under_a_users_limit():
    world = team(order="Priority", limit=amounts(2))
    jobs(world, "alice", 2)
    jobs(world, "bob", 2)
    (urgent,) = jobs(world.run(1), "bob", 1, priority=100)
    assert world.run(100).lives[urgent].pod.node and held(world) == {"alice": 2, "bob": 2}


def test_a_limit_holds_over_all_of_a_users_jobs_and_stops_no_one_else():
    world = team(4, limit=amounts(6), overrides={"carol": UserRules(1, amounts(10))})
    sweep = world.submit("lab", 9, user="alice")
    world.submit("lab", 2, gpu=2, gang=True, user="alice")
    (huge,) = jobs(world, "bob", 1, gpu=8)
    jobs(world, "bob", 9)
    jobs(world, "carol", 20)
    assert held(world.run(1)) == {"alice": 6, "bob": 6, "carol": 10}
    assert world.why(sweep[-1]).code == "UserLimitReached"
    assert "needs 1 GPU, but the limit of user alice is 6 GPUs, with 6 in use" in world.why(sweep[-1]).text
    assert world.view.lack(world.lives[sweep[-1]].pod).amounts == amounts(1)
    assert world.why(huge).code == "CannotFit"
    assert world.view.demand("lab")[GPU] == 22_000
    world.users["lab"] = UsersRules(UserRules(1, amounts(7)))
    world.rearrange()
    assert held(world.run(1)) == {"alice": 7, "bob": 7, "carol": 10} and not world.evicted


def test_a_gang_of_several_users_passes_the_limit_of_none():
    world = team(limit=amounts(2))
    first = jobs(world, "bob", 2)
    for user in ("alice", "bob"):
        world.run(1).submit("lab", user=user, job="joint", min_count=2)
    assert held(world.run(1)) == {"bob": 2}
    world.end(first[0])
    assert held(world.run(1)) == {"alice": 1, "bob": 2}


def test_a_limit_on_one_model_leaves_the_others():
    world = team(0, limit=amounts(h100=2), values={"h100": 1, "a10": 2})
    world.node("fast", model="h100")
    world.node("slow", gpu=4, model="a10")
    jobs(world, "alice", 12)
    assert held(world.run(5), f"{GPU}@h100") == {"alice": 2} and held(world) == {"alice": 6}


def test_an_update_may_pass_a_users_limit_by_its_surge():
    world = team(limit=amounts(2))
    jobs(world, "alice", 2)
    jobs(world.run(1), "alice", 3, surge=Surge(((GPU, 1000),)))
    assert held(world.run(1)) == {"alice": 3}


def test_a_users_workers_go_before_their_next_head():
    world = team(limit=amounts(cpu=4))
    for role, cpu in (("head", 1), ("worker", 4)):
        world.submit("lab", gpu=0, cpu=cpu, user="alice", membership=Membership("one", role))
    (head,) = world.run(1).submit("lab", gpu=0, user="alice", membership=Membership("two", "head"))
    assert world.run(1).why(head).code == "UserLimitReached"


def test_the_pods_of_a_resumed_job_are_held_to_the_limit_of_their_own_user():
    world = team(limit=amounts(1))
    jobs(world, "bob", 1)
    (expected,) = jobs(world, "alice", 1, expected="soon")
    real = world.run(1).arrive(expected, user="bob")
    assert world.run(1).why(real).code == "UserLimitReached"


@pytest.mark.parametrize("has_users", [True, False])
@pytest.mark.parametrize("order", ["DRF", "FIFO", "Priority"])
def test_a_user_bumps_past_their_own_jobs_and_an_admin_past_all(has_users, order):
    world = team(has_users=has_users, order=order, evict=False)
    (running,) = jobs(world, "carol", 1, gpu=8)
    made = {}
    for name in ("b1", "a1", "a2", "b2", "a3"):
        (made[name],) = jobs(world.run(2), name[0], 1, gpu=8, job=name, seconds=10)
    bump(world, made["a3"])
    assert line(world.run(1)) == (
        ["b1", "a3", "b2", "a1", "a2"] if has_users else ["b1", "b2", "a3", "a1", "a2"]
    )
    bump(world, made["a2"], by_admin=True)
    assert line(world.run(1))[0] == "a2"
    world.update(made["a2"], bump=Bump())
    expected = line(world.run(1))
    world.change_leader()
    assert line(world.run(1)) == expected and expected[0] == "b1"
    world.end(running)
    assert [each.job for each in world.run(100).released[1:]] == expected


@pytest.mark.parametrize("limit", [{}, amounts(8)])
def test_room_is_gathered_for_a_bumped_job(limit):
    world = team(2 if limit else 1, limit=limit, has_users=bool(limit), evict=False)
    before = staggered_sweep(world, 100, 8)
    (large,) = jobs(world, "alice", 1, gpu=8)
    bump(world, large, by_admin=not limit)
    assert world.run(100).released[before].uid == large


def test_a_bump_changes_no_other_tenants_turn():
    def starts(is_bumped):
        world = team(tree=equals("lab", "other"), evict=False)
        own = jobs(world, "alice", 30, seconds=50)
        world.submit("other", 30, seconds=70)
        world.run(1)
        for each in own[-5:] * is_bumped:
            bump(world, each, by_admin=True)
        return [each.namespace for each in world.run(1000).released]

    assert starts(True) == starts(False)


def test_turning_users_on_and_off_counts_what_runs():
    world = team(has_users=False, evict=False)
    running = jobs(world, "alice", 20, seconds=100)
    jobs(world.run(5), "bob", 1, job="mine")
    for rules, place in ((UsersRules(), 0), (None, 12), (UsersRules(), 0)):
        world.users["lab"] = rules
        world.rearrange()
        assert line(world.run(1)).index("mine") == place
    world.end(running[0])
    assert world.run(1).released[-1].job == "mine"


def test_a_change_costs_the_same_however_many_users_wait():
    def filings(users, limit):
        world = team(limit=limit, evict=False)
        first = [jobs(world, f"u{number}", 2)[0] for number in range(users)]
        before = Counter(world.run(1).view.work)
        world.end(first[0])
        after = world.run(1).view.work
        return after["filings"] - before["filings"], after["attempts"] - before["attempts"]

    assert filings(20, {}) == filings(200, {}) and filings(20, amounts(1)) == filings(200, amounts(1))


@pytest.mark.parametrize("seed", SEEDS)
def test_jobs_start_in_the_order_listed(seed):
    """While jobs are alike, and so end in the order that they began."""
    chance = random.Random(seed)
    weights = {"a": UserRules(chance.choice([1, 2, 3]), amounts(chance.choice([0, 3])))}
    world = team(overrides=weights, order=chance.choice(["DRF", "FIFO"]), evict=False, seed=seed)
    for _ in range(8):
        jobs(world, chance.choice("bcd"), 1, seconds=800)
        world.run(50)
    for _ in range(40):
        jobs(world.run(2), chance.choice("aabbbcd"), 1, seconds=800)
    expected = line(world.run(1))
    assert [each.job for each in world.run(20_000).released[8:]] == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_mixed_jobs_keep_the_limits_and_come_to_rest(seed):
    chance = random.Random(seed)
    limit, order = chance.choice([0, 6, 12]), chance.choice(["DRF", "FIFO", "Priority"])
    policy = {"min_runtime": chance.choice([0, 20]), "eviction_notice": chance.choice([0, 10])}
    policy |= {"patient": chance.random() < 0.3, "reclaim_within": 600, "seed": seed}
    world = team(3, amounts(limit), tree=equals("lab", "other"), order=order, **policy)

    def check(pods):
        check_release(world, pods)
        use = Counter()
        for pod in (each for each in world.pods("lab") if not each.gated):
            use[pod.user] += pod.requests[GPU] // 1000
        assert not limit or max(use.values(), default=0) <= limit

    world.on_release = check
    for _ in range(40):
        count, gang = chance.choice([1, 1, 2, 6]), chance.random() < 0.3
        fields = {"gpu": chance.choice([1, 1, 2, 4, 8]), "cpu": chance.choice([1, 1, 20]), "gang": gang}
        fields |= {"seconds": chance.choice([FOREVER, 30, 200]), "priority": chance.choice([0, 0, 5])}
        tenant = chance.choice(["lab", "lab", "lab", "other"])
        for each in world.submit(tenant, count, user=chance.choice("abcd"), **fields) * (
            chance.random() < 0.15
        ):
            bump(world, each, by_admin=seed % 2 == 0)
        world.run(chance.choice([0.01, 3, 40]))
        if chance.random() < 0.05:
            world.change_leader()
        assert sum(each.pods for each in listed(world.run(0))) == sum(
            not p.gone_by for p in world.pods("lab")
        )
    evicted = len(world.run(30_000).evicted)
    assert len(world.run(10_000).evicted) == evicted
    assert all(world.why(each.uid) for each in world.pods() if each.gated)
    world.on_release = lambda _: None
    for _ in range(200):
        for pod in (each for each in world.pods() if each.node):
            world.end(pod.uid)
        world.run(5)
    assert {world.why(each.uid).code for each in world.pods()} <= {"CannotFit", "GangIncomplete"}


@pytest.mark.parametrize("seed", SEEDS)
def test_reclaim_leads_to_max_min_shares(seed):
    chance = random.Random(seed)
    weights = {name: chance.choice([1, 1, 2, 4]) for name in "abcde"}
    wants = {name: chance.choice([1, 3, 10, 30]) for name in weights}
    world = team(3, overrides={name: UserRules(each) for name, each in weights.items()}, seed=seed)
    for name, count in wants.items():
        world.run(10).submit("lab", count, user=name)
    level = next(
        (
            x / 1000
            for x in range(30_000)
            if sum(min(wants[u], x / 1000 * w) for u, w in weights.items()) >= 24
        ),
        30,
    )
    found = held(world.run(1000))
    assert sum(found.values()) == min(24, sum(wants.values()))
    is_short = any(found.get(u, 0) < min(wants[u], int(level * w - 0.01)) for u, w in weights.items())
    assert not is_short, (found, wants, weights)
