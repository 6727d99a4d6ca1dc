"""Lent GPUs come back whatever their borrower does, and room that only looks idle is not lent."""

import json
import time

import pytest
import yaml

from fleetshare.cluster import EVICT_AT, TERMS
from fleetshare.cluster.workloads import kubeflow
from fleetshare.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, EVENT, JOB, POD, seconds
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.test_allowances import SURGING, roll, rolled
from tests.cluster.test_explain import explain
from tests.cluster.world import DAEMON_SET, POLICY, STATEFUL_SET
from tests.helpers import GPU, ROOT, eventually, fleetshare

YEAR = 365 * 86400


async def policy(world, **spec):
    await world.edit("", "default", POLICY, **spec)


async def annotated(world, namespace, mark):
    pods = [each["metadata"] for each in await world.api.items(POD, namespace)]
    return {each["name"]: each["annotations"][mark] for each in pods if mark in each.get("annotations", {})}


async def restart(world):
    await world.crash(world.replicas[-1])
    await world.start().logged("leading")


async def test_a_large_gang_goes_after_reclaim_within_and_explain_says_when(world, queue):
    await world.node()
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(a, 8, gang=True)
    await queue.wait(a, Running=8)
    await queue.pods(b, 3)
    assert "None is reclaimed for it for another 6" in await queue.told(b, "ReclaimBlocked")

    async def owed_since():
        return seconds((await world.status(b)).get("owedSince"))

    since = await eventually(owed_since)
    answer = await explain(world.plane.kubeconfig, "pod/p-0", "-n", b)
    assert answer["pod"]["releasedAfter"] == pytest.approx(since + 3600 - time.time(), abs=5)
    await restart(world)
    assert await owed_since() == since
    await policy(world, reclaimWithin=f"{time.time() - since + 1:.0f}s")
    await queue.wait(b, Running=3)
    await eventually(owed_since, 0)


async def test_with_patient_a_job_waits_for_work_to_end_and_the_checkpointing_example_runs(world, queue):
    await world.node(gpu=1)
    await world.kubectl("apply", "-f", ROOT / "examples/patient.yaml")
    a, b = await queue.tenant(weight=0), await queue.tenant()
    job = yaml.safe_load((ROOT / "examples/checkpoint.yaml").read_text())
    job["metadata"]["namespace"] = a
    job["spec"]["template"]["spec"]["volumes"][0] = {
        "name": "work",
        "emptyDir": {},
    }  # the sandbox has no storage
    await world.api.create(job)
    await queue.wait(a, Running=1)
    await world.lease_renewals(4)  # so that it has done some work
    await queue.pods(b, 1)
    assert "with `reclaim: Patient`" in await queue.told(b, "ReclaimBlocked")
    await queue.wait(b, Running=1)


async def test_keep_is_never_lent_and_more_than_the_guarantee_is_refused(world, queue):
    await world.node()
    await policy(world, minRuntime="1h")
    serving, batch = await queue.tenant(guarantee={GPU: 4}, keep={GPU: 4}), await queue.tenant()
    await queue.deployment(serving, 2)
    await queue.deployment(batch, 8)
    await queue.wait(batch, Running=4, Gated=4)
    assert "`keep` of 4 GPUs" in (await explain(world.plane.kubeconfig, f"tenant/{serving}"))["text"]
    await world.edit(serving, "d", DEPLOYMENT, replicas=4)
    await queue.wait(serving, Running=4)
    assert await queue.evictions() == 0
    await world.edit(serving, keep={GPU: 5})
    await world.ready(serving, "KeepAboveGuarantee")
    await world.ready(await world.tenant(guarantee={GPU: 1}, keep={GPU: 1}), "NotSupported")


