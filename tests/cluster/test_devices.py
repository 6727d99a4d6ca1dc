"""Claimed devices, which the real kube-scheduler allocates from hand-made ResourceSlices."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager

from fleetshare.cluster import DEVICES, GATE, MIN_PODS, REQUIRED_TOPOLOGY
from fleetshare.demo import rig
from fleetshare.kube.kinds import DEPLOYMENT, POD, RESOURCE_CLAIM
from fleetshare.sandbox import control_plane
from fleetshare.sandbox.nodes import Kubelets
from tests import dra
from tests.cluster.queued import Queued, about
from tests.cluster.test_budgets import say
from tests.cluster.world import GPU_QUOTA, POLICY, World, pod, refusal
from tests.dra import A10, H100, ask, from_template, named
from tests.helpers import EXAMPLES, GPU, eventually


async def create(world, *manifests):
    for each in manifests:
        await world.api.create(each)


async def node(world, name, devices, labels=None, **spec):
    await world.node(name, gpu=0, labels=labels)
    await create(world, dra.resource_slice(name, devices, **spec))


async def uses(world, namespace, gpus, key=GPU):
    async def used():
        return (await world.status(namespace)).get("used", {}).get(key)

    await eventually(used, str(gpus))


async def has_pool(world, expected):
    async def pool():
        found = (await world.status("", "default", POLICY)).get("pool", {})
        return {name: amount for name, amount in found.items() if "/" in name}

    await eventually(pool, expected)


async def test_claimed_gpus_are_lent_and_reclaimed_through_any_class(world, queue):
    await node(world, "n", dra.gpus(8))
    a, b = await queue.tenant(), await queue.tenant()
    await create(world, dra.device_class(), dra.device_class("any", f"device.driver == '{dra.DRIVER}'"))
    await world.kubectl("apply", "-n", a, "-f", EXAMPLES / "claims.yaml")
    await queue.wait(a, Running=4)
    await uses(world, a, 8, f"{GPU}@h100")
    await queue.deployment(b, 4, **from_template("two"))
    assert "ResourceClaimTemplate two does not exist" in await queue.told(b, "ClaimNotReady")
    await create(world, dra.template(b, "two", ask(2, of="any")))
    for each in (a, b):
        await queue.wait(each, Running=2, Gated=2)
        await uses(world, each, 4)
    assert "at its share, 4 of 4 H100s" in await say(world, "explain", "deployment/d", "-n", b)
    preview = json.loads(await say(world, "plan", "--live", "--add-nodes", "n=1", "-o", "json"))
    assert preview["pool"][GPU] == "16" and len(preview["released"]) == 4


async def test_racing_claims_stop_at_a_hard_limit_and_at_a_quota_tenants_share(world, balancer):
    await create(world, dra.device_class(), POLICY.new("default", spec={"resources": [GPU]}))
    for name in ("n0", "n1", "n2"):
        await node(world, name, dra.gpus(8))
    capped, tenant = await world.namespace(), await world.tenant(limit={GPU: 8})
    await create(world, GPU_QUOTA.new("l", capped, spec={"hard": {"requests.gpu": 8}}))
    await asyncio.gather(balancer.add_replica(), balancer.add_replica())
    await world.ready(capped, name="l", kind=GPU_QUOTA)
    await world.ready(tenant)
    for namespace in (capped, tenant):
        assert "create that first" in await refusal(
            create(world, pod(namespace, "p", **from_template("one")))
        )
        await create(world, dra.template(namespace, "one", ask()))
        pods = (pod(namespace, f"p-{number}", **from_template("one")) for number in range(200))
        told = await asyncio.gather(*(refusal(world.api.create(each)) for each in pods))
        assert Counter(each and ("exceeded quota" in each or each) for each in told) == {None: 8, True: 192}
        await Queued(world).wait(namespace, Running=8)
        assert "exceeded quota" in await refusal(create(world, pod(namespace, "plain", 1)))
    await uses(world, tenant, 8)


async def test_no_claim_is_swapped_past_a_limit_and_a_shared_one_is_charged_once(world, queue):
    await node(world, "n", dra.gpus(8))
    await create(world, dra.device_class())
    capped, lab = await world.namespace(), await queue.tenant(limit={GPU: 4})
    await create(world, GPU_QUOTA.new("l", capped, spec={"hard": {"requests.gpu": 2}}))
    await world.ready(capped, name="l", kind=GPU_QUOTA)

    async def swap(namespace, name, count):
        await world.api.delete(RESOURCE_CLAIM, name, namespace)
        await create(world, dra.claim(namespace, name, ask(count)))

    async def unblock(namespace, name, keep=()):
        await world.api.patch(POD, name, namespace, {"spec": {"schedulingGates": list(keep)}})

    held = {"schedulingGates": [{"name": "example.com/hold"}]}
    await create(world, dra.claim(capped, "c", ask(1)), pod(capped, "p", **named("c"), **held))
    await swap(capped, "c", 4)
    await world.api.patch(POD, "p", capped, {"metadata": {"annotations": {DEVICES: None}}})
    await unblock(capped, "p")

    async def is_refused():
        return "and pod p was admitted for 1 GPU: exceeded quota" in str(await world.status(capped, "p", POD))

    await eventually(is_refused)
    await world.api.delete(POD, "p", capped)
    await create(world, dra.claim(capped, "shared", ask(2)))
    await queue.wait(capped)

    async def is_free():
        status = await world.status(capped, "l", GPU_QUOTA)
        return status["used"]["requests.gpu"] == "0" and not status.get("reservations")

    await eventually(is_free)
    await asyncio.gather(*(create(world, pod(capped, name, **named("shared"))) for name in "xyz"))
    await queue.wait(capped, Running=3)

    await create(world, dra.claim(lab, "c", ask(1)), pod(lab, "first", **named("c"), **held))
    await swap(lab, "c", 4)
    await unblock(lab, "first", [{"name": GATE}])
    await queue.pods(lab, 2, **named("c"))
    await queue.wait(lab, Running=3)
    await create(world, dra.template(lab, "one", ask()), pod(lab, "next", **from_template("one")))
    await queue.told(lab, "LimitReached", "next")
    await queue.finish(lab, "first", "p-0")
    await uses(world, lab, 4)
    await queue.wait(lab, Running=1, Gated=1, Succeeded=2)
    await queue.finish(lab, "p-1")
    await queue.wait(lab, Running=1, Succeeded=3)
    await uses(world, lab, 1)


async def test_a_shared_claim_is_reclaimed_whole_and_an_allowance_grows_within_the_limits(world, queue):
    await world.node("late", gpu=0)
    await node(world, "n", dra.gpus(8))
    await create(world, dra.device_class(), dra.device_class(dra.MIG))
    a, b, capped = await queue.tenant(), await queue.tenant(), await world.namespace()
    await create(world, dra.claim(a, "c", ask(8)), dra.claim(b, "c", ask(1)), dra.template(b, "t", ask(4)))
    await queue.deployment(a, 3, **named("c"))
    await queue.wait(a, Running=3)
    await queue.pods(b, 1, **from_template("t"))
    await queue.wait(b, Running=1)
    await queue.wait(a, Gated=3)
    await queue.evicted(3)
    await world.api.delete(DEPLOYMENT, "d", a)
    await world.api.delete(POD, "p-0", b)

    await queue.pods(b, 1, "near", **named("c"), affinity=about("podAffinity", "later"))
    await queue.wait(b, "near", Pending=1)
    await world.api.delete(RESOURCE_CLAIM, "c", b)
    await create(world, dra.claim(b, "c", ask(2)))
    await queue.pods(b, 1, "later", gpu=0, nodeSelector={"kubernetes.io/hostname": "n"})
    await queue.wait(b, Running=2)
    await uses(world, b, 2)

    await create(world, GPU_QUOTA.new("l", capped, spec={"hard": {"requests.gpu": 1}}))
    await world.ready(capped, name="l", kind=GPU_QUOTA)
    await create(world, dra.template(capped, "t", ask(of=dra.MIG)), pod(capped, "p", **from_template("t")))
    await create(world, dra.resource_slice("late", dra.static_mig(7)))
    await queue.wait(capped, Running=1)


async def test_what_a_claim_could_get_and_where_beside_a_device_plugin(world, queue):
    await world.node("plugin", gpu=4)
    await node(world, "h100", dra.gpus(4, H100))
    await node(world, "a10", dra.gpus(2, A10))
    channels = "compute-domain.nvidia.com"
    await create(world, dra.resource_slice("h100", [{"name": "channel-0"}], channels))
    await create(world, dra.device_class(), dra.device_class("channel", f"device.driver == '{channels}'"))
    await has_pool(world, {GPU: "10", f"{GPU}@h100": "4", f"{GPU}@a10": "2", f"{GPU}@other": "4"})
    lab = await queue.tenant(limit={f"{GPU}@h100": 4})
    label = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    await world.api.request("PATCH", f"/api/v1/namespaces/{lab}", label, None, "application/merge-patch+json")

    async def run(name, *requests, count=1, **expected):
        await create(world, dra.template(lab, name, *requests))
        await queue.pods(lab, count, name, **from_template(name))
        await queue.wait(lab, name, **expected)
        found = await world.api.get(POD, f"{name}-0", lab)
        allowed = json.loads(found["metadata"].get("annotations", {}).get(DEVICES, "{}"))
        return found["spec"].get("nodeName"), allowed.get("claims", {}).get("c", {}).get(GPU)

    assert await run("all", ask(0), Running=1) in (("h100", "4"), ("a10", "2"))
    assert (await run("admin", ask(0, adminAccess=True), Running=1))[1] is None
    await queue.finish(lab, "all-0")
    await uses(world, lab, 0)
    assert await run("first", [ask(6), ask(1, dra.LARGE), ask(3)], ask(of="channel"), Running=1) == (
        "h100",
        "3",
    )
    await uses(world, lab, 1, f"{GPU}@h100")
    assert await run("large", ask(2, dra.LARGE), count=2, Running=1, Gated=1) == ("h100", "2")
    assert await run("small", ask(1, f"{dra.OWN}.productName.contains('A10')"), Running=1) == ("a10", "1")
    await uses(world, lab, 1, f"{GPU}@a10")
    await queue.pods(lab, 5, "plain")
    await queue.wait(lab, "plain", Running=4, Gated=1)
    await run("odd", ask(1, f"{dra.OWN}.uuid.startsWith('gpu')"), count=3, Running=2, Gated=1)
    assert "kube-scheduler decides" in await say(world, "explain", "pod/odd-2", "-n", lab)
    await run("none", ask(9), Gated=1)
    assert "No node has the devices" in await queue.told(lab, "CannotFit", "none-0")


async def test_claiming_pods_are_packed_and_a_suspended_gang_keeps_to_a_rack(world, queue):
    for number in range(4):
        await node(world, f"n{number}", dra.gpus(2), {"rack": "ab"[number % 2]})
    await create(world, dra.device_class())
    await world.edit("", "default", POLICY, topology=["rack"])
    lab = await queue.tenant(suspendJobs=True)
    await create(world, dra.template(lab, "one", ask()), dra.template(lab, "two", ask(2)))
    await queue.pods(lab, 2, **from_template("one"))
    await queue.placed(lab, n0=2)
    await queue.job(lab, 2, annotations={MIN_PODS: "2", REQUIRED_TOPOLOGY: "rack"}, **from_template("two"))
    await queue.placed(lab, n0=2, n1=1, n3=1)


@asynccontextmanager
async def with_gates(program_folder, gates, *api_flags):
    async with control_plane.start(program_folder, api_flags, gates) as plane:
        world = World(plane, await rig.install(plane), plane.kubeconfig)
        kubelets = asyncio.create_task(Kubelets(plane.admin).run())
        await create(world, POLICY.new("default"))
        replica = world.start()
        try:
            yield world
        finally:
            kubelets.cancel()
        assert not [each for each in replica.logs() if each["level"] in ("warning", "error")]


async def test_a_cluster_without_dra_is_as_before(program_folder, stack):
    off = "DynamicResourceAllocation=false", "--runtime-config=resource.k8s.io/v1=false"
    world = await stack.enter_async_context(with_gates(program_folder, *off))
    assert "resource.k8s.io" not in (await world.api.request("GET", "/apis")).decode()
    await world.node()
    lab = await (queue := Queued(world)).tenant()
    await create(world, GPU_QUOTA.new("l", lab, spec={"hard": {"requests.gpu": 2}}))
    await world.ready(lab, name="l", kind=GPU_QUOTA)
    await queue.pods(lab, 3)
    await queue.wait(lab, Running=2, Gated=1)
    assert "GPUQuota l" in await say(world, "explain", "pod/p-2", "-n", lab)


async def test_plain_requests_that_dra_serves_and_overlapping_slices(program_folder, stack):
    """Both features are on from Kubernetes 1.36."""
    gates = "DRAExtendedResource=true,DRAPartitionableDevices=true"
    queue = Queued(world := await stack.enter_async_context(with_gates(program_folder, gates)))
    await create(world, dra.device_class(extendedResourceName=GPU), dra.device_class(dra.MIG))
    await node(world, "whole", dra.gpus(4))
    devices, counters = dra.partitionable("card")
    await node(world, "cut", devices, sharedCounters=[counters])
    await has_pool(world, {GPU: "5", f"{GPU}@h100": "5"})
    lab = await queue.tenant(limit={GPU: 4})
    await create(world, dra.template(lab, "mig", ask(1, f"{dra.OWN}.profile == '3g.30gb'", of=dra.MIG)))
    await queue.pods(lab, 3, "mig", **from_template("mig"))
    await queue.wait(lab, "mig", Running=2, Gated=1)
    await uses(world, lab, "856m")
    await queue.pods(lab, 1, "plain", gpu=2)
    await queue.wait(lab, "plain", Running=1)
    for name in ("by-class", "too-many"):
        made = pod(lab, name, metadata={"labels": {"app": "class"}})
        made["spec"]["containers"][0]["resources"]["limits"] = {
            f"deviceclass.resource.kubernetes.io/{dra.DRIVER}": 1
        }
        await create(world, made)
    await queue.wait(lab, "class", Running=1, Gated=1)
    await uses(world, lab, "3856m")
