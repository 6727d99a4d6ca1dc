"""The size of 13 months' ledger for 5,000 tenants, and how quickly `report` and `queue` answer."""

import asyncio
import json
import random
import statistics
import sys
import time

import msgspec
import uvloop

from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.ledger import parts, series, upkeep
from fleetshare.cluster.ledger.parts import Part, Stored, What
from fleetshare.cluster.queueing import listings
from fleetshare.engine import resources
from fleetshare.engine.usage import period_of
from fleetshare.install import apply, manifests
from fleetshare.kube.kinds import LEASE
from fleetshare.sandbox import control_plane, programs
from tests.engine.test_users import listed, team

TENANTS, USERS, JOBS, ROUNDS, DAY = 5000, 2, 10_000, 5, 86400
DICE = random.Random(0)


def day(start, whats):
    rows = [(what, DICE.randrange(8 * DAY), DICE.randrange(DAY) * DICE.randrange(2)) for what in whats]
    keys = dict.fromkeys((x.tenant, key, x.groups) for x in whats for key in (x.key, resources.plain(x.key)))
    sampled = {each[0]: (DICE.random() * 16, DICE.random() * 8) for each in keys}
    part = Part(parts.day_of(start), start, start, rows, is_closed=True)
    part = series.extended(
        part, start + DAY, {x: times for x, *times in rows}, [(x, sampled[x[0]]) for x in keys]
    )
    return msgspec.structs.replace(part, until=start + DAY)


def history(now):
    """Every user runs something every day. A month that is rolled up is made of three days."""
    whats = sorted(
        What(
            f"team-{t}",
            f"person-{t * USERS + u}@example.com",
            "nvidia.com/gpu@h100",
            f"g{t % 50}",
            "2.50",
            "USD",
        )
        for t in range(TENANTS)
        for u in range(USERS)
    )
    end = int(period_of("Day", now)[0])
    while parts.is_kept(month := parts.day_of(end - 1)[:7], now):
        starts, end = range(parts.start_of(month), end, DAY), parts.start_of(month)
        if parts.keeps_days(month, now):
            yield from (day(each, whats) for each in starts)
        else:
            yield from upkeep.rolled_up([Stored("", "", 0, day(each, whats)) for each in starts[:3]], now)


def listing():
    world = team(8)
    for number in range(JOBS):
        world.submit("lab", user=f"person-{number % 30}@example.com", job=f"train-{DICE.getrandbits(32):x}")
    return msgspec.to_builtins(listings.written(listed(world.run(1)), world.view.rules))


async def timed(plane, title, *arguments):
    async def once():
        began, command = time.perf_counter(), (sys.executable, "-m", "fleetshare", *arguments)
        process = await asyncio.create_subprocess_exec(*command, "--kubeconfig", plane.kubeconfig, stdout=-1)
        assert (await process.communicate())[0].count(b"\n") > 20 and process.returncode == 0
        return time.perf_counter() - began

    seconds = [await once() for _ in range(ROUNDS)]
    print(f"{title:<52} {statistics.median(seconds):6.2f} s, worst {max(seconds):.2f}")


async def measure():
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, now, size = plane.admin, time.time(), 0
        await apply.install(api, manifests.crds(), lambda _: None)
        for each in (SYSTEM_NAMESPACE, "lab"):
            await plane.create_namespace(each)
        plane.processes["kube-controller-manager"].kill()
        for part in history(now):
            stored = await api.create(parts.manifest(part.name, SYSTEM_NAMESPACE, part, part.until))
            size += len(json.dumps(stored))
        print(f"{TENANTS} tenants of {USERS} users, 13 months: {size / 2**20:.1f} MiB (target 20)")
        month = "report", "--month", parts.day_of(period_of("Month", now)[0] - 1)[:7]
        await timed(plane, "a month's report (target 3)", *month)
        await timed(plane, "by tenant and user, as CSV", *month, "--by", "tenant,user", "-o", "csv")
        await api.create(custom.kind(ALLOCATOR).new("a", "lab", spec={"enforcement": "Queue"}))
        renewed = {"holderIdentity": "none", "renewTime": "2999-01-01T00:00:00.000000Z"}
        await api.create(LEASE.new(LEASE_NAME, SYSTEM_NAMESPACE, spec=renewed))
        await api.create(listings.KIND.new(listings.NAME, "lab", spec=listing()))
        await timed(plane, f"queue, with {JOBS} jobs (target 2)", "queue", "-n", "lab")


def main():
    uvloop.run(measure())
