"""Which nodes a queue's pods get from the real kube-scheduler."""

import asyncio
import json
import re
from collections import Counter

import pytest
import yaml

from fleetshare.cluster import NARROWED, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from fleetshare.kube.kinds import CLAIM, NODE, POD, STORAGE_CLASS, VOLUME, Kind
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.queued import Queued, about, template
from tests.cluster.world import POLICY, World, pod
from tests.helpers import GPU, ROOT, eventually, fleetshare

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
IN_A_RACK = {"annotations": {REQUIRED_TOPOLOGY: RACK}}


async def nodes_of(world, namespace):
    """By pod."""
    return {
        each["metadata"]["name"]: each["spec"].get("nodeName")
        for each in await world.api.items(POD, namespace)
    }


async def node_of(world, namespace, name):
    return (await nodes_of(world, namespace))[name]


async def findings(world):
    done = await fleetshare("doctor", "--kubeconfig", world.plane.kubeconfig, "-o", "json", status=None)
    return [each for each in json.loads(done.stdout)["findings"] if each["check"] == "placement"]


async def racks(world, blocks, each_block, each_rack):
    """A node's name has its block, rack and place."""
    await world.edit("", "default", POLICY, topology=[BLOCK, RACK])
    await asyncio.gather(
        *(
            world.node(f"n{block}{rack}{place}", labels={BLOCK: f"b{block}", RACK: f"r{rack}"})
            for block in range(blocks)
            for rack in range(each_block)
            for place in range(each_rack)
        )
    )


async def occupy(world, *nodes):
    """With pods of no tenant."""
    namespace = await world.namespace()
    await asyncio.gather(*(world.api.create(pod(namespace, node, 8, nodeName=node)) for node in nodes))
    return namespace


async def warnings(world, manifest, tmp_path):
    (file := tmp_path / "pod.json").write_text(json.dumps(manifest))
    return (await world.kubectl("apply", "-f", file)).stderr


@pytest.fixture
async def cluster_wide(world):
    """Creates objects that the world does not clean up."""
    made = []

    async def create(kind, name, **fields):
        made.append((kind, name))
        await world.api.create(kind.new(name, **fields))

    yield create
    for kind, name in made:
        await world.api.delete(kind, name)


async def test_small_pods_are_packed_unless_the_policy_leaves_that_to_the_scheduler(world, queue):
    await asyncio.gather(*(world.node(f"n{number}") for number in range(24)))
    a, b = await queue.tenant(), await queue.tenant()
    await asyncio.gather(queue.pods(a, 16), queue.deployment(b, 16))
    await asyncio.gather(queue.wait(a, Running=16), queue.wait(b, Running=16))
    pods = await world.api.items(POD)
    assert len({each["spec"]["nodeName"] for each in pods}) <= 6
    assert not [each for each in pods if {"affinity", "nodeSelector"} & each["spec"].keys()]

    await world.edit("", "default", POLICY, placement="Scheduler")
    await world.ready("", name="default", kind=POLICY)
    c, before = await queue.tenant(), world.writes().count("pods/status")
    await queue.pods(c, 16)
    await queue.wait(c, Running=16)
    assert len(set((await nodes_of(world, c)).values())) > 8 and world.writes().count("pods/status") == before


async def test_pods_that_would_rather_be_spread_are_not_packed(world, queue):
    await world.node("n1")
    await world.node("n2")
    a = await queue.tenant()
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    await queue.deployment(
        a, 8, topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "d"}}}]
    )
    await queue.wait(a, Running=8)
    await queue.placed(a, n1=4, n2=4)


async def test_stranded_gpus_are_named_and_with_consolidate_one_small_pod_is_moved(world, queue):
    await asyncio.gather(*(world.node(f"n{number}") for number in range(3)))
    small, large = await queue.tenant(), await queue.tenant()
    await queue.deployment(small, 24)
    await queue.wait(small, Running=24)
    for name in {node: name for name, node in (await nodes_of(world, small)).items()}.values():
        keep = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "1"}}}
        await world.api.patch(POD, name, small, keep)
    await world.kubectl("scale", "deployment/d", "--replicas=3", "-n", small)
    await queue.placed(small, n0=1, n1=1, n2=1)

    await queue.pods(large, 1, gpu=8)
    said = await queue.told(large, "ReclaimBlocked")
    assert "21 GPUs are free, but no node has 8." in said and "`consolidate: true`" in said
    (found,) = await findings(world)
    assert found["level"] == "fault" and "Stranded: 21 GPUs" in found["message"]
    await world.edit("", "default", POLICY, **found["manifest"]["spec"])
    await queue.wait(large, Running=1)
    await queue.wait(small, Running=3)
    assert "to clear its node" in await queue.told(small, "Moved")
    await queue.evicted(1)
    assert [each["level"] for each in await findings(world)] == ["ok"]


