import pytest

from fleetshare.cluster.workloads.job_controller import JobController


def test_doubt_ends_after_the_longest_backoff():
    times = iter([100, 159, 160])
    controller = JobController(lambda: next(times))
    controller.doubt()
    assert [controller.is_current, controller.is_current] == [False, True]


@pytest.mark.parametrize(("created", "ends"), [(100, True), (99, False)])
def test_only_the_start_of_a_job_that_came_after_the_gap_ends_it_sooner(created, ends):
    controller = JobController(lambda: 100.5)
    controller.doubt()
    controller.saw_started(created)
    assert controller.is_current == ends
