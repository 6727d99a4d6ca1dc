"""A recount finds each status that differs from the pods, and each pod that waits with no cause."""

import pytest

from chaos.observer import recount
from chaos.observer.view import View
from tests.chaos.streams import GANG, READY, Stream, claiming, gpu_quota, job, pod, reservation, thing
from tests.helpers import GPU


def at_rest():
    stream = Stream()
    stream.pods("a", 8)
    stream.put("pods", pod("waits", gated=True))
    stream.put("events", thing("e", "a", reason="NoRoom", involvedObject={"uid": "a/waits"}))
    stream.tenant("a", {"share": {GPU: "8"}, "used": {GPU: "8"}, "waiting": {GPU: "1"}})
    return stream


@pytest.mark.parametrize(
    ("kind", "manifest", "complaint"),
    [
        ("events", thing("e", "a", reason="Other", involvedObject={"uid": "a/waits"}), "no Event says why"),
        ("nodes", thing("more", status={"allocatable": {GPU: "1"}}), "gated, with 1 GPUs idle"),
        ("gpuquotas", gpu_quota(8, used={"requests.gpu": "8"}, reservations={"u": "r"}), "still holds r"),
        ("gpuquotas", gpu_quota(8, used={"requests.gpu": "7"}), "is 7, and a recount gives 8"),
        ("gpuquotas", gpu_quota(8, used={"requests.gpu": "8"}, conditions=[]), "is not Ready"),
        (
            "pods",
            pod("stray", "b", 0) | {"spec": pod("x")["spec"]},
            f"used {GPU} is 0, and a recount gives 1",
        ),
        ("jobs", job("j", suspend=True), "a/j is gated, and no Event says why"),
        ("pods", claiming("more"), f"used {GPU} is 8, and a recount gives 9"),
        ("capacityreservations", reservation("a", 2, reserved={GPU: 1}), "reserved is 1, and a recount"),
        ("sharepolicies", thing("default", spec={}, status=READY | {"pool": {GPU: "2"}}), "the pool is 2"),
    ],
)
def test_a_recount_finds(kind, manifest, complaint):
    stream = at_rest()
    assert not list(recount.of_cluster(stream.view))
    stream.put(kind, manifest)
    assert complaint in " ".join(text for _, text in recount.of_cluster(stream.view))


@pytest.mark.parametrize(("used", "is_caught"), [(4, True), (5, False)])
def test_gangs_that_wait_excuse_the_idle_room_of_one(used, is_caught):
    stream = Stream()
    for name in "cde":
        stream.tenant(name)
        stream.pods(name, 3, gated=True, **GANG)
    stream.pods("b", used)
    stream.put("pods", pod("waits", gated=True))
    assert any("GPUs idle" in text for _, text in recount.of_cluster(stream.view)) == is_caught


@pytest.mark.parametrize(("used", "complaints"), [("1", 0), ("2", 2)])
def test_the_hub_is_recounted_too(used, complaints):
    stream, hub, figures = Stream(), View("hub"), {"used": {GPU: used}}
    stream.pods("a", 1)
    status = READY | figures | {"clusters": [{"name": "c1", **figures}]}
    hub.apply("fleetallocators", "ADDED", thing("a", status=status), 0)
    assert len(list(recount.of_hub(hub, [stream.view]))) == complaints


def test_a_suspended_job_is_recounted_as_waiting():
    stream = at_rest()
    stream.put("jobs", job("j", 3, suspend=True, status={"succeeded": 1}))
    assert f"waiting {GPU} is 1, and a recount gives 3" in " ".join(
        x for _, x in recount.of_cluster(stream.view)
    )


@pytest.mark.parametrize(("pool", "is_caught"), [("9", False), ("8", True)])
def test_a_node_is_recounted_with_at_least_what_its_pods_hold(pool, is_caught):
    stream = Stream()
    stream.pods("a", 9)
    stream.put("sharepolicies", thing("default", spec={}, status=READY | {"pool": {GPU: pool}}))
    assert any("the pool is" in text for _, text in recount.of_cluster(stream.view)) == is_caught
