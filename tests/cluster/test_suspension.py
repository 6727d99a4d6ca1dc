"""Batch Jobs that wait and go by suspension, with the real Job controller."""

import asyncio
import json
import time

import pytest

from fleetshare.cluster import ADOPT, GATE, SUSPENDED, USER
from fleetshare.kube.kinds import (
    CONFIG_MAP,
    DISRUPTION_BUDGET,
    JOB,
    NODE,
    POD,
    PRIORITY_CLASS,
    Kind,
    controlled_by,
    seconds,
)
from fleetshare.sandbox.nodes import UNATTENDED
from tests.cluster.queued import template
from tests.cluster.test_users import wait_line
from tests.cluster.world import JOB_QUOTA, POLICY, pod
from tests.helpers import GPU, eventually, fleetshare
from tests.operators.stories import becomes

CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
IGNORING = {
    "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
}


async def explain(world, namespace, name="j", kubeconfig=None):
    flags = "-n", namespace, "--kubeconfig", kubeconfig or world.plane.kubeconfig, "-o", "json"
    return " ".join(json.loads((await fleetshare("explain", f"job/{name}", *flags)).stdout)["sentences"])


async def full(queue, gpu=8):
    """A node, and a tenant whose pod fills that and is never evicted."""
    await queue.world.node(gpu=gpu)
    await queue.pods(other := await queue.tenant(guarantee={GPU: gpu}), 1, gpu=gpu)
    await queue.wait(other, Running=1)
    return other


async def test_an_evicted_gang_is_back_with_its_room_and_before_younger_jobs(world, queue):
    await world.node()
    own, other = await queue.tenant(jobOrder="FIFO"), await queue.tenant()
    await queue.job(own, 8, gang=True)
    await queue.wait(own, Running=8)
    await queue.pods(other, 1, gpu=4)
    await queue.wait(other, Running=1)
    assert "The job is suspended until it has room again" in await queue.told(own, "Reclaimed", "j")
    await queue.pods(own, 1, "younger", gpu=8)
    await queue.wait(own, Gated=1)

    async def waiting():
        return (await world.status(own))["waiting"].get(GPU)

    await eventually(waiting, "16")
    assert "since it was evicted" in await explain(world, own)
    await queue.finish(other, "p-0")
    await queue.wait(own, seconds=9, Running=8, Gated=1)  # Kubernetes' first back-off is 10 s
    job = await world.api.get(JOB, "j", own)
    assert (job["spec"]["backoffLimit"], job["status"].get("failed")) == (0, None)
    assert list(job["metadata"]["annotations"]) == [USER]


async def test_a_job_with_a_deadline_borrows_and_only_its_running_time_counts(world, queue):
    await world.node()
    own, other, _ = [await queue.tenant() for _ in range(3)]
    await queue.job(own, 1, gpu=4, extra={"activeDeadlineSeconds": 8})
    await queue.wait(own, Running=1)
    started = seconds((await world.api.get(JOB, "j", own))["status"]["startTime"])
    await world.edit(other, guarantee={GPU: 8})
    await queue.pods(other, 1, gpu=8)
    await queue.wait(other, Running=1)
    await queue.job(own, 1, "late", gpu=4, extra={"activeDeadlineSeconds": 8})
    assert "does not count against its deadline" in await queue.told(own, "SuspendedToWait", "late")
    created = time.time()
    await queue.wait(own)
    await eventually(lambda: asyncio.sleep(0, time.time() > max(started, created) + 9))
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=2)
    await becomes(
        queue, JOB, own, outcome="failed (DeadlineExceeded: Job was active longer than specified deadline)"
    )
    assert "has failed (DeadlineExceeded" in await explain(world, own)


async def test_a_pod_that_exits_with_0_for_its_eviction_does_not_complete_its_job(world, queue):
    await world.node()
    own, other = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    await queue.job(own, 1, extra=IGNORING, annotations={UNATTENDED: ""}, terminationGracePeriodSeconds=10**7)
    await queue.placed(own, node=1)
    await queue.pods(other, 1, gpu=8)

    async def grace():
        return [
            each["metadata"].get("deletionGracePeriodSeconds") for each in await world.api.items(POD, own)
        ]

    await eventually(grace, [900])
    (first,) = (each["metadata"]["name"] for each in await world.api.items(POD, own))
    await queue.finish(own, first)
    await queue.wait(other, Running=1)
    await queue.finish(other, "p-0")
    await queue.wait(own, Pending=1, Leaving=1)
    await becomes(queue, JOB, own, outcome="", is_suspended=False)


