"""The check of hard limits."""

import pytest

from chaos.observer.limits import HardLimits
from tests.chaos.streams import READY, Stream, claiming, gpu_quota, pod, thing


def test_a_limit_that_is_passed_for_one_event_is_caught():
    stream = Stream(HardLimits)
    stream.put("gpuquotas", gpu_quota())
    stream.pods("a", 2)
    stream.put("pods", pod("late", gated=True), pod("done", phase="Succeeded"), pod("other", "b"))
    assert not stream.violations()
    stream.put("pods", pod("late"), pod("p0", phase="Succeeded"))
    assert stream.violations() == ["c1/a/late took requests.gpu to 3, past the GPUQuota's 2"]


def test_a_job_quota_covers_its_pods_and_counts_gated_ones():
    stream = Stream(HardLimits)
    spec = {"hard": {"pods": "1"}, "selector": {"matchLabels": {"job": "x"}}}
    stream.put("jobquotas", thing("l", "a", spec=spec, status=READY))
    stream.put(
        "pods", pod("other"), pod("one", labels={"job": "x"}), pod("two", gated=True, labels={"job": "x"})
    )
    assert stream.violations() == ["c1/a/two took pods to 2, past the JobQuota's 1"]


def test_a_limit_binds_nothing_after_its_deletion_even_if_that_is_heard_later():
    stream = Stream(HardLimits)
    stream.put("gpuquotas", gpu_quota())
    deletion = gpu_quota()
    stream.pods("a", 3)
    stream.put("gpuquotas", deletion, event="DELETED")
    assert not stream.violations()


def test_claimed_gpus_count_in_a_limit():
    stream = Stream(HardLimits)
    stream.put("gpuquotas", gpu_quota())
    stream.put("pods", pod("plain"), claiming("one"), claiming("two", gated=True))
    assert not stream.violations()
    stream.put("pods", claiming("two"))
    assert stream.checks() == ["claims"]


@pytest.mark.parametrize(("raised_to", "is_caught"), [(3, True), (4, False)])
def test_a_limit_may_be_heard_to_rise_after_the_pod_that_it_lets_in(raised_to, is_caught):
    stream = Stream(HardLimits)
    stream.put("gpuquotas", gpu_quota())
    stream.pods("a", 4)
    stream.put("gpuquotas", gpu_quota(raised_to))
    assert bool(stream.violations()) == is_caught
