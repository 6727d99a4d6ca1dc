"""Pods as ML operators make them, with no annotation of ours."""

import asyncio

import pytest

from fleetshare.cluster.workloads import kubeflow
from fleetshare.kube.kinds import JOB, POD
from tests.cluster import operators
from tests.cluster.operators import PYTORCH_JOB, TF_JOB, Operators
from tests.cluster.world import POLICY, pod
from tests.helpers import GPU, eventually


@pytest.fixture
async def team(queue):
    await operators.install(queue.api)

    async def make(**spec):
        return Operators(queue.api, await queue.tenant(**spec))

    return make


async def create(queue, manifests):
    return [await queue.api.create(each) for each in manifests]


async def names(queue, namespace, state):
    pods = await queue.api.items(POD, namespace)
    return sorted(
        p["metadata"]["name"] for p in pods if bool(p["spec"].get("schedulingGates")) == (state == "Gated")
    )


async def test_each_is_a_gang_of_the_right_size(queue, team):
    await queue.world.node(gpu=200, cpu=200)
    entry = {"name": "Acme", "jobLabels": ["acme.io/run"], "minPodsFrom": {"env": "NODES"}}
    await queue.world.edit("", "default", POLICY, workloads=[entry])

    async def acme(own):
        pods = [pod(own.namespace, f"p{i}", 1, metadata={"labels": {"acme.io/run": "r"}}) for i in range(3)]
        for each in pods:
            each["spec"]["containers"][0]["env"] = [{"name": "NODES", "value": "3"}]
        return pods

    async def check(make, present, size):
        own = await team()
        *first, last = await make(own)
        await create(queue, first)
        told = await queue.told(own.namespace, "GangIncomplete")
        assert f"needs {size} pods, and has {present} " in told
        await queue.wait(own.namespace, Gated=present)
        await create(queue, [last])
        await queue.wait(own.namespace, Running=size)

    await asyncio.gather(
        check(lambda own: own.training(3), 3, 4),
        check(lambda own: own.training(2, TF_JOB), 2, 3),
        check(lambda own: own.mpi(4), 4, 5),
        check(lambda own: own.job_set([("driver", 1, 1, {}), ("workers", 2, 3, {})]), 4, 7),
        check(lambda own: own.leader_worker_set(4), 1, 4),
        check(acme, 2, 3),
    )


async def test_pods_that_are_created_later_are_no_part_of_the_first_gang(queue, team):
    await queue.world.node(gpu=200, cpu=200)

    async def check(make, first, rest):
        own = await team(limit={GPU: first + rest - 1})
        *early, late = await make(own)
        await create(queue, early)
        await queue.wait(own.namespace, Running=first)
        await create(queue, [late])
        await queue.told(own.namespace, "LimitReached")
        await queue.wait(own.namespace, Running=first, Gated=rest)
        await queue.world.edit(own.namespace, limit=None)
        await queue.wait(own.namespace, Running=first + rest)

    async def launcher():
        own = await team()
        *workers, late = await own.mpi(3, launcherCreationPolicy="WaitForWorkersReady")
        await create(queue, workers)
        await queue.wait(own.namespace, Running=3)
        await create(queue, [late])
        await queue.wait(own.namespace, Running=4)

    async def elastic():
        own = await team(limit={GPU: 3})
        await create(queue, await own.training(4, elasticPolicy={"minReplicas": 2, "maxReplicas": 5}))
        await queue.wait(own.namespace, Running=3, Gated=2)

    in_order = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
    await asyncio.gather(
        check(lambda own: own.train_job(4), 1, 4),
        check(lambda own: own.job_set([("a", 2, 1, {}), ("b", 1, 3, {})], **in_order), 2, 3),
        check(lambda own: own.leader_worker_set(4, startupPolicy="LeaderReady"), 1, 3),
        launcher(),
        elastic(),
    )


@pytest.mark.parametrize(
    ("make", "pods"),
    [
        (lambda own: own.training(7), 8),
        (lambda own: own.mpi(8, launcherCreationPolicy="WaitForWorkersReady"), 9),
        (lambda own: own.job_set([("a", 1, 2, {}), ("b", 2, 3, {})]), 8),
        (lambda own: own.leader_worker_set(8, startupPolicy="LeaderReady"), 8),
    ],
    ids=["PyTorchJob", "MPIJob", "JobSet", "LeaderWorkerSet"],
)
async def test_each_is_evicted_whole_and_does_not_fail(queue, team, make, pods):
    await queue.world.node()
    own, other = await team(), await queue.tenant()
    await create(queue, await make(own))
    await queue.wait(own.namespace, Running=pods)
    await queue.pods(other, 4)
    await queue.wait(other, Running=4)
    await queue.evicted(pods)
    for job in await queue.api.items(JOB, own.namespace):
        assert job["spec"]["backoffLimit"] == job["spec"]["parallelism"]
        assert not job["status"].get("conditions")


async def test_one_that_an_eviction_would_fail_at_its_release_does_not_borrow(queue, team):
    await queue.world.node()
    own, other = await team(), await queue.tenant()
    await create(queue, await own.training(4, name="never", policy="Never"))
    await create(queue, (await own.train_job(5, activeDeadlineSeconds=600))[1:])
    await create(queue, await own.training(7))
    await queue.wait(own.namespace, Running=8, Gated=10)
    assert "restartPolicy Never; use OnFailure" in await queue.told(
        own.namespace, "CannotFit", "never-master-0"
    )

    async def told():
        return any(
            "TrainJob has activeDeadline" in each
            for each in (await queue.world.events(own.namespace, "CannotFit")).values()
        )

    await eventually(told)
    await queue.world.edit(own.namespace, "j", PYTORCH_JOB, runPolicy={"backoffLimit": 3})
    await queue.pods(other, 4)
    await queue.wait(other, Running=4)  # as those were released to be reclaimed
    await queue.wait(own.namespace, Gated=10)
    await queue.evicted(8)


async def test_an_owner_that_cannot_be_read_stops_nothing(queue, team):
    await queue.world.node()
    own = await team()
    first, *_ = await own.mpi(2)
    await queue.world.edit(own.namespace, "j", kubeflow.MPI_JOB, runPolicy="none")
    await create(queue, [first])
    first["metadata"]["name"], first["metadata"]["labels"][kubeflow.JOB_NAME] = "stray", "gone"
    await create(queue, [first])
    await queue.wait(own.namespace, Running=2)
    assert "its MPIJob cannot be read" in await queue.told(own.namespace, "GangUnknown", "j-worker-0")
    assert "has none named gone" in await queue.told(own.namespace, "GangUnknown", "stray")


async def test_drivers_leave_room_for_workers_and_are_evicted_last(queue, team):
    await queue.world.node(gpu=6)
    spark = await team()
    drivers = await create(queue, map(spark.spark_driver, "abcdef"))
    assert "have yet to come" in await queue.told(spark.namespace, "WorkersFirst", "b-driver")
    assert await names(queue, spark.namespace, "Released") == ["a-driver"]
    await create(queue, (spark.spark_executor(drivers[0], number) for number in range(6)))
    await queue.wait(spark.namespace, Running=6, Gated=6)
    running = await names(queue, spark.namespace, "Released")
    assert [each for each in running if "driver" in each] in (["a-driver"], ["a-driver", "b-driver"])

    ray = await team()
    head, *workers = await ray.ray("r", 2)
    await create(queue, [head, *workers])
    await queue.wait(ray.namespace, Running=3)
    assert all(
        "exec" in each for each in await eventually(lambda: queue.world.events(spark.namespace, "Reclaimed"))
    )
    await queue.evicted(3)
