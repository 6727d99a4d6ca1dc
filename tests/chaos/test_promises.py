"""The checks that guarantees and reservations are kept in time."""

import pytest

from chaos.observer import promises
from tests.chaos.streams import Stream, pod, reservation
from tests.helpers import GPU


def promised(check):
    """Of 2 GPUs, one is used, and a pod waits for the other."""
    stream = Stream(promises.Promises)
    if check == promises.GUARANTEES:
        stream.tenant("a", guarantee={GPU: 2})
    else:
        stream.put("capacityreservations", reservation("a", 2))
    stream.put("pods", pod("runs"), pod("waits", gated=True))
    return stream


@pytest.mark.parametrize("check", [promises.GUARANTEES, promises.RESERVATIONS])
def test_a_promise_that_is_not_kept_in_time_is_caught_once(check):
    stream = promised(check)
    stream.lead(promises.MOST_SECONDS)
    assert not stream.violations()
    stream.lead(10)
    assert stream.checks() == [check]


@pytest.mark.parametrize("check", [promises.GUARANTEES, promises.RESERVATIONS])
@pytest.mark.parametrize("then", [pod("waits"), pod("another")])
def test_a_promise_is_kept_once_it_is_used(check, then):
    stream = promised(check)
    stream.lead(promises.MOST_SECONDS)
    stream.put("pods", then)
    stream.lead(100)
    assert not stream.violations()


def test_a_pod_that_is_released_to_no_room_still_waits():
    stream, released = promised(promises.GUARANTEES), pod("waits", node="")
    released["status"]["conditions"] = [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    ]
    stream.put("pods", released)
    stream.lead(100)
    assert stream.checks() == [promises.GUARANTEES]


def test_time_without_a_leader_does_not_count_and_a_new_one_keeps_the_clock():
    stream = promised(promises.GUARANTEES)
    stream.lead(20)
    stream.lead(100, every=10)
    assert not stream.violations()
    stream.lead(20, "two")
    assert stream.violations()


@pytest.mark.parametrize(("start", "seconds"), [(80, 1000), (0, 20)])
def test_a_reservation_promises_nothing_outside_its_time(start, seconds):
    stream = promised(promises.RESERVATIONS)
    stream.put("capacityreservations", reservation("a", 2, start, seconds))
    stream.lead(100)
    assert not stream.violations()
