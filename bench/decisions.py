"""What one decision of the queue costs on a full cluster, as nodes, pods and tenants grow."""

import gc
import itertools
import statistics
import time
from dataclasses import replace

from fleetshare.engine.claims import Tenant
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import (
    NODE_NAME,
    Flavor,
    Node,
    Pod,
    Rules,
    TenantRules,
    UserRules,
    UsersRules,
)

GPU, SAMPLES, ROUNDS = "nvidia.com/gpu", 200, 5
NODE = {"cpu": 64_000, "pods": 110_000, GPU: 8000}
REQUESTS = {"cpu": 1000, "pods": 1000, GPU: 1000}


def measure(nodes, tenants, models, users=0, limit=0):
    """With as many pods waiting as running, and an event every 10 ms. Return milliseconds.

    With `models`, the nodes are of those in turn, and each waiting pod could use any. `users` are
    spread over the tenants, each with this `limit` of GPUs.
    """
    keys = [f"{GPU}@{name}" for name in models]
    flavors = tuple(Flavor((key,)) for key in keys)
    queue, numbers, clock, running = Scheduler(), itertools.count(), itertools.count(0, 0.01), []
    names, pool = (
        [f"t{number}" for number in range(tenants)],
        {"cpu": NODE["cpu"] * nodes, GPU: NODE[GPU] * nodes},
    )
    pool |= {key: pool[GPU] // len(keys) for key in keys}
    of_users = UsersRules(UserRules(1, {GPU: limit * 1000} if limit else {})) if users else None
    each = TenantRules(True, {name: amount // tenants for name, amount in pool.items()}, users=of_users)
    queue.set_rules(Rules(pool, tuple(map(Tenant, names)), dict.fromkeys(names, each)), 0)

    def of_model(node, amounts):
        return amounts | ({keys[int(node) % len(keys)]: amounts[GPU]} if keys else {})

    def new_pod(now, node="", **fields):
        number, requests = next(numbers), of_model(node, REQUESTS) if node else REQUESTS
        fields |= {"node": node, "flavors": () if node else flavors}
        fields |= {"user": f"user-{number % users}@example.com"} if users else {}
        queue.set_pod(
            pod := Pod(str(number), names[number % tenants], "", requests, created=now, **fields), now
        )
        return pod

    for node in map(str, range(nodes)):
        queue.set_node(node, Node(of_model(node, NODE), {NODE_NAME: node}))
        running += [new_pod(0, node=node, recreated=True) for _ in range(8)]
    for _ in running:
        new_pod(0, gated=True)
    queue.decide(0)
    gc.freeze()

    arrivals, hand_overs = [], []
    for finished in running[:SAMPLES]:
        started, now = time.perf_counter(), next(clock)
        new_pod(now, gated=True)
        assert not queue.decide(now).admissions
        arrivals.append(time.perf_counter() - started)

        started, now = time.perf_counter(), next(clock)
        queue.remove_pod(finished.namespace, finished.uid, now)
        (release,) = queue.decide(now).admissions
        hand_overs.append(time.perf_counter() - started)
        bound = {"gated": False, "node": finished.node, "requests": finished.requests, "flavors": ()}
        queue.set_pod(replace(release.pod, **bound), now)
    gc.unfreeze()
    return [
        1000 * average(each)
        for each in (arrivals, hand_overs)
        for average in (statistics.median, statistics.mean)
    ]


def main():
    print("One decision on a full cluster, in ms: median (mean)")
    print("nodes    pods  tenants  models    a pod arrives    a GPU is handed on")
    for nodes, tenants, models in (
        *((*size, ()) for size in ((50, 20), (500, 20), (5000, 20), (5000, 200), (5000, 1000))),
        *((5000, tenants, ("a10", "h100")) for tenants in (20, 200)),
    ):
        arrival, mean_arrival, hand_over, mean_hand_over = measure(nodes, tenants, models)
        figures = f"{arrival:9.2f} ({mean_arrival:5.2f}) {hand_over:13.2f} ({mean_hand_over:5.2f})"
        print(f"{nodes:5} {nodes * 16:7} {tenants:8} {len(models):7} {figures}")
    print(f"\nThe same with 5,000 nodes and 20 tenants, in turns. The median of {ROUNDS} rounds")
    print("users  limit    a pod arrives    a GPU is handed on")
    cases = (0, 0), (10_000, 0), (10_000, 4)
    rounds = [[measure(5000, 20, (), *each) for each in cases] for _ in range(ROUNDS)]
    for (users, limit), own in zip(cases, zip(*rounds, strict=True), strict=True):
        arrival, _, hand_over, _ = map(statistics.median, zip(*own, strict=True))
        print(f"{users:5} {limit or '':6} {arrival:16.2f} {hand_over:21.2f}")
