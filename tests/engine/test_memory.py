"""Fairness that remembers, and budgets."""

import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from fleetshare.engine import usage
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import UserRules, UsersRules
from fleetshare.engine.usage import Averages, Budget, Spent, Standing, Usage
from tests.engine.cluster import GPU, Cluster, amounts, equals
from tests.engine.test_queue_simulation import SEEDS

HOUR, DAY = 3600, 86400
WEEK = 7 * DAY


class Remembering(Cluster):
    """It samples its pods every five minutes, and so stands in for the ledger."""

    def __init__(self, tree, nodes=1, **settings):
        self.averages, self.held, self.spent = Averages(), Counter(), {}
        super().__init__(tree, **{"half_life": WEEK, "min_runtime": 300, "reclaim_after": 30, **settings})
        for number in range(nodes):
            self.node(f"n{number}", cpu=10_000)
        self.tell()
        self.at(300, self._sample)

    def _sample(self):
        used = [(p.namespace, p.user, 0.3 * p.requests.get(GPU, 0)) for p in self.pods() if p.node]
        for tenant, user, seconds in used:
            self.held[user or tenant] += seconds
        self.averages = self.averages.after(used, self.now, WEEK)
        self.tell()
        self.at(300, self._sample)

    def tell(self, credit=None):
        self.scheduler.set_usage(Usage(self.averages.past, credit or {}, self.spent), self.now)

    def keep_busy(self, tenant, jobs, **fields):
        """It always has so many jobs."""

        def top_up():
            own = [each for each in self.pods(tenant) if each.user == fields.get("user", "")]
            for _ in range(jobs - len(own)):
                self.submit(tenant, cpu=0, **fields)
            self.at(600, top_up)

        top_up()

    def parts_of_the_next(self, seconds):
        self.held.clear()
        total = self.run(seconds).held.total()
        return {name: round(100 * each / total) for name, each in self.held.items()}

    def spend(self, tenant, stops, key=GPU):
        self.spent = {tenant: (Spent(f"Tenant {tenant}", {key: 100_000}, stops, self.now, 31 * DAY),)}
        self.tell()


@pytest.mark.parametrize("seed", SEEDS)
def test_steady_use_is_half_remembered_after_a_half_life_however_often_it_is_sampled(seed):
    chance, averages = random.Random(seed), Averages()
    longest = chance.choice([60, HOUR, 3 * DAY])
    while (at := averages.until) < WEEK:
        until = min(WEEK, at + chance.uniform(1, longest))
        averages = averages.after([("a", "", until - at)], until, WEEK)
    assert averages.past["a"][""] == pytest.approx(0.5, abs=0.004)


@pytest.mark.parametrize("seed", SEEDS)
def test_factors_are_bounded_and_favour_those_who_had_less(seed):
    chance = random.Random(seed)
    members = [(chance.choice([1, 2, 50]), chance.choice([0, 0.1, 30, 500])) for _ in range(6)]
    found = usage.factors(members, chance.choice([0, 8, 512]))
    assert all(0.5 <= each <= 2 for each in found)
    by_use = sorted(zip(members, found, strict=True), key=lambda each: each[0][1] / each[0][0])
    assert [each[1] for each in by_use] == sorted(found, reverse=True)
    assert usage.factors([(1, 2), (3, 6)], 8) == [1, 1]


def test_light_members_do_not_hide_a_difference_between_heavy_ones():
    heavy = [(1, 400), (1, 100)]
    (a, b), (c, d, *_) = usage.factors(heavy, 512), usage.factors(heavy + [(1, 1)] * 10, 512)
    assert b / a > 1.8 and d / c == pytest.approx(b / a, rel=0.03)


def test_two_tenants_with_jobs_as_large_as_the_cluster_take_turns():
    world = Remembering(equals("a", "b"))
    for name in "ab":
        world.keep_busy(name, 3, gpu=8, seconds=HOUR)
    assert world.parts_of_the_next(WEEK) == {"a": 50, "b": 50} and not world.evicted
    order = [each.namespace for each in world.released]
    assert "aaa" not in "".join(order) and "bbb" not in "".join(order)


