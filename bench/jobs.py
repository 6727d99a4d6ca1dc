"""Push suspended Jobs through the queue, beside Kueue and the floor. Then let 20,000 of them wait."""

import asyncio
import statistics
import time
from typing import NamedTuple

import msgspec
import uvloop

from bench import kueue, queue
from bench.gauges import cpu_seconds, mebibytes, peak_mebibytes
from bench.queue import CLIENTS, CONTAINER, GPU, NAMESPACES, NODES, TENANTS
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster.cache import custom
from fleetshare.demo import rig
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import EVENT, JOB, POD, Meta
from fleetshare.sandbox import control_plane, nodes, programs

JOBS, WAITING, ROUNDS, REST_SECONDS = 2000, 20_000, 3, 60


class Result(NamedTuple):
    rate: float
    mebibytes: float
    controller_ms: float
    """Of CPU for each Job, as is the next."""
    control_plane_ms: float


class Spec(msgspec.Struct):
    suspend: bool = False


class Job(msgspec.Struct):
    metadata: Meta
    spec: Spec


def job(number, **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [CONTAINER]}}
    labels = spec.pop("labels", {})
    return JOB.new(
        f"job-{number}", NAMESPACES[number % TENANTS], {"labels": labels}, spec={"template": template, **spec}
    )


async def prepare(plane, node_count):
    for number in range(node_count):
        await plane.admin.create(nodes.node(f"node-{number}", {"cpu": 64, "memory": "512Gi", GPU: 8}))
    for name in NAMESPACES:
        await plane.create_namespace(name)


async def from_clients(count, create):
    numbers = iter(range(count))

    async def client():
        for number in numbers:
            await create(number)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


async def measure(name):
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, resumed, done = plane.admin, set(), asyncio.Event()
        plane.processes.pop("kube-scheduler").kill()
        await prepare(plane, NODES)
        controller = None
        if name == "Fleetshare":
            controller = await queue.ours(plane, suspendJobs=True)
        elif name == "Kueue":
            controller = await queue.theirs(plane, "job")

        def seen(key, _, is_suspended):
            resumed.update([key] * (is_suspended is False))
            if len(resumed) == JOBS:
                done.set()

        async def create(number):
            more = {"Kueue": {"labels": kueue.QUEUE_LABEL}, "The floor": {"suspend": True}}.get(name, {})
            made = await api.create(job(number, **more))
            assert made["spec"]["suspend"]
            if not controller:
                await api.patch(
                    JOB, f"job-{number}", made["metadata"]["namespace"], {"spec": {"suspend": False}}
                )

        watch = Informer(api, JOB, Job, lambda each: each.spec.suspend, seen)
        watching = asyncio.create_task(watch.run())
        await watch.synced.wait()
        servers = [each for each in plane.processes.values() if each is not controller]
        before, started = (cpu_seconds(controller), cpu_seconds(*servers)), time.perf_counter()
        async with asyncio.timeout(900):
            await from_clients(JOBS, create)
            await done.wait()
        rate, after = JOBS / (time.perf_counter() - started), (cpu_seconds(controller), cpu_seconds(*servers))
        watching.cancel()
        spent = ((b - a) * 1000 / JOBS for a, b in zip(before, after, strict=True))
        return Result(rate, peak_mebibytes(controller), *spent)


async def at_rest():
    """Return the controller's MiB before and after, and its part of a core."""
    async with control_plane.start(await programs.ensure(print)) as plane:
        api = plane.admin
        await prepare(plane, 1)
        controller = await queue.ours(plane, suspendJobs=True)
        whole = CONTAINER | {"resources": {"limits": {GPU: 8}}}
        await api.create(POD.new("all", NAMESPACES[0], spec={"containers": [whole]}))
        before = mebibytes(controller)
        await from_clients(WAITING, lambda number: api.create(job(number)))

        async def is_counted():
            found = await api.items(custom.kind(ALLOCATOR))
            return sum(int(each["status"].get("waiting", {}).get(GPU, 0)) for each in found) >= WAITING - 8

        await rig.until("all Jobs to count as waiting", is_counted, 600)
        told = None
        while told != (told := len(await api.items(EVENT, fieldSelector="source=fleetshare"))):
            await asyncio.sleep(30)
        spent = cpu_seconds(controller)
        await asyncio.sleep(REST_SECONDS)
        return before, mebibytes(controller), (cpu_seconds(controller) - spent) / REST_SECONDS


async def run():
    names = ["The floor", "Fleetshare", *["Kueue"] * bool(kueue.program())]
    print(f"{JOBS} one-pod Jobs in {TENANTS} tenants from {CLIENTS} clients; the median of {ROUNDS} rounds")
    results = {name: [] for name in names}
    for _ in range(ROUNDS):
        for name in names:
            results[name].append(await measure(name))
    medians = {
        name: Result(*map(statistics.median, zip(*each, strict=True))) for name, each in results.items()
    }
    print(f"{'':10}  Jobs/s  (range)   peak MiB  CPU ms a Job: controller  control plane")
    for name, each in medians.items():
        spread = f"({min(results[name]).rate:.0f}-{max(results[name]).rate:.0f})"
        costs = f"{each.mebibytes:8.0f} {each.controller_ms:25.2f} {each.control_plane_ms:14.2f}"
        print(f"{name:10} {each.rate:7.1f} {spread:10} {costs}")
    if "Kueue" in medians:
        rate, memory = (a / b for a, b in zip(medians["Fleetshare"][:2], medians["Kueue"][:2], strict=True))
        print(f"Of Kueue's rate: {rate:.2f}; target at least 3: {'met' if rate >= 3 else 'MISSED'}")
        print(f"Of Kueue's memory: {memory:.2f}; target under 1: {'met' if memory < 1 else 'MISSED'}")
    else:
        print("Set KUEUE_BIN to compare with Kueue.")

    before, after, core = await at_rest()
    verdict = "met" if after - before < 100 else "MISSED"
    print(
        f"{WAITING} waiting Jobs cost {after - before:.0f} MiB, of {after:.0f} in all; target 100: {verdict}"
    )
    print(f"At rest for {REST_SECONDS} s: {core:.2%} of a core")


def main():
    if kueue.program():
        kueue.crd_files()  # so that their absence is reported now
    uvloop.run(run())
