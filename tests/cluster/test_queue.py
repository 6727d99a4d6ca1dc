"""Who runs and who waits."""

import asyncio
import json

import pytest

from fleetshare.cluster import GATE, RECLAIMABLE
from fleetshare.kube.kinds import DEPLOYMENT, EVENT, JOB, NODE, POD, Kind
from tests.cluster.queued import about
from tests.cluster.world import GPU_QUOTA, GROUP, JOB_QUOTA, POLICY, STATEFUL_SET, pod, refusal
from tests.helpers import GPU, eventually, fleetshare

PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")


async def test_idle_gpus_are_lent_taken_back_and_lent_again(world, queue):
    await world.node()
    await world.api.create(GROUP.new("all", spec={}))
    a, b = await queue.tenant(group="all"), await queue.tenant(weight=3, group="all")
    await queue.deployment(a, 12)
    await queue.wait(a, Running=8, Gated=4)
    assert await world.hard(a) == "absent"
    assert await queue.told(a, "NoRoom") == (
        f"All 8 GPUs are in use. {a} is at its share, 8 of 8 GPUs, all held by Deployment d. "
        f"This job is next in {a}."
    )

    await queue.deployment(b, 12)
    await queue.wait(b, Running=6, Gated=6)
    await queue.wait(a, Running=2, Gated=10)
    await queue.stays_still()
    victims = await world.events(a, "Reclaimed")
    assert len(victims) == await queue.evictions() == 6
    assert all(message.startswith(f"Evicted for {b}, ") for message in victims.values())

    async def figures(namespace, name="a", kind=None):
        status = await (world.status(namespace, name, kind) if kind else world.status(namespace))
        return [status[field].get(GPU) for field in ("share", "used", "waiting")]

    await eventually(lambda: figures(a), ["2", "2", "10"])
    await eventually(lambda: figures("", "all", GROUP), ["8", "8", "16"])
    written = [each for each in world.writes() if each not in ("leases", "events")]
    await world.lease_renewals(2)
    assert [each for each in world.writes() if each not in ("leases", "events")] == written
    shown = (await fleetshare("status", "--kubeconfig", world.plane.kubeconfig)).stdout
    assert [GPU, "10", "2", "2", "2"] in [line.split()[:5] for line in shown.splitlines()]

    await world.api.delete(DEPLOYMENT, "d", b)
    await queue.wait(a, Running=8, Gated=4)


async def test_two_gangs_under_a_hard_limit_run_one_after_the_other(world, queue):
    await world.node(gpu=16)
    a = await world.limit(GPU_QUOTA, {"requests.gpu": 8}, await queue.tenant())
    await asyncio.gather(queue.pods(a, 6, "x", gang=True), queue.pods(a, 6, "y", gang=True))
    await queue.wait(a, Running=6, Gated=6)
    first, second = "xy" if await queue.states(a, "x") == {"Running": 6} else "yx"
    assert await queue.states(a, second) == {"Gated": 6}
    assert await queue.told(a, "LimitReached") == (
        "Its gang of 6 pods needs 6 GPUs, but the limit of GPUQuota l is 8 GPUs, with 6 in use. "
        f"This job is next in {a}."
    )
    await world.wait_used(a, GPU_QUOTA, {"requests.gpu": "6"})
    assert "requested(9) + used(0) > limited(8)" in await refusal(world.api.create(pod(a, "huge", 9)))
    await queue.finish(a, *(f"{first}-{number}" for number in range(6)))
    await queue.wait(a, second, Running=6)


async def test_what_can_never_run_says_so_blocks_nothing_and_moves_no_share(world, queue):
    await world.node("n1", gpu=4)
    await world.node("n2", gpu=4)
    await world.node("tainted", gpu=0, labels={"kind": "special"})
    await world.api.patch(NODE, "tainted", "", {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}})
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(b, 1, "large", gpu=5)
    await queue.pods(b, 1, "lost", nodeSelector={"zone": "moon"})
    await queue.pods(b, 1, "intolerant", gpu=0, nodeSelector={"kind": "special"})
    await queue.pods(
        b, 1, "tolerant", gpu=0, nodeSelector={"kind": "special"}, tolerations=[{"operator": "Exists"}]
    )
    await queue.pods(a, 12)
    await queue.wait(a, Running=8, Gated=4)
    assert "no node that it can use has more than 4. So it cannot run" in await queue.told(
        b, "CannotFit", "large-0"
    )
    for name in ("lost-0", "intolerant-0"):
        assert "fit none of the 3 open nodes" in await queue.told(b, "CannotFit", name)
    await queue.wait(b, "tolerant", Running=1)
    await world.wait_shares({a: 8, b: 0})
    assert await queue.evictions() == 0

    await world.node("moon", gpu=6, labels={"zone": "moon"})
    await queue.wait(b, Running=3, Gated=1)


@pytest.mark.parametrize(
    ("terms", "expected"), [({"weight": 3}, (2, 6)), ({"request": {"unit": {GPU: 1}, "count": 1}}, (7, 1))]
)
async def test_a_job_quota_sets_its_jobs_part(world, queue, terms, expected):
    await world.node("small", gpu=0)
    a = await queue.tenant()
    await world.limit(
        JOB_QUOTA,
        {},
        a,
        selector={"matchLabels": {"app": "new"}},
    )
    await queue.pods(a, 8, "old")
    await queue.deployment(a, 8, "new", STATEFUL_SET, {"podManagementPolicy": "Parallel"})
    await queue.wait(a, Gated=16)
    await world.edit(a, "l", JOB_QUOTA, **terms)
    await world.node()
    await queue.wait(a, Running=8, Gated=8)
    assert tuple([(await queue.states(a, app)).get("Running", 0) for app in ("old", "new")]) == expected

    async def waiting():
        return (await world.status(a, "l", JOB_QUOTA))["waiting"].get(GPU, "0")

    await world.ready(a, name="l", kind=JOB_QUOTA)
    await eventually(waiting, str(8 - expected[1]))


