"""The make-up of ML operators' jobs, with no annotation of ours."""

import asyncio

from fleetshare.cluster.workloads import kubeflow
from fleetshare.kube.kinds import CRD, JOB, POD, Kind, controlled_by
from tests.cluster.world import POLICY, pod
from tests.helpers import EXAMPLES, GPU, eventually
from tests.operators import kinds, stand_ins
from tests.operators.kinds import JOB_SET, LWS, MPI_JOB, PYTORCH_JOB, after, member
from tests.operators.stories import becomes


def pytorch(namespace, workers, name="j", policy="OnFailure", metadata=None, **spec):
    roles = kinds.training("pytorch", "Master", workers, 1, policy)
    return PYTORCH_JOB.new(name, namespace, metadata, spec={"pytorchReplicaSpecs": roles, **spec})


def job_set(namespace, *members, **spec):
    return JOB_SET.new("j", namespace, spec={"replicatedJobs": members, **spec})


async def released(queue, namespace):
    pods = await queue.api.items(POD, namespace)
    return sorted(each["metadata"]["name"] for each in pods if not each["spec"].get("schedulingGates"))


async def test_each_is_a_gang_of_the_right_size(queue, operators):
    await queue.world.node(gpu=200, cpu=200)
    group = {"leaderWorkerTemplate": {"size": 4, "workerTemplate": kinds.template(1)}}
    cases = [
        (lambda ns: pytorch(ns, 3), 3, 4),
        (lambda ns: MPI_JOB.new("j", ns, spec={"mpiReplicaSpecs": kinds.mpi(4, 1)}), 4, 5),
        (lambda ns: job_set(ns, member("driver", 1, 1, 1), member("workers", 2, 3, 1)), 4, 7),
        (lambda ns: LWS.new("j", ns, spec=group), 1, 4),
    ]
    operators.withheld = {"j-master-0", "j-launcher", "j-workers-1", "j-0"}

    async def begin(make, present, size):
        await queue.api.create(make(namespace := await queue.tenant()))

        async def told():
            found = await queue.world.events(namespace, "GangIncomplete")
            return any(f"needs {size} pods, and has {present} " in each for each in found.values())

        await eventually(told)
        await queue.wait(namespace, Gated=present)
        return namespace, size

    begun = await asyncio.gather(*(begin(*each) for each in cases))
    operators.withheld = set()
    for namespace, size in begun:
        await queue.wait(namespace, Running=size)


async def test_an_admin_can_add_a_kind(queue):
    await queue.world.node()
    await queue.world.kubectl("apply", "-f", EXAMPLES / "workloads.yaml")
    await queue.world.ready("", name="default", kind=POLICY)
    own = await queue.tenant()
    pods = [pod(own, f"p{i}", 1, metadata={"labels": {"acme.example.com/run": "r"}}) for i in range(3)]
    for each in pods:
        each["spec"]["containers"][0]["env"] = [{"name": "NUM_NODES", "value": "3"}]
    for each in pods[:2]:
        await queue.api.create(each)
    assert "needs 3 pods, and has 2 " in await queue.told(own, "GangIncomplete")
    await queue.api.create(pods[2])
    await queue.wait(own, Running=3)


async def test_a_job_that_waits_for_another_to_complete_needs_no_room_until_then(queue, operators):
    await queue.world.node()
    own = await queue.tenant(limit={GPU: 4}, suspendJobs=True)
    await queue.api.create(
        job_set(own, member("data", 1, 1, 1), member("node", 1, 4, 1, **after("data", "Complete")))
    )
    await queue.wait(own, Running=1)
    await queue.finish(own, *await released(queue, own))
    await queue.wait(own, Running=4, Succeeded=1)


async def test_an_elastic_job_shrinks_to_its_minimum_and_is_then_suspended(queue, operators):
    await queue.world.node(gpu=4)
    own, other = await queue.tenant(suspendJobs=True), await queue.tenant(guarantee={GPU: 3})
    await queue.api.create(pytorch(own, 4, elasticPolicy={"minReplicas": 2, "maxReplicas": 5}))
    await queue.wait(own, Running=4, Gated=1)
    await queue.pods(other, 2)
    await queue.wait(own, Running=2, Gated=3)
    assert "j-master-0" in await released(queue, own)
    await queue.pods(other, 1, "more")
    await queue.wait(own)
    await becomes(queue, PYTORCH_JOB, own, is_ours=True, outcome="")


async def test_one_that_we_may_not_suspend_and_an_eviction_would_fail_does_not_borrow(queue, operators):
    await queue.world.node()
    own, other = await queue.tenant(), await queue.tenant()
    of_kueue = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}
    await queue.api.create(pytorch(own, 4, "never", "Never", of_kueue))
    await queue.api.create(
        pytorch(own, 4, "late", metadata=of_kueue, runPolicy={"activeDeadlineSeconds": 600})
    )
    await queue.api.create(pytorch(own, 7, metadata=of_kueue))
    await queue.wait(own, Running=8, Gated=10)
    assert "restartPolicy Never; use OnFailure" in await queue.told(own, "CannotFit", "never")
    assert "PyTorchJob has activeDeadline" in await queue.told(own, "CannotFit", "late")
    await queue.world.edit(own, "j", PYTORCH_JOB, runPolicy={"backoffLimit": 3})
    await queue.pods(other, 4)
    await queue.wait(other, Running=4)  # as those were released to be reclaimed
    await queue.wait(own, Gated=18)
    await queue.evicted(8)
    await becomes(queue, PYTORCH_JOB, own, is_suspended=False)