@pytest.mark.parametrize("level", ["tenants", "groups", "users"])
def test_who_went_without_for_a_week_gets_more_until_they_are_level(level):
    a, b = Tenant("a", guarantee=amounts(2)), Tenant("b")
    tree = {"tenants": [a, b], "groups": [Group("g", (a,)), Group("h", (b,))], "users": equals("lab")}[level]
    world = Remembering(tree, 2)
    world.users["lab"] = UsersRules(UserRules())
    world.rearrange()

    def start(name):
        own = {"tenant": "lab", "user": name} if level == "users" else {"tenant": name}
        world.keep_busy(jobs=20, seconds=2 * HOUR, **own)

    start("a")
    world.run(WEEK)
    start("b")
    first = world.parts_of_the_next(DAY)
    assert 55 <= first["b"] <= 80
    assert len(world.evicted) <= 8, "more than to its plain share"
    world.run(4 * WEEK)
    assert abs(world.parts_of_the_next(DAY)["b"] - 50) <= 4
    assert all((pod.namespace != "b" and pod.user != "b") or at > WEEK + DAY for at, pod, _ in world.evicted)
    assert len(world.evicted) <= 12


def test_drift_moves_no_odd_gpu_back_and_forth_and_keeps_guarantees():
    world = Remembering([*equals("a", "b", "c"), Tenant("d", guarantee=amounts(4))])
    for name in "abc":
        world.submit(name, 8, cpu=0)
    divided = world.run(3 * WEEK).running()
    assert sorted(divided.values()) == [2, 3, 3] and not world.evicted
    world.submit("d", 4, cpu=0)
    assert world.run(60).running()["d"] == 4


