"""The promises about shares, on seeded random trees. A failure names its seed."""

import random
from dataclasses import replace

import pytest

from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.resources import grain
from fleetshare.engine.shares import divide
from tests.engine import reference
from tests.engine.trees import GPU, random_pool, random_tree, shuffled, walk

SEEDS = range(1500)


@pytest.fixture(scope="module")
def cases():
    made = []
    for seed in SEEDS:
        rng = random.Random(seed)
        pool = random_pool(rng)
        claims = random_tree(rng, pool)
        made.append((seed, pool, claims, divide(pool, claims)))
    return made


def share_of(division, claim):
    return (division.groups if isinstance(claim, Group) else division.tenants)[claim.name]


def most(claim, resource):
    own = claim.limit.get(resource, float("inf"))
    return min(own, sum(most(m, resource) for m in claim.members)) if isinstance(claim, Group) else own


def guaranteed(claim, resource):
    inner = sum(guaranteed(m, resource) for m in claim.members) if isinstance(claim, Group) else 0
    return min(most(claim, resource), max(inner, claim.guarantee.get(resource, 0)))


def test_shares_sum_to_the_pool_unless_limits_forbid(cases):
    for seed, pool, claims, division in cases:
        for r, size in pool.items():
            total = sum(share.amounts[r] for share in division.tenants.values())
            assert total == min(size, sum(most(claim, r) for claim in claims)), seed


def test_shares_are_whole_grains_within_limits_and_groups_are_the_sum_of_their_members(cases):
    for seed, pool, claims, division in cases:
        for claim in walk(claims):
            for r in pool:
                amount = share_of(division, claim).amounts[r]
                assert 0 <= amount <= most(claim, r) and amount % grain(r) == 0, seed
                if isinstance(claim, Group):
                    assert amount == sum(share_of(division, m).amounts[r] for m in claim.members), seed


def test_guarantees_hold_or_shrink_in_proportion(cases):
    shrunk = 0
    for seed, pool, claims, division in cases:
        for r, size in pool.items():
            for claim in walk(claims):
                share = share_of(division, claim)
                assert share.amounts[r] >= share.shrunk.get(r, guaranteed(claim, r)), seed
            asked = sum(guaranteed(claim, r) for claim in claims)
            for claim in claims:
                floor = share_of(division, claim).shrunk.get(r, guaranteed(claim, r))
                if asked <= size:
                    assert floor == guaranteed(claim, r), seed
                else:
                    shrunk += 1
                    # Those of weight 0 are rounded together, and then each alone.
                    assert abs(floor * asked - guaranteed(claim, r) * size) < 2 * grain(r) * asked, seed
    assert shrunk > 20


def test_input_order_does_not_matter(cases):
    for seed, pool, claims, division in cases:
        reordered = dict(reversed(pool.items()))
        assert divide(reordered, shuffled(random.Random(seed), claims)) == division, seed


def flat_cases(**options):
    for seed in SEEDS:
        rng = random.Random(seed)
        pool = random_pool(rng)
        claims = random_tree(rng, pool, depth=1, guarantee=0, **options)
        yield seed, pool, claims, divide(pool, claims).tenants


def wanted(tenant, pool, r):
    asked = tenant.demand.amounts.get(r, 0) if tenant.demand else pool[r]
    return min(asked, most(tenant, r))


def test_weight_zero_gets_only_what_no_one_else_wants():
    for seed, pool, claims, shares in flat_cases(units=False):
        for r, size in pool.items():
            unwanted = max(0, size - sum(wanted(t, pool, r) for t in claims if t.weight))
            assert sum(shares[t.name].amounts[r] for t in claims if not t.weight) <= unwanted, seed


def test_no_one_has_more_than_it_asked_for_while_another_has_less():
    for seed, pool, claims, shares in flat_cases(units=False):
        for r in pool:
            gaps = [shares[t.name].amounts[r] - wanted(t, pool, r) for t in claims]
            assert min(gaps) >= 0 or max(gaps) <= 0, seed


def test_no_unit_is_withheld_that_fits_in_what_others_did_not_ask_for():
    for seed, pool, claims, shares in flat_cases(weights=(1, 2, 3)):
        spare = dict(pool)
        for t in claims:
            for r in pool:
                if isinstance(t.demand, Units):
                    spare[r] -= shares[t.name].units * t.demand.unit.get(r, 0)
                else:
                    spare[r] -= min(shares[t.name].amounts[r], wanted(t, pool, r))
        for t in claims:
            if isinstance(t.demand, Units) and (units := shares[t.name].units) < t.demand.count:
                unit = t.demand.unit.items()
                assert any(size > spare[r] or (units + 1) * size > most(t, r) for r, size in unit), seed


def test_sharing_is_no_worse_than_a_fixed_split_by_weight():
    def check(seed, pool, members, shares, numerator, denominator):
        for claim in members:
            top, bottom = numerator * claim.weight, denominator * sum(m.weight for m in members)
            if isinstance(claim, Group):
                check(seed, pool, claim.members, shares, top, bottom)
            elif isinstance(claim.demand, Units):
                fit = [pool[r] * top // (bottom * size) for r, size in claim.demand.unit.items()]
                assert shares[claim.name].units >= min([claim.demand.count, *fit]), seed

    def plain(claim):
        members = {"members": tuple(map(plain, claim.members))} if isinstance(claim, Group) else {}
        return replace(claim, limit={}, guarantee={}, **members)

    for seed in SEEDS:
        rng = random.Random(seed)
        pool = random_pool(rng)
        claims = list(map(plain, random_tree(rng, pool, weights=(1, 2, 5))))
        check(seed, pool, claims, divide(pool, claims).tenants, 1, 1)


def test_one_resource_agrees_with_the_exact_reference_to_the_grain():
    checked = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        r, grains = rng.choice([(GPU, 8), (GPU, 61), ("cpu", 16_000), ("memory", 2**60 + 1)])
        pool = {r: grains * grain(r)}
        claims = random_tree(rng, pool, units=False, guarantee=0.2)
        division = divide(pool, claims)
        if any(share_of(division, claim).shrunk for claim in walk(claims)):
            continue
        checked += 1
        exact = reference.one_resource(r, pool[r], claims)
        for claim in walk(claims):
            # Odd millicores and bytes are rounded level by level, so their errors can add up.
            error = abs(share_of(division, claim).amounts[r] - exact[claim.name])
            assert error < grain(r) * (1 if r == GPU else 3), seed
    assert checked > 1000


@pytest.mark.parametrize("seed", range(60))
def test_several_resources_agree_with_drf_done_slice_by_slice(seed):
    rng = random.Random(seed)
    pool = {r: rng.randint(10**6, 10**7) * 1000 for r in ("cpu", "memory", GPU)}

    def usable(claim):
        guarantee = {r: amount for r, amount in claim.guarantee.items() if r not in claim.limit}
        if isinstance(claim, Tenant):
            demand = claim.demand and Total(claim.demand.amounts or {"cpu": pool["cpu"]})
            return replace(claim, demand=demand, guarantee=guarantee)
        members = tuple(map(usable, claim.members))
        return replace(claim, members=members, guarantee=guarantee if members else {})

    claims = list(map(usable, random_tree(rng, pool, weights=(1, 2, 3), units=False, guarantee=0.1, width=3)))
    shares = divide(pool, claims).tenants
    # Left-overs only add. So where DRF uses a resource up, "at least" means "equal".
    for name, amounts in reference.slice_by_slice(pool, claims, slices=150).items():
        for r, amount in amounts.items():
            assert shares[name].amounts[r] >= amount - pool[r] * 0.03, (name, r)