async def test_a_gang_waits_for_its_quorum_and_a_replacement_does_not(world, queue):
    await world.node()
    a = await world.limit(
        JOB_QUOTA, {}, await queue.tenant(), selector={"matchLabels": {"app": "d"}}, minPods=4
    )
    await queue.deployment(a, 3)
    assert await queue.told(a, "GangIncomplete") == "Its gang needs 4 pods, and has 3 that are ready."
    await world.api.patch(DEPLOYMENT, "d", a, {"spec": {"replicas": 4}})
    await queue.wait(a, Running=4)
    await world.api.delete(POD, name := (await world.api.items(POD, a))[0]["metadata"]["name"], a)

    async def is_gone():
        return await world.api.find(POD, name, a) is None

    await eventually(is_gone)
    await queue.wait(a, Running=4)


async def test_a_job_whose_last_pods_are_fewer_than_its_gang_completes(world, queue):
    await world.node()
    a = await queue.tenant()
    await queue.job(a, 4, gang=True, seconds=0.1, extra={"completions": 6})

    async def succeeded():
        return (await world.api.get(JOB, "j", a))["status"].get("succeeded")

    await eventually(succeeded, 6)


async def test_a_gang_that_a_crash_left_half_released_is_completed_first(world, queue):
    await world.node("small", gpu=0)
    a, b = await queue.tenant(), await queue.tenant(weight=100)
    await queue.pods(b, 8)
    await queue.pods(a, 6, gang=True)
    await world.crash(world.replicas[0])
    await world.node()
    for name in ("p-0", "p-1"):  # as far as the old leader got
        ungate = ("patch", "pod", name, "-n", a, "--type=merge", "-p", '{"spec": {"schedulingGates": null}}')
        await world.kubectl("--kubeconfig", world.controller_kubeconfig, *ungate)
    await world.edit("", "default", POLICY, reclaim="Never")
    world.start()
    await queue.wait(a, Running=6)
    await queue.wait(b, Running=2, Gated=6)


async def test_another_controllers_gate_stays_and_its_pod_holds_nothing(world, queue):
    await world.node()
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(a, 1, gpu=8, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    assert "kueue.x-k8s.io/admission" in await queue.told(a, "OtherGate")
    await queue.pods(b, 1, gpu=8)
    await queue.wait(b, Running=1)
    await queue.finish(b, "p-0")
    gates = (await world.api.get(POD, "p-0", a))["spec"]["schedulingGates"]
    assert gates == [{"name": "kueue.x-k8s.io/admission"}, {"name": GATE}]
    await world.api.patch(POD, "p-0", a, {"spec": {"schedulingGates": [{"name": GATE}]}})
    await queue.wait(a, Running=1)


async def test_pods_that_cannot_be_reclaimed_never_borrow(world, queue):
    await world.node()
    a, _ = await queue.tenant(), await queue.tenant()

    async def assured():
        return (await world.status(a))["assured"].get(GPU)

    await eventually(assured, "4")
    await queue.pods(a, 5, annotations={RECLAIMABLE: "false"})
    await queue.wait(a, Running=4, Gated=1)
    assert "pods that cannot be reclaimed" in await queue.told(a, "LimitReached")
    large = pod(a, "large", 5, metadata={"annotations": {RECLAIMABLE: "false"}})
    done = await world.kubectl("create", "-f", "-", stdin=json.dumps(large).encode())
    assert f"needs more than its tenant is assured of ({GPU} 4)" in done.stderr


async def test_a_rollout_can_replace_a_pod_that_no_node_takes(world, queue):
    await world.node()
    a = await queue.tenant()
    await queue.deployment(a, 2, affinity=about("podAffinity", "typo"))

    async def is_turned_down():
        return await world.api.items(EVENT, a, fieldSelector="reason=FailedScheduling")

    await eventually(is_turned_down)
    await world.api.patch(DEPLOYMENT, "d", a, {"spec": {"template": {"spec": {"affinity": None}}}})
    await queue.wait(a, Running=2)


async def test_the_gangs_of_two_jobs_under_one_job_quota_do_not_mix(world, queue):
    await world.node(gpu=16)
    a = await world.limit(JOB_QUOTA, {f"requests.{GPU}": 8}, await queue.tenant(), selector={})
    await asyncio.gather(queue.job(a, 6, "x", gang=True), queue.job(a, 6, "y", gang=True))
    await queue.wait(a, Running=6, Gated=6)
    assert await queue.states(a, "x") in ({"Running": 6}, {"Gated": 6})


async def test_pods_that_ask_for_nothing_or_for_absurd_amounts_stop_no_one(world, queue):
    await world.node(gpu=1)
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(a, 1, "absurd", cpu="1e400")
    await queue.pods(a, 1, "plain", containers=[{"name": "main", "image": "none"}])
    await queue.pods(a, 2, "zero", cpu="0", resources={"requests": {"cpu": "0"}})
    await queue.pods(b, 2, cpu="0", resources={"requests": {"cpu": "0"}})
    await queue.told(a, "CannotFit", "absurd-0")
    await queue.wait(a, Running=2, Gated=2)
    await queue.finish(a, "zero-0")
    await queue.wait(b, Running=1, Gated=1)