async def test_no_borrower_has_more_than_max_grace_period_to_stop(world, queue):
    await world.node(gpu=2)
    await policy(world, maxGracePeriod="10m")
    a, b = await queue.tenant(weight=0), await queue.tenant()
    await queue.pods(a, 1, "evicted", annotations={UNATTENDED: ""}, terminationGracePeriodSeconds=YEAR)
    await queue.pods(a, 1, "deleted", annotations={UNATTENDED: ""})
    await queue.placed(a, node=2)

    async def graces():
        pods = [each["metadata"] for each in await world.api.items(POD, a)]
        return {each["name"]: each.get("deletionGracePeriodSeconds") for each in pods}

    await world.api.delete(POD, "deleted-0", a, {"gracePeriodSeconds": YEAR})
    await queue.stays_still()
    assert await graces() == {"deleted-0": YEAR, "evicted-0": None}
    await policy(world, reclaimAfter="1h")
    await queue.pods(b, 1, "first")
    assert (await explain(world.plane.kubeconfig, "pod/first-0", "-n", b))["pod"]["releasedAfter"] > 3000
    await policy(world, reclaimAfter="0")
    await eventually(graces, {"deleted-0": 600, "evicted-0": None})
    await queue.pods(b, 1, "second")
    await eventually(graces, {"deleted-0": 600, "evicted-0": 600})
    await world.api.request("DELETE", POD.path(a), {"gracePeriodSeconds": 0})
    await queue.wait(b, Running=2)


async def test_nothing_that_changes_after_release_protects_a_borrowed_pod(world, queue, editor):
    await world.node()
    await policy(world, notReclaimable=[{"matchLabels": {"kind": "notebook"}}])
    a, b = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    client = await editor(a)
    await queue.pods(a, 4)
    await queue.job(a, 2, "timed")
    await queue.job(a, 1, "orphaned")
    await queue.pods(a, 1, "agent")
    await queue.wait(a, Running=8)
    assert json.loads((await annotated(world, a, TERMS))["p-0"]) == {"job": "job p"}

    fragile = {"activeDeadlineSeconds": 600}
    owner = await client.patch(JOB, "timed", a, {"spec": fragile})
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "timed", "uid": owner["metadata"]["uid"]}
    changes = [
        {"labels": {kubeflow.OPERATOR: "tfjob-controller", kubeflow.JOB_NAME: "j"}},
        {"labels": {"kind": "notebook"}},
        {"ownerReferences": [owner]},
        {"labels": {"ray.io/cluster": "r", "ray.io/node-type": "head"}},
    ]
    for number, metadata in enumerate(changes):
        await client.patch(POD, f"p-{number}", a, {"metadata": metadata})
    await client.delete(JOB, "orphaned", a, {"propagationPolicy": "Orphan"})
    await queue.deployment(a, None, "agent", DAEMON_SET, extra={"updateStrategy": {"type": "OnDelete"}})

    async def is_adopted():
        return (await world.api.get(POD, "agent-0", a))["metadata"].get("ownerReferences")

    await eventually(is_adopted)
    await restart(world)
    await queue.job(b, 8)
    await queue.wait(b, Running=8)


async def test_full_annotations_protect_neither_a_gang_nor_a_job(world, queue, editor):
    await world.node(gpu=3)
    a, b = await queue.tenant(), await queue.tenant(guarantee={GPU: 3})
    client = await editor(a)
    await queue.pods(a, 2, gang=True)
    await queue.job(a, 1)
    await queue.wait(a, Running=3)
    for kind, name in ((POD, "p-0"), (POD, "p-1"), (JOB, "j")):
        notes = (await client.get(kind, name, a))["metadata"].get("annotations", {})
        left = 256 * 1024 - sum(len(key) + len(text) for key, text in notes.items()) - len("pad")
        await client.patch(kind, name, a, {"metadata": {"annotations": {"pad": "x" * left}}})
    await queue.job(b, 3)
    await queue.wait(b, Running=3)
    assert (await world.api.get(JOB, "j", a))["spec"]["backoffLimit"] == 1


async def test_a_daemon_set_gets_no_gpus_past_assured(world, queue):
    for number in range(4):
        await world.node(f"n{number}")
    a, _ = await queue.tenant(), await queue.tenant()
    await queue.deployment(a, None, "greedy", DAEMON_SET, gpu=8)

    async def failure():
        events = await world.api.items(EVENT, a, fieldSelector="reason=FailedCreate")
        return next((each["message"] for each in events), None)

    assert "pods that cannot be reclaimed is 16 GPUs" in await eventually(failure)
    await queue.wait(a, Running=2)


