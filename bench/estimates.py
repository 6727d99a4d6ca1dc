"""Whether the expected starts of 10,000 waiting jobs hold up a decision, on a real API server."""

import asyncio
import gc
import json
import statistics
import sys
import time

import uvloop

from bench import scale
from bench.gauges import peak_mebibytes
from fleetshare.demo import rig
from fleetshare.kube.kinds import EVENT, POD
from fleetshare.sandbox import control_plane, nodes, programs

TENANTS, NODES, WAITING = 20, 64, 10_000


async def fill(plane, tenants):
    """Return the pods that run. No pod has a time limit yet."""
    api, room = plane.admin, {"cpu": 64, "memory": "512Gi", scale.GPU: 8}
    assert not await scale.create_all(api, (nodes.node(f"node-{n}", room) for n in range(NODES)))
    for name in tenants:
        await plane.create_namespace(name)
        await api.create(scale.ALLOCATORS.new("a", name, spec={"enforcement": "Queue"}))
    running = [
        scale.pod(tenants[n % TENANTS], f"running-{n // TENANTS}", 1, nodeName=f"node-{n // 8}")
        for n in range(8 * NODES)
    ]
    gated = {"schedulingGates": [{"name": scale.GATE}]}
    waiting = (scale.pod(tenants[n % TENANTS], f"waiting-{n}", 1, **gated) for n in range(WAITING))
    assert not await scale.create_all(api, running) and not await scale.create_all(api, waiting)
    return [each["metadata"] for each in running]


async def expected(plane):
    """How many jobs `queue` gives a start."""
    command = (sys.executable, "-m", "fleetshare", "queue", "-A", "-o", "json")
    process = await asyncio.create_subprocess_exec(*command, "--kubeconfig", plane.kubeconfig, stdout=-1)
    return sum(bool(each["expectedStart"]) for each in json.loads((await process.communicate())[0])["jobs"])


async def run():
    gc.disable()  # or this process's pauses would count as the controller's
    async with control_plane.start(await programs.ensure(print)) as plane:
        api, kubeconfig, tenants = plane.admin, await rig.install(plane), [f"t-{n}" for n in range(TENANTS)]
        running, timer = await fill(plane, tenants), scale.Run(plane, tenants, None)
        watching = asyncio.create_task(timer.watch.run())
        await timer.watch.synced.wait()
        controller = rig.start_controller(plane, kubeconfig)

        async def all_are_told():
            await asyncio.sleep(5)
            return len(await api.items(EVENT, fieldSelector="reason=NoRoom")) >= TENANTS

        async def show(title, name):
            times = await timer.hand_ons(name)
            figures = f"{statistics.median(times):9.0f} {max(times):9.0f} {peak_mebibytes(controller):9.0f}"
            print(f"{title:32} {figures}", flush=True)

        await rig.until("the pods to be in line", all_are_told, 300)
        print(f"{'A freed GPU is handed on':32} median ms  worst ms  peak MiB")
        await show("With no time limits", "running-0")
        for name in tenants:
            await api.patch(scale.ALLOCATORS, "a", name, {"spec": {"maxRuntime": "4h"}})
        for number, each in enumerate(each for each in running if each["name"] != "running-0"):
            deadline = {"spec": {"activeDeadlineSeconds": 3600 + 20 * number}}
            await api.patch(POD, each["name"], each["namespace"], deadline)
        began = time.perf_counter()
        await show("While starts are worked out", "running-1")
        while (count := await expected(plane)) < WAITING - 2 * TENANTS and time.perf_counter() < began + 600:
            await asyncio.sleep(5)
        print(f"{count} jobs have an expected start after {time.perf_counter() - began:.0f} s")
        watching.cancel()


def main():
    print(f"{WAITING} jobs of {TENANTS} tenants wait for {8 * NODES} GPUs")
    uvloop.run(run())
    gc.enable()