async def test_a_gang_that_prefers_a_rack_takes_the_fewest_of_a_block_in_the_order_of_its_ranks(world, queue):
    await racks(world, 2, 3, 3)
    await occupy(world, "n000", "n010", "n020", "n100", "n110", "n111", "n112")
    ns = await queue.tenant()
    notes, indexed = {"kueue.x-k8s.io/podset-preferred-topology": RACK}, {"completionMode": "Indexed"}
    await queue.job(ns, 10, gang=True, gpu=4, annotations=notes, extra=indexed)
    await queue.wait(ns, Running=10)
    by_rank = sorted((await nodes_of(world, ns)).items(), key=lambda each: int(each[0].split("-")[1]))
    assert [node for _, node in by_rank] == sorted(["n101", "n102", "n120", "n121", "n122"] * 2)


async def test_a_gang_that_loses_a_node_is_mended_in_its_rack_or_queued_again_whole(world, queue):
    await world.edit("", "default", POLICY, bindTimeout="5s")
    await racks(world, 1, 2, 3)
    ns = await queue.tenant()
    notes = {REQUIRED_TOPOLOGY: RACK, "fleetshare.dev/min-pods": "2"}
    await queue.deployment(ns, 2, gpu=8, annotations=notes)
    await queue.wait(ns, Running=2)

    async def fail_a_node():
        name, node = min((await nodes_of(world, ns)).items())
        await world.api.delete(NODE, node)
        await world.api.delete(POD, name, ns, {"gracePeriodSeconds": 0})
        await queue.wait(ns, Running=2)
        (rack,) = {each[:3] for each in (await nodes_of(world, ns)).values()}
        return rack == node[:3], await queue.evictions()

    assert await fail_a_node() == (True, 0)
    assert await fail_a_node() == (False, 1)
    assert "has no room for another" in await queue.told(ns, "TakenBack")


async def test_a_topology_that_cannot_be_had_is_said_at_creation_and_while_it_waits(world, queue, tmp_path):
    await world.node(labels={"cloud.google.com/gce-topology-block": "b", "nvidia.com/gpu.clique": "u.1"})
    ns = await queue.tenant()
    (found,) = await findings(world)
    assert found["manifest"]["spec"]["topology"] == [
        "cloud.google.com/gce-topology-block",
        "nvidia.com/gpu.clique",
    ]
    of_kueue = {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}}
    assert "may run anywhere" in await warnings(world, pod(ns, "kueues", 1, metadata=of_kueue), tmp_path)
    await queue.wait(ns, Running=1)

    await racks(world, 1, 2, 2)
    await world.ready("", name="default", kind=POLICY)
    typo = pod(ns, "typo", 1, metadata={"annotations": {REQUIRED_TOPOLOGY: "rack"}})
    assert f"has no level rack; use {BLOCK} or {RACK}" in await warnings(world, typo, tmp_path)
    assert "has no level rack" in await queue.told(ns, "CannotFit", "typo")
    notes = {REQUIRED_TOPOLOGY: RACK, "fleetshare.dev/min-pods": "3"}
    for number in range(3):
        member = pod(
            ns,
            f"large-{number}",
            8,
            metadata={"labels": {"fleetshare.dev/job": "large"}, "annotations": notes},
        )
        assert "the largest holds 2 such pods" in await warnings(world, member, tmp_path)
    await queue.told(ns, "CannotFit", "large-0")
    fine = pod(ns, "fine", 1, metadata={"annotations": {PREFERRED_TOPOLOGY: RACK}})
    assert await warnings(world, fine, tmp_path) == ""
    await queue.wait(ns, Running=2, Gated=4)


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": about("podAntiAffinity", "d")},
        {
            "topologySpreadConstraints": [
                {
                    "maxSkew": 1,
                    "topologyKey": HOST,
                    "whenUnsatisfiable": "DoNotSchedule",
                    "labelSelector": {"matchLabels": {"app": "d"}},
                }
            ]
        },
        {
            "containers": [
                template("")["spec"]["containers"][0] | {"ports": [{"containerPort": 80, "hostPort": 80}]}
            ]
        },
    ],
    ids=["anti-affinity", "spread", "host port"],
)
async def test_replicas_that_cannot_share_a_node_get_one_victim_on_each(world, queue, rule):
    await asyncio.gather(world.node("n0"), world.node("n1"))
    borrower, owner = await queue.tenant(), await queue.tenant(guarantee={GPU: 2})
    await queue.deployment(borrower, 16, "b")
    await queue.wait(borrower, Running=16)
    await queue.deployment(owner, 2, **rule)
    await queue.placed(owner, n0=1, n1=1)
    await queue.placed(borrower, n0=7, n1=7)
    await queue.evicted(2)


