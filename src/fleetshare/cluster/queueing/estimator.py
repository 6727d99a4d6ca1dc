"""Work out when the waiting pods will start: on a copy of the queue, in a thread, so nothing waits."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing.feed import Feed
from fleetshare.engine.scheduler.model import Pod
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.simulator.estimates import Estimates
from fleetshare.kube.threads import in_turns
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _SHORTEST_GAP_SECONDS = 0.1, 1.0
_PART_SECONDS = 2.0  # a long queue's first estimates are shown while the later ones are worked out
_REST_FOR_WORK = 4  # so that this takes a fifth of the time at most


class Estimator:
    """Lasts one term of leadership."""

    def __init__(self, state: State, feed: Feed, on_change: Callable[[], None]) -> None:
        self.queue = WorkQueue[None]("estimate", self._estimate)
        self.starts: dict[str, float] = {}
        """By UID. Replaced, never changed."""
        self._state, self._feed, self._on_change = state, feed, on_change
        self._not_before = 0.0

    def moved(self) -> None:
        self.queue.add(None, max(_GATHER_SECONDS, self._not_before - time.monotonic()))

    async def _estimate(self, _: None) -> float | None:
        if (wait := self._not_before - (began := time.monotonic())) > 0:
            return wait
        if (snapshot := await self._snapshot()) is None:
            self.starts = {}
            return None
        estimates = await asyncio.to_thread(Estimates, snapshot, time.time())
        steps = estimates.play()
        while await asyncio.to_thread(_go_on, steps):
            self._show(self.starts | estimates.starts)
        self._show(estimates.starts)
        now = time.monotonic()
        self._not_before = now + max(_SHORTEST_GAP_SECONDS, _REST_FOR_WORK * (now - began))
        return None

    def _show(self, starts: dict[str, float]) -> None:
        if starts != self.starts:
            self.starts = starts
            self._on_change()

    async def _snapshot(self) -> Snapshot | None:
        """Decisions go on while the pods are copied. Any that they make brings another estimate."""
        feed, pods, budgets = self._feed, list[Pod](), dict[str, Sequence[tuple[str, int]]]()
        async with feed.lock:
            if feed.scheduler is None or not (view := feed.scheduler.view(time.time())).has_a_future:
                return None
            rules, nodes, known = view.rules_now(), view.nodes(), view.pods()
        async for pod in in_turns(known):
            pods.append(pod)
            if pod.namespace in self._state.budgets:
                budgets[pod.uid] = feed.budgets(pod)
        return Snapshot(
            rules, nodes, sorted(pods, key=attrgetter("created")), budgets, self._state.spending.usage
        )


def _go_on(steps: Iterator[None]) -> bool:
    """For a while. Return whether there is more."""
    until = time.monotonic() + _PART_SECONDS
    return any(time.monotonic() > until for _ in steps)
