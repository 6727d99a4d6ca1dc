"""Taking lent capacity back."""

import pytest

from fleetshare.kube.kinds import DISRUPTION_BUDGET, JOB, POD
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.queued import template
from tests.cluster.world import DAEMON_SET, POLICY
from tests.helpers import GPU, eventually

DISRUPTED = [{"type": "DisruptionTarget"}]
FATAL_EXIT = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}


async def test_a_new_quota_tenants_pods_are_bound(world, queue):
    await world.node()
    a = await queue.tenant()
    await queue.deployment(a, 12)
    await queue.wait(a, Running=8, Gated=4)
    q = await world.tenant()
    await world.wait_shares({q: 4, a: 4})
    assert await queue.evictions() == 0
    await queue.pods(q, 4)
    await queue.wait(q, Running=4)
    await queue.wait(a, Running=4, Gated=8)
    await queue.finish(q, "p-0")
    await queue.stays_still()  # a Quota tenant's idle share is not lent


async def test_a_disruption_budget_sends_reclaim_to_other_victims_or_is_named(world, queue):
    await world.node()
    a, b = await queue.tenant(), await queue.tenant()
    await queue.deployment(a, 2, "free")
    await queue.wait(a, Running=2)
    await queue.deployment(a, 6, "guarded")
    await queue.wait(a, Running=8)
    spec = {"minAvailable": 5, "selector": {"matchLabels": {"app": "guarded"}}}
    await world.api.create(DISRUPTION_BUDGET.new("five", a, spec=spec))
    await queue.pods(b, 4)
    await queue.wait(b, Running=3, Gated=1)
    assert f"PodDisruptionBudget {a}/five does not allow it" in await queue.told(b, "ReclaimBlocked")
    assert await queue.states(a, "guarded") == {"Running": 5, "Gated": 1}
    await world.api.delete(DISRUPTION_BUDGET, "five", a)
    await queue.wait(b, Running=4)


async def test_a_gang_is_not_evicted_in_part_under_a_budget(world, queue):
    await world.node(gpu=4)
    a, b = await queue.tenant(), await queue.tenant(weight=9)
    await queue.pods(a, 4, gang=True)
    await queue.wait(a, Running=4)
    await world.api.create(DISRUPTION_BUDGET.new("two", a, spec={"minAvailable": 2, "selector": {}}))
    await queue.pods(b, 4)
    await queue.told(b, "ReclaimBlocked")
    assert await queue.states(a) == {"Running": 4}


@pytest.mark.parametrize(
    ("extra", "limit"),
    [
        ({}, 2),
        (
            {"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": DISRUPTED}, FATAL_EXIT]}},
            0,
        ),
    ],
)
async def test_reclaim_never_fails_a_job(world, queue, extra, limit):
    await world.node(gpu=4)
    a, b = await queue.tenant(), await queue.tenant()
    await queue.job(a, 4, extra=extra)
    await queue.wait(a, Running=4)
    await queue.pods(b, 2)
    await queue.wait(b, Running=2)
    await queue.finish(b, "p-0", "p-1")
    await queue.wait(a, Running=4, seconds=60)
    await queue.finish(a, *(each["metadata"]["name"] for each in await world.api.items(POD, a)))

    async def ending():
        return {each["type"] for each in (await world.api.get(JOB, "j", a))["status"].get("conditions", ())}

    await eventually(ending, {"SuccessCriteriaMet", "Complete"})
    job = await world.api.get(JOB, "j", a)
    assert (job["spec"]["backoffLimit"], job["status"].get("failed", 0)) == (limit, limit)


async def test_a_job_that_an_eviction_could_fail_never_borrows(world, queue):
    await world.node(gpu=10)
    of_kueue = template("deadline", annotations={"kueue.x-k8s.io/workload": "w"}, restartPolicy="Never")
    fragile = {
        "deadline": {"activeDeadlineSeconds": 600, "template": of_kueue},
        "index": {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "backoffLimit": None},
        "exit": {"podFailurePolicy": {"rules": [FATAL_EXIT]}},
        "disrupted": {"podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": DISRUPTED}]}},
    }
    tenants = [await queue.tenant() for _ in range(5)]
    for namespace, (name, extra) in zip(tenants, fragile.items(), strict=False):
        await queue.job(namespace, 3, name, extra=extra)
    for namespace in tenants[:4]:
        await queue.wait(namespace, Running=2, Gated=1)
    assert "its Job has activeDeadlineSeconds" in await queue.told(tenants[0], "LimitReached")
    await world.edit(tenants[4], weight=100)
    await queue.pods(tenants[4], 6)
    await queue.told(tenants[4], "ReclaimBlocked")
    assert await queue.evictions() == 0


async def test_room_is_free_only_once_the_victim_is_gone_and_goes_to_its_claimant(world, queue):
    await world.node(gpu=3)
    a, b, c = await queue.tenant(), await queue.tenant(), await queue.tenant(weight=0)
    await queue.pods(a, 2, "old")
    await queue.pods(a, 1, "slow", annotations={UNATTENDED: ""})
    await queue.wait(a, Running=2, Pending=1)
    await queue.pods(c, 1)
    await queue.pods(b, 1)
    assert "once the pods that are leaving node are gone" in await queue.told(b, "Reclaiming")

    await world.crash(world.replicas[0])
    await world.start().logged("leading")
    await queue.stays_still()
    assert (await queue.states(a), await queue.states(b)) == ({"Running": 2, "Leaving": 1}, {"Gated": 1})
    await world.api.delete(POD, "slow-0", a, {"gracePeriodSeconds": 0})
    await queue.wait(b, Running=1)
    assert await queue.states(c) == {"Gated": 1}


async def test_young_pods_and_those_of_daemon_sets_stay(world, queue):
    await world.node(gpu=2)
    await world.edit("", "default", POLICY, minRuntime="1h")
    a = await queue.tenant()
    await queue.pods(a, 1)
    await queue.deployment(a, None, "agent", DAEMON_SET)
    await queue.wait(a, Running=2)
    b = await queue.tenant(guarantee={GPU: 2})
    await queue.pods(b, 2)
    assert "less than minRuntime (60 min)" in await queue.told(b, "ReclaimBlocked")
    await world.edit("", "default", POLICY, minRuntime="0")
    await queue.wait(b, Running=1, Gated=1)
    await queue.stays_still()
    assert await queue.states(a) == await queue.states(a, "agent") == {"Running": 1}


async def test_a_successor_finishes_the_eviction_of_a_gang(world, queue):
    await world.node(gpu=40)
    a, b = await queue.tenant(), await queue.tenant(guarantee={GPU: 1})
    await queue.pods(a, 40, gang=True)
    await queue.wait(a, Running=40)
    await queue.pods(b, 1)
    await world.replicas[0].logged("evicted")
    await world.crash(world.replicas[0])
    await queue.finish(b, "p-0")  # so that nothing but the mark calls for more evictions
    assert (await queue.states(a))["Running"] > 1
    world.start()
    await queue.wait(a)
