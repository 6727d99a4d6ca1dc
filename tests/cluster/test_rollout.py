"""Switching on under running work, and getting out."""

from contextlib import suppress

from fleetshare.admission.webhooks import CONFIGURATION, GATING
from fleetshare.cluster import RELEASED
from fleetshare.kube.errors import ConflictError
from fleetshare.kube.kinds import JOB, POD
from tests.cluster.queued import Queued
from tests.cluster.world import ALLOCATOR, GPU_QUOTA, POLICY, pod, refusal
from tests.guides import Guide
from tests.helpers import GPU, eventually, fleetshare


def bare(namespace, name):
    return POD.new(name, namespace, spec={"containers": [{"name": "main", "image": "none"}]})


async def hooks(api):
    found = [await api.find(kind, "fleetshare") or {} for kind in (GATING, CONFIGURATION)]
    return sum(len(each.get("webhooks", ())) for each in found)


async def used(world, namespace, name):
    return (await world.status(namespace, name)).get("used", {}).get(GPU)


async def test_the_guide(world):
    queue, guide = Queued(world), Guide("rollout.md", world.plane)
    follow = guide.follow

    await world.node()
    for name in ("training", "serving"):
        with suppress(ConflictError):
            await world.plane.create_namespace(name)
    await queue.pods("training", 7, "old")
    await queue.wait("training", Running=7)
    await queue.pods("serving", 3, "old")
    await queue.wait("serving", Running=1, Pending=2)
    controller = world.start()

    await follow()  # policy.yaml
    shown = await follow()  # teams.yaml
    assert '"wouldWait":1' in shown and "LimitReached" in shown
    assert "but the tenant's limit is" in await queue.told("training", "WouldWait")
    await queue.api.create(bare("training", "no-requests"))
    await queue.wait("training", Running=8)
    assert not [each for each in world.writes() if each.startswith(("pods", "resourcequotas"))]
    assert await hooks(queue.api) == 0

    await follow()  # Queue
    await queue.pods("training", 2, "new")
    await queue.api.create(bare("serving", "no-requests"))
    await follow()  # Evict
    await world.edit("", "default", POLICY, reclaimAfter="0", minRuntime="0")
    await world.edit("training", "training", minRuntime="0")
    await queue.pods("serving", 1, "new")
    assert "training is above its share, but has no reclaimable pod" in await queue.told(
        "serving", "ReclaimBlocked"
    )
    await queue.wait("training", Running=8, Gated=2)

    for turn in range(2):  # with the commands and a controller, and then with kubectl alone and none
        await follow()
        jobs = await world.api.items(JOB, "training")
        assert [each["spec"]["suspend"] for each in jobs] == [False] * turn
        await world.kubectl("delete", "jobs", "--all", "-n", "training", "--cascade=foreground")
        await queue.api.create(pod("training", f"paused-{turn}", 1))
        assert "Gated" not in await queue.states("training") | await queue.states("serving")
        await eventually(lambda: hooks(queue.api), 0)
        if turn:
            controller = world.start()
        await world.ready("training", "Paused", "training")
        await follow()
        await world.ready("training", name="training")
        await eventually(lambda: used(world, "training", "training"), str(10 + 2 * turn))
        await queue.pods("training", 1, f"resumed-{turn}")
        await queue.wait("training", f"resumed-{turn}", Gated=1)
        await world.edit("training", "training", suspendJobs=True)
        await world.ready("training", name="training")
        await queue.job("training", 1, f"held-{turn}", gpu=100)
        assert (await world.api.get(JOB, f"held-{turn}", "training"))["spec"]["suspend"]
        assert await queue.evictions() == 0
        await world.crash(controller)
    assert guide.left == []


async def test_pause_needs_no_controller_and_usage_is_right_afterwards(queue):
    world, to_it = queue.world, ("--kubeconfig", queue.world.plane.kubeconfig)
    await world.node()
    queued, lenient = await queue.tenant(limit={GPU: 1}), await queue.tenant(limit={GPU: 1}, whenDown="Allow")
    limited = await world.limit(GPU_QUOTA, {"requests.gpu": 1})
    await world.limit(GPU_QUOTA, {"requests.gpu": 1}, lenient)
    await queue.pods(queued, 3)
    await queue.pods(queued, 1, "other", schedulingGates=[{"name": "example.com/other"}])
    await queue.wait(queued, Running=1, Gated=3)
    await world.crash(world.replicas[0])
    for namespace in (queued, limited):
        assert "failed calling webhook" in await refusal(queue.api.create(pod(namespace, "refused", 1)))
    await queue.pods(lenient, 2)
    await queue.wait(lenient, Running=2)

    assert f"3 waiting pods in {queued} released" in (await fleetshare("pause", *to_it)).stdout
    await queue.wait(queued, Running=3, Pending=1)
    await queue.pods(limited, 2)
    await world.ready(limited, "Paused", "l", GPU_QUOTA)
    assert "is paused" in (await fleetshare("status", *to_it)).stderr
    assert "no controller has taken over yet" in (await fleetshare("resume", *to_it)).stderr

    world.start()
    for namespace in (limited, lenient):
        await world.ready(namespace, name="l", kind=GPU_QUOTA)
        await world.wait_used(namespace, GPU_QUOTA, {"requests.gpu": "2"})
    await world.ready(lenient)
    await eventually(lambda: used(world, lenient, "a"), "2")
    assert "exceeded quota" in await refusal(queue.api.create(pod(limited, "refused", 1)))
    await queue.pods(lenient, 1, "later")
    await queue.wait(lenient, Running=2, Gated=1)


