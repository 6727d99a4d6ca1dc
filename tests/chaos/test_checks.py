"""Each check of the observer passes a stream that keeps the promise, and fails one that just breaks it."""

import asyncio
import base64
import json
import time
import zlib

import pytest

from chaos.observer import gangs, promises, recount, shares, suspensions
from chaos.observer.disruptions import Budgets, Jobs
from chaos.observer.evictions import WINDOW_SECONDS, Evictions
from chaos.observer.findings import Findings
from chaos.observer.fleet import FleetLimits
from chaos.observer.ledger import Ledger
from chaos.observer.limits import HardLimits
from chaos.observer.objects import USER
from chaos.observer.takeovers import AFTER, SINCE, Takeovers
from chaos.observer.users import UserLimits
from chaos.observer.view import View
from fleetshare.kube.kinds import timestamp
from tests.chaos.streams import READY, Stream, claiming, evicted, job, pod, reservation, thing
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


def of(user):
    return {"labels": {USER: user}}


USERS = {"limit": {GPU: 1}, "overrides": [{"name": "bob", "limit": {GPU: 2}}]}


@pytest.mark.parametrize("user", ["ana", "bob"])
def test_a_user_that_passes_their_limit_is_caught(user):
    stream = Stream(UserLimits)
    stream.tenant("a", users=USERS)
    stream.put("pods", pod("done", phase="Succeeded", **of("ana")), pod("other", "b", **of("ana")))
    stream.put("pods", pod("one", **of("ana")), pod("two", gpus=2, **of("bob")))
    stream.put("pods", pod("late", gated=True, **of(user)), evicted("one", **of("ana")))
    assert not stream.violations()
    stream.put("pods", pod("late", **of(user)))
    assert stream.checks() == ["users' limits"]


def test_a_namespace_that_is_being_deleted_holds_no_user_to_a_limit():
    stream = Stream(UserLimits)
    stream.tenant("a", users=USERS)
    stream.put("namespaces", thing("a", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}))
    stream.pods("a", 2, **of("ana"))
    assert not stream.violations()


def test_what_is_promised_to_others_is_not_due_and_nor_is_what_their_jobs_will_want():
    stream = Stream()
    stream.tenant("b", weight=0, guarantee={GPU: 2})
    assert shares.due(stream.view)["a"] == 8
    stream.pods("b", 5, gated=True)
    assert shares.due(stream.view) == {"a": 6, "b": 2}
    stream.put("capacityreservations", reservation("b", 2))
    assert shares.due(stream.view)["a"] == 4
    stream = Stream()
    stream.put("jobs", job("j", 3, suspend=True))
    assert shares.due(stream.view)["b"] == 5


GANG = {"annotations": {"fleetshare.dev/min-pods": "3"}}
OF_GANG = GANG | {"ownerReferences": [{"uid": "a/j"}]}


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


def metered(*writes):
    """Tenants a and b have had 2 GPUs for 200 s, and a's pod has just been deleted."""
    stream, zero = Stream(lambda view, findings: Ledger(view.site, findings)), int(time.time()) - 200
    since = {"gpus": 2, "creationTimestamp": timestamp(zero)}
    stream.put("pods", pod("p", "b", **since))
    stream.put("pods", pod("p", "a", **since), event="DELETED")
    for name, start, until, a, b, *gap in writes:
        part = {"start": zero + start, "until": zero + until, "rows": [[["a"], a - 1, 1], [["b"], b, 0]]}
        part["gaps"] = [[zero + each, zero + 300] for each in gap]
        data = base64.b64encode(zlib.compress(json.dumps(part).encode()))
        stream.put("usagerecords", thing(name, spec={"data": data}))
    return stream


@pytest.mark.parametrize(
    ("then", "checks"),
    [
        (("day", 0, 150, 300, 300), set()),
        (("next", 100, 150, 100, 100), set()),
        (("day", 0, 150, 299, 300), {"ledger"}),
        (("day", 0, 150, 240, 300, 120), set()),
        (("day", 0, 150, 239, 300, 120), {"ledger"}),
        (("day", 0, 150, 300, 290, 120), {"ledger"}),
        (("day", 0, 150, 301, 300), {"time counted twice"}),
        (("day", 0, 150, 240, 310, 120), {"time counted twice"}),
        (("day", 0, 100, 200, 201), {"time counted twice"}),
        (("next", 90, 150, 120, 120), {"time counted twice"}),
    ],
)
def test_a_ledger_has_each_second_once_but_for_its_gaps(then, checks):
    assert set(metered(("day", 0, 100, 200, 200), then).checks()) == checks


def test_a_ledger_that_stands_still_is_caught():
    assert "has counted nothing since" in metered(("day", 0, 20, 40, 40)).violations()[0]


@pytest.mark.parametrize(("pool", "is_caught"), [("9", False), ("8", True)])
def test_a_node_is_recounted_with_at_least_what_its_pods_hold(pool, is_caught):
    stream = Stream()
    stream.pods("a", 9)
    stream.put("sharepolicies", thing("default", spec={}, status=READY | {"pool": {GPU: pool}}))
    assert any("the pool is" in text for _, text in recount.of_cluster(stream.view)) == is_caught
