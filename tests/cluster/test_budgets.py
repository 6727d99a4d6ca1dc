"""Budgets, and shares that remember."""

import json
import time

from fleetshare.cluster import SYSTEM_NAMESPACE
from fleetshare.cluster.ledger.parts import KIND
from fleetshare.install.rights import ROLE
from fleetshare.kube.kinds import DEPLOYMENT, JOB, POD
from tests import monitoring
from tests.cluster.queued import Queued
from tests.cluster.test_ledger import record
from tests.cluster.world import GROUP, POLICY, pod, refusal
from tests.helpers import EXAMPLES, GPU, eventually, fleetshare


async def say(world, *arguments):
    return (await fleetshare(*arguments, "--kubeconfig", world.plane.kubeconfig)).stdout


async def spent_before(world, namespace, hours, groups="", **more):
    now = int(time.time())
    await world.api.create(
        record(now - 9, now - 8, [[[namespace, "", GPU, groups, "", "USD"], hours * 3600, 0]], **more)
    )


async def test_a_spent_budget_stops_new_jobs_and_ends_none(world):
    await world.node()
    await spent_before(world, lab := await world.namespace(), 85)
    world.start()
    queue = Queued(world)
    await queue.tenant(lab, budget={"gpuHours": {GPU: 100}, "whenSpent": "Stop"})
    assert "85% of its budget of 100 GPU-hours" in await queue.told(lab, "BudgetLow")
    await world.edit(lab, budget={"gpuHours": {GPU: "85.004"}})
    await queue.deployment(lab, 4)
    await queue.wait(lab, Running=4)
    await queue.told(lab, "BudgetSpent", "a")
    await queue.pods(lab, 1, "new")
    assert "is renewed at" in await queue.told(lab, "BudgetSpent", "new-0")

    lost = next(each for each in await world.api.items(POD, lab) if each["spec"].get("nodeName"))
    await world.api.delete(POD, lost["metadata"]["name"], lab)
    await eventually(lambda: is_gone(world, lost))
    await queue.wait(lab, Running=4, Gated=1)
    samples = await monitoring.scrape(world.replicas[-1])
    assert monitoring.value(samples, "budget_spent_gpu_hours", name=lab) >= 85.004
    assert "85.004" in await say(world, "status") and "its budget" in await say(world, "explain", "-n", lab)

    await world.crash(world.replicas[-1])
    world.start()
    await world.replicas[-1].logged("registered the webhook")
    await eventually(lambda: is_created(world, pod(lab, "probe", 0)))
    await queue.wait(lab, Running=5, Gated=1)
    await world.edit(lab, budget={"gpuHours": {GPU: 86}})
    await queue.wait(lab, Running=6)
    assert not await queue.evictions()


async def test_under_stop_a_job_is_updated_and_keeps_its_room_but_cannot_grow(world, queue):
    await world.node(gpu=12)
    lab, other = (
        await queue.tenant(budget={"gpuHours": {GPU: 1000}, "whenSpent": "Stop"}),
        await queue.tenant(),
    )
    await queue.deployment(lab, 2, gpu=2)
    await queue.job(lab, 1, "train")
    await queue.wait(lab, Running=3)
    await world.edit(lab, budget={"gpuHours": {GPU: 0}})
    await queue.told(lab, "BudgetSpent", "a")

    await world.api.delete(JOB, "train", lab, {"propagationPolicy": "Background"})
    await queue.wait(lab, "train")
    await queue.job(lab, 1, "train")
    await world.edit(lab, "d", DEPLOYMENT, template={"metadata": {"labels": {"v": "2"}}})

    async def revisions():
        return [
            each["metadata"]["labels"].get("v")
            for each in await world.api.items(POD, lab, labelSelector="app=d")
        ]

    await eventually(revisions, ["2", "2"])
    await world.edit(lab, "d", DEPLOYMENT, replicas=4)
    await queue.deployment(other, 12)
    await queue.wait(other, Running=8, Gated=4)
    await queue.wait(lab, Running=2, Gated=3)
    assert not await queue.evictions()


