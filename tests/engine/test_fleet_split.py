"""The fleet's split: worked examples, and seeded fleets against linear programs."""

import os
import random
from dataclasses import replace

import pytest

from fleetshare.engine import resources, shares
from fleetshare.engine.claims import Group, Tenant, Total
from fleetshare.engine.fleet.market import walk
from fleetshare.engine.fleet.split import split
from fleetshare.engine.fleet.values import Cluster, Work
from fleetshare.engine.measure import WHOLE
from tests.engine.programs import Program
from tests.helpers import GPU

H100, A10 = f"{GPU}@h100", f"{GPU}@a10"
A, B = Tenant("a"), Tenant("b")
SEEDS = range(int(os.environ.get("SIMULATION_SEEDS", "60")))


def gpus(count, model=GPU):
    return {GPU: count * 1000, model: count * 1000} if count else {}


def work(wanted, used=0, step=1, since=0, model=GPU):
    return Work(gpus(used, model), gpus(wanted, model), step=gpus(step * (wanted > used), model), since=since)


def cluster(size=8, model=GPU, value=1, **works):
    return Cluster(gpus(size, model), works, {model: value * WHOLE})


def counts(claims, resource=GPU, **clusters):
    found = split(claims, clusters)
    return {
        (tenant, name): amounts[resource] // 1000
        for name in found
        for tenant, amounts in found[name].items()
        if resource in amounts
    }


def totals(found):
    return resources.total(*({tenant: count} for (tenant, _), count in found.items()))


def test_a_tenant_gets_its_share_where_others_have_no_work():
    found = counts([A, B], c1=cluster(a=work(20), b=work(20)), c2=cluster(a=work(20)))
    assert found == {("a", "c2"): 8, ("b", "c1"): 8}


def test_a_group_competes_as_one():
    claims = [Group("g", (Tenant("x"), Tenant("y"))), B]
    found = counts(claims, c1=cluster(x=work(20), b=work(20)), c2=cluster(y=work(20)))
    assert found == {("y", "c2"): 8, ("b", "c1"): 8}


def test_two_groups_whose_members_want_the_same_clusters_meet_half_way():
    claims = [Group(name, (Tenant(f"{name}1", 3), Tenant(f"{name}2"))) for name in "gh"]
    found = counts(claims, c1=cluster(g1=work(20, 8), h1=work(20)), c2=cluster(g2=work(20), h2=work(20, 8)))
    assert totals(found) == {"g1": 4, "g2": 4, "h1": 4, "h2": 4}


def test_a_guarantee_holds_although_its_group_is_served_elsewhere():
    claims = [Group("g", (Tenant("x", guarantee=gpus(3)), Tenant("y"))), B]
    found = counts(claims, c1=cluster(x=work(20), b=work(20)), c2=cluster(y=work(20)))
    assert totals(found) == {"x": 3, "y": 8, "b": 5}


def test_guarantees_in_one_small_cluster_shrink_in_proportion():
    claims = [Tenant("a", guarantee=gpus(12)), Tenant("b", guarantee=gpus(4)), Tenant("c")]
    both = cluster(16, a=work(20), b=work(20), c=work(20))
    assert totals(counts(claims, c1=both, c2=cluster(c=work(20)))) == {"a": 12, "b": 4, "c": 8}
    claims[0] = Tenant("a", guarantee=gpus(8))
    claims[1] = Tenant("b", guarantee=gpus(8))
    assert totals(counts(claims, c1=replace(both, pool=gpus(8)), c2=cluster(c=work(20)))) == {
        "a": 4,
        "b": 4,
        "c": 8,
    }


def test_weight_zero_gets_only_what_no_one_else_can_use():
    found = counts([Tenant("a", 0), B], c1=cluster(a=work(20), b=work(20)), c2=cluster(a=work(20), b=work(3)))
    assert found == {("a", "c2"): 5, ("b", "c1"): 8, ("b", "c2"): 3}


def test_a_share_is_gathered_so_that_a_step_fits():
    busy = cluster(a=work(8, step=8), b=work(20, used=8))
    assert sorted(counts([A, B], c1=busy, c2=busy).values()) == [8, 8]


def test_a_step_is_gathered_where_no_one_has_to_go_for_it():
    before = {"a": gpus(4), "b": gpus(4)}
    c1 = replace(cluster(a=work(8, step=8), b=work(20, used=8)), slices=before)
    c2 = replace(cluster(a=work(8, step=8), b=work(20)), slices=before)
    assert counts([A, B], c1=c1, c2=c2) == {("a", "c2"): 8, ("b", "c1"): 8}


