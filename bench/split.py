"""Time the hub's arithmetic: the split into slices, the parting of limits, and a whole round."""

import random
import statistics
import time
from dataclasses import replace
from functools import partial

import msgspec

from fleetshare.api.fleet import FLEET_ALLOCATOR, ClusterShareSpec
from fleetshare.api.sharing import GROUP
from fleetshare.cluster.cache import custom
from fleetshare.engine import resources
from fleetshare.engine.claims import Group, Tenant
from fleetshare.engine.fleet.escrow import Escrow, Seat
from fleetshare.engine.fleet.market import walk
from fleetshare.engine.fleet.split import split
from fleetshare.engine.fleet.values import Cluster, Work
from fleetshare.fleet import shares
from fleetshare.fleet.hub import planning, reports, standings
from fleetshare.fleet.hub.members import Member

GPU, GI = "nvidia.com/gpu", 2**30 * 1000
SIZES = (10, 100, 10), (100, 1000, 10), (100, 1000, 100), (1000, 10_000, 10)
TARGET_SECONDS = {100: 1, 1000: 15}
"""By clusters: for a split, and at the largest size for one after a change with the parting of limits."""


def times(pod, count):
    return {name: amount * count for name, amount in pod.items() if count}


def problem(count, tenant_count, spread):
    """Departments of ten teams of ten tenants. A tenth have a guarantee, and a tenth a limit."""
    rng = random.Random(count)
    sizes = {f"c{i}": rng.choice([64, 128, 256, 512, 1024]) for i in range(count)}
    names, works, tenants = list(sizes), {name: {} for name in sizes}, []
    for i in range(tenant_count):
        guarantee = {GPU: 16_000} if rng.random() < 0.1 else {}
        limit = {GPU: 32_000} if rng.random() < 0.1 else {}
        tenants.append(Tenant(f"t{i}", rng.randint(1, 10), None, guarantee, limit))
        gpus = rng.choice([1, 1, 1, 2, 4, 8])
        pod = {
            GPU: gpus * 1000,
            "cpu": gpus * rng.randint(2, 12) * 1000,
            "memory": gpus * rng.randint(8, 64) * GI,
        }
        for name in rng.sample(names, spread):
            pods = rng.randint(1, max(1, 160 // spread // gpus))
            works[name][f"t{i}"] = Work(wanted=times(pod, pods), step=pod, since=rng.random())
    level = tenants
    for kind in ("team", "department"):
        level = [
            Group(f"{kind}{i}", tuple(level[i : i + 10]), rng.randint(1, 5)) for i in range(0, len(level), 10)
        ]
    each = {GPU: 1000, "cpu": 12_000, "memory": 96 * GI}
    return level, {name: Cluster(times(each, size), works[name]) for name, size in sizes.items()}


def with_little_cpu(cluster):
    """Half the CPU and a third of the memory for each GPU, which is less than pods ask for."""
    pool = cluster.pool
    return replace(cluster, pool=pool | {"cpu": pool["cpu"] // 2, "memory": pool["memory"] // 3})


def with_two_models(cluster):
    """Half of its GPUs are worth twice the others, and any pod can use either."""
    worth = {f"{GPU}@a100": 1000, f"{GPU}@h100": 2000}
    works = {
        tenant: replace(work, usable=dict.fromkeys(worth, work.wanted[GPU]))
        for tenant, work in cluster.work.items()
    }
    return Cluster(cluster.pool | dict.fromkeys(worth, cluster.pool[GPU] // 2), works, worth)


def running(clusters, slices):
    """The whole pods of each slice run, and one tenant in each cluster has a pod more."""
    found = {}
    for name, cluster in clusters.items():
        works = {
            tenant: replace(
                work, used=times(work.step, resources.times_in(slices[name].get(tenant, {}), work.step, 999))
            )
            for tenant, work in cluster.work.items()
        }
        tenant, work = next(iter(works.items()))
        works[tenant] = replace(work, wanted=resources.total(work.wanted, work.step))
        found[name] = replace(cluster, work=works, slices=slices[name])
    return found


def objects(claims, clusters):
    """FleetAllocators and QuotaGroups. Past 100 clusters, each tenant selects those where it has work."""
    parents = {m.name: each.name for each in walk(claims) if isinstance(each, Group) for m in each.members}
    homes, allocators, groups = {}, {}, {}
    for name, cluster in clusters.items():
        for tenant in cluster.work:
            homes.setdefault(tenant, []).append(name)
    for each in walk(claims):
        is_group = isinstance(each, Group)
        spec = {name: resources.render(getattr(each, name)) for name in ("guarantee", "limit")}
        spec |= {"weight": each.weight, "parent" if is_group else "group": parents.get(each.name, "")}
        if len(clusters) > 100 and not is_group:
            chosen = {"key": "name", "operator": "In", "values": homes[each.name]}
            spec["clusterSelector"] = {"matchExpressions": [chosen]}
        manifest = {"metadata": {"name": each.name}, "spec": {key: x for key, x in spec.items() if x}}
        found, definition = (groups, GROUP) if is_group else (allocators, FLEET_ALLOCATOR)
        found[each.name] = custom.from_manifest(definition, manifest)
    return allocators, groups


def member(name, cluster, slices, generation):
    """As the hub reads it from the API server."""
    tenants = [
        {"namespace": tenant, "since": int(work.since * 1e6), "waiting": resources.render(work.step)}
        | {field: resources.render(getattr(work, field)) for field in ("used", "wanted", "step")}
        for tenant, work in cluster.work.items()
    ]
    report = {"pool": resources.render(cluster.pool), "confirmed": generation, "tenants": tenants}
    manifest = {
        "metadata": {
            "name": shares.NAME,
            "namespace": name,
            "generation": generation,
            "labels": {"name": name},
        },
        "spec": ClusterShareSpec(slices=tuple(slices.values())),
        "status": {"report": report},
    }
    share = shares.Reader()(msgspec.json.decode(msgspec.json.encode(manifest), type=shares.Wire))
    return Member(share, reports.check(share.report, generation))


def whole_round(count, tenant_count, spread):
    """After a change: from the objects to every slice and every status."""
    claims, clusters = problem(count, tenant_count, spread)
    specs = objects(claims, clusters)
    before = planning.plan(
        *specs, {name: member(name, each, {}, 1) for name, each in clusters.items()}
    ).slices
    slices = {
        name: {t: resources.parse(s.terms.slice) for t, s in own.items()} for name, own in before.items()
    }
    members = {name: member(name, each, before[name], 2) for name, each in running(clusters, slices).items()}
    return timed(lambda: standings.of(planning.plan(*specs, members)), 3 if count <= 100 else 1)[0]


def timed(work, runs):
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds), result


def measure(count, tenant_count, spread, grouped):
    claims, clusters = problem(count, tenant_count, spread)
    tenants = [each for each in walk(claims) if isinstance(each, Tenant)]
    claims, runs = claims if grouped else tenants, 3 if count <= 100 else 1
    cold, slices = timed(lambda: split(claims, clusters), runs)
    clusters = running(clusters, slices)
    warm, slices = timed(lambda: split(claims, clusters), runs)
    seats = dict.fromkeys(clusters, dict.fromkeys((each.name for each in tenants), Seat()))
    escrow = Escrow(clusters, seats, slices, dict.fromkeys(clusters, 1))
    parting, _ = timed(lambda: escrow.part(claims, {each.name: each.guarantee for each in tenants}), runs)
    return cold, warm, parting


def main():
    print("The fleet's split (CPU seconds; median of 3, and one run of the largest)")
    print("clusters  tenants  each has work in  groups  from nothing  after a change  parting limits")
    for size in SIZES:
        for grouped in (False, True):
            cold, warm, parting = measure(*size, grouped)
            line = "{:8} {:8} {:17}".format(*size) + f" {'yes' if grouped else 'no':>7}"
            line += f" {cold:13.2f} {warm:15.2f} {parting:15.2f}"
            if target := TARGET_SECONDS.get(size[0]):
                seconds = max(cold, warm) if size[0] == 100 else warm + parting
                line += f"   target {target}: {'met' if seconds < target else 'MISSED'}"
            print(line, flush=True)
    print("\nHarder shapes of 100 clusters and 1,000 tenants, each with work in 10, from nothing")
    for shape in (with_little_cpu, with_two_models):
        claims, clusters = problem(100, 1000, 10)
        clusters = {name: shape(each) for name, each in clusters.items()}
        for tree, own in (("no", [x for x in walk(claims) if isinstance(x, Tenant)]), ("in", claims)):
            seconds, _ = timed(partial(split, own, clusters), 3)
            verdict = "met" if seconds < TARGET_SECONDS[100] else "MISSED"
            print(f"{shape.__name__.replace('_', ' ')}, {tree} groups: {seconds:.2f}   target 1: {verdict}")
    print("\nA whole round of the hub after a change, with groups")
    print("clusters  tenants  each has work in  seconds")
    for size in SIZES:
        print("{:8} {:8} {:17} {:8.2f}".format(*size, whole_round(*size)), flush=True)
