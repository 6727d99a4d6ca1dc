"""What one decision of the queue costs on a full cluster, as nodes, pods and tenants grow."""

import gc
import itertools
import statistics
import time
from dataclasses import replace

from fleetshare.engine.claims import Tenant
from fleetshare.engine.queue.core import Queue
from fleetshare.engine.queue.values import NODE_NAME, Node, Pod, Rules, TenantRules

GPU, SAMPLES = "nvidia.com/gpu", 200
NODE = {"cpu": 64_000, "pods": 110_000, GPU: 8000}
REQUESTS = {"cpu": 1000, "pods": 1000, GPU: 1000}


def measure(nodes, tenants):
    """With as many pods waiting as running, and an event every 10 ms. Return milliseconds."""
    queue, numbers, clock, running = Queue(), itertools.count(), itertools.count(0, 0.01), []
    names, pool = (
        [f"t{number}" for number in range(tenants)],
        {"cpu": NODE["cpu"] * nodes, GPU: NODE[GPU] * nodes},
    )
    each = TenantRules(True, {name: amount // tenants for name, amount in pool.items()})
    queue.set_rules(Rules(pool, tuple(map(Tenant, names)), dict.fromkeys(names, each)), 0)

    def new_pod(now, **fields):
        number = next(numbers)
        queue.set_pod(
            pod := Pod(str(number), names[number % tenants], "", REQUESTS, created=now, **fields), now
        )
        return pod

    for node in map(str, range(nodes)):
        queue.set_node(node, Node(NODE, {NODE_NAME: node}))
        running += [new_pod(0, node=node, recreated=True) for _ in range(8)]
    for _ in running:
        new_pod(0, gated=True)
    queue.decide(0)
    gc.freeze()

    arrivals, hand_overs = [], []
    for finished in running[:SAMPLES]:
        started, now = time.perf_counter(), next(clock)
        new_pod(now, gated=True)
        assert not queue.decide(now).releases
        arrivals.append(time.perf_counter() - started)

        started, now = time.perf_counter(), next(clock)
        queue.remove_pod(finished.namespace, finished.uid, now)
        (release,) = queue.decide(now).releases
        hand_overs.append(time.perf_counter() - started)
        queue.set_pod(replace(release.pod, gated=False, node=finished.node), now)
    gc.unfreeze()
    return [
        1000 * average(each)
        for each in (arrivals, hand_overs)
        for average in (statistics.median, statistics.mean)
    ]


def main():
    print("One decision on a full cluster, in ms: median (mean)")
    print("nodes    pods  tenants     a pod arrives    a GPU is handed on")
    for nodes, tenants in ((50, 20), (500, 20), (5000, 20), (5000, 200), (5000, 1000)):
        arrival, mean_arrival, hand_over, mean_hand_over = measure(nodes, tenants)
        figures = f"{arrival:9.2f} ({mean_arrival:5.2f}) {hand_over:13.2f} ({mean_hand_over:5.2f})"
        print(f"{nodes:5} {nodes * 16:7} {tenants:8} {figures}")