def test_no_one_goes_for_a_step_if_that_leaves_as_much_in_pieces():
    c1 = cluster(2, a=work(8, step=4), b=work(8, step=4))
    c2 = cluster(6, a=work(8, used=2, step=2), b=work(8, used=4, step=2))
    assert counts([A, B], c1=c1, c2=c2) == {("a", "c1"): 2, ("a", "c2"): 2, ("b", "c2"): 4}


def test_a_limit_goes_to_the_step_that_has_waited_longest():
    found = counts(
        [Tenant("a", limit=gpus(10))], c1=cluster(a=work(8, step=8, since=2)), c2=cluster(a=work(8, step=8))
    )
    assert found == {("a", "c1"): 2, ("a", "c2"): 8}


def test_a_silent_cluster_keeps_its_slices_and_they_count():
    silent = replace(cluster(a=work(20), b=work(20)), slices={"a": gpus(8)}, silent=True)
    assert counts([A, B], c1=cluster(a=work(20), b=work(20)), c2=silent) == {("a", "c2"): 8, ("b", "c1"): 8}


def test_pods_that_cannot_be_reclaimed_keep_their_slice():
    firm = replace(work(20, used=3), firm=gpus(3))
    found = counts([A, B], c1=cluster(a=firm, b=work(20)), c2=cluster(a=work(20)))
    assert found == {("a", "c1"): 3, ("b", "c1"): 5, ("a", "c2"): 8}


def test_dominant_shares_are_equal_as_in_the_drf_paper():
    def tasks(cpu, memory):
        return Work(wanted={"cpu": cpu * 100_000, "memory": memory * 100_000_000})

    third = Cluster({"cpu": 3000, "memory": 6_000_000}, {"a": tasks(1, 4), "b": tasks(3, 1)})
    found = split([A, B], dict.fromkeys(["c1", "c2", "c3"], third))
    cpu = {t: sum(each.get(t, {}).get("cpu", 0) for each in found.values()) for t in "ab"}
    assert cpu["a"] / 9000 * 2 == pytest.approx(cpu["b"] / 9000, abs=0.01)
    assert cpu == pytest.approx({"a": 3000, "b": 6000}, abs=20)


def test_gpus_count_by_their_worth():
    c1 = cluster(8, H100, 4, a=work(20, model=H100), b=work(20, model=H100))
    found = counts([A, B], c1=c1, c2=cluster(8, A10, a=work(20, model=A10)))
    assert found == {("a", "c1"): 3, ("b", "c1"): 5, ("a", "c2"): 8}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"guarantee": {H100: 6000}}, {("a", "c1"): 6, ("b", "c1"): 2, ("a", "c2"): 8}),
        ({"guarantee": {GPU: 14_000}}, {("a", "c1"): 6, ("b", "c1"): 2, ("a", "c2"): 8}),
        ({"limit": {H100: 1000}}, {("a", "c1"): 1, ("b", "c1"): 7, ("a", "c2"): 8}),
        ({"limit": {A10: 0}}, {("a", "c1"): 4, ("b", "c1"): 4}),
    ],
)
def test_guarantees_and_limits_name_models(terms, expected):
    c1 = cluster(8, H100, 4, a=work(20, model=H100), b=work(20, model=H100))
    assert counts([Tenant("a", **terms), B], c1=c1, c2=cluster(8, A10, a=work(20, model=A10))) == expected


def test_pods_with_a_choice_leave_a_model_to_those_without():
    flexible = Work(wanted=gpus(4), usable={H100: 4000, A10: 4000})
    both = Cluster({GPU: 8000, H100: 4000, A10: 4000}, {"a": flexible, "b": work(20, model=H100)})
    assert split([A, B], {"c": both})["c"] == {"a": gpus(4, A10), "b": gpus(4, H100)}
    assert counts([A], c=both) == {("a", "c"): 4}


def fleet(rng, *, bounds=True, steps=False):
    """Tenants with work in a few clusters each, some of which runs."""
    tenants = [
        Tenant(
            f"t{i}",
            rng.randint(1, 4),
            guarantee=gpus(rng.randint(1, 6) * (bounds and rng.random() < 0.2)),
            limit=gpus(rng.randint(6, 20) * (bounds and rng.random() < 0.25)),
        )
        for i in range(rng.randint(2, 8))
    ]
    clusters = {}
    for i in range(rng.randint(2, 5)):
        size = left = rng.choice([4, 8, 16, 40])
        works = {}
        for tenant in rng.sample(tenants, rng.randint(1, min(4, len(tenants)))):
            wanted = rng.choice([2, 5, 12, 50])
            left -= (used := rng.randint(0, min(wanted, left)))
            works[tenant.name] = work(
                wanted, used, min(wanted - used, rng.choice([1, 2, 4, 8]) if steps else 1)
            )
        clusters[f"c{i}"] = cluster(size, **works)
    return tenants, clusters


