"""Each check of the observer passes a stream that keeps the promise, and fails one that just breaks it."""

import asyncio

import pytest

from chaos.observer import recount, shares
from chaos.observer.disruptions import Budgets, Jobs
from chaos.observer.evictions import WINDOW_SECONDS, Evictions
from chaos.observer.findings import Findings
from chaos.observer.fleet import FleetLimits
from chaos.observer.limits import HardLimits
from chaos.observer.takeovers import AFTER, SINCE, Takeovers
from chaos.observer.view import View
from tests.chaos.streams import READY, Stream, evicted, pod, thing
from tests.helpers import GPU


def gpu_quota(hard=2, **status):
    return thing("l", "a", spec={"hard": {"requests.gpu": hard}}, status=READY | status)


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


@pytest.mark.parametrize(
    ("in_c1", "is_caught"), [([["x"], ["x"]], True), ([["x"], []], False), ([["x"], ["z"]], False)]
)
async def test_a_fleet_excess_counts_once_two_rounds_of_lists_show_it(in_c1, is_caught):
    hub, views, findings = View("hub"), {site: View(site) for site in ("c1", "c2")}, Findings()
    lists = {"c1": iter(in_c1), "c2": iter([["y"], ["y"]])}

    async def listed(site, _):
        return [pod(name) for name in next(lists[site])]

    check = FleetLimits(hub, views, listed, findings)
    hub.apply("fleetallocators", "ADDED", thing("a", spec={"limit": {GPU: 1}}), 0)
    for site, name in (("c1", "x"), ("c2", "y")):
        check.see(views[site].apply("pods", "ADDED", pod(name), 0))
    task = asyncio.create_task(check.run())
    await check.suspects.join()
    task.cancel()
    assert bool(findings.violations) == is_caught


def test_what_a_tenant_is_due_follows_weights_demand_quotas_and_slices():
    stream = Stream()
    stream.pods("b", 1)
    assert shares.due(stream.view) == {"a": 7, "b": 8}
    stream.pods("a", 9, gated=True)
    stream.pods("b", 9, gated=True)
    stream.tenant("a", weight=3)
    assert shares.due(stream.view) == {"a": 6, "b": 2}
    stream.tenant("q", enforcement="Quota", limit={GPU: 4})
    assert shares.due(stream.view) == {"a": 3, "b": 1}
    stream.tenant("a", fleet={"slice": {GPU: 1}})
    assert shares.due(stream.view) == {"a": 1, "b": 2}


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


@pytest.mark.parametrize(
    ("ended_by", "is_caught"), [("EvictionByEvictionAPI", True), ("DeletionByPodGC", False)]
)
def test_a_job_that_fails_is_our_fault_unless_it_lost_a_node(ended_by, is_caught):
    stream, of_job = Stream(Jobs), {"labels": {"job-name": "j"}, "ownerReferences": [{"uid": "a/j"}]}
    failed = {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}
    stream.put("pods", pod("p", **of_job), pod("p", ended_by=ended_by, **of_job))
    stream.put("jobs", thing("j", "a", status=failed))
    assert bool(stream.violations()) == is_caught


@pytest.mark.parametrize(
    ("how", "seconds", "is_caught"),
    [
        ("kill", 19, False),
        ("kill", 21, True),
        ("stop", 1.9, False),
        ("stop", 2.1, True),
        ("stop", None, True),
    ],
)
def test_a_takeover_is_timed_by_its_canary(how, seconds, is_caught):
    view, check = View("c1"), Takeovers(findings := Findings())
    notes = {SINCE: "100", AFTER: how}
    check.see("c1", view.apply("pods", "ADDED", pod("canary", gated=True, annotations=notes), 101))
    if seconds:
        check.see("c1", view.apply("pods", "MODIFIED", pod("canary", annotations=notes), 100 + seconds))
    check.finish()
    assert bool(findings.violations) == is_caught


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
        ("sharepolicies", thing("default", spec={}, status=READY | {"pool": {GPU: "2"}}), "the pool is 2"),
    ],
)
def test_a_recount_finds(kind, manifest, complaint):
    stream = at_rest()
    assert not list(recount.of_cluster(stream.view))
    stream.put(kind, manifest)
    assert complaint in " ".join(text for _, text in recount.of_cluster(stream.view))


@pytest.mark.parametrize(("used", "complaints"), [("1", 0), ("2", 2)])
def test_the_hub_is_recounted_too(used, complaints):
    stream, hub, figures = Stream(), View("hub"), {"used": {GPU: used}}
    stream.pods("a", 1)
    status = READY | figures | {"clusters": [{"name": "c1", **figures}]}
    hub.apply("fleetallocators", "ADDED", thing("a", status=status), 0)
    assert len(list(recount.of_hub(hub, [stream.view]))) == complaints


def test_a_suspended_job_is_recounted_as_waiting():
    stream, template = at_rest(), {"metadata": {}, "spec": pod("x", gated=True)["spec"]}
    template["spec"]["containers"][0]["resources"]["limits"] = {GPU: 1}
    spec = {"suspend": True, "parallelism": 2, "completions": 3, "template": template}
    stream.put("jobs", thing("j", "a", spec=spec))
    assert f"waiting {GPU} is 1, and a recount gives 3" in " ".join(
        x for _, x in recount.of_cluster(stream.view)
    )
