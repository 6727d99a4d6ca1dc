"""The checks that no disruption budget is broken, and that no eviction fails a job."""

import pytest

from chaos.observer.disruptions import Budgets, Jobs
from tests.chaos.streams import Stream, evicted, job, pod, thing


def test_a_pod_that_goes_against_its_budget_is_caught():
    stream, web = Stream(Budgets), {"app": "web"}
    stream.put(
        "poddisruptionbudgets", thing("web", "a", spec={"selector": {"matchLabels": web}, "minAvailable": 2})
    )
    stream.pods("a", 3, labels=web)
    stream.put("pods", pod("other"), evicted("p0", labels=web), evicted("other"))
    assert not stream.violations()
    stream.put("pods", pod("p1", labels=web), event="DELETED")
    assert stream.violations() == ["c1/a/p1 went, and left 1 of at least 2"]


def test_a_budget_protects_nothing_after_its_deletion_even_if_that_is_heard_later():
    stream, spec = Stream(Budgets), {"selector": {}, "minAvailable": 1}
    stream.put("poddisruptionbudgets", thing("web", "a", spec=spec))
    deletion = thing("web", "a", spec=spec)
    stream.put("pods", pod("p"), evicted("p"))
    stream.put("poddisruptionbudgets", deletion, event="DELETED")
    assert not stream.violations()


@pytest.mark.parametrize(
    ("ended_by", "is_caught"), [("EvictionByEvictionAPI", True), ("DeletionByPodGC", False)]
)
def test_a_job_that_fails_is_our_fault_unless_it_lost_a_node(ended_by, is_caught):
    stream, of_job = Stream(Jobs), {"labels": {"job-name": "j"}, "ownerReferences": [{"uid": "a/j"}]}
    failed = {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}
    stream.put("pods", pod("p", **of_job), pod("p", ended_by=ended_by, **of_job))
    stream.put("jobs", job("j", status=failed))
    assert bool(stream.violations()) == is_caught
