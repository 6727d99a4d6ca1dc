"""A real controller on Kubernetes' supported maximum, and on a tenth of that: standing by, then leading."""

import asyncio
import base64
import gc
import itertools
import re
import ssl
import time

import aiohttp
import uvloop

from bench import replayer, samples
from bench.gauges import cpu_seconds, peak_mebibytes, percentile, show
from fleetshare.admission import webhooks
from fleetshare.cluster import LEASE_NAME, SYSTEM_NAMESPACE
from fleetshare.cluster.cache.watcher import Watcher
from fleetshare.demo import rig
from fleetshare.kube.kinds import LEASE
from fleetshare.runtime import collector
from fleetshare.sandbox import control_plane, programs

TENANTS, EVENTS, NEW_PODS = (500, 5000), 120_000, 100
AT_ONCE, REVIEWS_A_SECOND = 1000, 100
ENDING = ((b"MODIFIED", "leaving"), (b"MODIFIED", "finished"), (b"DELETED", "finished"))
STARTING = ((b"ADDED", "gated"), *((b"MODIFIED", each) for each in samples.STAGES[1:5]))
_REVIEW = (
    b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",'
    b'"userInfo":{"username":"system:serviceaccount:kube-system:job-controller"},'
    b'"resource":{"resource":"pods"},"namespace":"%b","object":%b}}'
)


async def events_a_second(replay):
    """Running pods end and are replaced, a thousand at a time. Each of the eight events is another's."""
    running = [each for each in replay.pods if each[1] == "running" and each[0] != "DaemonSet"]
    picks, began = itertools.cycle(range(0, 7919 * len(running), 7919)), time.perf_counter()
    for _ in range(EVENTS // (AT_ONCE * len(ENDING + STARTING))):
        chosen = [running[pick % len(running)] for pick in itertools.islice(picks, AT_ONCE)]
        for steps in (ENDING, STARTING):
            for event, stage in steps:
                for start in range(0, AT_ONCE, 50):
                    await replay.send(
                        (event, kind, stage, pod) for kind, _, pod in chosen[start : start + 50]
                    )
            for _, _, pod in chosen if steps is ENDING else ():
                pod.update(replay.another_like(pod))
    await replay.end_watch()
    return EVENTS / (time.perf_counter() - began)


async def informer_alone(tenants):
    """Events a second, through the informer and into the state, in this process."""
    replay = replayer.Replayer(tenants)
    informers = Watcher(tape := replayer.Tape(replay)).informers
    collecting = asyncio.create_task(collector.run())
    for kind in ("Node", "QuotaAllocator", "Job", "Pod"):
        await informers[kind].load()
    watching = asyncio.create_task(informers["Pod"].run())
    await events_a_second(replay)
    assert len(informers["Pod"].records) == len(replay.pods)
    watching.cancel()
    collecting.cancel()
    return EVENTS / tape.seconds


async def new_pod(replay, like):
    """One that there is room for. Return once it runs."""
    pod, released = replay.another_like(like), asyncio.get_running_loop().create_future()
    replay.on_release[pod[b"name"].decode()] = released
    await replay.send([(b"ADDED", "ReplicaSet", "gated", pod)])
    await asyncio.wait_for(released, 120)
    await replay.send((event, "ReplicaSet", stage, pod) for event, stage in STARTING[1:])


async def new_pods(replay, likes):
    for like in likes:
        await asyncio.gather(new_pod(replay, like), asyncio.sleep(0.1))


async def settled(replay):
    while not all("conditions" in replay.status(each) for each in replay.tenants):
        await asyncio.sleep(0.5)
    await asyncio.sleep(3)
    while time.monotonic() - replay.last_write < 3:
        await asyncio.sleep(0.1)


async def standing_by(controller):
    """Return once it has next to nothing left to do."""
    used = float("-inf")
    while (now := cpu_seconds(controller)) > used + 0.2:
        used = now
        await asyncio.sleep(2)


async def review_p99(plane, replay, work):
    """Reviews are sent by the clock, and timed from when they were due, so that a stall counts in full."""
    config = (await plane.admin.get(webhooks.GATING, webhooks.NAME))["webhooks"][0]["clientConfig"]
    tls = ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode())
    pod = next(each for kind, _, each in replay.pods if kind == "Job")
    body = _REVIEW % (pod[b"namespace"], samples.PODS["Job", "released"] % pod)

    async def review(due):
        async with session.post(config["url"], data=body, ssl=tls) as response:
            assert (await response.json())["response"]["patch"]
        return time.perf_counter() - due

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(review(0) for _ in range(20)))  # the API server keeps its connections too
        working, reviews, due = asyncio.create_task(work), [], time.perf_counter()
        while not working.done():
            reviews.append(asyncio.create_task(review(due)))
            due += 1 / REVIEWS_A_SECOND
            await asyncio.sleep(due - time.perf_counter())
        await working
        return 1000 * percentile(await asyncio.gather(*reviews), 99)


