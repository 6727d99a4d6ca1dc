"""The check that no gang stays half started."""

import pytest

from chaos.observer import gangs
from tests.chaos.streams import GANG, OF_GANG, Stream, evicted, job, pod


def half_started(others=8):
    stream = Stream(gangs.Gangs)
    stream.lead(2)
    stream.pods("b", others, gated=True)
    stream.put("jobs", job("j", 3, **GANG))
    stream.pods("a", 3, gated=True, **OF_GANG)
    stream.pods("a", 2, **OF_GANG)
    return stream


@pytest.mark.parametrize(
    ("holder", "others", "seconds"),
    [
        ("one", 8, gangs.RELEASE_SECONDS),
        ("two", 0, gangs.RELEASE_SECONDS),
        ("two", 8, gangs.TAKE_BACK_SECONDS),
    ],
)
def test_a_gang_that_stays_half_started_is_caught(holder, others, seconds):
    stream = half_started(others)
    stream.lead(seconds, holder)
    assert not stream.violations()
    stream.lead(4, holder)
    assert stream.checks() == ["gangs"]


def test_changes_of_leader_do_not_excuse_a_half_started_gang():
    stream = half_started()
    for holder in "abcd":
        stream.lead(gangs.TAKE_BACK_SECONDS // 3, holder)
    assert stream.checks() == ["gangs"]


@pytest.mark.parametrize(
    ("kind", "manifest", "is_caught"),
    [
        ("pods", pod("p2", **OF_GANG), False),
        ("pods", pod("p2", phase="Succeeded", **OF_GANG), False),
        ("jobs", job("j", 3, suspend=True, **GANG), False),
        ("pods", pod("p2", node="", **OF_GANG), True),
        ("pods", evicted("p2", **OF_GANG), True),
    ],
)
def test_a_gang_ends_up_whole_or_suspended(kind, manifest, is_caught):
    stream = half_started()
    stream.put(kind, manifest)
    stream.lead(2 * gangs.TAKE_BACK_SECONDS)
    assert bool(stream.violations()) == is_caught
