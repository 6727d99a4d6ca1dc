"""Random trees, arrivals and node changes."""

import os
import random
from collections import Counter

import pytest

from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.scheduler.model import Constraints, Membership, Surge
from tests.engine.cluster import FOREVER, SHARED, Cluster, amounts, in_zone, leaves, on_models
from tests.engine.invariants import check_eviction, check_notice, check_reasons, check_release, used

SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "12")))


def cases(**kinds):
    """For each kind of cluster, every so many seeds: those with models are slower."""
    found = [(kind, seed) for kind, step in kinds.items() for seed in SEEDS[::step]]
    return pytest.mark.parametrize(("kind", "seed"), found)


def random_cluster(kind, seed, weights=(0, 1, 1, 2, 5), min_runtimes=(0, 10), guaranteed=0.2):
    rng, names = random.Random(seed), iter(range(100))

    values = {} if kind in ("plain", "gpus") else {"h100": rng.choice([1, 8]), "a10": 1, "t4": 1}

    def some(least, most):
        """Of GPUs, or of one model."""
        key = rng.choice(["gpu", *values]) if values else "gpu"
        return amounts(**{key: rng.randint(least if key == "gpu" else 1, most)})

    def member(depth):
        terms = {
            "weight": rng.choice(weights),
            "guarantee": some(1, 6) if rng.random() < guaranteed else {},
            "limit": some(6, 16) if rng.random() < 0.2 else {},
        }
        if depth < 2 and rng.random() < 0.3:
            members = tuple(member(depth + 1) for _ in range(rng.randint(1, 3)))
            return Group(f"g{next(names)}", members, **terms)
        return Tenant(f"t{next(names)}", **terms)

    tree = [member(0) for _ in range(rng.randint(2, 4))]
    tenants = [tenant.name for tenant, _ in leaves(tree)]
    world = Cluster(
        tree,
        quota=[name for name in tenants[1:] if rng.random() < 0.15],
        hard={name: some(4, 10) for name in tenants if rng.random() < 0.2},
        seed=seed,
        values=values,
        order=rng.choice(["DRF", "Priority", "FIFO"]),
        reclaim_after=rng.choice([0, 5]),
        min_runtime=rng.choice(min_runtimes),
        pack=seed % 3 != 2,
        patient=seed % 4 == 1,
        reclaim_within=(60, 600)[seed % 2],
        eviction_notice=(0, 0, 0, 7, 0)[seed % 5],
    )
    world.tenants, world.queued = tenants, [name for name in tenants if name not in world.quota]
    world.kind = kind
    for _ in range(rng.randint(1, 4)):
        add_node(world)
    if kind == "scaled":
        world.autoscale(lambda _: world.random.random() < 0.1, h100=16, a10=rng.choice([8, 24]))
    world.on_release = lambda pods: check_release(world, pods)
    world.on_eviction = lambda eviction: check_eviction(world, eviction)
    world.on_notice = lambda pod, reason: check_notice(world, pod, reason)
    return world


def add_node(world):
    rng = world.random
    node = f"n{rng.random():.6f}", rng.choice([0, 2, 4, 8, 8]), rng.choice([8, 32, 64]), rng.choice("ab")
    node = (*node[:2], 10_000, node[3]) if world.kind == "gpus" else node
    world.node(*node, model=rng.choice(sorted(world.values)) if world.values else "")


def arrive(world, seconds, **fixed):
    rng = world.random
    tenant = rng.choice(world.tenants)
    job = {
        "count": rng.choice([1, 1, 2, 3, 6]),
        "gpu": rng.choice([0, 1, 1, 1, 2, 4, 8]),
        "cpu": rng.choice([0.5, 1, 4, 7]),
        "constraints": in_zone(rng.choice("ab")) if rng.random() < 0.2 else Constraints(),
        "priority": rng.choice([0, 0, 10]),
        "unseen_needs": rng.random() < 0.2,
        "recreated": rng.random() < 0.85,
        **fixed,
    }
    job["cpu"] *= world.kind != "gpus"
    if world.values and rng.random() < 0.4:
        job["constraints"] = on_models(*rng.sample(sorted(world.values), rng.choice([1, 1, 2])))
    if tenant not in world.quota:
        return world.submit(
            tenant,
            seconds=seconds,
            gang=rng.random() < 0.3,
            non_preemptible="so" * (rng.random() < 0.1),
            **job,
        )
    after = used(world, [tenant]) + Counter(amounts(job["gpu"] * job["count"], job["cpu"] * job["count"]))
    is_admitted = all(after[name] <= world.fixed[tenant][name] for name in SHARED)
    return world.submit(tenant, seconds=seconds, **job) if is_admitted else []


