"""A fleet's budget, and its report."""

import pytest

from fleetshare.cluster.ledger.parts import KIND
from fleetshare.fleet import shares
from tests import monitoring
from tests.cluster.test_ledger import count_until_now, report
from tests.fleet.rig import FLEET
from tests.helpers import GPU, eventually

pytestmark = pytest.mark.xdist_group("fleet")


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
