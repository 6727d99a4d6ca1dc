"""Rolling updates, drains and priorities, in tenants that are at their share."""

import asyncio

from fleetshare.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, POD, RESOURCE_QUOTA, Kind
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.world import GPU_QUOTA, POLICY, pod, refusal
from tests.helpers import GPU, eventually

SURGING = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")


async def roll(queue, namespace, **annotations):
    template = {"metadata": {"labels": {"version": "2"}, "annotations": annotations}}
    await queue.world.edit(namespace, "d", DEPLOYMENT, template=template)


async def rolled(queue, namespace, replicas):
    async def found():
        pods = await queue.api.items(POD, namespace, labelSelector="app=d")
        return [(each["metadata"]["labels"].get("version"), each["status"]["phase"]) for each in pods]

    await eventually(found, [("2", "Running")] * replicas)


async def test_a_rolling_update_at_full_share_completes_and_passes_no_hard_limit(queue):
    world = queue.world
    await world.node(gpu=16)
    idle = await world.tenant(guarantee={GPU: 4}, limit={GPU: 4})
    quota = await world.tenant(limit={GPU: 3})
    limited, capped = await queue.tenant(limit={GPU: 3}), await queue.tenant()
    await world.limit(GPU_QUOTA, {"requests.gpu": 2}, capped)
    rest = await queue.tenant()
    await world.wait_shares({idle: 4, quota: 3})
    sizes = {quota: 3, limited: 3, capped: 2, rest: 4}
    for namespace, replicas in sizes.items():
        await queue.deployment(namespace, replicas, extra=SURGING)
    for namespace, replicas in sizes.items():
        await queue.wait(namespace, Running=replicas)
    await queue.pods(limited, 1)
    for namespace in (quota, limited, rest):  # the pool lets only one of the queues surge at a time
        await roll(queue, namespace)
    await roll(queue, capped)
    await asyncio.gather(*(rolled(queue, each, sizes[each]) for each in (quota, limited, rest)))
    assert "GPUQuota l" in await queue.told(capped, "LimitReached")
    await queue.wait(capped, Running=2, Gated=1)
    await queue.wait(limited, Running=3, Gated=1)
    assert await queue.evictions() == 0

    async def allowed():
        return (await world.hard(quota))[f"requests.{GPU}"]

    await eventually(allowed, "3")


async def test_tenants_that_were_above_their_share_before_it_came_roll_too(queue):
    world = queue.world
    await world.node(gpu=16)
    quota, queued = await world.namespace(), await world.namespace()
    for namespace in (quota, queued):
        await queue.deployment(namespace, 4, extra=SURGING)
        await queue.wait(namespace, Running=4)
    await world.ready(await world.tenant(quota, limit={GPU: 2}))
    await queue.tenant(queued, limit={GPU: 2})
    for namespace in (quota, queued):
        await roll(queue, namespace)
    await asyncio.gather(rolled(queue, quota, 4), rolled(queue, queued, 4))


async def test_the_allowance_of_an_update_that_hangs_ends(queue):
    world = queue.world
    await world.node()
    await world.edit("", "default", POLICY, surgeTimeout="4s")
    quota = await world.tenant(limit={GPU: 2})
    await world.ready(quota)
    await queue.deployment(quota, 2, extra=SURGING)
    await queue.wait(quota, Running=2)
    await roll(queue, quota, **{UNATTENDED: ""})

    async def allowed():
        status = await world.status(quota)
        is_said = "more just now" in status["conditions"][0]["message"]
        return (await world.hard(quota))[f"requests.{GPU}"], status["share"][GPU], is_said

    await eventually(allowed, ("3", "2", True))
    await queue.wait(quota, Running=2, Pending=1)
    assert "exceeded quota" in await refusal(queue.api.create(pod(quota, "p", 1)))
    await eventually(allowed, ("2", "2", False))


async def test_a_drain_under_a_budget_completes_though_the_share_shrinks(queue):
    world = queue.world
    await world.node("old", cpu=64)
    await world.tenant(weight=2)
    quota, queued = await world.tenant(), await queue.tenant()
    await world.node("new", gpu=4, cpu=64, labels={"new": "yes"})
    await world.wait_shares({quota: 3})
    off_new = {"matchExpressions": [{"key": "new", "operator": "DoesNotExist"}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": off_new}]}
    for namespace in (quota, queued):
        await queue.deployment(namespace, 2, affinity={"nodeAffinity": preferred})
        budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "d"}}}
        await queue.api.create(DISRUPTION_BUDGET.new("b", namespace, spec=budget))
        await queue.placed(namespace, old=2)
    await world.kubectl("cordon", "old")
    await world.wait_shares({quota: 2})
    await world.crash(world.replicas[0])  # as when its own node is drained
    await world.api.patch(RESOURCE_QUOTA, "quota-a", quota, {"spec": {"hard": {f"requests.{GPU}": 1}}})
    await world.edit(quota, limit={GPU: 1})
    first = (await queue.api.items(POD, quota))[0]["metadata"]["name"]
    await queue.api.delete(POD, first, quota, {"gracePeriodSeconds": 0})
    world.start()
    await world.kubectl("drain", "old", "--timeout=40s")
    await world.wait_shares({quota: 1})
    for namespace in (quota, queued):
        await queue.placed(namespace, new=2)
    assert await queue.evictions() == 0


async def test_a_pod_of_high_priority_displaces_its_own_tenants_lower_ones(queue):
    world = queue.world
    await world.node()
    for name, policy in (("ousting", "PreemptLowerPriority"), ("patient", "Never")):
        await queue.api.apply(PRIORITY_CLASS.new(name, value=100, preemptionPolicy=policy))
    own, other = await queue.tenant(jobOrder="Priority"), await queue.tenant()
    await world.limit(GPU_QUOTA, {"requests.gpu": 4}, own)
    for namespace in (own, other):
        await queue.deployment(namespace, 4)
        await queue.wait(namespace, Running=4)
    await queue.pods(own, 1, "patient", gpu=3, priorityClassName="patient")
    await queue.pods(other, 1, "urgent", priorityClassName="ousting")
    await queue.pods(own, 1, "urgent", gpu=2, priorityClassName="ousting")
    await queue.wait(own, "urgent", Running=1)
    await queue.wait(own, "d", Running=2, Gated=2)
    assert "urgent-0 of the same tenant" in await queue.told(own, "Displaced")
    await queue.evicted(2)
    assert await queue.states(other) == {"Running": 4, "Gated": 1}
