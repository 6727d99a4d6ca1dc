"""Each story with a stand-in, and with the real operator where a variable names that."""

import pytest

from tests.operators import kinds, stories

CASES = [
    pytest.param(job, suspend_jobs, id=name + "-suspendJobs" * suspend_jobs)
    for name, job in kinds.JOBS.items()
    for suspend_jobs in (False, True)[: 1 + job.is_suspended]
]
OF_RAY = [stories.a_ray_job_that_cannot_be_suspended_keeps_its_head, stories.a_multi_host_replica_is_a_gang]


@pytest.mark.parametrize(("job", "suspend_jobs"), CASES)
async def test_played(queue, operators, job, suspend_jobs):
    await stories.two_teams_and_a_guarantee(queue, job, suspend_jobs)


@pytest.mark.parametrize("story", OF_RAY)
async def test_played_ray(queue, operators, story):
    await story(queue)


@pytest.mark.parametrize(
    ("job", "suspend_jobs"),
    [
        *(each for each in CASES if each.values[0].operators),
        pytest.param(kinds.EXCLUSIVE_JOB_SET, False, id="exclusive"),
        pytest.param(kinds.EXCLUSIVE_JOB_SET, True, id="exclusive-suspendJobs"),
    ],
)
async def test_real(with_real, job, suspend_jobs):
    await stories.two_teams_and_a_guarantee(await with_real(*job.operators), job, suspend_jobs)


@pytest.mark.parametrize("story", OF_RAY)
async def test_real_ray(with_real, story):
    await story(await with_real("kuberay"))


async def test_played_time_limit(queue, operators):
    await stories.a_job_stays_ended_at_its_time_limit(queue, kinds.JOBS["PyTorchJob"])


@pytest.mark.parametrize("name", ["PyTorchJob", "JobSet"])
async def test_real_time_limit(with_real, name):
    job = kinds.JOBS[name]
    await stories.a_job_stays_ended_at_its_time_limit(await with_real(*job.operators), job)
