"""What must become of jobs, whether their operator is real or played."""

import asyncio

import msgspec

from fleetshare.cluster import USER
from fleetshare.cluster.workloads import table
from fleetshare.cluster.workloads.adapters import Manifest
from fleetshare.kube.kinds import POD
from tests.cluster.queued import state_of
from tests.helpers import GPU, eventually
from tests.operators import kinds

SECONDS = 75
"""The garbage collector takes up to 30 s to learn of a new kind."""


async def owner(queue, kind, namespace, name="j"):
    return table.ADAPTERS[kind].read(msgspec.convert(await queue.api.get(kind, name, namespace), Manifest))


async def becomes(queue, kind, namespace, name="j", **expected):
    async def found():
        read = await owner(queue, kind, namespace, name)
        return {field: getattr(read, field) for field in expected}

    await eventually(found, expected)


async def one_of_them_runs(queue, job, teams):
    """Return the team whose job runs whole, and the other. That never has a pod released."""

    async def found():
        states = [await queue.states(each) for each in teams]
        running = [team for team, own in zip(teams, states, strict=True) if own == {"Running": job.pods}]
        rest = [own for own in states if own.keys() - {"Gated", "Leaving"}]
        return len(rest) == 1 and running

    (first,) = await eventually(found, seconds=SECONDS)
    return first, next(each for each in teams if each != first)


async def finish(queue, job, namespace):
    if job.kind == kinds.LWS:
        await queue.api.delete(job.kind, "j", namespace, {"propagationPolicy": "Background"})
        return
    pods = [each["metadata"]["name"] for each in await queue.api.items(POD, namespace)]
    # Ray's cluster runs on after its submitter, and an MPI job's workers after their launcher.
    last = [each for each in pods if "launcher" in each and job.kind == kinds.MPI_JOB]
    last += [
        each for each in pods if job.kind == kinds.RAY_JOB and "head" not in each and "worker" not in each
    ]
    await queue.finish(namespace, *(last or pods))
    await becomes(queue, job.kind, namespace, outcome="completed")
    if last:
        await queue.api.delete(job.kind, "j", namespace, {"propagationPolicy": "Background"})


async def two_teams_and_a_guarantee(queue, job, suspend_jobs):
    """Submit, wait, run, be reclaimed, come back and finish, on nodes that hold only one of two such jobs."""
    await queue.world.node("cpus", gpu=0)
    teams = [await queue.tenant(suspendJobs=suspend_jobs) for _ in range(2)]
    for each in teams:
        as_alice = "--as=alice", "--as-group=system:masters", "--validate=false"
        await queue.world.kubectl("create", *as_alice, "-f", "-", stdin=msgspec.json.encode(job.of(each)))
    for each in teams:
        await queue.told(each, "CannotFit")
        if suspend_jobs and job.is_suspended:
            assert await queue.told(each, "CannotFit", "j")
            assert await queue.states(each) == {}
    await asyncio.gather(queue.world.node("n0", 4), queue.world.node("n1", 4))
    first, _ = await one_of_them_runs(queue, job, teams)
    assert {each["metadata"]["annotations"].get(USER) for each in await queue.api.items(POD, first)} == {
        "alice"
    }

    await queue.pods(serving := await queue.tenant(guarantee={GPU: 4}), 1, gpu=4)
    await queue.wait(serving, Running=1)
    await becomes(queue, job.kind, first, is_ours=job.is_suspended, outcome="")

    async def left():
        pods = await queue.api.items(POD, first)
        return sum(state_of(each) != "Gated" for each in pods)

    await eventually(left, 0, SECONDS)
    await queue.finish(serving, "p-0")
    first, second = await one_of_them_runs(queue, job, teams)
    await finish(queue, job, first)
    await queue.wait(second, seconds=SECONDS, Running=job.pods)
    await finish(queue, job, second)
    assert not await queue.world.events(first, "TakenBack") | await queue.world.events(second, "TakenBack")


async def a_ray_job_that_cannot_be_suspended_keeps_its_head(queue):
    await queue.world.node(gpu=0)
    job, teams = kinds.KEPT_RAY_JOB, [await queue.tenant(suspendJobs=True) for _ in range(2)]
    for each in teams:
        await queue.api.create(job.of(each))
        await queue.wait(each, Running=1, Gated=6)
    await queue.world.node("gpus")

    async def running():
        return sorted([(await queue.states(each)).get("Running") for each in teams])

    await eventually(running, [1, job.pods])
    await queue.pods(serving := await queue.tenant(guarantee={GPU: 4}), 1, gpu=4)
    await queue.wait(serving, Running=1)
    await eventually(running, [1, 2])  # the heads and a submitter
    await queue.evicted(6)
    await queue.finish(serving, "p-0")
    await eventually(lambda: _most_running(queue, teams), job.pods)
    assert [(await owner(queue, job.kind, each)).outcome for each in teams] == ["", ""]


async def _most_running(queue, teams):
    return max([(await queue.states(each)).get("Running") for each in teams])


async def a_multi_host_replica_is_a_gang(queue):
    await queue.world.node(gpu=6)
    own, other = await queue.tenant(), await queue.tenant(guarantee={GPU: 1})
    await queue.api.create(kinds.MULTI_HOST.of(own))
    await queue.wait(own, Running=3, Gated=2)
    await queue.world.node("more", 2)
    await queue.wait(own, Running=5)
    await queue.pods(other, 1)
    await queue.wait(other, Running=1)
    await queue.wait(own, Running=3, Gated=2)
    await queue.evicted(2)


async def a_job_stays_ended_at_its_time_limit(queue, job):
    await queue.world.node(gpu=16)
    lab = await queue.tenant(maxRuntime="2s")
    await queue.api.create(job.of(lab))
    assert "It stays suspended" in await queue.told(lab, "TimeLimitReached", "j")
    await queue.wait(lab, seconds=SECONDS)
    await becomes(
        queue, job.kind, lab, is_suspended=True, is_ours=False, ended="Ended at its time limit of 2 s."
    )