async def test_a_disruption_budget_is_checked_before_a_job_is_suspended(world, queue):
    await world.node()
    own, other = await queue.tenant(), await queue.tenant()
    await queue.job(own, 8, gang=True)
    await queue.wait(own, Running=8)
    await world.api.create(DISRUPTION_BUDGET.new("b", own, spec={"minAvailable": 1, "selector": {}}))
    await queue.pods(other, 4)
    assert "PodDisruptionBudget" in await queue.told(other, "ReclaimBlocked")
    await becomes(queue, JOB, own, is_suspended=False)


@pytest.mark.parametrize("suspend_jobs", [False, True])
async def test_a_sweep_is_no_gang(world, queue, suspend_jobs):
    await world.node()
    own, other = await queue.tenant(suspendJobs=suspend_jobs), await queue.tenant()
    await queue.job(own, 12, extra={"completionMode": "Indexed"})
    await queue.wait(own, Running=8, Gated=4)
    await queue.pods(other, 1)
    await queue.wait(other, Running=1)
    await queue.evicted(1)
    assert (await queue.states(own))["Running"] == 7
    await becomes(queue, JOB, own, is_suspended=False, outcome="")


async def test_a_pod_that_nothing_is_known_to_recreate_goes_last(world, queue):
    await world.node(gpu=2)
    own, other = await queue.tenant(), await queue.tenant()
    await queue.deployment(own, 1, terminationGracePeriodSeconds=800)
    await queue.wait(own, Running=1)
    workflow = controlled_by(Kind("argoproj.io/v1alpha1", "Workflow", "workflows"), "w", "1")
    await world.api.create(pod(own, "step", 1, metadata={"ownerReferences": [workflow]}))
    await queue.wait(own, Running=2)
    await queue.pods(other, 1)
    await queue.wait(own, "d", Gated=1)
    assert (await world.api.get(POD, "step", own))["status"]["phase"] == "Running"


async def test_new_jobs_wait_with_no_pods_by_priority_and_a_new_leader_carries_on(world, queue):
    other, own = await full(queue), await queue.tenant(suspendJobs=True, jobOrder="Priority")
    await world.api.apply(PRIORITY_CLASS.new("suspension-high", value=7))
    await queue.job(own, 1, "plain", gpu=8)
    await queue.job(own, 1, "urgent", gpu=8, priorityClassName="suspension-high")
    job = {"spec": {"template": template("cron", 8, restartPolicy="Never")}}
    cron = await world.api.create(
        CRON_JOB.new("cron", own, spec={"schedule": "0 0 1 1 *", "jobTemplate": job})
    )
    await world.kubectl("create", "job", "-n", own, "tick", "--from=cronjob/cron")
    assert "8 GPUs" in await queue.told(own, "GuaranteedToOthers", "urgent")
    await becomes(queue, JOB, own, "tick", is_ours=True)
    assert await queue.states(own) == {}
    await wait_line(world, own, "urgent", "plain", "tick")
    for kubeconfig in (None, await world.user("view", own)):
        told = await explain(world, own, "urgent", kubeconfig)
        assert "its tenant has `suspendJobs`" in told and "It is 1st of 3" in told and "8 GPUs" in told

    await world.crash(world.replicas[0])
    await world.start().logged("registered the webhook")
    await queue.finish(other, "p-0")
    await queue.wait(own, "urgent", seconds=45, Running=1)
    assert await queue.states(own) == {"Running": 1}
    await world.api.delete(CRON_JOB, cron["metadata"]["name"], own)


async def test_whoever_resumes_a_job_gains_nothing_and_is_not_fought(world, queue, editor):
    other, own = await full(queue), await queue.tenant(suspendJobs=True)
    await queue.job(own, 8, gang=True)
    user = await editor(own)
    await user.patch(
        JOB, "j", own, {"metadata": {"annotations": {SUSPENDED: None}}, "spec": {"suspend": False}}
    )
    await queue.wait(own, Gated=8)
    assert "suspends it no more" in await explain(world, own)
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=8)
    await queue.job(other, 1)  # whose start shows that the Job controller is current
    await queue.wait(other, Running=1, Succeeded=1)
    spec = (await world.api.get(JOB, "j", own))["spec"]
    assert (spec["suspend"], spec["backoffLimit"]) == (False, 8)