async def test_a_job_whose_operator_is_down_is_evicted_all_the_same(queue, operators):
    await queue.world.node()
    own, other = await queue.tenant(), await queue.tenant()
    await queue.api.create(pytorch(own, 7))
    await queue.wait(own, Running=8)
    operators.is_down = True
    await queue.pods(other, 4)
    await becomes(queue, PYTORCH_JOB, own, is_ours=True)
    await queue.wait(other, seconds=60, Running=4)


async def test_an_owner_that_cannot_be_read_stops_nothing(queue, operators):
    await queue.world.node()
    own, operators.is_down = await queue.tenant(suspendJobs=True), True
    await queue.api.create(
        MPI_JOB.new("j", own, spec={"mpiReplicaSpecs": kinds.mpi(2, 1), "runPolicy": "none"})
    )
    for name, job in (("worker", "j"), ("stray", "gone")):
        labels = {kubeflow.OPERATOR: "mpi-operator", kubeflow.JOB_NAME: job}
        await queue.api.create(pod(own, name, 1, metadata={"labels": labels}))
    await queue.wait(own, Running=2)
    assert "its MPIJob cannot be read" in await queue.told(own, "GangUnknown", "worker")
    assert "has none named gone" in await queue.told(own, "GangUnknown", "stray")


async def test_an_operator_that_is_installed_later_is_picked_up(queue):
    kind = kubeflow.KINDS[3]
    await queue.world.node(gpu=1)
    own = await queue.tenant(suspendJobs=True)
    await stand_ins.install(queue.api, [kind])
    try:
        spec = {"paddleReplicaSpecs": kinds.training("paddle", "Master", gpu=1)}
        assert (await queue.api.create(kind.new("j", own, spec=spec)))["spec"]["runPolicy"] == {
            "suspend": True
        }
        assert "Its gang of 2 pods" in await queue.told(own, "CannotFit", "j")
        await queue.world.node("more")
        await becomes(queue, kind, own, is_suspended=False)
    finally:
        await queue.api.delete(CRD, f"{kind.plural}.kubeflow.org")


async def test_a_spark_application_is_resumed_with_room_for_its_executors(queue, operators):
    await queue.world.node(gpu=4, cpu=64)
    own, other = await queue.tenant(suspendJobs=True), await queue.tenant(guarantee={GPU: 1})
    await queue.pods(other, 1)
    await queue.wait(other, Running=1)
    executor = {"instances": 4, "memory": "512m", "gpu": {"name": GPU, "quantity": 1}}
    await queue.api.create(kinds.SPARK.new("j", own, spec={"type": "Scala", "executor": executor}))
    assert "Its gang of 5 pods needs 4 GPUs" in await queue.told(own, "GuaranteedToOthers", "j")
    await queue.finish(other, "p-0")
    await queue.wait(own, Running=5)
    await queue.pods(other, 1, "again")
    await queue.wait(own, Running=4, Gated=1)
    await queue.evicted(1)


async def test_drivers_leave_room_for_workers_and_are_evicted_last(queue, operators):
    await queue.world.node(gpu=6)
    own, drivers = await queue.tenant(), []
    for name in "abcdef":
        labels = {"spark-app-selector": f"spark-{name}", "spark-role": "driver"}
        drivers.append(await queue.api.create(pod(own, f"{name}-driver", 1, metadata={"labels": labels})))
    assert "have yet to come" in await queue.told(own, "WorkersFirst", "b-driver")
    assert await released(queue, own) == ["a-driver"]
    meta = drivers[0]["metadata"]
    owned = {"ownerReferences": [controlled_by(Kind("v1", "Pod", "pods"), meta["name"], meta["uid"])]}
    for number in range(6):
        labels = {"labels": meta["labels"] | {"spark-role": "executor"}}
        await queue.api.create(pod(own, f"a-exec-{number}", 1, metadata=owned | labels))
    await queue.wait(own, Running=6, Gated=6)
    assert [each for each in await released(queue, own) if "driver" in each] in (
        ["a-driver"],
        ["a-driver", "b-driver"],
    )

    await queue.api.create(
        kinds.RAY_CLUSTER.new("r", other := await queue.tenant(), spec=kinds.ray_cluster(3))
    )
    await queue.wait(other, Running=4)
    assert all("exec" in each for each in await eventually(lambda: queue.world.events(own, "Reclaimed")))
    await queue.evicted(3)


async def test_a_job_that_runs_beside_all_stages_starts_only_with_room_for_the_last(queue, operators):
    await queue.world.node()
    await queue.world.edit("", "default", POLICY, reclaim="Never")
    first, second = await queue.tenant(), await queue.tenant()
    members = (
        member("server", 1, 1, 4),
        member("init", 1, 1, 0),
        member("train", 1, 1, 4, **after("init", "Complete")),
    )
    await queue.api.create(job_set(first, *members))
    await queue.wait(first, Running=2)
    await queue.api.create(job_set(second, *members))
    await queue.wait(second, Gated=2)
    await queue.finish(first, *(each for each in await released(queue, first) if "init" in each))
    await queue.wait(first, Running=2, Succeeded=1)
    await queue.wait(second, Gated=2)


async def test_a_job_that_is_merely_deleted_with_its_owner_is_a_job_of_its_own(queue, operators):
    await queue.world.node(gpu=9)
    own = await queue.tenant()
    served = await queue.api.create(kinds.JOBS["LeaderWorkerSet"].of(own))
    await queue.wait(own, Running=2)
    operators.is_down = True  # it would delete what it did not make
    owned = {"ownerReferences": [controlled_by(LWS, "j", served["metadata"]["uid"])]}
    await queue.api.create(JOB.new("warm", own, owned, spec=kinds.job_spec(1, 1)))
    await queue.wait(own, Running=3)
