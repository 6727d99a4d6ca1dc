"""The scenes in which one team borrows the other's GPUs, and gives them back."""

from fleetshare.api.limits import GPU_QUOTA
from fleetshare.api.sharing import ALLOCATOR, POLICY
from fleetshare.cluster import custom
from fleetshare.demo import rig
from fleetshare.demo.props import GPU, heading, pod
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import DEPLOYMENT, EVENT, POD
from fleetshare.report import status, table
from fleetshare.report.output import say

_PODS = 20


async def play(client: Client) -> None:
    heading(f"5. Idle GPUs are lent: both teams switch to a queue, and serving starts {_PODS} pods")
    say("So that you need not wait, reclaimAfter is 1s instead of 30s, and minRuntime 0 instead of 5m.")
    await client.create(custom.kind(POLICY).new("default", spec={"reclaimAfter": "1s", "minRuntime": "0"}))
    await client.delete(custom.kind(GPU_QUOTA), "gpus", "research")
    for team in ("research", "serving"):
        await client.request("DELETE", POD.path(team))
        await client.patch(custom.kind(ALLOCATOR), team, team, {"spec": {"enforcement": "Queue"}})
    await _settled(client, research=(0, 0), serving=(0, 0))
    await _deploy(client, "serving")
    say(f"A pod that waits is told why: {await _event(client, 'serving', 'NoRoom')}")
    say("")
    table.print_table(await _settled(client, research=(0, 0), serving=(16, 4)))

    heading(f"6. They are taken back: research starts {_PODS} pods too")
    await _deploy(client, "research")
    say(f"A victim is told for whom: {await _event(client, 'serving', 'Reclaimed')}")
    say("")
    table.print_table(await _settled(client, research=(12, 8), serving=(4, 16)))

    heading("7. And lent again: research is done")
    await client.delete(DEPLOYMENT, "work", "research")
    table.print_table(await _settled(client, research=(0, 0), serving=(16, 4)))


async def _deploy(client: Client, team: str) -> None:
    template = {"metadata": {"labels": {"app": "work"}}, "spec": pod(team, "")["spec"]}
    spec = {"replicas": _PODS, "selector": {"matchLabels": {"app": "work"}}, "template": template}
    await client.create(DEPLOYMENT.new("work", team, spec=spec))


async def _event(client: Client, team: str, reason: str) -> str:
    async def message() -> str | None:
        found = await client.items(EVENT, team, fieldSelector=f"reason={reason}")
        return str(found[0]["message"]) if found else None

    return await rig.until(f"an Event with the reason {reason}", message)


async def _settled(client: Client, **expected: tuple[int, int]) -> table.Report:
    """Wait until each team has so many GPUs in use, and waits for so many."""

    async def report() -> table.Report | None:
        found = await status.read(client, "")
        figures = {
            row.name: tuple(int((amounts or {}).get(GPU, 0)) for amounts in (row.used, row.waiting))
            for row in found.tenants
            if row.ready
        }
        return found if figures == expected else None

    return await rig.until("the queue to settle", report)
