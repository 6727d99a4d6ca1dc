import asyncio

import msgspec
import pytest

from fleetshare.cluster import GATE
from fleetshare.cluster.cache.feeds import of_shares
from fleetshare.cluster.config.allocation import allocate
from fleetshare.cluster.queueing import dispatcher, gates
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.engine.scheduler import Scheduler
from fleetshare.files import manifests
from fleetshare.kube.errors import ApiError
from fleetshare.kube.events import Recorder
from tests.cluster.world import ALLOCATOR, pod
from tests.helpers import EXAMPLES, GPU, eventually


def dispatcher_of(state, events=None):
    return dispatcher.Dispatcher(None, state, events, Feed(None, state, events))


async def test_a_fault_in_the_queue_is_logged_and_the_queue_is_built_anew(monkeypatch, caplog):
    state = manifests.load(
        [str(EXAMPLES / "queue.yaml"), str(EXAMPLES / "capacity.yaml")], manifests.Remarks()
    )
    decide, broken = Scheduler.cycle, []

    def fail_in_the_first(queue, *arguments, **options):
        broken.append(queue)
        assert queue is not broken[0]
        return decide(queue, *arguments, **options)

    monkeypatch.setattr(Scheduler, "cycle", fail_in_the_first)
    monkeypatch.setattr(dispatcher, "_REBUILD_SECONDS", 0.01)
    under_test = dispatcher_of(state)  # with no pods it writes nothing
    running = asyncio.create_task(under_test.run())
    under_test.allocated(allocate(state.snapshot()))

    async def share():
        return state.live.tenants.get("training", {}).get(GPU)

    await eventually(share, 16_000)
    running.cancel()
    assert [record.message for record in caplog.records] == ["the queue failed; building it anew"]


def state_with(tenants, pods):
    """Of 16 GPUs. `pods` has the namespace, name and GPUs of each, the oldest first."""
    state = manifests.load([str(EXAMPLES / "capacity.yaml")], manifests.Remarks())
    feeds = {each.kind.kind: each for each in of_shares(state)}
    objects = [
        ALLOCATOR.new("a", name, spec={"enforcement": "Queue", **more}) for name, more in tenants.items()
    ]
    objects += [pod(*each, schedulingGates=[{"name": GATE}]) for each in pods]
    for number, manifest in enumerate(objects):
        feed, meta = feeds[manifest["kind"]], manifest["metadata"]
        meta |= {"uid": str(number), "creationTimestamp": f"2026-01-01T00:00:{number:02}Z"}
        feed.put((meta["namespace"], meta["name"]), None, feed.read(msgspec.convert(manifest, feed.wire)))
    return state


@pytest.fixture
def released(monkeypatch):
    """The names of the pods that have lost their gates. In the namespace `broken` every write times out."""
    names = []

    async def release(_, decided, *__):
        if decided.pod.namespace == "broken":
            raise ApiError(504, "the request did not complete in time")
        names.append(decided.pod.name)

    async def so_far():
        return names

    monkeypatch.setattr(gates, "release", release)
    return so_far


async def test_a_new_leader_releases_a_fleets_pods_once_it_has_caught_up_and_in_their_order(released):
    tenants = {"of-fleet": {"fleet": {"slice": {GPU: 1}}, "limit": {GPU: 1}}, "own": {}}
    state = state_with(tenants, [("of-fleet", "first", 1), ("of-fleet", "second", 1), ("own", "own", 1)])
    under_test, caught_up = dispatcher_of(state, Recorder(None, "test")), asyncio.Event()
    running = asyncio.create_task(under_test.run(caught_up.wait))
    under_test.allocated(allocate(state.snapshot()))
    await eventually(released, ["own"])
    async with under_test.in_force() as in_force:
        assert in_force is None  # so the hub hears nothing yet
    caught_up.set()
    await eventually(released, ["own", "first"])
    running.cancel()


async def test_releases_that_keep_failing_hold_up_no_other_and_are_reported(released, monkeypatch):
    monkeypatch.setattr(dispatcher, "_RELEASERS", 1)
    monkeypatch.setattr(dispatcher, "_RETRY_SECONDS", 0.001)
    state = state_with(
        {"broken": {}, "sound": {}}, [("broken", "a", 1), ("broken", "b", 1), ("sound", "c", 1)]
    )
    events = Recorder(None, "test")
    under_test = dispatcher_of(state, events)
    running = asyncio.create_task(under_test.run())
    under_test.allocated(allocate(state.snapshot()))
    await eventually(released, ["c"])
    await eventually(lambda: asyncio.sleep(0, events.backlog), 2)
    running.cancel()
