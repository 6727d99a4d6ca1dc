"""The order and the number of the controller's writes."""

import asyncio
import json
import signal
from contextlib import aclosing

from fleetshare.kube.kinds import NODE, POD, RESOURCE_QUOTA
from tests.cluster.world import GROUP, POLICY, pod
from tests.helpers import GPU

KEY = f"requests.{GPU}"


async def test_quotas_never_add_up_to_more_than_the_pool_at_any_instant(world):
    await world.node(gpu=12)
    version = json.loads(await world.api.request("GET", RESOURCE_QUOTA.path()))["metadata"]["resourceVersion"]
    totals = []

    async def witness():
        allowed = {}
        async with aclosing(world.api.watch(RESOURCE_QUOTA, "", {}, version)) as batches:
            async for lines in batches:
                for quota in (json.loads(line)["object"] for line in lines):
                    sides = [
                        int(quota.get(side, {}).get("hard", {}).get(KEY, 0)) for side in ("spec", "status")
                    ]
                    allowed[quota["metadata"].get("namespace")] = max(sides)
                    totals.append(sum(allowed.values()))

    watching = asyncio.create_task(witness())
    a = await world.tenant()
    world.start()
    await world.wait_shares({a: 12})
    b, c = await world.tenant(), await world.tenant()
    await world.wait_shares({a: 4, b: 4, c: 4})
    for heavy in (a, c, b, a):
        for ns in (a, b, c):
            await world.edit(ns, weight=10 if ns == heavy else 1)
        await world.wait_shares({a: 1, b: 1, c: 1} | {heavy: 10})
    watching.cancel()
    assert len(totals) > 20 and max(totals) == 12


async def test_a_raise_waits_until_kubernetes_enforces_the_cut_and_says_so(world):
    await world.node()
    a, b = await world.tenant(), await world.tenant()
    world.start()
    await world.wait_shares({a: 4, b: 4})
    manager = world.plane.processes["kube-controller-manager"]
    manager.send(signal.SIGSTOP)
    try:
        await world.edit(b, weight=3)
        assert "kube-controller-manager" in await world.ready(a, "QuotaPending")
        await world.ready(b, "WaitingForOthers")
        assert [(await world.hard(ns))[KEY] for ns in (a, b)] == ["2", "4"]
    finally:
        manager.send(signal.SIGCONT)
    await world.wait_shares({a: 2, b: 6})
    await world.ready(b)


async def test_a_quota_that_cannot_be_written_holds_up_no_one_else(world):
    await world.node(gpu=12)
    stuck, b, c = [await world.tenant() for _ in range(3)]
    world.start()
    await world.wait_shares({stuck: 4, b: 4, c: 4})
    thaw = await world.freeze_quotas(stuck)
    await world.edit(c, weight=4)
    assert "frozen for the audit" in await world.ready(stuck, "QuotaWriteFailed")
    await world.wait_shares({stuck: 4, b: 2, c: 6})
    await thaw()
    await world.wait_shares({stuck: 2, b: 2, c: 8})


async def test_at_rest_only_the_lease_is_written(world):
    await world.node()
    await world.api.create(GROUP.new("g"))
    await world.api.create(POLICY.new("default"))
    a, b = await world.tenant(group="g"), await world.tenant(group="missing")
    world.start()
    await world.wait_shares({a: 4, b: 4})
    await world.lease_renewals(1)
    settled = len(world.writes())
    heartbeat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}
    await world.api.patch(NODE, "node", "", {"status": {"conditions": [heartbeat]}}, "status")
    await world.lease_renewals(3)
    assert set(world.writes()[settled:]) == {"leases"}


async def test_only_the_quotas_that_change_are_written(world):
    await world.node(gpu=12)
    a, b, c = await world.tenant(limit={GPU: 2}), await world.tenant(limit={GPU: 4}), await world.tenant()
    world.start()
    await world.wait_shares({a: 2, b: 4, c: 6})
    before = world.writes().count("resourcequotas")
    await world.edit(a, limit={GPU: 1})
    await world.wait_shares({a: 1, b: 4, c: 7})
    assert world.writes().count("resourcequotas") - before == 2


async def test_the_churn_of_other_pods_causes_no_storm(world):
    await world.node()
    a, b, outsider = await world.tenant(), await world.tenant(), await world.namespace()
    world.start()
    await world.wait_shares({a: 8, b: 8}, "cpu")
    before = world.writes().count("resourcequotas")
    for number in range(150):
        await world.api.create(pod(outsider, f"p{number}", cpu=f"{number + 851}m", nodeName="node"))
        if number:
            await world.api.delete(POD, f"p{number - 1}", outsider, {"gracePeriodSeconds": 0})
    await world.wait_shares({a: "7500m", b: "7500m"}, "cpu")
    assert world.writes().count("resourcequotas") - before <= 6
