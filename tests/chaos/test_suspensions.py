"""The check that no job stays suspended with no cause."""

import pytest

from chaos.observer import suspensions
from tests.chaos.streams import USERS, Stream, job, of, pod


@pytest.mark.parametrize(
    ("kind", "manifest", "is_caught"),
    [
        ("pods", pod("fits", "b", 6), True),
        ("pods", pod("too-much", "b", 7), False),
        ("jobs", job("j", 2, **of("bob")), False),
        ("pods", pod("at-the-limit", **of("bob")), False),
    ],
)
def test_a_job_that_stays_suspended_needs_a_cause(kind, manifest, is_caught):
    stream = Stream(suspensions.Suspensions)
    stream.tenant("a", users=USERS)
    stream.put("jobs", job("j", 2, suspend=True, **of("bob")))
    stream.lead(suspensions.MOST_SECONDS)
    assert not stream.violations()
    stream.put(kind, manifest)
    stream.lead(10)
    assert stream.checks() == ["suspensions"] * is_caught


def test_a_job_does_not_stay_suspended_in_a_busy_cluster():
    stream = Stream(suspensions.Suspensions)
    stream.pods("b", 20, gated=True)
    stream.put("jobs", job("j", 2, suspend=True))
    stream.lead(suspensions.MOST_SECONDS_IN_LINE)
    assert not stream.violations()
    stream.lead(4)
    assert stream.checks() == ["suspensions"]
