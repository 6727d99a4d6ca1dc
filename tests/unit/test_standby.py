"""A replica that has stood by must decide as one that has just started."""

import asyncio
import itertools
import json
import random
import time

import msgspec
import pytest

from fleetshare.api.sharing import POLICY
from fleetshare.cluster import EVICT_AT, GATE, MIN_PODS, TERMS, USER
from fleetshare.cluster.cache import custom
from fleetshare.cluster.cache.feeds import of_shares
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.queueing import standby
from fleetshare.cluster.queueing.standby_feed import StandbyFeed
from fleetshare.kube.kinds import NODE, timestamp
from tests.cluster.world import ALLOCATOR, pod
from tests.helpers import GPU, eventually

TENANTS, NODES, NOW = ("a", "b", "c"), 6, int(time.time())
LONG_AGO = NOW - 86400
STARTED = {"queueStart": {"time": timestamp(LONG_AGO), "generation": 1}}


class Cluster:
    def __init__(self):
        self.state, self.records, self.versions = State(), {}, itertools.count(1)
        self.put(custom.kind(POLICY).new("default", spec={"reclaimAfter": "0s"}))
        for number in range(NODES):
            room = {"cpu": "64", "memory": "1Ti", "pods": "110", GPU: "4"}
            self.put(NODE.new(f"n{number}", status={"allocatable": room}))

    def put(self, manifest, *, is_gone=False):
        feed = next(each for each in of_shares(self.state) if each.kind.kind == manifest["kind"])
        meta, version = manifest["metadata"], str(next(self.versions))
        manifest = manifest | {"metadata": {"uid": version, "resourceVersion": version, **meta}}
        key = meta.get("namespace", ""), meta["name"]
        new = None if is_gone else feed.read(msgspec.convert(manifest, feed.wire))
        feed.put(key, self.records.get((feed.kind, key)), new)
        self.records[feed.kind, key] = new

    def tenant(self, name, status=None, **spec):
        status = STARTED if status is None else status
        meta = {"uid": name, "generation": next(self.versions)}
        self.put(ALLOCATOR.new("a", name, meta, spec={"enforcement": "Queue", **spec}, status=status))

    def pod(
        self, namespace, name, stage, *, uid="", node="n0", size=1, at=LONG_AGO + 60, job="", user="", limit=0
    ):
        kind = "Run" if limit else "StatefulSet"  # a service has no time limit
        notes = {MIN_PODS: str(size), USER: user}
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": job or name, "controller": True}
        meta = {"uid": uid or name, "creationTimestamp": timestamp(at), "annotations": notes}
        meta["ownerReferences"] = [owner | {"uid": job or name}]
        spec = {"schedulingGates": [{"name": GATE}]} if stage == "gated" else {}
        if stage != "gated":
            notes[TERMS] = json.dumps({"job": f"{kind} {job or name}", "minPods": size, "maxRuntime": limit})
        if stage not in ("gated", "released"):
            spec["nodeName"] = node
        if stage == "noticed":
            notes[EVICT_AT] = timestamp(NOW + 600)
        if stage == "leaving":
            meta |= {"deletionTimestamp": timestamp(NOW + 600), "deletionGracePeriodSeconds": 600}
        manifest = pod(namespace, name, 1, metadata=meta, **spec) | {"status": {"startTime": timestamp(at)}}
        self.put(manifest, is_gone=stage == "gone")

    async def stand_by(self, feed):
        feed.allocated(allocate(self.state.snapshot()))
        await feed.stand_by()

    async def lead(self, feed):
        feed.begin_term(lambda: True)
        feed.allocated(allocate(self.state.snapshot()))
        await feed.catch_up()
        return feed.scheduler


def outcome(scheduler):
    known = sorted(scheduler.view(time.time()).pods(), key=lambda each: each.uid)
    decided, view = scheduler.decide(time.time(), exact_shares=True), scheduler.view(time.time())
    return (
        known,
        [(each.pod.uid, each.node) for each in decided.admissions],
        [{victim.uid: why.code for victim, why in each.victims} for each in decided.evictions],
        {name: (view.share(name), view.idled(name)) for name, x in view.rules.tenants.items() if x.queued},
        {each.uid: why.code for each in known if (why := view.why(each))},
    )


NEXT = {
    "gone": ["gated"],
    "gated": ["released", "gated", "gated", "gone"],
    "released": ["running"],
    "running": ["running"] * 5 + ["noticed", "leaving", "gone"],
    "noticed": ["running", "leaving"],
    "leaving": ["gone"],
}


