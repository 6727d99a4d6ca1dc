"""From no node at all, with Karpenter's own program and its KWOK provider."""

import asyncio
import json

from fleetshare.kube.kinds import JOB, NODE, Kind
from tests.cluster.world import POLICY
from tests.fleet.pods import in_background
from tests.helpers import GPU
from tests.operators import kinds, real, stories

NODE_POOL = Kind("karpenter.sh/v1", "NodePool", "nodepools")
NODE_CLASS = Kind("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "kwoknodeclasses")


async def be_kwok(api):
    """Its nodes have no kubelet to say that they are ready."""
    while True:
        for each in await api.items(NODE):
            if not each["status"].get("conditions"):
                ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
                await api.patch(NODE, each["metadata"]["name"], "", ready, "status")
        await asyncio.sleep(0.2)


async def test_suspended_gangs_bring_nodes_up_to_the_capacity_and_take_turns(with_real, stack, tmp_path):
    real.program("karpenter")
    queue, job = await with_real(), kinds.JOBS["Job"]
    place = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "a"}
    offering = {"Price": 1, "Available": True}
    offering["Requirements"] = [
        {"key": key, "operator": "In", "values": [value]} for key, value in place.items()
    ]
    machine = {"name": "g-4x-amd64-linux", "offerings": [offering], "architecture": "amd64"}
    machine |= {
        "operatingSystems": ["linux"],
        "resources": {"cpu": "16", "memory": "64Gi", "pods": "110", GPU: "4"},
    }
    (types := tmp_path / "types.json").write_text(json.dumps([machine]))
    await real.launch(queue.world.plane, stack, "karpenter", f"--instance-types-file-path={types}")
    in_background(stack, be_kwok(queue.api))
    reference = {"group": "karpenter.kwok.sh", "kind": NODE_CLASS.kind, "name": "any"}
    await queue.api.create(NODE_CLASS.new("any"))
    await queue.api.create(
        NODE_POOL.new("gpus", spec={"template": {"spec": {"nodeClassRef": reference, "requirements": []}}})
    )
    await queue.world.edit("", "default", POLICY, capacity={GPU: 8, "cpu": 32, "memory": "128Gi"})

    teams = [await queue.tenant(suspendJobs=True) for _ in range(2)]
    await asyncio.gather(*(queue.api.create(job.of(each)) for each in teams))
    first, second = await stories.one_of_them_runs(queue, job, teams)
    assert await queue.states(second) == {}
    await queue.pods(serving := await queue.tenant(guarantee={GPU: 4}), 1, gpu=4)
    await queue.wait(serving, Running=1)
    await stories.becomes(queue, JOB, first, is_ours=True, outcome="")
    await queue.finish(serving, "p-0")
    first, second = await stories.one_of_them_runs(queue, job, teams)
    await stories.finish(queue, job, first)
    await queue.wait(second, Running=8)
    assert len(await queue.api.items(NODE)) == 2