async def test_a_running_pods_anti_affinity_holds_back_a_pod_that_was_waiting(world, queue):
    await world.node()
    ns = await queue.tenant(limit={GPU: 0})
    await queue.pods(ns, 1, "noisy")
    await queue.pods(ns, 1, "quiet", gpu=0, affinity=about("podAntiAffinity", "noisy"))
    await queue.wait(ns, "quiet", Running=1)
    await world.edit(ns, limit=None)
    assert "only where anti-affinity" in await queue.told(ns, "ReclaimBlocked", "noisy-0")
    await queue.finish(ns, "quiet-0")
    await queue.wait(ns, "noisy", Running=1)


async def test_a_bare_pod_that_its_node_refuses_runs_elsewhere_and_can_be_applied_again(
    world, queue, tmp_path
):
    await racks(world, 1, 1, 2)
    ns = await queue.tenant()
    await queue.pods(ns, 1, "fuller", nodeSelector={HOST: "n000"})
    await queue.pods(ns, 1, "friend", gpu=0, nodeSelector={HOST: "n001"})
    await queue.wait(ns, Running=2)
    terms = [{"matchExpressions": [{"key": BLOCK, "operator": "Exists"}]}]
    own = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    for name, affinity, node, selector in (
        ("foreseen", own, "n000", {BLOCK: "b0", RACK: "r0"}),
        ("unforeseen", own | about("podAffinity", "friend"), "n001", None),
    ):
        manifest = pod(ns, name, 1, metadata=IN_A_RACK, affinity=affinity)
        await warnings(world, manifest, tmp_path)
        await eventually(lambda name=name: node_of(world, ns, name), node)
        assert await warnings(world, manifest, tmp_path) == ""
        live = await world.api.get(POD, name, ns)
        assert (live["spec"].get("nodeSelector"), NARROWED in live["metadata"]["annotations"]) == (
            selector,
            bool(selector),
        )


async def test_a_pod_for_which_the_scheduler_looks_at_no_node_keeps_no_room(world, queue):
    """kube-scheduler then leaves its nominated node as it is."""
    await world.node()
    stuck, owner = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    await queue.pods(stuck, 1, gpu=8, resourceClaims=[{"name": "c", "resourceClaimName": "absent"}])
    await queue.wait(stuck, Pending=1)
    await queue.pods(owner, 1, gpu=8)
    await queue.wait(owner, Running=1, seconds=60)
    assert "cannot foresee" in await queue.told(stuck, "TurnedDown")


async def test_a_nomination_that_a_dead_leader_left_keeps_no_room(world, queue):
    await world.node()
    ns = await queue.tenant(limit={GPU: 8})
    await queue.pods(ns, 1, "small", gpu=1)
    await queue.pods(ns, 1, "left", gpu=7, schedulingGates=[{"name": "example.com/other"}])
    await world.crash(world.replicas[-1])
    await world.api.patch(POD, "left-0", ns, {"status": {"nominatedNodeName": "node"}}, "status")
    world.start()

    async def nominated():
        return (await world.api.get(POD, "left-0", ns))["status"].get("nominatedNodeName", "none")

    await eventually(nominated, "none")
    await world.api.create(pod(other := await world.namespace(), "p", 7))
    await queue.wait(other, Running=1)


async def test_a_pod_of_high_priority_that_was_turned_down_preempts_no_guarantee(world, queue, cluster_wide):
    await cluster_wide(PRIORITY_CLASS, "impatient", value=1000)
    await world.node()
    high, owner = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    await queue.deployment(
        high, 1, gpu=8, priorityClassName="impatient", affinity=about("podAffinity", "friend")
    )
    await eventually(lambda: queue.turned_down(high), 1)
    await queue.pods(owner, 8)
    await queue.wait(owner, Running=8)
    await queue.pods(high, 1, "friend", gpu=0)
    await queue.wait(high, Running=1, Gated=1)
    await queue.stays_still()
    assert await queue.states(owner) == {"Running": 8}