@pytest.mark.parametrize("seed", range(12))
async def test_a_standby_takes_over_with_the_decisions_of_a_new_replica(seed):
    draw, cluster, slots, clock = random.Random(seed), Cluster(), {}, itertools.count(LONG_AGO + 60)
    for name in TENANTS:
        cluster.tenant(name)
    warm = StandbyFeed(None, cluster.state, None)
    with cluster.state.listening(warm):
        for _ in range(500):
            tenant, number = draw.choice(TENANTS), draw.randrange(12)
            stage, own = slots.get((tenant, number), ("gone", {}))
            if stage == "gone":
                at = next(clock)
                own = {"uid": f"pod-{at}", "at": at, "node": f"n{draw.randrange(NODES)}"}
                own |= {"job": f"gang-{number // 2}", "size": 2} if number < 4 else {}
            slots[tenant, number] = stage, own = draw.choice(NEXT[stage]), own
            cluster.pod(tenant, f"p{number}", stage, **own)
            if draw.random() < 0.02:
                mode = draw.choice(["Queue"] * 3 + ["Observe", "Quota"] * (tenant != "a"))
                idled = [f"StatefulSet p{each}" for each in draw.sample(range(4, 12), 3)]
                cluster.tenant(
                    tenant, STARTED | {"idled": idled}, weight=draw.randint(1, 4), enforcement=mode
                )
            if draw.random() < 0.1:
                await cluster.stand_by(warm)
        assert warm.scheduler is None
        taken_over = outcome(await cluster.lead(warm))
    assert taken_over == outcome(await cluster.lead(StandbyFeed(None, cluster.state, None)))
    assert taken_over[4]


async def test_after_a_takeover_the_user_who_has_less_goes_first():
    cluster = Cluster()
    cluster.tenant("a", users={}, limit={GPU: 3})
    feed = StandbyFeed(None, cluster.state, None)
    with cluster.state.listening(feed):
        for number, (user, stage) in enumerate([("x", "running"), ("x", "gated"), ("y", "gated")] * 2):
            cluster.pod("a", f"{user}{number}", stage, user=user, at=LONG_AGO + 60 + number)
            await cluster.stand_by(feed)
    assert [each.pod.name for each in (await cluster.lead(feed)).decide(NOW).admissions] == ["y2"]


async def test_a_takeover_tells_the_scheduler_nothing_of_the_pods_that_run_or_wait(monkeypatch):
    cluster, told = Cluster(), []
    cluster.tenant("a")
    for stage in ("gated", "released", "running", "noticed", "leaving"):
        cluster.pod("a", stage, stage)
    await cluster.stand_by(feed := StandbyFeed(None, cluster.state, None))
    monkeypatch.setattr(feed._scheduler, "set_pod", lambda each, *_, **__: told.append(each.name))
    await cluster.lead(feed)
    assert told == ["released", "noticed", "leaving"]
    assert feed.pending_events.due < time.time() + 3  # the one that waits is told why


async def test_a_takeover_reads_what_the_last_leader_stored_and_gives_a_gang_its_time():
    cluster = Cluster()
    cluster.tenant("a", STARTED | {"idled": ["old"]})
    cluster.pod("a", "unbound", "released", job="gang", size=2, at=NOW - 10)
    with cluster.state.listening(feed := StandbyFeed(None, cluster.state, None)):
        for stage in ("running", "noticed", "running"):  # it is put twice, and is still one pod
            cluster.pod("a", "bound", stage, job="gang", size=2, at=NOW - 10)
            await cluster.stand_by(feed)
    cluster.tenant("a", STARTED | {"idled": ["new"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        later = NOW + 300
        scheduler = await cluster.lead(feed)
    assert scheduler.view(later).idled("a") == ["new"]
    assert not scheduler.decide(later).evictions
    assert scheduler.decide(later + 61).evictions


@pytest.mark.parametrize("looks_again", [True, False])
async def test_a_gang_that_starts_anew_between_two_looks_has_not_run_on(looks_again):
    cluster = Cluster()
    cluster.tenant("a")
    feed = StandbyFeed(None, cluster.state, None)
    with cluster.state.listening(feed):
        for at in (LONG_AGO + 60, NOW - 60):
            for name in "xy":
                cluster.pod("a", name, "running", uid=f"{name}{at}", job="gang", size=2, at=at, limit=3600)
            if looks_again or at < NOW - 60:
                await cluster.stand_by(feed)
    view = (await cluster.lead(feed)).view(NOW)
    assert [view.ends_at(each) for each in view.pods()] == [NOW - 59 + 3600] * 2


async def test_it_follows_a_queues_start_that_it_hears_late_and_stands_by_again_after_a_term(monkeypatch):
    monkeypatch.setattr(standby, "_GATHER_SECONDS", 0.002)
    cluster = Cluster()
    cluster.tenant("a", {})
    cluster.pod("a", "p", "running")
    running = asyncio.create_task((under_test := standby.Standby(None, cluster.state, None)).run())

    async def are_older_than_the_queue():
        scheduler = under_test._feed._scheduler
        return [each.pre_existing for each in scheduler.view(NOW).pods()] if scheduler else None

    await eventually(are_older_than_the_queue, [True])
    allocator = cluster.state.allocators["a"][0]
    meta = {"uid": "a", "generation": allocator.meta.generation}
    cluster.put(ALLOCATOR.new("a", "a", meta, spec={"enforcement": "Queue"}, status=STARTED))
    await eventually(are_older_than_the_queue, [False])
    with under_test.taken() as first:
        await cluster.lead(first)
    assert under_test._feed is not first
    await eventually(are_older_than_the_queue, [False])
    running.cancel()
