"""The gate: no way round it, and no pod left behind it."""

import pytest

from fleetshare.admission.webhooks import GATING
from fleetshare.cluster import GATE, JOB_LABEL, MIN_PODS, RECLAIMABLE
from fleetshare.cluster.cache.pod_wire import MIRROR
from fleetshare.cluster.quota import quotas
from fleetshare.kube import kubeconfig
from fleetshare.kube.client import Client
from fleetshare.kube.kinds import POD, RESOURCE_QUOTA
from tests.cluster.world import ALLOCATOR, ALLOCATOR_QUOTA, DAEMON_SET, GPU_QUOTA, POLICY, pod, refusal
from tests.helpers import GPU, eventually

ZEROS = {"cpu": "0", "memory": "0", "limits.cpu": "0", "limits.memory": "0", "services": "5"}


@pytest.fixture
async def user(world, queue):
    """A Queue tenant, and a client with the rights of its namespace's admin."""
    await world.node(gpu=1)
    namespace = await queue.tenant()
    await world.kubectl(
        "create",
        "rolebinding",
        "own",
        "-n",
        namespace,
        "--clusterrole=admin",
        f"--serviceaccount={namespace}:default",
    )
    path = world.plane.write_kubeconfig("user", {"token": await world.plane.token(namespace, "default")})
    async with Client(kubeconfig.find(path)) as client:

        async def may_list():
            return await refusal(client.items(POD, namespace)) is None

        await eventually(may_list)
        yield namespace, client


async def test_a_tenant_cannot_get_round_the_queue(world, queue, user):
    ns, client = user
    for name in ("runs", "waits"):
        await client.create(pod(ns, name, 1))
    await queue.wait(ns, Running=1, Gated=1)

    ungate = {"spec": {"schedulingGates": None}}
    for each in (client, world.api):
        assert "only Fleetshare removes the gate" in await refusal(each.patch(POD, "waits", ns, ungate))
        assert "use the nodeSelector kubernetes.io/hostname: node" in await refusal(
            each.create(pod(ns, "direct", 1, nodeName="node"))
        )
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": "waits"},
        "target": {"name": "node"},
    }
    assert "schedulingGates" in await refusal(world.api.post(POD, "waits", ns, "binding", binding))

    owned = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "x", "uid": "1"}]}
    behind = {
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": "2"},
            *owned["ownerReferences"],
        ]
    }
    for request in (
        client.create(pod(ns, "daemon", 1, metadata=owned)),
        client.create(pod(ns, "hidden", 1, metadata=behind)),
        client.create(pod(ns, "mirror", 1, metadata={"annotations": {MIRROR: "x"}}, nodeName="node")),
        client.patch(POD, "runs", ns, {"metadata": owned}),
    ):
        assert "may say that a pod belongs to a node" in await refusal(request)

    for change in (
        {"labels": {JOB_LABEL: "x"}},
        {"annotations": {MIN_PODS: "1"}},
        {"annotations": {RECLAIMABLE: "false"}},
    ):
        assert "fixed once a pod is released" in await refusal(
            client.patch(POD, "runs", ns, {"metadata": change})
        )
        await client.patch(POD, "waits", ns, {"metadata": change})
    await client.patch(POD, "runs", ns, {"metadata": {"labels": {"other": "x"}}})
    await client.patch(POD, "waits", ns, {"metadata": {"annotations": {"unread": "x"}}})
    await queue.finish(ns, "runs")
    await queue.wait(ns, Running=1, Succeeded=1)


async def test_a_bad_annotation_is_refused_with_its_cure(queue, user):
    ns, client = user
    await client.create(pod(ns, "fine", 2))
    for name, value, cure in (
        (MIN_PODS, "four", "give a count"),
        (MIN_PODS, "0", "give a count"),
        (RECLAIMABLE, "no", 'give "true" or "false"'),
    ):
        notes = {"annotations": {name: value}}
        for request in (
            client.create(pod(ns, "bad", metadata=notes)),
            client.patch(POD, "fine", ns, {"metadata": notes}),
        ):
            assert f"{name} is '{value}'; {cure}" in await refusal(request)


