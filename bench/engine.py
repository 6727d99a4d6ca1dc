"""Time one division of the pool: tenants in three levels, with four resources."""

import math
import random
import statistics
import time

from fleetshare.engine.claims import Group, Tenant, Total, Units
from fleetshare.engine.shares import divide

GPU, GI = "nvidia.com/gpu", 2**30 * 1000
TARGET_SECONDS, TARGET_TENANTS = 0.5, 5000


def tenant(rng, name):
    """A third each of no request, totals and units. A tenth have a guarantee, and a tenth a limit."""
    shape = {
        "cpu": rng.randint(1, 32) * 500,
        "memory": rng.randint(1, 64) * GI,
        "storage": rng.randint(1, 99) * GI,
    }
    if rng.random() < 0.6:
        shape[GPU] = rng.choice([1, 1, 2, 4]) * 1000
    count = rng.randint(1, 20)
    demand = rng.choice(
        [None, Total({r: amount * count for r, amount in shape.items()}), Units(shape, count)]
    )
    guarantee = {GPU: 2000, "cpu": 8000} if rng.random() < 0.1 else {}
    limit = {GPU: 4000} if rng.random() < 0.1 else {}
    return Tenant(name, rng.randint(1, 10), demand, guarantee, limit, {GPU: rng.randint(0, 4) * 1000})


def problem(count):
    """Departments of ten teams, of ten tenants each. A tenth of the teams have a limit."""
    rng = random.Random(count)
    tenants = [tenant(rng, f"tenant-{i}") for i in range(count)]
    teams = [
        Group(
            f"team-{i}", tuple(tenants[i : i + 10]), rng.randint(1, 5), limit={} if i % 100 else {GPU: 20_000}
        )
        for i in range(0, count, 10)
    ]
    departments = [
        Group(f"dept-{i}", tuple(teams[i : i + 10]), rng.randint(1, 5)) for i in range(0, len(teams), 10)
    ]
    each = {"cpu": 48_000, "memory": 256 * GI, GPU: 4000, "storage": 500 * GI}
    return {r: amount * count for r, amount in each.items()}, departments


def main():
    print("Division of the pool (median of 5)\n tenants   seconds   us/(n log2 n)")
    for count in (500, TARGET_TENANTS, 50_000):
        pool, claims = problem(count)
        runs = []
        for _ in range(5):
            start = time.perf_counter()
            divide(pool, claims)
            runs.append(time.perf_counter() - start)
        seconds = statistics.median(runs)
        verdict = f"   target {TARGET_SECONDS}: {'met' if seconds < TARGET_SECONDS else 'MISSED'}"
        per_step = seconds * 1e6 / (count * math.log2(count))
        print(f"{count:8} {seconds:9.3f} {per_step:15.1f}{verdict if count == TARGET_TENANTS else ''}")