async def test_a_job_that_its_user_or_kueue_suspended_is_never_resumed(world, queue, editor):
    other, own = await full(queue), await queue.tenant(suspendJobs=True)
    user, mark = await editor(own), {"metadata": {"annotations": {SUSPENDED: '{"cause":"eviction"}'}}}
    await queue.job(own, 1, "theirs", extra={"suspend": True})
    await user.patch(JOB, "theirs", own, mark)
    for name in ("again", "taken", "kueues", "ours"):
        await queue.job(own, 1, name)
    for suspend in (False, True):
        await user.patch(JOB, "again", own, {"spec": {"suspend": suspend}})
    await user.patch(JOB, "taken", own, {"metadata": {"annotations": {SUSPENDED: None}}})
    await user.patch(JOB, "kueues", own, {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}})
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=1)
    await fleetshare("pause", "--kubeconfig", world.plane.kubeconfig)
    assert [
        each["metadata"]["name"] for each in await world.api.items(JOB, own) if not each["spec"]["suspend"]
    ] == ["ours"]
    assert "suspended by someone else" in await explain(world, own, "again")
    assert "Kueue keeps Job kueues suspended" in await explain(world, own, "kueues")


async def test_an_adopted_job_waits_in_our_queue_and_loses_kueues_gates(world, queue, editor):
    other, own = await full(queue), await queue.tenant(suspendJobs=True)
    user, adopted = await editor(own), {"annotations": {ADOPT: "true"}}
    gates = [{"name": "kueue.x-k8s.io/topology"}, {"name": "example.com/own"}]
    for name, metadata, spec in (
        ("new", adopted, {"schedulingGates": gates}),
        ("j", {}, {}),
        ("held", {}, {}),
    ):
        job = {"suspend": True, "template": template(name, restartPolicy="Never", **spec)}
        await user.create(
            JOB.new(name, own, {"labels": {"kueue.x-k8s.io/queue-name": "q"}, **metadata}, spec=job)
        )
    assert f"annotate it {ADOPT}=true" in await explain(world, own)
    for name in ("j", "held"):
        await user.patch(JOB, name, own, {"metadata": adopted})
    await user.patch(JOB, "held", own, {"metadata": {"annotations": {SUSPENDED: None}}})
    assert "Fleetshare has suspended Job j" in await explain(world, own)
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=1, Gated=1)
    (waiting,) = await world.api.items(POD, own, labelSelector="app=new")
    assert [each["name"] for each in waiting["spec"]["schedulingGates"]] == ["example.com/own", GATE]
    assert (await world.api.get(JOB, "held", own))["spec"]["suspend"]


@pytest.mark.parametrize("how", ["pause", "Quota", "Observe", "deletion", "setting"])
async def test_all_that_we_suspended_is_resumed_when_no_queue_will(world, queue, how):
    await full(queue)
    await queue.job(own := await queue.tenant(suspendJobs=True), 1)
    await becomes(queue, JOB, own, is_ours=True)
    if how == "pause":
        await world.crash(world.replicas[0])
        assert (
            f"1 waiting job in {own} resumed"
            in (await fleetshare("pause", "--kubeconfig", world.plane.kubeconfig)).stdout
        )
    elif how == "deletion":
        await world.kubectl("delete", "quotaallocator", "a", "-n", own)
    else:
        await world.edit(own, **{"suspendJobs": False} if how == "setting" else {"enforcement": how})
    await becomes(queue, JOB, own, is_suspended=False, mark=None)


async def test_a_resumed_job_whose_pods_are_refused_gives_its_room_up(world, queue):
    await world.node()
    await world.edit("", "default", POLICY, bindTimeout="2s", reclaim="Never")
    own, other = await queue.tenant(suspendJobs=True), await queue.tenant()
    await queue.job(own, 8, gang=True, serviceAccountName="absent")
    assert "pods were not created in time" in await queue.told(own, "TakenBack", "j")
    await queue.pods(other, 1, gpu=8)
    await queue.wait(other, Running=1)
    await becomes(queue, JOB, own, is_ours=True)


async def test_a_toleration_that_its_pods_were_given_is_remembered(world, queue):
    await world.node()
    await world.api.patch(NODE, "node", "", {"spec": {"taints": [{"key": "gpus", "effect": "NoSchedule"}]}})
    own, other, tolerant = await queue.tenant(), await queue.tenant(), [{"key": "gpus", "operator": "Exists"}]
    await queue.job(own, 1, gpu=8)
    await queue.wait(own, Gated=1)
    (first,) = await world.api.items(POD, own)
    more = {"spec": {"tolerations": [*first["spec"]["tolerations"], *tolerant]}}
    await world.api.patch(POD, first["metadata"]["name"], own, more)
    await queue.wait(own, Running=1)
    await queue.pods(other, 1, gpu=4, tolerations=tolerant)
    await queue.wait(other, Running=1)
    await queue.finish(other, "p-0")
    await becomes(queue, JOB, own, is_suspended=False)