async def test_a_budget_stays_spent_while_the_ledger_cannot_be_read(world):
    await world.node()
    await spent_before(world, lab := await world.namespace(), 200)
    first, queue = world.start(), Queued(world)
    await queue.tenant(lab, budget={"gpuHours": {GPU: 100}, "whenSpent": "Stop"})
    await queue.told(lab, "BudgetSpent", "a")
    await queue.pods(lab, 2)
    await world.crash(first)
    role = await world.api.get(ROLE, "fleetshare", SYSTEM_NAMESPACE)
    rules = [each for each in role["rules"] if KIND.plural not in each["resources"]]
    await world.api.patch(ROLE, "fleetshare", SYSTEM_NAMESPACE, {"rules": rules})
    try:
        await world.start().logged("cannot keep the ledger")
        await eventually(lambda: is_created(world, pod(lab, "probe", 0)))
        await queue.wait(lab, Running=1, Gated=2)
    finally:
        await world.api.patch(ROLE, "fleetshare", SYSTEM_NAMESPACE, {"rules": role["rules"]})


async def is_created(world, manifest):
    return await refusal(world.api.create(manifest)) is None


async def is_gone(world, found):
    return not await world.api.find(POD, found["metadata"]["name"], found["metadata"]["namespace"])


async def test_a_groups_spent_budget_leaves_what_is_idle_and_stops_a_quota_tenant(world):
    await world.node(gpu=12)
    await world.api.create(
        POLICY.new("default", spec={"resources": [GPU], "reclaimAfter": "0", "minRuntime": "0"})
    )
    await world.api.create(GROUP.new("poor", spec={"budget": {"gpuHours": {GPU: 10}}}))
    await spent_before(world, "has-left", 10, "poor")
    world.start()
    queue = Queued(world)
    lab, rich = await queue.tenant(group="poor"), await queue.tenant()
    await world.ready(quota := await world.tenant(group="poor", limit={GPU: 2}))
    trial = POD.path(quota), pod(quota, "p", 1), {"dryRun": "All"}
    refused = await eventually(lambda: refusal(world.api.request("POST", *trial)))
    assert "QuotaGroup poor has spent its budget" in refused
    await world.api.create(pod(quota, "without", 0))
    spent_by = time.time()

    async def is_a_later_second():
        """A pod that is bound in the same one counts as having run before."""
        return int(time.time()) > spent_by

    await eventually(is_a_later_second)
    await queue.deployment(lab, 10)
    await queue.wait(lab, Running=10)
    await queue.deployment(rich, 10)
    await queue.wait(rich, Running=10)
    assert "QuotaGroup poor has spent" in await queue.told(lab, "BudgetSpent")


async def test_past_use_tilts_the_shares_of_each_leader_alike_and_evicts_nothing(world):
    await world.node(gpu=16)
    spec = {"resources": [GPU], "reclaimAfter": "0", "minRuntime": "0", "usageHalfLife": "7d"}
    await world.api.create(POLICY.new("default", spec=spec))
    a, now = await world.namespace(), time.time()
    await spent_before(
        world, a, 0, memory={"averages": {"at": now - 8, "past": {a: {"": 16}}, "until": now - 8}}
    )
    world.start()
    queue = Queued(world)
    _, b = await queue.tenant(a), await queue.tenant()
    await queue.pods(a, 16)
    await queue.wait(a, Running=16)
    await queue.pods(b, 16)
    await queue.wait(b, Running=8, Gated=8)
    shown = json.loads(await say(world, "explain", f"tenant/{b}", "-o", "json"))
    assert (
        "its weight counts 2.00 times" in " ".join(shown["sentences"])
        and int(shown["share"]["share"][GPU]) >= 10
    )

    await world.crash(world.replicas[-1])
    await world.start().logged("leading")
    running = [
        x["metadata"]["name"]
        for x in await world.api.items(POD, a)
        if not x["metadata"].get("deletionTimestamp")
    ]
    await eventually(lambda: is_created(world, pod(a, "more", 1)))
    await queue.finish(a, *running[:2])
    await queue.wait(b, Running=10, Gated=6)
    await world.wait_shares({b: shown["share"]["share"][GPU]})
    assert await queue.evictions() == 0


async def test_the_example_is_in_force(world):
    await world.node(labels={f"{GPU}.product": "NVIDIA-H100-80GB-HBM3"})
    lab, text = await world.namespace(), (EXAMPLES / "budgets.yaml").read_text()
    await world.kubectl(
        "apply", "-f", "-", stdin=text.replace("namespace: vision", f"namespace: {lab}").encode()
    )
    world.start()
    await world.ready(lab, name="vision")

    async def shown():
        return (await world.status(lab, "vision")).get("budget", {}).get("spent")

    await eventually(shown, {GPU: "0"})
