"""Limits across a fleet: a hub and clusters that talk over a network which loses, delays and repeats."""

import os
import random
from dataclasses import dataclass, field

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet import escrow
from fleetshare.engine.fleet.escrow import Escrow, Parts, Seat
from fleetshare.engine.fleet.market import walk
from fleetshare.engine.fleet.split import split
from fleetshare.engine.fleet.values import Cluster, Work
from tests.helpers import GPU

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "25")))


def gpus(count):
    return {GPU: count * 1000} if count else {}


@dataclass
class Pod:
    tenant: str
    size: int
    since: float
    firm: bool = False
    running: bool = False


@dataclass
class Member:
    """A cluster. It releases whatever fits in it and in the parts that it was last sent."""

    size: int
    pods: list = field(default_factory=list)
    serial: int = 0
    parts: dict = field(default_factory=dict)

    def used(self, tenants=None, firm=False):
        return sum(
            p.size for p in self.pods if p.running and p.firm >= firm and p.tenant in (tenants or [p.tenant])
        )

    def release(self):
        for pod in self.pods:
            if not pod.running and pod.tenant in self.parts and self.used() + pod.size <= self.size:
                limit, guarantee = self.parts[pod.tenant]
                fits = not limit or (self.used([pod.tenant]) + pod.size) * 1000 <= limit.allowed[GPU]
                is_guaranteed = (
                    guarantee and (self.used([pod.tenant], True) + pod.size) * 1000 <= guarantee.allowed[GPU]
                )
                pod.running = bool(fits and (is_guaranteed or not pod.firm))

    def report(self):
        works = {}
        for tenant in {pod.tenant for pod in self.pods}:
            own = [pod for pod in self.pods if pod.tenant == tenant]
            first = next((pod for pod in own if not pod.running), Pod(tenant, 0, 0))
            works[tenant] = Work(
                gpus(self.used([tenant])),
                gpus(sum(pod.size for pod in own)),
                step=gpus(first.size),
                since=first.since,
                firm=gpus(self.used([tenant], True)),
                firm_wanted=gpus(sum(pod.size for pod in own if pod.firm)),
            )
        return self.serial, works


class Fleet:
    def __init__(self, claims, **sizes):
        self.claims, self.members = claims, {name: Member(size) for name, size in sizes.items()}
        self.tenants = [each for each in walk(claims) if isinstance(each, Tenant)]
        self.reports = dict.fromkeys(sizes, (0, {}))
        self.slices, self.parts = {name: {} for name in sizes}, {name: {} for name in sizes}
        self.serial, self.silent = 0, set()

    def hub(self):
        self.serial += 1
        clusters, seats = {}, {}
        for name, (confirmed, works) in self.reports.items():
            pool = gpus(self.members[name].size)
            clusters[name] = Cluster(pool, works, {}, self.slices[name], name in self.silent)
            seats[name] = {
                t.name: Seat(self.parts[name].get(t.name, Parts()), confirmed) for t in self.tenants
            }
        self.slices = split(self.claims, clusters)
        found = Escrow(clusters, seats, self.slices, dict.fromkeys(clusters, self.serial)).part(
            self.claims, {each.name: each.guarantee for each in self.tenants}
        )
        self.parts = {
            name: {t.name: found[name].get(t.name, Parts()) for t in self.tenants} for name in found
        }
        return [(name, self.serial, parts) for name, parts in self.parts.items()]

    def settle(self):
        for _ in range(5):
            for name, serial, parts in self.hub():
                if name not in self.silent:
                    member = self.members[name]
                    member.serial, member.parts = serial, parts
                    member.release()
                    self.reports[name] = member.report()
            self.check()
        return [member.used() for member in self.members.values()]

    def check(self):
        for claim in walk(self.claims):
            names = [each.name for each in walk([claim])]
            used = sum(member.used(names) for member in self.members.values()) * 1000
            assert used <= claim.limit.get(GPU, used)
        for tenant in self.tenants:
            firm = sum(member.used([tenant.name], True) for member in self.members.values()) * 1000
            assert firm <= tenant.guarantee.get(GPU, 0)

    def add(self, name, tenant, count, size=1, since=0):
        self.members[name].pods += [Pod(tenant, size, since) for _ in range(count)]