async def test_a_drain_that_fails_a_job_says_so_and_so_does_a_back_off(world, queue):
    await asyncio.gather(world.node("n0"), world.node("n1"))
    own = await queue.tenant()
    await queue.job(own, 2, "frail", gang=True)
    await queue.job(own, 2, "hardy", gang=True, extra={"backoffLimit": 2})
    await queue.wait(own, Running=4)
    pods = await world.api.items(POD, own)
    flags = "--drain", pods[0]["spec"]["nodeName"], "--kubeconfig", world.plane.kubeconfig, "-o", "json"
    fates = json.loads((await fleetshare("plan", "--live", *flags)).stdout)["evicted"]
    said = {each["name"].partition("-")[0]: each["message"] for each in fates}
    assert "fails its job: Job frail would have 2 failed pods, and its backoffLimit is 0" in said["frail"]
    assert said["hardy"] == "Its replacement runs on another node."

    for each in pods[2:]:
        await world.api.patch(POD, each["metadata"]["name"], own, {"status": {"phase": "Failed"}}, "status")

    async def failed():
        return (await world.api.get(JOB, "hardy", own))["status"].get("failed")

    await eventually(failed, 2)
    assert "Job hardy backs off after 2 failed pods" in await explain(world, own, "hardy")


async def test_a_job_that_gains_an_owner_while_it_waits_is_resumed(world, queue, editor):
    other, own = await full(queue), await queue.tenant(suspendJobs=True)
    await queue.job(own, 1)
    run = await world.api.create(CONFIG_MAP.new("run", own))
    adopted = {"metadata": {"ownerReferences": [controlled_by(CONFIG_MAP, "run", run["metadata"]["uid"])]}}
    await (await editor(own)).patch(JOB, "j", own, adopted)
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=1)


async def test_a_disruption_budget_with_no_pods_yet_does_not_keep_a_job_from_borrowing(world, queue):
    await world.node()
    own, _ = await queue.tenant(suspendJobs=True), await queue.tenant()
    await world.api.create(DISRUPTION_BUDGET.new("b", own, spec={"minAvailable": 1, "selector": {}}))

    async def counted():
        return (await world.api.get(DISRUPTION_BUDGET, "b", own))["status"].get("desiredHealthy")

    await eventually(counted, 1)
    await queue.job(own, 1, gpu=6, extra={"parallelism": 2, "completions": 2})
    await queue.wait(own, Running=1, Gated=1)


async def test_a_job_does_not_wait_for_pods_that_are_past_their_grace_period(world, queue):
    await world.node("n0")
    own, other = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    await queue.job(own, 2, gang=True, gpu=4, annotations={UNATTENDED: ""}, terminationGracePeriodSeconds=3)
    await queue.placed(own, n0=2)
    await queue.pods(other, 1, gpu=8)
    await becomes(queue, JOB, own, is_ours=True)
    await asyncio.gather(world.node("n1"), world.node("n2"))
    await becomes(queue, JOB, own, is_suspended=False)
    assert (await queue.states(own))["Leaving"] == 2


async def test_no_room_is_kept_for_a_sweep_that_kubernetes_backs_off(world, queue):
    await world.node()
    own, other = await queue.tenant(), await queue.tenant(guarantee={GPU: 8})
    await queue.job(own, 8, extra={"completionMode": "Indexed"})
    await queue.wait(own, Running=8)
    for count, (name, gpu) in enumerate({"a": 7, "b": 1}.items(), 1):
        await queue.pods(other, 1, name, gpu=gpu)
        await queue.wait(other, Running=count)
    job = await world.api.get(JOB, "j", own)
    assert (job["spec"]["suspend"], job["spec"]["backoffLimit"]) == (False, 8)


async def test_a_preview_names_a_suspended_job_once(world, queue):
    await full(queue)
    await queue.job(own := await queue.tenant(suspendJobs=True), 4)
    flags = "--add-nodes", "node=1", "--kubeconfig", world.plane.kubeconfig, "-o", "json"
    fates = json.loads((await fleetshare("plan", "--live", *flags)).stdout)["released"]
    assert [(each["namespace"], each["name"]) for each in fates] == [(own, "job/j")]


async def test_a_gang_by_job_quota_may_be_larger_than_a_sweep(world, queue):
    await full(queue)
    own = await queue.tenant(suspendJobs=True)
    await queue.job(own, 512)

    async def waiting():
        return (await world.status(own)).get("waiting", {}).get(GPU)

    await eventually(waiting, "500")
    await world.limit(JOB_QUOTA, {GPU: 512}, own, minPods=512, selector={"matchLabels": {"app": "j"}})
    await eventually(waiting, "512")
    await world.api.delete(JOB, "j", own)
