"""The check that each eviction has a cause."""

import pytest

from chaos.observer.evictions import WINDOW_SECONDS, Evictions
from tests.chaos.streams import GANG, OF_GANG, Stream, evicted, job, of, pod, reservation, thing
from tests.helpers import GPU


def contended(used, **options):
    stream = Stream(Evictions)
    stream.pods("b", 8, gated=True)
    stream.pods("a", used, **options)
    stream.now += 2 * WINDOW_SECONDS
    return stream


def test_one_eviction_too_many_is_caught():
    stream = contended(6)
    stream.put("pods", evicted("p0"), evicted("p1"))
    assert not stream.violations()
    stream.put("pods", evicted("p2"))
    assert stream.violations() == [
        "c1/a/p2 was evicted within its tenant's share; used/due were 6/4, 5/4, 4/4"
    ]


@pytest.mark.parametrize(("late", "is_caught"), [(WINDOW_SECONDS - 1, False), (WINDOW_SECONDS + 1, True)])
def test_an_eviction_may_be_a_little_late(late, is_caught):
    stream = contended(5)
    stream.put("pods", pod("p4", phase="Succeeded"))
    stream.now += late
    stream.put("pods", evicted("p0"))
    assert bool(stream.violations()) == is_caught


def test_a_quota_tenant_is_never_evicted():
    stream = Stream(Evictions)
    stream.tenant("a", enforcement="Quota", limit={GPU: 1})
    stream.pods("a", 8)
    stream.put("pods", evicted("p0"))
    assert stream.violations()


@pytest.mark.parametrize(("size", "is_caught"), [(5, False), (4, True)])
def test_a_gang_is_judged_once(size, is_caught):
    gang = {"annotations": {"fleetshare.dev/min-pods": str(size)}, "ownerReferences": [{"uid": "job"}]}
    stream = contended(size, **gang)
    for i in range(size):
        stream.put("pods", evicted(f"p{i}", **gang))
        stream.now += WINDOW_SECONDS
    assert len(stream.violations()) == is_caught


@pytest.mark.parametrize(("others", "is_caught"), [(2, False), (1, True)])
def test_a_suspension_is_judged_as_an_eviction(others, is_caught):
    stream = contended(others)
    stream.put("jobs", job("j", 3, **GANG))
    stream.pods("a", 3, "g", **OF_GANG)
    stream.put("jobs", job("j", 3, suspend=True, **GANG))
    assert len(stream.violations()) == is_caught


@pytest.mark.parametrize(("used", "is_caught"), [(4, False), (3, True)])
def test_a_guarantee_may_take_a_tenant_down_to_what_it_is_assured_of(used, is_caught):
    stream = Stream(Evictions)
    stream.tenant("g", weight=0, guarantee={GPU: 2})
    stream.pods("a", used)
    stream.put("pods", pod("owed", "g", gated=True), evicted("p0"))
    assert bool(stream.violations()) == is_caught


@pytest.mark.parametrize(
    ("node", "waits", "is_caught"), [("node", True, False), ("other", True, True), ("node", False, True)]
)
def test_a_reservation_may_clear_its_nodes_for_a_pod_that_waits(node, waits, is_caught):
    stream = Stream(Evictions)
    stream.put("capacityreservations", reservation("b", 2, nodes=[node]))
    stream.put("pods", pod("p"), pod("booked", "b", gated=waits), evicted("p"))
    assert bool(stream.violations()) == is_caught


@pytest.mark.parametrize(("waiter", "is_caught"), [("bob", False), ("ana", True)])
def test_a_user_may_be_evicted_for_one_who_has_less(waiter, is_caught):
    stream = contended(2, **of("ana"))
    stream.put("pods", pod("waits", gated=True, **of(waiter)), evicted("p0", **of("ana")))
    assert bool(stream.violations()) == is_caught


@pytest.mark.parametrize(
    ("gpus", "has_passed", "used_by_b", "is_caught"),
    [(2, True, 0, False), (1, True, 0, True), (2, False, 0, True), (2, True, 7, True)],
)
def test_a_pod_may_go_for_a_larger_one_within_its_share_that_it_passed(
    gpus, has_passed, used_by_b, is_caught
):
    stream = Stream(Evictions)
    stream.tenant("b", limit={GPU: 4})
    stream.pods("b", used_by_b)
    both = [pod("large", "b", gpus, gated=True), pod("small")]
    stream.put("pods", *(both if has_passed else reversed(both)))
    stream.now += 2 * WINDOW_SECONDS
    stream.put("pods", evicted("small"))
    assert bool(stream.violations()) == is_caught


@pytest.mark.parametrize("is_told_first", [False, True])
@pytest.mark.parametrize(
    ("message", "named"),
    [
        ("Evicted for g, which waits for GPUs within its share.", None),
        ("Evicted for CapacityReservation booking of r, which needs GPUs.", None),
        ("Evicted for user bob of the same tenant, who waits for 1 GPU.", None),
        ("Evicted for large, which waits for GPUs. It ran on room that was reserved for that job.", None),
        ("Evicted for b, which waits for GPUs within its share.", "b"),
        ("Evicted for CapacityReservation booking of b, which needs GPUs.", "b"),
        ("Evicted for user ana of the same tenant, who waits for 1 GPU.", "ana"),
    ],
)
def test_one_that_may_take_a_pod_excuses_no_eviction_for_another(message, named, is_told_first):
    stream = Stream(Evictions)
    stream.put("nodes", thing("more", status={"allocatable": {GPU: "24"}}))
    stream.tenant("g", weight=0, guarantee={GPU: 2})
    for name in ("r", "large"):
        stream.tenant(name)
    stream.put("capacityreservations", reservation("r", 2, nodes=["node"]))
    stream.put(
        "pods", *(pod("waits", each, gated=True) for each in "bgr"), pod("waits", "large", 2, gated=True)
    )
    stream.put("pods", *(pod(user, gated=True, **of(user)) for user in ("ana", "bob")))
    stream.pods("a", 10, **of("ana"))
    event = thing("told", "a", involvedObject={"uid": "a/p0"}, message=message)
    both = [("events", event), ("pods", evicted("p0", **of("ana")))]
    for kind, each in both if is_told_first else reversed(both):
        stream.put(kind, each)
        stream.lead(2)
    found = [each.rpartition(". ")[2] for each in stream.violations()]
    assert found == [f"It went for {named}, not for bob, g, large, r"] * bool(named)