def by_pair(clusters, field):
    return {
        (tenant, name): getattr(each, field).get(GPU, 0) // 1000
        for name in clusters
        for tenant, each in clusters[name].work.items()
    }


def names_in(claim):
    return [each.name for each in walk([claim])]


def program_for(claims, clusters):
    """None if the guarantees are in each other's way."""
    sizes = {name: each.pool[GPU] // 1000 for name, each in clusters.items()}
    program = Program(sizes, wanted := by_pair(clusters, "wanted"))
    for claim in walk(claims):
        row = program.total(names_in(claim))
        if claim.limit:
            program.at_most(row, claim.limit[GPU] // 1000)
        if claim.guarantee:
            could = sum(min(n, sizes[c]) for (t, c), n in wanted.items() if t == claim.name)
            program.at_least(row, min(could, claim.guarantee[GPU] // 1000))
    return program if program.is_feasible() else None


def assert_max_min(program, claims, found, gpus_off=1):
    levels = program.max_min({each.name: program.total(names_in(each)) / each.weight for each in claims})
    have = {each.name: sum(totals(found).get(name, 0) for name in names_in(each)) for each in claims}
    exact = {each.name: levels[each.name] * each.weight for each in claims}
    assert have == pytest.approx(exact, abs=gpus_off + 0.001)
    assert sum(have.values()) == pytest.approx(sum(exact.values()), abs=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_split_is_max_min_fair_to_within_one_gpu(seed):
    rng, program = random.Random(seed), None
    while program is None:
        tenants, clusters = fleet(rng, steps=True)
        program = program_for(tenants, clusters)
    assert_max_min(program, tenants, counts(tenants, **clusters))


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_are_max_min_fair_and_then_their_members(seed):
    rng, program = random.Random(seed), None
    while program is None:
        tenants, clusters = fleet(rng)
        groups = [
            Group(f"g{i}", tuple(tenants[i::2]), rng.randint(1, 3), limit=gpus(rng.choice([0, 0, 15, 30])))
            for i in range(2)
        ]
        program = program_for(groups, clusters)
    found = counts(groups, **clusters)
    assert_max_min(program, groups, found)
    for group in groups:
        program = program_for(groups, clusters)
        for other in (*groups, *(each for each in tenants if each not in group.members)):
            amount = sum(totals(found).get(name, 0) for name in names_in(other))
            program.at_least(program.total(names_in(other)), amount)
            program.at_most(program.total(names_in(other)), amount)
        assert_max_min(program, group.members, found, gpus_off=2)  # they are rounded twice


@pytest.mark.parametrize("seed", range(3))
def test_in_a_large_fleet_no_tenant_could_take_from_one_that_has_more(seed):
    rng = random.Random(seed)
    tenants, clusters = [Tenant(f"t{i}") for i in range(1300)], {}
    for i in range(130):
        works = {each.name: work(rng.randint(1, 30)) for each in rng.sample(tenants, 25)}
        clusters[f"c{i}"] = cluster(rng.choice([16, 64, 256, 512]), **works)
    found, wanted = counts(tenants, **clusters), by_pair(clusters, "wanted")
    have, takers = totals(found), {}
    for (tenant, name), most in wanted.items():
        assert found.get((tenant, name), 0) <= most
        if found.get((tenant, name), 0) < most:
            takers.setdefault(name, []).append(tenant)
    poorest, before = {name: min(have.get(t, 0) for t in own) for name, own in takers.items()}, None
    while poorest != before:  # by cluster: the least that one has who could gain by room there
        before = dict(poorest)
        giving = {}
        for tenant, name in (pair for pair in found if pair[1] in before):
            giving[tenant] = min(before[name], giving.get(tenant, before[name]))
        for name, own in takers.items():
            poorest[name] = min(before[name], *(giving.get(tenant, before[name]) for tenant in own))
    used = resources.total(*({name: n} for (_, name), n in found.items()))
    assert all(used[name] * 1000 == clusters[name].pool[GPU] for name in takers)
    assert all(have[tenant] <= least + 1 for tenant, least in giving.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_no_more_is_evicted_than_the_shares_require(seed):
    tenants, clusters = fleet(random.Random(seed), bounds=False)
    found, held = counts(tenants, **clusters), by_pair(clusters, "used")
    evicted = sum(max(0, amount - found.get(pair, 0)) for pair, amount in held.items())
    have = {each.name: totals(found).get(each.name, 0) for each in tenants}
    assert evicted == program_for(tenants, clusters).fewest_evictions(have, held)


def settled(claims, clusters):
    """With its slices in force, and running."""
    found = split(claims, clusters)
    return {
        name: replace(
            each,
            slices=found[name],
            work={t: replace(own, used=found[name].get(t, {})) for t, own in each.work.items()},
        )
        for name, each in clusters.items()
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_split_stays_as_it_is_and_ignores_the_order_of_its_input(seed):
    claims, clusters = fleet(random.Random(seed), steps=True)
    if seed % 2:
        claims = [Group(f"g{i}", tuple(claims[i::2])) for i in range(2)]
    turned = {
        n: replace(each, work=dict(reversed(each.work.items()))) for n, each in reversed(clusters.items())
    }
    assert split(claims[::-1], turned) == split(claims, clusters)
    running = settled(claims, clusters)
    assert split(claims, running) == {name: each.slices for name, each in running.items()}
    for _ in range(3):  # while nothing has followed it yet, an odd GPU may move once more
        found = split(claims, clusters)
        clusters = {name: replace(each, slices=found[name]) for name, each in clusters.items()}
    assert split(claims, clusters) == found


@pytest.mark.parametrize("seed", SEEDS)
def test_one_more_pod_moves_at_most_one_gpu_in_each_cluster(seed):
    rng = random.Random(seed)
    tenants, clusters = fleet(rng)
    clusters = settled(tenants, clusters)
    before = counts(tenants, **clusters)
    works, name = rng.choice(list(clusters.values())).work, rng.choice(tenants).name
    own = works.get(name, Work())
    works[name] = replace(own, wanted=resources.total(own.wanted, gpus(1)))
    after = counts(tenants, **clusters)
    for where in clusters:
        assert sum(max(0, n - after.get(pair, 0)) for pair, n in before.items() if pair[1] == where) <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_one_cluster_is_divided_as_it_would_divide_itself(seed):
    rng = random.Random(seed)
    pool = {"cpu": 400_000, "memory": 10**12, GPU: 100_000}
    tenants = []
    for i in range(rng.randint(2, 6)):
        pod = {
            "cpu": rng.randint(1, 8) * 1000,
            "memory": rng.randint(1, 20) * 10**9,
            GPU: rng.randint(0, 1) * 1000,
        }
        wanted = resources.total(*[pod] * rng.choice([10, 60, 400]))
        tenants.append(Tenant(f"t{i}", rng.randint(1, 4), Total(wanted)))
    found = split(tenants, {"c": Cluster(pool, {t.name: Work(wanted=t.demand.amounts) for t in tenants})})[
        "c"
    ]
    for name, share in shares.by_demand(pool, tenants).tenants.items():
        for resource, size in pool.items():
            assert found[name].get(resource, 0) / size == pytest.approx(
                share.amounts[resource] / size, abs=0.03
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_no_pool_demand_or_limit_is_passed_with_several_resources_and_models(seed):
    rng = random.Random(seed)

    def bound(chance):
        return {key: rng.randint(0, 12) * 1000 for key in (GPU, H100, "cpu") if rng.random() < chance}

    tenants = [Tenant(f"t{i}", rng.randint(0, 3), guarantee=bound(0.15), limit=bound(0.2)) for i in range(6)]
    claims, clusters = [Group("g", tuple(tenants[:3]), limit=bound(0.3)), *tenants[3:]], {}
    for i in range(4):
        models = {model: rng.randint(1, 8) * 1000 for model in rng.sample([H100, A10], rng.randint(1, 2))}
        works = {}
        for tenant in rng.sample(tenants, 3):
            count, usable = rng.randint(1, 12), rng.sample(sorted(models), rng.randint(1, len(models)))
            wanted = gpus(count, usable[0] if len(usable) == 1 else GPU) | {
                "cpu": count * rng.randint(1, 4) * 1000
            }
            works[tenant.name] = Work(wanted=wanted, usable=dict.fromkeys(usable, count * 1000))
        pool = resources.with_totals(models) | {"cpu": rng.randint(8, 40) * 1000}
        clusters[f"c{i}"] = Cluster(pool, works, {H100: 3 * WHOLE, A10: WHOLE})
    found = split(claims, clusters)
    assert any(found.values())
    for name, each in clusters.items():
        assert all(amount <= each.pool[r] for r, amount in resources.total(*found[name].values()).items())
        for tenant, amounts in found[name].items():
            most = {**each.work[tenant].wanted, **each.work[tenant].usable}
            assert all(amount <= most[r] for r, amount in amounts.items())
    for claim in walk(claims):
        have = resources.total(*(each.get(name, {}) for each in found.values() for name in names_in(claim)))
        assert all(have.get(r, 0) <= most for r, most in claim.limit.items())
