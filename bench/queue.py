"""Push pods through the queue, beside Kueue and beside the floor: the same writes with no controller."""

import asyncio
import statistics
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec
import uvloop

from bench import kueue
from bench.gauges import cpu_seconds, peak_mebibytes
from fleetshare.api.sharing import ALLOCATOR
from fleetshare.cluster import GATE
from fleetshare.cluster.cache import custom
from fleetshare.cluster.status import ready_condition
from fleetshare.demo import rig
from fleetshare.kube.informer import Informer
from fleetshare.kube.kinds import POD, Meta
from fleetshare.sandbox import control_plane, nodes, programs

PODS, TENANTS, CLIENTS, LONE_PODS, ROUNDS = 2000, 20, 16, 30, 3
GPU, NODES = "nvidia.com/gpu", 260
RESOURCES = {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {GPU: 1}}
CONTAINER = {"name": "main", "image": "none", "resources": RESOURCES}
NAMESPACES = [f"team-{number}" for number in range(TENANTS)]


class Result(NamedTuple):
    rate: float
    lone_ms: float
    mebibytes: float
    controller_ms: float
    """Of CPU for each pod, as is the next."""
    control_plane_ms: float


class Spec(msgspec.Struct, rename="camel"):
    scheduling_gates: list[msgspec.Raw] = []


class Pod(msgspec.Struct):
    metadata: Meta
    spec: Spec


async def floor(plane):
    return None


async def ours(plane, **spec):
    process, kind = rig.start_controller(plane, await rig.install(plane)), custom.kind(ALLOCATOR)
    for name in NAMESPACES:
        await plane.admin.create(kind.new("a", name, spec={"enforcement": "Queue", **spec}))

    async def is_ready():
        found = await plane.admin.items(kind)
        return all(ready_condition(each.get("status", {})).get("status") == "True" for each in found)

    await process.wait_until(is_ready)
    return process