async def test_pods_that_a_budget_would_never_let_go_do_not_borrow_and_a_late_one_is_named(world, queue):
    await world.node(gpu=12)
    early, late, _ = await queue.tenant(), await queue.tenant(), await queue.tenant()
    budget = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "d"}}}
    await world.api.create(DISRUPTION_BUDGET.new("none", early, spec=budget))
    await queue.deployment(early, 6)
    await queue.wait(early, Running=4, Gated=2)
    assert f"PodDisruptionBudget {early}/none would never let it go" in await queue.told(
        early, "LimitReached"
    )

    await queue.deployment(late, 6)
    await queue.wait(late, Running=6)
    await world.api.create(DISRUPTION_BUDGET.new("none", late, spec=budget))

    async def is_reported():
        line = f'fleetshare_tenant_protected{{namespace="{late}",resource="{GPU}"}} 2.0'
        return line in (await world.replicas[-1].http("/metrics"))[1]

    await eventually(is_reported)
    await queue.pods(late, 1)
    assert "while disruption budgets keep what it has borrowed" in await queue.told(late, "LimitReached")
    said = (await world.faults())["lending"]["message"]
    assert f"{late} has borrowed 2 GPUs" in said and f"{late}/none" in said
    await world.api.delete(DISRUPTION_BUDGET, "none", late)
    await queue.wait(late, Running=7)


async def test_a_notice_is_given_withdrawn_and_kept_by_a_new_leader(world, queue):
    await world.node(gpu=2)
    await policy(world, evictionNotice="5m")
    a, b = await queue.tenant(), await queue.tenant()
    await queue.pods(a, 2)
    await queue.wait(a, Running=2)
    await queue.pods(b, 1, "first")
    assert f"It will be evicted in 5 min, for {b}" in await queue.told(a, "EvictionNotice", "p-1")
    assert seconds((await annotated(world, a, EVICT_AT))["p-1"]) == pytest.approx(time.time() + 300, abs=10)
    await world.api.delete(POD, "first-0", b)
    await queue.told(a, "EvictionWithdrawn", "p-1")
    assert await annotated(world, a, EVICT_AT) == {}

    await policy(world, evictionNotice="12s")
    await queue.pods(b, 1, "second")
    told = await eventually(lambda: annotated(world, a, EVICT_AT))
    await policy(world, evictionNotice="1h")
    await restart(world)
    await queue.wait(b, Running=1)
    assert time.time() >= seconds(told["p-1"])
    assert [each["metadata"]["name"] for each in await world.api.items(POD, a)] == ["p-0"]


async def test_each_gpu_of_a_stateful_set_passes_to_its_successor(world, queue):
    await world.node()
    await policy(world, reclaimAfter="30s", minRuntime="5m")
    web, batch = await queue.tenant(guarantee={GPU: 3}), await queue.tenant()
    await queue.deployment(web, 3, kind=STATEFUL_SET)
    await queue.wait(web, Running=3)
    await queue.pods(batch, 8)
    await queue.wait(batch, Running=5, Gated=3)
    await world.edit(web, "d", STATEFUL_SET, template={"metadata": {"labels": {"version": "2"}}})
    await rolled(queue, web, 3)
    assert (await queue.states(batch), await queue.evictions()) == ({"Running": 5, "Gated": 3}, 0)


async def test_one_gpu_carries_a_whole_rolling_update_and_until_then_the_cures_are_named(world, queue):
    await world.node()
    await policy(world, reclaimAfter="30s", minRuntime="5m")
    web, batch = await queue.tenant(weight=3), await queue.tenant(weight=5)
    await queue.deployment(web, 3, extra=SURGING)
    await queue.wait(web, Running=3)
    await queue.pods(batch, 12)
    await queue.wait(batch, Running=5, Gated=7)
    await roll(queue, web)
    said = (await fleetshare("doctor", "--kubeconfig", world.plane.kubeconfig)).stdout
    for text in (await queue.told(web, "NoRoom"), said):
        assert "`maxUnavailable: 1`" in text and "`keep`" in text
    await queue.finish(batch, "p-0")
    await rolled(queue, web, 3)
    assert await queue.evictions() == 0
