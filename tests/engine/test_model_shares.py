"""Shares of a pool with several kinds of GPU: worked examples, and promises on seeded random trees."""

import itertools
import random
from dataclasses import replace

import pytest

from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.measure import WHOLE
from fleetshare.engine.shares import divide
from tests.engine.trees import GPU, shuffled, walk

H100, A10, T4, MIG = f"{GPU}@h100", f"{GPU}@a10", f"{GPU}@t4", "nvidia.com/mig-1g.5gb"
KEYS = {"h100": H100, "a10": A10, "gpu": GPU, "mig": MIG, "cpu": "cpu"}
POOL = {"h100": 8, "a10": 8, "gpu": 16}


def of(**counts):
    return {KEYS[name]: count * 1000 for name, count in counts.items()}


def wants(name, weight=1, **counts):
    return Tenant(name, weight, Total(of(**counts)))


def mixes(*claims, h100=1, **pool):
    """Each tenant's H100s and A10s."""
    shares = divide(of(**POOL | pool), claims, {H100: h100 * WHOLE}).tenants
    return [(share.amounts[H100] // 1000, share.amounts[A10] // 1000) for _, share in sorted(shares.items())]


def test_tenants_that_want_everything_get_their_part_of_each_model():
    assert mixes(Tenant("a", 3), Tenant("b"), h100=8) == [(6, 6), (2, 2)]


def test_a_tenant_that_can_use_any_model_leaves_the_one_that_another_needs():
    assert mixes(wants("a", h100=8), wants("b", gpu=16)) == [(8, 0), (0, 8)]
    assert mixes(wants("a", h100=8), wants("b", gpu=8), h100=8) == [(8, 0), (0, 8)]


def test_value_decides_how_many_cheap_gpus_weigh_as_much_as_a_dear_one():
    assert mixes(wants("a", h100=8), wants("b", gpu=16), h100=4) == [(5, 0), (3, 8)]


def test_a_limit_or_a_guarantee_of_one_model_is_made_up_for_in_another():
    assert mixes(Tenant("a", limit=of(h100=2)), Tenant("b")) == [(2, 6), (6, 2)]
    assert mixes(Tenant("a", guarantee=of(h100=6)), Tenant("b")) == [(6, 2), (2, 6)]


def test_a_guarantee_of_one_model_holds_beside_any_amount_of_another():
    borrower = replace(wants("b", h100=4, a10=8), guarantee=of(h100=4))
    assert mixes(wants("a", h100=8), borrower) == [(4, 0), (4, 8)]


def test_a_plain_guarantee_is_met_in_the_cheapest_way():
    assert mixes(Tenant("a", guarantee=of(gpu=12)), Tenant("b"), h100=8) == [(4, 8), (4, 0)]


def test_a_plain_limit_is_spread_over_the_models_and_divided_across_them():
    assert mixes(Tenant("a", limit=of(gpu=4)), Tenant("b", limit=of(gpu=4))) == [(2, 2), (2, 2)]
    holder = Tenant("a", 1, Total(of(a10=8), of(a10=8)), held=of(a10=8, gpu=8))
    newcomer = Tenant("b", 1, Total(of(h100=8), of(h100=8)))
    assert mixes(Group("g", (holder, newcomer), limit=of(gpu=8))) == [(0, 4), (4, 0)]


def test_units_of_a_model_are_granted_whole():
    claims = [Tenant(name, 1, Units(of(h100=8), 2)) for name in "ab"]
    assert sorted(share.units for share in divide(of(**POOL), claims).tenants.values()) == [0, 1]


def test_pods_keep_the_models_that_they_hold_where_a_swap_would_be_no_fairer():
    both = of(h100=8, a10=8)
    claims = [
        Tenant(name, 1, Total(both, both), held=of(**{model: 8, "gpu": 8}))
        for name, model in (("a", "h100"), ("b", "a10"))
    ]
    assert mixes(*claims) == [(8, 0), (0, 8)]


def test_all_of_a_rare_profile_counts_as_the_one_gpu_that_it_is():
    pool, worth = of(cpu=100, gpu=15, mig=7), {MIG: WHOLE // 7}
    slices, whole = wants("a", cpu=100, mig=7), wants("b", cpu=100, gpu=1)
    shares = divide(pool, [replace(slices, demand=Units(of(cpu=7, mig=1), 7)), whole], worth).tenants
    assert shares["a"].units == 7
    shares = divide(pool, [wants("a", gpu=15, mig=7), wants("b", gpu=15)], worth).tenants
    assert [(shares[name].amounts[GPU], shares[name].amounts[MIG]) for name in "ab"] == [
        (7000, 7000),
        (8000, 0),
    ]


def test_a_tenant_that_cpu_holds_back_gets_the_gpus_that_it_would_of_one_model():
    claims = wants("a", gpu=16, cpu=16), wants("b", gpu=16, cpu=64)
    one_model = divide(of(gpu=16, cpu=48), claims).tenants
    assert [sum(mix) * 1000 for mix in mixes(*claims, cpu=48)] == [
        one_model[name].amounts[GPU] for name in "ab"
    ]


def test_the_models_of_another_device_are_not_weighed_against_gpus():
    fpgas = {"x.io/fpga": 16_000}
    claims = Tenant("a", 1, Total(of(gpu=8) | fpgas)), wants("b", gpu=8)
    shares = divide(of(gpu=8) | fpgas | {"x.io/fpga@big": 16_000}, claims).tenants
    assert [shares[name].amounts[GPU] for name in "ab"] == [4000, 4000]


def test_the_only_model_is_another_name_for_the_plain_key():
    claims = Tenant("a", limit=of(h100=2)), Tenant("b", guarantee=of(h100=5)), Tenant("c")
    shares = divide(of(gpu=8, h100=8), claims).tenants
    assert [shares[name].amounts for name in "abc"] == [of(gpu=n, h100=n) for n in (2, 5, 1)]


def random_case(seed, bounded=0.15, depth=3, weights=(0, 1, 1, 2, 5)):
    rng, numbers = random.Random(seed), itertools.count()
    pool = {name: rng.choice([0, 3, 8, 8, 61]) * 1000 for name in (H100, A10, T4, MIG)[: rng.randint(2, 4)]}
    pool[GPU] = sum(pool.get(name, 0) for name in (H100, A10, T4))
    worth = {H100: rng.choice([1, 8]) * WHOLE, T4: WHOLE // 2, MIG: WHOLE // 7}

    def some(chance, most):
        return {r: rng.randint(0, int(pool[r] * most) // 1000) * 1000 for r in pool if rng.random() < chance}

    def claim(level):
        terms = {"weight": rng.choice(weights), "guarantee": some(bounded, 0.4), "limit": some(bounded, 1)}
        if level < depth and rng.random() < 0.3:
            return Group(
                f"g{next(numbers)}", tuple(claim(level + 1) for _ in range(rng.randint(0, 3))), **terms
            )
        demands = [None, Total(some(0.5, 1.5))] + [Units(some(0.4, 0.3), 3)] * bool(bounded)
        return Tenant(f"t{next(numbers)}", demand=rng.choice(demands), held=some(0.3, 0.5), **terms)

    claims = [claim(1) for _ in range(rng.randint(1, 5))]
    return seed, pool, worth, claims, divide(pool, claims, worth)


@pytest.fixture(scope="module")
def cases():
    return [random_case(seed) for seed in range(600)]


def share_of(division, claim):
    return (division.groups if isinstance(claim, Group) else division.tenants)[claim.name]


def models(pool):
    return [name for name in pool if "@" in name]


def test_shares_are_whole_and_within_limits_and_a_plain_key_is_the_sum_of_its_models(cases):
    for seed, pool, _, claims, division in cases:
        for claim in walk(claims):
            amounts = share_of(division, claim).amounts
            assert amounts.keys() == pool.keys(), seed
            assert amounts[GPU] == sum(amounts[name] for name in models(pool)), seed
            for r, amount in amounts.items():
                assert amount % 1000 == 0 <= amount <= claim.limit.get(r, amount), seed
                if isinstance(claim, Group):
                    assert amount == sum(share_of(division, m).amounts[r] for m in claim.members), seed


def test_a_device_is_left_over_only_if_limits_keep_it_from_everyone(cases):
    def has_room(claim, r):
        amounts = share_of(division, claim).amounts
        is_under = all(amounts[key] < claim.limit.get(key, 10**9) for key in {r, r.partition("@")[0]})
        return is_under and (isinstance(claim, Tenant) or any(has_room(each, r) for each in claim.members))

    for seed, pool, _, claims, division in cases:
        for r in pool.keys() - {GPU}:
            given = sum(share.amounts[r] for share in division.tenants.values())
            assert given == pool[r] or (given < pool[r] and not any(has_room(c, r) for c in claims)), seed


def test_guarantees_that_fit_together_hold():
    checked = 0
    for seed in range(1500):
        _, pool, worth, claims, _ = random_case(seed, bounded=0.3, depth=1)
        claims = [replace(each, limit={}) for each in claims]
        asked = [{r: each.guarantee.get(r, 0) for r in pool} for each in claims]
        for each in asked:
            each[GPU] = max(each[GPU], sum(each[r] for r in models(pool)))
        if all(sum(each[r] for each in asked) <= pool[r] for r in pool):
            checked += 1
            shares = divide(pool, claims, worth).tenants
            for claim, each in zip(claims, asked, strict=True):
                assert all(shares[claim.name].amounts[r] >= n for r, n in each.items()), seed
                assert not shares[claim.name].shrunk, seed
    assert checked > 1000


def test_a_guarantee_that_is_not_met_is_reported(cases):
    for seed, _, _, claims, division in cases:
        for claim in (each for each in walk(claims) if isinstance(each, Tenant) and not each.limit):
            share = share_of(division, claim)
            for r, amount in claim.guarantee.items():
                assert share.amounts[r] >= share.shrunk.get(r, amount), seed


def test_input_order_does_not_matter(cases):
    for seed, pool, worth, claims, division in cases:
        assert divide(dict(reversed(pool.items())), shuffled(random.Random(seed), claims), worth) == division


def test_no_one_could_use_a_device_of_a_tenant_that_would_still_be_clearly_richer_without_it():
    for seed in range(600):
        _, pool, worth, claims, division = random_case(seed, bounded=0, depth=1, weights=(1, 1, 2, 5))
        worth = {r: worth.get(r, WHOLE) for r in pool if r != GPU}
        have = {each.name: division.tenants[each.name].amounts for each in claims}
        value = {name: sum(amounts[r] // 1000 * worth[r] for r in worth) for name, amounts in have.items()}

        def could_use(tenant, r, pool=pool, have=have):
            if tenant.demand is None:
                return True
            asked, own = tenant.demand.amounts, have[tenant.name]
            placed = sum(max(own[m], asked.get(m, 0)) for m in models(pool))
            return own[r] < asked.get(r, 0) or (r != MIG and placed < asked.get(GPU, 0))

        odd = sum(worth.values())  # each kind is rounded by one device at most
        for poor, rich in itertools.permutations(claims, 2):
            if any(have[rich.name][r] and could_use(poor, r) for r in worth):
                assert (value[rich.name] - odd) / rich.weight <= (value[poor.name] + odd) / poor.weight, seed


def test_a_groups_own_guarantee_of_one_model_displaces_no_members_of_another():
    members = (
        Tenant("a", guarantee=of(a10=2), limit=of(h100=0)),
        Tenant("b", guarantee=of(h100=1), limit=of(gpu=3, a10=0)),
        Tenant("c", guarantee=of(h100=2)),
    )
    group = Group("g", members, guarantee=of(a10=3, h100=3), limit=of(gpu=7, a10=4, h100=3))
    assert [h100 for h100, _ in mixes(group)] == [0, 1, 2]
