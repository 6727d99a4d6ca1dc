"""Time limits, expected starts, CapacityReservations and idle GPUs."""

import json
import re
import time

import aiohttp
import pytest

from fleetshare.api.reservation import RESERVATION
from fleetshare.cluster import EVICT_AT, MAX_RUNTIME
from fleetshare.cluster.cache import custom
from fleetshare.kube.kinds import JOB, NODE, POD, seconds, timestamp
from tests import browser, monitoring
from tests.cluster import prometheus
from tests.cluster.test_budgets import is_created, say
from tests.cluster.world import POLICY, STATEFUL_SET, pod, refusal
from tests.helpers import EXAMPLES, GPU, eventually

KIND, MIG = custom.kind(RESERVATION), "nvidia.com/mig-1g.10gb"


async def listed(world, namespace):
    return {
        x["name"]: x for x in json.loads(await say(world, "queue", "-n", namespace, "-o", "json"))["jobs"]
    }


async def test_a_job_ends_at_its_limit_for_good_and_none_may_ask_for_more(world, queue):
    await world.node()
    await world.edit("", "default", POLICY, evictionNotice="1m")
    lab = await queue.tenant(maxRuntime="9s")
    await queue.job(lab, 2, gang=True, extra={"backoffLimit": 6})
    await queue.pods(lab, 1, annotations={MAX_RUNTIME: "2s", "fleetshare.dev/reclaimable": "false"})
    await queue.deployment(lab, 1, annotations={MAX_RUNTIME: "1s"})
    assert "time limit of 9 s" in await eventually(lambda: notice_of_the_gang(world, lab))
    own = await world.api.items(POD, lab, labelSelector="app=j")
    await world.crash(world.replicas[-1])
    world.start()

    async def failure():
        conditions = (await world.status(lab, "j", JOB)).get("conditions", ())
        return next((each for each in conditions if each["type"] == "FailureTarget"), None)

    ended = await eventually(failure)
    told = [seconds(at) for each in own if (at := each["metadata"]["annotations"].get(EVICT_AT))]
    assert ended["reason"] == "DeadlineExceeded" and min(told) <= seconds(ended["lastTransitionTime"]) + 1
    assert "time limit of 9 s" in await queue.told(lab, "TimeLimitReached", "j")
    await queue.wait(lab, Running=1, Failed=1)
    assert (await world.status(lab, "p-0", POD))["reason"] == "DeadlineExceeded"

    await eventually(lambda: is_created(world, pod(lab, "probe")))
    for asked, cure in (("10s", "may run for 9s at most"), ("2 hours", "write it like")):
        notes = {MAX_RUNTIME: asked}
        assert cure in await refusal(queue.job(lab, 1, "long", annotations=notes))
        assert cure in await refusal(queue.pods(lab, 1, "long", annotations=notes))
    await queue.wait(lab, Running=2, Failed=1)
    more = {"metadata": {"annotations": {MAX_RUNTIME: "1s"}}}
    assert "fixed once a pod is released" in await refusal(world.api.patch(POD, "probe", lab, more))


async def notice_of_the_gang(world, namespace):
    told = [
        text for name, text in (await world.events(namespace, "EvictionNotice")).items() if name[0] == "j"
    ]
    return len(told) == 2 and told[0]


async def test_a_short_job_backfills_and_the_others_are_told_when_they_start(world, queue):
    await world.node()
    await world.edit("", "default", POLICY, resources=[GPU])
    a, b = await queue.tenant(), await queue.tenant(jobOrder="FIFO")
    await queue.pods(a, 1, gpu=4, annotations={MAX_RUNTIME: "1h"})
    await queue.wait(a, Running=1)
    hour = time.time() + 3600
    await queue.pods(b, 1, "large", gpu=8)
    await queue.told(b, "NoRoom")
    await queue.job(a, 1, "long", annotations={MAX_RUNTIME: "2h"})
    await queue.job(a, 1, "short", extra={"activeDeadlineSeconds": 600})
    await queue.wait(a, "short", Running=1)
    await queue.wait(a, "long", Gated=1)
    for name in ("next", "then"):
        await queue.pods(b, 1, name, gpu=8)

    async def starts():
        jobs = await listed(world, a) | await listed(world, b)
        is_told = all(jobs.get(name, {}).get("expectedStart") for name in ("large", "long"))
        return is_told and "no time limit" in (jobs.get("then", {}).get("noExpectedStart") or "") and jobs

    jobs = await eventually(starts)
    assert seconds(jobs["large"]["expectedStart"]) == pytest.approx(hour, abs=5)
    assert jobs["then"]["expectedStart"] is None and jobs["large"]["expectedStart"] == jobs["p"]["endsBy"]
    assert jobs["long"]["expectedStart"] > jobs["large"]["expectedStart"]
    said = await say(world, "explain", "pod/large-0", "-n", b)
    assert re.search(r"expected to start in (59\.\d|60) min", said), said
    assert "No start is known for 1 job, as what is in its way" in await say(world, "queue", "-n", b)


