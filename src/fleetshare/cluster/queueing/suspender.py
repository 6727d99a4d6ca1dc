"""Suspend a job that has a deadline while it waits, and resume those that no queue will admit."""

import time
from collections.abc import Awaitable

from fleetshare.cluster.cache.listener import Listener
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.problems import without_token
from fleetshare.cluster.queueing.events import announce
from fleetshare.cluster.queueing.expectations import MOST_OF_A_GANG
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.cluster.workloads import suspension
from fleetshare.cluster.workloads.adapters import Owner, OwnerKey
from fleetshare.kube.client import Client
from fleetshare.kube.errors import ApiError, is_refusal
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _WAIT_SECONDS = 0.05, 1.0
_AWAITS_ROOM = "It is suspended until it has room, so that waiting does not count against its deadline."


async def write(state: State, owner: Owner, how: Awaitable[Json | None]) -> Owner | None:
    """Return the owner as that leaves it."""
    if live := await how:
        state.owners.learn(owner.kind, live)
    return state.owners.by_key.get(owner.key)


def has_deadline(state: State, top: Owner) -> bool:
    return top.has_deadline or (top.can_be_suspended and bool(state.owners.layout(top, None).deadline))


class Deadlines(Listener):
    """Lasts one term of leadership."""

    def __init__(self, client: Client, state: State, events: Recorder, feed: Feed) -> None:
        self.queue = WorkQueue[OwnerKey]("deadline", self._reconcile, workers=4)
        self._client, self._state, self._events, self._feed = client, state, events, feed
        self._resumed: set[OwnerKey] = set()
        """Those that have had no pod released since."""

    def review(self) -> None:
        for key in self._state.owners.by_key:
            self.job_changed(key)

    def queues_changed(self, namespace: str) -> None:
        for key in self._state.owners.in_namespace(namespace):
            self.job_changed(key)

    def owner_changed(self, top: OwnerKey, old: Owner | None, new: Owner | None) -> None:
        if old and old.is_ours and new and self._candidate(top):
            self._resumed.add(top)

    def job_changed(self, top: OwnerKey) -> None:
        if self._candidate(top):
            self.queue.add(top, _WAIT_SECONDS)
        else:
            self._resumed.discard(top)

    def _candidate(self, key: OwnerKey) -> Owner | None:
        top = self._state.owners.by_key.get(key) if self._state.is_gating(key[1]) else None
        is_able = top is not None and top.may_be_suspended and not top.is_suspended
        return top if top and is_able and has_deadline(self._state, top) else None

    async def _reconcile(self, key: OwnerKey) -> float | None:
        feed, pods = self._feed, self._state.pods_of(key)
        if not all(each.gated for each in pods.values()):
            self._resumed.discard(key)
            return None
        if not pods or any(each.traits.other_gates for each in pods.values()):
            return None
        async with feed.lock:
            view = feed.scheduler.view(time.time()) if feed.scheduler else None
            waiting = [view and view.waiting(key[1], each.uid) for each in self._state.pods_of(key).values()]
        if (top := self._candidate(key)) is None:
            return None
        if not (waiting and all(waiting)) or feed.expectations.awaits_pods(key):
            return _WAIT_SECONDS
        if key in self._resumed and (pod := waiting[0]):  # its pods need more than its template says
            feed.tell(lambda scheduler, now: scheduler.back_off(pod, now))
        mark = suspension.mark("deadline", pods.values())
        if (
            found := await write(self._state, top, suspension.suspend(self._client, top, mark))
        ) and found.is_ours:
            announce(self._events, top, "SuspendedToWait", _AWAITS_ROOM)
        return None


class Resumer(Listener):
    """It also runs during a pause."""

    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        self.queue = WorkQueue[OwnerKey]("resumption", self._reconcile, workers=8)
        self._client, self._state, self._events = client, state, events
        self._told: set[OwnerKey] = set()

    async def run(self) -> None:
        with self._state.listening(self):
            for key in self._state.owners.by_key:
                self.job_changed(key)
            await self.queue.run()

    def queues_changed(self, namespace: str) -> None:
        for key in self._state.owners.in_namespace(namespace):
            self.job_changed(key)

    def job_changed(self, top: OwnerKey) -> None:
        if self._orphan(top):
            self.queue.add(top, _GATHER_SECONDS)
        else:
            self._told.discard(top)

    def _orphan(self, key: OwnerKey) -> Owner | None:
        state = self._state
        if (top := state.owners.by_key.get(key)) is None or not top.is_ours or top.is_deleted or top.outcome:
            return None
        if not (state.is_gating(top.namespace) and top.can_be_suspended):
            return top
        layout = state.owners.layout(top, None)
        if layout.warning or (layout.parts and not 0 < layout.pods <= MOST_OF_A_GANG):
            return top
        is_by_setting = top.mark is not None and top.mark.cause == "suspendJobs"
        return (
            top
            if is_by_setting and not (top.namespace in state.suspending or has_deadline(state, top))
            else None
        )

    async def _reconcile(self, key: OwnerKey) -> None:
        if top := self._orphan(key):
            try:
                await write(self._state, top, suspension.resume(self._client, top))
            except ApiError as error:
                if is_refusal(error) and key not in self._told:
                    self._told.add(key)
                    text = f"No queue holds it, but it cannot be resumed yet: {without_token(str(error))}"
                    announce(self._events, top, "ReleaseFailed", text, warning=True)
                raise