async def theirs(plane, integration="pod"):
    quota = {"cpu": 1000, "memory": "1Ti", GPU: NODES * 8 // TENANTS}
    return await kueue.start(plane, NAMESPACES, quota, integration)


async def measure(contender, is_bound, claiming=None):
    """`claiming` sets up DRA, and gives the spec of a pod that claims its GPU."""
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, ungated = plane.admin, {}
        if not is_bound:  # a pod that named another scheduler would not be steered
            plane.processes.pop("kube-scheduler").kill()
        for number in range(NODES):
            await api.create(nodes.node(f"node-{number}", {"cpu": 64, "memory": "512Gi", GPU: 8}))
        for name in NAMESPACES:
            await plane.create_namespace(name)
        own = await claiming(api) if claiming else {}
        controller = await contender(plane)

        def seen(key, _, gates):
            if gates == 0:
                ungated[key[1]].set_result(time.perf_counter())

        async def create(name, number):
            """Return what will have the time at which the pod is seen without a gate."""
            ungated[name] = asyncio.get_running_loop().create_future()
            spec = {"containers": [CONTAINER]} | own
            spec |= {} if controller else {"schedulingGates": [{"name": GATE}]}
            made = POD.new(
                name, namespace := NAMESPACES[number % TENANTS], {"labels": kueue.QUEUE_LABEL}, spec=spec
            )
            assert (await api.create(made))["spec"]["schedulingGates"]
            if not controller:
                await api.patch(POD, name, namespace, {"spec": {"schedulingGates": None}})
            return ungated[name]

        watch = Informer(api, POD, Pod, lambda pod: len(pod.spec.scheduling_gates), seen)
        watching = asyncio.create_task(watch.run())
        await watch.synced.wait()
        lone = []
        for number in range(LONE_PODS):
            await asyncio.sleep(0.2)  # so that it is alone
            started = time.perf_counter()
            lone.append(await (await create(f"lone-{number}", number)) - started)

        async def client(numbers):
            return [await create(f"pod-{number}", number) for number in numbers]

        servers = [each for each in plane.processes.values() if each is not controller]
        numbers, before, started = (
            iter(range(PODS)),
            (cpu_seconds(controller), cpu_seconds(*servers)),
            time.perf_counter(),
        )
        async with asyncio.timeout(900):
            futures = await asyncio.gather(*(client(numbers) for _ in range(CLIENTS)))
            last = max(await asyncio.gather(*(future for each in futures for future in each)))
        spent = [
            (cpu_seconds(controller) - before[0]) * 1000 / PODS,
            (cpu_seconds(*servers) - before[1]) * 1000 / PODS,
        ]
        watching.cancel()
        with suppress(asyncio.CancelledError):
            await watching
        return Result(
            PODS / (last - started), statistics.median(lone) * 1000, peak_mebibytes(controller), *spent
        )


async def seconds_to_lend_again():
    """From the end of a tenant's six pods until another's waiting six all run, with the real scheduler."""
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, seconds = plane.admin, []
        await api.create(nodes.node("node", {"cpu": 64, "memory": "512Gi", GPU: 6}))
        for name in NAMESPACES:
            await plane.create_namespace(name)
        await ours(plane)
        kubelets = asyncio.create_task(nodes.Kubelets(api).run())
        for number, namespace in enumerate(NAMESPACES[:11]):

            async def all_run(namespace=namespace):
                return len(await api.items(POD, namespace, fieldSelector="status.phase=Running")) == 6

            for name in "abcdef":
                await api.create(POD.new(name, namespace, spec={"containers": [CONTAINER]}))
            started, done = time.perf_counter(), {"status": {"phase": "Succeeded"}}
            await asyncio.gather(
                *(api.patch(POD, name, NAMESPACES[number - 1], done, "status") for name in "abcdef" if number)
            )
            await rig.until("the pods to run", all_run)
            seconds.append(time.perf_counter() - started)
        kubelets.cancel()
        return seconds[1:]


async def run():
    seconds = await seconds_to_lend_again()
    typical, worst = statistics.median(seconds), max(seconds)
    print(f"Six freed GPUs run another tenant's pods in {typical:.2f} s, at worst {worst:.2f} s; target 1\n")
    contenders = {"The floor": floor, "Fleetshare": ours} | ({"Kueue": theirs} if kueue.program() else {})
    print(
        f"{PODS} one-GPU pods in {TENANTS} tenants from {CLIENTS} clients, each run on a fresh control plane"
    )
    for is_bound, rounds, title in (
        (False, ROUNDS, "No scheduler takes"),
        (True, 1, "kube-scheduler binds"),
    ):
        results = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, contender in contenders.items():
                results[name].append(await measure(contender, is_bound))
        medians = {
            name: Result(*map(statistics.median, zip(*each, strict=True))) for name, each in results.items()
        }
        print(f"\n{title} the pods (rounds: {rounds})")
        print(f"{'':10}  pods/s  (range)   lone pod ms  peak MiB  CPU ms a pod: controller  control plane")
        for name, each in medians.items():
            spread = f"({min(results[name]).rate:.0f}-{max(results[name]).rate:.0f})"
            costs = f"{each.mebibytes:9.0f} {each.controller_ms:25.2f} {each.control_plane_ms:14.2f}"
            print(f"{name:10} {each.rate:7.0f} {spread:10} {each.lone_ms:11.1f} {costs}")
        if "Kueue" not in medians:
            print("Set KUEUE_BIN to compare with Kueue.")
            continue
        rate, lone, memory = (
            a / b for a, b in zip(medians["Fleetshare"][:3], medians["Kueue"][:3], strict=True)
        )
        for what, ratio, target, is_met in (
            ("rate", rate, "at least 5", rate >= 5),
            ("lone-pod time", lone, "at most 0.5", lone <= 0.5),
            ("memory", memory, "under 1", memory < 1),
        ):
            print(f"Of Kueue's {what}: {ratio:.2f}; target {target}: {'met' if is_met else 'MISSED'}")


def main():
    if kueue.program():
        kueue.crd_files()  # so that their absence is reported now
    uvloop.run(run())
