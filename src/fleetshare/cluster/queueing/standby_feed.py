"""A feed that begins before its term. Until then its scheduler has the pods that run or wait.

What only a leader keeps in mind, such as a notice or a pod on its way to a node, is read at the takeover.
"""

import time
from collections.abc import Callable

from fleetshare.cluster.cache.consumers import Consumer
from fleetshare.cluster.cache.state import State
from fleetshare.cluster.config.allocation import Allocation
from fleetshare.cluster.queueing.feed import Feed, age
from fleetshare.engine.scheduler import Scheduler
from fleetshare.kube.client import Client
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Key
from fleetshare.kube.threads import in_turns


class StandbyFeed(Feed):
    def __init__(self, client: Client, state: State, events: Recorder) -> None:
        super().__init__(client, state, events)
        self.is_leading = self._is_taking_over = False
        self._held_back: set[Key] = set()
        """The pods of which the scheduler is not told."""

    def begin_term(self, is_current: Callable[[], bool]) -> None:
        """It leads from the next allocation on."""
        self._is_current, self._next = is_current, None

    def forget(self) -> None:
        super().forget()
        self._held_back, self._is_taking_over = set(), False

    async def stand_by(self) -> None:
        """In place of `catch_up`. It makes no request, and changes nothing in the state."""
        allocation, self._next, changed = self._next, None, self._nodes.take()
        if allocation is not None:
            await self._follow(allocation)
        self._news, self._succeeded, self.touched = [], set(), {}
        if (scheduler := self._scheduler) is None:
            return
        await self._nodes.put(scheduler, changed)
        await self._note_jobs()
        await self._note_bystanders()
        async for key in in_turns(list(self._pods)):
            if not self._hold_back(scheduler, key):
                self._put(scheduler, key)
        async for _ in in_turns(scheduler.stand_by(time.time())):
            pass
        self._pods = dict(self._pods)  # an emptied map keeps its size

    async def catch_up(self) -> bool:
        if not self.is_leading:
            if self._next is None:
                return False
            if self._scheduler is not None:
                await self._take_out(self._scheduler)
            self.is_leading, self._is_taking_over = True, self._scheduler is not None
        return await super().catch_up()

    async def _follow(self, allocation: Allocation) -> None:
        await super()._follow(allocation)
        if self._is_taking_over and self._scheduler is not None:
            self._is_taking_over = False
            await self._take_over(self._scheduler)

    async def _take_out(self, scheduler: Scheduler) -> None:
        """The pods that have begun to go since the last look are read afresh too."""
        async for key in in_turns(list(self._pods)):
            self._hold_back(scheduler, key)
        async for _ in in_turns(scheduler.stand_by(time.time())):
            pass

    def _hold_back(self, scheduler: Scheduler, key: Key) -> bool:
        """Take a changed pod out, unless it runs or waits as before. Return whether it has to stay out."""
        old, new = self._pods.get(key), self._state.store.pod(key)
        stays_out = new is None or self._is_left_to_a_leader(key[0], new)
        if old and (stays_out or not new or (new.uid, new.gated) != (old.uid, old.gated)):
            scheduler.remove_pod(key[0], old.uid, time.time())
            self._spared.discard(old.uid)
            self._pods[key] = None
        if stays_out:
            self._pods.pop(key, None)
            self._neighbours.note(key, new)
        (self._held_back.add if new and stays_out else self._held_back.discard)(key)
        return stays_out

    def _is_left_to_a_leader(self, namespace: str, pod: Consumer) -> bool:
        """One that is on its way to a node or from one, and one for which more is needed than the state."""
        is_going = pod.charged_until or pod.traits.evict_at or pod.traits.evicting_since
        if is_going or pod.nominated_node or not (pod.node or pod.gated):
            return True
        return namespace in self._observed or not self.lookups.is_at_hand(namespace, pod)

    async def _take_over(self, scheduler: Scheduler) -> None:
        now = time.time()
        async for _ in in_turns(scheduler.take_over(now)):
            pass
        self.touched |= dict.fromkeys(self._limits)
        async for namespace in in_turns(sorted(self._limits)):
            self.expectations.review(namespace)
        async for pod in in_turns(scheduler.view(now).gated()):
            self.pending_events.watch(pod, now)
        self._put_again(self._held_back)
        self._held_back = set()
        by_age = sorted(self._pods, key=lambda key: (key[0], age(self._state.store.pod(key))))
        self._pods = {key: self._pods[key] for key in by_age}
