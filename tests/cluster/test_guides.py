"""The guides that no other test follows."""

from fleetshare.admission.webhooks import CONFIGURATION
from fleetshare.api import limits, sharing
from fleetshare.kube.kinds import CRD
from tests.cluster.queued import Queued
from tests.cluster.world import ALLOCATOR, GPU_QUOTA, World, pod, refusal
from tests.guides import Guide
from tests.helpers import EXAMPLES


async def test_sharing_a_cluster_among_teams(world):
    await world.node(gpu=16, cpu=64, memory="512Gi")
    world.start()
    guide, queue = Guide("teams.md", world.plane), Queued(world)
    assert "group research" in await guide.follow()
    assert "It gets 6 GPUs" in await guide.follow()
    assert "No pod would be evicted" in await guide.follow()
    await queue.pods("vision", 13)
    await queue.wait("vision", Running=12, Gated=1)
    assert "No fault found" in await guide.follow()
    assert len(guide.left) == 1  # test_members.py follows that


def crd_of_old_tool(definition):
    version = {"name": definition.api_version.partition("/")[2], "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": definition.kind, "plural": definition.plural}
    return CRD.new(
        f"{definition.plural}.{definition.group}",
        metadata={"annotations": {"api-approved.kubernetes.io": "unapproved"}},
        spec={"group": definition.group, "scope": "Namespaced", "names": names, "versions": [version]},
    )


async def test_moving_from_kube_quotalloc_and_throttle(own_plane):
    world = World(own_plane, None)
    guide = Guide("migrating.md", own_plane).under("From kube-quotalloc", "From Throttle")
    old, queue = {"NAMESPACE": "default", "NAME": "d", "WEBHOOK": "throttle"}, Queued(world)
    await world.node()
    await world.api.create(crd_of_old_tool(sharing.ALLOCATOR))
    await world.kubectl("wait", "--for=condition=Established", "crd", "--all")
    await world.kubectl("apply", "-f", EXAMPLES / "kube-quotalloc.yaml")
    await world.kubectl(
        "patch", "quota", "rq01", "-n", "allocator-ns01", "-p", '{"spec": {"hard": {"requests.cpu": "5"}}}'
    )
    await queue.deployment("default", 1, gpu=0)
    assert "allocator-ns02/q02" in await guide.follow(**old)
    await guide.follow()

    # As if it had been Throttle that was there.
    await world.kubectl("delete", "crd", "gpuquotas.throttlecontroller.example.com")
    await world.api.create(crd_of_old_tool(limits.GPU_QUOTA))
    await world.kubectl("wait", "--for=condition=Established", "crd", "--all")
    await world.api.create(GPU_QUOTA.new("l", "allocator-ns01", spec={"hard": {"requests.gpu": 1}}))
    await queue.deployment("default", 1, gpu=0)
    await world.api.create(CONFIGURATION.new("throttle"))
    assert "status subresource" in (await world.faults())["crds"]["message"]
    await guide.follow(**old)

    token = await own_plane.token("fleetshare-system", "fleetshare")
    world.start(kubeconfig=own_plane.write_kubeconfig("controller", {"token": token}))
    assert "ResourceQuota rq01 enforces" in await world.ready("allocator-ns01", name="q01", kind=ALLOCATOR)
    await world.ready("allocator-ns01", name="l", kind=GPU_QUOTA)
    greedy = pod("allocator-ns01", "p", 2)
    greedy["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": 1, "memory": "1Gi"}
    assert "exceeded quota" in await refusal(world.api.create(greedy))
