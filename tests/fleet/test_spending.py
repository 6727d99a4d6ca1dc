"""A fleet's budget, its report, and its past use."""

import time

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger.parts import KIND
from fleetshare.fleet import shares
from tests import monitoring
from tests.cluster.test_budgets import spent_before
from tests.cluster.test_ledger import count_until_now, report
from tests.cluster.world import POLICY
from tests.fleet.rig import FLEET
from tests.helpers import GPU, eventually


async def test_two_clusters_spend_one_budget_and_hold_it_without_the_hub(fleet):
    team = await fleet.tenant(budget={"gpuHours": {GPU: "0.005"}, "whenSpent": "Stop"})
    await fleet.c1.pods(team, 1, gpu=6)
    await fleet.c1.wait(team, Running=1)

    async def is_spent():
        samples = await monitoring.scrape(fleet.hub.replicas[-1])
        return monitoring.value(samples, "budget_spent_gpu_hours", name=team) >= 0.005

    async def is_told():
        (told,) = (await fleet.api.get(shares.KIND, shares.NAME, "c2"))["spec"]["budgets"]
        return told["elsewhere"].get(GPU, 0) >= 18

    await eventually(is_spent)
    await eventually(is_told)
    await fleet.stop_hub()
    await count_until_now(fleet.c1.world, fleet.c1.restart)
    await fleet.c2.pods(team, 1, "late")
    assert f"FleetAllocator {team} has spent its budget" in await fleet.c2.told(team, "BudgetSpent", "late-0")
    assert (await fleet.hub.status("", team, FLEET))["budget"]["resets"]

    reader = await fleet.hub.user("fleetshare-hub-reader")

    async def rows():
        return (await report(fleet.hub, "--by", "cluster", "-n", team, kubeconfig=reader))["rows"]

    assert [each["cluster"] for each in await eventually(rows)] == ["c1"]
    await fleet.c2.world.crash(fleet.c2.world.replicas[-1])
    await fleet.api.request("DELETE", KIND.path("c2"))
    assert (await report(fleet.hub, kubeconfig=reader))["behind"] == ["c2"]


async def test_past_use_in_one_cluster_tilts_the_slices_of_another(fleet):
    a, b, c1 = await fleet.tenant(), await fleet.tenant(), fleet.c1.world
    await c1.edit("", "default", POLICY, usageHalfLife="7d")
    await c1.crash(c1.replicas[-1])
    await c1.api.request("DELETE", KIND.path(SYSTEM_NAMESPACE))
    then = time.time() - 8
    await spent_before(c1, a, 0, memory={"averages": {"at": then, "past": {a: {"": 16}}, "until": then}})
    fleet.c1.start()
    for each in (a, b):
        await fleet.c2.deployment(each, 8)
    await fleet.shows(b, "share", c2=5)
    await fleet.c2.wait(a, Running=3, Gated=5)
