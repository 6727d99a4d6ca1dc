"""Seeded random pools and trees."""

import itertools
from dataclasses import replace

from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.resources import grain

GPU = "nvidia.com/gpu"


def walk(claims):
    for claim in claims:
        yield claim
        if isinstance(claim, Group):
            yield from walk(claim.members)


def shuffled(rng, claims):
    claims = [
        replace(c, members=tuple(shuffled(rng, c.members))) if isinstance(c, Group) else c for c in claims
    ]
    rng.shuffle(claims)
    return claims


def random_pool(rng):
    sizes = {
        "cpu": [0, 7, 16_000, 10**9],
        "memory": [1, 50451910656, 2**62],
        GPU: [0, 1, 8, 61],
        "storage": [10**15],
    }
    return {r: rng.choice(sizes[r]) * grain(r) for r in rng.sample(sorted(sizes), rng.randint(1, 4))}


def random_tree(
    rng, pool, *, weights=(0, 1, 1, 1, 2, 3, 1_000_000), units=True, guarantee=0.5, depth=3, width=4
):
    """`guarantee` is the largest guarantee, as a fraction of the pool."""
    numbers = itertools.count()

    def some(chance, most, least=0):
        picked = [r for r in pool if rng.random() < chance]
        return {r: rng.randint(least, max(least, int(pool[r] // grain(r) * most))) * grain(r) for r in picked}

    def claim(level):
        common = {"weight": rng.choice(weights), "guarantee": some(0.15, guarantee), "limit": some(0.15, 1)}
        if level < depth and rng.random() < 0.35:
            members = tuple(claim(level + 1) for _ in range(rng.randint(0, width)))
            return Group(f"g{next(numbers)}", members, **common)
        demand, kind = None, rng.random()
        if units and kind < 0.35:
            demand = Units(some(0.7, rng.choice([0.01, 0.1, 0.6]), 1), rng.choice([0, 1, 3, 100]))
        elif kind < 0.75:
            demand = Total(some(0.7, rng.choice([0.2, 1, 5]), 1))
        return Tenant(f"t{next(numbers)}", demand=demand, held=some(0.3, 0.5), **common)

    return [claim(1) for _ in range(rng.randint(1, width + 1))]