def churn(world, steps, seconds):
    rng = world.random
    for _ in range(steps):
        if (roll := rng.random()) < 0.05:
            add_node(world)
        elif roll < 0.1 and len(world.nodes) > 1:
            world.remove_node(rng.choice(sorted(world.nodes)))
        else:
            arrive(world, seconds())
        world.run(rng.choice([0, 0.01, 3, 8]))
        check_reasons(world)


@cases(gpus=1, plain=1, models=1, scaled=2)
def test_no_limit_is_passed_every_wait_has_a_reason_and_all_work_gets_done(kind, seed):
    world = random_cluster(kind, seed)
    churn(world, 60, lambda: world.random.uniform(1, 40))
    world.run(20_000)
    # A pod for whose zone no node ever comes keeps its part of the capacity.
    final = {"CannotFit", "GangIncomplete", "JobStuck"}
    is_pending = world.capacity and any(not pod.gated for pod in world.pods())
    for pod in world.pods():
        assert not pod.node
        assert not pod.gated or is_pending or world.why(pod.uid).code in final
    for uid in list(world.lives):
        world.end(uid)
    view = world.run(10_000).view
    assert not (view.turns() or view.reservations() or any(map(view.demand, world.queued)))
    assert view.free() == {name: node.allocatable for name, node in world.nodes.items()}


@cases(gpus=1, plain=1, models=1)
def test_evictions_stop_once_the_input_is_still(kind, seed):
    world = random_cluster(kind, seed)
    churn(world, 30, lambda: FOREVER)
    before, notices = len(world.run(3000).evicted), len(world.notices)
    assert (
        [reason.code for _, _, reason in world.run(3000).evicted[before:] if reason.code != "TakenBack"]
        == world.notices[notices:]
        == []
    )
    check_reasons(world)


@cases(plain=1, models=2)
def test_nothing_starves_among_small_pods_that_never_stop_coming(kind, seed):
    # Weight 0 may starve. So may work past its tenant's share that outlasts minRuntime, or meets guarantees.
    world = random_cluster(kind, seed, weights=(1, 1, 2, 5), min_runtimes=[25], guaranteed=0)

    def keep_all_busy():
        for name in world.queued:
            if sum(pod.gated for pod in world.pods(name) if not pod.job) < 2:
                world.submit(name, 3, seconds=world.random.uniform(20, 40), job="", recreated=False)
        world.at(10, keep_all_busy)

    keep_all_busy()
    world.run(30)
    waiting = [uid for _ in range(6) for uid in arrive(world, 20, priority=0)]

    def starving():
        gated = [uid for uid in waiting if uid in world.lives and world.lives[uid].pod.gated]
        return {uid: why for uid in gated if (why := world.why(uid)) is None or why.code != "CannotFit"}

    for _ in range(100):
        if not starving():
            break
        world.run(100)
    assert starving() == {}


@cases(plain=1, models=3)
def test_families_allowances_and_priorities_pass_no_hard_limit_and_come_to_rest(kind, seed):
    world = random_cluster(kind, seed + 40, min_runtimes=[10])
    rng, back_to = world.random, Surge(back_to=(*amounts(6, 20).items(), ("pods", 20_000)))
    world.order, world.policy["evictions_a_minute"] = "Priority", rng.choice([3, 100])
    world.rearrange()

    def check_hard(pods):
        for name in {each.namespace for each in pods}:
            total = used(world, [name], lambda pod: not pod.flavors)
            assert all(total[key] <= most for key, most in world.hard.get(name, {}).items())

    world.on_release, world.on_eviction, world.on_notice = check_hard, lambda _: None, lambda *_: None
    for number in range(25):
        tenant, roll, is_whole = rng.choice(world.queued), rng.random(), rng.random() < 0.5
        common = {"priority": rng.choice([0, 0, 5]), "seconds": rng.choice([20, 100, FOREVER])}
        if roll < 0.3:
            membership = Membership(f"f{number}", "head", is_whole)
            world.submit(
                tenant, job=membership.workload + " head" * is_whole, membership=membership, **common
            )
            workers = {
                "job": membership.workload,
                "membership": membership._replace(role="worker"),
                "gang": is_whole,
            }
            world.run(rng.choice([0, 3])).submit(tenant, rng.randint(1, 4), **workers, **common)
        elif roll < 0.5:
            surge = rng.choice([back_to, Surge(beyond=tuple(amounts(1, 1).items()))])
            world.submit(tenant, rng.randint(1, 3), surge=surge, **common)
        else:
            arrive(world, common["seconds"])
        world.run(rng.choice([0, 3, 8]))
    before = len(world.run(2500).evicted)
    assert [why for _, _, why in world.run(500).evicted[before:] if why.code == "Displaced"] == []
    if all(pod.gated or pod.node for pod in world.pods()):
        assert [pod for pod in world.pods() if pod.gated and not world.why(pod.uid)] == []
