"""Report what a queue would do to the pods of the tenants that are only observed."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fleetshare.cluster.cache.state import State
from fleetshare.cluster.queueing import inputs
from fleetshare.cluster.queueing.events import tell
from fleetshare.engine.scheduler import Scheduler
from fleetshare.engine.scheduler.model import Budgets, Pod, Reason
from fleetshare.engine.scheduler.view import View
from fleetshare.engine.simulator import dry_run
from fleetshare.engine.simulator.driver import Snapshot
from fleetshare.engine.simulator.dry_run import Fate
from fleetshare.kube.events import Recorder
from fleetshare.kube.kinds import Json
from fleetshare.kube.threads import in_turns
from fleetshare.kube.workqueue import WorkQueue

_GATHER_SECONDS, _SHORTEST_GAP_SECONDS, _LOOK_AGAIN_SECONDS = 0.2, 1.0, 60.0
_IDLE_FOR_BUSY = 20  # so that a large cluster spends a twentieth of a core on this
_MOST_NAMED, _MOST_EVENTS, _LONGEST_MESSAGE = 20, 100, 512


class Observer:
    def __init__(
        self,
        state: State,
        events: Recorder,
        lock: asyncio.Lock,
        scheduler: Callable[[], Scheduler | None],
        budgets: Budgets,
    ) -> None:
        self.queue = WorkQueue[None]("observation", self._observe)
        self._state, self._events, self._real, self._budgets = state, events, scheduler, budgets
        self._lock = lock
        self._as_if: dict[str, Pod] = {}
        """By UID."""
        self._told: set[tuple[str, bool]] = set()
        self._not_before = 0.0

    def harmless(self, pod: Pod) -> Pod:
        """Note how a queue would see it. Return it as one that the real queue only counts."""
        self._as_if[pod.uid] = pod
        return inputs.harmless(pod)

    def moved(self) -> None:
        if self._state.observed or self._as_if or self._state.forecasts:
            self.queue.add(None, max(_GATHER_SECONDS, self._not_before - time.monotonic()))

    async def _observe(self, _: None) -> float | None:
        if (wait := self._not_before - time.monotonic()) > 0:
            return wait
        async with self._lock:
            began, scheduler = time.monotonic(), self._real()
            real = scheduler.view(time.time()) if scheduler else None
            observed = {name for name, each in real.rules.tenants.items() if each.observed} if real else set()
            snapshot = await self._snapshot(real, observed) if real and observed else None
            self._as_if = self._as_if if snapshot else {}
        by_tenant: dict[str, list[Fate]] = {name: [] for name in observed}
        for each in await asyncio.to_thread(dry_run.fates, snapshot, time.time()) if snapshot else ():
            by_tenant[each.pod.namespace].append(each)
        now, before = time.monotonic(), self._state.forecasts
        self._not_before = now + max(_SHORTEST_GAP_SECONDS, _IDLE_FOR_BUSY * (now - began))
        self._state.forecasts = {name: _shown(each) for name, each in by_tenant.items()}
        for name, forecast in self._state.forecasts.items():
            if before.get(name) != forecast:
                self._state.note_figures(name)
        self._announce([each for own in by_tenant.values() for each in own])
        return _LOOK_AGAIN_SECONDS if observed else None  # pods outlive minRuntime with no event

    async def _snapshot(self, real: View, observed: set[str]) -> Snapshot:
        pods, budgets, as_if = list[Pod](), dict[str, Sequence[tuple[str, int]]](), dict[str, Pod]()
        async for pod in in_turns(real.pods()):
            if pod.namespace in observed and pod.uid in self._as_if:
                pod = as_if[pod.uid] = self._as_if[pod.uid]
            pods.append(pod)
            if pod.namespace in self._state.budgets:
                budgets[pod.uid] = self._budgets(pod)
        self._as_if = as_if
        return Snapshot(
            real.rules,
            real.nodes(),
            sorted(pods, key=lambda each: each.created),
            budgets,
            self._state.spending.usage,
        )

    def _announce(self, fates: Sequence[Fate]) -> None:
        self._told &= {(each.pod.uid, each.is_evicted) for each in fates}
        untold = [each for each in fates if (each.pod.uid, each.is_evicted) not in self._told]
        for pod, is_evicted, reason in untold[:_MOST_EVENTS]:
            self._told.add((pod.uid, is_evicted))
            code, fate = ("WouldBeEvicted", "be evicted") if is_evicted else ("WouldWait", "wait")
            text = f"Its tenant is only observed. In a queue it would {fate}. {reason.text}"
            tell(self._events, self._state, pod, Reason(code, text), warning=False)


def _shown(fates: Sequence[Fate]) -> Json:
    named = sorted(fates, key=lambda each: (not each.is_evicted, not each.pod.node, each.pod.name))
    evicted = sum(each.is_evicted for each in fates)
    return {
        "wouldWait": len(fates) - evicted,
        "wouldBeEvicted": evicted,
        "pods": [
            {
                "name": pod.name,
                "would": "BeEvicted" if is_evicted else "Wait",
                "reason": reason.code,
                "message": reason.text[:_LONGEST_MESSAGE],
            }
            for pod, is_evicted, reason in named[:_MOST_NAMED]
        ],
    }
