"""A limit holds, whatever a user writes."""

import itertools

from fleetshare.admission.conditions import MOST_ITEMS
from fleetshare.cluster import DEVICES, EVICT_AT, EVICTING, MARKS, NARROWED, RELEASED, TERMS
from fleetshare.cluster.workloads import batch
from fleetshare.demo import rig
from fleetshare.kube.kinds import CRD, EVENT, JOB, POD
from tests.cluster.queued import Queued
from tests.cluster.test_races import burst
from tests.cluster.world import DAEMON_SET, GPU_QUOTA, GROUP, JOB_QUOTA, POLICY, World, pod, refusal
from tests.helpers import GPU, eventually


def odd_pods(ns):
    """Each asks for 8 GPUs. With each, the cause that its refusal must name."""

    def with_limits(name, limits):
        made = pod(ns, name, 8)
        made["spec"]["containers"][0]["resources"]["limits"] |= limits
        return made

    too_many, deep = "requested(8) + used(0) > limited(1)", {}
    for _ in range(900):
        deep = {"f:a": deep}
    manager = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    wordy = pod(ns, "wordy", 8)
    wordy["spec"]["containers"][0]["args"] = ["<" * 1_300_000]  # which the API server escapes
    domain = ".".join(["a" * 55] * 4)

    def with_zeros(name, count):
        zeros = {f"{domain}/{'b' * 55}{number}": "0" for number in range(count)}
        return pod(ns, name, initContainers=[container(8)], containers=[container(0, zeros)])

    return [
        (with_limits("digits", {"cpu": "1" * 300}), too_many),
        (with_limits("zeros", {GPU: "0" * 5000 + "8"}), too_many),
        (with_limits("wrapped", {GPU: "8e-4294967296"}), too_many),
        (pod(ns, "deep", 8, metadata={"managedFields": [manager | {"fieldsV1": deep}]}), too_many),
        (wordy, "too large to check"),
        (with_zeros("costly", MOST_ITEMS - 1), too_many),
        (with_zeros("too-costly", 3 * MOST_ITEMS), f"at most {MOST_ITEMS}"),
    ]


def container(gpu, limits=None):
    return {"name": f"c{gpu}", "image": "none", "resources": {"limits": limits or {GPU: gpu}}}


async def test_no_odd_pod_passes_a_limit_that_fails_open_and_none_leaves_the_count(world, queue, editor):
    await world.node(gpu=64)
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 1}, await queue.tenant(whenDown="Allow"))
    await world.edit(ns, enforcement="Observe")
    await world.ready(ns)
    client = await editor(ns)
    for manifest, cause in odd_pods(ns):
        assert cause in (await refusal(client.create(manifest)) or "admitted"), manifest["metadata"]["name"]

    earlier = await world.namespace()
    for manifest, _ in odd_pods(earlier):
        await world.api.create(manifest)
    status = {
        "conditions": [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": "0000-01-01T00:00:00Z"}
        ],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "-1"}}}],
    }
    await world.api.patch(POD, "digits", earlier, {"status": status}, "status")
    await world.limit(GPU_QUOTA, {"requests.gpu": 100}, earlier)
    await world.wait_used(earlier, GPU_QUOTA, {"requests.gpu": "56"})


async def test_a_groups_limit_holds_while_a_member_uses_more_than_its_share(world, queue):
    await world.node(gpu=16, labels={"nvidia.com/gpu.product": "H100"})
    await world.edit("", "default", POLICY, minRuntime="1h")  # or a Queue tenant's pods are taken back
    for name, key in (("g", GPU), ("of-model", f"{GPU}@h100")):
        await world.api.create(GROUP.new(name, spec={"limit": {key: 4}}))
        holder = await (queue.tenant() if name == "of-model" else world.tenant(guarantee={GPU: 4}))
        await world.ready(holder)
        await queue.pods(holder, 4)
        await queue.wait(holder, Running=4)
        await world.edit(holder, group=name, guarantee=None)
        sibling = await world.tenant(group=name)
        assert f"{name} hold so much of its limit ({key} 4)" in await world.ready(sibling, "WaitingForOthers")
        assert "exceeded quota" in await refusal(world.api.create(pod(sibling, "p", 1)))

        await queue.finish(holder, "p-0")

        async def is_admitted(sibling=sibling):
            return await refusal(world.api.create(pod(sibling, "p", 1))) is None

        await eventually(is_admitted)
        assert "exceeded quota" in await refusal(world.api.create(pod(sibling, "more", 1)))
        await queue.finish(holder, "p-1")
        await world.ready(sibling)
        await world.api.create(pod(sibling, "more", 1))
        for each in (holder, sibling):
            await world.api.request("DELETE", POD.path(each), {"gracePeriodSeconds": 0})