def simulate(seed):
    rng = random.Random(seed)
    members = Tenant("x", limit=gpus(9)), Tenant("y", guarantee=gpus(4))
    claims = [
        Tenant("a", limit=gpus(10), guarantee=gpus(4)),
        Tenant("b"),
        Group("g", members, limit=gpus(12)),
    ]
    fleet, down, up = Fleet(claims, c1=16, c2=16, c3=8), [], []

    def arrive(messages):
        """Any of them, and it may come again."""
        message = messages.pop(rng.randrange(len(messages)) if rng.random() < 0.3 else -1)
        messages += [message] * (rng.random() < 0.2)
        return message

    for now in range(700):
        name, event = rng.choice(sorted(fleet.members)), rng.random()
        member = fleet.members[name]
        if event < 0.2:
            tenant = rng.choice("abxy")
            member.pods.append(
                Pod(tenant, rng.choice([1, 1, 2, 4]), now, tenant in "ay" and rng.random() < 0.3)
            )
        elif event < 0.33 and member.pods:
            member.pods.pop(rng.randrange(len(member.pods)))
        elif event < 0.43:
            down += [each for each in fleet.hub() if rng.random() < 0.8]
        elif event < 0.58 and rng.random() < 0.8:
            up.append((name, member.report()))
        elif 0.58 <= event < 0.83 and down:
            name, serial, parts = arrive(down)
            if serial > fleet.members[name].serial:  # a watch never goes back
                fleet.members[name].serial, fleet.members[name].parts = serial, parts
        elif 0.83 <= event < 0.99 and up:
            name, report = arrive(up)
            fleet.reports[name] = report
        elif event >= 0.99:
            fleet.silent ^= {name}
        for each in fleet.members.values():
            each.release()
        fleet.check()
    return fleet


@pytest.mark.parametrize("seed", SEEDS)
def test_no_limit_is_ever_passed_and_all_work_runs_once_the_network_heals(seed):
    fleet = simulate(seed)
    fleet.silent.clear()
    while any(member.pods for member in fleet.members.values()):
        assert any(fleet.settle())
        for member in fleet.members.values():
            member.pods = [pod for pod in member.pods if not pod.running]


def test_the_simulation_catches_a_hub_that_does_not_wait_for_confirmation(monkeypatch):
    grant = escrow._Account.grant
    monkeypatch.setattr(escrow._Account, "grant", lambda *given: grant(*given)._replace(lowered=0))
    with pytest.raises(AssertionError):
        for seed in range(25):
            simulate(seed)


def test_a_limit_follows_the_work():
    fleet = Fleet([Tenant("a", limit=gpus(10))], c1=16, c2=16)
    fleet.add("c1", "a", 20)
    assert fleet.settle() == [10, 0]
    fleet.add("c2", "a", 20)
    fleet.members["c1"].pods[3:] = []
    assert fleet.settle() == [3, 7]


def test_a_cluster_with_no_work_gets_a_part_of_nothing_or_of_what_is_left():
    fleet = Fleet([Tenant("a", limit=gpus(3), guarantee=gpus(1))], c1=16, c2=32, c3=1)
    for _ in range(2):
        fleet.hub()
    allowed = [[part.allowed[GPU] for part in each["a"]] for each in fleet.parts.values()]
    assert allowed == [[1000, 0], [2000, 1000], [0, 0]]
    assert [part.lowered for part in fleet.parts["c3"]["a"]] == [1, 1]


def test_small_pods_elsewhere_do_not_keep_a_limit_from_an_older_large_one():
    fleet = Fleet([Tenant("a", limit=gpus(10))], c1=16, c2=16)
    fleet.add("c1", "a", 100, since=2)
    assert fleet.settle() == [10, 0]
    fleet.add("c2", "a", 1, size=8, since=1)
    for _ in range(8):
        fleet.settle()
        fleet.members["c1"].pods.pop(0)
    assert fleet.settle() == [2, 8]


def test_steps_that_each_need_a_groups_whole_limit_take_turns():
    fleet = Fleet([Group("g", (Tenant("x"), Tenant("y")), limit=gpus(8))], c1=8, c2=8)
    fleet.add("c1", "x", 1, size=8, since=1)
    fleet.add("c2", "y", 1, size=8, since=2)
    assert fleet.settle() == [8, 0]
    fleet.members["c1"].pods.clear()
    assert fleet.settle() == [0, 8]


def test_a_silent_cluster_keeps_its_part_until_it_is_removed():
    fleet = Fleet([Tenant("a", limit=gpus(10))], c1=16, c2=16)
    assert fleet.settle() == [0, 0]
    fleet.silent.add("c2")
    fleet.add("c1", "a", 20)
    assert fleet.settle() == [5, 0]
    del fleet.reports["c2"]
    assert fleet.settle() == [10, 0]


def test_what_is_too_little_for_a_step_goes_to_one_that_it_is_enough_for():
    fleet = Fleet([Tenant("a", limit=gpus(8))], c1=8, c2=8)
    fleet.add("c1", "a", 20, size=4, since=2)
    fleet.add("c2", "a", 20, since=1)
    assert sum(fleet.settle() and fleet.settle()) == 8
    fleet = Fleet([Group("g", (Tenant("x"), Tenant("y")), limit=gpus(12))], c1=8, c2=8)
    fleet.add("c1", "x", 20, size=4, since=1)
    fleet.add("c2", "y", 20, size=4, since=2)
    assert fleet.settle() == [8, 4]
