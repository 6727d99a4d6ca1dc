"""Create pods under a GPUQuota and under a native ResourceQuota, side by side."""

import asyncio
import statistics
import time
from collections import Counter

import uvloop

from fleetshare.api.limits import GPU_QUOTA
from fleetshare.cluster.cache import custom
from fleetshare.cluster.status import ready_condition
from fleetshare.demo import rig
from fleetshare.kube.errors import ApiError
from fleetshare.kube.kinds import POD, RESOURCE_QUOTA
from fleetshare.sandbox import control_plane, programs

CLIENTS, PODS, ROUNDS, TARGET = 32, 1000, 5, 0.7
GPU, KIND = "nvidia.com/gpu", custom.kind(GPU_QUOTA)


def pod(namespace, name, gpus=1):
    """No scheduler takes it. Scheduling would slow both sides alike, and so flatter the ratio."""
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}}
    return POD.new(name, namespace, spec={"schedulerName": "none", "containers": [container]})


async def native(api, namespace):
    await api.create(RESOURCE_QUOTA.new("l", namespace, spec={"hard": {f"requests.{GPU}": PODS}}))

    async def enforced():
        return (await api.get(RESOURCE_QUOTA, "l", namespace))["status"]

    await rig.until("the ResourceQuota", enforced)


async def ours(api, namespace):
    await api.create(KIND.new("l", namespace, spec={"hard": {"requests.gpu": PODS}}))

    async def enforced():
        return (
            ready_condition((await api.get(KIND, "l", namespace)).get("status", {})).get("status") == "True"
        )

    await rig.until("the GPUQuota", enforced)


async def create_pods(api, namespace, gpus):
    """Return the rate of successful creates, each one's seconds, and the failures by HTTP status."""
    names, seconds, failures = iter(range(PODS)), [], Counter()

    async def client():
        for name in names:
            started = time.perf_counter()
            try:
                await api.create(pod(namespace, f"p{name}", gpus))
                seconds.append(time.perf_counter() - started)
            except ApiError as error:
                failures[error.status] += 1

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return len(seconds) / (time.perf_counter() - started), seconds, failures


async def seconds_to_free(api, namespace):
    """From each of some pods' finishing until the limit's status shows it."""
    seconds = []
    for number in range(1, 11):

        async def freed(left=str(PODS - number)):
            return (await api.get(KIND, "l", namespace))["status"]["used"]["requests.gpu"] == left

        started = time.perf_counter()
        await api.patch(POD, f"p{number}", namespace, {"status": {"phase": "Succeeded"}}, "status")
        await rig.until("a finished pod to be freed", freed)
        seconds.append(time.perf_counter() - started)
    return seconds


async def run():
    cases = {"ResourceQuota": (native, 1), "GPUQuota": (ours, 1), "GPUQuota, no GPU asked": (ours, 0)}
    results = {name: [] for name in cases}
    async with control_plane.start(await programs.ensure(print)) as plane:
        rig.start_controller(plane, await rig.install(plane))
        for number in range(ROUNDS):
            for index, (name, (limit, gpus)) in enumerate(cases.items()):
                await plane.create_namespace(namespace := f"n{number}-{index}")
                await limit(plane.admin, namespace)
                results[name].append(await create_pods(plane.admin, namespace, gpus))
        freeing = await seconds_to_free(plane.admin, "n0-1")

    print(f"Creating {PODS} pods from {CLIENTS} clients ({ROUNDS} rounds, taking turns)")
    print(f"{'under':24} pods/s   median ms   p99 ms   failures")
    for name, rounds in results.items():
        rate = statistics.median(each[0] for each in rounds)
        cuts = statistics.quantiles([seconds * 1000 for each in rounds for seconds in each[1]], n=100)
        failures = dict(sum((each[2] for each in rounds), Counter())) or 0
        print(f"{name:24} {rate:6.0f} {cuts[49]:11.0f} {cuts[98]:8.0f}   {failures}")
    ratios = sorted(a[0] / b[0] for a, b in zip(results["GPUQuota"], results["ResourceQuota"], strict=True))
    ratio = statistics.median(ratios)
    verdict = "met" if ratio >= TARGET else "MISSED"
    print(f"Ratio: {ratio:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}); target {TARGET}: {verdict}")
    print(
        f"Finished pods are freed in {statistics.median(freeing):.2f} s, worst {max(freeing):.2f} s; target 1"
    )


def main():
    uvloop.run(run())