async def recomputes(replay):
    for weight in (2, 3, 4):
        await replay.reweigh(tenant := replay.tenants[0], weight)

        async def is_shown(tenant=tenant, generation=weight):
            return replay.status(tenant)["conditions"][0]["observedGeneration"] == generation

        await rig.until("the new weight", is_shown, 300)
    await settled(replay)


async def scrape(controller):
    address = re.search('"--http-listen", "address": "([^"]+)"', controller.log.read_text())[1]
    async with aiohttp.request("GET", f"http://{address}/metrics") as response:
        assert b"fleetshare_tenant_share" in await response.read()


async def measure(tenants):
    found = {("The informer, with no connection: events a second", "≥ 30000"): await informer_alone(tenants)}
    gc.collect()
    gc.disable()  # or this process's pauses would count as the controller's
    async with (
        control_plane.start(await programs.ensure(print)) as plane,
        replayer.before(plane, replayer.Replayer(tenants)) as replay,
    ):
        await rig.install(plane)
        held = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
        await plane.admin.create(LEASE.new(LEASE_NAME, SYSTEM_NAMESPACE, spec=held))
        user = {"token": await plane.token(SYSTEM_NAMESPACE, "fleetshare")}
        began = time.perf_counter()
        controller = rig.start_controller(plane, plane.write_kubeconfig("replayed", user, replay.url))

        async def is_ready():
            return "caches are full" in controller.log.read_text()

        await controller.wait_until(is_ready)
        found["Standing by: seconds until ready", "≤ 15"] = time.perf_counter() - began
        await standing_by(controller)
        found["Standing by: seconds until it can take over at once", ""] = time.perf_counter() - began
        found["Standing by: events a second", "≥ 30000"] = await events_a_second(replay)
        await standing_by(controller)
        found["Standing by: peak MiB", "≤ 300"] = peak_mebibytes(controller)

        small = [pod for kind, _, pod in replay.pods if kind == "ReplicaSet"]
        await plane.admin.patch(LEASE, LEASE_NAME, SYSTEM_NAMESPACE, {"spec": {"holderIdentity": ""}})
        began = time.perf_counter()
        await new_pod(replay, small[0])
        found["Leading: seconds from a free Lease to a release", "≤ 3"] = time.perf_counter() - began
        await settled(replay)
        before = cpu_seconds(controller)
        await new_pods(replay, small[:: len(small) // NEW_PODS][:NEW_PODS])
        found["Leading: ms of CPU for a new pod", "* 1.5"] = (
            1000 * (cpu_seconds(controller) - before) / NEW_PODS
        )
        found["Leading: webhook p99 ms during recomputes", "≤ 50"] = await review_p99(
            plane, replay, recomputes(replay)
        )
        found["Leading: webhook p99 ms during a scrape", "≤ 50"] = await review_p99(
            plane, replay, scrape(controller)
        )
        relist = replay.end_watch(expired=True)
        found["Leading: webhook p99 ms during a relist", "≤ 50"] = await review_p99(plane, replay, relist)
        found["Leading: events a second", "≥ 12000"] = await events_a_second(replay)
        await settled(replay)
        found["Leading: peak MiB", "≤ 250"] = peak_mebibytes(controller)
        assert '"level": "error"' not in (log := controller.log.read_text()), log[-3000:]
        controller.kill()
        gc.enable()
        return found


def main():
    size = len(samples.PODS["Job", "running"]) / 1000
    print(f"A replayed cluster, with a node and 30 pods a tenant, of about {size:.0f} kB. Tenants:")
    show(TENANTS, [uvloop.run(measure(tenants)) for tenants in TENANTS])