def test_a_quota_tenants_share_does_not_move():
    world = Remembering(equals("a", "b", "q"), 3, quota="q")
    world.submit("q", 8, cpu=0)
    world.submit("a", 16, cpu=0)
    world.run(WEEK).submit("b", 16, cpu=0)
    assert [world.run(60).view.share(each)[GPU] // 1000 for each in "abq"] == [6, 10, 8]
    assert world.view.past_use("b").plain_share[GPU] == 8000


def a_large_job_among_sweeps(**settings):
    world = Remembering([Tenant("small"), Tenant("big", 4)], 5, **settings)
    for number in range(40):
        world.run(60).submit("big", cpu=0, seconds=(1 + number % 5) * HOUR)
    world.keep_busy("big", 60, seconds=3 * HOUR)
    world.run(HOUR).submit("small", 4, gpu=8, cpu=0, gang=True, seconds=3.5 * HOUR)
    return world


def test_a_job_four_times_its_share_runs_on_credit():
    world = a_large_job_among_sweeps()
    assert not world.run(DAY).pods("small")
    assert a_large_job_among_sweeps(half_life=0).run(DAY).pods("small")


def test_credit_ends_and_yields_to_a_guarantee():
    world = Remembering([Tenant("small"), Tenant("big", 3), Tenant("sure", 0, guarantee=amounts(1))])
    world.change_leader()
    world.tell(credit={"small": 6 * 5 * HOUR})
    world.submit("small", 8, cpu=0, gang=True)
    world.run(60).submit("big", 8, cpu=0)
    assert world.run(4.5 * HOUR).running() == {"small": 8}
    credit = world.view.credits()
    world.change_leader()
    world.tell(credit)
    assert world.run(600).running() == {"small": 8}
    assert world.run(2 * HOUR).running() == {"big": 8}

    world = Remembering([Tenant("small"), Tenant("big", 3), Tenant("sure", 0, guarantee=amounts(1))])
    world.change_leader()
    world.tell(credit={"small": 6 * 5 * HOUR})
    world.submit("small", 8, cpu=0, gang=True)
    world.run(600).submit("sure", cpu=0)
    assert world.run(400).running() == {"sure": 1}


def test_a_new_leader_has_the_same_shares():
    world = Remembering(equals("a", "b"), 4)
    world.submit("a", 32, cpu=0)
    world.run(3 * DAY).submit("b", 32, cpu=0)
    world.run(HOUR)
    before, credit = [world.view.share(each) for each in "ab"], world.view.credits()
    world.change_leader()
    world.tell(credit)
    assert [world.run(1).view.share(each) for each in "ab"] == before and before[0] != before[1]


def test_a_spent_budget_leaves_the_guarantee_and_what_is_idle_and_ends_no_job():
    world = Remembering([Tenant("a", guarantee=amounts(1)), Tenant("b")], half_life=0)
    earlier = world.submit("a", 4, cpu=0)
    world.run(10).spend("a", stops=False)
    later = world.run(10).submit("a", 6, cpu=0)
    (kept,) = world.submit("a", cpu=0, gpu=2, non_preemptible="so")
    assert world.run(10).running() == {"a": 8}
    world.submit("b", 12, cpu=0)
    assert world.run(HOUR).running() == {"a": 4, "b": 4}
    assert {pod.uid for _, pod, _ in world.evicted} <= set(later)
    for uid in earlier:
        world.end(uid)
    assert world.run(HOUR).running() == {"a": 1, "b": 7}
    assert "this one may not borrow, because so" in world.why(kept).text
    said = world.why(next(each.uid for each in world.pods("a") if each.gated and each.uid != kept))
    assert said.code == "BudgetSpent"
    assert (
        "Tenant a has spent its budget of 100 GPU-hours, which is renewed at 1970-02-01 00:00 UTC"
        in said.text
    )
    world.spent = {}
    assert world.run(HOUR).running() == {"a": 4, "b": 4}


@pytest.mark.parametrize("stops", [True, False])
def test_successors_keep_the_room_that_a_job_had_on_a_busy_cluster(stops):
    world = Remembering(equals("a", "b"), 2, half_life=0)
    earlier = world.submit("a", 4, gpu=2, cpu=0, job="web")
    world.submit("b", 16, cpu=0)
    world.run(600).spend("a", stops)
    for each in earlier:
        world.run(600).lose(each)
        world.submit("a", gpu=2, cpu=0, job="web", replaces=True)
    assert world.run(HOUR).running() == {"a": 8, "b": 8}
    assert all(pod.namespace == "b" for _, pod, _ in world.evicted)


def test_a_budget_that_stops_starts_only_replacements():
    world = Remembering([Tenant("a", guarantee=amounts(8))], half_life=0)
    gang = world.submit("a", 2, cpu=0, gang=True)
    world.run(10).spend("a", stops=True)
    (new,) = world.submit("a", cpu=0)
    world.submit("a", gpu=0)
    world.submit("a", cpu=0, replaces=True)
    world.end(gang[0], again=True)
    assert world.run(100).running() == {"a": 3} and world.running("cpu") == {"a": 1}
    assert world.why(new).code == "BudgetSpent" and "no new job starts" in world.why(new).text
    world.spent = {}
    assert world.run(300).running() == {"a": 4}


@pytest.mark.parametrize("stops", [True, False])
def test_a_budget_of_one_model_leaves_the_others(stops):
    world = Remembering(equals("a", "b"), 0, half_life=0, values={"h100": 1, "a10": 1})
    world.node("fast", model="h100")
    world.node("slow", model="a10")
    world.spend("a", stops, f"{GPU}@h100")
    for name in "ab":
        world.run(1).submit(name, 16, cpu=0)
    assert world.run(HOUR).running(f"{GPU}@h100") == {"b": 8} and world.running()["a"] == 8


def test_periods_and_when_a_budget_runs_out():
    def at(*parts):
        return datetime(*parts, tzinfo=UTC).timestamp()

    now = at(2026, 12, 31, 12)
    assert usage.period_of("Month", now) == (at(2026, 12, 1), at(2027, 1, 1))
    assert usage.period_of("Week", now) == (at(2026, 12, 28), at(2027, 1, 4))
    assert usage.period_of("Day", now) == (at(2026, 12, 31), at(2027, 1, 1))
    budget = Budget("x", amounts(100, h100=20), "Month", False, ())
    spent = budget.of({f"{GPU}@h100": 10 * HOUR, f"{GPU}@a10": 30 * HOUR})
    assert spent == {GPU: 40 * HOUR, f"{GPU}@h100": 10 * HOUR}
    assert (
        Standing(budget, spent, {GPU: 10, f"{GPU}@h100": 2}, at(2027, 1, 1)).runs_out(now) == now + 5 * HOUR
    )
    assert Standing(budget, spent, {GPU: 1}, at(2027, 1, 1)).runs_out(now) is None