async def test_a_reservation_is_previewed_kept_and_had_on_time(world, queue, tmp_path):
    for name in ("n0", "n1", "n2"):
        await world.node(name)
    await world.edit("", "default", POLICY, minRuntime="1h", reclaimAfter="1h", evictionNotice="1s")
    vision, other = await queue.tenant(), await queue.tenant(weight=9)
    text = (EXAMPLES / "reservation.yaml").read_text().replace("tenant: vision", f"tenant: {vision}")
    (file := tmp_path / "r.yaml").write_text(
        text.replace("2027-01-05T08:00:00Z", timestamp(time.time() + 600))
    )
    assert "It lacks 104 GPUs of 128 GPUs" in await say(world, "plan", "--live", "-f", file)
    await world.kubectl("apply", "-f", file)
    assert "It lacks 104 GPUs" in await world.ready("", "InsufficientCapacity", "paper", KIND)
    await world.edit("", "paper", KIND, resources={GPU: 16})
    assert "16 GPUs on 2 nodes" in await world.ready("", name="paper", kind=KIND)

    await queue.pods(other, 2, "fixed", gpu=8, annotations={"fleetshare.dev/reclaimable": "false"})
    await queue.placed(other, n2=1)
    assert "CapacityReservation paper" in await queue.told(other, "RoomHeld")
    await queue.deployment(other, 4, gpu=4)
    await queue.wait(other, Running=5, Gated=1)
    await queue.job(vision, 2, gang=True, gpu=8)
    await queue.wait(vision, Gated=2)
    await world.edit("", "paper", KIND, start=timestamp(start := time.time() + 4))
    await queue.wait(vision, Running=2)
    assert time.time() >= start - 1 and len(await world.events(other, "EvictionNotice")) == 4
    assert "CapacityReservation paper" in await queue.told(other, "Reclaimed")

    await world.api.delete(NODE, "n0")
    assert "It lacks 8 GPUs" in await world.ready("", "InsufficientCapacity", "paper", KIND)
    await world.edit("", "paper", KIND, duration="1s")
    await world.ready("", "Ended", "paper", KIND)


@pytest.mark.skipif(not prometheus.PROGRAM, reason="no Prometheus, so idle GPUs are not looked for")
async def test_idle_gpus_by_a_real_prometheus(world, queue, stack, tmp_path):
    exporter = await stack.enter_async_context(prometheus.running(tmp_path))
    await world.node(gpu=6, **{MIG: 2})
    lab, other = await queue.tenant(), await queue.tenant()
    await queue.deployment(lab, 1, "notebook", kind=STATEFUL_SET)
    for name, gpus in (("busy", 2), ("a.b", 1), ("a-b", 1), ("unseen", 1)):
        await world.api.create(pod(lab, name, gpus))
    for name in ("mig-idle", "mig-busy"):
        (made := pod(lab, name))["spec"]["containers"][0]["resources"]["limits"] = {MIG: 1}
        await world.api.create(made)
    uses = {
        "notebook-0": [2],
        "busy": [0, 90],
        "mig-idle": ["1"],
        "mig-busy": ["60"],
        'x"} or vector(0)': [0],
    }
    exporter.gpus = {("exported", lab, name): use for name, use in uses.items()}
    exporter.gpus |= {("honored", lab, "a.b"): [0], ("honored", lab, "a-b"): [50]}
    url = exporter.url.replace("//", "//reader:s3cret@")
    await world.edit("", "default", POLICY, idle={"prometheusURL": url, "after": "3s"})

    async def idle():
        return {name for name, job in (await listed(world, lab)).items() if job["idle"]}

    async def told():
        return set(await world.events(lab, "Idle"))

    await eventually(told, {"notebook-0", "mig-idle", "a.b"})
    await eventually(idle, {"notebook", "mig-idle", "a.b"})
    assert monitoring.value(await monitoring.scrape(world.replicas[-1]), "tenant_idle_gpus") == 3
    async with browser.dashboard(world.plane.kubeconfig) as address:

        async def tile():
            async with aiohttp.request("GET", f"{address}api/view?resource={MIG}") as response:
                return (await response.json())["content"]["tiles"]["idle"]

        await eventually(tile, 1)
    assert f"pod {lab}/unseen," in await world.ready("", "IdleUnknown", "default", POLICY)

    await world.edit(other, weight=0)
    await queue.pods(other, 1)
    await queue.told(other, "NoRoom")
    await world.edit("", "default", POLICY, idle={"action": "Reclaim"})
    await queue.wait(other, Running=1)
    assert list(await world.events(lab, "EvictedIdle")) == ["notebook-0"]
    assert "only borrows" in await queue.told(lab, "NoRoom")
    assert (await world.status(lab))["idled"] == ["StatefulSet notebook"]

    exporter.process.kill()
    await eventually(idle, set())

    async def says_it_is_down():
        why = await world.ready("", "IdleUnknown", "default", POLICY)
        return "cannot be reached" in why and why

    assert "s3cret" not in await eventually(says_it_is_down) + world.replicas[-1].process.log.read_text()