async def test_a_queues_limit_binds_daemon_sets_and_pods_outside_the_pool(world, queue):
    for number in range(6):
        await world.node(f"n{number}", labels={"pool": "in" if number < 5 else "out"})
    await world.edit("", "default", POLICY, nodeSelector={"pool": "in"})
    await world.api.create(GROUP.new("g", spec={"limit": {GPU: 5}}))
    own, other = await queue.tenant(limit={GPU: 2}, group="g"), await queue.tenant(group="g")
    await queue.deployment(own, None, "large", DAEMON_SET, gpu=4)
    await queue.deployment(own, None, "plain", DAEMON_SET, gpu=0)
    await queue.wait(own, "plain", Running=6)

    async def failure():
        events = await world.api.items(EVENT, own, fieldSelector="reason=FailedCreate")
        return next((each["message"] for each in events), None)

    assert "needs 4 GPUs, but the tenant's limit is 2 GPUs" in await eventually(failure)
    await queue.pods(own, 3, nodeSelector={"pool": "out"})
    await queue.wait(own, "p", Running=2, Gated=1)
    await queue.deployment(other, None, "small", DAEMON_SET)
    await queue.wait(other, Running=3)
    await queue.pods(other, 1)
    assert "the limit of QuotaGroup g" in await queue.told(other, "ReclaimBlocked")
    assert (await queue.states(own, "large"), await queue.states(other)) == ({}, {"Running": 3, "Gated": 1})

    async def reservations():
        return [(await world.status(each)).get("reservations") or None for each in (own, other)]

    await eventually(reservations, [None, None])


async def test_a_daemon_sets_pods_count_while_they_wait_behind_anothers_gate(world, queue):
    await world.node()
    ns = await queue.tenant(limit={GPU: 2})
    await queue.deployment(ns, None, "held", DAEMON_SET, gpu=2, schedulingGates=[{"name": "example.com/x"}])
    await queue.wait(ns, Pending=1)

    async def reservations():
        return (await world.status(ns)).get("reservations") or None, True

    await eventually(reservations, (None, True))
    await queue.deployment(ns, None, "more", DAEMON_SET)
    await queue.pods(ns, 1)
    assert "is 2 GPUs, with 2 in use" in await queue.told(ns, "LimitReached", "p-0")
    assert await queue.states(ns) == {"Pending": 1, "Gated": 1}


async def test_resizes_and_releases_race_for_a_queues_limit_on_two_replicas(world, balancer):
    queue = Queued(world)
    for _ in range(2):
        await balancer.add_replica()
    await world.node(cpu=100)
    ns = await queue.tenant(limit={"cpu": 30})
    await queue.pods(ns, 20, gpu=0, cpu="1")
    await queue.wait(ns, Running=20)

    def resize(number, cpu):
        spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
        path, merging = POD.path(ns, f"p-{number}", "resize"), "application/strategic-merge-patch+json"
        return world.api.request("PATCH", path, {"spec": spec}, None, merging)

    async def used():
        pods = [
            each["spec"] for each in await world.api.items(POD, ns) if "schedulingGates" not in each["spec"]
        ]
        return sum(int(each["containers"][0]["resources"]["requests"]["cpu"]) for each in pods)

    too_much = "it needs 11 CPUs, but the tenant's limit is 30 CPUs, with 20 in use"
    assert too_much in await refusal(resize(0, "12"))
    await resize(0, "2")
    both = ((resize(n, "2"), world.api.create(pod(ns, f"new-{n}", cpu="1"))) for n in range(1, 20))
    answers = await burst(itertools.chain.from_iterable(both))
    assert answers.keys() == {"ok", 403}
    await eventually(used, 30)
    await queue.stays_still()
    assert await used() == 30


async def test_no_mark_of_ours_can_be_forged(world, queue, editor):
    await world.node()
    ns = await queue.tenant()
    client, forged = await editor(ns), {EVICTING: "999999999999", NARROWED: "true", RELEASED: "x/1"}
    forged |= {TERMS: '{"notReclaimable": "so"}', EVICT_AT: "2020-01-01T00:00:00Z", DEVICES: '{"claims": {}}'}
    await queue.deployment(ns, 2, annotations=forged | {"own": "kept"})
    await queue.job(ns, 1)
    await queue.wait(ns, Running=3)
    name, notes = next(
        (each["metadata"]["name"], each["metadata"]["annotations"])
        for each in await world.api.items(POD, ns, labelSelector="app=d")
    )
    assert notes["own"] == "kept" and not notes.items() & forged.items()
    for mark in MARKS:
        change = {"metadata": {"annotations": {mark: forged[mark]}}}
        assert f"changes the annotation {mark}" in await refusal(client.patch(POD, name, ns, change))
    change = {"metadata": {"annotations": {RELEASED: None}}}
    assert RELEASED not in notes or RELEASED in await refusal(client.patch(POD, name, ns, change))
    change = {"metadata": {"annotations": {batch.SPARED: "12345678"}}}
    assert f"sets the annotation {batch.SPARED}" in await refusal(client.patch(JOB, "j", ns, change))
    await client.patch(JOB, "j", ns, {"metadata": {"annotations": {"own": "x"}}})
    assert await queue.evictions() == 0


async def test_limits_hold_without_a_crd_that_nobody_uses(own_plane):
    world = World(own_plane, await rig.install(own_plane))
    replica = world.start()
    ns = await world.limit(GPU_QUOTA, {"requests.gpu": 2})
    await world.api.delete(CRD, f"{JOB_QUOTA.plural}.fleetshare.dev")
    await replica.logged("cannot watch; will retry", kind=JOB_QUOTA.kind)
    await world.api.create(pod(ns, "first", 1))
    await world.crash(replica)
    await world.start().logged("registered the webhook")

    async def is_admitted():
        return await refusal(world.api.create(pod(ns, "second", 1))) is None

    await eventually(is_admitted)
    assert "requested(1) + used(2) > limited(2)" in await refusal(world.api.create(pod(ns, "third", 1)))