async def test_with_only_gpus_shared_a_quota_tenants_pod_needs_no_requests(queue):
    await queue.world.node()
    own = await queue.world.tenant()
    await queue.world.ready(own)
    assert "must specify" in await refusal(queue.api.create(bare(own, "p")))
    await queue.world.edit("", "default", POLICY, resources=[GPU])
    await queue.world.wait_hard(own, {f"requests.{GPU}": "8"})

    async def is_refused():
        return bool(await refusal(queue.api.create(bare(own, "p"))))

    await eventually(is_refused, False)


async def test_a_tenant_can_have_a_min_runtime_of_its_own(queue):
    await queue.world.node()
    own, other = await queue.tenant(minRuntime="1h"), await queue.tenant()
    await queue.pods(own, 8)
    await queue.wait(own, Running=8)
    await queue.pods(other, 1)
    assert "minRuntime (60 min)" in await queue.told(other, "ReclaimBlocked")
    await queue.world.edit(own, minRuntime=None)
    await queue.wait(other, Running=1)


async def test_pods_that_a_release_without_queue_start_released_stay_reclaimable(queue):
    world = queue.world
    await world.node()
    own, other = await world.tenant(enforcement="Queue"), await queue.tenant()
    await world.ready(own)
    await world.lease_renewals(2)  # so that the pods are of a later second than the allocator
    await queue.pods(own, 8)
    await queue.wait(own, Running=8)
    await world.crash(world.replicas[0])
    await queue.api.patch(ALLOCATOR, "a", own, {"status": {"queueStart": None}}, "status")
    await world.kubectl("delete", "validatingwebhookconfigurations", "--all")  # it guards the mark
    await world.kubectl("annotate", "pods", "--all", "-n", own, f"{RELEASED}-")
    world.start()
    await world.ready(await world.tenant(enforcement="Queue", weight=0))
    await queue.pods(other, 1)
    await queue.wait(other, Running=1)


async def test_observing_names_the_pods_that_a_queue_would_evict(queue):
    world = queue.world
    await world.node()
    observed, other = await world.tenant(enforcement="Observe"), await queue.tenant()
    await queue.deployment(observed, 8)
    await queue.wait(observed, Running=8)
    await queue.pods(other, 3)

    async def forecast():
        found = (await world.status(observed)).get("observed", {})
        return found.get("wouldWait"), [(each["would"], each["reason"]) for each in found.get("pods", ())]

    await eventually(forecast, (0, [("BeEvicted", "Reclaimed")] * 3))
    assert "0 of its pods would wait and 3 be evicted" in await world.ready(observed)
    assert f"Evicted for {other}" in await queue.told(observed, "WouldBeEvicted")
    await world.wait_shares({observed: 5, other: 3})
    shown = await fleetshare("status", "--kubeconfig", world.plane.kubeconfig)
    assert f"{observed}/a: It is only observed" in shown.stderr
    assert (await queue.evictions(), await queue.states(observed)) == (0, {"Running": 8})


async def test_nothing_is_reclaimed_that_an_observed_tenant_would_take(queue):
    await queue.world.node()
    assert "give matchLabels" in await refusal(
        queue.world.edit("", "default", POLICY, notReclaimable=[{"a": "b"}])
    )
    lender, other = await queue.tenant(), await queue.tenant()
    observed = await queue.world.tenant(enforcement="Observe")
    await queue.world.ready(observed)
    await queue.pods(lender, 8)
    await queue.wait(lender, Running=8)
    await queue.pods(observed, 2)
    await eventually(lambda: queue.turned_down(observed), 2)
    await queue.pods(other, 2)
    assert f"Pending pods of {observed}" in await queue.told(other, "ReclaimBlocked")
    assert await queue.evictions() == 0


async def test_only_pods_that_the_queue_released_and_no_selector_protects_are_evicted(queue):
    world = queue.world
    await world.node()
    protected = [{"matchLabels": {"app": "notebook"}}]
    await world.edit("", "default", POLICY, notReclaimable=protected, maxEvictionsPerMinute=2)
    own, other = await queue.tenant(), await queue.tenant(weight=0)
    await queue.pods(own, 2, "earlier")
    await queue.wait(own, Running=2)
    await world.edit(own, enforcement="Observe")
    await world.ready(own)
    await queue.pods(own, 1, "observed")
    await world.edit(own, enforcement="Queue")
    await world.ready(own)
    await queue.pods(own, 1, "notebook")
    await queue.pods(own, 4, "queued")
    await queue.wait(own, Running=8)

    await world.crash(world.replicas[0])
    await world.edit(other, weight=100)
    world.start()
    await world.ready(other)
    await queue.pods(other, 6)
    assert "only 2 evictions a minute" in await queue.told(other, "ReclaimBlocked")
    await queue.wait(other, Running=2, Gated=4)
    await world.edit("", "default", POLICY, maxEvictionsPerMinute=100)
    await queue.wait(other, Running=4, Gated=2)
    await queue.stays_still()
    assert (await queue.states(own, "queued"), await queue.states(own)) == ({}, {"Running": 4})