async def test_with_no_replica_only_pods_that_belong_to_a_node_start(world, queue):
    await world.node()
    a, other = await queue.tenant(), await world.namespace()
    await world.crash(world.replicas[0])
    assert "queue.fleetshare.dev" in await refusal(world.api.create(pod(a, "p")))
    await world.api.create(pod(other, "p"))
    await world.api.create(pod(a, "static", metadata={"annotations": {MIRROR: "x"}}, nodeName="node"))
    await queue.deployment(a, None, "greedy", DAEMON_SET)  # whose GPUs only the leader can allow
    await queue.deployment(a, None, "agent", DAEMON_SET, gpu=0)
    await queue.wait(a, "agent", Running=1)
    assert await queue.states(a) == {"Running": 2}


async def test_switching_and_deleting_leave_no_gate_and_no_stale_quota(world, queue):
    await world.node(gpu=4)
    made, adopted = await world.tenant(), await world.namespace()
    await world.quota(adopted, "own", ZEROS)
    await world.tenant(adopted)
    await world.wait_shares({made: 2, adopted: 2})
    as_quota = await world.hard(adopted, "own")

    async def to_queue(name):
        for ns in (made, adopted):
            await world.edit(ns, enforcement="Queue")
            await world.ready(ns)
        assert (await world.hard(made), await world.hard(adopted, "own")) == ("absent", {"services": "5"})
        for ns in (made, adopted):
            await queue.pods(ns, 2, name, nodeSelector={"zone": "moon"}, schedulingGates=[{"name": "other"}])
            await queue.wait(ns, name, Gated=2)

    await to_queue("first")
    for ns in (made, adopted):
        await world.edit(ns, enforcement="Quota")
        await queue.wait(ns, Pending=2)
        await world.ready(ns)
        assert "assured" not in await world.status(ns)
    assert (await world.hard(made))[f"requests.{GPU}"] == "2"
    assert await world.hard(adopted, "own") == as_quota

    await to_queue("second")
    for ns in (made, adopted):
        await world.api.delete(ALLOCATOR, "a", ns)
        await queue.wait(ns, Pending=4)
    await world.wait_hard(adopted, ZEROS, "own")
    assert all(each["spec"]["schedulingGates"] == [{"name": "other"}] for each in await world.api.items(POD))

    async def entries():
        return (await world.api.get(GATING, "fleetshare")).get("webhooks", []), True

    await eventually(entries, ([], True))


async def test_a_queue_tenants_quota_holds_only_its_storage(world, queue):
    await world.node()
    await world.edit("", "default", POLICY, capacity={"storage": "10Gi"})
    made, adopted = await queue.tenant(), await world.namespace()
    await world.quota(adopted, "own", ZEROS)
    await queue.tenant(adopted)
    await world.wait_hard(made, {"requests.storage": "5Gi"})
    await world.wait_hard(adopted, {"requests.storage": "5Gi", "services": "5"}, "own")
    await world.wait_shares({made: "5Gi"}, "storage")


async def test_another_quota_that_would_refuse_waiting_pods_is_named(world, queue):
    await world.node()
    a = await queue.tenant()
    await world.quota(a, "theirs", {f"requests.{GPU}": "2", "pods": "50"})
    assert f"ResourceQuota theirs bounds requests.{GPU}" in await world.ready(a, "QuotaRefusesWaitingPods")
    await world.api.patch(RESOURCE_QUOTA, "theirs", a, {"metadata": {"annotations": {quotas.ADOPT: "true"}}})
    assert "ResourceQuota theirs counts waiting pods too, and refuses those past pods." in await world.ready(
        a
    )
    assert await world.hard(a, "theirs") == {"pods": "50"}


async def test_hard_limits_hold_when_gates_come_off_outside_a_queue(world, queue):
    await world.node()
    a = await world.limit(GPU_QUOTA, {"requests.gpu": 2}, await queue.tenant())
    await world.limit(ALLOCATOR_QUOTA, {"pods": 3}, a)
    await queue.pods(a, 3)
    assert "pods, requested(1) + used(3) > limited(3)" in await refusal(world.api.create(pod(a, "fourth")))
    await queue.wait(a, Running=2, Gated=1)
    await world.api.delete(ALLOCATOR, "a", a)
    assert "requested(1) + used(2) > limited(2)" in await queue.told(a, "ReleaseFailed", "p-2")
    await queue.finish(a, "p-0")
    await queue.wait(a, Succeeded=1, Running=2)

    await world.api.create(pod(a, "sly", 1, schedulingGates=[{"name": GATE}]))
    assert "exceeded quota" in await refusal(
        world.api.patch(POD, "sly", a, {"spec": {"schedulingGates": None}})
    )
