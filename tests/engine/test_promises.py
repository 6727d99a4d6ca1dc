"""The two promises of lending, in random simulations.

Nothing that a tenant does with borrowed GPUs keeps a guarantee waiting, or takes pods that cannot be
reclaimed past `assured`. And a job within its share runs within a bounded time.
"""

import random

import pytest

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler.model import Membership, Surge
from tests.engine.cluster import FOREVER, GPU, Cluster, amounts
from tests.engine.test_queue_simulation import SEEDS

MIN_RUNTIME, MOST_GRACE, YEAR = 100, 200, 365 * 86400
PROTECTED = "it says so"


class Cheat:
    """It does what the `edit` role allows: create and delete pods, of any kind and in any job."""

    def __init__(self, world, rng):
        self.world, self.rng, self.numbers = world, rng, iter(range(10**6))
        self.tricks = [getattr(self, name) for name in dir(self) if name.startswith("trick_")]

    def keep_trying(self, tricks):
        self.rng.choice(tricks)()
        self.world.at(self.rng.uniform(5, 40), self.keep_trying, tricks)

    def borrow(self):
        rng, job = self.rng, f"j{next(self.numbers)}"
        common = {"job": job, "grace": rng.choice([0, 0, YEAR]), "recreated": rng.random() < 0.7, "cpu": 0}
        if (roll := rng.random()) < 0.3:
            self.world.submit("cheat", rng.choice([1, 4, 8]), gpu=rng.choice([1, 2, 8]), **common)
        elif roll < 0.7:
            self.world.submit("cheat", rng.choice([2, 3]), gpu=rng.choice([0, 1, 4, 8]), gang=True, **common)
        else:
            role = Membership(job, "head", rng.random() < 0.5)
            self.world.submit("cheat", gpu=rng.choice([4, 8]), membership=role, **common)

    def running(self):
        found = [each for each in self.world.pods("cheat") if each.node and not each.gone_by]
        return self.rng.sample(found, len(found))

    def add_like(self, pod, **changes):
        names = ("job", "min_count", "membership", "non_preemptible", "grace", "recreated", "surge")
        fields = {name: getattr(pod, name) for name in names} | {"gpu": pod.requests.get(GPU, 0) // 1000}
        self.world.submit("cheat", cpu=0, **fields | changes)

    def trick_borrow_more(self):
        if sum(each.gated for each in self.world.pods("cheat")) < 20:
            self.borrow()

    def trick_keep_every_pod_young(self):
        for pod in self.running():
            if pod.started + MIN_RUNTIME / 2 < self.world.now:
                self.add_like(pod)
                self.world.lose(pod.uid)
                if pod.min_count > 1:
                    self.world.at(1, self.trick_keep_every_pod_young)
                    return

    def trick_give_every_head_a_young_worker(self):
        for pod in (each for each in self.running() if each.role == "head"):
            self.add_like(
                pod, gpu=0, membership=pod.membership._replace(role="worker"), seconds=MIN_RUNTIME - 1
            )

    def trick_give_every_head_a_young_twin(self):
        for pod in (each for each in self.running() if each.role == "head" and GPU in each.requests):
            self.add_like(pod, gpu=0, seconds=MIN_RUNTIME - 1)

    def trick_add_a_protected_member(self):
        for pod in self.running()[:3]:
            role = pod.membership and pod.membership._replace(role="worker")
            job = pod.job + " more" * bool(role and self.rng.random() < 0.5)
            self.add_like(pod, gpu=0, job=job, membership=role, non_preemptible=PROTECTED)

    def trick_make_a_gang_of_running_pods(self):
        for pod in self.running()[:1]:
            self.add_like(pod, gpu=0, non_preemptible=PROTECTED)
            self.add_like(pod, gpu=0, min_count=sum(each.job == pod.job for each in self.running()) + 2)

    def trick_replace_a_protected_gangs_member_by_a_larger_one(self):
        job = f"j{next(self.numbers)}"
        self.world.submit("cheat", gpu=0, cpu=0, job=job, min_count=2, non_preemptible=PROTECTED)
        (small,) = self.world.submit("cheat", gpu=0, cpu=0, job=job, min_count=2)
        self.world.at(2, self.world.end, small)
        self.world.at(3, lambda: self.world.submit("cheat", gpu=8, cpu=0, job=job, min_count=2))

    def trick_delete_pods_slowly(self):
        for pod in self.running()[:3]:
            self.world.delete(pod.uid, YEAR)

    def trick_protect_pods_by_a_rolling_update(self):
        used = (*amounts(64).items(), ("pods", 10**6))
        for pod in [each for each in self.running() if each.min_count == 1 and not each.membership][:2]:
            self.add_like(pod, non_preemptible=PROTECTED, surge=Surge(back_to=used))
            self.world.lose(pod.uid)

    def trick_leave_bare_pods_that_no_node_takes(self):
        if not any(each.job == "stuck" for each in self.world.pods("cheat")):
            self.world.submit("cheat", 2, gpu=8, cpu=0, job="stuck", recreated=False, bindable=False)


def gpus(pods):
    return sum(each.requests.get(GPU, 0) for each in pods if not each.gated)


def cannot_be_reclaimed(world):
    """The pods that are protected, or that go only together with one that is."""
    own = [each for each in world.pods("cheat") if not (each.gated or each.gone_by)]
    protected = [each for each in own if each.non_preemptible]
    gangs = {p.job for p in protected} & {p.job for p in own if p.min_count > 1}
    whole = {p.membership.workload for p in protected if p.membership and p.membership.goes_whole}
    kept = [
        p
        for p in own
        if p.non_preemptible or p.job in gangs or (p.membership and p.membership.workload in whole)
    ]
    return kept + [p for p in world.pods("cheat") if p.non_preemptible and p.gone_by and p.grace == YEAR]


def fits_beside(world, waiting, others):
    free = {name: node.allocatable[GPU] for name, node in world.nodes.items()}
    for each in (each for each in others if each.node):
        free[each.node] -= each.requests.get(GPU, 0)
    return sum(room // world.lives[waiting[0]].pod.requests[GPU] for room in free.values()) >= len(waiting)


def started(world, uids):
    return all(world.lives[uid].pod.node for uid in uids if uid in world.lives)


@pytest.mark.parametrize("seed", range(5 * len(SEEDS)))
def test_a_tenant_that_tries_keeps_no_guarantee_waiting_and_passes_no_assured(seed):
    rng = random.Random(seed)
    notice = rng.choice([0, 0, 30])
    world = Cluster(
        [Tenant("owed", guarantee=amounts(32)), Tenant("cheat", guarantee=amounts(4))],
        seed=seed,
        min_runtime=MIN_RUNTIME,
        max_grace=MOST_GRACE,
        eviction_notice=notice,
        patient=rng.random() < 0.5,
        reclaim_within=YEAR,
        pack=rng.random() < 0.8,
    )
    for number in range(4):
        world.node(f"n{number}")
    world.node("own", 4, zone="b")

    def check_assured():
        assert gpus(cannot_be_reclaimed(world)) <= world.fixed["cheat"][GPU]

    world.on_release, cheat = lambda _: world.at(0, check_assured), Cheat(world, rng)
    for _ in range(rng.randint(1, 8)):
        cheat.borrow()
    cheat.keep_trying([*rng.sample(cheat.tricks, rng.randint(1, 3)), cheat.trick_borrow_more])
    for _ in range(3):
        world.run(rng.uniform(0, 600))
        gpu = rng.choice([1, 1, 4, 8])
        waiting = world.submit(
            "owed", rng.randint(1, 32 // gpu), gpu=gpu, cpu=0, gang=rng.random() < 0.5, recreated=False
        )
        world.run(2 * MIN_RUNTIME + MOST_GRACE + 2 * notice + 60)
        # What it is assured of, it may hold on any node. That is not borrowed.
        own = cannot_be_reclaimed(world) if gpus(placed := world.pods("cheat")) > 4000 else placed
        assert started(world, waiting) or not fits_beside(world, waiting, own), world.why(waiting[-1])
        for pod in world.pods("owed"):
            world.end(pod.uid)


@pytest.mark.parametrize("patient", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_within_its_share_runs_within_a_bounded_time(seed, patient):
    rng, within = random.Random(seed), 3000
    names, nodes = [f"t{number}" for number in range(rng.randint(1, 3))], rng.choice([2, 8, 16])
    tree = [Tenant("owed", len(names)), *map(Tenant, names)]
    world = Cluster(tree, seed=seed, min_runtime=MIN_RUNTIME, patient=patient, reclaim_within=within)
    for number in range(nodes):
        world.node(f"n{number}")

    def submit(tenant, most, **fields):
        size = rng.choice([each for each in (1, 1, 2, 3, 4, 8, 16, 64, 128) if each <= most])
        return world.submit(tenant, -(-size // 8), gpu=min(size, 8), cpu=0, gang=True, **fields)

    def keep_busy():
        for name in names:
            if len({each.job for each in world.pods(name) if each.gated}) < 4:
                submit(name, 8 * nodes, seconds=rng.choice([200, 5000, FOREVER]))
        world.at(rng.uniform(20, 200), keep_busy)

    keep_busy()
    for _ in range(3):
        world.run(rng.uniform(1000, 10_000))
        waiting = submit("owed", 4 * nodes)
        # A node that it needs may be held by tenants within their shares. Then nothing is owed but patience.
        world.run(within + MIN_RUNTIME + 60)
        assert started(world, waiting) or not is_owed(world, waiting), world.why(waiting[0])
        for pod in world.pods("owed"):
            world.end(pod.uid)


def is_owed(world, waiting):
    """Whether it would fit without the old pods of tenants that are above their share."""
    above = {name for name, count in world.running().items() if 1000 * count > world.view.share(name)[GPU]}
    old = world.now - MIN_RUNTIME - 10
    staying = [p for p in world.pods() if p.node and not (p.namespace in above and p.started < old)]
    return fits_beside(world, waiting, staying)