async def test_a_node_that_fails_every_pod_is_chosen_last_and_named(world, queue):
    await asyncio.gather(world.node("bad"), world.node("good"))
    ns, tried = await queue.tenant(), []
    await queue.pods(ns, 1, "old", nodeSelector={HOST: "bad"})
    await queue.wait(ns, Running=1)

    async def run(name, phase, **spec):
        await queue.pods(ns, 1, name, annotations={UNATTENDED: ""}, **spec)
        tried.append(node := await eventually(lambda: node_of(world, ns, f"{name}-0")))
        if node == "bad":
            await world.api.patch(POD, f"{name}-0", ns, {"status": {"phase": phase}}, "status")

    for number in range(3):
        await run(f"job{number}", "Failed")
    assert "It is chosen last" in await queue.told("default", "PodsFailing", "bad")
    await run("next", "Failed")
    assert tried == ["bad", "bad", "bad", "good"]
    (found,) = await findings(world)
    assert (found["level"], found["message"].partition(".")[0]) == ("warning", "Node bad may be broken")
    await run("trial", "Succeeded", nodeSelector={HOST: "bad"})
    assert [each["level"] for each in await findings(world)] == ["ok"]


async def test_a_pod_waits_for_its_volume_and_room_is_made_where_that_is(world, queue, cluster_wide):
    await asyncio.gather(world.node("n0"), world.node("n1"))
    borrower, owner = await queue.tenant(), await queue.tenant(guarantee={GPU: 1}, limit={GPU: 1})
    for node in ("n0", "n1"):  # so that the youngest are on n1
        await queue.deployment(borrower, 8, node, nodeSelector={HOST: node})
        await queue.wait(borrower, node, Running=8)
    await queue.pods(owner, 20, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert "its volume claim data does not exist" in await queue.told(owner, "VolumeNotReady")
    await queue.stays_still()
    assert await queue.evictions() == 0

    size, modes = {"storage": "1Gi"}, ["ReadWriteMany"]
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n0"]}]}]
    volume = {"capacity": size, "accessModes": modes, "local": {"path": "/data"}, "storageClassName": owner}
    await cluster_wide(
        VOLUME, owner, spec=volume | {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    )
    claim = {"accessModes": modes, "resources": {"requests": size}, "storageClassName": owner}
    await world.api.create(CLAIM.new("data", owner, spec=claim))
    await bind(world, owner)
    await queue.placed(owner, n0=1)
    await queue.evicted(1)


async def bind(world, namespace):
    """As the volume controller would."""
    claim = await world.api.get(CLAIM, "data", namespace)
    reference = {"namespace": namespace, "name": "data", "uid": claim["metadata"]["uid"]}
    await world.api.patch(VOLUME, namespace, "", {"spec": {"claimRef": reference}})
    done = {
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": namespace},
    }
    await world.api.patch(CLAIM, "data", namespace, done)
    await world.api.patch(CLAIM, "data", namespace, {"status": {"phase": "Bound"}}, "status")


async def test_a_claim_that_waits_for_its_pod_does_not_hold_that_back(world, queue, cluster_wide):
    await world.node()
    ns = await queue.tenant()
    for name, mode in (("late", "WaitForFirstConsumer"), ("early", "Immediate")):
        await cluster_wide(
            STORAGE_CLASS, f"{name}-{ns}", provisioner="example.com/disks", volumeBindingMode=mode
        )
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        await world.api.create(CLAIM.new(name, ns, spec=claim | {"storageClassName": f"{name}-{ns}"}))
        await queue.pods(ns, 1, name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}])
        ephemeral = {"volumeClaimTemplate": {"spec": claim | {"storageClassName": f"{name}-{ns}"}}}
        await queue.pods(ns, 1, f"{name}-own", volumes=[{"name": "v", "ephemeral": ephemeral}])
    for name in ("early-0", "early-own-0"):
        assert "its volume claim early" in await queue.told(ns, "VolumeNotReady", name)
    await queue.wait(ns, Gated=2, Pending=2)


async def test_the_guides_profile_packs_pods_that_pass_no_queue(own_plane):
    page, world = (ROOT / "docs" / "nodes.md").read_text(), World(own_plane, None)
    (profile,) = (
        each for each in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL) if "KubeSchedulerC" in each
    )
    access = {
        "clientConnection": {"kubeconfig": str(own_plane.kubeconfig)},
        "leaderElection": {"leaderElect": False},
    }
    (file := own_plane.folder / "profile.yaml").write_text(profile + yaml.safe_dump(access))
    own_plane.run(
        "kube-scheduler", own_plane.programs / "kube-scheduler", f"--config={file}", "--secure-port=0"
    )
    await asyncio.gather(*(world.node(f"n{number}") for number in range(8)))
    await Queued(world).deployment(ns := await world.namespace(), 16)

    async def counts():
        return sorted(Counter(filter(None, (await nodes_of(world, ns)).values())).values())

    await eventually(counts, [8, 8])
